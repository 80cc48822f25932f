"""What Python writes with its own syntax or with numpy, as types for a problem file."""

from typing import Any

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.targets import Weighted
from leastfav.problems.reader.arrays import LabelledArray
from leastfav.registry.components import Registrar
from leastfav.registry.hooks import hookimpl


def diagonal(values: Any) -> Array:
    """The matrix with ``values`` on its diagonal, labelled as they are."""
    entries, labels = checks.as_array(values, "values", ndim=1), checks.labels_of(values).index
    checks.within_memory(2 * entries.shape, "The matrix", "Give fewer values.")
    return LabelledArray.of(np.diag(entries), checks.Labels(labels, labels))


def identity(size: Any, scale: Any = 1.0) -> Array:
    """``scale`` times the identity matrix."""
    size = checks.as_count(size, "size")
    checks.within_memory((size, size), "The matrix", "Choose a smaller size.")
    return checks.as_number(scale, "scale") * np.eye(size)


def positions(start: int | None = None, stop: int | None = None, step: int | None = None) -> slice:
    """Python's start:stop:step."""
    return slice(start, stop, step)


@hookimpl
def leastfav_register(registry: Registrar) -> None:
    registry.add("diagonal", diagonal)
    registry.add("identity", identity)
    registry.add("slice", positions)
    registry.add("weighted", Weighted)
