"""Solve on the candidates, add the worst points for that answer, and repeat until none is worse."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.box.conforming import conforming_node
from leastfav_conformity.box.regions import SHORTFALL, Regions
from leastfav_conformity.guarantees import guarantee
from leastfav_conformity.problem import Claim, NodeProblem, Settings, TargetTable, columns_of
from leastfav_conformity.refutation import require_plausible
from leastfav_conformity.results import ConformityEstimate
from leastfav_conformity.solver.cuts import Indices

_MAX_ROUNDS = 200
_PATIENCE = 4


class Exchange:
    """The minimax problem on a continuous set."""

    def __init__(
        self, survey: toolkit.Survey, indices: Sequence[lf.ConformityIndex], settings: Settings
    ) -> None:
        self.candidates = candidates = Candidates(survey, indices)
        self.regions, self.settings = Regions(candidates), settings
        self.rounds, self.change, self.is_settled = 0, 0.0, True
        self.chosen: dict[str, Any] = {}
        """The ``value`` or ``node`` to certify, where that is not the minimax estimate."""
        self.problem = self._pose()
        if not candidates.kept.any():
            self.problem.region  # noqa: B018 - it raises the contradiction
        if has_level := any(c.confidence is not None for c in candidates.constraints):
            require_plausible(survey)
        self.regions.complete()
        if has_level and candidates.survey.best > survey.best:
            require_plausible(candidates.survey)

    def certified(self, value: Array | None = None) -> tuple[float, float]:
        """The risk over the whole set, and the tolerance of its proof or 0.

        It is that of ``value``, by default the minimax estimate, unless the tests reject that.
        """
        self.chosen = {} if value is None else {"value": value}
        self.problem = self._pose()
        self._converge(confirm=False)
        self._choose()
        checked, found = self.problem, self._certify()
        if not self.chosen and self.problem is not checked and self._choose():
            return self._certify()
        return found

    def solve(self) -> ConformityEstimate:
        risk, tolerance = self.certified()
        result = self._result(risk, tolerance)
        if not self.is_settled:
            setting = "max_iterations" if self.rounds < _MAX_ROUNDS else "tol"
            raise lf.ConvergenceError(
                f"The search was still finding worse points after {self.rounds} rounds; the last "
                f"changed the risk by {self.change:.1g} of itself. Raise {setting}, or use this "
                "error's result.",
                result,
            )
        return self.problem.verified(result)

    def _choose(self) -> bool:
        """Replace an estimate that the tests reject, and say whether that was needed."""
        center, scale = self.problem.claims[0].estimate, self.problem.risk
        for _ in range(3):  # the worst points for a choice can change it
            if (node := conforming_node(self.regions, center, scale, self.settings)) is None:
                break
            self.chosen = {"node": node}
            self.problem = self._pose()
            expected = self.problem.risk
            self._converge(confirm=False)
            if self.problem.risk < 1.02 * expected:
                break
        return "node" in self.chosen

    def _pose(self) -> NodeProblem:
        candidates = self.candidates
        table = TargetTable(self.settings.target, candidates.evaluation, candidates.kept)
        return NodeProblem(table, candidates.constraints, self.settings, **self.chosen)

    def _converge(self, *, confirm: bool) -> None:
        """Climbing does the work where all is smooth. Scattering checks it, or takes over."""
        candidates = self.candidates
        tol = max(self.settings.tol, 0.02 * candidates.survey.is_blurred)
        patience = 1 if candidates.is_smooth else _PATIENCE
        climbing, change = not confirm, 1.0
        first, limit = self.rounds, min(_MAX_ROUNDS, self.settings.max_iterations)
        owed = patience if candidates.cube.dim else 0  # rounds of scattering that must find nothing
        while owed and self.rounds < limit:
            self.rounds += 1
            if climbing:
                _climb(candidates, self.problem, afresh=change > 0.01)
            else:
                atoms = [candidates.extremes(), *(c.worst.atoms for c in self.problem.claims)]
                each = (4 if patience == 1 else 16) * candidates.cube.dim
                candidates.scatter(np.unique(np.concatenate(atoms)), each)
            enlarged = self._pose()
            self.change = change = _change(self.problem, enlarged)
            settled = change <= tol * (2 if patience == 1 else 10)
            if climbing:
                climbing = not settled and (candidates.is_smooth or self.rounds - first < 3)
                owed = owed if confirm or climbing else 0
            elif settled:
                owed -= 1
            else:
                climbing, owed, patience = candidates.is_smooth, _PATIENCE, _PATIENCE
            if (
                owed or not settled
            ):  # the last round only confirms the answer that it failed to beat
                self.problem = enlarged
        self.is_settled = not owed

    def _certify(self) -> tuple[float, float]:
        """The risk over the whole set, and the tolerance of its proof, or 0."""
        candidates, regions, target = self.candidates, self.regions, self.settings.target
        part, columns = regions.provable_part(target), columns_of(target, candidates.survey)
        rounding, names = 0.0, candidates.survey.model.parameters
        shortfall = 2 * SHORTFALL * bool(candidates.tests().indices)

        def risk(tolerance: float, number: int = 0) -> float:
            found, share = self.problem.claims[number].worst.bound, max(tolerance, shortfall)
            return max(found, (math.sqrt(found) * (1 + share) + rounding * (number == 0)) ** 2)

        def near(tolerance: float, number: int = 0, **budget: Any) -> Any:
            axis, estimate, worst = self.problem.claims[number]
            own = part if axis is None else toolkit.Part.of(names[axis], "target")
            return candidates.survey.proof.target_near(
                candidates.log_level,
                own,
                estimate,
                risk(tolerance, number),
                price=worst.price,
                **budget,
            )

        def all_near(tolerance: float, **budget: Any) -> Any:
            """Under a mixture, no limits stand for the parameters' own claims."""
            count = 1 if candidates.is_pointwise else len(self.problem.claims)
            verdicts = (near(tolerance, number, **budget) for number in range(count))
            return next(
                (verdict for verdict in verdicts if not verdict.proved), toolkit.ProofOutcome(True)
            )

        def grow() -> None:
            if len(candidates.points) > size:
                self.problem = self._pose()
                self._converge(confirm=False)

        if part is not None:
            places = np.union1d(self.problem.claims[0].worst.atoms, candidates.extremes())
            steps = regions.rounding(lambda _, at: target.moments(at).mean, places)
            rounding = float(np.linalg.norm(steps))
        size, corner = len(candidates.points), np.inf
        if columns and regions.tolerance:  # then the regions' corners may be proof enough
            extents = regions.widened(regions.extents(), regions.tolerance)[..., columns]
            gaps = np.abs(extents - self.problem.claims[0].estimate).max(axis=1)
            corner = float(np.square(gaps).sum(axis=1).max()) * (1 + 1e-14)
            if corner <= risk(3 * regions.tolerance):
                return max(corner, self.problem.risk), regions.tolerance
        if tolerance := regions.prove(all_near, grow):
            return max(min(risk(tolerance), corner), self.problem.risk), tolerance
        if not candidates.is_pointwise:
            regions.explore()
            grow()
        self._converge(confirm=True)
        if regions.are_stale:
            regions.trace()
        return risk(0), 0.0

    def _result(self, risk: float, tolerance: float) -> ConformityEstimate:
        candidates, regions, problem = self.candidates, self.regions, self.problem
        cube, order = candidates.cube, np.argsort(candidates.cube.order)
        record = regions.record(tolerance, rounds=self.rounds, last_change=self.change)
        promise = guarantee(risk, problem.constraints, cube.uncertainty, proved=record.proved)
        edges = cube.edges(cube.points(problem.evaluation.nodes[problem.saddle.prior.atoms]))
        result = problem.result(cube.box.parameters, promise, edges)
        table, found = result.parameters, regions.records()
        lowest = np.min([region.lower for region in found], axis=0)
        highest = np.max([region.upper for region in found], axis=0)
        errors = (
            table.worst_error * (1 + tolerance)
            + cube.spacing(table.estimate[None, cube.order])[0, order]
        )
        if candidates.is_pointwise:
            errors = np.maximum(table.estimate - lowest, highest - table.estimate)
            table = attrs.evolve(table, lowest=lowest, highest=highest)
        is_tested = any(isinstance(c, lf.Support) for c in candidates.constraints)
        return attrs.evolve(
            result,
            risk=risk,
            parameters=attrs.evolve(table, worst_error=np.maximum(errors, table.worst_error)),
            search=record,
            is_center="node" not in self.chosen,
            regions=found if is_tested else (),
        )


