"""The labels of data frames, series and results, and the one policy for pairing them.

Arguments that run along one axis are paired by name if they have the same labels, and by position
if they share none. Anything between is refused.
"""

import itertools
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Number
from typing import Any, TypeAlias, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from leastfav.inputs.errors import InputError

Names: TypeAlias = Sequence[Hashable] | None
Converter = TypeVar("Converter", bound=Callable[[Any], Any])

_BY_POSITION = "or pass plain arrays to pair them by position"


@attrs.frozen
class Labels:
    """The labels of a table's rows and columns. A vector has an ``index`` only."""

    index: Names = None
    columns: Names = None
    times: tuple[Sequence[Any], ...] = attrs.field(default=(), eq=False, repr=False)
    """Extracts, in the rows' order, from the columns of a file that say when each was observed."""

    def of_last_axis(self, ndim: int) -> Names:
        """Those of a vector's entries, or of a table's columns."""
        return self.index if ndim == 1 else self.columns


@attrs.frozen(eq=False)
class Labelled:
    """An array with labels. It goes wherever a data frame does."""

    values: NDArray[Any]
    labels: Labels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)


def labels_of(value: Any) -> Labels:
    """The labels of a result, or of an object of pandas, polars, Arrow, xarray and their like."""
    if isinstance(value, list | tuple):
        return Labels(None, labels_of(value[0]).index if value else None)
    if isinstance(own := getattr(value, "labels", None), Labels):
        return own
    if isinstance(value, np.ndarray):
        return Labels(None, value.dtype.names)
    if isinstance(value, Mapping):
        first = next(iter(value.values()), 0)
        return (
            Labels(labels_of(first).index, tuple(value)) if np.ndim(first) else Labels(tuple(value))
        )
    if is_from(value, "pandas", "Series", "DataFrame"):
        return _of_axes(value.axes)
    if is_from(value, "xarray", "DataArray"):
        return _of_axes([value.indexes.get(dim) for dim in value.dims[-2:]])
    return Labels(None, None if (frame := as_frame(value)) is None else tuple(frame.columns))


def is_from(value: Any, library: str, *classes: str) -> bool:
    """isinstance, without importing a library that the user has not."""
    module = sys.modules.get(library)
    return isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def as_frame(value: Any) -> Any:
    """``value`` as a narwhals frame, or None if it is no data frame."""
    if value is None or isinstance(value, Number | str | np.generic) or callable(value):
        return None
    if not (hasattr(value, "columns") and hasattr(value, "shape")):
        return None
    import narwhals

    frame = narwhals.from_native(value, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _of_axes(axes: Sequence[Any]) -> Labels:
    index, columns, *_ = *map(_index_labels, axes), None, None
    return Labels(index, columns)


def _index_labels(index: Any) -> Names:
    if is_from(index, "pandas", "RangeIndex"):
        return range(index.start, index.stop, index.step)
    return None if index is None else tuple(index.tolist())


@attrs.frozen(eq=False)
class Axis:
    """The labels, or None, that each named argument has along one axis that they all share.

    List every argument whose order matters, labelled or not: one that has no labels cannot say
    which of two orders it follows. Lengths are for the caller to check.

    >>> channels = Axis({"noise": "abc", "y": "bca"})
    >>> channels.labels, channels.arrange("y", np.array([2, 3, 1])).tolist()
    ('abc', [1, 2, 3])
    """

    arguments: Mapping[str, Names]
    _orders: dict[str, list[int]] = attrs.field(factory=dict, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        # One argument speaks for each set of labels, and the first of them sets the order.
        speakers: dict[str, Sequence[Hashable]] = {}
        for name, labels in self.arguments.items():
            if labels is None:
                continue
            for speaker, wanted in speakers.items():
                if (order := _match(name, labels, speaker, wanted)) is not None:
                    self._orders.update({name: order} if order else {})
                    break
            else:
                speakers[name] = labels
        silent = [name for name, labels in self.arguments.items() if labels is None]
        if self._orders and (others := [*silent, *list(speakers)[1:]]):
            raise InputError(
                f"The labels of {' and '.join(self._orders)} are those of another argument in "
                f"another order, and {others[0]} does not say which order it follows. Give "
                f"{', '.join(self.arguments)} the same labels, or put them in one order."
            )

    @property
    def labels(self) -> Names:
        """The labels in the shared order. Names win over the mere positions of a default index."""
        given = [labels for labels in self.arguments.values() if labels is not None]
        first = next((x for x in given if x != range(len(x))), given[0] if given else None)
        return given[0] if self._orders else first

    def joined(self, **arguments: Names) -> "Axis":
        """With further arguments, which follow the order that the earlier ones set."""
        return Axis({**self.arguments, **arguments})

    def arrange(self, name: str, array: NDArray[Any], *axes: int) -> NDArray[Any]:
        """The argument ``name`` in the shared order along ``axes``, by default its last."""
        for axis in (axes or (-1,)) if name in self._orders else ():
            array = array.take(self._orders[name], axis)
        return array


def _match(
    name: str, given: Sequence[Hashable], other: str, wanted: Sequence[Hashable]
) -> list[int] | None:
    """Where each wanted label is given: [] if in place, and None if the two share no label."""
    if len(given) != len(wanted) or given is wanted or given == wanted:
        return []
    if tuple(given) == tuple(wanted):
        return []
    place = {label: i for i, label in enumerate(given)}
    if len(place) == len(given) and place.keys() == set(wanted):
        return [place[label] for label in wanted]
    # As text, so that "Flow " and "flow", or "1990" and 1990, are not taken for strangers.
    ours, theirs = ([str(x).strip().casefold() for x in labels] for labels in (given, wanted))
    if ours == theirs:
        return []
    if place.keys().isdisjoint(wanted) and set(ours).isdisjoint(theirs):
        return None
    if strays := set(wanted).symmetric_difference(place):
        stray = next(label for label in itertools.chain(given, wanted) if label in strays)
        raise InputError(
            f"The labels of {name} and {other} overlap only in part: {stray!r} is in one and not "
            f"in the other. Give both the same labels, {_BY_POSITION}."
        )
    raise InputError(
        f"The labels of {name} and {other} repeat, and come in another order. Make them unique, "
        f"put them in one order, {_BY_POSITION}."
    )


def keeping_labels(converter: Converter) -> Converter:
    """Make an attrs converter file its argument's labels in ``labels``, an earlier dict field."""

    def convert(value: Any, owner: Any, field: Any) -> Any:
        owner.labels[field.name] = labels_of(value)
        return converter(value)

    return cast(Converter, attrs.Converter(convert, takes_self=True, takes_field=True))
