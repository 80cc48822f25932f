"""Maximise over the part of a box that passes pointwise tests.

A test enters as an exponential penalty, whose weight is corrected until the climber rests near its
edge. The climber is then moved onto the edge. Where that fails, as at a kink, evolution takes over.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.solver.cuts import Indices

Gain = Callable[[Array, lf.Evaluation, Indices], Array]
"""What each point is worth, on a scale of about 1, to the climber with the given number."""

_TOLERANCES = [1e-3, 1e-6, *[1e-9] * 18]  # one for each correction of the weights
_NEAR, _INSIDE = 1e-4, 1e-8


@attrs.frozen(eq=False)
class Tests:
    """Indices that give a `Support`, with the largest margin of each."""

    cube: toolkit.Cube
    indices: list[Any]
    depths: Array

    def margins(self, evaluation: lf.Evaluation) -> Array:
        """(M, tests), as shares of the depths."""
        margins = np.empty((len(evaluation.nodes), len(self.indices)))
        for column, index in enumerate(self.indices):
            margins[:, column] = index.constraint_on(evaluation).margin / self.depths[column]
        return margins.clip(-1e6, 1e6)

    def ascend(self, gain: Gain, starts: Array, first_axes: Array) -> tuple[Array, Array]:
        """From ``starts``, which pass: points met on the way, and the points reached."""
        weights = np.ones((len(starts), len(self.indices)))
        sharpness, misses = 6 * weights, np.zeros_like(weights)

        def worth(who: Indices, walled: bool, at: Array, climbers: Indices) -> Array:
            evaluation, owners = self.cube.at(at), who[climbers]
            heights, margins = evaluation.log_likelihood, self.margins(evaluation)
            if walled:
                penalty = np.where((margins < 0).any(axis=1), np.inf, 0)
            else:
                terms = weights[owners] * np.exp((-sharpness[owners] * margins).clip(max=200))
                penalty = (terms / sharpness[owners]).sum(axis=1)
            if (possible := (heights > -np.inf) & (penalty < 1e60)).all():
                return np.asarray(gain(at, evaluation, owners) - penalty)
            value = np.full(len(at), -np.inf)
            if possible.any():
                evaluation = evaluation.at(evaluation.nodes[possible], heights[possible])
                value[possible] = (
                    gain(at[possible], evaluation, owners[possible]) - penalty[possible]
                )
            return value

        points, who, trail = starts.copy(), np.arange(len(starts)), []
        axes = np.tile(first_axes, (len(starts), 1, 1))
        passing, unsettled = starts.copy(), np.zeros(len(starts), dtype=bool)
        for stage, tol in enumerate(_TOLERANCES if self.indices else _TOLERANCES[-1:]):
            found = toolkit.climb(partial(worth, who, False), points[who], axes=axes[who], tol=tol)
            points[who], axes[who] = found.points, found.axes
            trail.append(found.points)
            margins = self.margins(self.cube.at(found.points))
            passes = margins.min(axis=1, initial=0) >= 0
            passing[who[passes]] = found.points[passes]
            weights[who] *= np.exp((-sharpness[who] * margins).clip(-3, 3))
            # Along a ridge that skims the edge, only a sharper penalty makes headway.
            slow = (np.abs(margins) > misses[who] / 4) & (sharpness[who] * np.abs(margins) < 3)
            sharpness[who] *= np.where(slow & (np.abs(margins) > _NEAR) | (stage < 2), 3, 1)
            misses[who] = np.abs(margins)
            resting = (np.abs(margins) < _NEAR) | ((margins > 0) & (weights[who] < 1e-6))
            unsettled[who] = found.rough | ~resting.all(axis=1)
            if stage >= 2 and not len(who := who[unsettled[who] & ~found.rough]):
                break

        ends = self._onto_edges(toolkit.onto_faces(points), axes)
        passes = self.margins(self.cube.at(ends)).min(axis=1, initial=0) >= 0
        ends = np.where(passes[:, None], ends, passing)
        if len(who := (unsettled | ~passes).nonzero()[0]):
            ends[who] = toolkit.evolve(partial(worth, who, True), ends[who])[0]
        return np.vstack(trail), ends

    def _onto_edges(self, points: Array, axes: Array) -> Array:
        """Newton's method for the margins that are nearly zero, keeping to the cube's faces."""
        count, dim = points.shape
        nudges = 1e-4 * axes.mT * ((points > 0) & (points < 1))[:, None]
        for _ in range(3 if self.indices else 0):
            probes = np.concatenate([points[:, None], points[:, None] + nudges], axis=1).clip(0, 1)
            margins = self.margins(self.cube.at(probes.reshape(-1, dim))).reshape(
                count, dim + 1, -1
            )
            near = np.abs(margins[:, :1]) < 100 * _NEAR
            slopes = (margins[:, 1:] - margins[:, :1]) * near
            steps = ((_INSIDE - margins[:, :1]) * near) @ np.linalg.pinv(slopes)
            points = (points + (steps @ nudges)[:, 0]).clip(0, 1)
        return points
