"""Linear Gaussian state-space models."""

# ruff: noqa: RUF009 - part_field returns an attrs field, not a shared default

from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, as_size, part_field
from leastfav_models.state_space.kalman import shapes
from leastfav_models.state_space.kalman.model import KalmanModel, as_sample
from leastfav_models.state_space.kalman.starts import require_fair_diffuse_start, stationary_start
from leastfav_models.state_space.kalman.systems import Dynamics, Systems

_STARTS = ("diffuse", "stationary")


def _as_start(given: Any) -> toolkit.Part | str:
    if isinstance(given, str) and given.casefold() in _STARTS:
        return given.casefold()
    return toolkit.Part.of(given, "initial_cov")


def _as_positions(given: Any) -> tuple[int, ...]:
    entries = np.atleast_1d(np.array(given, dtype=object))
    return tuple(sorted({lf.checks.as_count(j, "diffuse_states", at_least=0) for j in entries}))


@attrs.frozen(eq=False, kw_only=True)
class StateSpace(KalmanModel):
    """A hidden state x of n numbers, seen through k noisy channels:

        y[t]     = observation x[t] + observation_offset + noise,         t = 0, 1, ...
        x[t + 1] = transition x[t] + state_offset + process noise.

    Give each noise as a covariance (``_cov``) or as independent standard deviations (``_std``).
    A part that changes with time has time as its first axis, and a number in place of a matrix is
    a multiple of the identity.

    ``initial_cov`` is the covariance of x[0], "stationary", or "diffuse" if nothing is known of
    it. ``diffuse_states`` makes only some states diffuse. ``initial_mean`` is by default 0, or the
    stationary mean. ``size`` is the length of a simulated series.

    >>> level = StateSpace(transition=1, process_std="level", noise_std="noise")
    >>> level.parameters
    ('level', 'noise')
    >>> level.predict([1.0, 3.0], [[0.0, 1.0]], 1).mean.tolist()
    [[[2.0]]]
    """

    transition: Any = part_field()
    process_cov: Any = part_field(None)
    process_std: Any = part_field(None)
    state_offset: Any = part_field(0.0)
    observation: Any = part_field(1.0)
    noise_cov: Any = part_field(None)
    noise_std: Any = part_field(None)
    observation_offset: Any = part_field(0.0)
    initial_mean: Any = part_field(None)
    initial_cov: toolkit.Part | str = attrs.field(default="diffuse", converter=_as_start)
    diffuse_states: tuple[int, ...] = attrs.field(default=(), converter=_as_positions)
    size: int | None = attrs.field(default=None, converter=attrs.converters.optional(as_size))

    def __attrs_post_init__(self) -> None:
        for noise in ("process", "noise"):
            if (getattr(self, f"{noise}_cov") is None) == (getattr(self, f"{noise}_std") is None):
                raise lf.InputError(
                    f"Give exactly one of {noise}_cov and {noise}_std. Use 0 for no noise."
                )
        for part in (self.process_cov, self.noise_cov, self.initial_cov):
            if isinstance(part, toolkit.Part) and isinstance(values := part.source, np.ndarray):
                scalars = values.ndim < 2 or values.shape[-1] == 1
                lf.checks.as_covariance(values.reshape(-1, 1, 1) if scalars else values, part.name)
        for part in (self.process_std, self.noise_std):
            if part is not None and isinstance(part.source, np.ndarray):
                lf.checks.as_number(part.source.min(), part.name, at_least=0)
        lf.checks.same_order(self.labels)
        if not self.parameters:
            self.linear_system()

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return toolkit.parameters_of(self._parts)

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        lf.checks.same_order(self.labels | {"y": lf.checks.labels_of(y)})
        diffuse = self.diffuse_states or self.initial_cov == "diffuse"
        if diffuse and (self.transition.parameters or self.observation.parameters):
            sample = as_sample(y)
            count = min(len(nodes), max(2, min(256, 2_000_000 // len(sample))))
            some = Nodes.of(
                nodes[np.linspace(0, len(nodes) - 1, count, dtype=int)], self.parameters
            )
            with np.errstate(all="ignore"):
                require_fair_diffuse_start(self._systems(some), sample, some)

    @property
    def _parts(self) -> list[toolkit.Part]:
        return [
            part for part in attrs.astuple(self, recurse=False) if isinstance(part, toolkit.Part)
        ]

    @property
    def labels(self) -> dict[str, toolkit.Labels]:
        """Those of each part that was given as a pandas object."""
        return {part.name: part.labels for part in self._parts}

    def _systems(self, nodes: Nodes) -> Systems:
        transition = _finite(self.transition, nodes)
        n = transition.shape[-1] if transition.ndim > 2 else 1
        transition = shapes.as_square(transition, "transition", n)
        observation = shapes.as_observation(_finite(self.observation, nodes), n)
        k = observation.shape[2]
        dynamics = Dynamics(
            transition,
            _covariance(self.process_cov, self.process_std, n, nodes),
            _vector(self.state_offset, n, nodes),
            observation,
            _covariance(self.noise_cov, self.noise_std, k, nodes),
            _vector(self.observation_offset, k, nodes),
        )
        diffuse = self.diffuse_states
        if max(diffuse, default=0) >= n:
            raise lf.InputError(
                f"diffuse_states must be positions from 0 to {n - 1}, not {diffuse}."
            )
        mean, cov = np.zeros((1, n)), np.zeros((1, n, n))
        if isinstance(self.initial_cov, toolkit.Part):
            cov = _initial(_covariance(self.initial_cov, None, n, nodes), "initial_cov")
        elif self.initial_cov == "stationary":
            mean, cov = stationary_start(dynamics, diffuse, nodes)
        elif diffuse:
            raise lf.InputError(
                'With diffuse_states, give initial_cov for the other states, or "stationary".'
            )
        else:
            diffuse = tuple(range(n))
        if self.initial_mean is not None:
            mean = _initial(_vector(self.initial_mean, n, nodes), "initial_mean")
        return Systems(dynamics, mean, cov, diffuse)


def _finite(part: toolkit.Part, nodes: Nodes) -> lf.Array:
    values = nodes.evaluate(part)
    if part.parameters:
        nodes.require(np.isfinite(values), f"{part.name} is not finite")
    return values


def _vector(part: toolkit.Part, size: int, nodes: Nodes) -> lf.Array:
    return shapes.as_vector(_finite(part, nodes), part.name, size)


def _covariance(
    cov: toolkit.Part | None, std: toolkit.Part | None, size: int, nodes: Nodes
) -> lf.Array:
    if std is not None:
        deviations = _vector(std, size, nodes)
        nodes.require(deviations >= 0, f"{std.name} is negative")
        return deviations[..., None] ** 2 * (np.eye(size) if size > 1 else 1)
    assert cov is not None
    covs = shapes.as_square(_finite(cov, nodes), cov.name, size)
    if isinstance(cov.source, np.ndarray):  # checked as the model was built
        return covs if size == 1 else (covs + covs.mT) / 2
    return shapes.check_covariances(covs, cov.name, nodes)


def _initial(values: lf.Array, name: str) -> lf.Array:
    if values.shape[1] != 1:
        raise lf.InputError(
            f"{name} holds {values.shape[1]} values where one is needed, for x[0] alone. "
            "The number of states is the size of transition."
        )
    return values[:, 0]
