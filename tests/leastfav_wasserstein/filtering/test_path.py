"""The bound along a path, the smoother, and radii that follow units and time steps."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import leastfav as lf
from docs.examples import tracking
from leastfav.testing import strategies
from leastfav.testing.laws.guarantee import own_guarantee_holds
from leastfav.testing.outcomes import Violation
from leastfav_wasserstein import RobustKalmanFilter
from leastfav_wasserstein.filtering.exams import exam_of
from tests.leastfav_wasserstein.filtering import oracle
from tests.leastfav_wasserstein.filtering.systems import model, series, statsmodels_filter

STEPS = 60


def state_space(**given):
    return lf.create("state_space", **given)


def exact(robust, method, seen):
    """The oracle's factors, for a method of a filter whose radii are matrices or relative."""
    _, k, n = robust.system.observation.shape
    maps = oracle.responses(
        robust.system, len(seen), lambda y: method(np.where(seen, y, np.nan)).value
    )
    radii = zip((robust.state_radius, robust.noise_radius), (n, k), strict=True)
    reaches = (x if np.ndim(x) > 1 else np.eye(size) * x for x, size in radii)
    return oracle.terms(robust.system, maps, *reaches, robust.relative)


@st.composite
def filters(draw):
    """Coupled or not, with time constants from 0 to infinity, any start and any form of radii."""
    n, k = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    poles = np.diag([draw(st.sampled_from([0.9, 1, 0.999, 0, -0.95])) for _ in range(n)])
    rotation = draw(strategies.rotations(n))
    transition = draw(st.sampled_from([poles, poles @ rotation, poles + np.eye(n, k=1)]))
    process, noise = (draw(strategies.covariances(size, max_condition=1e4)) for size in (n, k))
    process *= draw(st.sampled_from([1, 1e-4])) / max(process.max(), 1e-300)
    system = state_space(
        transition=transition,
        process_cov=process,
        observation=draw(strategies.rotations(max(n, k)))[:k, :n],
        noise_cov=noise / max(noise.max(), 1e-300) + 1e-3 * np.eye(k),
        initial_cov=draw(st.sampled_from([1, 0, 1e6, "diffuse"])),
    )
    sizes = st.sampled_from([0.3, 0, 0.01, 2])
    state, noise = (np.array([draw(sizes) for _ in range(size)], float) for size in (n, k))
    radii = draw(st.sampled_from([(state[0], noise[0]), (state, noise), (rotation * state, noise)]))
    return RobustKalmanFilter(
        system, *radii, relative=np.ndim(radii[0]) < 2 and draw(st.booleans())
    )


@given(filters(), st.lists(st.booleans(), min_size=1, max_size=7), st.booleans())
def test_the_bound_is_above_the_exact_worst_case_and_near_it(robust, pattern, smooth):
    seen = np.resize([True, *pattern], (STEPS, robust.system.observation.shape[1]))
    method = robust.smooth if smooth else robust.estimate
    result, factors = method(np.where(seen, 0, np.nan)), exact(robust, method, seen)
    worst, bound = oracle.worst_rms(factors), np.sqrt(result.state_risks)
    known, rounding = np.isfinite(bound), 1e-7 * (1 + worst.max())
    assert (bound >= worst - rounding).all()
    assert (bound[known] <= 1.2 * worst[known] + rounding).all()
    assert (np.sqrt(result.risk) >= worst.max(axis=1) - rounding).all()
    if not (smooth or robust._setting.weighted):  # the attack on each step is one of the paths
        assert (result.risk_lower <= result.risk * (1 + 1e-4) + rounding).all()


def seasonal(period):
    season = np.eye(period - 1, k=-1)
    season[0] = -1
    process = np.diag([0.1, 0.001] + [0] * (period - 2))
    return {
        "transition": block_diag(1, season),
        "observation": [1, 1] + [0] * (period - 2),
        "process_cov": process,
    }


