"""What every model must do, built as a problem file would build it."""

import pickle
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import leastfav as lf

SETTINGS = tomllib.loads("""
additive_multiplicative = {noise_std = "b"}
location_scale = {loc = "a", scale = "b", noise = "t", noise_shape = [4]}
nonlinear_regression = {function = "proportional", x = [1, 2, 3, 4], noise_std = "b"}
latent_variable = {loc = "proportional", scale = "b", latent = "beta", latent_shape = [2, 3]}
shared_latent = {loc = "proportional", scale = "b", noise = "logistic"}
statsmodels = {model = "sarimax", options = {order = [1, 0, 0]}, names = ["a", "b"]}

[state_space]
transition = [["a", 1], [0, 0]]
process_std = ["b", 0.1]
observation = [1, 0]
noise_cov = 0.25
initial_cov = "stationary"
""")
NODES = np.array([[0.5, 1.0], [0.2, 2.0]])


@pytest.fixture(params=SETTINGS)
def model(request):
    return lf.create(request.param, **SETTINGS[request.param])


def test_a_model_pickles_and_simulates_reproducibly(model):
    y = model.simulate(NODES[0], np.random.default_rng(0))
    values = lf.Evaluation(model, y, NODES).log_likelihood
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.simulate(NODES[0], np.random.default_rng(0)), y)
    assert_array_equal(copy.log_likelihood(y, NODES), values)
    assert np.isfinite(values).all()


def test_any_kind_of_sample_is_read_alike(model):
    y = np.array([1, np.nan, 3, 2])
    expected = model.log_likelihood(y, NODES)
    for given in (
        y[:, None].astype(np.float32),
        pd.Series([1, None, 3, 2], dtype="Int64"),
        np.ma.masked_equal([1, 9, 3, 2], 9),
    ):
        assert_allclose(model.log_likelihood(given, NODES.tolist()), expected)
    assert_array_equal(np.isnan(model.simulate_like(y, NODES[0], 0)), np.isnan(y))


def test_loading_the_plugin_imports_nothing_heavy():
    code = (
        "import sys, leastfav_models as m; m.LocationScale('mu').log_likelihood([1, 2], [[0]]);"
        "m.StateSpace(transition=1, process_cov=1, noise_cov=1).linear_system();"
        "print({'numba', 'scipy', 'statsmodels'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("shared", [False, True])
def test_a_stack_of_samples_is_each_sample_alone(model, shared):
    if not hasattr(model, "simulate_stack"):
        return
    y = np.array([1, np.nan, 3, 2])
    samples = model.simulate_stack(y, NODES[0], 3, np.random.default_rng(0))
    assert_array_equal(np.isnan(samples), [np.isnan(y)] * 3)
    nodes = NODES[None] if shared else NODES * [[[1]], [[0.9]], [[0.5]]]
    each = map(model.log_likelihood, samples, np.broadcast_to(nodes, (3, 2, 2)))
    assert_allclose(model.stacked_log_likelihood(samples, nodes), list(each))


def test_a_result_is_a_node(model):
    names = model.parameters
    result = lf.Estimate(value=NODES[0, ::-1], names=names[::-1], guarantee=None)
    y = model.simulate(result, 0)
    assert_array_equal(y, model.simulate(NODES[0], 0))
    assert_allclose(model.log_likelihood(y, result), model.log_likelihood(y, NODES[:1]))


@pytest.mark.parametrize(
    "build",
    [
        lambda: lf.create("additive_multiplicative", noise_std="a"),
        lambda: lf.create("latent_variable", "line", "proportional"),
    ],
)
def test_a_default_name_never_merges_with_another(build):
    with pytest.raises(lf.InputError, match=r"default name|both call"):
        build()
