"""Compile the filter's inner loops. Importing this module loads numba."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

NUMBER = numba.float64
_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def array(ndim: int, kind: Any = NUMBER, *, written: bool = False) -> Any:
    """The type of a C-contiguous array."""
    return numba.types.Array(kind, ndim, "C", readonly=not written)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def entry_point(*types: Any) -> Callable[[Function], Function]:
    """Compile a function for these arguments alone, and keep the result on disk."""

    def compile_now(function: Function) -> Function:
        dispatcher = numba.njit(function, **_OPTIONS)
        with contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles
            dispatcher.enable_caching()
        dispatcher.compile(types)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_now
