"""The one test by which studies and exams refute a claim about a mean.

It is a bet that is fair if the claim is true. By Markov's inequality, such a bet multiplies its
stake by 1 / α with a chance of at most α, whatever the distribution, the number of samples, and
however long one goes on betting.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leastfav.checks import Array
from leastfav.results.scoring import Score

FALSE_ALARM = 1e-8
"""The default α: the chance, for each comparison, of rejecting a true claim."""

_FRACTIONS = 0.9 * 0.5 ** np.arange(14)


def is_convincing(log_wealth: Array, false_alarm: float = FALSE_ALARM) -> bool:
    """Whether a stake that was split evenly among these bets has grown too much for chance."""
    total = np.logaddexp.reduce(log_wealth.ravel()) - math.log(log_wealth.size)
    return bool(total > -math.log(false_alarm))


def mean_exceeds(
    values: Any, bound: float, floor: float | None = None, false_alarm: float = FALSE_ALARM
) -> bool:
    """Whether independent ``values``, never below ``floor``, have an expectation above ``bound``.

    No test can do without a floor, since rare values could balance any mean. If none is known, it
    is taken twice as far below the bound as the lowest value seen, or as the median is above it.
    """
    gains = np.asarray(values, dtype=float).ravel() - bound
    if not gains.size:
        return False
    reach = 2 * max(-gains.min(), np.median(gains)) if floor is None else bound - floor
    scaled = np.minimum(gains / max(reach, 1e-200), 1e100)
    return is_convincing(np.log1p(np.outer(_FRACTIONS, scaled)).sum(axis=1), false_alarm)


class Tally(NamedTuple):
    """The scores of independent samples, one to a row, with a column for each entry."""

    measured: Array
    limits: Array
    """NaN where nothing is claimed."""
    sign: int
    """1 if the limits are upper ones, and otherwise -1."""
    is_share: bool

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Tally":
        sign = -1 if scores[0].at_most is None else 1
        limits = (score.at_most if sign > 0 else score.at_least for score in scores)
        pairs = [
            np.broadcast_arrays(np.ravel(score.measured), np.ravel(np.array(limit, dtype=float)))
            for score, limit in zip(scores, limits, strict=True)
        ]
        shortest = min(len(measured) for measured, _ in pairs)
        table = np.array([[part[:shortest] for part in pair] for pair in pairs], dtype=float)
        claimed = np.where(np.isinf(table[:, 1]), np.nan, table[:, 1])
        return cls(table[:, 0], claimed, sign, scores[0].is_share)

    @property
    def excess(self) -> Array:
        """By how much each measurement is on the wrong side of its limit."""
        return np.nan_to_num(self.sign * (self.measured - self.limits))

    def worst_entry(self) -> int:
        """The entry whose claim looks worst, for its size."""
        sizes = np.nansum(np.abs(self.limits), axis=0)
        shares = self.excess.sum(axis=0) / np.maximum(sizes, 1e-300)
        return int(np.where(np.isnan(self.limits).all(axis=0), -np.inf, shares).argmax())

    def rows(self, rows: slice) -> "Tally":
        return self._replace(measured=self.measured[rows], limits=self.limits[rows])

    def at(self, entries: Any) -> "Tally":
        """One entry of each row: the same for all, or one for each."""
        places = np.arange(len(self.measured))[:, None], np.reshape(entries, (-1, 1))
        return self._replace(measured=self.measured[places], limits=self.limits[places])

    def refutes(self, false_alarm: float = FALSE_ALARM) -> bool:
        """Whether a single entry's claim fails by more than chance explains."""
        limits = np.nan_to_num(self.limits)
        floor = None  # a lower limit on an unbounded quantity
        if self.sign > 0 or self.is_share:
            floor = -np.max(limits if self.sign > 0 else 1 - limits)
        return mean_exceeds(self.excess, 1e-6 * np.abs(limits).max() + 1e-24, floor, false_alarm)