@pytest.mark.parametrize(
    "parts",
    [
        {"transition": np.eye(3), "process_cov": np.diag([1, 1e-2, 1e-5])},
        {"transition": np.diag([0, 0.9, 0.999]), "observation": [1, 1, 1], "process_cov": 1e-4},
        seasonal(4),
    ],
    ids=["decoupled", "time constants", "seasonal"],
)
def test_a_kalman_filter_is_audited_closely_on_a_long_path(parts):
    system, steps = state_space(**parts, noise_cov=1, initial_cov=1), 300
    robust, kalman = (
        RobustKalmanFilter(system, 0.5, 0.3, relative=True),
        RobustKalmanFilter(system, 0, 0),
    )
    y = series(0, (steps, robust.system.observation.shape[1]))
    audit = robust.worst_case(kalman, y)
    worst = oracle.worst_rms(exact(robust, kalman.estimate, ~np.isnan(y)))
    assert 1 <= (ratio := np.sqrt(audit.state_risks) / worst).min() <= ratio.max() < 1.15
    assert_allclose(audit.nominal_risks, kalman.estimate(y).state_risks, rtol=1e-6)
    assert robust.worst_case(kalman.estimate(y).gains) == audit == lf.from_json(audit.to_json())


@pytest.mark.parametrize("method", ["estimate", "smooth"])
def test_the_worst_disturbance_simulated_comes_near_the_bound(method):
    robust = RobustKalmanFilter(
        model(1, changed={"initial_mean": 0, "state_offset": 0, "observation_offset": 0}), 0.3, 0.5
    )
    system, rng, (runs, t, i) = robust.system, np.random.default_rng(0), (4000, 40, 1)
    method = getattr(robust, method)
    state_maps, noise_maps = oracle.responses(system, STEPS, lambda y: method(y).value)
    process = rng.multivariate_normal(np.zeros(3), system.process_cov[0], (runs, STEPS))
    process[:, 0] = rng.multivariate_normal(np.zeros(3), system.initial_cov, runs)
    noise = rng.multivariate_normal(np.zeros(2), system.noise_cov[0], (runs, STEPS))
    error = np.tensordot(process, state_maps[t, i]) + np.tensordot(noise, noise_maps[t, i])
    for inputs, maps, radius in (process, state_maps, 0.3), (noise, noise_maps, 0.5):
        directions = maps[t, i] / (np.linalg.norm(maps[t, i], axis=1, keepdims=True) + 1e-300)
        inputs += radius * directions * (error / error.std())[:, None, None]
    for step in range(1, STEPS):
        process[:, step] += process[:, step - 1] @ system.transition[0].T
    result = method(process @ system.observation[0].T + noise)
    squares = (result.value - process) ** 2
    assert squares[:, t, i].mean() == pytest.approx(result.state_risks[0, t, i], rel=0.08)
    assert (squares.sum(axis=2).mean(axis=0) < result.risk[0]).all()


def test_a_sensor_bias_is_covered_and_the_settled_bound_is_printed():
    robust = RobustKalmanFilter(state_space(transition=1, process_cov=1e-4, noise_cov=1), 0, 0.5)
    result, steady = robust.estimate(np.zeros(20_000)), robust.steady_state()
    gain = steady.gain.item()
    nominal = (gain**2 + (1 - gain) ** 2 * 1e-4) / (1 - (1 - gain) ** 2)
    assert steady.risk == pytest.approx((nominal**0.5 + 0.5) ** 2)
    assert result.risk[-1] == pytest.approx(steady.risk, rel=1e-4)
    assert result.step_risk[-1] == pytest.approx(0.015, rel=0.01)
    assert f"{steady.risk:.3f}"[:4] in str(result.guarantee).partition(", and ")[2]


def test_the_exam_refutes_the_figure_of_one_step_as_a_bound(monkeypatch):
    estimate = RobustKalmanFilter.estimate

    def understated(self, y):
        result = estimate(self, y)
        return attrs.evolve(result, risk=result.step_risk, state_risks=result.step_state_risks)

    monkeypatch.setattr(RobustKalmanFilter, "estimate", understated)
    with pytest.raises(Violation, match="guaranteed to average"):
        own_guarantee_holds(attrs.evolve(exam_of(1.0), effort=0.1))


def test_a_fixed_gain_is_audited_in_the_long_run():
    robust = RobustKalmanFilter(state_space(transition=1, process_cov=0, noise_cov=0), 1, 2)
    for gain in 0.5, 1e-7:
        assert robust.worst_case(gain).risk == pytest.approx(((1 - gain) / gain + 2) ** 2, rel=1e-6)
    assert [robust.worst_case(gain).risk for gain in (0, 3)] == [np.inf] * 2


