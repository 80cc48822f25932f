"""What a model may be able to do beyond its likelihood. Each ability is one method.

Throughout, ``nodes`` is (M, m) in the order of the model's ``parameters``, and results have the
node as their first axis.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol, runtime_checkable

import attrs
import numpy as np

from leastfav.checks import Array


def chebyshev_interval(probability: float) -> tuple[float, float]:
    """A range, in standard deviations, that holds ``probability`` of any distribution."""
    return -((1 - probability) ** -0.5), (1 - probability) ** -0.5


def normal_interval(probability: float) -> tuple[float, float]:
    """The central range that holds ``probability`` of the standard normal distribution."""
    lower = NormalDist().inv_cdf((1 - probability) / 2)
    return lower, -lower


@attrs.frozen(eq=False)
class Moments:
    """Conditional means and variances of a hidden quantity, given the sample and each node.

    ``interval(p)`` gives ends such that mean + ends × sqrt(variance) holds it with chance p.
    """

    mean: Array
    variance: Array
    interval: Callable[[float], tuple[float, float]] = chebyshev_interval


class Cutoff(NamedTuple):
    """A quantile of max log L − log L(truth); ``exact`` if it holds at this sample size."""

    log_ratio: float
    exact: bool


@runtime_checkable
class Simulates(Protocol):
    def simulate(self, node: Array, rng: np.random.Generator) -> Array:
        """One sample y, drawn at one node (m,)."""


@runtime_checkable
class Replicates(Protocol):
    def simulate_like(self, y: Array, node: Array, rng: np.random.Generator) -> Array:
        """One sample with the shape and the missing entries of ``y``."""


@runtime_checkable
class HasCdf(Protocol):
    def cdf(self, x: Any, nodes: Array) -> Array:
        """For independent numbers of one continuous law: P(Y ≤ x), shaped (M, *x.shape)."""


@runtime_checkable
class HasMeanAndStd(Protocol):
    def mean_and_std(self, nodes: Array) -> tuple[Array, Array]:
        """For independent, identically distributed numbers: their mean and deviation, (M,) each."""


@runtime_checkable
class HasStandardResiduals(Protocol):
    def standard_residuals(self, y: Array, nodes: Array) -> Array:
        """(M, n) residuals that, at the true node, are independent with mean 0 and variance 1."""


@runtime_checkable
class HasUniformResiduals(Protocol):
    def uniform_residuals(self, y: Array, nodes: Array) -> Array:
        """(M, n) residuals that, at the true node, are independent and uniform on [0, 1]."""


@runtime_checkable
class HasSetProbability(Protocol):
    def log_probability(self, lower: Array, upper: Array, nodes: Array) -> Array:
        """(M,) log P(lower ≤ Y ≤ upper) for a whole sample Y; NaN bounds mark missing entries."""


@runtime_checkable
class HasHiddenState(Protocol):
    def state_moments(self, y: Array, nodes: Array, times: Any = None) -> Moments:
        """Moments (M, t, n) of the state, given all of ``y``.

        ``times`` is an array of t positions in range(len(y)); None means all of them.
        """


@runtime_checkable
class Predicts(Protocol):
    def predict(self, y: Array, nodes: Array, at: Any, *, noisy: bool) -> Moments:
        """Moments (M, k) or (M, k, channels) of new observations, or of their noise-free part.

        ``at`` is new x for a regression, and the number of steps ahead for a time series.
        """


@runtime_checkable
class KnowsLikelihoodRatio(Protocol):
    def likelihood_ratio_cutoff(self, y: Array, confidence: float) -> Cutoff | None:
        """The small-sample cutoff for all parameters jointly, or None to use χ²."""


@runtime_checkable
class Encloses(Protocol):
    def enclose(self, y: Array, node: Any) -> Any:
        """The log-likelihood at one node, or terms that sum to it, in plain NumPy; or None.

        ``node`` holds a stand-in for each parameter. What is done to them is recorded, and enclosed
        over whole boxes, so that a bound on a box is proved. See docs/proof.md.
        """


@runtime_checkable
class Integrates(Protocol):
    def integration_error(self, y: Array, nodes: Array) -> Array:
        """(M,) estimated absolute errors of a log-likelihood that is computed numerically."""
