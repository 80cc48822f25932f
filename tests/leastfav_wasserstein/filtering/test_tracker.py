"""Step by step."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastfav as lf
from leastfav_wasserstein import RobustKalmanFilter
from tests.leastfav_wasserstein.filtering.systems import model, parts, series


@pytest.mark.parametrize("start", [1, "diffuse"])
def test_steps_equal_the_whole_series(start):
    varying = model(0, steps=20, changed={"initial_cov": start})
    robust = RobustKalmanFilter(varying, 0.2, 0.2, control_matrix=[1, 0, 2], tol=1e-9)
    y, inputs = series(0, (20, 2)), np.arange(20.0)
    y[5] = np.nan
    whole, tracker = robust.estimate(y, controls=inputs), robust.start()
    for t, row in enumerate(y):
        if t != 5:  # a step without an update is a gap
            step = tracker.update(row)
            assert_allclose(step.value, whole.value[t], atol=1e-3)
            assert_allclose(step.innovation, whole.innovations[t], atol=1e-3)
            assert_allclose(step.state_risks, whole.state_risks[t], rtol=1e-3)
            assert step.risk == pytest.approx(whole.risk[t], rel=1e-4)
        tracker.predict(inputs[t])
        tracker = pickle.loads(pickle.dumps(tracker))
    assert "at this step" in step.summary()
    with pytest.raises(lf.InputError, match="given for 20 steps"):
        tracker.update([1, 1])


def test_matrices_may_come_with_each_call():
    given, y = parts(1, steps=6), series(1, (6, 2))
    fixed = {"state_offset": 0, "observation_offset": 0, "initial_mean": 0, "initial_cov": 1}
    whole = RobustKalmanFilter(model(1, steps=6, changed=fixed), 0.3, 0.1).estimate(y)
    tracker = RobustKalmanFilter(model(2, k=1, changed=fixed), 0.3, 0.1).start()
    for t, row in enumerate(y):
        step = tracker.update(
            row, **{name: given[name][t] for name in ("observation", "noise_cov")}
        )
        assert_allclose(step.value, whole.value[t], atol=1e-8)
        tracker.predict(**{name: given[name][t] for name in ("transition", "process_cov")})


def test_two_sensors_may_update_one_step():
    kalman = RobustKalmanFilter(model(0, changed={"noise_cov": np.diag([1, 2])}), 0, 0)
    tracker = kalman.start()
    tracker.update([1, np.nan])
    assert_allclose(tracker.update([np.nan, 2]).value, kalman.start().update([1, 2]).value)


def test_memory_stays_constant():
    tracker, sizes = RobustKalmanFilter(model(0), 0.1, 0.1).start(), []
    for t in range(1, 1201):
        tracker.update([1, 2], noise_cov=1 + 1 / t)
        tracker.predict()
        if t % 400 == 0:
            sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes) < 1.01 * sizes[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracker: tracker.update([1, 2, 3]), r"y must have shape \(2,\)"),
        (lambda tracker: tracker.update([1, 2], noise_cov=-1), "noise_cov must be positive"),
        (lambda tracker: tracker.update([1, 2], observation=np.eye(2)), "observation must have"),
        (lambda tracker: tracker.update(1, observation=[1, 0, 0]), "Pass noise_cov too"),
        (lambda tracker: tracker.predict(transition=[1, 2, 3]), "transition must have"),
        (lambda tracker: tracker.predict(1), "control_matrix"),
        (lambda tracker: tracker.update([1, 2], observation=np.ones((2, 3))), "observation_offset"),
        (lambda tracker: tracker.predict(transition=1), "Pass state_offset too"),
        (lambda tracker: tracker.predict(state_radius=[1, 2]), "state_radius must be"),
        (lambda tracker: tracker.update([1, 2], noise_radius=-1.0), "noise_radius must be"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    robust = RobustKalmanFilter(model(0), 0.1, 0.1)
    tracker = robust.start()
    with pytest.raises(lf.InputError, match=message):
        call(tracker)
    assert tracker.update([1, 2]) == robust.start().update([1, 2])


def test_another_sensor_never_takes_the_parts_of_the_first():
    given = {"transition": np.eye(2), "process_cov": 1, "observation": [1, 0], "noise_cov": 1}
    shifted = lf.create("state_space", **given, observation_offset=100)
    tracker = RobustKalmanFilter(shifted, 0, 0, control_matrix=[1, 0]).start()
    sensor = {"observation": [0, 1], "noise_cov": 0.04}
    with pytest.raises(lf.InputError, match="Pass observation_offset too"):
        tracker.update(2.0, **sensor)
    assert tracker.update(2.0, **sensor, observation_offset=0).value[1] == pytest.approx(2)
    with pytest.raises(lf.InputError, match="Pass control_matrix too"):
        tracker.predict(1, transition=2)
    assert_allclose(tracker.predict(1, transition=2, control_matrix=[3, 0]), [3, 4])
    uneven = RobustKalmanFilter(model(0, changed={"observation_offset": 0}), 0, [1, 2]).start()
    with pytest.raises(lf.InputError, match="Pass noise_radius too"):
        uneven.update([1, 2], observation=np.eye(2, 3))


@pytest.mark.parametrize("relative", [False, True])
def test_radii_may_come_with_each_call(relative):
    rng, y = np.random.default_rng(0), series(1, (6, 2))
    state, noise = rng.random((6, 3)), rng.random((6, 2))
    whole = RobustKalmanFilter(model(0), state, noise, relative=relative).estimate(y)
    tracker = RobustKalmanFilter(model(0), state[0], 0, relative=relative).start()
    for t, row in enumerate(y):
        step = tracker.update(row, noise_radius=noise[t])
        assert_allclose(step.state_risks, whole.state_risks[t], rtol=1e-6)
        tracker.predict(state_radius=state[t])
    assert "radii of each call" in str(step.guarantee)


def test_a_time_step_may_come_with_each_call():
    dt, y = np.array([0.5, 2, 0.1, 1]), series(1, (4, 2))
    whole = RobustKalmanFilter(model(0), 0.3, 0.1, time_step=dt).estimate(y)
    tracker = RobustKalmanFilter(model(0), 0.3, 0.1, time_step=dt[0]).start()
    for t, row in enumerate(y):
        assert_allclose(tracker.update(row).state_risks, whole.state_risks[t], rtol=1e-6)
        tracker.predict(time_step=dt[t])


def test_the_innovation_comes_before_the_update_and_changes_nothing():
    robust, y = RobustKalmanFilter(model(0), 0.3, 0.2), series(0, (5, 2), missing=0)
    gated, plain = robust.start(), robust.start()
    for row in y:
        gated.innovation(100 * row, noise_cov=9)
        value, cov, distance = gated.innovation(row)
        step = gated.update(row)
        assert step == plain.update(row)
        assert_allclose(value, step.innovation)
        assert distance == pytest.approx(value @ np.linalg.solve(cov, value))
        gated.predict(), plain.predict()
    kalman = RobustKalmanFilter(model(0), 0, 0)
    sensor, system = kalman.system.observation[0], kalman.system
    expected = sensor @ system.initial_cov @ sensor.T + system.noise_cov[0]
    assert_allclose(kalman.start().innovation([1, 2]).cov, expected)
    diffuse = RobustKalmanFilter(model(0, changed={"initial_cov": "diffuse"}), 0.1, 0.1).start()
    first = diffuse.innovation([1e9, np.nan])
    assert (first.cov[0, 0], first.squared_distance) == (np.inf, 0)


def test_labels_of_a_call_are_matched_by_name():
    plain = RobustKalmanFilter(model(0, changed={"observation_offset": 0}), 0.1, 0.1)
    sensor = pd.DataFrame(np.eye(2, 3), list("ab"))
    cov = pd.DataFrame(np.diag([1.0, 4.0]), list("ab"), list("ab"))
    named = plain.start().update(
        {"b": 2, "a": 1}, observation=sensor, noise_cov=cov.iloc[::-1, ::-1]
    )
    assert named == plain.start().update([1, 2], observation=sensor.values, noise_cov=cov.values)
    tracker = plain.start()
    tracker.update(pd.Series({"a": 1, "b": 2}))
    with pytest.raises(lf.InputError, match="which order"):
        tracker.update(pd.Series({"b": 2, "a": 1}))
