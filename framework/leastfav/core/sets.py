"""Uncertainty sets: what is unknown, and within what."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Labels, Mask, Seed
from leastfav.core.parts import Part
from leastfav.inputs.errors import InputError, LimitError, MissingAbilityError, unknown_name
from leastfav.registry.requirements import installed_with

MAX_NODES = 20_000_000
MAX_DRAWS = 2**22
"""How many points are tried before a set with conditions is taken for empty."""


class UncertaintySet(ABC):
    """A set that can test membership and draw members.

    With ``parameters``, a tuple of names, and `bounding_box`, it works wherever a `Box` does.
    """

    __slots__ = ()
    component_kind = "set"

    @abstractmethod
    def contains(self, member: Any) -> Any:
        """Whether ``member`` belongs; for a stack of points, one answer each."""

    @abstractmethod
    def sample(self, size: int, rng: Seed = None) -> Any:
        """A sequence of ``size`` random members."""

    def bounding_box(self) -> "Box":
        """A box that holds every member, with the set's ``parameters``."""
        raise MissingAbilityError(f"{type(self).__name__} needs a method bounding_box for this.")

    def bounding_ball(self) -> "Ball":
        """A ball that holds every member."""
        box = bounds_of(self)
        center = (box.lower + box.upper) / 2
        reach = np.maximum(box.upper - center, center - box.lower)
        return Ball(math.hypot(*reach), checks.Labelled(center, Labels(box.parameters)))

    def where(self, condition: Callable[..., Any]) -> "UncertaintySet":
        """The members for which ``condition``, a function of some parameters, is true.

        >>> {"a": 1, "b": 2} in Box(a=(0, 3), b=(0, 3)).where(lambda a, b: a > b)
        False
        """
        return Subset(self, _as_condition(condition, bounds_of(self).parameters))

    def grid(self, points: int | None = None, /, **counts: int) -> "Grid":
        """The members among evenly spaced nodes: ``grid(21)``, ``grid(a=21, b=41)`` or a mix."""
        box = bounds_of(self)
        for name in counts.keys() - box.parameters:
            raise unknown_name("parameter", name, box.parameters)
        shape = []
        for name, fixed in zip(box.parameters, box.lower == box.upper, strict=True):
            if fixed:
                shape.append(1)
            elif (count := counts.get(name, points)) is None:
                raise InputError(f"grid needs a number of points for {name}, as in {name}=21.")
            else:
                shape.append(checks.as_count(count, f"The number of points for {name}", at_least=2))
        return Grid(self, tuple(shape))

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
        if (box := self.bounding_box()) is not self:
            return _sample_among(box, self, size, rng)
        return self.from_unit(checks.as_generator(rng).random(_draws(size, len(self.parameters))))

    def bounding_box(self) -> "Box":
        """Itself, unless a subclass has its own `contains`."""
        return self if type(self).contains is Box.contains else self._plain(self.parameters)

    def from_unit(self, unit: Array) -> Array:
        """Map points of the unit cube into the box, faces exactly onto faces."""
        points = self.lower + unit * (self.upper - self.lower)
        if (log := self.log_scaled).any():
            ratio = self.upper[log] / self.lower[log]
            points[..., log] = self.lower[log] * ratio ** unit[..., log]
        return np.where(unit >= 1, self.upper, np.clip(points, self.lower, self.upper))

    def _plain(self, names: Sequence[str]) -> "Box":
        ranges = self._ranges()
        return Box(**{name: ranges[name] for name in names})

    def _ranges(self) -> dict[str, tuple[Any, ...]]:
        ranges = zip(self.parameters, self.lower, self.upper, self.log_scaled, strict=True)
        return {name: (float(a), float(b), *["log"] * int(log)) for name, a, b, log in ranges}

    def __repr__(self) -> str:
        ranges = ", ".join(f"{name}={ends}" for name, ends in self._ranges().items())
        return f"{type(self).__name__}({ranges})"


