import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import leastfav as lf
from leastfav_models import AdditiveMultiplicative, LatentVariable, SharedLatent

Y = np.array([0.3, np.nan, 1.7, -0.4, 2.6])
SEEN = Y[~np.isnan(Y)]


def test_quadrature_equals_the_closed_form():
    ours, exact = LatentVariable("proportional", 0.1, "uniform"), AdditiveMultiplicative(0.1)
    nodes = np.array([[2.0], [-1], [0], [8]])
    for ask in (
        lambda model: model.log_likelihood(Y, nodes),
        lambda model: model.cdf(SEEN, nodes),
        lambda model: model.mean_and_std(nodes),
        lambda model: model.standard_residuals(Y, nodes),
        lambda model: model.log_probability(Y - 0.1, Y + 0.2, nodes),
        lambda model: model.state_moments(Y, nodes, [1, 4, 0]).mean,
        lambda model: model.state_moments(Y, nodes).variance,
        lambda model: model.predict(Y, nodes, 2, noisy=False).variance,
    ):
        assert_allclose(ask(ours), ask(exact), rtol=1e-7, atol=1e-9)
    assert ours.integration_error(Y, nodes).max() <= 1e-6


def test_a_scale_mixture_is_students_t():
    model = LatentVariable("mu", lambda x: x**-0.5, stats.gamma(2.5, scale=0.4), size=2000)
    y = np.append(np.tile(SEEN, 70), 1e4)
    assert_allclose(model.log_likelihood(y, [[1]]), stats.t(5, 1).logpdf(y).sum(), atol=1e-6)
    assert_allclose(model.state_moments(y, [[1]]).mean.ravel(), 6 / (5 + (y - 1) ** 2), atol=1e-7)
    assert_allclose(np.ravel(model.mean_and_std([[1]])), [1, stats.t(5).std()])
    assert stats.kstest(model.simulate([1], 0), stats.t(5, 1).cdf).pvalue > 0.01


def test_a_sharp_integrand_is_refined_or_reported():
    y, exact = [0.3, 20], stats.norm(0, np.hypot(1, 0.05)).logpdf([0.3, 20]).sum()
    fine = LatentVariable(lambda x, mu: mu + x, 0.05)
    assert_allclose(fine.log_likelihood(y, [[0]]), exact, atol=1e-6)
    coarse = LatentVariable(lambda x, mu: mu + x, 0.05, max_points=512)
    assert 1e-3 < abs(coarse.log_likelihood(y, [[0]]) - exact) < coarse.integration_error(y, [[0]])


@pytest.mark.parametrize("scale", [1e-2, 3e-4, 1e-8])
def test_narrow_noise_is_integrated_accurately(scale):
    gains = np.array([[0.2], [1], [2.7], [30]])
    normal = LatentVariable("proportional", scale)
    exact = stats.norm(0, np.hypot(gains, scale))
    assert_allclose(normal.log_likelihood(Y, gains), exact.logpdf(SEEN).sum(axis=1), atol=1e-6)
    assert_allclose(normal.cdf(SEEN, gains), exact.cdf(SEEN), atol=1e-6)
    assert normal.integration_error(Y, gains).max() < 1e-5
    hidden = normal.state_moments(Y, gains, [0, 1])
    assert_allclose(hidden.variance[..., 0], np.c_[scale**2 / exact.var(), np.ones(4)], rtol=1e-4)
    assert_allclose(hidden.mean[:, 0], 0.3 * gains / exact.var(), rtol=1e-6)
    if scale > 1e-8:
        uniform, closed = (
            LatentVariable("proportional", scale, "uniform"),
            AdditiveMultiplicative(scale),
        )
        y = np.abs(SEEN)
        assert_allclose(
            uniform.log_likelihood(y, gains), closed.log_likelihood(y, gains), 1e-8, 1e-6
        )


@pytest.mark.parametrize("noise", ["normal", "laplace", stats.uniform(-1, 2), stats.t(3)])
def test_every_root_of_a_sharp_integrand_is_found(noise):
    model, y = LatentVariable(lambda x, mu: (x + mu) ** 2, 1e-6, noise=noise), [0.3, 1.7, 6]
    assert_allclose(model.log_likelihood(y, [[2]]), stats.ncx2(1, 4).logpdf(y).sum(), atol=1e-5)
    assert model.integration_error(y, [[2]]) < 1e-5


