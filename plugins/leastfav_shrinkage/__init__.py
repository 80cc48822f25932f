"""Stein-type shrinkage with a guaranteed fall in risk, and pooling with intervals."""

from collections.abc import Sequence

import leastfav as lf
from leastfav_shrinkage.autoregressive import AutoregressiveNoise
from leastfav_shrinkage.bounds import Bounds, Spectrum
from leastfav_shrinkage.estimator import Shrinkage, ShrinkageEstimate
from leastfav_shrinkage.noise import (
    ConditionallyGaussian,
    KnownCovariance,
    NoiseModel,
    VectorNoise,
)
from leastfav_shrinkage.ornstein_uhlenbeck import OrnsteinUhlenbeckLevy
from leastfav_shrinkage.pooling.critical import critical_value
from leastfav_shrinkage.pooling.estimator import Pooling
from leastfav_shrinkage.pooling.results import AverageCoverage, IntervalEstimate, PoolingEstimate

__all__ = [
    "AutoregressiveNoise",
    "AverageCoverage",
    "Bounds",
    "ConditionallyGaussian",
    "IntervalEstimate",
    "KnownCovariance",
    "NoiseModel",
    "OrnsteinUhlenbeckLevy",
    "Pooling",
    "PoolingEstimate",
    "Shrinkage",
    "ShrinkageEstimate",
    "Spectrum",
    "VectorNoise",
    "critical_value",
]


def _demo() -> lf.Report:
    from leastfav_shrinkage.demo import shrinkage_demo

    return shrinkage_demo()


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("autoregressive_noise", AutoregressiveNoise)
    registry.add("conditionally_gaussian", ConditionallyGaussian)
    registry.add("known_covariance", KnownCovariance)
    registry.add("ornstein_uhlenbeck_levy", OrnsteinUhlenbeckLevy)
    registry.add("pooling", Pooling)
    registry.add("shrinkage", Shrinkage)
    registry.add_demo("shrinkage", _demo)


@lf.hookimpl
def leastfav_exams() -> Sequence[object]:
    from leastfav_shrinkage.exams import EXAMS

    return EXAMS
