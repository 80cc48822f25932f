"""The constant c: its known values, and that everything it rests on is a true bound."""

import decimal
import math

import numpy as np
import pytest
from scipy import integrate, stats

import leastfav as lf
from leastfav_shrinkage import (
    AutoregressiveNoise,
    ConditionallyGaussian,
    KnownCovariance,
    Shrinkage,
)
from tests.leastfav_shrinkage import oracles

ROUNDED_IN = 1 + 1e-13 * np.array([1, -1, -1])


def gamma(dim, radius, largest, **options):
    model = ConditionallyGaussian(dim, min_eigenvalue=1, max_eigenvalue=largest)
    return Shrinkage(model, lf.Ball(radius), **options).threshold / (dim - 1)


def random_span(dim, rank, rng):
    return np.linalg.qr(rng.standard_normal((dim, rank)))[0]


def assert_bounds_hold(bounds, cov, span):
    spread, largest, trace = oracles.spectrum(cov, span)
    slack = 1e-13 * trace  # the oracle's own rounding
    assert bounds.spread <= spread + slack
    assert min(bounds.mean_largest, bounds.sure.largest) >= largest - slack
    assert min(bounds.mean_trace, bounds.sure.trace) >= trace - slack


@pytest.mark.parametrize(
    ("setting", "paper", "jensen"),
    [
        ((2, 1, 1), 0.482688197496, 0.5773502692),
        ((10, 3, 2), 0.138327002665, 0.1856953382),
        ((10, 0.1, 1), 0.330672757022, 0.3160697706),
        ((50, 20, 1), 0.037013148233, 0.0471404521),
        ((1000, 30, 1), 0.016231985208, 0.0229415734),
    ],
)
def test_reference_values(setting, paper, jensen):
    assert gamma(*setting, constant="paper") == pytest.approx(paper, abs=2e-12)
    assert gamma(*setting) == pytest.approx(max(paper, jensen), abs=1e-10)


@pytest.mark.parametrize(
    ("dim", "risk"), [(2, 0.429204), (3, 0.453521), (10, 0.486922), (100, 0.498744)]
)
def test_the_risk_figure_of_the_paper(dim, risk):
    fall = ((dim - 1) * gamma(dim, 0, 1, constant="paper")) ** 2
    assert dim - fall == pytest.approx(risk, abs=1e-6)


@pytest.mark.parametrize("dim", [2, 3, 4, 7, 50, 1001, 10**5, 10**6])
def test_the_quadrature_stays_just_below_the_exact_value(dim):
    # E 1/χ at dim + 2 is (dim − 1)/dim times that at dim.
    with decimal.localcontext(prec=40):
        exact = decimal.Decimal(math.sqrt(2 / math.pi if dim % 2 else math.pi / 2))
        for lower in range(2 + dim % 2, dim, 2):
            exact = exact * (lower - 1) / lower
    assert 1 - 2e-12 < gamma(dim, 0, 1) / float(exact) < 1 - 5e-13


@pytest.mark.parametrize("dim", [2, 5, 300])
@pytest.mark.parametrize("radius", [1e-9, 1e-3, 1, 1e3, 1e9])
def test_the_paper_constant_for_any_radius(dim, radius):
    # 1/x is the integral of exp(−tx), so this takes another route than the plugin's.
    def integrand(log_t):
        t = np.exp(log_t)
        x = np.linspace(0, 1, 4001) * min(dim**0.5 + 10, (dim + 60) / t)
        laplace = integrate.simpson(stats.chi.pdf(x, dim) * np.exp(-t * x), x=x)
        return t * np.exp(-t * radius) * laplace

    logs = np.arange(-45, 25, 0.4)
    expected = 0.4 * sum(map(integrand, logs))
    assert gamma(dim, radius, 1, constant="paper") == pytest.approx(expected, rel=1e-7)


def test_a_bound_on_the_trace_raises_the_gain():
    model = ConditionallyGaussian(10, 1, 9, mean_trace=24)
    assert Shrinkage(model, lf.Ball(1)).improvement == pytest.approx(9**2 / 25)


