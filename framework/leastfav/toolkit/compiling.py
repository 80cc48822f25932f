"""Compile a loop with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compile_cached(function: Function, **options: Any) -> Function:
    """Compile on the first call, and keep the result on disk if there is somewhere to write.

    What Python calls must return no array: numba turns a Ctrl-C that is pending then into a
    SystemError.
    """
    import numba

    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True} | options
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:
        return cast(Function, numba.njit(function, **options))
