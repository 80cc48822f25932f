"""Filter whole series: first plan the gains, which need only the gaps, and then run the means."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.spread import Spread, compiled, factor_of
from leastfav_wasserstein.filtering.updates import Update, Updater
from leastfav_wasserstein.plots import filtering as plots

Indices = NDArray[np.intp]


@attrs.frozen(eq=False, kw_only=True)
class FilterEstimate(lf.Estimate):
    """The filtered states (T, n), or (S, T, n) for many series. All else has those first axes."""

    stored_as = "leastfav_wasserstein.FilterEstimate"

    innovations: lf.Array
    """(T, k): y less its prediction from the steps before, and NaN where y is missing."""
    updates: Update
    """The distinct updates, stacked."""
    schedule: Indices
    """(T,): which of ``updates`` each step used."""

    @functools.cached_property
    def risk(self) -> lf.Array:
        """(T,): each step's worst mean square error, summed over the states."""
        return self._per_step(self.updates.risk)

    @functools.cached_property
    def risk_lower(self) -> lf.Array:
        """(T,): no gain guarantees less at that step."""
        return self._per_step(self.updates.risk_lower)

    @functools.cached_property
    def state_risks(self) -> lf.Array:
        """(T, n): each state's own worst mean square error. They add up to `risk` or more."""
        return self._per_step(self.updates.state_risks)

    @functools.cached_property
    def gains(self) -> lf.Array:
        """(T, n, k)."""
        return self._per_step(self.updates.gain)

    @functools.cached_property
    def predicted_cov(self) -> lf.Array:
        """(T, n, n): the centre of each step's ball around the prediction's error."""
        return self._per_step(self.updates.predicted_cov)

    @functools.cached_property
    def filtered_cov(self) -> lf.Array:
        """(T, n, n): the error's second moment where its trace is worst. It bounds no one state."""
        return self._per_step(self.updates.filtered_cov)

    def facts(self) -> Mapping[str, object]:
        last = float(self.updates.risk[self.schedule[..., -1]].max())
        return {"worst-case risk of the last step": toolkit.format_bound(last, upper=True)}

    def limits(self) -> lf.plots.Limits:
        return lf.plots.Limits.around(self.value, np.sqrt(self.state_risks), plots.STEP_ERROR)

    def _per_step(self, stack: lf.Array) -> lf.Array:
        shape = *self.schedule.shape, *stack.shape[1:]
        lf.checks.within_memory(shape, "That", "Index .updates with a part of .schedule.")
        return lf.checks.read_only(stack[self.schedule])


def plan(system: lf.LinearSystem, updater: Updater, seen: toolkit.Mask) -> tuple[Update, Indices]:
    """The distinct updates for the observed entries (S, T, k), and which one each step uses.

    A step whose spread, matrices and gaps have occurred before is not solved again. That covers a
    steady state, a cycle, the recovery from a gap, and series with the same gaps.
    """
    count, steps, _ = seen.shape
    parts = system.observation, system.noise_cov, system.transition, system.process_cov
    varying = [part[:steps].reshape(steps, -1) for part in parts if len(part) > 1]
    regimes = _kinds(np.hstack(varying))[1].tolist() if varying else [0] * steps
    firsts, twins = _kinds(seen.reshape(count, -1))
    patterns = _kinds(seen[firsts].reshape(len(firsts) * steps, -1))[1].reshape(-1, steps)
    noise, process = (_factors(cov) for cov in (system.noise_cov, system.process_cov))

    updates: list[Update] = []
    known: dict[tuple[bytes, int, int], tuple[int, Spread, bytes]] = {}
    schedule, initial = [], Spread.initial(system)
    for series, gaps in zip(firsts, patterns, strict=True):
        spread, key, rows = initial, initial.key(updater.resolution), []
        for t, (regime, gap) in enumerate(zip(regimes, gaps.tolist(), strict=True)):
            if (step := known.get((key, regime, gap))) is None:
                update, after = updater(spread, at(parts[0], t), noise(t), seen[series, t])
                after = after.advanced(at(system.transition, t), process(t))
                step = known[key, regime, gap] = len(updates), after, after.key(updater.resolution)
                updates.append(update)
            row, spread, key = step
            rows.append(row)
        schedule.append(rows)
    names = (field.name for field in attrs.fields(Update))
    stacked = {name: np.array([getattr(update, name) for update in updates]) for name in names}
    return Update(**stacked), np.array(schedule, dtype=np.intp)[twins]


def run(
    system: lf.LinearSystem, gains: lf.Array, schedule: Indices, y: lf.Array, pushes: lf.Array
) -> tuple[lf.Array, lf.Array]:
    """The states and the innovations. ``pushes`` (S or 1, T or 1, n) add to each prediction."""
    innovations = np.ascontiguousarray(y - system.observation_offset[: y.shape[1]])
    states = np.empty((*y.shape[:2], len(system.initial_mean)))
    given = schedule, gains, system.transition, system.observation, pushes, system.initial_mean
    compiled("_loops").run_means(innovations, *map(np.ascontiguousarray, given), states)
    return states, innovations


def at(part: lf.Array, t: int) -> lf.Array:
    """Step ``t`` of a part of a system."""
    return np.ascontiguousarray(part[t if len(part) > 1 else 0])


def _factors(covs: lf.Array) -> Callable[[int], lf.Array]:
    """The factor at each step, computed once if it is constant."""
    first = factor_of(covs[0])
    return lambda t: factor_of(covs[t]) if len(covs) > 1 else first


def _kinds(rows: NDArray[Any]) -> tuple[Indices, Indices]:
    """The first row of each kind, and the kind of each row."""
    if (rows == rows[0]).all():
        return np.zeros(1, np.intp), np.zeros(len(rows), np.intp)
    packed = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    return np.unique(packed, return_index=True, return_inverse=True)[1:]
