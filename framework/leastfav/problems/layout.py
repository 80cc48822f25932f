"""Find the table in a text file: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from leastfav.inputs.errors import InputError
from leastfav.problems.numerals import is_missing, is_number

SAMPLE = 200  # how many lines decide the layout
_FIGURE = re.compile(r"\W*\d(?!.*[^\W\d]{3})")  # a number, a date, or a mistyped one
_ORNAMENT = re.compile(r"\s*(\(\D.*\)|\[\D.*\]|[-=_:+]{3,})?\s*")  # a unit or a rule
_TOTAL = re.compile(
    r"\W*(grand )?(totals?|sum|summe|gesamt|mean|average|count|source|notes?)\b", re.IGNORECASE
)


class Layout(NamedTuple):
    header: list[str] | None
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row ends."""
    empty: list[int]
    """The lines between rows that could be rows of missing values."""
    separator: str


def folded(name: str) -> str:
    """A column's name, without the differences that saving it again can make."""
    return " ".join(re.sub(r"[\s_-]", " ", name).strip("#\"' \ufeff").casefold().split())


def find_layout(
    text: str,
    names: Collection[str],
    *,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: Collection[int] | None,
) -> Layout:
    """``names`` are folded names that the header must hold. Settings that are None are inferred."""
    lines = text.rstrip("\n").split("\n")
    for line in skip or ():
        if abs(line) <= len(lines):
            lines[line - (line > 0)] = "#"
    if declared := re.fullmatch(r'"?sep=(.)\W*', lines[0], re.IGNORECASE):
        separator, lines[0] = separator or declared[1], "#"
    separator = separator or _separator(lines, names, decimal)
    rows, numbers, gaps = _split(lines, separator, names)
    if not rows:
        raise InputError("It holds no data.")

    top, start = _top(rows[:SAMPLE], numbers, names, header)
    titles, header_line = (None, None) if top is None else (rows[top], numbers[top])
    while start < len(rows) and _is_ornament(rows[start]):
        start += 1
    body = [i for i in range(start, len(rows)) if rows[i] != titles or header]
    rows, numbers = [rows[i] for i in body], [numbers[i] for i in body]
    width = _usual_width(rows[:SAMPLE])
    while rows and _is_footnote(rows[-1], width, set_apart=numbers[-1] - 1 in gaps):
        del rows[-1], numbers[-1]
    if not rows:
        raise InputError("It has no rows of numbers. Check header and separator.")

    filled = max(map(_filled, rows[:SAMPLE]))
    if titles is not None:
        titles = [
            title.strip().removeprefix("# ") for title in titles[: max(filled, _filled(titles))]
        ]
        if separator != "," and titles[0] and _filled(rows[0]) == len(titles) + 1:
            titles.insert(0, "")  # R gives the column of row names no title
    width = len(titles) if titles else min(width, filled)
    _require_rectangle(rows, numbers, width, separator)
    if skip is None:
        _refuse_doubtful_ends(rows, numbers)
    inside = range(header_line or numbers[0], numbers[-1])
    empty = [line for line, cells in gaps.items() if cells >= width and line in inside]
    double_spaced = len(rows) > 2 and all(line + 1 in gaps for line in numbers[:-1])
    return Layout(titles, rows, numbers, [] if double_spaced else empty, separator)


def _separator(lines: Sequence[str], names: Collection[str], decimal: str | None) -> str:
    """The first candidate that splits most lines with digits. A file of one column gets NUL."""
    sample = [line.strip(" ") for line in lines[:SAMPLE] if line.strip() and not _is_comment(line)]
    data = [line for line in sample if re.search(r"(?<![^\W\d])\d", line)]
    for candidate in "\t;|, ".replace(decimal or "\0", ""):
        if not any(candidate in line for line in data):
            continue
        widths = {line: len(next(_reader([line], candidate))) for line in sample}
        if 2 * sum(widths[line] > 1 for line in data) <= len(data):
            continue
        whole = list(filter(is_number, data))
        if 2 * len(whole) <= len(data):
            return candidate
        # Most lines are one number each, if the comma or the space is read as a part of it.
        above = sample[: sample.index(whole[0])]
        if len({widths[line] for line in whole}) > 1 or any(folded(a) in names for a in above):
            break
        if not above or widths[above[-1]] > 1:
            return candidate
        raise InputError(
            f"{whole[0]!r} could be one number or several, since {above[-1]!r} above it is one "
            f"name. Set separator = {candidate!r} for several, or name the column for one."
        )
    return "\0"


def _reader(lines: Sequence[str], separator: str) -> Any:
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #DIV/0! is none, and nor is a column called #."""
    return line.startswith(("#", "`")) and not re.match(r"#(N/?A|[A-Z/0]+[!?]|[,;\t]\w)", line)


