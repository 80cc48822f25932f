"""Models of how observations are produced, each evaluated at many parameter values at once."""

import leastfav as lf
from leastfav_models.location_scale import LocationScale
from leastfav_models.multiplicative import AdditiveMultiplicative

__all__ = ["AdditiveMultiplicative", "LocationScale"]


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("additive_multiplicative", AdditiveMultiplicative)
    registry.add("location_scale", LocationScale)
