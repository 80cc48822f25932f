"""Read the numbers of a CSV file, with their row and column labels."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastfav import checks
from leastfav.checks import Array, Labels
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.problems import numerals
from leastfav.problems.files import located, read_text
from leastfav.problems.layout import SAMPLE, Layout, find_layout, folded

Column = str | int
_REENCODE = 'Save it as "CSV UTF-8", or set encoding, most often to "cp1252" or "utf-16".'


class Table(np.ndarray[Any, np.dtype[np.float64]]):
    """An array with labels under pandas' names. What is computed from it has none."""

    index: NDArray[Any] | None = None
    columns: NDArray[Any] | None = None

    @classmethod
    def of(cls, values: Array, index: Any, columns: Any) -> "Table":
        table = values.view(cls)
        table.index, table.columns = (
            None if labels is None else np.array(labels, dtype=object)
            for labels in (index, columns)
        )
        return table

    @property
    def labels(self) -> Labels:
        return Labels(
            *(None if x is None else tuple(x.tolist()) for x in (self.index, self.columns))
        )

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if scalar else np.asarray(array)

    def __copy__(self) -> "Table":
        return self.of(np.array(self), self.index, self.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.index, self.columns)


def read_csv(
    file: str | PathLike[str],
    columns: Column | Sequence[Column] | None = None,
    *,
    index: Column | Literal[False] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] = (),
    empty_rows: Literal["skip", "missing"] | None = None,
    skip: Sequence[int] | None = None,
    encoding: str = "utf-8",
) -> Table:
    """The file's numbers, as an array whose labels an estimator carries into its result.

    Settings that are left out are inferred. Where the file could be read in two ways, the error
    names the setting that decides.

    Args:
        file: The path.
        columns: A name or a position from 1, for a vector, or a list of them, for a matrix. By
            default all that hold numbers, but for ``index``.
        index: The column of row labels, or False. By default the first of text, or unnamed.
        header: Whether a row names the columns.
        separator: One character; " " stands for any run of spaces.
        decimal: "." or ",".
        missing: What marks a gap, besides an empty cell, NA, NaN and the like.
        empty_rows: Whether an empty row is skipped, or is a row of missing values.
        skip: Lines to leave out, counted from 1, or from the end if negative.
        encoding: Of the text.
    """
    with located(file):
        _check_settings(header, separator, decimal, empty_rows, encoding)
        wanted = _listed(columns, "columns", str | int, "names or positions")
        label = _listed(
            None if index is False else index, "index", str | int, "one name or position"
        )
        gaps = list(map(str, _listed(missing, "missing", str | int | float, "texts or numbers")))
        layout = find_layout(
            read_text(Path(file), encoding, _REENCODE),
            [folded(name) for name in wanted + label if isinstance(name, str)],
            separator=separator,
            decimal=decimal,
            header=header,
            skip=None if skip is None else _line_numbers(skip),
        )
        cells = _columns(layout)
        places = [_place(column, layout.header, cells) for column in wanted]
        texts = [_place(column, layout.header, cells) for column in label]
        texts += _label_columns(layout, cells, places) if index is not False else []
        places = places or sorted(cells.keys() - texts)
        if not places:
            raise InputError("It has no column of numbers. Check separator and index.")
        if layout.header and len(places) > 1 and not (wanted or texts or index is False):
            for place in places:
                _refuse_counter(layout.header[place], cells[place])
        # The names that were asked for keep their spelling, since parameters may share it.
        names = [
            name if isinstance(name, str) else layout.header[place] if layout.header else place + 1
            for name, place in zip(wanted or places, places, strict=True)
        ]
        chosen, used = [cells[place] for place in places], {*places, *texts}
        others = (column for place, column in cells.items() if place not in used)
        mark = decimal or numerals.decimal_mark(chosen, others, layout.lines, layout.separator)
        values = np.column_stack(
            [
                numerals.parse_column(column, layout.lines, repr(name), mark, gaps)
                for name, column in zip(names, chosen, strict=True)
            ]
        )
        rows = _labels(cells[texts[0]]) if texts else None
        if layout.empty and empty_rows is None and set(places) == set(cells):
            raise InputError(
                f"Line {layout.empty[0]} is empty, and could be a missing observation. Set "
                'empty_rows = "missing" if it is, or empty_rows = "skip" if not.'
            )
        if empty_rows == "missing":
            before = np.searchsorted(layout.lines, layout.empty)
            values = np.insert(values, before, np.nan, axis=0)
            rows = None if rows is None else list(np.insert(np.array(rows, object), before, ""))
        if (
            rows
            and layout.header
            and not wanted
            and names != rows
            and Counter(names) == Counter(rows)
        ):
            names, order = list(map(str, rows)), [names.index(str(row)) for row in rows]
            values = values.take(order, axis=1)
        vector = len(places) == 1 and not isinstance(columns, list | tuple)
        named = names if layout.header else None
        return Table.of(values[:, 0] if vector else values, rows, named)


