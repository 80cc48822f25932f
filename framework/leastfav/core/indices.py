"""The conformity index interface."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import is_dataclass, replace
from typing import Any, ClassVar

import attrs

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
    is_likelihood_ratio: ClassVar[bool] = False
    """True if its ``confidence`` is that of the likelihood-ratio test. An interval then comes from
    the calibrated profile of that test, which is narrower than the range of the joint region."""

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

    def fixed_on(self, evaluation: Evaluation) -> "ConformityIndex":
        """This index, with any level that depends on the whole set worked out once.

        The search of a continuous set calls it first, and then asks the result about new nodes.
        `Support.above` and `Evidence` need no such method.
        """
        return self

    def at_confidence(self, confidence: float) -> "ConformityIndex | None":
        """The same test at another level, for bands and intervals; None if it is no test.

        By default it is a copy in which the attribute ``confidence`` is changed.
        """
        index: Any = self
        if getattr(index, "confidence", None) is None:
            return None
        if attrs.has(type(self)) or is_dataclass(self):
            index = (replace if is_dataclass(self) else attrs.evolve)(index, confidence=confidence)
        else:
            (index := copy(index)).confidence = confidence
        changed: ConformityIndex = index
        return changed

    def landmarks(self, model: Any) -> Array | None:
        """Points (k, m), in the model's order, that the search of a set must take as nodes."""
        return None

    def value(self, model: Any, y: Array, nodes: Array, prior: Any) -> float:
        """The index of ``prior``: a number that one threshold splits into conforming and not.

        By default it is the excess over the constraint, so that zero is the threshold.
        """
        return self.constraint(model, y, nodes).excess(checks.as_weights(prior, "prior"))
