"""Find the table among a file's rows: where it starts and ends, and its titles."""

import re
from collections.abc import Container, Sequence

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError
from leastfav.problems.files import lines_of
from leastfav.problems.reader.numerals import Kind, folded, kind_of
from leastfav.problems.reader.pattern import FIGURES, NOTE, Pattern, label_shape
from leastfav.problems.reader.rows import Row, ends, find_separator, split
from leastfav.problems.reader.settings import ReaderSettings

_MAX_ABOVE_HEADER = 2000
_TOTAL = re.compile(r"(?i)(.* )?((sub)?totals?|gesamt)\W*$")
_SUMMARY = re.compile(r"(?i)\W*(total |sum(me)?|mean|av(era)?ge?|median|count|(min|max|sd)$)\b")


@attrs.frozen
class Layout:
    told: ReaderSettings
    separator: str
    pattern: Pattern
    titles: list[str]
    """One for each column. They are all empty if there is no header."""
    rows: list[Row]
    empty: list[int]
    """The lines between rows that could be rows of missing values."""
    last_line: int

    def columns(self) -> dict[int, Sequence[str]]:
        """The cells of each column that has a title or holds anything, by position."""
        width, first = len(self.titles), self.rows[0]
        for row in self.rows:
            if (count := len(row.cells)) != width and (count < width or len(row.kinds) > width):
                raise InputError(
                    f"Line {row.line} has {count} cells where the table has {width}, when split at "
                    f"{self.separator!r}. A cell that holds it needs quotes. {self.advice(row)}"
                )
        if {cell.strip() for cell in first.cells} - {""} == {"-"} and "-" not in self.told.missing:
            raise _doubt(
                first, "units or missing values", f"{self._skip([first])}, or missing = ['-']"
            )
        columns = enumerate(zip(*(row.cells[:width] for row in self.rows), strict=True))
        return {j: cells for j, cells in columns if self.titles[j] or "".join(cells).strip()}

    def refuse_totals(self, values: Array) -> None:
        """A row that is called a total, and a last row that seems to sum up the others."""
        *others, last = self.rows
        if not others or self.told.totals is False:
            return
        labelled = others if self.pattern.starts_with_words else []
        totals = [row for row in labelled if _TOTAL.match(row.cells[0])]
        if self._ends_in_summary(values):
            totals += [*(row for row in others[-8:] if _SUMMARY.match(row.cells[0])), last]
        if totals:
            raise _doubt(
                totals[0], "a total", f"{self._skip(totals)}, or totals = false if it is data"
            )

    def _ends_in_summary(self, values: Array) -> bool:
        *_, before, last = self.rows
        if any(words.match(x) for words in (_TOTAL, _SUMMARY, NOTE) for x in last.cells[:2]):
            return True
        label = kind_of(last.cells[0])
        if label is Kind.WORD and kind_of(before.cells[0]) is Kind.NUMBER:
            return True
        stands_out = label in (Kind.WORD, Kind.BLANK) and label_shape(last) != label_shape(before)
        if not stands_out or len(self.rows) < 4:  # of fewer, one may be the sum by chance
            return False
        with np.errstate(all="ignore"):
            errors = abs(np.nansum(values[:-1], axis=0) / values[-1] - 1)
        return bool(np.fmax.reduce(errors) < 1e-9)

    def advice(self, row: Row) -> str:
        """What to do about a faulty row, which may be the real header or stand above it."""
        remedy = f"Correct it, set columns or separator, or leave it out with {self._skip([row])}."
        odd = next((other for other in reversed(self.rows) if not self.pattern.fits(other)), row)
        if odd is self.rows[0] or self.pattern.could_be_header(odd):
            remedy += (
                f" If line {odd.line} is the header, set skip = {odd.line - 1}, header = true."
            )
        return remedy

    def _skip(self, rows: Sequence[Row]) -> str:
        lines = [-1 if row.line == self.last_line else row.line for row in rows]
        return f"skip = {[*self.told.skip, *lines]}"


