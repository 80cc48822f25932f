"""Read minus a log-likelihood as a weighted sum of losses, so that their convexity can be used."""

import collections
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.terms import EITHER, Op, Term, apply, factors_of, scaled
from leastfav.toolkit.proof._forms import ROUNDING
from leastfav.toolkit.proof._relaxation import CONSTRAINT, PLAIN

_CONVEX = Op.SQUARE, Op.ABS, Op.EXP, Op.SOFTPLUS, Op.LOG1P_SQUARE


class LossTerms(NamedTuple):
    """Σ weights × loss(term). A constraint has no loss, and requires weights × term ≥ 0."""

    kind: int
    term: Term
    weights: Any


class Scale(NamedTuple):
    """A parameter s that makes the objective (the losses) / s^exponent + logs × log s."""

    parameter: int
    exponent: float
    logs: float


@attrs.frozen(eq=False)
class TracedLikelihood:
    """The sum of ``losses`` and ``constant``, which is rounded down."""

    losses: list[LossTerms]
    constant: float
    scale: Scale | None = None

    @classmethod
    def of(cls, term: Any, weights: Any) -> "TracedLikelihood":
        """Σ weights × term."""
        merged: dict[Any, Any] = {}
        constraints, constants = [], []
        for part, weight in _summands(term, weights):
            if not isinstance(part, Term):
                constants.append((part * weight)[weight != 0])
            elif weight is None:
                constraints += constraints_of(part)
            else:
                for sign in (1, -1):  # weights of one sign add with no cancellation
                    if (side := np.where(sign * weight > 0, weight, 0.0)).any():
                        side = side if part.size > 1 else side.sum(keepdims=True)
                        merged[part, sign] = merged.get((part, sign), 0) + side
        losses = [_as_losses(part, weight) for (part, _), weight in merged.items()]
        terms = np.concatenate([np.zeros(1), *constants])
        return cls(losses + constraints, math.fsum(terms) - 16 * ROUNDING * np.abs(terms).sum())

    def with_scale(self, parameter: int) -> "TracedLikelihood | None":
        """The same with a common scale taken out, if the parameter is one."""
        losses, exponents, logs = [], set(), 0.0
        for group in self.losses:
            kind, term, weights = group
            if kind == CONSTRAINT:
                losses.append(group)
                continue
            if kind == PLAIN and term.op is Op.LOG:
                kind, term, weights = Op.LOG, term.args[0], -weights
            if (found := _without(term, parameter)) is None:
                return None
            rest, power = found
            if kind == Op.LOG and not isinstance(rest, Term) and np.all(rest == 1):
                logs -= power * weights.sum()
            elif kind in (Op.SQUARE, Op.ABS):
                losses.append(LossTerms(kind, term.lift(rest), weights))
                exponents.add(-power * (2 if kind == Op.SQUARE else 1))
            elif kind == PLAIN and not (inside := TracedLikelihood.of(rest, weights)).constant:
                losses += inside.losses
                exponents.add(-power)
            else:
                return None
        if len(exponents) != 1 or logs * (exponent := exponents.pop()) <= 0:
            return None
        return TracedLikelihood(losses, self.constant, Scale(parameter, exponent, logs))

    def positive_parameters(self, lower: Any) -> set[int]:
        """Those whose range reaches 0, where a logarithm in the sum has no finite value."""
        found = set()
        for kind, term, _ in self.losses:
            if kind == Op.LOG or (kind == PLAIN and term.op is Op.LOG):
                inner = term if kind == Op.LOG else term.args[0]
                for factor in itertools.chain(*factors_of(inner)):
                    power = factor.args[0] if factor.op in (Op.POWER, Op.SQUARE) else factor
                    if power.op is Op.PARAMETER and (
                        lower[power.detail] == 0 or (power is inner and lower[power.detail] < 0)
                    ):
                        found.add(power.detail)
        return found

    def cleared(self, count: int) -> "TracedLikelihood | None":
        """A lower bound that is linear in the parameters, if the residuals are rational in them.

        |n / d| is at least |n| over the most that |d| can be in a box. That has no poles.
        """
        losses = []
        for group in self.losses:
            if group.kind in (Op.SQUARE, Op.ABS, Op.LOG1P_SQUARE):
                above, below = _fraction(group.term)
                if isinstance(below, Term) and len(linear_parameters([above], count)) == count:
                    shrink = below.then(Op.MAGNITUDE).then(Op.POWER, detail=-1.0)
                    group = group._replace(term=shrink.then(Op.MULTIPLY, above))
            losses.append(group)
        changed = any(new is not old for new, old in zip(losses, self.losses, strict=True))
        return attrs.evolve(self, losses=losses) if changed else None


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Remember the answer for each term, which a recurrence may reach by very many paths."""

    def remembered(term: Term, *args: Any) -> Any:
        known: dict[Any, Any] = term.known
        if (key := (function, id(term), *args)) not in known:
            known[key] = function(term, *args)
        return known[key]

    return remembered


@_once
def _fraction(term: Term) -> Any:
    """A numerator and a denominator."""
    if term.op is Op.POWER and term.detail == -1:
        return _fraction(term.args[0])[::-1]
    if term.op not in (Op.ADD, Op.MULTIPLY):
        return term, 1.0
    (a, b), (c, d) = map(_fraction, term.args)
    if not (isinstance(b, Term) or isinstance(d, Term)):
        return term, 1.0
    if term.op is Op.MULTIPLY:
        return a * c, b * d
    return a * d + c * b * term.detail, b * d


def constraints_of(condition: Term) -> list[LossTerms]:
    """What follows from a condition's being true."""
    if condition.op is Op.MULTIPLY and all(arg.op is not Op.CONSTANT for arg in condition.args):
        return [group for arg in condition.args for group in constraints_of(arg)]
    term = condition.args[0] if condition.op is Op.STEP else abs(condition) - 0.5
    return [LossTerms(CONSTRAINT, term, np.ones(term.size))]


