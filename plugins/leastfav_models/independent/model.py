"""Every ability that follows from the law of independent observations."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import CHUNK_CELLS, Nodes, PartsModel, as_bounds, as_series, slices
from leastfav_models.laws import Law, log_product


class IndependentModel(PartsModel):
    """Observations that are independent, given the parameters. NaN marks a missing one."""

    __slots__ = ()
    keeps_nodes_apart = True

    @abstractmethod
    def _law(self, nodes: Nodes, present: toolkit.Mask) -> Law:
        """The law of the observations that are ``present`` in a sample."""

    @abstractmethod
    def _blank_sample(self, node: Nodes) -> lf.Array:
        """A sample of the usual length, which is NaN where nothing can be simulated."""

    def _values(self, y: Any) -> tuple[lf.Array, toolkit.Mask]:
        """The observations that are present in ``y``, and where they are."""
        sample = as_series(y if type(y) is np.ndarray else self.arrange(y))
        present = ~np.isnan(sample)
        return sample if present.all() else sample[present], present

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        return self._map(y, nodes, lambda law, values: log_product(law.log_density(values)))

    def stacked_log_likelihood(self, samples: lf.Array, nodes: lf.Array) -> lf.Array:
        """(B, K): of each sample at its own ``nodes`` (B, K, m), or at shared ones (1, K, m)."""
        present = self._values(samples[0])[1]
        values, count = samples[:, present], nodes.shape[1]
        logs, size = np.empty((len(samples), count)), CHUNK_CELLS // len(present)
        with np.errstate(all="ignore"):
            for some in slices(count, size):
                law, width = None, len(nodes[0, some])
                for rows in slices(len(samples), size // width):
                    if law is None or len(nodes) > 1:
                        own = nodes[rows, some]
                        flat = Nodes(own.reshape(len(own) * width, own.shape[2]), self.parameters)
                        law = self._law(flat, present).grouped(len(own))
                    logs[rows, some] = log_product(law.log_density(values[rows, None]), axis=-1)
        return logs

    def uniform_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): the distribution function of each observation at its value."""
        return self._map(y, nodes, lambda law, values: law.uniform_residuals(values))

    def standard_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): each observation less its mean, over its standard deviation."""

        def standardise(law: Law, values: lf.Array) -> lf.Array:
            moments = law.moments(noisy=True)
            return (values - moments.mean) / np.sqrt(moments.variance)

        return self._map(y, nodes, standardise)

    def log_probability(self, lower: Any, upper: Any, nodes: lf.Array) -> lf.Array:
        """(M,) log P(lower ≤ Y ≤ upper). Bounds may be infinite; NaN marks a missing entry."""
        low, high, present = as_bounds(lower, upper)
        return self._map_present(
            present, nodes, lambda law: law.log_probability(low[present], high[present]).sum(axis=1)
        )

    def simulate(self, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """One sample, drawn at one node."""
        return self.simulate_like(self._blank_sample(self._node(node)), node, rng)

    def simulate_like(self, y: Any, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """A sample with the shape and the missing entries of ``y``."""
        return np.asarray(self.simulate_stack(y, node, 1, rng)[0])

    def simulate_stack(self, y: Any, node: Any, count: int, rng: toolkit.Seed) -> lf.Array:
        """``count`` samples like ``y``."""
        values, present = self._values(y)
        samples = np.full((count, len(present)), np.nan)
        with np.errstate(all="ignore"):
            law = self._law(self._node(node), present)
            samples[:, present] = law.sample((count, len(values)), lf.checks.as_generator(rng))
        return samples.reshape(count, *np.shape(y))

    def _map(self, y: Any, nodes: Any, compute: Callable[[Law, lf.Array], Any]) -> lf.Array:
        values, present = self._values(y)
        return self._map_present(present, nodes, lambda law: compute(law, values))

    def _map_present(
        self, present: toolkit.Mask, nodes: Any, compute: Callable[[Law], Any]
    ) -> lf.Array:
        def answer(chunk: Nodes) -> Any:
            rows = compute(self._law(chunk, present))
            return rows if len(rows) == len(chunk) else rows.repeat(len(chunk), axis=0)

        return self._nodes(nodes).map(answer, len(present))


class IidModel(IndependentModel):
    """Independent observations that all have the same law."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def size(self) -> int: ...

    def _blank_sample(self, node: Nodes) -> lf.Array:
        return np.zeros(self.size)

    def cdf(self, x: Any, nodes: lf.Array) -> lf.Array:
        """P(Y ≤ x), shaped (M, *x.shape)."""
        points = lf.checks.as_floats(x, "x")
        present = np.ones(points.size, dtype=bool)
        values = self._map_present(present, nodes, lambda law: law.cdf(points.reshape(-1)))
        return values.reshape(len(values), *points.shape)

    def mean_and_std(self, nodes: lf.Array) -> tuple[lf.Array, lf.Array]:
        """The mean and the standard deviation of one observation, (M,) each."""
        moments = self.predict(None, nodes, 1)
        return moments.mean[:, 0], np.sqrt(moments.variance[:, 0])

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, at) of ``at`` further observations."""
        law = self._law(named := self._nodes(nodes), np.ones(1, dtype=bool))
        shape = len(named), lf.checks.as_count(at, "at, the number of new observations,")
        lf.checks.within_memory(shape, "The predictions", "Ask for fewer: they are all alike.")
        return broadcast_moments(law.moments(noisy=noisy), shape)


def broadcast_moments(moments: lf.Moments, shape: tuple[int, ...]) -> lf.Moments:
    mean, variance = np.broadcast_to(moments.mean, shape), np.broadcast_to(moments.variance, shape)
    return lf.Moments(mean, variance, moments.interval)
