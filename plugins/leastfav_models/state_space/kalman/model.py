"""Every ability that follows from a linear Gaussian state-space form."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, as_times, gather
from leastfav_models.noise import Gaussian
from leastfav_models.state_space.kalman.filtering import Filtered, Purpose, filter_groups
from leastfav_models.state_space.kalman.systems import Systems, simulate

_NODE_STEPS = 2_000_000
"""Parts are evaluated for this many nodes × steps at once, since they may vary with both."""
_MOST_NODES = 4096


class KalmanModel(lf.ParametricModel):
    """A sample is (T,) or (T, k), and NaN marks a missing entry."""

    __slots__ = ()
    keeps_nodes_apart = True

    if TYPE_CHECKING:

        @property
        def size(self) -> int | None: ...

    @abstractmethod
    def _systems(self, nodes: Nodes) -> Systems:
        """The checked matrices at ``nodes``."""

    @property
    def _burn(self) -> int:
        """How many first steps the likelihood leaves out."""
        return 0

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        """With a diffuse start, this is Durbin and Koopman's exact diffuse log-likelihood."""
        return self._map(as_sample(y), nodes, Filtered.log_likelihood, Purpose.LIKELIHOOD)

    def standard_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): standardised innovations, step by step and then channel by channel.

        Missing entries have none, and neither have those that a diffuse start uses up.
        """
        residuals = self._map(as_sample(y), nodes, Filtered.residuals)
        spent = np.isnan(residuals).any(axis=0)
        return residuals[:, ~spent] if spent.any() else residuals

    def uniform_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): the Gaussian distribution function of `standard_residuals`."""
        return np.asarray(Gaussian().cdf(self.standard_residuals(y, nodes)))

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """The smoother: moments (M, t, n) of the state at ``times``, given all of ``y``."""
        sample = as_sample(y)
        chosen = as_times(times, len(sample))
        return _gaussian(
            self._map(sample, nodes, lambda run: run.smoothed_moments(chosen), Purpose.SMOOTHING)
        )

    def filtered_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """The filter: moments (M, t, n) of the state at each of ``times``, given y up to then."""
        sample = as_sample(y)
        chosen = as_times(times, len(sample))
        return _gaussian(self._map(sample, nodes, lambda run: run.filtered_moments(chosen)))

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, steps, k) of the next ``at`` observations, or of a list of steps ahead."""
        sample, name = as_sample(y), "at, the number of steps ahead,"
        listed = lf.checks.as_array(at, name, ndim=(0, 1))
        ahead = [lf.checks.as_count(step, name) for step in listed.reshape(-1)]
        shape = max(ahead), sample.shape[1]
        lf.checks.within_memory(shape, "The forecast", "Look fewer steps ahead.")
        times = len(sample) + (np.array(ahead) - 1 if listed.ndim else np.arange(ahead[0]))
        extended = np.vstack([sample, np.full(shape, np.nan)])
        return _gaussian(self._map(extended, nodes, lambda run: run.forecast(times, noisy=noisy)))

    def linear_system(self, node: Any = None) -> lf.LinearSystem:
        """The numerical matrices at one node, which a model without parameters does not need."""
        return _only(self._systems_at(node))

    def simulate(self, node: Any = None, rng: toolkit.Seed = None) -> lf.Array:
        """A series of ``size`` steps: by default as many as the matrices cover, or else 100."""
        systems = self._systems_at(node)
        covered = [part.shape[1] for part in systems.dynamics if part.shape[1] > 1]
        blank = np.zeros((self.size or min(covered, default=100), systems.channels))
        return _simulate_like(blank[:, 0] if systems.channels == 1 else blank, systems, rng)

    def simulate_like(self, y: Any, node: Any = None, rng: toolkit.Seed = None) -> lf.Array:
        """A series with the shape and the missing entries of ``y``."""
        return _simulate_like(y, self._systems_at(node), rng)

    def _systems_at(self, node: Any) -> Systems:
        with np.errstate(all="ignore"):
            return self._systems(Nodes.single(node, self.parameters))

    def _map(
        self,
        y: lf.Array,
        nodes: Any,
        read: Callable[[Filtered], lf.Array],
        purpose: Purpose = Purpose.FILTERING,
    ) -> lf.Array:
        named = Nodes.of(nodes, self.parameters)
        runs = (
            run
            for chunk in named.chunks(min(max(_NODE_STEPS // len(y), 32), _MOST_NODES))
            for run in filter_groups(
                y, self._systems(chunk), chunk, burn=self._burn, purpose=purpose
            )
        )
        with np.errstate(all="ignore"):
            return gather(map(read, runs), len(named))


def as_sample(y: Any) -> lf.Array:
    """A series as (T, k)."""
    sample = lf.checks.as_array(y, "y", ndim=(1, 2), missing=True, copy=False)
    # Always a writable C array, so that the filter is compiled for one type only.
    return np.array(sample.reshape(len(sample), -1), order="C")


def _gaussian(both: lf.Array) -> lf.Moments:
    return lf.Moments(both[:, 0], both[:, 1], toolkit.normal_interval)


def _only(systems: Systems) -> lf.LinearSystem:
    parts = {name: part[0] for name, part in systems.dynamics._asdict().items()}
    parts |= {"initial_mean": systems.initial_mean[0], "initial_cov": systems.initial_cov[0]}
    parts["diffuse_cov"] = np.diag([float(j in systems.diffuse) for j in range(systems.states)])
    return lf.LinearSystem(
        **{name: lf.checks.read_only(part.copy()) for name, part in parts.items()}
    )


def _simulate_like(y: Any, systems: Systems, rng: toolkit.Seed) -> lf.Array:
    systems.check_sample(sample := as_sample(y))
    series = simulate(_only(systems), len(sample), lf.checks.as_generator(rng))
    return np.where(np.isnan(sample), np.nan, series).reshape(np.shape(y))
