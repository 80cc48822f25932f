"""Deconvolution through the FFT, against the paper's program and the dense solver."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

import leastfav as lf
from leastfav_wasserstein import RobustDeconvolution, StationaryBall
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import Case, circular


def as_matrix(function, shape):
    """A linear map of arrays, on their entries in order."""
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.real_if_close(np.transpose([np.ravel(function(unit)) for unit in units]), 1e4)


def filter_matrix(response, shape):
    return as_matrix(lambda x: np.fft.ifftn(np.fft.fftn(x) * response), shape)


def dense(estimator, shape):
    balls, size = (estimator.signal, estimator.noise), np.prod(shape)
    return Case(
        as_matrix(lambda x: ndimage.convolve(x, estimator.psf, mode="wrap"), shape),
        *(filter_matrix(ball.spectrum, shape) for ball in balls),
        *(ball.radius * size**0.5 for ball in balls),
        *(np.broadcast_to(ball.mean, shape).ravel() for ball in balls),
    )


def falling(shape):
    squares = sum(f**2 for f in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    return 1 / (1 + 40 * squares)


@pytest.mark.parametrize("psf", [[1, 1], [0.2, 1, -0.5]])
@pytest.mark.parametrize("radii", [(0.1, 0.1), (1, 2)])
def test_the_papers_program_has_the_same_value_and_the_gain_attains_it(psf, radii):
    balls = StationaryBall(falling([4]), radii[0]), StationaryBall(0.1, radii[1])
    estimator = RobustDeconvolution(*balls, psf=psf)
    result, case = estimator.estimate(np.ones(4)), dense(estimator, [4])
    attained = oracles.worst_case_122(case, filter_matrix(result.gain, [4]))
    for risk in (oracles.best_affine_62(case), attained):
        assert 4 * result.risk == pytest.approx(risk, rel=1e-5)


@pytest.mark.parametrize("is_complex", [False, True])
def test_an_image_equals_the_dense_solver(is_complex):
    rng, shape = np.random.default_rng(0), (4, 5)
    psf, mean, y = (circular(rng, *each) for each in ((2, 3), shape, (3, *shape)))
    if not is_complex:
        psf, mean, y = psf.real, mean.real, y.real
    signal = StationaryBall(rng.random(shape) if is_complex else falling(shape), 0.3, mean)
    estimator = RobustDeconvolution(signal, StationaryBall(0.1, 0.2, mean=1), psf=psf, tol=1e-10)
    result = estimator.estimate(y)
    expected = dense(estimator, shape).estimator(tol=1e-10).estimate(y.reshape(3, -1))
    assert 20 * result.risk == pytest.approx(expected.risk, rel=1e-9)
    assert_allclose(result.value.reshape(3, -1), expected.value, atol=1e-4)
    assert lf.from_json(result.to_json()) == pickle.loads(pickle.dumps(estimator)).estimate(y)


@st.composite
def stationary_balls(draw, size):
    levels = st.sampled_from([1.0, 0.0, 1e-6, 0.01, 30.0])
    spectrum = np.array(draw(st.lists(levels, min_size=size, max_size=size)))
    return StationaryBall(spectrum + np.roll(spectrum[::-1], 1), draw(levels))


@settings(max_examples=25)
@given(st.data(), st.lists(st.integers(-2, 2), min_size=1, max_size=4), st.integers(0, 3))
def test_any_signal_equals_the_dense_solver(data, psf, padding):
    size = len(psf) + padding
    estimator = RobustDeconvolution(*(data.draw(stationary_balls(size)) for _ in "xw"), psf=psf)
    result = estimator.estimate(np.zeros(size))
    expected = dense(estimator, [size]).estimator().solve()
    assert size * result.risk == pytest.approx(expected.risk, rel=1e-5, abs=1e-12)


def test_more_frequencies_than_are_sampled():
    shape, rng = (96, 96), np.random.default_rng(0)
    spectrum = falling(shape) * abs(np.fft.fftn(rng.standard_normal(shape))) ** 2 / 96**2
    response = np.fft.fftn(np.full((3, 3), 1 / 9), shape, (0, 1))
    balls = StationaryBall(spectrum, 0.05), StationaryBall(1e-3, 0.01)
    result = RobustDeconvolution(*balls, response=response).estimate(np.zeros(shape))
    assert result.risk - result.risk_lower <= 1e-6 * result.risk
    # No attack on the gain beats the bound, and this one, which shifts no mean, comes near it.
    attained = 0
    for ball, error in zip(balls, (abs(1 - result.gain * response), abs(result.gain)), strict=True):
        deviation = worst = np.broadcast_to(ball.spectrum, shape) ** 0.5
        for _ in range(300):
            push = error**2 * worst
            worst = deviation + ball.radius * push / np.mean(push**2) ** 0.5
        attained += np.mean((error * worst) ** 2)
    assert 0.98 * result.risk < attained <= result.risk


WHITE, COLOURED = StationaryBall(1, 0.1), StationaryBall(falling([8]), 0.1)


def test_a_series_keeps_its_dates_and_is_drawn():
    y = pd.Series(np.arange(8.0), pd.date_range("2020", periods=8))
    result = RobustDeconvolution(COLOURED, WHITE).estimate(y)
    assert result.to_pandas().index.equals(y.index)
    assert_allclose(result.plot().lines[0].get_ydata(), result.value)
    assert "circular convolution" in result.summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StationaryBall([1, -1], 0), "spectrum must be real and nonnegative"),
        (lambda: RobustDeconvolution(WHITE, 1), "noise must be a StationaryBall"),
        (lambda: RobustDeconvolution(WHITE, WHITE, psf=[1], response=[1]), "not as both"),
        (lambda: RobustDeconvolution(COLOURED, WHITE, response=[1] * 5), "not rfftn"),
        (lambda: RobustDeconvolution(COLOURED, WHITE).estimate([1] * 9), "ends in the spectra's"),
        (lambda: RobustDeconvolution(WHITE, WHITE, psf=[1]).estimate(np.eye(3)), "psf must have"),
        (
            lambda: RobustDeconvolution(WHITE, WHITE, response=[0, 1, 0]).estimate([1] * 3),
            "fftshift",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(lf.InputError, match=message):
        call()
