"""Stationary autoregressive noise whose correlation is only bounded."""

import math
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import as_theta, autoregress, draw_shape
from leastfav_shrinkage.bounds import Bounds, Spectrum
from leastfav_shrinkage.noise import ConditionallyGaussian, VectorNoise

_CASES = 100


@attrs.frozen(init=False)
class AutoregressiveNoise(VectorNoise):
    """Stationary Gaussian noise ξ[i] = a ξ[i − 1] + ε[i], for some |a| ≤ ``max_correlation``.

    ``innovation_std`` is the standard deviation of ε, not that of ξ.
    """

    dim: int
    max_correlation: float
    innovation_std: float

    def __init__(self, dim: int, max_correlation: float, innovation_std: float = 1.0) -> None:
        self.__attrs_init__(
            lf.checks.as_count(dim, "dim"),
            lf.checks.as_number(max_correlation, "max_correlation", at_least=0, below=1),
            lf.checks.as_number(innovation_std, "innovation_std", at_least=0),
        )

    @property
    def assumption(self) -> str:
        return (
            f"the noise is Gaussian AR(1) with a correlation within ±{self.max_correlation:g} and "
            f"innovations of standard deviation {self.innovation_std:g}"
        )

    def bounds(self, span: lf.Array) -> Bounds:
        return self._bounds_between(0, self.max_correlation, span)

    def cases(self, span: lf.Array) -> list[Bounds]:
        # No one correlation has both the least spread and the largest trace.
        starts = 1 - (1 - self.max_correlation) ** (np.arange(_CASES) / _CASES)
        edges = [*starts.tolist(), self.max_correlation]
        return [self._bounds_between(low, high, span) for low, high in pairwise(edges)]

    def bounds_through(self, weights: lf.Array, span: lf.Array) -> Bounds:
        wider = ConditionallyGaussian(self.dim, *self._eigenvalue_range(self.max_correlation))
        return wider.bounds_through(weights, span)

    def simulate(
        self,
        theta: Any,
        rng: toolkit.Seed = None,
        *,
        correlation: float = 0.0,
        size: int | None = None,
    ) -> lf.Array:
        """θ + ξ for a = ``correlation``: one vector, or ``size`` rows."""
        a = lf.checks.as_number(correlation, "correlation", above=-1, below=1)
        shape = draw_shape(size, self.dim)
        shocks = lf.checks.as_generator(rng).normal(0, self.innovation_std, shape)
        shocks[..., 0] /= math.sqrt(1 - a**2)
        return as_theta(theta, self.dim) + autoregress(shocks, a)

    def _bounds_between(self, low: float, high: float, span: lf.Array) -> Bounds:
        """For ``low`` ≤ |a| ≤ ``high``. Each term is monotone in |a|, and takes its worse end."""
        dim, fitted = span.shape
        lowest, highest = self._eigenvalue_range(high)
        least, most = (dim * self.innovation_std**2 / ((1 - a) * (1 + a)) for a in (low, high))
        trace = min((dim - fitted) * highest, max(most - fitted * lowest, 0))
        if dim - fitted < 2:
            return Bounds.surely(Spectrum(0, highest, trace))
        # D's j-th largest eigenvalue is at least the spectral density at πj / (dim + 1). The spread
        # holds all but the first fitted + 1, and their sum is at least the density's integral.
        ratio = (1 - low) / (1 + low)
        half_step = math.pi / 2 / (dim + 1)
        cotangent = math.sin((dim - fitted - 1) * half_step) / math.sin((fitted + 2) * half_step)
        integral = lowest * math.atan(ratio * cotangent) / (ratio * half_step)
        return Bounds.surely(
            Spectrum(max(integral, least - (fitted + 1) * highest), highest, trace)
        )

    def _eigenvalue_range(self, correlation: float) -> tuple[float, float]:
        """The extremes of the spectral density, for any |a| ≤ ``correlation``."""
        std = self.innovation_std
        return (std / (1 + correlation)) ** 2, (std / (1 - correlation)) ** 2
