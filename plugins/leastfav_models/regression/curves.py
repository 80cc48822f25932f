"""Common regression functions, so that a problem file can name one."""

import inspect
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit


def line(x: Any, intercept: float, slope: float) -> Any:
    return intercept + slope * x


def proportional(x: Any, slope: float) -> Any:
    return slope * x


def quadratic(x: Any, intercept: float, slope: float, curvature: float) -> Any:
    return intercept + (slope + curvature * x) * x


def exponential_decay(x: Any, amplitude: float, rate: float) -> Any:
    return amplitude * np.exp(-rate * x)


def exponential_rise(x: Any, limit: float, rate: float) -> Any:
    return -limit * np.expm1(-rate * x)


def logistic(x: Any, limit: float, rate: float, midpoint: float) -> Any:
    return limit / (1 + np.exp(rate * (midpoint - x)))


def michaelis_menten(x: Any, limit: float, half_point: float) -> Any:
    return limit * x / (half_point + x)


def power_law(x: Any, amplitude: float, exponent: float) -> Any:
    return amplitude * x**exponent


CURVES = (
    line,
    proportional,
    quadratic,
    exponential_decay,
    exponential_rise,
    logistic,
    michaelis_menten,
    power_law,
)


@attrs.frozen(repr=False)
class Curve:
    """A function of x and of parameters, under the ``names`` that the model gives them."""

    function: Any
    names: tuple[str, ...]
    default_names: bool = False

    def __call__(self, x: Any, *values: Any, **named: Any) -> Any:
        return self.function(x, *values, *(named[name] for name in self.names[len(values) :]))

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in ("x", *self.names)])

    def renamed(self, parameters: Any = None) -> "Curve":
        """The same curve, with other names for its parameters."""
        if parameters is None:
            return self
        names = tuple(parameters) if isinstance(parameters, list | tuple) else (parameters,)
        usable = {name for name in names if isinstance(name, str) and name.isidentifier()} - {"x"}
        if not len(usable) == len(names) == len(self.names):
            raise lf.InputError(
                f"parameters must be distinct names to stand for {self.names}, not {parameters!r}."
            )
        return Curve(self.function, names)

    def __repr__(self) -> str:
        return f"{self.function.__name__}{self.__signature__}"


def register_curves(registry: lf.Registrar) -> None:
    for function in CURVES:
        curve = Curve(
            function, toolkit.argument_names(function, "function")[1:], default_names=True
        )
        registry.add(function.__name__, curve.renamed)
