"""What `leastfav check` tests for the filter: the disturbances that attain its bound."""

import functools
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering.estimator import RobustKalmanFilter

_STEPS = 8


@attrs.frozen
class _RandomWalk:
    """A level seen in noise, with every variance 1."""

    def linear_system(self, node: Any = None) -> lf.LinearSystem:
        one, zero = np.ones((1, 1, 1)), np.zeros((1, 1))
        return lf.LinearSystem(
            **dict.fromkeys(("transition", "process_cov", "observation", "noise_cov"), one),
            **dict.fromkeys(("state_offset", "observation_offset", "diffuse_cov"), zero),
            initial_mean=zero[0],
            initial_cov=one[0],
        )


@functools.cache
def _weights(robust: RobustKalmanFilter) -> tuple[lf.Array, float]:
    """Those of the measurements in the last estimate, and its nominal root mean square error."""
    weights = robust.estimate(np.eye(_STEPS)[..., None]).value[:, -1, 0]
    return weights, float(robust.worst_case(robust, weights).nominal_risks[-1, 0] ** 0.5)


def _worst_path(robust: RobustKalmanFilter, rng: np.random.Generator) -> tuple[Any, Any]:
    """A drift and a bias that both follow the nominal error of the last step."""
    states = rng.standard_normal(_STEPS).cumsum()
    y, (weights, deviation) = states + rng.standard_normal(_STEPS), _weights(robust)
    direction = (weights @ y - states[-1]) / deviation
    drift = -direction * robust.state_radius * np.arange(1, _STEPS + 1)
    return (states + drift)[:, None], y + drift + direction * robust.noise_radius


def exam_of(radius: float) -> Any:
    robust = RobustKalmanFilter(_RandomWalk(), radius, radius)
    name, scenario = (
        f"RobustKalmanFilter at radius {radius}",
        functools.partial(_worst_path, robust),
    )
    return lf.testing.EstimatorExam(robust, scenarios=scenario, name=name, effort=0.25)
