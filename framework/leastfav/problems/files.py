"""Read a user's file, split it into rows of cells, and say where in it a fault lies."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from leastfav.inputs.errors import InputError, LeastfavError, LimitError, unknown_name
from leastfav.problems.numerals import folded, kinds

MAX_BYTES = 500_000_000
ONE_COLUMN, SIGNS = "\x1f", "#%`"
_DECLARED = re.compile(r'(?i)"?sep=(.)\W*')
_MARK = re.compile(r"\s*(?!#(?:N/?A|[A-Z/0]+[!?]))([#%`]+\S?)")  # but no spreadsheet's error
_PROSE = re.compile(r"\s*[#%]|(?!.*([\t;|]|,\S|, +[-\d])).*[^\W\d]{2}:? +[^\W\d]{2}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    mark: str
    """The sign of a comment at its start, with the next character unless that is a space."""

    @property
    def kinds(self) -> str:
        return kinds(self.cells).rstrip()


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place`` before the message of any refusal, which keeps its type and its fields."""
    try:
        yield
    except LeastfavError as error:
        error.args = (f"{place}: {error}",)
        raise


def read_text(path: Path, encoding: str, remedy: str) -> str:
    """The text, in ``encoding`` unless a byte-order mark names one. Else ``remedy`` applies."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise LimitError(f"It has {size:,} bytes; the limit is {MAX_BYTES:,}. Split it.")
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(path.read_bytes(), codec, "strict")
    except FileNotFoundError:
        rivals = sorted(other.name for other in path.parent.glob(f"*{path.suffix}"))[:20]
        hint = f" {unknown_name('file', path.name, rivals)}" if rivals else ""
        raise InputError(f"There is no such file.{hint}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"It cannot be read as {encoding} text ({error}). {remedy}") from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    if not isinstance(text, str) or "\0" in text:
        raise InputError(f"It is not {encoding} text. {remedy}")
    return text.lstrip("\ufeff").rstrip("\x1a")


def ends(items: Sequence[Any]) -> list[Any]:
    """The lines, rows or cells from which the whole is judged."""
    return [*items[:150], *items[max(150, len(items) - 50) :]]


def find_separator(lines: Sequence[str], names: set[str], decimal: str | None) -> str:
    """The first candidate that splits most of the lines with digits, prose apart."""
    if declared := _DECLARED.fullmatch(lines[0]):
        return declared[1]
    sample = [line.strip(" ") for line in ends(lines) if line.strip("\0 \t")]
    figures = [line for line in sample if re.search(r"(?<![^\W\d])\d", line)]
    data = plain if len(plain := [x for x in figures if not _PROSE.match(x)]) > 1 else figures
    for candidate in "\t;|, ".replace(decimal or "\0", ""):
        if 2 * sum(candidate in re.sub('"[^"]*"', "", line) for line in data) <= len(data):
            continue
        whole = [line for line in data if kinds([line]) == "n"]
        if 2 * len(whole) <= len(data):
            return candidate
        # Most lines are one number each, if the comma or the space is read as a part of it.
        above = [x for x in sample[: sample.index(whole[0])] if not _MARK.match(x)]
        uneven, named = len({x.count(candidate) for x in whole}) > 1, names & {*map(folded, sample)}
        if not named and (candidate in above[-1] if above else not uneven):
            return candidate
        if named or uneven:
            break
        raise InputError(
            f"{whole[0]!r} could be one number or several, since {above[-1]!r} above it is one "
            f"name. Set separator = {candidate!r} for several, or name the column for one."
        )
    return ONE_COLUMN


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").split("\n")


def without_lines(text: str, skip: Sequence[int | str]) -> str:
    """The text with NUL for each of those lines, so that the others keep their numbers."""
    lines = lines_of(text) if skip else [text]
    for item in skip:
        first, last = map(int, str(item).split("-") if "-" in str(item)[1:] else [item, item])
        span = slice(first - 1, last) if first > 0 else slice(first, first + 1 or None)
        lines[span] = ["\0"] * len(lines[span])
    return "\n".join(lines)


def split(lines: Sequence[str], separator: str, comments: bool) -> Iterator[Row]:
    """A row for each line, or for the several lines that a quoted cell spans."""
    spaces, start = separator == " ", bool(_DECLARED.fullmatch(lines[0]))
    rest = (pair for pair in enumerate(lines[start:], start + 1) if pair[1] != "\0")
    for number, line in rest:
        mark = found[1] if comments and (found := _MARK.match(line)) else ""
        if '"' not in line or (mark and (mark[-1] in SIGNS or line.count('"') % 2)):
            yield Row(number, line.split(None if spaces else separator) or [line], mark)
            continue
        following = chain([line], (text for _, text in rest), ["\1"])
        texts = (f"{' '.join(text.split()) if spaces else text}\n" for text in following)
        try:
            cells = next(csv.reader(texts, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = ["\1"]
        inner = (text.split(separator) for cell in cells for text in cell.split("\n")[1:])
        if "\1" in cells[-1] or any(len(x) == len(cells) and "n" in kinds(x) for x in inner):
            raise InputError(f"A quote on line {number} runs over rows. Close the open quote.")
        yield Row(number, ["NA"] if cells == [""] else cells, mark)
