"""The robust Kalman filter."""

import copy
import math
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering import series
from leastfav_wasserstein.filtering.series import FilterEstimate
from leastfav_wasserstein.filtering.steady import settle
from leastfav_wasserstein.filtering.tracker import Tracker, check_controls, check_length
from leastfav_wasserstein.filtering.updates import Update, Updater
from leastfav_wasserstein.radii.search import SEARCH_TOL, best_radii
from leastfav_wasserstein.solver.matrices import ratio
from leastfav_wasserstein.solver.solve import MAX_ITERATIONS, TOL

_MATRICES = "transition", "process_cov", "observation", "noise_cov"


def _as_state_radius(value: Any) -> float:
    return lf.checks.as_number(value, "state_radius", at_least=0)


def _as_noise_radius(value: Any) -> float:
    return lf.checks.as_number(value, "noise_radius", at_least=0)


def _as_control_matrix(value: Any) -> lf.Array | None:
    if value is None:
        return None
    matrix = lf.checks.as_array(value, "control_matrix", ndim=(0, 1, 2, 3))
    return matrix.reshape(1, -1, 1) if matrix.ndim < 2 else matrix.reshape(-1, *matrix.shape[-2:])


@attrs.frozen(eq=False)
class RobustKalmanFilter(lf.Estimator):
    """A Kalman filter that distrusts its model, for any model with a `lf.LinearSystem`.

    Each update has the gain with the least worst-case mean square error, when the prediction's
    error lies within Wasserstein distance ``state_radius`` of its nominal distribution and the
    noise within ``noise_radius`` of its own. The worst error's covariance is carried forward. The
    bound is per step, not over the path. With both radii 0 this is the Kalman filter.

    ``node`` gives the model's parameters, in order or by name. ``control_matrix`` B, of shape
    (n, p) or (T, n, p), adds B·u[t] to x[t + 1]. ``tol`` is each update's certified relative gap.

    >>> level = lf.create("state_space", transition=1, process_cov=1, noise_cov=2)
    >>> for radius in (0, 1):
    ...     print(RobustKalmanFilter(level, radius, 0).steady_state().gain.round(2))
    [[0.5]]
    [[0.77]]
    """

    model: lf.HasLinearSystem
    state_radius: float = attrs.field(converter=_as_state_radius)
    noise_radius: float = attrs.field(converter=_as_noise_radius)
    node: Any = attrs.field(default=None, kw_only=True, converter=copy.deepcopy)
    control_matrix: lf.Array | None = attrs.field(
        default=None, converter=_as_control_matrix, kw_only=True
    )
    tol: float = attrs.field(default=TOL, converter=lf.checks.as_tol, kw_only=True)
    max_iterations: int = attrs.field(
        default=MAX_ITERATIONS, converter=lf.checks.as_max_iterations, kw_only=True
    )
    system: lf.LinearSystem = attrs.field(init=False, repr=False)
    _trained: tuple[float, float] | None = attrs.field(default=None, kw_only=True, repr=False)
    """The radii that `from_series` chose."""

    @system.default
    def _system(self) -> lf.LinearSystem:
        lf.require(self.model, lf.HasLinearSystem, by="RobustKalmanFilter")
        system = self.model.linear_system(self.node)
        n = len(system.initial_mean)
        if self.control_matrix is not None and self.control_matrix.shape[1] != n:
            raise lf.InputError(
                f"control_matrix must have {n} rows, one for each state, but it has "
                f"{self.control_matrix.shape[1]}."
            )
        return system

    @classmethod
    def from_series(
        cls,
        model: lf.HasLinearSystem,
        y: Any,
        *,
        controls: Any = None,
        node: Any = None,
        control_matrix: Any = None,
        tol: float = TOL,
    ) -> Self:
        """The filter whose radii best predict the training series ``y``, one step ahead.

        Each step is predicted from those before it, so no true states are needed. Each channel's
        squared error counts relative to the Kalman filter's.
        """
        kalman = cls(model, 0, 0, node=node, control_matrix=control_matrix, tol=tol)
        nominal = kalman.estimate(y, controls=controls)
        # A prediction counts once the step before it has left nothing diffuse.
        counted = np.isfinite(nominal.risk[..., :-1, None]) & ~np.isnan(
            nominal.innovations[..., 1:, :]
        )
        if not counted.any():
            raise lf.InputError(
                "y is too short to choose radii from: no entry can be predicted from the steps "
                "before it. Give a longer training series, or the radii themselves."
            )

        def errors(result: FilterEstimate) -> lf.Array:
            squared = np.where(counted, result.innovations[..., 1:, :], 0) ** 2
            return np.asarray(squared.reshape(-1, squared.shape[-1]).sum(axis=0))

        def loss(state_radius: float, noise_radius: float) -> float:
            rough = attrs.evolve(
                kalman, state_radius=state_radius, noise_radius=noise_radius, tol=SEARCH_TOL
            )
            return float(ratio(errors(rough.estimate(y, controls=controls)), baseline).sum())

        baseline, updates = errors(nominal), nominal.updates
        variances = np.trace(updates.predicted_cov, axis1=1, axis2=2)[nominal.schedule]
        noise_variances = np.trace(kalman.system.noise_cov, axis1=1, axis2=2)
        scales = math.sqrt(np.median(variances)), math.sqrt(np.median(noise_variances))
        radii = best_radii(loss, scales)
        return attrs.evolve(kalman, state_radius=radii[0], noise_radius=radii[1], trained=radii)

    def estimate(self, y: Any, *, controls: Any = None) -> FilterEstimate:
        """Filter a series (T,) or (T, k), or many (S, T, k). NaN marks a missing entry.

        ``controls`` are (T, p), or (S, T, p); row t acts between steps t and t + 1.
        """
        given = lf.checks.as_array(y, "y", ndim=(1, 2, 3), missing=True, copy=False)
        lf.checks.same_order(getattr(self.model, "labels", {}) | {"y": lf.checks.labels_of(y)})
        _, k, n = self.system.observation.shape
        stack = _as_stack(given, "y", k)
        steps = stack.shape[1]
        for name in (*_MATRICES, "state_offset", "observation_offset"):
            check_length(getattr(self.system, name), name, steps)
        lf.checks.within_memory((*stack.shape[:2], n), "The states", "Use start() and a loop.")
        pushes = self._pushes(controls, *stack.shape[:2])
        updates, schedule = series.plan(self.system, self._updater(), ~np.isnan(stack))
        states, innovations = series.run(self.system, updates.gain, schedule, stack, pushes)
        if given.ndim < 3:
            states, innovations, schedule = states[0], innovations[0], schedule[0]
        bounded = np.isfinite(updates.risk)
        return FilterEstimate(
            value=states,
            guarantee=self._guarantee(
                updates.risk[bounded].max() if bounded.any() else math.inf, late=not bounded.all()
            ),
            index=lf.checks.labels_of(y).index,
            innovations=innovations,
            updates=updates,
            schedule=schedule,
        )

    def start(self) -> Tracker:
        """A running filter, to be fed with `Tracker.update` and `Tracker.predict`."""
        return Tracker(self.system, self.control_matrix, self._updater(), self._guarantee)

    def steady_state(self) -> Update:
        """The update at which the filter settles, with constant matrices and no gaps."""
        for name in _MATRICES:
            if np.ptp(getattr(self.system, name), axis=0).any():
                raise lf.InputError(
                    f"{name} changes with time, so there is no steady state. Use estimate(y).gains."
                )
        return settle(self.system, self._updater())

    def _updater(self) -> Updater:
        return Updater(self.state_radius, self.noise_radius, self.tol, self.max_iterations)

    def _pushes(self, controls: Any, count: int, steps: int) -> lf.Array:
        offset = self.system.state_offset[None, :steps]
        check_controls(self.control_matrix, controls, "controls")
        if self.control_matrix is None:
            return offset
        check_length(self.control_matrix, "control_matrix", steps)
        given = lf.checks.as_array(controls, "controls", ndim=(1, 2, 3), copy=False)
        inputs = _as_stack(given, "controls", self.control_matrix.shape[2])
        if len(inputs) not in (1, count) or inputs.shape[1] != steps:
            raise lf.InputError(
                f"controls must have a row for each of the {steps} steps of y, for all its series "
                f"or for each, but its shape is {given.shape}. The last row has no effect."
            )
        return np.asarray(offset + (self.control_matrix[:steps] @ inputs[..., None])[..., 0])

    def _guarantee(self, bound: float, *, late: bool = False) -> lf.Guarantee:
        if math.isinf(bound):
            return lf.Guarantee(kind="none", scope="y has not yet fixed the diffuse start")
        radii = self.state_radius, self.noise_radius
        return lf.Guarantee(
            kind="error_per_step",
            bound=float(bound),
            scope=f"in total over the states{', once the diffuse start is over,' * late} for every "
            f"prediction error within Wasserstein distance {radii[0]:g} and every noise within "
            f"{radii[1]:g} of that step's nominal distribution; the bound is per step, not over "
            "the path"
            + ", and the radii were chosen for prediction error, not for coverage"
            * (radii == self._trained),
            assumptions=("each step's noise is independent of its prediction error",),
        )


def _as_stack(array: lf.Array, name: str, width: int) -> lf.Array:
    """(S, T, width). A vector is one number a step."""
    stack = array.reshape(1, -1, 1) if array.ndim == 1 else array.reshape(-1, *array.shape[-2:])
    if stack.shape[2] != width:
        raise lf.InputError(
            f"{name} must have shape (T, {width}), or (series, T, {width}) for many series, but "
            f"its shape is {array.shape}."
        )
    return stack
