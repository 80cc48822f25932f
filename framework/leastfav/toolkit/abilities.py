"""Optional methods by which a model makes its fits faster or simpler to ask for.

``samples`` is a stack (B, *y.shape) of samples that all have the missing entries of one ``y``.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from leastfav.checks import Array


class LeastSquares(NamedTuple):
    """A sample that is a function of the parameters plus independent Gaussian noise."""

    residuals: Callable[[Array], Array]
    """From nodes (M, m) to (M, n): each observation less its mean, over its standard deviation
    where ``scale`` is 1. It is NaN or infinite where the mean is undefined."""
    scale: str | None
    """The parameter that multiplies all the noise and does nothing else; None if that is known."""
    linear: bool
    """Whether the residuals are certainly affine in the other parameters."""
    formula: Callable[..., Any] | None = None
    """The residuals from one value of each parameter, in plain NumPy, for exact derivatives."""


class Derivatives(NamedTuple):
    """The log-likelihoods (B,), their gradients (B, m), and minus their Hessians (B, m, m)."""

    log_likelihood: Array
    gradient: Array
    information: Array


@runtime_checkable
class HasLeastSquares(Protocol):
    def least_squares(self, y: Array) -> LeastSquares | None:
        """The likelihood of ``y`` as a sum of squares, or None if it is not one."""


@runtime_checkable
class IsConcave(Protocol):
    def concave_derivatives(self, samples: Array, nodes: Array) -> Derivatives:
        """For sample b at node b, of a log-likelihood that is concave and finite at all real nodes.

        Such a model needs no search and no box, and has no limit on its number of parameters.
        """


@runtime_checkable
class PredictsQuantiles(Protocol):
    def predict_quantiles(self, y: Array, nodes: Array, at: Any, shares: Array) -> Array | None:
        """(..., M, k): quantiles of the new observations of `predict`, or None to use its moments.

        ``shares`` are probabilities that broadcast to that shape.
        """


@runtime_checkable
class SuggestsRanges(Protocol):
    def suggested_ranges(self, y: Array) -> Mapping[str, Sequence[Any]]:
        """Ranges, as `Box` takes them, that are too wide to matter, for what a box may omit."""


@runtime_checkable
class StacksSamples(Protocol):
    def simulate_stack(self, y: Array, node: Array, count: int, rng: np.random.Generator) -> Array:
        """``count`` samples like ``y``, drawn at one node (m,)."""

    def stacked_log_likelihood(self, samples: Array, nodes: Array) -> Array:
        """(B, K): of each sample at its own ``nodes`` (B, K, m), or at shared ones (1, K, m)."""
