import pickle

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage import IntervalEstimate, Pooling

NAMES = list("abcdef")
Y, SE = np.array([1, -2, 0.5, 3, 0.2, -1]), np.array([1, 0.5, 2, 1, 0.3, 1])
X, GROUPS = np.array([1, 2, 3, 5, 7, 8.0]), list("uuvvww")
PLAIN = Pooling(SE).estimate(Y)


def numbers(result):
    return np.array([result.value, result.lower, result.upper])


@st.composite
def tables(draw):
    """Values, standard errors and a target, with ties, exact units and missing ones."""
    values = st.integers(-40, 40).map(lambda n: n / 4)
    errors = st.sampled_from([1, 0.5, 3, 0, 1e-7, 30, 1e7, np.inf])
    rows = st.tuples(values | st.just(np.nan), errors, st.integers(0, 3))
    y, se, x = np.array([(draw(values), 1, 0), *draw(st.lists(rows, max_size=12))]).T
    return y, se, draw(st.sampled_from(["mean", 0.0, x[:, None], [*map(str, x)]]))


@settings(max_examples=200)
@given(tables(), st.sampled_from([0.95, 0.2, 0.9999]))
def test_each_unit_moves_toward_its_prediction_and_lies_in_its_interval(table, confidence):
    y, se, toward = table
    result = Pooling(se, toward, confidence).estimate(y)
    seen, exact = np.isfinite(y + se), np.isfinite(y) & (se == 0)
    ends = np.sort([y, result.prediction], axis=0)[:, seen]
    assert (ends[0] - 1e-9 <= result.value[seen]).all()
    assert (result.value[seen] <= ends[1] + 1e-9).all()
    assert (numbers(result)[:, exact] == y[exact]).all()
    assert np.array_equal(result.value[~seen], result.prediction[~seen], equal_nan=True)
    for part in result, result.population:
        assert (part.lower <= part.upper).all()
        assert not ((part.value < part.lower) | (part.value > part.upper)).any()
    assert lf.from_json(result.to_json()) == result


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e8)])
@pytest.mark.parametrize("toward", ["mean", X[:, None], 0.0])
def test_other_units_give_the_same_answer(toward, scale, shift):
    moved = toward if isinstance(toward, str) else scale * toward + shift
    result = Pooling(scale * SE, moved).estimate(scale * Y + shift)
    expected = numbers(Pooling(SE, toward).estimate(Y))
    assert (numbers(result) - shift) / scale == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("y", "se"), [(np.nan, 1), (np.nan, 0), (5, np.nan), (5, np.inf), (2e9, 1e9), (0, 1e300)]
)
def test_a_unit_that_tells_nothing_gets_the_prediction_and_changes_no_other(y, se):
    result = Pooling([*SE, se]).estimate([*Y, y])
    assert numbers(result)[:, :-1] == pytest.approx(numbers(PLAIN))
    assert numbers(result.population) == pytest.approx(numbers(PLAIN.population))
    assert numbers(result)[:, -1] == pytest.approx([0.161, -10.596, 10.919], abs=1e-3)
    assert "resembles the others" in str(result.guarantee)


def test_an_exact_unit_leaves_the_others_and_the_mean_uncertain_when_no_spread_is_seen():
    result = Pooling([0, 5, 5, 5, 5, 5]).estimate(Y)
    assert result.population["effect_std"] == 0
    assert result.value == pytest.approx(np.ones(6))
    assert (result.upper - result.lower)[1:].min() > 10
    assert (result.population.upper - result.population.lower).min() > 2


def test_exact_units_that_agree_do_not_hide_the_spread_of_the_others():
    result = Pooling([0, 0, 1, 1, 1, 1]).estimate([0, 0, 5, -7, 9, 4])
    assert result.factor.min() > 0.9


def test_a_lone_outlier_keeps_its_own_interval():
    y = np.append(np.random.default_rng(0).standard_normal(2000), 8)
    result = Pooling(1).estimate(y)
    assert result.value[-1] < 1
    assert result.upper[-1] == pytest.approx(9.96, abs=1e-3)


