"""The true risk falls by at least ``improvement``, where that is hardest."""

import numpy as np
import pytest

import leastfav as lf
from leastfav_shrinkage import (
    AutoregressiveNoise,
    ConditionallyGaussian,
    KnownCovariance,
    Shrinkage,
)
from tests.leastfav_shrinkage import oracles


def targets(dim):
    line = np.column_stack([np.ones(dim), np.arange(dim)])
    return {"center": line[:, :0], "mean": line[:, :1], "line": line}


def assert_risk_falls(model, cov, noise, target, radius, matrix=None):
    """``noise`` has the mean covariance ``cov``, and is added to θ or to ``matrix`` @ θ."""
    design = np.eye(len(cov)) if matrix is None else matrix
    columns, weights = targets(design.shape[1])[target], np.linalg.pinv(design)
    estimator = Shrinkage(
        model if matrix is None else lf.LinearModel(matrix),
        lf.Ball(radius),
        noise=None if matrix is None else model,
        toward=columns if target == "line" else target,
        positive_part=False,  # the weaker estimator
    )
    assert estimator.improvement > 0
    for theta in oracles.hard_means(weights @ cov @ weights.T, radius, columns):
        least, _ = oracles.fall_interval(estimator, theta, design @ theta, noise)
        assert least >= estimator.improvement


everywhere = pytest.mark.parametrize("target", ["center", "mean", "line"])


@pytest.mark.parametrize("constant", ["sharp", "paper"])
@pytest.mark.parametrize("dim", [2, 3, 10, 200])
@pytest.mark.parametrize("radius", [0.3, 3, 30])
def test_white_noise_by_quadrature(radius, dim, constant):
    estimator = Shrinkage(ConditionallyGaussian(dim, 1, 1), lf.Ball(radius), constant=constant)
    centre, edge = (oracles.white_fall(estimator.threshold, dim, d) for d in (0, radius))
    assert centre > edge > estimator.improvement * (1 + 1e-5)


@pytest.mark.parametrize("dim", [3, 10, 200])
def test_the_guarantee_is_attained_at_radius_zero(dim):
    estimator = Shrinkage(ConditionallyGaussian(dim, 1, 1), lf.Ball(0))
    assert oracles.white_fall(estimator.threshold, dim, 0) == pytest.approx(estimator.improvement)


@everywhere
@pytest.mark.parametrize("loud", [0, 1, 4, 5])
def test_eigenvalue_bounds(loud, target):
    rng = np.random.default_rng(loud)
    cov = oracles.rotated([2] * loud + [1] * (5 - loud), rng)
    assert_risk_falls(ConditionallyGaussian(5, 1, 2), cov, oracles.gaussian(cov, rng), target, 2)


@everywhere
def test_a_random_covariance_with_no_sure_bound(target):
    rng = np.random.default_rng(1)
    variances = 1 + rng.pareto(3, (20_000, 1))  # their mean is 1.5
    noise = np.sqrt(variances) * rng.standard_normal((20_000, 6))
    model = ConditionallyGaussian(6, 1, mean_max_eigenvalue=1.5)
    assert_risk_falls(model, 1.5 * np.eye(6), noise, target, 2)


@everywhere
@pytest.mark.parametrize("diagonal", [False, True])
def test_known_covariance(diagonal, target):
    rng, values = np.random.default_rng(2), [0, 0.3, 1, 1, 2, 9]
    cov = np.diag(values) if diagonal else oracles.rotated(values, rng)
    model = KnownCovariance(variances=values) if diagonal else KnownCovariance(cov)
    assert_risk_falls(model, cov, oracles.gaussian(cov, rng), target, 1.5)


@everywhere
@pytest.mark.parametrize(("dim", "limit"), [(4, 0.9), (6, 0.2), (20, 0.5)])
@pytest.mark.parametrize("share", [-1, 0, 1])
def test_autoregressive_noise(share, dim, limit, target):
    cov = oracles.autoregressive_cov(dim, share * limit)
    noise = oracles.gaussian(cov, np.random.default_rng(3), 10_000)
    assert_risk_falls(AutoregressiveNoise(dim, limit), cov, noise, target, 2)


@everywhere
@pytest.mark.parametrize(
    ("model", "cov"),
    [
        (ConditionallyGaussian(12, 1, 2), np.eye(12)),
        (ConditionallyGaussian(12, 1, 2), 2 * np.eye(12)),
        (KnownCovariance(variances=range(12)), np.diag(np.arange(12.0))),
        (AutoregressiveNoise(12, 0.4), oracles.autoregressive_cov(12, 0.4)),
        (AutoregressiveNoise(12, 0.4), oracles.autoregressive_cov(12, -0.4)),
    ],
)
def test_least_squares_coefficients(model, cov, target):
    rng = np.random.default_rng(4)
    matrix = rng.standard_normal((12, 5)) + 0.5
    assert_risk_falls(model, cov, oracles.gaussian(cov, rng), target, 0.7, matrix)


@pytest.mark.parametrize("seed", range(5))
def test_the_positive_part_is_never_worse(seed):
    rng = np.random.default_rng(seed)
    cov, theta = oracles.rotated([1, 1.5, 4], rng), rng.normal(0, 0.5, 3)
    y, ball = theta + oracles.gaussian(cov, rng), lf.Ball(np.linalg.norm(theta))
    plain, positive = (
        Shrinkage(KnownCovariance(cov), ball, positive_part=flag).estimate(y).value - theta
        for flag in (False, True)
    )
    gain = (plain**2 - positive**2).sum(axis=1)
    assert gain.mean() > 4 * gain.std() / len(gain) ** 0.5


@pytest.mark.parametrize("correlation", [-0.9, 0, 0.6])
def test_the_autoregressive_simulator_is_stationary(correlation):
    model = AutoregressiveNoise(7, 0.9, innovation_std=2)
    y = model.simulate(np.arange(7), 0, correlation=correlation, size=50_000)
    cov = oracles.autoregressive_cov(7, correlation, 2)
    assert y.mean(axis=0) == pytest.approx(np.arange(7), abs=0.1)
    assert np.cov(y.T) == pytest.approx(cov, abs=0.03 * cov[0, 0])
