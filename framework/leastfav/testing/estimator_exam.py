"""The exam for estimators."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.estimators import Estimator
from leastfav.core.indices import ConformityIndex
from leastfav.core.models import ParametricModel
from leastfav.core.targets import Target, as_target
from leastfav.inputs.errors import ContradictionError, InputError
from leastfav.results.estimate import Estimate
from leastfav.results.records import from_json
from leastfav.results.scoring import Trial
from leastfav.studies.designs import Design, as_example, trial_of
from leastfav.testing.exam import SHARED_LAWS, Case, Exam, for_all_cases, pickled
from leastfav.testing.experiment import Experiment
from leastfav.testing.laws import guarantee
from leastfav.testing.outcomes import Skip, Violation, show
from leastfav.testing.scenarios import Scenario
from leastfav.testing.strategies import seeds


@for_all_cases
def estimate_is_well_formed(exam: "EstimatorExam", y: Array) -> None:
    if not isinstance(result := exam.estimate(y), Estimate):
        raise Violation(f"estimate must return an Estimate, not {type(result).__name__}.")
    if not isinstance(result.value, np.ndarray) or not np.isfinite(result.value).all():
        raise Violation(f"value must be an array of finite numbers, not {show(result.value)}.")
    if np.shares_memory(result.value, y):
        raise Violation("value is a view of y, and would change with it. Return a copy.")
    kind, bound = result.guarantee.kind, result.guarantee.bound
    if kind != "none" and (bound is None or not bound >= 0):
        raise Violation(f"A guarantee of the kind {kind} needs a bound of 0 or more, not {bound}.")
    result.summary()


@for_all_cases
def result_can_be_stored(exam: "EstimatorExam", y: Array) -> None:
    result = exam.estimate(y)
    for how, twin in ("JSON", from_json(result.to_json())), ("pickling", pickled(result)):
        if twin != result:
            raise Violation(f"After {how}, the result is {twin!r}, and no longer {result!r}.")


def _as_scenarios(given: Any) -> dict[str, Scenario]:
    if callable(given):
        given = [given]
    if isinstance(given, Sequence):
        given = {f"scenario {place}": scenario for place, scenario in enumerate(given)}
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise InputError(
            "scenarios must be functions that take an rng and return (truth, y): one, a list, "
            f"or a dictionary by name. It is {given!r}."
        )
    return dict(given)


@attrs.frozen(eq=False, slots=False)
class EstimatorExam(Exam):
    """The laws of an estimator. A guarantee states its scope in words, so the exam must be told it.

    Args:
        model, uncertainty, conformity, target: The scope, for a parametric model. Each is by
            default the estimator's attribute of that name.
        scenarios: For any other scope: functions of an rng that return ``(truth, y)``, under each
            of which the guarantee should hold.
        baseline: The function of y on which a fall in risk improves. By default it is the
            estimator's method ``unshrunk``, or else y itself.
        y: A typical sample, which is needed if nothing else can give one.
    """

    laws = (estimate_is_well_formed, *guarantee.LAWS, *SHARED_LAWS, result_can_be_stored)

    model: Any = None
    uncertainty: Any = None
    conformity: Sequence[ConformityIndex] | None = attrs.field(default=None, kw_only=True)
    target: Any = attrs.field(default=None, kw_only=True)
    scenarios: dict[str, Scenario] = attrs.field(default=(), converter=_as_scenarios, kw_only=True)
    baseline: Callable[[Array], Any] | None = attrs.field(default=None, kw_only=True)
    y: Any = attrs.field(default=None, kw_only=True, **checks.checked(as_example, optional=True))

    def __attrs_post_init__(self) -> None:
        checks.instance_of(self.subject, "estimator", Estimator, "an instance of your estimator")
        try:
            self.experiment  # noqa: B018 - refuses a set that does not fit the model
        except Skip:
            if self.y is None and not self.scenarios:
                raise InputError(
                    f"The exam has no samples for {self.name}. Give a parametric model and its "
                    "uncertainty, or scenarios, or at least one sample y."
                ) from None

    @cached_property
    def experiment(self) -> Experiment:
        model, uncertainty = self._setting("model"), self._setting("uncertainty")
        usable = self.uncertainty is not None or hasattr(uncertainty, "parameters")
        if not (isinstance(model, ParametricModel) and usable):
            raise Skip("no scenarios were given, and no parametric model with its uncertainty")
        return Experiment(model, uncertainty, self.y)

    @property
    def indices(self) -> Sequence[ConformityIndex]:
        given = self._setting("conformity") or ()
        return [given] if isinstance(given, ConformityIndex) else given

    @property
    def estimand(self) -> Target:
        return as_target(self._setting("target"), self.experiment.uncertainty.parameters)

    @cached_property
    def situations(self) -> dict[str, Scenario]:
        """The given scenarios, or else simulations at members of the set."""
        if self.scenarios:
            return self.scenarios
        experiment = self.experiment
        truths = map(experiment.named, experiment.outer_nodes(24, self.rng("situations")))
        return {show(truth): experiment.design(truth, self.estimand) for truth in truths}

    def trial(self, result: Estimate, scenario: Scenario, truth: Any, y: Any) -> Trial:
        """``result`` beside the truth that ``scenario`` gave."""
        target = self.estimand if isinstance(scenario, Design) else self.target
        try:
            trial = trial_of(self.subject, result, scenario, truth, y, target)
        except InputError as error:
            raise Violation(f"In this scenario, {error}") from None
        return attrs.evolve(trial, baseline=self.baseline or trial.baseline)

    @cached_property
    def typical(self) -> Estimate:
        """One result, which tells what kind of guarantee the estimator gives."""
        for seed in range(20):
            with contextlib.suppress(Skip):
                return self.estimate(self._sample(seed))
        raise Skip("the estimator refused every sample")

    def estimate(self, y: Array, estimator: Any = None) -> Estimate:
        """A sample that is said to contradict the assumptions is skipped."""
        try:
            result: Estimate = (estimator or self.subject).estimate(y)
        except ContradictionError as error:
            raise Skip(f"the estimator refused every sample: {error}") from error
        return result

    def cases(self) -> st.SearchStrategy[Case]:
        return st.fixed_dictionaries({"y": seeds().map(self._sample)})

    def answers(self, subject: Any, **case: Any) -> dict[str, Any]:
        result = self.estimate(case["y"], subject)
        return {"estimate": result.value, "The guarantee": result.guarantee.bound or 0.0}

    def _sample(self, seed: int) -> Array:
        if self.scenarios and (seed or self.y is None):
            scenario = list(self.scenarios.values())[seed % len(self.scenarios)]
            return np.array(np.multiply(scenario(np.random.default_rng(seed))[1], 1.0))
        with contextlib.suppress(Skip):
            return self.experiment.sample(seed)
        return np.array(self.y)

    def _setting(self, name: str) -> Any:
        given = getattr(self, name)
        return getattr(self.subject, name, None) if given is None else given