def _split(
    lines: list[str], separator: str, names: Collection[str]
) -> tuple[list[list[str]], list[int], dict[int, int]]:
    """The rows that hold anything, their lines, and the number of cells on each empty line."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows: list[list[str]] = []
    numbers, gaps = [], {}
    reader = _reader(lines, separator)
    try:
        for row in reader:
            line = lines[reader.line_num - 1]
            if _is_comment(line):
                row = row[row[0] == "#" :]
                if rows or not names or not _holds(row, names):  # numpy comments its header
                    continue
            if any(map(str.strip, row)) or line == '""':
                rows.append(row)
                numbers.append(reader.line_num)
            else:
                gaps[reader.line_num] = 0 if line.isspace() and len(row) < 2 else max(len(row), 1)
        if rows and rows[-1][-1].endswith("\n"):
            raise csv.Error("the file ends inside a quote")
    except csv.Error as error:
        raise InputError(f"At line {reader.line_num}, {error}. Close the open quote.") from None
    return rows, numbers, gaps


def _is_ornament(row: Sequence[str]) -> bool:
    """Whether it is a rule or a row of units, in which a dash stands for no unit."""
    marks = [cell for cell in row if not is_missing(cell)]
    return bool(marks) and all(map(_ORNAMENT.fullmatch, marks))


def _holds(row: Sequence[str], names: Collection[str]) -> bool:
    return set(names) <= set(map(folded, row))


def _filled(row: Sequence[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((count for count in range(len(row), 1, -1) if row[count - 1].strip()), 1)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in reversed(rows) if any(map(_FIGURE.match, row)))
    return widths.most_common(1)[0][0] if widths else 1


def _top(
    rows: Sequence[list[str]], lines: Sequence[int], names: Collection[str], header: bool | None
) -> tuple[int | None, int]:
    """Which row is the header, if any, and which is the first after it and after any titles."""
    width = _usual_width(rows)
    if names and header is not False:
        named = [i for i, row in enumerate(rows) if _holds(row, names)]
        if named:
            top = max(named, key=lambda i: _filled(rows[i]))
            return top, top + 1
    full = [i for i, row in enumerate(rows) if len(row) >= width]
    figures = [
        j for j in range(width) if any(_FIGURE.match(rows[i][j]) for i in full[len(full) // 2 :])
    ]

    def is_data(row: Sequence[str]) -> bool:
        return not _is_ornament(row) and any(
            _FIGURE.match(row[j]) or (row[j] and is_missing(row[j])) for j in figures
        )

    start = next((i for i in full if is_data(rows[i])), len(rows))
    for top in reversed(range(start if header is not False else 0)):
        # A header may leave its first column unnamed. A title fills one cell, and that the first.
        titles = list(filter(str.strip, rows[top]))
        lone = width > 1 and titles == rows[top][:1]
        if len(titles) >= max(len(figures) - 1, 1) and not (lone or _is_ornament(rows[top])):
            return top, top + 1
    if start < len(rows) and (header or (header is None and _counts(rows[start:]))):
        if header or not rows[start][0].strip():
            return start, start + 1
        raise InputError(
            f"Line {lines[start]} could be data, or numbers that name the columns. "
            "Set header = false for data, or header = true for names."
        )
    return None, start


def _counts(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row could be a header of years, or of positions as pandas writes them."""
    cells = [cell.strip() for cell in rows[0][not is_number(rows[0][0]) :]]
    if len(rows) < 2 or not cells or not all(cell.isdecimal() for cell in cells):
        return False
    first = int(cells[0])
    if list(map(int, cells)) != list(range(first, first + len(cells))):
        return False
    fractions = any("." in cell for cell in rows[1])
    return (first == 0 and (fractions or not rows[0][0])) or (first > 1800 and len(cells) > 1)


def _is_footnote(row: Sequence[str], width: int, *, set_apart: bool) -> bool:
    words = re.search(r"[^\W\d]{3}", row[0]) and not is_missing(row[0])
    return bool(words) and not any(map(is_number, row)) and (set_apart or len(row) < width)


def _require_rectangle(
    rows: Sequence[Sequence[str]], lines: Sequence[int], width: int, separator: str
) -> None:
    for row, line in zip(rows, lines, strict=True):
        if len(row) != width and (len(row) < width or _filled(row) > width):
            raise InputError(
                f"Line {line} has {len(row)} cells where the table has {width}, when split at "
                f"{separator!r}. Correct it, leave it out with skip = [{line}], or set separator. "
                "A cell that holds the separator needs quotes."
            )


def _refuse_doubtful_ends(rows: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
    if {cell.strip() for cell in rows[0]} - {""} == {"-"}:
        line, skip, what = lines[0], lines[0], "units or missing values"
    elif len(rows) > 2 and any(map(_TOTAL.match, rows[-1])):
        line, skip, what = lines[-1], -1, "a summary or data"
    else:
        return
    raise InputError(
        f"Line {line} could hold {what}. Set skip = [{skip}] to leave it out, or skip = [] to "
        "read it."
    )
