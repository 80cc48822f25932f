"""Y = A(X, γ) + B(X, γ) V, with a latent X that is integrated out numerically."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.cutoffs import gaussian_log_ratio
from leastfav_models.functions import Function, function_or_part, parameters_of
from leastfav_models.independent import IidModel
from leastfav_models.inputs import Nodes, as_bounds, as_series, as_size, as_times, gather, slices
from leastfav_models.laws import Law, ShiftedNoise, log_product
from leastfav_models.noise import Noise, as_noise
from leastfav_models.quadrature import FEWEST_POINTS, Integrator, Rule, log_sum

_OBSERVATIONS_AT_ONCE = 256
_CELLS_AT_ONCE = 4_000_000


def _as_term(given: Any, name: str) -> Function | lf.Part:
    """Text names a registered curve if there is one, and otherwise a parameter."""
    if isinstance(given, str) and any(
        given == c.name and c.kind == "other" for c in lf.default_registry().components
    ):
        return Function.of(given, name)
    return function_or_part(given, name)


def _as_loc(given: Any) -> Function | lf.Part:
    return _as_term(given, "loc")


def _as_scale(given: Any) -> Function | lf.Part:
    return _as_term(given, "scale")


@attrs.frozen(eq=False, slots=False)
class _LatentModel(lf.ParametricModel):
    """What the two models share: their settings, and the law of Y given X."""

    loc: Function | lf.Part = attrs.field(converter=_as_loc)
    scale: Function | lf.Part = attrs.field(converter=_as_scale)
    latent: Any = "normal"
    noise: Any = "normal"
    latent_shape: Any = attrs.field(default=(), kw_only=True)
    noise_shape: Any = attrs.field(default=(), kw_only=True)
    tolerance: float = attrs.field(default=1e-6, kw_only=True)
    max_points: int = attrs.field(default=16_384, kw_only=True)
    size: int = attrs.field(default=20, converter=as_size, kw_only=True)
    _noise: Noise = attrs.field(init=False, repr=False)
    _integrator: Integrator = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not any(isinstance(term, Function) for term in (self.loc, self.scale)):
            raise lf.InputError(
                "Neither loc nor scale depends on the latent variable. Make one a function whose "
                "first argument is x, as in lambda x, a: a * x, or the name of a registered curve."
            )
        listed = isinstance(self.latent, list | tuple)
        given = self.latent if listed else [self.latent]
        shapes = (self.latent_shape or [()] * len(given)) if listed else [self.latent_shape]
        if not given or not np.iterable(shapes) or len(shapes) != len(given):
            raise lf.InputError(
                "A list for latent needs at least one entry, and one list for each in latent_shape."
            )
        integrator = Integrator(
            tuple(as_noise(*pair, "latent") for pair in zip(given, shapes, strict=True)),
            lf.checks.as_number(self.tolerance, "tolerance", above=0),
            lf.checks.as_count(self.max_points, "max_points", at_least=4 * FEWEST_POINTS),
        )
        cells = [_OBSERVATIONS_AT_ONCE, integrator.max_points]
        lf.checks.within_memory(cells, "The integrand", "Lower max_points.")
        object.__setattr__(self, "_noise", as_noise(self.noise, self.noise_shape))
        object.__setattr__(self, "_integrator", integrator)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return parameters_of(self.loc, self.scale)

    def _given(self, points: lf.Array, nodes: Nodes, observations: int = 1) -> ShiftedNoise:
        """The law (M, observations or 1, q) of Y, given X at each of q points."""

        def values(term: Function | lf.Part) -> lf.Array:
            if isinstance(term, lf.Part):
                return nodes.column(term, "To let it vary, make x its first argument.")[..., None]
            found, q = term.evaluate(points, nodes), points.shape[-1]
            if found.shape[1:] not in ((), (q,), (1, q), (observations, q), (observations, 1)):
                raise lf.InputError(
                    f"{term.name} must return one number for each of the {q} values in x, but it "
                    f"returns the shape {found.shape[1:]}. Use elementwise operations on x. Only "
                    "SharedLatent allows one row for each observation."
                )
            return found.reshape(len(found), *(1, 1, *found.shape[1:])[-2:])

        loc, scale = values(self.loc), np.abs(values(self.scale))
        nodes.require(loc == loc, "loc is NaN")
        nodes.require(scale == scale, "scale is NaN")
        nodes.require(
            scale.any(axis=-1), "scale is 0 for every x, which leaves no noise to average"
        )
        # An isolated zero of the scale has no probability, but would spoil a rule that hits it.
        scale = np.where(scale > 0, scale, np.inf)
        return ShiftedNoise(np.broadcast_to(loc, (len(nodes), *loc.shape[1:])), scale, self._noise)

    def _posterior(
        self, log_joint: Callable[[Rule, Nodes], lf.Array], nodes: Nodes, cells: int
    ) -> lf.Array:
        """Means and variances (M, 2, t, dimensions) of X, from its log weights (M, t, q)."""
        latents = self._integrator.latents
        center = np.array([latent.quantile(0.5) for latent in latents])
        unit = np.array([latent.quantile(0.25, upper=True) for latent in latents]) - center

        def moments(rule: Rule, chunk: Nodes) -> lf.Array:
            logs = log_joint(rule, chunk)
            evidence = log_sum(logs)[..., None]
            # An impossible observation says nothing, and its node has no weight anyway.
            weights = np.exp(np.where(evidence > -np.inf, logs - evidence, rule.log_weights))
            points = (np.atleast_2d(rule.points).T - center) / unit
            mean = weights @ points
            variance = np.einsum("mtq,mtqd->mtd", weights, (points - mean[:, :, None]) ** 2)
            return np.stack([mean, np.sqrt(variance)], axis=1).reshape(len(chunk), -1)

        both = self._integrator.refine(moments, nodes, cells * len(latents))[0]
        both = both.reshape(len(nodes), 2, -1, len(latents)) * unit
        return np.stack([center + both[:, 0], both[:, 1] ** 2], axis=1)


@attrs.frozen(eq=False, slots=False)
class LatentVariable(_LatentModel, IidModel):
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
        return self._map(
            y, nodes, lambda law, values: law.average(ShiftedNoise.log_density, values)[1]
        )  # type: ignore[attr-defined]

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """Moments (M, t, dimensions) of each observation's X, given the sample."""
        sample, named = as_series(y), Nodes.of(nodes, self.parameters)
        chosen = sample[as_times(times, len(sample))]

        def posterior(values: lf.Array) -> lf.Array:
            def log_joint(rule: Rule, chunk: Nodes) -> lf.Array:
                density = self._given(rule.points, chunk).log_density(values[:, None])
                return np.where(np.isnan(values)[:, None], 0, density) + rule.log_weights

            return self._posterior(log_joint, named, len(values)).transpose(2, 1, 0, 3)

        pieces = (posterior(chosen[part]) for part in slices(len(chosen), _OBSERVATIONS_AT_ONCE))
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

    def _law(self, nodes: Nodes, present: lf.Mask) -> "_Mixture":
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
            given = self.model._given(rule.points, chunk)
            logs = np.empty((len(chunk), len(values)))
            for part in slices(len(values), _OBSERVATIONS_AT_ONCE):
                logs[:, part] = log_sum(log_given(given, values[part, None]) + rule.log_weights)
            return logs

        return self.model._integrator.refine(compute, self.nodes, len(values))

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
            given = self.model._given(rule.points, chunk)
            finite = attrs.evolve(given, scale=np.where(given.scale < np.inf, given.scale, 0))
            found, weights = finite.moments(noisy=noisy), np.exp(rule.log_weights)
            mean = (found.mean * weights).sum(axis=-1)
            squares = (found.variance + (found.mean - mean[..., None]) ** 2) * weights
            # If the outermost points of the quadrature matter, the variance is infinite.
            variance = squares.sum(axis=-1)
            if rule.points.ndim == 1:
                chunk.require(
                    squares[..., [0, -1]].sum(axis=-1) <= 1e-4 * variance,
                    "Y has no finite variance",
                    "Use the likelihood or the EDF, or a latent variable with lighter tails.",
                )
            std = np.sqrt(variance) + 1e-150
            return np.hstack([mean / std, np.log(std)])

        ratio, log_std = self.model._integrator.refine(compute, self.nodes, 1)[0].T[..., None]
        return lf.Moments(ratio * np.exp(log_std), np.exp(2 * log_std))

    def sample(self, size: int, rng: np.random.Generator) -> Any:
        points = self.model._integrator.sample(size, rng)
        return self.model._given(points, self.nodes).sample(size, rng)


