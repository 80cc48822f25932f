import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import leastfav as lf
from leastfav_models import NonlinearRegression

X = np.array([1.0, 2, 3, 5, 7, 10])
Y = np.array([1.1, 1.4, np.nan, 1.9, 2.1, 2.2])
SEEN = ~np.isnan(Y)
NODES = np.array([[2, 0.5, 0.2], [2.5, 0.3, 0.4]])


def rise(x, limit, rate):
    return limit * (1 - np.exp(-rate * x))


def scalar_rise(x, limit, rate):
    return [limit * (1 - math.exp(-rate * value)) for value in x]


@pytest.mark.parametrize("function", [rise, scalar_rise, "exponential_rise"])
@pytest.mark.parametrize("noise", [stats.norm(), stats.t(4), stats.gumbel_r()])
def test_every_ability_equals_scipy(function, noise):
    model = NonlinearRegression(function, X, weights=X, noise=noise)
    assert model.parameters == ("limit", "rate", "sigma")
    limit, rate, sigma = NODES.T[..., None]
    scale = (sigma / np.sqrt(X))[:, SEEN]
    z = (Y - rise(X, limit, rate))[:, SEEN] / scale
    assert_allclose(model.log_likelihood(Y, NODES), (noise.logpdf(z) - np.log(scale)).sum(axis=1))
    assert_allclose(model.uniform_residuals(Y, NODES), noise.cdf(z))
    assert_allclose(model.standard_residuals(Y, NODES), (z - noise.mean()) / noise.std())
    assert_allclose(model.log_probability(Y, Y + np.inf, NODES), noise.logsf(z).sum(axis=1))
    curve, new = (model.predict(Y, NODES, [4, 20], noisy=noisy) for noisy in (False, True))
    assert_allclose(curve.mean, rise(np.array([4, 20]), limit, rate))
    assert not curve.variance.any()
    assert_allclose(new.mean, curve.mean + sigma * noise.mean())
    assert_allclose(new.variance, np.tile(sigma**2 * noise.var(), 2))


def test_noise_may_be_listed_or_follow_x():
    listed = NonlinearRegression(rise, X, noise_std=0.1 * X)
    growing = NonlinearRegression(rise, X, noise_std=lambda x, share: share * x)
    assert_allclose(
        listed.log_likelihood(Y, [[2, 0.5]]), growing.log_likelihood(Y, [[2, 0.5, 0.1]])
    )
    assert_allclose(growing.predict(Y, [[2, 0.5, 0.1]], 30).variance, 9)
    with pytest.raises(lf.InputError, match="unknown at new x"):
        listed.predict(Y, [[2, 0.5]], X)


@pytest.mark.parametrize("transposed", [False, True])
def test_several_regressors(transposed):
    x = np.random.default_rng(0).normal(size=(2, 3000))
    mean = 2 * x[0] - x[1]
    if transposed:
        model = NonlinearRegression(lambda x, a, b: x @ [a, b], x.T, 0.5)
    else:
        model = NonlinearRegression(lambda x, a, b: a * x[0] + b * x[1], x, 0.5)
    y = model.simulate([2, -1], 0)
    assert stats.kstest((y - mean) / 0.5, "norm").pvalue > 0.01
    assert_allclose(model.log_likelihood(y, [[2, -1]]), stats.norm(mean, 0.5).logpdf(y).sum())
    assert_allclose(model.predict(y, [[2, -1]], [[1, 0], [0, 1]]).mean, [[2, -1]])
    assert model.likelihood_ratio_cutoff(y, 0.95).exact


def test_a_function_that_reduces_is_not_mixed_across_nodes():
    model = NonlinearRegression(lambda x, a: x**a / np.sum(x**a), X, 1)
    expected = [stats.norm(X**a / np.sum(X**a)).logpdf(X).sum() for a in range(6)]
    assert_allclose(model.log_likelihood(X, np.arange(6)[:, None]), expected)


def test_a_constant_function():
    model = NonlinearRegression(lambda x, mu: mu, X, 1)
    assert_allclose(model.log_likelihood(Y, [[2]]), stats.norm(2).logpdf(Y[SEEN]).sum())
    assert model.predict(Y, [[2]], [0, 1, 2]).mean.tolist() == [[2, 2, 2]]


def test_a_pole_is_impossible_and_nan_is_refused():
    model = NonlinearRegression(lambda x, a: np.sqrt(a) / (x - a), X)
    assert model.log_likelihood(Y, [[2, 1]]) == -np.inf
    assert np.isfinite(model.log_likelihood(Y, [[3, 1]]))  # the pole is at the missing value
    with pytest.raises(lf.InputError, match="function is NaN at the node a=-1"):
        model.log_likelihood(Y, [[4, 1], [-1, 1]])
    with pytest.raises(lf.InputError, match=r"noise_std is negative.* sigma=-1"):
        model.log_likelihood(Y, [[4, -1]])


