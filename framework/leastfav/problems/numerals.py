"""Cells as people and spreadsheets write them."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError

_GAPS = r"na n/a n.a n.a. #na #n/a <na> nan -nan null none missing \n . .. - -- – — ?"
MISSING = {"", *f"{_GAPS} {_GAPS.upper()} {_GAPS.title()} NaN -NaN".split()} - {"Na"}  # sodium
_FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0} | dict.fromkeys(MISSING, np.nan)
_SWAP, _ONE_DIGIT = str.maketrans(".,", ",."), str.maketrans("23456789", "1" * 8)
_PLAIN = str.maketrans("−–Dd\xa0\u202f\u2009’", "--ee   '")
_NUMBER = r"[+-]?(?=[{0}]?\d)([1-9]\d{{0,2}}([{1} ']\d{{3}})+|\d*)([{0}]\d*)?([eE][+-]?\d+)?"
_SPELLINGS = {".": re.compile(_NUMBER.format(*".,")), ",": re.compile(_NUMBER.format(*",."))}
_KINDS = re.compile(
    r"(?P<x>[<>≤≥].*|#[A-Z/0]+[!?]|\W*(b(lq|ql|dl)|[blu]?lo[qd]|n\W?[dq]|nil|trace|tntc|pending"
    r"|inf(inity)?|undet\w+|missing|n/a|(not|below|above)\W.*)\W*)"
    r"|(?P<r>\(\D.*\)|\[\D.*\]|[-=_:+]{3,})|(?P<f>\W*\d(?!.*[^\W\d]{3}).*)|(?P<w>.*)",
    re.IGNORECASE | re.DOTALL,
)


def folded(name: str) -> str:
    """A name, without the differences that saving it again can make."""
    return " ".join(re.sub(r"[\s_-]|^Data:", " ", name).strip("#%\"' \ufeff").casefold().split())


def number(cell: str, decimal: str, otherwise: float | None = None) -> float | None:
    """The value of ``cell`` under a decimal mark, with any usual grouping of thousands."""
    if not _SPELLINGS[decimal].fullmatch(text := cell.translate(_PLAIN).strip("=\"' \t")):
        return otherwise
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))


def kinds(cells: Iterable[str]) -> str:
    """A letter for each cell: n for a number, f for a figure such as a date or 5 kg, w for words,
    x for what stands in for a number, as ND does, r for a rule or a unit, - for a gap, or a space.
    """
    return "".join(map(_kind, "\0".join(cells).translate(_ONE_DIGIT).split("\0")))


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if (cell := cell.strip()) in MISSING:
        return "-" if cell else " "
    is_number = number(cell, ".") is not None or number(cell, ",") is not None
    return "n" if is_number else str((found := _KINDS.fullmatch(cell)) and found.lastgroup)


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds names, dates or remarks, and no quantity such as 5, $5 or 5 kg."""
    bare = (re.sub(r"^[^\w.,#]+|(?<![^\d.,])[^\d.,]+$", "", cell) for cell in cells)
    return bool(kinds(cells).strip(" -x")) and "n" not in kinds(bare)


def decimal_mark(
    columns: Sequence[Sequence[str]], wanted: int, lines: Sequence[int], separator: str
) -> str | None:
    """The mark that the first unmistakable number shows. 1,120 alone could be read either way."""
    mark = doubt = None
    for place, column in enumerate(columns):
        if place == wanted and doubt is None:
            break
        # A column of 1.120 and 963 is suspect, since a fixed format would have written 963.000.
        suspect = separator == ";" or (separator != "," and any(map(str.isdecimal, column)))
        for line, cell in zip(lines, column, strict=True):
            if "." in cell or "," in cell:
                point, comma, mark = number(cell, "."), number(cell, ","), "."
                if (point is None) != (comma is None):
                    return "." if comma is None else ","
                if point is not None and (suspect or "," in cell):
                    doubt = doubt or (line, cell.strip(), point, comma)
    if doubt is None:
        return "." if separator == "," else mark
    raise InputError(
        'On line {}, {!r} could mean {:g} or {:g}. Set decimal = "." for the first, or '
        'decimal = "," for the second.'.format(*doubt)
    )


def parse(cells: Sequence[str], decimal: str, missing: Collection[str]) -> Array:
    """The cells as floats, with NaN for a gap and infinity for anything that is not a number."""
    if cells[0].strip().lower() in _FLAGS and {x.strip().lower() for x in cells} <= _FLAGS.keys():
        return np.array([_FLAGS[cell.strip().lower()] for cell in cells], float)
    cells = ["nan" if cell.strip() in missing else cell for cell in cells]
    plain = cells if decimal == "." else "\0".join(cells).translate(_SWAP).split("\0")
    with suppress(ValueError):
        return np.array(plain, dtype=float)
    return np.array([np.nan if cell == "nan" else number(cell, decimal, np.inf) for cell in cells])
