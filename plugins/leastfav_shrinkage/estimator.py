"""The estimator of "On improved estimation in a conditionally Gaussian regression"."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import EPSILON, orthonormal_span, remove_span
from leastfav_shrinkage.bounds import Bounds
from leastfav_shrinkage.noise import KnownCovariance, NoiseModel, VectorNoise
from leastfav_shrinkage.regression import LeastSquares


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
        from leastfav_shrinkage.plots import plot_shrinkage

        if isinstance(estimator, Shrinkage):
            return [partial(plot_shrinkage, estimator, y)]
        return [self.plot]


class _Plan(NamedTuple):
    """All that does not depend on the data."""

    model: NoiseModel
    span: lf.Array
    """An orthonormal basis for the directions that are left alone."""
    target: str
    bounds: Bounds
    threshold: float


@lf.checks.keeping_labels
def _as_toward(value: Any) -> str | lf.Array:
    if not isinstance(value, str):
        return lf.checks.as_array(value, "toward")
    if value not in ("center", "mean"):
        raise toolkit.unknown_name("value of toward (or give a matrix):", value, ["center", "mean"])
    return value


def _as_positive_part(value: Any) -> bool:
    return lf.checks.as_flag(value, "positive_part")


@attrs.frozen(eq=False)
class Shrinkage(lf.Estimator):
    """θ from Y = θ + ξ, as (1 − c/‖Y‖)₊ Y. Its risk is at least c² below that of Y.

    Args:
        model: A noise model, or a `LinearModel`, for which Y is the least-squares estimate.
        uncertainty: A `Ball`. θ lies within its radius of the target, toward which Y moves.
        noise: With a `LinearModel`, the noise model of its errors.
        toward: The target: "center", the ball's; "mean", the vectors of equal coordinates; or a
            (p, k) matrix, for the span of its columns. The ball's centre shifts such a subspace.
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
    uncertainty: lf.Ball
    noise: VectorNoise | None = attrs.field(default=None, kw_only=True)
    toward: str | lf.Array = attrs.field(default="center", converter=_as_toward, kw_only=True)  # type: ignore[misc]
    constant: Literal["sharp", "paper"] = attrs.field(default="sharp", kw_only=True)
    positive_part: bool = attrs.field(default=True, converter=_as_positive_part, kw_only=True)
    _plan: _Plan = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        model, ball = _as_noise_model(self.model, self.noise), self.uncertainty
        lf.checks.instance_of(ball, "uncertainty", lf.Ball, "Ball(radius=3.0)")
        if str(self.constant) not in ("sharp", "paper"):
            raise toolkit.unknown_name("constant", self.constant, ["sharp", "paper"])
        for part in (self.model, self.noise, ball):
            if isinstance(part, lf.LinearModel | KnownCovariance | lf.Ball):
                self.labels.update(part.labels)
        lf.checks.same_order(self.labels)
        span, target = _target(self.toward, ball, model.dim)
        bounds, sharp = model.bounds(span), self.constant == "sharp"
        cases = (model.cases(span) if sharp else []) or [bounds]
        rank = model.dim - span.shape[1]
        threshold = min(case.threshold(ball.radius, rank, sharp=sharp) for case in cases)
        object.__setattr__(self, "_plan", _Plan(model, span, target, bounds, threshold))

    @property
    def threshold(self) -> float:
        """c, the distance by which each vector moves."""
        return self._plan.threshold

    @property
    def improvement(self) -> float:
        """The guaranteed fall in risk, which is known before any data are."""
        return self.threshold**2

    @property
    def guarantee(self) -> lf.Guarantee:
        """The guarantee of every estimate."""
        return lf.Guarantee(
            kind="fall_in_risk",
            bound=self.improvement,
            scope="from that of the unshrunk estimate for every θ within "
            f"{self.uncertainty.radius:g} of {self._plan.target}",
            assumptions=(self._plan.model.assumption,),
        )

    def unshrunk(self, y: Any) -> lf.Array:
        """The estimate that `estimate` improves on: ``y`` itself, or its least-squares fit."""
        return np.array(self._unshrunk(y))

    def estimate(self, y: Any) -> ShrinkageEstimate:
        """The estimate from one observation, or from each row of a table of them."""
        unshrunk, center = self._unshrunk(y), self.uncertainty.center
        residual = remove_span(unshrunk if center is None else unshrunk - center, self._plan.span)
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

        labels = lf.checks.labels_of(y)
        names, index = (labels.index, None) if value.ndim == 1 else (labels.columns, labels.index)
        coefficients = self.labels.get("matrix", toolkit.Labels()).columns
        return ShrinkageEstimate(
            value=value,
            guarantee=self.guarantee,
            improvement=self.improvement,
            threshold=self.threshold,
            factor=factor,
            names=names if isinstance(self.model, VectorNoise) else coefficients,
            index=index,
        )

    def _unshrunk(self, y: Any) -> lf.Array:
        model = self._plan.model
        lf.checks.same_order(self.labels | {"y": lf.checks.labels_of(y)})
        return model.unshrunk(lf.checks.as_vectors(y, model.observation_dim))

    def _refuse_contradiction(self, norms: lf.Array, unshrunk: lf.Array) -> None:
        if not norms.max() < 1e150:
            raise lf.InputError("y is too large to square. Express it in larger units.")
        radius = self.uncertainty.radius
        smallest = self._plan.bounds.smallest_plausible_radius(norms)
        if smallest <= radius:
            return
        # Even data that lie exactly on the target leave a residual of this order.
        rounding = 64 * EPSILON * math.sqrt(unshrunk.shape[-1]) * np.abs(unshrunk).max()
        if smallest <= radius + rounding:
            return
        row = f" in row {norms.argmax()}" if norms.ndim else ""
        raise lf.ContradictionError(
            f"The data contradict radius={radius:g}: the unshrunk estimate{row} lies "
            f"{norms.max():.6g} from {self._plan.target}, too far for the noise. "
            f"The smallest plausible radius is {toolkit.format_bound(smallest, upper=True)}. "
            "Reconsider the radius, the target or the noise model.",
            nearest={"radius": smallest},
        )


def _as_noise_model(model: Any, noise: VectorNoise | None) -> NoiseModel:
    lf.require(model, NoiseModel, lf.LinearModel, by="Shrinkage")
    if isinstance(model, lf.LinearModel):
        return LeastSquares(model, noise)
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
        raise lf.InputError(f"The ball's center has {len(ball.center)} coordinates; θ has {dim}.")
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
