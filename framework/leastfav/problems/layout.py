"""Find the table among a file's rows. One that could be data is never passed over unasked."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

from leastfav import checks
from leastfav.inputs.errors import InputError
from leastfav.problems.files import SIGNS, Row, ends, find_separator, lines_of, split
from leastfav.problems.numerals import folded, kinds, number

_LINES = r"-?[1-9]\d{0,8}|[1-9]\d{0,8}-\d{1,9}"
_NOTE = re.compile(r"(?i)\W*((sources?|notes?|generated|exported|end of)\W+\w|\d+ rows)|[*†©].+ ")
_TOTAL = re.compile(r"(?i)(.* )?(sub)?totals?\W*$|gesamt$")
_SUMMARY = re.compile(r"(?i)\W*(total |sum(me)?|mean|av(era)?ge?|median|count|(min|max|sd)$)\b")


def _setting(kind: Any, wanted: str, pattern: str = "(?s).*", *, many: bool = False) -> Any:
    def check(value: Any, name: str) -> Any:
        items = list(value) if many and isinstance(value, list | tuple) else [value]
        if not all(isinstance(x, kind) and re.fullmatch(pattern, str(x)) for x in items):
            raise InputError(f"{name} must be {wanted}, but it is {value!r}.")
        return items if many else value

    return attrs.field(default=() if many else None, **checks.checked(check, optional=not many))


@attrs.frozen(kw_only=True)
class Settings:
    """What a user may say about a CSV file. The manual's page on problem files explains each."""

    columns: Sequence[Any] = _setting(str | int, "names or positions", many=True)
    index: str | int | None = _setting(str | int, "one name or position, or false")
    header: bool | None = _setting(bool, "true or false")
    separator: str | None = _setting(str, 'one character, as ";" and "\\t" are', r'[^\n\r"\d]')
    decimal: str | None = _setting(str, '"." or ","', "[.,]")
    comments: bool | None = _setting(bool, "true or false")
    totals: bool | None = _setting(bool, "false, or be left out", "False")
    missing: Sequence[Any] = _setting(str | int | float, "texts or numbers", many=True)
    empty_rows: str | None = _setting(str, '"skip" or "missing"', "skip|missing")
    skip: Sequence[Any] = _setting(str | int, '60, or as in [2, "4-9", -1]', _LINES, many=True)
    encoding: str | None = _setting(str, 'a name such as "cp1252"')


