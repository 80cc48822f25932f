"""What every model does with its parts, its nodes and its sample."""

import contextlib
import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit

CHUNK_CELLS = 65_536
"""How many numbers are worked on at once: few enough to stay in the processor's cache."""


def part_field(default: Any = attrs.NOTHING, **options: Any) -> Any:
    """A field that holds a `toolkit.Part` named after it. Only a default of None allows None."""
    settings = lf.checks.checked(toolkit.Part.of, optional=default is None, **options)
    return attrs.field(default=default, **settings)


def as_size(value: Any) -> int:
    """The length of a simulated sample."""
    size = lf.checks.as_count(value, "size")
    lf.checks.within_memory([size], "A simulated sample", "Choose a smaller size.")
    return size


def as_series(y: Any) -> lf.Array:
    """A sample of single numbers as a vector, with NaN where one is missing."""
    sample = lf.checks.as_array(y, "y", missing=True, copy=False)
    if sample.shape[1:] not in ((), (1,)):
        raise lf.InputError(
            f"y must hold one number for each observation, but its shape is {sample.shape}. "
            "Pass a single column."
        )
    return sample.reshape(-1)


def as_bounds(lower: Any, upper: Any) -> tuple[lf.Array, lf.Array, toolkit.Mask]:
    """The ends of a range for each observation, and which observations have one."""
    low, high = (lf.checks.as_floats(end, "lower and upper").reshape(-1) for end in (lower, upper))
    if low.shape != high.shape or (low > high).any():
        raise lf.InputError("lower and upper must have the shape of y, with lower ≤ upper.")
    return low, high, ~(np.isnan(low) | np.isnan(high))


def as_times(times: Any, length: int) -> Any:
    """Positions in a sample as nonnegative integers; None means all."""
    positions = np.arange(length)
    try:
        return positions if times is None else positions[times].reshape(-1)
    except IndexError as error:
        raise lf.InputError(f"times must be positions among the {length} steps of y.") from error


