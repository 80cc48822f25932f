"""Solve on the nodes that the user gave."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity import resolution
from leastfav_conformity.box.exchange import Exchange
from leastfav_conformity.guarantees import guarantee
from leastfav_conformity.problem import NodeProblem, Settings, TargetTable, constraints_of
from leastfav_conformity.refutation import require_plausible
from leastfav_conformity.results import ConformityEstimate
from leastfav_conformity.solver.region import supported


def solve(
    evaluation: lf.Evaluation,
    nodes: lf.FiniteSet,
    variants: Sequence[Sequence[lf.ConformityIndex]],
    settings: Settings,
    survey: Callable[[], toolkit.Survey],
) -> list[ConformityEstimate]:
    """One result for each list of indices. ``survey`` searches the set that a grid stands for."""
    evaluation.remember("search", lambda: survey)  # for the calibration of a level
    constraint_lists = [constraints_of(indices, evaluation) for indices in variants]
    reaches = [reach(constraints, evaluation) for constraints in constraint_lists]
    table = TargetTable(settings.target, evaluation, np.logical_or.reduce(reaches))
    results = []
    for indices, constraints in zip(variants, constraint_lists, strict=True):
        problem, between = NodeProblem(table, constraints, settings, _advice(nodes)), None
        center = problem.saddle.value
        found: dict[str, Any] = {}
        tests = [c for c in constraints if c.confidence is not None]
        if tests and isinstance(nodes, lf.Grid):
            require_plausible(survey())
            passing = resolution.passing(constraints, len(nodes))
            resolution.require_resolved(nodes, passing)
            if len(tests) == len(constraints) and all(isinstance(c, lf.Support) for c in tests):
                # The nodes alone say nothing of what lies between them.
                whole = Exchange(survey(), indices, settings)
                best = whole.candidates.points[whole.regions.members()[0][0]]
                resolution.require_met(nodes, whole.regions.cube, evaluation.nodes[passing], best)
                between, tolerance = whole.certified(center)
                problem = attrs.evolve(problem, node=whole.chosen.get("node"))
                between = max(between, problem.risk)
                found = {
                    "search": whole.regions.record(tolerance),
                    "regions": whole.regions.records(),
                    "is_center": problem.node is None,
                }
        elif tests:
            require_plausible(evaluation)
        proved = getattr(found.get("search"), "proved", False)
        promise = guarantee(problem.risk, constraints, nodes, between, proved=proved)
        edges = _edges(evaluation, evaluation.nodes[problem.saddle.prior.atoms])
        result = problem.result(nodes.parameters, promise, edges)
        results.append(problem.verified(attrs.evolve(result, risk_between_nodes=between, **found)))
    return results


def reach(constraints: Sequence[lf.Constraint], evaluation: lf.Evaluation) -> Mask:
    """The nodes at which the target is needed. It is undefined where the sample is impossible."""
    return supported(constraints, len(evaluation.nodes)) & (evaluation.log_likelihood > -np.inf)


def _advice(nodes: lf.FiniteSet) -> str:
    if isinstance(nodes, lf.Grid):
        return "Check the model, widen the box, or pass a finer grid or the box itself."
    return "Check the model, or add nodes."


def _edges(evaluation: lf.Evaluation, atoms: Array) -> dict[str, Mask]:
    """Which ``atoms`` lie on each end of each parameter's range."""
    edges: dict[str, Mask] = {}
    for name, column, own in zip(
        evaluation.model.parameters, evaluation.nodes.T, atoms.T, strict=True
    ):
        if (low := column.min()) < (high := column.max()):
            edges |= {f"{name} = {end:.7g}": own == end for end in (low, high)}
    return edges
