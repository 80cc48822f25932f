"""Pooling, and the noise models, whose claims are tested through shrinkage on each."""

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf

_BALL = lf.Ball(radius=1.5)
_LAGS = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
_COV = np.diag([1.0, 1, 1, 1, 1, 2])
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
    (lf.create("conditionally_gaussian", 6, 1, 2), lf.testing.gaussian_scenarios(_BALL, _COV)),
    (
        lf.create("known_covariance", _COV + 0.1),
        lf.testing.gaussian_scenarios(_BALL, _COV + 0.1),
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

_ERRORS = np.geomspace(0.5, 2, 40)
_EFFECTS = {
    "equal effects": np.zeros(40),
    "a few effects apart from the rest": np.resize([2.0, 0, 0, 0, 0, 0, -2, 0, 0, 0, 0, 0], 40),
    "effects that grow with the error": np.resize([0.7, -0.7], 40) * _ERRORS,
}


def _table(effects: lf.Array, rng: np.random.Generator) -> tuple[lf.Array, lf.Array]:
    return effects, rng.normal(effects, _ERRORS)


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
EXAMS.append(
    lf.testing.EstimatorExam(
        lf.create("pooling", _ERRORS),
        scenarios={name: partial(_table, effects) for name, effects in _EFFECTS.items()},
    )
)
