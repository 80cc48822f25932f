"""Filter a stream, one step at a time and in constant memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav.checks import Axis, Names
from leastfav_wasserstein.filtering import arguments
from leastfav_wasserstein.filtering.arguments import Setting, labels_of, shaped
from leastfav_wasserstein.filtering.passes import unbound
from leastfav_wasserstein.filtering.path import Terms, guarantee_of, risks
from leastfav_wasserstein.filtering.planning import Planner
from leastfav_wasserstein.filtering.series import StateEstimate
from leastfav_wasserstein.filtering.steps import Steps, factors_of, writable
from leastfav_wasserstein.filtering.updates import Update, regression

_ROW = np.ones(1, np.intp)
_UNNAMED = Axis({"observation": None})
_OF_EACH_CALL = arguments.scope("the radii of each call")


@attrs.frozen(eq=False, kw_only=True)
class StepEstimate(StateEstimate):
    """The state (n,) after one update, with the bounds for the path so far."""

    stored_as = "leastfav_wasserstein.StepEstimate"

    innovation: lf.Array
    """(k,): y less its prediction, and NaN where y is missing."""
    update: Update

    @property
    def step_risk(self) -> float:
        """The worst case of this step alone."""
        return float(self.update.step_risk)

    @property
    def step_state_risks(self) -> lf.Array:
        """(n,): the same for each state."""
        return self.update.step_state_risks

    @property
    def risk_lower(self) -> float:
        """No gain has a smaller `step_risk`."""
        return float(self.update.risk_lower)

    def columns(self) -> Mapping[str, lf.Array]:
        if self.guarantee.kind == "error_per_step":  # from a file of format 1
            return {"estimate": self.value, "worst case of this step": self.step_state_risks}
        return {"estimate": self.value, "own worst case": self.state_risks}


class Innovation(NamedTuple):
    """A measurement beside its prediction."""

    value: lf.Array
    """(k,): y less its prediction, and NaN where y is missing."""
    cov: lf.Array
    """(k, k): under the disturbances that the gain expects. It is infinite for a channel that sees
    a diffuse state, and NaN for a missing one."""
    squared_distance: float
    """Mahalanobis', over the other channels. With no disturbance it is at most about χ²."""


class _Measurement(NamedTuple):
    """The second half of `Steps`, with what was measured."""

    parts: tuple[lf.Array, lf.Array, lf.Array]
    innovation: lf.Array
    weighted: bool
    channels: Axis
    """Those of the model's own sensor."""


