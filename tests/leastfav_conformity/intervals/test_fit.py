"""Fit against closed forms, statsmodels, scipy's optimisers and exact enumeration."""

import pickle

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from scipy import optimize, special, stats

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, Fit, Likelihood
from leastfav_models import (
    Distribution,
    GeneralizedLinear,
    LocationScale,
    LogLikelihood,
    NonlinearRegression,
)

X = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
CURVE = NonlinearRegression(lambda x, top, half: top * x / (half + x), X)
Y = CURVE.simulate([210, 0.065, 10], rng=0)
BOX = lf.Box(top=(10, 1000), half=(1e-3, 10, "log"))
POISSON = LogLikelihood(lambda y, mean: special.xlogy(y, mean) - mean)


def profile_t(squares, best, degrees, *brackets):
    level = squares(best) * (1 + stats.t.ppf(0.975, degrees) ** 2 / degrees)
    return [optimize.brentq(lambda value: squares(value) - level, best, end) for end in brackets]


def curve_squares(half):
    return np.linalg.lstsq((X / (half + X))[:, None], Y)[1][0]


@given(lf.testing.strategies.matrices(9, 3), lf.testing.strategies.samples(9))
def test_a_linear_regression_has_students_intervals(design, y):
    assume(np.linalg.cond(design) < 1e4 and np.abs(design).max() > 1e-6)
    ordinary = sm.OLS(y, design).fit()
    assume(ordinary.ssr > 1e-8 * (y @ y) > 1e-30)
    result = Fit(GeneralizedLinear(design), confidence=0.9).estimate(y)
    ends = np.column_stack([result.lower, result.upper])
    assert np.abs((ends[:3] - ordinary.conf_int(0.1)).T / ordinary.bse).max() < 1e-6
    assert result.standard_error[:3] == pytest.approx(ordinary.bse)
    assert result.upper[3] ** 2 == pytest.approx(ordinary.ssr / stats.chi2.ppf(0.05, 6))
    assert (set(result.methods), result.search.proved) == ({"exact"}, True)


def test_p_values_of_an_ill_conditioned_regression_are_those_of_t_and_f():
    data = sm.datasets.longley.load_pandas()
    ordinary = sm.OLS(data.endog, design := sm.add_constant(data.exog)).fit()
    fit = Fit(GeneralizedLinear(design))
    assert fit.estimate(data.endog).lower[:-1] == pytest.approx(ordinary.conf_int()[0], rel=1e-6)
    assert fit.p_value(data.endog, GNP=0) == pytest.approx(ordinary.pvalues["GNP"], rel=1e-4)
    together = float(ordinary.f_test("GNP = 0, POP = 0").pvalue)
    assert fit.p_value(data.endog, GNP=0, POP=0) == pytest.approx(together, rel=1e-4)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_a_curve_has_its_profile_t_interval_proved_in_any_units(unit):
    fit = Fit(CURVE, lf.Box(top=(10 * unit, 1000 * unit), half=(1e-3, 10, "log")))
    result = fit.estimate(Y * unit)
    low, high = profile_t(curve_squares, result["half"], 10, 1e-3, 1)
    assert low * 0.999 < result.lower[1] <= low < high <= result.upper[1] < high * 1.001
    assert (result.names, set(result.methods)) == (("top", "half", "sigma"), {"formula"})
    assert (result.search.proved, len(result.regions)) == (True, 1)
    assert fit.p_value(Y * unit, half=high) == pytest.approx(0.05, rel=1e-4)


def test_a_function_of_the_parameters_has_its_own_profile():
    def squares(slope):
        def at(half):
            return np.square(Y - slope * half * X / (half + X)).sum()

        return optimize.minimize_scalar(at, bounds=(0.01, 1), options={"xatol": 1e-10}).fun

    fit = Fit(CURVE, BOX, target=lambda top, half: top / half)
    result = fit.estimate(Y)
    expected = profile_t(squares, result.value[0], 10, 1000, 9000)
    assert result.interval()[0] == pytest.approx(expected, rel=1e-3)
    assert fit.p_value(Y, target=expected[0]) == pytest.approx(0.05, rel=1e-3)
    assert result.search.proved


