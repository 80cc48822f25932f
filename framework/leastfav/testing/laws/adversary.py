"""Search for a conforming prior under which an estimate does worse than its bound.

The search shares no code with any estimator, and need not be exact: whatever it proposes is then
put to the constraints themselves, and its risk is worked out from the definition.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from leastfav.checks import Array, Mask
from leastfav.core.constraints import Constraint, Convex, Evidence, Exactly, Rows, Support

_INSIDE = 1e-6
"""How far inside each constraint the linear programme stays, to allow for its own tolerance."""


def beating_prior(
    losses: Array, log_likelihood: Array, constraints: Sequence[Constraint], bound: float
) -> tuple[Array, float] | None:
    """A conforming prior whose posterior mean of ``losses`` is above ``bound``, and that mean."""
    allowed = np.ones(len(losses), dtype=bool)
    for constraint in constraints:
        if isinstance(constraint, Support):
            allowed &= constraint.mask
    harmful = np.flatnonzero(allowed & (losses > bound) & (log_likelihood > -np.inf))
    if not len(harmful):
        return None
    # The posterior risk is above the bound exactly where Σ f L (loss − bound) is positive.
    gains = np.exp(np.minimum(log_likelihood - log_likelihood[harmful].max(), 15)) * (
        losses - bound
    )

    def proposals() -> Iterator[Array]:
        for node in harmful[np.argsort(-losses[harmful])][:50]:
            yield (np.arange(len(losses)) == node) * 1.0
        yield from (c.prior for c in constraints if isinstance(c, Exactly))
        yield from _programmes(gains / gains[harmful].max(), allowed, constraints)

    for prior in proposals():
        joint = np.log(prior) + log_likelihood
        posterior = np.exp(joint - joint.max())
        risk = float(posterior @ losses / posterior.sum())
        if risk > bound and all(constraint.excess(prior) <= 1e-13 for constraint in constraints):
            return prior, risk
    return None


def _programmes(gains: Array, allowed: Mask, constraints: Sequence[Constraint]) -> Iterator[Array]:
    """The priors of largest gain, as tangents close in on the convex constraints."""
    from scipy.optimize import linprog

    rows = [row for constraint in constraints for row in _linear_rows(constraint)]
    curved = [constraint for constraint in constraints if isinstance(constraint, Convex)]
    for _ in range(60):
        table = np.reshape(rows, (-1, len(gains) + 1))
        found = linprog(
            -np.clip(gains, -1e7, 1)[allowed],
            A_ub=table[:, :-1][:, allowed],
            b_ub=table[:, -1],
            A_eq=np.ones((1, allowed.sum())),
            b_eq=1,
        )
        if found.x is None or found.fun >= 0:
            return
        prior = np.zeros(len(gains))
        prior[allowed] = np.where(found.x > 1e-10, found.x, 0)
        prior /= prior.sum()
        yield prior
        if not (broken := [constraint for constraint in curved if constraint.excess(prior) > 0]):
            return
        for constraint in broken:
            value, slope = constraint.value_and_subgradient(prior)
            # Tangents converge from outside, so they aim a little within the level.
            level = constraint.at_most - 1e-3 * abs(constraint.at_most) - _INSIDE
            rows.append(np.append(slope, level - value + np.dot(slope, prior)))


def _linear_rows(constraint: Constraint) -> Iterator[Array]:
    """Each row is a, then b, for a · f ≤ b."""
    match constraint:
        case Rows(matrix=matrix, at_most=at_most, at_least=at_least):
            for row, high, low in zip(matrix, at_most, at_least, strict=True):
                unit = np.abs(row).max() or 1
                margin = min(_INSIDE * unit, (high - low) / 2)
                for sign, end in (1, high), (-1, low):
                    if np.isfinite(end):
                        yield np.append(sign * row, sign * end - margin) / unit
        case Evidence(log_likelihood=logs, log_level=level) if level > -np.inf:
            yield -np.append(np.exp(np.minimum(logs - level, 12)), 1 + _INSIDE)
