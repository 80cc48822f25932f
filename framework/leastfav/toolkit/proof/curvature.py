"""Bounds on a likelihood that has no formula, from the curvature of its two parts."""

import itertools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from leastfav.checks import Array

_ACCURACY = 1e-11
"""The relative error that is allowed for in each value of the two parts."""


@attrs.frozen(eq=False)
class ConcavePlusConvex:
    """Minus a log-likelihood, as a concave plus a convex function of some ``coordinates``.

    A model's `enclose` may return this in place of a formula. ``coordinates`` lists k functions of
    the stand-ins, and ``parts`` takes values of them (M, k) and returns the two functions, (M,)
    each. Where they are not finite, ``floor(lower, upper)`` may give a bound on their sum over the
    boxes between those corners. ``cost`` is about the nanoseconds that one value takes.
    """

    coordinates: Any
    parts: Callable[[Array], tuple[Array, Array]]
    cost: int
    floor: Callable[[Array, Array], Array] | None = None

    def planes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """For each box of coordinates, a plane below the sum, and what each coordinate loses.

        The convex part lies above its tangent, whose slopes lie between its one-sided differences.
        The concave part lies above any plane that it lies above at the corners.
        """
        count, k = lower.shape
        signs = np.array(list(itertools.product((-1.0, 1.0), repeat=k)))
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        step = 1 / 64
        corners = np.where(signs > 0, upper[:, None], lower[:, None])
        star = middle[:, None] + radius[:, None] * np.vstack([np.zeros(k), *_both(step * np.eye(k))])
        with np.errstate(all="ignore"):
            points = np.concatenate([corners, star], axis=1).reshape(-1, k)
            concave, convex = (part.reshape(count, -1) for part in self.parts(points))
            concave, (center, ahead, behind) = (
                concave[:, : len(signs)],
                np.split(convex[:, len(signs) :], [1, 1 + k], axis=1),
            )
            noise = _ACCURACY * (np.abs(concave).max(axis=1) + np.abs(center[:, 0]) * k / step)
            tangent = (ahead - behind) / (2 * step)
            doubt = np.abs(ahead + behind - 2 * center) / (2 * step)
            secant = concave @ signs / len(signs)
            height = center[:, 0] + (concave - secant @ signs.T).min(axis=1) - doubt.sum(axis=1)
            slopes = np.where(radius > 0, (tangent + secant) / radius, 0)
            noise += 1e-15 * np.abs(slopes * middle).sum(axis=1)
            planes = np.column_stack([height - noise - (slopes * middle).sum(axis=1), slopes])
            relative = np.nan_to_num(radius / np.maximum(np.abs(lower), np.abs(upper)))
            losses = doubt / step + np.abs(secant) * relative
            if (failed := ~np.isfinite(planes).all(axis=1)).any():
                planes[failed], losses[failed] = 0, radius[failed] ** 0 * relative[failed]
                floor = self.floor(lower[failed], upper[failed]) if self.floor else -np.inf
                planes[failed, 0] = np.fmax(floor, -1e200)
        return planes, losses


def _both(steps: Array) -> tuple[Array, Array]:
    return steps, -steps
