"""Models: how observations are produced."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, Self

from leastfav.checks import Array, labels_of, require_time_order


class Model(ABC):  # noqa: B024 - what a model can do is told by its abilities
    """How observations are produced. Optional methods are the abilities, such as `HasCdf`."""

    __slots__ = ()
    component_kind = "model"


class ParametricModel(Model):
    """A model known up to a few real parameters, with a batched log-likelihood.

    Give ``parameters``, a tuple of names, as a class attribute, a field or a property.
    """

    __slots__ = ()

    keeps_nodes_apart: ClassVar[bool] = False
    """True saves the extra call which checks that no node's likelihood depends on the others."""
    is_series: ClassVar[bool] = False
    """True says that the rows of y are steps in time, which a prediction continues."""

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

    def bound(self, names: Collection[str]) -> Self:
        """The model for a set with these ``names``, which may ask for optional parameters."""
        return self

    def arrange(self, y: Any) -> Any:
        """The sample as the user gave it, with labelled rows and columns in the model's order."""
        if self.is_series:
            require_time_order(labels_of(y), "y")
        return y

    def check_sample(self, y: Any, nodes: Array) -> None:
        """Refuse a sample, still with its labels, by which ``nodes`` cannot be fairly compared."""
