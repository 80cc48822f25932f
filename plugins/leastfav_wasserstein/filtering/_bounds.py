"""The bounds of game.py for y = Hx + w, compiled. The letters are those of `Defence`."""

import math
from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering._compiling import helper
from leastfav_wasserstein.filtering._small import (
    add,
    cholesky,
    divide,
    identity,
    inner,
    side_by_side,
    times,
)
from leastfav_wasserstein.solver.matrices import EPSILON


class Source(NamedTuple):
    """C, L and the radius, of the prediction's error or of the noise."""

    sensor: lf.Array
    factor: lf.Array
    radius: float


class Response(NamedTuple):
    """What one source does against a gain at a price γ."""

    source: Source
    risk: float
    """Its share of the upper bound, or infinity if the price is too low."""
    softness: float
    error_map: lf.Array
    """M."""
    load: lf.Array
    """P = MM'/γ."""
    inflation: lf.Array
    """T = (I − P)⁻¹."""
    errors: lf.Array
    """Y = TML."""
    drift: lf.Array
    """M'Y/γ."""


@helper
def respond(source: Source, error_map: lf.Array, price: float) -> Response:
    softness, inflation = 1 / price if source.radius else 0.0, identity(len(error_map))
    load, nominal = times(softness, error_map @ error_map.T), error_map @ source.factor
    bounded = softness >= 0 and divide(add(identity(len(load)), -1.0, load), inflation)
    errors = inflation @ nominal
    risk = inner(errors, nominal) + price * source.radius**2 if bounded else math.inf
    drift = times(softness, error_map.T @ errors)
    return Response(source, risk, softness, error_map, load, inflation, errors, drift)


@helper
def attack(responses: tuple[Response, Response], multiplier: lf.Array) -> tuple[lf.Array, float]:
    """A factor of the error under a member of the balls, and the least risk of any gain there.

    Each source drifts, and shifts its mean as the ``multiplier`` Λ says, to the edge of its ball.
    """
    root = cholesky(multiplier)
    n, m, shared = len(root), len(responses[0].source.sensor), root.shape[1]
    error, observed = np.zeros((n, 0)), np.zeros((m, 0))
    shifted_error, shifted_observed = np.zeros((n, shared)), np.zeros((m, shared))
    for response in responses:
        (sensor, factor, radius), error_map = response.source, response.error_map
        shifts = times(response.softness, error_map.T @ root)
        used = inner(response.drift, response.drift) + inner(shifts, shifts)
        scale = radius / math.sqrt(used + 1e-300)
        factor = add(factor.copy(), scale, response.drift)
        error = side_by_side(error, error_map @ factor)
        observed = side_by_side(observed, sensor @ factor)
        add(shifted_error, scale, error_map @ shifts)
        add(shifted_observed, scale, sensor @ shifts)
    error, observed = side_by_side(error, shifted_error), side_by_side(observed, shifted_observed)

    covariance, correlation = observed @ observed.T, observed @ error.T
    for j in range(m):  # err towards a smaller risk
        covariance[j, j] *= 1 - 4 * EPSILON * error.shape[1]
    step = correlation.copy()
    if not divide(covariance, step):
        return error, 0.0
    return error, max(inner(error, error) - inner(step, correlation), 0.0)


@helper
def _variance(source: Source, i: int) -> float:
    row = source.factor[i : i + 1]
    return inner(row, row) + source.radius**2


@helper
def rounding(gain: lf.Array, state: Source, noise: Source) -> float:
    """`Game.rounding`."""
    n, m = gain.shape
    target = amplified = 0.0
    for i in range(n):
        target += _variance(state, i)
    for j in range(m):
        channel = _variance(noise, j)
        for i in range(n):
            channel += state.sensor[j, i] ** 2 * _variance(state, i)
        for i in range(n):
            amplified += gain[i, j] ** 2 * channel
    size = math.sqrt(target) + math.sqrt(amplified)
    return 4 * EPSILON * math.sqrt(max(n, noise.factor.shape[1])) * size + 1e-150
