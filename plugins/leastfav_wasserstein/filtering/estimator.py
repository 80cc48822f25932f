"""The robust Kalman filter."""

import copy
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_wasserstein.filtering import arguments
from leastfav_wasserstein.filtering.arguments import Setting, as_stack, check_length
from leastfav_wasserstein.filtering.passes import ForwardPass, audit
from leastfav_wasserstein.filtering.path import PathBound, guarantee_of, risks, settled_sums
from leastfav_wasserstein.filtering.planning import Planner
from leastfav_wasserstein.filtering.series import FilterEstimate, StateEstimate
from leastfav_wasserstein.filtering.steady import SteadyState, settle
from leastfav_wasserstein.filtering.steps import Indices, Steps, compiled, kinds_of, writable
from leastfav_wasserstein.filtering.tracker import Tracker
from leastfav_wasserstein.filtering.training import best_relative_radii, deviance
from leastfav_wasserstein.solver.solve import MAX_ITERATIONS, TOL

_TRAINING_TOL = 1e-4


@attrs.frozen(eq=False)
class RobustKalmanFilter(lf.Estimator):
    """A Kalman filter that distrusts its model, for any model with a `lf.LinearSystem`.

    Each step may disturb the state and the measurement by anything whose root mean square size is
    within ``state_radius`` and ``noise_radius``. Each gain is chosen against the worst case of its
    step, and the result's ``risk`` bounds the real error along the whole path. With both radii 0
    this is the Kalman filter.

    A radius is a number, one for each state or channel, a matrix D that allows Dδ for δ of size 1,
    or one of those for each step. ``relative`` radii are multiples of the nominal noise. With a
    ``time_step``, or one for each step, ``state_radius`` is for a unit of time.

    ``node`` gives the model's parameters, in order, by name or as a result. ``control_matrix`` B,
    of shape (n, p) or (T, n, p), adds B·u[t] to x[t + 1]. ``tol`` is each update's relative gap.

    >>> level = lf.create("state_space", transition=1, process_cov=1, noise_cov=2)
    >>> for radius in (0, 1):
    ...     print(RobustKalmanFilter(level, radius, 0).steady_state().gain.round(2))
    [[0.5]]
    [[0.77]]
    """

    model: lf.HasLinearSystem
    state_radius: Any = attrs.field(**checks.checked(arguments.as_radii))
    noise_radius: Any = attrs.field(**checks.checked(arguments.as_radii))
    relative: bool = attrs.field(default=False, kw_only=True, **checks.checked(checks.as_flag))
    time_step: Any = attrs.field(
        default=None, kw_only=True, **checks.checked(arguments.as_durations, optional=True)
    )
    node: Any = attrs.field(default=None, kw_only=True, converter=copy.deepcopy)
    control_matrix: Any = attrs.field(
        default=None,
        kw_only=True,
        **checks.checked(arguments.as_labelled, optional=True, ndim=(0, 1, 2, 3)),
    )
    tol: float = attrs.field(default=TOL, converter=checks.as_tol, kw_only=True)
    max_iterations: int = attrs.field(
        default=MAX_ITERATIONS, converter=checks.as_max_iterations, kw_only=True
    )
    _trained: str = attrs.field(default="", kw_only=True, repr=False)
    """The words for the radii that `from_series` chose."""
    _setting: Setting = attrs.field(init=False, repr=False)

    @_setting.default
    def _checked(self) -> Setting:
        lf.require(self.model, lf.HasLinearSystem, by="RobustKalmanFilter")
        names = "state_radius", "noise_radius", "relative", "time_step", "control_matrix"
        return Setting.of(self.model, self.node, **{name: getattr(self, name) for name in names})

    @property
    def system(self) -> lf.LinearSystem:
        """The model's matrices."""
        return self._setting.system

    @classmethod
    def from_series(
        cls,
        model: lf.HasLinearSystem,
        y: Any,
        *,
        time_step: Any = None,
        controls: Any = None,
        node: Any = None,
        control_matrix: Any = None,
        tol: float = TOL,
    ) -> Self:
        """The filter whose relative radii best predict the training series ``y``, step by step.

        Each step is predicted from those before it, so no true states are needed.
        """
        settings = {"time_step": time_step, "node": node, "control_matrix": control_matrix}
        kalman = cls(model, 0, 0, relative=True, tol=tol, **settings)
        stack, pushes, *_ = kalman._read(y, controls)

        units: tuple[Any, Any] = 1.0, 1.0
        if not kalman.system.process_cov.any():  # so the nominal errors stand in for it
            covs = kalman.estimate(y, controls=controls).updates.predicted_cov
            early = covs[min(covs.shape[1], len(covs) - 1)]  # once a diffuse start can be over
            state, noise = (np.sqrt(x.diagonal()) for x in (early, kalman.system.noise_cov[0]))
            kalman, units = attrs.evolve(kalman, relative=False), (state, noise)

        def with_radii(state: float, noise: float, tol: float) -> Any:
            radii = {"state_radius": state * units[0], "noise_radius": noise * units[1]}
            return attrs.evolve(kalman, **radii, tol=tol)

        def loss(state: float, noise: float) -> float:
            try:
                return deviance(with_radii(state, noise, _TRAINING_TOL)._run(stack, pushes))
            except lf.LeastfavError:
                if state or noise:  # radii with which the filter fails are no candidates
                    return np.inf
                raise

        chosen: Self = with_radii(*best_relative_radii(loss, np.isfinite(stack).sum()), tol)
        return attrs.evolve(chosen, trained=chosen._radii)

    def estimate(self, y: Any, *, controls: Any = None) -> FilterEstimate:
        """Filter a series (T,) or (T, k), or many (S, T, k). NaN marks a missing entry.

        ``controls`` are (T, p), or (S, T, p); row t acts between steps t and t + 1.
        """
        stack, pushes, index, which = self._read(y, controls)
        run = self._run(stack, pushes)
        return FilterEstimate(
            **self._fields(run.states, run.sums(), run.patterns, index, which),
            innovations=run.innovations[which],
            updates=run.planner.updates(slice(1, run.planner.count)),
            schedule=run.rows[run.patterns][which] - 1,
        ).made_by(self, y)

    def smooth(self, y: Any, *, controls: Any = None) -> StateEstimate:
        """Each state from the whole series, with a bound of its own. See `estimate`."""
        stack, pushes, index, which = self._read(y, controls)
        run = self._run(stack, pushes)
        states, sums = run.smoothed()
        fields = self._fields(states, sums, run.patterns, index, which)
        return StateEstimate(**fields).made_by(self, y)

    def start(self) -> Tracker:
        """A running filter, to be fed with `Tracker.update` and `Tracker.predict`."""
        return Tracker(self._setting, self._planner(), self._scope)

    def steady_state(self) -> SteadyState:
        """The update at which the filter settles, with constant matrices and no gaps."""
        steps = self._constant("Use estimate(y).")
        update = settle(self._planner()(steps.noise.shape[1]), steps, self._setting.weighted)
        risk, state_risks = risks(settled_sums(steps.at(1), update.gain))
        fields = attrs.asdict(update, recurse=False)
        return SteadyState(**fields, risk=float(risk), state_risks=state_risks)

    def worst_case(self, gains: Any, y: Any = None) -> PathBound:
        """What disturbances within these radii can do to another filter of the same model.

        ``gains`` is one gain (n, k), one for each step (T, n, k), or a `RobustKalmanFilter`, such
        as the Kalman filter with radii 0. A series ``y`` gives the steps and their gaps. Without
        one, the bound for a single gain or a filter is that of the long run.
        """
        setting, (_, k, n) = self._setting, self.system.observation.shape
        seen = None if y is None else ~np.isnan(self._read_series(y)[0])
        if seen is not None and len(seen) > 1:
            raise lf.InputError(f"y must be one series here, but it holds {len(seen)}.")
        if isinstance(gains, RobustKalmanFilter):
            gains = self._gains_of(gains, seen)
        gains = gains.gains if isinstance(gains, FilterEstimate) else gains
        stack, labels = checks.as_array(gains, "gains", ndim=(0, 1, 2, 3)), checks.labels_of(gains)
        many = stack.ndim == 3 or stack.size > n * k
        stack = arguments.shaped(stack, "gains", (len(stack) if many else 1, n, k))
        names = labels.index, labels.columns
        if np.shape(gains)[-2:] != (n, k):  # an axis of length 1 was left out
            last = labels.of_last_axis(np.ndim(gains))
            names = (last, None) if k == 1 else (None, last)
        stack = setting.states.joined(gains=names[0]).arrange("gains", stack, -2)
        stack = setting.channels.joined(gains=names[1]).arrange("gains", stack)
        if seen is None and not many:
            sums = settled_sums(self._constant("Pass y.").at(1), stack[0])
            risk, state_risks = risks(sums)
            guarantee = guarantee_of(risk := float(risk), self._scope, "in the long run")
        else:
            seen = np.ones((len(stack), k), bool) if seen is None else seen[0]
            check_length(stack, "gains", len(seen))
            sums = audit(setting, stack[: len(seen)] * seen[:, None], setting.kinds(seen[None])[0])
            risk, state_risks = risks(sums)
            guarantee = guarantee_of(risk, self._scope)
        nominal = np.nan_to_num(sums[..., 0, :-1], nan=np.inf, posinf=np.inf)
        return PathBound(
            risk=risk,
            state_risks=state_risks,
            nominal_risks=nominal,
            guarantee=guarantee,
            names=setting.names,
        )

    def _gains_of(self, other: "RobustKalmanFilter", seen: toolkit.Mask | None) -> lf.Array:
        for name in "transition", "observation":
            if not np.array_equal(getattr(self.system, name), getattr(other.system, name)):
                raise lf.InputError(
                    f"gains is a filter with another {name}, and the bound is for filters that "
                    "predict with this model's. Let the two differ in their noises only."
                )
        if seen is None:
            return other.steady_state().gain
        run = other._run(np.where(seen, 0.0, np.nan), self.system.state_offset[None, :1])
        return np.asarray(run.planner.table.gain[run.rows[0]])

    def _planner(self, size: int = 1) -> "partial[Planner]":
        """Called with the number of channels."""
        n, settings = len(self.system.initial_mean), (self.tol, self.max_iterations)
        return partial(Planner.of, n, self._setting.diffuse, *settings, size)

    def _constant(self, remedy: str) -> Steps:
        for name, part in self._setting.parts.items():
            if np.ptp(part, axis=0).any():
                raise lf.InputError(f"{name} changes with time, so nothing settles. {remedy}")
        return self._setting.steps(1)

    def _read_series(self, y: Any) -> tuple[lf.Array, checks.Labels, Any]:
        """The stack (S, T, k), its labels, and the index that takes a result back to y's shape."""
        channels, labels = self._setting.channels, checks.labels_of(y)
        checks.require_time_order(labels, "y")
        given = checks.as_array(y, "y", ndim=(1, 2, 3), missing=True, copy=False)
        channels.joined(y=labels.columns)  # refuses an order that the radii leave ambiguous
        if given.ndim < 3 and hasattr(self.model, "arrange"):
            labels = checks.labels_of(y := self.model.arrange(y))
            given = checks.as_array(y, "y", missing=True, copy=False)
        stack = as_stack(given, "y", self.system.observation.shape[1])
        stack = channels.joined(y=labels.columns).arrange("y", stack)
        return stack, labels, slice(None) if given.ndim == 3 else 0

    def _read(self, y: Any, controls: Any) -> tuple[lf.Array, lf.Array, checks.Names, Any]:
        """y less its offset, and what is added to each prediction, as `_read_series`."""
        setting, (stack, labels, which) = self._setting, self._read_series(y)
        count, steps, _ = stack.shape
        checks.within_memory(
            (count, steps, 2 * len(self.system.initial_mean) + 2),
            "The states' bounds",
            "Use start() and a loop.",
        )
        for name in "state_offset", "observation_offset":
            check_length(getattr(self.system, name), name, steps)
        times = checks.Axis({"y": labels.index, **setting.times})
        for name in setting.times:  # they stay as they are, and so must be in the order of y
            checks.Axis({"y": labels.index, name: setting.times[name], "the filter": None})
        pushes = self.system.state_offset[None, :steps]
        arguments.check_controls(self.control_matrix, controls, "controls")
        if (matrix := setting.control_matrix) is not None:
            check_length(matrix, "control_matrix", steps)
            given = checks.as_array(controls, "controls", ndim=(1, 2, 3), copy=False)
            inputs, own = as_stack(given, "controls", matrix.shape[2]), checks.labels_of(controls)
            if len(inputs) not in (1, count) or inputs.shape[1] != steps:
                raise lf.InputError(
                    f"controls must have a row for each of the {steps} steps of y, for all its "
                    f"series or for each, but its shape is {given.shape}. The last has no effect."
                )
            checks.require_time_order(own, "controls")
            times = times.joined(controls=own.index)
            inputs = setting.inputs.joined(controls=own.columns).arrange("controls", inputs)
            pushes = pushes + toolkit.apply(matrix[:steps], times.arrange("controls", inputs, -2))
        stack = stack - self.system.observation_offset[:steps]
        return stack, pushes, labels.index, which

    def _run(self, stack: lf.Array, pushes: lf.Array) -> ForwardPass:
        setting, (count, length, k), seen = self._setting, stack.shape, ~np.isnan(stack)
        steps, (firsts, patterns) = setting.steps(length), kinds_of(seen.reshape(count, -1))
        planner, seen = self._planner(len(firsts) * length)(k), writable(seen[firsts])
        each = zip(seen, setting.kinds(seen), strict=True)
        rows = np.array([planner.plan(steps, *series, setting.weighted) for series in each])
        innovations, states = writable(stack), np.empty((count, length, len(steps.process[0])))
        given = rows[patterns], planner.table.gain, steps.transition, steps.observation
        start = map(writable, (pushes, self.system.initial_mean))
        compiled("_plan").run_means(innovations, *given, *start, states)
        return ForwardPass(steps, planner, rows, patterns, states, innovations)

    def _fields(
        self, states: lf.Array, sums: lf.Array, patterns: Indices, index: Any, which: Any
    ) -> dict[str, Any]:
        risk, state_risks = risks(sums, states if len(states) == 1 else None)
        if len(states) > 1:  # series share their bounds, unless the spacing of floats tells
            risk, state_risks = risk[patterns], state_risks[patterns]
            if np.spacing(max(states.max(), -states.min())) ** 2 > state_risks.min():
                risk, state_risks = risks(sums[patterns], states)
        risk, state_risks = risk[which], state_risks[which]
        return {
            "value": states[which],
            "guarantee": guarantee_of(risk, self._scope),
            "names": self._setting.names,
            "index": index,
            "risk": risk,
            "state_risks": state_risks,
        }

    @property
    def _radii(self) -> str:
        words = [
            "the given radii" if np.size(radius) > 6 or np.ndim(radius) > 1
            else f"({', '.join(map('{:g}'.format, np.asarray(radius)))})" if np.ndim(radius)
            else f"{radius:g}"
            for radius in (self.state_radius, self.noise_radius)
        ]  # fmt: skip
        relative = ", relative to the nominal noises" * self.relative
        words[0] += " per unit of time" * (self.time_step is not None)
        return f"{words[0]} in the state and {words[1]} in the measurement{relative}"

    @property
    def _scope(self) -> str:
        chosen = "; these radii were chosen for prediction error, not for coverage"
        return arguments.scope(self._radii) + chosen * (self._radii == self._trained)
