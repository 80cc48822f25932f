import math

import numpy as np
import pytest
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
        ({"x": [1, 2, np.nan]}, "x must be finite"),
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
