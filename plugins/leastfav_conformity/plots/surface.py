"""The likelihood along one or two parameters, for drawing. It is maximised over the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.solver.cuts import Indices

DEPTH = 8
"""How far below its maximum the log-likelihood is still worth seeing."""
_MAX_ZOOMS = 16


class Surface(NamedTuple):
    """``heights`` on the mesh of ``ticks``; or, for listed nodes, one for each tick."""

    ticks: list[Array]
    heights: Array
    is_mesh: bool


def surface(
    model: lf.ParametricModel,
    y: Any,
    where: lf.UncertaintySet,
    shown: Sequence[int],
    marks: Array,
) -> Surface:
    """Around the peak and the nodes ``marks``, of which the first is the likeliest.

    ``shown`` and the columns of ``marks`` follow the set's parameters.
    """
    if not isinstance(where, lf.FiniteSet):
        return _on_box(toolkit.Cube(model, y, where), shown, marks)
    heights = lf.Evaluation.on(model, y, where, by="A plot").log_likelihood
    if not isinstance(where, lf.Grid):
        points, owners = np.unique(where.nodes[:, shown], axis=0, return_inverse=True)
        profile = np.full(len(points), -np.inf)
        np.maximum.at(profile, owners.ravel(), heights)
        return Surface(list(points.T), profile, is_mesh=False)
    mesh = np.full(len(where.inside), -np.inf)
    mesh[where.inside] = heights
    stacked = np.moveaxis(mesh.reshape(where.shape), shown, range(len(shown)))
    profile = stacked.reshape(*stacked.shape[: len(shown)], -1).max(axis=-1)
    ticks = [_values(where.box, np.linspace(0, 1, where.shape[axis]), axis) for axis in shown]
    windows = []
    for axis, tick, (first, last) in zip(shown, ticks, _bulk(profile), strict=True):
        marked = np.searchsorted(tick, marks[:, axis]).clip(max=len(tick) - 1)
        first, last = min(first, marked.min()), max(last, marked.max())
        margin = (last - first) // 20
        windows.append(slice(max(first - margin, 0), last + margin + 1))
    cropped = [tick[window] for tick, window in zip(ticks, windows, strict=True)]
    return Surface(cropped, profile[tuple(windows)], is_mesh=True)


def _on_box(cube: toolkit.Cube, shown: Sequence[int], marks: Array) -> Surface:
    """Zoom in on the bulk of the likelihood, and then reach out to the marks."""
    points = cube.points(marks[:, cube.order])
    if not cube.free[list(shown)].all():
        return _at_members(cube, shown, points)
    axes = (np.cumsum(cube.free) - 1)[list(shown)]
    # A climb in many dimensions at each point is costly, so there are then fewer points.
    count = 161 if len(axes) == 1 else 71 if cube.dim <= 4 else 35

    def lay(windows: Array, size: int) -> list[Array]:
        return [
            np.union1d(np.linspace(low, high, size), points[0, axis])
            for (low, high), axis in zip(windows, axes, strict=True)
        ]

    windows = np.tile([0.0, 1.0], (len(axes), 1))
    for _ in range(_MAX_ZOOMS):
        ticks = lay(windows, count // 3)
        ends = _bulk(_profile(cube, axes, ticks, points))
        before = np.ptp(windows, axis=1)
        # A narrow ridge can slip between the ticks, so a window that it leaves grows again.
        beyond = (windows + np.outer(before, [-0.5, 0.5])).clip(0, 1)
        padded = [np.array([low, *t, high]) for t, (low, high) in zip(ticks, beyond, strict=True)]
        windows = np.array([tick[end + 1] for tick, end in zip(padded, ends, strict=True)])
        growth = np.ptp(windows, axis=1) / before
        if ((growth > 0.5) & (growth < 1.1)).all():
            break
    spanned = np.vstack([windows.T, points[:, axes]])
    margin = np.ptp(spanned, axis=0) / 20
    wide = np.column_stack([spanned.min(axis=0) - margin, spanned.max(axis=0) + margin]).clip(0, 1)
    ticks = [
        np.union1d(fine, coarse[(coarse < fine[0]) | (coarse > fine[-1])])
        for fine, coarse in zip(lay(windows, count), lay(wide, count // 2), strict=True)
    ]
    values = [_values(cube.box, tick, axis) for tick, axis in zip(ticks, shown, strict=True)]
    return Surface(values, _profile(cube, axes, ticks, points), is_mesh=True)


def _at_members(cube: toolkit.Cube, shown: Sequence[int], marks: Array) -> Surface:
    """A flat set has no axis for some parameters, and is drawn by points around the marks."""
    rng = np.random.default_rng(0)
    steps = np.subtract(*rng.choice(marks, (2, 4000))) * rng.normal(size=(4000, 1))
    near = rng.choice(marks, 4000) + steps + rng.normal(0, np.ptp(marks, axis=0) / 3, steps.shape)
    points = np.vstack([marks, near.clip(0, 1)])
    heights = cube.log_likelihood(points)
    values = cube.nodes(points[high := heights >= heights.max() - DEPTH])[:, np.argsort(cube.order)]
    return Surface(list(values[:, shown].T), heights[high], is_mesh=False)


def _values(box: lf.Box, ticks: Array, axis: int) -> Array:
    return box.from_unit(np.tile(ticks[:, None], len(box.parameters)))[:, axis]


def _profile(cube: toolkit.Cube, axes: Indices, ticks: Sequence[Array], marks: Array) -> Array:
    """At each point of the mesh, the other parameters climb from the best of the marks."""
    mesh = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(axes))
    others = np.setdiff1d(np.arange(cube.dim), axes)

    def height(rest: Array, owners: Indices) -> Array:
        points = np.empty((len(rest), cube.dim))
        points[:, axes], points[:, others] = mesh[owners], rest
        return cube.log_likelihood(points)

    everyone = np.arange(len(mesh))
    starts = np.vstack([marks[:4], cube.members[:12]])[: None if len(others) else 1, others]
    heights = np.array([height(np.tile(start, (len(mesh), 1)), everyone) for start in starts])
    best = heights[0]
    if len(others):
        best = toolkit.climb(height, starts[heights.argmax(axis=0)], tol=1e-2, max_stages=3).values
    return np.asarray(best).reshape([len(tick) for tick in ticks])


def _bulk(heights: Array) -> Indices:
    """Along each axis, the positions just before and just after all that is high."""
    high = np.argwhere(heights >= heights.max() - DEPTH)
    return np.column_stack([high.min(axis=0) - 1, high.max(axis=0) + 1])
