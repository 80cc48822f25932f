"""The labels that go with a file's numbers, and the columns that date its rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from leastfav.checks import Array, Labels
from leastfav.problems.numerals import folded, is_text, number

_TIME = re.compile(
    r"(t|time ?(stamp)?|date ?(time)?|year|yr|quarter|month|week|day|period)( \W.*)?"
)
_DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d|\b(1[6-9]|2[01])\d\d(?![\d.,])|[A-Za-z]{3}-\d\d$")
_NUMERIC_DATE = re.compile(r"(1[5-9]|2[01])\d\d([01]\d([0-3]\d)?)?(\.0+)?")


class LabelledArray(np.ndarray[Any, np.dtype[np.float64]]):
    """An array with ``labels``, also under pandas' names. What is computed from it has none."""

    labels = Labels()
    index = property(lambda self: self.labels.index and np.array(self.labels.index, object))
    columns = property(lambda self: self.labels.columns and np.array(self.labels.columns, object))

    @classmethod
    def of(cls, values: Array, labels: Labels) -> Self:
        array = values.view(cls)
        array.labels = labels
        return array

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
    if all(map(re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?").fullmatch, labels)):
        return [int(label.partition(".")[0]) for label in labels]
    return labels


def times_of(title: str, cells: Sequence[str]) -> Sequence[Any] | None:
    """A column, as numbers if it can be, where its title or its cells show that it holds times."""
    cells = [cell.strip() for cell in cells if cell.strip()]
    if not (cells and (_TIME.fullmatch(folded(title)) or _are_dates(title, cells))):
        return None
    numbers = [number(cell.replace(",", "."), ".") for cell in cells]
    return cells if None in numbers else numbers


def default_index(
    titles: Sequence[str], spare: Mapping[int, Sequence[str]], texts: Sequence[int]
) -> int | None:
    """The first of ``texts``, unless a column of dates tells the rows apart and it does not."""
    first = as_labels(spare[texts[0]]) if texts else []
    if len(set(first)) == len(first) and first[:2] not in ([], [0, 1], [1, 2]):
        return texts[0]
    dated = (j for j, cells in spare.items() if _are_dates(titles[j], cells))
    return next(dated, texts[0] if texts else None)


def _are_dates(title: str, cells: Sequence[str]) -> bool:
    """Numbers such as 1970 and 20240131 need a title that says so, or a calendar's steps."""
    if not all(_NUMERIC_DATE.fullmatch(cell.strip()) for cell in cells):
        return is_text(cells) and all(_DATE.search(cell) for cell in cells if cell.strip())
    steps = np.abs(np.diff([*map(float, cells)]))
    regular = len(steps) > 1 and np.median(steps) in (0, 1, 3, 5, 7, 10, 100) and steps.any()
    return bool(regular or _TIME.fullmatch(folded(title)))
