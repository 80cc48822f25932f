"""Exact first derivatives of a function, by the chain rule along its graph."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.expressions.batching import apply, arguments
from leastfav.expressions.graph import PARAMETER, REDUCE, Node, UntraceableError, ancestors
from leastfav.expressions.lowering import shape_of
from leastfav.expressions.tracing import trace

# For each argument, the derivative as a function of the result v and the arguments.
_PARTIALS: dict[str, tuple[Any, ...]] = {
    "add": (None, None),
    "subtract": (None, lambda v, a, b: -1.0),
    "multiply": (lambda v, a, b: b, lambda v, a, b: a),
    "divide": (lambda v, a, b: 1 / b, lambda v, a, b: -v / b),
    "power": (lambda v, a, b: b * a ** (b - 1.0), lambda v, a, b: v * np.log(a)),
    "logaddexp": (lambda v, a, b: np.exp(a - v), lambda v, a, b: np.exp(b - v)),
    "hypot": (lambda v, a, b: a / v, lambda v, a, b: b / v),
    "positive": (None,),
    "negative": (lambda v, a: -1.0,),
    "square": (lambda v, a: 2 * a,),
    "sqrt": (lambda v, a: 0.5 / v,),
    "exp": (lambda v, a: v,),
    "expm1": (lambda v, a: v + 1,),
    "log": (lambda v, a: 1 / a,),
    "log10": (lambda v, a: math.log10(math.e) / a,),
    "log1p": (lambda v, a: 1 / (1 + a),),
    "sin": (lambda v, a: np.cos(a),),
    "cos": (lambda v, a: -np.sin(a),),
    "tanh": (lambda v, a: 1 - v * v,),
    "arctan": (lambda v, a: 1 / (1 + a * a),),
    "expit": (lambda v, a: v * (1 - v),),
    "erf": (lambda v, a: np.exp(-a * a) * (2 / math.sqrt(math.pi)),),
}
_UNBOUNDED = ("divide", "power", "sqrt", "log", "log10", "hypot")


def differentiate(
    function: Callable[..., Any], example: Iterable[float]
) -> Callable[[Array], tuple[Array, Array]] | None:
    """From nodes (M, m) to the values (M, ...) and the slopes (M, m, ...), or None.

    It is None where the function cannot be traced, or may have a kink, which needs differences.

    >>> differentiate(lambda a, b: a * b**2, [1, 1])(np.array([[2.0, 3.0]]))
    (array([18.]), array([[ 9., 12.]]))
    """
    try:
        order = ancestors(trace(function, np.asarray(example, dtype=float)))
    except UntraceableError:
        return None
    if not order or not all(map(_is_smooth, order)):
        return None

    def evaluate(nodes: Array) -> tuple[Array, Array]:
        values: dict[Node, Any] = {}
        tangents: dict[Node, dict[int, Any]] = {}
        with np.errstate(all="ignore"):
            for node in order:
                if node.op is PARAMETER:
                    values[node], tangents[node] = nodes[:, node.detail], {node.detail: 1.0}
                    continue
                args = arguments(node, values, len(nodes))
                values[node] = value = apply(node, args)
                rule = _rearranged if isinstance(node.op, str) else _chained
                tangents[node] = rule(node, value, args, tangents)
        slopes = np.zeros((*nodes.shape, *node.shape))
        for column, tangent in tangents[node].items():
            slopes[:, column] = tangent
        return values[node], slopes

    return evaluate


def _is_smooth(node: Node) -> bool:
    if isinstance(node.op, str):
        return node.op is not REDUCE or node.detail is np.add
    return node.dtype == float and getattr(node.op, "__name__", "") in _PARTIALS


def _chained(node: Node, value: Array, args: list[Any], tangents: Any) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for arg, partial in zip(node.args, _PARTIALS[node.op.__name__], strict=True):
        if type(arg) is not Node:
            continue
        factor = partial and partial(value, *args)
        for column, tangent in tangents[arg].items():
            if np.ndim(tangent) and (missing := len(node.shape) - len(arg.shape)):
                tangent = tangent.reshape(len(tangent), *[1] * missing, *tangent.shape[1:])
            term = tangent if factor is None else factor * tangent
            # Infinity times 0 is 0 here: it comes of a term that has vanished, as in 0 ** a.
            if node.op.__name__ in _UNBOUNDED and np.ndim(factor) and np.isnan(term).any():
                term = np.where(term == term, term, 0)
            found[column] = found[column] + term if column in found else term
    # Every tangent is a number, or has as many axes as its node's values.
    return {k: t if np.ndim(t) in (0, value.ndim) else t + 0 * value for k, t in found.items()}


def _rearranged(node: Node, value: Array, args: list[Any], tangents: Any) -> dict[int, Any]:
    """Indexing, joining and summing are linear, so they act on tangents as on values."""
    own: list[Any] = [tangents[arg] if type(arg) is Node else {} for arg in node.args]
    pairs = [(t, (len(value), *shape_of(arg))) for t, arg in zip(own, node.args, strict=True)]
    return {
        column: apply(node, [np.broadcast_to(t.get(column, 0.0), shape) for t, shape in pairs])
        for column in set().union(*own)
    }
