import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
    assert list(loaded.to_pandas().index) == list(index)
    np.testing.assert_array_equal(loaded.value, frame)
    assert str(index.tolist()[0]) in loaded.summary()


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
    assert [tag for tag in bundled if "stored_as" not in vars(_RECORD_TYPES[tag])] == []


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