def test_a_registered_curve_can_be_renamed():
    model = NonlinearRegression(lf.create("exponential_rise", parameters=["b1", "b2"]), X)
    assert model.parameters == ("b1", "b2", "sigma")
    expected = NonlinearRegression(rise, X).log_likelihood(Y, NODES)
    assert_allclose(model.log_likelihood(Y, NODES), expected)


@pytest.mark.parametrize(
    ("name", "node", "value"),
    [
        ("line", [1, 3], 7),
        ("proportional", [3], 6),
        ("quadratic", [1, 3, 5], 27),
        ("exponential_decay", [3, math.log(2)], 0.75),
        ("logistic", [4, math.log(3), 1], 3),
        ("michaelis_menten", [3, 4], 1),
        ("power_law", [3, 3], 24),
    ],
)
def test_registered_curves(name, node, value):
    assert_allclose(NonlinearRegression(name, X, 1).predict(Y, [node], 2).mean, value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"function": "a * x"}, "Unknown component"),
        ({"function": 3}, "must be a function"),
        ({"function": lambda x, *b: b[0] * x}, "its own name"),
        ({"function": lambda x, limit, rate: limit * np.outer(x, x)}, "one number for each"),
        ({"x": X[:5]}, "y has 6 values"),
        ({"x": [1, np.nan, 3, 4, 5, 6]}, "x must be finite.* row 1"),
        ({"noise_std": [1, 1, 1, 0, 1, 1]}, r"noise_std\[3\] is 0"),
        ({"weights": [np.nan, 1, 1, 1, 1, 1]}, "weights must be finite.* row 0"),
        ({"function": lambda x, amp, sigma: amp}, "default name for noise_std"),
        ({"function": lambda x, amp, sigma=1: amp}, "default name for noise_std"),
        ({"function": lambda x, amp, s=1: amp, "noise_std": "s"}, "has a default in function"),
        ({"weights": X - 1}, "weights must be positive"),
        ({"weights": [1, 2]}, "weights has 2"),
        ({"noise_std": 0}, "noise_std must be"),
        ({"noise_std": lambda sigma: sigma * X}, "Use weights"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(lf.InputError, match=message):
        NonlinearRegression(**{"function": rise, "x": X} | settings).log_likelihood(Y, NODES)


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="there is no wider float")
def test_overflow_inside_the_function_is_mended():
    model = NonlinearRegression(lambda x, rate: np.exp(rate * x) / (1 + np.exp(rate * x)), X, 1)
    assert_allclose(model.log_likelihood(X, [[100], [500]]), stats.norm(1).logpdf(X).sum())


def test_defaulted_arguments_are_estimated_if_the_set_names_them():
    def curve(x, limit=2.0, rate=0.5, shift=0.0):
        return rise(x, limit, rate) + shift

    model, plain = NonlinearRegression(curve, X), NonlinearRegression(rise, X)
    assert model.parameters == ("sigma",)
    bound = model.bound(["sigma", "rate", "limit"])
    assert bound.parameters == plain.parameters
    assert_allclose(bound.log_likelihood(Y, NODES), plain.log_likelihood(Y, NODES))
    only_rate = model.bound(["rate", "sigma"]).log_likelihood(Y, NODES[:1, 1:])
    assert_allclose(only_rate, plain.log_likelihood(Y, NODES[:1]))
    node = {"rate": 0.3, "sigma": 0.1, "limit": 2.5}
    assert_allclose(model.simulate(node, 0), plain.simulate(node, 0))
    assert_allclose(model.predict(Y, node, [4]).mean, [[rise(4, 2.5, 0.3)]])


TABLE = {"u": X, "v": X[::-1] ** 2}
FORMS = [
    pd.DataFrame(TABLE),
    pl.DataFrame(TABLE),
    np.rec.fromarrays(list(TABLE.values()), names=list(TABLE)),
    xr.DataArray(np.column_stack(list(TABLE.values())), coords={"i": range(6), "c": ["u", "v"]}),
]


@pytest.mark.parametrize("x", [*FORMS, TABLE])
@pytest.mark.parametrize(
    "function", [lambda x, a, b: a * x["u"] + b * x["v"], lambda x, a, b: a * x.u + b * x.v]
)
def test_a_table_is_read_by_name(x, function):
    model = NonlinearRegression(function, x, 1)
    expected = stats.norm.logpdf(Y - 2 * X - 0.5 * TABLE["v"])[SEEN].sum()
    assert_allclose(model.log_likelihood(Y, [[2, 0.5]]), expected)
    assert model.simulate([2, 0.5], 0).shape == (6,)
    assert model.likelihood_ratio_cutoff(Y, 0.9).exact
    for at in ({"v": [4], "u": [1]}, pl.DataFrame({"v": [4], "w": [0], "u": [1]}), [[1, 4]]):
        assert_allclose(model.predict(Y, [[2, 0.5]], at).mean, 4)