def test_a_shared_latent_may_be_known_sharply():
    model, y = SharedLatent(lambda x, mu: mu + x, 1e-5), 0.7 + 1e-5 * Y
    seen = y[~np.isnan(y)]
    exact = stats.norm.logpdf(seen, seen.mean(), 1e-5).sum() + np.log(2 * np.pi * 1e-10 / 4) / 2
    assert_allclose(
        model.log_likelihood(y, [[0]]), exact + stats.norm.logpdf(seen.mean()), atol=1e-6
    )
    assert_allclose(model.state_moments(y, [[0]], [0]).variance, 1e-10 / 4, rtol=1e-5)


def test_an_observation_beyond_the_reach_of_the_quadrature_has_its_error():
    model = LatentVariable("proportional", 0.01)
    found, error = model.log_likelihood([50], [[1]]), model.integration_error([50], [[1]])
    assert found < stats.norm.logpdf(50) < found + error < -100


def test_quasi_monte_carlo_reports_its_error():
    model = LatentVariable(lambda x, a: a * x[0] + x[1] - x[2], 0.5, ["normal"] * 3)
    nodes = np.linspace(0, 2, 7)[:, None]
    exact = stats.norm(0, np.sqrt(nodes**2 + 2.25)).logpdf(SEEN).sum(axis=1)
    error = model.integration_error(Y, nodes)
    assert (np.abs(model.log_likelihood(Y, nodes) - exact) < error).all()
    assert error.max() < 0.1
    hidden = model.state_moments(Y, [[1]], [2])
    assert_allclose(hidden.mean.ravel(), np.array([1, 1, -1]) * 1.7 / 3.25, atol=0.02)


def test_a_shared_slope_is_a_correlated_gaussian():
    t = np.arange(5.0)
    model = SharedLatent(lambda x, mu: mu + t[:, None] * x, "sigma")
    nodes, seen = np.array([[0, 1], [1, 0.2]]), t[~np.isnan(Y)]
    moments = model.state_moments(Y, nodes, [0, 3])
    for row, (mu, sigma) in enumerate(nodes):
        exact = stats.multivariate_normal(cov=np.outer(seen, seen) + sigma**2 * np.eye(4))
        assert_allclose(model.log_likelihood(Y, nodes)[row], exact.logpdf(SEEN - mu))
        precision = 1 + seen @ seen / sigma**2
        assert_allclose(moments.variance[row], 1 / precision, rtol=1e-6)
        assert_allclose(moments.mean[row], seen @ (SEEN - mu) / sigma**2 / precision)
    assert model.integration_error(Y, nodes).max() <= 1e-6
    draws = np.array([model.simulate([0, 1], seed) for seed in range(500)])
    assert_allclose(np.cov(draws.T), np.outer(t, t) + np.eye(5), rtol=0.2, atol=0.5)


def test_the_probability_of_a_set_under_a_shared_latent():
    def inside(x):
        return stats.norm.pdf(x) * np.prod(stats.norm.cdf(SEEN + 1 - x) - stats.norm.cdf(SEEN - x))

    found = SharedLatent(lambda x, mu: mu + x, 1).log_probability(Y, Y + 1, [[0]])
    assert_allclose(found, np.log(integrate.quad(inside, -9, 9, epsabs=0)[0]))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: LatentVariable("mu", 1), "Neither loc nor scale"),
        (lambda: LatentVariable("line", 1, []), "at least one entry"),
        (lambda: LatentVariable("line", 1, max_points=10), "max_points"),
        (lambda: LatentVariable(lambda x, a: np.log(x - a), 1).cdf(0, [[0]]), "loc is NaN"),
        (lambda: LatentVariable(lambda x, a: a * x[:3], 1).cdf(0, [[0]]), "one number for each"),
        (lambda: LatentVariable("proportional", "s").cdf(0, [[1, 0]]), "scale is 0"),
        (lambda: LatentVariable("proportional", 1, "cauchy").mean_and_std([[1]]), "no finite"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(lf.InputError, match=message):
        ask()
