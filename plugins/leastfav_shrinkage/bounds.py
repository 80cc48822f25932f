"""What the theorem needs to know of the noise's covariance D, and what follows from it.

Every function here errs on the side that keeps the guarantee true.
"""

import math
from typing import NamedTuple, Self

import numpy as np

import leastfav as lf
from leastfav_shrinkage.arrays import EPSILON, remove_span

FALSE_REFUSAL = 1e-6
"""The largest chance that one call refuses data which meet the assumptions."""

_LARGEST_DENSE = 400


class Spectrum(NamedTuple):
    """Of one matrix: tr − λ_max from below, and λ_max and tr from above."""

    spread: float
    largest: float
    trace: float

    @classmethod
    def white(cls, span: lf.Array) -> Self:
        """Of the identity, orthogonal to the orthonormal columns of ``span``."""
        rank = span.shape[0] - span.shape[1]
        return cls(max(rank - 1, 0), min(rank, 1), rank)

    @classmethod
    def of_matrix(cls, cov: lf.Array, span: lf.Array, terms: int = 0) -> Self:
        """Of ``cov`` orthogonal to ``span``, if each entry of ``cov`` was a sum of ``terms``."""
        values = np.linalg.eigvalsh(remove_span(remove_span(cov, span).T, span))
        rounding = EPSILON * (terms + 16 * len(cov)) * np.trace(cov)
        spread, largest, trace = values[:-1].sum(), values[-1], values[values > 0].sum()
        return cls(*map(float, (max(spread - rounding, 0), largest + rounding, trace + rounding)))

    @classmethod
    def of_diagonal(cls, variances: lf.Array, span: lf.Array) -> Self:
        """Of diag(``variances``) orthogonal to ``span``; a long one is never made a matrix."""
        if span.size and len(span) <= _LARGEST_DENSE:
            return cls.of_matrix(np.diag(variances), span)
        # The eigenvalues that remain interlace the variances.
        ordered = np.sort(variances)
        rounding = 256 * EPSILON * ordered.sum()
        trace = np.sum(variances * (1 - np.einsum("ij,ij->i", span, span)))
        smallest = ordered[: int(cls.white(span).spread)].sum()
        spread = max(smallest, trace - ordered[-1] - rounding)
        return cls(*map(float, (spread, ordered[-1], trace + rounding)))

    def between(self, lower: float, upper: float) -> "Spectrum":
        """Of any matrix from ``lower`` to ``upper`` times this one, in the semidefinite order."""
        return Spectrum(lower * self.spread, upper * self.largest, upper * self.trace)


class Bounds(NamedTuple):
    """Bounds on a covariance D that may be random."""

    spread: float
    """ℓ ≤ tr D − λ_max(D), surely."""
    mean_largest: float
    """a* ≥ E λ_max(D)."""
    mean_trace: float
    """τ ≥ E tr D."""
    sure: Spectrum | None = None
    """Upper bounds that hold surely, if there are any."""

    @classmethod
    def surely(cls, spectrum: Spectrum) -> Self:
        """The bounds on a D that always has ``spectrum``."""
        return cls(*spectrum, sure=spectrum)

    def threshold(self, radius: float, rank: int, *, sharp: bool) -> float:
        """c = ℓγ, where γ ≤ E 1/‖θ + ξ‖ for ‖θ‖ ≤ ``radius`` in ``rank`` dimensions."""
        if self.spread <= 0 or rank < 2:
            return 0.0
        inverse_norm = mean_inverse_chi(rank, radius, math.sqrt(self.mean_largest))
        if sharp:
            inverse_norm = max(inverse_norm, 1 / math.hypot(radius, math.sqrt(self.mean_trace)))
        return self.spread * inverse_norm * (1 - 1e-12)  # more than rounding and quadrature add

    def smallest_plausible_radius(self, norms: lf.Array) -> float:
        """A lower confidence bound on the largest ‖θ‖, from the ‖θ + ξ‖ of one or many vectors.

        It fails with chance at most `FALSE_REFUSAL`, however the vectors depend on each other.
        """
        if self.sure is None:  # Markov's inequality for the mean of ‖ξ‖² over the vectors
            typical = math.sqrt(np.mean(np.square(norms)))
            return max(typical - math.sqrt(self.mean_trace / FALSE_REFUSAL), 0.0)
        # With chance 1 − exp(−x), ‖θ + ξ‖² ≤ d² + tr + 2 sqrt(x λ_max (tr + 2d²)) + 2x λ_max,
        # by the sub-gamma bound on a Gaussian quadratic form. This solves it for d.
        _, largest, trace = self.sure
        half_square = float(norms.max()) ** 2 - trace / 2
        deviation = math.sqrt(2 * largest * math.log(norms.size / FALSE_REFUSAL))
        root = max(math.sqrt(max(half_square, 0)) - deviation, 0)
        return math.sqrt(max(root**2 - trace / 2, 0))


def mean_inverse_chi(dim: int, shift: float, scale: float) -> float:
    """E 1/(shift + scale · χ), for χ with ``dim`` ≥ 2 degrees of freedom.

    The trapezoid rule in u = log(χ / √dim). Both integrands are analytic for |Im u| ≤ 1/(2√dim),
    where their absolute integrals at most double, so a step of an eighth of that errs by under
    4 exp(−16π) < 1e-21. The tails left out hold less than 1e-17.

    >>> round(mean_inverse_chi(10, 3, 2**0.5), 12)
    0.138327002665
    """
    u = np.arange(-64, 10, 1 / 16) / math.sqrt(dim)
    density = np.exp(dim * (u - np.expm1(2 * u) / 2))
    return float(np.sum(density / (shift + scale * math.sqrt(dim) * np.exp(u))) / density.sum())
