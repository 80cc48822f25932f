"""Dense matrices, quadrature and simulation that share no code with the plugin."""

import numpy as np
from scipy import integrate, linalg, stats


def autoregressive_cov(dim, correlation, std=1.0):
    return std**2 * linalg.toeplitz(correlation ** np.arange(dim)) / (1 - correlation**2)


def rotated(eigenvalues, rng):
    rotation = stats.ortho_group.rvs(len(eigenvalues), random_state=rng)
    return rotation @ np.diag(eigenvalues) @ rotation.T


def complement(columns):
    """An orthonormal basis for what ``columns`` do not span."""
    return linalg.null_space(columns.T) if columns.size else np.eye(len(columns))


def spectrum(cov, columns):
    """tr − λ_max, λ_max and tr of the covariance of the residual from ``columns``."""
    basis = complement(columns)
    values = np.linalg.eigvalsh(basis.T @ cov @ basis)
    return values[:-1].sum(), values[-1], values.sum()


def hard_means(cov, radius, columns):
    """The centre of the ball, and its edge along the residual's quietest and loudest directions."""
    basis = complement(columns)
    directions = basis @ np.linalg.eigh(basis.T @ cov @ basis)[1]
    inside = columns @ np.full(columns.shape[1], 7.0)
    return [inside, inside + radius * directions[:, 0], inside + radius * directions[:, -1]]


def gaussian(cov, rng, size=20_000):
    return rng.multivariate_normal(np.zeros(len(cov)), cov, size, method="eigh")


def fall_interval(estimator, theta, signal, noise):
    """The true fall in risk, within four standard errors, from each draw and its mirror image."""
    falls = 0
    for y in (signal + noise, signal - noise):
        before, after = estimator.unshrunk(y) - theta, estimator.estimate(y).value - theta
        falls += ((before**2).sum(axis=1) - (after**2).sum(axis=1)) / 2
    error = 4 * falls.std() / len(falls) ** 0.5
    return falls.mean() - error, falls.mean() + error


def white_fall(threshold, dim, distance):
    """The exact fall in risk of (1 − c/‖Y‖) Y in unit white noise, from the definition of risk.

    It is 2c E[(‖Y‖² − θ'Y)/‖Y‖] − c², and Y has one coordinate along θ and a χ across it.
    """
    along = np.linspace(-9, 9, 1801)
    across = np.linspace(0, dim**0.5 + 9, 1801)[1:, None]
    norm = np.hypot(distance + along, across)
    density = stats.norm.pdf(along) * stats.chi.pdf(across, dim - 1)
    inner = integrate.simpson(density * (norm - distance * (distance + along) / norm), x=along)
    mean = integrate.simpson(np.r_[2 * inner[0] - inner[1], inner], x=np.r_[0, across[:, 0]])
    return 2 * threshold * mean - threshold**2


def ornstein_uhlenbeck_cov(times, reversion):
    """The covariance of the path itself, from 0, for a unit Brownian motion."""
    s, t = np.meshgrid(times, times)
    if reversion == 0:
        return np.minimum(s, t)
    shared = -np.expm1(-2 * reversion * np.minimum(s, t)) / (2 * reversion)
    return np.exp(-reversion * np.abs(s - t)) * shared


def trigonometric_primitives(times, dim):
    """∫₀ᵗ of 1, √2 cos 2πs, √2 sin 2πs, ..."""
    columns = [times]
    for rate in 2 * np.pi * np.arange(1, dim):
        columns += [
            2**0.5 * np.sin(rate * times) / rate,
            2**0.5 * (1 - np.cos(rate * times)) / rate,
        ]
    return np.column_stack(columns[:dim])


def path_weights(times, dim):
    """The matrix that takes a path to the regression of its increments on the basis."""
    difference = np.diff(np.eye(len(times)), axis=0)
    return np.linalg.pinv(difference @ trigonometric_primitives(times, dim)) @ difference
