"""The peer for the maximin problem: Frank-Wolfe with fully adaptive steps.

The method is from "Bridging Bayesian and Minimax Mean Square Error Estimation via Wasserstein
Distributionally Robust Optimization". It stops on the same relative gap as our solver.
"""

import numpy as np


def wiener(matrix, signal_cov, noise_cov):
    cross = matrix @ signal_cov
    gain = np.linalg.solve(cross @ matrix.T + noise_cov, cross).T
    return gain, np.trace(signal_cov) - np.vdot(gain.T, cross)


def farthest(gradient, factor, radius):
    """The covariance in the ball that has the largest inner product with ``gradient``."""
    values, axes = np.linalg.eigh(gradient)
    rotated = axes.T @ factor
    weights = np.vecdot(rotated, rotated) * values**2
    price, step = values[-1] + weights[-1] ** 0.5 / radius, np.inf
    while step > 1e-12 * price:  # Newton's method on the secular equation, from below
        terms = weights / (price - values) ** 2
        step = terms.sum() * (terms.sum() ** 0.5 / radius - 1) / (terms / (price - values)).sum()
        price += step
    moved = axes * (price / (price - values)) @ rotated
    return moved @ moved.T


def frank_wolfe(matrix, signal_cov, noise_cov, signal_radius, noise_radius, tol=1e-6):
    """The maximin risk, from below."""
    covs, radii = [signal_cov, noise_cov], (signal_radius, noise_radius)
    factors = [np.linalg.cholesky(cov) for cov in covs]
    (gain, risk), smoothness = wiener(matrix, *covs), None
    while True:
        error = np.eye(len(gain)) - gain @ matrix
        gradients = error.T @ error, gain.T @ gain
        corners = map(farthest, gradients, factors, radii)
        directions = [corner - cov for corner, cov in zip(corners, covs, strict=True)]
        gap = sum(map(np.vdot, directions, gradients))
        if gap <= tol * risk:
            return risk
        length = sum(map(np.vdot, directions, directions))
        # Never so small that the step is cut off at one, which would repeat evaluations.
        smoothness = max((smoothness or 0) / 2, gap / length)
        while True:
            step = gap / (smoothness * length)
            trial = [cov + step * way for cov, way in zip(covs, directions, strict=True)]
            gain, value = wiener(matrix, *trial)
            if value >= risk + step * gap / 2:
                break
            smoothness *= 2
        covs, risk = trial, value
