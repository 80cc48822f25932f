"""A gain seen through multiplicative and additive noise."""

# ruff: noqa: RUF009 - part_field returns an attrs field, not a shared default

import functools
import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import gaussian_log_ratio
from leastfav_models.independent.model import IidModel
from leastfav_models.inputs import (
    Nodes,
    as_series,
    as_size,
    as_times,
    check_constants,
    keep_apart,
    part_field,
)
from leastfav_models.laws import Law
from leastfav_models.noise import LOG_SQRT_2PI

_GAIN = toolkit.Part.of("a", "gain")
_FAR = 8.0
"""Beyond so many deviations, tails are written relative to the Gaussian density."""
_NARROW = 0.02
"""Below this width × (1 + distance), a difference of tails cancels, and a series takes over."""
_POINTS = 48
"""Gauss-Legendre points that integrate a Gaussian over ±9 deviations to rounding."""


@attrs.frozen(eq=False)
class AdditiveMultiplicative(IidModel):
    """Y = gain × X + V, with X uniform on [0, 1] and V Gaussian, both drawn anew each time.

    This is (44) of "Minimax Estimation in Regression under Sample Conformity Constraints". The
    gain may have either sign. X is the hidden state. ``size`` is the length of a simulated sample.

    >>> model = AdditiveMultiplicative(noise_std=0.1)
    >>> model.parameters
    ('a',)
    >>> model.cdf(0.5, [[2.0], [-2.0]]).round(4).tolist()
    [0.25, 1.0]
    """

    noise_std: Any = part_field()
    gain: Any = part_field(_GAIN)
    size: int = attrs.field(default=20, converter=as_size, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_constants(numbers=[self.gain], scales=[self.noise_std])
        if self.gain is _GAIN:
            keep_apart("a", "gain", self.noise_std)

    @property
    def _terms(self) -> list[toolkit.Part]:
        return [self.gain, self.noise_std]

    def state_moments(self, y: Any, nodes: lf.Array, times: Any = None) -> lf.Moments:
        """Moments (M, t, 1) of X, given the sample."""
        sample = as_series(y)
        values = sample[as_times(times, len(sample))]
        present = ~np.isnan(values)

        def moments(chunk: Nodes) -> lf.Array:
            both = np.empty((len(chunk), 2, len(values)))
            both[:, 0], both[:, 1] = 1 / 2, 1 / 12
            law = self._law(chunk, present)
            both[:, 0, present], both[:, 1, present] = law.hidden_moments(values[present])
            return both

        both = self._nodes(nodes).map(moments, _POINTS * len(values))
        return lf.Moments(both[:, 0, :, None], both[:, 1, :, None])

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff:
        """An approximation in which the gain counts twice, as it does when the noise is faint."""
        gains, unknown = bool(self.gain.parameters), bool(self.noise_std.parameters)
        log_ratio = gaussian_log_ratio(y, confidence, gains, unknown_scale=unknown, edges=gains)
        return lf.Cutoff(log_ratio, exact=False)

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> "_UniformPlusGaussian":
        std = nodes.column(self.noise_std)
        nodes.require(std > 0, "noise_std is not positive")
        return _UniformPlusGaussian(nodes.column(self.gain), std)


@attrs.frozen(eq=False)
class _UniformPlusGaussian(Law):
    """The law is symmetric about gain / 2, so each point is measured from the nearer end."""

    gain: lf.Array
    std: lf.Array

    def log_density(self, y: lf.Array) -> Any:
        return _log_average(*self._position(y), order=0) - np.log(self.std)

    def cdf(self, x: lf.Array) -> Any:
        tail = np.exp(_log_average(*self._position(x), order=1))
        return np.where(x < self.gain / 2, tail, 1 - tail)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        small = _log_average(*self._position(x), order=1)
        large, left = np.log1p(-np.exp(small)), x < self.gain / 2
        return np.where(left, small, large), np.where(left, large, small)

    def moments(self, *, noisy: bool) -> lf.Moments:
        return lf.Moments(self.gain / 2, self.gain**2 / 12 + noisy * self.std**2)

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        return self.gain * rng.random(size) + self.std * rng.standard_normal(size)

    def hidden_moments(self, y: lf.Array) -> tuple[lf.Array, lf.Array]:
        """X given Y is a truncated Gaussian, whose closed forms cancel badly in the tails.

        So it is integrated over the stretch where its density is within e⁻⁴⁰ of the largest.
        """
        distance, width = self._position(y)
        outside, inside = np.maximum(distance, 0), np.maximum(-distance, 0)
        before = np.minimum(inside, 9)
        length = np.minimum(before + 81 / (np.hypot(outside, 9) + outside), before + width - inside)
        points, weights = _unit_rule()
        from_mode = length[..., None] * points - before[..., None]
        density = np.exp(-from_mode * (from_mode / 2 + outside[..., None]))
        mass, first, second = np.moveaxis(density @ (weights * points ** np.c_[:3]).T, -1, 0)
        start = np.where(width > 0, (inside - before) / width, 0)
        share = np.where(width > 0, length / width, 1)
        mean = start + share * first / mass
        from_zero = (y < self.gain / 2) == (self.gain > 0)
        return np.where(from_zero, mean, 1 - mean), share**2 * (second / mass - (first / mass) ** 2)

    def _position(self, x: lf.Array) -> tuple[lf.Array, lf.Array]:
        """How far x lies outside the range of gain × X, and that range's width, in deviations."""
        distance = np.maximum(np.minimum(self.gain, 0) - x, x - np.maximum(self.gain, 0)) / self.std
        return distance, np.broadcast_to(np.abs(self.gain) / self.std, distance.shape)


@functools.cache
def _unit_rule() -> tuple[lf.Array, lf.Array]:
    points, weights = np.polynomial.legendre.leggauss(_POINTS)
    return (points + 1) / 2, weights / 2


def _log_average(start: lf.Array, width: lf.Array, *, order: int) -> lf.Array:
    """The log of the Gaussian density (order 0) or upper tail (1), averaged over a stretch."""
    end = start + width
    result: lf.Array = np.log((_integral(start, order + 1) - _integral(end, order + 1)) / width)
    if (far := start > _FAR).any():
        a, w = start[far], width[far]
        decay = np.exp(-w * (a + w / 2))
        difference = _relative(a, order + 1) - decay * _relative(a + w, order + 1)
        result[far] = np.log(difference / w) - a * a / 2 - LOG_SQRT_2PI
    if (narrow := width * (1 + np.abs(start)) < _NARROW).any():
        half = width[narrow] / 2
        c = start[narrow] + half
        second, fourth = (c, c**3 - 3 * c) if order else (c**2 - 1, c**4 - 6 * c**2 + 3)
        series = _relative(c, order) + half**2 * second / 6 + half**4 * fourth / 120
        result[narrow] = np.log(series) - c * c / 2 - LOG_SQRT_2PI
    result[start > 1e150] = -np.inf
    return result


def _integral(z: lf.Array, times: int) -> Any:
    """The Gaussian density, integrated once or twice from z to infinity."""
    from scipy.special import ndtr

    # Elsewhere the tail is 1, or is negligible beside one that starts short of `_FAR`.
    tail, near = (z < 0).astype(float), (z > -8.5) & (z < _FAR + 5)
    tail[near] = ndtr(-z[near])
    return tail if times == 1 else np.exp(-z * z / 2 - LOG_SQRT_2PI) - z * tail


def _relative(z: lf.Array, times: int) -> Any:
    """The same integral divided by the density at z, which never underflows."""
    from scipy.special import erfcx

    if times == 0:
        return 1.0
    mills = math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))
    if times == 1:
        return mills
    u = z**-2
    return np.where(z < 100, 1 - z * mills, u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u))))
