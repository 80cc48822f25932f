"""Denoise scikit-learn's 8 × 8 digits from a few samples of the digits and of the noise.

The digits are the UCI "Optical Recognition of Handwritten Digits" data of E. Alpaydin and
C. Kaynak. Run: python docs/examples/digits.py [splits]
"""

import sys
from collections import defaultdict

import numpy as np
from sklearn.datasets import load_digits

import leastfav as lf
from leastfav_wasserstein import Gaussian, WassersteinBall, WassersteinMinimax

MODEL = lf.LinearModel(np.eye(64))
PIXELS = np.argwhere(np.ones((8, 8)))
# A deviation of 4 grey levels out of 16, and a correlation of 0.7 between neighbouring pixels.
NOISE = Gaussian(0, 16 * 0.7 ** np.linalg.norm(PIXELS[:, None] - PIXELS, axis=2))


def wiener(signal, noise, center):
    balls = (WassersteinBall.from_samples(s, radius=0, center=center) for s in (signal, noise))
    return WassersteinMinimax(MODEL, *balls)


METHODS = {
    "plug-in Wiener": lambda x, w: wiener(x, w, "empirical"),
    "Ledoit-Wolf Wiener": lambda x, w: wiener(x, w, "ledoit_wolf"),
    "robust, cross-validated": lambda x, w: WassersteinMinimax.from_samples(
        MODEL, x, w, radii="cross_validation"
    ),
    "robust, coverage": lambda x, w: WassersteinMinimax.from_samples(MODEL, x, w),
}


def measure(count, splits, seed=0):
    """For each method, the error on all held-out digits and its own claim, in each split."""
    digits, rng, results = (
        load_digits().data,
        np.random.default_rng([seed, count]),
        defaultdict(list),
    )
    for _ in range(splits):
        train, test = np.split(rng.permutation(digits), [count])
        noise, truth = NOISE.sample(count, rng), Gaussian(test.mean(0), np.cov(test.T, bias=True))
        for name, build in METHODS.items():
            solution = build(train, noise).solve()
            results[name].append((solution.error_under(truth, NOISE), solution.risk))
    return {name: np.transpose(pairs) for name, pairs in results.items()}


def main(splits=60):
    rows = []
    for count in (20, 50, 200):
        results = measure(count, splits)
        baseline = results["Ledoit-Wolf Wiener"][0]
        for name, (errors, claims) in results.items():
            means = f"{errors.mean():.1f}", f"{errors.mean() / baseline.mean() - 1:+.1%}"
            lost = (
                f"{np.sum(errors > baseline)}, by up to {max((errors / baseline).max() - 1, 0):.1%}"
            )
            rows.append(
                [count, name, *means, lost, f"{claims.mean():.0f}", np.sum(errors <= claims)]
            )
    headers = ["N", "method", "error", "vs Ledoit-Wolf", "splits lost", "claim", "claims that held"]
    print(f"{splits} splits\n{lf.format_table(rows, headers)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