def test_a_limit_that_the_box_decides_is_marked_everywhere():
    free = Fit(CURVE, BOX).estimate(Y)
    fit = Fit(CURVE, lf.Box(top=(10, free["top"] + 3), half=(1e-3, 10, "log")))
    result = fit.estimate(Y)
    # The cap on top holds back the upper limit of half too.
    assert result.to_pandas()["box_decides"].tolist() == ["upper", "upper", ""]
    assert result.upper[1] < free.upper[1]
    assert result.summary().count("(box)") == result._repr_html_().count("(box)") == 3
    assert "(box)" in repr(result)
    assert sum("(box)" in text.get_text() for text in result.plot().texts) == 2
    assert "(box)" not in free.summary()


def test_mirror_solutions_give_intervals_in_two_pieces():
    x = np.linspace(1, 2, 12)
    model = NonlinearRegression(lambda x, root: root**2 * x, x, noise_std=0.1)
    y = model.simulate([2.0], rng=0)
    result = Fit(model, lf.Box(root=(-5, 4))).estimate(y)
    ends = np.sqrt((x @ y + np.array([-0.196, 0.196]) * np.linalg.norm(x)) / (x @ x))
    assert np.ravel(result.interval("root")) == pytest.approx([*-ends[::-1], *ends], abs=3e-3)
    assert (len(result.regions), result.summary().count(", or ")) == (2, 1)
    assert lf.from_json(result.to_json()) == result
    half = Fit(model, lf.Box(root=(-5, 4)).where(lambda root: root > 0)).estimate(y)
    assert np.ravel(half.interval("root")) == pytest.approx(ends, abs=1e-3)


@pytest.mark.parametrize(("count", "ends"), [(0, (0, 3.09)), (2, (0.36, 6.72))])
def test_a_small_count_has_the_interval_of_exact_enumeration(count, ends):
    def exact_p_value(mean):
        counts = np.arange(60)
        ratios = special.xlogy(counts, counts / mean) - counts + mean
        return stats.poisson.pmf(counts, mean)[ratios >= ratios[count]].sum()

    assert exact_p_value(ends[1] - 0.02) > 0.05 > exact_p_value(ends[1] + 0.02)
    model = LogLikelihood(POISSON.function, lambda rng, mean: rng.poisson(mean, 1))
    result = Fit(model, lf.Box(mean=(0, 30))).estimate([count])
    assert result.interval()[0] == pytest.approx(ends, rel=0.2)
    assert result.methods == ("simulation",)


def test_with_no_simulator_only_a_large_count_gets_the_formula():
    fit = Fit(POISSON, lf.Box(mean=(0, 1000)))
    small, large = fit.estimate([2]), fit.estimate([400])
    # The evidence is 2! / 1000, and the interval is where the likelihood is 5% of that.
    assert small.upper**2 * np.exp(-small.upper) == pytest.approx([1e-4], rel=0.2)
    assert (small.methods, large.methods) == (("markov",), ("formula",))
    assert "a simulator would narrow it" in small.summary()
    assert large.interval()[0] == pytest.approx((362.07, 440.47), abs=0.05)


def test_the_end_of_a_uniform_law_has_the_interval_of_its_pivot():
    model = LogLikelihood(
        lambda y, end: np.where(y <= end, -np.log(end), -np.inf),
        lambda rng, end: rng.uniform(0, end, 10),
    )
    y = model.simulate([1.0], rng=0)
    result = Fit(model, lf.Box(end=(0.1, 5))).estimate(y)
    assert result.interval()[0] == pytest.approx(y.max() * 0.05 ** np.array([0, -0.1]), rel=0.03)
    assert (result.methods, result.box_decides.tolist()) == (("pivot",), [""])


def test_a_change_point_has_a_larger_cutoff_than_chi_squared():
    model = NonlinearRegression(lambda x, at: np.where(x < at, 0.0, 1.0), np.arange(60), 1)
    y, rng = model.simulate([29.5], rng=3), np.random.default_rng(0)

    def ratios(samples, place):
        heights = np.cumsum(1 - 2 * samples, axis=-1)[..., :-1]
        return heights.max(axis=-1) - heights[..., place]

    place = int(np.abs(ratios(y[None], slice(None))[0] - 4.5).argmin())
    drawn = ratios((np.arange(60) > place) + rng.normal(size=(20_000, 60)), place)
    expected = np.mean(drawn >= ratios(y, place))
    assert expected > 2 * stats.chi2.sf(ratios(y, place), 1)
    p_value = Fit(model, lf.Box(at=(0.5, 58.5))).p_value(y, at=place + 0.5)
    assert p_value == pytest.approx(expected, abs=0.04)


