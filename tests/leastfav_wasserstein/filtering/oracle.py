"""The exact worst case along a path, from the estimator's errors under one impulse at a time.

It shares nothing with the filter's recursion. A linear estimator's error is Σ Lₛuₛ over the inputs
uₛ, so its worst root mean square in a state is ‖nominal rows‖ + Σ‖disturbances' rows‖.
"""

import numpy as np


def _each_step(part, steps):
    return np.broadcast_to(part[:steps], (steps, *part.shape[1:]))


def _root(covs):
    scale = np.sqrt(np.einsum("tii->ti", covs))[..., None]
    units = np.where(scale > 0, scale, 1)
    values, axes = np.linalg.eigh(covs / units / units.mT)
    return scale * axes * np.sqrt(np.where(values > 1e-14, values, 0))[:, None]


def responses(system, steps, estimate):
    """The errors (T, n, T, n) per unit of each step's input to the state, and (T, n, T, k) to y.

    ``estimate`` maps series (S, T, k) to states, and is linear. Input 0 is the initial state.
    """
    _, k, n = system.observation.shape
    transition, observation = (
        _each_step(x, steps) for x in (system.transition, system.observation)
    )
    states = np.zeros((steps, n, steps, n))
    for t in range(steps):
        states[:, :, t] = states[:, :, t - 1] @ transition[t - 1].T if t else 0
        states[t, :, t] = np.eye(n)
    states = states.reshape(-1, steps, n)
    y = np.concatenate(
        [np.einsum("tij,stj->sti", observation, states), np.eye(steps * k).reshape(-1, steps, k)]
    )
    errors = estimate(y) - estimate(np.zeros((1, steps, k)))
    errors[: steps * n] -= states
    errors = errors.transpose(1, 2, 0)
    return errors[..., : steps * n].reshape(steps, n, steps, n), errors[..., steps * n :].reshape(
        steps, n, steps, k
    )


def terms(system, maps, state_reach, noise_reach, relative=False):
    """The factors (T, n, T, ·) of the two noises and of the two disturbances in the errors."""
    steps = len(maps[0])
    process = np.concatenate([system.initial_cov[None], _each_step(system.process_cov, steps)[:-1]])
    noises = _root(process), _root(_each_step(system.noise_cov, steps))
    state_reach, noise_reach = (
        _each_step(np.reshape(x, (-1, *np.shape(x)[-2:])), steps)
        for x in (state_reach, noise_reach)
    )
    reaches = np.concatenate([state_reach[:1], state_reach[:-1]]), noise_reach
    if relative:
        reaches = tuple(map(np.matmul, reaches, noises))
    return [
        np.einsum("tisj,sjp->tisp", *pair) for pair in zip(maps * 2, noises + reaches, strict=True)
    ]


def worst_rms(factors):
    """(T, n): each state's exact worst root mean square error."""
    nominal = np.sqrt(sum((factor**2).sum(axis=(2, 3)) for factor in factors[:2]))
    return nominal + sum(np.linalg.norm(factor, axis=3).sum(axis=2) for factor in factors[2:])


def filter_with(system, gains):
    """The textbook recursion with these gains (T, n, k), and no offsets."""
    steps = len(gains)
    transition, observation = (
        _each_step(x, steps) for x in (system.transition, system.observation)
    )

    def estimate(y):
        states, state = np.empty((len(y), steps, gains.shape[1])), np.zeros(gains.shape[1])
        for t in range(steps):
            states[:, t] = state + (y[:, t] - state @ observation[t].T) @ gains[t].T
            state = states[:, t] @ transition[t].T
        return states

    return estimate
