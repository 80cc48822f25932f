"""One sample's intervals: calibrated profile limits, which a proof or a search then completes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity.box.limits import TargetLimits, limits
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.intervals.claims import SIDES, prove
from leastfav_conformity.intervals.laws.formulas import degrees_of_freedom
from leastfav_conformity.intervals.laws.inversion import ProfileTest
from leastfav_conformity.intervals.profiling.entries import Entries
from leastfav_conformity.intervals.profiling.maximum import Maximum, of_survey
from leastfav_conformity.intervals.profiling.objectives import Concave
from leastfav_conformity.intervals.profiling.targets import TargetProfiles
from leastfav_conformity.problem import columns_of
from leastfav_conformity.results import KeptRegion, SearchRecord

_MAX_MISSES = 40


class Intervals(NamedTuple):
    """Flat over the target's entries. Each (2, size) array has the lower and the upper limits."""

    best: lf.Evaluation
    value: Array
    ends: Array
    on_edge: Mask
    errors: Array
    methods: tuple[str, ...]
    pieces: Array | None = None
    """(regions, 2, size), if there are several regions."""
    regions: tuple[KeptRegion, ...] = ()
    search: SearchRecord | None = None
    tests: Sequence[lf.Constraint] = ()
    """The joint tests that the values pass, beside or in place of the profile's."""