def test_one_unit_stays_as_it_is_and_predicts_no_other():
    result = Pooling(1).estimate([3, np.nan])
    expected = np.array([[3, 3], [1.04, -np.inf], [4.96, np.inf]])
    assert numbers(result) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "toward",
    [
        np.column_stack([X**0, X]),
        np.column_stack([X, 2 * X + 1, 0 * X]),
        pd.DataFrame({"x": X}).astype(object),
        pl.DataFrame({"x": X}),
        xr.DataArray(X[:, None]),
    ],
)
def test_an_intercept_is_added_and_dependent_columns_are_dropped(toward):
    result, expected = (Pooling(SE, given).estimate(Y) for given in (toward, X[:, None]))
    assert numbers(result) == pytest.approx(numbers(expected))
    intercept, slope, _ = result.population.value
    assert result.prediction == pytest.approx(intercept + slope * X)


@pytest.mark.parametrize(
    "toward",
    [
        GROUPS,
        pd.Series(GROUPS),
        pd.Categorical([1, 1, 5, 5, 9, 9]),
        pd.DataFrame({"g": pd.Categorical([1, 1, 5, 5, 9, 9], [0, 1, 5, 9])}),
        pl.Series(GROUPS, dtype=pl.Categorical),
        xr.DataArray(GROUPS),
    ],
)
def test_categories_get_a_mean_each(toward):
    expected = Pooling(SE, np.eye(3).repeat(2, axis=0)).estimate(Y)
    assert numbers(Pooling(SE, toward).estimate(Y)) == pytest.approx(numbers(expected))


def test_a_unit_that_the_others_cannot_predict_stays_raw():
    toward = pd.DataFrame({"g": list("uuuuvw"), "x": [1, 2, 4, None, 1, 1]})
    result = Pooling(SE, toward).estimate([*Y[:5], np.nan])
    raw = Y[3:5] + 1.959964 * np.outer([0, -1, 1], SE[3:5])
    assert numbers(result)[:, 3:5] == pytest.approx(raw)
    assert numbers(result)[:, 5] == pytest.approx([np.nan, -np.inf, np.inf], nan_ok=True)
    assert result.population.names == ("intercept", "g[v]", "g[w]", "x", "effect_std")
    assert np.isnan(result.population.value).tolist() == [False, False, True, False, False]


def test_a_vector_or_a_result_is_a_point():
    result = Pooling(SE, PLAIN).estimate(Y[::-1])
    centred = Pooling(SE, 0).estimate(Y[::-1] - PLAIN.value)
    assert numbers(result) == pytest.approx(numbers(centred) + PLAIN.value)
    assert result == Pooling(SE, pd.Series(PLAIN.value).to_list()).estimate(Y[::-1])


@pytest.mark.parametrize("library", [lambda x: x, xr.DataArray])
@pytest.mark.parametrize("toward", [pd.Series(X / 8, NAMES), pd.DataFrame({"x": X}, NAMES)])
def test_labels_are_matched_and_the_result_follows_y(toward, library):
    se = library(pd.Series(SE, NAMES)[::-1])
    result = Pooling(se, library(toward.loc[list("cafbde")])).estimate(library(pd.Series(Y, NAMES)))
    assert numbers(result) == pytest.approx(numbers(Pooling(SE, toward.to_numpy()).estimate(Y)))
    assert result.to_pandas().loc["b", ["raw", "raw error"]].tolist() == [-2, 0.5]


@attrs.frozen
class Mean(lf.Estimator):
    """Stands for any estimator whose results have standard errors."""

    widening: float = 1

    def estimate(self, y):
        value, se = np.array([y[0], 0.0]), np.array([y[1], 1.0])
        reach = 1.959963984540054 * self.widening * se
        guarantee = lf.Guarantee(kind="coverage", bound=0.95, scope="")
        ends = {"lower": value - reach, "upper": value + reach}
        return Fitted(value=value, standard_error=se, names=("k", "v"), guarantee=guarantee, **ends)


