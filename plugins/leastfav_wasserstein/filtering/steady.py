"""The update at which the filter of a constant system settles."""

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering.planning import Planner
from leastfav_wasserstein.filtering.steps import Steps, factors_of
from leastfav_wasserstein.filtering.updates import Update

_PLAIN_STEPS, _MOST_STEPS = 100, 5_000
_FINEST = 1e-11
"""A finer resolution could be lost in the rounding of a leap."""


@attrs.frozen(eq=False, kw_only=True)
class SteadyState(Update):
    """The settled update, and the bounds that hold along any path in the long run."""

    stored_as = "leastfav_wasserstein.SteadyState"

    risk: float
    state_risks: lf.Array


def settle(planner: Planner, steps: Steps, weighted: bool) -> Update:
    """Run the filter's own recursion until a step changes nothing; leap ahead if it is slow."""
    step, (_, k, n) = steps.at(1), steps.observation.shape
    later, seen = Steps.of(*(part[None] for part in step)), np.ones(k, bool)
    resolution = max(planner.tol / 10 * steps.disturbed, _FINEST)
    posterior, diffuse = np.zeros((n, n)), planner.diffuse.get(0, np.zeros((n, 0)))
    for t in range(_MOST_STEPS):
        planner = planner.step(posterior, diffuse, later if t else steps, seen, weighted)
        table, diffuse = planner.table, planner.diffuse.get(1, diffuse[:, :0])
        before, after = table.posterior @ table.posterior.mT
        change, scale = step.transition @ (after - before), np.sqrt(table.predicted[1].diagonal())
        still = np.abs(change @ step.transition.T) <= resolution * np.outer(scale, scale)
        if t > n and still.all():
            return planner.updates(1)
        posterior = table.posterior[1]
        if t >= _PLAIN_STEPS:
            closed_loop = (np.eye(n) - table.gain[1] @ step.observation) @ step.transition
            posterior = factors_of(_leap(before, after, closed_loop)[None])[0]
    raise lf.ConvergenceError(
        f"The gain has not settled after {_MOST_STEPS:,} steps. Observe every state that is not "
        "stable, or use this error's .result, which is the last update.",
        planner.updates(1),
    )


def _leap(before: lf.Array, after: lf.Array, closed_loop: lf.Array) -> lf.Array:
    """Where a covariance would end, were its last change to die away through the closed loop."""
    if np.abs(np.linalg.eigvals(closed_loop)).max() > 1 - _FINEST / 10:
        return after
    change, power = after - before, closed_loop
    while np.abs(power).max() > _FINEST:  # doubles the number of terms each time
        change, power = change + power @ change @ power.T, power @ power
    return before + change
