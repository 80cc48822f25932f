"""Figures 5.1 to 5.3 of "Exactly or Approximately Wasserstein Distributionally Robust Estimation
According to Wasserstein Radii Being Small or Large".

Run: python -m docs.examples.papers.wasserstein FOLDER [--quick]
"""

import numpy as np

import leastfav as lf
from docs.examples import sampled_covariances
from docs.examples.papers.command import canvas, main
from leastfav_wasserstein import WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.demo import random_problem

RIVALS = {"plug-in Wiener": "nominal Wiener", "robust, the paper's radii": "robust"}


def estimator(problem, signal_radius, noise_radius):
    matrix, signal_cov, noise_cov = problem
    balls = WassersteinBall(signal_cov, signal_radius), WassersteinBall(noise_cov, noise_radius)
    return WassersteinMinimax(lf.LinearModel(matrix), *balls)


def risks(problem, noise_radii):
    """Section 5.1: the optimal values of (35), (62) and (122), at the signal radius 3."""
    rows = []
    for radius in noise_radii:
        minimax = estimator(problem, 3, radius)
        solution = minimax.solve()
        audit = minimax.worst_case(solution.maximin_gain)
        rows.append([solution.maximin_risk, solution.risk, audit.risk])
    return np.transpose(rows)


def thresholds(problem, signal_radii):
    """Section 5.2: Theorem 3.7's noise radius, and that at which the saddle point is lost."""
    product = np.prod([np.linalg.eigvalsh(cov)[0] for cov in problem[1:]]) ** 0.5
    actual = [estimator(problem, radius, 1).critical_noise_radius() for radius in signal_radii]
    return product / signal_radii, np.array(actual)


def risk_figure(problem, radii):
    figure, (left, right) = canvas(
        "Figure 5.1: the loss of the saddle point, d = 20", 2, xlabel="noise radius"
    )
    names = "maximin value", "best affine estimator", "maximin estimator's\nworst case"
    curves = risks(problem, radii)
    for name, curve, style in zip(names, curves, ("o-", "s--", "^:"), strict=True):
        left.plot(radii, curve, style, markersize=4, label=name)
        right.plot(radii, curve - curves[0], style, markersize=4)
    left.set_ylabel("mean square error")
    right.set_ylabel("the same, less the maximin value")
    return figure


def threshold_figure(problem, radii):
    title = "Figure 5.2: where a saddle point exists, d = 20"
    figure, axes = canvas(title, xlabel="signal radius", ylabel="noise radius", yscale="log")
    sufficient, actual = thresholds(problem, radii)
    axes.plot(radii, actual, label="actual bound")
    axes.plot(radii, sufficient, "--", label="sufficient condition")
    axes.fill_between(radii, actual, 0.05, alpha=0.12, label="a saddle point exists")
    axes.set_ylim(bottom=0.05)
    return figure


def histogram_figure(excess):
    title = "Figure 5.3: covariances from 100 samples"
    figure, panels = canvas(title, 2, xlabel="error less the true Wiener estimator's")
    for axes, (dim, errors) in zip(panels, excess.items(), strict=True):
        bins = np.histogram_bin_edges([errors[name] for name in RIVALS], 50)
        for name, label in RIVALS.items():
            axes.hist(errors[name], bins, alpha=0.6, label=label)
        axes.set(title=f"d = {dim}", ylabel="runs")
    return figure


def conclusions(problems, radii, excess):
    maximin, affine, audited = np.stack([risks(problem, radii) for problem in problems], axis=1)
    sufficient, actual = np.stack([thresholds(problem, radii) for problem in problems], axis=1)
    lost, slack = audited > maximin * (1 + 1e-5), 1 + 2e-6
    ordered = (maximin <= affine * slack) & (affine <= audited * slack)
    events = {
        "5.1: a saddle point at noise radius 1": ~lost[:, 0],
        "5.1: none at noise radius 10": lost[:, -1],
        "5.1: once lost, it stays lost": (np.diff(lost.astype(int)) >= 0).all(axis=1),
        "5.1: the three values are in order": ordered.all(axis=1),
        "5.2: the sufficient radius is below the actual one": (sufficient < actual).all(axis=1),
        "5.2: their difference falls throughout": (np.diff(actual - sufficient) < 0).all(axis=1),
    }
    for words, happened in events.items():
        yield words, lf.Average.of_shares(happened)
    for place in 0, -1:
        ratio = lf.Average.of((actual / sufficient)[:, place])
        yield f"5.2: actual / sufficient at signal radius {radii[place]:g}", ratio
    for dim, errors in excess.items():
        for name in *RIVALS, "Ledoit-Wolf Wiener":
            yield f"5.3, d = {dim}: excess error of {name}", lf.Average.of(errors[name])
        for name in "plug-in Wiener", "Ledoit-Wolf Wiener":
            wins = errors["robust, the paper's radii"] < errors[name]
            yield f"5.3, d = {dim}: robust beats {name}", lf.Average.of_shares(wins)


def reproduce(quick):
    seeds, runs, points = (2, 8, (3, 3, 2)) if quick else (20, 3000, (19, 91, 10))
    noise_radii, signal_radii, coarse = (np.linspace(1, 10, count) for count in points)
    problems = [random_problem(20, seed) for seed in range(seeds)]
    excess = {dim: sampled_covariances.measure(dim, runs, 0) for dim in (10, 20)}
    figures = {
        "wasserstein-1": risk_figure(problems[0], noise_radii),
        "wasserstein-2": threshold_figure(problems[0], signal_radii),
        "wasserstein-3": histogram_figure(excess),
    }
    return figures, dict(conclusions(problems, coarse, excess))


if __name__ == "__main__":
    main(__doc__, reproduce)
