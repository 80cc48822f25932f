"""One run of the filter over a group of nodes, and what can be read from it.

The compiled loops take arrays shaped (blocks or 1, ..., WIDTH), which are called blocked here.
"""

import enum
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes, slices
from leastfav_models.noise import LOG_SQRT_2PI
from leastfav_models.state_space.kalman.starts import SplitStart, split_start
from leastfav_models.state_space.kalman.systems import Dynamics, Systems

_GROUP_CELLS = 500_000
_LONG_WORK = 50_000_000
"""Blocks × steps × size³ at which a loop may take some tenths of a second."""


class History(NamedTuple):
    """The filter's blocked record: of every step, or only of the latest.

    Steps in a steady state share their covariances, which are found through a slot for each step.
    """

    means: lf.Array  # (T, k + n), after the step's observations
    innovations: lf.Array  # (T, k)
    covs: lf.Array  # (slot, k + n, k + n), after the step's observations
    gains: lf.Array  # (slot, k, k + n)
    weights: lf.Array  # (slot, k): 1 / the innovation's variance, and 0 while that is infinite
    loadings: lf.Array  # (T, d, n): how the means move with the diffuse unknowns
    effects: lf.Array  # (T, k, d): how the innovations do
    knowledge: lf.Array  # (T, d, d + 3), after the step's observations


class Final(NamedTuple):
    """What the filter ends with, blocked. `_diffuse` explains all but the first."""

    totals: lf.Array  # (3,): −2 log L less its constant; impossible and noiseless observations
    loading: lf.Array  # (d, k + n)
    largest: lf.Array  # (d, k + n)
    heights: lf.Array  # (d,)
    knowledge: lf.Array  # (d, d + 3)


class Purpose(enum.Enum):
    """What the filter is run for, which decides what it keeps."""

    LIKELIHOOD = enum.auto()
    FILTERING = enum.auto()
    SMOOTHING = enum.auto()


@attrs.frozen(eq=False)
class Filtered:
    """The filter's findings. Methods answer with the node as their first axis."""

    y: lf.Array
    burn: int
    nodes: Nodes
    dynamics: Dynamics
    history: History
    slots: Any
    final: Final

    def log_likelihood(self) -> lf.Array:
        total, impossible, _ = self._unblock(self.final.totals).T
        if not (self.burn or self.final.knowledge[:, :, -1].all()):
            # The convention for an undetermined start needs orthonormal equations.
            knowledge = self._unblock(self.final.knowledge)
            rows, absent = knowledge[..., 1:-2], 1 - knowledge[..., -1:]
            total = total + np.linalg.slogdet(rows @ rows.mT + np.eye(rows.shape[1]) * absent)[1]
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
        weights = self.history.weights[
            np.arange(len(self.slots))[:, None], self.slots[:, times], channels
        ]
        innovations = self.history.innovations[:, times, channels]
        residuals = self._unblock(np.where(weights > 0, innovations * np.sqrt(weights), np.nan))
        residuals[self._unblock(self.final.totals)[:, 1] > 0] = np.inf
        return residuals

    def filtered_moments(self, times: Any) -> lf.Array:
        """Means and variances (M, 2, t, n). A state that is still diffuse has variance inf."""
        return self._moments(times, None, smooth=False)

    def smoothed_moments(self, times: Any) -> lf.Array:
        """Means and variances (M, 2, t, n), given the whole sample."""
        return self._determined(self._moments(times, None, smooth=True))

    def forecast(self, times: Any, *, noisy: bool) -> lf.Array:
        """Means and variances (M, 2, t, k) of the observations at steps that have none."""
        moments = self._moments(times, self.dynamics.observation, smooth=False)
        noise_cov, offset = (
            self._unblock(part[:, np.minimum(times, part.shape[1] - 1)])
            for part in (self.dynamics.noise_cov, self.dynamics.observation_offset)
        )
        added = noisy * np.diagonal(noise_cov, axis1=2, axis2=3)
        return self._determined(moments + np.stack([offset, added], axis=1))

    def _moments(self, times: Any, readout: lf.Array | None, *, smooth: bool) -> lf.Array:
        """Of ``readout`` × state, or of the state itself."""
        from leastfav_models.state_space.kalman import _backward

        blocks, _, d, n, width = self.history.loadings.shape
        size = self.y.shape[1] + n
        if readout is None:
            readout = np.eye(n).reshape(1, 1, n, n, 1).repeat(width, axis=4)
        places = np.full(len(self.y), -1)
        places[times] = 0
        places[places == 0] = np.arange(count := np.count_nonzero(places == 0))
        moments = np.empty((blocks, 2, count, readout.shape[2], width))
        transposed = self.dynamics.transition.swapaxes(2, 3).copy()
        given = transposed, self.dynamics.observation, readout, self.final.knowledge, moments
        shapes = [1 + d, size], [size, size], [1 + d], [1 + d], [size], [size], [n, n], [n, n]
        scratch = tuple(np.zeros((blocks, *shape, width)) for shape in shapes)
        arguments = self.y, places, smooth, given, tuple(self.history), self.slots, scratch
        _run(_backward.run, arguments, blocks * len(self.y) * (size + d) ** 3)
        in_order = np.array_equal(places[times], np.arange(count))
        return self._unblock(moments if in_order else moments[:, :, places[times]])

    def _unblock(self, blocked: lf.Array) -> lf.Array:
        """(M, ...) from a blocked array. One block stands for all."""
        rows = _nodes_first(blocked)
        if len(rows) < len(self.slots):
            return np.broadcast_to(rows[0, 0], (len(self.nodes), *rows.shape[2:]))
        return rows.reshape(len(rows) * rows.shape[1], *rows.shape[2:])[: len(self.nodes)]

    def _determined(self, moments: lf.Array) -> lf.Array:
        if not self.final.knowledge[:, :, -1].all():
            self.nodes.require(
                moments[:, 1] != np.inf,
                "y does not determine the diffuse start, so the answer has an infinite variance",
                "Use a longer series, drop states that are never observed, or give initial_cov.",
            )
        return moments

    def _require_density(self, defined: Any = True) -> None:
        _, impossible, noiseless = self._unblock(self.final.totals).T
        self.nodes.require(
            defined & ((noiseless == 0) | (impossible > 0)),
            "y has no density, because the variance of an observation is zero, overflows, or is "
            "lost to rounding",
            'Add noise, drop a redundant channel, use "diffuse" for a huge initial_cov, '
            "or leave such values out of the set.",
        )


