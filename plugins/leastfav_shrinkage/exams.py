"""Noise models have no likelihood, so what they claim is tested through shrinkage on each."""

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf

_BALL = lf.Ball(radius=1.5)
_LAGS = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
_SPREAD = np.diag([1.0, 1, 1, 1, 1, 2])
_PROCESS = lf.create(
    "ornstein_uhlenbeck_levy",
    6,
    periods=2,
    samples_per_period=12,
    max_reversion=0.5,
    min_brownian_variance=1,
    max_total_variance=1.5,
)


def _path(theta: lf.Array, settings: dict[str, float], rng: np.random.Generator) -> tuple[Any, Any]:
    return theta, _PROCESS.simulate(theta, rng, **settings)


_NOISES = [
    (lf.create("conditionally_gaussian", 6, 1, 2), lf.testing.gaussian_scenarios(_BALL, _SPREAD)),
    (
        lf.create("known_covariance", _SPREAD + 0.1),
        lf.testing.gaussian_scenarios(_BALL, _SPREAD + 0.1),
    ),
    (
        lf.create("autoregressive_noise", 6, 0.3),
        lf.testing.gaussian_scenarios(_BALL, 0.3**_LAGS / 0.91),
    ),
    (
        _PROCESS,
        {
            f"θ on the sphere, {settings}": partial(_path, _BALL.radius * np.eye(6)[0], settings)
            for settings in ({"reversion": 0.5}, {"jump_rate": 0.5})
        },
    ),
]

EXAMS = [
    exam
    for model, scenarios in _NOISES
    for exam in (
        lf.testing.ModelExam(model),
        lf.testing.EstimatorExam(
            lf.create("shrinkage", model, _BALL),
            scenarios=scenarios,
            name=f"Shrinkage with {type(model).__name__}",
        ),
    )
]
