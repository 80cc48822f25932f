"""The estimate to give where the tests reject the minimax centre."""

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.regions import Regions
from leastfav_conformity.problem import Settings, columns_of
from leastfav_conformity.solver.cuts import Indices

_SMOOTHING = 0.01
"""The share of the risk that may be given up for a smooth objective, and again for a better fit."""
_PRICE_OF_BEST_FIT = 1.5


def conforming_node(
    regions: Regions, center: Array, scale: float, settings: Settings
) -> Array | None:
    """A point of the best region with little risk; None if ``center`` can stay as it is.

    ``scale`` is the risk of ``center``.
    """
    candidates, target = regions.candidates, settings.target
    is_tested = any(isinstance(c, lf.Support) and c.confidence for c in candidates.constraints)
    if not (settings.conforming and is_tested and isinstance(target, toolkit.Quantity)):
        return None

    def means(_: Array, evaluation: lf.Evaluation) -> Array:
        return target.moments(evaluation).mean

    if not scale or _is_kept(regions, target, center, scale):
        return None
    best, kept = regions.members()[0], candidates.kept.nonzero()[0]
    far = np.union1d(regions.ends(means), kept[candidates.is_summit[kept]][-64:])
    corners = (regions.at(means, far) - center) / np.sqrt(scale)

    def losses(values: Array) -> Array:
        gaps = (values[:, None] - center) / np.sqrt(scale) - corners
        return np.asarray(np.square(gaps).sum(axis=2))

    def gain(points: Array, evaluation: lf.Evaluation, _: Indices) -> Array:
        sharpened = losses(means(points, evaluation)) / _SMOOTHING
        return np.asarray(-_SMOOTHING * np.logaddexp.reduce(sharpened, axis=1))

    def worth(points: Array, owners: Indices) -> Array:
        """With a barrier, which keeps to the middle of a thin region at next to no cost."""
        gains, margins = tests.measure(gain, points, owners)
        barrier = _SMOOTHING * np.log(margins.clip(1e-300)).sum(axis=1)
        return np.where((margins >= 0).all(axis=1), gains + barrier, -np.inf) / _SMOOTHING

    tests = candidates.tests()
    best = best[np.linspace(0, len(best) - 1, min(len(best), 256)).astype(int)]
    start = best[worth(candidates.points[best], best).argmax()]
    points, axes = candidates.points[np.unique([best[0], start])], candidates.survey.peaks.axes[0]
    points, values, _, rough = toolkit.climb(worth, points, axes=axes / 4, tol=1e-3)
    if rough[values.argmax()]:
        points, values = toolkit.evolve(worth, points, shape=regions.cube.shape, tol=1e-2)
    (found,) = candidates.add(points[[values.argmax()]])
    choices = np.array([found if candidates.kept[found] else start, best[0]])
    least, at_best = losses(regions.at(means, choices)).max(axis=1)
    # Between regions the gap makes most of the risk, and a poorer fit would gain little.
    is_best = len(regions.boxes) > 1 and at_best <= _PRICE_OF_BEST_FIT * least
    return np.asarray(candidates.evaluation.nodes[choices[int(is_best)]])


def _is_kept(regions: Regions, target: lf.Target, center: Array, scale: float) -> bool:
    """Whether the target takes the value ``center`` at some point that the tests keep."""
    candidates, cube = regions.candidates, regions.cube

    def means(_: Array, evaluation: lf.Evaluation) -> Array:
        return target.moments(evaluation).mean

    def closeness(points: Array, evaluation: lf.Evaluation, _: object = None) -> Array:
        return np.asarray(-np.square(means(points, evaluation) - center).sum(axis=1) / scale)

    if sorted(columns := columns_of(target, candidates.survey)) == list(range(len(cube.order))):
        place = candidates.add(cube.points(center[None, np.argsort(columns)]))
        return bool(candidates.kept[place].any())
    if len(center) == 1:
        low, high = regions.values(means, regions.ends(means))[..., 0].T
        return bool(((low <= center) & (center <= high)).any())
    kept = candidates.kept.nonzero()[0]
    starts = candidates.points[kept[np.argsort(-regions.at(closeness, kept))[:2]]]
    found = candidates.push(closeness, starts)
    return bool((candidates.kept[found] & (regions.at(closeness, found) > -1e-7)).any())
