"""Climb to local maxima on the unit cube, from many starts at once.

It is Newton's method on finite differences. Each climber measures along its own axes, which it
rescales to the curvature that it finds, so that a narrow ridge looks round. The cube is folded at
its faces, so that a maximum on the boundary is an ordinary one and no point leaves the cube.
"""

import functools
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastfav.checks import Array, Mask

Objective = Callable[[Array, NDArray[np.intp]], Array]
"""Values, or -inf, at points (P, m), each of which belongs to the climber with the given number."""

INSIDE = 1e-8
"""The margin at which a climb to an edge aims, so that rounding leaves it on the right side."""
_FOLD = 0.01
_LONGEST_AXIS = 0.1
_DIFFERENCE = 4e-3
_STAGE = 6
_EDGE_STEPS = 60
_LEAPS = np.array([0, 2, 8])
_REACHES = np.array([1000, 8, 1.5, 0.25])


class Peaks(NamedTuple):
    points: Array
    values: Array
    axes: Array
    """(S, m, m): along each column the function falls by about one half, unless it is flat."""
    rough: Mask
    """True where the climb halted short of a smooth maximum, as at a kink or a wall."""

    def take(self, chosen: Any) -> "Peaks":
        return Peaks._make(part[chosen] for part in self)


def climb(
    objective: Objective,
    starts: Array,
    *,
    axes: Array | None = None,
    tol: float = 1e-10,
    max_stages: int = 30,
) -> Peaks:
    """Ascend from each start until less than ``tol`` is left to gain.

    Newton's steps are short on a curved ridge. So after each stage of a few steps, copies of an
    unfinished climber leap ahead along its track, and the one that ends highest carries on.
    """
    count, dim = starts.shape
    axes = np.broadcast_to(1e-2 * np.eye(dim) if axes is None else axes, (count, dim, dim))
    climbers = _Climbers.at(objective, np.arange(count), _unfold(starts), axes.copy())
    climbers.advance(objective, tol, _STAGE)
    before = climbers.position.copy()
    climbers.advance(objective, tol, _STAGE)
    for _ in range(max_stages):
        if not len(who := climbers.moving.nonzero()[0]):
            break
        track, before[who] = climbers.position[who] - before[who], climbers.position[who]
        leaps = climbers.position[who, None] + _LEAPS[:, None] * track[:, None]
        owners = who.repeat(len(_LEAPS))
        copies = _Climbers.at(objective, owners, leaps.reshape(-1, dim), climbers.axes[owners])
        copies.radius[:] = climbers.radius[owners]
        copies.advance(objective, tol, _STAGE)
        best = np.arange(len(who)) * len(_LEAPS) + copies.value.reshape(len(who), -1).argmax(axis=1)
        gained = copies.value[best] - climbers.value[who]
        for ours, theirs in zip(climbers, copies, strict=True):
            ours[who] = theirs[best]
        climbers.moving[who] &= gained > tol
    return Peaks(
        _fold(climbers.position), climbers.value, climbers.axes, climbers.rough & ~climbers.moving
    )


def climb_within(
    objective: Callable[[Array, NDArray[np.intp]], tuple[Array, Array]], starts: Array, axes: Array
) -> tuple[Array, Mask]:
    """Maximise a gain where a smooth margin, of about 1 at most, is not negative.

    ``objective`` gives both. Each step goes to the far side of the ellipsoid that approximates the
    margin, which is quick but not safe: it returns the points, and which are maxima on the edge.
    """
    count, dim = starts.shape
    position, axes = _unfold(starts), np.broadcast_to(axes, (count, dim, dim)).copy()
    offsets = np.vstack([np.zeros(dim), _DIFFERENCE * _stencil(dim)])
    who, done, inverse = np.arange(count), np.zeros(count, dtype=bool), np.zeros(count)
    last = position.copy()
    for _ in range(_EDGE_STEPS):
        probes = position[who, None] + offsets @ axes[who].mT
        both = objective(_fold(probes.reshape(-1, dim)), who.repeat(len(offsets)))
        gains, margins = (np.maximum(part.reshape(len(who), -1), -1e200) for part in both)
        spacing, margin = np.full(len(who), _DIFFERENCE), margins[:, 0] - INSIDE
        slope, bend, smooth = _derivatives(gains[:, 1:] - gains[:, :1], spacing, dim)
        normal, curvature, _ = _derivatives(margins[:, 1:] - margins[:, :1], spacing, dim)
        unit = normal / (np.linalg.norm(normal, axis=1, keepdims=True) + 1e-300)
        along = np.eye(dim) - unit[:, None] * unit[..., None]
        # ``inverse`` is one over the multiplier. Across the edge, the curvature hardly matters.
        bends, turn = np.linalg.eigh(curvature + inverse[who, None, None] * along @ bend @ along)
        roots = np.sqrt(np.abs(bends).clip(1e-3, 1e12))
        slope, normal = ((part[:, None] @ turn)[:, 0] / roots for part in (slope, normal))
        steepness = np.square(normal).sum(axis=1)
        radius = np.sqrt(np.maximum(2 * margin + steepness, steepness / 16))
        ratio = radius / (np.linalg.norm(slope, axis=1) + 1e-100)
        move = normal + ratio[:, None] * slope
        length = np.linalg.norm(move, axis=1)
        whitened = axes[who] @ turn / roots[:, None]
        ahead = (whitened @ (move / np.maximum(1, length / 2)[:, None])[..., None])[..., 0]
        # From far outside the edge, go halfway back.
        lost = ~smooth | (margin < -3)
        good = who[~lost]
        position[who[lost]] = (position[who[lost]] + last[who[lost]]) / 2
        last[good], inverse[good] = position[good], ratio[~lost]
        position[good] += ahead[~lost]
        longest = np.linalg.norm(whitened[~lost], axis=1, keepdims=True)
        axes[good] = whitened[~lost] / np.maximum(1, longest / _LONGEST_AXIS)
        still = ~lost & (length < 2e-4)
        tangent = along @ turn @ (bends[..., None] * turn.mT) @ along
        done[who[still]] = np.linalg.eigvalsh(tangent[still])[:, 0] > -1e-4
        if not len(who := who[~still]):
            break
    return _fold(position), done


