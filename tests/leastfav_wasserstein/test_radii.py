"""Balls and radii from samples, and paths of radii."""

import pickle
import tomllib

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf

import leastfav as lf
from leastfav_wasserstein import Gaussian, WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.demo import random_problem
from leastfav_wasserstein.radii.samples import Samples
from leastfav_wasserstein.radii.search import best_radii
from tests.leastfav_wasserstein import oracles

IDENTITY = lf.LinearModel(np.eye(3))


def rows(count, dim=3, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dim)) * np.arange(1, dim + 1)


@pytest.mark.parametrize("shape", [(2, 3), (5, 12), (40, 4), (9, 1)])
@pytest.mark.parametrize("mean", [None, 0])
def test_the_centres_are_the_textbook_ones(shape, mean):
    samples = rows(*shape)
    shrunk, plain = (
        WassersteinBall.from_samples(samples, radius=1, center=center, mean=mean)
        for center in ("ledoit_wolf", "empirical")
    )
    deviations = samples - (samples.mean(axis=0) if mean is None else 0)
    assert_allclose(shrunk.cov, ledoit_wolf(samples, assume_centered=mean == 0)[0], atol=1e-12)
    assert_allclose(plain.cov, deviations.T @ deviations / shape[0], atol=1e-12)
    assert_allclose(plain.mean, (samples - deviations)[0], atol=1e-12)


@pytest.mark.parametrize("center", ["ledoit_wolf", "empirical"])
@pytest.mark.parametrize("count", [3, 30])
def test_resampled_distances_are_gelbrichs_even_in_a_subspace(center, count):
    std, wide = np.array([0.1, 0.3, 0.3, 0.9]), np.pad(rows(count, 4), ((0, 0), (0, 2)))
    ball = WassersteinBall.from_samples(wide, radius=0, center=center)
    distance = oracles.gelbrich(ball.mean, ball.cov, 0, np.diag(np.pad(std, (0, 2)) ** 2))
    relative = Samples.of(wide, "", center)._relative_distances(wide[None, :, :4], std)
    assert relative * ball.cov.trace() ** 0.5 == pytest.approx(distance, rel=1e-6)


def test_the_radius_follows_the_confidence_the_count_and_the_units():
    def radius(samples, **settings):
        return WassersteinBall.from_samples(samples, **settings).radius

    base = radius(rows(50))
    assert radius(rows(50), confidence=0.5) < base < radius(rows(50), confidence=0.99)
    assert radius(rows(5000)) == pytest.approx(base / 10, rel=0.4)
    assert radius(rows(80_000, 1)) == pytest.approx(radius(rows(20_000, 1)) / 2, rel=0.2)
    for scale, shift in (1e-6, 0), (1e6, 0), (1, 1e8):
        assert radius(rows(50) * scale + shift) == pytest.approx(base * scale, rel=1e-6)


def test_samples_with_little_in_them():
    assert WassersteinBall.from_samples(np.full((6, 2), 0.1)).radius == 0
    assert 0 < WassersteinBall.from_samples([0, 0, 0, 0, 1]).radius < 10


def test_the_guarantee_says_how_the_radii_were_chosen():
    signal, noise = pd.DataFrame(rows(20), columns=list("abc")), rows(30, seed=1)
    covering = WassersteinMinimax.from_samples(IDENTITY, signal, noise, confidence=0.9)
    result = pickle.loads(pickle.dumps(covering)).estimate([1, 2, 3])
    assert (result.names, result.guarantee.confidence) == (("a", "b", "c"), 0.9)
    assert "noise's radius chosen for 95% coverage from 30 samples" in str(result.guarantee)
    assert lf.from_json(result.to_json()).solution.guarantee == result.guarantee
    assert covering.path(1, 1)[0].guarantee.confidence is None
    assert attrs.evolve(covering.signal, radius=0).origin is None

    known = WassersteinBall(np.eye(3), 0.5)
    half = WassersteinMinimax.from_samples(IDENTITY, signal, known).solve()
    assert "0.95 or more if the noise's ball is right" in str(half.guarantee)
    tuned = WassersteinMinimax.from_samples(IDENTITY, signal, known, radii="cross_validation")
    assert tuned.noise is known
    assert tuned.solve().guarantee.confidence is None
    assert "by cross-validation from 20 samples" in str(tuned.solve().guarantee)