def find_layout(text: str, told: ReaderSettings) -> Layout:
    lines = lines_of(text)
    names = {folded(name) for name in [*told.columns, told.index] if isinstance(name, str)}
    separator, rows = _rows_of(lines, names, told)
    gaps = {row.line: row for row in rows if not "".join(row.cells).strip()}
    if not (rows := [row for row in rows if row.line not in gaps]):
        raise InputError("It holds no data.")
    if len(rows) > 3 and all(row.line + 1 in gaps for row in rows[:-1] if not row.mark):
        gaps = {}  # the file is double-spaced

    top = _named_header(rows, names) if told.header is not False else None
    pattern, rows = _pattern_of(rows, 0 if top is None else top + 1, separator, told)
    start, has_header = _start(rows, pattern, gaps, told) if top is None else (top, True)
    header = rows[start] if has_header else None
    _refuse_doubtful_comments(rows[start + 1 :] if header else rows, pattern, told)
    body = [row for row in rows[start + 1 if header else start :] if not row.mark]
    if header and not told.header:  # files that were joined repeat it
        body = [row for row in body if row.cells != header.cells]
    body = _trimmed(body, pattern, gaps)
    if not body or not (header or any(map(pattern.fits, body))):
        raise InputError("It has no rows of numbers. Check header and separator.")

    titles = _titles(header, body, pattern, separator, told)
    if header and len(titles) == 1 and not (told.separator or told.decimal):
        is_unquoted = '"' not in lines[header.line - 1]
        if is_unquoted and "," in titles[0] and any("," in row.cells[0] for row in body):
            raise _doubt(header, "one name or several", "separator = ',', or decimal = ',' for one")
    inside = (row for line, row in gaps.items() if rows[start].line < line < body[-1].line)
    empty = [row.line for row in inside if _could_be_gaps(row, len(titles))]
    if told.empty_rows == "missing":
        body = sorted(body + [Row(line, [""] * len(titles)) for line in empty])
    return Layout(told, separator, pattern, titles, body, empty, len(lines))


def _rows_of(lines: list[str], names: set[str], told: ReaderSettings) -> tuple[str, list[Row]]:
    kept = list(enumerate(lines, 1))
    for span in told.skipped:
        kept = [(n, line) for n, line in kept if n not in span and n - len(lines) - 1 not in span]
    separator = told.separator
    if declared := re.fullmatch(r'(?i)"?sep=(.)\W*', lines[0]):  # a line for Excel
        separator, kept = separator or declared[1], [pair for pair in kept if pair[0] > 1]
    separator = separator or find_separator([line for _, line in ends(kept)], names, told.decimal)
    return separator, list(split(kept, separator, comments=told.comments is not False))


def _named_header(rows: Sequence[Row], names: set[str]) -> int | None:
    """The fullest row that holds the names asked for. numpy writes it as a comment."""
    searched = rows[:_MAX_ABOVE_HEADER] if names else ()
    named = (i for i, row in enumerate(searched) if names <= set(map(folded, row.cells)))
    return min(named, key=lambda i: (bool(rows[i].mark), -len(rows[i].kinds)), default=None)


def _pattern_of(
    rows: list[Row], start: int, separator: str, told: ReaderSettings
) -> tuple[Pattern, list[Row]]:
    """The pattern from ``start`` on, and the rows, with no mark on those that it shows are data."""
    sample = [row for row in ends(rows[start:]) if FIGURES.intersection(row.kinds)]
    unmarked = [row for row in sample if not row.mark]
    pattern = Pattern.of(unmarked or sample, separator)
    if told.comments is None and (pattern.starts_with_words or not unmarked):
        label = re.compile(r"[#%]\d" if unmarked else r"[#%][^#%]")  # as in "#2 well"
        rows = [row._replace(mark="") if label.match(row.mark) else row for row in rows]
    return pattern, rows


def _start(
    rows: Sequence[Row], pattern: Pattern, gaps: Container[int], told: ReaderSettings
) -> tuple[int, bool]:
    """The table's first row, after any titles, and whether that is a header."""
    first = next((i for i, row in enumerate(rows) if not row.mark and pattern.fits(row)), 0)
    data = [row for row in rows[first : first + 10] if not row.mark]
    top = None if told.header is False else _header_of_words(rows[:first], pattern, gaps)
    if top is not None:
        if told.header is None and pattern.numbers_could_be_names(data, years_only=True):
            remedy = f"header = true, and skip = {rows[first].line - 1} too if it is the header"
            raise _doubt(rows[first], "data, or years that name the columns", remedy)
        return top, True
    start = next(
        (i for i in range(first) if not (rows[i].mark or pattern.is_title(rows[i]))), first
    )
    if told.header is not None:
        return start, told.header
    if start == first and not pattern.numbers_could_be_names(data):
        return start, False
    if start == first and not rows[start].cells[0].strip():  # the corner above the rows' labels
        return start, True
    remedy = f"header = false for data, header = true for names, or skip = {rows[start].line}"
    raise _doubt(rows[start], "data, names or a title", remedy)


