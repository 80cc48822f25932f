"""What `leastfav check` tests for the Wasserstein components."""

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf

_MATRIX = np.array([[1.0, 0.5], [0.0, 1.0], [1.0, 1.5]])
_SIGNAL = lf.create("wasserstein_ball", [[2, 1], [1, 1]], radius=1, mean=[3, -1])
_NOISE = lf.create("wasserstein_ball", np.diag([1.0, 0.5, 0.0]), radius=0.5)
_MINIMAX = lf.create("wasserstein_minimax", lf.LinearModel(_MATRIX), _SIGNAL, _NOISE)


def _observe(signal: Any, noise: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    x, w = (law.mean + law.factor @ rng.standard_normal(len(law.mean)) for law in (signal, noise))
    return x, _MATRIX @ x + w


def _track(rng: np.random.Generator) -> tuple[Any, Any]:
    """A path of the nominal model, on which the Kalman filter attains its bound."""
    states = rng.standard_normal(4).cumsum()
    return states[:, None], states + rng.standard_normal(4)


_LEVEL = lf.create("state_space", transition=1, process_cov=1, noise_cov=1, initial_cov=1)
_WORST = _MINIMAX.solve().least_favorable
_MEMBERS = [
    (_WORST.signal, _WORST.noise),
    *zip(_SIGNAL.sample(4, 0), _NOISE.sample(4, 1), strict=True),
]

EXAMS = [
    lf.testing.SetExam(_SIGNAL, outside=[([3, 0.1], _SIGNAL.cov), ([3, -1], 4 * _SIGNAL.cov)]),
    lf.testing.SetExam(_NOISE, name="WassersteinBall around a singular covariance"),
    lf.testing.EstimatorExam(_MINIMAX, scenarios=[partial(_observe, *pair) for pair in _MEMBERS]),
    *(
        lf.testing.EstimatorExam(
            lf.create("robust_kalman_filter", _LEVEL, radius, radius),
            scenarios=_track,
            name=f"RobustKalmanFilter at radius {radius}",
            effort=0.25,
        )
        for radius in (0, 0.3)
    ),
]
