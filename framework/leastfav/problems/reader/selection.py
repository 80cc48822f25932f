"""Which columns are read, and which labels the rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from leastfav.inputs.errors import InputError, unknown_name
from leastfav.problems.reader.numerals import as_labels, folded, is_text
from leastfav.problems.reader.settings import ReaderSettings
from leastfav.problems.reader.times import are_dates

Cells = Mapping[int, Sequence[str]]


class Selection(NamedTuple):
    places: list[int]
    names: list[Any]
    """Those that were asked for keep their spelling, since parameters may share it."""
    label_place: int | None


def select(titles: Sequence[str], cells: Cells, told: ReaderSettings) -> Selection:
    """``cells`` has a sample of each column, by position."""
    places = [_place(column, titles, cells) for column in told.columns]
    index = None if told.index is None or told.index is False else _place(told.index, titles, cells)
    texts = [] if told.index is False else _text_columns(titles, cells, places)
    places = places or [place for place in cells if place not in (*texts, index)]
    if not places:
        raise InputError("It has no column of numbers. Check separator and index.")
    if told.index is None:
        index = _default_index(titles, {j: cells[j] for j in cells if j not in places}, texts)
        if len(places) > 1 and not (told.columns or texts):
            for place in places:
                _refuse_counter(titles[place], cells[place])
    asked = zip(told.columns or places, places, strict=True)
    names = [name if isinstance(name, str) else titles[j] or j + 1 for name, j in asked]
    return Selection(places, names, index)


def _place(column: str | int, titles: Sequence[str], cells: Cells) -> int:
    if isinstance(column, int):
        if column - 1 not in cells:
            known = ", ".join(str(place + 1) for place in cells)
            raise InputError(f"It has no column {column}. Choose from: {known}; quote a name.")
        return column - 1
    if not any(titles):
        raise InputError(f"No line names {column!r}. Give its position from 1, or set separator.")
    alike = [place for place in cells if folded(titles[place]) == folded(column)]
    if not (places := [place for place in alike if titles[place] == column] or alike):
        raise unknown_name("column", column, filter(None, titles))
    if len(places) > 1:
        positions = " and ".join(str(place + 1) for place in places)
        raise InputError(f"Columns {positions} are both {column!r}. Give the position instead.")
    return places[0]


def _text_columns(titles: Sequence[str], cells: Cells, chosen: Sequence[int]) -> list[int]:
    """The columns of text, and an unnamed first one."""
    first = min(cells, default=0)
    unnamed = first if any(titles) and titles[first] in ("", "Unnamed: 0") else None
    return [j for j in cells if j not in chosen and (j == unnamed or is_text(cells[j]))]


def _default_index(titles: Sequence[str], spare: Cells, texts: Sequence[int]) -> int | None:
    """The first of ``texts`` if it names each row. Otherwise dates are better labels."""
    labels = as_labels(spare[texts[0]]) if texts else []
    are_row_numbers = labels[:2] in ([0, 1], [1, 2])
    if labels and len(set(labels)) == len(labels) and not are_row_numbers:
        return texts[0]
    dated = (place for place, cells in spare.items() if are_dates(titles[place], cells))
    return next(dated, texts[0] if len(set(labels)) > 1 else None)


def _refuse_counter(title: str, cells: Sequence[str]) -> None:
    """A column of years or of row numbers must not become data unnoticed."""
    labels = as_labels(cells[:100])
    if title and len(labels) > 2 and all(isinstance(label, int) for label in labels):
        steps = np.diff(labels)
        if steps[0] and (steps == steps[0]).all():
            raise InputError(
                f"The column {title!r} could be labels or data. Set index = {title!r} for labels, "
                "index = false for data, or name the columns to read."
            )
