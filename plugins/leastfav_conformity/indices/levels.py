"""What the bundled indices share: their arguments, and one way to reach the model."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import attrs

import leastfav as lf
from leastfav import Array, checks, toolkit

DEFAULT_CONFIDENCE = 0.95

number = partial(checks.checked, checks.as_number, optional=True)
"""The settings of a field that is a number within the given bounds, or None."""
RATIO, CONFIDENCE = number(at_least=0, at_most=1), number(above=0, below=1)


class BundledIndex(lf.ConformityIndex):
    """An index that shares the model's answers through an `Evaluation`."""

    __slots__ = ()

    levels: ClassVar[tuple[str, ...]] = ()
    """The arguments that each set the level, of which exactly one is given."""

    def constraint(self, model: Any, y: Array, nodes: Array) -> lf.Constraint:
        return self.constraint_on(self._evaluate(model, y, nodes))

    def value(self, model: Any, y: Array, nodes: Array, prior: Any) -> float:
        evaluation, weights = self._evaluate(model, y, nodes), checks.as_weights(prior, "prior")
        if len(weights) != len(evaluation.nodes):
            raise lf.InputError(
                f"prior has {len(weights)} weights, but there are {len(evaluation.nodes)} nodes."
            )
        return self.value_on(evaluation, weights)

    @abstractmethod
    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint: ...

    @abstractmethod
    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        """`value`, for a checked prior."""

    def at_confidence(self, confidence: float) -> lf.ConformityIndex | None:
        test: Any = super().at_confidence(confidence)
        pointwise: lf.ConformityIndex | None = test and attrs.evolve(test, pointwise=True)
        return pointwise

    def _evaluate(self, model: Any, y: Array, nodes: Array) -> lf.Evaluation:
        self.check(model)
        return lf.Evaluation(model, y, nodes)

    def _settle_level(self) -> None:
        """Refuse two levels. With none, take the default confidence where there is one."""
        given = [name for name in self.levels if getattr(self, name) is not None]
        if not given and "confidence" in self.levels:
            object.__setattr__(self, "confidence", DEFAULT_CONFIDENCE)
        elif len(given) != 1:
            raise lf.InputError(
                f"{type(self).__name__} takes exactly one of {', '.join(self.levels)}, "
                f"but it was given {' and '.join(given) or 'none'}."
            )
        pointwise = getattr(self, "pointwise", False)
        if pointwise is None:
            object.__setattr__(self, "pointwise", getattr(self, "confidence", None) is not None)
        else:
            checks.as_flag(pointwise, "pointwise")

    def __repr__(self) -> str:
        fields = attrs.fields(type(self))  # type: ignore[arg-type]
        values = ((field, getattr(self, field.name)) for field in fields)
        shown = (f"{f.name}={v!r}" for f, v in values if v is not f.default)
        return f"{type(self).__name__}({', '.join(shown)})"


def with_level(
    indices: Sequence[lf.ConformityIndex], name: str, level: float
) -> list[lf.ConformityIndex]:
    """``indices``, with ``name`` changed in those that use it, or else in those that offer it."""
    settings = [attrs.fields_dict(kind) if attrs.has(kind) else {} for kind in map(type, indices)]
    offering = [index for index, known in zip(indices, settings, strict=True) if name in known]
    if not offering:
        raise toolkit.unknown_name("setting of these indices:", name, chain(*settings))
    varied = [index for index in offering if getattr(index, name) is not None] or offering

    def changed(index: Any) -> lf.ConformityIndex:
        changes: dict[str, Any] = {}
        if name in getattr(index, "levels", ()) and getattr(index, name) is None:
            # Another kind of level replaces the old one, and the options that went with it.
            optional = (f.name for f in attrs.fields(type(index)) if f.default is None)
            changes = dict.fromkeys(optional)
        evolved: lf.ConformityIndex = attrs.evolve(index, **changes | {name: level})
        return evolved

    return [changed(index) if index in varied else index for index in indices]


def between(worst: float, best: float, ratio: float) -> float:
    """The level that lies ``ratio`` of the way from ``worst`` to ``best``, exact at both ends."""
    level = (1 - ratio) * worst + ratio * best
    return min(max(level, min(worst, best)), max(worst, best))


def percent(probability: float) -> str:
    return f"{100 * probability:.10g}%"
