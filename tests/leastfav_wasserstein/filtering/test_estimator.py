"""Whole series, against statsmodels, the paper's programs and simulation."""

import _thread
import os
import pickle
import subprocess
import sys
import threading
import tomllib
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import polars
import pytest
import scipy.linalg
import xarray
from numpy.testing import assert_allclose

import leastfav as lf
from leastfav_wasserstein import RobustKalmanFilter, WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.filtering.planning import Planner
from leastfav_wasserstein.filtering.steps import compiled
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.filtering.systems import model, parts, series, statsmodels_filter


def level(**changed):
    return lf.create("state_space", **{"transition": 1, "process_cov": 1, "noise_cov": 2} | changed)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize(("n", "k", "steps"), [(1, 1, 40), (3, 2, 40), (2, 4, 4), (3, 3, 1)])
def test_radius_zero_is_the_kalman_filter(n, k, steps, varying):
    kalman = RobustKalmanFilter(model(n + k, n, k, steps if varying else None), 0, 0)
    y = series(0, (steps, k))
    result, peer = kalman.estimate(y), statsmodels_filter(kalman.system, y)
    cov = np.moveaxis(peer.filtered_state_cov, -1, 0)
    assert_allclose(result.value, peer.filtered_state.T, atol=1e-10)
    assert_allclose(result.innovations, peer.forecasts_error.T, atol=1e-10)
    assert_allclose(result.filtered_cov, cov, atol=1e-10)
    assert_allclose(result.risk, np.trace(cov, axis1=1, axis2=2), rtol=1e-8)
    assert_allclose(result.state_risks, np.diagonal(cov, axis1=1, axis2=2), rtol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_a_diffuse_start_is_exact(seed):
    start = {"initial_cov": "diffuse", "initial_mean": 0, "noise_cov": np.diag([1.0, 3.0])}
    kalman, y = RobustKalmanFilter(model(seed, 4, changed=start), 0, 0), series(seed, (20, 2))
    result, peer = kalman.estimate(y), statsmodels_filter(kalman.system, y)
    assert_allclose(result.value, peer.filtered_state.T, atol=1e-7)
    assert np.isinf(result.risk).tolist() == (np.isfinite(y).sum(axis=1).cumsum() < 4).tolist()
    assert "once a diffuse start is over" in str(result.guarantee)


def test_a_vague_start_loses_no_digits():
    still = {"process_cov": 0, "transition": np.eye(4) + 0.1 * np.eye(4, k=1)}
    vague, diffuse = (
        RobustKalmanFilter(model(0, 4, 3, changed=still | {"initial_cov": start}), 0, 0)
        for start in (1e12, "diffuse")
    )
    y = series(0, (20, 3))
    assert_allclose(vague.estimate(y).value[5:], diffuse.estimate(y).value[5:], atol=1e-7)


def test_what_is_still_diffuse_has_no_bound():
    trend = level(transition=[[1, 1], [0, 1]], observation=[1, 0])
    result = RobustKalmanFilter(trend, 0.5, 1).estimate([7.0])
    assert_allclose(result.state_risks, [[(2**0.5 + 1) ** 2, np.inf]])
    assert (result.value[0, 0], result.guarantee.kind) == (pytest.approx(7), "none")


@pytest.mark.parametrize("radii", [(0.2, 0.3), (1, 0), (0, 1), (3, 3)])
def test_each_step_solves_the_papers_program(radii):
    given, y = parts(1, steps=4), np.ones((4, 2))
    y[2, 0] = np.nan
    result = RobustKalmanFilter(lf.create("state_space", **given), *radii).estimate(y)
    for t in (2, 3):
        seen = ~np.isnan(y[t])
        case = SimpleNamespace(
            matrix=given["observation"][t][seen],
            signal_cov=result.predicted_cov[t],
            noise_cov=given["noise_cov"][t][seen][:, seen],
            signal_radius=radii[0],
            noise_radius=radii[1],
        )
        gain = result.gains[t][:, seen]
        assert result.step_risk[t] == pytest.approx(oracles.best_affine_62(case), rel=2e-4)
        assert result.step_risk[t] == pytest.approx(oracles.worst_case_122(case, gain), rel=2e-4)
        own = oracles.worst_case_122(case, gain[:1], np.eye(3)[:1])
        assert result.step_state_risks[t, 0] == pytest.approx(own, rel=2e-4)
    moved = given["transition"][2] @ result.filtered_cov[2] @ given["transition"][2].T
    assert_allclose(result.predicted_cov[3], moved + given["process_cov"][2], atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_agree_with_an_audit(seed):
    rng = np.random.default_rng(seed)
    (n, k), radii = rng.integers(1, 5, 2), 10 ** rng.uniform(-2, 0.7, 2)
    given = parts(seed, n, k, 8)
    result = RobustKalmanFilter(lf.create("state_space", **given), *radii).estimate(np.ones((8, k)))
    for t in (5, 7):
        balls = map(WassersteinBall, (result.predicted_cov[t], given["noise_cov"][t]), radii)
        single = WassersteinMinimax(lf.LinearModel(given["observation"][t]), *balls)
        assert single.worst_case(result.gains[t]).risk_lower <= result.step_risk[t]
        assert result.risk_lower[t] <= single.solve().risk
        own = single.worst_case(result.gains[t, 0], target=np.eye(n)[0])
        assert own.risk_lower <= result.step_state_risks[t, 0] <= own.risk * (1 + 1e-9)
    assert_allclose(result.risk_lower, result.step_risk, rtol=1e-6)
    assert_allclose(np.trace(result.filtered_cov, axis1=1, axis2=2), result.step_risk, rtol=1e-6)


@pytest.mark.parametrize(
    ("radii", "relative"),
    [((0.2, 0.1), False), ((3, 3), False), (([0, 0.3, 1], [0.5, 0]), False), ((2, 1), True)],
    ids=["saddle point", "none", "flat balls", "relative"],
)
def test_the_compiled_solver_is_used_and_equals_the_general_one(radii, relative, monkeypatch):
    robust = RobustKalmanFilter(model(3, steps=12), *radii, relative=relative, tol=1e-8)
    y, general, calls = series(1, (12, 2)), Planner._solve_generally, []
    monkeypatch.setattr(Planner, "_solve_generally", lambda *x: calls.append(1) or general(*x))
    quick = robust.estimate(y)
    assert len(calls) < 3
    kernel = compiled("_plan")
    monkeypatch.setattr(kernel, "plan", lambda *args, plan=kernel.plan: plan(*args[:-1], 0))
    slow = robust.estimate(y)
    assert len(calls) >= 12
    for name in "step_risk", "risk_lower", "risk":
        assert_allclose(getattr(quick, name), getattr(slow, name), rtol=1e-3)
    assert_allclose(quick.value, slow.value, atol=5e-3)


def test_a_gap_widens_the_error_by_the_radius():
    result = RobustKalmanFilter(level(initial_cov=9), 1, 5).estimate([np.nan, np.nan])
    assert_allclose(result.step_risk, [16, (17**0.5 + 1) ** 2], rtol=1e-6)
    assert_allclose(result.risk, [16, (10**0.5 + 2) ** 2], rtol=1e-6)


def test_many_series_equal_one_at_a_time():
    robust, y = RobustKalmanFilter(model(0), 0.2, 0.2, tol=1e-9), series(0, (4, 12, 2))
    y[3] = 2 * y[0]
    together = robust.estimate(y)
    assert together.schedule[3].tolist() == together.schedule[0].tolist()
    for s, one in enumerate(map(robust.estimate, y)):
        assert_allclose(together.value[s], one.value, atol=1e-3)
        assert_allclose(together.risk[s], one.risk, rtol=1e-4)


def test_controls_are_offsets():
    rng = np.random.default_rng(0)
    steering, inputs, y = rng.random((9, 3, 2)), rng.random((2, 9, 2)), series(0, (2, 9, 2))
    steered = RobustKalmanFilter(model(0), 0.1, 0.1, control_matrix=steering)
    offset = parts(0)["state_offset"] + np.einsum("tij,tj->ti", steering, inputs[0])
    plain = RobustKalmanFilter(model(0, changed={"state_offset": offset}), 0.1, 0.1)
    assert_allclose(steered.estimate(y, controls=inputs).value[0], plain.estimate(y[0]).value)


def test_a_long_series_reuses_its_updates_but_follows_a_change():
    noise = np.repeat([1.0, 100.0], 5000)
    y = np.ones(10_000)
    y[::7] = np.nan
    result = RobustKalmanFilter(level(noise_cov=noise), 0.1, 0.1).estimate(y)
    assert len(result.updates.gain) < 300
    assert result.gains[4999] > 3 * result.gains[4999 + 7 * 700] > 0


@pytest.mark.parametrize("process", [1, 1e-10])
def test_the_steady_state_at_radius_zero_solves_riccatis_equation(process):
    rotation = np.array([[0.8, -0.6], [0.6, 0.8]])
    slow = level(transition=rotation, observation=[1, 0], process_cov=process)
    cov = scipy.linalg.solve_discrete_are(rotation.T, [[1], [0]], process * np.eye(2), 2)
    steady = RobustKalmanFilter(slow, 0, 0).steady_state()
    assert_allclose(steady.predicted_cov, cov, atol=1e-5 * cov.max())


@pytest.mark.parametrize("radii", [(0.3, 0.3), (2, 2)])
def test_the_filter_ends_at_its_steady_state(radii):
    robust = RobustKalmanFilter(model(2), *radii)
    result, steady = robust.estimate(np.ones((2000, 2))), robust.steady_state()
    assert len(result.updates.gain) < 300
    assert_allclose(result.gains[-1], steady.gain, atol=3e-3)
    assert result.step_risk[-1] == pytest.approx(steady.step_risk, rel=1e-3)
    assert_allclose(result.state_risks[-1], steady.state_risks, rtol=1e-2)


def test_there_is_not_always_a_steady_state():
    with pytest.raises(lf.InputError, match="noise_cov changes with time"):
        RobustKalmanFilter(level(noise_cov=[1, 2]), 0, 0).steady_state()
    with pytest.raises(lf.InputError, match="grows without bound"):
        RobustKalmanFilter(level(transition=2, observation=0, initial_cov=1), 1, 0).steady_state()
    with pytest.raises(lf.ConvergenceError, match="not settled"):
        RobustKalmanFilter(level(observation=0, initial_cov=1), 0, 0).steady_state()


@pytest.mark.parametrize("noise", [0, 1e-18])
@pytest.mark.parametrize("radius", [0, 0.1])
def test_nearly_exact_measurements_keep_the_covariances_semidefinite(noise, radius):
    exact = model(0, changed={"noise_cov": noise, "process_cov": np.diag([0, 0, 1.0])})
    result = RobustKalmanFilter(exact, radius, 0).estimate(series(0, (60, 2), 0.1))
    assert np.isfinite(result.value).all()
    assert np.linalg.eigvalsh(result.filtered_cov).min() > -1e-14


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
def test_units_do_not_matter(scale, shift):
    y = series(0, 30)
    plain = RobustKalmanFilter(level(), 0.5, 0.5).estimate(y)
    other = level(process_cov=scale**2, noise_cov=2 * scale**2)
    scaled = RobustKalmanFilter(other, scale / 2, scale / 2).estimate(y * scale + shift)
    known = np.isfinite(plain.risk)
    assert_allclose((scaled.value[known] - shift) / scale, plain.value[known], atol=1e-3)
    assert_allclose(scaled.risk, plain.risk * scale**2, rtol=1e-4)


def test_radii_from_a_series_repair_a_wrong_model():
    rng = np.random.default_rng(0)
    states = np.cumsum(3 * rng.standard_normal((2, 600)), axis=1)
    y = states + 2**0.5 * rng.standard_normal(states.shape)
    chosen = RobustKalmanFilter.from_series(level(process_cov=0.1), y[0])
    filters = chosen, *(RobustKalmanFilter(level(process_cov=q), 0, 0) for q in (0.1, 9))
    ours, kalman, best = (np.mean((f.estimate(y[1]).value[:, 0] - states[1]) ** 2) for f in filters)
    assert ours < 1.1 * best < kalman / 4
    assert "chosen for prediction error" in str(chosen.estimate(y[1]).guarantee)
    assert "chosen" not in str(attrs.evolve(chosen, state_radius=9).estimate(y[1]).guarantee)


def test_training_takes_controls_and_parameters():
    inputs = np.tile([5.0, -5.0], 10)
    y = np.cumsum(inputs) - inputs
    settings = {"node": [1], "control_matrix": 1, "controls": inputs}
    chosen = RobustKalmanFilter.from_series(level(process_cov="q"), y, **settings)
    assert (chosen.state_radius, chosen.noise_radius) == (0, 0)  # the model predicts exactly
    assert_allclose(chosen.estimate(y, controls=inputs).value[:, 0], y, atol=1e-12)


def test_labels_stay_inputs_do_not_change_and_results_travel():
    y = pd.Series([1, None, 3], pd.date_range("2020", periods=3), dtype="Int64")
    robust = pickle.loads(pickle.dumps(RobustKalmanFilter(level(), 0.1, 0.1)))
    result = robust.estimate(y)
    assert result.to_pandas().index.tolist() == y.index.tolist()
    assert "however disturbances persist" in result.summary()
    assert lf.from_json(result.to_json()) == result == pickle.loads(pickle.dumps(result))
    column = np.array([[1], [np.nan], [3]])
    assert_allclose(robust.estimate(column).value, result.value)
    assert column[2] == 3


def test_it_is_built_from_toml():
    settings = tomllib.loads("state_radius = 1\nnoise_radius = 0\nnode = {q = 1}")
    robust = lf.create("robust_kalman_filter", level(process_cov="q"), **settings)
    assert robust.steady_state() == RobustKalmanFilter(level(), 1, 0).steady_state()


def test_a_missed_tolerance_names_a_setting():
    with pytest.raises(lf.ConvergenceError, match="max_iterations"):
        RobustKalmanFilter(model(0), 3, 3, max_iterations=1).estimate(np.ones((3, 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RobustKalmanFilter(level(), -1, 0), "state_radius must be"),
        (lambda: RobustKalmanFilter(level(), 0, np.nan), "noise_radius must be"),
        (lambda: RobustKalmanFilter(model(0), [1, -1, 0], 0), "state_radius must be at least 0"),
        (lambda: RobustKalmanFilter(model(0), np.ones((5, 2)), 0), "3 numbers, or a matrix"),
        (lambda: RobustKalmanFilter(model(0), np.eye(3), 0, relative=True), "cannot be a matrix"),
        (lambda: RobustKalmanFilter(level(), [1, 2], 0).estimate([1, 2, 3]), "for each state"),
        (lambda: RobustKalmanFilter(level(), 1, 0).worst_case(0.5, [1, 2]), "diffuse start"),
        (lambda: RobustKalmanFilter(model(0), 1, 0).worst_case(np.ones((2, 3))), "gains must"),
        (lambda: RobustKalmanFilter(lf.LinearModel(1), 0, 0), "linear_system"),
        (lambda: RobustKalmanFilter(level(process_cov="q"), 0, 0), "node must give"),
        (lambda: RobustKalmanFilter(level(), 0, 0, control_matrix=[1, 2]), "must have 1 rows"),
        (lambda: RobustKalmanFilter(level(), 0, 0).estimate(np.ones((3, 5))), r"\(series, T, 1\)"),
        (lambda: RobustKalmanFilter(level(), 0, 0).estimate([1, np.inf]), "y must be finite"),
        (lambda: RobustKalmanFilter(level(), 0, 0).estimate([1], controls=[1]), "control_matrix"),
        (lambda: RobustKalmanFilter(level(noise_cov=[1, 2]), 0, 0).estimate([1, 2, 3]), "2 steps"),
        (lambda: RobustKalmanFilter.from_series(level(), [1]), "too short"),
        (
            lambda: RobustKalmanFilter(level(), 0, 0, control_matrix=1).estimate(
                [1], controls=[1, 2]
            ),
            "a row for each",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(lf.InputError, match=message):
        call()


def test_a_result_gives_the_parameters():
    guarantee = lf.Guarantee(kind="none", scope="a test")
    result = lf.Estimate(value=np.array([5.0, 1.0]), names=("other", "q"), guarantee=guarantee)
    robust = RobustKalmanFilter(level(process_cov="q"), 1, 0, node=result)
    assert robust.steady_state() == RobustKalmanFilter(level(), 1, 0).steady_state()
    assert robust.smooth([1, 2]).provenance.estimator.startswith("RobustKalmanFilter(")


def test_a_dated_series_is_never_filtered_backwards():
    y = pd.Series([3.0, 2, 1], pd.date_range("2020", periods=3)[::-1])
    robust = RobustKalmanFilter(level(), 1, 0)
    for call in robust.estimate, robust.smooth, partial(RobustKalmanFilter.from_series, level()):
        with pytest.raises(lf.InputError, match="oldest"):
            call(y)


def named_model():
    states, channels = list("xyz"), list("ab")
    given = parts(0)
    frames = {
        "transition": (states, states),
        "process_cov": (states, states),
        "initial_cov": (states, states),
        "observation": (channels, states),
        "noise_cov": (channels, channels),
    }
    labelled = {name: pd.DataFrame(given[name], *labels) for name, labels in frames.items()}
    return lf.create("state_space", **labelled)


@pytest.mark.parametrize("library", ["pandas", "polars", "xarray"])
def test_labelled_arguments_are_matched_by_name(library):
    y = series(0, (6, 2), missing=0)
    frame = pd.DataFrame(y[:, ::-1], columns=list("ba"))
    convert = {"pandas": lambda x: x, "polars": lambda x: polars.DataFrame(x.to_dict("list"))}
    radii = {"z": 0.3, "x": 0.1, "y": 0}, pd.Series({"b": 1, "a": 0.5})
    named = RobustKalmanFilter(named_model(), *radii)
    plain = RobustKalmanFilter(named_model(), [0.1, 0, 0.3], [0.5, 1])
    result = named.estimate(convert.get(library, xarray.DataArray)(frame))
    assert_allclose(result.value, plain.estimate(y).value)
    assert_allclose(result["z"], result.value[:, 2])
    gain = pd.DataFrame(result.gains[-1], list("xyz"), list("ab"))
    assert_allclose(
        named.worst_case(gain.iloc[::-1, ::-1]).risk, plain.worst_case(gain.values).risk
    )
    with pytest.raises(lf.InputError, match="which order"):
        plain.estimate(frame)


def test_figures_of_format_1_are_never_shown_as_bounds_along_the_path():
    stored = lf.load(Path(__file__).parents[2] / "leastfav/format_1/filter.json").results
    whole, step = stored["series"], stored["step"]
    assert whole.step_risk[0] == step.step_risk == 1.6900008490777427
    assert whole.step_state_risks[0, 0] == step.step_state_risks[0] == 1.6900000000000024
    assert np.isinf([*whole.risk, *whole.state_risks[:, 0], step.risk]).all()
    assert "not over the path" in str(whole) + str(step)


def test_it_runs_without_the_compiler():
    code = (
        "import leastfav as lf; from leastfav_wasserstein import RobustKalmanFilter as F;"
        "m = lf.create('state_space', transition=1, process_cov=1, noise_cov=2);"
        "print(F(m, 3, 3).smooth([1, 2, float('nan'), 4] * 5).risk[-1])"
    )
    command = [sys.executable, "-W", "error", "-c", code]
    printed = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    expected = RobustKalmanFilter(level(), 3, 3).smooth([1, 2, np.nan, 4] * 5).risk[-1]
    assert float(printed) == pytest.approx(expected, rel=1e-4)


def test_ctrl_c_interrupts_a_long_series():
    robust, y = RobustKalmanFilter(model(0, 12, 4), 3, 3), series(0, (100_000, 4))
    robust.estimate(y[:3])
    (timer := threading.Timer(0.3, _thread.interrupt_main)).start()
    with pytest.raises(KeyboardInterrupt):
        robust.estimate(y)
    timer.join()
