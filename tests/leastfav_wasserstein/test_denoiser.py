"""The scikit-learn transformer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import leastfav as lf
from leastfav_wasserstein import RobustDenoiser


def clean(count, seed=0):
    rng = np.random.default_rng(seed)
    return 5 + 2 * rng.standard_normal((count, 1)) + 0.3 * rng.standard_normal((count, 6))


@parametrize_with_checks([RobustDenoiser(), RobustDenoiser(signal_radius=0.5, noise_radius=0.1)])
def test_it_follows_the_conventions(estimator, check):
    check(estimator)


def test_the_score_is_the_error_on_noisy_rows():
    rng, rows = np.random.default_rng(1), clean(20_000, 1)
    noise = 1 + rng.standard_normal(rows.shape)
    denoiser = RobustDenoiser(noise_samples=noise[:500], radii="coverage").fit(clean(40))
    error = ((denoiser.transform(rows + noise) - rows) ** 2).sum(axis=1).mean()
    assert -denoiser.score(rows) == pytest.approx(error, rel=0.1)
    assert error < denoiser.risk_
    assert denoiser.guarantee_.confidence == 0.95


def test_it_works_in_a_pipeline_and_a_grid_search():
    search = GridSearchCV(RobustDenoiser(), {"signal_radius": [0.1, 30]}, cv=3).fit(clean(30))
    assert search.best_params_ == {"signal_radius": 0.1}
    rows, held = clean(60), clean(500, 1)
    pipeline = make_pipeline(RobustDenoiser(), LinearRegression())
    search = GridSearchCV(pipeline, {"robustdenoiser__signal_radius": [0, 1]}, cv=2)
    assert search.fit(rows, rows.mean(axis=1)).score(held, held.mean(axis=1)) > 0.99


def test_labelled_noise_follows_the_columns():
    frame = pd.DataFrame(clean(20), columns=list("abcdef"))
    cov = pd.DataFrame(np.diag(np.arange(1.0, 7)), frame.columns, frame.columns)
    ordered, backwards = (
        lf.create("robust_denoiser", noise_cov=given, signal_radius=1).fit(frame)
        for given in (cov, cov.iloc[::-1, ::-1])
    )
    assert_allclose(ordered.gain_, backwards.gain_)
    assert list(ordered.set_output(transform="pandas").transform(frame)) == list("abcdef")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise_cov": 1, "noise_samples": clean(9)}, "not as both"),
        ({"noise_cov": np.eye(2)}, "noise_cov must have 6 columns"),
        ({"noise_samples": clean(9).T}, "noise_samples must have 6 columns"),
        ({"signal_radius": -1}, "signal_radius must be"),
        ({"nois_cov": 1}, "Did you mean 'noise_cov'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lf.InputError, match=message):
        lf.create("robust_denoiser", **settings).fit(clean(9))


def test_scikit_learn_is_optional():
    script = """
import sys, leastfav as lf, leastfav_wasserstein
assert not {"sklearn", "numba", "scipy"} & set(sys.modules)
sys.modules["sklearn"] = None
try:
    leastfav_wasserstein.RobustDenoiser
except lf.UnavailableError as error:
    print(error)
"""
    assert "[sklearn]" in subprocess.check_output([sys.executable, "-c", script], text=True)
