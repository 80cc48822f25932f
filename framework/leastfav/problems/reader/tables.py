"""Read the numbers of a CSV file, with their row and column labels."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from leastfav.checks import Array, Labels
from leastfav.inputs.errors import InputError
from leastfav.problems.files import located, read_text
from leastfav.problems.reader import bulk, numerals
from leastfav.problems.reader.arrays import LabelledArray
from leastfav.problems.reader.layout import Layout, find_layout
from leastfav.problems.reader.rows import ends
from leastfav.problems.reader.selection import Cells, Selection, select
from leastfav.problems.reader.settings import ReaderSettings
from leastfav.problems.reader.times import times_among
from leastfav.registry.discovery import check_keys

_REENCODE = 'Save it as "CSV UTF-8", or set encoding, most often to "cp1252" or "utf-16".'


def read_csv(file: str | PathLike[str], columns: Any = None, **settings: Any) -> LabelledArray:
    """The file's numbers, as an array whose labels an estimator carries into its result.

    ``columns`` is a name or a position from 1 for a vector, or a list for a matrix. The other
    settings are those of a problem file's [data]. Any that is left out is inferred, and where the
    file could be read in two ways, the error names the one that decides.
    """
    with located(file):
        check_keys(ReaderSettings, "a CSV file", settings)
        if type(skip := settings.get("skip")) is int and skip >= 0:
            settings["skip"] = [f"1-{skip}"]
        elif skip == []:  # no line is to be left out, so none is a total
            settings.setdefault("totals", False)
        told = ReaderSettings(columns=() if columns is None else columns, **settings)
        text = read_text(Path(file), told.encoding or "utf-8", _REENCODE)
        as_matrix = isinstance(columns, list | tuple)
        for both_ends, middle in bulk.cuts(text, told):
            with suppress(ValueError, TypeError):  # reading it whole then finds the line at fault
                return _table(find_layout(both_ends, told), as_matrix, middle)
        return _table(find_layout(text, told), as_matrix)


def _table(layout: Layout, as_matrix: bool, middle: bulk.Middle | None = None) -> LabelledArray:
    told, titles, cells = layout.told, layout.titles, layout.columns()
    sample = {place: ends(column) for place, column in cells.items()}
    places, names, index = chosen = select(titles, sample, told)
    if layout.empty and told.empty_rows is None and len(places) == len(cells):
        raise InputError(
            f"Line {layout.empty[0]} is empty, and could be a missing observation. Set "
            'empty_rows = "missing" if it is, or empty_rows = "skip" if not.'
        )
    gaps = numerals.MISSING | set(map(str, told.missing))
    values, decimal = _numbers(layout, cells, chosen, gaps)
    row_labels = [] if index is None else numerals.as_labels(cells[index])
    cut = 0
    if middle:
        lines = [row.line for row in layout.rows]
        cut = lines.index(middle.after + 1, lines.index(middle.after))  # the table must span it
        types = _arrow_types(layout, cells, chosen, row_labels)
        block, middle_labels = middle.read(layout.separator, types, decimal, gaps)
        values = np.concatenate([values[:cut], block, values[cut:]])
    for code in gaps - numerals.MISSING:
        values[values == numerals.number(code, ".", np.inf)] = np.nan
    layout.refuse_totals(values)
    unread = sorted(sample.keys() - set(places))

    def labels() -> Labels:
        times = times_among((titles[j], sample[j]) for j in unread)
        rows = (*row_labels[:cut], *(middle_labels() if middle else ()), *row_labels[cut:])
        return Labels(rows or None, tuple(names) if any(titles) else None, times)

    array = LabelledArray.of(values if as_matrix or len(places) > 1 else values[:, 0], labels)
    array.titles = {titles[j]: j in unread and numerals.is_text(sample[j]) for j in sample}
    return array if told.columns else array.in_order_of_rows()


def _numbers(
    layout: Layout, cells: Cells, chosen: Selection, gaps: set[str]
) -> tuple[Array, str | None]:
    """The chosen columns as floats, and their decimal mark."""
    places, names, index = chosen
    lines = [row.line for row in layout.rows]
    columns = [cells[place] for place in [*places, *cells.keys() - {*places, index}]]
    mark = layout.told.decimal or numerals.decimal_mark(
        columns, len(places), lines, layout.separator
    )
    values = np.column_stack([numerals.parse(cells[j], mark or ".", gaps) for j in places])
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        cell = cells[places[column]][row].strip()
        if numerals.kind_of(cell) is numerals.Kind.NUMBER:
            cause = "Its decimal mark differs from the others'"
        else:
            cause = f"If it marks a gap, set missing = {[cell]}"
        raise InputError(
            f"On line {lines[row]}, {cell!r} in column {names[column]!r} is not a finite number. "
            f"{cause}. {layout.advice(layout.rows[row])}"
        )
    return values, mark


def _arrow_types(
    layout: Layout, cells: Cells, chosen: Selection, labels: list[Any]
) -> dict[int, str | None]:
    """What each cell of a row in the middle must hold. A column that is empty must stay so."""
    types: dict[int, str | None] = dict.fromkeys(chosen.places, "double")
    if chosen.label_place is not None:
        types[chosen.label_place] = "int64" if int in map(type, labels) else "string"
    for place in range(len(layout.rows[-1].cells)):
        types.setdefault(place, None if place in cells else "null")
    return types
