"""Tests that hold at any sample size, so that a correct component is all but never accused.

Most are bets that are fair if the claim is true. By Markov's inequality, such a bet multiplies its
stake by 1 / FALSE_ALARM with a chance of at most FALSE_ALARM, whatever the distribution,
and however long one goes on betting.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leastfav.checks import Array, Mask

FALSE_ALARM = 1e-8
"""The chance, for each comparison, of rejecting a true claim."""

ROUNDS = 6
"""How many batches of samples may be drawn for a claim that looks doubtful."""

_FRACTIONS = 0.9 * 0.5 ** np.arange(14)
_STAKES = np.outer([-1, 1], [1, 2, 4, 7, 12, 30]).ravel()


def is_convincing(log_wealth: Array, false_alarm: float = FALSE_ALARM) -> bool:
    """Whether a stake that was spread evenly over these bets has grown too much for chance."""
    total = np.logaddexp.reduce(log_wealth.ravel()) - math.log(log_wealth.size)
    return bool(total > -math.log(false_alarm))


def mean_exceeds(values: Any, bound: float, floor: float | None = None) -> bool:
    """Whether independent ``values``, never below ``floor``, have an expectation above ``bound``.

    No test can do without a floor, since rare values could balance any mean. If none is known, it
    is taken twice as far below the bound as the lowest value seen.
    """
    gains = np.asarray(values, dtype=float).ravel() - bound
    if not gains.size:
        return False
    reach = -2 * gains.min() if floor is None else bound - floor
    scaled = np.minimum(gains / max(reach, 1e-200), 1e100)
    return is_convincing(np.log1p(np.outer(_FRACTIONS, scaled)).sum(axis=1))


def mean_differs(values: Array, mean: float, floor: float | None = None) -> bool:
    """`mean_exceeds`, on either side."""
    return mean_exceeds(values, mean, floor) or mean_exceeds(-values, -mean)


def is_more_frequent(events: Any, chance: float) -> bool:
    """Whether independent ``events`` happen more often than ``chance``."""
    return mean_exceeds(events, chance + 1e-9, floor=0)


def cdf_mismatch(values: Array, cdf: Callable[[Array], Any]) -> tuple[float, float, float] | None:
    """A point where independent ``values`` refute ``cdf``, with their share below it and the cdf.

    The limit is the inequality of Dvoretzky, Kiefer and Wolfowitz, which allows for ties.
    """
    ordered = np.sort(values)
    points = ordered[np.linspace(0, len(ordered) - 1, 65).astype(int)]
    seen, claimed = np.searchsorted(ordered, points, side="right") / len(ordered), cdf(points)
    worst = int(np.abs(seen - claimed).argmax())
    if abs(seen - claimed)[worst] <= math.sqrt(math.log(2 / FALSE_ALARM) / (2 * len(ordered))):
        return None
    return float(points[worst]), float(seen[worst]), float(claimed[worst])


def bet_against_odds(log_odds: Array, happened: Mask, features: Array) -> Array:
    """The log wealth of bets that ``log_odds`` (N,) are off by a multiple of some feature (k, N).

    The first two bets are on a constant and on the odds themselves. Features must be chosen
    without knowing what ``happened``.
    """
    odds = np.clip(log_odds, -30, 30)
    chance = 1 / (1 + np.exp(-odds))
    spread = np.sqrt(chance * (1 - chance))
    # Each feature keeps only what is new beside a constant and the odds, in units of its noise.
    basis = np.stack([np.ones_like(odds), odds])
    fit = np.linalg.lstsq((basis * spread).T, (features * spread).T)[0]
    weights = np.vstack([basis, features - fit.T @ basis])
    weights /= np.maximum(np.linalg.norm(weights * spread, axis=1, keepdims=True), 1e-6)
    shifts = _STAKES[:, None, None] * weights
    gains = shifts * happened - np.logaddexp(0, odds + shifts) + np.logaddexp(0, odds)
    return np.asarray(gains.sum(axis=-1))
