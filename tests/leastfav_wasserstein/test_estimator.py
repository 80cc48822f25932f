"""The estimator against reference values and the paper's own programs."""

import pickle

import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_wasserstein import WassersteinBall, WassersteinMinimax
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import Case, mild, paper, scalar

U, V = np.array([1.0, 0, -1]), np.array([1.0, 1, 0])
RANK_ONE = Case(np.eye(3), np.outer(U, U), np.outer(V, V), 0.5, 0.5)


@pytest.mark.parametrize(
    ("case", "maximin", "affine"),
    [
        (scalar(2, 2), 4.5, 5),
        (paper(20, 3, 1), 31.305290, 31.305290),
        (paper(20, 3, 8), 44.844116, 45.002977),
        (paper(20), 55.510225, 56.010212),
        (RANK_ONE, 0.593576, 0.75),
    ],
)
def test_reference_values(case, maximin, affine):
    solution = case.estimator().solve()
    assert solution.risk_lower - 1e-6 <= affine <= solution.risk + 1e-6
    assert solution.risk - solution.risk_lower <= 1e-6 * solution.risk
    assert solution.maximin_risk == pytest.approx(maximin, rel=2e-6)
    assert solution.saddle_point is (maximin == affine)


@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_the_papers_programs(seed):
    case = mild(seed, singular=0)
    solution = case.estimator().solve()
    assert solution.risk == pytest.approx(oracles.best_affine_62(case), rel=1e-5)
    assert solution.risk == pytest.approx(oracles.worst_case_122(case, solution.gain), rel=1e-5)
    assert solution.maximin_risk == pytest.approx(oracles.maximin_35(case)[0], rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_zero_radii_give_the_wiener_estimator(seed):
    case = mild(seed, singular=0)._replace(signal_radius=0, noise_radius=0)
    matrix, signal_cov, noise_cov = case[:3]
    gain = signal_cov @ matrix.T @ np.linalg.inv(matrix @ signal_cov @ matrix.T + noise_cov)
    solution = case.estimator().solve()
    np.testing.assert_allclose(solution.gain, gain, atol=1e-11)
    assert solution.risk == pytest.approx(np.trace(signal_cov - gain @ matrix @ signal_cov), 1e-11)
    assert solution.saddle_point is True


@pytest.mark.parametrize(("signal_radius", "noise_radius"), [(2, 0), (0, 2), (1e-200, 2)])
def test_one_zero_radius_widens_the_other_deviation(signal_radius, noise_radius):
    solution = scalar(signal_radius, noise_radius).estimator().solve()
    assert solution.risk == pytest.approx(9 / 10, rel=1e-6)
    assert solution.saddle_point is True


@pytest.mark.parametrize(
    ("case", "risk"),
    [
        (scalar(1, 2, matrix=0), 4),
        (scalar(1, 2, signal_var=0, noise_var=0), 1),
        (scalar(2, 1, signal_var=0, noise_var=0), 1),
        (scalar(1, 1, signal_var=0, noise_var=0), 1),
        (scalar(1, 0, noise_var=0), 0),
        (scalar(0, 1, signal_var=0), 0),
        (scalar(0, 0, signal_var=0, noise_var=0), 0),
        (scalar(1, 0, matrix=0, noise_var=0), 4),
        (Case(np.ones((3, 2)), np.eye(2), np.zeros((3, 3)), 0.5, 0), 2.25),
        (Case(np.ones((2, 1)), np.eye(1) * 1e16, np.eye(2), 1, 0), 0.5),
    ],
)
def test_degenerate_problems(case, risk):
    solution = case.estimator().solve()
    assert solution.risk_lower <= risk <= solution.risk
    assert solution.risk == pytest.approx(risk, rel=2e-6, abs=1e-20)
    assert solution.least_favorable.risk == pytest.approx(risk, rel=2e-6, abs=1e-20)
    assert solution.maximin_risk <= solution.risk
    assert solution.saddle_point is not None


@pytest.mark.parametrize("case", [paper(5), paper(5, 0.3, 0.3), RANK_ONE])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-6, 1e-6), (1e6, 1e6), (1e-6, 1e6), (1e40, 1)])
def test_units_do_not_matter(case, x_unit, y_unit):
    scaled = Case(
        case.matrix * y_unit / x_unit,
        case.signal_cov * x_unit**2,
        case.noise_cov * y_unit**2,
        case.signal_radius * x_unit,
        case.noise_radius * y_unit,
    )
    solution, plain = scaled.estimator().solve(), case.estimator().solve()
    assert solution.risk / x_unit**2 == pytest.approx(plain.risk, rel=1e-6)
    np.testing.assert_allclose(solution.gain * y_unit / x_unit, plain.gain, atol=1e-6)
    assert solution.saddle_point is plain.saddle_point


def test_a_far_mean_only_shifts_the_estimate():
    case, y = paper(4, identity=True), np.arange(4.0)
    shifted = case._replace(signal_mean=1e8).estimator().estimate(y + 1e8)
    np.testing.assert_allclose(shifted.value - 1e8, case.estimator().estimate(y).value, atol=1e-7)


