"""Uncertainty sets: what is unknown, and within what."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Labels, Mask, Seed
from leastfav.inputs.errors import InputError, LimitError, MissingAbilityError, unknown_name

MAX_NODES = 20_000_000


class UncertaintySet(ABC):
    """A set that can test membership and draw members."""

    __slots__ = ()
    component_kind = "set"

    @abstractmethod
    def contains(self, member: Any) -> Any:
        """Whether ``member`` belongs; for a stack of points, one answer each."""

    @abstractmethod
    def sample(self, size: int, rng: Seed = None) -> Any:
        """A sequence of ``size`` random members."""

    def bounding_box(self) -> "Box":
        """A box that holds every member, with the set's ``parameters`` in their order."""
        raise MissingAbilityError(f"{type(self).__name__} needs a method bounding_box for this.")

    def __contains__(self, member: Any) -> bool:
        return bool(np.all(self.contains(member)))


@attrs.frozen(eq=False, init=False, repr=False)
class Box(UncertaintySet):
    """A range for each named parameter. ``(low, high, "log")`` spaces a range by ratios.

    >>> box = Box(a=(-1, 1), b=(1, 100, "log"))
    >>> box.grid(a=2, b=3).nodes[:3].tolist()
    [[-1.0, 1.0], [-1.0, 10.0], [-1.0, 100.0]]
    >>> {"a": 0, "b": 200} in box
    False
    """

    parameters: tuple[str, ...]
    lower: Array
    upper: Array
    log_scaled: Mask

    def __init__(self, /, **ranges: Sequence[Any]) -> None:
        if not ranges:
            raise InputError("A Box needs a range for each parameter, as in Box(mu=(-3, 3)).")
        parts = zip(*(_as_range(name, given) for name, given in ranges.items()), strict=True)
        self.__attrs_init__(tuple(ranges), *(checks.read_only(np.array(part)) for part in parts))

    def contains(self, member: Any) -> Any:
        points = _as_points(member, self.parameters)
        return ((points >= self.lower) & (points <= self.upper)).all(axis=-1)

    def sample(self, size: int, rng: Seed = None) -> Array:
        return self.from_unit(checks.as_generator(rng).random(_draws(size, len(self.parameters))))

    def bounding_box(self) -> "Box":
        return self

    def from_unit(self, unit: Array) -> Array:
        """Map points of the unit cube into the box, faces exactly onto faces."""
        points = self.lower + unit * (self.upper - self.lower)
        if (log := self.log_scaled).any():
            ratio = self.upper[log] / self.lower[log]
            points[..., log] = self.lower[log] * ratio ** unit[..., log]
        return np.where(unit >= 1, self.upper, np.clip(points, self.lower, self.upper))

    def grid(self, points: int | None = None, /, **counts: int) -> "Grid":
        """Evenly spaced nodes, ends included: ``grid(21)``, ``grid(a=21, b=41)`` or a mix."""
        for name in counts.keys() - self.parameters:
            raise unknown_name("parameter", name, self.parameters)
        shape = []
        for name, fixed in zip(self.parameters, self.lower == self.upper, strict=True):
            if fixed:
                shape.append(1)
            elif (count := counts.get(name, points)) is None:
                raise InputError(f"grid needs a number of points for {name}, as in {name}=21.")
            else:
                shape.append(checks.as_count(count, f"The number of points for {name}", at_least=2))
        return Grid(self, tuple(shape))

    def __repr__(self) -> str:
        ranges = zip(self.parameters, self.lower, self.upper, self.log_scaled, strict=True)
        parts = (
            f"{name}={(float(low), float(high), *(['log'] if log else []))}"
            for name, low, high, log in ranges
        )
        return f"Box({', '.join(parts)})"


@attrs.frozen(eq=False, init=False, repr=False)
class FiniteSet(UncertaintySet):
    """Listed parameter values, taken literally. ``nodes`` has one row for each.

    >>> FiniteSet(a=[0, 1], b=[5, 7]).nodes.tolist()
    [[0.0, 5.0], [1.0, 7.0]]
    >>> FiniteSet([[0, 5], [1, 7]], ["a", "b"])
    FiniteSet(2 nodes of a, b)
    """

    parameters: tuple[str, ...]
    nodes: Array

    def __init__(
        self, nodes: Any = None, parameters: Iterable[Any] | None = None, **columns: Any
    ) -> None:
        if nodes is None and parameters is None and columns:
            parameters, nodes = columns, _stack_columns(columns)
        elif isinstance(nodes, Mapping) and parameters is None and not columns:
            parameters, nodes = nodes, _stack_columns(nodes)
        elif parameters is None and hasattr(nodes, "guarantee"):
            parameters, nodes = tuple(nodes.keys()), _stack_columns(dict(nodes))
        elif parameters is None:
            parameters = checks.labels_of(nodes).columns
        if parameters is None or (columns and parameters is not columns):
            raise InputError(
                "FiniteSet takes one list for each parameter, as in FiniteSet(a=[0, 1], b=[5, 7]), "
                "or a table with its names, as in FiniteSet(nodes, parameters=['a', 'b'])."
            )
        names = (parameters,) if isinstance(parameters, str) else tuple(map(str, parameters))
        table = checks.as_array(checks.by_name(nodes, names, "nodes"), "nodes", ndim=(1, 2))
        table = table[:, None] if table.ndim == 1 else table
        if table.shape[1] != len(names) or len(set(names)) != len(names):
            raise InputError(
                f"nodes must have one column for each of the distinct parameters {names}, "
                f"but its shape is {table.shape}."
            )
        _limit_nodes(*table.shape)
        self.__attrs_init__(names, table)

    def contains(self, member: Any) -> Any:
        points = _as_points(member, self.parameters)
        found = [(self.nodes == point).all(axis=1).any() for point in np.atleast_2d(points)]
        return np.reshape(found, points.shape[:-1])[()]

    def sample(self, size: int, rng: Seed = None) -> Array:
        return checks.as_generator(rng).choice(self.nodes, _draws(size, len(self.parameters))[0])

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"FiniteSet({len(self):,} nodes of {', '.join(self.parameters)})"


