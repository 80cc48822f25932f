"""Labels that are times."""

import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from leastfav.inputs.errors import InputError
from leastfav.inputs.labels import Labels, Names, is_from

_YEARS = (1000, 3000)
_LOOKS_DATED = re.compile(r"\d{4}|\d+[-/.:]\d+|[A-Za-z]{3}\W+\d\d")
_QUARTER = re.compile(r"\W?Q([1-4])\W?", re.IGNORECASE)
_MAX_PARSED = 400


def require_time_order(labels: Labels | Names, name: str) -> None:
    """Refuse a series whose labels are times, and do not run from the oldest to the newest.

    >>> require_time_order(["31/12/2019", "01/01/2020"], "y")
    """
    fault = None
    if isinstance(labels, Labels):
        fault = next(([t[0], t[-1]] for t in labels.times if _runs_backwards(t)), None)
        labels = None if fault else labels.index
    for shown, times in _readings(labels) if labels is not None and len(labels) > 1 else ():
        steps = enumerate(pairwise(times))
        if (place := next((i for i, (now, then) in steps if then < now), None)) is None:
            return
        fault = fault or shown[place : place + 2]
    if fault:
        raise InputError(
            f"{name} must run from its oldest value to its newest, but {fault[0]} comes before "
            f"{fault[1]}. Sort it by time, as sort_index does, with whatever goes with its rows."
        )


def _runs_backwards(times: Sequence[Any]) -> bool:
    """Whether most steps go back, however they are read. Clocks and months start over at times."""
    readings = [keys for _, keys in _readings(times)]
    if isinstance(times[0], str):  # a year and what follows it, as in 2020M01 or in any language
        dated = (re.search(r"[12]\d{3}.*|$", time) for time in times)
        readings = readings or [[[*map(int, re.findall(r"\d+", d[0]))] for d in dated if d]]
    return all(
        sum(then < now for now, then in pairwise(keys)) > sum(a < b for a, b in pairwise(keys))
        for keys in readings or [times]
    )


def _readings(labels: Sequence[Any]) -> Iterator[tuple[Sequence[Hashable], Sequence[Any]]]:
    """Each way in which the labels, or a sample of them, can be read as times."""
    first = labels[0]
    if isinstance(first, date | timedelta | np.datetime64) or is_from(first, "pandas", "Period"):
        if len(known := [label for label in labels if type(label) is type(first)]) > 1:
            yield known, known
    elif isinstance(first, Real):
        # Other numbers may be the positions that the rows had before they were put in order.
        if all(isinstance(x, Real) and _YEARS[0] <= float(x) <= _YEARS[1] for x in labels):
            yield labels, labels
    elif isinstance(first, str) and _LOOKS_DATED.search(first):
        sample = labels[:: -(-len(labels) // _MAX_PARSED)]
        for dayfirst in False, True:
            with suppress(ValueError, OverflowError, TypeError):
                yield sample, [_parsed(label, dayfirst) for label in sample]


def _parsed(text: str, dayfirst: bool) -> datetime:
    from dateutil import parser

    text = _QUARTER.sub(
        lambda quarter: f" {['Jan', 'Apr', 'Jul', 'Oct'][int(quarter[1]) - 1]} ", text
    )
    with warnings.catch_warnings(action="ignore"):
        time = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=dayfirst)
    return time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
