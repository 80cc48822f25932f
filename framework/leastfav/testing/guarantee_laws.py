"""Can an estimator's guarantee be beaten? There is one law for each kind of guarantee."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from leastfav.checks import Array
from leastfav.core.constraints import Constraint
from leastfav.core.evaluation import Evaluation
from leastfav.core.sets import Box
from leastfav.results.estimate import Estimate
from leastfav.testing import statistics
from leastfav.testing.adversary import beating_prior
from leastfav.testing.exam import agree, for_all_cases
from leastfav.testing.outcomes import Skip, Violation
from leastfav.testing.scenarios import Scenario
from leastfav.toolkit.search.survey import maximize_likelihood

if TYPE_CHECKING:
    from leastfav.testing.estimator_exam import EstimatorExam


@for_all_cases
def conditional_error_holds(exam: "EstimatorExam", y: Array) -> None:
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


def _losses(exam: "EstimatorExam", evaluation: Evaluation, result: Estimate) -> Array:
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


def _scope(exam: "EstimatorExam", y: Array) -> tuple[Evaluation, list[Constraint]]:
    """Nodes of the set, and the constraints on a prior over them."""
    experiment = exam.experiment

    def on(nodes: Array) -> tuple[Evaluation, list[Constraint]]:
        evaluation = Evaluation(experiment.model, y, nodes)
        return evaluation, [index.constraint_on(evaluation) for index in exam.indices]

    if not isinstance(experiment.uncertainty, Box):
        return on(experiment.uncertainty.nodes[:, experiment.order])
    fit = maximize_likelihood(experiment.model, y, experiment.uncertainty).evaluation
    best, rng = fit.nodes[fit.best_node()], exam.rng("scope")
    outer = experiment.outer_nodes(400, rng)
    inner = best + (outer - best) * rng.random((len(outer), 1)) ** 2
    evaluation, constraints = on(np.vstack([best, outer, inner]))
    # A level that moves with the nodes would be another here than the one that the estimator used.
    _, fewer = on(evaluation.nodes[:2])
    halves = (np.arange(len(evaluation.nodes)) < 2) / 2
    for one, other in zip(constraints, fewer, strict=True):
        if not agree(one.excess(halves), other.excess(halves[:2]), 1e-7):
            raise Skip("the level of an index depends on the nodes; examine it on a grid")
    return evaluation, constraints


def confidence_holds(exam: "EstimatorExam") -> None:
    """Whenever the truth is within the scope, the error at the truth is within the bound."""
    typical, rng = exam.typical, exam.rng("confidence")
    _claimed(typical, "conditional_error")
    if (confidence := typical.guarantee.confidence) is None:
        raise Skip("the guarantee claims no confidence")
    _refuse_asymptotic(typical)
    experiment = exam.experiment
    for node in experiment.nodes(2, rng):
        missed = []
        for y in (experiment.draw(node, rng) for _ in range(exam.count(200))):
            with contextlib.suppress(Skip):  # a refusal promises nothing, so it misses nothing
                missed.append(False)
                result = exam.estimate(y.copy())
                loss = _losses(exam, Evaluation(experiment.model, y, node[None]), result)[0]
                missed[-1] = loss > _tolerant(result, _claimed(result, "conditional_error"))
        if statistics.is_more_frequent(missed, 1 - confidence):
            raise Violation(
                f"The error at the truth is within the bound in {1 - np.mean(missed):.1%} of "
                f"{len(missed)} samples, but the guarantee claims {confidence:.1%}.",
                truth=experiment.named(node),
            )


def _refuse_asymptotic(result: Estimate) -> None:
    if result.guarantee.basis == "asymptotic":
        raise Skip("the guarantee is asymptotic")


def mean_square_error_holds(exam: "EstimatorExam") -> None:
    _attack(exam, "mean_square_error", lambda value, truth, y: np.sum((value - truth) ** 2)[None])


def error_per_step_holds(exam: "EstimatorExam") -> None:
    def per_step(value: Array, truth: Array, y: Array) -> Array:
        return np.asarray(((value - truth) ** 2).reshape(len(truth), -1).sum(axis=1))

    _attack(exam, "error_per_step", per_step)


def fall_in_risk_holds(exam: "EstimatorExam") -> None:
    """Both estimates come from the same sample, so that most of the noise cancels."""
    baseline = exam.baseline or getattr(exam.subject, "unshrunk", np.asarray)

    def fall(value: Array, truth: Array, y: Array) -> Array:
        return np.asarray(np.sum((_like(baseline(y), truth) - truth) ** 2 - (value - truth) ** 2))

    _attack(exam, "fall_in_risk", lambda *given: fall(*given)[None])


def _attack(exam: "EstimatorExam", kind: str, measure: Callable[..., Array]) -> None:
    """Find the scenario and the step that look worst, and then test them on fresh samples."""
    _claimed(exam.typical, kind)
    _refuse_asymptotic(exam.typical)
    rng, sign, scenarios = exam.rng(kind), -1 if kind == "fall_in_risk" else 1, exam.situations

    def trials(scenario: Scenario, size: int) -> Iterator[Array]:
        """For each sample, the bound and then what it bounds."""
        for truth, y in (scenario(rng) for _ in range(size)):
            with contextlib.suppress(Skip):
                result, truth = exam.estimate(np.array(y, dtype=float)), np.atleast_1d(truth)
                yield np.append(
                    _claimed(result, kind), measure(_like(result.value, truth), truth, y)
                )

    suspects = []
    for name, scenario in scenarios.items():
        if pilot := list(trials(scenario, exam.count(max(100, 3000 // len(scenarios))))):
            means = np.mean(pilot, axis=0)
            excess = sign * (means[1:] - means[0])
            suspects.append((float(excess.max()), name, int(excess.argmax())))
    if not suspects:
        raise Skip("the estimator refused every sample")
    for _, name, step in sorted(suspects)[-2:]:
        rows: list[Array] = []
        for _ in range(statistics.ROUNDS):
            rows += [row[[0, 1 + step]] for row in trials(scenarios[name], exam.count(4000))]
            if not rows:
                break
            bounds, measured = np.transpose(rows)
            excess, error = sign * (measured - bounds), measured.std() / len(rows) ** 0.5
            floor = -bounds.max() if sign > 0 else None
            if statistics.mean_exceeds(excess, 1e-6 * bounds.max() + 1e-24, floor):
                raise Violation(
                    f"The guarantee is {bounds.mean():.5g}, but over {len(rows)} samples the "
                    f"{kind.replace('_', ' ')} is {measured.mean():.5g} ± {error:.2g}.",
                    scenario=name,
                    **({"step": step} if kind == "error_per_step" else {}),
                )
            if excess.mean() <= 2 * error:
                break


LAWS = (
    conditional_error_holds,
    confidence_holds,
    mean_square_error_holds,
    error_per_step_holds,
    fall_in_risk_holds,
)
