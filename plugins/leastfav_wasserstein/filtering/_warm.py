"""Solve and certify one update from the last one, in compiled code.

At a filter's sizes, the general solver spends ten times longer on calls than on arithmetic. It
remains the solver of first updates, of large ones, and of those that fail here.
"""

import math

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering._bounds import Source, attack, respond, rounding
from leastfav_wasserstein.filtering._compiling import NUMBER, array, entry_point, helper
from leastfav_wasserstein.filtering._newton import add_barrier, multiplier_step, risk_system
from leastfav_wasserstein.filtering._small import add, divide, identity, inner, times

_TRIALS = 100
_AIM = 0.01
"""The share of the tolerance to aim for, so that the gain hardly depends on the start."""


@helper
def _is_definite(matrix: lf.Array) -> bool:
    """``matrix`` is destroyed."""
    return divide(matrix, np.zeros((len(matrix), 0)))


@helper
def _move(gain: lf.Array, prices: lf.Array, length: float, step: lf.Array) -> None:
    add(gain, length, step[: gain.size].reshape(gain.shape))
    for j in range(2):
        prices[j] += length * step[gain.size + j, 0]


@helper
def _descend(
    state: Source, noise: Source, gain: lf.Array, prices: lf.Array, multiplier: lf.Array, tol: float
) -> tuple[lf.Array, float, float]:
    """Newton's method, in place. Returns the attack's error and the bounds, which hold if finite.

    With a zero ``multiplier`` it ignores the slack until the end, which suits a saddle point.
    """
    n, size = len(gain), gain.size
    coupled = inner(multiplier, multiplier) > 0
    step, change, least_slack = np.zeros((size + 2, 1)), np.zeros((n, n)), np.zeros((n, n))
    length, rise, merit, barrier = 0.0, 1e-3, math.inf, 0.0
    # With nothing to be robust to, a step is exact, and a second one removes its rounding.
    owed = 0 if state.radius or noise.radius else 2
    for trial in range(_TRIALS):
        first = respond(state, add(identity(n), -1.0, gain @ state.sensor), prices[0])
        second = respond(noise, times(-1.0, gain), prices[1])
        responses, upper, volume = (first, second), first.risk + second.risk, 0.0
        slack, inverse = add(add(identity(n), -1.0, first.load), -1.0, second.load), identity(n)
        if coupled:
            pivots = slack.copy()
            inside = _is_definite(add(slack.copy(), -1.0, least_slack)) and divide(pivots, inverse)
            for i in range(n):
                volume += math.log(pivots[i, i]) if inside else math.nan
        if not upper - barrier * volume < merit + 1e-12 * upper:
            if length == 0:  # the start's prices are too low
                prices[0] *= 1 + rise * (coupled or first.risk == math.inf)
                prices[1] *= 1 + rise * (coupled or second.risk == math.inf)
            _move(gain, prices, -0.3 * length, step)
            length, rise = 0.7 * length, 3 * rise
            continue

        if coupled:
            while not _is_definite(add(times(0.95, multiplier), length, change)) and length > 1e-6:
                length *= 0.7
            add(multiplier, length, change)
        error, lower = attack(responses, multiplier)
        # A start that is still good enough is kept, or a steady state would never be reached.
        aim = 0.9 if coupled and trial == 0 else _AIM
        if owed <= 0 and upper - lower <= aim * tol * upper:
            return error, upper if _is_definite(slack) else math.inf, lower
        if coupled and barrier == 0:  # leave the boundary in proportion to the gap
            barrier = (upper - lower) / n
            for j, source in enumerate((state, noise)):
                prices[j] += (upper - lower) / 10 / source.radius**2
            continue

        system = risk_system(responses)
        if coupled:
            if length == 0:
                add(multiplier, barrier, inverse)
            mean = inner(multiplier, slack) / n
            shrunk = max(0.02, (1 - length) ** 2 if length else 0.3) * mean
            held = min(max(mean, barrier), (upper - lower) / (10 * n))
            barrier = max(shrunk, held, _AIM * tol * upper / (10 * n))
            add_barrier(system, responses, multiplier, inverse, barrier)
        hessian, step = system
        if not divide(hessian, step):
            break
        if coupled:
            change = multiplier_step(step, responses, multiplier, inverse, barrier)
        length = 0.7 / max(0.7, -step[size, 0], -step[size + 1, 0])
        for j in range(2):
            step[size + j, 0] *= prices[j]
        _move(gain, prices, length, step)
        merit, least_slack, owed = upper - barrier * volume, times(0.01, slack), owed - 1
    return np.zeros((n, 0)), math.inf, 0.0


@entry_point(*[array(2)] * 4, array(1), array(2), *[NUMBER] * 3)
def solve(
    sensor: lf.Array,
    state_factor: lf.Array,
    noise_factor: lf.Array,
    gain: lf.Array,
    prices: lf.Array,
    multiplier: lf.Array,
    state_radius: float,
    noise_radius: float,
    tol: float,
) -> tuple[lf.Array, lf.Array, lf.Array, lf.Array, float, float, float]:
    """Solve from a ``gain``, ``prices`` and ``multiplier``, and return new ones.

    After them come a factor of the worst error, the upper and lower bounds, and the allowance for
    rounding in those. The upper bound is infinite unless the gap meets ``tol``.
    """
    n, m = gain.shape
    state = Source(sensor.copy(), state_factor.copy(), state_radius)
    noise = Source(identity(m), noise_factor.copy(), noise_radius if m else 0.0)
    two_movers = state.radius > 0 and noise.radius > 0
    coupled = two_movers and _is_definite(multiplier.copy())
    multiplier = multiplier.copy() if coupled else np.zeros((n, n))
    while True:
        new_gain, new_prices = gain.copy(), prices.copy()
        error, upper, lower = _descend(state, noise, new_gain, new_prices, multiplier, tol)
        if upper < math.inf or coupled or not two_movers:
            break
        coupled, multiplier = True, times(1e-150, identity(n))

    allowance, root = rounding(new_gain, state, noise), math.sqrt(upper)
    upper, lower = (root + allowance) ** 2, max(min(math.sqrt(lower), root) - allowance, 0.0) ** 2
    if inner(multiplier, identity(n)) < tol * upper:  # the saddle point is back
        multiplier = np.zeros((n, n))
    upper = upper if upper - lower <= tol * upper else math.inf
    return new_gain, new_prices, multiplier, error, upper, lower, allowance
