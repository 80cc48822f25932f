import math
import pickle

import numpy as np
import pytest
from scipy import stats

import leastfav as lf
from leastfav_shrinkage import ConditionallyGaussian, OrnsteinUhlenbeckLevy, Shrinkage
from tests.leastfav_shrinkage import oracles

NOTHING = np.empty((5, 0))


def build(dim=5, **changes):
    settings = {
        "periods": 4,
        "samples_per_period": 12,
        "max_reversion": 5,
        "min_brownian_variance": 1,
        "max_total_variance": 2,
    }
    return OrnsteinUhlenbeckLevy(dim, **settings | changes)


def true_cov(model, reversion):
    weights = oracles.path_weights(model.times, model.dim)
    return weights @ oracles.ornstein_uhlenbeck_cov(model.times, reversion) @ weights.T


@pytest.mark.parametrize(("reversion", "spread"), [(0, 4), (1, 2.985), (5, 2.079)])
def test_fine_sampling_gives_the_constants_of_continuous_time(reversion, spread):
    model = build(periods=10, samples_per_period=5000, max_reversion=reversion)
    bounds = model.bounds(NOTHING)
    assert 10 * bounds.spread == pytest.approx(spread, abs=5e-4)
    assert 10 * bounds.mean_trace == pytest.approx(5 * 2, rel=1e-5)


@pytest.mark.parametrize("limit", [0, 1e-9, 0.3, 5, 50, 1e4])
@pytest.mark.parametrize(("periods", "samples"), [(1, 5), (3, 7), (6, 20)])
@pytest.mark.parametrize("rank", [0, 2])
def test_the_bounds_are_the_extremes_over_the_whole_range(rank, periods, samples, limit):
    model = build(periods=periods, samples_per_period=samples, max_reversion=limit, jumps=False)
    span = np.linalg.qr(np.random.default_rng(0).standard_normal((5, rank)))[0]
    reversions = [0, *(limit * np.logspace(-4, 0, 17))]
    spread, largest, trace = np.transpose(
        [oracles.spectrum(true_cov(model, k), span) for k in reversions]
    )
    bounds = model.bounds(span)
    extremes = spread.min(), 2 * largest.max(), 2 * trace.max()
    assert bounds.sure == pytest.approx(extremes, rel=1e-8)
    assert np.all(np.subtract(bounds.sure, extremes) * [-1, 1, 1] >= 0)


def test_rare_jumps_raise_the_mean_of_the_largest_eigenvalue_by_their_whole_trace():
    _, largest, trace = oracles.spectrum(true_cov(build(), 0), NOTHING)
    assert build().bounds(NOTHING).mean_largest == pytest.approx(largest + trace)


@pytest.mark.parametrize("samples", [5, 12, 100])
def test_the_unshrunk_estimate_is_unbiased_however_coarse_the_sampling(samples):
    model, theta = build(samples_per_period=samples), np.array([1, -2, 3, 0.5, -1])
    path = oracles.trigonometric_primitives(model.times, 5) @ theta
    assert model.simulate(theta, brownian_std=0) == pytest.approx(path)
    assert Shrinkage(model, lf.Ball(5)).unshrunk(path + 1000) == pytest.approx(theta)


@pytest.mark.parametrize("reversion", [0, 6])
def test_the_simulator_is_exact_even_with_long_steps(reversion):
    model = build(1, periods=2, samples_per_period=2)
    noise = {"reversion": reversion, "brownian_std": 0.5, "jump_rate": 3, "jump_std": 0.8}
    paths = model.simulate([0], 0, **noise, size=200_000)
    cov = (0.5**2 + 3 * 0.8**2) * oracles.ornstein_uhlenbeck_cov(model.times, reversion)
    assert np.cov(paths.T) == pytest.approx(cov, abs=0.02 * cov.max())
    # The fourth cumulant, 3 λ ϱ₂⁴ ∫ exp(−4κs) ds, is the jumps' alone.
    duration = -math.expm1(-8 * reversion) / (4 * reversion) if reversion else 2
    assert stats.kstat(paths[:, -1], 4) == pytest.approx(9 * 0.8**4 * duration, rel=0.15)


@pytest.mark.parametrize("toward", ["center", "mean"])
@pytest.mark.parametrize("reversion", [0, 5])
@pytest.mark.parametrize(
    "noise",
    [
        {},
        {"brownian_std": 2**0.5},
        {"jump_rate": 4, "jump_std": 0.5},
        {"jump_rate": 0.04, "jump_std": 5},
    ],
)
def test_the_risk_falls_at_the_worst_nuisance_values(noise, reversion, toward):
    model = build()
    estimator = Shrinkage(model, lf.Ball(1), toward=toward, positive_part=False)
    paths = model.simulate(np.zeros(5), 1, reversion=reversion, size=8000, **noise)
    columns = np.ones((5, int(toward == "mean")))
    for theta in oracles.hard_means(true_cov(model, reversion), 1, columns):
        signal = oracles.trigonometric_primitives(model.times, 5) @ theta
        least, _ = oracles.fall_interval(estimator, theta, signal, paths)
        assert least >= estimator.improvement > 0


