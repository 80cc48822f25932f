"""Put profile limits to the proof, each at its own level of the likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.maximum import Maximum

SIDES = np.array([[-1.0], [1.0]])
"""The outward directions of lower and upper limits."""

# The shares of an interval's width that a proof may add to each end, and the boxes allowed each.
_TOLERANCES = {2e-4: 1000.0, 1e-2: np.inf}


def prove(
    maximum: Maximum,
    within: Callable[..., Any],
    limits: Callable[[float], Array],
    cutoffs: Array,
    misses: int,
) -> float:
    """The tolerance within which the limits are proved, or else 0.

    Args:
        maximum: It gains each node that breaks a claim, and the profiles go on from there.
        within: The proof's method, which takes a level and the lower and upper limits.
        limits: From a tolerance to the limits (2, k), widened by it.
        cutoffs: (2, k). NaN claims nothing.
        misses: How many such nodes to accept.
    """

    def failure(tolerance: float) -> Any:
        ends, claimed = limits(tolerance), ~np.isnan(cutoffs)
        for cutoff in np.unique(cutoffs[claimed])[::-1]:  # the proof resumes from a lower level
            own: Mask = cutoffs == cutoff
            level, claim = maximum.log_likelihood - cutoff / 2, np.where(own, ends, SIDES * np.inf)
            if not (verdict := within(level, *claim, boxes=_TOLERANCES[tolerance])).proved:
                return verdict
        return None

    for tolerance in _TOLERANCES:
        while (verdict := failure(tolerance)) is not None and verdict.node is not None:
            maximum.add_nodes(maximum.evaluation.at(verdict.node[None]))
            if (misses := misses - 1) < 0:
                return 0.0
        if verdict is None:
            return tolerance
    return 0.0
