"""Maximise a gain where a sum of squares is small, along a ridge that may be thin and curved.

Second differences of the likelihood mislead as soon as a step leaves such a ridge. The linearised
residuals do not, and so each Gauss-Newton step returns to the ridge while it moves along it.
"""

import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.newton import Function, gradients

_MAX_STEPS = 50
_LONGEST = 0.1  # of a range, in one step
_TRIALS = np.linspace(-1, 1, 201)


def follow(
    maximum: Maximum, level: float, gain: Function, starts: Array, tol: float
) -> tuple[Array, Mask]:
    """From ``starts`` to points where the log-likelihood is ``level``; and which came to rest."""
    objective, space, scale = maximum.objective, maximum.coordinates, maximum.scale_axis
    axes, points, depth = objective.mean_axes, starts.copy(), maximum.log_likelihood - level
    lower, upper = space.lower[axes], space.upper[axes]
    reach = objective.scales(maximum.point) * maximum.root(2 * depth)
    who, lengths = np.arange(len(points)), np.full(len(points), _LONGEST)
    last, done = np.zeros((len(points), len(axes))), np.zeros(len(points), dtype=bool)
    for _ in range(_MAX_STEPS):
        errors, slopes = objective.slopes(points[who])
        rises = gradients(gain, objective, points[who], who)[1]
        usable = np.isfinite(slopes.sum(axis=(1, 2)) + errors.sum(axis=1)) & rises.any(axis=1)
        who, errors, slopes, rises = (part[usable] for part in (who, errors, slopes, rises))
        here, free = points[who][:, axes], np.ones((len(who), len(axes)), dtype=bool)
        for _ in range(len(axes) + 1):
            to_center, least, way, worth = _linearised(errors, slopes, rises[:, axes], free)
            logs, most = _best_scale(maximum, depth, least, worth, rises)
            behind = np.vecdot(rises[:, axes], to_center) / (worth + 1e-300)
            ahead = (behind + np.sqrt(np.maximum(most - least, 0)))[:, None] * way
            excess = np.abs(ahead / (upper - lower)).max(axis=1) / lengths[who]
            ahead /= np.maximum(1, excess)[:, None]
            move = np.nan_to_num(to_center - behind[:, None] * way + ahead)
            if not (outward := (here <= lower) & (move < 0) | (here >= upper) & (move > 0)).any():
                break
            free &= ~outward
        points[np.ix_(who, axes)] = (here + move).clip(lower, upper)
        change = np.linalg.norm((move[:, None] @ slopes)[:, 0], axis=1) / reach
        if scale is not None:
            change, points[who, scale] = change + np.abs(logs - points[who, scale]), logs
        shares = move / (upper - lower)
        # A step that undoes most of the last one calls for shorter ones.
        turned = np.vecdot(shares, last[who]) < -np.vecdot(last[who], last[who]) / 2
        lengths[who[turned]], last[who] = np.abs(shares[turned]).max(axis=1) / 2, shares
        done[who] = (change < tol) & (excess < 1)
        if not len(who := who[change >= tol]):
            break
    return points, done


def _linearised(errors: Array, slopes: Array, rises: Array, free: Mask) -> tuple[Array, ...]:
    """The step to the least sum of squares, and that sum; then the step from there that gains most
    while it adds 1 to the sum, and its gain."""
    sizes = np.linalg.norm(slopes, axis=2)
    units = np.where(free & (sizes > 0), 1 / sizes, 0)[:, None]
    inverse = np.linalg.pinv(slopes * units.mT, rcond=1e-12) * units
    to_center = -(errors[:, None] @ inverse)[:, 0]
    least = np.square(errors + (to_center[:, None] @ slopes)[:, 0]).sum(axis=1)
    direction = (inverse @ rises[..., None])[..., 0]
    worth = np.linalg.norm(direction, axis=1)
    return to_center, least, (direction[:, None] @ inverse)[:, 0] / (worth[:, None] + 1e-300), worth


def _best_scale(
    maximum: Maximum, depth: float, least: Array, worth: Array, rises: Array
) -> tuple[Array, Array]:
    """The logarithm of the noise's scale that gains most, and the sum of squares that it allows."""
    axis, space, count = maximum.scale_axis, maximum.coordinates, maximum.objective.count
    best = np.log(maximum.objective.scales(maximum.point))

    def allowed(logs: Array) -> Array:
        return np.asarray(2 * np.exp(2 * logs) * (depth - maximum.value - count * logs))

    logs, width = np.full(len(least), best), 1 + depth / count
    for _ in range(0 if axis is None else 5):
        trials = (logs[:, None] + width * _TRIALS).clip(space.lower[axis], space.upper[axis])
        room = allowed(trials) - least[:, None]
        gains = worth[:, None] * np.sqrt(room) + rises[:, axis, None] * (trials - logs[:, None])
        gains = np.where(
            (room < 0).all(axis=1, keepdims=True), room, np.where(room < 0, -np.inf, gains)
        )
        logs, width = trials[np.arange(len(logs)), gains.argmax(axis=1)], width / 100
    return logs, allowed(logs)
