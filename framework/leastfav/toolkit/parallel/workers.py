"""Run tasks through joblib: here, in local processes or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from pickle import PicklingError, loads
from typing import Any, TypeVar

import attrs

from leastfav.checks import as_flag
from leastfav.inputs.errors import InputError, LeastfavError
from leastfav.inputs.extras import import_extra
from leastfav.toolkit.parallel.threads import single_threaded

Answer = TypeVar("Answer")

_BATCHES_PER_WORKER = 16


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


def map_batches(
    function: Callable[[Any], Sequence[Answer]],
    items: Sequence[Any],
    workers: Any,
    *,
    progress: bool,
    failure: Callable[[Exception], Answer],
    is_failure: Callable[[Answer], bool],
) -> list[Answer]:
    """The answer to each item, in order, from a ``function`` that answers a slice of ``items``.

    The work of a worker that dies is done again. An item that kills one even when it runs alone
    gets ``failure(error)`` for its answer. The progress bar counts the answers that ``is_failure``.
    """
    from tqdm import tqdm

    workers, hidden = as_workers(workers), None if as_flag(progress, "progress") else True
    size = max(1, -(-len(items) // max(64, _BATCHES_PER_WORKER * count_workers(workers))))
    waiting, finished, failed = [*range(0, len(items), size)], {}, 0

    def alone(place: int) -> Answer:
        try:
            return dict(run_tasks([partial(function, items[place : place + 1])], workers))[0][0]
        except WorkerDiedError as error:
            return failure(error)

    def finish(start: int, answers: Sequence[Answer]) -> None:
        nonlocal failed
        waiting.remove(start)
        finished[start] = answers
        failed += sum(map(is_failure, answers))
        bar.set_postfix(failed=failed, refresh=False)
        bar.update(len(answers))

    with tqdm(total=len(items), unit=" estimates", leave=False, disable=hidden) as bar:
        while starts := waiting.copy():
            tasks = [partial(function, items[start : start + size]) for start in starts]
            try:
                for place, answers in run_tasks(tasks, workers):
                    finish(starts[place], answers)
            except WorkerDiedError:
                for start in waiting[:1]:
                    finish(start, [*map(alone, range(len(items))[start : start + size])])
    return [answer for start in sorted(finished) for answer in finished[start]]


def run_tasks(tasks: Sequence[Callable[[], Answer]], workers: Any) -> Iterator[tuple[int, Answer]]:
    """Each task's place in the list and its answer, as they finish."""
    from concurrent.futures.process import BrokenProcessPool

    try:
        with _reproducible():  # for tasks that run in threads of this process
            yield from _through_joblib(list(map(_Task, range(len(tasks)), tasks)), workers)
    except (PicklingError, BrokenProcessPool) as error:
        # A pool also breaks when a task cannot be unpickled, and then it gives the cause.
        if isinstance(error, BrokenProcessPool) and error.__cause__ is None:
            raise WorkerDiedError(
                "A worker process died, as it does when compiled code crashes or memory runs out. "
                "Try fewer workers."
            ) from error
        raise InputError(
            f"The work could not be sent to the workers ({error}) Leave open files, locks and "
            "connections out of models, estimators and designs, or use workers=1."
        ) from error


def _through_joblib(tasks: Sequence["_Task"], workers: Any) -> Iterator[Any]:
    import joblib

    backend, count = None, count_workers(workers)
    if is_cluster(workers):
        from leastfav.toolkit.parallel.cluster import Cluster

        backend = Cluster(workers)
    # A memory map in place of an array would reach the user's code.
    parallel = partial(joblib.Parallel, count, backend, batch_size=1, max_nbytes=None)
    try:
        streaming = parallel(return_as="generator_unordered")
    except ValueError:  # a backend such as multiprocessing answers only whole lists
        with parallel() as pool:
            for start in range(0, len(tasks), step := 4 * count):
                yield from pool(joblib.delayed(task)() for task in tasks[start : start + step])
    else:
        # With no arguments there is nothing for joblib to store on a Dask worker, which may die.
        yield from streaming(joblib.delayed(task)() for task in tasks)


@attrs.frozen(eq=False)
class _Task:
    place: int
    function: Callable[[], Any]

    def __call__(self) -> tuple[int, Any]:
        with _reproducible():
            return self.place, self.function()

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # not every backend uses it, and lambdas need it

        try:
            return _unpickled_task, (self.place, cloudpickle.dumps(self.function))
        except TypeError as error:
            raise PicklingError(f"{error}.") from error


def _unpickled_task(place: int, function: bytes) -> _Task:
    return _Task(place, loads(function))


def _reproducible() -> AbstractContextManager[None]:
    """Threads change the last digits of linear algebra, so every task has one, wherever it runs."""
    import scipy.linalg  # noqa: F401 - its BLAS must be loaded to be limited

    return single_threaded()
