"""The game of a circular convolution: one scalar game for each frequency, all at the same prices.

Convexity gives an optimal gain that is a convolution too. Given the two prices, each frequency has
a convex problem in one number, the share k = 1 − gh of the signal that is lost; and the prices are
right when the attack spends both budgets. They are sought on a weighted sample of the frequencies,
which passes over all of them correct. The bounds come from `Defence` and `best_reply`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver import certificate
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Source, best_reply
from leastfav_wasserstein.solver.matrices import per_matrix, ratio
from leastfav_wasserstein.solver.solve import Bracket

_SAMPLED = 1_000
_CHUNK = 16_384
"""So many frequencies at once stay in the processor's cache."""
_TINY = 1e-30
"""Stands for zero, in units in which x and y have about size 1."""
_BLUR = 1e-7
"""Each deviation is at least this share of its radius, so that the attack can widen a zero."""


class Frequencies(NamedTuple):
    """|h| (F,), the two spectra (2, F), and the share of all frequencies that each stands for."""

    response: lf.Array
    spectra: lf.Array
    weight: lf.Array

    def at(self, places: Any) -> "Frequencies":
        return Frequencies(*(array[..., places] for array in self))


class _Reply(NamedTuple):
    """The best gain at some prices, and each source's attack on it."""

    log_odds: lf.Array
    """log(k / (1 − k))."""
    drift: lf.Array
    shifts: lf.Array

    @property
    def spent(self) -> lf.Array:
        return self.drift**2 + self.shifts**2


def solve(
    given: Frequencies, radius: lf.Array, tol: float, max_iterations: int
) -> tuple[lf.Array, Bracket]:
    """The gain's size at each frequency, and a bracket on the error for each sample."""
    sizes = np.sqrt(given.spectra @ given.weight) + radius
    unit = sizes[0] or 1
    units = np.array([unit, given.response.max() * unit + sizes[1] or 1])
    scaled = Frequencies(
        given.response * (unit / units[1]), given.spectra / units[:, None] ** 2, given.weight
    )
    radius = radius / units
    budget = np.maximum(radius, _TINY) ** 2
    response, spectra = (
        np.maximum(scaled.response, _TINY),
        scaled.spectra + _BLUR**2 * budget[:, None],
    )
    blur = np.sqrt(spectra) - np.sqrt(scaled.spectra)
    spectra[1, response == _TINY] = 1  # so that y is of no use where the response is zero
    with np.errstate(all="ignore"):
        proposals = _proposals(Frequencies(response, spectra, given.weight), budget)
        for steps, (prices, reply, mismatch) in enumerate(proposals, start=1):
            if mismatch**2 > tol and steps < max_iterations:
                continue
            gain = ratio(np.sign(sizes[0]) / (1 + np.exp(reply.log_odds)), scaled.response)
            bounds = _bounds(scaled, radius, gain, prices, reply._replace(drift=reply.drift + blur))
            upper, lower, floor = (float(bound * unit**2) for bound in bounds)
            found = Bracket(upper=upper, lower=lower, floor=floor, iterations=steps)
            if found.meets(tol) or steps == max_iterations:
                break
    return gain * (unit / units[1]), found


def _proposals(whole: Frequencies, budget: lf.Array) -> Iterator[tuple[lf.Array, _Reply, float]]:
    """Prices, the reply to them, and the relative amount by which it misses the budgets.

    That amount is given as zero once the sample is the whole, and nothing more can be gained.
    """
    weakest, count = whole.response.argmin(), len(whole.weight)
    least, point, log_odds = whole.response[weakest], np.zeros(2), None
    spent, importance, size = whole.spectra, whole.weight, _SAMPLED
    while True:
        # A frequency that has once taken much of a budget stays in the sample.
        shares = whole.weight * spent / (spent @ whole.weight)[:, None]
        importance = np.fmax(importance, shares.max(axis=0))
        chance = np.minimum(size * importance, 1)
        chance[weakest] = 1
        chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))
        sample = whole.at(chosen)._replace(weight=whole.weight[chosen] / chance[chosen])
        # The sample is made to spend what the whole does, at the last prices.
        bias = 1 if log_odds is None else spent[:, chosen] @ sample.weight / (spent @ whole.weight)
        point = _balanced(sample, budget * bias, least, point)
        replies = [
            _reply(
                whole.at(part), point, least, budget, None if log_odds is None else log_odds[part]
            )
            for part in _chunks(count)
        ]
        reply = _Reply(*(np.concatenate(parts, axis=-1) for parts in zip(*replies, strict=True)))
        spent, log_odds, prices = reply.spent, reply.log_odds, _prices(point, least)
        misses = np.abs(spent @ whole.weight - budget) * np.sqrt(
            prices / budget / (prices @ budget)
        )
        yield prices, reply, 0 if len(chosen) == count else float(misses.max())
        if len(chosen) == count and size > count * _SAMPLED:
            return
        size = size * 2 if len(chosen) < count else size * count * _SAMPLED


