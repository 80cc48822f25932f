"""A part of a model: a constant, a parameter's name, or a function of parameters."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Labels
from leastfav.expressions.batching import evaluate_batched
from leastfav.expressions.stand_ins import as_entries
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
    optional: tuple[str, ...] = ()
    """A function's arguments that keep their defaults, unless there are values for them."""

    @classmethod
    def of(cls, given: Any, name: str, *, missing: bool = False) -> Self:
        """Read a constant, a name, a function whose arguments are names, or a nested list of them.

        With ``missing``, a constant may hold NaN.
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
            defaults = _defaults(given, name)
            optional = tuple(filter(defaults.get, defaults))
            return cls(name, argument_names(given, name), given, optional=optional)
        if isinstance(given, list | tuple) and _mentions_parameters(given):
            entries = tuple(cls.of(entry, name) for entry in given)
            return cls(name, parameters_of(entries), entries)
        return cls(name, (), checks.as_array(given, name, missing=missing), checks.labels_of(given))

    def bound(self, names: Collection[str]) -> Self:
        """With those of its defaulted arguments that are among ``names`` as parameters too.

        >>> Part.of(lambda a=1, b=2, c=3: a * b * c, "target").bound(["c", "a"]).parameters
        ('a', 'c')
        """
        if isinstance(self.source, tuple):
            entries = tuple(entry.bound(names) for entry in self.source)
            if entries != self.source:
                return attrs.evolve(self, parameters=parameters_of(entries), source=entries)
        elif callable(self.source) and any(name in names for name in self.optional):
            chosen = argument_names(self.source, self.name, [*self.parameters, *names])
            optional = tuple(name for name in self.optional if name not in chosen)
            return attrs.evolve(self, parameters=chosen, optional=optional)
        return self

    def evaluate(self, nodes: Array, parameters: Sequence[str]) -> Array:
        """The value (M, ...) at each node, whose columns are ``parameters``. It may be a view.

        Values that depend on parameters are not checked, and may be NaN.
        """
        self.check_names(parameters)
        names = [*self.parameters, *(name for name in self.optional if name in parameters)]
        columns = {name: nodes[:, list(parameters).index(name)] for name in names}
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

    def at(self, values: Mapping[str, Any]) -> Any:
        """The value at one node, whose entries may be the stand-ins of a trace."""
        match source := self.source:
            case str():
                return values[source]
            case tuple():
                return np.stack([entry.at(values) for entry in source])
            case np.ndarray():
                return source
        names = (*self.parameters, *(name for name in self.optional if name in values))
        return as_entries(source(**{name: values[name] for name in names}))

    def check_names(self, parameters: Sequence[str]) -> None:
        """Refuse a part that mentions anything but ``parameters``."""
        for name in self.parameters:
            if name not in parameters:
                raise unknown_name(f"parameter in {self.name}:", name, parameters)

    def __repr__(self) -> str:
        if callable(self.source):
            return f"<function of {', '.join(self.parameters)}>"
        if isinstance(self.source, np.ndarray):
            small = self.source.size <= 9
            return str(self.source.tolist()) if small else f"<array of shape {self.source.shape}>"
        return repr(list(self.source) if isinstance(self.source, tuple) else self.source)


def parameters_of(parts: Iterable[Part]) -> tuple[str, ...]:
    """Every parameter that ``parts`` mention, in order of first appearance."""
    return tuple(dict.fromkeys(name for part in parts for name in part.parameters))


def argument_names(
    function: Callable[..., Any], name: str, among: Collection[str] = ()
) -> tuple[str, ...]:
    """The names of a function's arguments that have no default, or are ``among`` those given."""
    defaults = _defaults(function, name)
    return tuple(argument for argument in defaults if argument in among or not defaults[argument])


def _defaults(function: Callable[..., Any], name: str) -> dict[str, bool]:
    """Whether each argument has a default."""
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
    return {a.name: a.default is not a.empty for a in arguments if a.kind != a.VAR_KEYWORD}


def _mentions_parameters(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_mentions_parameters, given))
    return isinstance(given, str | Part) or callable(given)
