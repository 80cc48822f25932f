"""Expressions in the few operations that can be enclosed. Each is a number or a flat vector.

NumPy's and scipy.special's functions accept terms, and rewrite themselves in those operations.
Constants are folded only where that is exact, or errs by a rounding that the next operation allows
for.
"""

import collections
import functools
import itertools
import math
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leastfav.expressions.graph import UntraceableError


class Op(IntEnum):
    """From SQUARE on, each is a function of one argument.

    MAGNITUDE is a number for each box: the largest magnitude that its argument has there.
    """

    CONSTANT, PARAMETER, REPEAT, SUM, ADD, MULTIPLY, WHERE, STEP, MAGNITUDE = range(9)
    SQUARE, ABS, RAMP, EXP, LOG, POWER, SIN, COS, ARCTAN, EXPIT, SOFTPLUS = range(9, 20)
    NDTR, LOG_NDTR, GAMMALN, SINC, LOG1P_SQUARE, LOG1P_RATIO, EXPM1_RATIO = range(20, 27)


EITHER = 1
"""The detail of a WHERE whose two branches are equal, so that the better enclosure may be used."""


class Term(NDArrayOperatorsMixin):
    """``detail`` is a constant's values, a parameter's position, the sign of ADD's second
    argument, POWER's exponent, or STEP's value at 0."""

    __slots__ = ("args", "detail", "known", "op", "parameters", "size")
    __hash__ = object.__hash__

    op: Op
    args: tuple["Term", ...]
    detail: Any
    size: int
    parameters: frozenset[int]
    known: dict[Any, "Term"]
    """All the terms of one problem, so that equal ones are the same object."""

    @staticmethod
    def make(known: Any, op: Op, args: Any = (), detail: Any = 0, size: int = 0) -> "Term":
        key = op, *map(id, args), detail.tobytes() if op is Op.CONSTANT else detail, size
        if (term := known.get(key)) is None:
            term = known[key] = Term()
            term.op, term.args, term.detail, term.known = op, args, detail, known
            term.size = size or max((arg.size for arg in args), default=np.size(detail))
            own = frozenset([detail] if op is Op.PARAMETER else [])
            term.parameters = own.union(*(arg.parameters for arg in args))
        return term  # type: ignore[no-any-return]

    def lift(self, given: Any) -> "Term":
        """``given`` as a term of the same problem."""
        if isinstance(given, Term):
            return given
        if np.iscomplexobj(given):
            raise UntraceableError("the function uses complex numbers")
        values = np.asarray(given, dtype=float).reshape(-1)
        same = len(values) == 1 or (values == values[0]).all()
        return Term.make(self.known, Op.CONSTANT, (), values[:1] if same else values)

    def then(self, op: Op, *others: Any, detail: Any = 0, size: int = 0) -> "Term":
        return Term.make(self.known, op, (self, *map(self.lift, others)), detail, size)

    def sum(self) -> "Term":
        return self if self.size == 1 else self.then(Op.SUM, size=1)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return apply(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(function, *args)


def apply(function: Any, *operands: Any) -> Any:
    """An elementwise function of terms and constants."""
    if not any(isinstance(operand, Term) for operand in operands):
        return function(*operands)
    if hasattr(function, "formula"):
        return function.formula(*operands)
    name = function.__name__
    homes = np, sys.modules.get("scipy.special")
    if name not in _RULES or not any(getattr(home, name, None) is function for home in homes):
        raise UntraceableError(f"the function uses {name}")
    return _RULES[name](*operands)


def scaled(term: Term) -> tuple[Any, Term]:
    """A constant and a term, whose product ``term`` is."""
    if term.op is Op.MULTIPLY and term.args[1].op is Op.CONSTANT:
        return term.args[1].detail, term.args[0]
    return np.ones(1), term


def either(a: Term, b: Term) -> Term:
    """One quantity in two forms."""
    return a.lift(1).then(Op.WHERE, a, b, detail=EITHER)


def _is(given: Any, number: float) -> bool:
    return not isinstance(given, Term) and bool(np.all(given == number))


def _add(a: Any, b: Any, sign: int = 1) -> Any:
    if not isinstance(a, Term):
        a, b, sign = b if sign > 0 else -b, a, 1
    if _is(b, 0):
        return a
    if not isinstance(b, Term):
        b, sign = sign * np.asarray(b), 1
    return a.then(Op.ADD, b, detail=sign)


def _multiply(a: Any, b: Any) -> Any:
    if not isinstance(a, Term):
        a, b = b, a
    if not isinstance(b, Term):
        factor, rest = scaled(a)
        if rest is not a and (_is(np.abs(factor), 1) or _is(np.abs(b), 1)):
            a, b = rest, factor * b
        return a if _is(b, 1) else a.then(Op.MULTIPLY, b)
    if a is b:
        return a.then(Op.SQUARE)
    for top, bottom in ((a, b), (b, a)):
        if top.op is Op.EXP and bottom.op is Op.EXPIT and bottom.args[0] is -top.args[0]:
            return top.args[0].then(Op.EXPIT)  # exp(z) / (1 + exp(z))
    product = a.then(Op.MULTIPLY, b)
    above, below = factors_of(product)
    for top, bottom in itertools.product(above, below):
        if (ratio := _ratio(top, bottom)) is not None:
            smooth = _product([ratio, *_less(above, [top])], _less(below, [bottom]))
            return either(product, smooth)
    return product


def factors_of(term: Term) -> tuple[list[Term], list[Term]]:
    """Those of its numerator and of its denominator."""
    if term.op is Op.POWER and term.detail == -1:
        return factors_of(term.args[0])[::-1]
    if term.op is not Op.MULTIPLY:
        return [term], []
    (above, below), (more, fewer) = map(factors_of, term.args)
    return above + more, below + fewer


def _less(factors: list[Term], removed: list[Term]) -> list[Term]:
    return list((collections.Counter(factors) - collections.Counter(removed)).elements())


def _product(above: list[Term], below: list[Term]) -> Term:
    factors = above + [factor.then(Op.POWER, detail=-1.0) for factor in below]
    return functools.reduce(lambda a, b: a.then(Op.MULTIPLY, b), factors)


def _quotient(term: Term, divisor: Term) -> Term | None:
    """term / divisor, if all the divisor's factors cancel."""
    wholes, parts = factors_of(term), factors_of(divisor)
    above, below = map(_less, wholes, parts)
    exact = len(above + below) == sum(map(len, wholes)) - sum(map(len, parts))
    return _product(above or [term.lift(1)], below) if exact else None


def _ratio(top: Term, bottom: Term) -> Term | None:
    """top / bottom in a form that has no 0/0, where it is like sin(u) / u or (e^u − 1) / u."""
    smooth, inner, sign = None, top, 1.0
    if top.op is Op.SIN:
        smooth, inner = Op.SINC, top.args[0]
    elif top.op is Op.LOG and (u := _one_plus(top.args[0])) is not None:
        smooth, inner = Op.LOG1P_RATIO, u
    elif top.op is Op.ADD and top.args[1].op is Op.CONSTANT:
        sign, power = scaled(top.args[0])
        if power.op is Op.EXP and _is(sign + top.args[1].detail, 0):
            smooth, inner = Op.EXPM1_RATIO, power.args[0]
    elif all(term.op is Op.ADD and term.detail < 0 for term in (top, bottom)):
        if any(arg.op is not Op.EXP for arg in top.args):
            return None
        u, v = (arg.args[0] for arg in top.args)
        for sign in (1, -1):  # (e^(kp) − e^(kq)) / (p − q), as in a model of two compartments
            p, q = bottom.args[::sign]
            if (k := _quotient(u, p)) is not None and k is _quotient(v, q):
                k = k.then(Op.MULTIPLY, sign)
                return _product([top.args[1], k, (k * bottom).then(Op.EXPM1_RATIO)], [])
    if smooth is None or (k := _quotient(inner, bottom)) is None:
        return None
    return _product([inner.then(smooth), k.then(Op.MULTIPLY, sign)], [])


def _divide(a: Any, b: Any) -> Any:
    return a * (_power(b, -1) if isinstance(b, Term) else 1 / np.asarray(b, dtype=float))


def _one_plus(term: Term) -> Term | None:
    """u, if the term is 1 + u."""
    plus_constant = term.op is Op.ADD and term.args[1].op is Op.CONSTANT
    return term.args[0] if plus_constant and _is(term.args[1].detail, 1) else None


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Term):
        if not isinstance(base, Term) and np.min(base) < 0:
            raise UntraceableError("the function raises a negative number to an unknown power")
        return np.exp(exponent * _log(exponent.lift(base)))
    first, *others = np.unique(exponent).astype(float).tolist()
    if others:
        if len(others) > 16:
            if (np.round(exponent) == exponent).any():
                raise UntraceableError("the function raises a parameter to many different powers")
            return np.exp(exponent * _log(base))
        rest = np.where(exponent == first, others[0], exponent)
        return _where(exponent == first, _power(base, first), _power(base, rest))
    if first in (0, 1, 2):
        return (1.0, base)[int(first)] if first < 2 else base.then(Op.SQUARE)
    if base.op is Op.EXP:
        return np.exp(base.args[0] * first)
    if first == -1 and (u := _one_plus(base)) is not None and u.op is Op.EXP:
        return (-u.args[0]).then(Op.EXPIT)
    return base.then(Op.POWER, detail=first)


