"""Shrinkage beside the bare NumPy expression, and the time that its constant takes; pooling."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import leastfav as lf
from leastfav_shrinkage import (
    AutoregressiveNoise,
    ConditionallyGaussian,
    KnownCovariance,
    OrnsteinUhlenbeckLevy,
    Pooling,
    Shrinkage,
)
from tests.benchmarks.timing import Row, best_time

BALL = lf.Ball(radius=3)


def measure(full=False) -> Iterator[Row]:
    yield batch(10**6, 10, "center")
    yield batch(10**6, 10, "mean")
    yield batch(10, 10**6, "center")
    yield from constants()
    yield from (pooling(units, covariates) for units in (50, 10**6) for covariates in (0, 3))


def batch(rows, dim, toward):
    y = np.random.default_rng(0).standard_normal((rows, dim))
    estimator = Shrinkage(ConditionallyGaussian(dim, 1, 2), BALL, toward=toward)

    def pull(residual):
        norms = np.linalg.norm(residual, axis=1, keepdims=True)
        return np.maximum(1 - estimator.threshold / norms, 0) * residual

    def bare():
        if toward == "center":
            return pull(y)
        mean = y.mean(axis=1, keepdims=True)
        return mean + pull(y - mean)

    np.testing.assert_allclose(estimator.estimate(y).value, bare(), atol=1e-12)
    ours, theirs = best_time(partial(estimator.estimate, y)), best_time(bare)
    case = f"{rows:,} vectors of dimension {dim:,} toward the {toward}, checks included"
    return Row(case, ours, "NumPy", theirs)


def pooling(units, covariates):
    rng = np.random.default_rng(0)
    se, x = 20 ** rng.uniform(-0.25, 0.25, units), rng.standard_normal((units, covariates))
    y = rng.normal(x.sum(axis=1), np.hypot(se, 0.7))
    ours = best_time(lambda: Pooling(se, x if covariates else "mean").estimate(y), budget=2)
    toward = f"a regression on {covariates} covariates" if covariates else "the mean"
    return Row(f"Pooling {units:,} units toward {toward}, with every interval", ours)


def constants():
    rng = np.random.default_rng(0)
    variances, cov = rng.uniform(1, 2, 10**6), np.cov(rng.standard_normal((200, 400)))
    continuous = partial(
        OrnsteinUhlenbeckLevy, max_reversion=5, min_brownian_variance=1, max_total_variance=2
    )
    for case, model in (
        ("eigenvalue bounds, p = 1,000,000", partial(ConditionallyGaussian, 10**6, 1, 2)),
        ("AR(1), p = 1,000,000", partial(AutoregressiveNoise, 10**6, 0.5)),
        ("variances, p = 1,000,000", partial(KnownCovariance, variances=variances)),
        ("a covariance, p = 200", partial(KnownCovariance, cov)),
        (
            "continuous time, p = 5, 10 periods of 100 samples",
            partial(continuous, 5, periods=10, samples_per_period=100),
        ),
        (
            "continuous time, p = 101, 1,000 periods of 10,000 samples",
            partial(continuous, 101, periods=1000, samples_per_period=10_000),
        ),
    ):
        ours = best_time(lambda model=model: Shrinkage(model(), BALL))
        yield Row(f"The constant for {case}", ours)
