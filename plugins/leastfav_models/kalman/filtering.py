"""One run of the filter over a group of nodes, and what can be read from it.

The compiled loops take arrays shaped (blocks or 1, ..., WIDTH), which are called blocked here.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes, slices
from leastfav_models.kalman import WIDTH
from leastfav_models.kalman.systems import Dynamics, Systems
from leastfav_models.noise import LOG_SQRT_2PI

_GROUP_CELLS = 500_000


class History(NamedTuple):
    """The filter's blocked record: of every step, or only of the latest.

    Steps in a steady state share their covariances, which are found through a slot for each step.
    """

    means: lf.Array  # (T, k + n), after the step's observations
    innovations: lf.Array  # (T, k)
    covs: lf.Array  # (slot, k + n, k + n), after the step's observations
    gains: lf.Array  # (slot, k, k + n)
    weights: lf.Array  # (slot, k): 1 / the innovation's variance, and 0 while that is infinite
    loadings: lf.Array  # (slot, d, n), after the step's observations
    eliminations: lf.Array  # (slot, k, k + n + d + 2)


class Outcome(NamedTuple):
    """What the filter ends with, blocked."""

    totals: lf.Array  # (3,): −2 log L less its constant; impossible and noiseless observations
    loading: lf.Array  # (d, k + n + d): it ends in the directions of δ that stay unknown
    unresolved: lf.Array  # (d,): 1 for each unknown that was never eliminated


@attrs.frozen(eq=False)
class Filtered:
    """The filter's findings. Methods answer with the node as their first axis."""

    y: lf.Array
    burn: int
    nodes: Nodes
    dynamics: Dynamics
    history: History
    slots: Any
    outcome: Outcome

    def log_likelihood(self) -> lf.Array:
        total, impossible, _ = self._unblock(self.outcome.totals).T
        if self.outcome.unresolved.any():
            # Elimination leaves a skewed basis, and the convention is an orthonormal one.
            unresolved = self._unblock(self.outcome.unresolved)
            unseen = self._unblock(self.outcome.loading)[..., -unresolved.shape[1] :]
            gram = unseen @ unseen.mT + np.eye(unresolved.shape[1]) * (1 - unresolved[:, None])
            total = total + np.linalg.slogdet(gram)[1]
        count = np.count_nonzero(~np.isnan(self.y[self.burn :]))
        answer: lf.Array = np.where(impossible, -np.inf, -total / 2 - count * LOG_SQRT_2PI)
        self._require_density(~np.isnan(answer))
        return answer

    def residuals(self) -> lf.Array:
        """Standardised innovations: NaN if spent on a diffuse start, and inf if impossible."""
        self._require_density()
        present = ~np.isnan(self.y)
        present[: self.burn] = False
        times, channels = np.nonzero(present)
        weights = self.history.weights[self._blocks, self.slots[:, times], channels]
        innovations = self.history.innovations[:, times, channels]
        residuals = self._unblock(np.where(weights > 0, innovations * np.sqrt(weights), np.nan))
        residuals[self._unblock(self.outcome.totals)[:, 1] > 0] = np.inf
        return residuals

    def filtered_moments(self, times: Any) -> lf.Array:
        """Means and variances (M, 2, t, n). A state that is still diffuse has variance inf."""
        mean, cov, loading = self._state(times)
        variance = np.diagonal(cov, axis1=2, axis2=3).clip(0)
        return np.stack([mean, np.where(loading.any(axis=2), np.inf, variance)], axis=1)

    def smoothed_moments(self, times: Any) -> lf.Array:
        """Means and variances (M, 2, t, n), given the whole sample."""
        from leastfav_models.kalman import _backward

        blocks, _, d, n, _ = self.history.loadings.shape
        if self.outcome.unresolved.any():
            resolved = ~self._unblock(self.outcome.unresolved).any(axis=1)
            *_, loading = self._state(times)
            self._require_known(resolved | ~loading.any(axis=(1, 2, 3)))
        places = np.full(len(self.y), -1)
        places[times] = 0
        places[places == 0] = np.arange(count := np.count_nonzero(places == 0))
        total, square = self.y.shape[1] + n + d, (n + d, n + d)
        shapes = (total,), (total, total), (total,), (total,), square, square, square
        scratch = tuple(np.zeros((blocks, *shape, WIDTH)) for shape in shapes)
        scratch[4][:] = np.eye(n + d)[..., None]
        moments = np.empty((blocks, 2, count, n, WIDTH))
        history = tuple(self.history)
        _backward.run(
            self.y, places, tuple(self.dynamics), history, self.slots, (moments,), scratch
        )
        in_order = np.array_equal(places[times], np.arange(count))
        return self._unblock(moments if in_order else moments[:, :, places[times]])

    def forecast(self, times: Any, *, noisy: bool) -> lf.Array:
        """Means and variances (M, 2, t, k) of the observations at steps that have none."""
        mean, cov, loading = self._state(times)
        design, noise_cov, offset = (
            self._unblock(part[:, np.minimum(times, part.shape[1] - 1)])
            for part in self.dynamics[3:]
        )
        self._require_known(
            np.abs(design @ loading.mT) <= 1e-10 * np.abs(design) @ np.abs(loading.mT)
        )
        variance = (design @ cov * design).sum(axis=3).clip(0)
        variance += noisy * np.diagonal(noise_cov, axis1=2, axis2=3)
        return np.stack([(design @ mean[..., None])[..., 0] + offset, variance], axis=1)

    def _state(self, times: Any) -> Iterator[lf.Array]:
        """The filtered state's mean, covariance and diffuse loading."""
        history, k, slots = self.history, self.y.shape[1], self.slots[:, times]
        cov, loading = (
            history.covs[self._blocks, slots, k:, k:],
            history.loadings[self._blocks, slots],
        )
        return map(self._unblock, (history.means[:, times, k:], cov, loading))

    @property
    def _blocks(self) -> Any:
        return np.arange(len(self.slots))[:, None]

    def _unblock(self, blocked: lf.Array) -> lf.Array:
        """(M, ...) from a blocked array. One block stands for all."""
        rows = _nodes_first(blocked)
        if len(rows) < len(self.slots):
            return np.broadcast_to(rows[0, 0], (len(self.nodes), *rows.shape[2:]))
        return rows.reshape(len(rows) * WIDTH, *rows.shape[2:])[: len(self.nodes)]

    def _require_known(self, known: Any) -> None:
        self.nodes.require(
            known,
            "y does not determine the diffuse start, so the answer has an infinite variance",
            "Use a longer series, drop states that are never observed, or give initial_cov.",
        )

    def _require_density(self, defined: Any = True) -> None:
        _, impossible, noiseless = self._unblock(self.outcome.totals).T
        self.nodes.require(
            defined & ((noiseless == 0) | (impossible > 0)),
            "y has no density, because the variance of an observation is zero, overflows, or is "
            "lost to rounding",
            'Add noise, drop a redundant channel, use "diffuse" for a huge initial_cov, '
            "or leave such values out of the set.",
        )


