import numpy as np
import pytest
from scipy.signal import lfilter

import leastfav as lf
from leastfav_baselines import KalmanMoments, MultiplicativeMoments


@pytest.mark.parametrize("missing", [0, 0.3])
def test_kalman_moments_are_consistent(missing):
    rng = np.random.default_rng(0)
    state = lfilter([0.8], [1, 0.6], rng.standard_normal(200_000))
    y = -2 * state + 0.5 * rng.standard_normal(len(state))
    y[rng.random(len(y)) < missing] = np.nan
    result = lf.create("kalman_moments", noise_std=0.5, observation=-2).estimate(y)
    assert result.value == pytest.approx([-0.6, 0.8], abs=0.01)
    assert result.matched


@pytest.mark.parametrize(("y", "value"), [([0.1, -0.1, 0.1], [0, 0]), ([2, -2, 2], [-1, 0])])
def test_moments_that_no_parameters_have_give_the_boundary(y, value):
    result = KalmanMoments(noise_std=1).estimate(y)
    assert result.value.tolist() == value
    assert "no parameters match" in result.summary()
    assert lf.from_json(result.to_json()) == result


@pytest.mark.parametrize("y", [[1, 2], [[1], [2]], [1, np.nan, 2], 1.5])
def test_multiplicative_moments_double_the_mean(y):
    result = lf.create("multiplicative_moments").estimate(y)
    assert (result.names, result.value.tolist()) == (("a",), [3])
    assert result.guarantee.kind == "none"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: KalmanMoments(-1), "noise_std"),
        (lambda: KalmanMoments(1, 0), "observation is 0"),
        (lambda: KalmanMoments(1).estimate([1]), "two consecutive"),
        (lambda: KalmanMoments(1).estimate([1, np.nan, 1]), "two consecutive"),
        (lambda: MultiplicativeMoments().estimate(np.ones((3, 2))), "one series"),
        (lambda: MultiplicativeMoments().estimate([np.nan]), "missing"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()