def test_the_constant_of_the_paper_raises_the_risk_where_ours_lowers_it():
    model = build(periods=10, samples_per_period=100, max_reversion=50, max_total_variance=1)
    paths, ball = model.simulate(np.zeros(5), 2, reversion=50, size=2000), lf.Ball(0.3)
    ours = Shrinkage(model, ball)
    # The paper takes every eigenvalue to be at least ϱ₁²/n.
    paper = Shrinkage(
        ConditionallyGaussian(5, 0.1, 0.1), ball, constant="paper", positive_part=False
    )
    for theta in oracles.hard_means(true_cov(model, 50), 0.3, NOTHING):
        signal = oracles.trigonometric_primitives(model.times, 5) @ theta
        assert oracles.fall_interval(ours, theta, signal, paths)[0] >= ours.improvement > 0
        assert oracles.fall_interval(paper, theta, theta, ours.unshrunk(paths))[1] < 0


def test_valid_data_with_rare_huge_jumps_are_not_refused():
    model = build()
    paths = model.simulate(np.zeros(5), 3, jump_rate=1 / 400, jump_std=20, size=3000)
    estimator = Shrinkage(model, lf.Ball(0))
    assert max(np.linalg.norm(estimator.estimate(path).value) for path in paths) > 20
    with pytest.raises(lf.ContradictionError):
        Shrinkage(build(jumps=False), lf.Ball(0)).estimate(paths)


@pytest.mark.parametrize(
    "basis",
    [
        lambda t: [1, 2**0.5 * np.cos(2 * np.pi * t), 2**0.5 * np.sin(2 * np.pi * t)],
        [
            lambda t: 1,
            lambda t: 2**0.5 * math.cos(2 * math.pi * t),
            lambda t: 2**0.5 * math.sin(2 * math.pi * t),
        ],
        (12 * np.diff(oracles.trigonometric_primitives(np.arange(13) / 12, 3), axis=0)).tolist(),
    ],
)
def test_a_basis_may_be_a_function_a_list_of_functions_or_a_table(basis):
    ours = Shrinkage(pickle.loads(pickle.dumps(build(3, basis=basis))), lf.Ball(1))
    path = build(3).simulate([0.3, 0.2, 0.1], 0)
    expected = Shrinkage(build(3), lf.Ball(1)).estimate(path)
    assert ours.estimate(path).value == pytest.approx(expected.value, rel=1e-9)
    assert ours.improvement == pytest.approx(expected.improvement, rel=1e-9)


@pytest.mark.parametrize("step", [0.3, 0.25, 0.25 + 1e-5, 0.5 - 1e-7, 7 / 24])
def test_a_step_anywhere_in_a_sampling_interval_is_integrated(step):
    model = build(2, basis=[lambda t: 1e6, lambda t: 1e-6 if t % 1 < step else 0])
    path = 2e-6 * (step * np.floor(model.times) + np.minimum(model.times % 1, step))
    assert model.unshrunk(path) == pytest.approx([0, 2], abs=1e-9)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: build(max_reversion=-1), "max_reversion must be finite and at least 0"),
        (lambda: build(max_total_variance=0.5), "max_total_variance must be .* at least 1"),
        (lambda: build(periods=2.5), "periods must be a whole number"),
        (lambda: build(periods=10**9), "the limit is"),
        (lambda: build(jumps="no"), "jumps must be True or False"),
        (lambda: build(4, samples_per_period=4), "need at least 5"),
        (lambda: build(basis="trigonometrical"), "Did you mean 'trigonometric'"),
        (lambda: build(basis=np.ones((12, 4))), r"= \(12, 5\)"),
        (lambda: build(basis=np.ones((12, 5))), "5 columns but rank 1"),
        (lambda: build(basis=[np.cos]), "gives 1 functions, but dim is 5"),
        (lambda: build(1, basis=lambda t: t), "must have period 1"),
        (lambda: build(1, basis=lambda t: np.sin(24 * np.pi * t)), "rank 0"),
        (lambda: build(1, basis=lambda t: np.sin(1 / (t % 1 + 1e-3) ** 2)), "too rough"),
        (lambda: build().simulate([0, 0]), "theta must have dim = 5"),
        (lambda: build().simulate(np.zeros(5), size=10**8), "the limit is"),
        (lambda: build().simulate(np.zeros(5), jump_rate=1e12), "Lower jump_rate"),
        (lambda: Shrinkage(build(), lf.Ball(1)).estimate(np.zeros(48)), r"shape \(49,\)"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(lf.InputError, match=words):
        attempt()


@pytest.mark.parametrize("start", [0.0317, 0.41, 0.77777])
def test_a_pulse_far_narrower_than_a_sampling_interval_is_integrated(start):
    def pulse(t):
        return 1 + 1e4 * ((t % 1 > start) & (t % 1 < start + 1e-4))

    bounds = {"max_reversion": 0, "min_brownian_variance": 0, "max_total_variance": 0}
    model = OrnsteinUhlenbeckLevy(1, periods=1, samples_per_period=4, basis=[pulse], **bounds)
    assert model.simulate([1.0])[-1] == pytest.approx(2)
