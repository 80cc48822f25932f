"""The distributions of scipy.stats, called with stand-ins.

They turn their arguments into arrays of floats, and offer no hook. So while a function that uses
them is traced, their public methods are wrapped; calls with ordinary numbers pass straight through.
"""

import contextlib
import functools
import inspect
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from scipy import stats
from scipy.special import betaln, exprel, gammaln, log_ndtr, xlog1py, xlogy

from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.stand_ins import StandIn
from leastfav.expressions.terms import Op, Term, either

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2
_WRAPPING = threading.RLock()


@attrs.frozen
class _Special:
    """An elementwise function that is computed in one way, and enclosed in another."""

    compute: Callable[..., Any]
    formula: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if isinstance(arg, StandIn):
                return arg.recording.apply(self, *args)
        return (self.formula if any(isinstance(a, Term) for a in args) else self.compute)(*args)


def _enclosed_log1p_over(z: Any, c: Any) -> Any:
    product = c * z
    plain = np.log1p(product).then(Op.MULTIPLY, np.divide(1.0, c))
    return either(plain, z * product.then(Op.LOG1P_RATIO))


def _enclosed_difference(k: Any, t: Any) -> Any:
    """As its maximum less a product, it stays bounded where t does not, at a support's end."""
    difference, u = k * t - np.exp(t), t - np.log(k)
    bounded = k * (np.log(k) - 1 - np.abs(u) * np.abs(exprel(u) - 1))
    return either(np.where(k > 0, bounded, difference), difference)


_log1p_over = _Special(
    lambda z, c: np.where(c == 0, z, np.log1p(c * z) / c)[()], _enclosed_log1p_over
)
"""log(1 + cz) / c, which is z at c = 0."""
_less_its_exponential = _Special(lambda k, t: k * t - np.exp(t), _enclosed_difference)


def _student(z: Any, df: Any) -> Any:
    peak = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi) / 2
    return peak - (df + 1) / 2 * np.log1p(z**2 / df)


def _extreme_value(z: Any, c: Any) -> Any:
    log_t = -_log1p_over(z, -c)
    return np.where(c * z < 1, _less_its_exponential(1 - c, log_t), -np.inf)


def _extreme_value_below(z: Any, c: Any) -> Any:
    beyond = np.where(c > 0, 0.0, -np.inf)
    return np.where(c * z < 1, -np.exp(-_log1p_over(z, -c)), beyond)


def _pareto_density(z: Any, c: Any) -> Any:
    return np.where(c * z > -1, -(1 + c) * _log1p_over(z, c), -np.inf)


def _pareto_above(z: Any, c: Any) -> Any:
    return np.where(c * z > -1, -_log1p_over(z, c), -np.inf)


def _inverse_gaussian(z: Any, mu: Any) -> Any:
    return -_LOG_SQRT_2PI - 1.5 * np.log(z) - (z / mu - 1) ** 2 / (2 * z)


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


# For each family: where its support begins, and its log density, distribution function and
# survival function there, in standard form and as far as they can be enclosed.
_FAMILIES: dict[str, tuple[Any, ...]] = {
    "norm": (None, lambda z: -(z**2) / 2 - _LOG_SQRT_2PI, log_ndtr, lambda z: log_ndtr(-z)),
    "t": (None, _student),
    "cauchy": (None, lambda z: _student(z, 1.0)),
    "laplace": (None, lambda z: -np.abs(z) - math.log(2)),
    "logistic": (
        None,
        lambda z: z - 2 * np.logaddexp(0, z),
        lambda z: -np.logaddexp(0, -z),
        lambda z: -np.logaddexp(0, z),
    ),
    "gumbel_r": (None, lambda z: -z - np.exp(-z), lambda z: -np.exp(-z)),
    "gumbel_l": (None, lambda z: z - np.exp(z), None, lambda z: -np.exp(z)),
    "genextreme": (None, _extreme_value, _extreme_value_below),
    "skewnorm": (None, lambda z, a: math.log(2) - z**2 / 2 - _LOG_SQRT_2PI + log_ndtr(a * z)),
    "expon": (0, lambda z: -z, None, lambda z: -z),
    "halfnorm": (0, lambda z: math.log(2) - z**2 / 2 - _LOG_SQRT_2PI),
    "rayleigh": (0, lambda z: np.log(z) - z**2 / 2, None, lambda z: -(z**2) / 2),
    "gamma": (0, lambda z, a: xlogy(a - 1, z) - z - gammaln(a)),
    "invgamma": (0, lambda z, a: -(a + 1) * np.log(z) - 1 / z - gammaln(a)),
    "chi2": (0, lambda z, df: xlogy(df / 2 - 1, z / 2) - z / 2 - gammaln(df / 2) - math.log(2)),
    "weibull_min": (
        0,
        lambda z, c: np.log(c) + xlogy(c - 1, z) - z**c,
        None,
        lambda z, c: -(z**c),
    ),
    "lognorm": (
        0,
        lambda z, s: -((np.log(z) / s) ** 2) / 2 - np.log(z) - np.log(s) - _LOG_SQRT_2PI,
        lambda z, s: log_ndtr(np.log(z) / s),
        lambda z, s: log_ndtr(-np.log(z) / s),
    ),
    "fisk": (
        0,
        lambda z, c: np.log(c) + xlogy(c - 1, z) - 2 * np.logaddexp(0, c * np.log(z)),
        lambda z, c: -np.logaddexp(0, -c * np.log(z)),
        lambda z, c: -np.logaddexp(0, c * np.log(z)),
    ),
    "genpareto": (0, _pareto_density, None, _pareto_above),
    "pareto": (1, lambda z, b: np.log(b) - (b + 1) * np.log(z), None, lambda z, b: -b * np.log(z)),
    "beta": (0, lambda z, a, b: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b)),
    "uniform": (0, lambda z: 0 * z),
    "invgauss": (0, _inverse_gaussian),
    "poisson": (0, lambda k, mu: xlogy(k, mu) - mu - gammaln(k + 1)),
    "bernoulli": (0, lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p)),
    "binom": (0, lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p)),
    "nbinom": (0, lambda k, n, p: _log_choose(n + k - 1, k) + n * np.log(p) + xlog1py(k, -p)),
    "geom": (1, lambda k, p: np.log(p) + xlog1py(k - 1, -p)),
}
_ENDS: dict[str, Any] = dict.fromkeys(("beta", "uniform", "bernoulli"), lambda *shapes: 1)
_ENDS["binom"] = lambda n, p: n
_METHODS = {"pdf": 0, "pmf": 0, "cdf": 1, "sf": 2}


