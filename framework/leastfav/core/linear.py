"""Linear models: a matrix, and the state-space system that a model hands to a filter."""

from typing import Any, Protocol, runtime_checkable

import attrs

from leastfav.checks import Array, Labels, as_array, keeping_labels
from leastfav.core.models import Model
from leastfav.inputs.errors import InputError


@keeping_labels
def _as_matrix(value: Any) -> Array:
    matrix = as_array(value, "matrix", ndim=(0, 1, 2))
    if matrix.ndim == 1 and matrix.size > 1:
        raise InputError(
            f"matrix has shape {matrix.shape}, which could be one row or one column. "
            f"Reshape it to (1, {matrix.size}) or ({matrix.size}, 1)."
        )
    return matrix if matrix.ndim == 2 else matrix.reshape(1, 1)


@attrs.frozen(eq=False)
class LinearModel(Model):
    """y = Hx + w, where ``matrix`` is H, of shape (m, n) and any rank."""

    labels: dict[str, Labels] = attrs.field(factory=dict, init=False, repr=False)
    matrix: Array = attrs.field(converter=_as_matrix)  # type: ignore[misc]

    @property
    def observation_dim(self) -> int:
        """m, the length of y."""
        return int(self.matrix.shape[0])

    @property
    def signal_dim(self) -> int:
        """n, the length of x."""
        return int(self.matrix.shape[1])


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
