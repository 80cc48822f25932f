"""Binomial and Poisson laws, in terms of their natural parameter."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.independent.censoring import jittered
from leastfav_models.independent.families import Family, FamilyLaw
from leastfav_models.laws import Law

_NORMAL = 16
"""Past this log mean a Poisson count is normal, and scipy is slow to find its quantiles."""


@attrs.frozen(eq=False)
class CountLaw(Law):
    """Binomial with the log odds ``linear``; without ``trials``, Poisson with that log mean."""

    linear: lf.Array
    trials: Any

    def cumulant(self) -> Any:
        if self.trials is None:
            return np.exp(self.linear)
        return self.trials * (np.maximum(self.linear, 0) + np.log1p(np.exp(-np.abs(self.linear))))

    def log_base(self, y: lf.Array) -> Any:
        """The part of the log density that no parameter enters."""
        from scipy.special import gammaln

        if self.trials is None:
            return -gammaln(y + 1)
        if np.max(self.trials) <= 1:
            return np.zeros(y.shape)
        return gammaln(self.trials + 1) - gammaln(y + 1) - gammaln(self.trials - y + 1)

    def log_density(self, y: lf.Array) -> Any:
        if self.trials is None:
            return y * self.linear - self.cumulant() + self.log_base(y)
        # The large terms cancel first, so that a nearly certain outcome keeps its digits.
        large = y * self.linear - self.trials * np.maximum(self.linear, 0)
        return large - self.trials * np.log1p(np.exp(-np.abs(self.linear))) + self.log_base(y)

    def residuals_and_variances(self, y: Any) -> tuple[Any, Any]:
        if self.trials is None:
            mean = np.exp(self.linear)
            return y - mean, mean
        success, failure = 1 / (1 + np.exp(-self.linear)), 1 / (1 + np.exp(self.linear))
        return y * failure - (self.trials - y) * success, self.trials * success * failure

    def moments(self, *, noisy: bool) -> lf.Moments:
        shortfall, variance = self.residuals_and_variances(0)
        return lf.Moments(-shortfall, variance if noisy else np.zeros((1, 1)))

    def cdf(self, x: lf.Array) -> Any:
        return self._scipy.cdf(x)

    def quantiles(self, shares: lf.Array) -> Any:
        from scipy.special import ndtri

        if self.trials is not None or not (huge := self.linear > _NORMAL).any():
            return self._scipy.quantiles(shares)
        root, rest = np.exp(self.linear / 2), CountLaw(np.where(huge, 0, self.linear), None)
        return np.where(huge, np.round(root * (root + ndtri(shares))), rest.quantiles(shares))

    def uniform_residuals(self, y: lf.Array) -> Any:
        return jittered(self.cdf(y - 1), self.cdf(y), y)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        return self._scipy.log_tails(x)

    def log_probability(self, lower: lf.Array, upper: lf.Array) -> Any:
        return self._scipy.log_probability(lower, upper)

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        if self.trials is not None and np.max(self.trials) <= 1:
            return rng.random(size) < self.moments(noisy=False).mean
        return self._scipy.sample(size, rng)

    @cached_property
    def _scipy(self) -> FamilyLaw:
        loc = np.zeros((1, 1))
        if self.trials is None:
            return FamilyLaw(Family.of("poisson"), {"mu": np.exp(self.linear), "loc": loc})
        values = {"n": self.trials, "p": 1 / (1 + np.exp(-self.linear)), "loc": loc}
        return FamilyLaw(Family.of("binom"), values)
