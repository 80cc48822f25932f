"""From starting points to the distinct peaks of a likelihood."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from leastfav.checks import Array, Mask
from leastfav.core.abilities import HasCdf, HasHiddenState, HasStandardResiduals
from leastfav.inputs.errors import MissingAbilityError
from leastfav.toolkit.abilities import HasLeastSquares
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.evolution import evolve
from leastfav.toolkit.search.least_squares import descend, isolation
from leastfav.toolkit.search.newton import Peaks, climb, onto_faces

DEPTH = 25
"""How far below the highest peak, in log L, another is still worth finding exactly."""


def hilltops(points: Array, heights: Array, count: int) -> Array:
    """High points that are far from any higher one, and so likely to lie on different hills."""
    ranked = np.argsort(-heights, kind="stable")[: min(512, int((heights > -np.inf).sum()))]
    distances = isolation(points[ranked])
    apart = (distances > 2 * np.median(distances)) | (np.arange(len(ranked)) < 2)
    return np.asarray(points[ranked[apart][:count]])


def valleys(cube: Cube, starts: Array, *, hasty: bool) -> Array | None:
    """Where least squares leads from ``starts``, best first; None if the model is no regression."""
    if (of_nodes := _residuals(cube)) is None:
        return None

    def residuals(points: Array) -> Array:
        if (inside := cube.inside(points)).all():
            return np.asarray(of_nodes(cube.at(points).nodes), dtype=float)
        found = np.asarray(of_nodes(cube.at(np.vstack([starts[:1], points[inside]])).nodes))
        return np.where(inside[:, None], found[np.cumsum(inside)], np.inf)

    with suppress(MissingAbilityError):  # noise without a variance has no such residuals
        return with_best_scale(cube, descend(residuals, starts, hasty=hasty))
    return None


def with_best_scale(cube: Cube, points: Array) -> Array:
    """``points``, with an unknown scale of Gaussian noise set to suit the other parameters."""
    squares = isinstance(cube.model, HasLeastSquares) and cube.model.least_squares(cube.y)
    if not squares or squares.scale is None:
        return points
    evaluation = cube.at(points)
    nodes = evaluation.nodes.copy()
    with np.errstate(all="ignore"):
        means = [np.square(squares.residuals(c.nodes)).mean(axis=1) for c in evaluation.chunks()]
    column = list(cube.model.parameters).index(squares.scale)
    nodes[:, column] = np.sqrt(np.nan_to_num(np.concatenate(means), nan=np.inf))
    moved = np.where(cube.order[column] == cube.free.nonzero()[0], cube.points(nodes), points)
    return np.where(cube.inside(moved)[:, None], moved, points)


def peaks_from(cube: Cube, starts: Array, known: Peaks | None = None) -> Peaks:
    """The distinct peaks above ``starts`` and among those ``known``, highest first."""
    # Every start gets a short climb, and the leaders as long as a curved ridge can take.
    found = climb(cube.log_likelihood, starts, axes=1e-2 * cube.shape, tol=1e-4, max_stages=4)
    found = _distinct(found, known)
    if len(found.values):
        floor = found.values[min(3, len(found.values) - 1)] if known is None else known.values[0]
        found = _finish(cube, found.take(found.values >= min(floor, found.values[0]) - DEPTH))
    return _distinct(
        found if known is None else Peaks._make(map(np.concatenate, zip(known, found, strict=True)))
    )


def _finish(cube: Cube, peaks: Peaks) -> Peaks:
    peaks = climb(cube.log_likelihood, peaks.points, axes=peaks.axes, tol=1e-12, max_stages=100)
    points, values, axes, rough = peaks
    # Many climbers halt along one wall or kink. Only the highest few are worth every digit.
    for count, tol in (16, 0.1), (2, 1e-8):
        ranked = np.argsort(-values)
        if len(who := ranked[(rough & (values >= values.max() - DEPTH))[ranked]][:count]):
            points[who], values[who] = evolve(
                cube.log_likelihood, points[who], shape=cube.shape, tol=tol
            )
    axes[rough & (np.abs(axes).max(axis=(1, 2), initial=0) < 1e-4)] = 1e-4 * cube.shape
    # A peak goes exactly onto a face that it has all but reached, if that loses nothing.
    if len(moved := ((snapped := onto_faces(points)) != points).any(axis=1).nonzero()[0]):
        heights = cube.log_likelihood(snapped[moved])
        better = heights >= values[moved] - 1e-9
        points[moved[better]], values[moved[better]] = snapped[moved[better]], heights[better]
    return peaks


def _distinct(peaks: Peaks, known: Peaks | None = None) -> Peaks:
    """Highest first, less those within a tenth of the width of a higher one, or of a known one."""
    peaks = peaks.take(np.argsort(-peaks.values, kind="stable")[: (peaks.values > -np.inf).sum()])
    repeated = np.triu(_near(peaks, peaks), 1).any(axis=0)
    if known is not None:
        repeated |= (_near(known, peaks) & (known.values[:, None] >= peaks.values)).any(axis=0)
    return peaks.take(~repeated)


def _near(peaks: Peaks, others: Peaks) -> Mask:
    gaps = (others.points - peaks.points[:, None]) @ np.linalg.pinv(peaks.axes).mT
    return np.asarray(np.square(gaps).sum(axis=2) < 0.01)


def _residuals(cube: Cube) -> Callable[[Array], Any] | None:
    """What is small where the likelihood is high, which a filter's innovations need not be."""
    model = cube.model
    if isinstance(model, HasLeastSquares) and (squares := model.least_squares(cube.y)):
        return squares.residuals
    if isinstance(model, HasStandardResiduals) and not isinstance(model, HasHiddenState | HasCdf):
        return lambda nodes: model.standard_residuals(cube.y, nodes)
    return None