def _check_settings(header: Any, separator: Any, decimal: Any, empty: Any, encoding: Any) -> None:
    if header is not None:
        checks.as_flag(header, "header")
    if separator is not None and not re.fullmatch('[^\n\r"\\d]', str(separator)):
        raise InputError(
            f'separator must be one character, as ";" and "\\t" are, not {separator!r}.'
        )
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", but it is {decimal!r}.')
    if empty not in (None, "skip", "missing"):
        raise unknown_name("value of empty_rows:", empty, ["skip", "missing"])
    checks.instance_of(encoding, "encoding", str, '"utf-8"')


def _listed(given: Any, name: str, kinds: Any, words: str) -> list[Any]:
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if any(isinstance(item, bool) or not isinstance(item, kinds) for item in items):
        raise InputError(f"{name} must be {words}, but it is {given!r}.")
    return items


def _line_numbers(skip: Any) -> list[int]:
    if not isinstance(skip, list | tuple) or 0 in skip:
        raise InputError(f"skip must list lines, counted from 1, as in [1, 2, -1], not {skip!r}.")
    return _listed(skip, "skip", int, "a list of line numbers")


def _columns(layout: Layout) -> dict[int, list[str]]:
    """The cells of each column that has a title or holds anything, by position."""
    titles = layout.header or [""] * min(map(len, layout.rows))
    columns = ([row[place] for row in layout.rows] for place in range(len(titles)))
    return {j: cells for j, cells in enumerate(columns) if titles[j] or any(map(str.strip, cells))}


def _place(column: Column, header: list[str] | None, cells: dict[int, list[str]]) -> int:
    if isinstance(column, int):
        if column - 1 not in cells:
            known = ", ".join(str(place + 1) for place in cells)
            raise InputError(f"It has no column {column}. Choose from: {known}; quote a name.")
        return column - 1
    if header is None:
        raise InputError(
            f"No line names the column {column!r}. Give its position from 1, or set separator."
        )
    places = [j for j, title in enumerate(header) if title == column] or [
        j for j, title in enumerate(header) if folded(title) == folded(column)
    ]
    if not places:
        raise unknown_name("column", column, filter(None, header))
    if len(places) > 1:
        positions = " and ".join(str(place + 1) for place in places)
        raise InputError(f"Columns {positions} are both {column!r}. Give the position instead.")
    return places[0]


def _label_columns(layout: Layout, cells: dict[int, list[str]], chosen: list[int]) -> list[int]:
    """The columns of text, and an unnamed first one."""
    first = min(cells, default=0)
    unnamed = layout.header is not None and layout.header[first] in ("", "Unnamed: 0")
    return [
        place
        for place, column in cells.items()
        if place not in chosen
        and ((unnamed and place == first) or numerals.is_text(column[:SAMPLE]))
    ]


def _refuse_counter(title: str, cells: Sequence[str]) -> None:
    """A column of years or of row numbers must not become data unnoticed."""
    if len(cells) > 2 and all(cell.strip().isdecimal() for cell in cells):
        steps = np.diff(np.array(cells, dtype=float))
        if steps[0] and (steps == steps[0]).all():
            raise InputError(
                f"The column {title!r} could be labels or data. Set index = {title!r} for labels, "
                "index = false for data, or name the columns to read."
            )


def _labels(cells: Sequence[str]) -> list[Hashable]:
    labels = [cell.strip() for cell in cells]
    if all(map(re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?").fullmatch, labels)):
        return [int(label.partition(".")[0]) for label in labels]
    return list(labels)
