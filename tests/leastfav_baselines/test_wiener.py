import pickle

import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_baselines import Wiener


def problem(seed, signal_rank=4, noise_rank=6):
    rng = np.random.default_rng(seed)
    signal, noise = rng.standard_normal((4, signal_rank)), rng.standard_normal((6, noise_rank))
    return rng.standard_normal((6, 4)), signal @ signal.T, noise @ noise.T


@pytest.mark.parametrize("ranks", [(4, 6), (2, 6), (4, 1), (2, 2), (1, 0), (0, 3), (0, 0)])
@pytest.mark.parametrize("seed", range(5))
def test_the_error_is_orthogonal_to_the_data_and_unbiased(seed, ranks):
    matrix, signal, noise = problem(seed, *ranks)
    mean, drift = np.arange(4.0), np.arange(6.0)
    wiener = Wiener(lf.LinearModel(matrix), signal, noise, signal_mean=mean, noise_mean=drift)
    gain = wiener.gain
    assert gain @ (matrix @ signal @ matrix.T + noise) == pytest.approx(signal @ matrix.T, abs=1e-8)
    assert wiener.nominal_risk == pytest.approx(np.trace(signal - gain @ matrix @ signal), abs=1e-8)
    assert wiener.estimate(matrix @ mean + drift).value == pytest.approx(mean, abs=1e-8)
    assert np.abs(gain).max() < 1e3


def test_each_channel_may_have_its_own_units():
    matrix, signal, noise = problem(0)
    units = np.logspace(-9, 9, 6)
    scaled = Wiener(lf.LinearModel(units[:, None] * matrix), signal, noise * np.outer(units, units))
    assert scaled.gain * units == pytest.approx(Wiener(lf.LinearModel(matrix), signal, noise).gain)


def test_a_vague_signal_gives_weighted_least_squares():
    wiener = Wiener(lf.LinearModel([[1], [1]]), 1e18, np.diag([1, 3]))
    assert wiener.gain[0] == pytest.approx([0.75, 0.25], rel=1e-5)
    assert wiener.nominal_risk == pytest.approx(0.75, rel=1e-5)


def test_a_variance_that_is_only_rounding_does_no_harm():
    wiener = Wiener(lf.LinearModel(np.eye(2)), [[1, 1e-17], [1e-17, 1e-40]], 1)
    assert wiener.gain == pytest.approx(np.diag([0.5, 0]))


def test_shapes_labels_and_storage():
    wiener = lf.create("wiener", model=lf.LinearModel(1), signal_cov=1, noise_cov=1)
    result = pickle.loads(pickle.dumps(wiener)).estimate(pd.Series([2, 4], index=["u", "v"]))
    assert result.value == pytest.approx(np.array([[1], [2]]))
    assert (result.index, result.guarantee.kind) == (("u", "v"), "none")
    assert wiener.estimate(2).value == pytest.approx([1])
    assert lf.from_json(result.to_json()) == result


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda model: Wiener(model.matrix, 1, 1), "model must be a LinearModel"),
        (lambda model: Wiener(model, np.eye(3), 1), "signal_cov must be 2 × 2"),
        (lambda model: Wiener(model, 1, -1), "noise_cov must be positive semidefinite"),
        (lambda model: Wiener(model, 1, 1, noise_mean=[1, 2]), "noise_mean must have 3 values"),
        (lambda model: Wiener(model, 1, 1).estimate([1, 2]), r"y must have shape \(3,\)"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(lf.InputError, match=words):
        build(lf.LinearModel(np.ones((3, 2))))
