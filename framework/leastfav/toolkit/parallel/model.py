"""A slow likelihood, evaluated by several workers."""

import inspect
from collections.abc import Collection
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.evaluation import Evaluation
from leastfav.core.models import ParametricModel
from leastfav.registry.requirements import require
from leastfav.toolkit.parallel.workers import as_workers, is_cluster, run_tasks


@attrs.frozen(eq=False, slots=False)
class ParallelModel(ParametricModel):
    """``model``, with the nodes of each call of its likelihood shared among ``workers``.

    Every other ability is the model's own, and runs in the calling process.

    Args:
        workers: A number of processes, -1 for one on each core, a Dask client or "dask".
        batches: Into how many tasks the nodes are cut, whatever the number of workers, so that
            the answer does not depend on that number.
    """

    model: ParametricModel
    workers: Any = attrs.field(default=-1, converter=as_workers)
    batches: int = attrs.field(default=64, kw_only=True, **checks.checked(checks.as_count))

    def __attrs_post_init__(self) -> None:
        require(self.model, ParametricModel, by="ParallelModel")
        # From Python 3.12 on, the test for an ability does not consult __getattr__.
        for name in set(dir(self.model)) - set(dir(self)):
            if name[0] != "_" and inspect.isroutine(inspect.getattr_static(self.model, name, None)):
                vars(self)[name] = getattr(self.model, name)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.model.parameters

    @property
    def is_series(self) -> bool:  # type: ignore[override]
        return self.model.is_series

    def bound(self, names: Collection[str]) -> Self:
        return attrs.evolve(self, model=self.model.bound(names))

    def arrange(self, y: Any) -> Any:
        return self.model.arrange(y)

    def check_sample(self, y: Any, nodes: Array) -> None:
        self.model.check_sample(y, nodes)

    def log_likelihood(self, y: Any, nodes: Array) -> Array:
        table = checks.as_floats(nodes, "nodes")
        if table.ndim != 2 or len(table) < 2:
            return self.model.log_likelihood(y, nodes)
        parts = np.array_split(table, min(self.batches, len(table)))
        tasks = [partial(_log_likelihood, self.model, y, part) for part in parts]
        answers = dict(run_tasks(tasks, self.workers))
        return np.concatenate([answers[place] for place in range(len(parts))])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # A client cannot leave its process, so a copy works by itself.
        workers = 1 if is_cluster(self.workers) else self.workers
        return partial(ParallelModel, batches=self.batches), (self.model, workers)


def _log_likelihood(model: ParametricModel, y: Any, nodes: Array) -> Array:
    return Evaluation(model, y, nodes).log_likelihood
