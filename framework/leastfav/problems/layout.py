"""Find the table among a file's rows. One that could be data is never passed over unasked."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError
from leastfav.problems.files import SIGNS, Row, find_separator, lines_of, split
from leastfav.problems.numerals import folded, kinds, number

_LINES = r"-?[1-9]\d{0,8}|[1-9]\d{0,8}-\d{1,9}"
_NOTE = re.compile(r"(?i)\W*((sources?|notes?|generated|exported|end)\W+\w|\d+ rows)|[*†©]+ ?\w+ ")
_TOTAL = re.compile(r"(?i)(.* )?(sub)?totals?\W*$")
_SUMMARY = re.compile(r"(?i)\W*(totals?|sum(me)?|gesamt|mean|average|median|sd|count|source)\b")


def _setting(kind: Any, wanted: str, pattern: str = ".*", *, many: bool = False) -> Any:
    def check(value: Any, field: Any) -> Any:
        items = list(value) if many and isinstance(value, list | tuple) else [value]
        fit = (isinstance(x, kind) and re.fullmatch(pattern, str(x), re.DOTALL) for x in items)
        if value is not None and not all(fit):
            raise InputError(f"{field.name} must be {wanted}, but it is {value!r}.")
        return value if not many else [] if value is None else items

    return attrs.field(default=None, converter=attrs.Converter(check, takes_field=True))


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

    @property
    def names(self) -> set[str]:
        return {folded(name) for name in [*self.columns, self.index] if isinstance(name, str)}


class Layout:
    """The ``header``, the ``rows``, and the ``empty`` lines that could be rows of gaps."""

    def __init__(self, text: str, settings: Settings) -> None:
        self.end = len(texts := lines_of(text))
        kept = [pair for pair in enumerate(texts, 1) if pair[1] != "\0"]
        declared = re.match(r'(?i)"?sep=(.)\W*?[\r\n]', text)
        separator = settings.separator or (declared and declared[1])
        separator = separator or find_separator(
            [x for _, x in ends(kept)], settings.names, settings.decimal
        )
        self.separator, self.settings = separator, settings
        lines = [*split(iter(kept[bool(declared) :]), separator, settings.comments is not False)]
        gaps = {row.line: row for row in lines if not "".join(row.cells).strip()}
        if not (rows := [row for row in lines if row.line not in gaps]):
            raise InputError("It holds no data.")
        names = settings.names if settings.header is not False else set()
        named = (i for i, row in enumerate(rows[:2000]) if names and names <= _names(row))
        top = min(named, key=lambda i: (bool(rows[i].mark), -len(rows[i].kinds)), default=None)
        rows = self._learn_columns(rows, 0 if top is None else top + 1)
        top, start = self._find_header(rows) if top is None else (top, top + 1)
        header = None if top is None else rows[top].cells
        body = [row for row in rows[start:] if not (row.mark and self._is_comment(row))]
        body = [row for row in body if row.cells != header or settings.header]
        double_spaced = len(body) > 2 and all(row.line + 1 in gaps for row in body[:-1])
        self.rows = self._trimmed(body, set() if double_spaced else set(gaps))
        self.header = header and self._fitted(rows[start - 1])
        self.width = len(self.header) if self.header else max(len(r.kinds) for r in ends(self.rows))
        self._refuse_doubtful_rows()
        self.titles = self.header or [""] * self.width
        columns = zip(
            self.titles, zip(*(row.cells for row in self.rows), strict=False), strict=False
        )
        self.cells = {j: x for j, (title, x) in enumerate(columns) if title or "".join(x).strip()}
        inside = range(rows[start - bool(header)].line, 0 if double_spaced else self.rows[-1].line)
        full = (n for n, (_, x, _) in gaps.items() if len(x) >= self.width and (x[1:] or not x[0]))
        self.empty = [line for line in full if line in inside]

    def _learn_columns(self, rows: list[Row], start: int) -> list[Row]:
        """Note each column's usual kind. Labels such as #2 then lose the mark of a comment."""
        sample = [(row, kinds(row.cells)) for row in ends(rows[start:])]
        sample = [(row, found) for row, found in sample if "n" in found or "f" in found]
        plain = [(row, found) for row, found in sample if not row.mark]
        votes: Counter[int] = Counter()
        for _, found in reversed(plain or sample):
            votes[len(found)] += 100 * (1 + found.count("n")) // (1 + found.count("w"))
        usual = [
            found for _, found in plain or sample if len(found) == max(votes, key=votes.__getitem__)
        ]
        columns = zip(*usual[len(usual) // 2 :], strict=True)
        self.columns = "".join(max(" nfw", key="".join(c).replace(" ", "").count) for c in columns)
        self.columns = self.columns.rstrip() or "n"
        self.labelled = self.columns[0] == "w"
        self.labels = {_pattern(row) for row, _ in sample[1:] if self.columns[0] != "n"}
        label = re.compile(r"[#%][^#%]" if not plain else r"[#%]\d" if self.labelled else "(?!)")
        unmarked = self.settings.comments is None and label.match
        return [
            r._replace(mark="") if r.mark and unmarked and unmarked(r.mark) else r for r in rows
        ]

    def _figures(self, row: Row) -> str:
        """The kinds of the row's cells where the table has numbers or dates. 5kg is no number."""
        pairs = zip(row.kinds, self.columns, strict=False)
        return "".join("w" if x + usual == "fn" else x for x, usual in pairs if usual in "nf")

    def _fits(self, row: Row) -> bool:
        found, extra = set(self._figures(row).strip()), len(row.kinds) - len(self.columns)
        like_the_rest = (found and not found & {"w", "r"}) or _pattern(row) in self.labels
        return bool(like_the_rest) and len(row.cells) >= len(self.columns) and extra <= 0

    def _could_name(self, row: Row) -> bool:
        """A header may leave its first column unnamed, and a title fills only the first cell."""
        found, width = row.kinds, len(self.columns)
        longest = width + row.cells[0].endswith(":") if self.separator == " " else len(found)
        in_size = max(width - 1, min(width, 2)) <= len(found) <= longest
        return (
            in_size and "n" not in found and "w" in found[self.labelled :] and not self._fits(row)
        )

    def _is_comment(self, row: Row) -> bool:
        tight = row.mark[-1] not in SIGNS
        bare = Row(row.line, [row.cells[0].lstrip("#% "), *row.cells[1:]], "")
        if self.settings.comments is None and (tight or self.labelled) and self._fits(bare):
            _doubt(row, "a comment or data", "comments = true for a comment, or comments = false")
        return True

    def _find_header(self, rows: Sequence[Row]) -> tuple[int | None, int]:
        """Which row is the header, if any, and the first after it and after any titles."""
        given, width = self.settings.header, len(self.columns)
        first = next((i for i, row in enumerate(rows) if not row.mark and self._fits(row)), None)
        above = dict(enumerate(rows[:200] if first is None else rows[:first]))
        headers = [
            i for i, row in above.items() if self._could_name(row) and row.mark[-1:] not in [*SIGNS]
        ]
        above = {i: row for i, row in above.items() if not row.mark}
        if headers and given is not False:
            top = max(headers, key=lambda i: (i in above, i))
            # Of two lines of words that touch, the lower may be data. If not, it is refused.
            while top - 1 in headers and top - 1 in above and top + 1 < len(rows):
                upper, lower, below = rows[top - 1 : top + 2]
                alike = len(upper.kinds) == width or (width < len(upper.kinds) <= len(lower.cells))
                if not alike or lower.line - upper.line > below.line - lower.line:
                    break
                top -= 1
            if any(re.fullmatch("[nf ]{2,}", row.kinds) for i, row in above.items() if i < top):
                skip = rows[top].line - 1
                raise InputError(f"It holds several tables. To read the last, set skip = {skip}.")
            return top, top + 1
        start = next((i for i, row in above.items() if self._could_be_data(row)), first or 0)
        if given is None and (start != (first or 0) or self._numbers_could_name(rows[start:])):
            if rows[start].cells[0].strip() or start != first:
                remedy = f"header = false for data, header = true, or skip = {rows[start].line}"
                _doubt(rows[start], "data, names or a title", remedy)
            given = True
        return (start, start + 1) if given else (None, start)

    def _could_be_data(self, row: Row) -> bool:
        full = len(row.cells) == len(self.columns) and (len(row.kinds) > 1 or self.labelled)
        return full or ("n" in row.kinds and "w" not in row.kinds) or self._could_name(row)

    def _numbers_could_name(self, rows: Sequence[Row]) -> bool:
        """Whether the first row is regular, as years and doses are, and the rest are not."""
        corner = not rows[0].cells[0].strip()
        places = [j for j, kind in enumerate(self.columns) if kind == "n" and j >= corner]
        cells = [row.cells[j] for row in rows[:9] if self._fits(row) for j in places]
        if not cells or _pattern(rows[0]) in self.labels:
            return False
        numbers = [number(cell.replace(",", "."), ".", np.nan) for cell in cells]
        table: Any = np.array(numbers, float).reshape(-1, count := len(places))
        whole, steps = (table == table.round()).all(axis=1), np.diff(table)
        years = whole & (abs(table - 1900) < 300).all(axis=1)
        rising = (count > 1) & (steps > 0).all(axis=1)
        if self.columns[0] != "n":
            return bool(years[0] or rising[0] or (whole[0] and not (whole[1:].any() or corner)))
        signs = years, rising & whole, rising & (count > 3), corner & (table == range(count)).all(1)
        return len(table) > 1 and any(sign[0] and not sign[1:].any() for sign in signs)

    def _trimmed(self, rows: list[Row], gaps: set[int]) -> list[Row]:
        """Without the units and rules above the data, and the notes below."""
        while rows and re.fullmatch("[- ]*r[-r ]*", rows[0].kinds) and not self._fits(rows[0]):
            del rows[0]
        last = next((row.line for row in reversed(rows) if self._fits(row)), None)
        while last and rows[-1].line > last and self._is_note(rows[-1], last + 1 in gaps):
            del rows[-1]
        if not any("n" in row.kinds or self._fits(row) or "f" in row.kinds for row in rows):
            raise InputError("It has no rows of numbers. Check header and separator.")
        return rows

    def _is_note(self, row: Row, apart: bool) -> bool:
        found, text = row.kinds, " ".join(row.cells).strip()
        if _NOTE.match(text) or set(found) <= {"r", " "}:
            return True
        if found[0] != "w" or ("n" in found and (self.separator != " " or found.count("w") < 3)):
            return False
        if self.labelled or len(self.columns) == 1:
            return apart and (" " in text or len(row.cells) < len(self.columns))
        return apart or len(found) != len(self.columns)

    def _fitted(self, header: Row) -> list[str]:
        """A title for each column."""
        titles, filled = header.cells, max(len(row.kinds) for row in ends(self.rows))
        lead = re.compile(r"^([#%]+|\w+:)\s+" if filled == 1 else r"^[#%]+\s+")
        if (
            len(titles) > filled
            and re.fullmatch(r"[#%]+|\w+:", titles[0])
            and self.separator == " "
        ):
            titles = titles[1:]
        titles = [lead.sub("", t.strip()) for t in titles[: max(filled, len(header.kinds))]]
        if titles[0] and len(self.rows[0].kinds) == len(self.columns) == len(titles) + 1:
            # R gives row names no title. But a decimal comma also makes one cell too many.
            split = self.separator == "," and all(r.cells[-1].isdecimal() for r in ends(self.rows))
            named = not split and (self.separator != "," or self.columns[0] != "n")
            if self.settings.index != 1 and not (named and self.columns[-1] != "w"):
                remedy = "index = 1 if the first labels the rows. A comma in a cell needs quotes"
                _doubt(header, "a header that names all columns but one", remedy)
            titles.insert(0, "")
        return titles

    def _refuse_doubtful_rows(self) -> None:
        rows, width = self.rows, self.width
        for row in rows:
            if (count := len(row.cells)) != width and (count < width or len(row.kinds) > width):
                raise InputError(
                    f"Line {row.line} has {count} cells where the table has {width}, when split at "
                    f"{self.separator!r}. A cell that holds it needs quotes. {self.advice(row)}"
                )
        dashes = {*map(str.strip, rows[0].cells), ""} == {"-", ""}
        if dashes and "-" not in self.settings.missing:
            _doubt(rows[0], "units or missing values", f"{self._skip(rows[0])}, or missing = ['-']")

    def refuse_totals(self, values: Array) -> None:
        """A row called a total, or an unusual last one that is called a summary or is the sum."""
        *rows, last = self.rows
        totals = [row for row in rows if self.labelled and _TOTAL.match(row.cells[0])]
        summary = any(_SUMMARY.match(cell) or _TOTAL.match(cell) for cell in last.cells[:2])
        if len(rows) > 2 and last.kinds[0] in " w" and _pattern(last) != _pattern(rows[-1]):
            with np.errstate(all="ignore"):
                sums = np.nansum(values[:-1], axis=0) / values[-1]
            summary |= bool((abs(sums - 1) < 1e-9).any() and not (abs(sums - 1) > 1e-9).any())
        if (
            totals := totals + [last] * (summary and len(rows) > 1)
        ) and self.settings.totals is None:
            _doubt(totals[0], "a total", f"{self._skip(*totals)}, or totals = false if it is data")

    def advice(self, row: Row) -> str:
        """What to do about a faulty row, which may stand above the table's real header."""
        odd = next((other for other in reversed(self.rows) if not self._fits(other)), row)
        lead = f" If line {odd.line} is the header, set skip = {odd.line - 1}."
        lead = (
            " If it is the header, set header = true."
            if not self.header and row is self.rows[0]
            else lead * self._could_name(odd)
        )
        return f"Correct the line, set separator, or leave it out with {self._skip(row)}.{lead}"

    def _skip(self, *rows: Row) -> str:
        lines = [-1 if row.line == self.end else row.line for row in rows]
        return f"skip = {[*self.settings.skip, *lines]}"


def ends(items: Sequence[Any]) -> list[Any]:
    """The lines, rows or cells from which the whole is judged."""
    return [*items[:150], *items[max(150, len(items) - 50) :]]


def _names(row: Row) -> set[str]:
    return {*map(folded, row.cells), folded(row.cells[0].rpartition(": ")[2])}


def _pattern(row: Row) -> str:
    """The first cell, as far as a row's label may resemble the others."""
    return re.sub(r"\d+", "0", row.cells[0].strip()) or f"\0{row.line}"


def _doubt(row: Row, readings: str, remedy: str) -> NoReturn:
    raise InputError(f"Line {row.line} could be {readings}. Set {remedy}.")
