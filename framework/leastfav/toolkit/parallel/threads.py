"""Keep linear algebra on one thread for a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

_IN_CHARGE = threading.RLock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, and then restore the process's settings.

    Blocks may nest, and overlap in threads. The limit is the whole process's, and only the thread
    that set it can lift it, so a block that begins during another thread's changes nothing.
    """
    with ExitStack() as stack:
        if _IN_CHARGE.acquire(blocking=False):
            stack.callback(_IN_CHARGE.release)
            stack.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """They are looked for again after an import, which may have loaded another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