@pytest.mark.parametrize(("dim", "spread"), [(20, 16), (4, 3 / 1.5**2)])
def test_over_the_whole_range_autoregressive_noise_takes_the_larger_spread(dim, spread):
    bounds = AutoregressiveNoise(dim, 0.5).bounds(np.empty((dim, 0)))
    assert bounds.sure == pytest.approx((spread, 4, dim / 0.75))


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("dim", [3, 8, 20, 100])
@pytest.mark.parametrize("limit", [0, 0.2, 0.5, 0.9, 0.99])
def test_the_autoregressive_constant_is_safe_for_each_correlation_and_not_far_off(limit, dim, rank):
    model, ball, toward = AutoregressiveNoise(dim, limit), lf.Ball(3), ["center", "mean"][rank]
    known = min(
        Shrinkage(
            KnownCovariance(oracles.autoregressive_cov(dim, a)), ball, toward=toward
        ).threshold
        for a in np.linspace(-limit, limit, 41)
    )
    whole = model.bounds(np.full((dim, rank), dim**-0.5)).threshold(3, dim - rank, sharp=True)
    threshold = Shrinkage(model, ball, toward=toward).threshold
    assert max(whole * (1 - 1e-14), 0.2 * known) <= threshold <= known * (1 + 1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_autoregressive_bounds_hold_for_every_correlation_and_subspace(seed):
    rng = np.random.default_rng(seed)
    dim, limit = int(rng.integers(4, 40)), rng.choice([0, 0.1, 0.5, 0.9, 0.99])
    model, rank = AutoregressiveNoise(dim, limit, 0.3), rng.integers(dim - 1)
    weights = rng.standard_normal((3, dim))
    for correlation in np.linspace(-limit, limit, 9):
        cov = oracles.autoregressive_cov(dim, correlation, 0.3)
        axes = np.linalg.eigh(cov)[1]
        for span in (axes[:, :rank], axes[:, dim - rank :], random_span(dim, rank, rng)):
            assert_bounds_hold(model.bounds(span), cov, span)
            spread, largest, trace = np.multiply(oracles.spectrum(cov, span), ROUNDED_IN)
            assert any(
                case.spread <= spread and case.mean_largest >= largest and case.mean_trace >= trace
                for case in model.cases(span)
            )
        span = random_span(3, seed % 2, rng)
        assert_bounds_hold(model.bounds_through(weights, span), weights @ cov @ weights.T, span)


@pytest.mark.parametrize("seed", range(30))
def test_eigenvalue_bounds_hold_for_every_covariance_and_subspace(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0.5, 0.5, 1, 4], 8)
    cov, weights = oracles.rotated(values, rng), rng.standard_normal((5, 8))
    model = ConditionallyGaussian(8, 0.5, 4, mean_trace=values.sum())
    span = np.linalg.eigh(cov)[1][:, : seed % 4]
    assert_bounds_hold(model.bounds(span), cov, span)
    span = random_span(5, seed % 4, rng)
    assert_bounds_hold(model.bounds_through(weights, span), weights @ cov @ weights.T, span)


@pytest.mark.parametrize("rank", [0, 1, 3])
@pytest.mark.parametrize("diagonal", [False, True])
def test_a_known_covariance_gives_the_exact_spectrum_of_the_residual(diagonal, rank):
    rng = np.random.default_rng(rank)
    values = np.r_[0, rng.lognormal(size=7)]
    cov = np.diag(values) if diagonal else oracles.rotated(values, rng)
    model = KnownCovariance(variances=values) if diagonal else KnownCovariance(cov)
    span, weights = random_span(8, rank, rng), rng.standard_normal((8, 8))
    for bounds, truth in (
        (model.bounds(span), cov),
        (model.bounds_through(weights, span), weights @ cov @ weights.T),
    ):
        assert_bounds_hold(bounds, truth, span)
        assert bounds.sure == pytest.approx(oracles.spectrum(truth, span), rel=1e-10)


@pytest.mark.parametrize("outlier", [1, 1e6])
def test_many_variances_are_bounded_closely_without_a_matrix(outlier):
    rng = np.random.default_rng(0)
    variances, span = np.r_[outlier, rng.uniform(1, 2, 499)], random_span(500, 2, rng)
    bounds = KnownCovariance(variances=variances).bounds(span)
    assert_bounds_hold(bounds, np.diag(variances), span)
    assert bounds.sure == pytest.approx(oracles.spectrum(np.diag(variances), span), rel=0.02)
