"""A plain model on which to try an index or an estimator."""

from typing import Any

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.core.models import ParametricModel
from leastfav.toolkit.abilities import LeastSquares


@attrs.frozen
class Normal(ParametricModel):
    """``size`` independent draws from N(mu, sigma²), with a cdf, moments and residuals."""

    parameters = ("mu", "sigma")

    size: int = 20

    def log_likelihood(self, y: Any, nodes: Array) -> Array:
        logs = -(self.standard_residuals(y, nodes) ** 2) / 2 - np.log(nodes[:, 1:])
        return np.asarray((logs - np.log(2 * np.pi) / 2).sum(axis=1))

    def simulate(self, node: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(node[0], node[1], self.size))

    def least_squares(self, y: Array) -> LeastSquares:
        observed = y[~np.isnan(y)]
        return LeastSquares(lambda nodes: observed - nodes[:, :1], "sigma", linear=True)

    def cdf(self, x: Any, nodes: Array) -> Array:
        from scipy.special import ndtr

        mu, sigma = nodes.T.reshape(2, -1, *[1] * np.ndim(x))
        return np.asarray(ndtr((x - mu) / sigma))

    def log_probability(self, lower: Array, upper: Array, nodes: Array) -> Array:
        from scipy.special import log_ndtr

        low, high = (self.standard_residuals(end, nodes) for end in (lower, upper))
        # In the lower tail, where the difference keeps its digits.
        far, near = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
        return np.asarray((near + np.log(-np.expm1(far - near))).sum(axis=1))

    def mean_and_std(self, nodes: Array) -> tuple[Array, Array]:
        return nodes[:, 0], nodes[:, 1]

    def standard_residuals(self, y: Any, nodes: Array) -> Array:
        return np.asarray((np.asarray(y)[~np.isnan(y)] - nodes[:, :1]) / nodes[:, 1:])

    def uniform_residuals(self, y: Any, nodes: Array) -> Array:
        return self.cdf(np.asarray(y)[~np.isnan(y)], nodes)
