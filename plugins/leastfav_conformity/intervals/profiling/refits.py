"""The best fit over the whole set for every sample of a stack, free or with a quantity held.

Each fit starts where the samples were drawn. Where that may be the wrong hill, it also starts from
its best among candidates that all the samples share, which one table of likelihoods ranks.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.newton import Fits, Hold, maximize, polish
from leastfav_conformity.intervals.profiling.objectives import Concave, Squares, in_chunks
from leastfav_conformity.intervals.profiling.profiles import Quantities, fits_at
from leastfav_conformity.solver.cuts import Indices

_PILOT = 64
_VOTERS = 24  # so many samples choose the candidates for the others, where hills are few
_HOPELESS = 20.0  # a mean fall in log-likelihood that no sample makes up


class Null(NamedTuple):
    """The hypothesis that the quantities ``which`` have the ``values``, and its best fit."""

    quantities: Quantities
    which: Indices
    point: Array
    values: Array

    @classmethod
    def at(cls, quantities: Quantities, which: Indices, point: Array) -> "Null":
        return cls(
            quantities, which, point, quantities.at(np.tile(point, (len(which), 1, 1)), which)[:, 0]
        )

    def hold(self, count: int) -> Hold:
        return self.quantities.hold(
            np.tile(self.which, (count, 1)), np.tile(self.values, (count, 1))
        )

    def imposed(self, points: Array) -> Array:
        """The points, moved to meet a hypothesis on parameters. Newton's method meets any other."""
        if self.quantities.table is not None:
            return points
        points = points.copy()
        points[..., self.which] = self.values
        return points