def test_separated_data_have_one_finite_limit():
    x = np.arange(10.0)
    result = Fit(GeneralizedLinear(np.column_stack([x**0, x]), "binomial")).estimate(x > 4.5)
    assert (result["b1"], result.upper[1], result.lower[0]) == (np.inf, np.inf, -np.inf)
    assert 0.2 < result.lower[1] < 1
    assert "separated" in result.summary()
    assert lf.from_json(result.to_json()) == result


def test_counts_in_many_groups_have_nearly_the_mid_p_intervals():
    counts = np.arange(20, 40)
    result = Fit(GeneralizedLinear(np.eye(20), "poisson")).estimate(counts)
    for ends, tail in (result.lower, 0.975), (result.upper, 0.025):
        below = stats.poisson.cdf([counts - 1, counts], np.exp(ends)).mean(axis=0)
        assert below == pytest.approx(tail, abs=1e-3)
    assert set(result.methods) == {"formula"}


@attrs.frozen
class Wedge(lf.UncertaintySet):
    parameters = ("top", "half")

    def contains(self, member):
        top, half = np.transpose(member)
        return BOX.contains(member) & (top < 3600 * half)

    def sample(self, size, rng=None):
        drawn = BOX.sample(8 * size + 64, rng)
        return drawn[self.contains(drawn)][:size]

    def bounding_box(self):
        return BOX


@attrs.frozen
class AtLeast(lf.ConformityIndex):
    def constraint(self, model, y, nodes):
        return lf.Support(nodes[:, 1] - 0.06)


def test_a_users_own_set_and_index_narrow_the_intervals():
    free = Fit(CURVE, BOX, target="half").estimate(Y)
    formula = Likelihood(calibration="formula")
    wedge = Fit(CURVE, Wedge(), target="half", conformity=formula).estimate(Y)
    assert free.lower[0] + 1e-3 < wedge.lower[0] < 0.06
    assert (wedge.upper, wedge.box_decides[0]) == (pytest.approx(free.upper, rel=0.02), "lower")
    indexed = Fit(CURVE, BOX, target="half", conformity=[Likelihood(), AtLeast()]).estimate(Y)
    assert indexed.interval()[0] == pytest.approx((0.06, free.upper[0]), rel=2e-3)


def test_several_tests_share_the_error_that_is_asked_for():
    model, box, y = (
        LocationScale("mu", 1.0),
        lf.Box(mu=(-3, 3)),
        stats.norm.ppf(np.arange(1, 9) / 9),
    )
    result = Fit(model, box, 0.9, conformity=[Likelihood(), EDF()]).estimate(y)
    assert (result.upper[0], result.level) == (pytest.approx(1.96 / 8**0.5, rel=1e-3), 0.9)
    assert Fit(model, box, conformity=[Likelihood(), EDF(confidence=0.99)]).confidence == 0.94


def test_the_check_of_fit_sees_a_wrong_curve_and_is_calm_otherwise():
    x, rng = np.linspace(0, 1, 40), np.random.default_rng(0)
    fit = Fit(NonlinearRegression("line", x))
    bent = fit.estimate(x**2 + 0.03 * rng.normal(size=40))
    assert "POOR FIT" in bent.summary()
    assert "pattern" in bent.check.finding
    p_values = [fit.estimate(x + rng.normal(size=40)).check.p_value for _ in range(200)]
    assert 0.005 <= np.mean(np.less(p_values, 0.05)) <= 0.09


def test_labels_are_matched_and_results_travel():
    names = list("abcdefghijkl")
    fit = Fit(
        NonlinearRegression("michaelis_menten", pd.Series(X, names)),
        lf.Box(limit=(10, 1000), half_point=(1e-3, 10)),
    )
    result = pickle.loads(pickle.dumps(fit)).estimate(pd.Series(Y, names)[::-1])
    assert result == fit.estimate(pl.Series(Y)) == pickle.loads(pickle.dumps(result))
    assert result.provenance.estimator.startswith("Fit(model=NonlinearRegression")
    assert list(result.to_pandas()) == ["estimate", "lower", "upper", "standard_error", "method"]
    again = attrs.evolve(fit, starts=[result.best_fit, {"limit": 20, "half_point": 1}], effort=2)
    assert again.estimate(Y).value == pytest.approx(result.value)


def test_one_failed_sample_loses_no_other():
    fit = Fit(NonlinearRegression("line", X))
    table = fit.estimate_many({"good": Y, "short": Y[:5], "twice": 2 * Y}, workers=1)
    frame = table.to_pandas()
    assert frame["slope upper"].tolist()[::2] == pytest.approx(
        fit.estimate(Y).upper[1] * np.array([1, 2])
    )
    assert [error[:10] for error in frame["error"]] == ["", "InputError", ""]
    assert fit.estimate_many([Y], workers=1)[0] == table["good"]


