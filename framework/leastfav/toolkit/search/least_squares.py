"""Levenberg-Marquardt on the unit cube, from many starts at once.

On a regression it finds the right valley far more often than a method that sees only the sum.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from leastfav.checks import Array

_DIFFERENCE = 1e-8
_SURVIVORS = 16
_SAME_VALLEY = 0.01


def descend(residuals: Callable[[Array], Array], starts: Array, *, hasty: bool) -> Array:
    """The distinct end points, best first. Laggards and repeats stop early.

    With ``hasty``, all stop once the leader has.
    """
    points, dim = starts.copy(), starts.shape[1]
    with np.errstate(all="ignore"):
        errors = residuals(points).copy()
        cost, damping = _cost(errors), np.full(len(points), 1e-2)
        who = (cost < np.inf).nonzero()[0]
        for step in range(1, 31 if hasty else 101):
            if step % 10 == 0 and step > 10:
                who = who[_leading(points[who], cost[who])[: max(_SURVIVORS, len(who) * 2 // 3)]]
            if not len(who):
                break
            here = points[who]
            shifts = np.where(here > 0.5, -_DIFFERENCE, _DIFFERENCE)
            probes = residuals((here[:, None] + shifts[:, None] * np.eye(dim)).reshape(-1, dim))
            jacobian = (probes.reshape(len(who), dim, -1) - errors[who, None]) / shifts[..., None]
            jacobian[~(np.abs(jacobian) < 1e100)] = 0
            gradient = (jacobian @ errors[who, :, None])[..., 0]
            free = ~((here <= 0) & (gradient > 0) | (here >= 1) & (gradient < 0))
            normal = jacobian @ jacobian.mT * free[:, None] * free[..., None]
            diagonal = np.einsum("sii->si", normal)
            diagonal += 1e-14 * diagonal + (damping * cost)[who, None] + 1e-300
            move = np.linalg.solve(normal, (gradient * free)[..., None])[..., 0]
            trials = np.fmin(np.fmax(here - move, 0), 1)

            trial_errors = residuals(trials)
            trial_cost = _cost(trial_errors)
            better, settled = (
                trial_cost < cost[who],
                np.abs(trial_cost / cost[who] - 1) < (1e-6 if hasty else 1e-9),
            )
            won = who[better]
            points[won], errors[won], cost[won] = (
                trials[better],
                trial_errors[better],
                trial_cost[better],
            )
            damping[who] = np.where(better, damping[who] / 5, 4 * damping[who] + 1e-8)
            if hasty and (settled & (cost[who] <= cost.min() * (1 + 1e-9))).any():
                break
            who = who[~settled]
    return points[_leading(points, cost)]


def isolation(points: Array) -> Array:
    """Each point's distance from the nearest of those before it."""
    squares = np.einsum("ij,ij->i", points, points)
    squares = squares[:, None] + squares - 2 * points @ points.T
    earlier = np.tri(len(points), k=-1, dtype=bool)
    return np.asarray(np.sqrt(squares.min(axis=1, where=earlier, initial=np.inf).clip(min=0)))


def _leading(points: Array, cost: Array) -> NDArray[np.intp]:
    ranked = np.argsort(cost, kind="stable")
    return ranked[isolation(points[ranked]) > _SAME_VALLEY]


def _cost(errors: Array) -> Array:
    cost = np.einsum("ij,ij->i", errors, errors)
    return np.where(cost < 1e200, cost, np.inf)