@attrs.define(eq=False, repr=False)
class Tracker:
    """A running filter, from `RobustKalmanFilter.start`. It begins at time 0, before y[0].

    What is passed to a call replaces the model's, or the filter's, for that call. A call that
    raises leaves the tracker as it was.
    """

    _setting: Setting
    _planner: Callable[[int], Planner]
    _scope: str
    time: int = attrs.field(default=0, init=False)
    state: lf.Array = attrs.field(init=False)
    """(n,): the latest estimate or prediction."""
    _move: tuple[lf.Array, ...] | None = attrs.field(init=False)
    """The first half of `Steps`, until an update has applied it to the errors."""
    _weighted: bool = attrs.field(default=False, init=False)
    _posterior: lf.Array = attrs.field(init=False)
    _diffuse: lf.Array = attrs.field(init=False)
    _terms: Terms = attrs.field(init=False)
    _channels: Axis = attrs.field(init=False)
    _planners: dict[int, Planner] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        setting, n = self._setting, len(self._setting.system.initial_mean)
        self.state, self._channels = setting.system.initial_mean, setting.channels
        self._move = tuple(part[:1] for part in setting.steps(1)[:3])
        self._posterior, self._diffuse = np.zeros((n, n)), setting.diffuse
        self._terms = Terms.none(n)

    def update(
        self,
        y: Any,
        *,
        observation: Any = None,
        noise_cov: Any = None,
        observation_offset: Any = None,
        noise_radius: Any = None,
    ) -> StepEstimate:
        """Take in the measurement (k,) of the present step. NaN marks a missing entry."""
        measured = self._measurement(y, observation, noise_cov, observation_offset, noise_radius)
        seen = ~np.isnan(innovation := measured.innovation)
        planner, sums = self._commit(measured, seen)
        update = planner.updates(1)
        correction = update.gain.dot(np.where(seen, innovation, 0))
        self.state = lf.checks.read_only(self.state + correction)
        risk, state_risks = risks(sums, self.state)
        if noise_radius is not None:
            self._scope = _OF_EACH_CALL
        return StepEstimate(
            value=self.state,
            guarantee=guarantee_of(risk := float(risk), self._scope),
            names=self._setting.names,
            risk=risk,
            state_risks=state_risks,
            innovation=innovation,
            update=update,
        )

    def innovation(
        self,
        y: Any,
        *,
        observation: Any = None,
        noise_cov: Any = None,
        observation_offset: Any = None,
        noise_radius: Any = None,
    ) -> Innovation:
        """What `update` would make of this measurement, to gate on. Nothing changes."""
        measured = self._measurement(y, observation, noise_cov, observation_offset, noise_radius)
        seen = ~np.isnan(value := measured.innovation)
        planner, _ = self._solve(measured, seen)
        factor, unbounded = planner.table.innovation[1], planner.unbounded.get(1, seen & False)
        cov, used = factor @ factor.T, seen & ~unbounded
        cov[~seen], cov[:, ~seen], cov[unbounded, unbounded] = np.nan, np.nan, np.inf
        white = regression(np.eye(len(cov)), factor[used]) @ value[used]
        return Innovation(value, cov, float(white @ white))

    def predict(
        self,
        control: Any = None,
        *,
        transition: Any = None,
        process_cov: Any = None,
        state_offset: Any = None,
        control_matrix: Any = None,
        state_radius: Any = None,
        time_step: Any = None,
    ) -> lf.Array:
        """Move on one step and return the predicted state. A step with no update is a gap."""
        setting, n = self._setting, len(self.state)
        axis, changed = setting.states, transition is not None
        matrix = self._square("transition", transition, n, axis)
        factor = self._factor("process_cov", process_cov, n, axis)
        reach, weighted = self._reach("state_radius", state_radius, factor, axis)
        if time_step is not None:
            duration, weighted = lf.checks.as_number(time_step, "time_step", at_least=0), True
            reach = arguments.lasting(reach, duration, setting.relative)
        elif setting.durations is not None:
            if changed:
                raise _belongs_to_model("time_step", "transition")
            durations = self._now(setting.durations, "time_step")
            reach = arguments.lasting(reach, durations, setting.relative)
        push = self._offset("state_offset", state_offset, n, axis, "transition" * changed)
        if control is not None or control_matrix is not None or setting.control_matrix is not None:
            push = push + self._steering(control, control_matrix, changed)
        if self._move is not None:
            nothing = np.zeros((1, 1, n)), np.zeros((1, 1, 1)), np.zeros((1, 1, 0))
            self._commit(_Measurement(nothing, push, False, self._channels), np.zeros(1, bool))
        if state_radius is not None or (time_step is not None and setting.durations is None):
            self._scope = _OF_EACH_CALL
        self._move, self._weighted = (writable(matrix), factor, reach), weighted
        self.state, self.time = lf.checks.read_only(matrix[0].dot(self.state) + push), self.time + 1
        return self.state

    def __repr__(self) -> str:
        return f"Tracker(time={self.time}, state={self.state!r})"

    def _solve(self, measured: _Measurement, seen: toolkit.Mask) -> tuple[Planner, Steps]:
        n, k = len(self.state), len(seen)
        move = self._move or (np.eye(n)[None], np.zeros((1, n, 0)), np.zeros((1, n, 0)))
        steps = Steps._make(move + measured.parts)
        weighted = self._setting.weighted or self._weighted or measured.weighted
        last = self._planners.get(k) or self._planner(k)
        return last.step(self._posterior, self._diffuse, steps, seen, weighted), steps

    def _commit(self, measured: _Measurement, seen: toolkit.Mask) -> tuple[Planner, lf.Array]:
        planner, steps = self._solve(measured, seen)
        terms = self._terms.copy()
        sums = terms.carry(steps, planner.table.gain, _ROW)[0]
        if self._diffuse.size:
            self._diffuse = planner.diffuse.get(1, self._diffuse[:, :0])
            unbound(sums, self._diffuse)
        self._planners[len(seen)], self._terms, self._move = planner, terms, None
        self._posterior, self._channels = planner.table.posterior[1], measured.channels
        return planner, sums

    def _measurement(
        self, y: Any, observation: Any, noise_cov: Any, offset: Any, radius: Any
    ) -> _Measurement:
        setting, own, other = self._setting, self._channels, observation is not None
        if other:
            matrix, axis = self._sensor(observation, noise_cov is None)
            if radius is None and setting.weighted and not arguments.is_round(setting.noise_reach):
                raise _belongs_to_model("noise_radius", "observation")
        else:
            matrix, axis = self._now(setting.system.observation, "observation"), own
        k = matrix.shape[1]
        passed = {"noise_cov": noise_cov, "noise_radius": radius, "offset": offset, "y": y}
        values = shaped(arguments.as_read(y, "y", missing=True), "y", (k,))
        if k > 1 and any(labels_of(value) is not arguments.UNLABELLED for value in passed.values()):
            # Each argument of the call that has an order must agree on it.
            names = {
                name: _names(value, k)
                for name, value in passed.items()
                if np.size(value) > 1 or isinstance(value, Mapping)
            }
            axis = axis.joined(**{f"this call's {name}": labels for name, labels in names.items()})
            values = axis.arrange("this call's y", values)
            if names["y"] is not None and not other and "an earlier y" not in own.arguments:
                own = own.joined(**{"an earlier y": names["y"]})
        factor = self._factor("noise_cov", noise_cov, k, axis)
        offset = self._offset("observation_offset", offset, k, axis, "observation" * other)
        reach, weighted = self._reach("noise_radius", radius, factor, axis)
        innovation = values - offset - matrix[0].dot(self.state)
        return _Measurement((writable(matrix), factor, reach), innovation, weighted, own)

    def _sensor(self, observation: Any, with_own_noise: bool) -> tuple[lf.Array, Axis]:
        """A matrix that was passed, and the axis of its channels."""
        given, labels = arguments.as_read(observation, "observation"), labels_of(observation)
        shape = len(given) if given.ndim > 1 else 1, len(self.state)
        matrix, rows = shaped(given, "observation", shape), labels.index if given.ndim > 1 else None
        matrix = _arranged(
            self._setting.states, "observation", labels.of_last_axis(given.ndim), matrix, 1
        )
        if with_own_noise and self._channels.labels is not None:
            axis = self._channels.joined(observation=rows)
            return axis.arrange("observation", matrix, 0)[None], axis
        return matrix[None], _UNNAMED if rows is None else Axis({"observation": rows})

    def _now(self, part: lf.Array, name: str) -> lf.Array:
        """The present step of a part, as a stack of one."""
        if len(part) == 1:
            return part
        arguments.check_length(part, name, self.time + 1)
        return part[self.time : self.time + 1]

    def _square(self, name: str, given: Any, size: int, axis: Axis) -> lf.Array:
        if given is None:
            part = self._now(getattr(self._setting.system, name), name)
            if part.shape[1] != size:
                raise _belongs_to_model(name, "observation")
            return part
        matrix = arguments.as_read(given, name)
        matrix = shaped(matrix if matrix.ndim else matrix * np.eye(size), name, (size, size))
        if (labels := labels_of(given)).columns:
            matrix = _arranged(axis, name, labels.columns, matrix, 1)
            matrix = _arranged(axis, name, labels.index or labels.columns, matrix, 0)
        return matrix[None]

    def _factor(self, name: str, given: Any, size: int, axis: Axis) -> lf.Array:
        return factors_of(self._square(name, given, size, axis), name)

    def _reach(self, name: str, given: Any, factor: lf.Array, axis: Axis) -> tuple[lf.Array, bool]:
        """D, and whether the radius that was ``given`` differs between directions."""
        setting, size, uneven = self._setting, factor.shape[1], False
        if given is None:
            reach = self._now(setting.state_rate if "state" in name else setting.noise_reach, name)
            if reach.shape[1] != size:  # another sensor, under the one radius
                given = float(reach[0, 0, 0]) if reach.size else 0.0
        if type(given) is float and 0 <= given < np.inf:
            reach = given * np.eye(size, size if given else 0)[None]
        elif given is not None:
            radii = arguments.as_radii(given, name)
            reach, names = arguments.reach_of(radii, name, size, setting.relative)
            if len(reach) > 1:
                raise lf.InputError(
                    f"{name} must be a number, {size} numbers or a matrix of {size} rows here, but "
                    f"its shape is {np.shape(radii)}."
                )
            uneven = not arguments.is_round(reach)
            _, reach = arguments.joined(axis, name, reach, names)
        return writable(arguments.scaled(reach, factor, setting.relative)), uneven

    def _offset(self, name: str, given: Any, size: int, axis: Axis, replaced: str) -> Any:
        """The model's offset goes with its own matrix, and so not with one that ``replaced`` it."""
        if given is not None:
            offset = arguments.as_labelled(given, name)
            if not np.ndim(offset):
                return offset
            values = shaped(np.asarray(offset), name, (size,))
            return _arranged(axis, name, _names(offset, size), values, -1)
        offset = self._now(getattr(self._setting.system, name), name)[0]
        if replaced and np.count_nonzero(offset):
            raise _belongs_to_model(name, replaced)
        return 0.0 if replaced else offset

    def _steering(self, control: Any, given: Any, changed: bool) -> lf.Array:
        setting, axis = self._setting, self._setting.inputs
        arguments.check_controls(
            setting.control_matrix if given is None else given, control, "control"
        )
        inputs = arguments.as_labelled(control, "control")
        values = np.ravel(inputs)
        if given is not None:
            labels, matrix = labels_of(given), lf.checks.as_array(given, "control_matrix")
            matrix = shaped(matrix, "control_matrix", (len(self.state), len(values)))
            matrix = _arranged(setting.states, "control_matrix", labels.index, matrix, 0)
            axis = Axis({"control_matrix": labels.columns})
        elif changed and values.any():
            raise _belongs_to_model("control_matrix", "transition")
        else:
            assert setting.control_matrix is not None
            matrix = self._now(setting.control_matrix, "control_matrix")[0]
        values = shaped(np.asarray(inputs), "control", matrix.shape[1:])
        names = labels_of(inputs).of_last_axis(np.ndim(inputs))
        return matrix @ _arranged(axis, "control", names, values, -1)


def _names(value: Any, size: int) -> Names:
    """The labels of a vector, a row, a column or a square matrix, along its ``size`` entries."""
    labels = labels_of(value)
    return labels.columns if labels.columns and len(labels.columns) == size else labels.index


def _arranged(axis: Axis, name: str, names: Names, array: lf.Array, along: int) -> lf.Array:
    """One argument of a call, in the order of an axis."""
    if names is None:
        return array
    return axis.joined(**{(key := f"this call's {name}"): names}).arrange(key, array, along)


def _belongs_to_model(name: str, replaced: str) -> lf.InputError:
    return lf.InputError(
        f"The filter's {name} goes with the model's own {replaced}, which this call replaces. "
        f"Pass {name} too, even if it is 0 or the same."
    )
