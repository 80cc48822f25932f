"""Maximise over the part of a set that passes pointwise tests.

Under one smooth test, Newton's method on its edge mostly succeeds, and for a sum of squares
Gauss-Newton does so first. Otherwise a test enters as an
exponential penalty, whose weight is corrected until the climber rests near its edge. The climber is
then moved onto the edge. Where that fails too, as at a kink, evolution takes over.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.levels import LikelihoodLevel
from leastfav_conformity.box.ridges import follow
from leastfav_conformity.intervals.laws.joint import maximum_of
from leastfav_conformity.intervals.profiling.maximum import least_squares
from leastfav_conformity.solver.cuts import Indices

Gain = Callable[[Array, lf.Evaluation, Indices], Array]
"""What each point is worth, on a scale of about 1, to the climber with the given number."""

_TOLERANCES = [1e-3, 1e-6, *[1e-9] * 18]  # one for each correction of the weights
_NEAR, _INSIDE, _HOPELESS = 1e-4, 1e-8, -1e6


@attrs.frozen(eq=False)
class Tests:
    """Indices that give a `Support`, with the largest margin of each."""

    survey: toolkit.Survey
    indices: list[Any]
    depths: Array
    anchors: lf.Evaluation | None
    """Nodes that go along with any others, to hold a level that depends on the nodes in place."""
    is_smooth: bool

    @property
    def cube(self) -> toolkit.Cube:
        return self.survey.cube

    def measure(self, gain: Gain | None, points: Array, owners: Indices) -> tuple[Array, Array]:
        """The gains, -inf where y is impossible, and the margins (M, tests) as shares of depths."""
        gains = np.full(len(points), -np.inf)
        margins = np.full((len(points), len(self.indices)), _HOPELESS)
        if not len(places := self.cube.inside(points).nonzero()[0]):
            return gains, margins
        asked = evaluation = self.cube.at(points[places])
        heights = evaluation.log_likelihood
        if self.anchors is not None:
            nodes = np.vstack([evaluation.nodes, self.anchors.nodes])
            asked = evaluation.at(nodes, np.append(heights, self.anchors.log_likelihood))
        for column, (index, depth) in enumerate(zip(self.indices, self.depths, strict=True)):
            margins[places, column] = index.constraint_on(asked).margin[: len(places)] / depth
        margins = margins.clip(_HOPELESS, -_HOPELESS)
        possible = (heights > -np.inf) & (margins[places].min(axis=1, initial=0) > -25)
        if gain is not None and possible.any():
            if not possible.all():
                evaluation = evaluation.at(evaluation.nodes[possible], heights[possible])
            places = places[possible]
            gains[places] = gain(points[places], evaluation, owners[places])
        return gains, margins

    def margins(self, points: Array) -> Array:
        return self.measure(None, points, np.empty(0, dtype=np.intp))[1]

    def passes(self, points: Array) -> toolkit.Mask:
        least = self.margins(points).min(axis=1, initial=0)
        return np.asarray(self.cube.inside(points) & (least >= 0))

    def ascend(self, gain: Gain, starts: Array, axes: Array) -> tuple[Array, Array]:
        """From ``starts``, which pass: points met on the way, and the points reached."""
        ends, rest = starts.copy(), np.arange(len(starts))

        def of_rest(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
            return gain(points, evaluation, rest[climbers])

        stages = [self._by_newton] * (self.is_smooth and len(self.indices) == 1)
        if stages and self._is_sum_of_squares:
            stages.insert(0, self._along_ridges)
        for stage in stages:
            found, done = stage(of_rest, starts[rest], axes)
            found, done = self._settled(of_rest, starts[rest], found, done, axes)
            ends[rest[done]] = found[done]
            if not len(rest := rest[~done]):
                return ends[:0], ends
        trail, ends[rest] = self._by_penalty(of_rest, starts[rest], axes)
        return trail, ends

    @property
    def _is_sum_of_squares(self) -> bool:
        """Whether the one test is a level of such a likelihood, in a box, and with no steps."""
        is_level = isinstance(self.indices[0], LikelihoodLevel) and self.cube.is_box
        if not (is_level and self.cube.dim > 1 and least_squares(self.survey)):
            return False
        maximum = maximum_of(self.survey)
        return maximum.is_smooth or maximum.objective.exact is not None

    def _by_newton(self, gain: Gain, starts: Array, axes: Array) -> tuple[Array, toolkit.Mask]:
        def both(points: Array, owners: Indices) -> tuple[Array, Array]:
            gains, margins = self.measure(gain, points, owners)
            return gains, margins[:, 0]

        return toolkit.climb_within(both, starts, axes)

    def _along_ridges(self, gain: Gain, starts: Array, axes: Array) -> tuple[Array, toolkit.Mask]:
        cube, maximum = self.cube, maximum_of(self.survey)
        space, blur = maximum.coordinates, self.survey.is_blurred * self.survey.slack

        def own(points: Array, climbers: Indices) -> Array:
            flat = cube.points(space.nodes(points.reshape(-1, space.dim)))
            gains = gain(flat, cube.at(flat), climbers.repeat(points.shape[1]))
            return gains.reshape(points.shape[:2])

        level = self.indices[0].log_level + _INSIDE * self.depths[0] + blur / 4
        tol, points = 2e-4 + blur / 20, space.points(cube.nodes(starts))
        try:
            with np.errstate(all="ignore"):
                ends, done = follow(maximum, level, own, points, tol)
        except lf.InputError:  # a step left the ridge for where the target is undefined
            return starts, np.zeros(len(starts), dtype=bool)
        return cube.points(space.nodes(ends)), done

    def _settled(
        self, gain: Gain, starts: Array, ends: Array, done: toolkit.Mask, axes: Array
    ) -> tuple[Array, toolkit.Mask]:
        """``ends`` on the right side of the edge, and which are ``done`` and beat their starts."""
        ends = toolkit.onto_faces(ends)
        if len(short := (done & ~self.passes(ends)).nonzero()[0]):
            ends[short] = self._onto_edges(ends[short], np.tile(axes, (len(short), 1, 1)))
        owners = np.tile(np.arange(len(starts)), 2)
        gains, margins = self.measure(gain, np.vstack([starts, ends]), owners)
        before, after = np.split(gains, 2)
        better = (after > before - 1e-6) & (margins[len(starts) :, 0] >= 0)
        if self.survey.is_blurred:  # no other method would get nearer to so vague an edge
            return np.where(better[:, None], ends, starts), done
        return ends, done & better

    def _by_penalty(self, gain: Gain, starts: Array, first_axes: Array) -> tuple[Array, Array]:
        weights = np.ones((len(starts), len(self.indices)))
        sharpness, misses = 6 * weights, np.zeros_like(weights)

        def worth(who: Indices, walled: bool, at: Array, climbers: Indices) -> Array:
            gains, margins = self.measure(gain, at, owners := who[climbers])
            if walled:
                return np.where((margins < 0).any(axis=1), -np.inf, gains)
            terms = weights[owners] * np.exp((-sharpness[owners] * margins).clip(max=200))
            penalty = (terms / sharpness[owners]).sum(axis=1)
            return np.where(penalty < 1e60, gains - penalty, -np.inf)

        points, who, trail = starts.copy(), np.arange(len(starts)), []
        axes = np.tile(first_axes, (len(starts), 1, 1))
        passing, unsettled = starts.copy(), np.zeros(len(starts), dtype=bool)
        for stage, tol in enumerate(_TOLERANCES if self.indices else _TOLERANCES[-1:]):
            found = toolkit.climb(partial(worth, who, False), points[who], axes=axes[who], tol=tol)
            points[who], axes[who] = found.points, found.axes
            trail.append(found.points)
            margins = self.margins(found.points)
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
        passes = self.passes(ends)
        ends = np.where(passes[:, None], ends, passing)
        if len(who := (unsettled | ~passes).nonzero()[0]):
            walled = partial(worth, who, True)
            ends[who] = toolkit.evolve(walled, ends[who], shape=self.cube.shape)[0]
        return np.vstack(trail), ends

    def _onto_edges(self, points: Array, axes: Array) -> Array:
        """Newton's method for the margins that are nearly zero, keeping to the cube's faces."""
        count, dim = points.shape
        nudges = 1e-4 * axes.mT * ((points > 0) & (points < 1))[:, None]
        for _ in range(3 if self.indices else 0):
            probes = np.concatenate([points[:, None], points[:, None] + nudges], axis=1).clip(0, 1)
            margins = self.margins(probes.reshape(-1, dim)).reshape(count, dim + 1, -1)
            near = np.abs(margins[:, :1]) < 100 * _NEAR
            slopes = (margins[:, 1:] - margins[:, :1]) * near
            steps = ((_INSIDE - margins[:, :1]) * near) @ np.linalg.pinv(slopes)
            points = (points + (steps @ nudges)[:, 0]).clip(0, 1)
        return points
