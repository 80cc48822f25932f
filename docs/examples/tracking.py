"""The robust filter's published comparisons, and the picture of its page.

Run: python docs/examples/tracking.py
"""

import itertools
from pathlib import Path

import attrs
import numpy as np
from scipy.optimize import minimize

import leastfav as lf
from leastfav_models import StateSpace
from leastfav_wasserstein import RobustKalmanFilter
from leastfav_wasserstein.filtering.tracking import CASES, nominal_model, simulate

MODEL = nominal_model()
TEST_SEED, TRAINING_SEED = 0, 1
CANDIDATES = list(itertools.product(np.arange(21) / 20, (0.0, 0.1, 0.2, 0.3, 0.5, 1.0)))

TARGETS = {
    "white accelerations": {},
    "accelerations held for about 10 s": {"hold": 10},
    "the same, at exponential intervals": {"hold": 10, "exponential": True},
    "the same, given as time_step": {"hold": 10, "exponential": True, "timed": True},
    "rare, sharp manoeuvres": {"hold": 5, "active": 0.1},
    "Q right": {"process": 1},
    "Q 10,000 times too small": {"process": 1e-4},
    "R 100 times too small as well": {"noise": 0.01},
    "Q 100 times too large": {"process": 100},
    "one axis never manoeuvres": {"axes": (1, 0)},
}
"""Unless it says otherwise, the nominal Q is 100 times too small and R is right."""


def constant_velocity(dt, process, noise, units=(1, 1)):
    """Positions and speeds on two axes, with fixes ``dt`` apart. ``process`` is for each axis."""
    dt, scale = dt[:, None, None], np.repeat(units, 2)
    cov = dt ** np.array([[3, 2], [2, 1]]) / np.array([[3, 2], [2, 1]])
    return StateSpace(
        transition=np.kron(np.eye(2) + dt * np.eye(2, k=1), np.eye(2)) * np.outer(scale, 1 / scale),
        process_cov=np.kron(cov, np.eye(2) * process) * np.outer(scale, scale),
        observation=np.eye(2, 4),
        noise_cov=noise * units[0] ** 2,
    )


