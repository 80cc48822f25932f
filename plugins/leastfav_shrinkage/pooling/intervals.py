"""Intervals for the units, for the coefficients and for τ."""

import math

import numpy as np

import leastfav as lf
from leastfav_shrinkage.pooling.critical import normal_quantile, shortest_intervals
from leastfav_shrinkage.pooling.effects import Units, WeightedFit, solve_falling


def unit_intervals(units: Units, fit: WeightedFit, confidence: float) -> tuple[lf.Array, lf.Array]:
    """Each interval's centre less y and its half-width, in units of its σ.

    Each unit is compared with the prediction p from the others, and gets the shortest interval for
    a working value of ρ² = E (θ − p)²/σ². The worst chance of a miss is concave in the true ρ², so
    its tangent bounds it, and (y − p)²/σ² − 1 estimates that ρ² without bias. The working values
    are raised together until the sum of the tangents, with an allowance for its own noise, is
    within the level. No law of the effects enters, nor their independence of σ.
    """
    free = 1 - fit.leverages
    shift, reach = np.zeros_like(free), np.full_like(free, normal_quantile(confidence))
    noise_share = units.variances * fit.precisions * free  # of the variance of y − p
    # Where the others predict nothing, or nothing that compares with y, the raw interval is best.
    pooled = np.flatnonzero((free > 1e-6) & (noise_share > 1e-7))
    if not (count := len(pooled)):
        return shift, reach
    pooled = pooled[np.argsort(noise_share[pooled])]  # interpolation is far quicker in order
    free, total = free[pooled], 1 / noise_share[pooled]  # 1 + ρ², as fitted
    gaps = fit.residuals[pooled] * np.sqrt(total / free)  # (y − p)/σ
    seen = gaps**2 - 1
    table = shortest_intervals(confidence)
    allowance = 1 + 2 / count  # in standard deviations; simulation set it for short tables

    def excess(inflation: float) -> float:
        squares = (1 + inflation) * total - 1
        elasticities = np.interp(np.sqrt(squares), table.ratio, table.elasticity, right=0)
        slopes = elasticities / squares
        noise = math.sqrt(slopes**2 @ ((2 + 4 * squares) / free))
        needed = max(float(slopes @ seen), 0) + allowance * noise
        return math.log(needed / elasticities.sum()) if needed else -1.0

    inflation = solve_falling(excess, 2 / math.sqrt(count), 1e-4 / math.sqrt(count))
    weights, critical = table.at(np.sqrt((1 + inflation) * total - 1))
    shift[pooled], reach[pooled] = (weights - 1) * gaps, weights * critical
    return shift, reach


def prediction_errors(units: Units, fit: WeightedFit, basis: lf.Array, tau2: float) -> lf.Array:
    """The mean square errors of the predictions for new units, if ``tau2`` is the true one."""
    loads = fit.root @ fit.axes
    cov = (loads * (units.variances + tau2) * fit.precisions) @ loads.T
    return np.asarray(tau2 + np.einsum("kn,kn->n", cov @ basis, basis))


def coefficient_reach(
    units: Units, fit: WeightedFit, rows: lf.Array, upper_tau2: float, confidence: float
) -> lf.Array:
    """The half-width for each of ``rows`` @ coefficients: the widest of three usual ones."""
    from scipy.special import stdtrit

    squares = np.dot(rows @ fit.root, fit.axes) ** 2
    # Hartung and Knapp's; the sandwich, for effects whose size varies; and that for a larger τ².
    scaled = squares.sum(axis=1) * max(1, fit.chi_square / units.freedom)
    sandwich = squares @ (fit.residuals**2 / np.maximum(1 - fit.leverages, 1e-6))
    wider = squares @ ((units.variances + (fit.tau2 + upper_tau2) / 2) * fit.precisions)
    student = -stdtrit(units.freedom, (1 - confidence) / 2) * np.sqrt(np.maximum(scaled, sandwich))
    return np.asarray(np.maximum(student, normal_quantile(confidence) * np.sqrt(wider)))


def tau2_limits(units: Units, fit: WeightedFit, confidence: float) -> tuple[float, float]:
    """The Q-profile interval, widened where the residuals have heavier tails than normal ones."""
    from scipy.special import ndtr

    squares = fit.residuals**2
    variability = squares.var() / (2 * squares.mean() ** 2) if fit.chi_square > 1e-100 else 1
    tail = max(ndtr(-normal_quantile(confidence) * math.sqrt(max(variability, 1))), 1e-15)
    return units.limit(1 - tail, fit.tau2), units.limit(tail, fit.tau2)