def test_cross_validation_repairs_a_singular_covariance():
    model, truth = lf.LinearModel(np.eye(8)), Gaussian(0, np.eye(8))
    samples = truth.sample(6, 0), truth.sample(6, 1)
    tuned = WassersteinMinimax.from_samples(
        model, *samples, radii="cross_validation", center="empirical", folds=3
    )
    plug_in = tuned.path(0, 0)[0]
    assert tuned.solve().error_under(truth, truth) < 0.7 * plug_in.error_under(truth, truth)


def test_the_search_finds_the_bottom_of_a_bowl():
    assert best_radii(lambda a, b: 1 + (a - 3) ** 2 + (b - 0.25) ** 2, (3, 4)) == (3, 0.25)
    assert best_radii(lambda a, b: 1 + (a - 1) ** 2 + b, (1, 1)) == (1, 0)
    assert best_radii(lambda a, b: 1.0, (1, 1)) == (0, 0)


def test_a_path_equals_cold_solves_in_fewer_steps():
    matrix, signal_cov, noise_cov = random_problem(6)
    radii, signal = [0, *np.geomspace(0.5, 8, 20)], WassersteinBall(signal_cov, 3)
    cold = [
        WassersteinMinimax(lf.LinearModel(matrix), signal, WassersteinBall(noise_cov, radius))
        for radius in radii
    ]
    path = cold[0].path(noise_radii=radii)
    assert_allclose([s.risk for s in path], [e.solve().risk for e in cold], rtol=1e-6)
    assert sum(s.iterations for s in path) < 0.8 * sum(e.solve().iterations for e in cold)


def test_the_error_under_given_moments():
    matrix, *covs = random_problem(3)
    balls = [WassersteinBall(cov, 1, mean=[1, 2, 3]) for cov in covs]
    solution = WassersteinMinimax(lf.LinearModel(matrix), *balls).solve()
    laws = [ball.sample(1, 0)[0] for ball in balls]
    expected = oracles.mean_square_error(matrix, solution.gain, solution.offset, *laws)
    assert solution.error_under(*laws) == pytest.approx(expected)


def test_they_are_built_from_toml():
    settings = tomllib.loads("signal = [1, 2, 4, 3, 9]\nnoise = [0, 1, -1, 2, 0]\nnoise_mean = 0")
    estimator = lf.create("wasserstein_minimax_from_samples", lf.LinearModel(1), **settings)
    ball = lf.create("wasserstein_ball_from_samples", settings["signal"], confidence=0.975)
    assert (estimator.signal, estimator.noise.mean) == (ball, 0)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"radii": "cv"}, "Choose from: coverage, cross_validation"),
        ({"center": "ledoit-wolf"}, "Did you mean 'ledoit_wolf'"),
        ({"confidence": 95}, "confidence must be"),
        ({"folds": 1}, "folds must be"),
        ({"signal": rows(9).T}, r"signal must have shape \(N, 3\)"),
        ({"noise": rows(4)}, "needs 5 samples"),
        ({"noise": rows(1)}, "2 or more samples"),
        ({"noise": rows(2), "radii": "cross_validation"}, "needs 3 samples"),
        ({"noise": rows(9) * np.nan}, "noise must be finite"),
        ({"noise": WassersteinBall(np.eye(3), 1), "noise_mean": 0}, "noise_mean is for samples"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    with pytest.raises(lf.InputError, match=message):
        WassersteinMinimax.from_samples(IDENTITY, **{"signal": rows(9), "noise": rows(9)} | changed)


def test_radii_are_given_in_one_way():
    with pytest.raises(lf.InputError, match="only one"):
        WassersteinBall.from_samples(rows(9), radius=1, confidence=0.9)
    estimator = WassersteinMinimax(IDENTITY, *[WassersteinBall(np.eye(3), 1)] * 2)
    with pytest.raises(lf.InputError, match="in pairs"):
        estimator.path([1, 2], [1, 2, 3])
    with pytest.raises(lf.InputError, match="noise_radii must be"):
        estimator.path(noise_radii=[1, -1])


def test_a_path_is_saved(tmp_path):
    path = WassersteinMinimax(IDENTITY, *[WassersteinBall(np.eye(3), 1)] * 2).path([1, 2])
    path.save(tmp_path / "path.json")
    assert lf.load(tmp_path / "path.json") == path
