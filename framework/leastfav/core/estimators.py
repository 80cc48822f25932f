"""The estimator interface."""

from abc import ABC, abstractmethod
from typing import Any

from leastfav.results.estimate import Estimate


class Estimator(ABC):
    """Turns a sample into an estimate with a guarantee.

    Whatever can be checked without data is checked when the estimator is built.
    """

    __slots__ = ()
    component_kind = "estimator"

    @abstractmethod
    def estimate(self, y: Any) -> Estimate:
        """The estimate from the sample ``y``, which is left unchanged."""
