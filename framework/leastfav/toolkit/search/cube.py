"""A model, a sample and a set, seen from the unit cube of the set's free parameters."""

import itertools
from typing import Any

import numpy as np

from leastfav import checks
from leastfav.checks import Array, Mask
from leastfav.core.evaluation import Evaluation, bound_model, column_order
from leastfav.core.models import ParametricModel
from leastfav.core.sets import bounds_of, members_among
from leastfav.inputs.errors import InputError, LimitError

MAX_DIMENSION = 16
_MEMBERS = 256
_FLAT = 1e-13  # of a range


class Cube:
    """Turns points of the cube into evaluations, and counts them.

    The cube spans the set's bounding box. In a flat set, such as weights that sum to 1, some
    parameters follow from the others, and have no axis. Only members reach the model.
    """

    def __init__(self, model: ParametricModel, y: Any, uncertainty: Any) -> None:
        self.model = bound_model(model, uncertainty, by="A search")
        self.uncertainty, self.box = uncertainty, bounds_of(uncertainty)
        self.order = column_order(self.model, self.box.parameters, by="A search")
        self.free, self.is_box = self.box.lower < self.box.upper, self.box is uncertainty
        self.ties: tuple[Mask, Array, Array] | None = None
        """Which parameters follow from the free ones, a member, and the slopes."""
        members = np.empty((0, len(self.free))) if self.is_box else self._draw_members()
        self.dim = self.check(int(self.free.sum()))
        self.members = self.points(members[:, self.order])
        """Random points in a set that is not a box."""
        self.shape = np.eye(self.dim)
        """Axes along which the set is round."""
        if not self.is_box:
            self._measure_shape()
        self._origin = Evaluation(self.model, y, self.nodes(self.spread(256)))
        self.y, self.evaluations = self._origin.y, 0

    @staticmethod
    def check(dim: int) -> int:
        """Refuse too many dimensions to search."""
        if dim > MAX_DIMENSION:
            raise LimitError(
                f"The set has {dim} free parameters; the search's limit is {MAX_DIMENSION}. "
                "Fix some of them, or give the candidates as a FiniteSet."
            )
        return dim

    def nodes(self, points: Array) -> Array:
        """In the model's order."""
        return self._values(points)[:, self.order]

    def points(self, nodes: Array) -> Array:
        """The inverse of `nodes`, up to rounding. What lies outside the box moves onto it."""
        box, free = self.box, self.free
        values = nodes[:, np.argsort(self.order)].clip(box.lower, box.upper)
        table = np.vstack([box.lower, box.upper, values])
        table[:, box.log_scaled] = np.log(table[:, box.log_scaled] / box.lower[box.log_scaled])
        return np.asarray((table[2:] - table[0])[:, free] / (table[1] - table[0])[free])

    def inside(self, points: Array) -> Mask:
        """Which ``points`` are members of the set."""
        if self.is_box:
            return np.ones(len(points), dtype=bool)
        values = self._values(points)
        inside: Mask = self.box.contains(values)
        if inside.any():
            inside[inside] = members_among(self.uncertainty, values[inside])
        return inside

    def at(self, points: Array, log_likelihood: Array | None = None) -> Evaluation:
        """The evaluation at members, whose log-likelihood may be known already."""
        self.evaluations += len(points) if log_likelihood is None else 0
        return self._origin.at(self.nodes(points), log_likelihood)

    def log_likelihood(self, points: Array, _owners: object = None) -> Array:
        """At any points: outside the set it is -inf."""
        heights, inside = np.full(len(points), -np.inf), self.inside(points)
        if inside.any():
            heights[inside] = self.at(points[inside]).log_likelihood
        return heights

    def spacing(self, nodes: Array) -> Array:
        """How far from each of ``nodes`` the next values that the cube can express may be."""
        box, order = self.box, self.order
        lower, log, size = box.lower[order], box.log_scaled[order], np.spacing(np.abs(nodes))
        steps = size + np.spacing(np.abs(nodes - lower))
        steps[:, log] = size[:, log] * (2 + 2 * np.log(nodes[:, log] / lower[log]))
        return np.asarray(steps * (box.lower < box.upper)[order])

    def edges(self, points: Array) -> dict[str, Mask]:
        """Which ``points`` lie on each end of a range, and on any other edge of the set."""
        box, values = self.box, self._values(points)
        near = 1e-7 * (box.upper - box.lower) * ~self.free
        found = {
            f"{name} = {end[axis]:.7g}": np.abs(values[:, axis] - end[axis]) <= near[axis]
            for axis, name in enumerate(box.parameters)
            for end in (box.lower, box.upper)
            if box.lower[axis] < box.upper[axis]
        }
        steps = 1e-6 * np.vstack([self.shape.T, -self.shape.T])
        around = (points[:, None] + steps).clip(0, 1).reshape(len(points) * len(steps), self.dim)
        walled = ~self.inside(around).reshape(len(points), -1).all(axis=1)
        tied = self.ties is not None and np.any(list(found.values()), axis=0)
        return found | {"the edge of the set": walled & ~np.asarray(tied)}

    def spread(self, count: int, skip: int = 0) -> Array:
        """The members among evenly spread points, and the set's own random ones."""
        golden = 2.0  # the additive sequence of the generalised golden ratio
        for _ in range(40):
            golden = (1 + golden) ** (1 / (self.dim + 1))
        strides = golden ** -np.arange(1.0, self.dim + 1)
        points: Array = np.asarray((0.5 + np.arange(skip, skip + count)[:, None] * strides) % 1)
        points[1::2] = self.by_ratios(points[1::2])
        members = self.members[:count]
        if skip and not self.is_box:
            drawn = self.uncertainty.sample(count, np.random.default_rng(skip))
            members = self.points(np.asarray(drawn)[:, self.order])
        points = np.vstack([points, members])
        return points[self.inside(points)]

    def corners(self) -> Array:
        """The members among all corners up to eight dimensions, and among 256 beyond."""
        points = np.array(list(itertools.product((0.0, 1.0), repeat=min(self.dim, 8))))
        rest = np.random.default_rng(0).integers(2, size=(256, max(self.dim - 8, 0)))
        points = np.hstack([points, rest[: len(points)]])
        return points[self.inside(points)]

    def _values(self, points: Array) -> Array:
        """In the set's order."""
        unit = np.zeros((len(points), len(self.free)))
        unit[:, self.free] = points
        values = self.box.from_unit(unit)
        if self.ties is not None:
            tied, member, slopes = self.ties
            # A matrix product would round a point differently in another batch.
            rises = ((values - member)[:, self.free, None] * slopes).sum(axis=1)
            values[:, tied] = member[tied] + rises
            clipped = values.clip(self.box.lower, self.box.upper)
            rounding = _FLAT * (self.box.upper - self.box.lower) / 100
            values = np.where(np.abs(clipped - values) < rounding, clipped, values)
        return values

    def by_ratios(self, points: Array) -> Array:
        """``points``, respaced by ratios along each linear range that does not reach zero."""
        lower, upper = self.box.lower[self.free], self.box.upper[self.free]
        eligible = (np.sign(lower) == np.sign(upper)) & ~self.box.log_scaled[self.free]
        growth = np.log1p((upper - lower)[eligible] / lower[eligible] * (1 - 1e-15))
        respaced = points.copy()
        respaced[:, eligible] = np.expm1(growth * points[:, eligible]) / np.expm1(growth)
        return respaced.clip(0, 1)

    def _draw_members(self) -> Array:
        """Draw from the set, and take away the axes that its members show to follow from others."""
        kind, box = type(self.uncertainty).__name__, self.box
        drawn = self.uncertainty.sample(_MEMBERS, np.random.default_rng(0))
        members = checks.by_name(drawn, box.parameters, f"{kind}.sample").reshape(_MEMBERS, -1)
        widths = np.where(self.free, box.upper - box.lower, 1)
        if members.shape[1] != len(widths) or not box.contains(members).all():
            raise InputError(
                f"{kind}.sample must give rows of {box.parameters} that lie in its bounding_box, "
                f"{box}. Correct one of the two."
            )
        offsets, chosen = (members - members[0]) / widths, np.zeros_like(self.free)
        rest, noise = offsets, _FLAT * np.linalg.norm(1 + np.abs(members[0]) / widths * self.free)
        while (sizes := np.linalg.norm(rest, axis=0)).max() > noise:
            chosen[axis := int(sizes.argmax())] = True
            rest = rest - np.outer(rest[:, axis], rest[:, axis] @ rest) / sizes[axis] ** 2
        if (tied := self.free & ~chosen).any():
            slopes = np.linalg.lstsq(offsets[:, chosen], offsets[:, tied])[0]
            slopes *= widths[tied] / widths[chosen, None]
            slopes = np.where(np.abs(slopes - slopes.round()) < _FLAT, slopes.round(), slopes)
            self.free, self.ties = chosen, (tied, members[0], slopes)
        return members

    def _measure_shape(self) -> None:
        """Refuse a set in which a search could not move."""
        if self.dim:
            _, sizes, turn = np.linalg.svd(self.members - self.members.mean(axis=0), False)
            self.shape = turn.T * (sizes / sizes[0])
        steps = np.random.default_rng(0).normal(0, 1e-6, self.members.shape) @ self.shape.T
        if (
            self.inside(
                (self.members + steps * np.ptp(self.members, axis=0).max(initial=0)).clip(0, 1)
            ).mean()
            < 0.1
        ):
            raise InputError(
                f"{type(self.uncertainty).__name__} rejects nearly every point next to its own "
                "samples, so it cannot be searched. List a discrete set as a FiniteSet, describe a "
                "curve by its own coordinates, and let contains allow for rounding."
            )
