import json
import os
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import leastfav as lf

NONE = lf.Guarantee(kind="none", scope="a test")
STORED = sorted(Path(__file__).parent.glob("format_*/*.json"))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 9, 2),
        pd.Index(["007", "<b>"]),
        pd.Index([1871, 1872]),
        pd.date_range("2020", periods=2, tz="UTC"),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
        pd.MultiIndex.from_product([["a"], pd.period_range("2020", periods=2, freq="W")]),
        pd.date_range("2020", periods=2, freq="ns"),
        pd.date_range("2021-10-31 00:30Z", periods=2, freq="h").tz_convert("Europe/Paris"),
        pd.DatetimeIndex(["1500-01-01", None], dtype="datetime64[s]"),
        pd.period_range("2020Q3", periods=2, freq="Q-MAR"),
        pd.to_timedelta([1, None]),
        pd.interval_range(0.5, periods=2, closed="left"),
        pd.interval_range(pd.Timestamp("2020"), periods=2),
        pd.CategoricalIndex(pd.cut([1, 5], 2)),
        pd.Index([1, None], dtype="Int64"),
        pd.Index([date(2020, 2, 29), date(2020, 3, 1)]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_values_and_labels_survive_a_file(index, tmp_path):
    frame = pd.DataFrame([[0.1, -np.inf], [np.nan, 1e-310]], index, ["u", "v"])
    labels = lf.checks.labels_of(frame)
    result = lf.Estimate(
        value=frame.to_numpy(), guarantee=NONE, index=labels.index, names=labels.columns
    )
    result.save(tmp_path / "result.json")
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    loaded = lf.load(tmp_path / "result.json")
    assert loaded == result
    assert repr(loaded.index) == repr(result.index)
    # pandas 2 has two libraries for one time zone.
    pd.testing.assert_frame_equal(loaded.to_pandas(), result.to_pandas(), check_index_type=False)
    np.testing.assert_array_equal(loaded.value, frame)
    assert str(index.tolist()[0]).removesuffix(" 00:00:00") in loaded.summary()


def holding(value):
    return lf.Report(text="", results={"it": value})


LABELS = st.one_of(
    st.none(),
    st.integers(-(2**128), 2**128),
    st.text(),
    st.binary(),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.datetimes(),
    st.decimals(allow_nan=False),
    st.fractions(max_denominator=10**9, min_value=-9, max_value=9),
    st.uuids(),
)
DTYPES = [
    "?",
    "i1",
    "u8",
    "f2",
    "f4",
    "f8",
    "c8",
    "c16",
    ">c16",
    "U3",
    "S2",
    "M8[D]",
    "M8[ns]",
    "m8[s]",
]
VALUES = st.recursive(
    LABELS
    | st.floats()
    | st.complex_numbers()
    | arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, min_side=0)),
    lambda inner: st.lists(inner).map(tuple) | st.dictionaries(LABELS, inner),
    max_leaves=5,
)


@given(VALUES)
def test_whatever_a_record_holds_comes_back(value):
    loaded = lf.from_json(holding(value).to_json())
    assert loaded == holding(value)
    assert type(loaded.results["it"]) is type(value)
    np.testing.assert_equal(loaded.results["it"], value)


@pytest.mark.parametrize(
    "value",
    [
        np.datetime64("2020-01-01T00:00:00.000000001"),
        np.datetime64("2020-03"),
        np.datetime64("NaT", "s"),
        np.timedelta64(3, "h"),
        np.array([("a", 1), None, Decimal("1.10")], dtype=object),
        np.array([[1 + 2j, np.inf], [np.nan, -1j]]).T,
    ],
    ids=repr,
)
def test_numpys_values_keep_their_types(value):
    loaded = lf.from_json(holding(value).to_json())
    assert loaded == holding(value)
    assert repr(loaded.results["it"]) == repr(value)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (np.zeros(2), np.zeros((2, 1))),
        (np.array([np.nan, 1]), np.array([1, np.nan])),
        (np.array([1j]), np.array([-1j])),
        ((np.ones(1),), (np.ones((1, 1)),)),
        (np.ones(1), 1.0),
        (pd.Timestamp(1), pd.Timestamp(2)),
        (pd.Period("2020", "Y"), "2020"),
        ((pd.NA, 1), (1, pd.NA)),
        (timedelta(1), object()),
    ],
)
def test_different_records_are_unequal(one, other):
    assert holding(one) != holding(other) != holding(one)


