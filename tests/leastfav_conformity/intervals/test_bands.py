"""Bands and the joint level, against closed forms and brute force."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, Fit, Likelihood
from leastfav_models import (
    Distribution,
    GeneralizedLinear,
    LocationScale,
    LogLikelihood,
    NonlinearRegression,
    StateSpace,
)
from tests.leastfav_conformity import examples as ex

X, NEW = np.linspace(0, 1, 12), np.linspace(-1, 2, 70)
Y = 1 + X + np.random.default_rng(0).normal(0, 0.5, 12)
FORMULA = Likelihood(calibration="formula")


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("line", [lambda x, a, b: a + b * x, lambda x, a, b: a + np.sinh(b) * x])
def test_a_lines_band_is_students_however_it_is_written(line, noisy):
    box = lf.Box(a=(-9, 9), b=(-9, 9), sigma=(0.01, 9))
    estimator = ConformityMinimax(NonlinearRegression(line, X), box, FORMULA)
    band = estimator.band(Y, lf.Prediction(NEW, noisy=noisy), level=0.9)
    ends = sm.OLS(Y, np.vander(X, 2)).fit().get_prediction(np.vander(NEW, 2)).conf_int(noisy, 0.1)
    assert np.column_stack([band.lower, band.upper]) == pytest.approx(ends, abs=3e-3)
    assert "probability at least 0.9 " in str(band.guarantee)


@pytest.mark.parametrize("target", [lf.State(), lf.Prediction(5)])
def test_a_hidden_entrys_limits_are_those_of_a_dense_scan(target):
    band = Fit(ex.NILE, ex.NILE_BOX, conformity=FORMULA).band(ex.NILE_Y, target)
    scan = lf.Evaluation.on(ex.NILE, ex.NILE_Y, ex.NILE_BOX.grid(121), by="The test")
    left = 100 * np.log1p(stats.t.ppf(0.975, 99) ** 2 / 99) - 2 * (scan.best - scan.log_likelihood)
    moments = target.moments(scan.at(scan.nodes[left > 0]))
    reach = np.sqrt(moments.variance * left[left > 0, None])
    assert band.lower == pytest.approx((moments.mean - reach).min(axis=0), abs=1.5)
    assert band.upper == pytest.approx((moments.mean + reach).max(axis=0), abs=1.5)
    assert list(band.to_pandas()) == ["estimate", "lower", "upper"]
    assert lf.from_json(band.to_json()) == band


def test_a_simulated_band_for_a_new_draw_has_the_width_of_its_pivot():
    model, y = LocationScale("mu", "sigma"), Y[:6]
    fit = Fit(model, conformity=Likelihood(calibration="simulation"))
    band = fit.band(y, lf.Prediction(1))
    half = stats.t.ppf(0.975, 5) * y.std(ddof=1) * np.sqrt(7 / 6)
    assert (band.upper - band.lower) / 2 == pytest.approx([half], rel=0.2)


def test_a_band_on_a_grid_sees_the_peak_between_its_nodes():
    def peak(x, height, at):
        return height * np.exp(-(((x - at) / 2) ** 2) / 2)

    model = NonlinearRegression(peak, np.arange(2000), noise_std=1)
    grid = lf.Box(height=(0, 10), at=(0, 1999)).grid(41)
    band = ConformityMinimax(model, grid).band(model.simulate([8, 1025], rng=0), "height")
    assert 5 < band.lower[0] < 8 < band.upper[0]


def test_on_listed_nodes_a_band_spans_those_that_pass():
    nodes, model = lf.FiniteSet(mu=np.linspace(-3, 3, 601)), LocationScale("mu", 1.0)
    band = ConformityMinimax(model, nodes).band([0.0] * 4)
    assert (band.lower[0], band.upper[0]) == pytest.approx((-0.97, 0.97), abs=0.011)
    single = ConformityMinimax(model, lf.FiniteSet(mu=[0])).band([0.0], lf.Prediction(1))
    assert single.upper == pytest.approx([1.96], abs=1e-3)


def test_a_band_uses_the_estimators_own_test():
    model, y = LocationScale("mu", 1.0), stats.norm.ppf(np.arange(0.5, 20) / 20)
    band = ConformityMinimax(model, lf.Box(mu=(-3, 3)), EDF(confidence=0.5)).band(y, level=0.9)
    assert stats.kstest(y, stats.norm(band.upper[0]).cdf).pvalue == pytest.approx(0.1, rel=0.01)


def test_a_forecast_carries_its_dates_and_is_drawn_after_the_series():
    flow = pd.Series(ex.NILE_Y, pd.date_range("1871", periods=100, freq="YS"))
    fit = Fit(ex.NILE, ex.NILE_BOX, conformity=FORMULA, target=lf.Prediction(3))
    assert [day.year for day in fit.estimate(flow).to_pandas().index] == [1971, 1972, 1973]
    lines = {line.get_label(): line.get_xdata() for line in fit.plot(flow)[0].lines}
    assert (lines["data"][-1].year, lines["estimate"][0].year) == (1970, 1971)


def test_a_long_state_band_needs_memory_only_for_the_data_and_the_answer():
    model = StateSpace(transition=1.0, process_std="drift", noise_std=1.0, size=20_000)
    y, fit = model.simulate([0.5], rng=0), Fit(model, lf.Box(drift=(0.1, 2)))
    fit.band(y[:200], lf.State(-1))
    tracemalloc.start()
    band = fit.band(y, "state")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    deviations = np.sqrt(model.state_moments(y, [[0.5]]).variance.ravel())
    assert band.upper - band.value == pytest.approx(1.96 * deviations, rel=0.03)


@pytest.mark.parametrize("where", [lf.Box(mean=(0, 30)), lf.FiniteSet(mean=np.arange(301) / 10)])
@pytest.mark.parametrize("simulator", [None, lambda rng, mean: rng.poisson(mean, 1)])
def test_the_joint_level_keeps_a_mean_of_two_after_a_count_of_none(where, simulator):
    """That count has the chance 13.5%, and χ² rejects it."""
    model = LogLikelihood(lambda y, mean: special.xlogy(y, mean) - mean, simulator)
    assert ConformityMinimax(model, where, FORMULA).estimate([0]).parameters.highest < 2
    result = ConformityMinimax(model, where).estimate([0])
    assert 2.5 < result.parameters.highest < (4 if simulator else 7)
    assert ("simulation" if simulator else "finite-sample bound") in str(result.guarantee)


@pytest.mark.parametrize("where", [ex.NILE_BOX, ex.NILE_BOX.grid(61)], ids=["box", "grid"])
def test_a_regular_problem_keeps_the_formula(where):
    default, plain = (
        ConformityMinimax(ex.NILE, where, i).estimate(ex.NILE_Y) for i in (None, FORMULA)
    )
    assert default.risk == plain.risk


@pytest.mark.parametrize(
    ("family", "settings", "pivot"),
    [
        ("norm", {"loc": "mean", "scale": "std"}, None),
        ("expon", {"scale": "life"}, stats.f(2, 24)),
    ],
)
def test_a_new_draw_of_a_family_has_the_band_of_its_pivot(family, settings, pivot):
    band = Fit(Distribution(family, **settings)).band(Y, lf.Prediction(1))
    if pivot is None:
        pivot = stats.t(11, 1, Y.std(ddof=1) * np.sqrt(13 / 12) / Y.mean())
    tails = pivot.cdf(np.ravel([band.lower, band.upper]) / Y.mean())
    assert tails == pytest.approx([0.025, 0.975], abs=1e-9 if family == "norm" else 0.006)


def test_a_new_draw_needs_no_finite_moments():
    y = stats.cauchy.ppf(np.arange(0.5, 200) / 200)
    band = Fit(Distribution("cauchy", loc="center", scale="width")).band(y, lf.Prediction(1))
    assert band.value == pytest.approx([0], abs=1e-3)
    assert band.upper == pytest.approx(stats.cauchy.ppf([0.975]), rel=0.1)


@pytest.mark.parametrize("mean", [0.2, 3, 40])
def test_a_new_counts_band_is_whole_and_covers(mean):
    """Exactly, over the law of the total of five counts."""
    fit, covered = Fit(GeneralizedLinear(np.ones(5), "poisson")), 0
    totals = stats.poisson.ppf(np.arange(0.5, 20) / 20, 5 * mean)
    for total, count in zip(*np.unique(totals, return_counts=True), strict=True):
        band = fit.band((total + np.arange(5)) // 5, lf.Prediction([1]))
        assert band.lower % 1 == band.upper % 1 == 0 <= band.lower
        covered += count / 20 * np.ptp(stats.poisson.cdf([band.lower - 1, band.upper], mean))
    assert 0.95 < covered < (0.97 if mean == 40 else 1)


GROUPS = np.c_[np.ones(10), np.arange(10) > 4]


def test_the_mean_of_a_group_without_events_has_the_limit_of_that_group_alone():
    y = [2, 1, 0, 3, 1, 0, 0, 0, 0, 0]
    band = Fit(GeneralizedLinear(GROUPS, "poisson")).band(y, lf.Prediction([1, 1], noisy=False))
    assert band.lower == pytest.approx([0], abs=1e-9)
    assert np.exp(-5 * band.upper) == pytest.approx([0.05], abs=0.025)


@pytest.mark.parametrize("y", [[0, 1, 0, 0, 1, 1, 1, 0, 1, 1], [0, 1, 0, 0, 1, 1, 1, 1, 1, 1]])
def test_a_monotone_function_of_a_parameter_has_the_image_of_its_interval(y):
    fit = Fit(GeneralizedLinear(GROUPS, "binomial"))
    plain, odds = fit.estimate(y), fit.band(y, lambda b0, b1: np.exp([b1, -b0]))
    ends = np.exp([[plain.lower[1], -plain.upper[0]], [plain.upper[1], -plain.lower[0]]])
    assert [odds.lower, odds.upper] == pytest.approx(ends)
    assert odds.value == pytest.approx(np.exp(plain.value[::-1] * [1, -1]))
    assert odds.search.proved
    assert not odds.box_decides.any()


def test_a_half_life_is_infinite_where_nothing_decays():
    fit = Fit(NonlinearRegression("exponential_decay", X), lf.Box(amplitude=(0, 9), rate=(0, 9)))
    rate, half = fit.band(Y, "rate"), fit.band(Y, lambda rate: np.log(2) / rate)
    assert [*half.value, *half.lower, *half.upper] == pytest.approx(
        [np.inf, *np.log(2) / rate.upper, np.inf]
    )


def test_under_complete_separation_a_curve_reaches_all_that_fits_well():
    x, new = np.array([-2, -1.5, -1, 0.1, 0.102, 1, 1.5, 2]), np.array([-1, 0.3, 1])
    fit = Fit(GeneralizedLinear(np.c_[np.ones(8), x], "binomial"))
    band = fit.band(1.0 * (x > 0.101), lf.Prediction(np.c_[np.ones(3), new], noisy=False))
    a, b = np.meshgrid(np.linspace(-9, 9, 200), np.linspace(0, 60, 200))
    linear = a[..., None] + b[..., None] * x
    kept = 2 * np.logaddexp(0, np.where(x > 0.101, -linear, linear)).sum(axis=2) < 3.8
    curves = special.expit(a[kept, None] + b[kept, None] * new)
    assert (curves.min(axis=0) >= band.lower - 1e-9).all()
    assert (curves.max(axis=0) <= band.upper + 1e-9).all()
    assert band.lower.min() >= 0
    assert band.upper.max() <= 1
