"""A warm update that has a saddle point, solved and certified in compiled code.

This is the Newton step of newton.py without its barrier, and the bounds of game.py, for y = Hx + w
alone. At a filter's sizes, calling NumPy for them takes twenty times longer than the arithmetic.
"""

import math
from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering._compiling import NUMBER, array, entry_point, helper
from leastfav_wasserstein.filtering._small import add, divide, identity, inner, side_by_side, times
from leastfav_wasserstein.matrices import EPSILON

_TRIALS = 60
_AIM = 0.01
"""The share of the tolerance to aim for, so that the gain hardly depends on the start."""


class _Response(NamedTuple):
    """What one source does against a gain at a price γ, in the letters of `Defence`."""

    risk: float
    """Its share of the upper bound, or infinity if the price is too low."""
    softness: float
    inflation: lf.Array
    """T = (I − MM'/γ)⁻¹."""
    errors: lf.Array
    """Y = TML."""
    drift: lf.Array
    """M'Y/γ."""


@helper
def _respond(
    error_map: lf.Array, factor: lf.Array, radius: float, price: float, slack: lf.Array
) -> _Response:
    """The source's response. Its load is taken from ``slack``."""
    softness, inflation = 1 / price if radius else 0.0, identity(len(slack))
    gram, nominal = error_map @ error_map.T, error_map @ factor
    add(slack, -softness, gram)
    bounded = softness >= 0 and divide(add(identity(len(gram)), -softness, gram), inflation)
    errors = inflation @ nominal
    risk = inner(errors, nominal) + price * radius**2 if bounded else math.inf
    return _Response(risk, softness, inflation, errors, times(softness, error_map.T @ errors))


@helper
def _attack(factor: lf.Array, drift: lf.Array, radius: float) -> lf.Array:
    """The factor moved along ``drift`` to the edge of its ball."""
    return add(factor.copy(), radius / math.sqrt(inner(drift, drift) + 1e-300), drift)


@helper
def _add_newton_terms(
    hessian: lf.Array,
    descent: lf.Array,
    place: int,
    error_map: lf.Array,
    sensor: lf.Array,
    factor: lf.Array,
    radius: float,
    response: _Response,
) -> None:
    """One source's part of half the Hessian's upper triangle, and of minus half the gradient.

    The unknowns are the gain, row by row, and at ``place`` the price's relative change.
    """
    _, softness, inflation, errors, drift = response
    n, m = len(error_map), len(sensor)
    observed = sensor @ add(factor.copy(), 1.0, drift)
    normal = times(softness, error_map @ sensor.T)
    inflated, correlation, error_cov = inflation @ normal, errors @ observed.T, errors @ errors.T
    observed_cov, reach = (
        observed @ observed.T,
        add(normal.T @ inflated, softness, sensor @ sensor.T),
    )
    excess = add(inflation.copy(), -1.0, identity(n))
    border = add(excess @ correlation, 1.0, error_cov @ inflated)
    for i in range(n):
        for a in range(m):
            row = i * m + a
            descent[row, 0] += correlation[i, a]
            hessian[row, place] = border[i, a]
            for j in range(i, n):
                for b in range(m):
                    hessian[row, j * m + b] += (
                        inflation[i, j] * observed_cov[a, b]
                        + error_cov[i, j] * reach[a, b]
                        + inflated[i, b] * correlation[j, a]
                        + correlation[i, b] * inflated[j, a]
                    )
    hessian[place, place] = inner(error_cov, excess) if radius else 1
    descent[place, 0] = (inner(drift, drift) - radius**2) / softness / 2 if radius else 0


@helper
def _move(gain: lf.Array, prices: lf.Array, length: float, step: lf.Array) -> None:
    n, m = gain.shape
    for i in range(n):
        for j in range(m):
            gain[i, j] += length * step[i * m + j, 0]
    for source in range(2):
        prices[source] += length * step[n * m + source, 0]


@helper
def _least_risk(error: lf.Array, observed: lf.Array) -> float:
    """`regress`: what no gain can take from an error, given factors of it and of y."""
    covariance, correlation = observed @ observed.T, observed @ error.T
    for j in range(len(covariance)):
        covariance[j, j] *= 1 - 4 * EPSILON * error.shape[1]
    step = correlation.copy()
    return inner(error, error) - inner(step, correlation) if divide(covariance, step) else 0.0


