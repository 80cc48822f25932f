"""The tests keep their level, which is measured here at levels large enough to see."""

import numpy as np
import pytest

from leastfav.testing.laws import statistics


def test_bets_against_true_odds_are_fair():
    """Over every outcome of six coins, each bet's expected wealth is exactly its stake."""
    rng = np.random.default_rng(0)
    log_odds, features = rng.normal(0, 2, 6), rng.normal(size=(2, 6))
    chances, expected = 1 / (1 + np.exp(-log_odds)), 0
    for happened in map(np.array, np.ndindex(*[2] * 6)):
        wealth = np.exp(statistics.bet_against_odds(log_odds, happened, features))
        expected += np.where(happened, chances, 1 - chances).prod() * wealth
    np.testing.assert_allclose(expected, 1)


@pytest.mark.parametrize("size", [10, 300, 100_000])
def test_frequency_test_keeps_its_level(size):
    from bisect import bisect_left

    from scipy.stats import binom

    def rejects(count):
        return statistics.is_more_frequent(np.arange(size) < count, 0.05)

    first = bisect_left(range(size + 1), True, key=rejects)
    assert 1e-14 < binom.sf(first - 1, size, 0.05) <= statistics.FALSE_ALARM


def test_heavy_tails_raise_no_alarm():
    rng = np.random.default_rng(0)
    squares = rng.standard_t(2.5, (200, 3000)) ** 2 / 5
    assert not any(statistics.mean_differs(row, 1, floor=0) for row in squares)
