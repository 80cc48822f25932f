"""What is estimated: parameters, a function of them, the hidden state, or a weighted mix."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Labels
from leastfav.core.abilities import HasHiddenState, Moments, Predicts
from leastfav.core.evaluation import Evaluation
from leastfav.core.models import ParametricModel
from leastfav.core.parts import Part
from leastfav.inputs.dates import following
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.registry.requirements import require


def _copied(value: Any) -> Any:
    return copy(value)  # as a converter, its generic type would hide that of the field


class Target(ABC):
    """A quantity whose mean and variance are known once the parameters are."""

    __slots__ = ()
    component_kind = "target"

    @abstractmethod
    def check(self, model: ParametricModel) -> None:
        """Refuse a model that cannot supply this target."""

    @abstractmethod
    def moments(self, evaluation: Evaluation) -> Moments:
        """Its moments at each node, shaped (M, k) or (M, k, n)."""

    def labels(self, evaluation: Evaluation, sample: Labels) -> Sequence[Hashable] | None:
        """Labels of the k entries, given those of the sample."""
        return None

    def weights(self, evaluation: Evaluation) -> Array | None:
        """What multiplies each entry's error before it is squared, if not 1."""
        return None


def _as_part(given: Any) -> Part:
    """Any text is a name here, such as C(g)[T.b], since the model's names are checked later."""
    if isinstance(given, list | tuple):
        given = [_as_part(entry) if isinstance(entry, str) else entry for entry in given]
    return Part("target", (given,), given) if isinstance(given, str) else Part.of(given, "target")


@attrs.frozen(eq=False)
class Quantity(Target):
    """Parameters or functions of them, in the form of a `Part`."""

    part: Part = attrs.field(converter=_as_part)

    def check(self, model: ParametricModel) -> None:
        self.part.check_names(model.parameters)
        if not self.part.bound(model.parameters).parameters:
            raise InputError(f"target must depend on one of the parameters {model.parameters}.")

    def moments(self, evaluation: Evaluation) -> Moments:
        values = self.part.evaluate(evaluation.nodes, evaluation.model.parameters)
        mean = evaluation.checked(values, "target").reshape(len(values), -1)
        return Moments(mean, np.broadcast_to(0.0, mean.shape))

    def labels(self, evaluation: Evaluation, sample: Labels) -> Sequence[Hashable] | None:
        source = self.part.source
        names = tuple(entry.source for entry in source) if isinstance(source, tuple) else (source,)
        return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else None


@attrs.frozen(eq=False)
class State(Target):
    """The hidden state at ``times``: a position such as -1, a slice or a list; by default all.

    Its shape is (times,) for a scalar state and (times, n) otherwise.
    """

    times: Any = attrs.field(default=None, converter=_copied)

    def check(self, model: ParametricModel) -> None:
        require(model, HasHiddenState, by="A hidden-state target")

    def moments(self, evaluation: Evaluation) -> Moments:
        times = self._positions(evaluation)
        moments = evaluation.remember(
            ("state", times.tobytes()),
            lambda: evaluation.model.state_moments(evaluation.y, evaluation.nodes, times),
        )
        return _checked(moments, evaluation, "state_moments")

    def labels(self, evaluation: Evaluation, sample: Labels) -> Sequence[Hashable]:
        index = sample.index or range(len(evaluation.y))
        return tuple(index[time] for time in self._positions(evaluation))

    def _positions(self, evaluation: Evaluation) -> Any:
        positions = np.arange(len(evaluation.y))
        try:
            chosen = positions if self.times is None else np.atleast_1d(positions[self.times])
        except (IndexError, TypeError):
            chosen = positions[:0]
        if chosen.ndim != 1 or not chosen.size:
            raise InputError(
                f"times is {self.times!r}, but it must pick positions among the "
                f"{len(positions)} steps of y, as -1, slice(1, None) or [0, 5] do."
            )
        return chosen


