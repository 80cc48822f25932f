"""A number type for numba that holds one float for each of `WIDTH` nodes.

The filter is written as for a single node, and each operation in it becomes a few SIMD
instructions. Comparisons give 1 or 0 in each lane. This compiles and runs several times faster
than loops over nodes that are left to the compiler to vectorise.
"""

import contextlib
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from leastfav_models.state_space.kalman import WIDTH

Lanes: TypeAlias = Any
"""One such number, or an array of them."""
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True, "_nrt": False}
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def compiled(function: Function) -> Function:
    """Compile a function that allocates nothing, so that its array views are not counted."""
    return cast(
        Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    )


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("leastfav_lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Generate code with ``emit``, after copying each plain number into every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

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
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [value])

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

spread = _unary(lambda builder, value: value)
magnitude = _unary(_llvm("fabs"))
log = _unary(_llvm("log"))
anywhere = _unary(_any, types.boolean)
where: Any = intrinsic(lambda _, test, a, b: (_LANES(test, a, b), _lowering(_select)))


def _block(typing_context: Any, arrays: Any, index: Any) -> Any:
    """Of each C array (blocks or 1, ..., WIDTH) in a tuple, one block as an array of lanes."""
    assert all(array.dtype == types.float64 and array.layout == "C" for array in arrays)
    views = types.Tuple([types.Array(_LANES, a.ndim - 2, "C", aligned=False) for a in arrays])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        made = []
        for source, kind, value in zip(
            arrays, views, cgutils.unpack_tuple(builder, values[0]), strict=True
        ):
            array = context.make_array(source)(context, builder, value)
            blocks, *shape, _ = cgutils.unpack_tuple(builder, array.shape)
            several = builder.icmp_signed(">", blocks, blocks.type(1))
            start = builder.select(several, values[1], blocks.type(0))
            strides = [blocks.type(8 * WIDTH)]
            for length in reversed(shape):
                strides.insert(0, builder.mul(strides[0], length))
            view = context.make_array(kind)(context, builder)
            data = cgutils.pointer_add(
                builder, array.data, builder.mul(start, strides[0]), view.data.type
            )
            context.populate_array(
                view,
                data=data,
                shape=shape,
                strides=strides[1:],
                itemsize=strides[-1],
                meminfo=None,
            )
            made.append(view._getvalue())
        return context.make_tuple(builder, views, made)

    return views(arrays, types.intp), lower


block: Any = intrinsic(_block)


@compiled
def sandwich(out: Lanes, matrix: Lanes, middle: Lanes, skip: int, work: Lanes) -> None:
    """out = matrix × middle[skip:, skip:] × matrix', for a symmetric middle.

    Structural models are mostly zeros, and the products with those are left out.
    """
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            work[j, i] = spread(0.0)
        for inner in range(size):
            factor = matrix[i, inner]
            if anywhere(factor):
                for j in range(size):
                    work[j, i] += factor * middle[skip + inner, skip + j]
    for i in range(size):
        for j in range(i + 1):
            out[i, j] = spread(0.0)
        for inner in range(size):
            factor = matrix[i, inner]
            if anywhere(factor):
                for j in range(i + 1):
                    out[i, j] += factor * work[inner, j]
        for j in range(i):
            out[j, i] = out[i, j]
