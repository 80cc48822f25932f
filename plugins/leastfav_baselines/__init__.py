"""What a user would otherwise use, to set beside the estimators with guarantees."""

from collections.abc import Sequence

import leastfav as lf
from leastfav_baselines.james_stein import JamesStein, JamesSteinEstimate
from leastfav_baselines.likelihood import (
    Bayes,
    BayesEstimate,
    MaximumLikelihood,
    MaximumLikelihoodEstimate,
)
from leastfav_baselines.moments import KalmanMoments, MomentEstimate, MultiplicativeMoments
from leastfav_baselines.wiener import Wiener, WienerEstimate

__all__ = [
    "Bayes",
    "BayesEstimate",
    "JamesStein",
    "JamesSteinEstimate",
    "KalmanMoments",
    "MaximumLikelihood",
    "MaximumLikelihoodEstimate",
    "MomentEstimate",
    "MultiplicativeMoments",
    "Wiener",
    "WienerEstimate",
]


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("bayes", Bayes)
    registry.add("james_stein", JamesStein)
    registry.add("kalman_moments", KalmanMoments)
    registry.add("maximum_likelihood", MaximumLikelihood)
    registry.add("multiplicative_moments", MultiplicativeMoments)
    registry.add("wiener", Wiener)


@lf.hookimpl
def leastfav_exams() -> Sequence[object]:
    from leastfav_baselines.exams import EXAMS

    return EXAMS
