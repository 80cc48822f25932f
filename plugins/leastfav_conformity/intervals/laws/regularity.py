"""Checks that a formula for the law of the likelihood ratio holds for this sample."""

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.laws.formulas import student_cutoff
from leastfav_conformity.intervals.laws.simulation import is_whole
from leastfav_conformity.intervals.profiling.maximum import FAR, Maximum
from leastfav_conformity.intervals.profiling.objectives import Concave, Squares
from leastfav_conformity.intervals.profiling.profiles import (
    ProfileLimits,
    Quantities,
    both_sides,
    trace,
)
from leastfav_conformity.solver.cuts import Indices

_MAX_STRETCH = 3.5
_SERIES = 25  # dependent observations for each parameter


@attrs.frozen
class Standard:
    """How regular a problem must be."""

    observations: int
    """Independent ones, for each parameter."""
    events: int
    """For each parameter, in counts; a single parameter needs five times as many."""
    curvature: float
    """The share of the ratio's variance, at the 95% limits, that the score does not explain."""
    skewness: float
    """For counts: by what share a limit may miss the distance that the peak's curvature gives."""


STRICT, LENIENT = Standard(25, 20, 0.08, 0.07), Standard(10, 10, 0.4, 0.25)
"""For single intervals where simulation is at hand; and for joint levels, or where it is not."""


def regular_axes(maximum: Maximum, standard: Standard) -> Mask:
    """For each coordinate, whether the formula holds. Outside concave models it is all or none."""
    dim, objective = maximum.coordinates.dim, maximum.objective
    if isinstance(objective, Concave):
        return _natural_axes(maximum, standard)
    if not maximum.is_smooth or len(maximum.rivals):
        return np.zeros(dim, dtype=bool)
    axes = np.flatnonzero(np.arange(dim) != maximum.scale_axis)
    which, signs = np.tile(axes, 4), np.tile(both_sides(axes)[1], 2)
    near = np.arange(len(which)) < 2 * len(axes)
    if not len(which):
        return np.ones(dim, dtype=bool)
    cutoffs = np.where(near, student_cutoff(maximum, 0.95), FAR)
    cutoffs = np.maximum(cutoffs, np.where(near, 0, 2 * cutoffs[0]))
    starts, tol = (np.tile(maximum.point, (len(which), 1)), 0 * cutoffs), np.where(near, 1e-5, 0.03)
    limits = trace(Quantities(maximum), which, signs, cutoffs, tol=tol, starts=starts)
    stretch = _stretch(maximum, which, limits)
    regular = not (stretch > _MAX_STRETCH).any() and not (stretch < 1 / _MAX_STRETCH).any()
    # A point that the search found near the top but beyond those limits lies on another hill.
    ends = limits.values[~near].reshape(2, -1)
    close = maximum.points[maximum.ratios < FAR / 2][:, axes]
    regular = regular and bool(((ends[0] <= close) & (close <= ends[1])).all())
    # A likelihood that is a parabola all the way is that of Gaussian means, however few the data.
    is_parabola = (np.abs(stretch - 1) < np.where(near, 2e-3, 0.2)).all()
    if regular and not (
        isinstance(objective, Squares) or (is_parabola and _is_independent(maximum))
    ):
        # Heavy censoring, too, leaves less information than the number of observations suggests.
        is_counts = _has_few_counts(maximum, standard) is not None
        is_even = np.abs(stretch[near] - 1).max() <= standard.skewness * (1 if is_counts else 2.5)
        regular = is_even and is_long(maximum, standard)
    if regular and objective.can_simulate:
        regular = _curvature(maximum, limits.points[near]) <= standard.curvature
    return np.full(dim, regular)


def is_long(maximum: Maximum, standard: Standard) -> bool:
    """Whether there are enough observations, or in counts enough events, for each parameter."""
    if (few := _has_few_counts(maximum, standard)) is not None:
        return not few
    each = maximum.count / maximum.coordinates.dim
    return each >= _SERIES or (each >= standard.observations and _is_independent(maximum))


def opposed(quantities: Quantities, which: Indices, cutoff: float) -> bool:
    """Whether each quantity's two limits lie on opposite sides, as they do unless it folds."""
    maximum = quantities.maximum
    limits = trace(quantities, *both_sides(which), np.full(2 * len(which), cutoff), tol=1e-3)
    moves = (limits.points - maximum.point).reshape(2, len(which), -1)
    products = np.einsum("akd,de,bke->abk", moves, maximum.information, moves)
    lengths = np.sqrt(products[0, 0] * products[1, 1])
    constant = limits.values[: len(which)] == limits.values[len(which) :]
    return bool(((products[0, 1] < -0.3 * lengths) | constant).all())