@attrs.frozen(eq=False, kw_only=True)
class Fitted(IntervalEstimate):
    standard_error: lf.Array

    def columns(self):
        return {**super().columns(), "standard_error": self.standard_error}


def many(widening=1):
    samples = dict(zip(NAMES, zip(Y, SE, strict=True), strict=True)) | {"failed": ()}
    return toolkit.estimate_many({name: (Mean(widening), y) for name, y in samples.items()})


def test_a_table_of_estimates_brings_its_errors_and_a_failed_group_is_predicted():
    result = Pooling(column="k").estimate(many())
    assert numbers(result) == pytest.approx(numbers(Pooling([*SE, 1]).estimate([*Y, np.nan])))
    assert result["failed"] == pytest.approx(PLAIN.population["mean"])


def test_intervals_widen_as_those_of_the_groups_do():
    result = Pooling(column="k").estimate(many(1.3))
    assert result.value[:6] == pytest.approx(PLAIN.value)
    assert (result.upper - result.lower)[:6] == pytest.approx(1.3 * (PLAIN.upper - PLAIN.lower))


def test_it_pickles_copies_and_aliases_nothing():
    y, se = Y.copy(), SE.copy()
    estimator = pickle.loads(pickle.dumps(lf.create("pooling", se, toward=GROUPS)))
    result = attrs.evolve(estimator, confidence=0.5).estimate(y)
    y[:] = se[:] = 1
    assert result == Pooling(SE, GROUPS, 0.5).estimate(Y)
    assert result.provenance.estimator.startswith("Pooling(standard_errors=[1.0, 0.5")


@pytest.mark.parametrize(("count", "drawn"), [(6, 6), (200, 200), (50_000, 1500)])
def test_the_forest_plot_follows_the_informative_units(count, drawn):
    from matplotlib.figure import Figure

    y = np.random.default_rng(0).normal(0, 2, count)
    y[:2] = np.nan, 1e6
    ax = Pooling(np.where(y == 1e6, 1e6, 1)).estimate(y).plot(Figure().subplots())
    (dots,) = (line for line in ax.lines if line.get_label() == "pooled")
    assert len(dots.get_xdata()) == drawn
    assert -30 < ax.get_xlim()[0] < dots.get_xdata().min() < ax.get_xlim()[1] < 30


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: Pooling([1, -1]), "standard_errors must be at least 0"),
        (lambda: Pooling(np.eye(3)), "standard_errors must have"),
        (lambda: Pooling(SE, confidence=95), "confidence"),
        (lambda: Pooling(SE, "means"), "Did you mean 'mean'"),
        (lambda: Pooling(SE, [1, np.nan]), "toward must be finite"),
        (lambda: Pooling(SE, pd.DataFrame({"t": pd.date_range("2020", periods=6)})), "times"),
        (lambda: Pooling(1, list(map(str, range(5000)))), "limit is 1,000"),
        (lambda: Pooling(SE, X + 1990).estimate(Y), r"covariate.*x\[:, None\]"),
        (lambda: Pooling(SE, GROUPS[:5]).estimate(Y), "toward is for 5 units"),
        (lambda: Pooling(SE[:3]).estimate(Y), "standard_errors is for 3 units"),
        (lambda: Pooling(SE).estimate([Y, Y]), r"shape is \(2, 6\)"),
        (lambda: Pooling(1).estimate([1, np.inf]), "NaN for a missing value"),
        (lambda: Pooling(np.inf).estimate(Y), "nothing to pool"),
        (lambda: Pooling().estimate(Y), "needs standard_errors"),
        (lambda: Pooling(many()), r"Pooling\(\).estimate\(table\)"),
        (lambda: Pooling().estimate(many()), "column='k'"),
        (lambda: Pooling(column="K").estimate(many()), "Did you mean 'k'"),
        (lambda: Pooling(pd.Series(SE, list("abcdeX"))).estimate(pd.Series(Y, NAMES)), "in part"),
        (lambda: Pooling(pd.Series(SE)[::-1], GROUPS).estimate(pd.Series(Y)), "which order"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(lf.InputError, match=words):
        attempt()