@attrs.frozen(eq=False, repr=False)
class Subset(UncertaintySet):
    """What `UncertaintySet.where` makes. ``condition`` is asked only about members of ``whole``."""

    whole: Any
    condition: Part

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.whole.parameters)

    @property
    def conditions(self) -> tuple[Part, ...]:
        """This one, after those of any earlier `where`."""
        return (*getattr(self.whole, "conditions", ()), self.condition)

    def contains(self, member: Any) -> Any:
        points = _as_points(member, self.parameters)
        stack = np.atleast_2d(points)
        inside = members_among(self.whole, stack)
        if inside.any():
            inside[inside] = _holds(self.condition, stack[inside], self.parameters)
        return inside.reshape(points.shape[:-1])[()]

    def sample(self, size: int, rng: Seed = None) -> Array:
        return _sample_among(self.whole, self, size, rng)

    def bounding_box(self) -> Box:
        return bounds_of(self.whole)

    def __repr__(self) -> str:
        return f"{self.whole!r}.where({self.condition})"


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
    index: checks.Names
    """The labels of the nodes, if they came with any."""

    def __init__(
        self, nodes: Any = None, parameters: Iterable[Any] | None = None, **columns: Any
    ) -> None:
        if nodes is None and parameters is None and columns:
            parameters, nodes = columns, _stack_columns(columns)
        elif parameters is None and (isinstance(nodes, Mapping) or hasattr(type(nodes), "entries")):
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
        self.__attrs_init__(names, table, checks.labels_of(nodes).index)

    def contains(self, member: Any) -> Any:
        points = _as_points(member, self.parameters)
        found = [(self.nodes == point).all(axis=1).any() for point in np.atleast_2d(points)]
        return np.reshape(found, points.shape[:-1])[()]

    def sample(self, size: int, rng: Seed = None) -> Array:
        return checks.as_generator(rng).choice(self.nodes, _draws(size, len(self.parameters))[0])

    def bounding_box(self) -> Box:
        ranges = zip(self.nodes.min(axis=0), self.nodes.max(axis=0), strict=True)
        return Box(**dict(zip(self.parameters, ranges, strict=True)))

    def where(self, condition: Callable[..., Any]) -> "FiniteSet":
        kept = _holds(_as_condition(condition, self.parameters), self.nodes, self.parameters)
        if not kept.any():
            raise InputError("The condition is false at every node. Check it, or add nodes.")
        index = self.index and [self.index[row] for row in kept.nonzero()[0].tolist()]
        return FiniteSet(checks.Labelled(self.nodes[kept], Labels(index)), self.parameters)

    def weights(self, given: Any, name: str) -> Array:
        """A prior on the nodes, from one weight for each or a function of the parameters.

        None and "uniform" give equal weights. ``name`` is the argument's, for errors.
        """
        if given is None or (isinstance(given, str) and given == "uniform"):
            return np.full(len(self), 1 / len(self))
        if callable(given) or isinstance(given, Part):
            given = Part.of(given, name).evaluate(self.nodes, self.parameters)
        if len(weights := checks.as_weights(given, name)) != len(self):
            raise InputError(
                f"{name} must have one weight for each of the {len(self)} nodes, but it has "
                f"{len(weights)}. Match them, or give a function of the parameters."
            )
        rows = checks.Axis({"the nodes": self.index, name: checks.labels_of(given).index})
        return rows.arrange(name, weights)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"FiniteSet({len(self):,} nodes of {', '.join(self.parameters)})"


@attrs.frozen(eq=False, init=False, repr=False)
class Grid(FiniteSet):  # type: ignore[override]
    """The nodes that ``grid`` makes, the last parameter varying fastest. It remembers its set."""

    uncertainty: Any
    box: Box
    shape: tuple[int, ...]
    inside: Mask
    """Which nodes of the whole box's grid are members."""

    def __init__(self, uncertainty: UncertaintySet, shape: tuple[int, ...]) -> None:
        _limit_nodes(math.prod(shape), len(shape))
        box, nodes = bounds_of(uncertainty), np.empty((*shape, len(shape)))
        for axis, count in enumerate(shape):
            unit = np.tile(np.linspace(0, 1, count)[:, None], len(shape))
            np.moveaxis(nodes[..., axis], axis, -1)[...] = box.from_unit(unit)[:, axis]
        nodes, inside = nodes.reshape(-1, len(shape)), np.broadcast_to(True, math.prod(shape))
        if box is not uncertainty:
            nodes = nodes[inside := members_among(uncertainty, nodes)]
        if not len(nodes):
            raise InputError("No node of this grid is in the set. Use more, or the set itself.")
        nodes = checks.read_only(nodes)
        self.__attrs_init__(box.parameters, nodes, None, uncertainty, box, shape, inside)

    def bounding_box(self) -> Box:
        return self.box

    def where(self, condition: Callable[..., Any]) -> "Grid":
        return Grid(self.uncertainty.where(condition), self.shape)

    def __repr__(self) -> str:
        counts = ", ".join(map("{}={}".format, self.parameters, self.shape))
        return f"{self.uncertainty}.grid({counts})"


@checks.keeping_labels
def _as_center(value: Any) -> Array | None:
    value = list(value.values()) if isinstance(value, Mapping) else value
    return None if value is None else checks.as_array(value, "center", ndim=1)


@attrs.frozen(eq=False)
class Ball(UncertaintySet):
    """The points within Euclidean distance ``radius`` of ``center``.

    Without a ``center`` it lies around the origin, in whatever dimension it is used. A centre
    with names, such as a dictionary or a result, makes it a set of those parameters.
    """

    labels: dict[str, Labels] = attrs.field(factory=dict, init=False, repr=False)
    radius: float = attrs.field(converter=checks.as_radius)
    center: Array | None = attrs.field(default=None, converter=_as_center)  # type: ignore[misc]

    @property
    def parameters(self) -> tuple[str, ...]:
        names = self.labels["center"].index or ()
        return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else ()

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

    def bounding_box(self) -> Box:
        if self.center is None or not self.parameters:
            raise _no_parameters("its center needs names, as in Ball(1, center={'a': 0, 'b': 2})")
        ranges = zip(self.center - self.radius, self.center + self.radius, strict=True)
        return Box(**dict(zip(self.parameters, ranges, strict=True)))

    def bounding_ball(self) -> "Ball":
        return self

    def _center(self, dim: int) -> Array:
        if self.center is not None and len(self.center) != dim:
            raise InputError(f"The ball's center has {len(self.center)} coordinates, not {dim}.")
        return np.zeros(dim) if self.center is None else self.center


