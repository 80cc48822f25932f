"""Small-sample laws of the profile likelihood ratio, exact for Gaussian linear regression."""

import math

import numpy as np

from leastfav import Array
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.objectives import Concave, Squares
from leastfav_conformity.intervals.profiling.profiles import Quantities
from leastfav_conformity.solver.cuts import Indices


def degrees_of_freedom(maximum: Maximum) -> float:
    """Of the residuals. Any other model is taken for a regression with as many parameters."""
    known_scale = isinstance(maximum.objective, Squares) and maximum.scale_axis is None
    if (
        known_scale
        or isinstance(maximum.objective, Concave)
        or (maximum.count <= maximum.coordinates.dim // 2 + 1 and maximum.scale_axis is None)
    ):
        return math.inf
    return max(maximum.count - maximum.coordinates.dim + 1, 1)


def student_cutoff(maximum: Maximum, confidence: float) -> float:
    from scipy.special import chdtri, stdtrit

    if (degrees := degrees_of_freedom(maximum)) == math.inf:
        return float(chdtri(1, 1 - confidence))
    return maximum.count * math.log1p(stdtrit(degrees, (1 - confidence) / 2) ** 2 / degrees)


def student_p_value(maximum: Maximum, ratio: float, tested: int) -> float:
    from scipy.special import chdtrc, fdtrc

    if (degrees := degrees_of_freedom(maximum)) == math.inf:
        return float(chdtrc(tested, ratio))
    excess = math.expm1(min(ratio / maximum.count, 700))
    return float(fdtrc(tested, degrees, excess * degrees / tested))


def scale_limits(maximum: Maximum, confidence: float) -> Array:
    """The logarithms of a Gaussian scale's limits, with equal tails. They hold the best fit."""
    from scipy.special import chdtri

    quantiles = chdtri(degrees_of_freedom(maximum), [(1 - confidence) / 2, (1 + confidence) / 2])
    best = maximum.point[maximum.scale_axis]
    limits = best + np.log(maximum.count / quantiles) / 2
    return np.array([min(limits[0], best), max(limits[1], best)])


def scale_p_value(maximum: Maximum, log_scale: float) -> float:
    from scipy.special import chdtr, chdtrc

    squares = maximum.count * np.exp(2 * (maximum.point[maximum.scale_axis] - log_scale))
    degrees = degrees_of_freedom(maximum)
    return float(2 * min(chdtr(degrees, squares), chdtrc(degrees, squares)))


def root_corrections(quantities: Quantities, which: Indices, points: Array, ratios: Array) -> Array:
    """|r*| − |r| at the best fits ``points`` under each hypothesis, for natural parameters.

    r is the root of the ratio. r* = r + log(u / r) / r is standard normal to third order, where u
    is the Wald statistic, corrected for the information on the other parameters.
    """
    maximum, count = quantities.maximum, len(which)
    objective, scales = maximum.objective, np.outer(*[maximum.objective.widths] * 2)
    held = np.zeros(points.shape, dtype=bool)
    # The ridge makes directions of separation cancel between the two determinants.
    ridge = 1e-6 * np.eye(len(scales))
    there = objective.derivatives(points, np.zeros(count, dtype=int), held)[2] * scales + ridge
    slopes = quantities.slopes(points, which)[1]
    distances = np.abs(np.vecdot(slopes, points - maximum.point))
    slopes = slopes * objective.widths
    variances = np.vecdot(slopes, np.linalg.solve(there, slopes[..., None])[..., 0])
    growth = (
        np.linalg.slogdet(maximum.information * scales + ridge)[1] - np.linalg.slogdet(there)[1]
    )
    roots = np.sqrt(ratios)
    logs = np.log(distances / np.sqrt(variances) / roots) + growth / 2
    return np.where(roots > 0.01, logs / roots, 0)