def _log(a: Term) -> Any:
    factor, rest = scaled(a)
    if a.op is Op.EXP:
        return a.args[0]
    if a.op is Op.EXPIT:
        return -(-a.args[0]).then(Op.SOFTPLUS)
    if a.op is Op.NDTR:
        return a.args[0].then(Op.LOG_NDTR)
    if a.op is Op.POWER and a.detail % 2 != 0:
        return a.detail * _log(a.args[0])
    if rest is not a and factor.min() >= 0 and rest.size == 1:
        return _log(rest) + a.lift(factor).then(Op.LOG)
    if (u := _one_plus(a)) is not None:
        factor, rest = scaled(u)
        if u.op is Op.EXP:
            return u.args[0].then(Op.SOFTPLUS)
        if rest.op is Op.SQUARE and factor.min() > 0:
            return (rest.args[0] * np.sqrt(factor)).then(Op.LOG1P_SQUARE)
        if rest.op is Op.EXPIT and _is(factor, -1):
            return -rest.args[0].then(Op.SOFTPLUS)
    return a.then(Op.LOG)


def _xlogy(x: Any, y: Any) -> Any:
    return x * np.log(y) if isinstance(x, Term) else np.where(x == 0, 0.0, x * np.log(y))


def _where(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, Term):
        return condition.then(Op.WHERE, a, b)
    if np.all(condition) or not np.any(condition):
        return a if np.all(condition) else b
    return (a if isinstance(a, Term) else b).lift(np.asarray(condition) != 0).then(Op.WHERE, a, b)


