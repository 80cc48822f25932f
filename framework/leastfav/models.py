"""Models: how observations are produced."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from leastfav.checks import Array, Labels, as_array, keeping_labels
from leastfav.errors import InputError


class Model(ABC):  # noqa: B024 - what a model can do is told by its abilities
    """How observations are produced. Optional methods are listed in `leastfav.abilities`."""

    __slots__ = ()


class ParametricModel(Model):
    """A model known up to a few real parameters, with a batched log-likelihood.

    Give ``parameters``, a tuple of names, as a class attribute, a field or a property.
    """

    __slots__ = ()

    keeps_nodes_apart: ClassVar[bool] = False
    """True saves the extra call which checks that no node's likelihood depends on the others."""

    if TYPE_CHECKING:

        @property
        def parameters(self) -> tuple[str, ...]: ...

    @abstractmethod
    def log_likelihood(self, y: Any, nodes: Array) -> Array:
        """The log density of the sample ``y`` at each row of ``nodes``: (M, m) to (M,).

        The columns of ``nodes`` follow ``parameters``. Keep every normalising term that depends
        on them, and return -inf where the sample is impossible. Estimators pass a single column
        of observations as a vector, and NaN for a missing one.
        """

    def check_sample(self, y: Any, nodes: Array) -> None:
        """Refuse a sample, as the user gave it, by which ``nodes`` cannot be fairly compared."""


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
