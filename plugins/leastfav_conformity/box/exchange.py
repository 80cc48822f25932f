"""Solve on the candidates, add the worst points for that answer, and repeat until none is worse."""

from collections.abc import Sequence

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.box.likelihood_on_box import LikelihoodOnBox
from leastfav_conformity.guarantees import guarantee
from leastfav_conformity.problem import Accuracy, Claim, Problem, TargetTable
from leastfav_conformity.results import ConformityEstimate, SearchRecord
from leastfav_conformity.solver.cuts import Indices

_MAX_ROUNDS = 200
_PATIENCE = 4


def solve(
    likelihood: LikelihoodOnBox,
    indices: Sequence[lf.ConformityIndex],
    target: lf.Target,
    accuracy: Accuracy,
    sample: toolkit.Labels,
) -> ConformityEstimate:
    candidates, box = Candidates(likelihood, indices), likelihood.survey.cube.box
    candidates.reach_out()

    def pose() -> Problem:
        table = TargetTable(target, candidates.evaluation, candidates.kept)
        return Problem(
            table, candidates.constraints, accuracy, "Check the model, or widen the box."
        )

    # Climbing does the work where all is smooth. Scattering then checks it, and takes over if not.
    problem, change, rounds = pose(), 1.0, 0
    climbing, patience = True, 1 if candidates.is_smooth else _PATIENCE
    owed = (
        patience if candidates.cube.dim else 0
    )  # rounds of scattering that must still find nothing
    while owed and rounds < min(_MAX_ROUNDS, accuracy.max_iterations):
        rounds += 1
        if climbing:
            _climb(candidates, problem, afresh=change > 0.01)
        else:
            atoms = [candidates.extremes(), *(claim.worst.atoms for claim in problem.claims)]
            candidates.scatter(
                np.unique(np.concatenate(atoms)), (4 if patience == 1 else 16) * candidates.cube.dim
            )
        enlarged = pose()
        change = _change(problem, enlarged)
        settled = change <= accuracy.tol * (2 if patience == 1 else 10)
        if climbing:
            climbing = not settled and (candidates.is_smooth or rounds < 3)
        elif settled:
            owed -= 1
        else:
            climbing, owed, patience = candidates.is_smooth, _PATIENCE, _PATIENCE
        if owed:  # the last round only confirms the answer that it failed to beat
            problem = enlarged

    record = SearchRecord(
        nodes=len(problem.evaluation.nodes),
        evaluations=candidates.cube.evaluations,
        rounds=rounds,
        last_change=change if rounds else 0.0,
    )
    promise = guarantee(problem.saddle.worst.bound, problem.constraints, box)
    result = attrs.evolve(problem.result(box.parameters, sample, promise), search=record)
    if owed:
        setting = "max_iterations" if rounds < _MAX_ROUNDS else "tol"
        raise lf.ConvergenceError(
            f"The search was still finding worse points after {rounds} rounds; the last changed "
            f"the risk by {change:.1g} of itself. Raise {setting}, or use this error's result.",
            result,
        )
    return problem.verified(result)


def _change(problem: Problem, enlarged: Problem) -> float:
    """The largest relative change that the new points make to any claim's worst case."""
    box = np.ptp(problem.evaluation.nodes, axis=0)
    changes = []
    for axis, estimate, worst in problem.claims:
        bound = enlarged.audit(axis, estimate).worst.bound
        floor = problem.saddle.resolution if axis is None else 1e-13 * box[axis] ** 2
        changes.append(max(abs(bound - worst.bound) - floor, 0) / (max(bound, worst.bound) or 1))
    return float(max(changes))


def _climb(candidates: Candidates, problem: Problem, *, afresh: bool) -> None:
    """Seek each claim's worst points. Pointwise, a parameter's are the ends already reached."""
    claims = [
        c for c in problem.claims[: 1 if candidates.is_pointwise else None] if c.worst.bound > 0
    ]
    if not claims:
        return
    starts = [_leaders(candidates, problem, claim, afresh) for claim in claims]
    owners = np.repeat(np.arange(len(claims)), [len(points) for points in starts])

    def gain(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
        gains = np.empty(len(points))
        for number, (axis, estimate, worst) in enumerate(claims):
            if (mine := owners[climbers] == number).any():
                table = TargetTable(problem.table.target, evaluation, mine)
                gains[mine] = table.loss(axis, estimate, mine.nonzero()[0]) / worst.bound
        return gains

    prices = np.array([claim.worst.price / claim.worst.bound for claim in claims])
    candidates.push(gain, np.vstack(starts), prices[owners])


def _leaders(candidates: Candidates, problem: Problem, claim: Claim, afresh: bool) -> Array:
    """The nearly worst points of the candidates for one claim, no two of them close together.

    Once the answer has nearly stopped moving, so have they, and earlier summits are enough.
    """
    kept = candidates.kept.nonzero()[0]
    if not afresh:
        kept = np.intersect1d(kept, [*candidates.summits, *claim.worst.atoms])
    scores = problem.table.loss(claim.axis, claim.estimate, kept)
    scores = scores - candidates.surcharge(claim.worst.price, candidates.log_likelihood[kept])
    ranked = np.argsort(-scores)[: max(1, int((scores > 0.6 * scores.max()).sum()))]
    points = candidates.points[kept[ranked]]
    scaled = points / np.maximum(np.ptp(points, axis=0), 1e-12)
    leaders: list[int] = []
    far = np.ones(len(points), dtype=bool)
    while far.any() and len(leaders) < 2 + candidates.cube.dim * (claim.axis is None) * 2:
        leaders.append(int(far.argmax()))
        far &= np.abs(scaled - scaled[leaders[-1]]).max(axis=1) > 0.3
    return np.unique(np.vstack([candidates.points[claim.worst.atoms], points[leaders]]), axis=0)
