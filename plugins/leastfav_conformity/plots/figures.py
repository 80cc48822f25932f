"""The least favorable prior over the likelihood, and the EDF in its band."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.indices import edf
from leastfav_conformity.intervals.results import Band
from leastfav_conformity.plots.fits import with_series
from leastfav_conformity.plots.surface import DEPTH, Surface, surface
from leastfav_conformity.results import ConformityEstimate, KeptRegion, LeastFavorable

_PRIOR, _POSTERIOR = "least favorable prior", "its posterior"
_LEVELS = [-DEPTH, -6, -4, -3, -2, -1, -0.5, 0]
_MAX_ATOM_CURVES = 8


@runtime_checkable
class Explainable(Protocol):
    """What the plots ask of the estimator."""

    @property
    def model(self) -> lf.ParametricModel: ...
    @property
    def uncertainty(self) -> Any: ...
    @property
    def target(self) -> Any: ...
    @property
    def conformity(self) -> tuple[lf.ConformityIndex, ...]: ...
    def estimate(self, y: Any) -> ConformityEstimate: ...
    def band(self, y: Any) -> Band: ...
    def explain(self, y: Any, result: ConformityEstimate) -> list[lf.plots.Panel]: ...


def plot_prior(
    estimator: Explainable,
    y: Any,
    ax: lf.plots.Axes | None = None,
    *,
    result: ConformityEstimate | None = None,
    parameters: str | Sequence[str] | None = None,
) -> lf.plots.Axes:
    """The least favorable prior and its posterior, over the likelihood.

    ``parameters`` names one or two, by default the first two that vary. The prior is projected on
    them, and the likelihood maximised over the others. Pass ``result`` if you have it already.
    """
    result = _result(estimator, y, result)
    where, table, prior = estimator.uncertainty, result.parameters, result.least_favorable
    varying = _varying(where)
    shown = [where.parameters.index(name) for name in _chosen(parameters, varying)]
    regions = result.regions if len(result.regions) > 1 else ()
    marks = np.vstack(
        [table.maximum_likelihood, *(r.best for r in regions), prior.nodes, table.estimate]
    )
    land = surface(estimator.model, y, where, shown, marks)
    land = land._replace(heights=land.heights - land.heights.max())
    atoms, *weights = _merged(prior, shown, land)
    likelihood = "likelihood" if len(shown) == len(varying) else "profile likelihood"

    ax = lf.plots.axes(ax)
    box = toolkit.bounds_of(where)
    for axis, tick, set_scale in zip(
        shown, land.ticks, (ax.set_xscale, ax.set_yscale), strict=False
    ):
        if box.log_scaled[axis] and tick[-1] > 10 * tick[0]:
            set_scale("log")
    names = [where.parameters[axis] for axis in shown]
    _outline(ax, regions, shown)
    if len(shown) == 1:
        _over_curve(ax, land, likelihood, atoms[:, 0], *weights)
        ax.axvline(table.estimate[shown[0]], color=lf.plots.INK, ls="--", lw=1, label="estimate")
        return lf.plots.finish(ax, names[0], "weight, or relative likelihood")
    _over_map(ax, land, likelihood, atoms, *weights)
    ink: dict[str, Any] = {"color": lf.plots.INK, "ls": "", "clip_on": False, "zorder": 5}
    ax.plot(*table.estimate[shown], marker="X", ms=9, mec="white", label="estimate", **ink)
    ax.plot(*table.maximum_likelihood[shown], marker="+", ms=9, label="maximum likelihood", **ink)
    return lf.plots.finish(ax, *names)


def plot_edf(
    estimator: Explainable,
    y: Any,
    ax: lf.plots.Axes | None = None,
    *,
    result: ConformityEstimate | None = None,
) -> lf.plots.Axes:
    """The empirical distribution function in its band, beside what the model predicts.

    The band is that of the estimator's `EDF` index, or else the 95% Kolmogorov band. A model with
    no cdf is judged on its uniform residuals at the maximum likelihood estimate.
    """
    result = _result(estimator, y, result)
    model, prior = estimator.model, result.least_favorable
    lf.require(model, lf.HasCdf, lf.HasUniformResiduals, by="plot_edf")
    nodes = np.vstack([result.parameters.maximum_likelihood, prior.nodes])
    evaluation = lf.Evaluation.on(
        model, y, lf.FiniteSet(nodes, result.parameters.names), by="A plot"
    )
    if isinstance(model, lf.HasCdf):
        sample = np.sort(evaluation.y[~np.isnan(evaluation.y)])
        margin = (np.ptp(sample) or 1) / 10
        x = np.linspace(sample[0] - margin, sample[-1] + margin, 400)
    else:
        residuals = evaluation.model.uniform_residuals(evaluation.y, evaluation.nodes[:1])
        sample, x = np.sort(residuals[0]), np.array([0.0, 1.0])
    reach, label = _band(estimator, y, len(sample))

    ax = lf.plots.axes(ax)
    corners = np.concatenate([x[:1], sample.repeat(2), x[-1:]])
    steps = np.linspace(0, 1, len(sample) + 1).repeat(2)
    band = lf.plots.Limits((steps - reach).clip(0), (steps + reach).clip(max=1), label)
    lf.plots.curve(ax, corners, steps, band, label="EDF", marker="")
    dashed: dict[str, Any] = {"color": lf.plots.INK, "ls": "--", "lw": 1}
    if not isinstance(model, lf.HasCdf):
        ax.plot(x, x, label="uniform distribution", **dashed)
        return lf.plots.finish(ax, "uniform residual at maximum likelihood", "share at or below")
    curves, weights = evaluation.checked(model.cdf(x, evaluation.nodes), "cdf"), prior.log_prior
    red, heaviest = lf.plots.color(1), np.argsort(-weights)[:_MAX_ATOM_CURVES]
    ax.plot(x, np.exp(weights) @ curves[1:], color=red, label=_PRIOR)
    for atom in curves[1:][heaviest]:
        ax.plot(x, atom, color=red, lw=0.7, alpha=0.6, label="its atoms")
    ax.plot(x, curves[0], label="maximum likelihood", **dashed)
    return lf.plots.finish(ax, "y", "share at or below")


def explanations(
    estimator: Explainable, y: Any, result: ConformityEstimate
) -> list[lf.plots.Panel]:
    """The estimate, and the plots that tell how ``estimator`` came to it."""
    shaded: lf.Estimate = result
    if result.limits() is None:
        with suppress(lf.InputError):  # the band's own tests may reject what the estimator's keep
            shaded = attrs.evolve(estimator.band(y), value=result.value)
    panels = [with_series(estimator.model, y, shaded, estimator.target)]
    if _varying(estimator.uncertainty):
        panels.append(partial(plot_prior, estimator, y, result=result))
    if any(isinstance(index, edf.EDF) for index in estimator.conformity):
        panels.append(partial(plot_edf, estimator, y, result=result))
    return panels


def _varying(where: lf.UncertaintySet) -> list[str]:
    box = toolkit.bounds_of(where)
    return [name for axis, name in enumerate(box.parameters) if box.lower[axis] < box.upper[axis]]


def _result(estimator: Explainable, y: Any, result: Any) -> ConformityEstimate:
    if not isinstance(estimator, Explainable):
        raise lf.InputError(
            f"estimator must be a ConformityMinimax, not {type(estimator).__name__}."
        )
    if result is None:
        return estimator.estimate(y)
    lf.checks.instance_of(result, "result", ConformityEstimate, "estimator.estimate(y)")
    checked: ConformityEstimate = result
    if checked.parameters.names != estimator.uncertainty.parameters:
        raise lf.InputError(
            f"result has the parameters {checked.parameters.names}, but the estimator has "
            f"{estimator.uncertainty.parameters}. Pass this estimator's result, or leave it out."
        )
    return checked


def _chosen(parameters: Any, varying: list[str]) -> list[str]:
    if not varying:
        raise lf.InputError("No parameter varies, so there is no prior to draw. Widen the set.")
    if parameters is None:
        return varying[:2]
    names = list(parameters) if isinstance(parameters, list | tuple) else [parameters]
    for name in names:
        if name not in varying:
            raise toolkit.unknown_name("parameter (it must vary in the set):", name, varying)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise lf.InputError(f"parameters must be one name or two different ones, not {names}.")
    return names


def _merged(prior: LeastFavorable, shown: list[int], land: Surface) -> list[Any]:
    """The projected atoms, with their prior and posterior. Those nearest to one tick are one."""
    atoms = prior.nodes[:, shown]
    cells = [
        np.interp(column, tick, np.arange(len(tick))).round()
        for column, tick in zip(atoms.T, map(np.unique, land.ticks), strict=True)
    ]
    _, firsts, owners = np.unique(cells, axis=1, return_index=True, return_inverse=True)
    weights = np.exp(prior.log_prior), prior.posterior
    return [atoms[firsts], *(np.bincount(owners.ravel(), each) for each in weights)]


def _outline(ax: lf.plots.Axes, regions: Sequence[KeptRegion], shown: list[int]) -> None:
    """Mark the separate regions, and number the best few."""
    look: dict[str, Any] = {"color": lf.plots.color(2), "label": "separate regions, best first"}
    for number, region in enumerate(regions, 1):
        x, *y = zip(region.lower[shown], region.upper[shown], strict=True)
        if y:
            ax.plot(np.take(x, [0, 1, 1, 0, 0]), np.take(y[0], [0, 0, 1, 1, 0]), lw=1, **look)
        else:
            ax.axvspan(*x, alpha=0.2, lw=1, **look)
        if number < 10:
            corner = x[1], y[0][1] if y else 0.95
            ax.annotate(
                str(number), corner, (2, 2), textcoords="offset points", color=look["color"]
            )


def _over_curve(
    ax: lf.plots.Axes, land: Surface, likelihood: str, atoms: Array, prior: Array, posterior: Array
) -> None:
    blue, red, heights = lf.plots.color(0), lf.plots.color(1), np.exp(land.heights)
    if land.is_mesh:
        ax.fill_between(land.ticks[0], heights, color=blue, alpha=0.15, lw=0)
        ax.margins(x=0.02)
    ax.plot(land.ticks[0], heights, "-" if land.is_mesh else ".", color=blue, label=likelihood)
    ax.vlines(atoms, 0, np.maximum(prior, posterior), color=red, lw=1)
    look: dict[str, Any] = {"color": red, "clip_on": False, "zorder": 4}
    ax.plot(atoms, prior, "o", label=_PRIOR, **look)
    ax.plot(atoms, posterior, "o", ms=10, mfc="none", label=_POSTERIOR, **look)
    ax.set_ylim(0, 1.05)


def _over_map(
    ax: lf.plots.Axes, land: Surface, likelihood: str, atoms: Array, prior: Array, posterior: Array
) -> None:
    colors = toolkit.import_extra("matplotlib.colors", "plot")
    blues = colors.LinearSegmentedColormap.from_list("blues", ["#eaf3f9", "#5ba4cf"])
    shades = {"cmap": blues, "norm": colors.BoundaryNorm(_LEVELS, blues.N, clip=True)}
    heights = land.heights.clip(-10 * DEPTH)
    layer: Any
    if land.is_mesh:
        layer = ax.contourf(*land.ticks, heights.T, _LEVELS, **shades)
    else:
        order = heights.argsort()
        x, y = (tick[order] for tick in land.ticks)
        layer = ax.scatter(x, y, 24, heights[order], rasterized=len(x) > 5000, **shades)
    ax.use_sticky_edges = False  # atoms on the edge of the set stay clear of the axes
    ax.margins(0.05)
    if ax.get_xscale() == "linear":
        ax.locator_params("x", nbins=6)
    bar = ax.figure.colorbar(layer, ax=ax, fraction=0.05, pad=0.04)
    bar.set_label(f"log of the relative {likelihood}")
    bar.outline.set_visible(False)

    red = lf.plots.color(1)
    look: dict[str, Any] = {"clip_on": False, "zorder": 4}
    x, y = atoms.T
    # Areas follow the weights, but an atom of next to no weight can still decide the risk.
    ax.scatter(x, y, 8 + 300 * prior, red, lw=0, **look)
    ax.scatter(x, y, 8 + 300 * posterior, "none", edgecolors=lf.plots.INK, lw=0.9, **look)
    ax.plot([], [], "o", ms=8, color=red, label=f"{_PRIOR} (area: weight)")
    ax.plot([], [], "o", ms=8, mfc="none", mec=lf.plots.INK, label=_POSTERIOR)


def _band(estimator: Explainable, y: Any, size: int) -> tuple[float, str]:
    """The band's half-width, and its name."""
    from scipy.stats import kstwo

    index = next((i for i in estimator.conformity if isinstance(i, edf.EDF)), edf.EDF())
    if index.distance is not None:
        return index.distance, f"band of distance {index.distance:g}"
    if index.ratio is not None and isinstance(estimator.uncertainty, lf.FiniteSet):
        evaluation = lf.Evaluation.on(estimator.model, y, estimator.uncertainty, by="A plot")
        first = np.eye(1, len(evaluation.nodes))[0]
        level = index.value_on(evaluation, first) - index.constraint_on(evaluation).excess(first)
        return level, f"band at ratio {index.ratio:g}"
    confidence = index.confidence or 0.95
    return float(kstwo.isf(1 - confidence, size)), f"{100 * confidence:g}% Kolmogorov band"
