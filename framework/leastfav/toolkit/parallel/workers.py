"""Run tasks through joblib: here, in local processes or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from numbers import Integral
from pickle import PicklingError
from typing import Any, TypeVar

from leastfav.inputs.errors import InputError, LeastfavError
from leastfav.inputs.extras import import_extra

Answer = TypeVar("Answer")


class WorkerDiedError(LeastfavError):
    """A worker process ended in the middle of a task."""


def as_workers(value: Any) -> Any:
    """The argument ``workers``: None for joblib's own setting, a count, or a Dask client."""
    if isinstance(value, str) and value == "dask":
        try:
            return import_extra("distributed", "dask").get_client()
        except ValueError as error:
            raise InputError(
                'workers is "dask", but no client is open. Create a distributed.Client first.'
            ) from error
    if value is None or is_cluster(value):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or value == 0 or value < -1:
        raise InputError(
            "workers must be a number of processes, -1 for one on each core, a Dask client or "
            f'"dask", but it is {value!r}.'
        )
    return int(value)


def is_cluster(workers: Any) -> bool:
    return isinstance(workers, getattr(sys.modules.get("distributed"), "Client", ()))


def count_workers(workers: Any) -> int:
    """How many tasks can run at once."""
    import joblib

    if is_cluster(workers):
        # A cluster may be about to grow, and joblib would run the tasks here if it were told 1.
        return max(2, sum(workers.nthreads().values()))
    return int(joblib.effective_n_jobs(workers))


def spread(tasks: Sequence[Callable[[], Answer]], workers: Any) -> Iterator[tuple[int, Answer]]:
    """Each task's place in the list and its answer, as they finish."""
    import joblib
    from joblib.externals.loky.process_executor import BrokenProcessPool, TerminatedWorkerError

    backend = None
    if is_cluster(workers):
        from leastfav.toolkit.parallel.cluster import Cluster

        backend = Cluster(workers)
    parallel = joblib.Parallel(
        count_workers(workers),
        backend,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,  # a memory map in place of an array would reach the user's code
    )
    # With no arguments there is nothing for joblib to store on a Dask worker, which may die.
    calls = (joblib.delayed(partial(_numbered, *pair))() for pair in enumerate(tasks))
    try:
        yield from parallel(calls)
    except TerminatedWorkerError as error:
        raise WorkerDiedError(
            "A worker process died, as it does when compiled code crashes or memory runs out. "
            "Try fewer workers."
        ) from error
    except (PicklingError, BrokenProcessPool) as error:
        raise InputError(
            f"The work could not be sent to the workers ({error}) Leave open files, locks and "
            "connections out of models, estimators and designs, or use workers=1."
        ) from error


def _numbered(place: int, task: Callable[[], Answer]) -> tuple[int, Answer]:
    # Threads change the last digits of linear algebra, so every task has one, wherever it runs.
    with _thread_pools().limit(limits=1):
        return place, task()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 - its BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
