"""Many local fits at once: damped Newton within the ranges, with a quantity held fixed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from leastfav import Array, toolkit
from leastfav.toolkit import Derivatives, Mask
from leastfav_conformity.intervals.profiling.coordinates import Coordinates
from leastfav_conformity.solver.cuts import Indices

Function = Callable[[Array, Indices], Array]
"""A quantity (P, K) at points (P, K, d), for the P fits with the given numbers."""

_LEAST_DAMPING = 1e-14
_MAX_FAILURES = 12


@attrs.frozen(eq=False)
class Hold:
    """What each fit keeps fixed: the coordinates ``fixed`` (P, d), or ``function`` at ``values``.

    With a function, ``fixed`` marks the coordinates on which it may depend.
    """

    fixed: Mask
    function: Function | None = None
    values: Array | None = None

    def restored(
        self, space: Coordinates, points: Array, who: Indices, along: Array, tol: Array
    ) -> tuple[Array, Mask]:
        """``points`` moved ``along`` directions of unit slope until they hold; and which do."""
        assert self.function is not None
        assert self.values is not None
        points, slopes = points.copy(), np.ones(len(who))
        misses = self.values[who] - self.function(points[:, None], who)[:, 0]
        for _ in range(12):
            if not len(rows := np.flatnonzero((np.abs(misses) > tol) & (slopes > 1e-6))):
                break
            lengths = misses[rows] / slopes[rows]
            trials = space.clip(points[rows] + lengths[:, None] * along[rows])
            left = self.values[who[rows]] - self.function(trials[:, None], who[rows])[:, 0]
            nearer = np.abs(left) < np.abs(misses[rows])
            secants = np.fmin((misses[rows] - left) / lengths, 8 * slopes[rows])
            slopes[rows] = np.where(nearer, secants, np.fmax(secants, 2 * slopes[rows]))
            points[rows[nearer]], misses[rows[nearer]] = trials[nearer], left[nearer]
        return points, np.abs(misses) <= tol


class Fits(NamedTuple):
    points: Array
    values: Array
    rough: Mask
    """Where the steps failed short of a smooth maximum, as at a kink or a wall."""


def gradients(
    function: Function, objective: Any, points: Array, who: Indices
) -> tuple[Array, Array]:
    """The values (P,) of ``function`` and its gradients (P, d)."""
    space = objective.coordinates
    steps = np.maximum(1e-4 * objective.widths, 1e-13 * np.abs(points))
    steps = (points + np.where(points + steps > space.upper, -steps, steps)) - points
    found = function(points[:, None] + np.eye(space.dim + 1, space.dim, -1) * steps[:, None], who)
    return found[:, 0], np.nan_to_num((found[:, 1:] - found[:, :1]) / steps, posinf=0, neginf=0)


def maximize(
    objective: Any,
    starts: Array,
    samples: Indices | None = None,
    hold: Hold | None = None,
    *,
    tol: float,
    max_steps: int = 60,
) -> Fits:
    """Ascend from each start, for its sample, until less than ``tol`` is in view."""
    space, (count, dim) = objective.coordinates, starts.shape
    samples = np.zeros(count, dtype=int) if samples is None else samples
    hold = hold or Hold(np.zeros((count, dim), dtype=bool))
    points, who = space.clip(starts), np.arange(count)
    values, gradient, information = map(
        np.array, objective.derivatives(points, samples, hold.fixed)
    )
    gains, damping = np.zeros(count), np.full(count, _LEAST_DAMPING)
    failures, rough = np.zeros(count, dtype=int), np.zeros(count, dtype=bool)
    multipliers, along, errors = np.zeros(count), np.zeros((count, dim)), np.ones(count)
    holds = np.full(count, hold.function is None)
    for step in range(max_steps + 1):
        smooth = np.isfinite(information[who].sum(axis=(1, 2)) + gradient[who].sum(axis=1))
        rough[who[~smooth]] = True
        if not len(who := who[smooth]):
            break
        here, slopes, misses = points[who], None, None
        if hold.function is None:
            blocked, pull = hold.fixed[who], gradient[who]
        else:
            assert hold.values is not None
            current, slopes = gradients(hold.function, objective, here, who)
            misses = hold.values[who] - current
            blocked = np.zeros(here.shape, dtype=bool)
            pull = gradient[who] + multipliers[who, None] * slopes
        blocked = blocked | (here <= space.lower) & (pull < 0) | (here >= space.upper) & (pull > 0)
        local = Derivatives(values[who], gradient[who], information[who])
        moves, gain, constrained = _step(
            objective, here, local, damping[who], blocked, slopes, misses
        )
        if constrained is not None:
            multipliers[who], along[who], errors[who] = constrained
        done = (gain < tol + 1e-15 * np.abs(values[who])) & holds[who]
        # With little in view the quadratic model is good, unless it was failures that shrank it.
        rough[who[done]] = failures[who[done]] >= 3
        gains[who[done]] = np.fmax(gain[done], 0)
        stuck = ~done & ((failures[who] >= _MAX_FAILURES) | (step == max_steps))
        rough[who[stuck]] = True
        # Among many simulated samples, the last few would cost more than they could change.
        if (going := ~done & ~stuck).sum() <= (count // 100 if tol > 5e-3 and step > 5 else 0):
            break
        who, moves, gain = who[going], moves[going], gain[going]
        trials, valid = _within(space, points[who], moves), np.ones(len(who), dtype=bool)
        widths = objective.widths
        lengths = np.abs(np.vecdot(moves / widths, (trials - points[who]) / widths))
        if hold.function is not None:
            precision = min(tol, 1e-4) * errors[who] + 1e-15 * np.abs(hold.values[who])  # type: ignore[index]
            trials, valid = hold.restored(space, trials, who, along[who], precision)
        found = objective.derivatives(trials, samples[who], hold.fixed[who])
        better = valid & (found.log_likelihood > np.where(holds[who], values[who], -np.inf))
        # A start that is far from holding may need several steps to get there.
        moved = better | ~holds[who] & (found.log_likelihood > -np.inf)
        won = who[moved]
        points[won], holds[won] = trials[moved], better[moved]
        values[won], gradient[won], information[won] = (part[moved] for part in found)
        # About what it takes to make the next step a quarter of this one.
        raised = 4 * damping[who] + 6 * np.abs(gain) / np.maximum(lengths, 1e-300)
        damping[who] = np.where(moved, np.maximum(damping[who] / 8, _LEAST_DAMPING), raised)
        failures[who] = np.where(better, np.maximum(failures[who] - 1, 0), failures[who] + 1)
    values = np.where(holds, values + gains, -np.inf)
    return Fits(points, values, rough & (values > -np.inf))


def polish(objective: Any, fits: Fits, samples: Indices, hold: Hold | None, *, tol: float) -> Fits:
    """Finish the rough fits without derivatives."""
    space, rows = objective.coordinates, np.flatnonzero(fits.rough)
    if not len(rows):
        return fits
    origins, reach = fits.points[rows], np.tile(500 * objective.widths, (len(rows), 1))
    if hold is not None and hold.function is None:
        reach[hold.fixed[rows]] = 0
    elif hold is not None and hold.function is not None:
        slopes = gradients(hold.function, objective, origins, rows)[1] * objective.widths
        errors = np.linalg.norm(slopes, axis=1) + 1e-300
        along = slopes * objective.widths / errors[:, None] ** 2

    def placed(unit: Array, owners: Indices) -> tuple[Array, Any]:
        points = space.clip(origins[owners] + (unit - 0.5) * reach[owners])
        if hold is None or hold.function is None:
            return points, True
        return hold.restored(space, points, rows[owners], along[owners], 1e-4 * errors[owners])

    def values(unit: Array, owners: Indices) -> Array:
        points, valid = placed(unit, owners)
        runs = np.unique(owners)  # each of them has the same number of points
        found = objective.values(points.reshape(len(runs), -1, space.dim), samples[rows[runs]])
        return np.where(valid, found.ravel(), -np.inf)

    unit, heights = toolkit.evolve(values, np.full(origins.shape, 0.5), tol=tol, max_steps=60)
    better = heights > fits.values[rows]
    fits.points[rows[better]] = placed(unit, np.arange(len(rows)))[0][better]
    fits.values[rows[better]] = heights[better]
    return fits


def _step(
    objective: Any,
    points: Array,
    local: Derivatives,
    damping: Array,
    blocked: Mask,
    slopes: Array | None,
    misses: Array | None,
) -> tuple[Array, Array, tuple[Array, Array, Array] | None]:
    """The moves and their gains; with a function, its multipliers, directions and errors."""
    space, widths = objective.coordinates, objective.widths
    matrix = local.information * (widths * widths[:, None])
    sides = np.stack([local.gradient, *([] if slopes is None else [slopes])], -1) * widths[:, None]
    for _ in range(space.dim):
        free = ~blocked
        solved = _solve(
            matrix * (free[:, None] & free[..., None]), sides * free[..., None], damping
        )
        moves, constrained = solved[..., 0], None
        gain = np.vecdot(moves, sides[..., 0]) / 2
        if misses is not None:
            variances = np.maximum(np.vecdot(solved[..., 1], sides[..., 1]), 1e-300)
            drift = np.vecdot(moves, sides[..., 1])
            multipliers = (misses - drift) / variances
            moves = moves + multipliers[:, None] * solved[..., 1]
            gain = gain - drift**2 / (2 * variances)
            along = solved[..., 1] * widths / variances[:, None]
            constrained = multipliers, along, np.sqrt(variances)
        outward = (points <= space.lower) & (moves < 0) | (points >= space.upper) & (moves > 0)
        if not outward.any():
            break
        blocked = blocked | outward
    return np.nan_to_num(moves * widths), gain, constrained


def _solve(matrix: Array, sides: Array, damping: Array) -> Array:
    """Where the likelihood curves upward, as if it curved down."""
    diagonal = np.einsum("pii->pi", matrix)
    diagonal += damping[:, None] + 1e-13 * np.abs(diagonal)
    try:
        np.linalg.cholesky(matrix)
        return np.asarray(np.linalg.solve(matrix, sides), dtype=float)
    except np.linalg.LinAlgError:
        bends, turn = np.linalg.eigh(matrix)
        bends = np.maximum(np.abs(bends), damping[:, None])
        return np.asarray(turn @ (turn.mT @ sides / bends[..., None]))


def _within(space: Coordinates, points: Array, moves: Array) -> Array:
    """The ends of the moves, each cut short exactly on the first face that it meets."""
    ends = points + moves
    if ((clipped := space.clip(ends)) == ends).all():
        return ends
    shares = np.where(clipped == ends, 1, (clipped - points) / moves)
    share = shares.min(axis=1, keepdims=True)
    return space.clip(np.where(shares <= share, clipped, points + share * moves))
