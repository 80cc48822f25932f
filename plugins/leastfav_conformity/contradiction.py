"""Explain why no prior conforms, and find the nearest level at which one would."""

import math
from collections.abc import Callable, Sequence

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.solver.cuts import NoPriorError
from leastfav_conformity.solver.feasibility import nearly_least_excess
from leastfav_conformity.solver.region import find_region, supported


def contradiction(
    constraints: Sequence[lf.Constraint], log_likelihood: Array, max_steps: int, advice: str
) -> lf.ContradictionError:
    """The error to raise. Each constraint is loosened alone, or else is judged alone."""

    def feasible(trial: Sequence[lf.Constraint]) -> bool:
        try:
            find_region(trial, log_likelihood, max_steps)
        except (NoPriorError, lf.ConvergenceError):
            return False
        return True

    nearest: dict[str, float] = {}
    remedies = []
    for alone in False, True:
        for place, constraint in enumerate(constraints):
            others = [] if alone else [*constraints[:place], *constraints[place + 1 :]]
            if not feasible(others) or (alone and feasible([constraint])):
                continue
            if isinstance(constraint, lf.Convex) and constraint.maximizer is None:
                amount = _nearly_least_amount(constraint, others, log_likelihood, max_steps)
            else:
                amount = _least_amount(constraint, others, feasible)
            if amount is not None:
                remedies.append(_remedy(constraint, amount, nearest))
        if remedies:
            break
    listed = " and ".join(str(constraint.description) for constraint in constraints)
    joined = (", and " if alone else ", or ").join(remedies)
    return lf.ContradictionError(
        f"The data contradict the model: no prior under which y is possible meets {listed}. "
        + (f"The nearest feasible level is {joined}. " if remedies else "")
        + advice,
        nearest,
    )


def _nearly_least_amount(
    convex: lf.Convex, others: Sequence[lf.Constraint], log_likelihood: Array, max_steps: int
) -> float | None:
    """To bisect with tangents alone would take far longer than a solve."""
    count = len(log_likelihood)
    prior = find_region(others, log_likelihood, max_steps).helpers[0].dense(count)
    try:
        return nearly_least_excess(convex, others, supported(others, count).nonzero()[0], prior)
    except NoPriorError:
        return None


def _least_amount(
    constraint: lf.Constraint,
    others: Sequence[lf.Constraint],
    feasible: Callable[[Sequence[lf.Constraint]], bool],
) -> float | None:
    def works(amount: float) -> bool:
        return feasible([constraint.loosened(amount), *others])

    if (high := next(filter(works, (10.0**power for power in range(-30, 31, 3))), None)) is None:
        return None
    low = high / 1000
    while high > low * (1 + 1e-5):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if works(middle) else (middle, high)
    return high * (1 + 1e-5)


def _remedy(constraint: lf.Constraint, amount: float, nearest: dict[str, float]) -> str:
    if constraint.setting is None:
        nearest.setdefault("loosened_by", amount)
        return f"{constraint.description} loosened by {toolkit.format_bound(amount, upper=True)}"
    name, value = constraint.setting(amount)
    nearest.setdefault(name, value)
    if name == "confidence" and value > 1 - 1e-12:
        return f"beyond any confidence for {constraint.description}"
    # Enough digits for the printed value to be feasible too.
    shown = np.format_float_positional(value, 15, fractional=False, trim="-")
    return f"{name}={shown if value > 1e-4 else value} for {constraint.description}"