@attrs.frozen
class Density:
    """A method of a family, as an elementwise function of x, the shapes, loc and scale."""

    family: Any
    method: str

    def __call__(self, *args: Any) -> Any:
        return np.asarray(getattr(self.family, self.method)(*args))[()]

    def formula(self, x: Any, *args: Any) -> Any:
        """The same function, in elementary operations."""
        if (formula := log_formula(self.family, self.method)) is None:
            raise UntraceableError(f"the function uses {self.family.name}.{self.method}")
        return formula(x, *args) if self.method.startswith("log") else np.exp(formula(x, *args))


def log_formula(family: Any, method: str) -> Callable[..., Any] | None:
    which = _METHODS[method.removeprefix("log")]
    start, *formulas = (*_FAMILIES.get(family.name, ()), None, None, None, None)[:4]
    own, other = formulas[which], formulas[-which] if which else None
    standard: Any = getattr(stats, family.name, None)
    known: Any = own or other
    if standard.__class__ is not family.__class__ or not known:
        return None

    def formula(x: Any, *args: Any) -> Any:
        shapes, (loc, scale) = args[: family.numargs], (*args[family.numargs :], 1.0)[:2]
        logs = known((z := (x - loc) / scale), *shapes)
        if which == 0:
            logs = logs - np.log(scale)
        elif own is None:
            logs = np.where(logs < -0.7, np.log1p(-np.exp(logs)), np.log(-np.expm1(logs)))
        if family.name in _ENDS:
            logs = np.where(z <= _ENDS[family.name](*shapes), logs, -np.inf)
        if start is not None:
            inside = x - loc >= (start * scale if start else 0)
            logs = np.where(inside, logs, 0.0 if which == 2 else -np.inf)
        return logs

    return formula


def _wrap(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(family: Any, *args: Any, **named: Any) -> Any:
        stand_ins = [arg for arg in (*args, *named.values()) if isinstance(arg, StandIn)]
        if not stand_ins:
            return original(family, *args, **named)
        discrete = isinstance(family, stats.rv_discrete)
        required = ["k" if discrete else "x", *(family.shapes or "").replace(",", " ").split()]
        defaults = {"loc": 0} if discrete else {"loc": 0.0, "scale": 1.0}
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        arguments = [inspect.Parameter(argument, kind) for argument in (*required, *defaults)]
        given = inspect.Signature(arguments).bind_partial(*args, **named).arguments
        values = [(defaults | given)[argument.name] for argument in arguments]
        return stand_ins[0].recording.apply(Density(family, name), *values)

    return method


@contextlib.contextmanager
def accepting_stand_ins() -> Iterator[None]:
    with _WRAPPING:
        originals = [
            (kind, name, vars(kind)[name])
            for kind in (stats.rv_continuous, stats.rv_discrete)
            for name in (*_METHODS, *(f"log{name}" for name in _METHODS))
            if name in vars(kind)
        ]
        try:
            for kind, name, original in originals:
                setattr(kind, name, _wrap(original, name))
            yield
        finally:
            for kind, name, original in originals:
                setattr(kind, name, original)
