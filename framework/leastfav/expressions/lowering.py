"""Turn a graph into terms. Indexing and broadcasting move down to the constants, and vanish."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastfav.expressions.graph import JOIN, PARAMETER, REDUCE, TAKE, Node, UntraceableError
from leastfav.expressions.terms import Op, Term, apply

_MAX_UNROLLED = 256


class Lowering:
    """Lowers graphs whose parameters are the terms ``parameters``."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self.parameters = parameters
        self._done: dict[Any, Any] = {}

    def __call__(self, root: Any) -> Any:
        """All entries of a node or constant, flattened. A term of size 1 stands for equal ones."""
        return self.entry(root, np.arange(math.prod(shape_of(root))))

    def entry(self, root: Any, positions: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._at(root, np.atleast_1d(positions))
        except RecursionError:
            raise UntraceableError("the function nests too many operations") from None

    def _at(self, node: Any, positions: Any) -> Any:
        if type(node) is not Node:
            return np.ravel(node)[positions] if np.ndim(node) else node
        if not node.shape or (positions == positions[0]).all():
            positions = positions[:1]
        key = node, positions.tobytes()
        if key not in self._done:
            self._done[key] = self._lower(node, positions)
        return self._done[key]

    def _lower(self, node: Node, positions: Any) -> Any:
        if node.op is PARAMETER:
            return self.parameters[node.detail]
        if node.op is TAKE:
            return self._at(node.args[0], node.detail.reshape(-1)[positions])
        if node.op is JOIN:
            starts = np.cumsum([0, *(math.prod(shape_of(arg)) for arg in node.args)])
            owners = np.searchsorted(starts, positions, side="right") - 1
            return self._gather([node.args[i] for i in owners], positions - starts[owners])
        if node.op is REDUCE:
            return self._reduce(node, positions)
        values = [self._at(arg, _source(positions, node, arg)) for arg in node.args]
        return _combine(node, values)

    def _reduce(self, node: Node, positions: Any) -> Any:
        (arg,) = node.args
        length = arg.shape[-1]
        if node.detail is np.add and len(positions) == 1:
            entries = self._at(arg, positions[0] * length + np.arange(length))
            return entries.sum() if getattr(entries, "size", 1) > 1 else entries * length
        if length > _MAX_UNROLLED:
            raise UntraceableError("the function reduces over a long axis")
        columns = (self._at(arg, positions * length + j) for j in range(length))
        return functools.reduce(node.detail, columns)

    def _gather(self, nodes: list[Any], positions: Any) -> Any:
        """Entry positions[i] of nodes[i], for each i.

        A loop over observations, or an array of objects, leaves one small graph for each. Those
        that do the same become one operation on vectors.
        """
        first = nodes[0]
        if all(node is first for node in nodes):
            return self._at(first, positions)
        kinds = [_kind(node) for node in nodes]
        alike = np.array([kind == kinds[0] for kind in kinds])
        if not alike.all():
            # Each side is padded with one of its own entries, so that the vectors keep their size.
            sides = []
            for side in (alike, ~alike):
                rows = np.where(side, np.arange(len(nodes)), side.argmax())
                sides.append(self._gather([nodes[i] for i in rows], positions[rows]))
            return apply(np.where, alike, *sides)
        pairs = list(zip(nodes, positions, strict=True))
        if type(first) is not Node:
            return np.array([np.ravel(node)[i] for node, i in pairs])
        if first.op is TAKE:
            inner = np.array([node.detail.flat[i] for node, i in pairs])
            return self._gather([node.args[0] for node in nodes], inner)
        values = [
            self._gather([node.args[k] for node in nodes], _source(positions, first, arg))
            for k, arg in enumerate(first.args)
        ]
        return _combine(first, values)


def shape_of(node: Any) -> tuple[int, ...]:
    return node.shape if type(node) is Node else np.shape(node)


def parameter_terms(count: int) -> list[Term]:
    known: dict[Any, Term] = {}
    return [Term.make(known, Op.PARAMETER, (), j) for j in range(count)]


def _kind(node: Any) -> Any:
    if type(node) is not Node:
        return None
    if node.op in (PARAMETER, JOIN, REDUCE):
        return node
    return node.op, node.dtype.kind, *map(shape_of, node.args)


def _source(positions: Any, node: Node, arg: Any) -> Any:
    """The entries of a broadcast argument from which those of the result come."""
    shape = shape_of(arg)
    if shape == node.shape:
        return positions
    if math.prod(shape) == 1:
        return np.zeros_like(positions)
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), node.shape).flat[positions]


def _combine(node: Node, values: list[Any]) -> Any:
    name = getattr(node.op, "__name__", "")
    if node.dtype.kind not in "bfi" or (
        node.dtype.kind == "i" and name.startswith(("bitwise", "invert"))
    ):
        raise UntraceableError("the function uses complex numbers or bits")
    for k in range(1 if node.op is np.where else len(values) * name.startswith("logical")):
        if not (type(node.args[k]) is Node and node.args[k].dtype.kind == "b"):
            values[k] = values[k] != 0
    if node.dtype.kind == "b" and node.op is np.add:
        return apply(np.logical_or, *values)
    if any(isinstance(value, Term) for value in values):
        values = [v if isinstance(v, Term) else _as_real(v) for v in values]
    return apply(node.op, *values)


def _as_real(constant: Any) -> Any:
    if np.iscomplexobj(constant) or constant is None:
        raise UntraceableError("the function uses complex numbers")
    return np.asarray(constant, dtype=float)