def _change(problem: NodeProblem, enlarged: NodeProblem) -> float:
    """The largest relative change that the new points make to any claim's worst case."""
    box = np.ptp(problem.evaluation.nodes, axis=0)
    changes = []
    for axis, estimate, worst in problem.claims:
        bound = enlarged.audit(axis, estimate).worst.bound
        floor = problem.saddle.resolution if axis is None else 1e-13 * box[axis] ** 2
        changes.append(max(abs(bound - worst.bound) - floor, 0) / (max(bound, worst.bound) or 1))
    return float(max(changes))


def _climb(candidates: Candidates, problem: NodeProblem, *, afresh: bool) -> None:
    """Seek each claim's worst points. Pointwise, a parameter's are the ends already reached."""
    claims = problem.claims[: 1 if candidates.is_pointwise else None]
    if not (claims := [claim for claim in claims if claim.worst.bound > 0]):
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
    candidates.push(gain, np.vstack(starts), prices[owners] if prices.any() else None)


def _leaders(candidates: Candidates, problem: NodeProblem, claim: Claim, afresh: bool) -> Array:
    """The nearly worst candidates for one claim, no two of them close together.

    Once the answer has nearly stopped moving, so have they, and earlier summits are enough.
    """
    usable = problem.table.needed.copy()
    if not afresh:
        usable &= candidates.is_summit[: len(usable)]
        usable[claim.worst.atoms] = problem.table.needed[claim.worst.atoms]
    kept = usable.nonzero()[0]
    scores = problem.table.loss(claim.axis, claim.estimate, kept)
    scores = scores - claim.worst.price * candidates.shortfall(candidates.log_likelihood[kept])
    ranked = np.argsort(-scores)[: max(1, int((scores > 0.6 * scores.max()).sum()))]
    points = candidates.points[kept[ranked]]
    scaled = points / np.maximum(np.ptp(points, axis=0), 1e-12)
    leaders: list[int] = []
    far = np.ones(len(points), dtype=bool)
    while far.any() and len(leaders) < 2 + candidates.cube.dim * (claim.axis is None) * 2:
        leaders.append(int(far.argmax()))
        far &= np.abs(scaled - scaled[leaders[-1]]).max(axis=1) > 0.3
    return np.unique(np.vstack([candidates.points[claim.worst.atoms], points[leaders]]), axis=0)