def _header_of_words(above: Sequence[Row], pattern: Pattern, gaps: Container[int]) -> int | None:
    """The header among the rows ``above`` the first that fits, if there is one."""
    candidates = [i for i, row in enumerate(above) if pattern.could_be_header(row)]
    if not candidates:
        return None
    top = max(candidates, key=lambda i: (not above[i].mark, i))
    # Of two lines of words that touch, the lower may be data. If it is not, it is refused.
    for i in reversed(range(top)):
        if any(line in gaps for line in range(above[i].line, above[top].line)):
            break
        if above[i].mark or pattern.is_ornament(above[i]):
            continue
        as_wide = pattern.width <= len(above[i].kinds) <= max(pattern.width, len(above[top].cells))
        if i not in candidates or not as_wide:
            break
        top = i
    if any(len(row.kinds) > 1 and set(row.kinds) <= FIGURES for row in above[:top] if not row.mark):
        raise _doubt(
            above[top], "a second table's header", f"skip = {above[top].line - 1} to read it"
        )
    return top


def _refuse_doubtful_comments(rows: Sequence[Row], pattern: Pattern, told: ReaderSettings) -> None:
    """A marked line with the shape of a row, unless it is plainly numbers commented out."""
    for row in rows if told.comments is None else ():
        if row.mark and (pattern.starts_with_words or not row.reads_as_comment):
            bare = [cell.lstrip("#% ") or "NA" for cell in row.cells]
            if pattern.fits(Row(row.line, bare)):
                raise _doubt(
                    row, "a comment or data", "comments = true, or comments = false for data"
                )


def _trimmed(rows: list[Row], pattern: Pattern, gaps: Container[int]) -> list[Row]:
    """Without the units and rules above the data, and the footnotes below."""
    while rows and pattern.is_ornament(rows[0]):
        del rows[0]
    if last := next((row for row in reversed(rows) if pattern.fits(row)), None):
        while rows[-1] is not last and pattern.is_footnote(
            rows[-1], set_apart=last.line + 1 in gaps
        ):
            del rows[-1]
    return rows


def _titles(
    header: Row | None, rows: Sequence[Row], pattern: Pattern, separator: str, told: ReaderSettings
) -> list[str]:
    filled = max(len(row.kinds) for row in ends(rows))
    if header is None:
        return [""] * filled
    cells = header.cells[: max(filled, len(header.kinds))]
    titles = [re.sub(r"^[#%]+\s+", "", title.strip()) for title in cells]
    if pattern.spaced and len(titles) > filled and not folded(titles[0]):  # as in "# x y"
        return titles[1:]
    if not (titles[0] and len(rows[0].kinds) == pattern.width == len(titles) + 1):
        return titles
    # R gives row names no title. But a remark or a decimal comma also makes one cell too many.
    ends_in_digits = all(row.cells[-1].isdecimal() for row in ends(rows))
    could_be_decimals = separator == "," and (pattern.usual[0] is Kind.NUMBER or ends_in_digits)
    if told.index != 1 and (could_be_decimals or pattern.usual[-1] is Kind.WORD):
        remedy = "index = 1 if the first labels the rows. A comma in a cell needs quotes"
        raise _doubt(header, "a header that names all columns but one", remedy)
    return ["", *titles]


def _could_be_gaps(empty: Row, width: int) -> bool:
    """A line of spaces alone is no row, even in a single column."""
    return len(empty.cells) >= width and (len(empty.cells) > 1 or not empty.cells[0])


def _doubt(row: Row, readings: str, remedy: str) -> InputError:
    return InputError(f"Line {row.line} could be {readings}. Set {remedy}.")
