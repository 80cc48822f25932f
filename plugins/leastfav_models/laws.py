"""The distribution of independent observations at each of many nodes."""

from abc import ABC, abstractmethod
from typing import Any, Self, cast

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.noise import Noise


class Law(ABC):
    """Methods take a vector of n values, and answer in a shape that broadcasts to (M, n)."""

    __slots__ = ()

    @abstractmethod
    def log_density(self, y: lf.Array) -> Any: ...

    @abstractmethod
    def cdf(self, x: lf.Array) -> Any: ...

    @abstractmethod
    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        """log P(Y ≤ x) and log P(Y > x)."""

    @abstractmethod
    def moments(self, *, noisy: bool) -> lf.Moments:
        """Moments of an observation, or of what it would be without its additive noise."""

    @abstractmethod
    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        """Draws (samples, n) at the law's only node."""

    def uniform_residuals(self, y: lf.Array) -> Any:
        return self.cdf(y)

    def grouped(self, count: int) -> Self:
        """With its nodes in ``count`` groups, (count, K, n), for as many samples (count, 1, n)."""

        def group(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: group(entry) for key, entry in value.items()}
            if isinstance(value, np.ndarray) and len(value) > 1:
                return value.reshape(count, -1, value.shape[1])
            return value.grouped(count) if isinstance(value, Law) else value

        law: Any = self
        return cast(Self, type(law)(**group(attrs.asdict(law, recurse=False))))

    def log_probability(self, lower: lf.Array, upper: lf.Array) -> Any:
        """log P(lower ≤ Y ≤ upper), from whichever tail is smaller and so keeps its digits."""
        below_lower, above_lower = self.log_tails(lower)
        below_upper, above_upper = self.log_tails(upper)
        left = below_upper < above_lower
        whole = np.where(left, below_upper, above_lower)
        excess = np.where(left, below_lower, above_upper)
        return np.where(excess >= whole, -np.inf, whole + np.log(-np.expm1(excess - whole)))


@attrs.frozen(eq=False)
class ShiftedNoise(Law):
    """loc + scale × noise. A scale of 0 is a point mass, and ``loc`` may be infinite."""

    loc: lf.Array
    scale: lf.Array
    noise: Noise

    def log_density(self, y: lf.Array) -> Any:
        density = self.noise.log_density((y - self.loc) / self.scale)
        density -= np.log(self.scale)
        if self.scale.all():
            return density
        return np.where(self.scale > 0, density, np.where(y == self.loc, np.inf, -np.inf))

    def cdf(self, x: lf.Array) -> Any:
        return self.noise.cdf(self._standard(x))

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        return self.noise.log_tails(self._standard(x))

    def moments(self, *, noisy: bool) -> lf.Moments:
        if not noisy:
            return lf.Moments(self.loc, np.zeros((1, 1)))
        mean, std = self.noise.mean_and_std()
        return lf.Moments(
            self.loc + mean * self.scale, (std * self.scale) ** 2, self.noise.interval
        )

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        return self.loc + self.scale * self.noise.sample(size, rng)

    def _standard(self, x: lf.Array) -> lf.Array:
        standard = (x - self.loc) / self.scale
        return standard if self.scale.all() else np.where(x == self.loc, np.inf, standard)


def log_product(logs: lf.Array, axis: int = 1) -> lf.Array:
    """The sum of log densities. One impossible observation outweighs an infinite density."""
    total: lf.Array = logs.sum(axis=axis)
    if np.isnan(total).any():
        total[(logs == -np.inf).any(axis=axis) & ~np.isnan(logs).any(axis=axis)] = -np.inf
    return total