def bounds_of(uncertainty: Any) -> Box:
    """The bounding box of any set of parameters, as a plain `Box` in the order of the set's."""
    kind = type(uncertainty).__name__
    if isinstance(uncertainty, type):
        raise _no_parameters(f"the class needs its arguments, as in {uncertainty.__name__}(...)")
    for needed in "contains", "parameters", "sample", "bounding_box":
        if not hasattr(uncertainty, needed):
            raise _no_parameters(f"{kind} needs {needed}")
    box, names = uncertainty.bounding_box(), tuple(uncertainty.parameters)
    if not isinstance(box, Box) or sorted(box.parameters) != sorted(names):
        raise InputError(f"{kind}.bounding_box must return a Box of {names}, not {box!r}.")
    return box if box.parameters == names and box.bounding_box() is box else box._plain(names)


def members_among(uncertainty: Any, points: Array) -> Mask:
    """`contains` for a stack of points, even where it was written for one point at a time."""
    # In a square stack, such code would take rows for coordinates without any error.
    stack = np.vstack([points, points[:1]]) if len(points) == points.shape[1] else points
    with suppress(ValueError, TypeError, IndexError):
        if np.shape(inside := uncertainty.contains(checks.read_only(stack))) == (len(stack),):
            return np.array(inside[: len(points)], dtype=bool)
    return np.array([np.all(uncertainty.contains(point)) for point in points.copy()], dtype=bool)


def _no_parameters(lack: str) -> InputError:
    return MissingAbilityError(
        f"uncertainty must be a set of parameters, such as Box(mu=(-3, 3)). To be one, {lack}. "
        f"Installed components that are one: {', '.join(installed_with(Box, FiniteSet))}."
    )


def _as_condition(given: Any, parameters: Sequence[str]) -> Part:
    if not callable(given):
        raise InputError(
            f"where takes a function of parameters, such as lambda a, b: a > b, not {given!r}."
        )
    condition = Part.of(given, "condition").bound(parameters)
    condition.check_names(parameters)
    return condition


def _holds(condition: Part, points: Array, parameters: Sequence[str]) -> Mask:
    answers = condition.evaluate(points, parameters).reshape(len(points), -1)
    if (odd := (answers != 0) & (answers != 1)).any():
        raise InputError(
            f"The condition must return True or False, but it returned {answers[odd][0]:g}. "
            "Write a comparison, such as lambda a, b: a > b."
        )
    return np.asarray(answers.all(axis=1))


def _sample_among(whole: Any, part: Any, size: int, rng: Seed) -> Array:
    """Members of ``part`` by rejection from ``whole``, and where those are rare by random walks."""
    generator, (size, dim) = checks.as_generator(rng), _draws(size, len(part.parameters))
    found, drawn = np.empty((0, dim)), 0
    while len(found) < size and drawn < 64 * size + (2**14 if len(found) > 8 else MAX_DRAWS):
        draws = np.asarray(whole.sample(min(max(2 * size, drawn, 64), 2**18), generator))
        found, drawn = np.vstack([found, draws[members_among(part, draws)]]), drawn + len(draws)
    if len(found) >= size:
        return found[:size]
    if not len(found):
        raise InputError(
            f"None of {drawn:,} random points is in the set {part!r}. Check its conditions. If it "
            "is that thin, narrow the box, or make the thin quantity a parameter of its own."
        )
    walkers = found[np.arange(size) % len(found)]
    for _ in range(40):
        for others, decades in (draws, 7), (walkers, 2):
            steps = np.subtract(*generator.choice(others, (2, size)))
            trials = walkers + steps * 10 ** generator.uniform(-decades, 0.3, (size, 1))
            walkers = np.where(members_among(part, trials)[:, None], trials, walkers)
    return walkers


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


def _stack_columns(columns: Mapping[str, Any]) -> checks.Labelled:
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
    table = np.column_stack([rows.arrange(name, array) for name, array in arrays.items()])
    return checks.Labelled(table, Labels(rows.labels))


def _limit_nodes(count: int, dim: int) -> None:
    remedy = "Use fewer points, or pass the Box itself."
    if count > MAX_NODES:
        raise LimitError(f"{count:,} nodes are too many; the limit is {MAX_NODES:,}. {remedy}")
    checks.within_memory((count, dim), "The nodes", remedy)
