"""What a worker does: draw a sample, run each estimator on it, and score the results."""

import copy
import itertools
from collections import deque
from collections.abc import Mapping
from typing import Any
from uuid import UUID, uuid4

import attrs
import numpy as np

from leastfav import checks
from leastfav.inputs.errors import InputError
from leastfav.results.estimate import Estimate
from leastfav.results.guarantee import Guarantee
from leastfav.studies.designs import Simulator, trial_of
from leastfav.studies.rows import Mishap, Scored
from leastfav.studies.table import generator_of

_NO_GUARANTEE = Guarantee(kind="none", scope="a bare value bounds no error")
_RECEIVED: deque["Trials"] = deque(maxlen=1)


@attrs.frozen(eq=False)
class Trials:
    """A trial is one estimator on one sample. They are numbered by run, design and estimator."""

    estimators: Mapping[str, Any]
    designs: Mapping[str, Simulator]
    runs: int
    seed: int
    token: UUID = attrs.field(factory=uuid4)

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, attrs.astuple(self, recurse=False)

    def __call__(self, numbers: range) -> list[Scored | Mishap]:
        names, designs = list(self.estimators), list(self.designs.values())
        outcomes: list[Scored | Mishap] = []
        for sample, group in itertools.groupby(numbers, lambda number: number // len(names)):
            run, place = divmod(sample, len(designs))
            chosen = [names[number % len(names)] for number in group]
            outcomes += self._on_one_sample(run, designs[place], chosen)
        return outcomes

    def _on_one_sample(
        self, run: int, design: Simulator, names: list[str]
    ) -> list[Scored | Mishap]:
        try:
            drawn = design(generator_of(self.seed, run))
        except Exception as error:
            return [Mishap.of(error, "The design could not draw a sample: ")] * len(names)
        if not (isinstance(drawn, tuple | list) and len(drawn) == 2):
            raise InputError(
                f"design must return the pair (truth, y), but it returned {type(drawn).__name__}."
            )
        return [self._trial(run, name, design, *drawn) for name in names]

    def _trial(self, run: int, name: str, design: Simulator, truth: Any, y: Any) -> Scored | Mishap:
        estimator = self.estimators[name]
        try:
            result = _as_estimate(getattr(estimator, "estimate", estimator)(copy.deepcopy(y)))
        except Exception as error:
            return Mishap.of(error)
        try:
            with np.errstate(over="ignore"):
                trial, guarantee = trial_of(estimator, result, design, truth, y), result.guarantee
                scored = Scored(float(trial.squared_errors().sum()))
                if not guarantee.is_void:
                    score = guarantee.score(trial)
                    shape = self.runs, np.size(score.measured)
                    checks.within_memory(shape, "the errors of every step", "Use fewer runs.")
                    claim = guarantee.kind, guarantee.label, guarantee.bound
                    scored = Scored(scored.error, *claim, score)
        except Exception as error:
            if run == 0:  # a study that is set up wrongly should stop before it has cost anything
                raise InputError(f"The study cannot judge {name!r}: {error}") from error
            return Mishap.of(error)
        return scored


def _receive(*fields: Any) -> Trials:
    """A worker keeps its first copy, with whatever the estimators have solved and remembered."""
    arrived = Trials(*fields)
    kept = next((known for known in list(_RECEIVED) if known.token == arrived.token), arrived)
    _RECEIVED.append(kept)
    return kept


def _as_estimate(answer: Any) -> Estimate:
    """A value that is not finite counts as a failure."""
    if isinstance(answer, Estimate):
        checks.as_array(np.abs(answer.value), "estimate", copy=False)
        return answer
    names = checks.labels_of(answer).index
    if isinstance(answer, Mapping):
        names, answer = tuple(answer), list(answer.values())
    value = checks.as_array(answer, "estimate", copy=False)
    return Estimate(value=value, names=names, guarantee=_NO_GUARANTEE)
