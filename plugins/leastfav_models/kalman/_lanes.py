"""Linear algebra on many small problems at once.

The last axis of every array is the lane, one for each node. Innermost loops run along it, so they
become SIMD instructions whatever the size of the state.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

import leastfav as lf

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, *, public: bool = False) -> Function:
    """Compile a function that allocates nothing, so that its array views cost nothing either."""
    options = {"error_model": "numpy", "_nrt": False, "nogil": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, no_cpython_wrapper=not public, **options)
    if public:
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # nowhere to write: compile in each process instead
            pass
    return cast(Function, dispatcher)


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    return compiled(function, public=True)


@compiled
def copy(out: lf.Array, source: lf.Array) -> None:
    for i in range(len(out)):
        for w in range(out.shape[1]):
            out[i, w] = source[i, w]


@compiled
def clear(out: lf.Array) -> None:
    for i in range(len(out)):
        for w in range(out.shape[1]):
            out[i, w] = 0.0


@compiled
def is_zero(values: lf.Array) -> bool:
    """Structural models are mostly zeros, and whole products with those are skipped."""
    if values[0] != 0:
        return False
    others = 0
    for w in range(len(values)):
        others += values[w] != 0
    return others == 0


@compiled
def add_scaled(out: lf.Array, vector: lf.Array, factor: lf.Array, sign: float) -> None:
    """out += sign × factor × vector."""
    for i in range(len(out)):
        for w in range(len(factor)):
            out[i, w] += sign * factor[w] * vector[i, w]


@compiled
def add_dot(out: lf.Array, left: lf.Array, right: lf.Array, sign: float) -> None:
    """out += sign × left · right."""
    for i in range(len(left)):
        if not is_zero(left[i]):
            for w in range(len(out)):
                out[w] += sign * left[i, w] * right[i, w]


@compiled
def multiply(out: lf.Array, matrix: lf.Array, other: lf.Array) -> None:
    """out = matrix × the rows of ``other``, each cut to its last entries to fit ``out``."""
    skipped = other.shape[1] - out.shape[1]
    for i in range(len(matrix)):
        clear(out[i])
        for j in range(matrix.shape[1]):
            if not is_zero(matrix[i, j]):
                add_scaled(out[i], other[j, skipped:], matrix[i, j], 1.0)


@compiled
def transpose(matrix: lf.Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            for w in range(matrix.shape[2]):
                matrix[i, j, w], matrix[j, i, w] = matrix[j, i, w], matrix[i, j, w]


@compiled
def mirror(matrix: lf.Array, first: int) -> None:
    """Copy the upper triangle onto the lower, from row ``first`` on."""
    for i in range(first, len(matrix)):
        for j in range(first, i):
            for w in range(matrix.shape[2]):
                matrix[i, j, w] = matrix[j, i, w]
