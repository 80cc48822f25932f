"""The drawing behind the filter's results and its demo."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import Array


def decibels(results: Mapping[str, Any], ax: lf.plots.Axes) -> None:
    """The tracking demo's table."""
    cases, kalman, robust = results["case"], results["kalman_db"], results["robust_db"]
    ax.hlines(range(len(cases)), kalman, robust, color=lf.plots.GRAY, lw=1)
    lf.plots.dots(ax, cases, robust, label="robust")
    lf.plots.dots(ax, cases, kalman, label="Kalman", place=1)
    ax.set_yticks(range(len(cases)), [case.replace(", ", ",\n") for case in cases])
    lf.plots.finish(ax, "mean square error (dB)")


def one_run(truth: Array, y: Array, filters: Sequence[lf.Estimator], ax: lf.plots.Axes) -> None:
    """The error of each filter in the first state, and the robust filter's bound on it."""
    kalman, robust = (each.estimate(y) for each in filters)
    steps, limits = np.arange(len(truth)), robust.limits()
    assert limits is not None
    bound = limits.at(np.s_[:, 0]).upper - robust.value[:, 0]
    around = lf.plots.Limits(-bound, bound, limits.label)
    lf.plots.curve(ax, steps, (robust.value - truth)[:, 0], around, label="robust", lw=1)
    lf.plots.curve(ax, steps, (kalman.value - truth)[:, 0], label="Kalman", place=1, lw=1)
    lf.plots.finish(ax, "step", "error in the first state")
