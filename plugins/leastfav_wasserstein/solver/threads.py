"""Keep BLAS on one thread for mid-sized matrices.

There, more threads gain little on an idle machine, and lose tenfold on a busy one.
"""

import contextlib
import functools
import threading
from typing import Any

_MID_SIZED = range(10, 400)


class _OneThread:
    """The limit is global to the process, so the last of the solves that overlap lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = threading.Lock(), 0, contextlib.ExitStack()

    @functools.cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


_ONE_THREAD = _OneThread()


def threads_for(dim: int) -> contextlib.AbstractContextManager[None]:
    """A context for many operations on matrices of this dimension."""
    return _ONE_THREAD if dim in _MID_SIZED else contextlib.nullcontext()
