"""The separate regions that pointwise tests keep: traced by climbs, and then proved complete."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.results import KeptRegion, SearchRecord
from leastfav_conformity.solver.cuts import Indices

Measure = Callable[[Array, lf.Evaluation], Array]
"""Some numbers (M, k), from points of the cube and the evaluation at them."""

MAX_REGIONS = 40
_REACH = 0.25  # a point this near to a region, in its widths, is taken to belong to it
SIGNS = np.array([[-1], [1]])
SHORTFALL = 2e-8
"""The share of a width by which a climb stops short of an edge, at most."""
_MAX_MISSES = 200
_LOOSE, _CHEAP = 1e-2, 500  # a tolerance that seldom fails, and the boxes to spend on a tighter one


class Regions:
    """Each region is known by its bounding box. Regions whose boxes overlap count as one."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, self.cube = candidates, candidates.cube
        self.boxes = np.empty((0, 2, self.at(self._coordinates, np.arange(1)).shape[1]))
        """(regions, 2, k): the lowest and highest coordinates that climbs have reached."""
        self.levels, self.tolerance = candidates.levels, 0.0
        """The share of each width within which the boxes are proved to hold all that is kept."""
        self.obstacle = candidates.survey.obstacle
        """Why there is no proof, or "" while there still may be one."""
        if candidates.log_level is None:
            self.obstacle = "only a level of the likelihood can be proved"

    @property
    def are_stale(self) -> bool:
        """Whether a better survey has moved the levels since the regions were traced."""
        return not np.allclose(self.levels, self.candidates.levels, rtol=0, atol=1e-6)

    def complete(self) -> None:
        """Trace the regions, and prove that none is missed; failing that, search thoroughly."""
        candidates = self.candidates

        def within(tolerance: float, **budget: Any) -> Any:
            lower, upper = self.widened(self.extents(), tolerance).swapaxes(0, 1)
            return candidates.survey.proof.within(candidates.log_level, lower, upper, **budget)

        while True:
            if candidates.is_pointwise:
                self.tolerance = self.prove(within, self.trace)
            draft = candidates.survey
            survey = toolkit.confirm_maximum(draft)
            self.obstacle = self.obstacle or survey.obstacle
            if survey.points.shape == draft.points.shape and survey.best == draft.best:
                candidates.survey = survey
                break
            candidates.adopt(survey)
        if self.obstacle:
            self.explore()
        self.trace()

    def explore(self) -> None:
        """Search thoroughly, and refuse to go on if new basins are still appearing."""
        candidates = self.candidates
        if (survey := toolkit.explore(candidates.survey)) is not candidates.survey:
            candidates.adopt(survey)
        if candidates.given and not survey.settled:
            raise lf.ConvergenceError(
                f"The likelihood has too many peaks to bound the error: after "
                f"{self.cube.evaluations:,} evaluations, the search was still finding new ones, "
                f"and there is no proof, as {self.obstacle}. Raise effort, narrow the ranges, or "
                "write the model in plain NumPy, which can be proved."
            )

    def prove(self, attempt: Callable[..., Any], grow: Callable[[], object]) -> float:
        """The tightest tolerance at which a claim is cheaply proved, or 0 if it is not proved.

        A point that breaks the claim joins the candidates, and ``grow`` enlarges the claim.
        """

        def holds(tolerance: float, **budget: Any) -> bool:
            for _ in range(_MAX_MISSES if tolerance >= _LOOSE else 5):
                verdict = attempt(tolerance, **budget)
                if verdict.proved or verdict.node is None:
                    break
                self.candidates.add(self.cube.points(verdict.node[None]))
                grow()
            if not (verdict.proved or budget):
                self.obstacle = verdict.reason or "its budget ran out"
            return bool(verdict.proved)

        if self.obstacle:
            return 0.0
        grow()
        if self.candidates.survey.is_blurred:
            return 5 * _LOOSE * holds(5 * _LOOSE)
        tight = 1e-7 if self.cube.dim < 2 else 1e-4
        if holds(tight, boxes=_CHEAP):
            return tight
        if not holds(_LOOSE, boxes=200 * _CHEAP):
            if not holds(5 * _LOOSE):
                return 0.0
            return _LOOSE if holds(_LOOSE, boxes=200 * _CHEAP) else 5 * _LOOSE
        cheap = max(_CHEAP, self.candidates.survey.proof.boxes // 8)
        tighter = takewhile(lambda tolerance: holds(tolerance, boxes=cheap), (1e-3, 1e-4))
        return min(tighter, default=_LOOSE)

    def trace(self) -> None:
        """Climb to both ends of each parameter's range, in every region."""
        candidates = self.candidates
        if self.are_stale:
            self.levels, self.boxes = candidates.levels, self.boxes[:0]
        can_follow = candidates.tests().indices or (candidates.kept.all() and not self.cube.is_box)
        if not (self.cube.dim and candidates.kept.any() and can_follow):
            return
        for remaining in reversed(range(12 if candidates.is_smooth else 3)):
            if remaining and len(seeds := self._seeds()):
                starts = np.broadcast_to(seeds[:, None, None], (len(seeds), *self.boxes.shape[1:]))
                ends = self.stretch(self._coordinates, starts, np.ones(starts.shape, dtype=bool))
                self.boxes = np.vstack([self.boxes, self.values(self._coordinates, ends)])
            else:
                ends = self.ends(self._coordinates)
                reached = self.values(self._coordinates, ends)
                boxes = self.boxes[self._distances(candidates.points[ends[:, 0, 0]]).argmin(axis=1)]
                beyond = (reached - boxes) * SIGNS > 1e-5 * np.diff(reached, axis=1)
                if not beyond.any():
                    return
                ends = self.stretch(self._coordinates, ends, beyond)
                self.boxes = self.values(self._coordinates, ends)
            self._merge()

    def members(self) -> list[Indices]:
        """The places of each region's kept candidates, best first, and the best region first."""
        candidates = self.candidates
        kept = candidates.kept.nonzero()[0]
        kept = kept[np.argsort(-candidates.log_likelihood[kept], kind="stable")]
        if len(self.boxes) < 2:
            return [kept]
        owners = self._distances(candidates.points[kept]).argmin(axis=1)
        return [kept[owners == owner] for owner in dict.fromkeys(owners.tolist())]

    def ends(self, measure: Measure) -> Indices:
        """(regions, 2, k): the candidates at which each number is lowest and highest."""
        tables = ((places, self.at(measure, places)) for places in self.members())
        return np.array([places[[v.argmin(axis=0), v.argmax(axis=0)]] for places, v in tables])

    def values(self, measure: Measure, ends: Indices) -> Array:
        """Each number at its own ``ends``."""
        places, rows = np.unique(ends, return_inverse=True)
        return np.asarray(
            self.at(measure, places)[rows.reshape(ends.shape), np.arange(ends.shape[2])]
        )

    def stretch(self, measure: Measure, ends: Indices, chosen: toolkit.Mask) -> Indices:
        """``ends``, after a climb from each ``chosen`` one."""
        candidates, (_, sides, entries) = self.candidates, chosen.nonzero()
        starts, before = ends[chosen], self.values(measure, ends)[chosen]
        near = self.members()[0]
        if len(self.boxes) < 2:  # the scale is that of one region, and not of the gaps
            gaps = candidates.points[near, None] - candidates.points[np.unique([near[0], *starts])]
            owners = np.square(gaps).sum(axis=2).argmin(axis=1)
            near = near[owners == owners[0]] if (owners == owners[0]).sum() > 8 else near
        spans = np.ptp(self.at(measure, near), axis=0)
        slopes = 4 * SIGNS[sides, 0] / np.where(spans > 0, spans, 1)[entries]

        def gain(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
            own = measure(points, evaluation)[np.arange(len(points)), entries[climbers]]
            return np.asarray((own - before[climbers]) * slopes[climbers])

        found, ends = candidates.push(gain, candidates.points[starts]), ends.copy()
        ends[chosen] = np.where(candidates.kept[found], found, starts)
        return ends

    def extents(self) -> Array:
        """(regions, 2, m): the lowest and highest kept value of each parameter."""
        return self.values(parameters, self.ends(parameters))

    def widened(self, extents: Array, tolerance: float) -> Array:
        """Extents of the parameters, with room for a proof's tolerance and for rounding."""
        box, order, tolerance = self.cube.box, self.cube.order, max(tolerance, SHORTFALL)
        pads = np.diff(extents, axis=1).repeat(2, axis=1) * tolerance
        lowest, highest = extents[..., (log := box.log_scaled[order])].swapaxes(0, 1)
        pads[:, 0, log] = lowest * (1 - (lowest / highest) ** tolerance)
        pads += self.cube.spacing(extents.reshape(-1, len(order))).reshape(pads.shape)
        return np.asarray((extents + SIGNS * pads).clip(box.lower[order], box.upper[order]))

    def rounding(self, measure: Measure, places: Indices) -> Array:
        """(k,): how much each number changes, near ``places``, between neighbouring floats."""
        cube, points = self.cube, self.candidates.points[places]
        nodes = cube.nodes(points)
        # A thousand floats away, the change stands clear of the numbers' own rounding.
        steps = 1000 * cube.spacing(nodes)[:, None] * np.eye(nodes.shape[1])
        changes = []
        for sign in -1, 1:
            moved = cube.points((nodes[:, None] + sign * steps).reshape(-1, nodes.shape[1]))
            own = points.repeat(nodes.shape[1], axis=0)
            moved = np.where((cube.log_likelihood(moved) > -np.inf)[:, None], moved, own)
            there = measure(moved, cube.at(moved)).reshape(*nodes.shape, -1)
            changes.append(np.abs(there - self.at(measure, places)[:, None]) / 1000)
        return np.asarray(np.maximum(*changes).sum(axis=1).max(axis=0))

    def provable_part(self, target: lf.Target) -> toolkit.Part | None:
        """The function that a proof about ``target`` would trace. No other target has a proof."""
        if isinstance(target, toolkit.Quantity):
            return target.part
        self.obstacle = self.obstacle or "only the parameters' limits are, and not the target's"
        return None

    def records(self) -> tuple[KeptRegion, ...]:
        """In the order of the set's parameters."""
        candidates, order = self.candidates, np.argsort(self.cube.order)
        best = [places[0] for places in self.members()]
        nodes, heights = candidates.evaluation.nodes[best], candidates.log_likelihood[best]
        extents = self.widened(self.extents(), self.tolerance)
        return tuple(
            KeptRegion(best=node[order], log_likelihood=height, lower=low[order], upper=high[order])
            for node, height, (low, high) in zip(nodes, heights.tolist(), extents, strict=True)
        )

    def record(self, tolerance: float, **rounds: Any) -> SearchRecord:
        """For an answer that was proved within ``tolerance``, or at 0 was not."""
        candidates, doubt = self.candidates, self.obstacle
        if not doubt and not all(getattr(i, "declared", False) for i in candidates.indices):
            doubt = "the index does not declare itself a level of the likelihood"
        return SearchRecord(
            nodes=len(candidates.points),
            evaluations=self.cube.evaluations,
            proved=not doubt,
            tolerance=max(tolerance, self.tolerance),
            obstacle=doubt,
            **rounds,
        )

    def at(self, measure: Measure, places: Indices) -> Array:
        points = self.candidates.points[places]
        return measure(points, self.cube.at(points, self.candidates.log_likelihood[places]))

    def _coordinates(self, points: Array, evaluation: lf.Evaluation) -> Array:
        """The cube's, and then any parameters that follow from them."""
        if self.cube.ties is None:
            return points
        return np.hstack([points, evaluation.nodes[:, self.cube.ties[0][self.cube.order]]])

    def _seeds(self) -> Indices:
        """Kept peaks that lie in no region yet; failing those, a few other such points."""
        candidates, room = self.candidates, MAX_REGIONS - len(self.boxes)
        loose: Indices = np.concatenate(self.members())
        distances = self._distances(candidates.points[loose]).min(axis=1, initial=np.inf)
        loose = loose[distances > _REACH]
        if room <= 0 or not len(loose):
            return np.empty(0, dtype=np.intp)
        points, peaks = candidates.points[loose], candidates.survey.peaks.points
        _, firsts = np.unique(points, axis=0, return_index=True)
        firsts = np.sort(firsts[(points[firsts, None] == peaks).all(axis=2).any(axis=1)])
        if len(firsts):
            return np.asarray(loose[firsts[:room]])
        seeds: Indices = loose[np.unique([0, distances[distances > _REACH].argmax()])]
        if candidates.log_level is None:
            return seeds
        # A region is reported by its best point.
        axes = candidates.survey.peaks.axes[0]
        tops = toolkit.climb(
            self.cube.log_likelihood, candidates.points[seeds], axes=axes, tol=1e-6
        )
        is_new = self._distances(tops.points).min(axis=1, initial=np.inf) > _REACH
        return np.where(is_new, candidates.add(tops.points), seeds)

    def _distances(self, points: Array) -> Array:
        """(points, regions): how far outside each box, in its widths."""
        low, high = self.boxes[..., : self.cube.dim].swapaxes(0, 1)
        outside = np.maximum(low - points[:, None], points[:, None] - high)
        return np.asarray((outside / (high - low + 1e-15)).max(axis=2))

    def _merge(self) -> None:
        while True:
            low, high = self.boxes.swapaxes(0, 1)
            pads = 1e-3 * (high - low) + 1e-15
            reaches = ((low - pads)[:, None] <= high + pads).all(axis=2)
            if not len(pairs := np.argwhere(np.triu(reaches & reaches.T, 1))):
                return
            pair = pairs[0]
            self.boxes[pair[0]] = low[pair].min(axis=0), high[pair].max(axis=0)
            self.boxes = np.delete(self.boxes, pair[1], axis=0)


def parameters(_: Array, evaluation: lf.Evaluation) -> Array:
    """The `Measure` that gives the parameters, in the model's order."""
    return evaluation.nodes
