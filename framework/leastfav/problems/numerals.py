"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError

_MISSING = re.compile(r"#?n[/.]?a\.?|<na>|-?nan|null|none|missing|\\n|\.{0,2}|--?|[–—?]", re.I)
_SWAP = str.maketrans(".,", ",.")
_PLAIN = str.maketrans("−–Dd\xa0\u202f\u2009’", "--ee   '")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}(([{other} '])\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def number(cell: str, decimal: str) -> float | None:
    """The value of ``cell`` under a decimal mark, with any usual grouping of thousands."""
    text = cell.translate(_PLAIN).strip("=\"' \t")
    if not (found := _SPELLINGS[decimal].fullmatch(text)):
        return None
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", found[0]).replace(",", "."))


def is_number(cell: str) -> bool:
    """Whether ``cell`` is a number under either decimal mark."""
    return number(cell, ".") is not None or number(cell, ",") is not None


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds names, dates or remarks, and no quantity such as 5, $5 or 5 kg."""
    bare = (re.sub(r"^[^\w.,]+|[^\d.,]+$", "", cell) for cell in cells)
    return not any(map(is_number, bare)) and not all(map(is_missing, cells))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def decimal_mark(
    wanted: Sequence[Sequence[str]],
    others: Iterable[Sequence[str]],
    lines: Sequence[int],
    separator: str,
) -> str:
    """The mark that the first unmistakable number shows. 1,120 alone could be read either way."""
    doubt = None
    for place, column in enumerate(chain(wanted, others)):
        if place == len(wanted) and doubt is None:
            break
        # A column of 1.120 and 963 is suspect, since a fixed format would have written 963.000.
        suspect = separator == ";" or (separator != "," and any(map(str.isdecimal, column)))
        for line, cell in zip(lines, column, strict=True):
            if "." in cell or "," in cell:
                point, comma = number(cell, "."), number(cell, ",")
                if (point is None) != (comma is None):
                    return "." if comma is None else ","
                if point is not None and (suspect or "," in cell):
                    doubt = doubt or (line, cell.strip(), point, comma)
    if doubt is None:
        return "."
    raise InputError(
        'On line {}, {!r} could mean {:g} or {:g}. Set decimal = "." for the first, or '
        'decimal = "," for the second.'.format(*doubt)
    )


def parse_column(
    cells: Sequence[str], lines: Sequence[int], name: str, decimal: str, missing: Collection[str]
) -> Array:
    """The cells as floats, with NaN for the usual marks of a gap and for those in ``missing``."""
    plain = cells if decimal == "." else "\0".join(cells).translate(_SWAP).split("\0")
    values = np.fromiter(map(_plain_value, plain), float, len(cells))
    for place in np.isinf(values).nonzero()[0]:
        values[place] = _value(cells[place], decimal, missing)
    if (bad := np.isinf(values).nonzero()[0]).size:
        cell = cells[bad[0]].strip()
        remedy = (
            "Its decimal mark differs from the other numbers'. Correct it, or set decimal."
            if is_number(cell) and number(cell, decimal) is None
            else f"Correct it, set missing = [{cell!r}] if it marks a gap, or leave the line out "
            f"with skip = [{lines[bad[0]]}]. If whole columns look wrong, set columns or separator."
        )
        raise InputError(
            f"On line {lines[bad[0]]}, {cell!r} in column {name} is not a finite number. {remedy}"
        )
    codes = [code for mark in missing if (code := number(mark, ".")) is not None]
    return np.where(np.isin(values, codes), np.nan, values)


def _plain_value(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.inf


def _value(cell: str, decimal: str, missing: Collection[str]) -> float:
    """Infinity stands for anything that is not a number."""
    if (value := number(cell, decimal)) is not None:
        return value
    return np.nan if is_missing(cell) or cell.strip() in missing else np.inf
