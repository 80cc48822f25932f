import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import leastfav as lf
from leastfav_models import AdditiveMultiplicative

MODEL = AdditiveMultiplicative(noise_std=0.1)
GAINS = [2, -2, 0.05, 1.9e-3, -2.1e-3, 1e-5, 1e-12, 0]
VALUES = [-30, -2.9, -0.79, -0.1, 0, 0.3, 1, 2.05, 2.81, 14]


def log_integral(log_function, gain, y):
    """log ∫ over X in [0, 1], by adaptive quadrature that is told where the peak is."""
    peak = np.clip(y / gain, 0, 1) if gain else 0.5
    top = log_function(np.array([0, peak, 1])).max()
    breaks = np.clip(peak + np.outer([-1, 1], 10.0 ** np.arange(-4, 0)), 0, 1).ravel()
    area = integrate.quad(
        lambda x: np.exp(log_function(x) - top), 0, 1, points=breaks, epsabs=0, epsrel=1e-10
    )
    return top + np.log(area[0])


@pytest.mark.parametrize("gain", GAINS)
@pytest.mark.parametrize("y", VALUES)
def test_everything_equals_quadrature(gain, y):
    def log_mean(log_function):
        return log_integral(lambda x: log_function((y - gain * x) / 0.1, x), gain, y)

    density = log_mean(lambda z, x: -z * z / 2)
    found = MODEL.log_likelihood([y], [[gain]])
    assert_allclose(found, density - np.log(0.1 * np.sqrt(2 * np.pi)), rtol=1e-12, atol=1e-9)
    below, above = (log_mean(lambda z, x, s=s: special.log_ndtr(s * z)) for s in (1, -1))
    assert_allclose(MODEL.cdf(y, [[gain]]), np.exp(below), rtol=1e-8, atol=1e-300)
    assert_allclose(MODEL.log_probability([-np.inf], [y], [[gain]]), below, rtol=1e-12, atol=1e-9)
    assert_allclose(MODEL.log_probability([y], [np.inf], [[gain]]), above, rtol=1e-12, atol=1e-9)

    moments = MODEL.state_moments([y], [[gain]])
    with np.errstate(divide="ignore"):
        mean = np.exp(log_mean(lambda z, x: np.log(x + 1) - z * z / 2) - density) - 1
        square = log_mean(lambda z, x: np.log((x - mean) ** 2 + 1e-9) - z * z / 2)
    assert_allclose(moments.mean, mean, atol=1e-9)
    assert_allclose(moments.variance, np.exp(square - density) - 1e-9, rtol=1e-6)


def test_a_huge_outlier_and_a_faint_noise():
    assert_allclose(MODEL.log_likelihood([1e9], [[1e-9], [0]]), -0.5e20, rtol=1e-12)
    faint = AdditiveMultiplicative(1e-12)
    assert_allclose(faint.log_likelihood([0.3, 1.9], [[2]]), 2 * np.log(0.5))
    moments = faint.state_moments([0.3, np.nan], [[2]])
    assert_allclose(moments.mean.ravel(), [0.15, 0.5])
    assert_allclose(moments.variance.ravel(), [0.25e-24, 1 / 12])


def test_samples_follow_the_law():
    model = AdditiveMultiplicative("sigma", size=5000)
    node = np.array([[-2, 0.3]])
    y = model.simulate(node[0], 1)
    assert stats.kstest(model.uniform_residuals(y, node)[0], "uniform").pvalue > 0.01
    assert_allclose(np.ravel(model.mean_and_std(node)), [y.mean(), y.std()], atol=0.03)


def test_noise_must_be_positive():
    with pytest.raises(lf.InputError, match="noise_std must be"):
        AdditiveMultiplicative(0)
    with pytest.raises(lf.InputError, match="not positive at the node a=1, s=-1"):
        AdditiveMultiplicative("s").log_likelihood([1], [[1, -1]])
