"""Evaluate a function written for single parameter values at many nodes.

The function is first called on stand-ins that hide the node axis and allow nothing but
elementwise arithmetic. Whatever could mix nodes (a reduction, a branch, a conversion) raises, and
the function is then called node by node. So the fast route cannot give a different answer.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from leastfav import checks
from leastfav.checks import Array
from leastfav.inputs.errors import InputError, LeastfavError


def evaluate_batched(
    function: Callable[..., Any], columns: Sequence[Array], name: str = "function"
) -> Array:
    """``[function(*node) for node in zip(*columns)]`` as an array (M, ...), but faster.

    >>> evaluate_batched(lambda a, b: [a * b, 1], [np.array([1., 2.]), np.array([3., 4.])]).tolist()
    [[3.0, 1.0], [8.0, 1.0]]
    >>> evaluate_batched(lambda a: np.max([a, 1.5]), [np.array([1., 2.])]).tolist()
    [1.5, 2.0]
    """
    with np.errstate(all="ignore"):
        try:
            answer = _unwrap(function(*map(_Batch, columns)), len(columns[0]))
            # The probe catches code that tests its argument's type, or swallows the refusal.
            probe = np.asarray(function(*(column[-1] for column in columns)), dtype=float)
            if answer.shape[1:] == probe.shape and (
                (answer[-1] == probe).all()
                or np.allclose(answer[-1], probe, rtol=1e-9, atol=0, equal_nan=True)
            ):
                return answer
        except Exception:  # any failure here will recur, with its own message, in the loop
            pass
        return _node_by_node(function, columns, name)


def _node_by_node(function: Callable[..., Any], columns: Sequence[Array], name: str) -> Array:
    distinct, repeats = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    answers = []
    for node in distinct:
        try:
            answers.append(function(*node))
        except LeastfavError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} raised {error!r} for the parameter values {node.tolist()}. "
                "Correct it, or leave those values out of the set."
            ) from error
    return checks.as_floats(answers, f"The results of {name}")[repeats.ravel()]


def _unwrap(answer: Any, count: int) -> Array:
    if isinstance(answer, _Batch):
        return checks.as_floats(answer.batch, "answer")
    if isinstance(answer, list | tuple):
        return np.stack([_unwrap(item, count) for item in answer], axis=1)
    constant = checks.as_floats(answer, "answer")
    return np.broadcast_to(constant, (count, *constant.shape))


def _elementwise(operation: Callable[..., Any], operands: Sequence[Any]) -> "_Batch":
    arrays = [x.batch if isinstance(x, _Batch) else np.asarray(x)[None] for x in operands]
    ndim = max(array.ndim for array in arrays)
    # Size-one constants go in as scalars, which keeps NumPy's fast paths such as x ** 2.
    aligned = [
        operand
        if np.isscalar(operand)
        else array.reshape(len(array), *[1] * (ndim - array.ndim), *array.shape[1:])
        for operand, array in zip(operands, arrays, strict=True)
    ]
    return _Batch(operation(*aligned))


class _Batch(NDArrayOperatorsMixin):
    """One value per node, posing as a single value."""

    __slots__ = ("batch",)

    def __init__(self, batch: NDArray[Any]) -> None:
        self.batch = batch

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout != 1 or options:
            return NotImplemented
        return _elementwise(ufunc, operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.where, np.clip) and len(args) == 3 and not kwargs:
            return _elementwise(function, args)
        return NotImplemented

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("not an elementwise operation")

    __array__ = __bool__ = _refuse
