"""One sample's intervals: calibrated profile limits, which a proof or a search then completes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity.box.limits import TargetLimits, limits
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.intervals.laws.inversion import ProfileTest
from leastfav_conformity.intervals.profiling.entries import Entries, TargetProfiles
from leastfav_conformity.intervals.profiling.maximum import Maximum, of_survey
from leastfav_conformity.problem import columns_of
from leastfav_conformity.results import KeptRegion, SearchRecord

_SIGNS = np.array([[-1.0], [1.0]])
# The shares of an interval's width that a proof may add to each end, and the boxes allowed each.
_TOLERANCES = {2e-4: 1000.0, 1e-2: np.inf}
_MAX_MISSES = 40


class Intervals(NamedTuple):
    """Flat over the target's entries. Each (2, size) array has the lower and the upper limits."""

    best: lf.Evaluation
    value: Array
    ends: Array
    on_edge: Mask
    errors: Array
    methods: tuple[str, ...]
    pieces: Array | None
    """(regions, 2, size), if there are several regions."""
    regions: tuple[KeptRegion, ...]
    search: SearchRecord | None


@attrs.frozen(eq=False, slots=False)
class Analysis:
    """The limits of a target: some of the parameters, at ``columns``, or anything else."""

    test: ProfileTest
    target: lf.Target
    order: Sequence[int]
    """Of the parameters in a region's record."""

    @property
    def maximum(self) -> Maximum:
        return self.test.maximum

    @cached_property
    def best(self) -> lf.Evaluation:
        return self.maximum.evaluation.at(self.maximum.node[None])

    @cached_property
    def columns(self) -> list[int]:
        return list(columns_of(self.target, self.best) or ())

    @cached_property
    def profiles(self) -> TargetProfiles:
        return TargetProfiles(Entries(self.target, self.best), self.maximum)

    @cached_property
    def methods(self) -> tuple[str, ...]:
        if not self.columns:
            return (self.test.target_method(self.profiles),)
        axes = map(self.maximum.coordinates.axis, self.columns)
        return tuple("fixed" if axis is None else self.test.methods[axis] for axis in axes)

    @cached_property
    def cutoffs(self) -> tuple[Array, Array]:
        """Those of every parameter (2, m), and those of the target (2, size)."""
        space = self.maximum.coordinates
        axes = [axis for axis in map(space.axis, self.columns) if axis is not None]
        own = np.zeros((2, len(space.free)))
        own[:, space.free] = self.test.parameter_cutoffs(np.array(axes, dtype=int))
        if self.columns:
            return own, own[:, self.columns]
        return own, self.test.target_cutoffs(self.profiles, self.methods[0])

    def level(self, cutoff: float) -> float:
        return self.maximum.log_likelihood - cutoff / 2

    def intervals(self) -> Intervals:
        survey, maximum = self.maximum.evaluation, self.maximum
        if not isinstance(survey, toolkit.Survey):
            record = SearchRecord(nodes=0, evaluations=0, proved=True)
            return self._finished(*self.target_limits(), record, self._only_region())
        is_regular = set(self.test.methods) == {"formula"}
        if (
            is_regular
            and survey.proof is not None
            and not (
                maximum.coordinates.contains and self._parameter_limits(self.cutoffs[0])[1].any()
            )
            and (tolerance := self._prove_parameters(self.cutoffs[0], 1))
        ):
            record = SearchRecord(
                nodes=len(maximum.points),
                evaluations=survey.cube.evaluations,
                proved=True,
                tolerance=tolerance,
            )
            if self.columns:
                return self._finished(
                    *self.target_limits(tolerance), record, self._only_region(tolerance)
                )
            return self._finished(*self._proved_target(record), self._only_region(tolerance))

        widest = max(self.cutoffs[1].max(), self.test.cutoff)
        tests = [Likelihood(log_level=self.level(widest), pointwise=True)]
        self.target_limits()
        known = maximum.points[maximum.ratios <= widest]
        proposed = maximum.coordinates.nodes(known[[*known.argmin(axis=0), *known.argmax(axis=0)]])
        found = limits(survey, tests, proposed=proposed)
        peaks = np.array([region.best[np.argsort(self._set_order)] for region in found.regions])
        if found.survey.best > maximum.log_likelihood + 1e-3 or len(peaks) > 1 + len(
            maximum.rivals
        ):
            better = of_survey(found.survey, peaks)
            if better.log_likelihood > maximum.log_likelihood + 1e-4 or len(better.rivals) > len(
                maximum.rivals
            ):
                return attrs.evolve(self, test=attrs.evolve(self.test, maximum=better)).intervals()
        maximum.add_nodes(survey.at(np.vstack([peaks, found.lower_nodes, found.upper_nodes])))
        ends, on_edge, record = self._proved_target(found.record)
        return self._finished(ends, on_edge, record, found.regions, self._pieces(found, tests))

    @property
    def _set_order(self) -> list[int]:
        """The model's column of each parameter of the set that was searched."""
        return [int(column) for column in np.argsort(self.maximum.evaluation.cube.order)]  # type: ignore[attr-defined]

    def _parameter_limits(self, cutoffs: Array, tolerance: float = 0.0) -> tuple[Array, Mask]:
        """(2, m) each, in the parameters' own units."""
        space = self.maximum.coordinates
        found = self.test.parameter_limits(cutoffs[:, space.free])
        ends, on_edge = found.values.reshape(2, -1), np.zeros(cutoffs.shape, dtype=bool)
        on_edge[:, space.free] = found.on_edge.reshape(2, -1) & np.isfinite(ends)
        if tolerance:
            pads = _SIGNS * tolerance * (ends[1] - ends[0])
            if (scale := self.maximum.scale_axis) is not None and self.test.methods[
                scale
            ] == "formula":
                pads[:, scale] = 0
            ends = space.clip(ends + pads)
        nodes = space.nodes(ends)
        # An interval is never shorter than the spacing of floats.
        tight = space.free & (nodes[1] - nodes[0] < 64 * np.spacing(np.abs(nodes).max(axis=0)))
        nodes[:, tight] = np.nextafter(nodes, _SIGNS * np.inf).clip(space.low, space.high)[:, tight]
        return nodes, on_edge

    def target_limits(self, tolerance: float = 0.0) -> tuple[Array, Mask]:
        if self.columns:
            ends, on_edge = self._parameter_limits(self.cutoffs[0], tolerance)
            return ends[:, self.columns], on_edge[:, self.columns]
        if self.methods == ("exact",):
            reach = self.profiles.linear_errors * self.maximum.root(self.test.cutoff)
            return self.profiles.entries.at_best.mean.ravel() + _SIGNS * reach, np.zeros(
                (2, len(reach)), dtype=bool
            )
        ends, points, where, walled = self.profiles.limits(self.cutoffs[1])
        return ends, walled | self.test.pressed(points)[where]

    def _prove_parameters(self, cutoffs: Array, misses: int, claimed: Any = slice(None)) -> float:
        """The tolerance within which each limit is proved at its own cutoff, or else 0."""
        scale, space = self.maximum.scale_axis, self.maximum.coordinates
        wanted = np.zeros(cutoffs.shape, dtype=bool)
        wanted[:, claimed] = True
        wanted &= space.free
        if scale is not None and self.test.methods[scale] == "formula":
            wanted[:, np.flatnonzero(space.free)[scale]] = False  # the proved maximum decides it

        def attempt(tolerance: float) -> Any:
            ends = self._parameter_limits(cutoffs, tolerance)[0]
            return self._within(
                ends, cutoffs, wanted, self.maximum.evaluation.proof.within, tolerance
            )  # type: ignore[attr-defined]

        return self._prove(attempt, misses)

    def _proved_target(self, record: SearchRecord) -> tuple[Array, Mask, SearchRecord]:
        """The target's limits, and the record of the regions' proof, carried on to them."""
        proof, tolerance = self.maximum.evaluation.proof, 0.0  # type: ignore[attr-defined]
        obstacle = record.obstacle or "its budget ran out"

        def widened(tolerance: float) -> tuple[Array, Mask]:
            ends, on_edge = self.target_limits(tolerance)
            pads = (
                0
                if self.columns
                else np.nan_to_num(_SIGNS * tolerance * (ends[1] - ends[0]), posinf=0, neginf=0)
            )
            return ends + pads, on_edge

        def attempt(tolerance: float) -> Any:
            def claim(level: float, lower: Array, upper: Array, boxes: float) -> Any:
                return proof.target_within(level, self.target.part, lower, upper, boxes=boxes)  # type: ignore[attr-defined]

            ends = widened(tolerance)[0]
            return self._within(ends, self.cutoffs[1], np.isfinite(ends), claim, tolerance)

        if record.proved and proof is not None:
            if self.columns:
                tolerance = self._prove_parameters(self.cutoffs[0], _MAX_MISSES, self.columns)
            elif isinstance(self.target, toolkit.Quantity):
                tolerance = self._prove(attempt, _MAX_MISSES)
            else:
                obstacle = "only the parameters' limits are, and not the target's"
        changes = {"proved": tolerance > 0, "obstacle": "" if tolerance else obstacle}
        return *widened(tolerance), attrs.evolve(record, tolerance=tolerance, **changes)

    def _within(
        self, ends: Array, cutoffs: Array, wanted: Mask, claim: Any, tolerance: float
    ) -> Any:
        """The first verdict that fails, if any. The lowest level goes first, as the proof asks."""
        for cutoff in np.unique(cutoffs[wanted])[::-1]:
            lower, upper = np.where(wanted & (cutoffs == cutoff), ends, _SIGNS * np.inf)
            verdict = claim(self.level(cutoff), lower, upper, boxes=_TOLERANCES[tolerance])
            if not verdict.proved:
                return verdict
        return None

    def _prove(self, attempt: Any, misses: int) -> float:
        """A node that breaks a claim joins the known points, from which the profiles go on."""
        for tolerance in _TOLERANCES:
            for _ in range(misses):
                if (verdict := attempt(tolerance)) is None:
                    return tolerance
                if verdict.node is None:
                    break
                self.maximum.add_nodes(self.maximum.evaluation.at(verdict.node[None]))
            else:
                break
        return 0.0

    def _only_region(self, tolerance: float = 0.0) -> tuple[KeptRegion, ...]:
        lower, upper = self._parameter_limits(self.cutoffs[0], tolerance)[0][:, self.order]
        best, height = self.maximum.node[self.order], self.maximum.log_likelihood
        return (KeptRegion(best=best, log_likelihood=height, lower=lower, upper=upper),)

    def _pieces(self, found: TargetLimits, tests: list[Any]) -> Array | None:
        """Each region's limits, or NaN where it does not reach an entry's own level."""
        if len(found.regions) < 2 or not isinstance(self.target, toolkit.Quantity):
            return None
        if not self.columns:
            found = limits(found.survey, tests, self.target)
        pieces = found.pieces[..., self.columns] if self.columns else found.pieces
        heights = np.array([region.log_likelihood for region in found.regions])
        reaches = heights[:, None] >= self.level(0) - self.cutoffs[1].max(axis=0) / 2
        return np.where(reaches[:, None], pieces, np.nan)

    def _finished(
        self,
        ends: Array,
        on_edge: Mask,
        record: SearchRecord,
        regions: tuple[KeptRegion, ...],
        pieces: Array | None = None,
    ) -> Intervals:
        maximum, space, methods = self.maximum, self.maximum.coordinates, self.methods
        if self.columns:
            value, errors = maximum.node.copy(), np.zeros(len(space.free))
            errors[space.free] = np.sqrt(np.diag(maximum.covariance)) * np.where(
                space.log, value[space.free], 1
            )
            if maximum.recession is not None:
                limit = np.where(maximum.recession > 0, space.upper, space.lower)
                value[space.free] = np.where(maximum.recession != 0, limit, maximum.point)
                errors[space.free] = np.where(maximum.recession != 0, np.inf, errors[space.free])
            value, errors = value[self.columns], errors[self.columns]
            methods = tuple(map(self.test.name_of, methods, map(space.axis, self.columns)))
        else:
            value = self.profiles.entries.at_best.mean.ravel()
            errors = (
                self.profiles.linear_errors
                if self.methods == ("exact",)
                else self.profiles.standard_errors()
            )
        if maximum.scale_axis is not None:  # the unbiased variance, as other programs use
            errors = errors * np.sqrt(maximum.count / max(maximum.count - space.dim + 1, 1))
        return Intervals(self.best, value, ends, on_edge, errors, methods, pieces, regions, record)
