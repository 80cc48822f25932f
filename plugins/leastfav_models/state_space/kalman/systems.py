"""Linear systems at many nodes, in the shapes that the filter takes."""

from typing import NamedTuple

import numpy as np

import leastfav as lf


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


def simulate(system: lf.LinearSystem, steps: int, rng: np.random.Generator) -> lf.Array:
    """A series (steps, k). Diffuse states start at their ``initial_mean``."""

    def draw(cov: lf.Array, count: int) -> lf.Array:
        # Factorising the correlations keeps channels in small units beside ones in large units.
        cov = cov[:count]
        std = np.sqrt(np.maximum(np.diagonal(cov, axis1=1, axis2=2), 0))
        unit = np.where(std > 0, std, 1)
        values, vectors = np.linalg.eigh(cov / unit[:, None] / unit[..., None])
        shocks = np.sqrt(np.maximum(values, 0)) * rng.standard_normal((count, std.shape[1]))
        return np.asarray(std * (vectors @ shocks[..., None])[..., 0])

    state = system.initial_mean + draw(system.initial_cov[None], 1)[0]
    pushes = system.state_offset[:steps] + draw(system.process_cov, steps)
    transitions = np.broadcast_to(system.transition[:steps], (steps, len(state), len(state)))
    states = np.empty((steps, len(state)))
    for t, (transition, push) in enumerate(zip(transitions, pushes, strict=True)):
        states[t], state = state, transition.dot(state) + push
    signal = (system.observation[:steps] @ states[..., None])[..., 0]
    return np.asarray(signal + system.observation_offset[:steps] + draw(system.noise_cov, steps))
