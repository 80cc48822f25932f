"""Bounds on a likelihood that has no formula, from the curvature of its two parts."""

import itertools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.expressions.tracing import trace

_ACCURACY = 1e-11
"""The relative error that is allowed for in each value of the two parts."""
_STEP = 1 / 64


@attrs.frozen(eq=False)
class ConcavePlusConvex:
    """Minus a log-likelihood, as a concave plus a convex function of some ``coordinates``.

    A model's `enclose` may return this in place of a formula. ``coordinates`` is a vector that is
    computed from the stand-ins. ``parts`` takes M values of it, and returns the two functions as
    the columns of (M, 2), or NaN where they are undefined. One value takes about ``cost``
    nanoseconds. ``scalable`` says that the likelihood is Gaussian with a known mean, and a
    covariance that is linear in the coordinates, which bounds it near their origin.
    """

    coordinates: Any
    parts: Callable[[Array], Array]
    cost: int
    scalable: bool = attrs.field(default=False, kw_only=True)

    def planes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """For each box, a plane (height, slopes) below the sum, and what each coordinate loses.

        The convex part lies above its tangent, whose slopes lie between its one-sided differences.
        The concave part lies above any plane that it lies above at the corners.
        """
        count, k = lower.shape
        signs = np.array(list(itertools.product((-1.0, 1.0), repeat=k)))
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        corners = np.where(signs > 0, upper[:, None], lower[:, None])
        steps = _STEP * np.vstack([np.zeros(k), np.eye(k), -np.eye(k)])
        points = np.concatenate([corners, middle[:, None] + radius[:, None] * steps], axis=1)
        values = self.parts(points.reshape(-1, k)).reshape(count, -1, 2)
        concave, star = values[:, : len(signs), 0], values[:, len(signs) :, 1]
        center, ahead, behind = np.split(star, [1, 1 + k], axis=1)

        secant = concave @ signs / len(signs)
        doubt = np.abs(ahead + behind - 2 * center) / (2 * _STEP)
        slopes = np.where(radius > 0, ((ahead - behind) / (2 * _STEP) + secant) / radius, 0)
        height = center[:, 0] + (concave - secant @ signs.T).min(axis=1) - doubt.sum(axis=1)
        height -= _ACCURACY * (np.abs(concave).max(axis=1) + np.abs(center[:, 0]) * 2 * k / _STEP)
        height -= (slopes * middle + 1e-14 * np.abs(slopes * middle)).sum(axis=1)
        planes = np.column_stack([height, slopes])
        relative = np.nan_to_num(radius / np.maximum(np.abs(lower), np.abs(upper)))
        losses = doubt / _STEP + np.abs(secant) * relative
        for i in np.flatnonzero(~np.isfinite(planes).all(axis=1)):
            planes[i], losses[i] = 0, radius[i] / radius[i].max()
            at_origin = self.scalable and not lower[i].any()
            planes[i, 0] = np.fmax(self._floor(corners[i]) if at_origin else np.nan, -1e100)
        return planes, losses

    def _floor(self, corners: Array) -> float:
        """Each point is t ≤ 1 times one on a far face, where the square is at least the far
        corner's. Scaling by t divides the square by t, and adds a multiple of log t."""
        values = self.parts(np.vstack([corners[1:], 2 * corners[-1]]))
        least, square = values[:-1, 0].min(), values[-2, 1]
        logs = (values[-1, 0] - values[-2, 0]) / np.log(2)
        t = min(1, square / logs)
        terms = np.array([least, logs * np.log(t), square / t])
        return float(terms.sum() - 1e-8 * np.abs(terms).sum())


def trace_likelihood(model: Any, y: Any, node: Array) -> tuple[Any, ConcavePlusConvex | None]:
    """The graph of the model's terms; or that of its coordinates, with its two parts."""
    split = None

    def enclose(*stand_ins: Any) -> Any:
        nonlocal split
        if (given := model.enclose(y, stand_ins)) is None:
            stand_ins[0].recording.refuse("the model has no formula for these settings")
        split = given if isinstance(given, ConcavePlusConvex) else None
        return split.coordinates if split else given

    return trace(enclose, node), split
