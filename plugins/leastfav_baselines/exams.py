"""What `leastfav check` tests for the baselines."""

import numpy as np

import leastfav as lf

_BOX = lf.Box(mu=(-3, 3), sigma=(0.1, 10, "log"))
_MATRIX = np.array([[1.0, 0.0], [1.0, 1.0], [2.0, 2.0]])

EXAMS = [
    lf.testing.EstimatorExam(lf.create("maximum_likelihood", lf.testing.Normal(), _BOX)),
    lf.testing.EstimatorExam(lf.create("bayes", lf.testing.Normal(), _BOX.grid(11))),
    lf.testing.EstimatorExam(lf.create("kalman_moments", noise_std=0.5), lf.testing.Normal(), _BOX),
    lf.testing.EstimatorExam(lf.create("multiplicative_moments"), lf.testing.Normal(), _BOX),
    lf.testing.EstimatorExam(
        lf.create("james_stein", noise_std=2),
        scenarios=lf.testing.gaussian_scenarios(lf.Ball(100), 4 * np.eye(5)),
    ),
    lf.testing.EstimatorExam(
        lf.create("wiener", lf.LinearModel(_MATRIX), signal_cov=2, noise_cov=1),
        scenarios=lf.testing.gaussian_scenarios(lf.Ball(2), np.eye(3), _MATRIX),
    ),
]