def _stretch(maximum: Maximum, which: Indices, limits: ProfileLimits) -> Array:
    """Each limit's distance over what the curvature at the peak foretells, on the better scale."""
    space, best = maximum.coordinates, maximum.point[which]
    foretold = np.sqrt(np.diag(maximum.covariance))[which] * maximum.root(limits.ratios)
    plain = np.abs(limits.values - best) / foretold
    other = np.where(
        space.log[which], np.expm1(limits.values - best), best * np.log(limits.values / best)
    )
    other = np.abs(other) / foretold
    return np.where(np.abs(np.log(other)) < np.abs(np.log(plain)), other, plain)


def _natural_axes(maximum: Maximum, standard: Standard) -> Mask:
    """Those with counts large enough for r*, which then leave the profile nearly a parabola."""
    dim, y = maximum.coordinates.dim, maximum.evaluation.y
    which, signs = both_sides(np.arange(dim))
    cutoffs = np.full(2 * dim, student_cutoff(maximum, 0.95))
    limits = trace(Quantities(maximum), which, signs, cutoffs, tol=1e-4)
    foretold = np.sqrt(np.diag(maximum.covariance))[which] * maximum.root(limits.ratios)
    lower, upper = (np.abs(limits.values - maximum.point[which]) / foretold).reshape(2, -1)
    # Other parameters smooth the atoms of a count's law, which are what r* ignores.
    skewness, excess = (standard.skewness, standard.skewness / 12) if dim < 3 else (0.25, 0.06)
    regular = (np.abs(upper - lower) / 2 <= skewness) & (np.abs((upper + lower) / 2 - 1) <= excess)
    inside = (
        (maximum.coordinates.lower < maximum.point) & (maximum.point < maximum.coordinates.upper)
    ).all()
    is_enough = dim >= 3 or not is_whole(y) or np.nansum(np.abs(y)) >= 5 * standard.events
    return np.asarray(regular & inside & is_enough)


def _has_few_counts(maximum: Maximum, standard: Standard) -> bool | None:
    """None unless the data are counts, and small enough for that to matter."""
    objective, y, dim = maximum.objective, maximum.evaluation.y, maximum.coordinates.dim
    if isinstance(objective, Squares) or not is_whole(y) or y.ndim > 1:
        return None
    if (events := np.nansum(np.abs(y))) > 2000 and len(y) > 3:
        return None
    rng = np.random.default_rng(maximum.seed)
    if objective.can_simulate and not is_whole(objective.draw(maximum.point, 1, rng)):
        return None
    if np.nanmax(y) == 1:
        events = min(events, maximum.count - events)
    return bool(events < standard.events * (5 if dim == 1 else dim))


def _is_independent(maximum: Maximum) -> bool:
    """Whether changes to neighbouring observations add up, as they do not in a series."""
    evaluation, y = maximum.evaluation, maximum.evaluation.y
    if evaluation.model.is_series:
        return False
    if y.ndim > 1:
        return True
    shift = np.nan_to_num(np.nanmean(y) - y) / 16
    odd = np.arange(len(y)) % 2
    try:
        a, b, both = (
            evaluation.model.log_likelihood(y + shift * part, maximum.node[None])[0]
            for part in (odd, 1 - odd, 1)
        )
    except lf.LeastfavError:
        return True
    return not abs(a + b - both - maximum.log_likelihood) > 1e-7 * (1 + abs(both))


def _curvature(maximum: Maximum, points: Array) -> float:
    """How far the log-likelihood ratios at ``points`` are from linear functions of the score."""
    objective, space = maximum.objective, maximum.coordinates
    if isinstance(objective, Squares):
        errors, slopes = objective.slopes(maximum.point[None])
        scores, ratios = slopes[0].T, (objective.residuals(points) - errors).T
        correction = 1.0
    else:
        count = 2 * space.dim + (40 if maximum.count <= 2000 else 12)
        samples = objective.draw(maximum.point, count, np.random.default_rng(maximum.seed))
        nudged = space.clip(maximum.point + 1e-3 * np.diag(objective.widths))
        asked = np.vstack([maximum.point, nudged, points])[None]
        table = attrs.evolve(objective, samples=samples).values(asked, np.arange(count))
        if not np.isfinite(table).all():
            return np.inf
        table = table[:, 1:] - table[:, :1]
        scores, ratios = np.split(table - table.mean(axis=0), [space.dim], axis=1)
        correction = (count - 1) / (count - 1 - space.dim)
    basis = np.linalg.qr(scores).Q
    left = np.square(ratios - basis @ (basis.T @ ratios)).sum(axis=0)
    return float(correction * np.nan_to_num(left / np.square(ratios).sum(axis=0)).max())