def affine_form(term: Any) -> tuple[float, dict[Term, float]]:
    """A number as a constant plus multiples of other terms."""
    offset, slopes = 0.0, collections.defaultdict[Term, float](float)
    for part, weight in _summands(term, np.ones(1)):
        if weight is None:
            raise UntraceableError("an entry of the model may be infinite")
        if isinstance(part, Term):
            slopes[part] += weight.sum()
        else:
            offset += float(part @ weight)
    return offset, slopes


def linear_parameters(terms: list[Term], count: int) -> set[int]:
    """Some parameters in which ``terms`` are jointly affine, whatever the others are."""
    curved: set[int] = set()
    products, seen, pending = [], set(), list(terms)
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            pending += term.args
            if term.op >= Op.WHERE:
                curved |= term.args[0].parameters
            elif term.op is Op.MULTIPLY:
                products.append([arg.parameters for arg in term.args])
    for a, b in products:
        if a - curved and b - curved:
            curved |= min(a - curved, b - curved, key=len)
    return set(range(count)) - curved


def _summands(term: Any, weights: Any) -> Iterator[tuple[Any, ...]]:
    """Parts with their weights. A condition that the sum needs to be finite has None."""
    if not weights.any():
        return
    if not isinstance(term, Term) or term.op is Op.CONSTANT:
        yield np.broadcast_arrays(getattr(term, "detail", term), weights)
        return
    factor, rest = scaled(term)
    if rest is not term and np.isfinite(factor).all():
        yield from _summands(rest, weights * factor)
    elif term.op is Op.ADD:
        yield from _summands(term.args[0], weights)
        yield from _summands(term.args[1], weights * term.detail)
    elif term.op is Op.SUM:
        yield from _summands(term.args[0], np.full(term.args[0].size, math.fsum(weights)))
    elif term.op is Op.WHERE and term.args[0].op is Op.CONSTANT and term.detail != EITHER:
        yield from _summands(term.args[1], weights * term.args[0].detail)
        yield from _summands(term.args[2], weights * (1 - term.args[0].detail))
    elif term.op is Op.WHERE and _is_infinite(term.args[2], weights):
        yield apply(np.where, weights != 0, term.args[0], 1.0), None
        yield from _summands(term.args[1], weights)
    elif term.op is Op.WHERE and _is_infinite(term.args[1], weights):
        yield apply(np.where, weights != 0, 1 - term.args[0], 1.0), None
        yield from _summands(term.args[2], weights)
    elif term.op is Op.LOG and term.args[0].op is Op.CONSTANT:
        yield np.broadcast_arrays(np.log(term.args[0].detail), weights)
    else:
        yield term, weights


def _is_infinite(term: Term, weights: Any) -> bool:
    return term.op is Op.CONSTANT and bool(
        ((term.detail * weights == np.inf) | (weights == 0)).all()
    )


def _as_losses(term: Term, weights: Any) -> LossTerms:
    if term.op in _CONVEX and weights.min() >= 0:
        return LossTerms(int(term.op), term.args[0], weights)
    if term.op is Op.LOG and weights.max() <= 0:
        return LossTerms(int(Op.LOG), term.args[0], -weights)
    return LossTerms(PLAIN, term, weights)


@_once
def _without(term: Term, parameter: int) -> tuple[Any, float] | None:
    """rest and power, if the term is rest × parameter^power for a positive parameter."""
    if parameter not in term.parameters:
        return term.detail if term.op is Op.CONSTANT else term, 0.0
    if term.op is Op.PARAMETER:
        return np.ones(1), 1.0
    parts = [_without(arg, parameter) for arg in term.args]
    if None in parts:
        return None
    (a, power), (b, other) = parts[0], parts[-1]
    if term.op is Op.MULTIPLY:
        return a * b, power + other
    if term.op in (Op.POWER, Op.SQUARE):
        exponent = 2 if term.op is Op.SQUARE else term.detail
        return a**exponent, power * exponent
    if term.op is Op.ABS:
        return abs(a), power
    if term.op is Op.SUM:
        return a.sum() if a.size > 1 else a * term.args[0].size, power
    if term.op is Op.ADD and power == other:
        return a + b if term.detail > 0 else a - b, power
    return None
