"""A joblib backend for a Dask client.

joblib's own waits for ever on a task that Dask has given up, and leaves a cluster of one idle.
"""

from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from pickle import PicklingError
from typing import Any

from distributed import KilledWorker
from joblib import ParallelBackendBase


class Cluster(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client
        self._running: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        try:
            future = self._client.submit(func, pure=False)
        except TypeError as error:
            raise PicklingError("Dask could not pickle it.") from error
        self._running.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._running.discard(future)
        try:
            return future.result()
        except KilledWorker as error:
            raise BrokenProcessPool(str(error)) from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self._client.cancel(list(self._running))
