"""Call a function with stand-ins, and keep the graph."""

import traceback
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from leastfav.expressions.graph import PARAMETER, UntraceableError, ancestors, is_linear
from leastfav.expressions.stand_ins import MAX_NODES, Recording


def trace(function: Callable[..., Any], example: Iterable[Any], max_nodes: int = MAX_NODES) -> Any:
    """The `Node` of ``function(*parameters)``, or its result if that is constant.

    The graph is not yet verified: a function with state may give another one next time.
    """
    values = [np.asarray(value)[()] for value in example]
    try:
        return _record(function, values, max_nodes)
    except UntraceableError as error:
        frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
        if not any(f.f_globals.get("__name__", "").startswith("scipy.stats") for f, _ in frames):
            raise
    from leastfav.expressions.densities import accepting_stand_ins

    with accepting_stand_ins():
        return _record(function, values, max_nodes)


def is_affine(function: Callable[..., Any], count: int) -> bool:
    """Whether a function only adds its ``count`` arguments and multiplies them by constants.

    This is a proof, where trying values would miss a kink that lies elsewhere.

    >>> is_affine(lambda a, b: a + b * np.arange(3), 2), is_affine(lambda a: abs(a), 1)
    (True, False)
    """
    try:
        nodes = ancestors(trace(function, np.ones(count)))
    except UntraceableError:
        return False
    return bool(nodes) and all(map(is_linear, nodes))


def log_formula(family: Any, method: str) -> Callable[..., Any] | None:
    """A scipy.stats family's "logpdf", "logpmf", "logcdf" or "logsf" in plain NumPy, if known.

    It takes x, the shapes, loc and any scale, as arrays or stand-ins, and does not check them.
    """
    from leastfav.expressions import densities

    return densities.log_formula(family, method)


def _record(function: Callable[..., Any], values: list[Any], max_nodes: int) -> Any:
    recording = Recording(max_nodes + len(values))
    try:
        with np.errstate(all="ignore"):
            stand_ins = [recording.add(PARAMETER, (), v, j) for j, v in enumerate(values)]
            root = recording.read(function(*stand_ins))[0]
    except Exception as error:  # a fault of the function's own recurs when it gets numbers
        raise UntraceableError(recording.refusal or f"the function raised {error!r}") from error
    finally:
        recording.open = False
    if recording.refusal:
        raise UntraceableError(recording.refusal)
    return root
