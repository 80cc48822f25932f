"""What shrinkage does to the data, and what it guarantees at each radius."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav_shrinkage.drawing import draw_shrinkage
from leastfav_shrinkage.estimator import Shrinkage


def plot_shrinkage(estimator: Shrinkage, y: Any, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:
    """Raw against shrunk values: a row for each coordinate of a short vector, or else a scatter."""
    _check(estimator)
    return draw_shrinkage(estimator.unshrunk(y), estimator.estimate(y), ax)


def plot_improvement(
    estimator: Shrinkage, ax: lf.plots.Axes | None = None, *, radii: Any = None
) -> lf.plots.Axes:
    """The guaranteed fall in risk against the radius, by default up to three times its own."""
    _check(estimator)
    ball = estimator.ball
    if radii is None:
        radii = np.linspace(0, 3 * (ball.radius or estimator.threshold or 1), 61)
    radii = lf.checks.as_array(radii, "radii", ndim=1)
    falls = [estimator.improvement_at(radius) for radius in radii]
    ax = lf.plots.axes(ax)
    lf.plots.curve(ax, radii, falls, label="guaranteed")
    ax.plot(ball.radius, estimator.improvement, "o", color=lf.plots.color(1), label="this radius")
    ax.set_ylim(bottom=0)
    return lf.plots.finish(ax, "radius", "fall in mean square error")


def _check(estimator: Shrinkage) -> None:
    lf.checks.instance_of(estimator, "estimator", Shrinkage, "Shrinkage(model, ball)")
