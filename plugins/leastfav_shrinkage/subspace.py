"""The part of a vector that shrinks: all but the target's directions and the noise-free ones."""

from typing import NamedTuple, Self

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import EPSILON, orthonormal_span, remove_span


class Subspace(NamedTuple):
    """What is left alone. θ is no farther from it than from the target, which it contains."""

    span: lf.Array
    """Orthonormal columns, which are 0 in the ``exact`` entries."""
    exact: np.ndarray
    """The positions of entries without noise. Many of them would not fit in ``span``."""

    @classmethod
    def of(cls, target: lf.Array, cov: lf.Array | None) -> Self:
        """From the target's orthonormal columns, and the noise's covariance or its diagonal."""
        if cov is None:
            return cls(target, np.empty(0, int))
        variances = cov if cov.ndim == 1 else cov.diagonal()
        noisy = variances > (0 if cov.ndim == 1 else EPSILON * variances.max())
        columns = target[noisy]
        if cov.ndim == 2 and noisy.any():
            root = toolkit.square_root(cov[np.ix_(noisy, noisy)])
            if not (used := root.any(axis=0)).all():
                complement = np.linalg.qr(root[:, used], mode="complete").Q[:, used.sum() :]
                columns = np.hstack([columns, complement])
        if columns.shape == target.shape:
            return cls(target, np.empty(0, int))
        columns = columns[:, np.abs(columns).max(axis=0, initial=0) > 64 * EPSILON]
        basis = orthonormal_span(columns) if columns.size else columns
        span = np.zeros((len(cov), basis.shape[1]))
        span[noisy] = basis
        return cls(span, np.flatnonzero(~noisy))

    @property
    def codimension(self) -> int:
        return len(self.span) - len(self.span.T) - len(self.exact)

    def residual(self, rows: lf.Array) -> lf.Array:
        """The part of each row that is orthogonal to it, which may be ``rows`` itself."""
        if self.exact.size:
            rows = rows.copy()
            rows[..., self.exact] = 0
        return remove_span(rows, self.span)
