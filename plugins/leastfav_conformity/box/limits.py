"""The range of each entry of a target, over all the values that pointwise tests keep."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.box.regions import SHORTFALL, SIGNS, Regions, parameters
from leastfav_conformity.contradiction import contradiction
from leastfav_conformity.problem import ADVICE, columns_of
from leastfav_conformity.results import KeptRegion, SearchRecord


class TargetLimits(NamedTuple):
    """Limits that allow for a proof's tolerance and rounding. Nodes follow the model's order."""

    lower: Array
    upper: Array
    lower_nodes: Array
    upper_nodes: Array
    lower_on_edge: toolkit.Mask
    """Whether the set, and not the data, decides each lower limit."""
    upper_on_edge: toolkit.Mask
    pieces: Array
    """(regions, 2, k): the limits within each separate region, best first."""
    regions: tuple[KeptRegion, ...]
    record: SearchRecord
    survey: toolkit.Survey
    """The given one, or a better one."""


def limits(
    survey: toolkit.Survey,
    tests: Sequence[lf.ConformityIndex],
    target: lf.Target | None = None,
    *,
    proposed: Array | None = None,
    prove: bool = True,
) -> TargetLimits:
    """The limits of the target's mean, by default of the parameters in the model's order.

    ``proposed`` nodes may be near the limits. With ``prove=False`` the answer is only a draft.
    """
    candidates = Candidates(survey, tests)
    if proposed is not None:
        candidates.add(survey.cube.points(proposed))
    if not candidates.kept.any():
        raise contradiction(candidates.constraints, candidates.log_likelihood, 1, ADVICE)
    regions = Regions(candidates)
    if prove:
        regions.complete()
    else:
        regions.obstacle = "none was asked for"
        regions.trace()
    names = list(survey.model.parameters)
    columns = range(len(names)) if target is None else columns_of(target, survey)
    if columns or target is None:
        ends, tolerance = regions.ends(parameters)[..., columns], regions.tolerance
        pieces = regions.widened(regions.extents(), tolerance)[..., columns]
    else:
        ends, pieces, tolerance = _of_function(regions, target)
    entries = np.arange(ends.shape[2])
    lowest, highest = pieces[:, 0].argmin(axis=0), pieces[:, 1].argmax(axis=0)
    places = np.append(ends[lowest, 0, entries], ends[highest, 1, entries])
    on_edge = np.any(list(survey.cube.edges(candidates.points[places]).values()), axis=0)
    return TargetLimits(
        pieces[lowest, 0, entries],
        pieces[highest, 1, entries],
        candidates.evaluation.nodes[places[entries]],
        candidates.evaluation.nodes[places[len(entries) :]],
        on_edge[entries],
        on_edge[len(entries) :],
        pieces=pieces,
        regions=regions.records(),
        record=regions.record(tolerance),
        survey=candidates.survey,
    )


def _of_function(regions: Regions, target: lf.Target) -> tuple[Any, Array, float]:
    candidates = regions.candidates

    def means(_: Array, evaluation: lf.Evaluation) -> Array:
        return target.moments(evaluation).mean.reshape(len(evaluation.nodes), -1)

    def grow() -> None:
        if regions.cube.dim:
            ends = regions.ends(means)
            regions.stretch(means, ends, ~np.isin(ends, climbed))
            climbed.extend(ends.ravel().tolist())

    def pieces(tolerance: float) -> Array:
        found = regions.values(means, ends := regions.ends(means))
        rounding = regions.rounding(means, np.unique(ends))
        return np.asarray(
            found + SIGNS * (max(tolerance, SHORTFALL) * np.diff(found, axis=1) + rounding)
        )

    def within(tolerance: float, **budget: Any) -> Any:
        found, proof = pieces(tolerance), candidates.survey.proof
        claim = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        return proof.target_within(candidates.log_level, part, *claim, **budget)

    climbed: list[int] = []
    part = regions.provable_part(target)
    if not (tolerance := regions.prove(within, grow)):
        grow()
    return regions.ends(means), pieces(tolerance), tolerance
