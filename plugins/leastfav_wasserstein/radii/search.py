"""Search for the pair of radii with the least held-out error."""

import functools
import itertools
from collections.abc import Callable

SEARCH_TOL = 1e-5
"""The relative gap to which a candidate is solved."""
_FRACTIONS = 0.0, *(2.0**power for power in range(-7, 3))
_PATIENCE = 2
_NEGLIGIBLE = 1e-5
"""A smaller relative gain does not justify a move."""


def best_radii(
    loss: Callable[[float, float], float], scales: tuple[float, float]
) -> tuple[float, float]:
    """A local minimum of ``loss``, among radii that are 0 or a power of two times their scale.

    Both radii first rise together from 0. Then each is swept in turn, until neither helps. A scale
    of 0 holds its radius at 0.
    """
    cached = functools.cache(loss)

    def radii(point: tuple[int, int]) -> tuple[float, float]:
        return _FRACTIONS[point[0]] * scales[0], _FRACTIONS[point[1]] * scales[1]

    def sweep(best: tuple[int, int], direction: tuple[int, int]) -> tuple[int, int]:
        (i, j), worse = best, 0
        for length in itertools.count(1):
            point = i + length * direction[0], j + length * direction[1]
            if worse == _PATIENCE or not all(0 <= level < len(_FRACTIONS) for level in point):
                break
            value, least = cached(*radii(point)), cached(*radii(best))
            if value < least * (1 - _NEGLIGIBLE):
                best, worse = point, 0
            worse += value > least * (1 + _NEGLIGIBLE)
        return best

    best, before = sweep((0, 0), (1, 1)), None
    while best != before:
        before = best
        best = functools.reduce(sweep, [(1, 0), (-1, 0), (0, 1), (0, -1)], best)
    return radii(best)
