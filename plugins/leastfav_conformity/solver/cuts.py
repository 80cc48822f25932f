"""Rows and convex constraints, as a growing list of valid inequalities G f ≤ 0 on the prior f.

Few of an index's thousands of rows ever bind, so a row is copied out only once it is violated.
Each is rescaled so that its most negative entry is about −1, which makes slacks comparable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import leastfav as lf
from leastfav import Array
from leastfav.toolkit import Mask

Indices = NDArray[np.intp]

_ROWS_PER_ROUND = 8
_STEEP = 30  # times the first tangent
_HALVINGS = 3


class NoPriorError(Exception):
    """No prior conforms, or none does by more than rounding."""


class Prior(NamedTuple):
    """A prior with few atoms. Its weights are logarithms, because they underflow."""

    atoms: Indices
    log_weights: Array

    @classmethod
    def of(cls, atoms: Indices, log_weights: Array) -> "Prior":
        """Normalise the weights."""
        shifted = log_weights - log_weights.max()
        return cls(atoms, shifted - np.log(np.exp(shifted).sum()))

    @property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    def dense(self, count: int) -> Array:
        weights = np.zeros(count)
        weights[self.atoms] = self.weights
        return weights

    def mixed(self, other: "Prior", log_odds: float) -> "Prior":
        """This prior plus exp(log_odds) times the other, normalised."""
        return self.sum_of([self, other._replace(log_weights=other.log_weights + log_odds)])

    @classmethod
    def sum_of(cls, parts: Sequence["Prior"]) -> "Prior":
        atoms, places = np.unique(np.concatenate([p.atoms for p in parts]), return_inverse=True)
        logs = np.full(len(atoms), -np.inf)
        np.logaddexp.at(logs, places, np.concatenate([part.log_weights for part in parts]))
        return cls.of(atoms, logs)


class LinearCuts:
    """The one-sided inequalities of a `Rows` constraint that some node violates."""

    def __init__(self, rows: lf.Rows, rescale: bool) -> None:
        low, high = rows.matrix.min(axis=1), rows.matrix.max(axis=1)
        upper, lower = (high > rows.at_most).nonzero()[0], (low < rows.at_least).nonzero()[0]
        self.matrix = rows.matrix
        self.which = np.concatenate([upper, lower])
        self.bounds = np.concatenate([rows.at_most[upper], rows.at_least[lower]])
        depth = self.bounds - np.concatenate([low[upper], high[lower]])
        height = np.concatenate([high[upper], low[lower]]) - self.bounds
        self.divisors = np.where(np.sign(depth) == np.sign(height), depth, height)
        if not rescale:
            self.divisors = np.sign(self.divisors)
        self.slots = np.full(len(self.which), -1)  # where each stands among the cuts, if it does

    def at(self, atoms: Indices) -> Array:
        """Every inequality's entries at ``atoms``."""
        entries = self.matrix[:, atoms][self.which]
        return np.asarray((entries - self.bounds[:, None]) / self.divisors[:, None])

    def cuts(self, prior: Prior, slack: float, first_slot: int) -> Array:
        """Up to a few unused inequalities that leave ``prior`` less than ``slack``, spread out."""
        excess = self.at(prior.atoms) @ prior.weights
        violated = ((excess > -slack) & (self.slots < 0)).nonzero()[0]
        groups = np.array_split(violated, _ROWS_PER_ROUND)
        chosen = np.array([g[excess[g].argmax()] for g in groups if len(g)], dtype=np.intp)
        self.slots[chosen] = first_slot + np.arange(len(chosen))
        entries = self.matrix[self.which[chosen]] - self.bounds[chosen, None]
        return np.asarray(entries / self.divisors[chosen, None])


