"""Labels that are times: whether they are in order, and which come next."""

import calendar
import functools
import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from leastfav.inputs.errors import InputError
from leastfav.inputs.labels import Labels, Names, is_from

_YEARS = (1000, 3000)
_EARLIEST_EPOCH = 1e8
"""Larger numbers are seconds since 1970, or finer units, and not the positions of rows."""
_MAX_PARSED = 400
_LOOKS_DATED = re.compile(r"\d{4}|\d+[-/.:]\d+|[A-Za-z]{3}\W+\d\d")
_YEAR_ONWARD = re.compile(r"(?<!\d)[12]\d{3}(?!\d).*")
_DATES = (
    "%Y-%m|%m-%Y|%YM%m|%YQ%m|%Y-Q%m|Q%m-%Y|%b-%Y|%B-%Y|%Y-%b|%b-%y|%b-%d|%d-%b|"
    "%Y-%m-%d|%d-%m-%Y|%m-%d-%Y|%d-%m-%y|%m-%d-%y|%d-%b-%Y|%d-%b-%y|%d-%B-%Y|%b-%d,-%Y|%B-%d,-%Y"
)
"""Formats of strptime, where "-" is any separator, and a quarter goes by its first month."""
_CLOCK = re.compile(r"[ T]\d+:\d\d(:\d\d)?(Z?)$")


def require_time_order(labels: Labels | Names, name: str) -> None:
    """Refuse a series whose labels are times, and do not run from the oldest to the newest.

    >>> require_time_order(["31/12/2019", "01/01/2020"], "y")
    """
    columns = labels.times if isinstance(labels, Labels) else ()
    index = labels.index if isinstance(labels, Labels) else labels
    # A file's other columns of times may be parts of a date, which start over.
    for times, cyclic in [*((column, True) for column in columns), (index or (), False)]:
        faults = [
            _step_back(shown, keys, cyclic or starts_over)
            for shown, keys, starts_over in (_readings(times, cyclic) if len(times) > 1 else ())
        ]
        if faults and all(faults):
            raise InputError(
                f"{name} must run from its oldest value to its newest, but {faults[0]}. Sort it by "
                "time, as sort_index does, with whatever goes with its rows."
            )


def following(labels: Names, ahead: Sequence[int]) -> tuple[Hashable, ...] | None:
    """The labels so many steps after the last, or None if they follow no rule.

    >>> following(["2020Q3", "2020Q4"], [1, 2]), following([1968, 1970], [2])
    (('2021Q1', '2021Q2'), (1974,))
    """
    if not labels:
        return None
    if isinstance(labels, range) and labels[0] < 100_000:
        return tuple(labels[-1] + step * labels.step for step in ahead) if labels.step > 0 else None
    recent, answers = labels[-_MAX_PARSED:], set()
    with suppress(TypeError, ValueError, OverflowError):  # not times, or beyond the calendar
        for form, times in _formatted(recent):
            if later := _continued(times, ahead):
                kind = str if isinstance(recent[-1], str) else int
                answers.add(tuple(kind(_written(time, form)) for time in later))
        if not answers:
            return _continued(recent, ahead)
    return answers.pop() if len(answers) == 1 else None


def _step_back(shown: Sequence[Any], keys: Sequence[Any], cyclic: bool) -> str | None:
    """The first step back in time. Clocks, and dates with no century, may start over at times."""
    steps = list(pairwise(keys))
    back = [place for place, (now, then) in enumerate(steps) if then < now]
    if back and len(back) <= sum(now < then for now, then in steps) - (not cyclic):
        back = [place for place in back if not (cyclic or _ends_summer_time(*steps[place]))]
    return f"{shown[back[0]]} comes before {shown[back[0] + 1]}" if back else None


def _ends_summer_time(now: Any, then: Any) -> bool:
    local = isinstance(then, datetime) and then.tzinfo is None
    return local and now.hour == then.hour < 4 and then.minute < 30 <= now.minute


