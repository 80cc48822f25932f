from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastfav as lf
from leastfav.inputs.dates import following

MONTHS = pd.date_range("2018-11-01", periods=30, freq="MS")
DAYS = pd.date_range("2019-12-15", periods=30)
HOURS = pd.date_range("2020-01-31 12:00", periods=30, freq="h")
REGULAR = [
    range(1871, 1901),
    list(range(1900, 2050, 5)),
    *(pd.period_range("2019-12-30", periods=30, freq=freq) for freq in ("Y", "Q", "M", "W", "2D")),
    *(
        pd.date_range("2019-12-30", periods=30, freq=f)
        for f in ("YE", "QS", "ME", "W", "B", "15min")
    ),
    *(pd.date_range("2020-03-01", periods=30, freq=f, tz="Europe/Paris") for f in ("D", "36h")),
    [day.date() for day in MONTHS],
    pd.timedelta_range(0, periods=30, freq="10ms"),
    *(MONTHS.strftime(form) for form in ("%Y-%m", "%b-%y", "%YM%m", "%B %Y", "%d %b %Y")),
    *(DAYS.strftime(form) for form in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%b %d, %Y")),
    *(HOURS.strftime(form) for form in ("%Y-%m-%dT%H:%MZ", "%d/%m/%Y %H:%M:%S")),
    pd.period_range("2019Q3", periods=30, freq="Q").astype(str),
    MONTHS.strftime("%Y%m").astype(int),
    DAYS.strftime("%Y%m%d").astype(int),
    list(range(1_700_000_000, 1_700_000_030)),
]
ORDERED = [
    HOURS.strftime("%H:%M"),
    DAYS.strftime("%A, %d %B %Y"),
    [f"{year}W{week:02}" for year in (2019, 2020) for week in (1, 2, 3)],
    ["Nov-68", "Dec-68", "Jan-69", "Feb-69"],
    [(day.year, day.month) for day in MONTHS],
    [("north", day) for day in DAYS],
    [pd.NaT, *DAYS],
    pd.date_range("2020-10-25", periods=12, freq="30min", tz="Europe/Paris").tz_localize(None),
]


@pytest.mark.parametrize("labels", REGULAR + ORDERED)
def test_only_the_order_of_time_is_accepted(labels):
    lf.checks.require_time_order(tuple(labels), "y")
    with pytest.raises(lf.InputError, match="oldest value to its newest"):
        lf.checks.require_time_order(tuple(labels)[::-1], "y")


@pytest.mark.parametrize("labels", [[5, 3, 9], ["c", "b", "a"], [date(2020, 1, 1)] * 3])
def test_other_labels_say_nothing_of_time(labels):
    lf.checks.require_time_order(labels, "y")
    assert following(labels, [1]) is None


@pytest.mark.parametrize("labels", REGULAR)
def test_regular_labels_are_continued(labels):
    labels = tuple(labels)
    assert following(labels[:25], [1, 2, 5]) == (labels[25], labels[26], labels[29])


def test_doubtful_labels_are_not_continued():
    assert following(["01/01/2020", "01/02/2020", "01/03/2020"], [10]) is None
    assert following(tuple(DAYS[[0, 1, 5, 7]]), [1]) is None
    np.testing.assert_allclose(following([1990.0, 1990.25, 1990.5], [2]), [1991])


@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), min_size=2, max_size=6))
def test_iso_dates_are_accepted_just_when_sorted(days):
    texts = [day.isoformat() for day in days]
    lf.checks.require_time_order(sorted(texts), "y")
    if texts != sorted(texts):
        with pytest.raises(lf.InputError):
            lf.checks.require_time_order(texts, "y")
