"""How the results draw themselves."""

from typing import Any

import numpy as np

import leastfav as lf

_MAX_ROWS, _MAX_POINTS, _MAX_FOREST_ROWS, _MAX_RANKED = 30, 20_000, 60, 1500


def draw_shrinkage(raw: lf.Array, result: lf.Estimate, ax: lf.plots.Axes | None) -> lf.plots.Axes:
    ax = lf.plots.axes(ax)
    if raw.ndim == 1 and len(raw) <= _MAX_ROWS:
        names = result.names or range(len(raw))
        ax.hlines(range(len(raw)), raw, result.value, color=lf.plots.GRAY, lw=1)
        lf.plots.dots(ax, names, raw, label="raw", color=lf.plots.GRAY, mfc="white")
        lf.plots.dots(ax, names, result.value, label="shrunk")
        return lf.plots.finish(ax, "value", None if result.names else "coordinate")
    count = min(raw.size, _MAX_POINTS)
    shown = np.random.default_rng(0).choice(raw.size, count, replace=False)
    before, after = raw.ravel()[shown], result.value.ravel()[shown]
    label = f"{count:,} of {raw.size:,} values" if count < raw.size else f"{count:,} values"
    blue, many = lf.plots.color(0), count > 2000
    ax.plot(before, after, ".", color=blue, ms=2 if many else 5, rasterized=many, label=label)
    ends = [before.min(), before.max()]
    ax.plot(ends, ends, color=lf.plots.GRAY, ls="--", lw=1, label="no shrinkage")
    return lf.plots.finish(ax, "raw value", "shrunk value")


def draw_forest(result: Any, ax: lf.plots.Axes | None) -> lf.plots.Axes:
    """A row for each unit of a `PoolingEstimate`, or for many an even sample of their ranking."""
    from scipy.special import ndtri

    count, limits, own = len(result.value), result.limits(), ax is None
    ax = lf.plots.axes(ax)
    shown = np.arange(count)
    if count <= _MAX_FOREST_ROWS:
        rows, names = shown, [*(result.names or range(count))]
        if own:
            ax.figure.set_figheight(max(4.4, 1.6 + 0.2 * count))  # type: ignore[union-attr]
    else:
        rows = np.unique(np.linspace(0, count - 1, _MAX_RANKED).astype(int))
        shown = np.argsort(-result.value, kind="stable")[rows]
        rows = rows + 1
    value, raw = result.value[shown], result.raw[shown]
    reach = ndtri((1 + result.guarantee.bound) / 2) * result.standard_errors[shown]

    # The view follows no very noisy unit, and longer bars stop at its edge.
    ends = np.concatenate([limits.lower[shown], limits.upper[shown]])
    ends = ends[np.isfinite(ends)]
    extent = (count <= _MAX_FOREST_ROWS) * reach[near := reach <= np.ptp(ends)]
    ends = np.concatenate([ends, raw[near] - extent, raw[near] + extent])
    low, high = ends.min(), ends.max()
    view = low - (margin := 0.05 * (high - low) or 1), high + margin
    bars = lf.plots.Limits(
        limits.lower[shown].clip(*view), limits.upper[shown].clip(*view), limits.label
    )

    gray, blue, orange = lf.plots.GRAY, lf.plots.color(0), lf.plots.color(1)
    if count <= _MAX_FOREST_ROWS:
        ax.hlines(rows - 0.28, *np.clip([raw - reach, raw + reach], *view), color=gray, lw=0.8)
        ax.plot(raw, rows - 0.28, "o", color=gray, mfc="white", ms=4, label="raw")
        lf.plots.dots(ax, names, value, bars, label="pooled", ms=5)
        ax.set_ylim(count - 0.4, -0.8)
    else:
        width = min(max(250 / len(rows), 0.6), 3)
        ax.hlines(rows, bars.lower, bars.upper, color="#b3d5e8", lw=width, label=bars.label)
        ax.plot(raw, rows, ".", color=gray, ms=max(1.5, width), label="raw")
        ax.plot(value, rows, ".", color=blue, ms=max(2, 1.5 * width), label="pooled")
        ax.set_ylim(1.02 * count, -0.02 * count)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        sample = f" ({len(rows):,} of {count:,} units)" * (len(rows) < count)
        ax.set_ylabel(f"rank{sample}")
    if "mean" in (population := result.population):
        ax.axvline(population["mean"], color=orange, lw=1, label="mean")
        span = np.clip([population.lower[0], population.upper[0]], *view)
        ax.axvspan(*span, color=orange, alpha=0.12, lw=0)
    elif count <= _MAX_FOREST_ROWS:
        ax.plot(result.prediction, rows, "|", color=orange, ms=9, label="prediction")
    ax.set_xlim(view)
    return lf.plots.finish(ax, "value")
