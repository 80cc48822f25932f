"""``leastfav demo shrinkage``: what is guaranteed, beside what simulation delivers."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav_shrinkage.autoregressive import AutoregressiveNoise
from leastfav_shrinkage.estimator import Shrinkage
from leastfav_shrinkage.noise import ConditionallyGaussian
from leastfav_shrinkage.ornstein_uhlenbeck import OrnsteinUhlenbeckLevy

Table = dict[str, lf.Array]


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
    return lf.Report(text=text, results={name: table for name, (_, table) in sections.items()})


def _risk_figure(rng: np.random.Generator) -> Table:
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
                "default": _losses(Shrinkage(model, paper.uncertainty).estimate(y).value, 0).mean(),
            }
        )
    return _by_column(rows)


def _autoregressive(rng: np.random.Generator) -> Table:
    model = AutoregressiveNoise(dim=20, max_correlation=0.5)
    estimator, theta = Shrinkage(model, lf.Ball(radius=3)), np.full(20, 3 / 20**0.5)
    rows = []
    for correlation in (-0.5, 0, 0.5):
        y = model.simulate(theta, rng, correlation=correlation, size=20_000)
        rows.append({"correlation": correlation, **_compare(estimator, y, theta)})
    return _by_column(rows)


def _jumps(rng: np.random.Generator) -> Table:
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


def _by_column(rows: list[dict[str, Any]]) -> Table:
    return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}


def _format(table: Table) -> str:
    rows = ([f"{cell:.4g}" for cell in row] for row in zip(*table.values(), strict=True))
    return lf.format_table(rows, list(table))
