import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.datasets import nile
from statsmodels.tsa.arima.model import ARIMA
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
    assert_allclose(model.log_likelihood(y, nodes), [*map(theirs.loglike, nodes)], rtol=1e-7)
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


@pytest.mark.parametrize("unit", [1e-4, 100, 1e6])
def test_an_approximate_diffuse_start_is_exact_in_any_units(unit):
    y = unit * nile.load().data["volume"].to_numpy()
    nodes = lf.Box(a=(15000, 15200), b=(1460, 1480)).grid(21).nodes
    logs = Statsmodels(UnobservedComponents(y, "llevel")).log_likelihood(y, unit**2 * nodes)
    assert nodes[logs.argmax()].tolist() == [15100, 1469]


def test_a_diffuse_start_that_would_decide_is_refused():
    nodes = lf.Box(a=(0.5, 1), b=(0.1, 0.2), frequency=(1e-3, 1.5)).grid(3).nodes
    options = {"level": "llevel", "cycle": True}
    lf.Evaluation(Statsmodels(UnobservedComponents(Y, **options)), Y, nodes)
    exact = Statsmodels(UnobservedComponents(Y, use_exact_diffuse=True, **options))
    with pytest.raises(lf.InputError, match="diffuse start would decide"):
        lf.Evaluation(exact, Y, nodes)


def test_options_that_would_be_ignored_are_refused():
    early = SARIMAX(Y)
    early.ssm.timing_init_filtered = True

    class Penalised(SARIMAX):
        def loglike(self, params):
            return super().loglike(params) - params[0] ** 2

    for model in (early, Penalised(Y)):
        with pytest.raises(lf.InputError, match=r"timing_init_filtered|of its own"):
            Statsmodels(model)


DATES = pd.date_range("2000-01-01", periods=64, freq="MS")
FRAME = pd.DataFrame(RNG.normal(size=(64, 4)), DATES, ["a", "b", "u", "v"])
PAST, UV = FRAME[:60], ["u", "v"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: ARIMA(PAST.a, order=(1, 0, 0)),
        lambda: ARIMA(PAST.a, order=(1, 1, 0), trend="t"),
        lambda: ARIMA(PAST.a, PAST[UV], order=(1, 0, 1), trend="ct"),
        lambda: SARIMAX(PAST.a, trend="c"),
        lambda: SARIMAX(PAST.a, trend="ct", trend_offset=5),
        lambda: SARIMAX(PAST.a, PAST[UV], mle_regression=False),
        lambda: UnobservedComponents(PAST.a, "llevel", exog=PAST[UV]),
        lambda: VARMAX(PAST[["a", "b"]], trend="ct"),
        lambda: VARMAX(PAST[["a", "b"]], PAST[UV], trend="c"),
    ],
)
def test_forecasts_equal_those_of_statsmodels_and_carry_dates(build):
    theirs = build()
    node, y = theirs.start_params, theirs.data.orig_endog
    future = FRAME[60:][UV] if theirs.k_exog else None
    expected = theirs.filter(node).get_forecast(4, exog=future)
    target = lf.Prediction(4 if future is None else future[UV[::-1]])
    evaluation = lf.Evaluation(Statsmodels(theirs), y, [node])
    moments = target.moments(evaluation)
    assert_allclose(moments.mean[0], expected.predicted_mean, atol=1e-5)
    assert_allclose(moments.variance[0] ** 0.5, expected.se_mean, atol=1e-5)
    assert target.labels(evaluation, evaluation.labels) == tuple(DATES[60:])


def test_labels_are_matched_and_dates_must_be_in_order():
    theirs = VARMAX(PAST[["a", "b"]], PAST[UV])
    model, node = Statsmodels(theirs), theirs.start_params
    assert_allclose(model.log_likelihood(PAST[["b", "a"]], [node]), theirs.loglike(node))
    with pytest.raises(lf.InputError, match="oldest"):
        model.arrange(PAST[["a", "b"]][::-1])
    with pytest.raises(lf.InputError, match="overlap only in part"):
        model.arrange(FRAME[["a", "b"]][4:])
    with pytest.raises(lf.InputError, match="give its next rows"):
        model.predict(PAST[["a", "b"]], [node], 2)
