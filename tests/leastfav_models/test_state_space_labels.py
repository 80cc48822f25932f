import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import leastfav as lf
from leastfav_models import StateSpace

RNG = np.random.default_rng(0)
STATES, CHANNELS, YEARS = ["level", "slope"], ["a", "b", "c"], range(1990, 2002)
Y = pd.DataFrame(RNG.normal(size=(12, 3)), YEARS, CHANNELS)
PARTS = {
    "transition": pd.DataFrame([[0.9, 0.5], [0, 0.3]], STATES, STATES),
    "process_std": pd.Series([1, 0.2], STATES),
    "observation": pd.DataFrame(RNG.normal(size=(3, 2)), CHANNELS, STATES),
    "noise_cov": pd.DataFrame(np.diag([1, 2, 3]) + 0.5, CHANNELS, CHANNELS),
    "observation_offset": pd.DataFrame(RNG.normal(size=(14, 3)), range(1990, 2004), CHANNELS),
}
PLAIN = {name: part.to_numpy() for name, part in PARTS.items()}
NONE = np.empty((1, 0))
LEVEL = StateSpace(transition=1, process_std=1, noise_std=1)


@pytest.mark.parametrize("wrap", [pd.DataFrame, xr.DataArray, pl.from_pandas])
def test_states_and_channels_are_matched_by_name(wrap):
    model = StateSpace(
        transition=PARTS["transition"].iloc[::-1],
        process_std=PARTS["process_std"].iloc[::-1],
        observation=xr.DataArray(PARTS["observation"].iloc[:, ::-1]),
        noise_cov=PARTS["noise_cov"].iloc[::-1, [1, 0, 2]],
        observation_offset=wrap(PARTS["observation_offset"].iloc[:, ::-1]),
    )
    expected = StateSpace(**PLAIN).state_moments(Y.to_numpy(), NONE).mean
    assert_allclose(model.state_moments(wrap(Y[["c", "a", "b"]]), NONE).mean, expected)
    assert (list(model.state_labels), list(model.channel_labels)) == (STATES, CHANNELS)


def test_channels_are_the_states_if_each_is_seen_as_it_is():
    model = StateSpace(transition=PARTS["transition"], process_std=1, noise_std=1)
    y = Y[["a", "b"]].set_axis(STATES, axis=1)
    expected = model.log_likelihood(y.to_numpy(), NONE)
    assert_allclose(model.log_likelihood(y[STATES[::-1]], NONE), expected)


@pytest.mark.parametrize(
    ("parts", "y", "message"),
    [
        ({}, Y.set_axis(["c", "b", "A"], axis=1), "overlap only in part"),
        ({"observation": PLAIN["observation"]}, Y[CHANNELS[::-1]], "which order"),
        ({}, Y[::-1], "oldest"),
        ({}, Y.set_axis(range(1991, 2003)), "overlap only in part"),
        ({"observation_offset": PARTS["observation_offset"][::-1]}, Y, "oldest"),
        (
            {
                "transition": xr.DataArray(
                    np.ones((12, 2, 2)), {"dim_0": YEARS[::-1]}, ["dim_0", "i", "j"]
                )
            },
            Y,
            "oldest",
        ),
    ],
)
def test_doubtful_labels_are_refused(parts, y, message):
    with pytest.raises(lf.InputError, match=message):
        StateSpace(**PARTS | parts).log_likelihood(y, NONE)


def test_a_forecast_continues_the_labels():
    evaluation = lf.Evaluation(StateSpace(transition=1, process_std="q", noise_std=1), Y.a, [[1]])
    assert lf.Prediction(2).labels(evaluation, evaluation.labels) == (2002, 2003)
    assert lf.Prediction([1, 10]).labels(evaluation, evaluation.labels) == (2002, 2011)


def test_an_error_bar_may_be_blank_where_y_is():
    y, std = np.array([1, np.nan, 2, 3]), np.array([1, np.nan, 1, 1])
    model = StateSpace(transition=1, process_std=1, noise_std=std)
    assert_allclose(model.log_likelihood(y, NONE), LEVEL.log_likelihood(y, NONE))
    assert np.isnan(model.simulate(rng=0)).tolist() == np.isnan(y).tolist()
    with pytest.raises(lf.InputError, match="blank at step 1"):
        model.log_likelihood(np.ones(4), NONE)
    with pytest.raises(lf.InputError, match="noise_std must be finite"):
        StateSpace(transition=np.eye(2), process_std=1, noise_std=[1, np.nan])
