"""Read the numbers of a CSV file, with their row and column labels."""

import re
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.problems.files import SIGNS, ends, located, read_text, without_lines
from leastfav.problems.labels import LabelledArray, as_labels, counts, default_index, labels_from
from leastfav.problems.layout import Layout, Settings
from leastfav.problems.numerals import MISSING, decimal_mark, folded, is_text, kinds, number, parse
from leastfav.registry.discovery import check_keys

_REENCODE = 'Save it as "CSV UTF-8", or set encoding, most often to "cp1252" or "utf-16".'
_BLANK = re.compile(r"\n[\s,;|]*\n")
_HEAD = re.compile(r"(.*\n){4}(?s:.{1500}).*\n")


def read_csv(file: str | PathLike[str], columns: Any = None, **settings: Any) -> LabelledArray:
    """The file's numbers, as an array whose labels an estimator carries into its result.

    ``columns`` is a name or a position from 1 for a vector, or a list for a matrix. The other
    settings are those of a problem file's [data]. Any that is left out is inferred, and where the
    file could be read in two ways, the error names the one that decides.
    """
    with located(file):
        check_keys(Settings, "a CSV file", settings)
        if type(skip := settings.get("skip")) is int and skip >= 0:
            settings["skip"] = [f"1-{skip}"]
        settings.setdefault("totals", False if skip == [] else None)
        told = Settings(columns=() if columns is None else columns, **settings)
        text = without_lines(read_text(Path(file), told.encoding or "utf-8", _REENCODE), told.skip)
        # The ends of a large file show its layout, and Arrow reads the middle if that is regular.
        head, stop = _HEAD.match(text), text.rfind("\n", 0, -500) + 1
        for start in (head.end(), text.find("\n", 20_000) + 1) if head else ():
            if 0 < start < stop - 50_000:
                with suppress(ValueError):
                    layout = Layout(text[:start] + text[stop:], told)
                    return _table(layout, columns, text[start:stop], text.count("\n", 0, start))
        return _table(Layout(text, told), columns)


def _table(layout: Layout, columns: Any, middle: str = "", after: int = 0) -> LabelledArray:
    """The table, with the rows of ``middle`` put in ``after`` that line."""
    told, cells, lines = layout.told, layout.cells, [row.line for row in layout.rows]
    places, names, index = _choose(layout, told)
    ordered = [cells[j] for j in [*places, *cells.keys() - {*places, index}]]
    mark = told.decimal or decimal_mark(ordered, len(places), lines, layout.separator)
    gaps = MISSING | {*map(str, told.missing)}
    values = np.column_stack([parse(cells[j], mark or ".", gaps) for j in places])
    for i, j in np.argwhere(np.isinf(values))[:1]:
        cell = cells[places[j]][i].strip()
        gap = f"Set missing = {[cell]} if it marks a gap"
        cause = "Its decimal mark differs" if kinds([cell]) == "n" else gap
        raise InputError(
            f"On line {lines[i]}, {cell!r} in column {names[j]!r} is not a finite number. "
            f"{cause}. {layout.advice(layout.rows[i])}"
        )
    rows, cut, more = [] if index is None else as_labels(cells[index]), 0, None
    if layout.empty and not told.empty_rows and len(places) == len(cells):
        raise InputError(
            f"Line {layout.empty[0]} is empty, and could be a missing observation. Set "
            'empty_rows = "missing" if it is, or empty_rows = "skip" if not.'
        )
    if middle:
        cut = lines.index(after + 1, lines.index(after))
        label = {} if index is None else {index: "int64" if int in map(type, rows) else "string"}
        block, more = _with_arrow(middle, layout, places, label, mark, gaps)
        values = np.concatenate([values[:cut], block, values[cut:]])
    for code in gaps - MISSING:
        values[values == number(code, ".", np.inf)] = np.nan
    layout.refuse_totals(values)
    spare = {j: ends(cells[j]) for j in cells.keys() - set(places)}
    labels = partial(labels_from, (rows[:cut], more, rows[cut:]), names, layout.titles, spare)
    vector = len(places) == 1 and not isinstance(columns, list | tuple)
    array = LabelledArray.of(values[:, 0] if vector else values, labels)
    array.titles = {layout.titles[j]: j in spare and is_text(spare[j]) for j in cells}
    return array if told.columns else array.in_order_of_rows()


