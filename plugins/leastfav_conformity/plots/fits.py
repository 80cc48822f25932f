"""The plots of a `Fit`: the data with the fitted curve, the residuals, and the profiles."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.indices.levels import percent
from leastfav_conformity.intervals.bands import Procedure
from leastfav_conformity.intervals.goodness import abscissae, normal_scores
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.refits import profile_ratios
from leastfav_conformity.intervals.results import FitEstimate

_MAX_PROFILES, _POINTS = 7, 81
_DOTS: dict[str, Any] = {"marker": "o", "ls": "", "ms": 4, "zorder": 3}


def panels(
    procedure: Procedure, target: lf.Target, y: Any, result: FitEstimate
) -> list[lf.plots.Panel]:
    model = procedure.model
    best = lf.Evaluation(model, y, [[result.best_fit[name] for name in model.parameters]])
    names = [name for name in result.names or () if name in model.parameters]
    found = [] if names else [with_series(model, y, result, target)]
    x, scores = abscissae(best), normal_scores(best)
    if x is not None and isinstance(model, lf.Predicts) and best.y.ndim == 1 and np.ptp(x):
        with suppress(lf.InputError):  # as for a model that cannot predict between its x
            grid = (np.geomspace if _spans_decades(x) else np.linspace)(x.min(), x.max(), _POINTS)
            band = procedure.band(y, lf.Prediction(grid, noisy=False))
            found.append(partial(_draw_curve, x, best.y[~np.isnan(best.y)], grid, band))
    if scores is not None:
        in_order = x is not None and len(x) == len(scores)
        found.append(partial(_draw_residuals, x if in_order else None, scores, model.is_series))
    if names and not isinstance(procedure.where, lf.FiniteSet):
        with np.errstate(all="ignore"):
            maximum = procedure.profile_test(y).maximum
        varying = [name for name in names if np.ptp(result.interval(name))]
        found += [partial(_draw_profile, maximum, result, n) for n in varying[:_MAX_PROFILES]]
    return found or [result.plot]


def with_series(model: Any, y: Any, result: lf.Estimate, target: lf.Target) -> lf.plots.Panel:
    """The result's own plot; a forecast is drawn after the series that it continues."""
    if not (model.is_series and isinstance(target, lf.Prediction)):
        return result.plot
    series, index = lf.checks.as_floats(y, "y"), lf.checks.labels_of(y).index
    if index is None:
        ahead = np.array(result.labels.index or range(1, len(result.value) + 1))
        labels: Any = {
            "index" if result.value.ndim > 1 else "names": (len(series) - 1 + ahead).tolist()
        }
        result, index = attrs.evolve(result, **labels), range(len(series))

    def draw(ax: lf.plots.Axes) -> None:
        result.plot(ax)
        for column in series.reshape(len(series), -1).T[:6]:
            lf.plots.values(ax, index, column, label="data", series=True)
            ax.lines[-1].set(color=lf.plots.INK, lw=0.8, zorder=1)
        lf.plots.finish(ax)

    return draw


def _spans_decades(x: Array) -> bool:
    return bool(x.min() > 0 and x.max() > 30 * x.min() and np.median(x) < x.max() / 5)


def _draw_curve(x: Array, y: Array, grid: Array, band: Any, ax: lf.plots.Axes) -> None:
    lf.plots.curve(ax, grid, band.value, band.limits(), label="best fit")
    ax.plot(x, y, color=lf.plots.INK, label="data", **_DOTS)
    ax.set_xscale("log" if _spans_decades(x) else "linear")
    lf.plots.finish(ax, "x", "y")


def _draw_residuals(x: Array | None, scores: Array, is_series: bool, ax: lf.plots.Axes) -> None:
    """Against x or time. Where there is no order, against the quantiles that they should have."""
    from scipy.special import ndtri

    if x is None and not is_series:
        expected = ndtri((np.arange(len(scores)) + 0.5) / len(scores))
        ax.plot(expected, np.sort(scores), color=lf.plots.INK, **_DOTS)
        ax.axline((0, 0), slope=1, color=lf.plots.color(0), label="if the model holds")
        lf.plots.finish(ax, "normal quantile", "residual, as a normal score")
        return
    ax.plot(np.arange(len(scores)) if x is None else x, scores, color=lf.plots.INK, **_DOTS)
    ax.axhspan(-1.96, 1.96, color=lf.plots.color(0), alpha=0.12, lw=0, label="holds 95% of them")
    ax.axhline(0, color=lf.plots.color(0), lw=1)
    ax.set_xscale("log" if x is not None and _spans_decades(x) else "linear")
    lf.plots.finish(ax, "step" if x is None else "x", "residual, as a normal score")


def _draw_profile(maximum: Maximum, result: FitEstimate, name: str, ax: lf.plots.Axes) -> None:
    space, column = maximum.coordinates, maximum.evaluation.model.parameters.index(name)
    axis, nodes = space.axis(column), np.tile(maximum.node, (2, 1))
    assert axis is not None
    nodes[:, column] = np.take(pieces := np.array(result.interval(name)), [0, -1])
    ends = space.points(nodes)[:, axis]
    finite = np.append(ends[np.isfinite(ends)], maximum.point[axis])
    low, high = finite.min() - np.ptp(finite) / 4, finite.max() + np.ptp(finite) / 4
    count = _POINTS if maximum.is_smooth and not len(maximum.rivals) else 4 * _POINTS
    points = np.tile(maximum.point, (count, 1))
    points[:, axis] = np.linspace(max(low, space.lower[axis]), min(high, space.upper[axis]), count)
    with np.errstate(all="ignore"):
        ratios = profile_ratios(maximum, axis, points[:, axis])
    values = space.nodes(points)[:, column]
    lf.plots.curve(ax, values, ratios, label="profile", marker="")
    for start, stop in pieces.clip(values[0], values[-1]):
        ax.axvspan(
            start,
            stop,
            color=lf.plots.color(0),
            alpha=0.2,
            lw=0,
            label=f"{percent(result.level)} interval",
        )
    ax.axvline(maximum.node[column], color=lf.plots.INK, ls="--", lw=1, label="best fit")
    marked = result.box_decides[list(result.names or ()).index(name)]
    for side, end in ("lower", pieces[0, 0]), ("upper", pieces[-1, 1]):
        if marked in (side, "both"):
            ax.axvline(end, color=lf.plots.color(1), lw=2, label="the box decides this limit")
    inside = ratios[(values >= pieces[0, 0]) & (values <= pieces[-1, 1]) & np.isfinite(ratios)]
    ax.set_ylim(0, min(max(2.2 * inside.max(initial=0), 6), 40))
    ax.set_xscale("log" if space.log[axis] and values[-1] > 20 * values[0] else "linear")
    lf.plots.finish(ax, name, "twice the fall in log-likelihood")
