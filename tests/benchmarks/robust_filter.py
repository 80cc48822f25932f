"""The robust filter beside filterpy's ordinary Kalman filter, and paths of radii."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from filterpy.kalman import KalmanFilter

import leastfav as lf
from leastfav_wasserstein import RobustKalmanFilter, WassersteinBall, WassersteinMinimax
from leastfav_wasserstein.demo import random_problem
from leastfav_wasserstein.filtering import tracking
from tests.benchmarks.timing import Row, best_time

STEPS = 500


def measure(full=False) -> Iterator[Row]:
    yield from long_series()
    yield from warm_updates()
    yield radius_path()


def filterpy(system, y):
    _, k, n = system.observation.shape
    peer = KalmanFilter(n, k)
    peer.x, peer.P = np.zeros(n), system.initial_cov.copy()
    peer.H, peer.R = system.observation[0], system.noise_cov[0]
    moves = zip(system.transition, system.process_cov, strict=True)
    peer.F, peer.Q = move = next(moves)
    states = np.empty((len(y), n))
    for t, row in enumerate(y):
        peer.update(None if np.isnan(row[0]) else row)
        states[t] = peer.x
        peer.predict(F=move[0], Q=move[1])
        move = next(moves, move)
    return states


def long_series():
    model, rng = tracking.nominal_model(), np.random.default_rng(0)
    y = model.simulate_like(np.zeros((100_000, 1)), rng=rng)
    kalman, robust = RobustKalmanFilter(model, 0, 0), RobustKalmanFilter(model, 0.3, 0.3)
    expected = filterpy(kalman.system, y[:2000])
    np.testing.assert_allclose(kalman.estimate(y[:2000]).value, expected, atol=1e-8)

    def times(series):
        calls = partial(robust.estimate, series), partial(filterpy, robust.system, series)
        ours, theirs = map(best_time, calls)
        return ours, "filterpy, not robust", theirs

    yield Row(
        "Robust filter with its bound, 100,000 steps of a constant model with 2 states", *times(y)
    )
    gappy = np.where(rng.random(y.shape) < 0.1, np.nan, y)
    yield Row("The same, with a tenth of the steps missing at random", *times(gappy))


def accelerating_target():
    """Position, velocity and acceleration on three axes, with positions seen at uneven times."""
    dt = np.random.default_rng(0).uniform(0.09, 0.11, (STEPS, 1, 1))
    transition = np.eye(3) + dt * np.eye(3, k=1) + dt**2 / 2 * np.eye(3, k=2)
    power, divisor = np.array([2, 1, 0]), np.array([2, 1, 1])
    power = power + power[:, None] + 1
    jerk = dt**power / (power * np.outer(divisor, divisor))
    return lf.create(
        "state_space",
        transition=np.kron(transition, np.eye(3)),
        process_cov=np.kron(jerk, np.diag([1.0, 2.0, 0.5])),
        observation=np.eye(3, 9),
        noise_cov=[[1, 0.3, 0], [0.3, 1, 0], [0, 0, 2]],
        initial_cov=1,
    )


def warm_updates():
    model = accelerating_target()
    y = model.simulate(rng=0)

    def stream(robust):
        tracker, system = robust.start(), robust.system
        sensor = {"observation": system.observation[0], "noise_cov": system.noise_cov[0]}
        for row, transition, cov in zip(y, system.transition, system.process_cov, strict=True):
            tracker.update(row, **sensor)
            tracker.predict(transition=transition, process_cov=cov)

    for radius, kind in (0.3, "0.3"), (10, "10 (no saddle point)"):
        robust = RobustKalmanFilter(model, radius, radius)
        case = f"A time-varying step with its bound, 9 states, 3 channels, radii {kind}"
        theirs = best_time(partial(filterpy, robust.system, y), budget=0.5) / STEPS
        for how, call in (
            ("in a series", partial(robust.estimate, y)),
            ("matrices passed to the tracker", partial(stream, robust)),
        ):
            ours = best_time(call, budget=0.5) / STEPS
            yield Row(f"{case}, {how}", ours, "filterpy, not robust", theirs)


def radius_path():
    matrix, *covs = random_problem(50)
    radii, model = np.geomspace(0.1, 10, 40), lf.LinearModel(matrix)

    def estimator(radius):
        return WassersteinMinimax(model, *(WassersteinBall(cov, radius) for cov in covs))

    ours = best_time(lambda: estimator(1).path(radii, radii))
    theirs = best_time(lambda: [estimator(radius).solve() for radius in radii])
    return Row("A path of 40 radii, d = 50", ours, "40 cold solves", theirs)