def _choose(layout: Layout, told: Settings) -> tuple[list[int], list[Any], int | None]:
    """The places and names of the columns to read, and the place of the rows' labels."""
    titles, places = layout.titles, [_place(column, layout) for column in told.columns]
    spare = {j: ends(cells) for j, cells in layout.cells.items() if j not in places}
    unnamed = [j for j in [*layout.cells][:1] if any(titles) and titles[j] in ("", "Unnamed: 0")]
    texts = [j for j in spare if told.index is not False and (j in unnamed or is_text(spare[j]))]
    index = None if told.index is None or told.index is False else _place(told.index, layout)
    if not (places := places or [j for j in spare if j not in (*texts, index)]):
        raise InputError("It has no column of numbers. Check separator and index.")
    if told.index is None:
        index = default_index(titles, {j: spare[j] for j in spare if j not in places}, texts)
        counters = (titles[j] for j in places if titles[j] and counts(spare[j]))
        if not (told.columns or texts) and len(places) > 1 and (title := next(counters, "")):
            raise InputError(
                f"The column {title!r} could be labels or data. Set index = {title!r} for labels, "
                "index = false for data, or name the columns to read."
            )
    asked = zip(told.columns or places, places, strict=True)  # these keep their spelling
    return places, [x if isinstance(x, str) else titles[j] or j + 1 for x, j in asked], index


def _place(column: str | int, layout: Layout) -> int:
    if isinstance(column, int) and column - 1 not in layout.cells:
        raise InputError(f"It has no column {column}, only 1 to {layout.width}. Quote a name.")
    if isinstance(column, int):
        return column - 1
    if not layout.has_header:
        raise InputError(f"No line names {column!r}. Give its position from 1, or set separator.")
    places = [j for j in layout.cells if folded(layout.titles[j]) == folded(column)]
    if not (places := [j for j in places if layout.titles[j] == column] or places):
        raise unknown_name("column", column, filter(None, layout.titles))
    if len(places) > 1:
        raise InputError(f"Columns {places[0] + 1} and {places[1] + 1} are {column!r}. Give one.")
    return places[0]


def _with_arrow(
    text: str, layout: Layout, places: list[int], label: dict[int, Any], mark: Any, gaps: set[str]
) -> tuple[Array, Any]:
    """The numbers and labels of plain rows like those of ``layout``. Others are a ValueError."""
    from pyarrow import csv, py_buffer

    data, count = np.frombuffer(text.encode(), np.uint8), len(layout.rows[-1].cells)
    if (separator := layout.separator) == " ":
        data = data[(data != 32) | (np.roll(data, 1) > 32)]
    types = {f"f{j}": "null" for j in range(count) if j not in layout.cells}
    types |= {f"f{j}": kind for j, kind in (dict.fromkeys(places, "double") | label).items()}
    options = csv.ConvertOptions(column_types=types, include_columns=[*types], check_utf8=False)
    options.null_values = [*(gaps - {""} if separator == " " else gaps)]
    options.decimal_point, options.strings_can_be_null = mark or "\1", True
    table = csv.read_csv(
        py_buffer(data),
        csv.ReadOptions(column_names=[f"f{j}" for j in range(count)]),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        options,
    )
    batches = table.select([f"f{j}" for j in places]).to_batches()
    values = np.concatenate([batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches])
    rows = table[f"f{min(label)}"] if label else None
    odd = text[0] in SIGNS or "\0" in text or any(x in text and f"\n{x}" in text for x in SIGNS)
    gone = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1)
    blank = rows.null_count if rows else gone.any() and _BLANK.search(f"\n{text}")
    if odd or blank or np.isinf(values).any() or ('"' in text and len(values) != text.count("\n")):
        raise ValueError("Not every line is a plain row.")
    return values, rows
