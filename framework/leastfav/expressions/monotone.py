"""Read from a function's graph that each of its entries is monotone in a single argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.expressions.batching import evaluate_graph
from leastfav.expressions.graph import JOIN, PARAMETER, TAKE, Node, UntraceableError, ancestors
from leastfav.expressions.tracing import trace

_EVERYWHERE = {
    *("add", "subtract", "multiply", "negative", "positive", "sqrt", "arctan", "tanh", "sinh"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "expit", "logit", "ndtr"),
}
_ON_ONE_SIDE = {"divide", "power", "reciprocal", "square", "absolute"}


def is_monotone(function: Callable[..., Any], lower: Array, upper: Array) -> bool:
    """Whether that holds for all arguments from ``lower`` to ``upper``. It is a proof.

    >>> def f(a, b):
    ...     return [np.exp(a), 1 / b]
    >>> is_monotone(f, [-1, 1], [1, 2]), is_monotone(f, [-1, -1], [1, 2])
    (True, False)
    """
    try:
        nodes = ancestors(trace(function, np.nan_to_num(lower)))
    except UntraceableError:
        return False
    for node in nodes:
        if node.op in (PARAMETER, TAKE, JOIN):
            continue
        inner, *others = (arg for arg in node.args if type(arg) is Node)
        name = getattr(node.op, "__name__", "")
        if others or name not in _EVERYWHERE | _ON_ONE_SIDE:
            return False
        # The inner function is monotone, so it changes sign only if its ends differ in sign.
        has_pole = name in _ON_ONE_SIDE and (inner is node.args[0]) != (name == "divide")
        with np.errstate(all="ignore"):
            ends = evaluate_graph(inner, list(np.transpose([lower, upper]).astype(float)))
        if has_pole and (np.signbit(ends[0]) != np.signbit(ends[1])).any():
            return False
    return bool(nodes)
