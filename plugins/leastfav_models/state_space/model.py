"""Linear Gaussian state-space models."""

# ruff: noqa: RUF009 - part_field returns an attrs field, not a shared default

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, as_size, part_field, scale_range, settle
from leastfav_models.state_space.axes import Axes, align
from leastfav_models.state_space.enclosure import split_likelihood
from leastfav_models.state_space.kalman import shapes
from leastfav_models.state_space.kalman.model import KalmanModel
from leastfav_models.state_space.kalman.starts import stationary_start
from leastfav_models.state_space.kalman.systems import Dynamics, Systems

_STARTS = ("diffuse", "stationary")


def _part_field(default: Any = attrs.NOTHING, *, missing: bool = False) -> Any:
    """A part that may change with time. A `toolkit.Part` keeps the labels of two axes only."""

    def convert(given: Any, model: Any, field: Any) -> toolkit.Part | None:
        if given is None and default is None:
            return None
        if getattr(given, "ndim", 0) == 3:
            model._steps[field.name] = lf.checks.labels_of(given[:, 0, 0]).index
        return toolkit.Part.of(given, field.name, missing=missing)

    converter = attrs.Converter(convert, takes_self=True, takes_field=True)
    return attrs.field(default=default, converter=converter)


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

    _steps: dict[str, Any] = attrs.field(factory=dict, init=False, repr=False)
    transition: Any = _part_field()
    process_cov: Any = _part_field(None)
    process_std: Any = _part_field(None)
    state_offset: Any = _part_field(0.0)
    observation: Any = _part_field(1.0, missing=True)
    noise_cov: Any = _part_field(None, missing=True)
    noise_std: Any = _part_field(None, missing=True)
    observation_offset: Any = _part_field(0.0, missing=True)
    initial_mean: Any = part_field(None)
    initial_cov: toolkit.Part | str = attrs.field(default="diffuse", converter=_as_start)
    diffuse_states: tuple[int, ...] = attrs.field(default=(), converter=_as_positions)
    size: int | None = attrs.field(default=None, converter=attrs.converters.optional(as_size))
    _axes: Axes = attrs.field(init=False, repr=False)
    _unknown: toolkit.Mask | None = attrs.field(default=None, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for noise in ("process", "noise"):
            if (getattr(self, f"{noise}_cov") is None) == (getattr(self, f"{noise}_std") is None):
                raise lf.InputError(
                    f"Give exactly one of {noise}_cov and {noise}_std. Use 0 for no noise."
                )
        given = {part.name: part for part in self._terms}
        axes, parts = align(given, self._steps, numbered=bool(self.diffuse_states))
        for name, arranged in parts.items():
            if isinstance(arranged.source, np.ndarray) and np.isnan(arranged.source).any():
                unknown = _unknown_steps(arranged, timed=name in axes.steps)
                if self._unknown is not None:
                    steps = min(len(unknown), len(self._unknown))
                    unknown = unknown[:steps] | self._unknown[:steps]
                parts[name] = attrs.evolve(arranged, source=np.nan_to_num(arranged.source))
                settle(self, _unknown=unknown)
        settle(self, _axes=axes, **parts)
        for part in (self.process_cov, self.noise_cov, self.initial_cov):
            if isinstance(part, toolkit.Part) and isinstance(values := part.source, np.ndarray):
                steps = values.ndim == 1 or values.shape[1:] == (1,)
                lf.checks.as_covariance(values.reshape(-1, 1, 1) if steps else values, part.name)
        for part in (self.process_std, self.noise_std):
            if part is not None and isinstance(part.source, np.ndarray):
                lf.checks.as_number(part.source.min(), part.name, at_least=0)
        if not self.parameters:
            self.linear_system()

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        diffuse = self.diffuse_states or self.initial_cov == "diffuse"
        if diffuse and (self.transition.parameters or self.observation.parameters):
            super().check_sample(y, nodes)

    def enclose(self, y: Any, node: Any) -> toolkit.ConcavePlusConvex | None:
        """For unknown variances and offsets, if transition and observation are known."""
        return split_likelihood(self, self._sample(y), node)

    def suggested_ranges(self, y: Any) -> dict[str, Any]:
        """For standard deviations and variances that are bare names."""
        low, high, scale = scale_range(self._sample(y))
        gains = (
            np.abs(self.observation.source)
            if isinstance(self.observation.source, np.ndarray)
            else 0
        )
        ranges: dict[str, Any] = {}
        for noise, gain in ("noise", 1), ("process", np.max(gains)):
            for form, power in ("std", 1), ("cov", 2):
                ends = ((low / gain) ** power, (high / gain) ** power, scale) if gain else None
                part = getattr(self, f"{noise}_{form}")
                ranges |= dict.fromkeys(
                    _bare_names(part, diagonal=form == "cov") if ends else (), ends
                )
        return ranges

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


def _bare_names(part: toolkit.Part | None, *, diagonal: bool) -> list[str]:
    entries = [] if part is None else part.source if isinstance(part.source, tuple) else [part]
    if diagonal:
        entries = [e.source[i] if isinstance(e.source, tuple) else e for i, e in enumerate(entries)]
    return [entry.source for entry in entries if isinstance(entry.source, str)]


def _unknown_steps(part: toolkit.Part, *, timed: bool) -> toolkit.Mask:
    """(T, k or 1): the readings whose entries in a constant part are NaN."""
    blank = np.isnan(np.asarray(part.source))
    matrix = part.name in ("observation", "noise_cov")
    if blank.ndim == 1 and timed:
        return np.asarray(blank[:, None])
    if blank.ndim != 2 + matrix:
        lf.checks.as_array(part.source, part.name)  # only a part that changes with time has steps
    if part.name == "noise_cov":
        own = np.diagonal(blank, axis1=1, axis2=2)
        return np.asarray(own | (blank & ~own[:, None]).any(axis=2))
    return np.asarray(blank.any(axis=2) if matrix else blank)


def _finite(part: toolkit.Part, nodes: Nodes) -> lf.Array:
    values = nodes.evaluate(part)
    if not isinstance(part.source, np.ndarray):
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