@attrs.frozen(eq=False)
class Prediction(Target):
    """New observations ``at`` new x, or so many steps ahead; ``noisy=False`` leaves noise out."""

    at: Any = attrs.field(converter=_copied)
    noisy: bool = attrs.field(default=True, kw_only=True, **checks.checked(checks.as_flag))

    def check(self, model: ParametricModel) -> None:
        require(model, Predicts, by="A prediction")

    def moments(self, evaluation: Evaluation) -> Moments:
        model = evaluation.model
        moments = model.predict(evaluation.y, evaluation.nodes, self.at, noisy=self.noisy)
        return _checked(moments, evaluation, "predict")

    def labels(self, evaluation: Evaluation, sample: Labels) -> Sequence[Hashable] | None:
        rows = self.at
        if isinstance(rows, Mapping):
            rows = np.atleast_1d(next(iter(rows.values())))
        own = checks.labels_of(rows).index
        listed = rows is self.at and np.ndim(rows) == 1 and own is None
        if getattr(evaluation.model, "is_series", False):
            # A table holds the inputs of the next steps.
            count = len(rows) if np.ndim(rows) else int(rows)
            ahead = [int(step) for step in rows] if listed else range(1, count + 1)
            if later := following(sample.index, ahead):
                return later
        return tuple(np.asarray(rows).tolist()) if listed else own


@attrs.frozen(eq=False, init=False)
class Weighted(Target):
    """Several targets, flattened end to end; each error is multiplied by its weight, then squared.

    The norm (43) of "Minimax Estimation in Regression under Sample Conformity Constraints" is
    ``Weighted((State(slice(1, None)), xi_x), (["a", "b"], xi_gamma))``. Estimates keep their units.
    """

    terms: tuple[tuple[Target, float], ...]

    def __init__(self, *terms: tuple[Any, float]) -> None:
        if not terms or not all(isinstance(t, tuple | list) and len(t) == 2 for t in terms):
            raise InputError(
                "Weighted takes (target, weight) pairs, as in Weighted((State(), 1), ('a', 10))."
            )
        self.__attrs_init__(
            tuple(
                (as_target(target), checks.as_number(weight, "weight", at_least=0))
                for target, weight in terms
            )
        )

    def check(self, model: ParametricModel) -> None:
        for target, _ in self.terms:
            target.check(model)

    def moments(self, evaluation: Evaluation) -> Moments:
        parts = self._parts(evaluation)
        count = len(evaluation.nodes)
        return Moments(
            np.hstack([part.mean.reshape(count, -1) for part in parts]),
            np.hstack([part.variance.reshape(count, -1) for part in parts]),
        )

    def labels(self, evaluation: Evaluation, sample: Labels) -> Sequence[Hashable]:
        labels: list[Hashable] = []
        for (target, _), part in zip(self.terms, self._parts(evaluation), strict=True):
            rows = target.labels(evaluation, sample) or range(part.mean.shape[1])
            labels += (
                itertools.product(rows, range(part.mean.shape[2])) if part.mean.ndim > 2 else rows
            )
        return tuple(labels)

    def weights(self, evaluation: Evaluation) -> Array:
        weights = []
        for (target, weight), part in zip(self.terms, self._parts(evaluation), strict=True):
            inner = target.weights(evaluation)
            weights.append(weight * (np.ones(part.mean[0].size) if inner is None else inner))
        return np.concatenate(weights)

    def _parts(self, evaluation: Evaluation) -> list[Moments]:
        return evaluation.remember(self, lambda: [t.moments(evaluation) for t, _ in self.terms])


def as_target(given: Any, parameters: Sequence[str] = ()) -> Target:
    """Read a ``target=`` argument. None means ``parameters``; "state" means `State`, unless a
    parameter has that name."""
    if isinstance(given, Target):
        return given
    if isinstance(given, str) and given == "state" and given not in parameters:
        return State()
    if isinstance(given, str) and parameters and given not in parameters:
        raise unknown_name("target", given, [*parameters, "state"])
    part = _as_part(list(parameters) if given is None else given).bound(parameters)
    if isinstance(part.source, np.ndarray):
        raise InputError(
            f"target is {given!r}, but it must be a parameter's name, a list of names, "
            "a function of parameters, or a Target such as State()."
        )
    return Quantity(part)


def _checked(moments: Moments, evaluation: Evaluation, method: str) -> Moments:
    source = f"{type(evaluation.model).__name__}.{method}"
    checks.instance_of(moments, f"The result of {source}", Moments, "Moments(mean, variance)")
    mean = evaluation.checked(moments.mean, source)
    variance = evaluation.checked(moments.variance, source, mean.shape[1:])
    if variance.min() < 0:
        raise InputError(f"{source} returned the negative variance {variance.min():g}.")
    shape = (len(mean), -1) if mean.shape[2:] in ((), (1,)) else mean.shape
    return Moments(mean.reshape(shape), variance.reshape(shape), moments.interval)
