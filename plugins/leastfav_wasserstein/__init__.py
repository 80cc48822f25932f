"""Estimation that is robust to every distribution within a Wasserstein distance of the nominal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.ball import Origin, WassersteinBall
from leastfav_wasserstein.demos.saddle import saddle_demo
from leastfav_wasserstein.estimator import WassersteinEstimate, WassersteinMinimax
from leastfav_wasserstein.filtering.estimator import RobustKalmanFilter
from leastfav_wasserstein.filtering.path import PathBound, PathGuarantee
from leastfav_wasserstein.filtering.series import FilterEstimate, StateEstimate
from leastfav_wasserstein.filtering.steady import SteadyState
from leastfav_wasserstein.filtering.tracker import Innovation, StepEstimate, Tracker
from leastfav_wasserstein.filtering.tracking import tracking_demo
from leastfav_wasserstein.filtering.updates import Update
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.path import WassersteinPath
from leastfav_wasserstein.saddle import Verdict
from leastfav_wasserstein.solution import WassersteinSolution
from leastfav_wasserstein.stationary.ball import StationaryBall
from leastfav_wasserstein.stationary.estimator import DeconvolutionEstimate, RobustDeconvolution
from leastfav_wasserstein.transport import Transport
from leastfav_wasserstein.worst_case import LeastFavorable, WorstCase

__all__ = [
    "DeconvolutionEstimate",
    "FilterEstimate",
    "Gaussian",
    "Innovation",
    "LeastFavorable",
    "Origin",
    "PathBound",
    "PathGuarantee",
    "RobustDeconvolution",
    "RobustKalmanFilter",
    "StateEstimate",
    "StationaryBall",
    "SteadyState",
    "StepEstimate",
    "Tracker",
    "Transport",
    "Update",
    "Verdict",
    "WassersteinBall",
    "WassersteinEstimate",
    "WassersteinMinimax",
    "WassersteinPath",
    "WassersteinSolution",
    "WorstCase",
]

if TYPE_CHECKING:
    from leastfav_wasserstein.denoiser import RobustDenoiser as RobustDenoiser
else:

    def __getattr__(name: str) -> Any:
        # The denoiser needs an extra, so it loads on first use.
        if name == "RobustDenoiser":
            return _denoiser_class()
        raise AttributeError(f"module 'leastfav_wasserstein' has no attribute {name!r}")


def _denoiser_class() -> Any:
    toolkit.import_extra("sklearn", "sklearn")
    from leastfav_wasserstein.denoiser import RobustDenoiser

    return RobustDenoiser


def _robust_denoiser(**settings: Any) -> Any:
    """A scikit-learn transformer that removes additive noise."""
    denoiser = _denoiser_class()()
    for name in settings.keys() - (known := denoiser.get_params()):
        raise toolkit.unknown_name("setting of robust_denoiser:", name, known)
    return denoiser.set_params(**settings)


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("wasserstein_ball", WassersteinBall)
    registry.add("wasserstein_minimax", WassersteinMinimax)
    registry.add("wasserstein_ball_from_samples", WassersteinBall.from_samples)
    registry.add("wasserstein_minimax_from_samples", WassersteinMinimax.from_samples)
    registry.add("stationary_ball", StationaryBall)
    registry.add("robust_deconvolution", RobustDeconvolution)
    registry.add("robust_denoiser", _robust_denoiser)
    registry.add("robust_kalman_filter", RobustKalmanFilter)
    registry.add("robust_kalman_filter_from_series", RobustKalmanFilter.from_series)
    registry.add_demo("saddle", saddle_demo)
    registry.add_demo("tracking", tracking_demo)


@lf.hookimpl
def leastfav_exams() -> Sequence[object]:
    from leastfav_wasserstein.exams import EXAMS

    return EXAMS
