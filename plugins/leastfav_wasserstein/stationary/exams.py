"""What `leastfav check` tests for deconvolution."""

from functools import partial
from typing import Any

import numpy as np

import leastfav as lf
from leastfav_wasserstein.stationary.ball import StationaryBall
from leastfav_wasserstein.stationary.estimator import RobustDeconvolution

_SPECTRUM = np.array([4.0, 2, 1, 0, 1, 2])
_ESTIMATOR = RobustDeconvolution(StationaryBall(_SPECTRUM, 1), StationaryBall(0.1, 0.1), psf=[1, 1])


def _blurred(cycles: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """A wave as large as the radius allows is added to the signal. The blur hides that of 3."""
    wave = np.cos(2 * np.pi * cycles * np.arange(6) / 6)
    x = np.fft.ifft(np.fft.fft(rng.standard_normal(6)) * np.sqrt(_SPECTRUM)).real
    x += wave / np.sqrt(np.mean(wave**2))
    return x, x + np.roll(x, -1) + (np.sqrt(0.1) + 0.1) * rng.standard_normal(6)


EXAMS = [lf.testing.EstimatorExam(_ESTIMATOR, scenarios=[partial(_blurred, k) for k in (0, 2, 3)])]
