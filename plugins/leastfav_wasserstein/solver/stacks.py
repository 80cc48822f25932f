"""Pick and combine the problems of a stack, in any nest of records, tuples and arrays.

Matrices have the stack's axis just before their own two. Numbers have it last.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import attrs
import numpy as np

Nest = TypeVar("Nest")


def pick(nest: Nest, which: Any) -> Nest:
    """The problems at these positions, or the one at this position. None picks all."""
    if which is None:
        return nest

    def taken(array: Any) -> Any:
        part = array.take(which, _axis(array))
        return part if part.ndim else part.item()

    return _mapped(taken, [nest])


def as_stack(nest: Nest) -> Nest:
    """One problem as a stack of one."""
    return _mapped(lambda x: np.expand_dims(x, -3 if np.ndim(x) > 1 else -1), [nest])


def joined(nests: Sequence[Nest]) -> Nest:
    """Several stacks as one."""
    return _mapped(lambda *arrays: np.concatenate(arrays, _axis(arrays[0])), nests)


def choose(mask: Any, chosen: Nest, other: Nest) -> Nest:
    """``chosen`` for the problems in ``mask``, and ``other`` for the rest."""
    if mask.all() or not mask.any():
        return chosen if mask.all() else other
    masks = {-1: mask, -3: mask[:, None, None]}
    return _mapped(
        lambda first, second: np.where(masks[_axis(first)], first, second), [chosen, other]
    )


def _axis(array: Any) -> int:
    return -3 if array.ndim > 2 else -1


def _mapped(function: Callable[..., Any], nests: Sequence[Nest]) -> Nest:
    return cast(Nest, _walk(function, nests))


def _walk(function: Callable[..., Any], nests: Sequence[Any]) -> Any:
    first = nests[0]
    if isinstance(first, np.ndarray | float) or type(first) is int:
        return function(*nests)
    if attrs.has(kind := type(first)):
        fields = attrs.fields(kind)
        return kind(
            **{f.alias: _walk(function, [getattr(n, f.name) for n in nests]) for f in fields}
        )
    if isinstance(first, tuple | list):
        parts = [_walk(function, each) for each in zip(*nests, strict=True)]
        return getattr(kind, "_make", kind)(parts)
    return first