@attrs.frozen(eq=False, init=False, repr=False)
class Grid(FiniteSet):  # type: ignore[override]
    """The nodes that `Box.grid` makes, the last parameter varying fastest. It remembers its box."""

    box: Box
    shape: tuple[int, ...]

    def __init__(self, box: Box, shape: tuple[int, ...]) -> None:
        _limit_nodes(math.prod(shape), len(shape))
        nodes = np.empty((*shape, len(shape)))
        for axis, count in enumerate(shape):
            unit = np.tile(np.linspace(0, 1, count)[:, None], len(shape))
            np.moveaxis(nodes[..., axis], axis, -1)[...] = box.from_unit(unit)[:, axis]
        nodes = checks.read_only(nodes.reshape(-1, len(shape)))
        self.__attrs_init__(box.parameters, nodes, box, shape)

    def __repr__(self) -> str:
        counts = ", ".join(map("{}={}".format, self.parameters, self.shape))
        return f"{self.box}.grid({counts})"


@checks.keeping_labels
def _as_center(value: Any) -> Array | None:
    return None if value is None else checks.as_array(value, "center", ndim=1)


@attrs.frozen(eq=False)
class Ball(UncertaintySet):
    """The points within Euclidean distance ``radius`` of ``center``.

    Without a ``center`` it lies around the origin, in whatever dimension it is used.
    """

    labels: dict[str, Labels] = attrs.field(factory=dict, init=False, repr=False)
    radius: float = attrs.field(converter=checks.as_radius)
    center: Array | None = attrs.field(default=None, converter=_as_center)  # type: ignore[misc]

    def contains(self, member: Any) -> Any:
        ordered = checks.by_name(member, self.labels["center"].index, "member")
        points = checks.as_array(ordered, "member", ndim=(1, 2), copy=False)
        center = self._center(points.shape[-1])
        rounding = 1e-14 * (self.radius + np.linalg.norm(center))
        return np.linalg.norm(points - center, axis=-1) <= self.radius + rounding

    def sample(self, size: int, rng: Seed = None, *, dim: int | None = None) -> Array:
        """Uniform members, in ``dim`` dimensions: by default the centre's, or else one."""
        generator = checks.as_generator(rng)
        if dim is None:
            dim = 1 if self.center is None else len(self.center)
        center = self._center(checks.as_count(dim, "dim"))
        directions = generator.standard_normal(_draws(size, len(center)))
        lengths = self.radius * generator.random(len(directions)) ** (1 / len(center))
        return np.asarray(
            center + directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
        )

    def _center(self, dim: int) -> Array:
        if self.center is not None and len(self.center) != dim:
            raise InputError(f"The ball's center has {len(self.center)} coordinates, not {dim}.")
        return np.zeros(dim) if self.center is None else self.center


def _as_range(name: str, given: Any) -> tuple[float, float, bool]:
    parts = list(given) if np.iterable(given) else []
    log = len(parts) == 3 and parts[2] == "log"
    if len(parts) != 2 + log:
        raise InputError(f'{name} must be (low, high) or (low, high, "log"), but it is {given!r}.')
    low = checks.as_number(parts[0], f"The lower end of {name}", above=0 if log else None)
    high = checks.as_number(parts[1], f"The upper end of {name}", at_least=low)
    if max(-low, high) > 1e150:
        raise LimitError(f"The range of {name} passes 1e150, too far to square. Narrow it.")
    return low, high, log


def _draws(size: Any, dim: int) -> tuple[int, int]:
    shape = checks.as_count(size, "size"), dim
    checks.within_memory(shape, "The members", "Draw them in parts.")
    return shape


def _as_points(member: Any, parameters: tuple[str, ...]) -> Array:
    points = np.atleast_1d(checks.by_name(member, parameters, "member"))
    if points.ndim > 2 or points.shape[-1] != len(parameters):
        raise InputError(
            f"member must have one value for each of {parameters}, but its shape is {points.shape}."
        )
    return points


def _stack_columns(columns: Mapping[str, Any]) -> Array:
    arrays = {
        name: np.atleast_1d(checks.as_array(column, name, ndim=(0, 1), copy=False))
        for name, column in columns.items()
    }
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(
            f"Each parameter needs one value per node, but the lengths are {lengths}. "
            "For every combination of values, use Box.grid."
        )
    rows = checks.Axis({name: checks.labels_of(column).index for name, column in columns.items()})
    return np.column_stack([rows.arrange(name, array) for name, array in arrays.items()])


def _limit_nodes(count: int, dim: int) -> None:
    remedy = "Use fewer points, or pass the Box itself."
    if count > MAX_NODES:
        raise LimitError(f"{count:,} nodes are too many; the limit is {MAX_NODES:,}. {remedy}")
    checks.within_memory((count, dim), "The nodes", remedy)
