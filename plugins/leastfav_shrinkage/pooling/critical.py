"""Intervals around a biased estimate, when only the mean square of the bias is known.

The estimate errs by Z + b standard deviations, and E b² = m. The chance P(|Z + b| > c) is largest
under a prior with one atom at 0 and one at some |b|, as "Robust Empirical Bayes Confidence
Intervals" shows. For a given c that prior takes one bisection, so everything here starts from c.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

import leastfav as lf

_NODES = 1024


def normal_quantile(confidence: float) -> float:
    """The critical value where there is no bias."""
    from scipy.special import erfinv

    return math.sqrt(2) * float(erfinv(confidence))


def as_confidence(value: object, name: str) -> float:
    confidence = lf.checks.as_number(value, name, above=0, below=1)
    if not 1e-4 <= confidence <= 1 - 1e-12:
        raise lf.LimitError(f"{name} must be from 1e-4 to 1 - 1e-12, but it is {confidence!r}.")
    return confidence


def critical_value(mean_square: float, confidence: float = 0.95) -> float:
    """The least c with P(|Z + b| ≤ c) ≥ ``confidence`` whenever E b² ≤ ``mean_square``.

    >>> round(critical_value(1), 4), round(critical_value(0), 4)
    (3.2592, 1.96)
    """
    from scipy.optimize import brentq

    moment = lf.checks.as_number(mean_square, "mean_square", at_least=0, at_most=1e12)
    confidence = as_confidence(confidence, "confidence")
    chebyshev = math.sqrt((1 + moment) / (1 - confidence))

    def excess(c: float) -> float:
        return float(_least_favorable(np.array(c), 1 - confidence).moment) - moment

    least = normal_quantile(confidence)
    return least if excess(least) >= 0 else float(brentq(excess, least, chebyshev + 1))


class _Prior(NamedTuple):
    moment: lf.Array
    """The largest m that c allows."""
    per_moment: lf.Array
    """The slope in m of the worst chance of a miss."""
    per_width: lf.Array
    """Its slope in c, negated."""


def _least_favorable(c: lf.Array, alpha: float) -> _Prior:
    from scipy.special import ndtr

    def density(x: lf.Array) -> lf.Array:
        return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))

    def at(b: lf.Array) -> tuple[lf.Array, lf.Array]:
        """What a bias of b adds to the chance of a miss, and the slope of that in b²."""
        slope = density(c - b) * -np.expm1(-2 * b * c) / (2 * b)
        return ndtr(b - c) + ndtr(-b - c) - unbiased, slope

    # The atom is the least b that misses often enough, and lies past the tangent from b = 0.
    unbiased = 2 * ndtr(-c)
    low, high = np.zeros_like(c), c + 8
    for _ in range(56):
        b = (low + high) / 2
        added, slope = at(b)
        past = (added >= alpha - unbiased) & ((c * c <= 3) | (slope * b * b <= added))
        low, high = np.where(past, low, b), np.where(past, b, high)
    added, slope = at(high)
    share = np.divide(alpha - unbiased, added, out=np.zeros_like(c), where=added > 0).clip(0, 1)
    per_width = 2 * (1 - share) * density(c) + share * (density(c - high) + density(c + high))
    return _Prior(share * high**2, slope, per_width)


class ShortestIntervals(NamedTuple):
    """For each ratio ρ, the shortest valid interval of the form p + w (y − p) ± c w σ.

    Here y is N(θ, σ²), the prediction p is independent of it, and E (θ − p)² = ρ² σ². The bias
    has the root mean square ρ (1 − w)/w, so choosing that ``bias`` chooses w.
    """

    ratio: lf.Array
    bias: lf.Array
    critical: lf.Array
    """c for the next larger ``bias``, so that interpolation can only widen an interval."""
    elasticity: lf.Array
    """The slope of the worst chance of a miss in log ρ²."""

    def at(self, ratio: lf.Array) -> tuple[lf.Array, lf.Array]:
        """w and c."""
        bias = np.interp(ratio, self.ratio, self.bias)
        return ratio / (ratio + bias), np.interp(ratio, self.ratio, self.critical)


@functools.lru_cache(maxsize=32)
def shortest_intervals(confidence: float) -> ShortestIntervals:
    c = normal_quantile(confidence) * (1 + np.linspace(0.004, 1.2, _NODES) ** 3)
    prior = _least_favorable(c, 1 - confidence)
    bias = np.sqrt(prior.moment)
    # The length c ρ/(ρ + bias) is stationary in the bias at this ρ.
    ratio = c * prior.per_width / (2 * bias * prior.per_moment) - bias
    last = int(np.argmax(np.append((ratio[:-2] <= 0) | (np.diff(ratio[:-1]) >= 0), True)))
    columns = ratio, bias, np.roll(c, -1), prior.moment * prior.per_moment
    return ShortestIntervals(*(column[last::-1].copy() for column in columns))
