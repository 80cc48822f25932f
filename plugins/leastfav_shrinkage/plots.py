"""What shrinkage does to the data, and what it guarantees at each radius."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_shrinkage.estimator import Shrinkage

_MAX_ROWS, _MAX_POINTS = 30, 20_000


def plot_shrinkage(estimator: Shrinkage, y: Any, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:
    """Raw against shrunk values: a row for each coordinate of a short vector, or else a scatter."""
    _check(estimator)
    raw, result = estimator.unshrunk(y), estimator.estimate(y)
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


def plot_improvement(
    estimator: Shrinkage, ax: lf.plots.Axes | None = None, *, radii: Any = None
) -> lf.plots.Axes:
    """The guaranteed fall in risk against the radius, by default up to three times its own."""
    _check(estimator)
    ball = estimator.ball
    if radii is None:
        radii = np.linspace(0, 3 * (ball.radius or estimator.threshold or 1), 61)
    radii = lf.checks.as_array(radii, "radii", ndim=1)
    labels = ball.labels["center"]
    center = None if ball.center is None else lf.checks.Labelled(ball.center, labels)
    falls = [
        attrs.evolve(estimator, uncertainty=lf.Ball(radius, center)).improvement for radius in radii
    ]
    ax = lf.plots.axes(ax)
    lf.plots.curve(ax, radii, falls, label="guaranteed")
    ax.plot(ball.radius, estimator.improvement, "o", color=lf.plots.color(1), label="this radius")
    ax.set_ylim(bottom=0)
    return lf.plots.finish(ax, "radius", "fall in mean square error")


def _check(estimator: Shrinkage) -> None:
    lf.checks.instance_of(estimator, "estimator", Shrinkage, "Shrinkage(model, ball)")