def test_the_plots_show_the_data_the_band_and_each_profile():
    fit = Fit(CURVE, BOX)
    curve, residuals, _, half, _ = fit.plot(Y)
    assert curve.lines[1].get_ydata().tolist() == Y.tolist()
    assert "95% band" in curve.get_legend_handles_labels()[1]
    assert np.square(residuals.lines[0].get_ydata()).mean() == pytest.approx(1)
    values, ratios = half.lines[0].get_data()
    squares = np.array([curve_squares(value) for value in [fit.estimate(Y)["half"], *values]])
    assert ratios == pytest.approx(12 * np.log(squares[1:] / squares[0]), abs=1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Fit(POISSON), "needs a range for mean"),
        (lambda: Fit(CURVE, lf.Box(top=(0, 1))).estimate(Y), "needs a range for half"),
        (lambda: Fit(CURVE, lf.Box(tip=(0, 1))), "tip"),
        (lambda: Fit(CURVE, BOX, 95), "confidence"),
        (lambda: Fit(CURVE, BOX).p_value(Y, halve=1), "Did you mean 'half'"),
        (lambda: Fit(CURVE, BOX).p_value(Y), "needs a value"),
        (lambda: Fit(CURVE, BOX, conformity=Likelihood(ratio=0.5)).estimate(Y), "confidence"),
        (lambda: Fit(NonlinearRegression("line", [1, 2])).estimate([1, 3]), "scale of the noise"),
        (lambda: Fit(LocationScale("mu", 0.01), lf.Box(mu=(-1, 1))).estimate([5, 5.01]), "Widen"),
        (lambda: Fit(CURVE, BOX).estimate_many(3), "mapping or a sequence"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(lf.InputError, match=words):
        call()


def test_a_condition_on_the_scale_is_kept_and_narrows_nothing_that_fits():
    diamond = lf.Box(mu=(-1.5, 1.5), s=(0.5, 3.5)).where(lambda mu, s: abs(mu) + abs(s - 2) <= 1.5)
    y = np.random.default_rng(0).normal(-1.5, 2, 20)
    result = Fit(LocationScale("mu", "s"), diamond).estimate(y)
    nodes = diamond.grid(301).nodes
    heights = stats.norm.logpdf(y, nodes[:, :1], nodes[:, 1:]).sum(axis=1)
    kept = nodes[heights > heights.max() - 1.92]
    assert result.value == pytest.approx(nodes[heights.argmax()], abs=0.02)
    assert list(result.box_decides) == ["lower", "both"]
    assert (result.lower <= kept.min(axis=0)).all()
    assert (result.upper >= kept.max(axis=0)).all()


def test_a_curve_that_is_pinned_at_the_origin_has_no_width_there():
    band = Fit(CURVE, BOX).band(Y, lf.Prediction([0.0, 0.5], noisy=False))
    assert (band.lower[0], band.upper[0]) == (0, 0)
    assert band.lower[1] < band.value[1] < band.upper[1]
    assert not any(band.box_decides)


def test_a_band_opens_before_a_knot_that_may_lie_earlier():
    x, at = np.linspace(0, 10, 25), np.array([2, 5.1, 8])
    hinge = NonlinearRegression(lambda x, knot, slope: slope * np.maximum(x - knot, 0), x)
    y, box = hinge.simulate([5, 1, 0.4], rng=0), lf.Box(knot=(0, 10), slope=(0, 5))
    band = Fit(hinge, box).band(y, lf.Prediction(at, noisy=False))
    knots, slopes = lf.Box(knot=(4, 6.5), slope=(0.5, 1.6)).grid(300).nodes.T[..., None]
    squares = np.square(y - slopes * np.maximum(x - knots, 0)).sum(axis=1)
    kept = squares <= squares.min() * (1 + stats.t.ppf(0.975, 23) ** 2 / 23)
    assert band.value[1] == 0
    assert band.upper == pytest.approx((slopes * np.maximum(at - knots, 0))[kept].max(0), abs=0.04)


LINE = NonlinearRegression(lambda x, a, b: a + b * x, np.arange(10.0))
FLAT = 1 + 0.1 * LINE.x + np.random.default_rng(3).normal(size=10)


@pytest.mark.parametrize("box", [None, lf.Box(a=(-10, 10), b=(-5, 5))])
@pytest.mark.parametrize(
    "function", [lambda b: abs(b), lambda b: np.maximum(-b, 0), lambda b: np.where(b > 0, 1.0, 0.0)]
)
def test_a_kink_in_the_target_of_a_linear_regression_is_not_taken_for_a_line(function, box):
    low, high = sm.OLS(FLAT, sm.add_constant(LINE.x)).fit().conf_int()[1]
    assert low < 0 < high
    values, result = (
        function(np.linspace(low, high, 2001)),
        Fit(LINE, box, target=function).estimate(FLAT),
    )
    assert [*result.lower, *result.upper] == pytest.approx([values.min(), values.max()], abs=2e-3)
    assert result.search.proved == (box is not None)


@pytest.mark.parametrize("box", [None, lf.Box(a=(-10, 10), b=(-5, 5))])
def test_a_ratio_whose_denominator_may_be_zero_is_unbounded(box):
    result = Fit(LINE, box, target=lambda a, b: -a / b).estimate(FLAT)
    assert (result.lower[0], result.upper[0]) == (-np.inf, np.inf)


def test_new_counts_get_a_band_although_a_wild_step_overflows():
    x = np.arange(1.0, 13)
    model = GeneralizedLinear(np.column_stack([np.ones(12), x]), "poisson")
    for counts in np.random.default_rng(1).poisson(np.exp(0.2 * x), (4, 12)):
        band = Fit(model).band(counts, lf.Prediction([[1, 0], [1, 12]]))
        low, high = stats.poisson.interval(0.95, band.value)
        assert ((band.lower <= low) & (high <= band.upper) & (band.upper < 3 * high + 3)).all()


def test_a_likelihood_with_kinks_has_the_standard_error_of_its_overall_shape():
    y = stats.laplace.ppf(np.arange(0.5, 101) / 101)
    fit = Fit(
        LocationScale("mu", "s", noise="laplace"), conformity=Likelihood(calibration="formula")
    )
    assert fit.estimate(y).standard_error == pytest.approx([101**-0.5] * 2, rel=0.1)


@pytest.mark.parametrize("as_table", [pd.DataFrame, dict])
def test_y_may_be_the_table_of_a_formula_with_text_in_it(as_table):
    table = as_table({"site": list("aabbab"), "failed": [1, 0, 0, 1, 1, 0]})
    model = GeneralizedLinear.from_formula("failed ~ site", table, "binomial")
    box = lf.Box(**dict.fromkeys(model.parameters, (-9, 9)))
    for estimator in Fit(model), ConformityMinimax(model, box):
        assert estimator.estimate(table) == estimator.estimate(table["failed"])


def test_at_the_end_of_a_support_the_error_and_the_test_agree_with_the_interval():
    y = 2 + 3 * np.random.default_rng(3).random(30)
    fit = Fit(Distribution("uniform", loc="start", scale="width"), target="start")
    result = fit.estimate(y)
    reach = np.ptp(y) * (20 ** (1 / 29) - 1)  # the exact one-sided limit
    assert y.min() - result.lower == pytest.approx([reach], rel=0.15)
    assert result.standard_error == pytest.approx([reach / 4], rel=0.2)
    assert fit.p_value(y, start=y.min() - reach / 2) == pytest.approx(0.215, abs=0.07)


def test_a_weibull_with_an_unknown_start_has_a_best_fit():
    y = stats.weibull_min.rvs(1.1, 5, 10, size=12, random_state=0)
    model = Distribution("weibull_min", c="shape", loc="start", scale="life")
    result = Fit(model, conformity=Likelihood(calibration="formula"), effort=0.1).estimate(y)
    assert result["shape"] >= 1
    assert result["start"] <= y.min()


def test_the_p_value_of_a_target_that_is_flat_at_the_best_fit():
    model, y = NonlinearRegression("line", np.arange(6)), [0.3, 0.1, 0.9, 0.5, 1.6, 1.2]
    excess = Fit(model, target=lambda slope: np.maximum(slope - 0.3, 0))
    expected = Fit(model).p_value(y, slope=0.4)
    assert excess.p_value(y, target=0.1) == pytest.approx(expected, abs=0.03)


def test_the_limits_of_a_change_point_are_reached_and_proved_tightly():
    step = NonlinearRegression(lambda x, a, b, at: np.where(x < at, a, b), range(100), 1)
    fit = Fit(step, lf.Box(a=(-5, 5), b=(-5, 5), at=(0.5, 98.5)))
    assert 0 < fit.estimate(step.simulate([0, 1, 49.5], 5)).search.tolerance < 1e-3
