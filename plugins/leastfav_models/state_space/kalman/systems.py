"""Linear systems at many nodes, in the shapes that the filter takes."""

from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav import toolkit


class Dynamics(NamedTuple):
    """As in `lf.LinearSystem`, behind a first axis of length M, or 1 if no parameter enters."""

    transition: lf.Array
    process_cov: lf.Array
    state_offset: lf.Array
    observation: lf.Array
    noise_cov: lf.Array
    observation_offset: lf.Array


class Systems(NamedTuple):
    """Dynamics with their start. ``diffuse`` lists the states of which nothing is known."""

    dynamics: Dynamics
    initial_mean: lf.Array
    initial_cov: lf.Array
    diffuse: tuple[int, ...]

    @property
    def states(self) -> int:
        return int(self.dynamics.observation.shape[3])

    @property
    def channels(self) -> int:
        return int(self.dynamics.observation.shape[2])

    def take(self, rows: Any) -> "Systems":
        """At some of the nodes."""
        parts = *self.dynamics, self.initial_mean, self.initial_cov
        *dynamics, mean, cov = (part[rows] if len(part) > 1 else part for part in parts)
        return Systems(Dynamics(*dynamics), mean, cov, self.diffuse)

    def check_sample(self, y: lf.Array) -> None:
        """Refuse a sample (T, k) that these systems cannot have produced."""
        if y.shape[1] != self.channels:
            raise lf.InputError(
                f"y must have shape (T, {self.channels}), one column for each row of observation, "
                f"but its shape is {y.shape}. An observation matrix that changes with time has "
                "shape (T, channels, states)."
            )
        for name, part in zip(Dynamics._fields, self.dynamics, strict=True):
            if 1 < part.shape[1] < len(y):
                raise lf.InputError(
                    f"{name} is given for {part.shape[1]} steps, but {len(y)} are needed: one for "
                    "each row of y and each step of a forecast. If you meant a diagonal matrix, "
                    "pass numpy.diag(values)."
                )


def simulate(system: lf.LinearSystem, count: int, steps: int, rng: np.random.Generator) -> lf.Array:
    """Series (count, steps, k). Diffuse states start at their ``initial_mean``."""

    def draw(cov: lf.Array, length: int) -> lf.Array:
        shocks = rng.standard_normal((length, count, cov.shape[-1]))
        return shocks @ toolkit.square_root(cov[:length]).mT

    state = system.initial_mean + draw(system.initial_cov[None], 1)[0]
    states = system.state_offset[:steps, None] + draw(system.process_cov, steps)
    transitions = np.broadcast_to(system.transition[:steps].mT, (steps, *system.initial_cov.shape))
    for transition, push in zip(transitions, states, strict=True):
        push[:], state = state, state.dot(transition) + push
    signal = states @ system.observation[:steps].mT + system.observation_offset[:steps, None]
    return (signal + draw(system.noise_cov, steps)).swapaxes(0, 1)