@pytest.mark.parametrize("start", [1, "diffuse"])
@pytest.mark.parametrize("exact_sensor", [False, True])
def test_at_radius_zero_the_smoother_is_kalmans(start, exact_sensor):
    changed = {"initial_cov": start, "initial_mean": 0, "noise_cov": np.diag([1.0, 3.0])}
    if exact_sensor:  # an autoregression, whose lags are known exactly
        changed |= {"noise_cov": np.diag([0, 3.0]), "process_cov": np.diag([1.0, 0, 0])}
        changed |= {
            "transition": [[0.5, 0.2, 0.1], [1, 0, 0], [0, 1, 0]],
            "observation": np.eye(2, 3),
        }
    system, y = model(0, changed=changed), series(2, (30, 2))
    kalman, peer = RobustKalmanFilter(system, 0, 0), system.state_moments(y, np.zeros((1, 0)))
    result = kalman.smooth(y)
    assert_allclose(result.value, peer.mean[0], atol=1e-7)
    assert_allclose(result.state_risks, peer.variance[0], atol=1e-7, rtol=1e-7)
    assert_allclose(result.value[-1], statsmodels_filter(kalman.system, y).filtered_state[:, -1])


def test_with_relative_radii_units_change_nothing():
    dt, _, y = tracking.fly(np.random.default_rng(0), 200, hold=10)
    results = []
    for units in (1, 1), (1e-3, 100):
        nominal = tracking.constant_velocity(dt, 0.01, 25, units)
        robust, scale = RobustKalmanFilter.from_series(nominal, y * units[0]), np.repeat(units, 2)
        both = robust.estimate(y * units[0]), robust.smooth(y * units[0])
        results.append([(x.value[1:] / scale, x.state_risks[1:] / scale**2) for x in both])
    assert_allclose(*results, rtol=1e-5, atol=1e-5)


def test_trained_radii_come_near_a_tuned_kalman_filter():
    nominal, tuned, robust = tracking.compare(0, steps=400, hold=10)
    assert (robust < [1.05, 1.1] * tuned).all()
    assert (nominal > 2 * tuned).all()


@pytest.mark.parametrize("radius", [1, 4, 500])
def test_large_relative_radii_keep_a_hardly_observable_filter_stable(radius):
    robust = RobustKalmanFilter(tracking.MODEL, radius, 0, relative=True)
    plain = RobustKalmanFilter(tracking.MODEL, 0, 0)
    assert plain.worst_case(robust).risk < 1.5 * plain.steady_state().risk


def test_the_terms_grow_in_number_where_merging_would_lose_much():
    system = state_space(transition=np.eye(5), process_cov=1e-5, noise_cov=1, initial_cov=1)
    robust, y = RobustKalmanFilter(system, 0, 1), series(0, (120, 5), missing=0.8)
    worst = oracle.worst_rms(exact(robust, robust.estimate, ~np.isnan(y)))
    assert (np.sqrt(robust.estimate(y).state_risks) < 1.15 * worst).all()


def test_a_model_with_no_process_noise_is_trained_too():
    rigid = state_space(transition=[[1, 1], [0, 1]], process_cov=0, observation=[1, 0], noise_cov=1)
    y = np.random.default_rng(0).standard_normal(100).cumsum().cumsum()
    assert RobustKalmanFilter.from_series(rigid, y).estimate(y).innovations[5:].std() < 1.5


@pytest.mark.parametrize(("rate", "relative"), [([0, 0.5], False), (2.0, False), (0.5, True)])
def test_a_disturbance_per_second_gives_the_same_gains_at_any_rate(rate, relative):
    gains = []
    for hertz in 1, 10, 100:
        dt, y = 1 / hertz, np.where(np.arange(20 * hertz + 1) % hertz, np.nan, 0)
        system = tracking.constant_velocity(np.array([dt]), 0.01, 1)
        radii = np.repeat(rate, 2) if np.ndim(rate) else rate, 0.2
        robust = RobustKalmanFilter(system, *radii, relative=relative, time_step=dt)
        gains.append(robust.estimate(np.column_stack([y, y])).gains[-1, ::2, 0])
    assert (np.max(gains, axis=0) < 1.1 * np.min(gains, axis=0)).all()
    tracker = robust.start()
    with pytest.raises(lf.InputError, match="Pass time_step too"):
        tracker.predict(transition=1)


def test_no_bound_is_finer_than_the_spacing_of_floats():
    exact = state_space(transition=1, process_cov=0, noise_cov=1e-18)
    for shape in (3,), (2, 3, 1):
        assert RobustKalmanFilter(exact, 0, 0).estimate(np.full(shape, 1.7e9)).risk.min() > 1e-14
