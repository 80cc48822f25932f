"""Pooling on plain arrays: the units' estimates and intervals, and the population's."""

import math
from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_shrinkage.pooling.critical import normal_quantile
from leastfav_shrinkage.pooling.design import Regressors
from leastfav_shrinkage.pooling.effects import Units, WeightedFit
from leastfav_shrinkage.pooling.intervals import (
    coefficient_reach,
    prediction_errors,
    tau2_limits,
    unit_intervals,
)

_UNINFORMATIVE = 100
"""A unit with this many times the upper quartile of √(σ² + τ²) counts as having no value."""
_RANGE = 1e50


class PooledUnits(NamedTuple):
    prediction: lf.Array
    factor: lf.Array
    shift: lf.Array
    """Each interval's centre less y. Where ``predicted``, the centre is the prediction."""
    reach: lf.Array
    predicted: lf.checks.Mask
    population: lf.Array
    """(3, k + 1): the estimate and the limits of each coefficient, and of τ."""


def solve(
    y: lf.Array, errors: lf.Array, regressors: Regressors, confidence: float, *, screen: bool = True
) -> PooledUnits:
    """``errors`` are infinite where ``y`` is NaN. ``regressors`` may be none at all."""
    known = ~np.isnan(regressors.basis).any(axis=0)
    if not (used := known & (errors < np.inf)).any():
        raise lf.InputError(
            "No unit has a value, a finite standard error and its covariates, so there is nothing "
            "to pool."
        )
    # The intercept absorbs an offset, which would otherwise cost digits.
    offset = y[np.argmin(np.where(used, errors, np.inf))] if len(regressors.basis) else 0.0
    centred = y - offset
    sizes = np.maximum(np.abs(centred[used]), errors[used])
    scale = _quantile(sizes[sizes > 0], 0.5) if sizes.any() else 1.0
    errors = np.where(used & (errors / _RANGE > scale), np.inf, errors)
    used &= errors < np.inf
    if np.abs(centred[used]).max() / _RANGE > scale:
        raise lf.InputError(
            f"y spans more than {_RANGE:g} times its typical size. Check for typos."
        )

    axes, null = _identified(regressors.basis, used)
    basis = np.dot(axes.T, regressors.basis)
    lengths = np.abs(regressors.to_coefficients).max(axis=1, initial=0)
    rows = regressors.to_coefficients / lengths[:, None]
    known &= np.abs(null.T @ regressors.basis).max(axis=0, initial=0) <= 1e-6 / math.sqrt(len(y))
    known |= used
    units = Units(centred[used] / scale, (errors[used] / scale) ** 2, basis.compress(used, axis=1))

    factor, predicted = (errors < np.inf).astype(float), errors == np.inf
    shift, reach = np.zeros(len(y)), normal_quantile(confidence) * errors
    if not units.freedom:  # the regression passes through every unit, and τ is unknown
        fit = units.weighted(1.0)
        half_widths, taus = np.full(len(rows), np.inf), np.array([np.nan, 0, np.inf])
    else:
        upper_tau2 = units.limit(0.25, 1.0, cautious=True)
        fit = units.likeliest(upper_tau2)
        if screen and (idle := _uninformative(units, fit)).any():
            # They add nothing but noise to the χ² behind the limits of τ.
            errors[np.flatnonzero(used)[idle]] = np.inf
            return solve(y, errors, regressors, confidence, screen=False)
        factor[used] = fit.tau2 / (fit.tau2 + units.variances)
        if fit.tau2 <= units.negligible:
            factor[factor < 1e-6] = 0
        shift[used], reach[used] = (
            errors[used] * x for x in unit_intervals(units, fit, confidence)
        )
        if (new := predicted & known).any():
            squares = prediction_errors(units, fit, basis[:, new], upper_tau2)
            reach[new] = scale * np.sqrt(squares / (1 - confidence))  # by Chebyshev's inequality

        half_widths = coefficient_reach(units, fit, rows @ axes, upper_tau2, confidence)
        lowest, highest = tau2_limits(units, fit, confidence)
        tau2s = np.array([fit.tau2, min(lowest, fit.tau2), max(highest, upper_tau2, fit.tau2)])
        taus = np.sqrt(np.where(tau2s > units.negligible, tau2s, 0))

    coefficients = rows @ axes @ fit.coefficients
    limits = scale * np.array(
        [coefficients, coefficients - half_widths, coefficients + half_widths]
    )
    limits *= lengths
    limits[:, :1] += offset
    unknown = np.linalg.norm(rows @ null, axis=1) > 1e-6
    limits[:, unknown] = [[np.nan], [-np.inf], [np.inf]]
    prediction = np.where(known, offset + scale * np.dot(fit.coefficients, basis), np.nan)
    population = np.column_stack([limits, scale * taus])
    return PooledUnits(prediction, factor, shift, reach, predicted, population)


def _uninformative(units: Units, fit: WeightedFit) -> lf.checks.Mask:
    """Units that are far noisier than most, and that the others can predict."""
    noisy = units.variances[units.variances > 0]
    typical = fit.tau2 + (_quantile(noisy, 0.75) if noisy.size else 0)
    predictable = fit.leverages * units.variances < _UNINFORMATIVE * typical
    return np.asarray(predictable & (units.variances > _UNINFORMATIVE**2 * typical))


def _identified(basis: lf.Array, used: lf.checks.Mask) -> tuple[lf.Array, lf.Array]:
    """Directions of the coefficients: those that the ``used`` units determine, and the rest."""
    seen = basis.compress(used, axis=1)
    values, vectors = np.linalg.eigh(seen @ seen.T)
    found = values > 1e-11
    return vectors[:, found] / np.sqrt(values[found]), vectors[:, ~found]


def _quantile(values: lf.Array, share: float) -> float:
    place = int(share * (len(values) - 1))
    return float(np.partition(values, place)[place])
