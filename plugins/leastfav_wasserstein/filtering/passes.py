"""The passes over whole series: forward to filter them, and backward to smooth them."""

from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering.arguments import Setting
from leastfav_wasserstein.filtering.path import sums_along
from leastfav_wasserstein.filtering.planning import Planner
from leastfav_wasserstein.filtering.steps import Indices, Steps, kinds_of, writable
from leastfav_wasserstein.filtering.updates import carried, regression, resolve
from leastfav_wasserstein.solver.matrices import ratio, squares


class ForwardPass(NamedTuple):
    """The forward pass over S series, which have G patterns of gaps among them."""

    steps: Steps
    planner: Planner
    rows: Indices
    """(G, T): the row of the planner's table for each step."""
    patterns: Indices
    """(S,)."""
    states: lf.Array
    innovations: lf.Array

    def sums(self) -> lf.Array:
        """(G, T, 2, n + 1), for `risks`."""
        sums = np.array([sums_along(self.steps, self.planner.table.gain, x) for x in self.rows])
        if diffuse := self.planner.diffuse:
            for pattern, t in np.argwhere(self.rows <= max(diffuse)):
                if (row := self.rows[pattern, t]) in diffuse:
                    unbound(sums[pattern, t], diffuse[row])
        return sums

    def smoothed(self) -> tuple[lf.Array, lf.Array]:
        """The states given the whole series, and their `sums`."""
        states, sums = self.states.copy(), []
        for pattern, rows in enumerate(self.rows):
            members = self.patterns == pattern
            corrections, own = _smooth(self.steps, self.planner, rows, self.innovations[members])
            states[members] += corrections
            sums.append(own)
        return states, np.array(sums)


def unbound(sums: lf.Array, diffuse: lf.Array) -> None:
    """Make one step's sums infinite for the states that are partly ``diffuse``."""
    if diffuse.size:
        sums[:, np.append(diffuse.any(axis=1), True)] = np.inf


def audit(setting: Setting, gains: lf.Array, kinds: Indices) -> lf.Array:
    """The sums for any gains (T, n, k), at steps of these ``kinds``."""
    steps, diffuse = setting.steps(len(gains)), setting.diffuse
    firsts, rows = kinds_of(np.column_stack([kinds, gains.reshape(len(gains), -1)]))
    sums = sums_along(steps, writable(gains[firsts]), rows)
    for t, gain in enumerate(gains):
        if not diffuse.size:
            return sums
        step = steps.at(t)
        moved = carried(step.transition, diffuse / np.abs(diffuse).max())
        both = np.hstack([np.eye(len(gain)), -gain]), np.vstack([moved, step.observation @ moved])
        unbound(sums[t], diffuse := carried(*both))
    if np.isinf(sums[-1, 0]).all():
        raise lf.InputError(
            "These gains never forget the model's diffuse start, so no error is bounded. Give the "
            "model the initial_cov that they were made for."
        )
    return sums


def _smooth(
    steps: Steps, planner: Planner, rows: Indices, innovations: lf.Array
) -> tuple[lf.Array, lf.Array]:
    """What the later steps add to each filtered state, by Rauch, Tung and Striebel's recursion.

    The smoothed error is N times the filtered one, plus a part that only later noises and
    disturbances cause. That part obeys a recursion like the filter's, backward in time.
    """
    gains, count = planner.table.gain[rows[1:]], len(rows)
    n = gains.shape[1]
    lf.checks.within_memory((8 * count, n, n), "The smoother", "Smooth the series in parts.")
    later, corrections = steps.at(np.arange(1, count)), np.zeros((count, n, len(innovations)))
    back, unresolved = _backward_gains(steps, planner, rows)
    kept = np.eye(n) - gains @ later.observation
    closed_loop = kept @ later.transition
    readouts = np.concatenate([np.eye(n) - back @ later.transition, np.eye(n)[None]])
    updates = gains @ np.nan_to_num(innovations[:, 1:]).transpose(1, 2, 0)
    for t in range(count - 2, -1, -1):
        readouts[t] += back[t].dot(readouts[t + 1]).dot(closed_loop[t])
        corrections[t] = back[t].dot(corrections[t + 1] + updates[t])

    sums = sums_along(steps, planner.table.gain, rows, readouts)
    if count > 1:
        passed = back @ readouts[1:]
        moved = passed @ kept - back
        parts = back, moved @ later.process, moved @ later.state_reach, 0 * later.observation
        backward = Steps.of(*(part[::-1] for part in (*parts, later.noise, later.noise_reach)))
        order = np.arange(count - 1)[::-1].copy()
        sums[:-1] += sums_along(backward, passed @ gains, order)[::-1]
    diffuse = planner.diffuse.get(rows[-1], np.zeros((n, 0)))
    unbound(sums[-1], diffuse)
    for t in sorted(unresolved, reverse=True):
        diffuse = np.hstack([unresolved[t], carried(back[t], diffuse)])
        unbound(sums[t], diffuse)
    return corrections.transpose(2, 0, 1), sums


def _backward_gains(
    steps: Steps, planner: Planner, rows: Indices
) -> tuple[lf.Array, dict[int, lf.Array]]:
    """The regression of each filtered error on the next prediction's, and what it leaves diffuse.

    A disturbance counts as white process noise, of the size that the next gain expects. Left out,
    it would make the smoother rigid.
    """
    table, n = planner.table, planner.table.gain.shape[1]
    if len(rows) == 1:
        return np.zeros((0, n, n)), {}
    firsts, kinds = kinds_of(np.column_stack([rows[:-1], rows[1:]]))
    step, filtered, following = (
        steps.at(firsts + 1),
        table.posterior[rows[firsts]],
        rows[firsts + 1],
    )
    # Of a state that is known exactly only rounding is left, which must not be taken for news.
    floor = 1e-12 * np.sqrt(np.einsum("rii->ri", table.predicted).max(axis=0)) * np.eye(n)
    predicted = np.concatenate([step.transition @ filtered, step.process, floor + 0 * filtered], -1)
    if step.state_reach.size:
        both = np.concatenate([predicted, step.state_reach], axis=-1)
        whiten = regression(np.eye(both.shape[-1]), both)
        update = table.gain[following] @ table.innovation[following]
        added = squares(whiten @ table.posterior[following]) + squares(whiten @ update)
        added -= squares(whiten @ predicted)
        variance = np.maximum(ratio(added, squares(whiten @ step.state_reach)), 1)
        predicted = np.concatenate(
            [predicted, step.state_reach * variance[:, None, None] ** 0.5], -1
        )
    back = regression(filtered @ np.eye(n, predicted.shape[-1]), predicted)[kinds]

    unresolved = {}
    for t, row in enumerate(rows[:-1]):
        if row not in planner.diffuse:
            break
        step, error = steps.at(t + 1), table.posterior[row]
        moved = np.hstack([step.transition @ error, step.process, step.state_reach])
        error = np.hstack([error, 0 * moved[:, n:]])
        given = planner.diffuse[row], step.transition, np.eye(n), error, moved
        back[t], _, unresolved[t] = resolve(*given)
    return back, unresolved
