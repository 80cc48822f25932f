"""Solve on the nodes that the user gave."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav.toolkit import Mask
from leastfav_conformity import resolution
from leastfav_conformity.guarantees import guarantee
from leastfav_conformity.problem import Accuracy, Problem, TargetTable, constraints_of
from leastfav_conformity.results import ConformityEstimate
from leastfav_conformity.solver.region import supported


def solve(
    model: lf.ParametricModel,
    y: Any,
    nodes: lf.FiniteSet,
    variants: Sequence[Sequence[lf.ConformityIndex]],
    target: lf.Target,
    accuracy: Accuracy,
) -> list[ConformityEstimate]:
    """One result for each list of indices, from one evaluation of the model."""
    evaluation = lf.Evaluation.on(model, y, nodes, by="ConformityMinimax")
    constraint_lists = [constraints_of(indices, evaluation) for indices in variants]
    reaches = [reach(nodes, constraints, evaluation) for constraints in constraint_lists]
    table = TargetTable(target, evaluation, np.logical_or.reduce(reaches))
    results = []
    for constraints, reached in zip(constraint_lists, reaches, strict=True):
        problem = Problem(table, constraints, accuracy, advice(nodes))
        saddle, between = problem.saddle, None
        if _is_tested_grid(nodes, constraints):
            between = float(table.losses(reached.nonzero()[0]).of(saddle.value).max())
        promise = guarantee(saddle.worst.bound, constraints, nodes, between)
        result = problem.result(nodes.parameters, lf.checks.labels_of(y), promise)
        results.append(problem.verified(attrs.evolve(result, risk_between_nodes=between)))
    return results


def reach(
    nodes: lf.FiniteSet, constraints: Sequence[lf.Constraint], evaluation: lf.Evaluation
) -> Mask:
    """The nodes at which the target is needed. Refuses a grid too coarse for its tests."""
    kept = supported(constraints, len(nodes))
    if isinstance(nodes, lf.Grid) and any(c.confidence is not None for c in constraints):
        if (passing := resolution.passing(constraints, len(nodes))).any():
            resolution.require_resolved(nodes, passing)
        if _is_tested_grid(nodes, constraints):
            kept = resolution.with_neighbors(nodes, kept)
    # The hidden state is undefined where the sample is impossible.
    return kept & (evaluation.log_likelihood > -np.inf)


def advice(nodes: lf.FiniteSet) -> str:
    if isinstance(nodes, lf.Grid):
        return "Check the model, widen the box, or pass a finer grid or the box itself."
    return "Check the model, or add nodes."


def _is_tested_grid(nodes: lf.FiniteSet, constraints: Sequence[lf.Constraint]) -> bool:
    tests = [isinstance(c, lf.Support) and c.confidence is not None for c in constraints]
    return isinstance(nodes, lf.Grid) and bool(tests) and all(tests)
