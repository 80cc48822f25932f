"""The search that stands in for a proof. Its effort follows the likelihood's roughness."""

import itertools

import numpy as np

from leastfav.checks import Array
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.peaks import DEPTH, hilltops, valleys, with_best_scale
from leastfav.toolkit.search.survey import Survey

_BUDGET = 200_000  # evaluations, at effort 1
_RIPPLES = 12  # so many maxima on one line are no sign of a long valley
_FINEST = 2**14  # steps of a scan, at effort 1


def affordable(cube: Cube, count: float, least: int) -> int:
    """``count`` points, or for a very long sample as few as ``least``."""
    return max(least, int(count * min(1, 5_000 / cube.y.size)))


def explore(survey: Survey) -> Survey:
    """Seek basins until a round finds no new one near the top, or two rounds if there are many.

    A round spreads new points, and scans each axis through the leading peaks.
    """
    if survey.settled is not None or not (cube := survey.cube).dim:
        return survey if survey.settled is not None else survey.changed(settled=True)
    budget = cube.evaluations + _BUDGET * survey.effort
    count = affordable(cube, min(max(256, 64 * 2**cube.dim), 4096) * max(survey.effort, 1), 32)
    skip, quiet, rough, resolved, seen = 4096, 0, False, True, survey.points[:0]
    while quiet < 1 + rough and (cube.evaluations < budget or not len(seen)):
        before, is_first = survey, not len(seen)
        leaders = survey.peaks.points[survey.peaks.values >= _floor(survey)][:6]
        leaders = leaders[~(leaders[:, None] == seen).all(axis=2).any(axis=1)][:2]
        seen = np.vstack([seen, leaders])
        starts, most, fine = _scans(survey, leaders)
        survey, resolved = survey.climbed(starts) if len(starts) else survey, resolved and fine
        if (rough := rough or most > 2) or is_first:
            has_valleys = cube.dim > 3 or (cube.dim == 3 and most < _RIPPLES)
            survey = _spread(survey, count, skip, descend=is_first and has_valleys)
            skip, count = skip + count, min(2 * count, 4096)
        is_new = _has_new_basin(survey, before)
        quiet, rough = 0 if is_new else quiet + 1, rough or (is_new and not is_first)
    return survey.changed(settled=resolved and quiet > rough)


def scanned(survey: Survey) -> Survey:
    """With the peaks that scans through the best one show, if it has many neighbours.

    A proof would find them too, but at many times the cost.
    """
    for _ in range(4):
        before, (starts, most, _) = survey.best, _scans(survey, survey.points[:1])
        if most <= 2 or (survey := survey.climbed(starts)).best < before + 1:
            break
    return survey


def _floor(survey: Survey) -> float:
    """A little below the level of a test at 99.9%."""
    return survey.best - 6 - 1.2 * survey.cube.dim - 2 * survey.slack


def _scans(survey: Survey, peaks: Array) -> tuple[Array, int, bool]:
    """Maxima along the axes that are worth a climb, the most on one, and whether all were seen."""
    starts, most, resolved = [peaks[:0]], 0, True
    for peak, axis in itertools.product(peaks, range(survey.cube.dim)):
        points, heights, fine = _scan(survey, peak, axis)
        count = min(4 + (heights > _floor(survey) - 5).sum(), 24 * max(survey.effort, 1))
        starts.append(points[np.argsort(-heights)[: int(count)]])
        most, resolved = max(most, len(heights)), resolved and fine
    return np.vstack(starts), most, resolved


