"""The estimator of James and Stein, "Estimation with Quadratic Loss"."""

from typing import Any, Literal

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit


@attrs.frozen(eq=False, kw_only=True)
class JamesSteinEstimate(lf.Estimate):
    """Each vector, pulled toward the target."""

    stored_as = "leastfav_baselines.JamesSteinEstimate"

    factor: lf.Array
    """For each vector, the share of its distance from the target that is kept."""


@lf.checks.keeping_labels
def _as_noise_std(value: Any) -> lf.Array:
    std = lf.checks.as_array(value, "noise_std", ndim=(0, 1))
    if std.min() < 0 or std.max() == 0:
        raise lf.InputError(
            f"noise_std must be above 0, or 0 for some exact entries, but it runs from "
            f"{std.min():g} to {std.max():g}."
        )
    return std


@lf.checks.keeping_labels
def _as_toward(value: Any) -> Literal["mean"] | lf.Array:
    if not isinstance(value, str):
        return lf.checks.as_array(value, "toward", ndim=(0, 1))
    if value not in ("origin", "mean"):
        raise toolkit.unknown_name(
            "value of toward (a point is allowed too):", value, ["origin", "mean"]
        )
    return "mean" if value == "mean" else lf.checks.as_array(0, "toward")


@attrs.frozen(eq=False)
class JamesStein(lf.Estimator):
    """θ from Y ~ N(θ, σ² I), as t + (1 − (q − 2) σ² / ‖Y − t‖²)₊ (Y − t).

    ``toward`` is t: "origin" or a point, with q = p, or "mean", the mean of the p coordinates, with
    q = p − 1. Given one ``noise_std`` for each coordinate, it works on Y / σ. Coordinates with
    σ = 0 stay put, and count for nothing.

    >>> JamesStein().estimate([2.0, 0.0, 0.0]).value.tolist()
    [1.5, 0.0, 0.0]
    """

    labels: dict[str, toolkit.Labels] = attrs.field(factory=dict, init=False, repr=False)
    noise_std: lf.Array = attrs.field(default=1.0, converter=_as_noise_std)  # type: ignore[misc]
    toward: Literal["mean"] | lf.Array = attrs.field(
        default="origin",
        converter=_as_toward,  # type: ignore[misc]
        kw_only=True,
    )
    positive_part: bool = attrs.field(
        default=True, kw_only=True, **lf.checks.checked(lf.checks.as_flag)
    )

    def estimate(self, y: Any) -> JamesSteinEstimate:
        """The estimate from one vector (p,), or from each row of (N, p)."""
        vectors, labels = lf.checks.as_vectors(y), lf.checks.labels_of(y)
        settings = {"noise_std": self.noise_std, "toward": self.toward}
        axis = lf.checks.Axis(
            {"y": labels.of_last_axis(vectors.ndim)}
            | {
                name: self.labels[name].index
                for name, values in settings.items()
                if not isinstance(values, str) and (self.labels[name].index or np.ptp(values))
            }
        )
        std = _per_coordinate(self.noise_std, "noise_std", vectors.shape[-1], axis)
        precision = np.divide(1, std**2, out=np.zeros_like(std), where=std > 0)
        dim = np.count_nonzero(std)
        if isinstance(self.toward, str):
            target, fitted = (vectors @ precision / precision.sum())[..., None], 1
        else:
            target, fitted = _per_coordinate(self.toward, "toward", len(std), axis), 0
        if dim - fitted < 3:
            raise lf.InputError(
                f"y has {dim} coordinates with noise, but James-Stein needs at least {3 + fitted} "
                "here. Shrinkage works with one fewer."
            )
        residual = vectors - target
        squares = np.einsum("...j,...j,j->...", residual, residual, precision)
        factor = 1 - (dim - fitted - 2) / np.where(squares > 0, squares, dim - fitted - 2)
        factor = np.asarray(np.maximum(factor, 0) if self.positive_part else factor)
        value = target + factor[..., None] * residual
        value[..., std == 0] = vectors[..., std == 0]
        return JamesSteinEstimate(
            value=value,
            guarantee=_guarantee(std[std > 0]),
            factor=factor,
            names=axis.labels,
            index=None if vectors.ndim == 1 else labels.index,
        ).made_by(self, y)


def _guarantee(std: lf.Array) -> lf.Guarantee:
    if np.ptp(std) > 0:
        reason = "with unequal variances James-Stein can have more squared error than y itself"
        return lf.Guarantee(kind="none", scope=reason)
    return lf.Guarantee(
        kind="mean_square_error",
        bound=len(std) * float(std[0]) ** 2,
        scope="(that of y itself) for each vector, whatever its mean",
        assumptions=(f"the noise is independent and Gaussian with standard deviation {std[0]:g}",),
    )


def _per_coordinate(values: lf.Array, name: str, dim: int, axis: lf.checks.Axis) -> lf.Array:
    if values.shape not in ((), (dim,)):
        raise lf.InputError(
            f"{name} has {len(values)} values, but each vector of y has {dim} coordinates. "
            "Give one value for each, or a single number."
        )
    return axis.arrange(name, np.broadcast_to(values, dim))
