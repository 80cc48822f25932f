"""How often two balls from samples both hold the truth, beside a plain bootstrap's.

Run: python docs/examples/coverage_of_radii.py [repeats]
"""

import sys

import numpy as np

import leastfav as lf
from leastfav_wasserstein import WassersteinBall, WassersteinMinimax

# Each has mean 0 and variance 1.
LAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "Student, 5 degrees": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "lognormal": lambda rng, shape: (rng.lognormal(0, 1, shape) - 1.648721) / 2.161197,
}
SIZES = (1, 10), (5, 10), (5, 100), (20, 10), (20, 50)


def plain_bootstrap(rows, center, level, rng):
    """The ball whose radius is a quantile of the distances from resamples to their parent."""
    parent = WassersteinBall.from_samples(rows, radius=0, center=center)
    resamples = (rng.choice(rows, len(rows)) for _ in range(100))
    centers = (WassersteinBall.from_samples(r, radius=0, center=center).center for r in resamples)
    return parent.with_radius(np.quantile([parent.distance(c) for c in centers], level))


def measure(law, dim, count, center, repeats, *, plain=False, seed=0):
    """The joint coverage at a confidence of 0.95, and the mean radius over the ideal one."""
    rng = np.random.default_rng(seed)
    # A signal whose variances fall as 1/k², and white noise.
    stds = 1 / np.arange(1, dim + 1), np.ones(dim)
    radii, distances = np.empty((2, repeats, 2))
    for i in range(repeats):
        samples = [LAWS[law](rng, (count, dim)) * std for std in stds]
        if plain:
            balls = [plain_bootstrap(rows, center, 0.975, rng) for rows in samples]
        else:
            model = lf.LinearModel(np.eye(dim))
            estimator = WassersteinMinimax.from_samples(model, *samples, center=center, rng=rng)
            balls = estimator.signal, estimator.noise
        radii[i] = [ball.radius for ball in balls]
        distances[i] = [b.distance((0, np.diag(s**2))) for b, s in zip(balls, stds, strict=True)]
    excess = radii.mean(axis=0) / np.quantile(distances, 0.975, axis=0)
    return (distances <= radii).all(axis=1).mean(), excess.mean()


def main(repeats=200):
    rows = []
    for law in LAWS:
        for dim, count in SIZES:
            plain = ""
            if law == "normal":  # the kindest case
                plain = f"{measure(law, dim, count, 'empirical', repeats, plain=True)[0]:.1%}"
            ours = (measure(law, dim, count, c, repeats) for c in ("empirical", "ledoit_wolf"))
            cells = (f"{covered:.1%} ({excess:.2f})" for covered, excess in ours)
            rows.append([law, dim, count, plain, *cells])
    print(lf.format_table(rows, ["law", "d", "N", "plain bootstrap", "empirical", "Ledoit-Wolf"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
