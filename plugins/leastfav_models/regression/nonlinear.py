"""A curve with unknown coefficients, observed in independent noise."""

import contextlib
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import regression_cutoff
from leastfav_models.functions import Function, function_or_part, parameters_of
from leastfav_models.independent.model import IndependentModel, broadcast_moments
from leastfav_models.inputs import Nodes, check_constants
from leastfav_models.laws import ShiftedNoise
from leastfav_models.noise import Noise, as_noise

_SIGMA = toolkit.Part.of("sigma", "noise_std")


def _as_function(given: Any) -> Function:
    return Function.of(given, "function")


@lf.checks.keeping_labels
def _as_x(given: Any) -> lf.Array:
    return lf.checks.as_array(given, "x", ndim=(1, 2))


@lf.checks.keeping_labels
def _as_noise_std(given: Any) -> Function | toolkit.Part:
    return function_or_part(given, "noise_std")


@lf.checks.keeping_labels
def _as_weights(given: Any) -> lf.Array | None:
    if given is None:
        return None
    weights = lf.checks.as_array(given, "weights", ndim=1)
    if weights.min() <= 0:
        raise lf.InputError(
            f"weights must be positive, but one is {weights.min():g}. "
            "To leave an observation out, make it NaN in y."
        )
    return weights


@attrs.frozen(eq=False)
class NonlinearRegression(IndependentModel):
    """Y = function(x, ...) + noise_std / sqrt(weights) × V, with independent draws V of ``noise``.

    ``function`` is written as for scipy.optimize.curve_fit, or is a registered name. ``noise_std``
    is a number, one number for each observation, a parameter's name, or a function of parameters
    whose first argument may be x. It multiplies ``noise``, so it is the standard deviation only if
    that has variance 1.

    >>> model = NonlinearRegression(lambda x, a, b: a * x**b, [1, 2, 4])
    >>> model.parameters
    ('a', 'b', 'sigma')
    >>> model.predict(None, [[3.0, 0.5, 0.1]], [9.0]).mean.tolist()
    [[9.0]]
    """

    labels: dict[str, toolkit.Labels] = attrs.field(factory=dict, init=False, repr=False)
    function: Function = attrs.field(converter=_as_function)
    x: lf.Array = attrs.field(converter=_as_x, repr=False)  # type: ignore[misc]
    noise_std: Function | toolkit.Part = attrs.field(default=_SIGMA, converter=_as_noise_std)  # type: ignore[misc]
    weights: lf.Array | None = attrs.field(
        default=None,
        converter=_as_weights,  # type: ignore[misc]
        kw_only=True,
        repr=False,
    )
    noise: Any = attrs.field(default="normal", kw_only=True)
    noise_shape: Any = attrs.field(default=(), kw_only=True)
    _noise: Noise = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_noise", as_noise(self.noise, self.noise_shape))
        if isinstance(self.noise_std, toolkit.Part) and not self._listed_std:
            check_constants(scales=[self.noise_std])

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return parameters_of(self.function, self.noise_std)

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        lf.checks.same_order(self.labels | {"y": lf.checks.labels_of(y)})

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, k) at the new x ``at``: of the curve, or of new observations of weight 1."""
        ordered = lf.checks.by_name(at, self.labels["x"].columns, "at")
        x = np.atleast_1d(lf.checks.as_array(ordered, "at", copy=False))
        if self.x.ndim == 1 and x.shape[1:] == (1,):
            x = x[:, 0]
        if x.ndim != self.x.ndim or (x.ndim == 2 and not np.equal(x.shape, self.x.shape).any()):
            raise lf.InputError(
                f"at must be laid out like x, whose shape is {self.x.shape}, but has {x.shape}."
            )
        if noisy and self._listed_std:
            raise lf.InputError(
                "noise_std is given for each observation, so it is unknown at new x. "
                "Pass noisy=False, or make noise_std a function of x."
            )
        named = Nodes.of(nodes, self.parameters)

        def moments(chunk: Nodes) -> lf.Array:
            scale = self._scale(x, chunk) if noisy else np.zeros((1, 1))
            found = ShiftedNoise(self._mean(x, chunk), scale, self._noise).moments(noisy=noisy)
            count = max(found.mean.shape[1], len(x) if x.ndim == 1 else 1)
            full = broadcast_moments(found, (len(chunk), count))
            return np.stack([full.mean, full.variance], axis=1)

        both = named.map(moments, x.size)
        interval = self._noise.interval if noisy else toolkit.normal_interval
        return lf.Moments(both[:, 0], both[:, 1], interval)

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff | None:
        """Exact for a Gaussian linear regression, and otherwise a small-sample approximation."""
        means, scales = len(self.function.parameters), len(self.noise_std.parameters)
        common = isinstance(self.noise_std, toolkit.Part) or not scales
        scales = min(scales, 1) if common else max(len(self.parameters) - means, 1)
        linear = common and (not means or self.function.is_affine(self.x))
        return regression_cutoff(
            y, confidence, self._noise, means=means, scales=scales, linear=linear
        )

    @property
    def _listed_std(self) -> bool:
        source = getattr(self.noise_std, "source", None)
        return isinstance(source, np.ndarray) and source.size > 1

    def _size(self, node: Nodes) -> int:
        return len(self.x) if self.x.ndim == 1 else self._mean(self.x, node).shape[1]

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> ShiftedNoise:
        mean, scale = self._mean(self.x, nodes), self._scale(self.x, nodes)
        count = len(present)
        lengths = {"function's result": mean.shape[1], "noise_std": scale.shape[1]}
        lengths = {name: length for name, length in lengths.items() if length > 1}
        if self.weights is not None:
            lengths["weights"] = len(self.weights)
        if mean.shape[1] == 1 and count not in self.x.shape:
            lengths["x"] = len(self.x)
        for name, length in lengths.items():
            if length != count:
                raise lf.InputError(f"y has {count} values, but {name} has {length}. Match them.")
        if self.weights is not None:
            scale = scale / np.sqrt(self.weights)
        if not present.all():
            mean, scale = (a[:, present] if a.shape[1] == count else a for a in (mean, scale))
        return ShiftedNoise(mean, scale, self._noise)

    def _mean(self, x: lf.Array, nodes: Nodes) -> lf.Array:
        mean = _one_each(self.function, x, nodes)
        if (undefined := np.isnan(mean).any(axis=1)).any():
            # Overflow makes NaN of forms such as exp(z) / (1 + exp(z)), and a wider float mends it.
            wide: Any = nodes.values[undefined].astype(np.longdouble)
            mean = mean.copy()
            with contextlib.suppress(lf.InputError):  # not every function takes such numbers
                mean[undefined] = _one_each(self.function, x, Nodes(wide, nodes.parameters))
            nodes.require(mean == mean, "function is NaN")
        return mean

    def _scale(self, x: lf.Array, nodes: Nodes) -> lf.Array:
        if isinstance(self.noise_std, Function):
            scale = _one_each(self.noise_std, x, nodes)
        elif self._listed_std:
            scale = nodes.evaluate(self.noise_std).reshape(1, -1)
        else:
            scale = nodes.column(self.noise_std, "Use weights, or make x its first argument.")
        nodes.require((scale >= 0) & (scale < np.inf), "noise_std is negative or not finite")
        return scale


def _one_each(function: Function, x: lf.Array, nodes: Nodes) -> lf.Array:
    values = function.evaluate(x, nodes)
    flat = values.reshape(len(values), -1)
    if flat.shape[1] not in (1, *values.shape[1:]):
        raise lf.InputError(
            f"{function.name} must return one number for each observation, "
            f"but it returns the shape {values.shape[1:]}."
        )
    if flat.shape[1] == 1 < len(x) and x.ndim == 1:
        return np.broadcast_to(flat, (len(flat), len(x)))
    return flat