class ConvexCuts:
    """The tangent planes of a `Convex` constraint, whose value may be +inf."""

    def __init__(self, convex: lf.Convex, count: int, rescale: bool) -> None:
        self.convex, self.count = convex, count
        self.name = convex.description or "a Convex constraint"
        self.divisor = 0.0 if rescale else 1.0  # zero until the first tangent sets the scale
        self.visited: list[tuple[Array, float]] = []
        self.best, self.least = np.full(count, 1 / count), np.inf
        """Where `line_search` starts, and the excess there."""

    def excess(self, prior: Prior) -> float:
        """g(prior) − level."""
        return self.tangent(prior.dense(self.count))[0]

    def tangent(self, prior: Array) -> tuple[float, Array | None]:
        """g(prior) − level, and unless it is vertical a row that lies below that at every prior."""
        with np.errstate(all="ignore"):
            value, subgradient = self.convex.value_and_subgradient(lf.checks.read_only(prior))
        if value == np.inf:
            return np.inf, None
        excess = lf.checks.as_number(value, f"The value of {self.name}") - self.convex.at_most
        slopes = lf.checks.as_floats(subgradient, f"The subgradient of {self.name}")
        if slopes.shape != prior.shape:
            raise lf.InputError(
                f"The subgradient of {self.name} must have one entry per node, shape "
                f"{prior.shape}, but its shape is {slopes.shape}."
            )
        if not np.isfinite(slopes).all():
            return excess / (self.divisor or 1), None
        row = (slopes - slopes @ prior) + excess
        allowance = 1e-7 * (np.abs(row).max() + abs(value))
        if any(row @ other > its_excess + allowance for other, its_excess in self.visited):
            raise lf.InputError(
                f"A tangent plane of {self.name} lies above its value, so no bound would hold. "
                "Check that it is convex in the prior, and that the subgradient is its own."
            )
        self.visited = [*self.visited[:3], *self.visited[3:][-2:], (prior, excess)]
        self.divisor = self.divisor or float(np.abs(row).max()) or 1.0
        return excess / self.divisor, row / self.divisor

    def best_prior(self, gain: Array) -> tuple[Array, float] | None:
        """What the constraint's maximizer answers."""
        assert self.convex.maximizer is not None
        return self.convex.maximizer(lf.checks.read_only(gain), self.convex.at_most)

    def cuts(self, prior: Prior, slack: float, first_slot: int) -> Array:
        """A tangent plane that leaves ``prior`` less than ``slack``, if there is one."""
        if self.least == np.inf:
            self.start_at(np.full(self.count, 1 / self.count))
        excess, row = self.tangent(dense := prior.dense(self.count))
        if excess > -slack and (row is None or np.abs(row).max() > _STEEP):
            row = self.line_search(dense, slack)
        return np.empty((0, self.count)) if excess <= -slack or row is None else row[None]

    def start_at(self, prior: Array) -> None:
        self.best, self.least = prior, self.tangent(prior)[0]
        if self.least < np.inf:
            return
        singles = (np.eye(1, self.count, node)[0] for node in range(self.count))
        if all(self.tangent(single)[0] == np.inf for single in singles):
            raise NoPriorError
        raise lf.InputError(
            f"The value of {self.name} is infinite for a prior on all the nodes. Leave out those "
            "that make it so, with an index that returns a Support or with a smaller set."
        )

    def line_search(self, prior: Array, slack: float) -> Array | None:
        """The tangent where g, on the way from ``best`` to ``prior``, rises past -``slack``.

        It cuts deeper than one at ``prior``, which next to a pole cuts off next to nothing.
        """
        start, beyond, within, found = self.best, 0.0, 1.0, None
        for step in range(64):
            share = (beyond + within) / 2  # of the start
            excess, row = self.tangent(point := share * start + (1 - share) * prior)
            if excess < self.least:
                self.best, self.least = point, excess
            if row is None or (excess > -slack and row @ prior >= excess):
                beyond, found = share, found if row is None else row
            else:
                within = share
            if found is not None and step >= _HALVINGS:
                break
        return found


class Cuts:
    """The inequalities found so far. All hold for every conforming prior."""

    def __init__(
        self, constraints: Sequence[lf.Constraint], count: int, *, rescale: bool = True
    ) -> None:
        linear = (LinearCuts(c, rescale) for c in constraints if isinstance(c, lf.Rows))
        self.linear = [source for source in linear if len(source.which)]
        self.convex = [
            ConvexCuts(c, count, rescale) for c in constraints if isinstance(c, lf.Convex)
        ]
        self.with_maximizer = next((s for s in self.convex if s.convex.maximizer is not None), None)
        """The one constraint that is met by mixing its vertices, and never cut."""
        self.vertices: dict[object, Array] = {}
        """For each scaling, the vertices that were last in use."""
        self.rows: Array = np.empty((0, count))
        self.is_tangent: Mask = np.empty(0, dtype=bool)
        self.is_equality: Mask = np.empty(0, dtype=bool)
        """True for the rows that turn out to be tight at every conforming prior."""

    def __bool__(self) -> bool:
        return bool(self.linear or self.convex)

    def separate(self, prior: Prior, slack: float = 0.0) -> bool:
        """Add inequalities that leave ``prior`` less than ``slack``. True if there were any."""
        before = len(self.rows)
        sources: list[LinearCuts | ConvexCuts] = [*self.linear, *self.convex]
        for source in (source for source in sources if source is not self.with_maximizer):
            if count := len(new := source.cuts(prior, slack, len(self.rows))):
                shape = (len(self.rows) + count, new.shape[1])
                lf.checks.within_memory(shape, "The binding constraints", "Use fewer nodes.")
                self.rows = np.vstack([self.rows, new])
                tangent = isinstance(source, ConvexCuts)
                self.is_tangent = np.append(self.is_tangent, [tangent] * count)
                self.is_equality = np.append(self.is_equality, [False] * count)
        return len(self.rows) > before
