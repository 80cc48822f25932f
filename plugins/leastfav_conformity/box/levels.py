"""Fix each index's level once, and recognise the indices that are levels of the likelihood."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.problem import constraints_of

_SAME = 1e-7


@attrs.frozen(eq=False)
class LikelihoodLevel(lf.ConformityIndex):
    """The constraint of any index that asks only for a level of the likelihood, at other nodes."""

    original: lf.Support | lf.Evidence
    log_level: float
    declared: bool = True
    """False if the index only behaved so where it was tried, which proves nothing."""

    def constraint(self, model: Any, y: Array, nodes: Array) -> lf.Constraint:
        return self.constraint_on(lf.Evaluation(model, y, nodes))

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        notes = {f.name: getattr(self.original, f.name) for f in attrs.fields(lf.Constraint)}
        notes["smooth"] = True
        form = lf.Support.above if isinstance(self.original, lf.Support) else lf.Evidence
        return form(evaluation.log_likelihood, self.log_level, **notes)


def fixed(index: lf.ConformityIndex, survey: toolkit.Survey) -> lf.ConformityIndex:
    """``index``, as the search asks it about new nodes."""
    index = index.fixed_on(survey)
    (constraint,) = constraints_of([index], survey)
    if isinstance(constraint, lf.Support | lf.Evidence) and constraint.log_level is not None:
        return LikelihoodLevel(constraint, constraint.log_level)
    if isinstance(constraint, lf.Support) and (level := _level_of(index, constraint, survey)):
        return LikelihoodLevel(constraint, level[0], declared=False)
    return index


def _level_of(index: lf.ConformityIndex, given: lf.Support, survey: toolkit.Survey) -> list[float]:
    """The level above which the index keeps every point, and below which none, if there is one."""
    heights, kept, cube = survey.log_likelihood, given.mask, survey.cube
    outside = (~kept & (heights > -np.inf)).nonzero()[0]
    if not (kept[0] and len(outside) and heights[kept].min() > heights[outside].max()):
        return []
    near = heights >= min(heights[outside].max(), survey.best - 30)
    if np.isfinite(levels := (heights - given.margin)[near]).all():
        for factor in 1, 2:  # the ratio's logarithm, or the χ² statistic
            levels = (heights - given.margin / factor)[near]
            if np.ptp(levels) < _SAME:
                return [float(levels[0])]

    # Find the edge along three rays from the best fit. It must be at one height on all.
    outside = outside[np.argsort(-heights[outside])[:16]]
    rays = survey.points[outside] - survey.points[0]
    rays = rays[[0, (rays @ rays[0]).argmin(), -1]]
    anchors = survey.points[[0, int(heights.argmin())]]
    low, high = np.zeros((3, 1)), np.ones((3, 1))
    for _ in range(28):
        points = np.vstack([survey.points[0] + (low + high) / 2 * rays, anchors]).clip(0, 1)
        if not cube.inside(points).all():
            return []
        passes = constraints_of([index], cube.at(points))[0].mask[:3, None]  # type: ignore[attr-defined]
        low, high = (
            np.where(passes, (low + high) / 2, low),
            np.where(passes, high, (low + high) / 2),
        )
    levels = cube.log_likelihood((survey.points[0] + low * rays).clip(0, 1))
    return [float(levels.min())] if np.ptp(levels) < 100 * _SAME else []
