"""Refuse data that plainly contradict the model or its ranges.

A confidence level keeps the values that fit best, however badly, and so promises a tiny error where
its assumptions fail most. Together, the tests here refuse valid data with a chance below 1e-6.
"""

from contextlib import suppress

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask

_RARE = 1e-7
_RARE_ANYWHERE = 1e-12  # where the fit could choose among 100,000 directions
_PLAIN = 1.25  # in a long sample, a smaller excess of variance is certain and yet does little harm
_STEP = 1e-4


def require_plausible(evaluation: lf.Evaluation) -> None:
    """Raise a `ContradictionError` if no member of the set can have produced the sample."""
    fault = evaluation.remember("fault", lambda: _fault(evaluation))
    if fault and isinstance(evaluation, toolkit.Survey) and evaluation.proof:
        fault = _fault(toolkit.confirm_maximum(evaluation))
    if fault:
        raise lf.ContradictionError(f"The data contradict {fault}")


def _fault(evaluation: lf.Evaluation) -> str | None:
    best = evaluation.at(evaluation.nodes[[evaluation.best_node()]])
    edges = []
    if isinstance(evaluation, toolkit.Survey):
        on_edges = evaluation.cube.edges(evaluation.points[:1])
        edges = [name for name, there in on_edges.items() if there[0]]
    stop = f"the best fit, {best.describe(0)}, stops at {' and '.join(edges)}"
    scores = None
    with suppress(lf.MissingAbilityError):
        scores = _normal_scores(best)
    excess = 0 if scores is None else _least_excess(evaluation, scores[0])
    if edges and isinstance(evaluation, toolkit.Survey):
        is_continuous = scores is not None and not _has_atoms(best)
        if _points_beyond(evaluation, scores[0]) if is_continuous else _peaks_beyond(evaluation):  # type: ignore[index]
            return f"the ranges: {stop}, and the data lie far beyond. Widen the set there."
    if not excess:
        return None
    with suppress(lf.MissingAbilityError):  # the scores stop at 8 standard deviations
        if isinstance(best.model, lf.HasStandardResiduals):
            excess = np.square(best.model.standard_residuals(best.y, best.nodes)).mean()
    misfit = f"its residuals are {np.sqrt(excess):.3g} times as large as the noise allows"
    if edges:
        return f"the ranges or the noise: {stop}, and {misfit}. Widen the set, or check the model."
    nodes = "" if isinstance(evaluation, toolkit.Survey) else " add nodes,"
    return (
        f"the model or its noise: the best fit is {best.describe(0)}, and {misfit}. Check the "
        f"model and any outliers,{nodes} or make the scale of the noise a parameter."
    )


def _normal_scores(evaluation: lf.Evaluation) -> Array | None:
    """(M, n), standard normal at the true node, or for discrete data nearer to 0 than that."""
    from scipy.special import ndtri

    model, nodes = evaluation.model, evaluation.nodes
    if isinstance(model, lf.HasCdf):
        y = evaluation.y[~np.isnan(evaluation.y)]
        below, up_to = model.cdf(np.nextafter(y, -np.inf), nodes), model.cdf(y, nodes)
        places = np.clip(0.5, below, up_to)
    elif isinstance(model, lf.HasUniformResiduals):
        places = model.uniform_residuals(evaluation.y, nodes)
    else:
        return None
    return np.asarray(ndtri(np.clip(places, 2**-53, 1 - 2**-53))) if places.size else None


def _has_atoms(best: lf.Evaluation) -> bool:
    if not isinstance(best.model, lf.HasCdf):
        return False
    y = best.y[~np.isnan(best.y)]
    jumps = best.model.cdf(y, best.nodes) - best.model.cdf(np.nextafter(y, -np.inf), best.nodes)
    return bool(jumps.max() > 1e-6)


def _least_excess(evaluation: lf.Evaluation, at_best: Array) -> float:
    """The least mean square of the scores in the set, if even that fails the χ² test; else 0."""
    from scipy.special import chdtri

    limit = max(chdtri(len(at_best), _RARE) / len(at_best), _PLAIN)
    if not np.square(at_best).mean() > limit:
        return 0.0

    def mean_squares(among: lf.Evaluation) -> Array:
        squares = np.full(len(among.nodes), np.inf)
        if (possible := among.log_likelihood > -np.inf).any():
            chunks = among.at(among.nodes[possible]).chunks()
            means = [np.square(_normal_scores(chunk)).mean(axis=1) for chunk in chunks]  # type: ignore[arg-type]
            squares[possible] = np.concatenate(means)
        return squares

    squares = mean_squares(evaluation)
    if squares.min() > limit and isinstance(evaluation, toolkit.Survey):
        cube, starts = evaluation.cube, evaluation.points[[0, int(squares.argmin())]]

        def closeness(points: Array, _: object) -> Array:
            found, inside = np.full(len(points), -np.inf), cube.inside(points)
            if inside.any():
                found[inside] = -len(at_best) * mean_squares(cube.at(points[inside])) / 2
            return found

        found = toolkit.climb(closeness, starts, axes=evaluation.peaks.axes[0], tol=0.1)
        if found.rough.any():
            found = found._replace(values=toolkit.evolve(closeness, found.points, tol=0.1)[1])
        squares = -2 * found.values / len(at_best)
    return float(squares.min()) if squares.min() > limit else 0.0


