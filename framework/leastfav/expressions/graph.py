"""The graph of what a function does to its parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

PARAMETER, TAKE, JOIN, REDUCE = "parameter", "take", "join", "reduce"


class UntraceableError(TypeError):
    """The function does something that a graph cannot record, or that cannot be enclosed."""


class Node:
    """One operation. Its ``args`` are nodes or constants, and ``op`` is one of:

    - an elementwise function, whose arguments broadcast;
    - PARAMETER, whose position is ``detail``;
    - TAKE: the entries ``detail`` of its flattened argument;
    - JOIN: its flattened arguments, end to end;
    - REDUCE: the ufunc ``detail`` over the last axis.
    """

    __slots__ = ("args", "detail", "dtype", "op", "shape")

    def __init__(self, op: Any, args: Sequence[Any], example: Any, detail: Any = None) -> None:
        self.op, self.args, self.detail = op, args, detail
        self.shape: tuple[int, ...] = example.shape
        self.dtype = example.dtype


def ancestors(root: Any) -> list[Node]:
    """The nodes that ``root`` needs, each after its arguments."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False)] if type(root) is Node else []
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            for arg in node.args:
                if type(arg) is Node:
                    pending.append((arg, False))
    return order


def is_linear(node: Node) -> bool:
    """Whether the operation is affine in those of its arguments that are nodes."""
    unknown = [type(arg) is Node for arg in node.args]
    return (
        node.op in (PARAMETER, TAKE, JOIN, np.add, np.subtract, np.negative, np.positive)
        or (node.op is REDUCE and node.detail is np.add)
        or (node.op is np.multiply and not all(unknown))
        or (node.op is np.divide and not unknown[1])
        or (node.op is np.where and not unknown[0])
    )
