"""The distribution of the first state."""

from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes
from leastfav_models.state_space.kalman.systems import Dynamics, Systems

_DOUBLINGS = 36
"""A transition is stable if its power 2³⁶ vanishes: a spectral radius below about 1 − 3e-10."""
_UNSTABLE = "transition is not stable, so there is no stationary start"
_VAGUE = 1e3
"""An initial variance this many times what the noises suggest would cost the smoother digits."""


class SplitStart(NamedTuple):
    """A moderate covariance for the filter, and the ``states`` that have an unknown added."""

    cov: lf.Array
    states: tuple[int, ...]
    excess: lf.Array
    """(M or 1, n): the variance of that unknown, for states that are not diffuse."""


def split_start(systems: Systems) -> SplitStart:
    """Hand infinite and huge initial variances to `_diffuse`, where they cost no accuracy.

    Such states keep a variance of the size that the noises suggest. From an exactly known start
    the gain can stay at an unstable value, and the mean would grow until only rounding is left.
    """
    cov, n = systems.initial_cov, systems.states
    if n == 1 and not systems.diffuse:  # a single variance never cancels
        return SplitStart(cov, (), cov[:, 0])
    natural, given = _natural_variances(systems.dynamics), np.diagonal(cov, axis1=1, axis2=2)
    if len(systems.diffuse) == n:
        return SplitStart(natural[:, None] * np.eye(n), tuple(range(n)), np.zeros((1, n)))
    vague = (given > _VAGUE * natural) & (np.count_nonzero(cov, axis=2) == 1)
    vague &= (vague & (natural > 0)).any(axis=1, keepdims=True)
    states = tuple(sorted({*systems.diffuse, *vague.any(axis=0).nonzero()[0].tolist()}))
    replaced = vague | [state in systems.diffuse for state in range(n)]
    kept = ~(replaced[:, None] | replaced[..., None])
    moderate = kept * cov + np.where(replaced, natural, 0)[:, None] * np.eye(n)
    return SplitStart(moderate, states, np.where(vague, given - natural, 0))


def _natural_variances(dynamics: Dynamics) -> lf.Array:
    """What the process noise adds to each state in n steps, and what one observation leaves."""
    power, reached = dynamics.transition[:, 0], dynamics.process_cov[:, 0]
    for _ in range((power.shape[1] - 1).bit_length()):
        reached, power = reached + power @ reached @ power.mT, power @ power
    noise = np.diagonal(dynamics.noise_cov, axis1=2, axis2=3).min(axis=1)[..., None]
    precision = np.where(noise > 0, (dynamics.observation**2).max(axis=1) / noise, 0).max(axis=1)
    return np.diagonal(reached, axis1=1, axis2=2) + np.where(precision > 0, 1 / precision, 0)


def stationary_start(
    dynamics: Dynamics, diffuse: tuple[int, ...], nodes: Nodes
) -> tuple[lf.Array, lf.Array]:
    """The mean and covariance that the first step's matrices keep, for states not ``diffuse``."""
    power, cov, offset = (part[:, 0] for part in dynamics[:3])
    identity = np.eye(power.shape[1])
    remedy = 'Keep the set within stable values, or use initial_cov="diffuse".'
    if diffuse:
        kept = np.ones(len(identity))
        kept[list(diffuse)] = 0
        nodes.require(
            power * np.outer(kept, 1 - kept) == 0,
            "A state that is not diffuse is driven by one that is, so it is not stationary",
            "Add it to diffuse_states.",
        )
        power, cov, offset = power * kept[:, None], cov * np.outer(kept, kept), offset * kept
    if len(identity) == 1:  # where products of matrices would be slow
        nodes.require(np.abs(power) < 1 - 3e-10, _UNSTABLE, remedy)
        return offset / (1 - power[:, 0]), cov / ((1 - power) * (1 + power))
    transition = power
    # Σ Aʲ Q A'ʲ, doubling the number of terms each time.
    for _ in range(_DOUBLINGS):
        cov = cov + power @ cov @ power.mT
        power = power @ power
        if (vanished := np.abs(power) < 1e-18).all():
            break
    nodes.require(vanished, _UNSTABLE, remedy)
    if offset.any():
        offset = np.asarray(np.linalg.solve(identity - transition, offset[..., None]))[..., 0]
    return offset, (cov + cov.mT) / 2


def require_fair_diffuse_start(systems: Systems, y: lf.Array, nodes: Nodes, burn: int) -> None:
    """Refuse a diffuse start that favours some nodes whatever the data say.

    The diffuse likelihood holds -log |det X|, where X takes the diffuse states to the observations
    that resolve them. It has a pole wherever X is singular, as where an AR(2) is an AR(1).
    The first ``burn`` steps are not in the likelihood, and neither is their share of that term.
    """
    systems.check_sample(y)
    transition, observation = systems.dynamics.transition, systems.dynamics.observation
    size, count = len(systems.diffuse), len(nodes)
    reach = np.eye(systems.states)[None, :, systems.diffuse]
    unresolved = np.tile(np.eye(size), (count, 1, 1))
    bonus, resolved, idle = np.zeros(count), np.zeros(count), 0
    for time, present in enumerate(~np.isnan(y)):
        rows = observation[:, time % observation.shape[1]] @ reach
        for channel in present.nonzero()[0]:
            row = rows[:, channel, None]
            new = row @ unresolved
            length = np.linalg.norm(new, axis=(1, 2))
            resolves = length > 1e-7 * np.linalg.norm(row, axis=(1, 2))
            direction = new[resolves] / length[resolves, None, None]
            unresolved[resolves] -= direction.mT @ direction
            bonus[resolves] -= (time >= burn) * np.log(length[resolves])
            resolved += resolves
            idle = 0 if resolves.any() else idle + 1
        if resolved.min() == size or idle > systems.states * systems.channels:
            break
        reach = transition[:, time % transition.shape[1]] @ reach
    if np.ptp(bonus) > 3:  # as much as a confidence level allows for two parameters
        raise nodes.refusal(
            int(bonus.argmax()),
            "The diffuse start would decide the estimate: whatever the data, it raises the "
            f"log-likelihood by {np.ptp(bonus):.3g}",
            "To estimate transition or observation here, give initial_cov as a covariance or as "
            '"stationary", list only trends in diffuse_states, or drop missing steps at the start. '
            "In statsmodels, pass use_exact_diffuse=False, which conditions on the first steps.",
        )
