"""Coverage by simulation, with maxima found by least squares or on a fine grid."""

import numpy as np
import pytest
from scipy import stats

from leastfav_models import AdditiveMultiplicative, LocationScale, NonlinearRegression

X = np.array([1.0, 2, 3, 5, 7, 10])


def gaussian_log_ratios(noise, residuals, *, unknown_scale):
    """max log L − log L(truth), where the true scale is 1."""
    n, total, left = noise.shape[1], (noise**2).sum(axis=1), (residuals**2).sum(axis=1)
    return (total - (n + n * np.log(left / n) if unknown_scale else left)) / 2


@pytest.mark.parametrize(
    ("model", "design"),
    [
        (LocationScale("mu"), np.ones((4, 1))),
        (LocationScale(0, "sigma"), np.ones((1, 0))),
        (LocationScale(0, "sigma"), np.ones((5, 0))),
        (LocationScale("mu", "sigma"), np.ones((2, 1))),
        (LocationScale("mu", "sigma"), np.ones((30, 1))),
        (NonlinearRegression("line", X, 1), np.vander(X, 2)),
        (NonlinearRegression("line", X), np.vander(X, 2)),
        (NonlinearRegression("quadratic", X), np.vander(X, 3)),
    ],
)
@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_exact_cutoffs_cover_exactly(model, design, confidence):
    noise = np.random.default_rng(0).normal(size=(100_000, len(design)))
    basis = np.linalg.qr(design)[0]
    unknown = "sigma" in model.parameters
    ratios = gaussian_log_ratios(noise, noise - noise @ basis @ basis.T, unknown_scale=unknown)
    cutoff = model.likelihood_ratio_cutoff(noise[0], confidence)
    assert cutoff.exact
    error = np.sqrt(confidence * (1 - confidence) / len(noise))
    assert (ratios <= cutoff.log_ratio).mean() == pytest.approx(confidence, abs=4 * error)


def test_long_and_hopelessly_short_samples():
    model = LocationScale("mu", "sigma")
    for confidence in (0.01, 0.95, 1 - 1e-9):
        long = model.likelihood_ratio_cutoff(np.zeros(1_000_000), confidence)
        assert long.log_ratio == pytest.approx(stats.chi2(2).ppf(confidence) / 2, rel=1e-4)
    assert model.likelihood_ratio_cutoff([1, np.nan], 0.95).log_ratio == np.inf


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x, a, b: (a - 2 * b * np.log(x)) / x + 1, True),
        (lambda x, a, b: np.polyval([a, b], x), True),
        (lambda x, a, b: np.vander(x, 2) @ np.array([a, b]), True),
        (lambda x, a, b: a * np.exp(b * x), False),
        (lambda x, a, b: a / (b + x), False),
        (lambda x, a, b: np.minimum(a + b * x, 1e9), False),
        (lambda x, a, b: b * x if a < 1e9 else b * x**2, False),
        (lambda x, a, b: a * np.array([b, 1, 1, 1, 1, a]), False),
    ],
)
def test_only_proven_linearity_is_exact(function, exact):
    assert NonlinearRegression(function, X).likelihood_ratio_cutoff(X, 0.95).exact is exact


def test_other_noise_is_never_exact():
    uneven = NonlinearRegression("line", X, lambda x, s, t: s + t * x)
    assert not uneven.likelihood_ratio_cutoff(X, 0.95).exact
    assert not LocationScale("mu", "s", "laplace").likelihood_ratio_cutoff(X, 0.95).exact
    assert LocationScale("mu", 1, "laplace").likelihood_ratio_cutoff(X, 0.95) is None


def test_a_nonlinear_regression_on_six_points():
    model = NonlinearRegression("exponential_rise", X)
    noise = np.random.default_rng(1).normal(size=(4000, 6))
    y = 213.8 / 17.1 * -np.expm1(-0.547 * X) + noise
    shapes = -np.expm1(-np.outer(np.geomspace(0.05, 10, 1500), X))
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    best = shapes[np.abs(y @ shapes.T).argmax(axis=1)]
    residuals = y - (y * best).sum(axis=1, keepdims=True) * best
    ratios = gaussian_log_ratios(noise, residuals, unknown_scale=True)
    assert (ratios <= model.likelihood_ratio_cutoff(X, 0.95).log_ratio).mean() > 0.94
    assert (ratios <= stats.chi2(3).ppf(0.95) / 2).mean() < 0.9


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


@pytest.mark.parametrize(
    ("model", "truth", "nodes"),
    [
        (
            LocationScale("mu", "sigma", "t", noise_shape=4, size=5),
            [0, 1],
            grid(np.linspace(-2.5, 2.5, 61), np.geomspace(0.05, 5, 31)),
        ),
        (LocationScale(0, "sigma", "uniform", size=10), [1], grid(np.linspace(0.3, 1, 700))),
        (AdditiveMultiplicative(0.1), [2], grid(np.linspace(1, 3, 101))),
        (AdditiveMultiplicative(0.001), [2], grid(np.linspace(1.2, 2.1, 301))),
    ],
)
def test_approximate_cutoffs_cover(model, truth, nodes):
    rng, nodes = np.random.default_rng(2), np.vstack([truth, nodes])
    samples = [model.simulate(truth, rng) for _ in range(1000)]
    values = np.array([model.log_likelihood(y, nodes) for y in samples])
    cutoff = model.likelihood_ratio_cutoff(samples[0], 0.95)
    assert not cutoff.exact
    assert (values.max(axis=1) - values[:, 0] <= cutoff.log_ratio).mean() > 0.93
