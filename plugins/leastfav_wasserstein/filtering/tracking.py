"""`leastfav demo tracking`: a benchmark of "Wasserstein Distributionally Robust Kalman Filtering".

Two states are seen through their difference. The true transition's upper right entry is off by
s·Δ, with Δ uniform on [−1, 1], and the filter is not told.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.estimator import RobustKalmanFilter
from leastfav_wasserstein.plots import filtering as plots

TRANSITION = np.array([[0.9802, 0.0196], [0, 0.9802]])
PROCESS_COV = np.array([[1.9608, 0.0195], [0.0195, 1.9605]])
OBSERVATION = np.array([1.0, -1.0])
CASES = {
    "small error, fixed in a run": (0.099, True),
    "small error, drawn each step": (0.099, False),
    "large error, fixed in a run": (0.99, True),
    "large error, drawn each step": (0.99, False),
}
RADII = 0.45, 0.0
"""What docs/examples/tracking.py chooses on training runs, which the demo does not reuse."""


class Runs(NamedTuple):
    """The true ``states`` (S, T, 2) and ``y`` (S, T, 1), with as many runs of each case in turn."""

    states: lf.Array
    y: lf.Array

    def decibels(self, estimator: RobustKalmanFilter) -> lf.Array:
        """Each case's mean square error over the second half of its runs."""
        errors = (estimator.estimate(self.y).value - self.states)[:, self.y.shape[1] // 2 :]
        return np.asarray(10 * np.log10((errors**2).sum(axis=2).reshape(len(CASES), -1).mean(1)))


def nominal_model() -> Any:
    """What the filters believe."""
    return lf.create(
        "state_space",
        transition=TRANSITION,
        process_cov=PROCESS_COV,
        observation=OBSERVATION,
        noise_cov=1,
        initial_cov=1,
    )


def simulate(runs: int, rng: toolkit.Seed, steps: int = 1000) -> Runs:
    """``runs`` runs of each case."""
    generator, count = np.random.default_rng(rng), runs * len(CASES)
    faults = np.vstack(
        [
            size * generator.uniform(-1, 1, (runs, 1 if fixed else steps)) * np.ones(steps)
            for size, fixed in CASES.values()
        ]
    )
    states = generator.standard_normal((count, steps, 2))
    states[:, 1:] = states[:, 1:] @ np.linalg.cholesky(PROCESS_COV).T
    for t in range(1, steps):
        states[:, t] += states[:, t - 1] @ TRANSITION.T
        states[:, t, 0] += faults[:, t] * states[:, t - 1, 1]
    y = states @ OBSERVATION + generator.standard_normal((count, steps))
    return Runs(states, y[..., None])


def tracking_demo() -> lf.Report:
    """The Kalman filter and the robust one, on 500 runs of 1,000 steps for each case."""
    runs, model = simulate(500, rng=0), nominal_model()
    filters = RobustKalmanFilter(model, 0, 0), RobustKalmanFilter(model, *RADII)
    kalman, robust = map(runs.decibels, filters)
    cells = [
        (case, f"{plain:.2f}", f"{ours:.2f}", f"{plain - ours:+.2f}")
        for case, plain, ours in zip(CASES, kalman, robust, strict=True)
    ]
    text = (
        "Two states are tracked through their difference, with an error in the transition that\n"
        "the filters do not know. Mean square error in dB, over the last 500 of 1,000 steps:\n\n"
        f"{lf.format_table(cells, ['case', 'Kalman', 'robust', 'gain'])}\n\n"
        f"One pair of radii serves all four cases: {RADII[0]:g} for the state and {RADII[1]:g} for "
        "the noise.\nThey were chosen on other simulated runs, whose true states were known."
    )
    results = {"case": tuple(CASES), "kalman_db": kalman, "robust_db": robust, "radii": RADII}
    run = 2 * len(runs.y) // len(CASES)  # the first of the third case
    errors = partial(plots.one_run, runs.states[run], runs.y[run], filters)
    return lf.Report(text=text, results=results).drawn_as(
        lf.plots.titled("Over 500 runs of each case", partial(plots.decibels, results)),
        lf.plots.titled("One run with a large, fixed error", errors),
    )