class _Climbers(NamedTuple):
    """Climbers, one to a row, in unfolded coordinates."""

    owner: NDArray[np.intp]
    position: Array
    value: Array
    axes: Array
    radius: Array
    moving: Mask
    rough: Mask
    walls: NDArray[np.intp]
    """How often the differences have met a value of -inf."""

    @classmethod
    def at(
        cls, objective: Objective, owner: NDArray[np.intp], position: Array, axes: Array
    ) -> "_Climbers":
        value = objective(_fold(position), owner).copy()
        moving = (value > -np.inf) & (position.shape[1] > 0)
        radius, walls = np.full(len(value), 0.05), np.zeros_like(owner)
        return cls(owner, position, value, axes, radius, moving, moving.copy(), walls)

    def advance(self, objective: Objective, tol: float, steps: int) -> None:
        dim = self.position.shape[1]

        def values_at(points: Array) -> Array:
            owners = self.owner[who].repeat(points.shape[1])
            return objective(_fold(points.reshape(-1, dim)), owners).reshape(len(who), -1)

        for _ in range(steps):
            if not len(who := self.moving.nonzero()[0]):
                return
            here, value, axes = self.position[who, None], self.value[who], self.axes[who]
            # Far from the top the values are huge, and differences must rise above their rounding.
            spacing = _DIFFERENCE * np.sqrt(np.maximum(1, 1e-3 * np.abs(value)))
            spacing = np.minimum(spacing, 1e-3 / np.abs(axes).max(axis=(1, 2)))
            probes = here + spacing[:, None, None] * (_stencil(dim) @ axes.mT)
            probed = values_at(probes)
            gradient, curvature, smooth = _derivatives(probed - value[:, None], spacing, dim)
            directions, widths, newton, gain = _newton_step(axes, gradient, curvature)
            self.axes[who] = np.where(
                smooth[:, None, None], directions * widths[:, None], 0.3 * axes
            )

            reach = (self.radius[who, None] * _REACHES)[..., None]
            moves = np.clip(newton[:, None], -reach, reach)
            trials = here + moves @ directions.mT
            tried = np.hstack([values_at(trials), value[:, None], probed])
            best, each = tried.argmax(axis=1), np.arange(len(who))
            self.position[who] = np.concatenate([trials, here, probes], axis=1)[each, best]
            self.value[who] = tried[each, best]
            lengths = np.abs(moves).max(axis=2)
            lengths = np.column_stack([lengths, lengths[:, -1] / 8])
            self.radius[who] = lengths[each, best.clip(max=len(_REACHES))].clip(1e-16, 0.1)

            enough = tol + 1e-15 * np.abs(value)
            self.walls[who] += ~smooth
            self.rough[who] = ~smooth | (gain > 1e3 * enough + 1e-6)
            # With little in view, a failed step means that the differences have run out of digits.
            spent = ~self.rough[who] & (best >= len(_REACHES))
            self.moving[who] = (~smooth | ((gain >= enough) & ~spent)) & (
                self.walls[who] < _STAGE - 1
            )


def onto_faces(points: Array) -> Array:
    """``points``, moved exactly onto any face that they have all but reached."""
    return np.where(np.abs(points - points.round()) < 1e-7, points.round(), points)


@functools.cache
def _stencil(dim: int) -> Array:
    unit = np.eye(dim)
    half = np.array([*unit, *(a + b for a, b in combinations(unit, 2))]).reshape(-1, max(dim, 1))
    return np.vstack([half, -half])


def _derivatives(rises: Array, spacing: Array, dim: int) -> tuple[Array, Array, Mask]:
    """The gradient and minus the Hessian along the axes, and whether they could be measured."""
    smooth = np.abs(rises).max(axis=1) < 1e100
    ahead, behind = np.split(np.where(smooth[:, None], rises, 0), 2, axis=1)
    gradient = (ahead - behind)[:, :dim] / (2 * spacing[:, None])
    bends = -(ahead + behind) / spacing[:, None] ** 2
    curvature = bends[:, :dim, None] * np.eye(dim)
    i, j = _stencil(dim)[dim : bends.shape[1]].nonzero()[1].reshape(-1, 2).T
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
    if unfolded.min(initial=1) >= _FOLD and unfolded.max(initial=0) <= 1 - _FOLD:
        return unfolded
    span = 1 + 2 * _FOLD
    z = np.where(unfolded < -_FOLD, -2 * _FOLD - unfolded, unfolded)
    z = np.where(z > 1 + _FOLD, span - np.abs((z + _FOLD) % (2 * span) - span) - _FOLD, z)
    low, high = (z + _FOLD) ** 2 / (4 * _FOLD), 1 - (1 + _FOLD - z) ** 2 / (4 * _FOLD)
    return np.where(z < _FOLD, low, np.where(z > 1 - _FOLD, high, z))


def _unfold(points: Array) -> Array:
    low = np.sqrt(4 * _FOLD * points) - _FOLD
    high = 1 + _FOLD - np.sqrt(4 * _FOLD * (1 - points))
    return np.where(points < _FOLD, low, np.where(points > 1 - _FOLD, high, points))
