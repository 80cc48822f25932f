"""The worst case in whole numbers, for the degenerate problems on which floats leave a gap.

Exact zeros and equalities let a node matter whose weight is e⁻³⁰⁰⁰, and no one scaling of the rows
then serves. With u = f / evidence, the worst case of a loss is the linear programme

    max Σ u_j L_j loss_j   over u ≥ 0,   Σ u_j L_j = 1,   G u ≤ 0,

which the revised simplex method solves here without rounding. It is far slower than floats.
"""

import math
from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.solver.cuts import ConvexCuts, Indices, Prior

_NEGLIGIBLE = 60  # a likelihood this far below every conforming evidence may be raised to there
_MAX_DIGITS = 20_000_000  # over all nodes; past it a single step would take seconds
_MAX_ROWS = 60
_DIGITS = Context(prec=40, Emin=-(10**9), Emax=10**9)
_ROUNDING = 1e-14


class UnsolvedError(Exception):
    """The problem is too large, or its steps ran out."""


class ExactProgram:
    """The programme on the nodes ``columns``. Each solve starts from the last one's vertex."""

    def __init__(
        self,
        constraints: Sequence[lf.Constraint],
        log_likelihood: Array,
        columns: Indices,
        log_floor: float,
        max_steps: int,
    ) -> None:
        self.columns, self.max_steps = columns, max_steps
        logs = log_likelihood[columns].clip(min=log_floor - _NEGLIGIBLE)
        levels = [c.log_level for c in constraints if isinstance(c, lf.Evidence)]
        logs = np.append(logs, max(levels, default=-np.inf))
        if np.ptp(logs[logs > -np.inf]) * len(logs) > _MAX_DIGITS:
            raise UnsolvedError
        top = Decimal(logs.max())
        scaled = _whole([_DIGITS.exp(_DIGITS.subtract(Decimal(log), top)) for log in logs])
        self.likelihood, level = scaled[:-1], scaled[-1]
        self.rows = [self.likelihood, *[level - self.likelihood] * (level > 0)]
        self.linear = [c for c in constraints if isinstance(c, lf.Rows)]
        convex = (c for c in constraints if isinstance(c, lf.Convex))
        self.convex = [ConvexCuts(c, len(log_likelihood), rescale=True) for c in convex]
        self.oracle = next((c for c in self.convex if c.convex.maximizer), None)
        self._restart()

    def worst_case(self, loss: Array, tol: float) -> tuple[float, Prior]:
        """A bound on the mean ``loss`` under any conforming posterior, and a prior near it."""
        # With something added to every loss, the evidence is as large as its row allows.
        *gains, unit = _whole([*loss, loss.max() or 1.0])
        worth = (np.array(gains, dtype=object) + unit) * self.likelihood
        spare = Fraction(tol / 8 if self.oracle else 0)
        for _ in range(self.max_steps):
            costs = [0 if held is None else worth[held[0]] @ held[1] for held in self.basis]
            value, *prices = np.array(costs, dtype=object) @ self.table
            # The first price is the objective. Raising it leaves room for a maximizer's rounding.
            prices[0] += math.ceil(spare * max(value - unit * self.divisor, 0))
            reduced = worth * self.divisor - sum(map(np.multiply, prices, self.rows))
            if min(prices) < 0:
                row = int(np.argmin(prices))
                self._pivot(None, self.table[:, 1 + row])
            elif (entering := self._entering(reduced)) is not None:
                entries = [row[entering[0]] @ entering[1] for row in self.rows]
                self._pivot(entering, self.table[:, 1:] @ np.array(entries, dtype=object))
            elif not value:
                break
            elif not self._separate(prior := self._prior()):
                bound = Fraction(prices[0], unit * self.divisor) - 1
                scale = loss.max() or 1.0
                return float(bound) * scale * (1 + _ROUNDING) + 1e-24 * scale, prior
        raise UnsolvedError

    def _restart(self) -> None:
        """At u = 0. ``table`` / ``divisor`` is the basic solution beside the basis' inverse."""
        count = len(self.rows)
        self.table = np.eye(count, dtype=int)[:, [0, *range(count)]].astype(object)
        self.divisor = 1
        self.basis: list[tuple[Any, Any] | None] = [None] * count
        """Places among the columns with their weights, or None for a slack."""

    def _entering(self, reduced: Any) -> tuple[Any, Any] | None:
        """A node that gains, or within a convex set that has a maximizer, a mixture that does."""
        if not len(gaining := (reduced > 0).nonzero()[0]):
            return None
        if self.oracle is None:
            sizes = [reduced[j].bit_length() - self.likelihood[j].bit_length() for j in gaining]
            return gaining[[np.argmax(sizes)]], np.array([1], dtype=object)
        top, gain = reduced.max(), np.full(self.oracle.count, -np.inf)
        gain[self.columns] = [max(entry, -top << 800) / top for entry in reduced]
        found = self.oracle.best_prior(gain)
        if found is None or found[1] <= 0:
            return None
        places = found[0][self.columns].nonzero()[0]
        weights = _whole(found[0][self.columns[places]])
        if reduced[places] @ weights <= 0:
            raise UnsolvedError
        return places, weights

    def _pivot(self, entering: tuple[Any, Any] | None, column: Any) -> None:
        """Bareiss's step. The lexicographic ratio test cannot cycle."""
        tied = (column > 0).nonzero()[0].tolist()
        for entries in self.table.T:
            least = tied[0]
            for row in tied[1:]:
                least = (
                    row if entries[row] * column[least] < entries[least] * column[row] else least
                )
            tied = [i for i in tied if entries[i] * column[least] == entries[least] * column[i]]
            if len(tied) == 1:
                break
        kept, pivot = self.table[least], column[least]
        self.table = (self.table * pivot - np.outer(column, kept)) // self.divisor
        self.table[least], self.divisor, self.basis[least] = kept, pivot, entering

    def _prior(self) -> Prior:
        weights = np.zeros(len(self.columns), dtype=object)
        for held, amount in zip(self.basis, self.table[:, 0], strict=True):
            if held is not None:
                weights[held[0]] += held[1] * amount
        places = weights.nonzero()[0]
        self.weights = weights[places]
        return Prior.of(self.columns[places], np.array(list(map(math.log, self.weights))))

    def _separate(self, prior: Prior) -> bool:
        """Add the rows that the vertex violates most. True if there were any."""
        before = len(self.rows)
        for rows in self.linear:
            at_atoms = rows.matrix[:, prior.atoms]
            for sign, bounds in (1, rows.at_most), (-1, rows.at_least):
                excess = sign * (at_atoms @ prior.weights - bounds)
                doubtful = excess > -1e-9 * np.abs(at_atoms).max(axis=1)
                for row in sorted(doubtful.nonzero()[0], key=lambda row: -excess[row]):
                    if sign * _less(at_atoms[row], bounds[row]) @ self.weights > 0:
                        self.rows.append(sign * _less(rows.matrix[row, self.columns], bounds[row]))
                        break
        for convex in (convex for convex in self.convex if convex is not self.oracle):
            self.rows += [_whole(row[self.columns]) for row in convex.cuts(prior, -_ROUNDING, 0)]
        if len(self.rows) > _MAX_ROWS:
            raise UnsolvedError
        if len(self.rows) > before:
            self._restart()
        return len(self.rows) > before


def _whole(numbers: Any) -> Any:
    """Whole numbers in exactly the proportion of ``numbers``."""
    ratios = [number.as_integer_ratio() for number in numbers]
    common = math.lcm(*{below for _, below in ratios})
    return np.array([above * (common // below) for above, below in ratios], dtype=object)


def _less(entries: Array, bound: float) -> Any:
    scaled = _whole([*entries, bound])
    return scaled[:-1] - scaled[-1]
