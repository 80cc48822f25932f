"""Shrinkage and James-Stein pair every argument by its labels, and answer in the order of y."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import leastfav as lf
from leastfav_baselines import JamesStein
from leastfav_shrinkage import (
    AutoregressiveNoise,
    ConditionallyGaussian,
    KnownCovariance,
    OrnsteinUhlenbeckLevy,
    Shrinkage,
)

NAMES, OTHER = list("abcde"), list("dbeac")
Y = pd.Series([1.0, -2, 2, 4, 0.5], NAMES)
POINT = pd.Series([0.0, 1, 0, 2, -1], NAMES)
VARIANCES = pd.Series([1.0, 2, 3, 4, 0], NAMES)
COV = pd.DataFrame(np.diag(VARIANCES) + 0.3, NAMES, NAMES)
MATRIX = pd.DataFrame({"u": [1.0, 1, 0, 3, 1], "v": [0.0, 1, 2, 1, 5]}, NAMES)
WHITE, BALL = ConditionallyGaussian(5, 1, 2), lf.Ball(9)

ESTIMATORS = [
    lambda v: JamesStein(v(VARIANCES**0.5), toward=POINT),
    lambda v: JamesStein(toward=v(POINT)),
    lambda v: Shrinkage(WHITE, lf.Ball(9, v(POINT))),
    lambda v: Shrinkage(KnownCovariance(np.eye(5)), BALL, toward=v(MATRIX)),
    lambda v: Shrinkage(KnownCovariance(variances=v(VARIANCES)), lf.Ball(9, POINT), toward=MATRIX),
    lambda v: Shrinkage(KnownCovariance(v(COV.T).T), lf.Ball(9, v(POINT)), toward="mean"),
]


def shuffled(table):
    return table.loc[OTHER]


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize("library", [lambda x: x, xr.DataArray])
def test_settings_in_another_order_change_nothing(build, library):
    expected = build(lambda table: table).estimate(Y.to_numpy())
    result = build(lambda table: library(shuffled(table))).estimate(Y)
    assert result.names == expected.names == tuple(NAMES)
    assert result.value == pytest.approx(expected.value)
    assert (result.value != Y).any()


@pytest.mark.parametrize("build", ESTIMATORS)
@pytest.mark.parametrize("library", [pd.Series, xr.DataArray, lambda y: pl.DataFrame([dict(y)])])
def test_the_result_follows_y(build, library):
    estimator = build(lambda table: table)
    result = estimator.estimate(library(shuffled(Y)))
    assert result.names == tuple(OTHER)
    assert result.value.ravel() == pytest.approx([estimator.estimate(Y)[name] for name in OTHER])


@pytest.mark.parametrize("build", ESTIMATORS)
def test_labels_that_overlap_in_part_are_refused(build):
    with pytest.raises(lf.InputError, match="only in part"):
        build(lambda table: table).estimate(Y.rename({"a": "A", "b": "z"}))


def test_a_regression_matches_its_rows_and_its_columns():
    center = pd.Series({"u": 1.0, "v": 0.0})
    noise = KnownCovariance(COV)
    expected = Shrinkage(lf.LinearModel(MATRIX), lf.Ball(9, center), noise=noise).estimate(Y)
    estimator = Shrinkage(lf.LinearModel(shuffled(MATRIX)), lf.Ball(9, center[::-1]), noise=noise)
    assert dict(estimator.estimate(Y[::-1])) == pytest.approx(dict(expected))


@pytest.mark.parametrize("model", [AutoregressiveNoise(5, 0.5), KnownCovariance(COV.to_numpy())])
def test_two_orders_beside_unlabelled_noise_are_ambiguous(model):
    with pytest.raises(lf.InputError, match="which order it follows"):
        Shrinkage(model, lf.Ball(9, POINT)).estimate(shuffled(Y))


def test_a_dated_path_is_not_read_backwards():
    bounds = {"max_reversion": 1, "min_brownian_variance": 1, "max_total_variance": 2}
    model = OrnsteinUhlenbeckLevy(3, periods=1, samples_per_period=4, **bounds)
    path = Y.set_axis(pd.date_range("2020", periods=5))
    assert Shrinkage(model, BALL).estimate(path).names is None
    with pytest.raises(lf.InputError, match="oldest"):
        Shrinkage(model, BALL).estimate(path[::-1])


def test_a_result_goes_wherever_its_values_would():
    past = JamesStein().estimate(shuffled(Y))
    values = past.to_pandas()["estimate"]
    assert Shrinkage(WHITE, BALL, toward=past).estimate(POINT) == Shrinkage(
        WHITE, lf.Ball(9, past)
    ).estimate(POINT)
    for use in (
        lambda given: Shrinkage(WHITE, lf.Ball(9, given)).estimate(POINT),
        lambda given: Shrinkage(WHITE, lf.Ball(9, POINT)).estimate(given),
        lambda given: JamesStein(toward=given).estimate(POINT),
    ):
        assert use(past) == use(values)
        assert use(past).provenance == use(values).provenance is not None
