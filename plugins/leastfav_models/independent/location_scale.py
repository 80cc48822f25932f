"""Repeated measurements of one quantity."""

# ruff: noqa: RUF009 - part_field returns an attrs field, not a shared default

import math
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import regression_cutoff
from leastfav_models.independent.model import IidModel
from leastfav_models.inputs import Nodes, as_series, as_size, check_constants, part_field
from leastfav_models.laws import ShiftedNoise
from leastfav_models.noise import LOG_SQRT_2PI, Gaussian, Noise, as_noise


@attrs.frozen(eq=False)
class LocationScale(IidModel):
    """Y = loc + scale × V, with independent draws V of ``noise``.

    ``noise`` is any continuous distribution of scipy.stats, or the name of one with its
    ``noise_shape``. ``size`` is the length of a simulated sample.

    >>> model = LocationScale(loc="mu", scale="sigma", noise="t", noise_shape=[4])
    >>> model.parameters
    ('mu', 'sigma')
    >>> model.log_likelihood([0.3, -1.2], [[0.0, 1.0]]).round(4).tolist()
    [-2.786]
    """

    loc: Any = part_field(0.0)
    scale: Any = part_field(1.0)
    noise: Any = "normal"
    noise_shape: Any = attrs.field(default=(), kw_only=True)
    size: int = attrs.field(default=50, converter=as_size, kw_only=True)
    _noise: Noise = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        check_constants(numbers=[self.loc], scales=[self.scale])
        object.__setattr__(self, "_noise", as_noise(self.noise, self.noise_shape))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return toolkit.parameters_of([self.loc, self.scale])

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        sample = as_series(y)
        values = sample[present := ~np.isnan(sample)]
        if not (isinstance(self._noise, Gaussian) and len(values) > 1):
            return super().log_likelihood(sample, nodes)
        with np.errstate(all="ignore"):
            center = values.mean()
            deviations = values - center
            residue = deviations.mean()  # what rounding left out of the mean
            spread = math.sqrt(np.square(deviations - residue).mean())
            law = self._law(Nodes.of(nodes, self.parameters), present)
            std = law.scale * self._noise.std
            gap = (center - law.loc) + residue - law.scale * self._noise.mean
            each = -0.5 * ((gap / std) ** 2 + (spread / std) ** 2) - (np.log(std) + LOG_SQRT_2PI)
        total: lf.Array = np.full(len(nodes), float(len(values))) * each[:, 0]
        if (degenerate := ~np.isfinite(total)).any():
            total[degenerate] = super().log_likelihood(sample, np.asarray(nodes)[degenerate])
        return total

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff | None:
        """Exact for Gaussian noise, and a small-sample approximation for any other."""
        means, scales = bool(self.loc.parameters), bool(self.scale.parameters)
        noise = self._noise
        if means and isinstance(noise, Gaussian):
            noise = Gaussian()  # a mean in the noise only moves the location, which is free
        return regression_cutoff(y, confidence, noise, means=means, scales=scales, linear=True)

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> ShiftedNoise:
        scale = nodes.column(self.scale)
        nodes.require(scale >= 0, "scale is negative")
        return ShiftedNoise(nodes.column(self.loc), scale, self._noise)
