"""Tests that hold at any sample size, so that a correct component is all but never accused."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leastfav.checks import Array, Mask
from leastfav.studies.refutation import FALSE_ALARM, mean_exceeds

ROUNDS = 6
"""How many batches of samples may be drawn for a claim that looks doubtful."""

APPROXIMATE = 2
"""How many times as often as it says a level that is called approximate may miss."""

_STAKES = np.outer([-1, 1], [1, 2, 4, 7, 12, 30]).ravel()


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
