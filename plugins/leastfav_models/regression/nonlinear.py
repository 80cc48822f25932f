"""A curve with unknown coefficients, observed in independent noise."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import regression_cutoff
from leastfav_models.enclosures import row_formula, shifted_noise_formula
from leastfav_models.functions import Function, function_or_part
from leastfav_models.independent import rows
from leastfav_models.independent.model import broadcast_moments
from leastfav_models.inputs import Nodes, check_constants, keep_apart, scale_range, settle
from leastfav_models.laws import ShiftedNoise
from leastfav_models.noise import Noise, as_noise
from leastfav_models.regressors import (
    Columns,
    Regressors,
    as_regressors,
    row_labels,
)

_SIGMA = toolkit.Part.of("sigma", "noise_std")


@attrs.frozen(eq=False)
class NonlinearRegression(rows.RowModel):
    """Y = function(x, ...) + noise_std / sqrt(weights) × V, with independent draws V of ``noise``.

    ``function`` is written as for scipy.optimize.curve_fit, or is a registered name. ``noise_std``
    is a number, one number for each observation, a parameter's name, or a function of parameters
    whose first argument may be x. It multiplies ``noise``, so it is the standard deviation only if
    that has variance 1. ``x`` is an array, or a table that is read as ``x["u"]`` or ``x.u``.

    >>> model = NonlinearRegression(lambda x, a, b: a * x**b, [1, 2, 4])
    >>> model.parameters
    ('a', 'b', 'sigma')
    >>> model.predict(None, [[3.0, 0.5, 0.1]], [9.0]).mean.tolist()
    [[9.0]]
    """

    function: Function = attrs.field(**lf.checks.checked(Function.of))
    x: Any = attrs.field(repr=False)
    noise_std: Any = attrs.field(
        default=_SIGMA, **lf.checks.checked(function_or_part, missing=True)
    )
    weights: Any = attrs.field(default=None, kw_only=True, repr=False)
    noise: Any = attrs.field(default="normal", kw_only=True)
    noise_shape: Any = attrs.field(default=(), kw_only=True)
    _noise: Noise = attrs.field(init=False, repr=False)
    _rows: lf.checks.Axis = attrs.field(init=False, repr=False)
    _weights: toolkit.Part = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        weights = rows.constant(1.0 if self.weights is None else self.weights, "weights")
        terms = {"noise_std": self.noise_std, "weights": weights}
        axis, terms = rows.align(terms, x=row_labels(self.x))
        std, weights = terms.values()
        rows.require_entries(weights, weights.source > 0, "positive")
        if rows.is_listed(std):
            rows.require_entries(std, std.source > 0, "positive")
        elif isinstance(std, toolkit.Part):
            check_constants(scales=[std])
        if std is _SIGMA:
            keep_apart("sigma", "noise_std", self.function)
        for name in set(std.parameters) & set(self.function.optional):
            raise lf.InputError(
                f"{name!r} is a parameter of noise_std, and has a default in function. Rename one "
                "of the two, or remove the default if they are the same."
            )
        settle(
            self,
            x=as_regressors(self.x, "x"),
            noise_std=std,
            weights=None if self.weights is None else weights.source,
            _weights=weights,
            _rows=axis,
            _noise=as_noise(self.noise, self.noise_shape),
        )

    @property
    def _terms(self) -> list[rows.Argument]:
        return [self.function, self.noise_std]

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        if isinstance(self.noise_std, Function):
            present = self._values(y)[1]
            some = self._nodes(nodes[:: max(len(nodes) // 8, 1)])
            with np.errstate(all="ignore"):
                exact = (rows.row_values(self.noise_std, self.x, some, present) == 0).all(axis=0)
            if exact.any() and not exact.all():
                raise lf.InputError(
                    f"noise_std is 0 in row {present.nonzero()[0][exact.argmax()]}, so y has no "
                    "density. Add a floor to it, or make y NaN there to skip the row."
                )

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, k) at the new x ``at``: of the curve, or of new observations of weight 1."""
        x = as_regressors(at, "at", like=self.x)

        def moments(chunk: Nodes) -> lf.Array:
            mean = rows.defined_values(self.function, x, chunk, None)
            scale = self._scale(x, chunk, None) if noisy else np.zeros((1, 1))
            found = ShiftedNoise(mean, scale, self._noise).moments(noisy=noisy)
            full = broadcast_moments(found, (len(chunk), rows.row_count(x, found.mean)))
            return np.stack([full.mean, full.variance], axis=1)

        both = self._nodes(nodes).map(moments, max(x.shape))
        interval = self._noise.interval if noisy else toolkit.normal_interval
        return lf.Moments(both[:, 0], both[:, 1], interval)

    def enclose(self, y: Any, node: Any) -> Any:
        values, present = self._values(y)
        named = dict(zip(self.parameters, node, strict=True))
        terms = *self._terms, self._weights
        mean, scale, weights = (row_formula(term, self.x, named, present) for term in terms)
        return shifted_noise_formula(values, mean, scale / np.sqrt(weights), self._noise)

    def least_squares(self, y: Any) -> toolkit.LeastSquares | None:
        """The likelihood as a sum of squares, if it is one."""
        return rows.sum_of_squares(self, y, self.function, self.noise_std, self._noise)

    def suggested_ranges(self, y: Any) -> dict[str, Any]:
        """For a ``noise_std`` that is a bare name."""
        name = getattr(self.noise_std, "source", None)
        if not isinstance(name, str) or name in self.function.parameters:
            return {}
        return {
            name: scale_range(
                self._values(y)[0], 1 if self.weights is None else np.nanmedian(self.weights) ** 0.5
            )
        }

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff | None:
        """Exact for a Gaussian linear regression, and otherwise a small-sample approximation."""
        means, scales = len(self.function.parameters), len(self.noise_std.parameters)
        common = isinstance(self.noise_std, toolkit.Part) or not scales
        scales = min(scales, 1) if common else max(len(self.parameters) - means, 1)
        linear = common and rows.is_affine(self.function, self.x, self._values(y)[1])
        return regression_cutoff(
            y, confidence, self._noise, means=means, scales=scales, linear=linear
        )

    def _blank_sample(self, node: Nodes) -> lf.Array:
        count = len(self.x)
        if not isinstance(self.x, Columns) and self.x.ndim == 2:
            with np.errstate(all="ignore"):
                count = rows.row_count(self.x, rows.row_values(self.function, self.x, node, None))
        return rows.blank_sample(count, self.x, self.noise_std, self._weights)

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> ShiftedNoise:
        mean = rows.defined_values(self.function, self.x, nodes, present)
        return ShiftedNoise(mean, self._scale(self.x, nodes, present), self._noise)

    def _scale(self, x: Regressors, nodes: Nodes, present: toolkit.Mask | None) -> lf.Array:
        scale = rows.noise_scale(self.noise_std, x, nodes, present)
        if present is None or self.weights is None:
            return scale
        return scale / np.sqrt(rows.row_values(self._weights, x, nodes, present))
