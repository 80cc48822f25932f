import os
import signal
import subprocess
import sys
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import block_diag
from statsmodels.datasets import nile

import leastfav as lf
from leastfav.testing import strategies
from leastfav_models import StateSpace
from tests.leastfav_models.oracles import dense, random_parts, statsmodels_smoother

NONE = np.zeros((1, 0))
LEVEL = StateSpace(transition=1, process_std="level", noise_std="noise")
NILE = nile.load().data["volume"].to_numpy()


def with_gaps(rng, steps, k):
    """Scattered gaps, a stretch long enough for a steady state, a blank row, and a lost channel."""
    y = rng.normal(size=(steps, k))
    y[:12][rng.random((12, k)) < 0.3] = np.nan
    y[-25] = np.nan
    y[-10:, 1:] = np.nan
    return y


def assert_equals_dense(model, y, node=(), tolerance=1e-8):
    log_likelihood, mean, variance = dense(y, model.linear_system(node))
    moments = model.state_moments(y, [node])
    assert_allclose(model.log_likelihood(y, [node]), log_likelihood, rtol=tolerance)
    assert_allclose(moments.mean[0], mean, atol=tolerance)
    assert_allclose(moments.variance[0], variance, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (1, 3), (3, 1), (4, 2)])
@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("start", ["known", "stationary", "diffuse"])
def test_equals_statsmodels_and_dense_algebra(n, k, varying, start):
    rng = np.random.default_rng([n, k])
    y, parts = with_gaps(rng, 110, k), random_parts(rng, n, k, 110 if varying else None)
    if start == "known":
        start = rng.normal(size=n), 2 * np.eye(n)
        model = StateSpace(**parts, initial_mean=start[0], initial_cov=start[1])
    else:
        model = StateSpace(**parts, initial_cov=start)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = statsmodels_smoother(y, parts, start)
    assert_allclose(model.log_likelihood(y, NONE), theirs.llf, rtol=1e-11)
    # While the start is diffuse, statsmodels smooths wrongly through a changing transition.
    sound = slice(theirs.nobs_diffuse if varying else 0, None)
    smoothed = model.state_moments(y, NONE, sound)
    assert_allclose(smoothed.mean[0], theirs.smoothed_state.T[sound], atol=1e-8)
    filtered = model.filtered_moments(y, NONE, slice(15, None))
    assert_allclose(filtered.mean[0], theirs.filtered_state.T[15:], atol=1e-9)
    assert_allclose(filtered.variance[0], np.diagonal(theirs.filtered_state_cov)[15:], rtol=1e-8)
    assert_equals_dense(model, y, tolerance=1e-7)


def test_residuals_are_the_whitened_sample():
    rng = np.random.default_rng(1)
    y, parts = with_gaps(rng, 90, 2), random_parts(rng, 3, 2)
    model = StateSpace(**parts, initial_cov="stationary")
    theirs = statsmodels_smoother(y, parts, "stationary")
    expected = []
    for t, seen in enumerate(~np.isnan(y)):
        factor = np.linalg.cholesky(theirs.forecasts_error_cov[..., t][np.ix_(seen, seen)])
        expected.extend(np.linalg.solve(factor, (y[t] - theirs.forecasts[:, t])[seen]))
    assert_allclose(model.standard_residuals(y, NONE)[0], expected, atol=1e-9)
    assert_allclose(model.uniform_residuals(y, NONE)[0], stats.norm.cdf(expected), atol=1e-9)


@pytest.mark.parametrize("varying", [False, True])
def test_simulated_series_have_white_residuals(varying):
    rng = np.random.default_rng(2)
    model = StateSpace(**random_parts(rng, 3, 2, 2000 if varying else None), size=2000)
    residuals = model.standard_residuals(model.simulate(None, rng), NONE)[0]
    assert len(residuals) == 4000 - 3
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(residuals[1:] @ residuals[:-1]) < 3 * np.sqrt(4000)


def test_simulate_like_keeps_shape_and_gaps():
    y = np.array([[1.0], [np.nan], [2.0]])
    assert_array_equal(np.isnan(LEVEL.simulate_like(y, [1, 1], 0)), np.isnan(y))
    assert LEVEL.simulate({"noise": 1, "level": 2}, 0).shape == (100,)


