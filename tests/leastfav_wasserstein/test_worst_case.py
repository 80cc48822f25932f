"""The audit of an estimator that the user brings."""

import numpy as np
import pytest

import leastfav as lf
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import awkward, mild, paper, scalar


def random_gain(case, seed):
    return np.random.default_rng(seed).standard_normal(case.matrix.T.shape)


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_the_papers_program(seed):
    case = mild(seed, singular=0)
    gain = random_gain(case, seed)
    worst = case.estimator().worst_case(gain)
    assert worst.risk == pytest.approx(oracles.worst_case_122(case, gain), rel=2e-6)
    assert worst.risk_lower == pytest.approx(worst.risk, rel=1e-8)


def test_one_coordinate_is_audited_through_a_target():
    case = paper(4)
    estimator, row = case.estimator(), np.eye(4)[[2]]
    gain = row @ estimator.solve().gain
    expected = oracles.worst_case_122(case, gain, row)
    assert estimator.worst_case(gain[0], target=row[0]).risk == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("seed", range(60))
def test_another_offset_gives_an_attained_bracket(seed):
    case = awkward(seed)
    estimator, gain = case.estimator(), random_gain(case, seed)
    offset = np.random.default_rng(seed).standard_normal(len(gain))
    worst = estimator.worst_case(gain, offset)
    signal, noise = worst.least_favorable.signal, worst.least_favorable.noise
    assert signal in estimator.signal
    assert noise in estimator.noise
    attained = oracles.mean_square_error(case.matrix, gain, offset, signal, noise)
    assert attained == pytest.approx(worst.risk_lower, rel=1e-9)
    assert estimator.worst_case(gain).risk_lower <= worst.risk <= 1.15 * worst.risk_lower


def test_without_variance_the_biases_add_up():
    worst = scalar(1, 2, signal_var=0, noise_var=0).estimator().worst_case(0.25, offset=3)
    assert [worst.risk_lower, worst.risk] == pytest.approx([(0.75 + 0.5 + 3) ** 2] * 2)


@pytest.mark.parametrize("error", [0, 1e-15, 1e-9])
def test_the_solution_passes_its_own_audit(error):
    estimator = paper(6)._replace(signal_mean=np.arange(6)).estimator()
    solution = estimator.solve()
    worst = estimator.worst_case(solution.gain, solution.offset + error)
    assert [worst.risk_lower, worst.risk] == pytest.approx([solution.risk] * 2, rel=1e-6)


def test_ignoring_y_and_trusting_it():
    estimator = scalar(1, 2).estimator()
    assert [estimator.worst_case(gain).risk for gain in (0, 1)] == pytest.approx([4, 9])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gain": np.ones((3, 2))}, "gain must have 3 columns"),
        ({"gain": np.ones((2, 3))}, "gain must be 3 × 3"),
        ({"gain": np.full((3, 3), np.nan)}, "gain must be finite"),
        ({"gain": np.eye(3), "offset": [1, 2]}, "offset must have 3 values"),
        ({"gain": np.eye(3), "target": np.eye(2)}, "target must have 3 columns"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(lf.InputError, match=message):
        paper(3).estimator().worst_case(**arguments)
