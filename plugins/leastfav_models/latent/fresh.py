"""A latent variable that is drawn anew for each observation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import gaussian_log_ratio
from leastfav_models.independent.model import IidModel
from leastfav_models.inputs import Nodes, as_series, as_times, gather, slices
from leastfav_models.latent.model import OBSERVATIONS_AT_ONCE, LatentModel
from leastfav_models.latent.quadrature import Rule, log_sum
from leastfav_models.laws import Law, ShiftedNoise


@attrs.frozen(eq=False)
class LatentVariable(LatentModel, IidModel):
    """Y = loc(X, ...) + |scale(X, ...)| × V, with X and V drawn anew for each observation.

    ``loc`` and ``scale`` are parts, or functions whose first argument is x. ``latent`` is the
    distribution of X, or a list of them for independent coordinates x[0], x[1], and so on. One
    coordinate is integrated by quadrature and several by quasi-Monte Carlo, with more and more
    points until the log-likelihood's error is below ``tolerance`` or ``max_points`` is reached.

    >>> model = LatentVariable(lambda x, a: a * x, 0.1, latent="uniform")
    >>> model.cdf(0.5, [[2.0]]).round(4).tolist()
    [0.25]
    """

    def integration_error(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M,): the estimated absolute error of `log_likelihood`."""
        sample = as_series(y)
        law = _Mixture(self, self._nodes(nodes))
        return law.average(ShiftedNoise.log_density, sample[~np.isnan(sample)])[1]

    def stacked_log_likelihood(self, samples: lf.Array, nodes: lf.Array) -> lf.Array:
        """(B, K): each sample needs rules of its own."""
        own = np.broadcast_to(nodes, (len(samples), *nodes.shape[1:]))
        return np.array(list(map(self.log_likelihood, samples, own)))

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """Moments (M, t, dimensions) of each observation's X, given the sample."""
        sample, named = as_series(y), self._nodes(nodes)
        chosen = sample[as_times(times, len(sample))]

        def posterior(values: lf.Array) -> lf.Array:
            def log_joint(rule: Rule, chunk: Nodes) -> lf.Array:
                density = self.given(rule.points, chunk).log_density(values[:, None])
                return np.where(np.isnan(values)[:, None], 0, density) + rule.log_weights

            return self._posterior(log_joint, named, values).transpose(2, 1, 0, 3)

        pieces = (posterior(chosen[part]) for part in slices(len(chosen), OBSERVATIONS_AT_ONCE))
        both = gather(pieces, len(chosen)).transpose(1, 2, 0, 3)
        return lf.Moments(both[0], both[1])

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff:
        """An approximation. Parameters count twice where they may move an end of the support."""
        bounded = any(latent.bounded for latent in self._integrator.latents)
        means = len(self.loc.parameters)
        edges = len(self.parameters) if self._noise.bounded else means * bounded
        unknown = len(self.parameters) > means
        fitted = len(self.parameters) - unknown
        return lf.Cutoff(
            gaussian_log_ratio(y, confidence, fitted, unknown_scale=unknown, edges=edges), False
        )

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> "_Mixture":
        return _Mixture(self, nodes)


@attrs.frozen(eq=False)
class _Mixture(Law):
    """The law of Y, averaged over X."""

    model: LatentVariable
    nodes: Nodes

    def average(
        self, log_given: Callable[[ShiftedNoise, lf.Array], Any], values: lf.Array
    ) -> tuple[lf.Array, lf.Array]:
        """The log of the mean over X of exp(``log_given``), and each node's summed error."""

        def compute(rule: Rule, chunk: Nodes) -> lf.Array:
            given = self.model.given(rule.points, chunk)
            logs = np.empty((len(chunk), len(values)))
            for part in slices(len(values), OBSERVATIONS_AT_ONCE):
                logs[:, part] = log_sum(log_given(given, values[part, None]) + rule.log_weights)
            return logs

        def sharp(chunk: Nodes) -> tuple[lf.Array, lf.Array]:
            logs, errors = np.empty((2, len(chunk), len(values)))
            for part in slices(len(values), OBSERVATIONS_AT_ONCE):
                some = values[part]
                found = self.model._subdivide(partial(_in_rows, log_given, some), chunk, some)
                logs[:, part], errors[:, part] = found.logs, found.errors
            return logs, errors.sum(axis=1)

        return self.model._integrator.refine(compute, self.nodes, len(values), sharp)

    def log_density(self, y: lf.Array) -> Any:
        return self.average(ShiftedNoise.log_density, y)[0]

    def cdf(self, x: lf.Array) -> Any:
        # Adding 1 asks for an absolute accuracy, which is all that a distribution function needs.
        return np.expm1(self.average(lambda given, v: np.log1p(given.cdf(v)), x)[0]).clip(0, 1)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        below = self.average(lambda given, values: given.log_tails(values)[0], x)[0]
        return below, self.average(lambda given, values: given.log_tails(values)[1], x)[0]

    def moments(self, *, noisy: bool) -> lf.Moments:
        def compute(rule: Rule, chunk: Nodes) -> lf.Array:
            given = self.model.given(rule.points, chunk)
            found, weights = given.moments(noisy=noisy), np.exp(rule.log_weights)
            mean = (found.mean * weights).sum(axis=-1)
            squares = (found.variance + (found.mean - mean[..., None]) ** 2) * weights
            # If the outermost points of the quadrature matter, the variance is infinite.
            variance = squares.sum(axis=-1)
            if rule.points.ndim == 1:
                chunk.require(
                    squares[..., [0, -1]].sum(axis=-1) - 1e-4 * variance <= 0,
                    "Y has no finite variance",
                    "Use the likelihood or the EDF, or a latent variable with lighter tails.",
                )
            std = np.sqrt(variance) + 1e-150
            return np.hstack([mean / std, np.log(std)])

        ratio, log_std = self.model._integrator.refine(compute, self.nodes, 1)[0].T[..., None]
        return lf.Moments(ratio * np.exp(log_std), np.exp(2 * log_std))

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        points = self.model._integrator.sample(count := size[0] * size[1], rng)
        return self.model.given(points, self.nodes).sample((1, count), rng).reshape(size)


def _in_rows(log_given: Callable[..., Any], values: lf.Array, law: ShiftedNoise, rows: Any) -> Any:
    return log_given(law, values[rows])
