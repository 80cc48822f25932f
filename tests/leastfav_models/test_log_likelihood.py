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
