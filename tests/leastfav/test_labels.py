"""One policy for labels, whatever library carries them."""

import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import leastfav as lf
from leastfav import checks

NONE = lf.Guarantee(kind="none", scope="a test")
COLUMNS = {"b": [2.0, 20.0], "a": [1.0, 10.0]}
TABLES = [
    COLUMNS,
    pd.DataFrame(COLUMNS),
    pl.DataFrame(COLUMNS),
    pa.table(COLUMNS),
    xr.DataArray(pd.DataFrame(COLUMNS)),
    pd.DataFrame(COLUMNS).to_records(index=False),
    [{"b": 2, "a": 1}, {"a": 10, "b": 20}],
    [pd.Series({"b": 2, "a": 1}), pd.Series({"a": 10, "b": 20})],
    lf.Estimate(value=np.array([[2.0, 1], [20, 10]]), names=("b", "a"), guarantee=NONE),
]


@pytest.mark.parametrize("table", TABLES, ids=lambda table: type(table).__name__)
def test_columns_are_matched_by_name(table):
    assert checks.by_name(table, ("a", "b"), "nodes").tolist() == [[1, 2], [10, 20]]
    assert lf.FiniteSet(table, ["a", "b"]).nodes.tolist() == [[1, 2], [10, 20]]
    with pytest.raises(lf.InputError, match="nodes"):
        checks.by_name(table, ("a", "c"), "nodes")


@given(st.permutations("abcde"), st.permutations("abcde"))
def test_any_order_of_the_same_labels_gives_the_same_pairs(first, second):
    axis = checks.Axis({"x": first, "y": second})
    assert axis.arrange("y", np.array(second)).tolist() == first == axis.labels


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"x": "abc", "y": "cbA"}, "overlap only in part"),
        ({"x": "abc", "y": "CBA"}, "overlap only in part"),
        ({"x": range(3), "y": range(1, 4)}, "overlap only in part"),
        ({"x": (1990, 2000), "y": ("2000", "1990")}, "overlap only in part"),
        ({"x": "aab", "y": "aba"}, "repeat"),
        ({"x": "abc", "y": "cba", "matrix": None}, "matrix does not say"),
        ({"matrix": range(3), "x": "abc", "y": "cba"}, "does not say"),
    ],
)
def test_a_doubtful_pairing_is_refused(arguments, words):
    with pytest.raises(lf.InputError, match=words):
        checks.Axis(arguments)


@pytest.mark.parametrize("other", [None, "xyz", "ABC", range(3)])
def test_strangers_are_paired_by_position(other):
    axis = checks.Axis({"x": other, "y": "abc"})
    assert axis.arrange("y", np.arange(3)).tolist() == [0, 1, 2]


def test_an_entry_may_be_named_like_an_attribute():
    series = pd.Series({"columns": 1.0, "index": 2.0, "labels": 3.0, "guarantee": 4.0, "step": 5.0})
    names = sorted(series.index)
    assert checks.by_name(series, names, "y").tolist() == series[names].tolist()


def test_a_column_of_dates_is_never_taken_for_numbers():
    frame = pl.DataFrame({"day": [datetime.date(2020, 1, 1)], "y": [1.0]})
    with pytest.raises(lf.InputError, match="'day' holds times"):
        checks.as_array(frame, "y")


def test_a_covariances_rows_follow_its_columns():
    cov = pd.DataFrame([[1.0, 9], [4, 1]], index=["b", "a"], columns=["a", "b"])
    assert checks.as_covariance(cov, "cov").tolist() == [[4, 1], [1, 9]]


def test_a_result_goes_wherever_its_values_would():
    result = lf.Estimate(value=np.array([2.0, 1.0]), names=("b", "a"), guarantee=NONE)
    assert (result["a"], dict(result), [*result]) == (1, {"b": 2, "a": 1}, [2, 1])
    assert checks.as_array(dict(result), "y").tolist() == [2, 1]
    assert result in lf.Box(a=(0, 1.5), b=(1.5, 3))
    assert lf.FiniteSet([result, result]).parameters == ("b", "a")
    assert {"a": 1, "b": 2} in lf.Ball(0, center=result)
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(KeyError, match="Choose from: b, a"):
        result["c"]


def test_a_saved_result_says_what_made_it():
    def made(y):
        estimator = lf.create("bayes", lf.testing.Normal(), lf.FiniteSet(mu=[0, 1], sigma=[1, 1]))
        return lf.from_json(estimator.estimate(y).to_json()).provenance

    assert made([1, 2]) == made(pl.Series([1.0, 2.0])) != made([1, 2.000001])
    assert made([1]).estimator.startswith("Bayes(model=Normal(size=20), uncertainty=FiniteSet(2")
    assert made([1]).version == "0.1.0"


def test_a_narrow_console_gets_signs_spelt_out(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(lf.Guarantee(kind="fall_in_risk", bound=1, scope="for ‖θ‖ ≤ 2 in 東"), flush=True)
    assert rb"for ||theta|| <= 2 in \u6771" in console.buffer.getvalue()
