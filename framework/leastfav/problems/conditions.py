"""A box's ``where``: linear inequalities, given as lists so that no text is evaluated."""

import inspect
import operator
from collections.abc import Mapping
from typing import Any

import attrs

from leastfav import checks
from leastfav.inputs.errors import InputError, unknown_name

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@attrs.frozen
class Inequality:
    """A weighted sum of parameters, compared with a number."""

    weights: Mapping[str, float]
    relation: str
    limit: float

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.weights])

    def __call__(self, /, **values: Any) -> Any:
        total = sum(weight * values[name] for name, weight in self.weights.items())
        return _RELATIONS[self.relation](total, self.limit)


def take_conditions(ranges: dict[str, Any]) -> list[Inequality]:
    """Remove ``where`` from a box's settings, unless it is the range of a parameter."""
    match listed := ranges.get("where", 0):
        case int() | float() | [int() | float(), int() | float(), *_]:
            return []
        case [_, str(relation), _] if relation in _RELATIONS:
            listed = [listed]
    del ranges["where"]
    return [
        _inequality(item, ranges) for item in (listed if isinstance(listed, list) else [listed])
    ]


def _inequality(given: Any, ranges: Mapping[str, Any]) -> Inequality:
    if not (isinstance(given, list) and len(given) == 3 and str(given[1]) in _RELATIONS):
        raise InputError(
            'where lists inequalities, as in [["a", ">", "b"], [{ a = 1, b = 2 }, "<=", 1]], '
            f"but it holds {given!r}. Text is never evaluated."
        )
    weights: dict[str, float] = {}
    limit = 0.0
    for sign, side in (1, given[0]), (-1, given[2]):
        if not isinstance(side := {side: 1} if isinstance(side, str) else side, Mapping):
            limit -= sign * checks.as_number(side, "A side of an inequality")
            continue
        for name, weight in side.items():
            if name not in ranges or not name.isidentifier():
                raise unknown_name("parameter in where:", name, ranges)
            weights[name] = weights.get(name, 0) + sign * checks.as_number(weight, name)
    return Inequality(weights, given[1], limit)
