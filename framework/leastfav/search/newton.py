"""Climb to local maxima on the unit cube, from many starts at once.

It is Newton's method on finite differences. Each climber measures along its own axes, which it
rescales to the curvature that it finds, so that a narrow ridge looks round. The cube is folded at
its faces, so that a maximum on the boundary is an ordinary one and no point leaves the cube.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastfav.checks import Array

Objective = Callable[[Array, NDArray[np.intp]], Array]
"""Values, or -inf, at points (P, m), each of which belongs to the climber with the given number."""

_FOLD = 0.01
_LONGEST_AXIS = 0.1
_DIFFERENCE = 4e-3
_REACHES = np.array([8, 1.5, 0.25])


class Summits(NamedTuple):
    points: Array
    values: Array
    axes: Array
    """(S, m, m): along each column the function falls by about one half, unless it is flat."""


def climb(
    objective: Objective,
    starts: Array,
    *,
    axes: Array | None = None,
    tol: float = 1e-10,
    max_steps: int = 200,
) -> Summits:
    """Ascend from each start until less than ``tol`` is left to gain."""
    count, dim = starts.shape
    axes = np.array(
        np.broadcast_to(1e-2 * np.eye(dim) if axes is None else axes, (count, dim, dim))
    )
    stencil = _stencil(dim)

    def values_at(unfolded: Array, who: NDArray[np.intp]) -> Array:
        owners = np.repeat(who, unfolded.shape[1])
        return objective(_fold(unfolded.reshape(-1, dim)), owners).reshape(len(who), -1)

    position, who = _unfold(starts), np.arange(count)
    value = values_at(position[:, None], who)[:, 0].copy()
    radius, idle = np.full(count, 0.05), np.zeros(count, dtype=int)
    who = who[value > -np.inf] if dim else who[:0]
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(max_steps):
            if not len(who):
                break
            # Far from the top the values are huge, and differences must rise above their rounding.
            spacing = _DIFFERENCE * np.sqrt(np.maximum(1, 1e-3 * np.abs(value[who])))
            spacing = np.minimum(spacing, 1e-3 / np.abs(axes[who]).max(axis=(1, 2)))
            probes = position[who, None] + spacing[:, None, None] * (stencil @ axes[who].mT)
            probed = values_at(probes, who)
            gradient, curvature, smooth = _derivatives(probed - value[who, None], spacing, dim)
            directions, widths, newton, gain = _newton_step(axes[who], gradient, curvature)
            rescaled = directions * widths[:, None]
            axes[who] = np.where(smooth[:, None, None], rescaled, 0.3 * axes[who])

            reach = (radius[who, None] * _REACHES)[..., None]
            steps = np.clip(newton[:, None], -reach, reach)
            trials = position[who, None] + steps @ directions.mT
            tried = np.hstack([values_at(trials, who), probed])
            best, each = tried.argmax(axis=1), np.arange(len(who))
            rise = tried[each, best] - value[who]
            chosen = np.concatenate([trials, probes], axis=1)[each, best]
            position[who[rise > 0]], value[who[rise > 0]] = (
                chosen[rise > 0],
                tried[each, best][rise > 0],
            )

            lengths = np.abs(steps).max(axis=2)
            stepped = (rise > 0) & (best < len(_REACHES))
            taken = lengths[each, best.clip(max=len(_REACHES) - 1)]
            radius[who] = np.where(stepped, taken, lengths[:, -1] / 8).clip(1e-16, 0.1)
            enough = tol + 1e-15 * np.abs(value[who])
            idle[who] = np.where(rise > enough, 0, idle[who] + 1)
            who = who[~(smooth & (gain < enough)) & (idle[who] < 5)]
    return Summits(_fold(position), value, axes)


def onto_faces(points: Array) -> Array:
    """``points``, moved exactly onto any face that they have all but reached."""
    return np.where(np.abs(points - points.round()) < 1e-7, points.round(), points)


def _stencil(dim: int) -> Array:
    unit = np.eye(dim)
    half = np.array([*unit, *(a + b for a, b in combinations(unit, 2))]).reshape(-1, max(dim, 1))
    return np.vstack([half, -half])


def _derivatives(rises: Array, spacing: Array, dim: int) -> tuple[Array, Array, NDArray[np.bool_]]:
    """The gradient and minus the Hessian along the axes, and whether they could be measured."""
    smooth = np.abs(rises).max(axis=1) < 1e200
    ahead, behind = np.split(np.where(smooth[:, None], rises, 0), 2, axis=1)
    gradient = (ahead - behind)[:, :dim] / (2 * spacing[:, None])
    bends = -(ahead + behind) / spacing[:, None] ** 2
    curvature = bends[:, :dim, None] * np.eye(dim)
    i, j = np.triu_indices(dim, 1)
    curvature[:, i, j] = curvature[:, j, i] = (bends[:, dim:] - bends[:, i] - bends[:, j]) / 2
    return gradient, curvature, smooth


def _newton_step(
    axes: Array, gradient: Array, curvature: Array
) -> tuple[Array, Array, Array, Array]:
    """Principal directions, the peak's width and Newton's step along each, and the gain in view."""
    bends, turn = np.linalg.eigh(curvature)
    roots = np.sqrt(np.abs(bends).clip(1e-6, 1e12))
    slopes = (gradient[:, None] @ turn)[:, 0] / roots
    # Where the function curves upward there is a way out, even if the slope is zero.
    slopes = np.where(bends < -1e-4, np.copysign(np.maximum(np.abs(slopes), 1), slopes), slopes)
    directions, widths, back = np.linalg.svd(axes @ turn / roots[:, None])
    newton = widths * (back @ slopes[..., None])[..., 0]
    return directions, widths.clip(1e-14, _LONGEST_AXIS), newton, (slopes**2).sum(axis=1) / 2


def _fold(unfolded: Array) -> Array:
    """The identity inside the cube, a parabola near each face, and a mirror beyond it."""
    span = 1 + 2 * _FOLD
    z = np.where(unfolded < -_FOLD, -2 * _FOLD - unfolded, unfolded)
    z = np.where(z > 1 + _FOLD, span - np.abs((z + _FOLD) % (2 * span) - span) - _FOLD, z)
    low, high = (z + _FOLD) ** 2 / (4 * _FOLD), 1 - (1 + _FOLD - z) ** 2 / (4 * _FOLD)
    return np.where(z < _FOLD, low, np.where(z > 1 - _FOLD, high, z))


def _unfold(points: Array) -> Array:
    low = np.sqrt(4 * _FOLD * points) - _FOLD
    high = 1 + _FOLD - np.sqrt(4 * _FOLD * (1 - points))
    return np.where(points < _FOLD, low, np.where(points > 1 - _FOLD, high, points))