@pytest.mark.parametrize("x", FORMS)
def test_a_table_is_still_an_array(x):
    model = NonlinearRegression(lambda x, a, b: a * x[:, 0] + b * x.T[1], x, 1)
    at = pd.DataFrame({"v": [4], "u": [1]})
    assert_allclose(model.predict(Y, [[2, 0.5]], at).mean, 4)
    assert_allclose(model.predict(Y, [[2, 0.5]], x).mean[0], 2 * X + 0.5 * TABLE["v"])


def test_a_frame_may_hold_text_and_be_used_as_a_frame():
    frame = pd.DataFrame({"size": X, "site": list("aabbab"), "remark": [None, *"abcde"]})
    mean = 2 * X + 3 * (frame["site"] == "b")
    for function, x in [
        (lambda x, a, b: a * x.size + b * (x.site == "b"), frame),
        (lambda x, a, b: a * x.iloc[:, 0].values + b * x.site.eq("b").values, frame.iloc[:, :2]),
    ]:
        found = NonlinearRegression(function, x, 1).log_likelihood(Y, [[2, 3]])
        assert_allclose(found, stats.norm.logpdf(Y - mean)[SEEN].sum())


@pytest.mark.parametrize("wrap", [np.asarray, lambda x: pl.DataFrame({"u": x}), lambda x: {"u": x}])
def test_blank_rows_are_skipped(wrap):
    def centred(x, a, b):
        u = x if np.ndim(x) == 1 else x["u"]
        return a + b * (u - u.mean())

    gappy = np.where(SEEN, X, np.nan)
    model = NonlinearRegression(centred, wrap(gappy), 0.1 * gappy, weights=gappy)
    short = NonlinearRegression(centred, X[SEEN], 0.1 * X[SEEN], weights=X[SEEN])
    assert_allclose(model.log_likelihood(Y, [[2, 1]]), short.log_likelihood(Y[SEEN], [[2, 1]]))
    assert_allclose(model.simulate([2, 1], 0)[SEEN], short.simulate([2, 1], 0))
    with pytest.raises(lf.InputError, match="blank in row 2"):
        NonlinearRegression(centred, wrap(gappy), 1).log_likelihood(X, [[2, 1]])


def test_a_noise_function_that_vanishes_is_named():
    model = NonlinearRegression(rise, X - 1, lambda x, sigma: sigma * x)
    with pytest.raises(lf.InputError, match="noise_std is 0 in row 0"):
        lf.Evaluation(model, Y, NODES)


@pytest.mark.parametrize("wrap", [lambda series: series, xr.DataArray])
def test_rows_are_matched_by_label(wrap):
    x, y, std = (pd.Series(values, list("abcdef")) for values in (X, Y, 0.1 * X))
    expected = NonlinearRegression(rise, X, 0.1 * X).log_likelihood(Y, NODES[:, :2])
    model = NonlinearRegression(rise, wrap(x), wrap(std[::-1]))
    shuffled = wrap(y[list("cabfed")])
    assert_allclose(model.log_likelihood(shuffled, NODES[:, :2]), expected)
    evaluation = lf.Evaluation(model, shuffled, NODES[:, :2])
    assert_allclose(evaluation.log_likelihood, expected)
    assert list(evaluation.labels.index) == list("abcdef")
    with pytest.raises(lf.InputError, match="overlap only in part"):
        model.arrange(wrap(y.rename({"a": "z"})))
    with pytest.raises(lf.InputError, match="which order"):
        NonlinearRegression(rise, X, wrap(std)).arrange(shuffled)


@pytest.mark.parametrize(("std", "scale"), [("sigma", "sigma"), (0.1 * X, None)])
def test_the_sum_of_squares_is_the_likelihood(std, scale):
    model = NonlinearRegression(rise, X, std, weights=X, noise=stats.norm(0, 2))
    squares, nodes = model.least_squares(Y), NODES[:, : len(model.parameters)]
    assert (squares.scale, squares.linear) == (scale, False)
    standard = squares.residuals(nodes) / (NODES[:, 2:] if scale else 1)
    assert_allclose(standard, model.standard_residuals(Y, nodes))
    assert NonlinearRegression(rise, X, "limit").least_squares(Y) is None
