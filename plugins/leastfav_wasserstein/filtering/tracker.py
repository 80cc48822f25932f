"""Filter a stream, one step at a time and in constant memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.series import at
from leastfav_wasserstein.filtering.spread import Spread, factor_of
from leastfav_wasserstein.filtering.updates import Update, Updater, remember
from leastfav_wasserstein.plots import filtering as plots


@attrs.frozen(eq=False, kw_only=True)
class StepEstimate(lf.Estimate):
    """The state (n,) after one update."""

    stored_as = "leastfav_wasserstein.StepEstimate"

    innovation: lf.Array
    """(k,): y less its prediction, and NaN where y is missing."""
    update: Update

    @property
    def risk(self) -> float:
        """The worst mean square error of this step, summed over the states."""
        return float(self.update.risk)

    @property
    def risk_lower(self) -> float:
        """No gain guarantees less."""
        return float(self.update.risk_lower)

    @property
    def state_risks(self) -> lf.Array:
        """(n,): each state's own worst mean square error."""
        return self.update.state_risks

    def columns(self) -> Mapping[str, lf.Array]:
        return {"estimate": self.value, "own worst case": self.state_risks}

    def limits(self) -> lf.plots.Limits:
        return lf.plots.Limits.around(self.value, np.sqrt(self.state_risks), plots.STEP_ERROR)


@attrs.define(eq=False, repr=False)
class Tracker:
    """A running filter, from `RobustKalmanFilter.start`. It begins at time 0, before y[0].

    A matrix passed to `update` or `predict` replaces the model's for that call. A call that raises
    leaves the estimate as it was.
    """

    _system: lf.LinearSystem
    _control_matrix: lf.Array | None
    _updater: Updater
    _guarantee: Callable[[float], lf.Guarantee]
    time: int = attrs.field(default=0, init=False)
    state: lf.Array = attrs.field(init=False)
    """(n,): the latest estimate or prediction."""
    _spread: Spread = attrs.field(init=False)
    _updated: bool = attrs.field(default=False, init=False)
    _known: dict[tuple[bytes, ...], tuple[Update, Spread]] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self.state, self._spread = self._system.initial_mean, Spread.initial(self._system)

    def update(self, y: Any, *, observation: Any = None, noise_cov: Any = None) -> StepEstimate:
        """Take in the measurement (k,) of the present step. NaN marks a missing entry."""
        n = len(self.state)
        if observation is None:
            matrix, offset = self._part("observation"), self._part("observation_offset")
        else:
            matrix = np.atleast_2d(lf.checks.as_array(observation, "observation", copy=False))
            matrix = _shaped(matrix, "observation", (len(matrix), n))
            offset = self._offset_for(len(matrix))
        k = len(matrix)
        factor = self._factor("noise_cov", noise_cov, k)
        y = _shaped(lf.checks.as_array(y, "y", missing=True, copy=False), "y", (k,))
        seen = ~np.isnan(y)
        update, self._spread = self._solved(matrix, factor, seen)
        innovation = y - offset - matrix @ self.state
        self.state = lf.checks.read_only(self.state + update.gain @ np.where(seen, innovation, 0))
        self._updated = True
        return StepEstimate(
            value=self.state,
            guarantee=self._guarantee(float(update.risk)),
            innovation=innovation,
            update=update,
        )

    def predict(
        self, control: Any = None, *, transition: Any = None, process_cov: Any = None
    ) -> lf.Array:
        """Move on one step and return the predicted state. A step with no update is a gap."""
        n = len(self.state)
        if transition is None:
            matrix = self._part("transition")
        else:
            matrix = _square(lf.checks.as_array(transition, "transition"), "transition", n)
        factor, push = self._factor("process_cov", process_cov, n), self._part("state_offset")
        check_controls(self._control_matrix, control, "control")
        if self._control_matrix is not None:
            steering = self._now(self._control_matrix, "control_matrix")
            inputs = _shaped(lf.checks.as_array(control, "control"), "control", steering.shape[1:])
            push = push + steering @ inputs
        spread = self._spread
        if not self._updated:
            spread = self._solved(np.zeros((1, n)), np.zeros((1, 1)), np.zeros(1, dtype=bool))[1]
        self._spread, self._updated = spread.advanced(matrix, factor), False
        self.state, self.time = lf.checks.read_only(matrix @ self.state + push), self.time + 1
        return self.state

    def __repr__(self) -> str:
        return f"Tracker(time={self.time}, state={self.state!r})"

    def _solved(
        self, matrix: lf.Array, factor: lf.Array, seen: toolkit.Mask
    ) -> tuple[Update, Spread]:
        prior = self._spread.squared() if self._updated else self._spread
        key = prior.key(self._updater.resolution), *(a.tobytes() for a in (matrix, factor, seen))
        if key not in self._known:
            remember(self._known, key, self._updater(prior, matrix, factor, seen))
        return self._known[key]

    def _part(self, name: str) -> lf.Array:
        return self._now(getattr(self._system, name), name)

    def _now(self, part: lf.Array, name: str) -> lf.Array:
        check_length(part, name, self.time + 1)
        return at(part, self.time)

    def _offset_for(self, channels: int) -> lf.Array:
        offset = self._part("observation_offset")
        if len(offset) != channels and offset.any():
            raise lf.InputError(
                f"observation has {channels} rows, but the model's observation_offset has "
                f"{len(offset)} values. Subtract each sensor's offset from y instead."
            )
        return offset if len(offset) == channels else np.zeros(channels)

    def _factor(self, name: str, given: Any, size: int) -> lf.Array:
        if given is None:
            return _remembered_factor(_shaped(self._part(name), name, (size, size)).tobytes(), size)
        cov = _square(lf.checks.as_array(given, name, copy=False), name, size)
        return factor_of(lf.checks.as_covariance(cov, name))


def check_length(part: lf.Array, name: str, steps: int) -> None:
    """Refuse a part that changes with time, but not for this many steps."""
    if 1 < len(part) < steps:
        raise lf.InputError(
            f"{name} is given for {len(part)} steps, but {steps} are needed. Give it for every "
            "step; if you meant a diagonal matrix, pass numpy.diag(values)."
        )


def check_controls(control_matrix: lf.Array | None, controls: Any, name: str) -> None:
    """Refuse inputs without a matrix for them, and the reverse."""
    if (control_matrix is None) != (controls is None):
        raise lf.InputError(
            f"{name} and the filter's control_matrix go together, but only one was given. "
            "Give both, with zeros for no input, or neither."
        )


@functools.lru_cache(maxsize=4)
def _remembered_factor(cov: bytes, size: int) -> lf.Array:
    return lf.checks.read_only(factor_of(np.frombuffer(cov).reshape(size, size)))


def _square(array: lf.Array, name: str, size: int) -> lf.Array:
    """A number is a multiple of the identity."""
    return _shaped(array, name, (size, size)) if array.ndim else array * np.eye(size)


def _shaped(array: lf.Array, name: str, shape: tuple[int, ...]) -> lf.Array:
    """``array`` in this shape, from which it may differ by axes of length 1."""
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise lf.InputError(f"{name} must have shape {shape} here, but its shape is {array.shape}.")
    return np.ascontiguousarray(array.reshape(shape))
