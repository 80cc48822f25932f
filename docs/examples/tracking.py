"""The two-state benchmark: choose radii on training runs, and then test them on other runs.

Run: python docs/examples/tracking.py
"""

import itertools

import numpy as np

import leastfav as lf
from leastfav_wasserstein import RobustKalmanFilter
from leastfav_wasserstein.filtering.tracking import CASES, nominal_model, simulate

MODEL = nominal_model()
TEST_SEED, TRAINING_SEED = 0, 1
CANDIDATES = list(itertools.product(np.arange(21) / 20, (0.0, 0.1, 0.2, 0.3, 0.5, 1.0)))


def choose(runs=200, candidates=CANDIDATES):
    """The pair of radii whose worst case of the four is best, judged by the true states."""
    training = simulate(runs, TRAINING_SEED)
    return min(candidates, key=lambda r: training.decibels(RobustKalmanFilter(MODEL, *r)).max())


def main():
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
    print(lf.format_table(rows, ["filter", "radii", *CASES]))


if __name__ == "__main__":
    main()
