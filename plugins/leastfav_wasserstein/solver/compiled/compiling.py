"""How functions are compiled. Each is meant for one signature, with writable C arrays.

A literal integer as an argument would compile the function once more, so callers write n - n for 0.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **OPTIONS))


def inlined(function: Function) -> Function:
    """The same for a large function with one caller, which would else be optimised twice."""
    return cast(Function, numba.njit(function, inline="always", **OPTIONS))
