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
    constraints: Sequence[lf.Constraint], where: lf.UncertaintySet, *, proved: bool = False
) -> Literal["certified", "search", "asymptotic"]:
    """The weakest thing on which the claim rests."""
    if not (proved or isinstance(where, lf.FiniteSet)):
        return "search"
    return "certified" if all(constraint.exact for constraint in constraints) else "asymptotic"


def name_of(where: lf.UncertaintySet) -> str:
    """What a sentence calls a continuous set."""
    return "the box" if toolkit.bounds_of(where) is where else "the set"


def guarantee(
    risk: float,
    constraints: Sequence[lf.Constraint],
    where: lf.UncertaintySet,
    risk_between_nodes: float | None = None,
    *,
    proved: bool = False,
) -> lf.Guarantee:
    if isinstance(where, lf.FiniteSet):
        scope, place = f"for every prior on the {len(where):,} given nodes", "a node"
    else:
        scope, place = f"for every prior on {name_of(where)}", f"in {name_of(where)}"
    if constraints:
        scope += f" that meets {' and '.join(str(c.description) for c in constraints)}"
    if proved and risk_between_nodes is None:
        scope += f", as proved throughout {name_of(where)}"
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
        assumptions.append(f"the true value is {place}")
    if risk_between_nodes is not None:
        allowed = toolkit.format_bound(risk_between_nodes, upper=True)
        how = "as proved" if proved else "as a search found"
        assumptions[-1] += f" (between nodes, allow {allowed}, {how})"
    return lf.Guarantee(
        kind="conditional_error",
        bound=risk,
        scope=scope,
        assumptions=tuple(assumptions),
        basis=basis(constraints, where, proved=proved),
        confidence=confidence,
    )
