"""What is known without noise stays put, and the guarantee stays true."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import leastfav as lf
from leastfav.testing import strategies
from leastfav_baselines import JamesStein
from leastfav_shrinkage import KnownCovariance, Shrinkage

VARIANCES = np.array([0, 0, 1, 1, 1, 1.0])
Y = np.array([0.7, -1.1, 2, -1, 0.5, 1.5])
TARGETS = ["center", "mean", np.arange(6.0)[:, None], np.eye(6)[:, :3]]


@pytest.mark.parametrize("toward", TARGETS)
@pytest.mark.parametrize("noise", [{"variances": VARIANCES}, {"cov": np.diag(VARIANCES)}])
def test_exact_entries_stay_and_the_others_shrink_as_if_alone(noise, toward):
    result = Shrinkage(KnownCovariance(**noise), lf.Ball(3), toward=toward).estimate(Y)
    rest = toward if isinstance(toward, str) else toward[2:]
    alone = Shrinkage(KnownCovariance(np.eye(4)), lf.Ball(3), toward=rest).estimate(Y[2:])
    assert result.value[:2].tolist() == Y[:2].tolist()
    assert result.value[2:] == pytest.approx(alone.value)
    assert result.improvement == pytest.approx(alone.improvement)
    assert ("directions that have noise" in str(result.guarantee)) == (toward is not TARGETS[-1])


@pytest.mark.parametrize("toward", ["origin", "mean", 0.3])
def test_james_stein_leaves_exact_entries_too(toward):
    result = JamesStein(2 * VARIANCES, toward=toward).estimate(3 * Y)
    alone = JamesStein(2, toward=toward).estimate(3 * Y[2:])
    assert result.value[:2].tolist() == (3 * Y[:2]).tolist()
    assert result.value[2:] == pytest.approx(alone.value)
    assert result.guarantee.bound == 16


def test_a_coefficient_that_exact_observations_fix_stays():
    matrix = np.eye(6) + np.tril(np.full((6, 6), 0.3))
    noise = KnownCovariance(variances=VARIANCES)
    estimator = Shrinkage(lf.LinearModel(matrix), lf.Ball(3), noise=noise, toward="mean")
    moved = estimator.estimate(Y).value - estimator.unshrunk(Y)
    assert moved[:2].tolist() == [0, 0]
    assert np.linalg.norm(moved) == pytest.approx(estimator.threshold)
    assert estimator.threshold > 0.1


@settings(max_examples=60)
@given(
    strategies.covariances(6, max_condition=1e4),
    arrays(float, (6, 2), elements=st.integers(-2, 2)),
    arrays(float, 6, elements=st.integers(-3, 3)),
    st.sampled_from([0, 0.5, 2]),
)
def test_any_covariance_keeps_its_exact_directions_and_its_guarantee(cov, toward, way, radius):
    values, axes = np.linalg.eigh(cov)
    unit, noisy = values[-1] ** 0.5 or 1, values > 1e-9 * values[-1]
    theta = unit * (toward.sum(axis=1) + radius * way / (np.linalg.norm(way) or 1))
    shocks = np.random.default_rng(0).standard_normal((4000, noisy.sum()))
    y = theta + shocks @ (axes[:, noisy] * values[noisy] ** 0.5).T
    result = Shrinkage(KnownCovariance(cov), lf.Ball(unit * radius), toward=toward).estimate(y)
    assert np.abs((result.value - y) @ axes[:, ~noisy]).max(initial=0) <= 1e-7 * unit
    falls = np.square(y - theta).sum(axis=1) - np.square(result.value - theta).sum(axis=1)
    assert falls.mean() + 5 * falls.std() / len(y) ** 0.5 >= result.improvement
