"""The limits of a target that is not a parameter: a function, a curve, a state or a forecast.

A hidden entry is its conditional mean plus z conditional deviations. So z is one more parameter,
standard normal, and the entry's limits are profile limits like any other. For a Gaussian linear
regression they are Student's prediction interval.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Derivatives, Mask
from leastfav_conformity.intervals.profiling.coordinates import Coordinates
from leastfav_conformity.intervals.profiling.maximum import FAR, Maximum
from leastfav_conformity.intervals.profiling.profiles import (
    ProfileLimits,
    Quantities,
    both_sides,
    trace,
)
from leastfav_conformity.solver.cuts import Indices

_CELLS = 2**20
_WAVE = 32
_SETTLED = 2e-3  # of a band's width
SCORES = np.linspace(-8, 8, 129)
_SCATTERED = 256
_POLE = 1e3  # standard errors


def may_bend(target: lf.Target, names: Sequence[str]) -> bool:
    """Whether it may have kinks or steps that the model lacks, and that no probe would find."""
    if not isinstance(target, toolkit.Quantity):
        return not isinstance(target, lf.Prediction | lf.State)
    at = target.part.at
    return not toolkit.is_affine(lambda *node: at(dict(zip(names, node, strict=True))), len(names))


@attrs.frozen(eq=False, slots=False)
class Entries:
    """A target's entries, flattened, as functions of the nodes. ``evaluation`` is at the best."""

    target: lf.Target
    evaluation: lf.Evaluation

    @cached_property
    def at_best(self) -> lf.Moments:
        return self.target.moments(self.evaluation)

    @property
    def size(self) -> int:
        return int(self.at_best.mean.size)

    @property
    def stride(self) -> int:
        """How many nodes to ask about at once."""
        return max(1, _CELLS // (self.size + self.evaluation.y.size))

    def moments(self, nodes: Array) -> tuple[Array, Array]:
        """The means and the standard deviations, (M, size) each."""
        if isinstance(self.target, toolkit.Quantity):  # which may be infinite on a face
            means = self.target.part.evaluate(nodes, self.evaluation.model.parameters)
            return means.reshape(len(nodes), -1), np.zeros((len(nodes), 1))
        found = self.target.moments(self.evaluation.at(nodes))
        return found.mean.reshape(len(nodes), -1), np.sqrt(found.variance).reshape(len(nodes), -1)

    def deviate(self, scores: Array) -> Array:
        """The conditional quantiles, in standard deviations, at the given normal scores."""
        if self.at_best.interval is toolkit.normal_interval:
            return scores
        return np.asarray(np.interp(scores, SCORES, self._quantiles))

    def envelope(self, nodes: Array, ratios: Array, cutoffs: Array) -> tuple[Array, Indices]:
        """The lower and the upper limits (2, size) over these nodes, and the node of each."""
        reached, where = np.full((2, self.size), -np.inf), np.zeros((2, self.size), dtype=int)
        near = np.flatnonzero(ratios <= cutoffs.max())
        for start in range(0, len(near), self.stride):
            rows = near[start : start + self.stride]
            means, deviations = self.moments(nodes[rows])
            for side, sign in enumerate((-1, 1)):
                left = cutoffs[side] - ratios[rows, None]
                ends = sign * (means + deviations * self.deviate(sign * np.sqrt(left.clip(0))))
                ends = np.where((left >= 0) & (ends == ends), ends, -np.inf)
                better = ends.max(axis=0) > reached[side]
                reached[side, better] = ends.max(axis=0)[better]
                where[side, better] = rows[ends.argmax(axis=0)[better]]
        return reached * [[-1], [1]], where

    @cached_property
    def _quantiles(self) -> Array:
        from scipy.special import erf

        shares = erf(np.abs(SCORES) / np.sqrt(2)).clip(1e-9)
        pairs = zip(SCORES, shares, strict=True)
        return np.array([self.at_best.interval(share)[int(z > 0)] for z, share in pairs])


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
        return Quantities(maximum, self._table, self.entries.size)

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
        ends, where = entries.envelope(nodes(maximum.points), maximum.ratios, cutoffs)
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
                more, chosen = entries.envelope(nodes(found.points[:, :dim]), own, cutoffs)
                wider = (more - ends) * [[-1], [1]] > 0
                ends[wider], where[wider] = more[wider], len(points) + chosen[wider]
            outer = signs * found.values >= signs * ends[rows]
            won = rows[0][outer], which[outer]
            ends[won], where[won] = found.values[outer], len(points) + np.flatnonzero(outer)
            walled[rows] = found.on_edge
            points, ratios = np.vstack([points, found.points[:, :dim]]), np.append(ratios, own)
            if gains.max() <= _SETTLED:
                break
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

    def _table(self, points: Array) -> Array:
        space = self.maximum.coordinates
        nodes = space.nodes(space.clip(points[:, : space.dim]))
        inside: Any = np.isfinite(nodes).all(axis=1)  # a step along a flat entry is NaN
        inside[inside] = space.inside(nodes[inside])
        if not inside.all():
            nodes = np.where(inside[:, None], nodes, self.maximum.node)
        try:
            means, deviations = self.entries.moments(nodes)
        except lf.InputError:  # with no box, a wild step can overflow where nothing fits anyway
            heights = self.maximum.evaluation.at(nodes).log_likelihood
            inside &= heights > self.maximum.log_likelihood - 10 * FAR
            nodes = np.where(inside[:, None], nodes, self.maximum.node)
            means, deviations = self.entries.moments(nodes)
        if self.is_hidden:
            means = means + deviations * self.entries.deviate(points[:, -1:])
        return means if inside.all() else np.where(inside[:, None], means, np.nan)


@attrs.frozen(eq=False)
class _Scored:
    """An objective with one more coordinate, which is standard normal."""

    inner: Any
    coordinates: Coordinates
    widths: Array
    evaluation: lf.Evaluation
    scale_axis: int | None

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
            inner, space, np.append(inner.widths, 1), inner.evaluation, inner.scale_axis
        ),
        point=point,
        information=_bordered(maximum.information),
        covariance=_bordered(maximum.covariance),
        points=point[None],
        ratios=np.zeros(1),
        recession=None if maximum.recession is None else np.append(maximum.recession, 0),
    )


def _bordered(matrices: Array) -> Array:
    larger = np.zeros((*matrices.shape[:-2], *[matrices.shape[-1] + 1] * 2))
    larger[..., :-1, :-1], larger[..., -1, -1] = matrices, 1
    return larger
