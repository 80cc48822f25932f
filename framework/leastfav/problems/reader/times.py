"""The columns that say when each row was observed."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from leastfav.problems.reader.numerals import folded, is_text, number

_UNITS = ("date", "datetime", "timestamp", "year", "quarter", "month", "week", "day", "time", "t")
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d|\b(1[6-9]|2[01])\d\d(?![\d.,])|[A-Za-z]{3}-\d\d$")
_NUMERIC_DATE = re.compile(r"(1[5-9]|2[01])\d\d([01]\d([0-3]\d)?)?(\.0+)?")
_CALENDAR_STEPS = (0, 1, 3, 5, 7, 10, 100)  # 100 is a month, in 20240131


def time_unit(title: str) -> str:
    """The unit of time that a title such as "Time (s)" names, if it does."""
    word = re.sub(r"[(\[].*|\s", "", folded(title))
    return word if word in _UNITS else ""


def are_dates(title: str, cells: Sequence[str]) -> bool:
    """Numbers such as 1970 and 20240131 need a title that says so, or a calendar's steps."""
    if not all(_NUMERIC_DATE.fullmatch(cell.strip()) for cell in cells):
        return is_text(cells) and all(_DATE.search(cell) for cell in cells if cell.strip())
    steps = np.abs(np.diff([*map(float, cells)]))
    regular = len(steps) > 1 and steps.any() and np.median(steps) in _CALENDAR_STEPS
    return bool(regular or time_unit(title))


def times_among(columns: Iterable[tuple[str, Sequence[str]]]) -> tuple[Sequence[Any], ...]:
    """The columns of times, from the coarsest to the first that changes at most steps.

    A finer one, such as the hour of a daily reading, says nothing about the order.
    """
    by_unit: dict[str, Sequence[Any]] = {}
    for title, column in columns:
        cells = [cell.strip() for cell in column if cell.strip()]
        if cells and (unit := "date" if are_dates(title, cells) else time_unit(title)):
            numbers = [number(cell.replace(",", "."), ".") for cell in cells]
            by_unit.setdefault(unit, cells if None in numbers else numbers)
    times = []
    for values in (by_unit[unit] for unit in _UNITS if unit in by_unit):
        times.append(values)
        if 2 * sum(now != then for now, then in pairwise(values)) >= len(values):
            break
    return tuple(times)
