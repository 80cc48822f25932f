"""Figure 1 of E. Pchelintsev, "On improved estimation in a conditionally Gaussian regression".

Run: python -m docs.examples.papers.shrinkage FOLDER [--quick]
"""

from functools import partial
from itertools import chain

import numpy as np

import leastfav as lf
from docs.examples.papers.command import canvas, main
from leastfav_baselines import JamesStein
from leastfav_shrinkage import (
    AutoregressiveNoise,
    ConditionallyGaussian,
    OrnsteinUhlenbeckLevy,
    Shrinkage,
)

BATCH = 100
"""Each run of a study draws this many vectors."""


def as_published(noise, radius):
    return Shrinkage(noise, lf.Ball(radius), constant="paper", positive_part=False)


def white(dim, radius):
    return as_published(ConditionallyGaussian(dim, 1, 1), radius)


def simulated_risks(dim, radius, runs):
    """Under white noise, with θ at the edge of the ball."""
    theta = np.tile(radius * np.eye(dim)[0], (BATCH, 1))
    estimators = {"the paper's estimator": white(dim, radius), "maximum likelihood": np.asarray}
    if dim >= 3:
        estimators["James-Stein"] = JamesStein(noise_std=1, positive_part=False)
    table = lf.study(estimators, lambda rng: (theta, rng.normal(theta)), runs=runs)
    return {row.estimator: lf.Average.of(row.errors / BATCH) for row in table}


def risk_figure(dims, runs):
    title = "Figure 1: risks at θ = 0, exact (lines) and simulated (points)"
    figure, (left, right) = canvas(title, 2, xlabel="dimension p", ylabel="risk", xticks=dims[::2])
    exact = {
        "the paper's estimator": {p: p - white(p, 0).improvement for p in dims},
        "James-Stein": {p: 2 for p in dims if p >= 3},
        "maximum likelihood": {p: p for p in dims},
    }
    simulated = {p: simulated_risks(p, 0, runs) for p in dims}
    for axes, names in (left, list(exact)), (right, ["the paper's estimator"]):
        for name in names:
            (line,) = axes.plot(exact[name].keys(), exact[name].values(), label=name)
            points = [
                (p, simulated[p][name].mean, simulated[p][name].std_error) for p in exact[name]
            ]
            axes.errorbar(*zip(*points, strict=True), fmt=".", color=line.get_color())
    right.axhline(0.5, color="0.5", linestyle=":")
    right.set_ylabel("the paper's estimator alone")
    return figure


def fall(estimator, theta, simulate, runs):
    """The study's row for one estimator, on the batches that ``simulate`` draws at ``theta``."""
    truth = np.tile(theta, (BATCH, 1))
    (row,) = lf.study(estimator, lambda rng: (truth, simulate(theta, rng, size=BATCH)), runs=runs)
    return row


def autoregressive(correlation, runs):
    noise, theta = AutoregressiveNoise(dim=20, max_correlation=0.5), np.full(20, 3 / 20**0.5)
    simulate = partial(noise.simulate, correlation=correlation)
    yield f"AR(1) at a = {correlation}", fall(as_published(noise, 3), theta, simulate, runs)


def ornstein_uhlenbeck(reversion, runs):
    unit_noise = {"min_brownian_variance": 1, "max_total_variance": 1}
    process = OrnsteinUhlenbeckLevy(
        dim=5, periods=10, samples_per_period=48, max_reversion=reversion, **unit_noise
    )
    theta, path = 0.5 * np.eye(5)[0], partial(process.simulate, reversion=reversion)
    corrected = as_published(process, 0.5)
    # The paper takes the eigenvalues of the least-squares estimate's covariance to be 1/n or more.
    published = as_published(ConditionallyGaussian(5, 0.1, 0.1), 0.5)

    def least_squares(theta, rng, size):
        return corrected.unshrunk(path(theta, rng, size=size))

    words = f"Ornstein-Uhlenbeck at κ = {reversion}"
    yield f"{words}, corrected", fall(corrected, theta, path, runs)
    yield f"{words}, published", fall(published, theta, least_squares, runs)


def reproduce(quick):
    runs, dims = (30, [2, 3, 4]) if quick else (1000, list(range(2, 13)))
    findings = {f"exact risk at θ = 0, p = {p}": p - white(p, 0).improvement for p in (2, 10, 1000)}
    for dim, radius in (2, 0), (2, 3), (10, 0), (10, 1), (10, 3), (10, 10):
        for name, risk in simulated_risks(dim, radius, runs).items():
            findings[f"p = {dim}, ‖θ‖ = {radius}: {name}"] = risk
    cases = [autoregressive(a, runs) for a in (-0.5, 0.5)]
    cases += [ornstein_uhlenbeck(reversion, runs) for reversion in (0, 5, 50)]
    for words, row in chain(*cases):
        findings[f"{words}: claimed fall"] = row.bound
        findings[f"{words}: real fall"] = row.measured
    return {"shrinkage-1": risk_figure(dims, runs)}, findings


if __name__ == "__main__":
    main(__doc__, reproduce)
