"""Split lines into rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from leastfav.inputs.errors import InputError
from leastfav.problems.reader.numerals import Kind, folded, kind_of

COMMENT_SIGNS = ("#", "%", "`")
ONE_COLUMN = "\x1f"
"""The separator of a file that has none: a character that no text holds."""

_COMMENT = re.compile(r"\s*(?!#(?:N/?A|[A-Z/0]+[!?]))([#%`]+\S?)")  # but not #N/A or #DIV/0!
_SEPARATED = re.compile(r"[\t;|]|,\S|, +[-\d]")
_TWO_WORDS = re.compile(r"[^\W\d]{2}:? +[^\W\d]{2}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    mark: str = ""
    """The sign of a comment at its start, with the next character unless that is a space."""

    @property
    def kinds(self) -> list[Kind]:
        """Those of its cells, up to the last that holds anything."""
        kinds = list(map(kind_of, self.cells))
        while kinds and kinds[-1] is Kind.BLANK:
            kinds.pop()
        return kinds

    @property
    def reads_as_comment(self) -> bool:
        """Whether a space follows its mark, as in "# dry year" and not in "#2 well"."""
        return self.mark.endswith(COMMENT_SIGNS)


def ends(items: Sequence[Any]) -> list[Any]:
    """The first 150 and the last 50 of some lines, rows or cells, by which all are judged."""
    return [*items[:150], *items[max(150, len(items) - 50) :]]


def find_separator(lines: Sequence[str], names: set[str], decimal: str | None) -> str:
    """The first candidate that splits most of the lines with digits, prose apart."""
    lines = [line.strip(" ") for line in lines if line.strip()]
    with_digits = [line for line in lines if re.search(r"(?<![^\W\d])\d", line)]
    data = [line for line in with_digits if not _is_prose(line)]
    data = data if len(data) > 1 else with_digits
    for candidate in "\t;|, ".replace(decimal or "", ""):
        if 2 * sum(candidate in re.sub('"[^"]*"', "", line) for line in data) > len(data):
            whole = [line for line in data if kind_of(line) is Kind.NUMBER]
            if 2 * len(whole) <= len(data):
                return candidate
            is_named = names.intersection(map(folded, lines))
            return ONE_COLUMN if is_named else _within_or_between(candidate, whole, lines)
    return ONE_COLUMN


def _is_prose(line: str) -> bool:
    return bool(_COMMENT.match(line) or (_TWO_WORDS.search(line) and not _SEPARATED.search(line)))


def _within_or_between(sign: str, whole: Sequence[str], lines: Sequence[str]) -> str:
    """The separator, when lines such as 1,5 are ``whole`` numbers if ``sign`` is part of them."""
    above = [line for line in lines[: lines.index(whole[0])] if not _COMMENT.match(line)]
    if above and sign in above[-1]:
        return sign
    if len({line.count(sign) for line in whole}) > 1:
        return ONE_COLUMN
    if not above:
        return sign
    raise InputError(
        f"{whole[0]!r} could be one number or several, since {above[-1]!r} above it is one name. "
        f"Set separator = {sign!r} for several, or name the column for one."
    )


def split(lines: Iterable[tuple[int, str]], separator: str, comments: bool) -> Iterator[Row]:
    """A row for each numbered line, or for the several lines that a quoted cell spans."""
    rest = iter(lines)
    for number, line in rest:
        mark = found[1] if comments and (found := _COMMENT.match(line)) else ""
        row = Row(number, line.split(None if separator == " " else separator) or [line], mark)
        is_open = line.count('"') % 2 == 1
        if '"' not in line or row.reads_as_comment or (mark and is_open):
            yield row
            continue
        texts = chain([line], (text for _, text in rest))
        try:
            yield row._replace(cells=_quoted_cells(texts, separator, is_open))
        except csv.Error:
            raise InputError(f"Line {number} runs into the next. Close the open quote.") from None


def _quoted_cells(lines: Iterator[str], separator: str, is_open: bool) -> list[str]:
    texts = (f"{' '.join(line.split()) if separator == ' ' else line}\n" for line in lines)
    cells = next(csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=is_open))
    for inner in (line.split(separator) for cell in cells for line in cell.split("\n")[1:]):
        if len(inner) == len(cells) and Kind.NUMBER in map(kind_of, inner):
            raise csv.Error("a cell has swallowed a row")
    return ["NA"] if cells == [""] else cells  # how pandas writes a gap in a single column
