import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastfav as lf
from leastfav_models import LocationScale

Y = np.array([0.3, 1.2, np.nan, 2.5, 0.9])
SEEN = Y[~np.isnan(Y)]
NODES = np.array([[0.0, 1.0], [-1.0, 2.5], [0.2, 0.6]])


@pytest.mark.parametrize(
    ("settings", "noise"),
    [
        ({}, stats.norm()),
        ({"noise": stats.norm(1, scale=2)}, stats.norm(1, 2)),
        ({"noise": stats.Normal(mu=1, sigma=2)}, stats.norm(1, 2)),
        ({"noise": "T", "noise_shape": [4]}, stats.t(4)),
        ({"noise": stats.t(df=3, loc=1, scale=2)}, stats.t(3, 1, 2)),
        ({"noise": stats.laplace}, stats.laplace()),
        ({"noise": "gamma", "noise_shape": 2}, stats.gamma(2)),
        ({"noise": 2 * stats.Uniform(a=-1, b=1)}, stats.uniform(-2, 4)),
    ],
)
def test_every_ability_equals_scipy(settings, noise):
    model = LocationScale("mu", "sigma", **settings, size=2000)
    loc, scale = NODES.T[..., None]
    z = (SEEN - loc) / scale
    assert_allclose(model.log_likelihood(Y, NODES), (noise.logpdf(z) - np.log(scale)).sum(axis=1))
    assert_allclose(model.uniform_residuals(Y, NODES), noise.cdf(z))
    assert_allclose(model.cdf(SEEN.reshape(2, 2), NODES), noise.cdf(z).reshape(3, 2, 2))
    assert_allclose(model.standard_residuals(Y, NODES), (z - noise.mean()) / noise.std())
    mean, std = model.mean_and_std(NODES)
    assert_allclose([mean, std], [(loc + scale * noise.mean())[:, 0], scale[:, 0] * noise.std()])
    inside = noise.cdf(z + 0.5 / scale) - noise.cdf(z - 2 / scale)
    assert_allclose(model.log_probability(Y - 2, Y + 0.5, NODES), np.log(inside).sum(axis=1))
    ends = np.array(model.predict(Y, NODES, 3).interval(0.9))
    assert_allclose(noise.mean() + ends * noise.std(), noise.interval(0.9))
    assert stats.kstest((model.simulate(NODES[1], 0) + 1) / 2.5, noise.cdf).pvalue > 0.01


def test_a_large_shift_loses_nothing():
    y = 1e8 + 1e-4 * np.random.default_rng(0).normal(size=1000)
    found = LocationScale("mu", 1e-4).log_likelihood(y, [[1e8]])
    assert_allclose(found, stats.norm(0, 1e-4).logpdf(y - 1e8).sum(), rtol=1e-12)


def test_outliers_and_far_sets_stay_finite():
    student = LocationScale("mu", noise=stats.t(4))
    assert_allclose(student.log_likelihood([1e200], [[0]]), np.log(12) - 1000 * np.log(10))
    far = LocationScale("mu").log_probability([50, -np.inf], [np.inf, -50], [[0]])
    assert_allclose(far, 2 * stats.norm.logsf(50))


def test_chunks_join_up():
    y, nodes = np.linspace(-1, 1, 500), np.linspace(-1, 1, 1000)[:, None]
    found = LocationScale("mu", noise="laplace").log_likelihood(y, nodes)
    assert_allclose(found, stats.laplace.logpdf(y - nodes).sum(axis=1))


@pytest.mark.parametrize("noise", ["normal", "cauchy"])
def test_degenerate_scales(noise):
    model = LocationScale("mu", "sigma", noise)
    assert model.log_likelihood([1, 2], [[1, 0]]) == -np.inf
    assert model.cdf([0, 1, 2], [[1, 0]]).tolist() == [[0, 1, 1]]
    with pytest.raises(lf.InputError, match="is inf at the node mu=1, sigma=0"):
        lf.Evaluation(model, [1, 1], [[1, 0]]).best_node()
    with pytest.raises(lf.InputError, match="scale is negative at the node mu=1, sigma=-1"):
        model.log_likelihood([1, 2], [[1, 1], [1, -1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": "laplas"}, "Did you mean 'laplace'"),
        ({"noise": "t"}, r"noise_shape must list .*\(df\)"),
        ({"noise": "t", "noise_shape": [-1]}, "valid arguments"),
        ({"noise": "t", "noise_shape": ["nu"]}, "noise_shape must be real"),
        ({"noise": stats.t(4), "noise_shape": [4]}, "given by name"),
        ({"noise": stats.poisson(3)}, "continuous"),
        ({"noise": stats.norm([0, 1])}, "one distribution"),
        ({"scale": 0}, "scale must be"),
        ({"scale": [1, 2]}, "single number"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(lf.InputError, match=message):
        LocationScale("mu", **settings)


def test_bad_calls_are_refused():
    model = LocationScale("mu", noise="cauchy")
    with pytest.raises(lf.MissingAbilityError, match="not finite"):
        model.mean_and_std([[0]])
    with pytest.raises(lf.InputError, match="single column"):
        model.log_likelihood(np.ones((3, 2)), [[0]])
    with pytest.raises(lf.InputError, match="one column for each"):
        model.log_likelihood(Y, [0, 1])


@pytest.mark.parametrize("noise", ["vonmises", stats.vonmises(2)])
def test_a_periodic_law_is_refused(noise):
    with pytest.raises(lf.InputError, match="vonmises_line"):
        LocationScale("mu", noise=noise, noise_shape=[2] if isinstance(noise, str) else ())


@pytest.mark.parametrize("kind", [np.float32, np.int8, np.float16, np.longdouble, np.array])
@pytest.mark.parametrize("family", [stats.t, stats.gamma])
def test_shapes_may_have_any_numpy_type(kind, family):
    ours, plain = (LocationScale("mu", noise=family(a, scale=a)) for a in (kind(4), 4.0))
    assert ours.log_likelihood([1.5, 3], [[0]]) == plain.log_likelihood([1.5, 3], [[0]])
    assert ours.mean_and_std([[0]]) == plain.mean_and_std([[0]])


def test_a_far_outlier_keeps_its_laplace_density():
    model = LocationScale("mu", 1.0, noise="laplace")
    assert model.log_likelihood([1e4], [[0.0]]) == pytest.approx([-1e4 - np.log(2)])