def test_forecasts_equal_statsmodels():
    rng = np.random.default_rng(3)
    y, parts = rng.normal(size=(20, 2)), random_parts(rng, 3, 2, 25)
    model = StateSpace(**parts, initial_cov=1)
    extended = np.vstack([y, np.full((5, 2), np.nan)])
    theirs = statsmodels_smoother(extended, parts, (np.zeros(3), np.eye(3)))
    noisy, clean = (model.predict(y, NONE, 5, noisy=noisy) for noisy in (True, False))
    assert_allclose(noisy.mean[0], theirs.forecasts.T[20:], atol=1e-10)
    assert_allclose(noisy.variance[0], np.diagonal(theirs.forecasts_error_cov)[20:])
    added = np.diagonal(parts["noise_cov"][20:], axis1=1, axis2=2)
    assert_allclose(noisy.variance[0] - clean.variance[0], added)
    assert_allclose(model.predict(y, NONE, [4, 2]).mean, noisy.mean[:, [3, 1]])
    with pytest.raises(lf.InputError, match="given for 25 steps, but 26 are needed"):
        model.predict(y, NONE, 6)


def test_nile_maximum_is_durbin_and_koopmans():
    best = np.sqrt([1469.1, 15099])
    around = best * [[1, 1], [1.01, 1], [0.99, 1], [1, 1.01], [1, 0.99]]
    values = LEVEL.log_likelihood(NILE, around)
    assert values.argmax() == 0
    assert values[0] == pytest.approx(-633.4646, abs=1e-4)


def test_a_node_does_not_depend_on_its_neighbours():
    """Zeros make the lanes differ in when, and on which unknown, the diffuse start is spent."""
    model = StateSpace(
        transition=[[0.9, "c"], [0.3, "a"]],
        observation=[["z", 1], [1, "c"]],
        process_std=["b", 1],
        noise_cov=[[1, 0.5], [0.5, 1]],
    )
    rng = np.random.default_rng(4)
    y, nodes = with_gaps(rng, 60, 2), rng.choice([0, 0.5, 2.0], size=(4200, 4))
    nodes[:, 1] = rng.uniform(0.3, 1, len(nodes))
    y[0] = 0.3, np.nan
    together, moments = model.log_likelihood(y, nodes), model.state_moments(y, nodes, [59, 0, 0, 7])
    residuals = model.standard_residuals(y, nodes[:40])
    assert np.isfinite(residuals).all()
    for row in [*range(8), 2047, 4095, 4096, 4199]:
        log_likelihood, mean, variance = dense(y[:12], model.linear_system(nodes[row]))
        short = model.state_moments(y[:12], nodes[max(row - 20, 0) : row + 9])
        assert_allclose(short.mean[min(row, 20)], mean, atol=1e-7)
        assert_allclose(short.variance[min(row, 20)], variance, rtol=1e-6)
        assert_allclose(model.log_likelihood(y[:12], nodes)[row], log_likelihood, rtol=1e-9)
        assert_allclose(together[row], model.log_likelihood(y, nodes[[row]]), rtol=1e-12)
        alone = model.state_moments(y, nodes[[row]])
        assert_allclose(moments.mean[row], alone.mean[0, [59, 0, 0, 7]], atol=1e-10)


def test_parts_that_vary_with_both_time_and_parameters():
    gaps = np.random.default_rng(5).uniform(0.1, 2, 30)
    model = StateSpace(
        transition=lambda rate: np.exp(-rate * gaps),
        process_cov=lambda rate: -np.expm1(-2 * rate * gaps),
        observation_offset=lambda slope: slope * gaps.cumsum(),
        noise_std=np.where(np.arange(30) < 15, 0.1, 2),
        initial_cov="stationary",
    )
    y = model.simulate([0.5, 1], 0)
    cov = np.exp(-0.5 * np.abs((times := gaps.cumsum() - gaps) - times[:, None]))
    exact = stats.multivariate_normal(gaps.cumsum(), cov + np.diag(model.noise_std.source**2))
    assert_allclose(model.log_likelihood(y, [[1, 0], [0.5, 1]])[1], exact.logpdf(y))


@pytest.mark.parametrize("n", [1, 2])
def test_offsets_may_change_during_a_steady_state(n):
    rng = np.random.default_rng(6)
    offsets = {"state_offset": rng.normal(size=(90, n)), "observation_offset": rng.normal(size=90)}
    assert_equals_dense(StateSpace(**random_parts(rng, n, 1) | offsets), rng.normal(size=(90, 1)))


