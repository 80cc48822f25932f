"""The manual's experiments, at a reduced size."""

import numpy as np
import pytest

import leastfav as lf
from docs.examples import coverage_of_radii, digits, sampled_covariances, tracking
from leastfav_wasserstein.filtering.tracking import RADII


@pytest.mark.parametrize("center", ["empirical", "ledoit_wolf"])
@pytest.mark.parametrize(("law", "dim"), [("normal", 20), ("lognormal", 5)])
def test_both_balls_cover_the_truth(law, dim, center):
    covered, excess = coverage_of_radii.measure(law, dim, 10, center, repeats=40)
    assert covered >= 0.9
    assert excess < 3


@pytest.mark.parametrize("dim", [10, 20])
def test_robustness_beats_the_plug_in_estimator(dim):
    excess = {k: v.mean() for k, v in sampled_covariances.measure(dim, 12, 1).items()}
    assert 0 < excess["Ledoit-Wolf Wiener"] < excess["robust, the paper's radii"]
    assert excess["robust, the paper's radii"] < 0.7 * excess["plug-in Wiener"]


@pytest.mark.parametrize("count", [20, 200])
def test_digits(count):
    results = digits.measure(count, splits=1)
    assert results["robust, cross-validated"][0] < 1.02 * results["Ledoit-Wolf Wiener"][0]
    error, claim = results["robust, coverage"]
    assert error < claim


def test_the_tracking_demo_meets_its_targets():
    report = lf.default_registry().find("tracking", demo=True).factory()
    kalman, robust = report.results["kalman_db"], report.results["robust_db"]
    np.testing.assert_allclose(kalman, [21.7, 19.2, 37.9, 22.5], atol=0.7)  # the published figures
    assert robust[2] < min(kalman[2] - 15, 20.6)
    assert (robust < kalman + 1).all()
    assert lf.from_json(report.to_json()) == report


def test_the_demos_radii_come_from_training_runs():
    assert tracking.choose(runs=50, candidates=[(0.1, 0.0), RADII, (1.0, 1.0)]) == RADII
