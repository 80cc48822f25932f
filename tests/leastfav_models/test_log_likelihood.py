import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastfav as lf
from leastfav_models import LogLikelihood

Y = np.array([0.5, 2.0, 1.0])
RATES = np.array([[0.5], [1], [3]])


def terms(y, rate):
    return np.log(rate) - rate * y


def draw(rng, rate):
    return rng.exponential(1 / rate, 1000)


@pytest.mark.parametrize(
    "function",
    [
        terms,
        lambda y, rate: np.sum(terms(y, rate)),
        lambda y, rate: stats.expon.logpdf(y, scale=1 / rate).sum() if rate > 0 else -np.inf,
    ],
)
def test_totals_and_terms_agree(function):
    expected = stats.expon.logpdf(Y, scale=1 / RATES).sum(axis=1)
    assert_allclose(LogLikelihood(function).log_likelihood(Y, RATES), expected)


def test_missing_terms_are_left_out_and_nan_is_refused():
    model = LogLikelihood(terms)
    assert_allclose(model.log_likelihood([*Y, np.nan], RATES), model.log_likelihood(Y, RATES))
    with pytest.raises(lf.InputError, match="NaN at the node rate=-1"):
        model.log_likelihood(Y, [[1], [-1]])


def test_only_a_model_with_a_simulator_claims_to_simulate():
    assert not isinstance(LogLikelihood(terms), lf.Simulates)
    model = pickle.loads(pickle.dumps(LogLikelihood(terms, simulator=draw)))
    assert model.simulate([4], 0).mean() == pytest.approx(0.25, rel=0.1)
    with pytest.raises(lf.InputError, match="Did you mean 'rate'"):
        LogLikelihood(terms, lambda rng, rat: rat)


def test_defaulted_arguments_follow_the_set_into_the_simulator():
    model = LogLikelihood(lambda y, rate=2.0, shift=0.0: terms(y - shift, rate), draw)
    assert_allclose(model.bound(["rate"]).log_likelihood(Y, RATES), terms(Y, RATES).sum(axis=1))
    assert model.bound(["rate"]).simulate([4], 0).mean() == pytest.approx(0.25, rel=0.1)
    assert model.bound(["shift"]).simulate([0], 0).mean() == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("function", [terms, lambda y, rate: terms(y / np.nanmax(y), rate)])
def test_stacked_samples_are_kept_apart(function):
    model = LogLikelihood(function, lambda rng, rate: draw(rng, rate)[:3])
    samples = model.simulate_stack([1, np.nan, 2], [2.0], 5, 0)
    expected = [model.log_likelihood(y, RATES) for y in samples]
    assert_allclose(model.stacked_log_likelihood(samples, RATES[None]), expected)