def test_a_diffuse_trend_beside_a_stationary_cycle():
    model = StateSpace(
        transition=np.diag([1, 0.8]),
        observation=[1, 1],
        process_std=[0.1, 0.6],
        state_offset=[0.1, 0.4],
        noise_std=0,
        initial_cov="stationary",
        diffuse_states=[0],
    )
    system = model.linear_system()
    assert_allclose(system.initial_cov, np.diag([0, 1]))
    assert_allclose(system.initial_mean, [0, 2])
    assert_array_equal(system.diffuse_cov, np.diag([1, 0]))
    assert_equals_dense(model, model.simulate(None, 0)[:40, None])


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_a_diffuse_start_is_least_squares_in_any_units(unit):
    rng = np.random.default_rng(7)
    regressors = np.column_stack([np.ones(30), 2000 + np.arange(30), np.arange(30) > 20])
    y = rng.normal(size=30)
    observation = (regressors * [1, unit, 1])[:, None]
    model = StateSpace(transition=np.eye(3), process_cov=0, observation=observation, noise_std=1)
    fitted = model.state_moments(y, NONE, [0, -1]).mean[0] * [1, unit, 1]
    assert_allclose(fitted, [np.linalg.lstsq(regressors, y)[0]] * 2, rtol=1e-6)


def test_an_undetermined_diffuse_start():
    parts = random_parts(np.random.default_rng(8), 3, 1)
    model, y = StateSpace(**parts), np.array([[0.3], [1.0]])
    assert_allclose(model.log_likelihood(y, NONE), statsmodels_smoother(y, parts, "diffuse").llf)
    assert np.isinf(model.filtered_moments(y, NONE).variance).all()
    for ask in (lambda: model.state_moments(y, NONE), lambda: model.predict(y, NONE, 1)):
        with pytest.raises(lf.InputError, match="does not determine the diffuse start"):
            ask()


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1e-60, 0), (1e60, 0), (1, 1e8)])
def test_units_change_nothing(scale, shift):
    nodes = np.array([[38.0, 123], [0, 100], [100, 0]])
    moved = LEVEL.log_likelihood(NILE * scale + shift, nodes * scale)
    assert_allclose(moved + 99 * np.log(scale), LEVEL.log_likelihood(NILE, nodes), rtol=1e-9)
    variance = LEVEL.state_moments(NILE * scale + shift, nodes * scale).variance / scale**2
    assert_allclose(variance, LEVEL.state_moments(NILE, nodes).variance, atol=1e-9)


def test_an_exact_sensor_after_a_vague_start():
    model = StateSpace(transition=1, process_cov=0, noise_cov=1e-10, initial_cov=1e8)
    y = 1 + 1e-5 * np.random.default_rng(9).normal(size=5000)
    exact = float(1 / (1 / Fraction(1e8) + 5000 / Fraction(1e-10)))
    assert_allclose(model.state_moments(y, NONE).variance, exact, rtol=1e-6)
    assert model.log_likelihood(y, NONE)[0] == pytest.approx(
        stats.norm(y.mean(), 1e-5).logpdf(y).sum() + np.log(exact / 1e8) / 2, abs=1e-4
    )


def test_a_long_run_with_nearly_exact_positions_stays_sound():
    push = np.array([0.5, 1])
    model = StateSpace(
        transition=[[1, 1], [0, 1]],
        process_cov=np.outer(push, push),
        observation=[1, 0],
        noise_std=1e-7,
        size=20_000,
    )
    y = model.simulate(None, 0)
    assert_allclose(model.filtered_moments(y, NONE).variance[0, 2:, 0], 1e-14, rtol=1e-3)
    assert model.standard_residuals(y, NONE).std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_series_as_long_as_a_dimension(steps):
    rng = np.random.default_rng(steps)
    model = StateSpace(**random_parts(rng, 2, 3, steps), initial_cov=1)
    assert_equals_dense(model, rng.normal(size=(steps, 3)))


def test_a_column_is_a_series():
    nodes = [[30, 100]]
    assert LEVEL.log_likelihood(NILE[:, None], nodes) == LEVEL.log_likelihood(list(NILE), nodes)


def test_no_noise_at_all_is_impossible_or_refused():
    values = LEVEL.log_likelihood(NILE, [[0, 0], [1, 1]])
    assert values[0] == -np.inf < values[1]
    with pytest.raises(lf.InputError, match=r"no density.*level=0, noise=0"):
        LEVEL.log_likelihood([1, 1, 1], [[1, 1], [0, 0]])
    twice = StateSpace(transition=0.5, process_cov=1, observation=[[1], [0.3]], noise_cov=0)
    with pytest.raises(lf.InputError, match="redundant channel"):
        twice.log_likelihood(np.outer(NILE / 1000, [1, 0.3]), NONE)


