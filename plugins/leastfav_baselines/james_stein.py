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
    if std.min() <= 0:
        raise lf.InputError(f"noise_std must be above 0, but it holds {std.min():g}.")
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


def _as_positive_part(value: Any) -> bool:
    return lf.checks.as_flag(value, "positive_part")


@attrs.frozen(eq=False)
class JamesStein(lf.Estimator):
    """θ from Y ~ N(θ, σ² I), as t + (1 − (q − 2) σ² / ‖Y − t‖²)₊ (Y − t).

    ``toward`` is t: "origin" or a point, with q = p, or "mean", the mean of the p coordinates, with
    q = p − 1. Given one ``noise_std`` for each coordinate, it works on Y / σ.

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
    positive_part: bool = attrs.field(default=True, converter=_as_positive_part, kw_only=True)

    def estimate(self, y: Any) -> JamesSteinEstimate:
        """The estimate from one vector (p,), or from each row of (N, p)."""
        vectors, labels = lf.checks.as_vectors(y), lf.checks.labels_of(y)
        lf.checks.same_order(self.labels | {"y": labels})
        dim = vectors.shape[-1]
        precision = _per_coordinate(self.noise_std, "noise_std", dim) ** -2.0
        if isinstance(self.toward, str):
            target, fitted = (vectors @ precision / precision.sum())[..., None], 1
        else:
            target, fitted = _per_coordinate(self.toward, "toward", dim), 0
        if dim - fitted < 3:
            raise lf.InputError(
                f"y has {dim} coordinates, but James-Stein needs at least {3 + fitted} here. "
                "Shrinkage works with one fewer."
            )
        residual = vectors - target
        squares = np.einsum("...j,...j,j->...", residual, residual, precision)
        factor = 1 - (dim - fitted - 2) / np.where(squares > 0, squares, dim - fitted - 2)
        factor = np.asarray(np.maximum(factor, 0) if self.positive_part else factor)
        return JamesSteinEstimate(
            value=target + factor[..., None] * residual,
            guarantee=self._guarantee(dim),
            factor=factor,
            names=labels.index if vectors.ndim == 1 else labels.columns,
            index=None if vectors.ndim == 1 else labels.index,
        )

    def _guarantee(self, dim: int) -> lf.Guarantee:
        if np.ptp(self.noise_std) > 0:
            reason = "with unequal variances James-Stein can have more squared error than y itself"
            return lf.Guarantee(kind="none", scope=reason)
        std = float(self.noise_std.max())
        return lf.Guarantee(
            kind="mean_square_error",
            bound=dim * std**2,
            scope="(that of y itself) for each vector, whatever its mean",
            assumptions=(f"the noise is independent and Gaussian with standard deviation {std:g}",),
        )


def _per_coordinate(values: lf.Array, name: str, dim: int) -> lf.Array:
    if values.shape not in ((), (dim,)):
        raise lf.InputError(
            f"{name} has {len(values)} values, but each vector of y has {dim} coordinates. "
            "Give one value for each, or a single number."
        )
    return np.broadcast_to(values, dim)
