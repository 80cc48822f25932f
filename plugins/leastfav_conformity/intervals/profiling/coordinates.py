"""The free parameters as coordinates for Newton's method: in logarithms where the set asks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask


@attrs.frozen(eq=False)
class Coordinates:
    """Turns points (..., d) into nodes (..., m) in the model's order. A range may be infinite."""

    low: Array
    """With ``high``, the range of each of the m parameters."""
    high: Array
    free: Mask
    log: Mask
    """(d,), like ``lower`` and ``upper``, the ranges of the coordinates."""
    lower: Array
    upper: Array
    contains: Callable[[Array], Mask] | None
    """Which nodes belong to a set that does not fill its ranges."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        ranges: Mapping[str, Sequence[Any]],
        contains: Callable[[Array], Mask] | None = None,
    ) -> Self:
        given = [ranges.get(name, (-np.inf, np.inf)) for name in names]
        low, high = np.array([ends[:2] for ends in given], dtype=float).T
        free = low < high
        log = np.array([len(ends) > 2 for ends in given])[free]
        ends = np.array([low[free], high[free]])
        ends[:, log] = np.log(ends[:, log])
        return cls(low, high, free, log, ends[0], ends[1], contains)

    @property
    def dim(self) -> int:
        return len(self.log)

    def axis(self, column: int) -> int | None:
        """The coordinate of the parameter in that column of the nodes, unless it is fixed."""
        return int(self.free[:column].sum()) if self.free[column] else None

    def nodes(self, points: Array) -> Array:
        values = points
        if self.log.any():
            low, high, values = self.low[self.free], self.high[self.free], points.copy()
            values[..., self.log] = np.exp(points[..., self.log])
            values = np.where(points >= self.upper, high, np.minimum(values, high))
            values = np.where(points <= self.lower, low, np.maximum(values, low))
        if self.free.all():
            return values
        nodes = np.tile(self.low, (*points.shape[:-1], 1))
        nodes[..., self.free] = values
        return nodes

    def points(self, nodes: Array) -> Array:
        """The inverse of `nodes`. What lies outside the ranges moves onto them."""
        points = nodes.clip(self.low, self.high)[..., self.free]
        points[..., self.log] = np.log(points[..., self.log])
        return self.clip(points)

    def clip(self, points: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(points, self.lower), self.upper))

    def inside(self, nodes: Array) -> Mask:
        if self.contains is None:
            return np.ones(nodes.shape[:-1], dtype=bool)
        return self.contains(nodes.reshape(-1, nodes.shape[-1])).reshape(nodes.shape[:-1])
