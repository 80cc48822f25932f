"""The drawing behind the ``plot`` methods of solutions and paths, and behind the demos."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_wasserstein import saddle
from leastfav_wasserstein.problem import EstimationProblem
from leastfav_wasserstein.worst_case import LeastFavorable

TOTAL_ERROR = "± worst RMS error of the whole vector"

_roughly_critical = partial(saddle.critical_noise_radius, tol=1e-3)


def deviations(
    problem: EstimationProblem, worst: LeastFavorable, ax: lf.plots.Axes | None
) -> lf.plots.Axes:
    """Each coordinate's standard deviation, under the nominal and least favorable laws."""
    labels = [
        f"{kind} {name}"
        for kind, ball in (("signal", problem.signal), ("noise", problem.noise))
        for name in ball.names or range(ball.dim)
    ]
    laws = {
        "least favorable": (worst.signal, worst.noise),
        "nominal": (problem.signal.center, problem.noise.center),
    }
    ax = lf.plots.axes(ax)
    for place, (label, pair) in enumerate(laws.items()):
        std = np.sqrt(np.concatenate([law.cov.diagonal().real for law in pair]).clip(0))
        lf.plots.values(ax, labels, std, label=label, place=place, unit="standard deviation")
    return lf.plots.finish(ax)


def stack_risks(risks: Array, ax: lf.plots.Axes | None) -> lf.plots.Axes:
    """The bound of each problem of a stack."""
    ax = lf.plots.axes(ax)
    lf.plots.curve(ax, np.arange(len(risks)), risks, label="best affine estimator")
    return lf.plots.finish(ax, "problem", "worst-case mean square error")


def image(values: Array, ax: lf.plots.Axes | None) -> lf.plots.Axes:
    """In shades of grey; a complex one by its magnitude."""
    ax = lf.plots.axes(ax)
    ax.imshow(np.abs(values) if np.iscomplexobj(values) else values, cmap="gray")
    return lf.plots.finish(ax, "column", "row")


def error_limits(problem: EstimationProblem, risk: Any, value: Array) -> lf.plots.Limits:
    """No entry's root mean square error exceeds the whole vector's, over the root of its weight."""
    reach = np.sqrt(
        np.asarray(risk)[..., None] / (1 if problem.weights is None else problem.weights)
    )
    return lf.plots.Limits.around(value, reach, TOTAL_ERROR)


def saddle_region(
    problem: EstimationProblem, ax: lf.plots.Axes | None, signal_radii: Any
) -> lf.plots.Axes:
    """The critical noise radius against the signal's radius, above the sufficient condition."""
    signal, own = problem.signal, (problem.signal.radius, problem.noise.radius)
    if signal_radii is None:
        scale = signal.radius or np.sqrt(signal.center.cov.diagonal().real.mean()) or 1
        signal_radii = scale * np.arange(1, 33) / 16
    radii = np.sort(lf.checks.as_array(signal_radii, "signal_radii", ndim=1))
    lf.checks.as_number(radii[0], "signal_radii", above=0)
    resized = [attrs.evolve(problem, signal=signal.with_radius(radius)) for radius in radii]
    product, last = saddle.sufficient_product(problem), _roughly_critical(resized[-1])
    top = max(1.25 * own[1], 4 * (last if np.isfinite(last) else product / radii[-1])) or 1
    critical = np.minimum([_roughly_critical(each, far=2 * top) for each in resized], 2 * top)

    ax, blue = lf.plots.axes(ax), lf.plots.color(0)
    shade: dict[str, Any] = {"color": blue, "lw": 0}
    ceiling = np.append(critical[0], critical)
    ax.fill_between([0, *radii], ceiling, alpha=0.2, label="a saddle point exists", **shade)
    x = radii[-1] * np.geomspace(1e-4, 1, 200)
    ceiling = (product / x).clip(max=2 * top)
    ax.fill_between(x, ceiling, alpha=0.45, label="by the sufficient condition", **shade)
    ax.plot(radii, critical, color=blue, label="critical noise radius")
    ax.plot(*own, "o", color=lf.plots.color(1), clip_on=False, zorder=4, label="these radii")
    ax.set(xlim=(0, max(radii[-1], 1.05 * own[0])), ylim=(0, top))
    return lf.plots.finish(ax, "signal radius", "noise radius")


def risk_path(path: Sequence[Any], ax: lf.plots.Axes | None) -> lf.plots.Axes:
    """The two ends of the bracket on the minimax risk."""
    risks = np.array([(solution.risk, solution.maximin_risk) for solution in path])
    radii, name = _moving_radius(path)
    ax = lf.plots.axes(ax)
    lf.plots.curve(ax, radii, risks[:, 0], label="best affine estimator")
    lf.plots.curve(
        ax,
        radii,
        risks[:, 1],
        label="maximin risk, which no estimator beats",
        place=1,
        ls="--",
        marker="",
    )
    return lf.plots.finish(ax, name, "worst-case mean square error")


def estimate_path(
    path: Sequence[Any], ax: lf.plots.Axes | None, y: Any, column: Any
) -> lf.plots.Axes:
    """One coordinate of the estimate from ``y``, within the root of the risk."""
    problem = path[0].problem
    vector, labels = problem.axes.read(y)
    if vector.ndim != 1:
        raise lf.InputError(f"y must be one vector, but its shape is {vector.shape}. Pick a row.")
    names = problem.names or (labels.columns if problem.target is None else None)
    row = lf.plots.position(column, names or range(len(problem.wanted)))
    estimates = np.array([each.gain @ vector + each.offset for each in path])
    limits = error_limits(problem, [each.risk for each in path], estimates).at(np.s_[:, row])
    radii, name = _moving_radius(path)
    ax = lf.plots.axes(ax)
    lf.plots.curve(ax, radii, estimates[:, row], limits)
    return lf.plots.finish(ax, name, names[row] if names else f"x[{row}]")


def excess_risks(results: Mapping[str, Any], ax: lf.plots.Axes) -> None:
    """The saddle demo's risks less the maximin risk, which they equal while there is a saddle."""
    for place, (key, label) in enumerate(
        [("risk", "best affine gain"), ("maximin_gain_risk", "maximin gain")]
    ):
        excess = results[key] - results["maximin_risk"]
        lf.plots.curve(ax, results["noise_radius"], excess, label=label, place=place)
    lost = results["critical_noise_radius"]
    ax.axvline(lost, color=lf.plots.INK, ls="--", lw=1, label="saddle point lost")
    lf.plots.finish(ax, "noise radius", "worst-case risk above the maximin risk")


def _moving_radius(path: Sequence[Any]) -> tuple[Array, str]:
    """The radius that changes along the path; the signal's if both do."""
    signal, noise = np.array([(s.problem.signal.radius, s.problem.noise.radius) for s in path]).T
    if not np.ptp(signal):
        return noise, "noise radius"
    moves = f" (the noise's goes from {noise[0]:g} to {noise[-1]:g})" if np.ptp(noise) else ""
    return signal, f"signal radius{moves}"
