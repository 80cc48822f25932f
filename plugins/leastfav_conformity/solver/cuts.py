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
        atoms, places = np.unique(np.concatenate([self.atoms, other.atoms]), return_inverse=True)
        logs = np.full(len(atoms), -np.inf)
        np.logaddexp.at(logs, places, np.append(self.log_weights, other.log_weights + log_odds))
        return Prior.of(atoms, logs)


class RowSource:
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


class ConvexSource:
    """The tangent planes of a `Convex` constraint."""

    def __init__(self, convex: lf.Convex, count: int, rescale: bool) -> None:
        self.convex, self.count = convex, count
        self.divisor = 0.0 if rescale else 1.0  # zero until the first tangent sets the scale
        self.visited: list[tuple[Prior, float]] = []

    def tangent(self, prior: Prior) -> tuple[float, Array]:
        """g(prior) − level, and a row that lies below g − level at every prior."""
        dense = prior.dense(self.count)
        value, subgradient = self.convex.value_and_subgradient(lf.checks.read_only(dense))
        excess = lf.checks.as_number(float(value), "The value of Convex") - self.convex.at_most
        slopes = lf.checks.as_array(subgradient, "The subgradient of Convex", copy=False)
        if slopes.shape != dense.shape:
            raise lf.InputError(
                f"The subgradient of Convex must have one entry per node, shape {dense.shape}, "
                f"but its shape is {slopes.shape}."
            )
        row = (slopes - slopes @ dense) + excess
        allowance = 1e-7 * (np.abs(row).max() + abs(value))
        for other, other_excess in self.visited[:3] + self.visited[-3:]:
            if row[other.atoms] @ other.weights > other_excess + allowance:
                raise lf.InputError(
                    f"A tangent plane of {self.convex.description or 'a Convex constraint'} lies "
                    "above its value, so no bound would hold. Check that the function is convex "
                    "in the prior, and that the subgradient is its own."
                )
        self.visited.append((prior, excess))
        self.divisor = self.divisor or float(np.abs(row).max()) or 1.0
        return excess / self.divisor, row / self.divisor

    def cuts(self, prior: Prior, slack: float, first_slot: int) -> Array:
        """The tangent plane at ``prior``, if it has less than ``slack``."""
        excess, row = self.tangent(prior)
        return row[None] if excess > -slack else np.empty((0, self.count))


class Cuts:
    """The inequalities found so far. All hold for every conforming prior."""

    def __init__(
        self, constraints: Sequence[lf.Constraint], count: int, *, rescale: bool = True
    ) -> None:
        linear = (RowSource(c, rescale) for c in constraints if isinstance(c, lf.Rows))
        self.linear = [source for source in linear if len(source.which)]
        self.convex = [
            ConvexSource(c, count, rescale) for c in constraints if isinstance(c, lf.Convex)
        ]
        self.hull = next((s for s in self.convex if s.convex.maximizer is not None), None)
        """The one constraint that is met by mixing its corners, and never cut."""
        self.corners: dict[object, Array] = {}
        """For each frame, the corners that were last in use."""
        self.rows: Array = np.empty((0, count))
        self.is_tangent: Mask = np.empty(0, dtype=bool)
        self.is_equality: Mask = np.empty(0, dtype=bool)
        """True for the rows that turn out to be tight at every conforming prior."""

    def __bool__(self) -> bool:
        return bool(self.linear or self.convex)

    def separate(self, prior: Prior, slack: float = 0.0) -> bool:
        """Add inequalities that leave ``prior`` less than ``slack``. True if there were any."""
        before = len(self.rows)
        sources: list[RowSource | ConvexSource] = [*self.linear, *self.convex]
        for source in (source for source in sources if source is not self.hull):
            if count := len(new := source.cuts(prior, slack, len(self.rows))):
                shape = (len(self.rows) + count, new.shape[1])
                lf.checks.within_memory(shape, "The binding constraints", "Use fewer nodes.")
                self.rows = np.vstack([self.rows, new])
                tangent = isinstance(source, ConvexSource)
                self.is_tangent = np.append(self.is_tangent, [tangent] * count)
                self.is_equality = np.append(self.is_equality, [False] * count)
        return len(self.rows) > before
