"""Cells as people and spreadsheets write them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError

_GAPS = r"na n/a n.a n.a. #na #n/a <na> nan -nan null none missing \n . .. - -- – — ?"
MISSING = {"", *f"{_GAPS} {_GAPS.upper()} {_GAPS.title()} NaN -NaN".split()} - {"Na"}  # sodium
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0", "nan": "nan"}
_SWAP_MARKS = str.maketrans(".,", ",.")
_SAME_DIGITS = str.maketrans("023456789", "111111111")
_PLAIN_SIGNS = str.maketrans("−–Dd\xa0\u202f\u2009’", "--ee   '")
_NUMBER = r"[+-]?(?=[{0}]?\d)([1-9]\d{{0,2}}([{1} ']\d{{3}})+|\d*)([{0}]\d*)?([eE][+-]?\d+)?"
_SPELLINGS = {".": re.compile(_NUMBER.format(*".,")), ",": re.compile(_NUMBER.format(*",."))}
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")
_AROUND_A_QUANTITY = re.compile(r"^[^\w.,#]+|(?<![^\d.,])[^\d.,]+$")


class Kind(Enum):
    BLANK = "nothing"
    GAP = "a mark of a missing value, such as NA"
    NUMBER = "a number, under either decimal mark"
    STAND_IN = "what is written for want of a number, such as ND, <0.1 or #DIV/0!"
    ORNAMENT = "a unit in brackets, or a rule"
    FIGURE = "a date, a time, or a number with something attached"
    WORD = "any other text"


_PATTERNS = {
    Kind.STAND_IN: r"[<>≤≥].*|#[A-Z/\d]+[!?]|\W*(b(lq|ql|dl)|[blu]?lo[qd]|n\W?[dq]|n/a|nil|trace"
    r"|tntc|pending|missing|inf(inity)?|undet\w+|(not|below|above)\W.*)\W*",
    Kind.ORNAMENT: r"\(\D.*\)|\[\D.*\]|[-=_:+]{3,}",
    Kind.FIGURE: r"\W*\d(?!.*[^\W\d]{3}).*",
}


def kind_of(cell: str) -> Kind:
    return _kind_of(cell.strip().translate(_SAME_DIGITS))  # so that the cache serves many cells


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> Kind:
    if cell in MISSING:
        return Kind.GAP if cell else Kind.BLANK
    if number(cell, ".") is not None or number(cell, ",") is not None:
        return Kind.NUMBER
    fitting = (kind for kind, form in _PATTERNS.items() if re.fullmatch(form, cell, re.I | re.S))
    return next(fitting, Kind.WORD)


def folded(name: str) -> str:
    """A name, without the differences that saving it again can make, or NIST's "Data:"."""
    return " ".join(re.sub(r"[\s_-]|^Data:", " ", name).strip("#%\"' \ufeff").casefold().split())


def number(cell: str, decimal: str, otherwise: float | None = None) -> float | None:
    """The value of ``cell`` under a decimal mark, with any usual grouping of thousands."""
    text = cell.translate(_PLAIN_SIGNS).strip("=\"' \t")
    if not _SPELLINGS[decimal].fullmatch(text):
        return otherwise
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds names, dates or remarks, and no quantity such as 5, $5 or 5 kg."""
    if any(kind_of(_AROUND_A_QUANTITY.sub("", cell)) is Kind.NUMBER for cell in cells):
        return False
    return not set(map(kind_of, cells)) <= {Kind.BLANK, Kind.GAP, Kind.STAND_IN}


def as_labels(cells: Sequence[str]) -> list[Any]:
    """Whole numbers if all but the blank ones are, and otherwise text."""
    labels = [cell.strip() for cell in cells]
    if all(map(_WHOLE.fullmatch, filter(None, labels))):
        return [int(label.partition(".")[0]) if label else "" for label in labels]
    return labels


def decimal_mark(
    columns: Sequence[Sequence[str]], wanted: int, lines: Sequence[int], separator: str
) -> str | None:
    """The mark that the first unmistakable number shows, or None if nothing shows one.

    1,120 alone could be read either way. That matters only in the first ``wanted`` columns.
    """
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
    cells = ["nan" if cell.strip() in missing else cell for cell in cells]
    if all(cell.strip().lower() in _FLAGS for cell in cells):
        cells = [_FLAGS[cell.strip().lower()] for cell in cells]
    with suppress(ValueError):
        return np.array(
            cells if decimal == "." else [x.translate(_SWAP_MARKS) for x in cells], float
        )
    return np.array([np.nan if cell == "nan" else number(cell, decimal, np.inf) for cell in cells])