@attrs.frozen(eq=False, slots=False)
class Analysis:
    """The limits of a target: some of the parameters, at ``columns``, or anything else."""

    test: ProfileTest
    target: lf.Target
    order: list[int]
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
        profiles = TargetProfiles(Entries(self.target, self.best), self.maximum.center)
        if (
            isinstance(self.maximum.objective, Concave)
            and not self.columns
            and {*self.test.methods} != {"formula"}
        ):
            profiles.seed(self.test.cutoff)
        return profiles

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
            if not self.columns and self.profiles.may_bend:
                self.profiles.scatter(self.test.cutoff)
                count, obstacle = len(maximum.points), "the target was only traced"
                record = SearchRecord(nodes=count, evaluations=count, obstacle=obstacle)
            return self._finished(*self.target_limits(), record, self._only_region(0))
        if tolerance := self._prove_if_regular(survey):
            work = len(maximum.points), survey.cube.evaluations
            record = SearchRecord(
                nodes=work[0], evaluations=work[1], proved=True, tolerance=tolerance
            )
            regions = self._only_region(tolerance)
            if self.columns:
                return self._finished(*self.target_limits(tolerance), record, regions)
            return self._finished(*self._proved_target(survey, record), regions)

        self._follow_edges(survey, [self.test.cutoff])
        widest = max(self.cutoffs[1].max(), self.test.cutoff)
        self._follow_edges(survey, {*self.cutoffs[1].ravel()} - {self.test.cutoff, widest})
        tests = [Likelihood(log_level=self.level(widest), pointwise=True)]
        self._parameter_limits(0)
        known = maximum.points[maximum.ratios <= widest]
        extremes = known[[0, *known.argmin(axis=0), *known.argmax(axis=0)]]
        found = limits(survey, tests, proposed=maximum.coordinates.nodes(extremes))
        peaks = np.array([region.best for region in found.regions])[:, survey.cube.order]
        is_higher = found.survey.best > maximum.log_likelihood + 1e-3
        if is_higher or (len(peaks) > 1 and not len(maximum.rivals)):
            # The law was chosen, or the cutoffs were found, for the wrong shape of likelihood.
            better = of_survey(found.survey, peaks)
            if len(better.rivals) > len(maximum.rivals) or better.log_likelihood > self.level(
                -2e-4
            ):
                return attrs.evolve(self, test=attrs.evolve(self.test, maximum=better)).intervals()
        maximum.add_nodes(survey.at(np.vstack([peaks, found.lower_nodes, found.upper_nodes])))
        proved = self._proved_target(found.survey, found.record)
        return self._finished(*proved, found.regions, self._pieces(found, tests))

    def target_limits(self, tolerance: float = 0.0) -> tuple[Array, Mask]:
        """(2, size) each: the limits, widened by ``tolerance``, and which the set decides."""
        if self.columns:
            ends, on_edge = self._parameter_limits(tolerance)
            return ends[:, self.columns], on_edge[:, self.columns]
        if self.methods == ("exact",):
            reach = SIDES * self._target_errors * self.maximum.root(self.test.cutoff)
            return self.profiles.entries.at_best.mean.ravel() + reach, np.zeros(reach.shape, bool)
        ends, points, where, cornered = self.profiles.limits(self.cutoffs[1])
        widths = ends[1] - ends[0]
        if tolerance:  # the width says little about the near end of a very lopsided interval
            local = 16 * self.profiles.errors_at(points[where.ravel()]).reshape(ends.shape)
            widths = np.where(local > 0, np.minimum(widths, local), widths)
        pads = np.nan_to_num(tolerance * widths, posinf=0)
        return ends + SIDES * pads, (cornered | self.test.pressed(points)[where]) & np.isfinite(
            ends
        )

    def _parameter_limits(self, tolerance: float) -> tuple[Array, Mask]:
        space = self.maximum.coordinates
        found = self.test.parameter_limits(self.cutoffs[0][:, space.free])
        ends, on_edge = found.values.reshape(2, -1), np.zeros((2, len(space.free)), dtype=bool)
        on_edge[:, space.free] = found.on_edge.reshape(2, -1) & np.isfinite(ends)
        if tolerance:
            ends = space.clip(ends + SIDES * tolerance * (ends[1] - ends[0]))
        nodes = space.nodes(ends)
        # An interval is never shorter than the spacing of floats.
        tight = space.free & (nodes[1] - nodes[0] < 64 * np.spacing(np.abs(nodes).max(axis=0)))
        nodes[:, tight] = np.nextafter(nodes, SIDES * np.inf).clip(space.low, space.high)[:, tight]
        return nodes, on_edge

    @cached_property
    def _target_errors(self) -> Array:
        exact = self.profiles.linear_errors if self.methods == ("exact",) else None
        return self.profiles.standard_errors() if exact is None else exact

    def _follow_edges(self, survey: toolkit.Survey, cutoffs: Iterable[float]) -> None:
        """A profile can stall on a slanted edge of the set, along which a search still climbs."""
        for cutoff in sorted(cutoffs) if self.maximum.coordinates.contains else ():
            test = Likelihood(log_level=self.level(cutoff), pointwise=True)
            found = limits(survey, [test], prove=False)
            self.maximum.add_nodes(survey.at(np.vstack([found.lower_nodes, found.upper_nodes])))

    def _prove_if_regular(self, survey: toolkit.Survey) -> float:
        """The local limits of a regular problem are usually all there is, which saves a search."""
        if survey.proof is None or set(self.test.methods) != {"formula"}:
            return 0.0
        if self.maximum.coordinates.contains and self._parameter_limits(0)[1].any():
            return 0.0
        return self._prove_parameters(survey, range(len(self.maximum.node)), 0)

    def _prove_parameters(
        self, survey: toolkit.Survey, columns: Sequence[int], misses: int
    ) -> float:
        free, scale = self.maximum.coordinates.free, self.maximum.scale_axis
        claimed = free & np.isin(np.arange(len(free)), columns)
        if scale is not None and self.test.methods[scale] == "formula":
            claimed[np.flatnonzero(free)[scale]] = False  # the proved maximum decides its limits
        cutoffs = np.where(claimed, self.cutoffs[0], np.nan)
        return prove(
            self.maximum,
            survey.proof.within,
            lambda tolerance: self._parameter_limits(tolerance)[0],
            cutoffs,
            misses,
        )

    def _proved_target(
        self, survey: toolkit.Survey, record: SearchRecord
    ) -> tuple[Array, Mask, SearchRecord]:
        """The target's limits, and the ``record`` of the regions' proof, carried on to them."""
        tolerance, obstacle, target = (
            0.0,
            record.obstacle or "the proof's budget ran out",
            self.target,
        )
        if record.proved and self.columns:
            tolerance = self._prove_parameters(survey, self.columns, _MAX_MISSES)
        elif record.proved and isinstance(target, toolkit.Quantity):

            def within(level: float, *ends: Array, boxes: float) -> Any:
                return survey.proof.target_within(level, target.part, *ends, boxes=boxes)

            tolerance = prove(
                self.maximum,
                within,
                lambda tolerance: self.target_limits(tolerance)[0],
                self.cutoffs[1],
                _MAX_MISSES,
            )
        elif record.proved:
            obstacle = "only the parameters' limits are, and not the target's"
        obstacle = "" if tolerance else obstacle
        record = attrs.evolve(record, proved=not obstacle, tolerance=tolerance, obstacle=obstacle)
        return *self.target_limits(tolerance), record

    def _only_region(self, tolerance: float) -> tuple[KeptRegion, ...]:
        lower, upper = self._parameter_limits(tolerance)[0][:, self.order]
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

    def _parameter_values(self) -> tuple[Array, Array]:
        """The best fit and its standard errors, both infinite where the data are separated."""
        maximum, space = self.maximum, self.maximum.coordinates
        point, deviations = maximum.point, np.sqrt(np.diag(maximum.covariance))
        if (way := maximum.recession) is not None:
            point = np.where(way == 0, point, np.where(way > 0, space.upper, space.lower))
            deviations = np.where(way == 0, deviations, np.inf)
        errors = np.zeros(len(space.free))
        errors[space.free] = deviations * np.where(space.log, maximum.node[space.free], 1)
        return space.nodes(point), errors

    def _target_values(self) -> tuple[Array, Array]:
        """The same for any other target, which may also level off as the likelihood rises."""
        maximum, entries = self.maximum, self.profiles.entries
        value = entries.at_best.mean.ravel()
        if maximum.recession is None:
            return value, self._target_errors
        further = maximum.coordinates.clip(maximum.point + np.outer([0, 1, 2], maximum.recession))
        first, second = np.diff(entries.moments(maximum.coordinates.nodes(further))[0], axis=0)
        grows = (second / first > 0.999) & (np.abs(first) > 1e-6 * np.abs(value))
        errors = attrs.evolve(self.profiles, maximum=maximum).standard_errors()
        return np.where(grows, first * np.inf, value), np.where(grows, np.inf, errors)

    def _finished(
        self,
        ends: Array,
        on_edge: Mask,
        record: SearchRecord,
        regions: tuple[KeptRegion, ...],
        pieces: Array | None = None,
    ) -> Intervals:
        maximum, methods = self.maximum, self.test.named(self.methods)
        if self.columns:
            value, errors = (part[self.columns] for part in self._parameter_values())
        else:
            value, errors = self._target_values()
        if maximum.scale_axis is not None:  # from the unbiased variance, as other programs give it
            errors = errors * np.sqrt(maximum.count / degrees_of_freedom(maximum))
        if not maximum.is_smooth and maximum.recession is None:  # curvature means nothing there
            errors = (ends[1] - ends[0]) / (2 * maximum.root(self.test.cutoff))
        return Intervals(self.best, value, ends, on_edge, errors, methods, pieces, regions, record)
