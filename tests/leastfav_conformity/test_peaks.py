"""Likelihoods with many peaks: proved, searched or refused, and judged by a dense scan."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import leastfav as lf
from leastfav_baselines import MaximumLikelihood
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_conformity.box.limits import limits
from leastfav_models import LocationScale, NonlinearRegression

SCRIPT = Path(__file__).parents[2] / "docs" / "examples" / "many_peaks.py"
SPEC = importlib.util.spec_from_file_location("many_peaks", SCRIPT)
SPEC.loader.exec_module(peaks := importlib.util.module_from_spec(SPEC))

FORMULA, X = Likelihood(calibration="formula"), np.arange(60.0)


@pytest.mark.parametrize("is_opaque", [False, True])
@pytest.mark.parametrize("name", ["random-times", "delay"])
def test_the_bound_holds_against_a_dense_scan(name, is_opaque):
    case = peaks.PROBLEMS[name](np.random.default_rng(1), 1)
    function = peaks.opaque(case.function) if is_opaque else case.function
    assert peaks.judge(case, function)[:3] == (False, False, not is_opaque)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(0, 59), st.floats(0, 4)), min_size=1, max_size=4),
    st.floats(0.3, 3),
    st.booleans(),
)
def test_the_regions_hold_all_that_is_kept_and_little_more(bumps, width, has_condition):
    def bump(x, q):
        return 3 * np.exp(-(((x - q) / width) ** 2))

    y = sum(height / 3 * bump(X, place) for place, height in bumps)
    box = lf.Box(q=(0, 59)).where(lambda q: q > 20) if has_condition else lf.Box(q=(0, 59))
    result = ConformityMinimax(NonlinearRegression(bump, X, 1.5), box, FORMULA).estimate(y)
    scan = np.linspace(20.0001 * has_condition, 59, 12_001)
    squares = np.square((bump(X, scan[:, None]) - y) / 1.5).sum(axis=1)
    excess = squares - squares.min() - stats.chi2.ppf(0.95, 1)
    kept, nearly = scan[excess < -0.01], scan[excess < 0.01]
    lower, upper = np.array([(region.lower, region.upper) for region in result.regions]).T[0]
    assert result.search.proved
    assert ((kept[:, None] >= lower) & (kept[:, None] <= upper)).any(axis=1).all()
    assert np.abs(nearly - result.value).min() < 0.2
    least, most = (np.abs(points - result.value).max() for points in (kept, nearly))
    assert least <= np.sqrt(result.risk) <= 1.02 * most + 0.2
    heights = [region.log_likelihood for region in result.regions]
    assert heights == sorted(heights, reverse=True)


MIRROR, MIRROR_BOX = LocationScale(lambda a: a * a, 1.0), lf.Box(a=(-3, 4))
MIRROR_Y = [4.2, 3.1, 4.4]
INNER, OUTER = np.sqrt(3.9 + np.array([-1, 1]) * stats.norm.ppf(0.975) / np.sqrt(3))


@pytest.mark.parametrize("where", [MIRROR_BOX, MIRROR_BOX.grid(701)], ids=["box", "grid"])
def test_a_centre_between_regions_gives_way_to_a_kept_point(where):
    result = ConformityMinimax(MIRROR, where, FORMULA).estimate(MIRROR_Y)
    assert INNER < abs(result["a"]) < OUTER
    risk = result.risk_between_nodes or result.risk
    assert risk == pytest.approx((OUTER + abs(result["a"])) ** 2, rel=1e-5)
    assert (len(result.regions), result.is_center) == (2, False)
    assert "1.66386 to 2.24312" in result.summary()
    assert "proved" in str(result.guarantee)
    center = ConformityMinimax(MIRROR, where, FORMULA, conforming=False).estimate(MIRROR_Y)
    assert (center["a"], center.risk) == pytest.approx((0, OUTER**2), abs=0.03)


def test_a_function_target_is_proved():
    result = ConformityMinimax(MIRROR, MIRROR_BOX, FORMULA, target=lambda a: a**4).estimate(
        MIRROR_Y
    )
    assert (result.search.proved, result.is_center) == (True, True)
    assert result.risk == pytest.approx((OUTER**4 - INNER**4) ** 2 / 4, rel=1e-5)
    survey = lf.toolkit.maximize_likelihood(MIRROR, MIRROR_Y, MIRROR_BOX)
    found = limits(survey, [FORMULA], lf.toolkit.Quantity(lambda a: a**3))
    assert found.record.proved
    assert np.sort(np.abs(found.pieces.ravel())) == pytest.approx(np.repeat([INNER, OUTER], 2) ** 3)


def test_a_mixture_is_proved_and_agrees_with_a_fine_grid():
    half = Likelihood(ratio=0.5)
    result = ConformityMinimax(MIRROR, MIRROR_BOX, half).estimate(MIRROR_Y)
    on_grid = ConformityMinimax(MIRROR, MIRROR_BOX.grid(20_001), half).estimate(MIRROR_Y)
    assert result.search.proved
    assert on_grid.risk_lower <= result.risk <= 1.001 * on_grid.risk


def test_a_proof_that_runs_out_is_not_reported_as_one():
    case = peaks.PROBLEMS["sinusoid-100"](np.random.default_rng(0), 0)
    model = NonlinearRegression(case.function, case.x, 1.0)
    assert not MaximumLikelihood(model, case.box, effort=1e-4).estimate(case.y).proved
    with pytest.raises(lf.ConvergenceError, match=r"budget ran out.*Raise effort"):
        ConformityMinimax(model, case.box, FORMULA, effort=1e-4).estimate(case.y)


def test_a_start_leads_to_a_peak_that_no_search_would_find():
    class Needle(lf.ParametricModel):
        parameters = ("a", "b")

        def log_likelihood(self, y, nodes):
            return np.maximum(-np.square(nodes).sum(axis=1), 50 - 1e9 * np.square(nodes - 3).sum(1))

    box, start = lf.Box(a=(-9, 9), b=(-9, 9)), {"a": 3.0001, "b": 3}
    result = ConformityMinimax(Needle(), box, FORMULA, starts=[start]).estimate([0.0])
    assert result.value == pytest.approx([3, 3], abs=1e-5)
    assert (result.search.proved, result.guarantee.basis) == (False, "search")
