"""The linear state-space system that a model hands to a filter from another plugin."""

from typing import Any, Protocol, runtime_checkable

import attrs

from leastfav.checks import Array


@attrs.frozen(eq=False, kw_only=True)
class LinearSystem:
    """Checked numerical matrices of

        y[t] = observation[t] x[t] + observation_offset[t] + noise,      t = 0, 1, ...
        x[t + 1] = transition[t] x[t] + state_offset[t] + process noise.

    Each part but the initial ones has time as its first axis, of length 1 if it is constant.
    x[0] has covariance ``initial_cov`` + κ ``diffuse_cov``, with κ → ∞.
    """

    transition: Array  # (1 or T, n, n)
    process_cov: Array  # (1 or T, n, n)
    state_offset: Array  # (1 or T, n)
    observation: Array  # (1 or T, k, n)
    noise_cov: Array  # (1 or T, k, k)
    observation_offset: Array  # (1 or T, k)
    initial_mean: Array  # (n,)
    initial_cov: Array  # (n, n)
    diffuse_cov: Array  # (n, n), zero for a known or stationary start


@runtime_checkable
class HasLinearSystem(Protocol):
    def linear_system(self, node: Any = None) -> LinearSystem:
        """The system at one node (m,), which a model without parameters does not need."""
