"""The law of the likelihood ratio in Gaussian linear regression, at any sample size.

With p coefficients and known σ, twice max log L − log L(truth) is χ²(p). With σ unknown it is
χ²(p) + W − n − n log(W / n), where W is an independent χ²(n − p). A sub-model can only lower the
maximum, so the same cutoff holds for it.
"""

import functools
import math

import numpy as np

import leastfav as lf
from leastfav_models.inputs import as_series
from leastfav_models.noise import Noise, NormalNoise


def regression_cutoff(
    y: lf.Array, confidence: float, noise: Noise, *, means: int, scales: int, linear: bool
) -> lf.Cutoff | None:
    """The cutoff for so many unknowns in the mean and in the scale.

    ``linear`` says that the model is part of a linear regression with one common scale.
    """
    gaussian = isinstance(noise, NormalNoise)
    if not (gaussian or scales or noise.bounded):
        return None
    # A parameter that moves an end of the support counts twice, as for a uniform distribution.
    edges = means + scales if noise.bounded else 0
    # Noise with a nonzero mean lets the scale move the mean, in a direction of its own.
    drifts = gaussian and scales > 0 and noise.mean_and_std()[0] != 0
    fitted = means + drifts + max(scales - 1, 0)
    log_ratio = gaussian_log_ratio(y, confidence, fitted, unknown_scale=scales > 0, edges=edges)
    return lf.Cutoff(log_ratio, exact=gaussian and linear)


def gaussian_log_ratio(
    y: lf.Array, confidence: float, coefficients: int, *, unknown_scale: bool, edges: int = 0
) -> float:
    """The quantile for the observed entries of ``y``; ``edges`` adds degrees of freedom to χ²(p).

    It is infinite if the scale is unknown and the coefficients can fit the sample exactly.
    """
    from scipy.special import chdtri

    confidence = lf.checks.as_number(confidence, "confidence", above=0, below=1)
    if not unknown_scale:
        degrees = coefficients + edges
        return float(chdtri(degrees, 1 - confidence)) / 2 if degrees else 0.0
    count = int(np.count_nonzero(~np.isnan(as_series(y))))
    if count <= coefficients:
        return math.inf
    return _quantile(confidence, count, count - coefficients, coefficients + edges) / 2


@functools.lru_cache(maxsize=256)
def _quantile(confidence: float, count: int, residual: int, degrees: int) -> float:
    from scipy.optimize import brentq
    from scipy.special import chdtr, chdtrc, roots_legendre, xlogy

    angles, weights = roots_legendre(200)
    angles, weights = angles * np.pi / 2, weights * np.pi / 2

    def excess(level: float) -> float:
        """P(χ²(degrees) + n (eᵘ − 1 − u) > level) − (1 − confidence), where W = n eᵘ."""
        depth = level / count
        low, high = (
            brentq(lambda u: math.expm1(u) - u - depth, 0, end, xtol=1e-15)
            for end in (-depth - 2, math.log1p(depth) + 2)
        )
        tail = chdtr(residual, count * math.exp(low)) + chdtrc(residual, count * math.exp(high))
        if degrees:
            # The sine removes the square-root behaviour at both ends.
            u = (high + low) / 2 + (high - low) / 2 * np.sin(angles)
            half = count * np.exp(u) / 2
            density = np.exp(xlogy(residual / 2, half) - half - math.lgamma(residual / 2))
            beyond = chdtrc(degrees, np.maximum(level - count * (np.expm1(u) - u), 0))
            tail += (high - low) / 2 * (weights * np.cos(angles)) @ (density * beyond)
        return float(tail) - (1 - confidence)

    upper = degrees + 4.0
    while excess(upper) > 0:
        upper *= 2
    return float(brentq(excess, 0, upper, xtol=1e-12))
