"""Models of the noise ξ in Y = θ + ξ."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_shrinkage.bounds import Bounds, Spectrum


class NoiseModel(lf.Model):
    """Observations that give an estimate θ + ξ, where ξ is N(0, D) given a possibly random D.

    Give ``dim``, the length of θ, as a class attribute, a field or a property.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dim(self) -> int: ...

    @property
    def observation_dim(self) -> int:
        """The length of one observation."""
        return self.dim

    @property
    @abstractmethod
    def assumption(self) -> str:
        """What the guarantee assumes, to follow the words "assuming that"."""

    @abstractmethod
    def bounds(self, span: lf.Array) -> Bounds:
        """Bounds for the part of ξ that is orthogonal to the orthonormal columns of ``span``."""

    def cases(self, span: lf.Array) -> list[Bounds]:
        """Tighter `bounds`, at least one of which holds for each allowed noise; or none."""
        return []

    def unshrunk(self, observations: lf.Array) -> lf.Array:
        """θ + ξ from each observation along the last axis."""
        return observations

    def known_cov(self) -> lf.Array | None:
        """D or its diagonal, if it is known. Directions in which it is 0 are never shrunk."""
        return None

    def entry_labels(self) -> dict[str, lf.checks.Names]:
        """For a `checks.Axis` along one observation; empty if its order does not matter."""
        return {"the noise model": None}


class VectorNoise(NoiseModel):
    """Noise that is added to the observed vector itself, so that it can serve in a regression."""

    __slots__ = ()

    @abstractmethod
    def bounds_through(self, weights: lf.Array, span: lf.Array) -> Bounds:
        """`bounds` for ``weights`` @ ξ in place of ξ."""


@attrs.frozen(init=False)
class ConditionallyGaussian(VectorNoise):
    """Noise that is N(0, D) given D, of which only bounds on the eigenvalues are known.

    ``min_eigenvalue`` and ``max_eigenvalue`` hold surely. Where D has no sure upper bound, as with
    Student noise, give ``mean_max_eigenvalue`` ≥ E λ_max(D) instead. ``mean_trace`` ≥ E tr D is
    optional, and raises the gain if most eigenvalues are well below the largest.
    """

    dim: int
    min_eigenvalue: float
    max_eigenvalue: float | None
    mean_max_eigenvalue: float | None
    mean_trace: float | None

    def __init__(
        self,
        dim: int,
        min_eigenvalue: float,
        max_eigenvalue: float | None = None,
        *,
        mean_max_eigenvalue: float | None = None,
        mean_trace: float | None = None,
    ) -> None:
        dim = lf.checks.as_count(dim, "dim")
        lowest = lf.checks.as_number(min_eigenvalue, "min_eigenvalue", at_least=0)
        if max_eigenvalue is None and mean_max_eigenvalue is None:
            raise lf.InputError(
                "ConditionallyGaussian needs max_eigenvalue, or mean_max_eigenvalue if the "
                "largest eigenvalue is bounded only on average."
            )
        self.__attrs_init__(
            dim,
            lowest,
            _as_upper_bound(max_eigenvalue, "max_eigenvalue", lowest),
            _as_upper_bound(mean_max_eigenvalue, "mean_max_eigenvalue", lowest),
            # The slack admits a mean_trace of 0.3 for three eigenvalues of 0.1.
            _as_upper_bound(mean_trace, "mean_trace", dim * lowest * (1 - 1e-14)),
        )

    @property
    def assumption(self) -> str:
        limits = {
            "at least": self.min_eigenvalue,
            "at most": self.max_eigenvalue,
            "the largest averaging at most": self.mean_max_eigenvalue,
            "their sum averaging at most": self.mean_trace,
        }
        given = (f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
        return f"the noise is conditionally Gaussian with eigenvalues {' and '.join(given)}"

    def bounds(self, span: lf.Array) -> Bounds:
        return self._scale(Spectrum.white(span))

    def bounds_through(self, weights: lf.Array, span: lf.Array) -> Bounds:
        return self._scale(Spectrum.of_matrix(weights @ weights.T, span, terms=self.dim))

    def entry_labels(self) -> dict[str, lf.checks.Names]:
        return {}

    def _scale(self, white: Spectrum) -> Bounds:
        """From the spectrum that white noise would have had, that of this noise."""
        lowest, highest = self.min_eigenvalue, self.max_eigenvalue
        mean_highest = min(x for x in (highest, self.mean_max_eigenvalue) if x is not None)
        spread, largest, trace = white.between(lowest, mean_highest)
        if self.mean_trace is not None:
            # Whatever the trace holds beyond its minimum may lie where it is amplified most.
            excess = max(self.mean_trace - self.dim * lowest, 0)
            trace = min(trace, lowest * white.trace + excess * white.largest)
        sure = None if highest is None else white.between(lowest, highest)
        return Bounds(spread, largest, trace, sure)


def _as_upper_bound(value: float | None, name: str, lowest: float) -> float | None:
    if value is None:
        return None
    return lf.checks.as_number(value, f"{name} (given min_eigenvalue)", at_least=lowest)


@attrs.frozen(eq=False, init=False)
class KnownCovariance(VectorNoise):
    """Gaussian noise with the covariance matrix ``cov``, or independent with ``variances``."""

    cov: lf.Array
    """The matrix, or its diagonal alone if ``variances`` were given."""
    _names: lf.checks.Names = attrs.field(repr=False)

    def __init__(self, cov: Any = None, *, variances: Any = None) -> None:
        if (cov is None) == (variances is None):
            raise lf.InputError("KnownCovariance takes either cov, a matrix, or variances, a list.")
        if variances is None:
            known, names = lf.checks.as_covariance(cov, "cov"), lf.checks.labels_of(cov).columns
            lf.checks.as_array(known, "cov", ndim=2, copy=False)
        else:
            known = lf.checks.as_array(variances, "variances", ndim=1)
            names = lf.checks.labels_of(variances).index
            if known.min() < 0:
                raise lf.InputError(f"variances must be at least 0, but one is {known.min():g}.")
        self.__attrs_init__(known, names)

    @property
    def dim(self) -> int:
        return len(self.cov)

    @property
    def assumption(self) -> str:
        if self.cov.ndim == 1:
            return "the noise is independent and Gaussian with the given variances"
        return "the noise is Gaussian with the given covariance"

    def known_cov(self) -> lf.Array:
        return self.cov

    def entry_labels(self) -> dict[str, lf.checks.Names]:
        off_diagonal = self.cov.ndim == 2 and np.count_nonzero(self.cov) > self.dim
        variances = self.cov if self.cov.ndim == 1 else self.cov.diagonal()
        white = not off_diagonal and np.ptp(variances) == 0
        return {} if white and self._names is None else {"the covariance": self._names}

    def bounds(self, span: lf.Array) -> Bounds:
        spectrum = Spectrum.of_diagonal if self.cov.ndim == 1 else Spectrum.of_matrix
        return Bounds.surely(spectrum(self.cov, span))

    def bounds_through(self, weights: lf.Array, span: lf.Array) -> Bounds:
        scaled = weights * self.cov if self.cov.ndim == 1 else weights @ self.cov
        return Bounds.surely(Spectrum.of_matrix(scaled @ weights.T, span, terms=2 * self.dim))
