"""Seeded problems: the paper's own, and a generator of awkward ones."""

from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein import WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.demo import random_problem


class Case(NamedTuple):
    matrix: np.ndarray
    signal_cov: np.ndarray
    noise_cov: np.ndarray
    signal_radius: float
    noise_radius: float
    signal_mean: np.ndarray | None = None
    noise_mean: np.ndarray | None = None

    def estimator(self, **options):
        return WassersteinMinimax(
            lf.LinearModel(self.matrix),
            signal=WassersteinBall(self.signal_cov, self.signal_radius, self.signal_mean),
            noise=WassersteinBall(self.noise_cov, self.noise_radius, self.noise_mean),
            **options,
        )

    @property
    def singular(self):
        return any(np.linalg.matrix_rank(c) < len(c) for c in (self.signal_cov, self.noise_cov))


def scalar(signal_radius, noise_radius, matrix=1.0, signal_var=1.0, noise_var=1.0):
    parts = (np.array([[value]]) for value in (matrix, signal_var, noise_var))
    return Case(*parts, signal_radius, noise_radius)


def paper(dim, signal_radius=None, noise_radius=None, *, identity=False):
    """Section 5.1's recipe; the radii default to √d."""
    matrix, *covs = random_problem(dim)
    radii = (dim**0.5 if radius is None else radius for radius in (signal_radius, noise_radius))
    return Case(np.eye(dim) if identity else matrix, *covs, *radii)


def few_samples(dim, samples, share=0.5, *, identity=False):
    """Sample covariances of rank ``samples``, with radii ``share`` times √tr Σ."""
    rng, case = np.random.default_rng(1), paper(dim, identity=identity)
    draws = [np.linalg.cholesky(cov) @ rng.standard_normal((dim, samples)) for cov in case[1:3]]
    covs = [draw @ draw.T / samples for draw in draws]
    return Case(case.matrix, *covs, *(share * np.trace(cov) ** 0.5 for cov in covs))


def rotation(rng, dim):
    return np.linalg.qr(rng.standard_normal((dim, dim))).Q


def awkward(seed, *, dims=(1, 12), decades=6, radii=(-4, 1), singular=0.3):
    """A rotated problem, with any of: rectangular, rank-deficient or ill-conditioned H; condition
    numbers up to 10^decades; singular covariances; radii from 1e-4 to 10 times √tr Σ."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(dims[0], dims[1] + 1, 2)
    rank = min(n, m)
    match rng.integers(4):
        case 0:
            m, matrix = n, np.eye(n)
        case 1:
            matrix = rng.standard_normal((m, n))
        case 2:
            rank = rng.integers(1, rank + 1)
            matrix = rng.standard_normal((m, rank)) @ rng.standard_normal((rank, n))
        case _:
            values = 10 ** (decades / 3 * rng.uniform(-1, 1, rank))
            matrix = rotation(rng, m)[:, :rank] * values @ rotation(rng, n)[:rank]
    covs = []
    for dim in (n, m):
        values = 10 ** (decades * (rng.uniform(-1, 1) / 3 - rng.random() * rng.random(dim)))
        if dim > 1 and rng.random() < singular:
            values[rng.integers(1, dim) :] = 0
        axes = rotation(rng, dim)
        covs.append(axes * values @ axes.T)
    sizes = (np.trace(cov) ** 0.5 * 10 ** rng.uniform(*radii) for cov in covs)
    return Case(matrix, *covs, *sizes, rng.standard_normal(n), rng.standard_normal(m))


def mild(seed, **options):
    """An `awkward` problem that a generic SDP solver still gets right."""
    return awkward(seed, **{"dims": (1, 4), "decades": 1.5, "radii": (-1, 0.5), **options})


def circular(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def twisted(case, seed=0):
    """``case`` with a random phase on each entry of H, and its covariances in complex axes."""
    rng = np.random.default_rng(seed)
    axes = [np.linalg.qr(circular(rng, *cov.shape)).Q for cov in case[1:3]]
    covs = (q @ cov @ q.conj().T for q, cov in zip(axes, case[1:3], strict=True))
    means = (circular(rng, len(q)) for q in axes)
    phases = np.exp(2j * np.pi * rng.random(case.matrix.shape))
    return Case(case.matrix * phases, *covs, *case[3:5], *means)


def subcarriers(count, signal_radius=0.2, noise_radius=0.1, dim=4):
    """Rayleigh channels that carry unit-power symbols, 10 dB above white noise."""
    matrices = circular(np.random.default_rng(0), count, dim, dim)
    return Case(matrices, np.eye(dim), np.eye(dim) / 10, signal_radius, noise_radius)
