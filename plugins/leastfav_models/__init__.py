"""Models of how observations are produced, each evaluated at many parameter values at once."""

import functools
from collections.abc import Sequence
from typing import Any

import leastfav as lf
from leastfav_models.independent.distribution import Distribution
from leastfav_models.independent.location_scale import LocationScale
from leastfav_models.independent.multiplicative import AdditiveMultiplicative
from leastfav_models.latent.fresh import LatentVariable
from leastfav_models.latent.shared import SharedLatent
from leastfav_models.log_likelihood import LogLikelihood
from leastfav_models.regression.curves import register_curves
from leastfav_models.regression.generalized import GeneralizedLinear
from leastfav_models.regression.nonlinear import NonlinearRegression
from leastfav_models.state_space.model import StateSpace
from leastfav_models.state_space.statsmodels_adapter import Statsmodels

__all__ = [
    "AdditiveMultiplicative",
    "Distribution",
    "GeneralizedLinear",
    "LatentVariable",
    "LocationScale",
    "LogLikelihood",
    "NonlinearRegression",
    "SharedLatent",
    "StateSpace",
    "Statsmodels",
]


_formula: Any = functools.partial(GeneralizedLinear.from_formula)
_formula.__doc__ = GeneralizedLinear.from_formula.__doc__
_formula.component_kind = "model"


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("additive_multiplicative", AdditiveMultiplicative)
    registry.add("distribution", Distribution)
    registry.add("formula", _formula)
    registry.add("generalized_linear", GeneralizedLinear)
    registry.add("latent_variable", LatentVariable)
    registry.add("location_scale", LocationScale)
    registry.add("log_likelihood", LogLikelihood)
    registry.add("nonlinear_regression", NonlinearRegression)
    registry.add("shared_latent", SharedLatent)
    registry.add("state_space", StateSpace)
    registry.add("statsmodels", Statsmodels)
    register_curves(registry)


@lf.hookimpl
def leastfav_exams() -> Sequence[object]:
    from leastfav_models.exams import EXAMS

    return EXAMS
