"""Targets, weights, complex values and stacks, against the paper's programs in real coordinates."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastfav as lf
from leastfav_wasserstein import Gaussian, WassersteinBall, WassersteinMinimax
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import (
    Case,
    awkward,
    circular,
    mild,
    paper,
    subcarriers,
    twisted,
)


@pytest.mark.parametrize("seed", range(6))
def test_a_target_is_solved_for_and_beats_the_rows_of_the_full_gain(seed):
    case = mild(seed, dims=(2, 4), singular=0)
    target = np.random.default_rng(seed).standard_normal((1 + seed % 3, len(case.signal_cov)))
    estimator = case.estimator(target=target)
    solution = estimator.solve()
    assert solution.risk == pytest.approx(oracles.best_affine_62(case, target), rel=1e-5)
    assert solution.risk == pytest.approx(oracles.worst_case_122(case, solution.gain, target), 1e-5)
    assert solution.risk_lower <= estimator.worst_case(target @ case.estimator().solve().gain).risk
    centre = estimator.estimate(case.matrix @ case.signal_mean + case.noise_mean)
    assert_allclose(centre.value, target @ case.signal_mean)


def test_weights_change_the_loss_and_not_what_is_estimated():
    case, weights = paper(3, 2, 2), np.array([9, 1, 0.25])
    estimator, scaling = case.estimator(weights=weights), np.diag(weights**0.5)
    solution = estimator.solve()
    attained = oracles.worst_case_122(case, scaling @ solution.gain, scaling)
    for risk in (oracles.best_affine_62(case, scaling), attained):
        assert solution.risk == pytest.approx(risk, rel=1e-5)
    worst = solution.least_favorable
    assert solution.error_under(worst.signal, worst.noise) == pytest.approx(solution.risk, 1e-5)
    assert estimator.worst_case(solution.gain).risk == pytest.approx(solution.risk, 1e-5)
    result = estimator.estimate([1, 2, 3])
    assert_allclose(result.value, solution.gain @ [1, 2, 3])
    assert "weighted mean square error is at most" in str(result.guarantee)
    assert lf.from_json(result.to_json()) == result


@pytest.mark.parametrize("seed", range(6))
def test_no_widely_linear_estimator_beats_the_complex_gain(seed):
    case = twisted(mild(seed, dims=(1, 3), singular=0), seed)
    solution, real = case.estimator().solve(), oracles.as_real(case)
    attained = oracles.worst_case_122(real, oracles.embedded(solution.gain))
    for risk in (oracles.best_affine_62(real), attained):
        assert solution.risk == pytest.approx(risk, rel=1e-5)
    assert solution.maximin_risk == pytest.approx(oracles.maximin_35(real)[0], rel=1e-5)


def test_the_complex_bound_holds_around_a_centre_that_is_not_circular():
    # Real symbols, as in BPSK, through a complex channel.
    case = subcarriers(1, 0.5, 0.4, dim=2)
    case = case._replace(matrix=case.matrix[0])
    solution = case.estimator().solve()
    improper = oracles.as_real(case)._replace(signal_cov=np.diag([1.0, 1, 0, 0]))
    assert (
        oracles.worst_case_122(improper, oracles.embedded(solution.gain)) <= solution.risk * 1.001
    )


@pytest.mark.parametrize(("seed", "dims"), [*((s, (1, 8)) for s in range(30)), (1, (12, 20))])
def test_awkward_complex_problems_attain_their_bound(seed, dims):
    case = twisted(awkward(seed, dims=dims), seed)
    estimator = case.estimator()
    solution = estimator.solve()
    worst = solution.least_favorable
    assert worst.signal in estimator.signal
    assert worst.noise in estimator.noise
    laws = worst.signal, worst.noise
    attained = oracles.mean_square_error(case.matrix, solution.gain, solution.offset, *laws)
    assert attained == pytest.approx(solution.risk, rel=1e-5)


def test_complex_values_throughout():
    case, rng = twisted(paper(3, 2, 3)), np.random.default_rng(0)
    estimator = case.estimator()
    worst = estimator.solve().least_favorable
    x, w = worst.signal.sample(100_000, rng), worst.noise.sample(100_000, rng)
    result = estimator.estimate(x @ case.matrix.T + w)
    assert np.sum(abs(result.value - x) ** 2, axis=1).mean() == pytest.approx(result.risk, rel=0.02)

    one = estimator.estimate([1j, 2, 3])
    assert lf.from_json(one.to_json()) == pickle.loads(pickle.dumps(one)) == one
    assert f"{one.value[0]:.7g}" in one.summary()
    assert case.estimator(solver="clarabel").solve().risk == pytest.approx(one.risk, rel=2e-6)

    means = {"signal_mean": case.signal_mean, "noise_mean": case.noise_mean}
    wiener = lf.create("wiener", estimator.model, case.signal_cov, case.noise_cov, **means)
    trusting = estimator.path(0, 0)[0]
    assert_allclose(wiener.gain, trusting.gain, atol=1e-12)
    assert_allclose(wiener.offset, trusting.offset, atol=1e-12)
    audit = estimator.worst_case(wiener.gain, wiener.offset + 1j)
    laws = audit.least_favorable.signal, audit.least_favorable.noise
    attained = oracles.mean_square_error(case.matrix, wiener.gain, wiener.offset + 1j, *laws)
    assert attained == pytest.approx(audit.risk, rel=1e-6)


@pytest.mark.parametrize("radii", ["coverage", "cross_validation"])
def test_complex_samples(radii):
    truth = Gaussian([1j, 0], [[2, 1j], [-1j, 1]])
    rows = truth.sample(400, 0)
    estimator = WassersteinMinimax.from_samples(
        lf.LinearModel([[1, 1j], [0, 1]]), rows, rows[::-1] / 3, radii=radii, center="empirical"
    )
    assert_allclose(estimator.signal.cov, np.cov(rows.T, bias=True), atol=1e-12)
    ball = estimator.signal
    distance = oracles.gelbrich(ball.mean, ball.cov, truth.mean, truth.cov)
    assert ball.distance(truth) == pytest.approx(distance)
    assert radii != "coverage" or distance < ball.radius < 0.5


def stacked(cases):
    return Case(*(np.array(parts) for parts in zip(*cases, strict=True)))


@pytest.mark.parametrize("twist", [lambda case, seed: case, twisted])
@pytest.mark.parametrize("dim", [1, 3])
def test_a_stack_equals_its_problems_one_by_one(twist, dim):
    cases = [twist(awkward(seed, dims=(dim, dim)), seed) for seed in range(20)]
    cases[0] = cases[0]._replace(signal_radius=0)
    cases[1] = cases[1]._replace(signal_radius=0, noise_radius=0, noise_cov=np.zeros((dim, dim)))
    cases[2] = cases[2]._replace(
        matrix=np.zeros((dim, dim)), noise_radius=0, noise_cov=np.zeros((dim, dim))
    )
    estimator, y = stacked(cases).estimator(), np.ones((20, dim))
    result, solution = estimator.estimate(y), estimator.solve()
    audit = estimator.worst_case(solution.gain, solution.offset)
    for i, case in enumerate(cases):
        alone = case.estimator()
        for risk in (result.risk[i], audit.risk[i], solution[i].least_favorable.risk):
            assert risk == pytest.approx(alone.solve().risk, rel=1e-5, abs=1e-20)
        assert alone.worst_case(solution.gain[i]).risk_lower <= solution[i].risk
        assert_allclose(result.value[i], solution[i].gain @ y[i] + solution[i].offset, atol=1e-9)
    assert result.guarantee.bound == result.risk.max()
    assert solution.least_favorable.signal in estimator.signal
    assert lf.from_json(result.to_json()) == result


def test_a_stack_of_channels_shares_its_balls():
    case = subcarriers(5, 1, 1, dim=2)
    estimator, y = case.estimator(), circular(np.random.default_rng(0), 7, 5, 2)
    solution = estimator.solve()
    real = oracles.as_real(case._replace(matrix=case.matrix[4]))
    assert solution[-1].risk == pytest.approx(oracles.best_affine_62(real), rel=1e-5)
    assert solution[4].saddle_point is False
    assert_allclose(estimator.estimate(y).value[6], estimator.estimate(y[6]).value)
    assert "in each of the 5 problems" in solution.summary()
    wiener = lf.create("wiener", estimator.model, 1, 0.1)
    trusting = subcarriers(5, 0, 0, dim=2).estimator()
    assert_allclose(wiener.estimate(y).value, trusting.estimate(y).value)


def test_any_one_argument_makes_a_stack():
    plain = paper(2, identity=True)._replace(signal_cov=np.eye(2), signal_mean=np.ones(2))
    for field, value in plain._asdict().items():
        if value is not None:
            result = plain._replace(**{field: [value] * 3}).estimator().estimate(np.ones((3, 2)))
            assert_allclose(result.risk, [plain.estimator().solve().risk] * 3, rtol=1e-6)


def test_a_target_of_zero_has_no_risk():
    solution = paper(2).estimator(target=[0, 0]).solve()
    assert (solution.risk, solution.saddle_point) == (pytest.approx(0), True)


STACK = subcarriers(3, dim=2).estimator()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paper(2).estimator(target=[1, 2, 3]), "target must have 2 columns"),
        (lambda: paper(2).estimator(weights=[1, 0]), "To leave values out, pass target"),
        (lambda: WassersteinBall([[1, 1j], [1j, 1]], 1), "cov must be Hermitian"),
        (lambda: WassersteinBall([np.eye(2), -np.eye(2)], 1), r"cov\[1\] must be positive"),
        (lambda: WassersteinBall(1, 1j), "radius must be real"),
        (lambda: subcarriers(3, [1, 2]).estimator(), "matrix has 3, signal has 2"),
        (lambda: STACK.estimate([1, 2]), r"y must have shape \(3, 2\)"),
        (lambda: STACK.solve().saddle_point, r"solve\(\)\[0\]"),
        (lambda: STACK.path(1), "takes one problem"),
        (lambda: STACK.model.require_plain("Mine"), "Mine takes one matrix"),
        (lambda: lf.LinearModel(1j).require_plain("Mine"), "Mine takes a real matrix"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(lf.InputError, match=message):
        call()


def test_a_stack_names_the_problem_that_misses_the_tolerance():
    with pytest.raises(lf.ConvergenceError, match="of problem 1") as caught:
        subcarriers(2, [0, 3], [0, 3]).estimator(max_iterations=1).solve()
    assert np.isfinite(caught.value.result.risk).all()
