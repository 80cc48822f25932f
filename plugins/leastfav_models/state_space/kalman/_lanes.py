"""A number type for numba that holds one float for each of `WIDTH` nodes.

The filter is written as for a single node, and each operation in it becomes a few SIMD
instructions. Comparisons give 1 or 0 in each lane. This compiles and runs several times faster
than loops over nodes that are left to the compiler to vectorise.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_jitable,
    register_model,
    type_callable,
)

WIDTH = 1 if numba.config.DISABLE_JIT else 16
"""How many nodes go through the loops side by side, as one block. Plain Python takes floats."""

Lanes: TypeAlias = Any
"""One such number, or an array of them."""
Loop = TypeVar("Loop", bound=Callable[..., Any])

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_STORED = ir.LiteralStructType([_VECTOR], packed=True)
"""Packed, because NumPy does not align its arrays as a bare vector would need."""


def compiled(function: Loop) -> Loop:
    """Compile a function into those that call it."""
    return cast(Loop, register_jitable(error_model="numpy", forceinline=True)(function))


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("leastfav_lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _STORED))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return builder.extract_value(value, 0)
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Generate code with ``emit``, after copying each plain number into every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        result = emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))
        return builder.insert_value(_STORED(None), result, 0) if result.type == _VECTOR else result

    return lower


def _unary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, value: (result(value), _lowering(emit)))


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Give a binary operator its meaning wherever an operand is lanes."""
    type_callable(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(operation, *kinds)(_lowering(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _VECTOR)


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, value: Any) -> Any:
        kind, symbol = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{WIDTH}f64"
        return builder.call(
            builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol), [value]
        )

    return call


def _nonzero(builder: Any, value: Any) -> Any:
    return builder.fcmp_unordered("!=", value, _VECTOR(None))


def _select(builder: Any, test: Any, a: Any, b: Any) -> Any:
    return builder.select(_nonzero(builder, test), a, b)


def _any(builder: Any, value: Any) -> Any:
    bits = builder.bitcast(_nonzero(builder, value), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define(operator.gt, _comparison(">"))
_define(operator.lt, _comparison("<"))
_define(operator.eq, _comparison("=="))

broadcast = _unary(lambda builder, value: value)
magnitude = _unary(_llvm("fabs"))
log = _unary(_llvm("log"))
anywhere = _unary(_any, types.boolean)
where: Any = intrinsic(lambda _, test, a, b: (_LANES(test, a, b), _lowering(_select)))
if WIDTH == 1:
    broadcast, magnitude, log, anywhere = np.float64, np.abs, np.log, bool
    where = lambda test, a, b: np.float64(a if test else b)  # noqa: E731


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.inttoptr(values[0], _STORED.as_pointer())


_lanes_at: Any = intrinsic(lambda _, address: (types.CPointer(_LANES)(types.uintp), _pointer))


@compiled
def _one_block(array: Any, index: int) -> Lanes:
    start = numba.uintp(array.strides[0] * index if len(array) > 1 else 0)
    return numba.carray(_lanes_at(array.ctypes.data + start), array.shape[1:-1])


def block(arrays: Any, index: int) -> Any:
    """Of each C array (blocks or 1, ..., WIDTH) in a tuple, one block as an array of lanes."""
    return tuple(array[index if len(array) > 1 else 0, ..., 0] for array in arrays)


@overload(block, jit_options={"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_block(arrays: Any, index: Any) -> Any:
    # numba builds a tuple of mixed types only from source that names each entry.
    entries = "".join(f"_one_block(arrays[{place}], index), " for place in range(len(arrays)))
    return eval(f"lambda arrays, index: ({entries})")


@compiled
def sandwich(out: Lanes, matrix: Lanes, middle: Lanes, skip: int, work: Lanes) -> None:
    """out = matrix × middle[skip:, skip:] × matrix', for a symmetric middle.

    Structural models are mostly zeros, and the products with those are left out.
    """
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            work[j, i] = broadcast(0.0)
        for inner in range(size):
            factor = matrix[i, inner]
            if anywhere(factor):
                for j in range(size):
                    work[j, i] += factor * middle[skip + inner, skip + j]
    for i in range(size):
        for j in range(i + 1):
            out[i, j] = broadcast(0.0)
        for inner in range(size):
            factor = matrix[i, inner]
            if anywhere(factor):
                for j in range(i + 1):
                    out[i, j] += factor * work[inner, j]
        for j in range(i):
            out[j, i] = out[i, j]
