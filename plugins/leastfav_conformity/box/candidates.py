"""The points of a set examined so far, and two ways to propose worse ones."""

from collections.abc import Sequence

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.ascent import Gain, Tests
from leastfav_conformity.box.levels import LikelihoodLevel, fixed
from leastfav_conformity.problem import constraints_of
from leastfav_conformity.solver.cuts import Indices
from leastfav_conformity.solver.region import supported

_CROWD = 4000  # past this many scattered points, those that carry no weight are dropped


class Candidates:
    """Members of the set with their likelihoods, and the indices' constraints on them."""

    def __init__(self, survey: toolkit.Survey, indices: Sequence[lf.ConformityIndex]) -> None:
        self.cube, self.given, self.rng = survey.cube, indices, np.random.default_rng(0)
        self.points, self.log_likelihood = survey.points[:0], np.empty(0)
        self.is_summit, self.is_scattered = np.zeros((2, 0), dtype=bool)
        """Which points a `push` ended at, and which `scatter` made."""
        self.adopt(survey)
        if not self.is_smooth and (dim := self.cube.dim):
            points = [_around_peaks(survey, 128)]
            if dim <= 4:
                side = round(1000 ** (1 / dim))
                points.append(np.indices((side,) * dim).reshape(dim, -1).T / (side - 1))
            self.add(np.vstack(points))
        if survey.proof and not (survey.proved or (self.is_pointwise and self.kept.any())):
            self.adopt(toolkit.confirm_maximum(survey))
        if not self.kept.any():
            self._seek_support()

    @property
    def is_smooth(self) -> bool:
        return all(constraint.smooth for constraint in self.constraints)

    @property
    def is_pointwise(self) -> bool:
        return all(isinstance(constraint, lf.Support) for constraint in self.constraints)

    @property
    def log_level(self) -> float | None:
        """The level of the likelihood that says all that the indices do, if one does."""
        levels = [index.log_level for index in self.indices if isinstance(index, LikelihoodLevel)]
        is_alike = len({type(constraint) for constraint in self.constraints}) == 1
        if is_alike and len(levels) == len(self.indices) and max(levels) > -np.inf:
            return max(levels)
        return None

    @property
    def levels(self) -> list[float]:
        """For each index its level of the likelihood, or else the best, on which it may depend."""
        return [getattr(c, "log_level", None) or self.survey.best for c in self.constraints]

    def adopt(self, survey: toolkit.Survey) -> None:
        """Take in the points of a first or better survey, and set the levels by it."""
        self.survey = survey
        whole = survey.remember("surrounded", lambda: _including(survey, _around_peaks(survey, 8)))
        marks = [index.landmarks(self.cube.model) for index in self.given]
        if points := [self.cube.points(nodes) for nodes in marks if nodes is not None]:
            whole = _including(whole, np.vstack(points))
        self._whole, self.indices = whole, [fixed(index, whole) for index in self.given]
        self._append(whole.points, whole.log_likelihood)

    def add(self, points: Array) -> Indices:
        """Take in the members among ``points``, and return their places."""
        points = points[self.cube.inside(points)]
        places = len(self.points) + np.arange(len(points))
        if len(points):
            self._append(points, heights := self.cube.log_likelihood(points))
            if heights.max() > self.survey.best + 2 * self.survey.slack:
                self.adopt(self.survey.climbed(points[[heights.argmax()]]))
        return places

    def shortfall(self, log_likelihood: Array) -> Array:
        """L / likelihood − 1, for the level L that a mixture's evidence must reach."""
        levels = [c.log_level for c in self.constraints if isinstance(c, lf.Evidence)]
        return np.asarray(np.expm1((max(levels, default=0) - log_likelihood).clip(max=200)))

    def push(self, gain: Gain, starts: Array, prices: Array | None = None) -> Indices:
        """From each start, maximise its gain less price × `shortfall`, within the tests.

        It returns the places of the points reached.
        """

        def net_gain(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
            gains = gain(points, evaluation, climbers)
            if prices is None:
                return gains
            return gains - prices[climbers] * self.shortfall(evaluation.log_likelihood)

        trail, ends = self.tests().ascend(net_gain, starts, self.survey.peaks.axes[0])
        places = self.add(np.vstack([ends, trail]))[: len(ends)]
        self.is_summit[places] = True
        return places

    def extremes(self) -> Indices:
        """The kept points at both ends of each parameter's range."""
        kept = self.kept.nonzero()[0]
        nodes = self.evaluation.nodes[kept]
        return kept.take(np.append(nodes.argmax(axis=0), nodes.argmin(axis=0)))

    def scatter(self, atoms: Indices, each: int) -> None:
        """Add random points at every scale around ``atoms``. This needs no smoothness."""
        dim, kept = self.cube.dim, self.points[self.kept]
        shape = np.linalg.qr(kept - kept.mean(axis=0), mode="r") / np.sqrt(len(kept))
        clouds, each = [], max(min(each, _CROWD // (2 * len(atoms))), 2 * dim)
        for atom in self.points[atoms]:
            scales = 10 ** self.rng.uniform(-5, 0, (each, 1))
            wide = self.rng.standard_normal((each, len(shape))) @ shape
            wide[::4] = (
                self.rng.standard_normal((len(wide[::4]), dim)) @ self.survey.peaks.axes[0].T
            )
            # Steps away from the nearest kept points follow a corner of the region into its tip.
            away = atom - kept
            distances = np.einsum("ij,ij->i", away, away)
            nearest = away[np.argsort(np.where(distances > 0, distances, np.inf))[: 6 * dim]]
            a, b = nearest[self.rng.integers(len(nearest), size=(2, each))]
            narrow = self.rng.uniform(0, 2, (each, 1)) * a + self.rng.normal(0, 0.5, (each, 1)) * b
            steps = np.vstack([scales * wide, narrow * 10 ** self.rng.uniform(-1, 1, (each, 1))])
            steps[::2] *= (atom > 0) & (atom < 1)  # half of them stay on the atom's faces
            clouds.append(atom + steps)
        if self.is_scattered.sum() > _CROWD:
            self.is_scattered[atoms] = False
            for name in "points", "log_likelihood", "is_summit", "is_scattered":
                setattr(self, name, getattr(self, name)[~self.is_scattered])
        places = self.add(np.vstack(clouds).clip(0, 1))
        self.is_scattered[places] = True

    def tests(self) -> Tests:
        """The pointwise indices whose margins a climb can follow."""
        supports = [
            (index, constraint)
            for index, constraint in zip(self.indices, self.constraints, strict=True)
            if isinstance(constraint, lf.Support) and constraint.margin.max() != 0
        ]
        loose = [c.margin for index, c in supports if not isinstance(index, LikelihoodLevel)]
        ends = [place for margin in loose for place in (margin.argmax(), margin.argmin())]
        held = np.unique([self.log_likelihood.argmax(), *ends])
        return Tests(
            self._whole,
            [index for index, _ in supports],
            np.nan_to_num([abs(c.margin.max()) for _, c in supports], posinf=1),
            self.cube.at(self.points[held], self.log_likelihood[held]) if loose else None,
            self.is_smooth,
        )

    def _append(self, points: Array, heights: Array) -> None:
        self.points = np.vstack([self.points, points])
        self.log_likelihood = np.append(self.log_likelihood, heights)
        flags = np.pad([self.is_summit, self.is_scattered], [(0, 0), (0, len(points))])
        self.is_summit, self.is_scattered = flags
        self.evaluation = self.cube.at(self.points, self.log_likelihood)
        self.constraints = [
            index.constraint_on(self.evaluation)
            if isinstance(index, LikelihoodLevel)
            else constraints_of([index], self.evaluation)[0]
            for index in self.indices
        ]
        self.kept = supported(self.constraints, len(self.points)) & (self.log_likelihood > -np.inf)

    def _seek_support(self) -> None:
        """Climb toward a point that passes every test."""
        if not (tests := self.tests()).indices:
            return

        def least_margin(points: Array, _: object = None) -> Array:
            return np.where(self.cube.inside(points), tests.margins(points).min(axis=1), -np.inf)

        starts = self.points[np.argsort(-least_margin(self.points))[:8]]
        self.add(toolkit.evolve(least_margin, starts, shape=self.cube.shape, tol=1e-4)[0])


def _including(survey: toolkit.Survey, points: Array) -> toolkit.Survey:
    points = points[survey.cube.inside(points)]
    return survey.changed(more=(points, survey.cube.log_likelihood(points)))


def _around_peaks(survey: toolkit.Survey, per_axis: int) -> Array:
    """Points on rays along the axes of the highest peaks, and in a cloud around each."""
    peaks, dim = survey.peaks.take(survey.peaks.values >= survey.best - 25), survey.cube.dim
    lengths = np.array([0.1, 1, 2, 3, 5])
    rays = (np.append(lengths, -lengths)[:, None, None] * np.eye(dim)).reshape(10 * dim, dim)
    cloud = 1.5 * np.random.default_rng(per_axis).standard_normal((per_axis * dim, dim))
    near = np.vstack([rays, cloud]) @ peaks.axes[:8].mT + peaks.points[:8, None]
    return np.asarray(near.reshape(near.shape[0] * near.shape[1], dim).clip(0, 1))