@attrs.define(eq=False, slots=False)
class Refits:
    maximum: Maximum
    has_hills: bool = attrs.field(default=False, init=False)
    """Whether a candidate has ever led higher than the fit from the point of simulation."""

    def best(self, objective: Any, origin: Array, null: Null | None, tol: float = 1e-2) -> Fits:
        """For each of the objective's samples, or for the observed one."""
        count = 1 if objective.samples is None else len(objective.samples)
        who, starts = np.arange(count), np.tile(origin, (count, 1))
        if null is not None and null.quantities.table is None and len(null.which) == len(origin):
            return Fits(starts, objective.values(origin[None, None], who)[:, 0], who < 0)
        hold = None if null is None else null.hold(count)
        # Among kinks a few long steps come near enough, and more would only stumble.
        is_coarse = objective.is_kinked and count > 1
        steps = 6 if is_coarse else 30 if count > 1 else 200
        if hold is not None and hold.function is None:
            objective = attrs.evolve(objective, ignored=hold.fixed[0])
        fits = maximize(objective, starts, who, hold, tol=tol, max_steps=steps)
        if isinstance(objective, Concave) or getattr(objective, "design", None) is not None:
            return fits
        self.has_hills |= len(self.maximum.rivals) > 0
        for rows in np.split(who, [count if self.has_hills else _PILOT]):
            if not len(rows) or (rows[0] and not self.has_hills):
                break
            for starts in self._starts(objective, origin, null, rows):
                # A candidate far below the fit is either on the same hill or on a lower one.
                heights = objective.values(starts[:, None], rows)[:, 0]
                if (worth := heights > fits.values[rows] - (2 if count > 1 else 50)).any():
                    own = rows[worth]
                    held = None if null is None else null.hold(len(own))
                    other = maximize(
                        objective, starts[worth], own, held, tol=tol, max_steps=min(steps, 30)
                    )
                    gains = other.values - fits.values[own]
                    self.has_hills |= bool((gains > 0.1).any())
                    for ours, theirs in zip(fits, other, strict=True):
                        ours[own[gains > 0]] = theirs[gains > 0]
        if self.maximum.is_smooth and count > 1 and len(rows := who[fits.rough]):
            # A fit that only ran out of steps is on a long ridge, where little is left to gain.
            still = np.ones((len(rows), len(origin)), dtype=bool)
            bends = objective.derivatives(fits.points[rows], rows, still).information
            fits.rough[rows] = ~np.isfinite(bends).all(axis=(1, 2))
        if is_coarse or fits.rough.mean() <= 0.02:
            return fits
        return polish(objective, fits, who, hold, tol=3 * tol)

    def _starts(
        self, objective: Any, origin: Array, null: Null | None, who: Indices
    ) -> Iterator[Array]:
        """Starts (P, d) for the samples ``who``: one such array for each kind of candidate."""
        space, squares = objective.coordinates, isinstance(objective, Squares)
        held = np.zeros(space.dim, dtype=bool)
        if null is not None and null.quantities.table is None:
            held = null.hold(1).fixed[0]
        solved = self._linear & ~held if squares else np.zeros_like(held)
        scanned = ~held & ~solved & (np.arange(space.dim) != objective.scale_axis)
        if not scanned.any() or not np.isfinite(space.upper - space.lower)[scanned].all():
            return

        def ranked(points: Array, rows: Indices) -> tuple[Array, Array]:
            points = points if null is None else null.imposed(points)
            if squares:
                return _projected(objective, points, rows, solved, held)
            values = objective.values(points[None], rows)
            return values, np.broadcast_to(points, (len(rows), *points.shape))

        def hopeful(points: Array) -> Array:
            """Those that some sample may prefer, best first, judged by a few of the samples."""
            values = ranked(np.vstack([origin, points]), who[:6])[0]
            falls = np.nan_to_num(values[:, :1] - values[:, 1:], nan=1e3).clip(max=1e3)
            scores = (falls.mean(axis=0) + falls.min(axis=0)) / 2
            order = np.argsort(scores, kind="stable")
            return np.asarray(points[order[(scores[order] < _HOPELESS) | (len(who) == 1)]])

        size = 384 if squares or len(who) == 1 else 96 if self._is_rugged else 10
        bases = np.vstack([origin, self.maximum.point, self.maximum.rivals[:2]])
        scatter = np.random.default_rng(0).random((size * (scanned.sum() > 1), space.dim))
        spread = np.where(scanned, space.lower + scatter * (space.upper - space.lower), origin)
        scans = _scans(bases, scanned, space.lower, space.upper, size, ~solved)
        if not len(points := hopeful(np.vstack([bases, self.maximum.rivals, scans, spread]))):
            return
        margin = (space.upper - space.lower) / size
        low, high = space.clip(points.min(axis=0) - margin), space.clip(points.max(axis=0) + margin)
        if (narrow := scanned & (high - low < (space.upper - space.lower) / 2)).any():
            points = hopeful(
                np.vstack([points, _scans(origin[None], narrow, low, high, size // 2, ~solved)])
            )
        points = points[: 2 * size]
        if not (squares or self._is_rugged) and len(who) > 2 * _VOTERS:
            points = points[np.unique(ranked(points, who[:_VOTERS])[0].argmax(axis=1))]

        def leaders(rows: slice) -> tuple[Array]:
            values, moved = ranked(points, who[rows])
            return (moved[np.arange(len(values)), values.argmax(axis=1)],)

        yield in_chunks(leaders, len(who), len(points) // 2)[0]
        if not squares:
            yield from self._on_observations(objective, null, who, scanned)

    def _on_observations(
        self, objective: Any, null: Null | None, who: Indices, scanned: Mask
    ) -> Iterator[Array]:
        """Where a peak sits on an observation, as a spike or an end does, try each sample's own."""
        space, y = objective.coordinates, objective.evaluation.y
        if y.ndim > 1 or not (present := ~np.isnan(y)).any():
            return
        peaks = np.vstack([self.maximum.point, self.maximum.rivals])
        gaps = np.abs(space.nodes(peaks)[:, space.free, None] - y[present]).min(axis=2)
        near = (gaps <= 1e-3 * np.ptp(y[present]) / present.sum()) & scanned
        samples = np.sort(
            (y[None] if objective.samples is None else objective.samples[who])[:, present]
        )
        if (count := samples.shape[1]) > 48:
            samples = samples[:, np.r_[:16, 16 : count - 16 : 1 + count // 16, -16:0]]
        for axis in np.flatnonzero(near.any(axis=0)):
            nodes = np.tile(space.nodes(peaks[near[:, axis].argmax()]), (*samples.shape, 1))
            nodes[..., np.flatnonzero(space.free)[axis]] = samples
            points = space.points(nodes) if null is None else null.imposed(space.points(nodes))
            yield points[np.arange(len(who)), objective.values(points, who).argmax(axis=1)]

    @cached_property
    def _is_rugged(self) -> bool:
        """Whether the observed likelihood has many peaks, or steps."""
        maximum, space = self.maximum, self.maximum.coordinates
        inside = ((space.lower < maximum.point) & (maximum.point < space.upper)).all()
        return len(maximum.rivals) > 3 or bool(inside and not maximum.has_curvature)

    @cached_property
    def _linear(self) -> Mask:
        """Coordinates in which a regression's mean is jointly affine, as far as trials tell."""
        objective, space, point = (
            self.maximum.objective,
            self.maximum.coordinates,
            self.maximum.point,
        )
        linear = np.zeros(space.dim, dtype=bool)
        ends = np.where(space.upper - point > point - space.lower, space.upper, space.lower)
        for axis in objective.mean_axes:
            trial = linear | (np.arange(space.dim) == axis)
            shift = np.where(trial, np.nan_to_num(ends - point, posinf=1, neginf=-1), 0)
            at = objective.residuals(point + np.outer([0, 0.3, 0.9], shift))
            bend = np.abs(3 * at[1] - 2 * at[0] - at[2]).max()
            if bend < 1e-9 * np.abs(at[2] - at[0]).max():
                linear = trial
        return linear


def profile_ratios(maximum: Maximum, axis: int, values: Array) -> Array:
    """Along one coordinate, from the nearest known points and then from neighbouring fits."""
    quantities, which = Quantities(maximum), np.full((len(values), 1), axis)
    gaps = np.abs(values[:, None] - maximum.points[:, axis]) / (np.ptp(values) or 1)
    starts, heights = (
        maximum.points[(gaps + maximum.ratios / 200).argmin(axis=1)],
        np.array(-np.inf),
    )
    points, heading = starts, maximum.covariance[axis] / maximum.covariance[axis, axis]
    starts = starts + np.outer(values - starts[:, axis], heading)
    for shift in 1, -1, 0:
        found, own = fits_at(quantities, which, values[:, None], starts, points.copy(), 1e-4)
        points, heights = (
            np.where((own > heights)[:, None], found, points),
            np.maximum(own, heights),
        )
        starts = points[(np.arange(len(values)) + 3 * shift).clip(0, len(values) - 1)]
    return np.asarray(2 * (maximum.value - heights))


def _scans(bases: Array, axes: Mask, low: Array, high: Array, size: int, apart: Mask) -> Array:
    """Evenly spaced points along each of the ``axes``, through each distinct base."""
    lines = []
    for axis in np.flatnonzero(axes):
        others = apart & (np.arange(len(axes)) != axis)
        distinct = bases[np.unique(bases * others, axis=0, return_index=True)[1]]
        line = distinct[:, None].repeat(size, axis=1)
        line[..., axis] = np.linspace(low[axis], high[axis], size)
        lines.append(line.reshape(-1, len(axes)))
    return np.vstack(lines)


def _projected(
    objective: Squares, points: Array, who: Indices, solved: Mask, held: Mask
) -> tuple[Array, Array]:
    """A regression's values (P, M) and points (P, M, d), with linear coefficients ``solved``."""
    space, axes, count = objective.coordinates, np.flatnonzero(solved), len(points)
    offsets = (
        np.zeros((1, objective.count)) if objective.samples is None else objective.samples[who]
    )
    steps = np.where(points + objective.widths > space.upper, -1, 1) * np.minimum(
        objective.widths, (space.upper - space.lower) / 2
    )

    def table(rows: slice) -> tuple[Array, Array]:
        shifts = np.vstack([np.zeros(space.dim), np.eye(space.dim)[axes]]) * steps[rows, None]
        found = objective.residuals(space.clip(points[rows, None] + shifts))
        found[:, 1:] = (found[:, 1:] - found[:, :1]) / steps[rows][:, axes, None]
        found[~np.isfinite(found).all(axis=(1, 2))] = np.eye(1 + len(axes), 1) * 1e100
        gram = found @ found.mT
        products = (found.reshape(-1, objective.count) @ offsets.T).reshape(
            len(found), -1, len(offsets)
        )
        squares = gram[:, :1, 0] + 2 * products[:, 0] + np.vecdot(offsets, offsets)
        normal, pull = gram[:, 1:, 1:], gram[:, 1:, :1] + products[:, 1:]
        ridge = (1e-12 * np.einsum("mii->mi", normal) + 1e-300)[..., None] * np.eye(len(axes))
        here = points[rows][:, axes, None]
        ends = (here - np.linalg.inv(normal + ridge) @ pull).clip(
            space.lower[axes, None], space.upper[axes, None]
        )
        squares += ((ends - here) * (2 * pull + normal @ (ends - here))).sum(axis=1)
        return squares.clip(1e-300), ends

    squares, ends = in_chunks(table, count, (1 + len(axes)) * (objective.count + len(offsets)) // 4)
    moved = np.tile(points, (len(offsets), 1, 1))
    moved[..., axes] = ends.transpose(2, 0, 1)
    return objective.from_squares(squares.T, moved, held), moved
