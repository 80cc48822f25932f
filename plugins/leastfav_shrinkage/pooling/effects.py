"""The random-effects model y = Xβ + ε + noise, fitted by restricted maximum likelihood."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import leastfav as lf

_SMALLEST, _LARGEST = 1e-24, 1e110


def solve_falling(function: Callable[[float], float], start: float, least: float) -> float:
    """Where ``function`` of a positive number falls through 0 near ``start``, or else ``least``."""
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def of_log(x: float) -> float:
        return known[x] if x in known else known.setdefault(x, function(math.exp(x)))

    lowest, highest = math.log(least), math.log(_LARGEST)
    here = math.log(max(start, least))
    step = 0.1 if (rising := of_log(here) > 0) else -0.1
    while (there := min(max(here + step, lowest), highest)) != here:
        if (of_log(there) > 0) != rising:
            return math.exp(brentq(of_log, here, there, xtol=1e-10))
        here, step = there, 3 * step
    return _LARGEST if rising else least


class WeightedFit(NamedTuple):
    """Weighted least squares at one value of τ²."""

    tau2: float
    precisions: lf.Array
    """1/(σ² + τ²)."""
    residuals: lf.Array
    """In units of their √(σ² + τ²)."""
    axes: lf.Array
    """(k, n): orthonormal rows that span the weighted regressors."""
    root: lf.Array
    """(k, k): a square root of the covariance of the coefficients."""
    coefficients: lf.Array

    @property
    def leverages(self) -> lf.Array:
        return np.asarray(np.einsum("kn,kn->n", self.axes, self.axes))

    @property
    def chi_square(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def deviance(self) -> float:
        """−2 times the restricted log-likelihood, up to a constant."""
        determinants = np.log(self.precisions).sum() + 2 * np.linalg.slogdet(self.root).logabsdet
        return self.chi_square - float(determinants)


class Units(NamedTuple):
    """The units that have a value, in a scale of order 1."""

    y: lf.Array
    variances: lf.Array
    basis: lf.Array
    """(k, n): regressors of full rank."""

    @property
    def freedom(self) -> int:
        return len(self.y) - len(self.basis)

    @property
    def negligible(self) -> float:
        """A τ² that stands for 0, and keeps the weight of an exact unit finite."""
        # The fit passes through up to k units, however precise, and learns nothing of τ² from them.
        place = min(len(self.basis), len(self.y) - 1)
        return max(1e-10 * float(np.partition(self.variances, place)[place]), _SMALLEST)

    def weighted(self, tau2: float) -> WeightedFit:
        precisions = 1 / (self.variances + tau2)
        scales = np.sqrt(precisions)
        rows = self.basis * scales
        values, vectors = np.linalg.eigh(rows @ rows.T)
        if (values[:1] > 1e-5 * values[-1:]).all():
            root = vectors / np.sqrt(values)
            axes = np.dot(root.T, rows)
        else:  # a few units carry nearly all of the weight, and squaring would lose the others
            columns, triangle = np.linalg.qr(rows.T)
            axes, root = columns.T, np.linalg.inv(triangle)
        residuals = np.multiply(self.y, scales, out=scales)
        along = axes @ residuals
        residuals -= np.dot(along, axes)
        return WeightedFit(tau2, precisions, residuals, axes, root, root @ along)

    def limit(self, chance: float, start: float, *, cautious: bool = False) -> float:
        """The τ² at which so small a χ² has this ``chance``: Viechtbauer's Q-profile.

        With ``cautious``, data that agree better than their noise allows count as typical noise.
        """
        from scipy.special import gammaincinv

        quantile = 2 * gammaincinv(self.freedom / 2, chance)

        def excess(tau2: float) -> float:
            fit = self.weighted(tau2)
            noise = self.freedom * (self.variances @ fit.precisions) / len(self.y)
            return math.log(max(fit.chi_square, cautious * noise, 1e-300) / quantile)

        return solve_falling(excess, start, self.negligible)

    def likeliest(self, start: float) -> WeightedFit:
        """The fit at the peak of the restricted likelihood near ``start``, or at 0 if higher."""

        def slope(tau2: float) -> float:
            fit = self.weighted(tau2)
            seen = float(fit.precisions @ fit.residuals**2)
            expected = float(fit.precisions @ (1 - fit.leverages))
            return math.log(max(seen, 1e-300)) - math.log(max(expected, 1e-300))

        least = self.negligible
        peak = self.weighted(solve_falling(slope, start, least))
        # Exact units that agree make the likelihood at 0 infinite, whatever the others show.
        if least == _SMALLEST:
            return peak
        return min(peak, self.weighted(least), key=lambda fit: fit.deviance)
