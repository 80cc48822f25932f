"""The random problems of the paper's experiments."""

import numpy as np

import leastfav as lf
from leastfav import toolkit


def random_problem(dim: int, rng: toolkit.Seed = 0) -> tuple[lf.Array, lf.Array, lf.Array]:
    """The paper's Gaussian H, and its covariances with eigenvalues in [1, 5] and [1, 2]."""
    generator = np.random.default_rng(rng)

    def covariance(largest: float) -> lf.Array:
        square = generator.standard_normal((dim, dim))
        axes = np.linalg.eigh(square + square.T).eigenvectors
        return np.asarray(axes * generator.uniform(1, largest, dim) @ axes.T)

    return generator.standard_normal((dim, dim)), covariance(5), covariance(2)