@attrs.frozen(eq=False, slots=False)
class SharedLatent(_LatentModel):
    """Y = loc(X, ...) + |scale(X, ...)| × V, with one X for the whole sample.

    This is (1) of "Minimax Estimation in Regression under Sample Conformity Constraints". The
    arguments are those of `LatentVariable`, but ``loc`` and ``scale`` may also return one row for
    each observation, as ``lambda x, a: a + t[:, None] * x`` does.
    """

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        return self._evidence(y, nodes)[0][:, 0]

    def integration_error(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M,): the estimated absolute error of `log_likelihood`."""
        return self._evidence(y, nodes)[1]

    def log_probability(self, lower: Any, upper: Any, nodes: lf.Array) -> lf.Array:
        """(M,) log P(lower ≤ Y ≤ upper). Bounds may be infinite; NaN marks a missing entry."""
        low, high, present = as_bounds(lower, upper)
        log_joint = self._joint(
            lambda given: given.log_probability(low[:, None], high[:, None]), present
        )
        return self._integrate(log_joint, nodes, len(present))[0][:, 0]

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """Moments (M, t, dimensions) of X, given the sample. They are the same at all times."""
        sample = as_series(y)
        named, count = Nodes.of(nodes, self.parameters), len(as_times(times, len(sample)))
        both = self._posterior(self._sample_joint(sample), named, len(sample))
        both = np.broadcast_to(both, (len(named), 2, count, both.shape[3]))
        return lf.Moments(both[:, 0], both[:, 1])

    def simulate(self, node: Any, rng: lf.Seed = None) -> lf.Array:
        """A sample of ``size`` observations, or of as many as loc or scale has rows."""
        single, points = Nodes.single(node, self.parameters), self._integrator.rule(0).points
        terms = (
            t.evaluate(points, single) for t in (self.loc, self.scale) if isinstance(t, Function)
        )
        rows = max(values.shape[1] if values.ndim == 3 else 1 for values in terms)
        return self.simulate_like(np.zeros(rows if rows > 1 else self.size), node, rng)

    def simulate_like(self, y: Any, node: Any, rng: lf.Seed = None) -> lf.Array:
        """A sample with the shape and the missing entries of ``y``."""
        sample, generator = as_series(y), np.random.default_rng(rng)
        point = self._integrator.sample(1, generator)
        given = self._given(point, Nodes.single(node, self.parameters), len(sample))
        law = ShiftedNoise(given.loc[..., 0], given.scale[..., 0], self._noise)
        drawn = law.sample(len(sample), generator)
        return np.where(np.isnan(sample), np.nan, drawn).reshape(np.shape(y))

    def _evidence(self, y: Any, nodes: lf.Array) -> tuple[lf.Array, lf.Array]:
        sample = as_series(y)
        return self._integrate(self._sample_joint(sample), nodes, len(sample))

    def _integrate(
        self, log_joint: Callable[[Rule, Nodes], lf.Array], nodes: lf.Array, cells: int
    ) -> tuple[lf.Array, lf.Array]:
        named = Nodes.of(nodes, self.parameters)
        return self._integrator.refine(lambda *at: log_sum(log_joint(*at)), named, cells)

    def _sample_joint(self, sample: lf.Array) -> Callable[[Rule, Nodes], lf.Array]:
        return self._joint(lambda given: given.log_density(sample[:, None]), ~np.isnan(sample))

    def _joint(
        self, log_each: Callable[[ShiftedNoise], Any], present: lf.Mask
    ) -> Callable[[Rule, Nodes], lf.Array]:
        """The log weights (M, 1, q) of the points of a rule, times each observation's factor."""

        def log_joint(rule: Rule, chunk: Nodes) -> lf.Array:
            logs = np.empty((len(chunk), len(rule.log_weights)))
            for part in slices(logs.shape[1], _CELLS_AT_ONCE // len(present)):
                given = self._given(rule.points[..., part], chunk, len(present))
                logs[:, part] = log_product(log_each(given)[:, present])
            return (logs + rule.log_weights)[:, None]

        return log_joint
