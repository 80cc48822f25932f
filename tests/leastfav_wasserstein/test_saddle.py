"""The verdict, the sufficient condition and the radius at which the saddle point is lost."""

import math

import numpy as np
import pytest

import leastfav as lf
from leastfav_wasserstein.demos.saddle import saddle_demo
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import few_samples, mild, paper, scalar


@pytest.mark.parametrize("seed", range(10))
def test_the_margin_is_that_of_the_papers_primal_and_dual(seed):
    case = mild(seed, singular=0)
    verdict = case.estimator().solve().verdict
    assert verdict.basis == "matrix"
    assert verdict.margin == pytest.approx(oracles.maximin_35(case)[1], abs=2e-3)


@pytest.mark.parametrize(
    ("radius", "exists"), [(0.999, True), (1, True), (1 + 1e-9, None), (1.001, False)]
)
def test_the_matrix_decides_where_the_values_cannot(radius, exists):
    solution = scalar(radius, radius).estimator().solve()
    assert solution.maximin_risk == pytest.approx(solution.risk, rel=2e-6)
    assert solution.saddle_point is exists
    assert abs(solution.verdict.margin - (1 - radius) / (1 + radius)) <= solution.verdict.error


def test_without_a_signal_in_y_there_is_always_a_saddle_point():
    estimator = scalar(5, 5, matrix=0).estimator()
    assert estimator.solve().saddle_point is True
    assert not estimator.sufficient_condition
    assert estimator.critical_noise_radius() == math.inf


@pytest.mark.parametrize(("dim", "samples"), [(6, 3), (32, 10)])
def test_singular_covariances_are_judged_by_the_two_values(dim, samples):
    solution = few_samples(dim, samples, identity=True).estimator().solve()
    verdict = solution.verdict
    assert (verdict.exists, verdict.basis) == (False, "values")
    margin = solution.maximin_risk / solution.risk - 1
    assert verdict.margin == pytest.approx(margin, abs=verdict.error + 1e-6)
    assert verdict.error < 0.011


def test_the_means_move_only_without_a_saddle_point():
    with_one, without = (paper(20, 3, radius).estimator().solve() for radius in (2.3, 8))
    assert not with_one.least_favorable.signal.mean.any()
    assert np.linalg.norm(without.least_favorable.signal.mean) > 0.1


def test_the_papers_counterexample():
    worst = scalar(2, 2).estimator().solve().least_favorable
    np.testing.assert_allclose([worst.signal.cov, worst.noise.cov], 4, rtol=1e-2)
    np.testing.assert_allclose(worst.signal.mean * worst.noise.mean, -3, rtol=1e-2)


def test_the_critical_radius_of_scalars_is_the_sufficient_one():
    estimator = scalar(2, 1, matrix=3, signal_var=4, noise_var=9).estimator()
    assert estimator.critical_noise_radius() == pytest.approx(3, rel=1e-5)
    assert scalar(0, 1).estimator().critical_noise_radius() == math.inf


def test_the_margin_of_the_papers_program_changes_sign_at_the_critical_radius():
    case = paper(4, 1, 0)
    critical = case.estimator().critical_noise_radius()
    below, above = (case._replace(noise_radius=critical * share) for share in (0.98, 1.02))
    assert oracles.maximin_35(below)[1] > 0 > oracles.maximin_35(above)[1]
    assert not below.estimator().sufficient_condition


def test_the_critical_radius_needs_definite_covariances():
    with pytest.raises(lf.InputError, match="positive definite"):
        few_samples(4, 2).estimator().critical_noise_radius()


def test_the_demo_reproduces_section_5_1():
    results = lf.from_json(saddle_demo().to_json()).results
    lost = results["noise_radius"] > results["critical_noise_radius"]
    assert list(results["saddle_point"]) == (~lost).tolist()
    assert results["risk"][[0, 14]] == pytest.approx([31.305290, 45.002977], rel=1e-6)
    ordered = [results[name] for name in ("maximin_risk", "risk", "maximin_gain_risk")]
    assert (np.diff(ordered, axis=0)[:, lost] > 0).all()
    np.testing.assert_allclose(ordered[0][~lost], ordered[2][~lost], rtol=1e-6)