def _maximum(a: Any, b: Any) -> Any:
    if not isinstance(a, Term):
        a, b = b, a
    return a if _is(b, -np.inf) else b + (a - b).then(Op.RAMP)


def _clip(a: Any, lower: Any, upper: Any) -> Any:
    return np.minimum(np.maximum(a, lower), upper)


def _log_add_exp(a: Any, b: Any) -> Any:
    return _log_add_exp(b, a) if not isinstance(a, Term) else b + (a - b).then(Op.SOFTPLUS)


def _gammaln(a: Any) -> Any:
    return a.then(Op.GAMMALN) if isinstance(a, Term) else np.vectorize(math.lgamma)(a)


def _unary(op: Op) -> Callable[[Term], Term]:
    return lambda a: a.then(op)


def _step(a: Term, at_zero: int) -> Term:
    return a.then(Op.STEP, detail=at_zero)


def _either(a: Any, b: Any) -> Any:
    return 1 - (1 - 1.0 * a) * (1 - 1.0 * b)


def _arcsin(a: Any) -> Any:
    return 2 * np.arctan(a / (1 + np.sqrt(1 - a**2)))


_RULES: dict[str, Callable[..., Any]] = {
    **{op.name.lower(): _unary(op) for op in Op if Op.SIN <= op <= Op.GAMMALN},
    "add": _add,
    "subtract": lambda a, b: _add(a, b, -1),
    "multiply": _multiply,
    "divide": _divide,
    "negative": lambda a: a * -1.0,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "power": _power,
    "float_power": _power,
    "square": _unary(Op.SQUARE),
    "sqrt": lambda a: _power(a, 0.5),
    "reciprocal": lambda a: _power(a, -1),
    "hypot": lambda a, b: np.sqrt(a**2 + b**2),
    "absolute": _unary(Op.ABS),
    "fabs": _unary(Op.ABS),
    "exp": _unary(Op.EXP),
    "exp2": lambda a: np.exp(a * math.log(2)),
    "exp10": lambda a: np.exp(a * math.log(10)),
    "expm1": lambda a: np.exp(a) - 1,
    "exprel": _unary(Op.EXPM1_RATIO),
    "log": _log,
    "log2": lambda a: _log(a) / math.log(2),
    "log10": lambda a: _log(a) / math.log(10),
    "log1p": lambda a: _log(a + 1),
    "logaddexp": _log_add_exp,
    "logit": lambda a: _log(a) - _log(1 - a),
    "log_expit": lambda a: -(-a).then(Op.SOFTPLUS),
    "xlogy": _xlogy,
    "xlog1py": lambda x, y: _xlogy(x, 1 + y),
    "tan": lambda a: np.sin(a) / np.cos(a),
    "arcsin": _arcsin,
    "arccos": lambda a: np.pi / 2 - _arcsin(a),
    "sinc": lambda a: (a * np.pi).then(Op.SINC),
    "deg2rad": lambda a: a * (np.pi / 180),
    "radians": lambda a: a * (np.pi / 180),
    "sinh": lambda a: (np.exp(a) - np.exp(-a)) / 2,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "tanh": lambda a: 2 * (2 * a).then(Op.EXPIT) - 1,
    "arcsinh": lambda a: _log(a + np.sqrt(a**2 + 1)),
    "arctanh": lambda a: (_log(1 + a) - _log(1 - a)) / 2,
    "erf": lambda a: 2 * (a * math.sqrt(2)).then(Op.NDTR) - 1,
    "erfc": lambda a: 2 * (a * -math.sqrt(2)).then(Op.NDTR),
    "gamma": lambda a: np.where(a > 0, np.exp(_gammaln(a)), np.nan),
    "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
    "where": _where,
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(-a, -b),
    "clip": _clip,
    "sign": lambda a: _step(a, 0) - _step(-a, 0),
    "heaviside": lambda a, h: np.where(a > 0, 1.0, np.where(a < 0, 0.0, h)),
    "greater": lambda a, b: _step(a - b, 0),
    "greater_equal": lambda a, b: _step(a - b, 1),
    "less": lambda a, b: _step(b - a, 0),
    "less_equal": lambda a, b: _step(b - a, 1),
    "equal": lambda a, b: _step(-abs(a - b), 1),
    "not_equal": lambda a, b: _step(abs(a - b), 0),
    "logical_and": _multiply,
    "bitwise_and": _multiply,
    "logical_or": _either,
    "bitwise_or": _either,
    "logical_xor": lambda a, b: abs(1.0 * a - b),
    "bitwise_xor": lambda a, b: abs(1.0 * a - b),
    "logical_not": lambda a: 1 - a,
    "invert": lambda a: 1 - a,
}
