"""The sentence that says what a result promises."""

from collections.abc import Sequence
from typing import Literal

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity.indices.levels import percent


def combined_confidence(constraints: Sequence[lf.Constraint]) -> float | None:
    """The chance that the truth passes every test that has a confidence level, by Bonferroni."""
    levels = [c.confidence for c in constraints if c.confidence is not None]
    return max(0.0, round(1 - sum(1 - level for level in levels), 15)) if levels else None


def basis(
    constraints: Sequence[lf.Constraint], where: lf.UncertaintySet
) -> Literal["certified", "search", "asymptotic"]:
    """The weakest thing on which the claim rests."""
    if isinstance(where, lf.Box):
        return "search"
    return "certified" if all(constraint.exact for constraint in constraints) else "asymptotic"


def guarantee(
    risk: float,
    constraints: Sequence[lf.Constraint],
    where: lf.Box | lf.FiniteSet,
    risk_between_nodes: float | None = None,
) -> lf.Guarantee:
    if isinstance(where, lf.Box):
        scope = "for every prior on the box"
    else:
        scope = f"for every prior on the {len(where):,} given nodes"
    if constraints:
        scope += f" that meets {' and '.join(str(c.description) for c in constraints)}"
    assumptions = ["the model holds"]
    confidence = combined_confidence(constraints)
    if confidence is not None:
        level = "at least" if all(constraint.exact for constraint in constraints) else "about"
        tests = sum(constraint.confidence is not None for constraint in constraints)
        passes = "passes that test" if tests == 1 else "passes all these tests"
        scope += f"; the true value {passes} in {level} {percent(confidence)} of samples"
        if tests < len(constraints):
            confidence = None
            scope += ", but may fail the other constraints"
        assumptions.append(
            f"the true value is {'in the box' if isinstance(where, lf.Box) else 'a node'}"
        )
    if risk_between_nodes is not None:
        assumptions[-1] += (
            f" (between nodes, allow {toolkit.format_bound(risk_between_nodes, upper=True)})"
        )
    return lf.Guarantee(
        kind="conditional_error",
        bound=risk,
        scope=scope,
        assumptions=tuple(assumptions),
        basis=basis(constraints, where),
        confidence=confidence,
    )


def band_guarantee(
    level: float, tests: Sequence[lf.Constraint], where: lf.Box | lf.FiniteSet
) -> lf.Guarantee:
    approximate = "" if all(test.exact for test in tests) else " (at an approximate level)"
    members = "in the box" if isinstance(where, lf.Box | lf.Grid) else "a node"
    return lf.Guarantee(
        kind="coverage",
        bound=level,
        scope="as it spans every parameter value that passes "
        + " and ".join(str(test.description) for test in tests)
        + approximate,
        assumptions=("the model holds", f"the true value is {members}"),
        basis=basis(tests, where),
        confidence=level,
    )
