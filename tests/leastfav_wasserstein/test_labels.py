"""Every argument is matched by name, whichever library labelled it, or refused as ambiguous."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import leastfav as lf
from leastfav_wasserstein import Gaussian, RobustDenoiser, WassersteinBall, WassersteinMinimax
from tests.leastfav_wasserstein.problems import paper, subcarriers

X, Y, ORDER = list("pqr"), list("abc"), [2, 0, 1]
CASE = paper(3, 1, 1)._replace(signal_mean=np.array([1.0, 2, 3]), noise_mean=np.array([4.0, 0, 1]))
ROWS = np.random.default_rng(0).standard_normal((12, 3)) * [1, 2, 5]


def in_pandas(values, *labels):
    return (pd.Series if len(labels) == 1 else pd.DataFrame)(values, *labels)


def in_xarray(values, *labels):
    return xr.DataArray(values, coords=[(f"axis{i}", list(each)) for i, each in enumerate(labels)])


def shuffled(library, values, *labels):
    """Labelled, and with every axis in another order."""
    picked = values[np.ix_(*[ORDER] * len(labels))]
    return library(picked, *(np.take(each, ORDER).tolist() for each in labels))


def table(library, rows, columns):
    """Columns in another order."""
    rows, columns = rows[:, ORDER], np.take(columns, ORDER).tolist()
    if library is pl:
        return pl.DataFrame(rows, columns, orient="row")
    return library(rows, range(len(rows)), columns)


@pytest.mark.parametrize("library", [in_pandas, in_xarray])
def test_every_argument_follows_the_matrix(library):
    model = lf.LinearModel(library(CASE.matrix, Y, X))
    signal = WassersteinBall(
        shuffled(library, CASE.signal_cov, X, X), 1, library(CASE.signal_mean, X)
    )
    noise = WassersteinBall(library(CASE.noise_cov, Y, Y), 1, shuffled(library, CASE.noise_mean, Y))
    y, weights = shuffled(library, ROWS[0], Y), np.array([1.0, 4, 9])
    for name, plain, labelled in (
        ("weights", weights, shuffled(library, weights, X)),
        ("target", ROWS[:2], table(library, ROWS[:2], X)),
        ("target", None, None),
    ):
        estimator = WassersteinMinimax(model, signal, noise, **{name: labelled})
        reference = CASE.estimator(**{name: plain})
        assert_allclose(estimator.estimate(y).value, reference.estimate(ROWS[0]).value)
    assert estimator.estimate(y).names == tuple(X)

    audit = estimator.worst_case(shuffled(library, ROWS[:3], X, Y), shuffled(library, ROWS[3], X))
    assert audit.risk == pytest.approx(reference.worst_case(ROWS[:3], ROWS[3]).risk)
    assert audit.least_favorable.noise.names == tuple(Y)
    laws = [Gaussian(0, shuffled(library, CASE.noise_cov, names, names)) for names in (X, Y)]
    plain = [Gaussian(0, CASE.noise_cov)] * 2
    assert estimator.solve().error_under(*laws) == pytest.approx(
        reference.solve().error_under(*plain)
    )
    drawn = estimator.path(1, [0.5, 1]).plot(y=y, column="q").lines[0].get_ydata()
    assert drawn[-1] == pytest.approx(estimator.estimate(y)["q"], rel=1e-2)

    moments = {"signal_cov": shuffled(library, CASE.signal_cov, X, X), "noise_cov": 2}
    wiener = lf.create("wiener", model, noise_mean=shuffled(library, CASE.noise_mean, Y), **moments)
    plain = lf.create("wiener", reference.model, CASE.signal_cov, 2, noise_mean=CASE.noise_mean)
    assert_allclose(wiener.estimate(y).value, plain.estimate(ROWS[0]).value)


@pytest.mark.parametrize("library", [in_pandas, in_xarray, pl])
@pytest.mark.parametrize("radii", ["coverage", "cross_validation"])
def test_samples_and_readings_follow_the_matrix(library, radii):
    model, samples = lf.LinearModel(in_pandas(CASE.matrix, Y, X)), (ROWS, ROWS[::-1] ** 2)
    labelled = (table(library, rows, names) for rows, names in zip(samples, (X, Y), strict=True))
    estimator = WassersteinMinimax.from_samples(model, *labelled, radii=radii, folds=2)
    sizes = estimator.signal.radius, estimator.noise.radius
    balls = (WassersteinBall.from_samples(r, radius=s) for r, s in zip(samples, sizes, strict=True))
    expected = WassersteinMinimax(lf.LinearModel(CASE.matrix), *balls).estimate(ROWS).value
    assert_allclose(estimator.estimate(table(library, ROWS, Y)).value, expected)


@pytest.mark.parametrize("library", [in_pandas, in_xarray, pl])
def test_the_denoiser_matches_the_noise_to_the_features(library):
    clean, noise = pd.DataFrame(ROWS, columns=Y), ROWS[::-1] ** 2
    settings = {"signal_radius": 1, "noise_radius": 1}
    fitted = RobustDenoiser(noise_samples=table(library, noise, Y), **settings).fit(clean)
    plain = RobustDenoiser(noise_samples=noise, **settings).fit(ROWS)
    assert_allclose(fitted.transform(clean), plain.transform(ROWS))
    assert fitted.score(clean) == pytest.approx(plain.score(ROWS))


def test_names_order_the_covariance_and_the_mean_alike():
    cov, mean = in_pandas(np.diag([1, 4]), Y[:2], Y[:2]), pd.Series({"a": 10, "b": 20})
    ball = WassersteinBall(cov, 1, mean, names=["b", "a"])
    assert (ball.cov.diagonal().tolist(), ball.mean.tolist()) == ([4, 1], [20, 10])
    assert ball.distance((mean, cov)) == pytest.approx(0, abs=1e-12)
    assert WassersteinBall.from_samples(cov, radius=0, mean=mean[::-1]).mean.tolist() == [10, 20]


def test_a_result_is_a_centre():
    result = lf.Estimate(value=ROWS[0], names=X, guarantee=lf.Guarantee(kind="none", scope=""))
    assert WassersteinBall(np.eye(3), 1, result).names == X
    part = WassersteinBall(in_pandas(np.diag([1, 4]), ["r", "p"], ["r", "p"]), 1, mean=result)
    assert part.mean.tolist() == [result["r"], result["p"]]


def test_the_problems_of_a_stack_are_matched_too():
    case, tones = subcarriers(3, np.array([0.1, 0.5, 1]), dim=3), [10, 20, 30]
    model = lf.LinearModel(in_xarray(case.matrix, tones, Y, X))
    signal = WassersteinBall(np.eye(3), shuffled(in_pandas, case.signal_radius, tones))
    estimator = WassersteinMinimax(model, signal, WassersteinBall(case.noise_cov, 0.1))
    result = estimator.estimate(shuffled(in_pandas, ROWS[:3], tones, Y))
    assert_allclose(result.value, case.estimator().estimate(ROWS[:3]).value)
    assert result.index == tuple(tones)


@pytest.mark.parametrize("library", [in_pandas, in_xarray, pl])
@pytest.mark.parametrize("matrix", [CASE.matrix, np.eye(3)])
def test_another_order_beside_an_unlabelled_matrix_is_refused(library, matrix):
    model, noise = lf.LinearModel(matrix), table(library, ROWS, Y)
    readings = pd.DataFrame(ROWS, columns=Y)
    for estimator in (
        WassersteinMinimax.from_samples(model, ROWS, noise),
        lf.create("wiener", model, 1, shuffled(in_pandas, CASE.noise_cov, Y, Y)),
    ):
        with pytest.raises(lf.InputError, match="does not say which order"):
            estimator.estimate(readings)
        with pytest.raises(lf.InputError, match="only in part"):
            estimator.estimate(readings.rename(columns={"c": "d"}))
