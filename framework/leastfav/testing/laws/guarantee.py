"""Can an estimator's guarantee be beaten? There is one law for each kind of guarantee."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.core.constraints import Constraint
from leastfav.core.evaluation import Evaluation
from leastfav.inputs.errors import ContradictionError, ConvergenceError, InputError
from leastfav.results.estimate import Estimate
from leastfav.results.scoring import Score
from leastfav.studies.refutation import Tally
from leastfav.studies.table import Average
from leastfav.testing.exam import Law, agree, for_all_cases
from leastfav.testing.laws import statistics
from leastfav.testing.laws.adversary import beating_prior
from leastfav.testing.outcomes import Skip, Violation
from leastfav.testing.scenarios import Scenario
from leastfav.toolkit.search.maximum import maximize_likelihood


@for_all_cases
def conditional_error_holds(exam: Any, y: Array) -> None:
    """No conforming prior gives the estimate a larger mean square error, given the sample."""
    result = exam.estimate(y.copy())
    bound = _tolerant(result, _claimed(result, "conditional_error"))
    evaluation, constraints = _scope(exam, y)
    logs, losses = evaluation.log_likelihood, np.zeros(len(evaluation.nodes))
    if (possible := logs > -np.inf).any():
        losses[possible] = _losses(exam, evaluation.at(evaluation.nodes[possible]), result)
    if beaten := beating_prior(losses, logs, constraints, bound):
        prior, risk = beaten
        raise Violation(
            f"The bound is {result.guarantee.bound:.7g}, but this conforming prior gives the "
            f"estimate a mean square error of {risk:.7g}, given y."
            + ("" if constraints else " If the scope is narrower, pass its indices as conformity."),
            estimate=result.value,
            nodes=evaluation.nodes[prior > 0],
            prior=prior[prior > 0],
        )


def _claimed(result: Estimate, kind: str) -> float:
    guarantee = result.guarantee
    if guarantee.kind != kind or guarantee.bound is None:
        raise Skip(f"the guarantee is of the kind {guarantee.kind}")
    return guarantee.bound


def _tolerant(result: Estimate, bound: float) -> float:
    """``bound``, with room for rounding, and for the resolution of a search."""
    relative = 1e-3 if result.guarantee.basis == "search" else 1e-7
    return float((np.sqrt(bound * (1 + relative)) + 1e-13 * np.linalg.norm(result.value)) ** 2)


def _losses(exam: Any, evaluation: Evaluation, result: Estimate) -> Array:
    """The mean square error of the estimate if each node were the truth."""
    target, count = exam.estimand, len(evaluation.nodes)
    moments, weights = target.moments(evaluation), target.weights(evaluation)
    errors = moments.mean.reshape(count, -1) - _like(result.value, moments.mean[0]).ravel()
    squares = errors**2 + moments.variance.reshape(count, -1)
    return np.asarray(squares.sum(axis=1) if weights is None else squares @ weights**2)


def _like(value: Array, truth: Array) -> Array:
    if np.size(value) != np.size(truth):
        raise Violation(
            f"The estimate has the shape {np.shape(value)}, but what it estimates has "
            f"{np.shape(truth)}. Tell the exam what is estimated, through target or scenarios."
        )
    return np.reshape(value, np.shape(truth))


def _scope(exam: Any, y: Array) -> tuple[Evaluation, list[Constraint]]:
    """Nodes of the set, and the constraints on a prior over them."""
    experiment = exam.experiment

    def on(nodes: Array) -> tuple[Evaluation, list[Constraint]]:
        evaluation = Evaluation(experiment.model, y, nodes)
        return evaluation, [index.constraint_on(evaluation) for index in exam.indices]

    if experiment.listed_nodes is not None:
        return on(experiment.listed_nodes)
    fit = maximize_likelihood(experiment.model, y, experiment.uncertainty)
    best, rng = fit.nodes[fit.best_node()], exam.rng("scope")
    outer = experiment.outer_nodes(400, rng)
    inner = best + (outer - best) * rng.random((len(outer), 1)) ** 2
    evaluation, constraints = on(np.vstack([best, outer, inner[experiment.contains(inner)]]))
    # A level that moves with the nodes would be another here than the one that the estimator used.
    _, fewer = on(evaluation.nodes[:2])
    halves = (np.arange(len(evaluation.nodes)) < 2) / 2
    for one, other in zip(constraints, fewer, strict=True):
        if not agree(one.excess(halves), other.excess(halves[:2]), 1e-7):
            raise Skip("the level of an index depends on the nodes; examine it on a grid")
    return evaluation, constraints


def confidence_holds(exam: Any) -> None:
    """Whenever the truth is within the scope, the error at the truth is within the bound."""
    _claimed(exam.typical, "conditional_error")
    if exam.typical.guarantee.confidence is None:
        raise Skip("the guarantee claims no confidence")
    _attack(exam, exam.subject.estimate)


def _law_of(kind: str) -> Law:
    def holds(exam: Any) -> None:
        _claimed(exam.typical, kind)
        _attack(exam, exam.subject.estimate)

    holds.__name__ = f"{kind}_holds"
    return holds


def own_guarantee_holds(exam: Any) -> None:
    """A kind that a plugin brings, by its own score."""
    if (guarantee := exam.typical.guarantee).is_void or guarantee.kind in _KERNEL_KINDS:
        raise Skip(f"the guarantee is of the kind {guarantee.kind}")
    _attack(exam, exam.subject.estimate)


def bands_hold(exam: Any) -> None:
    if not callable(band := getattr(exam.subject, "band", None)):
        raise Skip("the estimator has no band")
    try:
        _attack(exam, band)
    except InputError as error:  # a band may need a finer grid than the estimate does
        raise Skip(f"band declined: {error}") from error


def _attack(exam: Any, method: Callable[[Any], Estimate]) -> None:
    """Find the scenario and the entry that look worst, and then test them on fresh samples."""
    rng, scenarios = exam.rng("attack"), exam.situations

    def scores(scenario: Scenario, size: int) -> Iterator[Score]:
        for truth, y in (scenario(rng) for _ in range(size)):
            with contextlib.suppress(ContradictionError, ConvergenceError):  # it promised nothing
                result = method(np.array(y))
                if not (guarantee := result.guarantee).is_void:
                    score = guarantee.score(exam.trial(result, scenario, truth, y))
                    if score.is_share and guarantee.basis != "certified":
                        misses = statistics.APPROXIMATE * (1 - np.asarray(score.at_least))
                        score = score._replace(at_least=1 - misses)
                    yield score

    first = next((score for s in scenarios.values() for score in scores(s, 5)), None)
    if first is None:
        raise Skip("the estimator refused every sample")
    # A share is bounded, and so needs far fewer samples than a squared error does.
    size = 200 if first.is_share else 4000
    suspects = []
    for name, scenario in scenarios.items():
        if found := list(scores(scenario, exam.count(max(size // 40, size // len(scenarios))))):
            entry = (pilot := Tally.of(found)).worst_entry()
            suspects.append((float(pilot.at(entry).excess.mean()), name, entry))
    for _, name, entry in sorted(suspects)[-2:]:
        found = []
        for _ in range(statistics.ROUNDS):
            found += scores(scenarios[name], exam.count(size))
            if not found:
                break
            tally = Tally.of(found).at(entry)
            if tally.refutes():
                side = "at most" if tally.sign > 0 else "at least"
                raise Violation(
                    f"What is guaranteed to average {side} {np.nanmean(tally.limits):.5g} averages "
                    f"{Average.of(tally.measured)} over {len(found)} samples.",
                    scenario=name,
                    **({"entry": entry} if np.size(first.measured) > 1 else {}),
                )
            if tally.excess.mean() <= 2 * tally.excess.std() / len(found) ** 0.5:
                break


_KERNEL_KINDS = (
    "conditional_error",
    "mean_square_error",
    "error_per_step",
    "fall_in_risk",
    "coverage",
)

LAWS = (
    conditional_error_holds,
    confidence_holds,
    *map(_law_of, _KERNEL_KINDS[1:]),
    own_guarantee_holds,
    bands_hold,
)