@helper
def _variance(factor: lf.Array, row: int, radius: float) -> float:
    return inner(factor[row : row + 1], factor[row : row + 1]) + radius**2


@helper
def _rounding(
    gain: lf.Array, sensor: lf.Array, state: lf.Array, noise: lf.Array, radii: tuple[float, float]
) -> float:
    """`Game.rounding`."""
    n, m = gain.shape
    target = amplified = 0.0
    for i in range(n):
        target += _variance(state, i, radii[0])
    for j in range(m):
        channel = _variance(noise, j, radii[1])
        for i in range(n):
            channel += sensor[j, i] ** 2 * _variance(state, i, radii[0])
        for i in range(n):
            amplified += gain[i, j] ** 2 * channel
    size = math.sqrt(target) + math.sqrt(amplified)
    return 4 * EPSILON * math.sqrt(max(n, noise.shape[1])) * size + 1e-150


@entry_point(*[array(2)] * 4, array(1), *[NUMBER] * 3)
def solve(
    sensor: lf.Array,
    state: lf.Array,
    noise: lf.Array,
    gain: lf.Array,
    prices: lf.Array,
    state_radius: float,
    noise_radius: float,
    tol: float,
) -> tuple[lf.Array, lf.Array, lf.Array, float, float, float]:
    """From a ``gain`` and ``prices`` to start at, and the factors of the ``state`` and ``noise``.

    Returns the gain, the prices, a factor of the worst error, the upper and lower bounds and the
    allowance for rounding in them. The upper bound is infinite unless the gap meets ``tol``.
    """
    sensor, state, noise, gain = sensor.copy(), state.copy(), noise.copy(), gain.copy()
    (n, m), prices = gain.shape, prices.copy()
    radii, size = (state_radius, noise_radius if m else 0.0), n * m
    # With nothing to be robust to, a step is exact, and a second one removes its rounding.
    owed = 0 if radii[0] or radii[1] else 2
    step, length, best, rise = np.zeros((size + 2, 1)), 0.0, math.inf, 0.01
    for _ in range(_TRIALS):
        kept, slack = add(identity(n), -1.0, gain @ sensor), identity(n)
        passed = times(-1.0, gain)
        first = _respond(kept, state, radii[0], prices[0], slack)
        second = _respond(passed, noise, radii[1], prices[1], slack)
        upper = first.risk + second.risk
        if not upper < best * (1 + 1e-12):
            if length == 0:  # the start's prices are too low
                prices[0] *= 1 + rise * (first.risk == math.inf)
                prices[1] *= 1 + rise * (second.risk == math.inf)
            length, rise = length / 2, 3 * rise
            _move(gain, prices, -length, step)
            continue

        worst = _attack(state, first.drift, radii[0]), _attack(noise, second.drift, radii[1])
        error = side_by_side(kept @ worst[0], passed @ worst[1])
        lower = _least_risk(error, side_by_side(sensor @ worst[0], worst[1]))
        if owed <= 0 and upper - lower <= _AIM * tol * upper:
            allowance, root = _rounding(gain, sensor, state, noise, radii), math.sqrt(upper)
            upper = (root + allowance) ** 2
            lower = max(min(math.sqrt(lower), root) - allowance, 0.0) ** 2
            if divide(slack, np.zeros((n, 0))) and upper - lower <= tol * upper:
                return gain, prices, error, upper, lower, allowance
            break

        hessian, step = np.zeros((size + 2, size + 2)), np.zeros((size + 2, 1))
        _add_newton_terms(hessian, step, size, kept, sensor, state, radii[0], first)
        _add_newton_terms(hessian, step, size + 1, passed, identity(m), noise, radii[1], second)
        if not divide(hessian, step):
            break
        length = 0.7 / max(0.7, -step[size, 0], -step[size + 1, 0])
        step[size, 0] *= prices[0]
        step[size + 1, 0] *= prices[1]
        _move(gain, prices, length, step)
        best, owed = upper, owed - 1
    return gain, prices, gain, math.inf, 0.0, 0.0
