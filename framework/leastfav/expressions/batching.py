"""Evaluate a function written for single parameter values at many nodes.

Its graph is evaluated for all nodes at once and compared with a real call. If the function cannot
be traced, or the two differ, it is called node by node.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.expressions.graph import JOIN, PARAMETER, REDUCE, TAKE, Node, ancestors
from leastfav.expressions.tracing import trace
from leastfav.inputs.errors import InputError, LeastfavError

_CELLS = 131_072
"""The most numbers in one intermediate result, unless a single node needs more."""


def evaluate_batched(
    function: Callable[..., Any], columns: Sequence[Array], name: str = "function"
) -> Array:
    """``[function(*node) for node in zip(*columns)]`` as an array (M, ...), but faster.

    >>> evaluate_batched(lambda a, b: [a * b, 1], [np.array([1., 2.]), np.array([3., 4.])]).tolist()
    [[3.0, 1.0], [8.0, 1.0]]
    >>> evaluate_batched(lambda a: np.max([a, 1.5]), [np.array([1., 2.])]).tolist()
    [1.5, 2.0]
    """
    count = len(columns[0])
    with np.errstate(all="ignore"):
        if count <= 8:
            return _node_by_node(function, zip(*columns, strict=True), name)
        with contextlib.suppress(Exception):  # it will recur, with its own message, in the loop
            # Past this many operations, recording them costs more than the loop.
            root = trace(function, (column[0] for column in columns), min(200 + 2 * count, 20_000))
            faults: list[Any] = []
            with np.errstate(all="call", under="ignore", call=lambda *fault: faults.append(fault)):
                answer = checks.as_floats(evaluate_graph(root, columns), "answer")
            # A function may catch a floating-point error, so a node that has one is tried too.
            rows = [-1]
            if faults:
                rows += np.flatnonzero(~np.isfinite(answer.reshape(count, -1).sum(1)))[:1].tolist()
            if all(_same(answer[i], function(*(column[i] for column in columns))) for i in rows):
                return answer
        distinct, repeats = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        return _node_by_node(function, distinct, name)[repeats.ravel()]


def evaluate_graph(root: Any, columns: Sequence[Array]) -> Any:
    """The value (M, ...) of a node or a constant, with one column for each parameter."""
    count = len(columns[0])
    if type(root) is not Node:
        return np.broadcast_to(root, (count, *np.shape(root)))
    nodes = ancestors(root)
    step = max(_CELLS // max(1, *[math.prod(node.shape) for node in nodes]), 1)
    if step >= count:
        return _evaluate(nodes, columns)
    parts = [_evaluate(nodes, [c[i : i + step] for c in columns]) for i in range(0, count, step)]
    return np.concatenate(parts)


def arguments(node: Node, values: Mapping[Node, Any], count: int) -> list[Any]:
    """Those of an operation on ``count`` nodes at once, with their axes lined up."""
    args = []
    for arg in node.args:
        if type(arg) is not Node:
            args.append(np.broadcast_to(arg, (count, *np.shape(arg))) if node.op is JOIN else arg)
        elif (missing := len(node.shape) - len(arg.shape)) > 0:
            args.append(values[arg].reshape(count, *[1] * missing, *arg.shape))
        else:
            args.append(values[arg])
    return args


def apply(node: Node, args: list[Any]) -> Any:
    """The operation's value, from its `arguments`."""
    if node.op is TAKE:
        return args[0].reshape(len(args[0]), -1).take(node.detail, axis=1)
    if node.op is JOIN:
        return np.concatenate([arg.reshape(len(arg), -1) for arg in args], axis=1)
    return node.detail.reduce(args[0], axis=-1) if node.op is REDUCE else node.op(*args)


def _evaluate(nodes: list[Node], columns: Sequence[Array]) -> Any:
    last_use = {arg: node for node in nodes for arg in node.args if type(arg) is Node}
    values: dict[Node, Any] = {}
    for node in nodes:
        args, spare = arguments(node, values, len(columns[0])), None
        for arg in node.args:
            if type(arg) is Node and last_use[arg] is node and arg in values:
                spent = values.pop(arg)  # its memory can take the result
                if type(arg.op) is np.ufunc and arg.shape == node.shape:
                    spare = spent
        if node.op is PARAMETER:
            values[node] = columns[node.detail]
        elif type(node.op) is np.ufunc and spare is not None and spare.dtype == node.dtype:
            values[node] = node.op(*args, out=spare)
        else:
            values[node] = apply(node, args)
    return values[node]


def _same(traced: Array, real: Any) -> bool:
    real = np.asarray(real, dtype=float)
    return traced.shape == real.shape and bool(
        (traced == real).all() or np.allclose(traced, real, rtol=1e-9, atol=0, equal_nan=True)
    )


def _node_by_node(function: Callable[..., Any], nodes: Any, name: str) -> Array:
    answers = []
    for node in nodes:
        try:
            answer = function(*node)
        except LeastfavError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} raised {error!r} for the parameter values {np.array(node).tolist()}. "
                "Correct it, or leave those values out of the set."
            ) from error
        # A function may fill the same array again on its next call.
        answers.append(answer.copy() if isinstance(answer, np.ndarray) else answer)
    return checks.as_floats(answers, f"The results of {name}")
