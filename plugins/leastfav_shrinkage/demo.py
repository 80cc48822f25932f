"""``leastfav demo shrinkage``: what is guaranteed, beside what simulation delivers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf
from leastfav_shrinkage.autoregressive import AutoregressiveNoise
from leastfav_shrinkage.estimator import Shrinkage
from leastfav_shrinkage.noise import ConditionallyGaussian
from leastfav_shrinkage.ornstein_uhlenbeck import OrnsteinUhlenbeckLevy
from leastfav_shrinkage.plots import plot_shrinkage

Columns = dict[str, lf.Array]

_AUTOREGRESSIVE = AutoregressiveNoise(dim=20, max_correlation=0.5)


def shrinkage_demo() -> lf.Report:
    rng = np.random.default_rng(2011)
    sections = {
        "risk": (
            'Risk at θ = 0 in unit white noise: figure 1 of "On improved estimation in a\n'
            "conditionally Gaussian regression\". The paper's estimator tends to 0.5, but is told "
            "that\nθ = 0 (radius 0), which James-Stein is not. "
            "Positive parts (James-Stein+ and our\ndefault) are simulated.",
            _risk_figure(rng),
        ),
        "autoregressive": (
            "Fall in risk under AR(1) noise: 20 coordinates, a correlation known only to lie "
            "within\n±0.5, and θ on the edge of a ball of radius 3.",
            _autoregressive(rng),
        ),
        "jumps": (
            "Fall in risk under Ornstein-Uhlenbeck noise: 5 trigonometric coefficients from 10 "
            "periods,\nand θ on the edge of a ball of radius 0.3. The paper's constant ignores "
            "the reversion.\nWhere that is strong it claims a fall, and raises the risk.",
            _jumps(rng),
        ),
    }
    text = "\n\n".join(f"{title}\n\n{_format(table)}" for title, table in sections.values())
    tables = {name: table for name, (_, table) in sections.items()}
    estimator, theta = _autoregressive_problem()
    sample = _AUTOREGRESSIVE.simulate(theta, rng, correlation=0.5)
    falls = partial(_plot_falls, tables["autoregressive"], "correlation")
    return lf.Report(text=text, results=tables).drawn_as(
        lf.plots.titled(
            "At θ = 0, which James-Stein is not told", partial(_plot_risks, tables["risk"])
        ),
        lf.plots.titled("One sample in AR(1) noise", partial(plot_shrinkage, estimator, sample)),
        lf.plots.titled("AR(1) noise", falls),
        lf.plots.titled(
            "Ornstein-Uhlenbeck noise", partial(_plot_falls, tables["jumps"], "reversion")
        ),
    )


def _risk_figure(rng: np.random.Generator) -> Columns:
    rows = []
    for dim in (2, 3, 5, 10, 20, 50, 100):
        model = ConditionallyGaussian(dim, min_eigenvalue=1, max_eigenvalue=1)
        paper = Shrinkage(model, lf.Ball(radius=0), constant="paper", positive_part=False)
        y = rng.standard_normal((10_000, dim))
        stein = lf.create("james_stein").estimate(y).value if dim > 2 else y
        rows.append(
            {
                "p": dim,
                "unshrunk": dim,
                "James-Stein": 2,  # exactly, and at p = 2 it is the unshrunk estimate
                "James-Stein+": _losses(stein, 0).mean(),
                "paper": dim - paper.improvement,
                "paper, simulated": _losses(paper.estimate(y).value, 0).mean(),
                "default": _losses(Shrinkage(model, paper.ball).estimate(y).value, 0).mean(),
            }
        )
    return _by_column(rows)


def _autoregressive_problem() -> tuple[Shrinkage, lf.Array]:
    return Shrinkage(_AUTOREGRESSIVE, lf.Ball(radius=3)), np.full(20, 3 / 20**0.5)


def _autoregressive(rng: np.random.Generator) -> Columns:
    estimator, theta = _autoregressive_problem()
    rows = []
    for correlation in (-0.5, 0, 0.5):
        y = _AUTOREGRESSIVE.simulate(theta, rng, correlation=correlation, size=20_000)
        rows.append({"correlation": correlation, **_compare(estimator, y, theta)})
    return _by_column(rows)


def _jumps(rng: np.random.Generator) -> Columns:
    ball, theta = lf.Ball(radius=0.3), np.array([0, 0.3, 0, 0, 0])
    rows = []
    for reversion, jump_rate in ((0, 0.5), (5, 0.5), (50, 0)):
        model = OrnsteinUhlenbeckLevy(
            dim=5,
            periods=10,
            samples_per_period=24,
            max_reversion=reversion,
            min_brownian_variance=1,
            max_total_variance=1 + jump_rate,
        )
        paths = model.simulate(theta, rng, reversion=reversion, jump_rate=jump_rate, size=4000)
        claimed = ConditionallyGaussian(5, 1 / 10, mean_max_eigenvalue=(1 + 5 * jump_rate) / 10)
        paper = Shrinkage(claimed, ball, constant="paper", positive_part=False)
        theirs = _compare(paper, model.unshrunk(paths), theta)
        rows.append(
            {
                "reversion": reversion,
                "jump rate": jump_rate,
                **_compare(Shrinkage(model, ball), paths, theta),
                "paper claims": theirs["guaranteed"],
                "paper gives": theirs["simulated"],
            }
        )
    return _by_column(rows)


def _compare(estimator: Shrinkage, y: lf.Array, theta: lf.Array) -> dict[str, float]:
    unshrunk = _losses(estimator.unshrunk(y), theta)
    fall = unshrunk - _losses(estimator.estimate(y).value, theta)
    return {
        "unshrunk risk": unshrunk.mean(),
        "guaranteed": estimator.improvement,
        "simulated": fall.mean(),
        "± error": fall.std() / len(fall) ** 0.5,
    }


def _losses(values: lf.Array, theta: Any) -> lf.Array:
    return np.asarray(np.square(values - theta).sum(axis=1))


def _by_column(rows: list[dict[str, Any]]) -> Columns:
    return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}


def _format(table: Columns) -> str:
    rows = ([f"{cell:.4g}" for cell in row] for row in zip(*table.values(), strict=True))
    return lf.format_table(rows, list(table))


def _plot_risks(table: Columns, ax: lf.plots.Axes) -> None:
    for place, name in enumerate(["default", "paper", "James-Stein+", "James-Stein"]):
        lf.plots.curve(ax, table["p"], table[name], label=name, place=place)
    ax.set(xscale="log", ylim=(0, 2.1))
    ax.set_xticks(table["p"], [f"{dim:g}" for dim in table["p"]])
    ax.minorticks_off()
    lf.plots.finish(ax, "dimension p, which is also the unshrunk risk", "mean square error")


def _plot_falls(table: Columns, setting: str, ax: lf.plots.Axes) -> None:
    cases = [f"{value:g}" for value in table[setting]]
    pairs = [("simulated", "guaranteed"), ("paper gives", "paper claims")]
    for place, (found, claimed) in enumerate(pair for pair in pairs if pair[0] in table):
        lf.plots.dots(ax, cases, table[found], label=found, place=place)
        lf.plots.dots(
            ax, cases, table[claimed], label=claimed, place=place, marker="|", ms=11, mew=2
        )
    ax.axvline(0, color=lf.plots.GRAY, lw=1)
    lf.plots.finish(ax, "fall in mean square error", setting)
