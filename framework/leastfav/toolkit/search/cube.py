"""A model, a sample and a box, seen from the unit cube of the box's free parameters."""

import itertools
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.core.evaluation import Evaluation, column_order
from leastfav.core.models import ParametricModel
from leastfav.core.sets import Box
from leastfav.inputs.errors import LimitError

MAX_DIMENSION = 16


class Cube:
    """Turns points of the cube into evaluations, and counts them."""

    def __init__(self, model: ParametricModel, y: Any, box: Box) -> None:
        self.box, self.free = box, box.lower < box.upper
        self.dim = int(self.free.sum())
        self.order = column_order(model, box.parameters, by="A search")
        self.check(box)
        self._origin = Evaluation(model, y, self.nodes(self.spread(256)))
        self.model, self.y = model, self._origin.y
        self.evaluations = 0

    @staticmethod
    def check(box: Box) -> None:
        """Refuse a box with too many dimensions to search."""
        if (dim := int((box.lower < box.upper).sum())) > MAX_DIMENSION:
            raise LimitError(
                f"The box has {dim} free parameters; the search's limit is {MAX_DIMENSION}. "
                "Fix some of them, or give the candidates as a FiniteSet."
            )

    def nodes(self, points: Array) -> Array:
        """In the model's order."""
        unit = np.zeros((len(points), len(self.free)))
        unit[:, self.free] = points
        return self.box.from_unit(unit)[:, self.order]

    def points(self, nodes: Array) -> Array:
        """The inverse of `nodes`, up to rounding. What lies outside the box moves onto it."""
        box, free = self.box, self.free
        values = nodes[:, np.argsort(self.order)].clip(box.lower, box.upper)
        table = np.vstack([box.lower, box.upper, values])
        table[:, box.log_scaled] = np.log(table[:, box.log_scaled] / box.lower[box.log_scaled])
        return np.asarray((table[2:] - table[0])[:, free] / (table[1] - table[0])[free])

    def at(self, points: Array, log_likelihood: Array | None = None) -> Evaluation:
        """The evaluation at ``points``, whose log-likelihood may be known already."""
        self.evaluations += len(points) if log_likelihood is None else 0
        return self._origin.at(self.nodes(points), log_likelihood)

    def log_likelihood(self, points: Array, _owners: object = None) -> Array:
        return self.at(points).log_likelihood

    def spread(self, count: int) -> Array:
        """Evenly spread points: the additive sequence of the generalised golden ratio."""
        golden = 2.0
        for _ in range(40):
            golden = (1 + golden) ** (1 / (self.dim + 1))
        strides = golden ** -np.arange(1.0, self.dim + 1)
        return np.asarray((0.5 + np.arange(count)[:, None] * strides) % 1)

    def by_ratios(self, points: Array) -> Array:
        """``points``, respaced by ratios along each linear range that does not reach zero."""
        lower, upper = self.box.lower[self.free], self.box.upper[self.free]
        eligible = (np.sign(lower) == np.sign(upper)) & ~self.box.log_scaled[self.free]
        growth = np.log(upper[eligible] / lower[eligible])
        respaced = points.copy()
        respaced[:, eligible] = np.expm1(growth * points[:, eligible]) / np.expm1(growth)
        return respaced.clip(0, 1)

    def corners(self) -> Array:
        """All of them up to eight dimensions, and 256 spread among them beyond."""
        if self.dim > 8:
            return self.spread(256).round()
        return np.array(list(itertools.product((0.0, 1.0), repeat=self.dim)))
