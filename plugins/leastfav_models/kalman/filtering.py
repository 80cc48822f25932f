"""One run of the filter over a block of nodes, and what can be read from it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes, slices
from leastfav_models.kalman.systems import Dynamics, Systems
from leastfav_models.noise import LOG_SQRT_2PI

_CACHE_CELLS = 16_384
_RECORD_CELLS = 2_000_000
_MOST_LANES = 256


class History(NamedTuple):
    """The filter's record, of every step or only of the latest. The last axis is the lane.

    Steps in a steady state share their covariances, so those are found through ``slots``.
    """

    means: lf.Array  # (T, k + n), after the step's observations
    innovations: lf.Array  # (T, k)
    slots: Any  # (T,), with no lane axis
    covs: lf.Array  # (slot, k + n, k + n), after the step's observations
    gains: lf.Array  # (slot, k, k + n)
    weights: lf.Array  # (slot, k): 1 / the innovation's variance, and 0 while it is infinite
    loadings: lf.Array  # (slot, d, n), after the step's observations
    eliminations: lf.Array  # (slot, k, k + n + d + 2)


class Totals(NamedTuple):
    """The log-likelihood's sums. The variances multiply to exp(logs) × mantissas × 2^exponents."""

    squares: lf.Array
    logs: lf.Array
    mantissas: lf.Array
    exponents: Any
    faults: lf.Array  # (2,): the sample is impossible; it has no density
    unresolved: lf.Array  # (d,): 1 for each diffuse unknown that the sample says nothing about


@attrs.frozen(eq=False)
class Filtered:
    """The filter's findings for a block of nodes. Methods answer with the node as first axis."""

    y: lf.Array
    burn: int
    nodes: Nodes
    dynamics: Dynamics
    history: History
    totals: Totals
    unseen: lf.Array
    """(d, d, lanes): the directions of the diffuse start that the sample leaves unknown."""

    def log_likelihood(self) -> lf.Array:
        squares, logs, mantissas, exponents, faults, unresolved = self.totals
        count = np.count_nonzero(~np.isnan(self.y[self.burn :]))
        total = squares + logs + np.log(mantissas) + exponents * math.log(2)
        if unresolved.any():
            # Elimination leaves a skewed basis, and the convention is an orthonormal one.
            gram = np.einsum("pjw,qjw->wpq", self.unseen, self.unseen)
            total += np.linalg.slogdet(
                gram + np.eye(len(unresolved)) * (1 - unresolved.T[:, None])
            )[1]
        answer: lf.Array = np.where(faults[0], -np.inf, -total / 2 - count * LOG_SQRT_2PI)
        self._require_density(~np.isnan(answer))
        return answer

    def residuals(self) -> lf.Array:
        """Standardised innovations: NaN if spent on a diffuse start, and inf if impossible."""
        self._require_density()
        history, present = self.history, ~np.isnan(self.y)
        present[: self.burn] = False
        weights = history.weights[history.slots][present]
        residuals = np.where(weights > 0, history.innovations[present] * np.sqrt(weights), np.nan)
        return np.where(self.totals.faults[0], np.inf, residuals).T

    def filtered(self, times: Any) -> tuple[lf.Array, lf.Array, lf.Array]:
        """The state's mean, covariance and diffuse loading at ``times``, with lanes last."""
        history, k = self.history, self.y.shape[1]
        slots = history.slots[times]
        return history.means[times, k:], history.covs[slots, k:, k:], history.loadings[slots]

    def filtered_moments(self, times: Any) -> lf.Array:
        """Means and variances (lanes, 2, t, n). A state that is still diffuse has variance inf."""
        mean, cov, loading = self.filtered(times)
        variance = np.where(loading.any(axis=1), np.inf, np.einsum("tjjw->tjw", cov))
        return _nodes_first(np.stack([mean, variance], axis=1))

    def smoothed_moments(self, times: Any) -> lf.Array:
        """Means and variances (lanes, 2, t, n), given the whole sample."""
        from leastfav_models.kalman import _backward

        distinct, order = np.unique(times, return_inverse=True)
        places = np.full(len(self.y), -1)
        places[distinct] = np.arange(len(distinct))
        _, d, n, lanes = self.history.loadings.shape
        total = self.y.shape[1] + n + d
        vector, matrix = (total, lanes), (total, total, lanes)
        scratch = tuple(map(np.zeros, (vector, matrix, vector, vector, matrix, matrix, lanes)))
        scratch[5][range(total - d, total), range(total - d, total)] = 1
        moments = np.empty((len(distinct), 2, n, lanes))
        transposed = np.ascontiguousarray(self.dynamics.transition.swapaxes(1, 2))
        observation = self.dynamics.observation
        _backward.run(
            self.y, transposed, observation, tuple(self.history), places, moments, scratch
        )
        if self.totals.unresolved.any():
            self._require_known(
                np.einsum("tqjw,qw->w", np.abs(self.filtered(times)[2]), self.totals.unresolved)
                == 0
            )
        return _nodes_first(moments[order])

    def forecast(self, times: Any, *, noisy: bool) -> lf.Array:
        """Means and variances (lanes, 2, t, k) of the observations at steps that have none."""
        mean, cov, loading = self.filtered(times)
        design, noise_cov, offset = (p[np.minimum(times, len(p) - 1)] for p in self.dynamics[3:])
        effect, terms = (
            np.einsum("tijw,tqjw->wtiq", *pair)
            for pair in ((design, loading), (np.abs(design), np.abs(loading)))
        )
        self._require_known(np.abs(effect) <= 1e-10 * terms)
        variance = np.einsum("tijw,tijw->tiw", np.einsum("tilw,tljw->tijw", design, cov), design)
        variance += noisy * np.einsum("tiiw->tiw", noise_cov)
        mean = np.einsum("tijw,tjw->tiw", design, mean) + offset
        return _nodes_first(np.stack([mean, variance], axis=1))

    def _require_known(self, known: Any) -> None:
        self.nodes.require(
            known,
            "y does not determine the diffuse start, so the answer has an infinite variance",
            "Use a longer series, drop states that are never observed, or give initial_cov.",
        )

    def _require_density(self, finite: Any = True) -> None:
        impossible, singular = self.totals.faults
        self.nodes.require(
            finite & (singular <= impossible),
            "y has no density, because the variance of an observation is zero, overflows, or is "
            "lost to rounding",
            'Add noise, drop a redundant channel, use "diffuse" for a huge initial_cov, '
            "or leave such values out of the set.",
        )


