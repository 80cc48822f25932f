"""Models of how observations are produced, each evaluated at many parameter values at once."""

import leastfav as lf
from leastfav_models.location_scale import LocationScale
from leastfav_models.multiplicative import AdditiveMultiplicative
from leastfav_models.state_space import StateSpace

__all__ = ["AdditiveMultiplicative", "LocationScale", "StateSpace"]


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("additive_multiplicative", AdditiveMultiplicative)
    registry.add("location_scale", LocationScale)
    registry.add("state_space", StateSpace)
