"""Find the peaks of a likelihood over a box, with no starting values and no randomness."""

from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.core.abilities import HasCdf, HasHiddenState, HasStandardResiduals
from leastfav.core.evaluation import Evaluation
from leastfav.core.models import ParametricModel
from leastfav.core.sets import Box
from leastfav.inputs.errors import InputError, MissingAbilityError
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.evolution import evolve
from leastfav.toolkit.search.least_squares import descend, isolation
from leastfav.toolkit.search.newton import Summits, climb, onto_faces

_MAX_PEAKS = 32
_FINEST_STEP = 1e-14


@attrs.frozen(eq=False)
class Survey:
    """The distinct ``peaks`` found, highest first, and the ``points`` of the cube examined."""

    cube: Cube
    peaks: Summits
    points: Array
    """The peaks come first."""
    log_likelihood: Array

    @property
    def evaluation(self) -> Evaluation:
        """At ``points``. Its ``best_node()`` is the maximum likelihood estimate."""
        return self.cube.at(self.points, self.log_likelihood)


def maximize_likelihood(model: ParametricModel, y: Any, box: Box) -> Survey:
    """Search the whole box. No search can prove that it missed no peak."""
    cube = Cube(model, y, box)
    spread = cube.spread(min(max(256, 64 * 2**cube.dim), 4096))
    spread[1::2] = cube.by_ratios(spread[1::2])
    points = np.vstack([spread, cube.corners()])
    heights = cube.log_likelihood(points)
    if heights.max() == -np.inf:
        points = cube.spread(65_536)
        heights = cube.log_likelihood(points)
    cube.at(points, heights).best_node()

    starts = _hilltops(points, heights, 6 + 4 * cube.dim)
    if cube.dim > 2 and _is_regression(model):
        with suppress(MissingAbilityError):  # noise without a variance has no such residuals
            starts = np.vstack([_valleys(cube, points, heights), starts[: 2 * cube.dim]])
    # Every start gets a short climb, and the leaders as long as a curved ridge can take.
    peaks = _distinct(climb(cube.log_likelihood, starts, tol=1e-4, max_stages=4))
    leading = peaks.values >= peaks.values[min(3, len(peaks.values) - 1)] - 20
    peaks = climb(
        cube.log_likelihood,
        peaks.points[leading],
        axes=peaks.axes[leading],
        tol=1e-12,
        max_stages=100,
    )
    if (rough := peaks.rough & (peaks.values >= peaks.values.max() - 20)).any():
        peaks.points[rough], peaks.values[rough] = evolve(cube.log_likelihood, peaks.points[rough])
        peaks.axes[rough & (np.abs(peaks.axes).max(axis=(1, 2)) < 1e-4)] = 1e-4 * np.eye(cube.dim)
    peaks = _distinct(_onto_faces(cube, peaks))
    _require_resolved(cube, peaks.points[0], peaks.values[0])
    return Survey(cube, peaks, np.vstack([peaks.points, points]), np.append(peaks.values, heights))


def _require_resolved(cube: Cube, peak: Array, height: float) -> None:
    """Refuse a range so wide that rounding in the cube is as coarse as the peak itself."""
    box = cube.box
    node = cube.nodes(peak[None])[0, np.argsort(cube.order)]
    vast = (box.upper - box.lower > 1e6 * np.abs(node)) & ~box.log_scaled
    for axis, name in enumerate(np.array(box.parameters)[cube.free]):
        if vast[cube.free][axis]:
            beside = peak + np.outer([-_FINEST_STEP, _FINEST_STEP], np.eye(cube.dim)[axis])
            beside = beside[((beside >= 0) & (beside <= 1)).all(axis=1)]
            # On a face, a far outlier can make the likelihood steep in any box.
            if height - cube.log_likelihood(beside).max() > (0.01 if len(beside) == 2 else 1e6):
                raise InputError(
                    f"The range of {name} is too wide to search: the likelihood's peak takes up "
                    f"about {10 * _FINEST_STEP:g} of it, or less. Narrow it, or give a positive "
                    'range as (low, high, "log").'
                )


def _is_regression(model: object) -> bool:
    """Whether small residuals mean a high likelihood, which a filter's innovations do not."""
    return isinstance(model, HasStandardResiduals) and not isinstance(
        model, HasHiddenState | HasCdf
    )


def _hilltops(points: Array, heights: Array, count: int) -> Array:
    """High points that are far from any higher one, and so likely to lie on different hills."""
    ranked = np.argsort(-heights, kind="stable")[: min(512, int((heights > -np.inf).sum()))]
    distances = isolation(points[ranked])
    apart = (distances > 2 * np.median(distances)) | (np.arange(len(ranked)) < 2)
    return np.asarray(points[ranked[apart][:count]])


def _valleys(cube: Cube, points: Array, heights: Array) -> Array:
    def residuals(at: Array) -> Array:
        model: Any = cube.model
        return np.asarray(model.standard_residuals(cube.y, cube.at(at).nodes), dtype=float)

    count = min(16 * 2**cube.dim, 2048, max(32, 2_000_000 // (cube.y.size * cube.dim)))
    possible = (heights > -np.inf).nonzero()[0]
    highest = possible[np.argsort(-heights[possible], kind="stable")[: count // 2]]
    ends = descend(residuals, points[np.union1d(highest, possible[: count // 2])])
    return ends[: 4 * cube.dim]


def _distinct(summits: Summits) -> Summits:
    """Highest first, less those within a tenth of a higher one's width."""
    kept: list[int] = []
    for i in np.argsort(-summits.values, kind="stable")[: int((summits.values > -np.inf).sum())]:
        gaps = np.linalg.solve(
            summits.axes[kept], (summits.points[i] - summits.points[kept])[..., None]
        )
        if (np.linalg.norm(gaps, axis=(1, 2)) > 0.1).all():
            kept.append(i)
    return Summits._make(part[kept[:_MAX_PEAKS]] for part in summits)


def _onto_faces(cube: Cube, peaks: Summits) -> Summits:
    """Put a peak exactly on a face that it has all but reached, if that loses nothing."""
    snapped = onto_faces(peaks.points)
    values = cube.log_likelihood(snapped)
    better = values >= peaks.values - 1e-9
    points = np.where(better[:, None], snapped, peaks.points)
    return peaks._replace(points=points, values=np.where(better, values, peaks.values))