def _prices(point: lf.Array, least: float) -> lf.Array:
    """From log(γx/γw) and log(γx + least²·γw − 1). Just such prices admit a gain everywhere."""
    quotient, slack = np.exp(point)
    noise_price = (1 + slack) / (quotient + least**2)
    return np.array([quotient * noise_price, noise_price])


def _balanced(sample: Frequencies, budget: lf.Array, least: float, start: lf.Array) -> lf.Array:
    """The point at which both budgets are spent. By convexity, each search has one root."""
    point, log_odds = start.copy(), None
    spending = np.ones(2)

    def overspending(log_slack: float) -> float:
        nonlocal log_odds, spending
        point[1] = log_slack
        reply = _reply(sample, point, least, budget, log_odds)
        log_odds, spending = reply.log_odds, reply.spent @ sample.weight / budget + 1e-300
        worth = _prices(point, least) * budget
        return math.log(worth @ spending / worth.sum())

    def imbalance(log_quotient: float) -> float:
        point[0] = log_quotient
        overspending(_root(overspending, point[1], 1e-10))
        return math.log(spending[0]) - math.log(spending[1])

    imbalance(_root(imbalance, point[0], 1e-8))
    return point


def _root(falling: Callable[[float], float], start: float, accuracy: float) -> float:
    """Where a falling function crosses zero, or else the end of the range that floats allow."""
    from scipy.optimize import brentq

    values = {start: falling(start)}
    near, step = start, math.copysign(min(abs(values[start]), 1) + accuracy, values[start])
    while True:
        if abs(far := near + step) > 300:
            return near
        if (values.setdefault(far, falling(far))) * step <= 0:
            break
        near, step = far, 3 * step
    return float(
        brentq(
            lambda x: values[x] if x in values else falling(x), near, far, xtol=accuracy, disp=False
        )
    )


def _reply(
    at: Frequencies, point: lf.Array, least: float, budget: lf.Array, start: lf.Array | None
) -> _Reply:
    """Minimise k²sx/(1 − k²/a) + c²(sw/h²)/(1 − c²/b) over k + c = 1 and k²/a + c²/b ≤ 1."""
    prices, power = _prices(point, least), at.response**2
    a, b = prices[0], prices[1] * power
    slack = math.exp(point[1]) + prices[1] * (power - least**2).clip(min=0)
    width = np.sqrt(a * b * slack)
    low = np.log(np.maximum(a * (1 - b), 0) / (a + width) * ((a + b) / (b + width)))
    high = -np.log(b * max(1 - a, 0) / (b + width) * ((a + b) / (a + width)))
    signal, noise = at.spectra[0], at.spectra[1] / power
    wiener = np.log(noise / signal)
    log_odds = _stationary_point(
        (wiener if start is None else start).clip(low, high), wiener, a, b, low, high
    )

    lost, kept, loads, rests = _loads(log_odds, a, b)
    slope = lost * signal / rests[0] ** 2 - kept * noise / rests[1] ** 2
    held = (log_odds >= high) & (slope < 0) | (log_odds <= low) & (slope > 0)
    # The second term is a barrier, for when the constraint leaves a single gain.
    multiplier = np.abs(slope) * held * (a * b / width) + 1e-10 * (prices @ budget) / np.sqrt(slack)
    response = np.array([lost, -kept / at.response]) / prices[:, None]
    return _Reply(log_odds, np.sqrt(at.spectra) * loads / rests, response * np.sqrt(multiplier))


