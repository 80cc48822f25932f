"""How the proof's loops are compiled."""

import zlib
from pathlib import Path
from typing import Any

from leastfav.expressions import terms
from leastfav.toolkit.compiling import Function, compile_cached

_SOURCES = [Path(terms.__file__), *sorted(Path(__file__).parent.glob("_*.py"))]
_VERSION = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def entry_point(function: Function, **options: Any) -> Function:
    # numba's cache misses edits to other files, and stale code could give a false proof.
    function.__qualname__ += f"_{_VERSION:x}"
    return compile_cached(function, **options)


def compiled(function: Function, **options: Any) -> Function:
    """What only compiled code calls needs no wrapper for Python, which takes long to compile."""
    return entry_point(function, no_cpython_wrapper=True, nogil=False, **options)


def vectorized(function: Function) -> Function:
    """Its sums may be reordered: the allowance for rounding holds in any order."""
    return compiled(function, fastmath={"reassoc", "contract"})
