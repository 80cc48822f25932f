"""How the proof's loops are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from leastfav.expressions import terms

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = [Path(terms.__file__), *sorted(Path(__file__).parent.glob("_*.py"))]
_VERSION = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def _compile(function: Any, **options: Any) -> Any:
    # numba's cache misses edits to other files, and stale code could give a false proof.
    function.__qualname__ += f"_{_VERSION:x}"
    return numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def entry_point(function: _Function) -> _Function:
    return _compile(function, nogil=True)  # type: ignore[no-any-return]


def compiled(function: _Function) -> _Function:
    """What only compiled code calls needs no wrapper for Python, which takes long to compile."""
    return _compile(function, no_cpython_wrapper=True)  # type: ignore[no-any-return]


def vectorized(function: _Function) -> _Function:
    """Its sums may be reordered: the allowance for rounding holds in any order."""
    options = {"no_cpython_wrapper": True, "fastmath": {"reassoc", "contract"}}
    return _compile(function, **options)  # type: ignore[no-any-return]
