"""Match the labels of a state-space model's parts: by state, by channel and by step."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit

_ROLES = {
    "transition": ("states", "states"),
    "process_cov": ("states", "states"),
    "process_std": ("states",),
    "state_offset": ("states",),
    "observation": ("channels", "states"),
    "noise_cov": ("channels", "channels"),
    "noise_std": ("channels",),
    "observation_offset": ("channels",),
    "initial_mean": ("states",),
    "initial_cov": ("states", "states"),
}
"""What each part's last axes run along. Any axis before them is time."""


class Axes(NamedTuple):
    """What the parts say of the order of states and channels, and the labels of their steps."""

    states: lf.checks.Axis
    channels: lf.checks.Axis
    steps: Mapping[str, Any]

    def arrange(self, y: Any) -> Any:
        """``y``, with its columns in the order of the channels. Its rows never move."""
        labels = lf.checks.labels_of(y)
        lf.checks.require_time_order(labels, "y")
        for name, steps in self.steps.items():
            if steps is None or labels.index is None:
                continue
            # A part may go on beyond y, for forecasts.
            rows = np.arange(count := len(labels.index))
            axis = lf.checks.Axis({name: steps[:count], "y": labels.index})
            if axis.arrange("y", rows) is not rows:
                raise lf.InputError(
                    f"The rows of y and {name} have the same labels in another order. Put both in "
                    "the order of time."
                )
        if labels.columns is None:
            return y
        channels, values = self.channels.joined(y=labels.columns), lf.checks.as_floats(y, "y")
        if (arranged := channels.arrange("y", values)) is values:
            return y
        return lf.checks.Labelled(arranged, lf.checks.Labels(labels.index, channels.labels))


def align(
    parts: Mapping[str, toolkit.Part], steps: Mapping[str, Any], *, numbered: bool
) -> tuple[Axes, dict[str, toolkit.Part]]:
    """The axes, and the parts in their order.

    ``steps`` has the labels of the first axis of each part of three dimensions. ``numbered`` says
    that some other argument refers to states by their positions.
    """
    observation, steps = parts["observation"], dict(steps)
    # Where each state is seen as it is, the channels are the states.
    direct = _has_no_order(observation) and len(_shape(observation)) != 1
    single = {"states": _is_single(parts["transition"], -1)}
    single["channels"] = single["states"] if direct else _is_single(observation, -2)
    arguments: dict[str, dict[str, lf.checks.Names]] = {"states": {}, "channels": {}}
    places = []
    for name, part in parts.items():
        roles, rank = _ROLES[name], len(_shape(part))
        if rank == 1 and single[roles[-1]] and name != "observation":
            steps[name] = part.labels.index
            continue
        if rank == 2 and len(roles) == 1:
            steps[name] = part.labels.index
        labels = part.labels.of_last_axis(rank), part.labels.index
        for axis, role, own in zip((-1, -2)[: rank or 2], roles[::-1], labels, strict=False):
            if own is not None or not _has_no_order(part):
                key = name if axis == -1 else f"the rows of {name}"
                arguments["states" if direct else role][key] = own
                places.append((name, key, "states" if direct else role, axis))
    if numbered:
        arguments["states"]["diffuse_states"] = None
    axes = {role: lf.checks.Axis(labels) for role, labels in arguments.items()}
    arranged = dict(parts)
    for name, key, role, axis in places:
        if isinstance(values := arranged[name].source, np.ndarray):
            moved = axes[role].arrange(key, values, axis)
            if moved is not values:
                source = lf.checks.read_only(moved)
                arranged[name] = attrs.evolve(parts[name], source=source, labels=toolkit.Labels())
    for name, labels in steps.items():
        lf.checks.require_time_order(labels, name)
    return Axes(axes["states"], axes["states" if direct else "channels"], steps), arranged


def _shape(part: toolkit.Part) -> tuple[int, ...]:
    """As far as it is known without calling a function."""
    if isinstance(part.source, tuple):
        return len(part.source), *_shape(part.source[0])
    return getattr(part.source, "shape", ())


def _is_single(matrix: toolkit.Part, axis: int) -> bool:
    """Whether it certainly has the length 1 along ``axis``."""
    shape = _shape(matrix)
    return not callable(matrix.source) and (len(shape) < 2 or shape[axis] == 1)


def _has_no_order(part: toolkit.Part) -> bool:
    """Whether it is a name or an unlabelled constant that is the same in every order."""
    if not isinstance(values := part.source, np.ndarray):
        return isinstance(values, str)
    if part.labels != toolkit.Labels():
        return False
    if len(_ROLES[part.name]) == 1 or values.ndim < 2:
        return bool(values.ndim == 0 or (values == values[..., :1]).all())
    size = values.shape[-1]
    return values.shape[-2] == size and bool((values == values[..., :1, :1] * np.eye(size)).all())