def _points_beyond(survey: toolkit.Survey, scores: Array) -> bool:
    """Whether the residuals are largely what a step out of the set would remove.

    Along directions that do not depend on y, the scores at the true value have an exact χ² or F
    law. A scale's own direction is that of the residuals, which must then not be far too small.
    """
    from scipy.special import chdtr, chdtrc, fdtrc

    count, (slopes, are_fixed, on_faces) = len(scores), _residual_slopes(survey, len(scores))
    squares = isinstance(survey.model, toolkit.HasLeastSquares) and survey.model.least_squares(
        survey.y
    )
    rare = _RARE if squares and squares.linear else _RARE_ANYWHERE
    total, (explained, used) = float(scores @ scores), _explained(scores, slopes[are_fixed])
    if used and chdtrc(used, explained) < rare:
        return True
    # Ties are a sign of rounding, and not of how small the noise is.
    spare = min(count, len(np.unique(survey.y[~np.isnan(survey.y)]))) - used
    if are_fixed.all() or spare < 1:
        return False
    ratio = explained / max(used, 1) * spare / max(total - explained, 1e-15 * total, 1e-300)
    if used and explained > count / 4 and fdtrc(used, spare, ratio) < rare:
        return True
    is_scale = _explained(scores, slopes[on_faces & ~are_fixed])[0] > 0.9 * total
    # Data with no noise at all are a trial of the model, and the smallest scale is what is wanted.
    return is_scale and 1e-12 < total / count < 0.25 and bool(chdtr(spare, total) < rare)


def _residual_slopes(survey: toolkit.Survey, count: int) -> tuple[Array, Mask, Mask]:
    """Changes of the best fit's residuals, which are the same for any y, and which leave a face.

    Longer steps from a face show how the residuals bend, and so how they would go on beyond it.
    """
    cube, model, y, point = survey.cube, survey.model, survey.y, survey.points[0]
    inward, on_faces = np.diag(np.where(point < 0.5, 1.0, -1.0)), np.isin(point, (0, 1))
    steps = _STEP * np.where(cube.inside(point + _STEP * inward)[:, None], inward, -inward)
    steps = np.vstack([steps, inward[on_faces] / 8, inward[on_faces] / 4])
    on_faces = np.append(on_faces, np.ones(len(steps) - cube.dim, dtype=bool))
    beside = np.vstack([point, point + steps]).clip(0, 1)
    nodes = cube.nodes(np.where(cube.inside(beside)[:, None], beside, point))
    other = y + (1 + np.nanmax(np.abs(y))) * np.cos(np.arange(y.size)).reshape(y.shape)
    with suppress(lf.InputError), np.errstate(all="ignore"):
        if isinstance(model, lf.HasStandardResiduals):
            ours, theirs = (model.standard_residuals(sample, nodes) for sample in (y, other))
            slopes, gaps = ours[1:] - ours[0], (ours - theirs)[1:] - (ours - theirs)[0]
            if np.isfinite(gaps).all():
                are_fixed = np.abs(gaps).max(axis=1) <= 1e-3 * np.abs(slopes).max(axis=1)
                return slopes, are_fixed, on_faces
    return np.outer([1, 0], np.ones(count)), np.array([True, False]), np.zeros(2, dtype=bool)


def _explained(scores: Array, directions: Array) -> tuple[float, int]:
    """The squared length of the part of ``scores`` that ``directions`` span, and their rank."""
    columns = directions.T / (np.linalg.norm(directions, axis=1) + 1e-300)
    weights, _, rank, _ = np.linalg.lstsq(columns, scores, 1e-6)
    return float(np.square(columns @ weights).sum()), int(rank)


def _peaks_beyond(survey: toolkit.Survey) -> bool:
    """Whether log L is a parabola along a whole range, as for a normal mean, with a distant top."""
    cube, point, places = survey.cube, survey.points[0], np.linspace(0, 1, 6)
    for axis in np.isin(point, (0, 1)).nonzero()[0]:
        far = np.where(np.arange(cube.dim) == axis, 1 - point, point)
        near_end, far_end = cube.nodes(np.array([point, far]))
        line = cube.points(np.linspace(near_end, far_end, len(places)))
        if np.isfinite(drops := cube.log_likelihood(line) - survey.best).all():
            bend, slope, _ = terms = np.polyfit(places, drops, 2)
            is_parabola = np.abs(np.polyval(terms, places) - drops).max() < -1e-6 * bend
            if is_parabola and bend < 1e-4 * slope and slope**2 > -4 * bend * (26 + cube.dim):
                return True
    return False
