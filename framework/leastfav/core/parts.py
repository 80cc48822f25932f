"""A part of a model: a constant, a parameter's name, or a function of parameters."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Labels
from leastfav.expressions.batching import evaluate_batched
from leastfav.inputs.errors import InputError, unknown_name


@attrs.frozen(eq=False, repr=False)
class Part:
    """A quantity that may depend on parameters. Build it with `Part.of`.

    >>> part = Part.of([["rho", 1], [0, lambda rho, b: rho * b]], "transition")
    >>> part.parameters
    ('rho', 'b')
    >>> part.evaluate(np.array([[2.0, 0.5]]), ("b", "rho")).tolist()
    [[[0.5, 1.0], [0.0, 1.0]]]
    """

    name: str
    parameters: tuple[str, ...]
    source: Array | str | Callable[..., Any] | tuple["Part", ...]
    labels: Labels = attrs.field(factory=Labels)
    """Those of a constant."""

    @classmethod
    def of(cls, given: Any, name: str) -> Self:
        """Read a constant, a name, a function whose arguments are names, or a nested list of them.

        Arguments that have a default keep it, and are not parameters.
        """
        if isinstance(given, cls):
            return given
        if isinstance(given, str):
            if not given.isidentifier():
                raise InputError(
                    f"{name} is {given!r}, which is not a parameter's name. Text is never "
                    "evaluated: pass a number, a name or a function."
                )
            return cls(name, (given,), given)
        if callable(given):
            return cls(name, argument_names(given, name), given)
        if isinstance(given, list | tuple) and _mentions_parameters(given):
            entries = tuple(cls.of(entry, name) for entry in given)
            return cls(name, parameters_of(entries), entries)
        return cls(name, (), checks.as_array(given, name), checks.labels_of(given))

    def evaluate(self, nodes: Array, parameters: Sequence[str]) -> Array:
        """The value (M, ...) at each node, whose columns are ``parameters``. It may be a view.

        Values that depend on parameters are not checked, and may be NaN.
        """
        self.check_names(parameters)
        columns = {name: nodes[:, list(parameters).index(name)] for name in self.parameters}
        match source := self.source:
            case str():
                return columns[source]
            case tuple():
                entries = [entry.evaluate(nodes, parameters) for entry in source]
                if len({entry.shape for entry in entries}) > 1:
                    raise InputError(f"The entries of {self.name} must all have the same shape.")
                return np.stack(entries, axis=1)
            case np.ndarray():
                constant = source
            case _ if columns:
                return evaluate_batched(
                    lambda *values: source(**dict(zip(columns, values, strict=True))),
                    list(columns.values()),
                    self.name,
                )
            case _:
                constant = checks.as_array(source(), self.name)
        return np.broadcast_to(constant, (len(nodes), *constant.shape))

    def check_names(self, parameters: Sequence[str]) -> None:
        """Refuse a part that mentions anything but ``parameters``."""
        for name in self.parameters:
            if name not in parameters:
                raise unknown_name(f"parameter in {self.name}:", name, parameters)

    def __repr__(self) -> str:
        if callable(self.source):
            return f"<function of {', '.join(self.parameters)}>"
        return repr(list(self.source) if isinstance(self.source, tuple) else self.source)


def parameters_of(parts: Iterable[Part]) -> tuple[str, ...]:
    """Every parameter that ``parts`` mention, in order of first appearance."""
    return tuple(dict.fromkeys(name for part in parts for name in part.parameters))


def argument_names(function: Callable[..., Any], name: str) -> tuple[str, ...]:
    """The names of a function's arguments that have no default."""
    try:
        arguments = inspect.signature(function).parameters.values()
        named = all(a.kind not in (a.POSITIONAL_ONLY, a.VAR_POSITIONAL) for a in arguments)
    except ValueError:
        named = False
    if not named:
        raise InputError(
            f"The arguments of {name} must be named after parameters. "
            "Wrap it, as in lambda b: numpy.exp(b)."
        )
    return tuple(a.name for a in arguments if a.default is a.empty and a.kind != a.VAR_KEYWORD)


def _mentions_parameters(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_mentions_parameters, given))
    return isinstance(given, str | Part) or callable(given)
