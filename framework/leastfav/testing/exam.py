"""An exam is a component and its laws. Here are the machinery and the laws that all kinds share."""

import contextlib
import copy
import functools
import pickle
import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeAlias

import attrs
import hypothesis
import numpy as np
from hypothesis.strategies import SearchStrategy

from leastfav import checks
from leastfav.inputs.errors import unknown_name
from leastfav.inputs.extras import import_extra
from leastfav.testing.outcomes import ExamReport, Outcome, Skip, Violation, show

Case: TypeAlias = dict[str, Any]
Law: TypeAlias = Callable[[Any], None]


@attrs.frozen(eq=False, slots=False)
class Exam(ABC):
    """A component, with what is needed to test it.

    Args:
        name: What reports call it; by default its class.
        seed: The same seed gives the same cases.
        effort: Multiplies the number of cases and of simulated samples. Less effort misses more
            faults, and raises no more false alarms.
        waive: Laws to report as skipped, each with its reason.
    """

    laws: ClassVar[tuple[Law, ...]]
    """The first is that answers are well formed, on which the others rely."""

    subject: Any
    name: str = attrs.field(kw_only=True)
    seed: int = attrs.field(default=0, kw_only=True, **checks.checked(checks.as_count, at_least=0))
    effort: float = attrs.field(
        default=1.0, kw_only=True, **checks.checked(checks.as_number, above=0)
    )
    waive: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)

    @name.default
    def _class_name(self) -> str:
        return type(self.subject).__name__

    @waive.validator
    def _check_waivers(self, _: object, given: Any) -> None:
        checks.instance_of(given, "waive", Mapping, "{'survives_pickling': 'it holds a file'}")
        for name in given:
            self._law(name)

    @abstractmethod
    def cases(self) -> SearchStrategy[Case]:
        """The inputs on which exact laws are tested."""

    @abstractmethod
    def answers(self, subject: Any, **case: Any) -> dict[str, Any]:
        """What ``subject`` says about a case, as numbers, by the name of the method."""

    @property
    def law_names(self) -> list[str]:
        return [law.__name__ for law in self.laws]

    def varied(self, *, seed: int = 0, effort: float = 1.0) -> Self:
        """This exam with ``seed`` added to its own, and its effort multiplied by ``effort``."""
        given = attrs.evolve(self, seed=seed, effort=effort)
        return attrs.evolve(self, seed=self.seed + given.seed, effort=self.effort * given.effort)

    def run(self) -> ExamReport:
        """The outcome of every law. Nothing is raised for a failure."""
        first, *rest = self.law_names
        basic = self.outcome(first)
        if basic.status == "failed":
            others = [Outcome(name, "skipped", f"it relies on {first}") for name in rest]
        else:
            others = [self.outcome(name) for name in rest]
        return ExamReport(self.name, (basic, *others))

    def outcome(self, name: str) -> Outcome:
        """The outcome of one law."""
        law = self._law(name)
        if name in self.waive:
            return Outcome(name, "skipped", f"waived: {self.waive[name]}")
        try:
            with np.errstate(all="ignore"):
                law(self)
        except Skip as skip:
            return Outcome(name, "skipped", str(skip))
        except Exception as error:
            found = _as_violation(error)
            return Outcome(name, "failed", str(found), found.counterexample, found.__cause__)
        return Outcome(name, "passed")

    @functools.cached_property
    def examples(self) -> list[Case]:
        """Generating cases costs more than testing them, so the laws share them."""
        found: list[Case] = []
        self.explore(found.append)
        return found

    def explore(self, fails: Callable[[Case], object]) -> None:
        """Put cases to ``fails``, and after a failure ever smaller ones."""
        settings = hypothesis.settings(
            max_examples=self.count(60),
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            verbosity=hypothesis.Verbosity.quiet,
        )
        # A component that is itself random makes the search flaky, and has failed all the same.
        with contextlib.suppress(hypothesis.errors.NoSuchExample, hypothesis.errors.Flaky):
            hypothesis.find(
                self.cases(),
                lambda case: bool(fails(case)),
                settings=settings,
                random=random.Random(self.seed),
            )

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for one purpose, so that a law gives the same outcome alone as with others."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def count(self, usual: int) -> int:
        """A number of cases or draws, scaled by the effort."""
        return max(5, round(usual * self.effort))

    def _law(self, name: str) -> Law:
        if name not in self.law_names:
            raise unknown_name("law", name, self.law_names)
        return self.laws[self.law_names.index(name)]


def _as_violation(error: Exception) -> Violation:
    if isinstance(error, Violation):
        return error
    violation = Violation(f"It raised {type(error).__name__}: {error}")
    violation.__cause__ = error
    return violation


def for_all_cases(law: Callable[..., None]) -> Law:
    """Test ``law(exam, **case)`` on generated cases, and shrink one that fails.

    The law may `Skip` a case. It counts as skipped if it skips them all.
    """

    @functools.wraps(law)
    def search(exam: Exam) -> None:
        endings: list[Exception | None] = []

        def fails(case: Case) -> bool:
            try:
                law(exam, **copy.deepcopy(case))
                endings.append(None)
            except Skip as skip:
                endings.append(skip)
            except Exception as error:
                violation = _as_violation(error)
                violation.counterexample = case | violation.counterexample
                endings.append(violation)
            return isinstance(endings[-1], Violation)

        if any(map(fails, exam.examples)):
            exam.explore(fails)  # the same cases again, now with shrinking
        if violations := [ending for ending in endings if isinstance(ending, Violation)]:
            raise violations[-1]
        if None not in endings:
            raise Skip(str(endings[0]))

    return search


def agree(one: Any, other: Any, tolerance: float = 1e-9) -> bool:
    """Whether two arrays are equal to within ``tolerance``, relative for numbers above 1."""
    return np.shape(one) == np.shape(other) and np.allclose(
        one, other, rtol=tolerance, atol=tolerance, equal_nan=True
    )


def _require_same(first: Mapping[str, Any], second: Mapping[str, Any], when: str) -> None:
    for method, answer in first.items():
        if not agree(answer, other := second.get(method)):
            raise Violation(f"{method} gave {show(answer)}, but {show(other)} {when}.")


@for_all_cases
def leaves_inputs_unchanged(exam: Exam, **case: Any) -> None:
    before = copy.deepcopy(case)
    exam.answers(exam.subject, **case)
    for name, value in before.items():
        if not np.array_equal(case[name], value, equal_nan=True):
            raise Violation(f"{name} was changed to {show(case[name])}. Work on a copy.")


@for_all_cases
def is_repeatable(exam: Exam, **case: Any) -> None:
    first = copy.deepcopy(exam.answers(exam.subject, **copy.deepcopy(case)))
    when = "the second time. Keep no state, and draw only from the rng that is passed"
    _require_same(first, exam.answers(exam.subject, **case), when)


def pickled(value: Any) -> Any:
    """``value`` as a worker process would receive it."""
    return pickle.loads(import_extra("cloudpickle", "testing").dumps(value))


def survives_pickling(exam: Exam) -> None:
    twin = pickled(exam.subject)

    def same_answers(exam: Exam, **case: Any) -> None:
        first = exam.answers(exam.subject, **copy.deepcopy(case))
        _require_same(first, exam.answers(twin, **case), "after pickling")

    with contextlib.suppress(Skip):  # with nothing to ask, that it pickles is the whole law
        for_all_cases(same_answers)(exam)


SHARED_LAWS = (leaves_inputs_unchanged, is_repeatable, survives_pickling)