def test_two_classes_with_one_tag_are_refused(monkeypatch):
    monkeypatch.setattr("leastfav.results.records._RECORD_TYPES", {})

    def define(name):
        return attrs.frozen(eq=False)(type(name, (lf.Record,), {"stored_as": "mine.Result"}))

    define("First")
    first = define("First")()  # as when a notebook's cell is run again
    text = first.to_json()
    assert lf.from_json(text) == first
    define("Second")
    for use in first.to_json, lambda: lf.from_json(text):
        with pytest.raises(lf.PluginError, match=r"First and .*Second .* stored_as"):
            use()


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    NONE.save(path := tmp_path / "result.json")
    path.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(path)
    holding(1).save(link)
    with pytest.raises(lf.InputError, match="cannot be stored"):
        holding(object()).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*result\.json"):
        holding(2).save(path)
    assert lf.load(path) == holding(1)
    assert (sorted(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([link, path], 0o600)


def array(dtype, shape, items):
    return json.dumps({"type": "array", "dtype": dtype, "shape": shape, "items": items})


OUTSIZED = {
    "lists": "[" * 2000 + "]" * 2000,
    "tuples": '{"type": "tuple", "items": [' * 60 + "]}" * 60,
    "an integer": "9" * 400,
    "a longer integer": "9" * 10_000,
    "an integer in an array": f"[{'9' * 400}]",
    "a small type": array("int8", [1], [300]),
    "wide text": array("U400000000", [20], ["a"] * 20),
    "ragged text": array("str", [20_001], ["a" * 20_000] + [""] * 20_000),
    "a type with a shape": array("(40000,40000)f8", [1], [1]),
    "a shape": array("float64", [10**6, 10**6], [1]),
    "an empty shape": array("float64", [0, 10**12], []),
    "a range": '{"type": "range", "items": [0, 1000000000000, 1]}',
    "a longer range": f'{{"type": "range", "items": [0, {10**30}, 1]}}',
    "a zone": '{"type": "datetime", "text": "2020-01-01T00:00Z", "zone": "Nowhere/Town"}',
    "a fraction": '{"type": "fraction", "numerator": 1, "denominator": 0}',
}


@pytest.mark.parametrize("kind", OUTSIZED)
def test_an_outsized_or_damaged_value_is_refused(kind):
    with pytest.raises(lf.InputError):
        lf.from_json(holding("?").to_json().replace('"?"', OUTSIZED[kind]))


def test_saving_refuses_what_loading_would():
    endless = []
    endless.append(endless)
    for value in endless, 10**400, range(10**12):
        with pytest.raises(lf.LimitError):
            holding(value).to_json()


def leaves(stored):
    """Every number and text, counted."""
    if isinstance(stored, dict):
        stored = [item for key, item in stored.items() if key != "format"]
    if not isinstance(stored, list):
        return Counter([] if stored is None else [stored])
    return sum(map(leaves, stored), Counter())


@pytest.mark.parametrize("path", STORED, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_stored_results_open_whole(path):
    result = lf.load(path)
    assert leaves(json.loads(path.read_text("utf-8"))) <= leaves(json.loads(result.to_json()))
    assert lf.from_json(result.to_json()) == result


def test_every_bundled_record_type_has_a_stored_example():
    from leastfav.results.records import _RECORD_TYPES

    for plugin in lf.plugins():
        plugin.announced("leastfav_records")
    stored = "".join(p.read_text("utf-8") for p in STORED)
    bundled = [tag for tag in _RECORD_TYPES if tag.startswith("leastfav")]
    assert [tag for tag in bundled if f'"{tag}"' not in stored] == []
    kinds = [kind for tag in bundled for kind in _RECORD_TYPES[tag].values()]
    assert [kind for kind in kinds if "stored_as" not in vars(kind)] == []
    assert len(kinds) == len(bundled)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a whole leastfav result"),
        ("[]", "not a whole leastfav result"),
        ('{"format": 3}', "Upgrade"),
        ('{"format": 1, "type": "os.system"}', "Unknown result type"),
        ('{"format": 1, "type": "leastfav.Estimate"}', "not a whole leastfav result"),
        (NONE.to_json(), "not a Estimate"),
    ],
)
def test_other_text_is_refused(text, words):
    with pytest.raises(lf.InputError, match=words):
        lf.Estimate.from_json(text)


def test_printed_bounds_are_rounded_the_safe_way():
    assert "at most 1.00001 " in str(
        lf.Guarantee(kind="mean_square_error", bound=1.000001, scope="x")
    )
    assert "at least 1.99999 " in str(lf.Guarantee(kind="fall_in_risk", bound=1.999999, scope="x"))


def test_a_large_value_has_a_short_summary():
    assert len(lf.Estimate(value=np.zeros((10**5, 50)), guarantee=NONE).summary()) < 1500
