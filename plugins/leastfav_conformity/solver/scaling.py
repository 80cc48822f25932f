"""Coordinates in which neither the prior nor the posterior underflows.

Let Z be the evidence Σ f_j L_j of a prior f, and Z₀ a number below every conforming evidence. With
x_j = f_j max(L_j, Z₀) / Z, the posterior is a_j x_j and the prior is proportional to s_j x_j, where
a_j = min(1, L_j / Z₀) and s_j = min(1, Z₀ / L_j). Then Σ a_j x_j = 1 and Σ s_j x_j = Z₀ / Z ≤ 1;
since one of a_j and s_j is 1, Σ x_j ≤ 2. That bound is what makes the certificate stable.
"""

import attrs
import numpy as np

from leastfav import Array
from leastfav_conformity.solver.cuts import Cuts, Indices, Prior


@attrs.frozen(eq=False)
class Scaling:
    """The nodes ``columns``, with ``heights`` log(L_j / Z₀).

    If Z₀ is itself the required evidence, ``evidence_row`` says so: Σ (s_j − a_j) x_j ≤ 0.
    """

    columns: Indices
    heights: Array
    to_posterior: Array
    to_prior: Array
    evidence_row: Array
    """Shape (1, M), or (0, M)."""

    @classmethod
    def of(cls, columns: Indices, heights: Array, *, require_evidence: bool = False) -> "Scaling":
        high = heights > 0
        # Exponentials that underflow are slow, and e^-700 is within the certificate's allowance.
        depths = np.maximum(-np.abs(heights), -700)
        small = np.exp(depths) * (depths > -700)
        evidence_row = np.empty((0, len(columns)))
        if require_evidence:
            row = np.copysign(np.expm1(depths), -heights)
            evidence_row = row[None] / -row.min()
        return cls(
            columns, heights, np.where(high, 1, small), np.where(high, small, 1), evidence_row
        )

    @classmethod
    def of_priors(cls, columns: Indices) -> "Scaling":
        """The scaling in which x is the prior itself."""
        return cls.of(columns, np.zeros(len(columns)))

    def rows(self, cuts: Cuts) -> Array:
        """The evidence row and the cuts, as rows on x."""
        if not len(cuts.rows):
            return self.evidence_row
        return np.vstack([self.evidence_row, cuts.rows[:, self.columns] * self.to_prior])

    def flags(self, of_cuts: np.ndarray) -> np.ndarray:
        """A flag for each of `rows`, given one for each cut."""
        return np.concatenate([np.zeros(len(self.evidence_row), dtype=bool), of_cuts])

    def prior(self, x: Array) -> Prior:
        places = x.nonzero()[0]
        return Prior.of(self.columns[places], np.log(x[places]) - self.heights[places].clip(min=0))

    def x(self, prior: Prior) -> Array:
        """The coordinates of a prior on these columns, whose evidence is positive."""
        places = np.searchsorted(self.columns, prior.atoms)
        log_evidence = np.logaddexp.reduce(prior.log_weights + self.heights[places])
        x = np.zeros(len(self.columns))
        x[places] = np.exp(prior.log_weights + self.heights[places].clip(min=0) - log_evidence)
        return x