def _loads(log_odds: lf.Array, a: float, b: lf.Array) -> tuple[lf.Array, ...]:
    """k, c, the two loads, and one less each. The constraint keeps that above the other load."""
    odds = np.exp(log_odds)
    kept = 1 / (1 + odds)
    lost = odds * kept
    loads = np.array([lost**2 / a, kept**2 / b])
    return lost, kept, loads, np.maximum(1 - loads, np.maximum(loads[::-1], 1e-13))


def _stationary_point(
    guess: lf.Array, wiener: lf.Array, a: float, b: lf.Array, low: lf.Array, high: lf.Array
) -> lf.Array:
    """Newton's method on the log odds, which bisects where it would undo its progress."""
    found, places = guess.copy(), np.arange(len(guess))
    below, above = np.full((2, len(guess)), [[-np.inf], [np.inf]])
    for _ in range(60):
        lost, kept, loads, rests = _loads(guess, a, b)
        excess = guess - wiener + 2 * np.log(rests[1] / rests[0])
        loads /= rests
        new = (guess - excess / (1 + 4 * (kept * loads[0] + lost * loads[1]))).clip(low, high)
        below, above = np.where(excess < 0, guess, below), np.where(excess > 0, guess, above)
        going = (np.abs(excess) > 1e-6) & (np.abs(new - guess) > 1e-15)
        guess = np.where(going & ((new <= below) | (new >= above)), (below + above) / 2, new)
        found[places] = guess
        if not (count := np.count_nonzero(going)):
            break
        if count < len(going) / 2:
            state = guess, wiener, b, low, high, below, above, places
            guess, wiener, b, low, high, below, above, places = (x[going] for x in state)
    return found


def _bounds(
    whole: Frequencies, radius: lf.Array, gain: lf.Array, prices: lf.Array, reply: _Reply
) -> tuple[Any, Any, Any]:
    """The mean over the frequencies of what `Defence` and `best_reply` prove at each."""
    # Shifts are scaled together, or y would give them away. The drifts take the rest.
    drifted, shifted = reply.drift**2 @ whole.weight, reply.shifts**2 @ whole.weight
    share = min(1, *(radius**2 / (drifted + shifted)))
    drift = (
        reply.drift * np.sqrt(ratio((radius**2 - share * shifted).clip(min=0), drifted))[:, None]
    )
    loads = np.sign(radius) / prices @ np.array([1 - gain * whole.response, gain]) ** 2
    prices = prices * max(loads.max(), 1) * (1 + 1e-12)

    upper = lower = 0.0
    for part in _chunks(len(gain)):
        at, zero, one = whole.at(part), np.zeros((1, 1)), np.ones((1, 1))
        signal, noise = per_matrix(np.sqrt(at.spectra))
        game = Game.of(
            [
                Source(one, per_matrix(at.response), signal, radius[0]),
                Source(zero, one, noise, radius[1]),
            ]
        )
        defence = Defence.at(game, per_matrix(gain[part]), prices[:, None])
        if defence is None:
            return math.inf, 0, 0
        factor = game.factor + per_matrix(drift[:, part])
        factor[1, at.response == 0] = 1  # where y is noise alone, its size is of no account
        attack = Attack(factor=factor, shifts=per_matrix(math.sqrt(share) * reply.shifts[:, part]))
        upper += defence.risk @ at.weight
        lower += best_reply(game, defence.maps, attack).risk @ at.weight
    # The FFT spreads the rounding of y over all frequencies. x and y have about size 1.
    allowed = certificate.allowance(1 + math.sqrt(gain**2 @ whole.weight), 2 * len(gain))
    return certificate.bracket(upper, lower, allowed)


def _chunks(count: int) -> list[slice]:
    return [slice(first, first + _CHUNK) for first in range(0, count, _CHUNK)]
