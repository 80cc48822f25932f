"""The profile test of one sample: which law calibrates it, its p-values, and its cutoffs."""

import math
from functools import cached_property

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.laws import formulas
from leastfav_conformity.intervals.laws.hidden import simulated_cutoffs
from leastfav_conformity.intervals.laws.regularity import LENIENT, STRICT, opposed, regular_axes
from leastfav_conformity.intervals.laws.simulation import Simulation, is_affordable, settle
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.objectives import Concave
from leastfav_conformity.intervals.profiling.profiles import (
    ProfileLimits,
    Quantities,
    both_sides,
    fits_at,
    spaced,
    trace,
)
from leastfav_conformity.intervals.profiling.refits import Null
from leastfav_conformity.intervals.profiling.targets import TargetProfiles
from leastfav_conformity.solver.cuts import Indices

_MAX_SIMULATED, _MAX_CORRECTED = 6, 64  # entries of a target
_CLOSED = {"exact", "formula"}


@attrs.frozen(eq=False, slots=False)
class ProfileTest:
    maximum: Maximum
    confidence: float
    calibration: str = "auto"

    @cached_property
    def methods(self) -> list[str]:
        """For each coordinate."""
        maximum, dim = self.maximum, self.maximum.coordinates.dim
        if self.calibration in ("simulation", "markov"):
            return [self.calibration] * dim
        if getattr(maximum.objective, "design", None) is not None:
            return ["exact"] * dim
        regular = np.ones(dim, dtype=bool)
        if self.calibration == "auto":
            regular = regular_axes(maximum, STRICT if self._fallback == "simulation" else LENIENT)
        return ["formula" if holds else self._fallback for holds in regular]

    @cached_property
    def cutoff(self) -> float:
        """By the formula."""
        return formulas.student_cutoff(self.maximum, self.confidence)

    def parameter_cutoffs(self, axes: Indices) -> Array:
        """(2, d): for the lower and the upper limits. Only those of ``axes`` are calibrated."""
        cutoffs = np.full((2, self.maximum.coordinates.dim), self.cutoff)
        for method in set(self.methods) - {"exact"}:
            if len(which := np.array([a for a in axes if self.methods[a] == method], dtype=int)):
                cutoffs[:, which] = self._cutoffs(Quantities(self.maximum), which, method)
        if (scale := self.maximum.scale_axis) is not None and self.methods[scale] in _CLOSED:
            logs = formulas.scale_limits(self.maximum, self.confidence) - self.maximum.point[scale]
            cutoffs[:, scale] = self.maximum.count * (2 * logs + np.expm1(-2 * logs))
        return cutoffs

    def parameter_limits(self, cutoffs: Array) -> ProfileLimits:
        """Every lower limit and then every upper one, in coordinates."""
        maximum, space, scale = self.maximum, self.maximum.coordinates, self.maximum.scale_axis
        which, signs = both_sides(np.arange(space.dim))
        moves = maximum.covariance[which] / np.sqrt(np.diag(maximum.covariance))[which, None]
        points = maximum.point + (signs * maximum.root(self.cutoff))[:, None] * moves
        closed = np.array(self.methods)[which] == "exact"
        if scale is not None and self.methods[scale] in _CLOSED:
            closed |= which == scale
            points[which == scale] = maximum.point
            points[which == scale, scale] = formulas.scale_limits(maximum, self.confidence)
        wanted = points[np.arange(len(which)), which]
        values = wanted.clip(space.lower[which], space.upper[which])
        limits = ProfileLimits(values, points, cutoffs.flatten(), values != wanted)
        if len(rows := np.flatnonzero(~closed)):
            found = trace(Quantities(maximum), which[rows], signs[rows], cutoffs.ravel()[rows])
            limits.replace_rows(
                rows, found._replace(on_edge=found.on_edge | self.pressed(found.points))
            )
        return limits

    def target_method(self, profiles: TargetProfiles) -> str:
        if irregular := set(self.methods) - _CLOSED:
            return irregular.pop()
        if "exact" in self.methods and profiles.linear_errors is not None:
            return "exact"
        if self.calibration == "formula" or profiles.is_hidden:
            return "formula"
        which, scale = spaced(profiles.entries.size, _MAX_SIMULATED), self.maximum.scale_axis
        holds = profiles.quantities.hold(which[:, None], np.zeros((len(which), 1)))
        if scale is not None and holds.fixed[:, scale].any():  # Student's law is for the mean
            return self._fallback
        return "formula" if opposed(profiles.quantities, which, self.cutoff) else self._fallback

    def target_cutoffs(self, profiles: TargetProfiles, method: str) -> Array:
        """(2, size). Of a long target a few entries are simulated, and speak for those between."""
        size = profiles.entries.size
        if profiles.is_hidden and method == "markov":
            return np.full((2, size), _markov_with_score(self._markov_cutoff))
        if profiles.is_hidden and method == "simulation":
            return simulated_cutoffs(profiles, self._simulation, self.cutoff)
        if profiles.is_hidden or (method == "formula" and size > _MAX_CORRECTED):
            return np.full((2, size), self.cutoff)
        # An entry that is flat at the best fit, as before a knot, has no law to simulate there.
        moving, cutoffs = np.flatnonzero(profiles.standard_errors()), np.zeros((2, size))
        if len(moving):
            most = _MAX_SIMULATED if method == "simulation" else _MAX_CORRECTED
            which = moving[spaced(len(moving), most)]
            found = self._cutoffs(profiles.quantities, which, method)
            before, after = (
                np.searchsorted(which, moving, "right") - 1,
                np.searchsorted(which, moving),
            )
            cutoffs[:, moving] = np.maximum(found[:, before], found[:, after])
        widest = self._markov_cutoff if method == "markov" else max(cutoffs.max(), self.cutoff)
        return np.where(cutoffs > 0, cutoffs, widest)

    def p_value(self, quantities: Quantities, which: Indices, values: Array, method: str) -> float:
        """Of the hypothesis that the quantities ``which`` have these values."""
        from scipy.special import ndtr

        maximum = self.maximum
        is_scale = quantities.table is None and maximum.scale_axis in which
        if is_scale and len(which) == 1 and method in _CLOSED:
            return formulas.scale_p_value(maximum, values[0])
        null, ratio = self._best_under(quantities, which, values, thorough=method != "exact")
        if ratio == math.inf:
            return 0.0
        if method == "markov":
            return min(1.0, math.exp(min(maximum.log_likelihood - ratio / 2 - self._evidence, 0)))
        by_formula = formulas.student_p_value(maximum, ratio, len(which))
        if is_corrected := len(which) == 1 and self._is_natural:
            shift = formulas.root_corrections(
                quantities, which, null.point[None], np.array([ratio])
            )
            by_formula = float(2 * ndtr(-abs(math.sqrt(ratio) + np.nan_to_num(shift[0]))))
        if method != "simulation" and not (is_scale and self._fallback == "simulation"):
            return by_formula
        least = formulas.student_p_value(maximum, ratio / self._least_share, len(which))
        least = max(least, by_formula * (is_corrected and self._has_many_nuisances))
        return max(self._simulation.p_value(null, ratio), least)

    def named(self, methods: tuple[str, ...]) -> tuple[str, ...]:
        """The methods, once simulation has shown whether its laws depend on the parameters."""
        if 0 < methods.count("simulation") <= len(self._simulation.pivots):
            return tuple("pivot" if name == "simulation" else name for name in methods)
        return methods

    def pressed(self, points: Array) -> Mask:
        """Which points the set holds back. A deviation at 0, where the slope is 0, is not."""
        space, objective = self.maximum.coordinates, self.maximum.objective
        on_faces = (points <= space.lower) | (points >= space.upper)
        if len(rows := np.flatnonzero(on_faces.any(axis=1))):
            held = np.ones((len(rows), space.dim), dtype=bool)
            gradient = objective.derivatives(points[rows], 0 * rows, held)[1]
            on_faces[rows] &= ~(np.abs(gradient * objective.widths) < 0.02)
        if space.contains is not None:
            steps = np.diag(np.maximum(objective.widths, np.ptp(points, axis=0) / 4)) / 50
            beside = space.clip(points[:, None] + np.vstack([steps, -steps]))
            on_faces[:, 0] |= ~space.inside(space.nodes(beside)).all(axis=1)
        return np.asarray(on_faces.any(axis=1))

    @property
    def _least_share(self) -> float:
        """Of the formula's cutoff, in a simulated one. Simulated ratios come out too small where
        refits stall on a slanted edge of the set, or where nearly all samples are the same."""
        return 1 / 3 if self.maximum.coordinates.contains is None else 1

    @property
    def _has_many_nuisances(self) -> bool:
        """Fitted to few counts they are too extreme to simulate at, which r* allows for."""
        return self.maximum.coordinates.dim > 2 and self.maximum.recession is None

    @property
    def _fallback(self) -> str:
        possible = self.maximum.objective.can_simulate and is_affordable(self.confidence)
        return "simulation" if possible else "markov"

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation(self.maximum, self.confidence)

    @cached_property
    def _is_natural(self) -> bool:
        """Whether the parameters are an exponential family's own, so that r* has a closed form."""
        maximum, objective = self.maximum, self.maximum.objective
        if not (isinstance(objective, Concave) and objective.can_simulate):
            return False
        samples = objective.draw(maximum.point, 1, np.random.default_rng(0))
        at = maximum.point[None], np.zeros(1, dtype=int), np.ones((1, 1), dtype=bool)
        other = attrs.evolve(objective, samples=samples).derivatives(*at)[2]
        return np.allclose(other, maximum.information, rtol=1e-8, atol=0)

    @cached_property
    def _evidence(self) -> float:
        if len(self.maximum.evaluation.nodes) == 1:
            raise lf.MissingAbilityError(
                "No formula holds for this sample, and with no search there is no finite-sample "
                "bound. Give the model a simulator, keep confidence to 0.9995, or pass "
                "conformity=Likelihood(calibration='formula')."
            )
        return self.maximum.evaluation.log_evidence("uniform")

    @property
    def _markov_cutoff(self) -> float:
        return 2 * (self.maximum.log_likelihood - self._evidence - math.log1p(-self.confidence))

    def _cutoffs(self, quantities: Quantities, chosen: Indices, method: str) -> Array:
        which, signs = both_sides(chosen)
        cutoffs = np.full(len(which), self._markov_cutoff if method == "markov" else self.cutoff)

        def locate(rows: Indices, tried: Array) -> tuple[Array, Array, Mask]:
            found = self._traced_globally(quantities, which[rows], signs[rows], tried)
            observed = self.maximum.ratios_at(found.points)
            levels_off = (observed < 1e-3) & (self.maximum.recession is not None)
            return found.points, observed, found.on_edge | levels_off

        def ratios(row: int, point: Array, count: int) -> Array:
            return self._simulation.ratios(Null.at(quantities, which[[row]], point), count)

        if method == "simulation":
            cutoffs = settle(
                self._simulation.first_guess(cutoffs),
                locate,
                ratios,
                self.confidence,
                self._simulation.count,
            ).clip(min=self.cutoff * self._least_share)
            if self._has_many_nuisances and self._is_natural:
                cutoffs = np.maximum(cutoffs, self._cutoffs(quantities, chosen, "formula").ravel())
        if method in ("simulation", "markov") and self.maximum.rivals.size:
            self._traced_globally(quantities, which, signs, cutoffs)
        for _ in range(2 * (method == "formula" and self._is_natural)):
            found = trace(quantities, which, signs, cutoffs, tol=1e-4)
            shifts = formulas.root_corrections(quantities, which, found.points, found.ratios)
            cutoffs = np.square(np.fmax(math.sqrt(self.cutoff) - np.nan_to_num(shifts), 0.05))
        return cutoffs.reshape(2, -1)

    def _traced_globally(
        self, quantities: Quantities, which: Indices, signs: Array, cutoffs: Array
    ) -> ProfileLimits:
        """`trace`, taken up again wherever another hill is higher at a limit."""
        maximum, refits = self.maximum, self._simulation.refits
        limits, rows = trace(quantities, which, signs, cutoffs, tol=1e-4), np.arange(len(which))
        for _ in range(4 * (len(maximum.rivals) > 0)):
            rows = rows[~limits.on_edge[rows]]
            nulls = [Null.at(quantities, which[[row]], limits.points[row]) for row in rows]
            fits = [refits.best(maximum.objective, null.point, null, 1e-4) for null in nulls]
            ratios = np.array([2 * (maximum.value - fit.values[0]) for fit in fits])
            if not (higher := ratios < limits.ratios[rows] - 0.02).any():
                break
            maximum.add(np.vstack([fit.points for fit in fits])[higher], ratios[higher])
            rows = rows[higher]
            limits.replace_rows(
                rows, trace(quantities, which[rows], signs[rows], cutoffs[rows], tol=1e-4)
            )
        return limits

    def _best_under(
        self, quantities: Quantities, which: Indices, values: Array, *, thorough: bool
    ) -> tuple[Null, float]:
        """The best fit under a hypothesis, reached in steps from the peak, and its ratio."""
        maximum, point = quantities.maximum, quantities.maximum.point
        start, slopes = quantities.slopes(np.tile(point, (len(which), 1)), which)
        heading = (
            maximum.covariance @ slopes.T @ np.linalg.pinv(slopes @ maximum.covariance @ slopes.T)
        )
        move = heading @ (values - start)
        stages = (
            int(np.clip(np.nan_to_num(np.sqrt(abs(move @ maximum.information @ move))), 1, 4))
            if thorough
            else 1
        )
        move, value = move / stages, -math.inf
        for stage in range(1, stages + 1):
            aims = values if stage == stages else start + (values - start) * stage / stages
            ((found,), (value,)) = fits_at(
                quantities, which[None], aims[None], (point + move)[None], point[None].copy(), 1e-9
            )
            if value > -math.inf:
                move, point = found - point, found
        if value == -math.inf and quantities.table is not None:  # it is flat on the way there
            gaps = np.abs(quantities.at(maximum.points[None], which)[0] - values)
            near = maximum.points[np.argsort(gaps)[:8]]
            aims = np.tile(values, (len(near), 1))
            points, heights = fits_at(
                quantities, np.tile(which, (len(near), 1)), aims, near, near, 1e-9
            )
            found, value = points[heights.argmax()], heights.max()
        null = Null(quantities, which, found, values)
        if thorough and not (
            maximum.is_smooth and set(self.methods) == {"formula"} and value > maximum.value - 10
        ):
            other = self._simulation.refits.best(
                maximum.objective, null.imposed(point), null, tol=1e-7
            )
            if other.values[0] > value:
                null, value = null._replace(point=other.points[0]), other.values[0]
        return null, max(2 * (maximum.value - float(value)), 0.0)


def _markov_with_score(cutoff: float) -> float:
    """The same bound on the ratio plus z², with a wider normal law as the prior's guess at z."""
    variances = np.geomspace(1.01, 1e4, 200)
    return float(((cutoff + np.log(variances)) / (1 - 1 / variances)).min())
