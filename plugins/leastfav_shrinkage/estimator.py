"""The estimator of "On improved estimation in a conditionally Gaussian regression"."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import EPSILON, orthonormal_span
from leastfav_shrinkage.autoregressive import AutoregressiveNoise
from leastfav_shrinkage.bounds import Bounds
from leastfav_shrinkage.noise import NoiseModel, VectorNoise
from leastfav_shrinkage.ornstein_uhlenbeck import OrnsteinUhlenbeckLevy
from leastfav_shrinkage.regression import RegressionNoise
from leastfav_shrinkage.subspace import Subspace


@attrs.frozen(eq=False, kw_only=True)
class ShrinkageEstimate(lf.Estimate):
    """Each vector, pulled toward the target."""

    stored_as = "leastfav_shrinkage.ShrinkageEstimate"

    improvement: float
    """The total mean square error of each vector is at least this far below the unshrunk one."""
    threshold: float
    """c, the distance by which each vector moves."""
    factor: lf.Array
    """For each vector, the share of its distance from the target that is kept."""

    def facts(self) -> Mapping[str, object]:
        improvement = toolkit.format_bound(self.improvement, upper=False)
        facts: dict[str, object] = {"improvement": improvement, "threshold": self.threshold}
        return facts if self.factor.ndim else facts | {"factor": float(self.factor)}

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        from leastfav_shrinkage.drawing import draw_shrinkage

        if isinstance(estimator, Shrinkage):
            return [partial(draw_shrinkage, estimator.unshrunk(y), self)]
        return [self.plot]


class _Plan(NamedTuple):
    """All that does not depend on the data."""

    model: NoiseModel
    axis: lf.checks.Axis
    """The labels along θ."""
    ball: lf.Ball
    center: lf.Array | None
    subspace: Subspace
    target: str
    bounds: Bounds
    threshold_at: Callable[[float], float]
    threshold: float


@lf.checks.keeping_labels
def _as_toward(value: Any) -> str | lf.Array | lf.Estimate:
    if isinstance(value, lf.Estimate) and value.value.ndim == 1:
        return value
    if not isinstance(value, str):
        return lf.checks.as_array(value, "toward")
    if value not in ("center", "mean"):
        raise toolkit.unknown_name("value of toward (or give a matrix):", value, ["center", "mean"])
    return value


@attrs.frozen(eq=False)
class Shrinkage(lf.Estimator):
    """θ from Y = θ + ξ, as (1 − c/‖Y‖)₊ Y. Its risk is at least c² below that of Y.

    Args:
        model: A noise model, or a `LinearModel`, for which Y is the least-squares estimate.
        uncertainty: A `Ball`. θ lies within its radius of the target, toward which Y moves.
            Any other set stands for its ``bounding_ball()``.
        noise: With a `LinearModel`, the noise model of its errors.
        toward: The target: "center", the ball's; "mean", the vectors of equal coordinates; an
            earlier result; or a (p, k) matrix, for the span of its columns. The ball's centre
            shifts a subspace.
        constant: "sharp", or "paper" for a c that is never larger.
        positive_part: Whether Y stops at the target. The paper's estimator (5) does not.

    >>> from leastfav_shrinkage import ConditionallyGaussian
    >>> model = ConditionallyGaussian(dim=4, min_eigenvalue=1, max_eigenvalue=4)
    >>> result = Shrinkage(model, lf.Ball(radius=3)).estimate([0, 3, 0, 0])
    >>> result.value.round(9).tolist(), round(result.improvement, 9)
    ([0.0, 2.4, 0.0, 0.0], 0.36)
    """

    labels: dict[str, toolkit.Labels] = attrs.field(factory=dict, init=False, repr=False)
    model: NoiseModel | lf.LinearModel
    uncertainty: lf.UncertaintySet
    noise: VectorNoise | None = attrs.field(default=None, kw_only=True)
    toward: str | lf.Array | lf.Estimate = attrs.field(
        default="center",
        converter=_as_toward,  # type: ignore[misc]
        kw_only=True,
    )
    constant: Literal["sharp", "paper"] = attrs.field(default="sharp", kw_only=True)
    positive_part: bool = attrs.field(
        default=True, kw_only=True, **lf.checks.checked(lf.checks.as_flag)
    )
    _plan: _Plan = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        model, ball = _as_noise_model(self.model, self.noise), _as_ball(self.uncertainty)
        if str(self.constant) not in ("sharp", "paper"):
            raise toolkit.unknown_name("constant", self.constant, ["sharp", "paper"])
        if isinstance(toward := self.toward, lf.Estimate):
            if ball.center is not None:
                raise lf.InputError("toward is a point, and the set has a centre too. Drop one.")
            ball, toward = lf.Ball(ball.radius, toward), "center"
        span, target = _target(toward, ball, model.dim)
        axis = self._axis(model, ball)
        center = None if ball.center is None else axis.arrange("the centre", ball.center)
        subspace = Subspace.of(axis.arrange("toward", span, 0), model.known_cov())
        if subspace.codimension < model.dim - span.shape[1]:
            target += " in the directions that have noise"
        bounds, sharp = model.bounds(subspace.span), self.constant == "sharp"
        cases = (model.cases(subspace.span) if sharp else []) or [bounds]
        at = partial(_threshold, cases, subspace.codimension, sharp)
        plan = _Plan(model, axis, ball, center, subspace, target, bounds, at, at(ball.radius))
        object.__setattr__(self, "_plan", plan)

    def _axis(self, model: NoiseModel, ball: lf.Ball) -> lf.checks.Axis:
        """The model comes first and sets the order, since it cannot be rearranged."""
        if isinstance(self.model, lf.LinearModel):
            arguments = {"matrix": self.model.labels["matrix"].columns}
        else:
            arguments = model.entry_labels()
        names = ball.labels["center"].index
        if ball.center is not None and (names is not None or np.ptp(ball.center) > 0):
            arguments["the centre"] = names
        if isinstance(self.toward, np.ndarray):
            arguments["toward"] = self.labels["toward"].index
        return lf.checks.Axis(arguments)

    @property
    def ball(self) -> lf.Ball:
        """The ball that the guarantee covers: ``uncertainty`` itself, or one around it."""
        return self._plan.ball

    @property
    def threshold(self) -> float:
        """c, the distance by which each vector moves."""
        return self._plan.threshold

    @property
    def improvement(self) -> float:
        """The guaranteed fall in risk, which is known before any data are."""
        return self.threshold**2

    def improvement_at(self, radius: float) -> float:
        """What `improvement` would be with another radius."""
        return self._plan.threshold_at(lf.checks.as_radius(radius)) ** 2

    @property
    def guarantee(self) -> lf.Guarantee:
        """The guarantee of every estimate."""
        return lf.Guarantee(
            kind="fall_in_risk",
            bound=self.improvement,
            scope="from that of the unshrunk estimate for every θ within "
            f"{self.ball.radius:g} of {self._plan.target}",
            assumptions=(self._plan.model.assumption,),
        )

    def unshrunk(self, y: Any) -> lf.Array:
        """The estimate that `estimate` improves on: ``y`` itself, or its least-squares fit."""
        unshrunk, order, _ = self._read(y)
        return np.array(order.arrange("θ", unshrunk))

    def estimate(self, y: Any) -> ShrinkageEstimate:
        """The estimate from one observation, or from each row of a table of them."""
        (unshrunk, order, index), center = self._read(y), self._plan.center
        residual = self._plan.subspace.residual(unshrunk if center is None else unshrunk - center)
        norms = np.sqrt(np.einsum("...j,...j->...", residual, residual))
        self._refuse_contradiction(norms, unshrunk)

        divisor = np.maximum(norms, self.threshold) if self.positive_part else norms
        pull = np.divide(self.threshold, divisor, out=np.zeros_like(norms), where=divisor > 0)
        factor = np.asarray(1 - pull)
        if residual is unshrunk:
            value = factor[..., None] * unshrunk
        else:
            residual *= pull[..., None]
            value = np.subtract(unshrunk, residual, out=residual)

        return ShrinkageEstimate(
            value=order.arrange("θ", value),
            guarantee=self.guarantee,
            improvement=self.improvement,
            threshold=self.threshold,
            factor=factor,
            names=order.labels,
            index=index,
        ).made_by(self, y)

    def _read(self, y: Any) -> tuple[lf.Array, lf.checks.Axis, lf.checks.Names]:
        """The unshrunk estimate, the way from its order to the result's, and its rows' labels."""
        model, axis, labels = self._plan.model, self._plan.axis, lf.checks.labels_of(y)
        vectors = lf.checks.as_vectors(y, model.observation_dim)
        names, index = labels.of_last_axis(vectors.ndim), labels.index if vectors.ndim > 1 else None
        if type(model).unshrunk is NoiseModel.unshrunk:  # y runs along θ, and the result along y
            along = axis.joined(y=names)
            order = lf.checks.Axis({"y": names, "θ": along.labels})
        else:
            along = lf.checks.Axis(model.entry_labels() | {"y": names})
            order = lf.checks.Axis({"θ": axis.labels})
        if isinstance(self.noise or model, AutoregressiveNoise | OrnsteinUhlenbeckLevy):
            lf.checks.require_time_order(labels if vectors.ndim == 1 else names, "y")
        return model.unshrunk(along.arrange("y", vectors)), order, index

    def _refuse_contradiction(self, norms: lf.Array, unshrunk: lf.Array) -> None:
        if not norms.max() < 1e150:
            raise lf.InputError("y is too large to square. Express it in larger units.")
        radius = self.ball.radius
        smallest = self._plan.bounds.smallest_plausible_radius(norms)
        if smallest <= radius:
            return
        # Even data that lie exactly on the target leave a residual of this order.
        rounding = 64 * EPSILON * math.sqrt(unshrunk.shape[-1]) * np.abs(unshrunk).max()
        if smallest <= radius + rounding:
            return
        row = f" in row {norms.argmax()}" if norms.ndim else ""
        whose = "" if isinstance(self.uncertainty, lf.Ball) else "the set, whose ball has "
        raise lf.ContradictionError(
            f"The data contradict {whose}radius={radius:g}: the unshrunk estimate{row} lies "
            f"{norms.max():.6g} from {self._plan.target}, too far for the noise. "
            f"The smallest plausible radius is {toolkit.format_bound(smallest, upper=True)}. "
            "Reconsider the radius, the target or the noise model.",
            nearest={"radius": smallest},
        )


def _threshold(cases: list[Bounds], rank: int, sharp: bool, radius: float) -> float:
    return min(case.threshold(radius, rank, sharp=sharp) for case in cases)


def _as_ball(uncertainty: Any) -> lf.Ball:
    usual, names = lf.UncertaintySet.bounding_ball, getattr(uncertainty, "parameters", ())
    enclose = getattr(type(uncertainty), "bounding_ball", usual)
    if enclose is usual and not names:
        example = "Ball(radius=3.0), or else a set of parameters"
        lf.checks.instance_of(uncertainty, "uncertainty", lf.Ball, example)
    ball: lf.Ball = enclose(uncertainty)
    lf.checks.instance_of(ball, "What bounding_ball returns", lf.Ball, "Ball(radius=3.0)")
    if not names or ball is uncertainty or ball.labels["center"].index is not None:
        return ball
    center = np.zeros(len(names)) if ball.center is None else ball.center
    return lf.Ball(ball.radius, lf.checks.Labelled(center, toolkit.Labels(tuple(names))))


def _as_noise_model(model: Any, noise: VectorNoise | None) -> NoiseModel:
    lf.require(model, NoiseModel, lf.LinearModel, by="Shrinkage")
    if isinstance(model, lf.LinearModel):
        return RegressionNoise(model, noise)
    if noise is not None:
        raise lf.InputError(
            f"noise goes with a LinearModel only. Leave it out: {type(model).__name__} already "
            "describes the noise."
        )
    assert isinstance(model, NoiseModel)
    return model


def _target(toward: str | lf.Array, ball: lf.Ball, dim: int) -> tuple[lf.Array, str]:
    """An orthonormal basis for the target's directions, and the target in words."""
    if ball.center is not None and len(ball.center) != dim:
        raise lf.InputError(f"The set's center has {len(ball.center)} coordinates, not {dim}.")
    shifted = "" if ball.center is None else ", shifted to the ball's centre"
    if isinstance(toward, str):
        if toward == "center":
            return np.empty((dim, 0)), "the ball's centre" if shifted else "the origin"
        lf.checks.within_memory([dim], "The target", "Use a smaller dim.")
        return np.full((dim, 1), dim**-0.5), f"its grand mean{shifted}"
    if toward.ndim != 2 or len(toward) != dim:
        raise lf.InputError(
            f"toward must have shape ({dim}, k), with one regressor in each column, but its shape "
            f"is {toward.shape}. To shrink toward a point, pass Ball(radius, center=point)."
        )
    span = orthonormal_span(toward)
    return span, f"the given subspace of dimension {span.shape[1]}{shifted}"
