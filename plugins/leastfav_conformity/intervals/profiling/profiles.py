"""Follow the profile of each quantity outward, until its ratio reaches a cutoff."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.newton import Hold, gradients, maximize, polish
from leastfav_conformity.intervals.profiling.objectives import in_chunks
from leastfav_conformity.solver.cuts import Indices

_MAX_STEPS = 60
_EXACT = 1e-5  # the relative error of a limit that is reported


@attrs.frozen(eq=False)
class Quantities:
    """The coordinates, or the ``size`` columns that ``table`` gives for points (M, d)."""

    maximum: Maximum
    table: Callable[[Array], Array] | None = None
    size: int = 1
    is_linear: bool = attrs.field(default=attrs.Factory(lambda self: self.table is None, True))

    def at(self, points: Array, which: Indices) -> Array:
        """(P, K): for points (P, K, d), the quantity that ``which`` names for each row."""

        def pick(rows: slice) -> tuple[Array]:
            own = points[rows]
            if self.table is not None:
                own = self.table(own.reshape(-1, own.shape[-1])).reshape(*own.shape[:2], -1)
            return (own[np.arange(len(own)), :, which[rows]],)

        return in_chunks(pick, len(points), points.shape[1] * self.size // 8)[0]

    def slopes(self, points: Array, which: Indices) -> tuple[Array, Array]:
        """The values (P,) and the gradients (P, d) at points (P, d)."""
        if self.table is None:
            return points[np.arange(len(which)), which], np.eye(points.shape[1])[which]
        return gradients(self.at, self.maximum.objective, points, which)

    def outermost(self, which: Indices, signs: Array, cutoffs: Array) -> tuple[Array, Array]:
        """Of the known points within each cutoff, the one that reaches farthest; and its ratio."""
        points, ratios = self.maximum.points, self.maximum.ratios
        near = np.flatnonzero(ratios <= cutoffs.max())

        def columns(rows: slice) -> tuple[Array]:
            own = points[near[rows]]
            return ((own if self.table is None else self.table(own))[:, which],)

        reached = signs * in_chunks(columns, len(near), self.size // 8)[0]
        within = (ratios[near, None] <= cutoffs) & ~np.isnan(reached)
        chosen = near[np.where(within, reached, -np.inf).argmax(axis=0)]
        return points[chosen], ratios[chosen]

    def hold(self, which: Indices, values: Array) -> Hold:
        """For ``which`` and ``values`` (P, k), where k is 1 unless these are coordinates."""
        dim = self.maximum.coordinates.dim
        if self.table is None:
            return Hold(np.asarray(np.eye(dim, dtype=bool)[which].any(axis=1)))
        which, values = which[:, 0], values[:, 0]
        depends = np.ones((len(which), dim), dtype=bool)
        if (axis := self.maximum.scale_axis) is not None:
            pair = self.table(self.maximum.point - np.outer([0, 0.1], np.eye(dim)[axis]))
            depends[:, axis] = (pair[0] != pair[1])[which]
        return Hold(depends, lambda points, rows: self.at(points, which[rows]), values)


class ProfileLimits(NamedTuple):
    """One row for each limit. At a jump, ``values`` is beyond it and ``points`` are short of it."""

    values: Array
    points: Array
    ratios: Array
    on_edge: Mask
    """Where the set ends before the cutoff is reached; with infinite values if it has no end."""

    def replace_rows(self, rows: Indices, other: "ProfileLimits") -> None:
        for ours, theirs in zip(self, other, strict=True):
            ours[rows] = theirs


def both_sides(which: Indices) -> tuple[Indices, Array]:
    """The quantities and the signs of all the lower limits, and then all the upper ones."""
    return np.tile(which, 2), np.repeat([-1.0, 1.0], len(which))


def spaced(size: int, most: int) -> Indices:
    """At ``most`` so many of ``size`` places, evenly spread."""
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))


def trace(
    quantities: Quantities,
    which: Indices,
    signs: Array,
    cutoffs: Array,
    *,
    tol: float | Array = _EXACT,
    starts: tuple[Array, Array] | None = None,
) -> ProfileLimits:
    """From ``starts`` (points and ratios), by default the outermost known to be within the cutoff.

    It is the secant method on the root of the ratio, which is nearly straight, inside a bracket.
    """
    maximum, count = quantities.maximum, len(which)
    space = maximum.coordinates
    points, ratios = starts or quantities.outermost(which, signs, cutoffs)
    inner, slopes = quantities.slopes(points, which)
    errors = np.sqrt(np.vecdot(slopes @ maximum.covariance, slopes))
    # Where a function is as uneven as exp, its distance from the best fit is no scale for a limit.
    local = np.where((errors > 0) & (quantities.table is not None), 6 * errors, np.inf)
    errors = np.where(errors > 0, errors, 1e-6 * np.abs(inner) + 1e-300)
    heading = signs[:, None] * (slopes @ maximum.covariance) / errors[:, None] ** 2
    heading = np.nan_to_num(heading, posinf=0, neginf=0)
    inner, edge = signs * inner, np.full(count, np.inf)
    if quantities.table is None:
        edge = np.where(signs > 0, space.upper[which], -space.lower[which])
    wanted, tol = maximum.root(cutoffs), np.broadcast_to(tol, count)
    origin, outer, walled = inner.copy(), np.full(count, np.inf), np.zeros(count, dtype=bool)
    last, last_roots, last_points = inner.copy(), maximum.root(ratios), points.copy()
    trials = inner + errors * np.clip(wanted - last_roots, 1e-3, 10 * np.sqrt(cutoffs))
    center = signs * quantities.at(np.tile(maximum.point, (count, 1, 1)), which)[:, 0]
    endless = np.zeros(count, dtype=bool)
    if maximum.recession is not None:
        endless = (signs * (slopes @ maximum.recession) > 0) & quantities.is_linear
        inner[endless] = edge[endless]
    # A known point at the cutoff is the parameter's own limit, but for a function may be another's.
    is_known = (wanted - last_roots <= 1e-6 * wanted) & (quantities.table is None)
    who = np.flatnonzero((inner < edge) & ~is_known)
    for step in range(_MAX_STEPS):
        if not len(who):
            break
        aims = np.minimum(trials[who], edge[who])
        begin = points[who] + (aims - inner[who])[:, None] * heading[who]
        precision = float(np.clip(10 * tol[who].min(), 1e-10, 1e-3))
        fits = fits_at(
            quantities,
            which[who, None],
            (signs[who] * aims)[:, None],
            begin,
            points[who],
            precision,
        )
        found = 2 * (maximum.value - fits[1])
        roots = np.where(found < np.inf, maximum.root(found), np.inf)
        passes = found <= cutoffs[who]
        maximum.add(fits[0][passes], found[passes])

        gaps = aims - last[who]
        rises = (roots - last_roots[who]) / gaps
        usable = np.isfinite(rises)
        heading[who[usable]] = ((fits[0] - last_points[who]) / gaps[:, None])[usable]
        moved = who[usable]
        last[moved], last_roots[moved], last_points[moved] = (
            aims[usable],
            roots[usable],
            fits[0][usable],
        )
        won, lost = who[passes], who[~passes]
        inner[won], points[won], ratios[won] = aims[passes], fits[0][passes], found[passes]
        outer[won] = np.where(outer[won] <= inner[won], np.inf, outer[won])
        confirmed = ~passes & (aims == outer[who])
        outer[lost], walled[lost] = aims[~passes], found[~passes] == np.inf

        low, high = inner[who], outer[who]
        secant = np.where(usable & (rises > 0), aims + (wanted[who] - roots) / rises, np.inf)
        bracketed = (low <= secant) & (secant <= high) & (secant < np.inf)
        # The secant's error is about the product of the last two misses, so it needs no check.
        miss = np.abs(roots / wanted[who] - 1)
        arrived = (
            bracketed
            & (miss < 0.3 * np.sqrt(tol[who]))
            & (miss * np.abs(rises * gaps) < 30 * tol[who] * wanted[who])
        )
        rows = who[arrived]
        inner[rows], ratios[rows] = np.minimum(secant[arrived], edge[rows]), cutoffs[rows]
        points[rows] = space.clip(fits[0] + (secant - aims)[:, None] * heading[who])[arrived]
        outer[rows], walled[rows] = inner[rows], False
        maximum.add(points[exact := rows[tol[rows] <= _EXACT]], ratios[exact])

        reach = low - origin[who]
        scale = np.minimum(np.abs(low - center[who]), local[who]) + errors[who] / 100
        tight = high - low <= 10 * tol[who] * scale + 4 * np.spacing(np.abs(low))
        halve = (high < np.inf) & (~bracketed | (step > 4) & (step % 2 == 1))
        ahead = np.where(high < np.inf, secant, np.minimum(secant, low + 3 * reach + errors[who]))
        # A failure far from its start may be the start's fault, so it is tried again from nearby.
        again = tight | passes & walled[who] & (high < np.inf) & (step % 4 == 3)
        trials[who] = np.where(again, high, np.where(halve, (low + high) / 2, ahead))
        if maximum.recession is not None or step > 20:
            flat = (found < 1e-4) & (reach > 2 * np.abs(origin[who]) + errors[who])
            endless[who] = (
                passes
                & (high == np.inf)
                & (
                    flat & (edge[who] == np.inf) & quantities.is_linear
                    | (reach > 1e12 * errors[who])
                )
            )
        who = who[~(arrived | tight & confirmed | (low >= edge[who]) | endless[who])]
    values = np.where(endless, edge, np.where(outer < np.inf, outer, inner))
    if not quantities.is_linear and endless.any():
        # An entry that no parameter moves meets any tiny aim, to within the fit's tolerance.
        reached = signs * quantities.at(points[:, None], which)[:, 0]
        constant = endless & (reached - origin <= (inner - origin) / 2)
        values, endless = np.where(constant, reached, values), endless & ~constant
    on_face = ((points <= space.lower) | (points >= space.upper)).any(axis=1)
    unreached = walled & (outer < np.inf) & (quantities.table is not None)
    values, cornered = np.where(unreached, inner, values), unreached & on_face
    return ProfileLimits(signs * values, points, ratios, endless | (values >= edge) | cornered)


def fits_at(
    quantities: Quantities, which: Indices, values: Array, starts: Array, safe: Array, tol: float
) -> tuple[Array, Array]:
    """The best fits at which the quantities ``which`` (P, k) have the ``values``, and theirs.

    They begin at ``starts`` or, where those are impossible, at ``safe``.
    """
    objective, who = quantities.maximum.objective, np.zeros(len(which), dtype=int)
    if quantities.table is None:
        np.put_along_axis(starts, which, values, axis=1)
    hold = quantities.hold(which, values)
    fits = maximize(objective, starts, who, hold, tol=tol, max_steps=100)
    if objective.is_kinked:
        fits.rough[:] = fits.values > -np.inf
    is_smooth = quantities.maximum.is_smooth or quantities.maximum.recession is not None
    if objective.coordinates.dim <= 8 and not is_smooth:
        polish(objective, fits, who, hold, tol=max(tol, 1e-4))
    if safe is not starts and (failed := fits.values == -np.inf).any():
        retry = safe[failed]
        if quantities.table is None:
            np.put_along_axis(retry, which[failed], values[failed], axis=1)
            retry = _possible(objective, retry, hold.fixed[failed])
        found = fits_at(quantities, which[failed], values[failed], retry, retry, tol)
        fits.points[failed], fits.values[failed] = found
    return fits.points, fits.values


def _possible(objective: Any, points: Array, held: Mask) -> Array:
    """The best of a cloud around each point, since at a wall coordinates must move together."""
    draws = np.random.default_rng(0).normal(size=(40, points.shape[1])) * objective.widths
    steps = np.append(0, np.geomspace(1, 300, 39))[:, None] * draws
    cloud = objective.coordinates.clip(points[:, None] + steps * ~held[:, None])
    heights = objective.values(cloud, np.zeros(len(points), dtype=int))
    return np.asarray(cloud[np.arange(len(points)), heights.argmax(axis=1)])