@pytest.mark.parametrize(
    ("settings", "value", "message"),
    [
        ({"process_cov": "p"}, -1, "process_cov has a negative variance"),
        ({"process_cov": None, "process_std": "p"}, -1, "process_std is negative"),
        ({"process_cov": [[1e-12, lambda p: p / 1e6], [lambda p: p / 1e6, 1]]}, 2, "semidefinite"),
        ({"noise_cov": [[1, "p"], [0.5, 1]]}, 0, "noise_cov is not symmetric"),
        ({"initial_cov": lambda p: np.sqrt(p)}, -1, "initial_cov is not finite"),
        ({"transition": [["p", 0], [0, 0]], "initial_cov": "stationary"}, 1, "not stable"),
        ({"transition": [["p", 1], [0, 0]], "initial_cov": "stationary"}, -3, "not stable"),
    ],
)
def test_undefined_nodes_are_named(settings, value, message):
    model = StateSpace(**{"transition": np.eye(2), "process_cov": 1, "noise_cov": 1} | settings)
    with pytest.raises(lf.InputError, match=f"{message}.* p={value}"):
        model.log_likelihood(np.ones((5, 2)), [[0.5], [value]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"process_std": 1}, "exactly one of process_cov and process_std"),
        ({"noise_cov": None}, "exactly one of noise_cov and noise_std"),
        ({"noise_cov": -1}, "noise_cov must be positive semidefinite"),
        ({"noise_cov": None, "noise_std": -1}, "noise_std must be"),
        ({"process_cov": [1, 2]}, "numpy.diag"),
        ({"transition": np.ones((2, 3))}, "transition must be"),
        ({"observation": [1, 2, 3]}, "observation has shape"),
        ({"state_offset": [1, 2, 3]}, "state_offset must be"),
        ({"initial_cov": np.ones((3, 2, 2))}, "initial_cov holds 3"),
        ({"diffuse_states": [2], "initial_cov": 1}, "from 0 to 1"),
        ({"diffuse_states": [0]}, "give initial_cov"),
        ({"transition": "a + 1"}, "never evaluated"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(lf.InputError, match=message):
        StateSpace(**{"transition": np.eye(2), "process_cov": 1, "noise_cov": 1} | settings)


def test_bad_calls_are_refused():
    with pytest.raises(lf.InputError, match=r"shape \(T, 1\)"):
        LEVEL.log_likelihood(np.ones((1, 5)), [[1, 1]])
    with pytest.raises(lf.InputError, match="one value for each"):
        LEVEL.linear_system()
    with pytest.raises(lf.LimitError):
        LEVEL.state_moments(np.ones(100_000), np.ones((100_000, 2)))


def fourier_model(period, **start):
    """A trend and four harmonics, which the first observations can hardly tell apart."""
    turns = 2j * np.pi * np.arange(1, 5) / period
    rotations = [[[z.real, z.imag], [-z.imag, z.real]] for z in np.exp(turns)]
    transition = block_diag([[1, 1], [0, 1]], *rotations)
    return StateSpace(
        transition=transition, observation=[1, 0] * 5, process_std=0.01, noise_std=1, **start
    )


def test_a_long_seasonal_period_costs_no_accuracy():
    model = fourier_model(52)
    y = model.simulate(None, 0)[:, None]
    assert_equals_dense(model, y)
    vague, diffuse = fourier_model(52, initial_cov=1e14), model.state_moments(y, NONE)
    assert_allclose(vague.state_moments(y, NONE).variance, diffuse.variance, rtol=1e-8)
    expected = model.log_likelihood(y, NONE) - 5 * np.log(1e14)
    assert_allclose(vague.log_likelihood(y, NONE), expected, rtol=1e-10)


def test_a_start_that_is_vague_at_some_nodes_only():
    parts = random_parts(np.random.default_rng(10), 3, 1)
    model = StateSpace(**parts, initial_cov=[["p", 0, 0], [0, 1, 0.5], [0, 0.5, 1]])
    y, nodes = np.random.default_rng(11).normal(size=(20, 1)), [[0.5], [1e5]]
    for row, node in enumerate(nodes):
        log_likelihood, _, variance = dense(y, model.linear_system(node))
        assert_allclose(model.log_likelihood(y, nodes)[row], log_likelihood)
        assert_allclose(model.state_moments(y, nodes).variance[row], variance, rtol=1e-4)


@pytest.mark.parametrize(
    "parts",
    [
        {"transition": [[0.5, 1], [0, 0]], "process_cov": [[1, 2], [2, 4]], "noise_cov": 0},
        {"transition": np.diag([1.3, 0.5]), "process_std": [0, 1], "noise_cov": 1},
    ],
)
def test_a_diffuse_start_with_an_unstable_mode_that_noise_does_not_stir(parts):
    model = StateSpace(**parts, observation=[1, 0.1], state_offset=1)
    system, y = model.linear_system(), np.random.default_rng(12).normal(size=(3000, 1))
    matrices = {
        name: getattr(system, name)[0] for name in random_parts(np.random.default_rng(), 1, 1)
    }
    assert_allclose(model.log_likelihood(y, NONE), statsmodels_smoother(y, matrices, "diffuse").llf)


def test_two_levels_that_only_appear_as_a_sum():
    y = LEVEL.simulate_like(np.zeros(3000), [5, 10], 0)
    both = StateSpace(transition=np.eye(2), observation=[1, 1], process_std=[3, 4], noise_std=10)
    expected = LEVEL.log_likelihood(y, [[5, 10]]) - np.log(2) / 2
    assert_allclose(both.log_likelihood(y, NONE), expected, rtol=1e-11)
    assert_allclose(both.predict(y, NONE, 2).variance, LEVEL.predict(y, [[5, 10]], 2).variance)


@pytest.mark.parametrize("hidden", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(10))
def test_a_direction_that_is_never_observed_changes_nothing(hidden, seed):
    rng = np.random.default_rng(seed)
    parts, y = random_parts(rng, 2, 2), rng.normal(size=(1000, 2))
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    larger = {
        "transition": turn @ block_diag(parts["transition"], hidden) @ turn.T,
        "process_cov": turn @ block_diag(parts["process_cov"], 1) @ turn.T,
        "state_offset": turn[:, :2] @ parts["state_offset"],
        "observation": parts["observation"] @ turn[:, :2].T,
    }
    expected = StateSpace(**parts).log_likelihood(y, NONE)
    assert_allclose(StateSpace(**parts | larger).log_likelihood(y, NONE), expected, rtol=1e-10)


@st.composite
def systems(draw):
    """Low ranks, exact zeros, singular process noise and gaps."""
    n, k, steps = (draw(st.integers(1, most)) for most in (3, 2, 5))
    process_cov = draw(strategies.covariances(n, max_condition=1e3))
    noise_cov = draw(strategies.covariances(k, max_condition=1e3, singular=False))
    model = StateSpace(
        transition=draw(strategies.matrices(n, n)) / 3,
        process_cov=process_cov / (np.abs(process_cov).max() or 1),
        observation=draw(strategies.matrices(k, n)),
        noise_cov=noise_cov / noise_cov.max(),
        initial_cov=draw(st.sampled_from([0, 1, 100])),
    )
    return model, draw(strategies.samples(steps * k, gaps=True)).reshape(steps, k)


@given(systems())
def test_any_system_equals_dense_algebra(system):
    model, y = system
    assert_equals_dense(model, y, tolerance=1e-5)
    stacked = model.stacked_log_likelihood(np.array([y, 2 * y]), NONE[None])[:, 0]
    assert_allclose(stacked, [model.log_likelihood(s, NONE)[0] for s in (y, 2 * y)], 1e-9, 1e-9)


def test_the_loops_run_without_compilation():
    code = (
        "from leastfav_models import StateSpace; y = [1, 3, float('nan'), 2, 7]\n"
        "m = StateSpace(transition=[[1, 1], [0, 1]], process_std='q', observation=[1, 0], "
        "noise_std=1)\n"
        "print(*m.log_likelihood(y, [[1], [2]]), *m.state_moments(y, [[1], [2]]).variance.flat)"
    )
    plain, compiled = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": off}
        )
        for off in "10"
    )
    assert_allclose([*map(float, plain.split())], [*map(float, compiled.split())], rtol=1e-10)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no timer signal")
def test_a_signal_stops_a_long_run():
    model = StateSpace(
        transition=np.full((60, 60), 0.01),
        process_std=1,
        observation=np.ones(60),
        noise_std=1,
        initial_cov=1,
    )
    y = np.tile([1, np.nan], 500_000)  # minutes of work
    model.log_likelihood(y[:2], NONE)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            model.log_likelihood(y, NONE)
    finally:
        signal.signal(signal.SIGALRM, previous)