def _spread(survey: Survey, count: int, skip: int, *, descend: bool) -> Survey:
    cube = survey.cube
    points = with_best_scale(cube, cube.spread(count, skip))
    if (heights := cube.log_likelihood(points)).max() == -np.inf:
        return survey
    starts = hilltops(points, heights, affordable(cube, 6 + 4 * cube.dim, 2))
    if descend:
        # On a regression, least squares finds the right valley far more often than a climb does.
        half = min(8 * 2**cube.dim, 1024, max(2, 1_000_000 // (cube.y.size * cube.dim)))
        possible = (heights > -np.inf).nonzero()[0]
        chosen = np.union1d(possible[np.argsort(-heights[possible])[:half]], possible[:half])
        if (ends := valleys(cube, points[chosen], hasty=False)) is not None:
            starts = np.vstack([ends[: 4 * cube.dim], starts[: 2 * cube.dim]])
    highest = np.argsort(-heights)[:256]
    return survey.changed(more=(points[highest], heights[highest])).climbed(starts)


def _scan(survey: Survey, peak: Array, axis: int) -> tuple[Array, Array, bool]:
    """The other maxima along a line, and whether its steps became fine enough to show them all."""
    cube, steps = survey.cube, affordable(survey.cube, 64, 16)

    def line(places: Array) -> Array:
        return np.where(np.arange(cube.dim) == axis, places[:, None], peak)

    # Uneven steps cannot keep time with a periodic likelihood.
    rng = np.random.default_rng(axis)
    places, heights = np.empty((2, 0))
    even = (np.arange(steps) + rng.random(steps)) / steps
    fresh = np.hstack([0, peak[axis], 1, even, cube.by_ratios(line(even[::4]))[:, axis]])
    while True:
        heights = np.append(heights, cube.log_likelihood(line(fresh)))
        places, order = np.unique(np.append(places, fresh), True)
        heights = heights[order]
        # Ripples that are far too small to matter are rounding, or a solver's error.
        rounded = np.round(np.maximum(heights - survey.best, -1e300) / 0.02)
        runs = np.append(True, rounded[1:] != rounded[:-1]).nonzero()[0]
        rising = np.diff(rounded[runs], prepend=-np.inf, append=-np.inf) > 0
        tops = runs[rising[:-1] & ~rising[1:]]
        finite = heights[heights > -np.inf]
        upper_half = (finite >= (finite.max() + np.median(finite)) / 2).sum()
        # Steps are halved wherever maxima crowd, and everywhere if the peak itself is that narrow.
        crowding = np.convolve(np.bincount(tops, minlength=len(places)), np.ones(12), "same")
        coarse = ((crowding[1:] > 2) | (upper_half <= 3)).nonzero()[0]
        if not len(coarse) or len(places) > affordable(cube, _FINEST, 256) * survey.effort:
            own = runs[np.searchsorted(runs, np.searchsorted(places, peak[axis]), "right") - 1]
            hidden = (heights[1:] > survey.best - DEPTH) & (crowding[1:] > 2)
            return line(places[tops[tops != own]]), heights[tops[tops != own]], not hidden.any()
        fresh = places[coarse] + np.diff(places)[coarse] * rng.uniform(0.3, 0.7, len(coarse))
        if np.diff(places)[coarse].max() < 1e-13:  # no finer steps exist
            return line(places[:0]), heights[:0], True


def _has_new_basin(survey: Survey, before: Survey) -> bool:
    """Whether a peak near the top has appeared that is higher than the others, or beyond them."""
    if survey.best > before.best + 0.01 + before.slack:
        return True
    floor = _floor(survey)
    new, old = (s.peaks.take(s.peaks.values >= floor) for s in (survey, before))
    widths = np.linalg.norm(old.axes, axis=2)
    low, high = (old.points - widths).min(axis=0), (old.points + widths).max(axis=0)
    beyond = ((new.points < low) | (new.points > high)).any(axis=1)
    # A flat ridge has no end of peaks, all of one height. Its ends are for the caller to follow.
    is_flat = np.linalg.norm(new.axes, axis=1).max(axis=1) > 0.05
    beyond &= ~(is_flat & (np.abs(new.values[:, None] - old.values) < 1e-3).any(axis=1))
    for point in new.points[beyond]:
        nearest = old.points[np.square(old.points - point).sum(axis=1).argmin()]
        if survey.cube.log_likelihood(np.linspace(point, nearest, 18)[1:-1]).min() < floor:
            return True
    return False
