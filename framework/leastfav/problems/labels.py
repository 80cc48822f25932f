"""The labels that go with a file's numbers, and the columns that date its rows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from leastfav.checks import Array, Labels
from leastfav.problems.numerals import folded, is_text, number

_UNITS = ("date", "datetime", "timestamp", "year", "quarter", "month", "week", "day", "time", "t")
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d|\b(1[6-9]|2[01])\d\d(?![\d.,])|[A-Za-z]{3}-\d\d$")
_NUMERIC_DATE = re.compile(r"(1[5-9]|2[01])\d\d([01]\d([0-3]\d)?)?(\.0+)?")


class LabelledArray(np.ndarray[Any, np.dtype[np.float64]]):
    """An array with ``labels``, also under pandas' names. What is computed from it has none."""

    titles: Mapping[str, bool] = MappingProxyType({})
    """Those of all the file's columns, and whether each holds text."""
    _labels: Callable[[], Labels] = Labels
    index = property(lambda self: self.labels.index and np.array(self.labels.index, object))
    columns = property(lambda self: self.labels.columns and np.array(self.labels.columns, object))

    @classmethod
    def of(cls, values: Array, labels: Labels | Callable[[], Labels]) -> Self:
        """A function is called on first use, since labels cost more than their numbers."""
        array = values.view(cls)
        array._labels = labels if callable(labels) else lambda: labels
        return array

    @cached_property
    def labels(self) -> Labels:
        return self._labels()

    def in_order_of_rows(self) -> Self:
        """A matrix with the same labels on both sides gets its columns in the rows' order."""
        if self.shape[1:] == self.shape[:1] and self.labels.index and self.labels.columns:
            rows, columns = self.labels.index, [folded(str(x)) for x in self.labels.columns]
            if sorted(wanted := [folded(str(row)) for row in rows]) == sorted(set(columns)):
                values = np.asarray(self)[:, list(map(columns.index, wanted))]
                return self.of(values, Labels(rows, tuple(map(str, rows))))
        return self

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if scalar else np.asarray(array)

    def __copy__(self) -> Self:
        return self.of(np.array(self), self.labels)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.labels)


def as_labels(cells: Sequence[str]) -> list[Any]:
    """Whole numbers if they all are, and otherwise text."""
    labels = [cell.strip() for cell in cells]
    if all(map(re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?|").fullmatch, labels)):
        return [label and int(label.partition(".")[0]) for label in labels]
    return labels


def time_unit(title: str) -> str:
    """The unit of time that a title such as "Time (s)" names, if it does."""
    word = re.sub(r"\s*[(\[].*|\s", "", folded(title))
    return word if word in _UNITS else ""


def counts(cells: Sequence[str]) -> bool:
    """Whether a column goes in even whole steps, as years and row numbers do."""
    labels = as_labels(cells[:100])
    steps = set(np.diff(labels)) if len(labels) > 2 and str not in map(type, labels) else set()
    return len(steps) == 1 and 0 not in steps


def labels_from(
    rows: tuple[list[Any], Any, list[Any]],
    names: Sequence[Any],
    titles: Sequence[str],
    spare: Mapping[int, Sequence[str]],
) -> Labels:
    """``rows`` has the first labels, any that Arrow read, and the last."""
    first, middle, last = rows
    middle = middle.to_pylist() if middle else []
    middle = map(str.strip, middle) if middle and isinstance(middle[0], str) else middle
    columns = tuple(names) if any(titles) else None
    times = times_among((titles[j], cells) for j, cells in spare.items())
    return Labels((*first, *middle, *last) or None, columns, times)


def times_among(columns: Iterable[tuple[str, Sequence[str]]]) -> tuple[Sequence[Any], ...]:
    """The columns of times, from the coarsest to the first that changes at most steps.

    A finer one, such as the hour of a daily reading, says nothing about the order.
    """
    ranked = []
    for title, column in columns:
        cells, unit = [cell.strip() for cell in column if cell.strip()], time_unit(title)
        if cells and ((dated := _are_dates(title, cells)) or unit):
            numbers = [number(cell.replace(",", "."), ".") for cell in cells]
            ranked.append(
                (-1 if dated else _UNITS.index(unit), cells if None in numbers else numbers)
            )
    times: list[Sequence[Any]] = []
    for _, values in sorted(ranked, key=lambda pair: pair[0]):
        times.append(values)
        if 2 * sum(now != then for now, then in pairwise(values)) >= len(values):
            break
    return tuple(times)


def default_index(
    titles: Sequence[str], spare: Mapping[int, Sequence[str]], texts: Sequence[int]
) -> int | None:
    """The first of ``texts``, unless a column of dates tells the rows apart and it does not."""
    first = as_labels(spare[texts[0]]) if texts else []
    if len(set(first)) == len(first) and first[:2] not in ([], [0, 1], [1, 2]):
        return texts[0]
    dated = (j for j, cells in spare.items() if _are_dates(titles[j], cells))
    return next(dated, texts[0] if len(set(first)) > 1 else None)


def _are_dates(title: str, cells: Sequence[str]) -> bool:
    """Numbers such as 1970 and 20240131 need a title that says so, or a calendar's steps."""
    if not all(_NUMERIC_DATE.fullmatch(cell.strip()) for cell in cells):
        return is_text(cells) and all(_DATE.search(cell) for cell in cells if cell.strip())
    steps = np.abs(np.diff([*map(float, cells)]))
    regular = len(steps) > 1 and np.median(steps) in (0, 1, 3, 5, 7, 10, 100) and steps.any()
    return bool(regular or time_unit(title))
