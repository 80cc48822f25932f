"""The limits of a target that is not a parameter: a function, a curve, a state or a forecast.

A hidden entry is its conditional quantile at a normal score z. So z is one more parameter,
standard normal, and the entry's limits are profile limits like any other. For a Gaussian linear
regression they are Student's prediction interval.
"""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Derivatives, Mask
from leastfav_conformity.intervals.profiling.coordinates import Coordinates
from leastfav_conformity.intervals.profiling.entries import Entries, may_bend
from leastfav_conformity.intervals.profiling.maximum import FAR, Maximum
from leastfav_conformity.intervals.profiling.profiles import (
    ProfileLimits,
    Quantities,
    both_sides,
    spaced,
    trace,
)
from leastfav_conformity.solver.cuts import Indices

_WAVE = 32
_SETTLED = 2e-3  # of a band's width
_SCATTERED = 256
_REACHES = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3])
_POLE = 1e3  # standard errors


@attrs.frozen(eq=False, slots=False)
class TargetProfiles:
    entries: Entries
    maximum: Maximum

    @cached_property
    def is_hidden(self) -> bool:
        space, objective = self.maximum.coordinates, self.maximum.objective
        beside = space.clip(self.maximum.point + np.outer([0, 0.1, -0.1], objective.widths))
        nodes = space.nodes(beside)
        return bool(self.entries.moments(nodes[space.inside(nodes)])[1].any())

    @cached_property
    def may_bend(self) -> bool:
        return may_bend(self.entries.target, self.maximum.evaluation.model.parameters)

    def seed(self, cutoff: float) -> None:
        """Near separation an entry is flat wherever the fit is good, and so shows no way on. Its
        slopes at the origin do, and for a function of the linear predictor they are exact."""
        maximum, space = self.maximum, self.maximum.coordinates
        origin, which = space.clip(np.zeros(space.dim)), spaced(self.entries.size, _SCATTERED)
        widths = np.minimum(maximum.objective.widths, 1)
        probes = origin + 1e-4 * np.eye(space.dim + 1, space.dim, -1) * widths
        means = self.entries.moments(space.nodes(probes))[0][:, which]
        slopes = np.nan_to_num((means[1:] - means[0]) / widths[:, None], posinf=0, neginf=0)
        if (slopes := slopes[:, slopes.any(axis=0)]).size:
            slopes /= np.abs(slopes).max(axis=0)
            linear = Quantities(maximum, lambda points: points @ slopes, slopes.shape[1], True)
            which, signs = both_sides(np.arange(linear.size))
            for share in 0.5, 0.999:
                trace(linear, which, signs, np.full(len(which), share * cutoff), tol=1e-3)

    def scatter(self, cutoff: float) -> None:
        """Spread known points over the region, from which limits beyond a flat part are traced."""
        maximum, space = self.maximum, self.maximum.coordinates
        axes = np.flatnonzero(np.arange(space.dim) != maximum.scale_axis)
        if not len(axes):
            return
        trace(Quantities(maximum), *both_sides(axes), np.full(2 * len(axes), 0.999 * cutoff))
        directions = np.random.default_rng(0).normal(size=(_SCATTERED, len(axes)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        lengths = maximum.root(cutoff) * np.linspace(0.5, 1, _SCATTERED)[:, None]
        shape = toolkit.square_root(maximum.covariance[np.ix_(axes, axes)])
        points = np.tile(maximum.point, (_SCATTERED, 1))
        points[:, axes] += lengths * directions @ shape.T
        points = space.clip(points)
        if maximum.scale_axis is not None:  # this moves each point's scale to its best
            free = np.zeros(points.shape, dtype=bool)
            maximum.objective.derivatives(points, np.zeros(_SCATTERED, dtype=int), free)
        maximum.add(points, maximum.ratios_at(points))

    @cached_property
    def quantities(self) -> Quantities:
        maximum = _with_score(self.maximum) if self.is_hidden else self.maximum
        is_affine = isinstance(self.entries.target, toolkit.Quantity) and not self.may_bend
        is_linear = is_affine and not maximum.coordinates.log.any()
        return Quantities(maximum, self._table, self.entries.size, is_linear)

    def limits(self, cutoffs: Array) -> tuple[Array, Array, Indices, Mask]:
        """For cutoffs (2, size): the limits, some points, which is whose, and which met an edge.

        Neighbouring entries share their extreme points, so waves of entries are traced until one
        gains nothing on the envelope of the points already known.
        """
        entries, maximum, dim = self.entries, self.maximum, self.maximum.coordinates.dim
        wave = int(np.clip(entries.stride // 8, 2, _WAVE))
        # The ends first, and then in the golden ratio's order, so that each wave is evenly spread.
        places = np.arange(entries.size)
        waiting = np.argsort(
            np.where(places == places[-1], 0, places * 0.618034 % 1), kind="stable"
        )
        nodes = maximum.coordinates.nodes
        ends, where = entries.envelope(nodes(maximum.points), maximum.ratios, cutoffs, smooth=True)
        points, walled = maximum.points, np.zeros(ends.shape, dtype=bool)
        ratios = maximum.ratios
        while len(waiting):
            which, signs = both_sides(waiting[:wave])
            rows, waiting = ((signs > 0).astype(int), which), waiting[wave:]
            found = self.traced(
                which, signs, cutoffs[rows], points[where[rows]], ratios[where[rows]]
            )
            gains = np.nan_to_num(
                signs * (found.values - ends[rows]) / np.ptp(ends, axis=0)[which],
                nan=np.inf,
                posinf=np.inf,
            )
            own = found.ratios - np.square(found.points[:, dim:]).sum(axis=1)
            if len(waiting):
                more, chosen = entries.envelope(
                    nodes(found.points[:, :dim]), own, cutoffs, smooth=True
                )
                wider = (more - ends) * [[-1], [1]] > 0
                ends[wider], where[wider] = more[wider], len(points) + chosen[wider]
            outer = signs * found.values >= signs * ends[rows]
            won = rows[0][outer], which[outer]
            ends[won], where[won] = found.values[outer], len(points) + np.flatnonzero(outer)
            walled[rows] = found.on_edge
            points, ratios = np.vstack([points, found.points[:, :dim]]), np.append(ratios, own)
            if gains.max() <= _SETTLED:
                break
        if entries.is_count:
            # The profiles have given the directions, along which the exact quantiles decide.
            rays = np.multiply.outer(_REACHES, points[np.unique(where)] - maximum.point)
            rays = maximum.coordinates.clip(maximum.point + rays.reshape(-1, dim))
            points = np.vstack([maximum.points, rays])
            ratios = np.append(maximum.ratios, maximum.ratios_at(rays))
            ends, where = entries.envelope(nodes(points), ratios, cutoffs)
        if self.may_bend and (errors := self.standard_errors()).any():
            # So far out, and still well within the cutoff: a ratio is running into its pole.
            is_far = np.abs(ends - entries.at_best.mean.ravel()) > _POLE * errors
            is_pole = is_far & (errors > 0) & (ratios[where] < 0.99 * cutoffs) & ~walled
            ends = np.where(is_pole, [[-np.inf], [np.inf]], ends)
        used, where = np.unique(where, return_inverse=True)
        return ends, points[used], where.reshape(ends.shape), walled

    def traced(
        self, which: Indices, signs: Array, cutoffs: Array, points: Array, ratios: Array
    ) -> ProfileLimits:
        if self.is_hidden:
            scores = 0.95 * signs * np.sqrt((cutoffs - ratios).clip(0)) * (ratios > 0)
            points, ratios = np.column_stack([points, scores]), ratios + scores**2
        return trace(self.quantities, which, signs, cutoffs, starts=(points, ratios))

    @cached_property
    def linear_errors(self) -> Array | None:
        """In a linear regression: each entry's standard error, if the target is linear too."""
        if self.may_bend:
            return None
        maximum, space = self.maximum, self.maximum.coordinates
        axes = maximum.objective.mean_axes
        bends, turn = np.linalg.eigh(
            maximum.covariance[np.ix_(axes, axes)] / np.outer(*[maximum.objective.widths[axes]] * 2)
        )
        steps = np.zeros((len(axes) + 2, space.dim))
        steps[: len(axes), axes] = (turn * np.sqrt(bends.clip(0))).T * maximum.objective.widths[
            axes
        ]
        mixes = np.random.default_rng(0).normal(0, 1, len(axes)) * [[2], [-1]]
        steps[-2:] = mixes @ steps[:-2]
        scales = np.ones(len(steps))
        if maximum.scale_axis is not None:
            steps[-1, maximum.scale_axis], scales[-1] = 0.1, np.exp(0.1)
        if (space.clip(maximum.point + 3 * steps) != maximum.point + 3 * steps).any() or (
            space.clip(maximum.point - 3 * steps) != maximum.point - 3 * steps
        ).any():
            return None
        center, deviation = self.entries.moments(maximum.node[None])
        means, deviations = self.entries.moments(space.nodes(maximum.point + steps))
        slopes = (means - center)[:-2]
        errors = np.sqrt(np.square(slopes).sum(axis=0) + deviation[0] ** 2)
        misses = np.abs((means - center)[-2:] - mixes @ slopes).max(axis=0) + np.abs(
            deviations - deviation * scales[:, None]
        ).max(axis=0)
        is_normal = (
            not deviation.any()
            or self.entries.at_best.interval(0.9) == toolkit.normal_interval(0.9)
            or np.allclose(self.entries.at_best.interval(0.9), toolkit.normal_interval(0.9))
        )
        return (
            errors
            if is_normal and (misses <= 1e-7 * errors + 1e-13 * np.abs(center[0])).all()
            else None
        )

    def standard_errors(self) -> Array:
        """By the delta method, with a hidden entry's own variance added."""
        maximum, space = self.maximum, self.maximum.coordinates
        steps = 1e-3 * maximum.objective.widths
        steps = np.where(maximum.point + steps > space.upper, -steps, steps)
        points = maximum.point + np.eye(space.dim + 1, space.dim, -1) * steps
        means, deviations = self.entries.moments(space.nodes(points))
        slopes = (means[1:] - means[0]) / steps[:, None]
        return np.asarray(
            np.sqrt(np.vecdot(slopes.T @ maximum.covariance, slopes.T) + deviations[0] ** 2)
        )

    def errors_at(self, points: Array) -> Array:
        """A function's errors by its slopes at the points of its lower and then upper limits."""
        slopes = self.quantities.slopes(points, both_sides(np.arange(self.entries.size))[0])[1]
        return np.asarray(np.sqrt(np.vecdot(slopes @ self.maximum.covariance, slopes)))

    def _table(self, points: Array) -> Array:
        space = self.maximum.coordinates
        nodes = space.nodes(space.clip(points[:, : space.dim]))
        inside: Any = np.isfinite(nodes).all(axis=1)  # a step along a flat entry is NaN
        inside[inside] = space.inside(nodes[inside])
        if not inside.all():
            nodes = np.where(inside[:, None], nodes, self.maximum.node)
        try:
            quantiles = self.entries.quantiles(nodes, smooth=True)
        except (lf.InputError, lf.MissingAbilityError):
            # A wild step can overflow where nothing fits anyway.
            heights = self.maximum.evaluation.at(nodes).log_likelihood
            inside &= heights > self.maximum.log_likelihood - 10 * FAR
            nodes = np.where(inside[:, None], nodes, self.maximum.node)
            quantiles = self.entries.quantiles(nodes, smooth=True)
        values = quantiles(points[:, -1:] if self.is_hidden else np.zeros(1))
        return values if inside.all() else np.where(inside[:, None], values, np.nan)


@attrs.frozen(eq=False)
class _Scored:
    """An objective with one more coordinate, which is standard normal."""

    inner: Any
    coordinates: Coordinates
    widths: Array
    evaluation: lf.Evaluation
    scale_axis: int | None
    is_kinked: bool

    def values(self, points: Array, who: Indices) -> Array:
        return np.asarray(self.inner.values(points[..., :-1], who) - points[..., -1] ** 2 / 2)

    def derivatives(self, points: Array, who: Indices, held: Mask) -> Derivatives:
        values, gradient, inner = self.inner.derivatives(points[:, :-1], who, held[:, :-1])
        gradient = np.column_stack([gradient, -points[:, -1]])
        return Derivatives(values - points[:, -1] ** 2 / 2, gradient, _bordered(inner))


def _with_score(maximum: Maximum) -> Maximum:
    inner, space = maximum.objective, maximum.coordinates
    lower, upper = np.append(space.lower, -np.inf), np.append(space.upper, np.inf)
    space = attrs.evolve(space, log=np.append(space.log, False), lower=lower, upper=upper)
    point = np.append(maximum.point, 0)
    return attrs.evolve(
        maximum,
        objective=_Scored(
            inner,
            space,
            np.append(inner.widths, 1),
            inner.evaluation,
            inner.scale_axis,
            inner.is_kinked,
        ),
        point=point,
        information=_bordered(maximum.information),
        covariance=_bordered(maximum.covariance),
        points=point[None],
        ratios=maximum.ratios_at(maximum.point[None]).clip(0),
        recession=None if maximum.recession is None else np.append(maximum.recession, 0),
    )


def _bordered(matrices: Array) -> Array:
    larger = np.zeros((*matrices.shape[:-2], *[matrices.shape[-1] + 1] * 2))
    larger[..., :-1, :-1], larger[..., -1, -1] = matrices, 1
    return larger
