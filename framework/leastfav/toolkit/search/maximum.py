"""The highest point of a likelihood over a set: proved where possible, and else sought hard."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.models import ParametricModel
from leastfav.core.sets import Subset, bounds_of, members_among
from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.tracing import trace
from leastfav.inputs.errors import InputError
from leastfav.toolkit.proof.proof import Proof
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.exploration import affordable, explore, scanned
from leastfav.toolkit.search.peaks import hilltops, peaks_from, valleys, with_best_scale
from leastfav.toolkit.search.survey import Survey

_FINEST_STEP = 1e-14
_FIRST_BOXES = 20_000  # in which a higher peak nearly always shows itself
_MAX_MISSES, _SPENT = 100, "its budget ran out"


def maximize_likelihood(
    model: ParametricModel,
    y: Any,
    uncertainty: Any,
    *,
    effort: float = 1,
    starts: Any = None,
    defer: bool = False,
) -> Survey:
    """Search any continuous set, from ``starts`` too. It needs none, and is repeatable.

    With ``defer``, the caller is to call `confirm_maximum`, which costs little after other proofs.
    """
    cube = Cube(model, y, uncertainty)
    guesses = cube.points(as_starts(starts, uncertainty)[:, cube.order])
    survey = _first_survey(cube, guesses[cube.inside(guesses)], effort)
    survey.at(survey.nodes, survey.log_likelihood).best_node()  # checks the model's answers
    best = dict(zip(cube.model.parameters, survey.nodes[0], strict=True))
    try:
        if cube.ties is not None:
            raise UntraceableError("the set is flat")
        # A proof cannot exclude what only an opaque edge of the set keeps out, so it gets less.
        share = 1 if _is_traceable(uncertainty, best) else 0.1
        survey = scanned(
            survey.changed(proof=Proof(cube.model, cube.y, uncertainty, share * effort))
        )
    except UntraceableError as error:
        survey.integration_error(survey.best)  # refuses a large one, before it looks like peaks
        survey = survey.changed(obstacle=str(error))
    # A best fit on a face, or among many parameters, is too often wrong to build on.
    if not (defer and survey.proof) or np.isin(survey.points[0], (0, 1)).any():
        survey = confirm_maximum(survey)
    elif cube.dim > 5:
        survey = _confirmed(survey, _FIRST_BOXES)
    _require_resolved(cube, survey.points[0], survey.best)
    survey.integration_error(survey.best)
    return survey


def confirm_maximum(survey: Survey) -> Survey:
    """With every higher peak that the proof turns up; where it fails, after a thorough search."""
    return survey if survey.proved else survey.remember("confirmed", lambda: _confirmed(survey))


def as_starts(given: Any, uncertainty: Any) -> Array:
    """The argument ``starts``, as rows in the order of the set's parameters."""
    names = tuple(uncertainty.parameters)
    if given is None:
        return np.empty((0, len(names)))
    is_list = isinstance(given, list | tuple) and not all(map(np.isscalar, given))
    rows = [
        np.atleast_2d(checks.by_name(row, names, "starts"))
        for row in (given if is_list else [given])
    ]
    if any(row.shape[1:] != (len(names),) for row in rows if row.size):
        example = ", ".join(f"{name!r}: ..." for name in names)
        raise InputError(f"Each of starts must give every parameter, as in [{{{example}}}].")
    starts = np.vstack([row.reshape(-1, len(names)) for row in rows])
    inside = bounds_of(uncertainty).contains(starts)
    if inside.any():
        inside[inside] = members_among(uncertainty, starts[inside])
    if not inside.all():
        stray: Mapping[str, float] = dict(zip(names, starts[~inside][0].tolist(), strict=True))
        raise InputError(f"starts holds {stray}, which is not in the set. Move it, or widen that.")
    return checks.read_only(starts)


def _first_survey(cube: Cube, guesses: Array, effort: float) -> Survey:
    """A light search, which a proof or a thorough one then completes."""
    points = with_best_scale(cube, cube.spread(affordable(cube, 64 * min(cube.dim + 1, 4), 24)))
    points = np.vstack([points, cube.corners()[: affordable(cube, 256, 4)], guesses])
    heights = cube.log_likelihood(points)
    if heights.max() == -np.inf:
        points = cube.spread(affordable(cube, 65_536 * effort, 256))
        heights = cube.log_likelihood(points)
    if heights.max() == -np.inf:
        cube.at(points, heights).best_node()  # raises
    starts = hilltops(points, heights, affordable(cube, 2 + 2 * cube.dim, 1))
    if cube.dim > 1 and (ends := valleys(cube, starts, hasty=True)) is not None and len(ends):
        starts = ends[:3]
    return Survey(cube, peaks_from(cube, np.vstack([starts, guesses])), points, heights, effort)


def _is_traceable(uncertainty: Any, values: Mapping[str, float]) -> bool:
    """Whether the set is a box whose conditions, if any, a proof can read at ``values``."""
    if not isinstance(uncertainty, Subset):
        return bounds_of(uncertainty) is uncertainty
    try:
        trace(
            lambda *node: uncertainty.condition.at(dict(zip(values, node, strict=True))),
            values.values(),
        )
    except UntraceableError:
        return False
    return _is_traceable(uncertainty.whole, values)


def _confirmed(survey: Survey, boxes: float = math.inf) -> Survey:
    """With a limit on ``boxes`` it may stop short, and leave the rest to a later proof."""
    cube = survey.cube
    for _ in range(_MAX_MISSES if survey.proof else 0):
        verdict = survey.proof.maximum(survey.best + survey.slack, boxes=boxes)
        if verdict.proved:
            return survey.changed(proved=True)
        if verdict.node is None and boxes < math.inf:
            return survey
        if verdict.node is None or not cube.inside(start := cube.points(verdict.node[None])).all():
            return explore(survey.changed(proof=None, obstacle=verdict.reason or _SPENT))
        survey = survey.climbed(start)
    return explore(survey.changed(proof=None, obstacle=_SPENT) if survey.proof else survey)


def _require_resolved(cube: Cube, peak: Array, height: float) -> None:
    """Refuse a range so wide that rounding in the cube is as coarse as the peak itself."""
    box = cube.box
    node = cube.nodes(peak[None])[0, np.argsort(cube.order)]
    vast = (box.upper - box.lower > 1e6 * np.abs(node)) & ~box.log_scaled
    for axis, name in enumerate(np.array(box.parameters)[cube.free]):
        if vast[cube.free][axis]:
            beside = peak + np.outer([-_FINEST_STEP, _FINEST_STEP], np.eye(cube.dim)[axis])
            beside = beside[((beside >= 0) & (beside <= 1)).all(axis=1)]
            beside = beside[cube.inside(beside)]
            # On a face, a far outlier can make the likelihood steep in any box.
            drop = height - cube.log_likelihood(beside).max(initial=-np.inf)
            if len(beside) and drop > (0.01 if len(beside) == 2 else 1e6):
                raise InputError(
                    f"The range of {name} is too wide to search: the likelihood's peak takes up "
                    f"about {10 * _FINEST_STEP:g} of it, or less. Narrow it, or give a positive "
                    'range as (low, high, "log").'
                )
