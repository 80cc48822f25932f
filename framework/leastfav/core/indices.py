"""The conformity index interface."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.constraints import Constraint
from leastfav.core.evaluation import Evaluation
from leastfav.registry.requirements import require


class ConformityIndex(ABC):
    """How well a prior over the nodes fits the observed sample. Only `constraint` is required."""

    __slots__ = ()
    component_kind = "index"

    needs: ClassVar[tuple[type, ...]] = ()
    """Abilities of which the model must have at least one."""

    @abstractmethod
    def constraint(self, model: Any, y: Array, nodes: Array) -> Constraint:
        """The priors that conform, as `Support`, `Rows` or `Convex`.

        ``nodes`` is (M, m), in the order of the model's parameters.
        """

    def check(self, model: Any) -> None:
        """Refuse a model that this index cannot judge. Estimators call it when they are built."""
        if self.needs:
            require(model, *self.needs, by=type(self).__name__)

    def constraint_on(self, evaluation: Evaluation) -> Constraint:
        """What estimators call. Override it to share the model's answers with other indices."""
        return self.constraint(evaluation.model, evaluation.y, evaluation.nodes)

    def landmarks(self, model: Any) -> Array | None:
        """Points (k, m), in the model's order, that the search of a Box must take as nodes."""
        return None

    def value(self, model: Any, y: Array, nodes: Array, prior: Any) -> float:
        """The index of ``prior``: a number that one threshold splits into conforming and not.

        By default it is the excess over the constraint, so that zero is the threshold.
        """
        return self.constraint(model, y, nodes).excess(checks.as_weights(prior, "prior"))
