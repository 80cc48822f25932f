"""How often two balls from samples both hold the truth.

Run: python docs/examples/coverage_of_radii.py [repeats] [center]
"""

import sys

import numpy as np

import leastfav as lf
from leastfav_wasserstein import WassersteinMinimax

# Each has mean 0 and variance 1.
LAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "Student, 3 degrees": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "lognormal": lambda rng, shape: (rng.lognormal(0, 1, shape) - 1.648721) / 2.161197,
}
SIZES = (1, 10), (5, 10), (5, 100), (20, 10), (20, 50)


def measure(law, dim, count, center, repeats, seed=0):
    """The joint coverage at a confidence of 0.95, and the median radius over the ideal one."""
    rng = np.random.default_rng(seed)
    # A signal whose variances fall as 1/k², and white noise.
    stds = 1 / np.arange(1, dim + 1), np.ones(dim)
    radii, distances = np.empty((2, repeats, 2))
    for i in range(repeats):
        samples = [LAWS[law](rng, (count, dim)) * std for std in stds]
        model = lf.LinearModel(np.eye(dim))
        estimator = WassersteinMinimax.from_samples(model, *samples, center=center, rng=rng)
        balls = estimator.signal, estimator.noise
        radii[i] = [ball.radius for ball in balls]
        distances[i] = [b.distance((0, np.diag(s**2))) for b, s in zip(balls, stds, strict=True)]
    excess = np.median(radii, axis=0) / np.quantile(distances, 0.975, axis=0)
    return (distances <= radii).all(axis=1).mean(), excess.mean()


def main(repeats=200, center="ledoit_wolf"):
    print("law", *(f"d = {dim}, N = {count}" for dim, count in SIZES), sep=" | ")
    for law in LAWS:
        cells = (measure(law, dim, count, center, int(repeats)) for dim, count in SIZES)
        print(
            law, *(f"{share:.1%} ({excess:.2f})" for share, excess in cells), sep=" | ", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
