"""The shapes and the labels of the filter's arguments."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav.checks import Axis, Labelled, Labels, Names
from leastfav_wasserstein.filtering.steps import Indices, Steps, factors_of, kinds_of

UNLABELLED = Labels()
_REMEDIES = {
    "state_radius": "or give one for each state",
    "noise_radius": "or give one for each channel",
    "time_step": "or give one number",
    "gains": "or give one gain",
}


def labels_of(value: Any) -> Labels:
    """`checks.labels_of`, which a step through the tracker cannot afford for every plain array."""
    plain = (
        value is None
        or type(value) is float
        or (type(value) is np.ndarray and value.dtype.names is None)
    )
    return UNLABELLED if plain else lf.checks.labels_of(value)


def as_read(value: Any, name: str, *, missing: bool = False) -> lf.Array:
    """`checks.as_array` for an argument that is not kept, and quick for a plain finite array."""
    if type(value) is np.ndarray and value.dtype == float and 0 < np.vdot(value, value) < np.inf:
        return value
    values = list(value.values()) if isinstance(value, Mapping) else value
    return lf.checks.as_array(values, name, missing=missing, copy=False)


def as_labelled(value: Any, name: str, **options: Any) -> Any:
    """A checked array, which keeps its labels if it has any."""
    labels = labels_of(value)
    values = list(value.values()) if isinstance(value, Mapping) else value
    array = lf.checks.as_array(values, name, **options)
    return array if labels == UNLABELLED else Labelled(array, labels)


def as_radii(value: Any, name: str) -> Any:
    """A number, or an array that is checked against the model by `reach_of`."""
    if type(value) is float and 0 <= value < np.inf:
        return value
    if isinstance(value, bool | str) or not np.ndim(
        radii := as_labelled(value, name, ndim=(0, 1, 2, 3))
    ):
        return lf.checks.as_number(value, name, at_least=0)
    return radii


def reach_of(radii: Any, name: str, size: int, relative: bool) -> tuple[lf.Array, Names]:
    """The stack (1 or T, size, p) of matrices that ``radii`` stand for, and their rows' labels.

    Relative radii give the diagonal matrices that multiply the factor of the noise.
    """
    array, labels, names = np.asarray(radii), labels_of(radii), None
    if array.ndim == 3 or (array.ndim == 2 and len(array) == size):
        stack, names = array.reshape(-1, *array.shape[-2:]), labels.index
        if stack.shape[1] == size and not relative:
            return stack if stack.any() else stack[:1, :, :0], names
    else:
        if array.shape == (size,):
            rows, names = array[None], labels.index
        else:
            rows = array.reshape(len(array) if array.ndim else 1, -1)
            names = labels.columns if rows.shape[1] == size else None
        if rows.shape[1] in (1, size):
            if rows.min() < 0:
                raise lf.InputError(f"{name} must be at least 0, but it holds {rows.min():g}.")
            return rows[..., None] * np.eye(size) if rows.any() else np.zeros((1, size, 0)), names
    matrix = "" if relative else f" or a matrix of {size} rows,"
    raise lf.InputError(
        f"{name} must be a number, {size} numbers,{matrix} or one of those for each step, but its "
        f"shape is {array.shape}.{' Relative radii cannot be a matrix.' * relative}"
    )


def is_round(reach: lf.Array) -> bool:
    """Whether each matrix is a multiple of the identity, and so the same in any order."""
    _, size, width = reach.shape
    return not width or (
        width == size and bool((reach == np.abs(reach[:, :1, :1]) * np.eye(size)).all())
    )


def joined(axis: Axis, name: str, reach: lf.Array, names: Names) -> tuple[Axis, lf.Array]:
    """The axis with one more radius, and that radius in the axis's order."""
    if is_round(reach):
        return axis, reach
    axis = axis.joined(**{name: names})
    return axis, axis.arrange(name, reach, *(-2, -1)[: 1 + (reach.shape[1] == reach.shape[2])])


def scaled(reach: lf.Array, factors: lf.Array, relative: bool) -> lf.Array:
    """The matrices D, for a noise with these ``factors``."""
    return reach @ factors if relative and reach.size else reach


def lasting(rate: lf.Array, duration: Any, relative: bool) -> lf.Array:
    """The reach in a step of this duration. A noise's factor already grows as its root."""
    return rate * duration ** (0.5 if relative else 1)  # type: ignore[no-any-return]


def as_durations(value: Any, name: str) -> Any:
    """The length of a step, or of each."""
    durations = as_labelled(value, name, ndim=(0, 1))
    lf.checks.as_number(np.min(np.asarray(durations)), name, at_least=0)
    return durations


def scope(radii: str) -> str:
    return (
        "however disturbances persist or depend on the past, if at each step their root mean "
        f"square is within {radii}"
    )


def as_stack(array: lf.Array, name: str, width: int) -> lf.Array:
    """(S, T, width). A vector is one number a step."""
    stack = array.reshape(1, -1, 1) if array.ndim == 1 else array.reshape(-1, *array.shape[-2:])
    if stack.shape[2] != width:
        raise lf.InputError(
            f"{name} must have shape (T, {width}), or (series, T, {width}) for many series, but "
            f"its shape is {array.shape}."
        )
    return stack


def shaped(array: lf.Array, name: str, shape: tuple[int, ...]) -> lf.Array:
    """``array`` in this shape, from which it may differ by axes of length 1."""
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise lf.InputError(f"{name} must have shape {shape} here, but its shape is {array.shape}.")
    return array.reshape(shape)


