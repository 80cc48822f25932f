"""Every way in which leastfav refuses."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class LeastfavError(Exception):
    """Base of every error that leastfav raises on purpose."""


class InputError(LeastfavError, ValueError):
    """An argument is at fault. The message names it and a way forward."""


class UnknownKeyError(InputError, KeyError):
    """A result has no entry of that name."""

    __str__ = InputError.__str__


class LimitError(InputError):
    """The problem is larger than a stated limit."""


class MissingAbilityError(InputError):
    """Two components cannot work together, because one lacks what the other needs."""


class ContradictionError(InputError):
    """The data contradict the assumptions.

    ``nearest`` maps a setting to the closest value at which they no longer would.
    """

    def __init__(self, message: str, nearest: Mapping[str, float] | None = None) -> None:
        super().__init__(message)
        self.nearest = dict(nearest or {})


class ConvergenceError(LeastfavError):
    """A solve missed its tolerance. ``result`` is the best certified result, if there is one."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class UnavailableError(LeastfavError):
    """An optional package or a solver is not installed, or not licensed."""


class PluginError(LeastfavError):
    """A plugin is broken, or clashes with another."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, with the likeliest correction.

    >>> print(unknown_name("parameter", "sigam", ["mu", "sigma"]))
    Unknown parameter 'sigam'. Did you mean 'sigma'? Choose from: mu, sigma.
    """
    by_folded = {choice.casefold(): choice for choice in known}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[close[0]]!r}?" if close else ""
    choices = ", ".join(by_folded.values()) or "(there are none)"
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {choices}.")