class Layout:
    """The table in a text: its ``rows``, and the ``titles`` and ``cells`` of its columns.

    Each row is judged by its `kinds` of cells, beside the ``usual`` kind of each column.
    """

    def __init__(self, text: str, told: Settings) -> None:
        lines, self.told = lines_of(text), told
        names = {folded(name) for name in [*told.columns, told.index] if isinstance(name, str)}
        self.separator = told.separator or find_separator(lines, names, told.decimal)
        rows, self._end = [*split(lines, self.separator, told.comments is not False)], len(lines)
        gaps = {row.line: row.cells for row in rows if not "".join(row.cells).strip()}
        if not (rows := [row for row in rows if row.line not in gaps]):
            raise InputError("It holds no data.")
        searched = rows[:2000] if names and told.header is not False else ()
        named = (i for i, row in enumerate(searched) if names <= {*map(folded, row.cells)})
        top = min(named, key=lambda i: (bool(rows[i].mark), -len(rows[i].kinds)), default=None)
        rows = self._learn_kinds(rows, 0 if top is None else top + 1)
        start, self.has_header = self._find_start(rows) if top is None else (top, True)
        header = rows[start].cells if self.has_header else None
        self._check_comments(rows[start + 1 if header else 0 :])
        body = [row for row in rows[start + self.has_header :] if not row.mark]
        if len(body) > 2 and all(row.line + 1 in gaps for row in body[:-1]):
            gaps = {}  # the file is double-spaced
        self.rows = self._trimmed([row for row in body if row.cells != header or told.header], gaps)
        filled = max(len(row.kinds) for row in ends(self.rows))
        self.titles = self._titles(rows[start], filled) if header else [""] * filled
        full = (n for n, x in gaps.items() if len(x) >= len(self.titles) and (x[1:] or not x[0]))
        self.empty = [line for line in full if rows[start].line < line < self.rows[-1].line]
        blanks = [Row(n, [""] * len(self.titles), "") for n in self.empty]
        self.rows = sorted(self.rows + blanks) if told.empty_rows == "missing" else self.rows
        self.cells = self._columns()

    def _learn_kinds(self, rows: list[Row], start: int) -> list[Row]:
        """Find the usual kinds. Labels such as #2 then lose the mark of a comment."""
        figures = [row for row in ends(rows[start:]) if re.search("[nf]", row.kinds)]
        sample = (plain := [row for row in figures if not row.mark]) or figures
        votes: Counter[int] = Counter()
        for found in (kinds(row.cells) for row in reversed(sample)):
            votes[len(found)] += 100 * (1 + found.count("n")) // (1 + found.count("w"))
        regular = [kinds(x) for _, x, _ in sample if len(x) == votes.most_common(1)[0][0]]
        columns = ("".join(x).replace(" ", "") for x in zip(*regular, strict=True))
        self.usual = "".join(max(" nfw", key=x.count) for x in columns).rstrip() or "n"
        self.width, self.labelled = len(self.usual), self.usual[0] == "w"
        self._labels = {_pattern(row) for row in sample[1:] if self.usual[0] != "n"}
        if self.told.comments is not None or (plain and not self.labelled):
            return rows
        label = re.compile(r"[#%]\d" if plain else "[#%][^#%]")
        return [row._replace(mark="") if label.match(row.mark) else row for row in rows]

    def _fits(self, row: Row) -> bool:
        """Whether it has numbers, dates or gaps where the others do, or a label like theirs."""
        pairs = {x + usual for x, usual in zip(row.kinds, self.usual, strict=False) if x != " "}
        alike = {pair[1] for pair in pairs} & {*"nf"} and not pairs & {"wn", "wf", "fn", "rn", "rf"}
        in_size = len(row.kinds) <= self.width <= len(row.cells)
        return in_size and bool(alike or _pattern(row) in self._labels)

    def _could_name(self, row: Row) -> bool:
        """A header may leave its first column unnamed, and a title fills only the first cell."""
        found, is_comment = row.kinds, row.mark.endswith(tuple(SIGNS))
        longest = self.width + row.cells[0].endswith(":") if self.separator == " " else len(found)
        words = "n" not in found and "w" in found[self.labelled :] and not is_comment
        in_size = max(self.width - 1, min(self.width, 2)) <= len(found) <= longest
        return words and in_size and not self._fits(row)

    def _could_be_data(self, row: Row) -> bool:
        full = len(row.cells) == self.width and (len(row.kinds) > 1 or self.labelled)
        return full or ("n" in row.kinds and "w" not in row.kinds) or self._could_name(row)

    def _find_start(self, rows: Sequence[Row]) -> tuple[int, bool]:
        """The table's first row, after any titles, and whether it is a header."""
        first = next((i for i, row in enumerate(rows) if not row.mark and self._fits(row)), 0)
        above, given = [i for i in range(first) if not rows[i].mark], self.told.header
        headers = [i for i in range(first) if self._could_name(rows[i]) and given is not False]
        if (top := max(headers, key=lambda i: (not rows[i].mark, i), default=None)) is None:
            start = next((i for i in above if self._could_be_data(rows[i])), first)
            if given is not None or (start == first and not self._is_regular(rows[start:], False)):
                return start, bool(given)
            if start == first and not rows[start].cells[0].strip():
                return start, True
            remedy = f"header = false for data, header = true, or skip = {rows[start].line}"
            _doubt(rows[start], "data, names or a title", remedy)
        # Of two lines of words that touch, the lower may be data. If it is not, it is refused.
        for i in reversed([i for i in above if i < top and rows[i].kinds.strip("r- ")]):
            in_size = self.width <= len(rows[i].kinds) <= max(self.width, len(rows[top].cells))
            touch = rows[top].line - rows[i].line - (top - i) < rows[top + 1].line - rows[top].line
            if not (in_size and touch and i in headers):
                break
            top = i
        if any(re.fullmatch("[nf ]{2,}", rows[i].kinds) for i in above if i < top):
            _doubt(rows[top], "a second table's header", f"skip = {rows[top].line - 1} to read it")
        if given is None and self._is_regular(rows[first:], True):
            remedy = f"header = true, and skip = {rows[first].line - 1} too if it is the header"
            _doubt(rows[first], "data, or years that name the columns", remedy)
        return top, True

    def _is_regular(self, rows: Sequence[Row], has_header: bool) -> bool:
        """Whether the first row runs as years and doses do in a header, and the rest do not."""
        corner = not rows[0].cells[0].strip()
        places = [j for j, kind in enumerate(self.usual) if kind == "n" and j >= corner]
        cells = [row.cells[j] for row in rows[:9] if self._fits(row) for j in places]
        if not cells or _pattern(rows[0]) in self._labels:
            return False
        numbers = [number(cell.replace(",", "."), ".", np.nan) for cell in cells]
        table: Any = np.array(numbers, float).reshape(-1, count := len(places))
        whole, steps = (table % 1 == 0).all(1), np.sign(np.diff(table)).sum(1) / max(count - 1, 1)
        years, rising = whole & (abs(table - 1900) < 300).all(1), steps == 1
        if self.usual[0] != "n" and not has_header:
            return bool(years[0] or abs(steps[0]) == 1 or (whole[0] and not whole[1:].any()))
        counted = corner & (table == range(count)).all(1)
        regular = (count + whole > 3) | (whole & (table[:, 0] % 1).any())
        signs = [years & rising] if has_header else [years, counted, rising & regular]
        return len(table) > 1 and any(x[0] and not x[1:].any() for x in signs)

    def _check_comments(self, rows: Sequence[Row]) -> None:
        for row in (x for x in rows if x.mark and (self.labelled or x.mark[-1] not in SIGNS)):
            bare = row._replace(cells=[x.lstrip("#% ") or "NA" for x in row.cells])
            if self.told.comments is None and self._fits(bare):
                _doubt(row, "a comment or data", "comments = true, or comments = false for data")

    def _trimmed(self, rows: list[Row], gaps: Container[int]) -> list[Row]:
        """Without the units and rules above the data, and the notes below."""
        while rows and re.fullmatch("[- ]*r[-r ]*", rows[0].kinds) and not self._fits(rows[0]):
            del rows[0]
        last = next((row.line for row in reversed(rows) if self._fits(row)), None)
        while last and rows[-1].line > last and self._is_note(rows[-1], last + 1 in gaps):
            del rows[-1]
        if not rows or not (last or self.has_header):
            raise InputError("It has no rows of numbers. Check header and separator.")
        if {*map(str.strip, rows[0].cells), ""} == {"-", ""} and "-" not in self.told.missing:
            _doubt(rows[0], "units or missing values", f"{self._skip(rows[0])}, or missing = ['-']")
        return rows

    def _is_note(self, row: Row, apart: bool) -> bool:
        found, text = row.kinds, " ".join(row.cells).strip()
        if _NOTE.match(text) or set(found) <= {"r", " "}:
            return True
        if found[0] != "w" or ("n" in found and (self.separator != " " or found.count("w") < 3)):
            return False
        if self.labelled or self.width == 1:  # it could be a label, with its numbers left out
            return apart and (" " in text or len(row.cells) < self.width)
        return apart or len(found) != self.width

    def _titles(self, header: Row, filled: int) -> list[str]:
        lead = self.separator == " " and len(header.cells) > filled and not folded(header.cells[0])
        cells = header.cells[lead : max(filled, len(header.kinds))]
        titles = [re.sub(r"^[#%]+\s+", "", title.strip()) for title in cells]
        if not (titles[0] and len(self.rows[0].kinds) == self.width == len(titles) + 1):
            return titles
        # R gives row names no title. But a decimal comma also makes one cell too many.
        parted = self.usual[0] == "n" or all(row.cells[-1].isdecimal() for row in ends(self.rows))
        if self.told.index != 1 and (self.usual[-1] == "w" or (self.separator == "," and parted)):
            remedy = "index = 1 if the first labels the rows. A comma in a cell needs quotes"
            _doubt(header, "a header that names all columns but one", remedy)
        return ["", *titles]

    def _columns(self) -> dict[int, Sequence[str]]:
        """The cells of each column that has a title or holds anything, by position."""
        width = len(self.titles)
        for row in self.rows:
            if (count := len(row.cells)) != width and (count < width or len(row.kinds) > width):
                found = (
                    f"Line {row.line} has {count} cells, split at {self.separator!r}, not {width}"
                )
                raise InputError(f"{found}. In a cell it needs quotes. {self.advice(row)}")
        columns = enumerate(zip(*(row.cells[:width] for row in self.rows), strict=True))
        return {j: cells for j, cells in columns if self.titles[j] or "".join(cells).strip()}

    def refuse_totals(self, values: checks.Array) -> None:
        """A row called a total, or an unusual last one that is called a summary or is the sum."""
        *rows, last = self.rows
        summary = any(p.match(cell) for p in (_SUMMARY, _TOTAL, _NOTE) for cell in last.cells[:2])
        if len(rows) > 2 and last.kinds[:1] in " w" and _pattern(last) != _pattern(rows[-1]):
            with np.errstate(all="ignore"):
                error = abs(np.nansum(values[:-1], axis=0) / values[-1] - 1)
            summary |= bool(np.fmax.reduce(error) < 1e-9) or last.kinds[:1] + self.usual[0] == "wn"
        totals = [row for row in rows * self.labelled if _TOTAL.match(row.cells[0])]
        totals += [*(x for x in rows[-8:] if _SUMMARY.match(x.cells[0])), last] if summary else []
        if rows and totals and self.told.totals is None:
            _doubt(totals[0], "a total", f"{self._skip(*totals)}, or totals = false if it is data")

    def advice(self, row: Row) -> str:
        """What to do about a faulty row, which may be the header or stand above it."""
        remedy = f"Correct it, set columns or separator, or drop it with {self._skip(row)}."
        odd = next((other for other in reversed(self.rows) if not self._fits(other)), row)
        lead = f" If line {odd.line} is the header, set skip = {odd.line - 1} and header = true."
        return remedy + lead * (self._could_name(odd) or odd is self.rows[0])

    def _skip(self, *rows: Row) -> str:
        return f"skip = {[*self.told.skip, *(-1 if n == self._end else n for n, _, _ in rows)]}"


def _pattern(row: Row) -> str:
    """The first cell, as far as one row's label may resemble another's."""
    return re.sub(r"\d+", "0", row.cells[0].strip()) or f"\0{row.line}"


def _doubt(row: Row, readings: str, remedy: str) -> NoReturn:
    raise InputError(f"Line {row.line} could be {readings}. Set {remedy}.")
