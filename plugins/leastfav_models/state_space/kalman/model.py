"""Every ability that follows from a linear Gaussian state-space form."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, PartsModel, as_times, gather, slices
from leastfav_models.noise import NormalNoise
from leastfav_models.state_space.axes import Axes
from leastfav_models.state_space.kalman.filtering import Filtered, Purpose, filter_groups
from leastfav_models.state_space.kalman.starts import require_fair_diffuse_start
from leastfav_models.state_space.kalman.systems import Systems, simulate

_NODE_STEPS = 2_000_000
"""Parts are evaluated for this many nodes × steps at once, since they may vary with both."""
_MOST_NODES = 4096


class KalmanModel(PartsModel):
    """A sample is (T,) or (T, k), and NaN marks a missing entry."""

    __slots__ = ()
    keeps_nodes_apart = is_series = True

    if TYPE_CHECKING:

        @property
        def size(self) -> int | None: ...

        @property
        def _axes(self) -> Axes: ...

    @abstractmethod
    def _systems(self, nodes: Nodes) -> Systems:
        """The checked matrices at ``nodes``."""

    @property
    def _burn(self) -> int:
        """How many first steps the likelihood leaves out."""
        return 0

    @property
    def _unknown(self) -> toolkit.Mask | None:
        """(T, k or 1): where the model has blanks, so that y must be missing."""
        return None

    @property
    def state_labels(self) -> lf.checks.Names:
        """The states' labels, in the order of `linear_system`, or None."""
        return self._axes.states.labels

    @property
    def channel_labels(self) -> lf.checks.Names:
        """The channels' labels, in the order of `linear_system`, or None."""
        return self._axes.channels.labels

    def arrange(self, y: Any) -> Any:
        """``y``, with labelled columns in the model's order. Dates must be in order already."""
        y = self._axes.arrange(y)
        if self._unknown is not None:
            self._require_known(~np.isnan(as_sample(y)))
        return y

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        sample = as_sample(y)
        model = self._covering(len(sample))
        for most in 7, max(2, min(256, 2_000_000 // len(sample))):
            some = self._nodes(
                nodes[np.linspace(0, len(nodes) - 1, min(len(nodes), most), dtype=int)]
            )
            with np.errstate(all="ignore"):
                systems = model._systems(some)
                dynamics = systems.dynamics
                fixed = all((p == p[0]).all() for p in (dynamics.transition, dynamics.observation))
                if fixed or not systems.diffuse:
                    return
                require_fair_diffuse_start(systems, sample, some, self._burn)

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        """With a diffuse start, this is Durbin and Koopman's exact diffuse log-likelihood."""
        return self._map(self._sample(y), nodes, Filtered.log_likelihood, Purpose.LIKELIHOOD)

    def stacked_log_likelihood(self, samples: lf.Array, nodes: lf.Array) -> lf.Array:
        """(B, K): of each sample at its own ``nodes`` (B, K, m), or at shared ones (1, K, m)."""
        zeros, count = 0 * self._sample(samples[0]), nodes.shape[1]
        values = np.nan_to_num(samples.reshape(len(samples), *zeros.shape))
        named = Nodes(nodes.reshape(len(nodes) * count, nodes.shape[2]), self.parameters)
        model, pairs = self._covering(len(zeros)), np.arange(len(samples) * count)
        logs: list[lf.Array] = []
        with np.errstate(all="ignore"):
            for part in slices(
                len(pairs), min(max(_NODE_STEPS // 8 // zeros.size, 32), _MOST_NODES)
            ):
                distinct, rows = np.unique(pairs[part] % len(named), return_inverse=True)
                systems = model._systems(named[distinct]).take(rows)
                systems.check_sample(zeros)
                # Each node filters zeros, with its own sample taken off its offset.
                offset = systems.dynamics.observation_offset[:, : len(zeros)]
                moved = systems.dynamics._replace(
                    observation_offset=offset - values[pairs[part] // count]
                )
                systems, chunk = systems._replace(dynamics=moved), named[distinct[rows]]
                runs = filter_groups(
                    zeros, systems, chunk, burn=self._burn, purpose=Purpose.LIKELIHOOD
                )
                logs += map(Filtered.log_likelihood, runs)
        return np.concatenate(logs).reshape(-1, count)

    def standard_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): standardised innovations, step by step and then channel by channel.

        Missing entries have none, and neither have those that a diffuse start uses up.
        """
        residuals = self._map(self._sample(y), nodes, Filtered.residuals)
        spent = np.isnan(residuals).any(axis=0)
        return residuals[:, ~spent] if spent.any() else residuals

    def uniform_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): the Gaussian distribution function of `standard_residuals`."""
        return np.asarray(NormalNoise().cdf(self.standard_residuals(y, nodes)))

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """The smoother: moments (M, t, n) of the state at ``times``, given all of ``y``."""
        sample = self._sample(y)
        chosen = as_times(times, len(sample))
        return _gaussian(
            self._map(sample, nodes, lambda run: run.smoothed_moments(chosen), Purpose.SMOOTHING)
        )

    def filtered_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """The filter: moments (M, t, n) of the state at each of ``times``, given y up to then."""
        sample = self._sample(y)
        chosen = as_times(times, len(sample))
        return _gaussian(self._map(sample, nodes, lambda run: run.filtered_moments(chosen)))

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, steps, k) of the next ``at`` observations, or of a list of steps ahead."""
        sample, name = self._sample(y), "at, the number of steps ahead,"
        listed = lf.checks.as_array(at, name, ndim=(0, 1))
        ahead = [lf.checks.as_count(step, name) for step in listed.reshape(-1)]
        shape = max(ahead), sample.shape[1]
        lf.checks.within_memory(shape, "The forecast", "Look fewer steps ahead.")
        times = len(sample) + (np.array(ahead) - 1 if listed.ndim else np.arange(ahead[0]))
        extended = np.vstack([sample, np.full(shape, np.nan)])
        self._require_known(np.isin(np.arange(len(extended)), times)[:, None])
        return _gaussian(self._map(extended, nodes, lambda run: run.forecast(times, noisy=noisy)))

    def linear_system(self, node: Any = None) -> lf.LinearSystem:
        """The numerical matrices at one node, which a model without parameters does not need."""
        return _only(self._systems_at(node))

    def simulate(self, node: Any = None, rng: toolkit.Seed = None) -> lf.Array:
        """A series of ``size`` steps: by default as many as the matrices cover, or else 100."""
        systems = self._systems_at(node)
        covered = [part.shape[1] for part in systems.dynamics if part.shape[1] > 1]
        blank = np.zeros((self.size or min(covered, default=100), systems.channels))
        if (unknown := self._unknown) is not None:
            blank[np.broadcast_to(unknown[: len(blank)], blank.shape)] = np.nan
        return self.simulate_like(blank[:, 0] if systems.channels == 1 else blank, node, rng)

    def simulate_like(self, y: Any, node: Any = None, rng: toolkit.Seed = None) -> lf.Array:
        """A series with the shape and the missing entries of ``y``."""
        return np.asarray(self.simulate_stack(y, node, 1, rng)[0])

    def simulate_stack(self, y: Any, node: Any, count: int, rng: toolkit.Seed) -> lf.Array:
        """``count`` series like ``y``."""
        sample = self._sample(y)
        systems = self._covering(len(sample))._systems_at(node)
        systems.check_sample(sample)
        series = simulate(_only(systems), count, len(sample), lf.checks.as_generator(rng))
        return np.where(np.isnan(sample), np.nan, series).reshape(count, *np.shape(y))

    def _covering(self, steps: int) -> Self:
        """The model with matrices for so many steps, if it can extend its own."""
        return self

    def _sample(self, y: Any) -> lf.Array:
        return as_sample(y if type(y) is np.ndarray and self._unknown is None else self.arrange(y))

    def _require_known(self, wanted: toolkit.Mask) -> None:
        if (unknown := self._unknown) is None:
            return
        steps = min(len(unknown), len(wanted))
        if (lacking := (unknown[:steps] & wanted[:steps]).any(axis=1)).any():
            raise lf.InputError(
                f"The observation, its offset or its noise is blank at step {lacking.argmax()}. "
                "Fill it in, or make y NaN there to skip the step."
            )

    def _systems_at(self, node: Any) -> Systems:
        with np.errstate(all="ignore"):
            return self._systems(self._node(node))

    def _map(
        self,
        y: lf.Array,
        nodes: Any,
        read: Callable[[Filtered], lf.Array],
        purpose: Purpose = Purpose.FILTERING,
    ) -> lf.Array:
        named, model = self._nodes(nodes), self._covering(len(y))
        runs = (
            run
            for chunk in named.chunks(min(max(_NODE_STEPS // len(y), 32), _MOST_NODES))
            for run in filter_groups(
                y, model._systems(chunk), chunk, burn=self._burn, purpose=purpose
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