def _readings(labels: Sequence[Any], known: bool) -> Iterator[tuple[Any, Any, bool]]:
    """Each way to read the labels, or a sample, as times, and whether those may start over.

    ``known`` says that they are times, whatever they look like.
    """
    first = next((label for label in labels if str(label) not in ("NaT", "nan", "None")), None)
    sample = labels[:: -(-len(labels) // _MAX_PARSED)]
    foreign = is_from(first, "pandas", "Period") or is_from(first, "cftime", "datetime")
    if foreign or isinstance(first, date | timedelta | np.datetime64 | np.timedelta64):
        times = [label for label in labels if type(label) is type(first)]
        yield times, times, False
    elif isinstance(first, tuple):  # a year and a month, say, or a series' name and a date
        levels = [level for level in zip(*labels, strict=False) if len(set(level)) > 1]
        if levels and any(_readings(levels[0], known)):
            numeric = all(isinstance(level[0], Real) for level in levels)
            yield from [(labels, labels, False)] if numeric else _readings(levels[0], known)
    elif isinstance(first, Real) and all(isinstance(label, Real) for label in labels):
        # Other numbers may be the positions that the rows had before they were put in order.
        low, high = min(labels), max(labels)
        dated = _YEARS[0] <= low <= high <= _YEARS[1] or low >= _EARLIEST_EPOCH
        if known or dated or any(_formatted(sample)):
            yield labels, labels, False
    elif isinstance(first, str) and _LOOKS_DATED.search(first):
        readings = [(times, "%Y" not in form) for form, times in _formatted(sample)]
        yield from ((sample, keys, cyclic) for keys, cyclic in readings or _guessed(sample))


def _formatted(labels: Sequence[Any]) -> Iterator[tuple[str, list[datetime]]]:
    """Each usual format that all the labels have, with the times that they then stand for."""
    if not all(isinstance(label, str | Integral) for label in labels):
        return
    texts = [re.sub("Q([1-4])", lambda q: f"Q{3 * int(q[1]) - 2}", str(x)) for x in labels]
    for form in _formats(re.sub(r"\d", "0", texts[-1])):
        year, code = ("", "") if "%y" in form.lower() else (" 1900", " %Y")  # or Python warns
        with suppress(ValueError):
            times = [datetime.strptime(text + year, form + code) for text in texts]
            if all(_YEARS[0] <= time.year <= _YEARS[1] for time in times):
                yield form, times


@functools.lru_cache(maxsize=64)
def _formats(example: str) -> list[str]:
    clock = ""
    if found := _CLOCK.search(example):
        clock = f"{found[0][0]}%H:%M{':%S' if found[1] else ''}{found[2]}"
        example = example[: found.start()]
    if example.isdecimal():  # strptime would take 20201 for a year and a month
        return [
            form + clock for n, form in ((4, "%Y"), (6, "%Y%m"), (8, "%Y%m%d")) if n == len(example)
        ]
    separator = next((mark for mark in "-/. " if mark in example), "-")
    return [form.replace("-", separator) + clock for form in _DATES.split("|")]


def _guessed(labels: Sequence[Any]) -> list[tuple[list[Any], bool]]:
    """Readings of text in any other format."""
    from dateutil import parser

    years = [_YEAR_ONWARD.search(str(label)) for label in labels]
    readings = []
    for dayfirst in (False,) if re.match(r"\d{4}", str(labels[0])) else (False, True):
        parse = functools.partial(parser.parse, default=datetime(2000, 1, 1), dayfirst=dayfirst)
        with suppress(ValueError, OverflowError, TypeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            times = map(parse, labels)
            utc = [time.replace(tzinfo=None) - (time.utcoffset() or timedelta()) for time in times]
            readings.append((utc, not all(years)))
    if readings or not all(years):
        return readings
    # A year and what follows it, as in 2020W01 or in any language.
    return [([[*map(int, re.findall(r"\d+", year[0]))] for year in years if year], True)]


def _continued(times: Sequence[Any], ahead: Sequence[int]) -> tuple[Any, ...] | None:
    last = times[-1]
    if len(times) == 1:
        return tuple(last + step for step in ahead) if is_from(last, "pandas", "Period") else None
    if not times[-2] < last:
        return None
    if isinstance(last, date) and (days := _by_calendar(times, ahead)):
        return tuple(last.replace(year=d.year, month=d.month, day=d.day) for d in days)
    steps = [then - now for now, then in pairwise(times)]
    if isinstance(last, Real) and not isinstance(last, Integral):
        step = (last - times[0]) / len(steps)
        return tuple(last + n * step for n in ahead) if np.allclose(steps, step, 0.02, 0) else None
    return tuple(last + n * steps[0] for n in ahead) if len(set(steps)) == 1 else None


def _by_calendar(times: Sequence[Any], ahead: Sequence[int]) -> list[date] | None:
    """The days that continue months, days or working days, whose lengths in seconds vary."""
    if len({time.time() for time in times if isinstance(time, datetime)}) > 1:
        return None
    days = [date(time.year, time.month, time.day) for time in times]
    months = [12 * day.year + day.month - 1 for day in days]
    ends = all((day + timedelta(1)).day == 1 for day in days)
    if len(set(np.diff(months))) == 1 and (ends or len({day.day for day in days}) == 1):
        later = (divmod(months[-1] + n * (months[1] - months[0]), 12) for n in ahead)
        wanted = 31 if ends else days[-1].day
        return [date(y, m + 1, min(wanted, calendar.monthrange(y, m + 1)[1])) for y, m in later]
    if len(steps := {then - now for now, then in pairwise(days)}) == 1:
        return [days[-1] + n * min(steps) for n in ahead]
    stamps = np.array(days, dtype="datetime64[D]")
    if np.is_busday(stamps).all() and np.median(np.busday_count(stamps[:-1], stamps[1:])) == 1:
        return list(np.busday_offset(stamps[-1], ahead).tolist())
    return None


def _written(time: datetime, form: str) -> str:
    return time.strftime(form.replace("Q%m", f"Q{(time.month + 2) // 3}"))