def fly(rng, steps, hold=0, exponential=False, active=1.0, axes=(1, 1)):
    """Intervals, true states, and fixes of 5 m of which a fifth are lost, some in runs of ten."""
    dt = rng.exponential(1, steps) + 0.01 if exponential else rng.uniform(0.2, 1.8, steps)
    parts = np.repeat(dt / 10, 10)[:, None]
    if hold:
        leg = np.cumsum(rng.random(len(parts)) < parts[:, 0] / hold)
        legs = rng.standard_normal((leg[-1] + 1, 2)) * (rng.random((leg[-1] + 1, 1)) < active)
        acceleration = legs[leg] / active**0.5 / 2
    else:
        acceleration = rng.standard_normal((len(parts), 2)) / parts**0.5
    change = acceleration * axes * parts
    speed = np.cumsum(change, axis=0) - change + [10, 0]
    moves = (speed + change / 2) * parts
    states = np.hstack([np.cumsum(moves, axis=0) - moves, speed])[::10]
    lost = (rng.random(steps) < 0.1) | np.repeat(rng.random(steps // 10) < 0.1, 10)
    lost[:2] = False
    y = np.where(lost[:, None], np.nan, states[:, :2] + 5 * rng.standard_normal((steps, 2)))
    return dt, states, y


def tuned(dt, y):
    """Each axis's process noise, and the sensor's, by maximum likelihood."""

    def loss(logs):
        model = constant_velocity(dt, np.exp(logs[:2]), np.exp(logs[2]))
        return -model.log_likelihood(y, np.zeros((1, 0)))[0]

    found = np.exp(minimize(loss, [0, 0, 3], method="L-BFGS-B", bounds=[(-12, 8)] * 3).x)
    return found[:2], found[2]


def compare(seed, process=0.01, noise=1, units=(1, 1), steps=1000, timed=False, **target):
    """RMS position errors on a fresh flight, filtered and smoothed: nominal, tuned and robust."""
    rng = np.random.default_rng(seed)
    (dt, _, y), (new_dt, states, new_y) = (fly(rng, n, **target) for n in (steps, 2 * steps))
    best = tuned(dt, y)
    nominal = process * best[0].max(), noise * 25, units
    model, time_step = constant_velocity(dt, *nominal), dt if timed else None
    trained = RobustKalmanFilter.from_series(model, y * units[0], time_step=time_step)
    model = constant_velocity(new_dt, *nominal)
    filters = (
        RobustKalmanFilter(model, 0, 0),
        RobustKalmanFilter(constant_velocity(new_dt, *best, units), 0, 0),
        attrs.evolve(trained, model=model, time_step=new_dt if timed else None),
    )
    fixes = new_y * units[0]
    values = np.array([[f.estimate(fixes).value, f.smooth(fixes).value] for f in filters])
    return np.sqrt(((values[..., :2] / units[0] - states[:, :2]) ** 2).sum(axis=-1).mean(axis=-1))


def manoeuvres(flights=4):
    rows = []
    for name, case in TARGETS.items():
        errors = np.array([compare(seed, **case) for seed in range(flights)])
        nominal, best, robust = np.sqrt((errors**2).mean(axis=0))
        cells = nominal[0], best[0], robust[0], best[1], robust[1]
        excess = (f"{ratio - 1:+.1%}" for ratio in robust / best)
        rows.append([name, *map("{:.2f}".format, cells), *excess])
    headers = (
        "nominal",
        "tuned",
        "robust",
        "tuned smoother",
        "robust smoother",
        "filter",
        "smoother",
    )
    return lf.format_table(rows, ["target", *headers])


def picture(path):
    """The example of docs/robust-filter.md."""
    import matplotlib.pyplot as plt

    time = np.arange(240.0)
    truth = np.cumsum(10 + np.cumsum(0.5 * ((time // 40) % 3 - 1) * (time >= 40)))
    y = truth + 2 + 5 * np.random.default_rng(0).standard_normal(240)
    y[170:178] = np.nan
    model = StateSpace(
        transition=[[1, 1], [0, 1]], process_std=[0, 0.02], observation=[1, 0], noise_std=5
    )
    robust = RobustKalmanFilter(model, state_radius=[0, 0.5], noise_radius=2)
    results = {
        "Kalman filter": RobustKalmanFilter(model, 0, 0).estimate(y),
        "Robust filter": robust.estimate(y),
        "Robust smoother": robust.smooth(y),
    }
    figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharex=True, layout="constrained")
    for ax, (name, result) in zip(axes, results.items(), strict=True):
        bound = np.sqrt(result.state_risks[:, 0])
        limits = lf.plots.Limits(-bound, bound, "± its own RMS bound")
        lf.plots.curve(ax, time, result.value[:, 0] - truth, limits, label="error", lw=1)
        lf.plots.finish(ax, "time (s)", "position error (m)")
        ax.set_title(name)
    axes[2].set_ylim(axes[1].get_ylim())
    figure.savefig(path, dpi=110)


def choose(runs=200, candidates=CANDIDATES):
    """The pair of radii whose worst case of the four is best, judged by the true states."""
    training = simulate(runs, TRAINING_SEED)
    return min(candidates, key=lambda r: training.decibels(RobustKalmanFilter(MODEL, *r)).max())


def two_states():
    filters = {
        "Kalman": RobustKalmanFilter(MODEL, 0, 0),
        "chosen by true states": RobustKalmanFilter(MODEL, *choose()),
        "both radii 0.3": RobustKalmanFilter(MODEL, 0.3, 0.3),
        "chosen by prediction error": RobustKalmanFilter.from_series(
            MODEL, simulate(200, TRAINING_SEED).y
        ),
    }
    test = simulate(500, TEST_SEED)
    rows = [
        [
            name,
            f"{f.state_radius:.3g}, {f.noise_radius:.3g}",
            *map("{:.2f}".format, test.decibels(f)),
        ]
        for name, f in filters.items()
    ]
    return lf.format_table(rows, ["filter", "radii", *CASES])


if __name__ == "__main__":
    print(manoeuvres(), two_states(), sep="\n\n")
    picture(Path(__file__).parents[1] / "images" / "tracking.png")
