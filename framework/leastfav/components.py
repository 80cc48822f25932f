"""The kernel's own components, which arrive through an entry point as any plugin's do."""

from typing import Any

from leastfav.core.linear import LinearModel
from leastfav.core.sets import Ball, Box, FiniteSet
from leastfav.core.targets import Prediction, State
from leastfav.registry.components import Registrar
from leastfav.registry.hooks import hookimpl
from leastfav.toolkit.parallel.model import ParallelModel


@hookimpl
def leastfav_register(registry: Registrar) -> None:
    registry.add("ball", Ball)
    registry.add("box", Box)
    registry.add("finite_set", FiniteSet)
    registry.add("linear_model", LinearModel)
    registry.add("parallel_model", ParallelModel)
    registry.add("prediction", Prediction)
    registry.add("state", State)


@hookimpl
def leastfav_records() -> list[type]:
    from leastfav.studies.table import Study

    return [Study]


@hookimpl
def leastfav_exams() -> list[Any]:
    from leastfav.testing import ModelExam, Normal, SetExam

    box = Box(a=(-1, 1), b=(1e-6, 1e6, "log"), c=(1e8, 1e8))
    return [
        ModelExam(LinearModel([[1, 2], [2, 4]])),
        ModelExam(ParallelModel(Normal(), 1, batches=2), Box(mu=(-1, 1), sigma=(0.5, 2))),
        SetExam(box, outside=[[0, 0, 1e8], [1.001, 1, 1e8], [0, 1, 1e8 + 1]]),
        SetExam(box.grid(3), outside=[[0.5, 1, 1e8]]),
        SetExam(FiniteSet(a=[0, 0, 1], b=[5, 5, 7]), outside=[[0, 7]]),
        SetExam(Ball(1e-3, center=[1e8, 0, 0]), outside=[[1e8, 8e-4, 8e-4]]),
        SetExam(Ball(0), outside=[[1e-9]], name="Ball of radius 0"),
    ]