def filter_blocks(
    y: lf.Array, systems: Systems, nodes: Nodes, *, burn: int, record: bool
) -> Iterator[Filtered]:
    """Run the filter on blocks of nodes that fit the cache. ``record`` keeps every step."""
    systems.check_sample(y)
    size = systems.channels + systems.states
    stored = sum(part[0].size for part in systems.dynamics)
    if record:
        stored += len(y) * 2 * size * (size + len(systems.diffuse))
    lf.checks.within_memory([stored], "The filter's record of one node", "Use a shorter series.")
    lanes = min(_MOST_LANES, max(32, _CACHE_CELLS // size**2), _RECORD_CELLS // stored)
    # Blocks of nearly equal width, in whole SIMD registers where there is room for that.
    lanes = math.ceil(len(nodes) / math.ceil(len(nodes) / max(lanes, 1)))
    for rows in slices(len(nodes), lanes + -lanes % (16 if lanes > 8 else 1)):
        yield _filter(y, systems, nodes[rows], rows, burn, len(y) if record else 1)


def _filter(
    y: lf.Array, systems: Systems, nodes: Nodes, rows: slice, burn: int, kept: int
) -> Filtered:
    from leastfav_models.kalman import _forward

    k, n, d, lanes = systems.channels, systems.states, len(systems.diffuse), len(nodes)
    size = k + n

    def lanes_last(part: lf.Array) -> lf.Array:
        out = np.empty((*part.shape[1:], lanes))
        out[...] = (part[rows] if len(part) > 1 else part).transpose(*range(1, part.ndim), 0)
        return out

    def zeros(*shape: int) -> lf.Array:
        return np.zeros((*shape, lanes))

    dynamics = Dynamics(*map(lanes_last, systems.dynamics))
    history = History(
        means=zeros(kept, size),
        innovations=zeros(kept, k),
        slots=np.zeros(kept, dtype=np.int64),
        covs=zeros(kept, size, size),
        gains=zeros(kept, k, size),
        weights=zeros(kept, k),
        loadings=zeros(kept, d, n),
        eliminations=zeros(kept, k, size + d + 2 if d else 0),
    )
    exponents = np.zeros(lanes, dtype=np.int64)
    totals = Totals(zeros(), zeros(), zeros() + 1, exponents, zeros(2), zeros(d) + 1)
    loading = zeros(d, size + d)
    for unknown, state in enumerate(systems.diffuse):
        loading[unknown, k + state] = loading[unknown, size + unknown] = 1
    start = lanes_last(systems.initial_mean), lanes_last(systems.initial_cov), loading
    scratch = *start, zeros(n, n), zeros(n, n), zeros(size), zeros(k), zeros()
    _forward.run(y, burn, tuple(dynamics), tuple(history), tuple(totals), scratch)
    return Filtered(y, burn, nodes, dynamics, history, totals, loading[:, size:])


def _nodes_first(moments: lf.Array) -> lf.Array:
    """From (t, 2, n, lanes) to (lanes, 2, t, n), with no variance rounded below zero."""
    np.maximum(moments[:, 1], 0, out=moments[:, 1])
    return moments.transpose(3, 1, 0, 2)