@attrs.frozen(eq=False)
class Nodes:
    """Parameter values (M, m) with their names, so that a refusal can say where it arose."""

    values: lf.Array
    parameters: Sequence[str]

    @classmethod
    def of(cls, nodes: Any, parameters: Sequence[str]) -> "Nodes":
        values = lf.checks.by_name(nodes, parameters, "nodes")
        if values.ndim == 1 and hasattr(nodes, "keys"):  # a result, or a mapping, is one node
            values = values[None]
        if values.ndim != 2 or values.shape[1] != len(parameters) or not len(values):
            raise lf.InputError(
                f"nodes must have at least one row, and one column for each of the parameters "
                f"{tuple(parameters)}, but its shape is {values.shape}."
            )
        return cls(values, parameters)

    @classmethod
    def single(cls, node: Any, parameters: Sequence[str]) -> "Nodes":
        """One node: a vector, a mapping from names, or None where there are no parameters."""
        values = lf.checks.by_name(() if node is None else node, parameters, "node").reshape(1, -1)
        if values.size != len(parameters):
            raise lf.InputError(
                f"node must give one value for each of the model's parameters {tuple(parameters)}, "
                f"but it is {node!r}."
            )
        return cls(values, parameters)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Nodes":
        return Nodes(self.values[rows], self.parameters)

    def chunks(self, size: int) -> Iterator["Nodes"]:
        return (self[rows] for rows in slices(len(self), size))

    def map(self, compute: Callable[["Nodes"], lf.Array], cells: int) -> lf.Array:
        """``compute``, which works on ``cells`` numbers for each node, in bounded memory."""
        with np.errstate(all="ignore"):
            return gather(map(compute, self.chunks(CHUNK_CELLS // max(cells, 1))), len(self))

    def evaluate(self, part: toolkit.Part) -> lf.Array:
        """The part's value (M, ...), or (1, ...) if it is constant."""
        if isinstance(part.source, np.ndarray):
            return part.source[None]
        return part.evaluate(self.values, self.parameters)

    def column(
        self, part: toolkit.Part, remedy: str = "For a curve, use NonlinearRegression."
    ) -> lf.Array:
        """The finite value (M or 1, 1) of a part that must be a single number."""
        values = self.evaluate(part)
        if values.size != len(values):
            raise lf.InputError(
                f"{part.name} must be a single number, but its shape is {values.shape[1:]}. "
                + remedy
            )
        self.require(np.isfinite(values), f"{part.name} is not finite")
        return values.reshape(-1, 1)

    def with_limits(self, values: lf.Array, compute: Callable[["Nodes"], lf.Array]) -> lf.Array:
        """``values`` (M, n), with its limit in place of each NaN that is only an isolated 0/0."""
        # Each parameter moves by its own amount, so that equal ones part.
        direction = np.sqrt(np.arange(2.0, 2 + len(self.parameters)))
        for step in 1e-6, -1e-6, 1e-10, -1e-10:
            if not (rows := np.flatnonzero(np.isnan(values).any(axis=1))).size:
                break
            start = self.values[rows]
            move = step * direction * np.where(np.abs(start) > 1e-12, np.abs(start), 1)
            with contextlib.suppress(lf.InputError):
                moved = (Nodes(start + k * move, self.parameters) for k in (1, 2, 4))
                near, mid, far = map(compute, moved)
                # Toward a limit the changes shrink, or are rounding; toward a pole they grow.
                settles = np.abs(near - mid) <= 0.9 * np.abs(mid - far) + 1e-4 * np.abs(near)
                limits = np.where(settles & np.isfinite(near), 2 * near - mid, np.nan)
                values = values.copy()
                values[rows] = np.where(np.isnan(values[rows]), limits, values[rows])
        return values

    def require(self, valid: Any, fault: str, remedy: str = "") -> None:
        """Refuse the first node whose row of ``valid`` is not all true."""
        if not valid.all():
            raise self.refusal(np.argwhere(~valid)[0, 0], fault, remedy)

    def refusal(self, row: int, fault: str, remedy: str = "") -> lf.InputError:
        where = ", ".join(map("{}={:.10g}".format, self.parameters, self.values[row]))
        return lf.InputError(
            f"{fault}{where and f' at the node {where}'}. "
            + (remedy or "Correct the model, or leave such values out of the set.")
        )


NO_NODE = Nodes(np.empty((1, 0)), ())
"""Where to evaluate what has no parameters."""


@attrs.frozen(eq=False)
class PartsModel(lf.ParametricModel):
    """An attrs class whose parameters are those of its parts and functions."""

    @property
    def _terms(self) -> Sequence[Any]:
        """The parts and functions, in the order in which they name the parameters."""
        values = (getattr(self, field.name) for field in attrs.fields(type(self)) if field.init)
        return [value for value in values if hasattr(type(value), "bound")]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return toolkit.parameters_of(self._terms)

    def bound(self, names: Collection[str]) -> Self:
        if all(term.bound(names) is term for term in self._terms):
            return self

        def bind(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: bind(entry) for key, entry in value.items()}
            return value.bound(names) if hasattr(type(value), "bound") else value

        other = copy.copy(self)
        settle(other, **bind(attrs.asdict(self, recurse=False)))
        return other

    def _nodes(self, nodes: Any) -> Nodes:
        return Nodes.of(nodes, self._parameters_in(nodes))

    def _node(self, node: Any) -> Nodes:
        return Nodes.single(node, self._parameters_in(node))

    def _parameters_in(self, nodes: Any) -> tuple[str, ...]:
        """Values that come with names choose the defaulted arguments, as a set does."""
        return (self.bound(list(nodes.keys())) if hasattr(nodes, "keys") else self).parameters


def settle(model: Any, **fields: Any) -> None:
    """Set fields of a frozen model, as it is being built."""
    for name, value in fields.items():
        object.__setattr__(model, name, value)


def keep_apart(default: str, setting: str, *others: Any) -> None:
    """Refuse a name of the user's that is also the ``default`` name for ``setting``."""
    for other in others:
        if default in other.bound([default]).parameters:
            raise lf.InputError(
                f"{other.name} has a parameter {default!r}, which is also the default name for "
                f"{setting}. Give {setting} as a number, or under a name of its own, such as "
                f"{setting}={setting.split('_')[0]!r}."
            )


def scale_range(y: Any, unit: float = 1) -> tuple[float, float, str]:
    """A range for the standard deviation of the noise in ``y``, too wide to matter."""
    size = unit * (float(np.nanstd(y, axis=0).max()) or float(np.nanmax(np.abs(y))) or 1)
    return 1e-8 * size, 1e3 * size, "log"


def check_constants(
    *, numbers: Sequence[toolkit.Part] = (), scales: Sequence[toolkit.Part] = ()
) -> None:
    """Refuse, as a model is built, constants that are not single numbers or positive scales."""
    for parts, bound in ((numbers, None), (scales, 0)):
        for part in parts:
            if isinstance(part.source, np.ndarray):
                lf.checks.as_number(part.source.squeeze().tolist(), part.name, above=bound)


def slices(count: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def gather(pieces: Iterator[lf.Array], count: int) -> lf.Array:
    """Join answers for successive nodes, refusing early if the whole would be too large."""
    first = next(pieces)
    if len(first) == count:
        return first
    shape = count, *first.shape[1:]
    lf.checks.within_memory(shape, "The answer for all nodes", "Use fewer nodes, or ask for less.")
    whole = np.empty(shape)
    whole[: (filled := len(first))] = first
    for piece in pieces:
        whole[filled : filled + len(piece)] = piece
        filled += len(piece)
    return whole
