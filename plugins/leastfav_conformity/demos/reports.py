"""The examples behind ``leastfav demo``. They reach the other plugins by name."""

from __future__ import annotations

from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.estimator import ConformityMinimax
from leastfav_conformity.plots import plot_edf, plot_prior

_RATIOS = [0.1, 0.5, 0.9]
_NILE_YEARS = range(1871, 1971)


def example_data(name: str) -> Array:
    """A bundled series: "nile", "kalman" or "multiplicative".

    The first is the yearly flow of the Nile at Aswan from 1871 to 1970, in 10⁸ m³ (G. W. Cobb,
    1978; public domain). The others are simulated from sections 5.1 and 5.2 of the paper.
    """
    if name not in (names := ("nile", "kalman", "multiplicative")):
        raise toolkit.unknown_name("example", name, names)
    lines = (files(__package__) / "data" / f"{name}.csv").read_text("utf-8").splitlines()
    return np.loadtxt(lines, delimiter=",", skiprows=1, usecols=-1)


def nile() -> lf.Report:
    model = lf.create("state_space", transition=1.0, process_std="level_std", noise_std="noise_std")
    estimator = ConformityMinimax(model, lf.Box(level_std=(0, 150), noise_std=(40, 250)))
    flow = example_data("nile")
    result, last = estimator.estimate(flow), estimator.band(flow, lf.State(-1))
    text = [
        "The yearly flow of the Nile at Aswan, 1871 to 1970, as a drifting level plus noise.\n"
        "How large is the yearly drift, and how large is the noise?",
        result.summary(),
        f"The level in 1970 was {last.value[0]:.0f}, with a 95% band from {last.lower[0]:.0f} to "
        f"{last.upper[0]:.0f} that allows for both unknowns.",
    ]
    prior = partial(plot_prior, estimator, flow, result=result)
    report = lf.Report(text="\n\n".join(text), results={"estimate": result, "last_level": last})
    return report.drawn_as(
        lf.plots.titled("The level of the Nile", partial(_plot_level, estimator, flow)),
        lf.plots.titled("The worst prior that fits the data", prior),
    )


def kalman() -> lf.Report:
    model = lf.create(
        "state_space", transition="a", process_std="b", noise_std=0.5, initial_cov=0.5
    )
    grid, y = lf.Box(a=(-0.1, 0.1), b=(0.1, 1.0)).grid(21), example_data("kalman")
    likelihood = lf.create("likelihood", ratio=0.5)
    minimax = {
        "the parameters": ConformityMinimax(model, grid, likelihood),
        "the state": ConformityMinimax(model, grid, likelihood, target=lf.State(slice(1, None))),
    }
    corners = lf.Box(a=(-0.1, 0.1), b=(0.1, 1.0)).grid(2)
    baselines = {
        "maximum likelihood": lf.create("maximum_likelihood", model, grid),
        "Bayes, uniform prior": lf.create("bayes", model, grid),
        "Bayes, corners": lf.create("bayes", model, corners),
        "moments": lf.create("kalman_moments", noise_std=0.5),
    }
    title = "X[t] = a X[t-1] + b V[t], seen in noise 1,001 times. The truth is a = -0.1, b = 0.1."
    first, second = minimax.values()
    return _comparison(title, y, "for", minimax, baselines).drawn_as(
        lf.plots.titled("The estimate of b", partial(_plot_path, first, y, "b", 0.1)),
        lf.plots.titled("For the parameters, at ratio 0.5", partial(plot_prior, first, y)),
        lf.plots.titled("For the state, at ratio 0.5", partial(plot_prior, second, y)),
    )


def multiplicative() -> lf.Report:
    model = lf.create("additive_multiplicative", noise_std=0.1)
    grid, y = lf.Box(a=(2, 3)).grid(201), example_data("multiplicative")
    minimax = {
        "the likelihood": ConformityMinimax(model, grid, lf.create("likelihood", ratio=0.5)),
        "the EDF": ConformityMinimax(model, grid, lf.create("edf", ratio=0.5)),
    }
    baselines = {
        "maximum likelihood": lf.create("maximum_likelihood", model, grid),
        "moments": lf.create("multiplicative_moments"),
    }
    title = "Y = a X + V with X uniform on [0, 1], 20 times. The truth is a = 2."
    first, second = minimax.values()
    return _comparison(title, y, "under", minimax, baselines).drawn_as(
        lf.plots.titled("Under the likelihood", partial(_plot_path, first, y, "a", 2)),
        lf.plots.titled("Under the likelihood, at ratio 0.5", partial(plot_prior, first, y)),
        lf.plots.titled("Under the EDF", partial(_plot_path, second, y, "a", 2)),
        lf.plots.titled("Under the EDF, at ratio 0.5", partial(plot_edf, second, y)),
    )


def _plot_level(estimator: ConformityMinimax, flow: Array, ax: lf.plots.Axes) -> None:
    band = estimator.band(flow, "state")
    ax.plot(_NILE_YEARS, flow, ".", color=lf.plots.GRAY, ms=5, label="measured")
    lf.plots.curve(ax, _NILE_YEARS, band.value, band.limits(), label="level")
    lf.plots.finish(ax, "year", "flow at Aswan (10⁸ m³)")


def _plot_path(
    estimator: ConformityMinimax, y: Array, name: str, truth: float, ax: lf.plots.Axes
) -> None:
    estimator.path(y, ratio=np.linspace(0.05, 0.95, 19)).plot(ax, parameter=name)
    ax.axhline(truth, color=lf.plots.color(2), lw=3, alpha=0.5, zorder=1, label="truth")
    lf.plots.finish(ax)


def _comparison(
    title: str,
    y: Array,
    link: str,
    minimax: dict[str, ConformityMinimax],
    baselines: dict[str, lf.Estimator],
) -> lf.Report:
    paths = {f"minimax {link} {name}": e.path(y, ratio=_RATIOS) for name, e in minimax.items()}
    others: dict[str, Any] = {name: estimator.estimate(y) for name, estimator in baselines.items()}
    halfway = next(iter(paths.values()))[1]
    rows = [
        [name + ("" if getattr(other, "matched", True) else " (no solution)"), *other.value]
        for name, other in others.items()
    ]
    text = [
        title,
        *(f"{name[0].upper()}{name[1:]}:\n{path}" for name, path in paths.items()),
        lf.format_table(rows, ["with no guarantee", *halfway.parameters.names]),
        f"At ratio 0.5 of the first table: {halfway.guarantee}",
    ]
    return lf.Report(text="\n\n".join(text), results=paths | others)
