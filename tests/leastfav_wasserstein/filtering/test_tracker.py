"""Step by step."""

import pickle

import numpy as np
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
    assert "per step" in step.summary()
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
        (lambda tracker: tracker.update(1, observation=[1, 0, 0]), "observation_offset"),
        (lambda tracker: tracker.predict(transition=[1, 2, 3]), "transition must have"),
        (lambda tracker: tracker.predict(1), "control_matrix"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    robust = RobustKalmanFilter(model(0), 0.1, 0.1)
    tracker = robust.start()
    with pytest.raises(lf.InputError, match=message):
        call(tracker)
    assert tracker.update([1, 2]) == robust.start().update([1, 2])
