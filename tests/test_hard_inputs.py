"""Inputs that could give a wrong answer without any error, across the plugins."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import leastfav as lf
from leastfav_baselines import JamesStein, MaximumLikelihood, Wiener
from leastfav_conformity import ConformityMinimax
from leastfav_models import LocationScale, LogLikelihood, NonlinearRegression, StateSpace
from leastfav_shrinkage import AutoregressiveNoise, KnownCovariance, Shrinkage
from leastfav_wasserstein import Gaussian, WassersteinBall, WassersteinMinimax

Y = np.random.default_rng(0).normal(1, 2, 12)
X = np.arange(1.0, 13)
MEAN, BOTH = LocationScale(loc="mu", scale=2.0), LocationScale(loc="mu", scale="sigma")
BOX = lf.Box(mu=(-5, 5))

CHANNELS, STATES = list("abcd"), ["position", "speed"]
VECTOR = pd.Series([1.0, 2, 3, 4], CHANNELS)
NOISE = pd.DataFrame(np.diag([1.0, 2, 3, 40]), CHANNELS, CHANNELS)
SIGNAL = pd.DataFrame(np.diag([1.0, 9]), STATES, STATES)
MATRIX = pd.DataFrame([[1.0, 0], [1, 1], [0, 2], [3, 1]], CHANNELS, STATES)
WHITE = KnownCovariance(np.eye(4))


def backward(table):
    return table.iloc[::-1] if table.ndim == 1 else table.iloc[::-1, ::-1]


def own_model(function):
    class Own(lf.ParametricModel):
        parameters = ("mu",)

        def log_likelihood(self, y, nodes):
            return function(y, nodes)

    return Own()


def laplace(y, nodes):
    return -np.abs(y - nodes).sum(axis=1)


@pytest.mark.parametrize("column", [Y[:, None], pd.DataFrame({"y": Y})])
def test_a_users_code_gets_a_column_as_a_vector(column):
    as_many_nodes = BOX.grid(len(Y))
    likeliest = as_many_nodes.nodes[laplace(Y, as_many_nodes.nodes).argmax()]
    assert MaximumLikelihood(own_model(laplace), as_many_nodes).estimate(column).value == likeliest
    slope = LogLikelihood(lambda y, mu: -np.sum((y - mu * X) ** 2))
    assert MaximumLikelihood(slope, BOX).estimate(column).value == pytest.approx(X @ Y / (X @ X))


@pytest.mark.parametrize("nodes", [BOX, lf.FiniteSet(mu=np.linspace(-5, 5, len(Y)))])
@pytest.mark.parametrize(
    "function",
    [
        lambda y, nodes: laplace(y, nodes) - laplace(y, nodes).max(),
        lambda y, nodes: laplace(y, nodes - nodes.mean()),
        lambda y, nodes: -np.abs(y - nodes).sum(axis=0),
        lambda y, nodes: -np.abs(y - nodes[:, 0]),
    ],
)
def test_a_users_model_that_mixes_nodes_is_refused(function, nodes):
    with pytest.raises(lf.InputError, match=r"Own.log_likelihood .* nodes"):
        ConformityMinimax(own_model(function), nodes).estimate(Y)


def test_a_users_model_may_be_slightly_inexact():
    rough = own_model(lambda y, nodes: laplace(y, nodes) + 1e-5 * len(nodes))
    estimate = MaximumLikelihood(rough, BOX.grid(101)).estimate(Y[:11])
    assert estimate.value == pytest.approx(np.median(Y[:11]), abs=0.1)


def test_parameter_values_are_matched_by_name():
    node = pd.Series({"sigma": 7.0, "mu": 1.0})
    table = pd.DataFrame([node])
    assert BOTH.simulate(node, rng=0) == pytest.approx(BOTH.simulate([1, 7], rng=0))
    assert BOTH.log_likelihood(Y, table) == BOTH.log_likelihood(Y, [[1, 7]])
    assert node in lf.Box(mu=(0, 2), sigma=(5, 9))
    assert lf.FiniteSet(table, ["mu", "sigma"]).nodes.tolist() == [[1, 7]]
    assert Gaussian(backward(VECTOR), NOISE).mean.tolist() == VECTOR.tolist()
    assert backward(VECTOR) in lf.Ball(0, center=VECTOR)


def test_new_regressors_are_matched_by_name():
    model = NonlinearRegression(lambda x, a, b: x @ [a, b], MATRIX, noise_std=1)
    at = pd.DataFrame({"speed": [10], "position": [1]})
    assert model.predict(None, [[2, 3]], at).mean.tolist() == [[32]]


def test_wiener_matches_its_arguments_by_name():
    def estimate(order):
        wiener = Wiener(
            lf.LinearModel(MATRIX), order(SIGNAL), order(NOISE), noise_mean=order(VECTOR / 2)
        )
        return wiener.estimate(order(VECTOR))

    assert estimate(backward) == estimate(lambda table: table)
    assert estimate(backward).names == tuple(STATES)
    denoiser = Wiener(lf.LinearModel(np.eye(4)), NOISE, backward(NOISE))
    assert denoiser.estimate(backward(VECTOR)).value == pytest.approx(VECTOR / 2)


def robust(matrix, signal_cov, noise_cov):
    balls = WassersteinBall(signal_cov, 1), WassersteinBall(noise_cov, 1)
    return WassersteinMinimax(lf.LinearModel(matrix), *balls)


@pytest.mark.parametrize(("matrix", "signal_cov"), [(MATRIX, np.eye(2)), (np.eye(4), NOISE)])
def test_channels_are_matched_to_whatever_names_them(matrix, signal_cov):
    estimator = robust(matrix, signal_cov, np.eye(4))
    assert estimator.estimate(backward(VECTOR)) == estimator.estimate(VECTOR)


def line(x, **options):
    return NonlinearRegression(lambda x, mu: mu * x, x, noise_std=1, **options)


def test_a_design_matrix_names_the_coefficients_even_in_a_worker():
    estimator = Shrinkage(lf.LinearModel(MATRIX), lf.Ball(9), noise=WHITE)
    assert pickle.loads(pickle.dumps(estimator)).estimate(VECTOR).names == tuple(STATES)


@pytest.mark.parametrize(
    "block", [[[1, 0], [0, -1]], [[1, 5], [5, 1]], [[1, 0.5], [0, 1]], [[0, 1], [1, 0]]]
)
def test_a_large_variance_hides_no_fault_among_the_small_ones(block):
    cov = np.diag([1e8, 0, 0])
    cov[1:, 1:] = block
    with pytest.raises(lf.InputError, match=r"semidefinite|symmetric"):
        lf.checks.as_covariance(cov, "cov")


@pytest.mark.parametrize("ends", [(-1e18, 1e18), (0, 1e18), (0, 1e100)])
def test_a_range_too_wide_to_search_is_refused(ends):
    with pytest.raises(lf.InputError, match="range of mu is too wide"):
        ConformityMinimax(MEAN, lf.Box(mu=ends)).estimate(Y)


def test_a_very_wide_range_gives_the_textbook_interval():
    result = ConformityMinimax(MEAN, lf.Box(mu=(-1e9, 1e9))).estimate(Y)
    assert result.value == pytest.approx(Y.mean(), rel=1e-5)
    assert result.risk == pytest.approx(1.959964**2 * 4 / len(Y), rel=1e-4)


def test_a_far_outlier_is_not_blamed_on_the_range():
    box, y = lf.Box(mu=(0, 5)), [*Y, -1e13]
    with pytest.raises(lf.ContradictionError, match="times as large as the noise allows"):
        ConformityMinimax(MEAN, box).estimate(y)
    result = ConformityMinimax(MEAN, box, lf.create("likelihood", ratio=0.5)).estimate(y)
    assert result.value == pytest.approx(0, abs=1e-2)


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize(
    ("parts", "y"),
    [
        ({"transition": [[0.5, "a"], [1, 0]], "observation": [1, 0]}, Y),
        ({"transition": 0.5, "observation": "a"}, Y),
        ({"transition": "a"}, [np.nan, *Y]),
    ],
)
def test_a_diffuse_start_may_not_decide_the_estimate(parts, y, on_grid):
    box = lf.Box(a=(-0.3, 0.4))
    nodes = box.grid(100) if on_grid else box
    with pytest.raises(lf.InputError, match="diffuse start would decide"):
        MaximumLikelihood(StateSpace(process_std=1, noise_std=1, **parts), nodes).estimate(y)


def test_a_diffuse_start_that_treats_all_nodes_alike_is_accepted():
    exact = StateSpace(transition="a", process_std=1, noise_std=0)
    estimate = MaximumLikelihood(exact, lf.Box(a=(-1, 1))).estimate(Y)
    assert estimate.value == pytest.approx(Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1]), rel=1e-5)


def test_masks_survive_in_a_list_of_rows():
    rows = [np.ma.array([1, 2], mask=[True, False]), [3, 4]]
    np.testing.assert_equal(lf.checks.as_floats(rows, "y"), [[np.nan, 2], [3, 4]])


def test_gaps_that_a_users_code_overlooks_are_named():
    uniform = own_model(lambda y, nodes: np.where(y <= nodes, 0, -np.inf).sum(axis=1))
    lagged = LogLikelihood(lambda y, mu: -((y[1:] - mu * y[:-1]) ** 2))
    for model in (uniform, lagged):
        with pytest.raises(lf.InputError, match="y has missing values"):
            ConformityMinimax(model, BOX).estimate([1, np.nan, 2])


def test_the_search_names_the_limit_that_stopped_it():
    with pytest.raises(lf.ConvergenceError, match="max_iterations"):
        ConformityMinimax(MEAN, BOX, max_iterations=1).estimate(Y)


def test_a_column_serves_where_only_a_vector_can():
    column = VECTOR.to_numpy()[:, None]
    assert lf.Ball(1, center=column).center.tolist() == VECTOR.tolist()
    assert line(X).predict(None, [[2]], column).mean.tolist() == [[2, 4, 6, 8]]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ConformityMinimax(LocationScale, BOX), "not the class LocationScale"),
        (lambda: lf.Box(mu=(-1e300, 1e300)), "range of mu"),
        (lambda: BOX.sample(10**12), "the limit is"),
        (lambda: BOX.grid(3).sample(10**12), "the limit is"),
        (lambda: lf.Ball(1).sample(10**12), "the limit is"),
        (lambda: MEAN.predict(Y, [[0]], 10**9), "the limit is"),
        (lambda: Wiener(lf.LinearModel(np.ones((10**5, 1))), 1, 1), "the limit is"),
        (lambda: BOX.sample(1, rng=0.5), "rng must be"),
        (lambda: MEAN.simulate([0], rng=-1), "rng must be"),
        (lambda: AutoregressiveNoise(2, 0.5).simulate([0, 0], "a", correlation=0), "rng must be"),
        (lambda: BOTH.simulate({"mu": 0}), r"keys \('mu', 'sigma'\)"),
        (lambda: lf.LinearModel(sparse.eye(2)), "toarray"),
        (lambda: JamesStein().estimate(iter(Y)), "it is a"),
        (lambda: lf.Prediction(1, noisy="no"), "noisy must be True or False"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(lf.InputError, match=message):
        use()