def test_estimates_are_affine_and_unbiased_at_the_nominal_means():
    case = mild(5, dims=(3, 5))
    estimator = case.estimator()
    solution = estimator.solve()
    y = np.random.default_rng(0).standard_normal((7, len(case.matrix)))
    result = estimator.estimate(y)
    np.testing.assert_allclose(result.value, y @ solution.gain.T + solution.offset, atol=1e-12)
    np.testing.assert_allclose(estimator.estimate(y[0].tolist()).value, result.value[0])
    centre = estimator.estimate(case.matrix @ case.signal_mean + case.noise_mean)
    np.testing.assert_allclose(centre.value, case.signal_mean)
    assert estimator.solve() is solution
    assert result.guarantee.bound == result.risk == solution.risk


def test_the_bound_holds_in_simulation_and_is_attained():
    case = paper(3, 2, 4)
    estimator = case.estimator()
    worst = estimator.solve().least_favorable
    x, w = worst.signal.sample(200_000, rng=0), worst.noise.sample(200_000, rng=1)
    result = estimator.estimate(x @ case.matrix.T + w)
    assert np.sum((result.value - x) ** 2, axis=1).mean() == pytest.approx(result.risk, rel=0.01)


def test_labels_are_kept_and_channels_matched_by_name():
    names, channels = ["level", "slope"], ["a", "b"]
    signal = WassersteinBall(pd.DataFrame([[2, 1], [1, 2]], names, names), 1)
    noise = WassersteinBall(pd.DataFrame([[1, 0], [0, 3]], channels, channels), 1)
    estimator = WassersteinMinimax(
        lf.LinearModel(pd.DataFrame([[1, 0], [1, 1]], channels, names)), signal, noise
    )
    y = pd.DataFrame({"a": [1, 2], "b": [3, 5]}, index=["mon", "tue"], dtype="Int64")
    frame = estimator.estimate(y).to_pandas()
    assert (list(frame.index), list(frame.columns)) == (["mon", "tue"], names)
    pd.testing.assert_frame_equal(estimator.estimate(y[["b", "a"]]).to_pandas(), frame)


def test_a_denoiser_keeps_the_columns_of_y():
    y = pd.DataFrame([[1.0, 2.0]], columns=["left", "right"])
    assert paper(2, identity=True).estimator().estimate(y).names == ("left", "right")


def test_everything_pickles_and_goes_through_json():
    estimator = paper(3).estimator()
    result = estimator.estimate([1, 2, 3])
    assert pickle.loads(pickle.dumps(estimator)).estimate([1, 2, 3]) == result
    for copy in (pickle.loads(pickle.dumps(result)), lf.from_json(result.to_json())):
        assert copy == result
        assert copy.least_favorable == result.least_favorable
        assert copy.solution.verdict == result.solution.verdict


def test_summaries_state_the_guarantee():
    estimator = scalar(2, 2).estimator()
    assert "at most 5.00001 for every signal within" in estimator.estimate(1).summary()
    assert "no (margin -0.33)" in estimator.solve().summary()


def test_the_iteration_limit_gives_the_best_certified_result():
    with pytest.raises(lf.ConvergenceError, match="max_iterations") as caught:
        paper(20).estimator(max_iterations=2).solve()
    assert caught.value.result.risk_lower < 56.010212 < caught.value.result.risk < 100


def test_a_tight_tolerance_is_met():
    solution = paper(20).estimator(tol=1e-10).solve()
    assert solution.risk - solution.risk_lower <= 1e-10 * solution.risk


BALL = WassersteinBall(np.eye(2), 1)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"model": np.eye(2)}, "model must be a LinearModel"),
        ({"signal": lf.Ball(1)}, "signal must be a WassersteinBall"),
        ({"noise": WassersteinBall(1, 1)}, "noise must have a 2 × 2 covariance"),
        ({"tol": 0}, "tol must be"),
        ({"max_iterations": 1.5}, "max_iterations must be"),
        ({"solver": "clarable"}, "Did you mean 'clarabel'"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    arguments = {"model": lf.LinearModel(np.eye(2)), "signal": BALL, "noise": BALL}
    with pytest.raises(lf.InputError, match=message):
        WassersteinMinimax(**arguments | changed)


@pytest.mark.parametrize("y", [[1, 2, 3], [1, np.nan], [], "text"])
def test_bad_observations_are_named(y):
    with pytest.raises(lf.InputError, match=r"^y "):
        paper(2).estimator().estimate(y)


def test_too_large_a_problem_is_refused(monkeypatch):
    monkeypatch.setattr("leastfav_wasserstein.problem.MAX_DIM", 3)
    with pytest.raises(lf.LimitError, match="the limit is 3 on each side"):
        paper(4).estimator()


def test_components_are_registered():
    ball = lf.create("wasserstein_ball", cov=1, radius=2)
    estimator = lf.create("wasserstein_minimax", lf.LinearModel(1), signal=ball, noise=ball)
    assert estimator.solve().risk == pytest.approx(5)
