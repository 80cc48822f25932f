"""Users' functions whose first argument is data and whose others are parameters."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, Self

import attrs

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes
from leastfav_models.regressors import Regressors, call


@attrs.frozen(eq=False, repr=False)
class Function:
    """``function(data, a, b, ...)``, as scipy.optimize.curve_fit takes it."""

    name: str
    parameters: tuple[str, ...]
    function: Callable[..., Any]
    optional: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Any, name: str) -> Self:
        """Read a function, or the name of a registered component that builds one."""
        if isinstance(given, cls):
            return given
        function = lf.create(given) if isinstance(given, str) else given
        try:
            data, *arguments = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise lf.InputError(
                f"{name} must be a function of the data and then of named parameters, such as "
                f"lambda x, a, b: a + b * x, or a registered name, but it is {given!r}."
            ) from None
        if any(a.kind in (a.VAR_POSITIONAL, a.POSITIONAL_ONLY) for a in arguments) or (
            data.kind not in (data.POSITIONAL_ONLY, data.POSITIONAL_OR_KEYWORD)
        ):
            raise lf.InputError(
                f"Each parameter of {name} needs an argument with its own name. Wrap it, as in "
                "lambda x, a, b: f(x, a, b)."
            )
        part = toolkit.Part.of(functools.partial(function, None), name)
        return cls(name, part.parameters, function, part.optional)

    def on(self, data: Regressors) -> toolkit.Part:
        """With its first argument filled in."""
        filled = functools.partial(call, self.function, data)
        return toolkit.Part(self.name, self.parameters, filled, optional=self.optional)

    def bound(self, names: Collection[str]) -> Self:
        """With those of its defaulted arguments that are among ``names`` as parameters too."""
        if not any(name in names for name in self.optional):
            return self
        part = toolkit.Part.of(functools.partial(self.function, None), self.name)
        part = part.bound([*self.parameters, *names])
        return attrs.evolve(self, parameters=part.parameters, optional=part.optional)

    def evaluate(self, data: Regressors, nodes: Nodes) -> lf.Array:
        """Its value (M, ...) at each node. It may be NaN or infinite."""
        return nodes.evaluate(self.on(data))

    def __repr__(self) -> str:
        return f"<function of the data and {', '.join(self.parameters) or 'nothing else'}>"


def function_or_part(given: Any, name: str, *, missing: bool = False) -> Function | toolkit.Part:
    """A `Function` if ``given`` is one whose first argument is x, or else a part."""
    if isinstance(given, Function):
        return given
    if callable(given) and toolkit.argument_names(given, name)[:1] == ("x",):
        return Function.of(given, name)
    return toolkit.Part.of(given, name, missing=missing)
