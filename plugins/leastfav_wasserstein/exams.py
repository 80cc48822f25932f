"""What `leastfav check` tests for the Wasserstein components."""

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.exams import exam_of
from leastfav_wasserstein.stationary import exams as stationary

_MATRIX = np.array([[1.0, 0.5], [0.0, 1.0], [1.0, 1.5]])
_SIGNAL = lf.create("wasserstein_ball", [[2, 1], [1, 1]], radius=1, mean=[3, -1])
_NOISE = lf.create("wasserstein_ball", np.diag([1.0, 0.5, 0.0]), radius=0.5)


def _observe(matrix: Any, target: Any, laws: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    x, w = (law.sample(1, rng)[0] for law in laws)
    return toolkit.apply(target, x), toolkit.apply(matrix, x) + w


def _minimax_exam(name: str, matrix: Any, members: int = 0, **options: Any) -> Any:
    """Under the least favorable distributions, and under some other ``members`` of the balls."""
    estimator = lf.create("wasserstein_minimax", lf.LinearModel(matrix), _SIGNAL, _NOISE, **options)
    worst = estimator.solve().least_favorable
    others = zip(_SIGNAL.sample(4, 0)[:members], _NOISE.sample(4, 1), strict=False)

    def scenario(laws: Any) -> Any:
        return partial(_observe, matrix, estimator.problem.wanted, laws)

    scenarios = list(map(scenario, [(worst.signal, worst.noise), *others]))
    return lf.testing.EstimatorExam(
        estimator, scenarios=scenarios, name=f"WassersteinMinimax{name}"
    )


EXAMS = [
    lf.testing.SetExam(_SIGNAL, outside=[([3, 0.1], _SIGNAL.cov), ([3, -1], 4 * _SIGNAL.cov)]),
    lf.testing.SetExam(_NOISE, name="WassersteinBall around a singular covariance"),
    _minimax_exam("", _MATRIX, members=4),
    _minimax_exam(" with a target and weights", _MATRIX, target=[[1, -1], [0, 2]], weights=[4, 1]),
    _minimax_exam(" on a complex stack", np.array([_MATRIX * [1, 1j], _MATRIX * [-1j, 1]])),
    *stationary.EXAMS,
    *map(exam_of, (0, 0.3)),
]
