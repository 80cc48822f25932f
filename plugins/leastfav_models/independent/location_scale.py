"""Repeated measurements of one quantity."""

# ruff: noqa: RUF009 - part_field returns an attrs field, not a shared default

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import regression_cutoff
from leastfav_models.enclosures import shifted_noise_formula
from leastfav_models.independent.model import IidModel
from leastfav_models.independent.rows import sum_of_squares
from leastfav_models.inputs import (
    Nodes,
    as_size,
    check_constants,
    part_field,
    scale_range,
    settle,
)
from leastfav_models.laws import ShiftedNoise
from leastfav_models.noise import LOG_SQRT_2PI, Noise, NormalNoise, as_noise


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
        settle(self, _noise=as_noise(self.noise, self.noise_shape))

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        values, present = self._values(y)
        if not (isinstance(self._noise, NormalNoise) and len(values) > 1):
            return super().log_likelihood(y, nodes)
        named = self._nodes(nodes)
        with np.errstate(all="ignore"):
            center = values.mean()
            deviations = values - center
            residue = deviations.mean()  # what rounding left out of the mean
            deviation = math.sqrt(np.square(deviations - residue).mean())
            law = self._law(named, present)
            std = law.scale * self._noise.std
            gap = (center - law.loc) + residue - law.scale * self._noise.mean
            each = -0.5 * ((gap / std) ** 2 + (deviation / std) ** 2) - (np.log(std) + LOG_SQRT_2PI)
        total: lf.Array = np.full(len(named), float(len(values))) * each[:, 0]
        if (degenerate := ~np.isfinite(total)).any():
            model = self.bound(named.parameters)
            total[degenerate] = IidModel.log_likelihood(model, y, named.values[degenerate])
        return total

    def enclose(self, y: Any, node: Any) -> Any:
        named = dict(zip(self.parameters, node, strict=True))
        loc, scale = self.loc.at(named), self.scale.at(named)
        return shifted_noise_formula(self._values(y)[0], loc, scale, self._noise)

    def least_squares(self, y: Any) -> toolkit.LeastSquares | None:
        """The likelihood as a sum of squares, if it is one."""
        return sum_of_squares(self, y, self.loc, self.scale, self._noise)

    def suggested_ranges(self, y: Any) -> dict[str, Any]:
        """For a location and a scale that are bare names."""
        values = self._values(y)[0]
        scales = scale_range(values)
        ranges = (
            (self.loc, (values.min() - scales[1] / 10, values.max() + scales[1] / 10)),
            (self.scale, scales),
        )
        return {part.source: ends for part, ends in ranges if isinstance(part.source, str)}

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff | None:
        """Exact for Gaussian noise, and a small-sample approximation for any other."""
        means, scales = bool(self.loc.parameters), bool(self.scale.parameters)
        noise = self._noise
        if means and isinstance(noise, NormalNoise):
            noise = NormalNoise()  # a mean in the noise only moves the location, which is free
        return regression_cutoff(y, confidence, noise, means=means, scales=scales, linear=True)

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> ShiftedNoise:
        scale = nodes.column(self.scale)
        nodes.require(scale >= 0, "scale is negative")
        return ShiftedNoise(nodes.column(self.loc), scale, self._noise)