def filter_groups(
    y: lf.Array, systems: Systems, nodes: Nodes, *, burn: int, record: bool
) -> Iterator[Filtered]:
    """Run the filter on groups of nodes, in bounded memory. ``record`` keeps every step."""
    systems.check_sample(y)
    size = systems.channels + systems.states + len(systems.diffuse)
    stored = size**2 * (len(y) if record else 1)
    stored += sum(part[0].size for part in systems.dynamics if len(part) > 1)
    remedy = "Use a shorter series or a smaller state."
    lf.checks.within_memory([WIDTH, stored], "The filter's record of one block of nodes", remedy)
    changes = _changes(y, systems.dynamics)
    for rows in slices(len(nodes), WIDTH * max(_GROUP_CELLS // (WIDTH * stored), 1)):
        yield _filter(y, changes, burn, systems, nodes, rows, record=record)


def _changes(y: lf.Array, dynamics: Dynamics) -> Any:
    """For each step, the first later one with other gaps or, possibly, other matrices."""
    matrices = dynamics.transition, dynamics.process_cov, dynamics.observation, dynamics.noise_cov
    if any(part.shape[1] > 1 for part in matrices):
        return np.arange(1, len(y) + 1)
    changes = np.full(len(y), len(y))
    if (gaps := np.isnan(y)).any():
        last = np.flatnonzero((gaps[1:] != gaps[:-1]).any(axis=1))
        changes[last] = last + 1
        np.minimum.accumulate(changes[::-1], out=changes[::-1])
    return changes


def _filter(
    y: lf.Array,
    changes: Any,
    burn: int,
    systems: Systems,
    nodes: Nodes,
    rows: slice,
    *,
    record: bool,
) -> Filtered:
    from leastfav_models.kalman import _forward

    k, n, d = systems.channels, systems.states, len(systems.diffuse)
    size, group = k + n, nodes[rows]
    blocks = math.ceil(len(group) / WIDTH)
    # The last block is filled up with copies of the last node.
    padded = np.minimum(rows.start + np.arange(blocks * WIDTH), len(nodes) - 1)

    def blocked(part: lf.Array, count: int = 1) -> lf.Array:
        varies, shape = len(part) > 1, part.shape[1:]
        out = np.empty((blocks if varies else count, *shape, WIDTH))
        values = part.take(padded, axis=0).reshape(blocks, WIDTH, *shape) if varies else part
        _nodes_first(out)[...] = values
        return out

    kept = (blocks, len(y)) if record else (1, 1)
    history = History(
        means=np.empty((*kept, size, WIDTH)),
        innovations=np.empty((*kept, k, WIDTH)),
        covs=np.empty((*kept, size, size, WIDTH)),
        gains=np.empty((*kept, k, size, WIDTH)),
        weights=np.empty((*kept, k, WIDTH)),
        loadings=np.zeros((*kept, d, n, WIDTH)),
        eliminations=np.zeros((*kept, k, size + d + 2 if d else 0, WIDTH)),
    )
    slots = np.empty((blocks, kept[1]), dtype=np.int64)
    loading = np.zeros((blocks, d, size + d, WIDTH))
    for unknown, state in enumerate(systems.diffuse):
        loading[:, unknown, k + state] = loading[:, unknown, size + unknown] = 1
    outcome = Outcome(np.zeros((blocks, 3, WIDTH)), loading, np.ones((blocks, d, WIDTH)))
    dynamics = Dynamics(*map(blocked, systems.dynamics))
    starts = blocked(systems.initial_mean, blocks), blocked(systems.initial_cov, blocks)
    scratch = tuple(np.zeros((1, *shape, WIDTH)) for shape in ([n, n], [n, n], [size], [k], [k]))
    _forward.run(
        y, changes, burn, tuple(dynamics), starts, tuple(history), slots, tuple(outcome), scratch
    )
    return Filtered(y, burn, group, dynamics, history, slots, outcome)


def _nodes_first(blocked: lf.Array) -> lf.Array:
    """A view (blocks, WIDTH, ...)."""
    return blocked.transpose(0, -1, *range(1, blocked.ndim - 1))
