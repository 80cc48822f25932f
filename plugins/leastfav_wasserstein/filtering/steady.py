"""The update at which the filter of a constant system settles."""

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering.series import at
from leastfav_wasserstein.filtering.spread import Spread, factor_of
from leastfav_wasserstein.filtering.updates import Update, Updater

_PLAIN_STEPS, _MOST_STEPS = 100, 5_000
_FINEST = 1e-11
"""A finer resolution could be lost in the rounding of a leap."""


def settle(system: lf.LinearSystem, updater: Updater) -> Update:
    """Run the filter's own recursion until a step changes nothing; leap ahead if it is slow."""
    transition, observation = at(system.transition, 0), at(system.observation, 0)
    noise, process = factor_of(system.noise_cov[0]), factor_of(system.process_cov[0])
    spread, seen = Spread.initial(system), np.ones(len(noise), dtype=bool)
    resolution = max(updater.resolution, _FINEST)
    for step in range(_MOST_STEPS):
        update, after = updater(spread, observation, noise, seen)
        after = after.advanced(transition, process)
        if after.key(resolution) == spread.key(resolution):
            return update
        closed_loop = transition - transition @ update.gain @ observation
        spread = after if step < _PLAIN_STEPS else _leap(spread, after, closed_loop)
    raise lf.ConvergenceError(
        f"The gain has not settled after {_MOST_STEPS:,} steps. Observe every state that is not "
        "stable, or use this error's .result, which is the last update.",
        update,
    )


def _leap(before: Spread, after: Spread, closed_loop: lf.Array) -> Spread:
    """Where the covariance would end, were the last change to die away through the closed loop."""
    if np.abs(np.linalg.eigvals(closed_loop)).max() > 1 - _FINEST / 10:
        return after
    change, power = after.cov - before.cov, closed_loop
    while np.abs(power).max() > _FINEST:  # doubles the number of terms each time
        change, power = change + power @ change @ power.T, power @ power
    return Spread(factor_of(before.cov + change), after.diffuse)
