"""The kernel's own components, which arrive through an entry point as any plugin's do."""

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