def filter_groups(
    y: lf.Array, systems: Systems, nodes: Nodes, *, burn: int, purpose: Purpose
) -> Iterator[Filtered]:
    """Run the filter on groups of nodes, in bounded memory."""
    from leastfav_models.state_space.kalman._lanes import WIDTH

    systems.check_sample(y)
    start = split_start(systems)
    size = systems.channels + systems.states + len(start.states)
    stored = size**2 * (1 if purpose is Purpose.LIKELIHOOD else len(y))
    stored += sum(part[0].size for part in systems.dynamics if len(part) > 1)
    remedy = "Use a shorter series or a smaller state."
    lf.checks.within_memory([WIDTH, stored], "The filter's record of one block of nodes", remedy)
    changes = _changes(y, systems.dynamics)
    for rows in slices(len(nodes), WIDTH * max(_GROUP_CELLS // (WIDTH * stored), 1)):
        yield _filter(y, changes, burn, systems, start, nodes, rows, purpose=purpose)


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
    start: SplitStart,
    nodes: Nodes,
    rows: slice,
    *,
    purpose: Purpose,
) -> Filtered:
    from leastfav_models.state_space.kalman import _forward
    from leastfav_models.state_space.kalman._lanes import WIDTH

    k, n, d = systems.channels, systems.states, len(start.states)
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

    kept = (1, 1) if purpose is Purpose.LIKELIHOOD else (blocks, len(y))
    history = History(
        means=np.empty((*kept, size, WIDTH)),
        innovations=np.empty((*kept, k, WIDTH)),
        covs=np.empty((*kept, size, size, WIDTH)),
        gains=np.empty((*kept, k, size, WIDTH)),
        weights=np.empty((*kept, k, WIDTH)),
        loadings=np.zeros((*kept, d, n, WIDTH)),
        effects=np.zeros((*kept, k, d, WIDTH)),
        knowledge=np.zeros((*kept, d if purpose is Purpose.FILTERING else 0, d + 3, WIDTH)),
    )
    slots = np.empty((blocks, kept[1]), dtype=np.int64)
    shapes = [3], [d, size], [d, size], [d], [d, d + 3]
    final = Final(*(np.zeros((blocks, *shape, WIDTH)) for shape in shapes))
    for unknown, state in enumerate(start.states):
        final.loading[:, unknown, k + state] = 1
        if state not in systems.diffuse:
            final.knowledge[:, unknown, [1 + unknown, -1]] = 1
            final.knowledge[:, unknown, -2] = blocked(start.excess[:, state])
    dynamics = Dynamics(*map(blocked, systems.dynamics))
    starts = blocked(systems.initial_mean, blocks), blocked(start.cov, blocks)
    sizes = [n, n], [n, n], [size], [k], [k], [1 + d], [1 + d]
    scratch = tuple(np.zeros((1, *shape, WIDTH)) for shape in sizes)
    arrays = tuple(dynamics), starts, tuple(history), slots, tuple(final), scratch
    arguments = y, changes, burn, purpose is Purpose.SMOOTHING, *arrays
    _run(_forward.run, arguments, blocks * len(y) * (size + d) ** 3)
    return Filtered(y, burn, group, dynamics, history, slots, final)


def _run(loop: Any, arguments: tuple[Any, ...], work: int) -> None:
    """Call a compiled loop. A long one gets a thread, so that this one can hear Ctrl-C."""
    halt = np.zeros(1, dtype=bool)
    if work < _LONG_WORK:
        loop(*arguments, halt)
        return
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(1) as worker:
        try:
            run = worker.submit(lambda: loop(*arguments, halt))
            while wait([run], timeout=0.05).not_done:  # on Windows, an endless wait is deaf too
                pass
            run.result()
        finally:
            halt[0] = True


def _nodes_first(blocked: lf.Array) -> lf.Array:
    """A view (blocks, WIDTH, ...)."""
    return blocked.transpose(0, -1, *range(1, blocked.ndim - 1))
