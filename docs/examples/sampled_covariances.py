"""Section 5.3 of "Exactly or Approximately Wasserstein Distributionally Robust Estimation
According to Wasserstein Radii Being Small or Large", with Ledoit-Wolf and radii from data added.

Run: python docs/examples/sampled_covariances.py [runs] [runs with radii from the samples]
"""

import sys
from collections import defaultdict

import numpy as np

import leastfav as lf
from leastfav_wasserstein import Gaussian, WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.demo import random_problem

SAMPLES = 100


def oracle_radius(law, rng, draws):
    """The paper's radius: the 95% quantile of a sample covariance's distance from the truth."""
    std = np.sqrt(np.linalg.eigvalsh(law.cov))
    rows = rng.standard_normal((draws, SAMPLES, len(std))) * std
    covs = rows.mT @ rows / SAMPLES
    overlap = np.sqrt(np.linalg.eigvalsh(covs * np.outer(std, std))).sum(axis=1)
    return np.quantile(np.sqrt(np.einsum("kii->k", covs) + std @ std - 2 * overlap), 0.95)


def estimators(truth, rng, draws, from_data):
    model, samples = (
        lf.LinearModel(np.eye(len(truth[0].mean))),
        [t.sample(SAMPLES, rng) for t in truth],
    )
    oracle = [oracle_radius(law, rng, draws) for law in truth]
    for name, center, radii in (
        ("plug-in Wiener", "empirical", (0, 0)),
        ("robust, the paper's radii", "empirical", oracle),
        ("Ledoit-Wolf Wiener", "ledoit_wolf", (0, 0)),
        ("robust around Ledoit-Wolf, the paper's radii", "ledoit_wolf", oracle),
    ):
        balls = (
            WassersteinBall.from_samples(rows, radius=radius, center=center, mean=0)
            for rows, radius in zip(samples, radii, strict=True)
        )
        yield name, WassersteinMinimax(model, *balls)
    for radii in ("coverage", "cross_validation") if from_data else ():
        yield (
            f"robust around Ledoit-Wolf, radii by {radii.replace('_', '-')}",
            WassersteinMinimax.from_samples(
                model, *samples, radii=radii, signal_mean=0, noise_mean=0
            ),
        )


def measure(dim, runs, runs_from_data, draws=100, seed=0):
    """For each method, its mean square error less the true Wiener estimator's, in each run."""
    rng, excess = np.random.default_rng([seed, dim]), defaultdict(list)
    for run in range(runs):
        _, signal_cov, noise_cov = random_problem(dim, rng)
        truth = Gaussian(0, signal_cov), Gaussian(0, noise_cov)
        best = np.trace(signal_cov @ np.linalg.solve(signal_cov + noise_cov, noise_cov))
        for name, estimator in estimators(truth, rng, draws, run < runs_from_data):
            excess[name].append(estimator.solve().error_under(*truth) - best)
    return {name: np.array(values) for name, values in excess.items()}


def main(runs=3000, runs_from_data=200):
    rows = []
    for dim in (10, 20):
        excess = measure(dim, runs, runs_from_data)
        rivals = excess["plug-in Wiener"], excess["Ledoit-Wolf Wiener"]
        for name, values in excess.items():
            mean = f"{values.mean():.3f} ± {values.std() / len(values) ** 0.5:.3f}"
            wins = (f"{np.mean(values < rival[: len(values)] - 1e-9):.0%}" for rival in rivals)
            rows.append([dim, name, len(values), mean, *wins])
    headers = ["d", "method", "runs", "excess error", "beats plug-in", "beats Ledoit-Wolf"]
    print(lf.format_table(rows, headers))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