def check_length(part: lf.Array, name: str, steps: int) -> None:
    """Refuse a part that changes with time, but not for this many steps."""
    if 1 < len(part) < steps:
        remedy = _REMEDIES.get(name, "if you meant a diagonal matrix, pass numpy.diag(values)")
        raise lf.InputError(
            f"{name} is given for {len(part)} steps, but {steps} are needed. Give it for every "
            f"step; {remedy}."
        )


def check_controls(control_matrix: Any, controls: Any, name: str) -> None:
    """Refuse inputs without a matrix for them, and the reverse."""
    if (control_matrix is None) != (controls is None):
        raise lf.InputError(
            f"{name} and the filter's control_matrix go together, but only one was given. "
            "Give both, with zeros for no input, or neither."
        )


@attrs.frozen(eq=False)
class Setting:
    """A model's matrices with the filter's own arguments, checked and in the model's order."""

    system: lf.LinearSystem
    state_rate: lf.Array
    """The state's reach for a step, or for a unit of time if there are ``durations``."""
    durations: lf.Array | None
    noise_reach: lf.Array
    relative: bool
    control_matrix: lf.Array | None
    states: Axis
    channels: Axis
    inputs: Axis
    times: Mapping[str, Names]
    names: Names
    weighted: bool
    """Whether each state's error counts relative to its variance, or all count alike."""

    @classmethod
    def of(
        cls,
        model: Any,
        node: Any,
        *,
        relative: bool,
        control_matrix: Any,
        time_step: Any,
        **radii: Any,
    ) -> "Setting":
        system = model.linear_system(node)
        _, k, n = system.observation.shape
        times = {"time_step": labels_of(time_step).index} if np.size(time_step) > 1 else {}

        def radius(name: str, size: int, labels: str) -> tuple[Axis, lf.Array]:
            reach, names = reach_of(radii[name], name, size, relative)
            if len(reach) > 1 and np.ndim(radii[name]) < 3:
                times[name] = labels_of(radii[name]).index
            return joined(Axis({"the model": getattr(model, labels, None)}), name, reach, names)

        states, state_rate = radius("state_radius", n, "state_labels")
        channels, noise_reach = radius("noise_radius", k, "channel_labels")
        for name, index in times.items():
            lf.checks.require_time_order(index, name)
        labels = labels_of(control_matrix)
        if control_matrix is not None:
            matrix = np.asarray(control_matrix)
            shape = (-1, *matrix.shape[-2:]) if matrix.ndim > 1 else (1, -1, 1)
            if (matrix := matrix.reshape(shape)).shape[1] != n:
                raise lf.InputError(
                    f"control_matrix must have {n} rows, one for each state, but it has "
                    f"{matrix.shape[1]}."
                )
            states = states.joined(control_matrix=labels.index)
            control_matrix = states.arrange("control_matrix", matrix, -2)
        durations = None if time_step is None else np.reshape(np.asarray(time_step), (-1, 1, 1))
        return cls(
            system=system,
            state_rate=state_rate,
            durations=durations,
            noise_reach=noise_reach,
            relative=relative,
            control_matrix=control_matrix,
            states=states,
            channels=channels,
            inputs=Axis({"control_matrix": labels.columns}),
            times={name: index for name, index in times.items() if index is not None},
            names=states.labels,
            weighted=relative
            or durations is not None
            or not (is_round(state_rate) and is_round(noise_reach)),
        )

    @property
    def diffuse(self) -> lf.Array:
        """The directions (n, d) in which the first state is wholly unknown."""
        factor = toolkit.square_root(self.system.diffuse_cov)
        return factor[:, factor.any(axis=0)]

    @property
    def parts(self) -> dict[str, lf.Array]:
        """All on which the gains depend and that may change with time."""
        names = "transition", "process_cov", "observation", "noise_cov"
        radii = {"state_radius": self.state_rate, "noise_radius": self.noise_reach}
        radii["time_step"] = np.ones((1, 1, 1)) if self.durations is None else self.durations
        return {name: getattr(self.system, name) for name in names} | radii

    def steps(self, count: int) -> Steps:
        """Row t of the transition, the process noise and the state radius leads to step t + 1."""
        for name, part in self.parts.items():
            check_length(part, name, count)
        transition, process, observation, noise, rate, noise_reach, durations = (
            part[:count] for part in self.parts.values()
        )
        initial, process, noise = map(factors_of, (self.system.initial_cov[None], process, noise))
        reach = lasting(rate, durations, self.relative)
        reaches = scaled(reach[:1], initial, self.relative), scaled(reach, process, self.relative)
        return Steps.of(
            np.concatenate([np.eye(len(initial[0]))[None], transition]),
            np.concatenate([initial, process]),
            np.concatenate(reaches),
            observation,
            noise,
            scaled(noise_reach, noise, self.relative),
        )

    def kinds(self, seen: toolkit.Mask) -> Indices:
        """(G, T): steps of one kind have the same matrices and the same entries ``seen``."""
        count, steps, k = seen.shape
        kinds, lags = kinds_of(seen.reshape(-1, k))[1].reshape(count, steps), (1, 1, 0, 0, 1, 0, 1)
        varying = [
            np.roll(part[:steps].reshape(steps, -1), lag, axis=0)
            for part, lag in zip(self.parts.values(), lags, strict=True)
            if len(part) > 1
        ]
        if varying:
            kinds = kinds * steps + kinds_of(np.hstack(varying))[1]
        kinds[:, 0] = -1 - kinds[:, 0]
        return kinds
