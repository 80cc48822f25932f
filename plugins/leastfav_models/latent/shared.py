"""A latent variable that all observations share."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.functions import Function
from leastfav_models.inputs import Nodes, as_bounds, as_series, as_times, slices
from leastfav_models.latent.model import LatentModel
from leastfav_models.latent.quadrature import Rule, log_sum
from leastfav_models.laws import ShiftedNoise, log_product

_CELLS_AT_ONCE = 4_000_000
_Factor = Callable[[ShiftedNoise, Any], Any]
"""The log of each observation's factor, from its law given X and the observations' positions."""


@attrs.frozen(eq=False)
class SharedLatent(LatentModel):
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
        middles = np.where(np.isinf(low), high, np.where(np.isinf(high), low, low / 2 + high / 2))

        def log_each(given: ShiftedNoise, rows: Any) -> Any:
            return given.log_probability(low[rows], high[rows])

        return self._integrate(
            log_each, np.where(np.isinf(middles), np.nan, middles), present, nodes
        )[0][:, 0]

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """Moments (M, t, dimensions) of X, given the sample. They are the same at all times."""
        sample = as_series(y)
        named, count = self._nodes(nodes), len(as_times(times, len(sample)))
        both = self._posterior(
            self._joint(_density_of(sample), ~np.isnan(sample)), named, sample, shared=True
        )
        both = np.broadcast_to(both, (len(named), 2, count, both.shape[3]))
        return lf.Moments(both[:, 0], both[:, 1])

    def simulate(self, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """A sample of ``size`` observations, or of as many as loc or scale has rows."""
        single, points = self._node(node), self._integrator.rule(0).points
        terms = (
            t.evaluate(points, single) for t in (self.loc, self.scale) if isinstance(t, Function)
        )
        rows = max(values.shape[1] if values.ndim == 3 else 1 for values in terms)
        return self.simulate_like(np.zeros(rows if rows > 1 else self.size), node, rng)

    def simulate_like(self, y: Any, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """A sample with the shape and the missing entries of ``y``."""
        sample, generator = as_series(y), lf.checks.as_generator(rng)
        point = self._integrator.sample(1, generator)
        given = self.given(point, self._node(node), len(sample))
        law = ShiftedNoise(given.loc[..., 0], given.scale[..., 0], self._noise)
        drawn = law.sample((1, len(sample)), generator)
        return np.where(np.isnan(sample), np.nan, drawn).reshape(np.shape(y))

    def _evidence(self, y: Any, nodes: lf.Array) -> tuple[lf.Array, lf.Array]:
        sample = as_series(y)
        return self._integrate(_density_of(sample), sample, ~np.isnan(sample), nodes)

    def _integrate(
        self, log_each: _Factor, values: lf.Array, present: toolkit.Mask, nodes: lf.Array
    ) -> tuple[lf.Array, lf.Array]:
        log_joint = self._joint(log_each, present)

        def log_given(given: ShiftedNoise, rows: Any) -> Any:
            return np.where(present[rows], log_each(given, rows), 0)

        def sharp(chunk: Nodes) -> tuple[lf.Array, lf.Array]:
            found = self._subdivide(log_given, chunk, values, shared=True)
            return found.logs, found.errors[:, 0]

        named = self._nodes(nodes)
        return self._integrator.refine(
            lambda *at: log_sum(log_joint(*at)), named, len(values), sharp
        )

    def _joint(self, log_each: _Factor, present: toolkit.Mask) -> Callable[[Rule, Nodes], lf.Array]:
        """The log weights (M, 1, q) of the points of a rule, times each observation's factor."""

        def log_joint(rule: Rule, chunk: Nodes) -> lf.Array:
            logs = np.empty((len(chunk), len(rule.log_weights)))
            for part in slices(logs.shape[1], _CELLS_AT_ONCE // len(present)):
                given = self.given(rule.points[..., part], chunk, len(present))
                logs[:, part] = log_product(log_each(given, np.c_[: len(present)])[:, present])
            return (logs + rule.log_weights)[:, None]

        return log_joint


def _density_of(sample: lf.Array) -> _Factor:
    return lambda given, rows: given.log_density(sample[rows])
