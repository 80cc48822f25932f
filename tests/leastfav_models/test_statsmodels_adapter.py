import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents
from statsmodels.tsa.statespace.varmax import VARMAX

import leastfav as lf
from leastfav_models import Statsmodels

RNG = np.random.default_rng(0)
PAIR = RNG.normal(size=(60, 2))
PAIR[[7, 30], [0, 1]] = np.nan
Y, EXOG = PAIR[:, 0], RNG.normal(size=60)


@pytest.mark.parametrize(
    ("build", "node"),
    [
        (lambda y: SARIMAX(y[:, 0], order=(2, 0, 1), trend="c"), [0.3, 0.5, -0.2, 0.4, 1.5]),
        (lambda y: SARIMAX(y[:, 0], EXOG, order=(1, 1, 1)), [0.7, 0.5, -0.4, 2]),
        (
            lambda y: SARIMAX(y[:, 0], None, (0, 1, 1), (0, 1, 1, 4), use_exact_diffuse=True),
            [-0.4, -0.6, 2],
        ),
        (lambda y: UnobservedComponents(y[:, 0], "lltrend", seasonal=4), [1, 0.2, 0.01, 0.1]),
        (
            lambda y: UnobservedComponents(
                y[:, 0], "llevel", autoregressive=1, use_exact_diffuse=True
            ),
            [1, 0.2, 0.5, 0.7],
        ),
        (lambda y: VARMAX(y, EXOG, trend="n"), [0.5, 0.1, -0.2, 0.3, 1, 2, 1, 0.3, 0.8]),
    ],
)
def test_equals_statsmodels_on_other_data(build, node):
    model, theirs = Statsmodels(build(np.zeros_like(PAIR))), build(PAIR)
    y, nodes = PAIR[:, : theirs.k_endog], np.outer([0.9, 1], node)
    assert all(name.isidentifier() for name in model.parameters)
    assert_allclose(model.log_likelihood(y, nodes), [*map(theirs.loglike, nodes)], rtol=1e-8)
    smoothed = theirs.smooth(node, return_ssm=True).smoothed_state.T
    assert_allclose(model.state_moments(y, nodes).mean[1], smoothed, atol=1e-6)
    assert np.isfinite(model.simulate(node, 0)).all()


def test_forecasts_names_and_the_users_model():
    theirs = SARIMAX(Y, order=(1, 0, 0))
    fitted = theirs.filter([0.5, 2])
    before = theirs["transition"].copy()
    model = Statsmodels(fitted, names=["rho", "variance"])
    assert Statsmodels(theirs).parameters == ("ar_L1", "sigma2")
    ours = model.predict(Y, [[0.5, 2], [0.1, 1]], 3)
    assert_array_equal(theirs["transition"], before)
    assert_allclose(ours.mean[0, :, 0], fitted.forecast(3))
    assert_allclose(ours.variance[0, :, 0], fitted.get_forecast(3).var_pred_mean)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: Statsmodels(SARIMAX(Y)).log_likelihood(Y, [[1.5, 1]]), r"not stationary.*1\.5"),
        (lambda: Statsmodels(SARIMAX(Y)).log_likelihood(Y, [[0.5, -1]]), "negative variance"),
        (lambda: Statsmodels(SARIMAX(Y, concentrate_scale=True)), "concentrate_scale=False"),
        (lambda: Statsmodels(SARIMAX(Y), names=["a"]), "a distinct name"),
        (lambda: Statsmodels("sarima"), "Did you mean 'sarimax'"),
        (lambda: Statsmodels("sarimax", options={"order": [1]}), "refused the options"),
        (lambda: Statsmodels(Y), "must be a state-space model"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(lf.InputError, match=message):
        ask()
