"""The points of a box examined so far, and two ways to propose worse ones."""

from collections.abc import Sequence

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.box.ascent import Gain, Tests
from leastfav_conformity.box.likelihood_on_box import LikelihoodOnBox
from leastfav_conformity.indices.likelihood import Likelihood, PinnedLikelihood
from leastfav_conformity.problem import constraints_of
from leastfav_conformity.solver.cuts import Indices
from leastfav_conformity.solver.region import supported

_CROWD = 4000  # past this many added points, those that carry no weight are dropped


class Candidates:
    """Points of the cube with their likelihoods, and the indices' constraints on them."""

    def __init__(self, likelihood: LikelihoodOnBox, indices: Sequence[lf.ConformityIndex]) -> None:
        self.survey, self.cube = likelihood.survey, likelihood.survey.cube
        self.indices = [i.pinned(likelihood) if isinstance(i, Likelihood) else i for i in indices]
        self.points, self.log_likelihood = self.survey.points, self.survey.log_likelihood
        self.rng = np.random.default_rng(0)
        self.summits: list[int] = []
        """Which points a `push` ended at."""
        landmarks = (index.landmarks(self.cube.model) for index in indices)
        required = [self.cube.points(nodes) for nodes in landmarks if nodes is not None]
        self.add(np.vstack([self._first_points(), *required]))
        if not self.kept.any():
            self._seek_support()
        self.permanent = len(self.points)

    @property
    def is_smooth(self) -> bool:
        return all(isinstance(index, PinnedLikelihood) for index in self.indices)

    @property
    def is_pointwise(self) -> bool:
        return all(isinstance(constraint, lf.Support) for constraint in self.constraints)

    def add(self, points: Array) -> None:
        if len(points):
            self.points = np.vstack([self.points, points])
            self.log_likelihood = np.append(self.log_likelihood, self.cube.log_likelihood(points))
        self._refresh()

    def surcharge(self, prices: Array | float, log_likelihood: Array) -> Array:
        """price × (L / likelihood − 1), for the level L that a mixture's evidence must reach."""
        levels = [c.log_level for c in self.constraints if isinstance(c, lf.Evidence)]
        shortfall = (max(levels, default=0) - log_likelihood).clip(max=200)
        return np.asarray(prices * np.expm1(shortfall))

    def push(self, gain: Gain, starts: Array, prices: Array) -> None:
        """From each start, maximise its gain less its `surcharge`, within the tests."""

        def net_gain(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
            charge = self.surcharge(prices[climbers], evaluation.log_likelihood)
            return gain(points, evaluation, climbers) - charge

        trail, ends = self._tests().ascend(net_gain, starts, self.survey.peaks.axes[0])
        self.add(np.vstack([trail, ends]))
        self.summits += range(len(self.points) - len(ends), len(self.points))

    def extremes(self) -> Indices:
        """The kept points at both ends of each parameter's range."""
        kept = self.kept.nonzero()[0]
        points = self.points[kept]
        return kept.take(np.append(points.argmax(axis=0), points.argmin(axis=0)))

    def reach_out(self) -> None:
        """Climb to both ends of each parameter's range, from each peak that the tests keep."""
        dim, count = self.cube.dim, len(self.survey.peaks.points)
        if not (dim and self.kept.any() and self._tests().indices):
            return
        other_peaks = self.points[1:count][self.kept[1:count]][:8]
        starts = np.vstack([self.points[self.extremes()], other_peaks.repeat(2 * dim, axis=0)])
        signs = np.vstack([np.eye(dim), -np.eye(dim)] * (1 + len(other_peaks)))
        slopes = 4 * signs / np.maximum(np.ptp(self.points[self.kept], axis=0), 1e-12)

        def gain(points: Array, _: lf.Evaluation, climbers: Indices) -> Array:
            return np.asarray(((points - starts[climbers]) * slopes[climbers]).sum(axis=1))

        self.push(gain, starts, np.zeros(len(starts)))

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
        if len(self.points) > self.permanent + _CROWD:
            spared = np.union1d(np.arange(self.permanent), atoms)
            self.points, self.log_likelihood = self.points[spared], self.log_likelihood[spared]
            self.summits = np.isin(spared, self.summits).nonzero()[0].tolist()
        self.add(np.vstack(clouds).clip(0, 1))

    def _refresh(self) -> None:
        self.evaluation = self.cube.at(self.points, self.log_likelihood)
        self.constraints = constraints_of(self.indices, self.evaluation)
        self.kept = supported(self.constraints, len(self.points)) & (self.log_likelihood > -np.inf)

    def _first_points(self) -> Array:
        """Rays along each peak's axes, a cloud around it, and a grid for the other indices."""
        peaks, dim = self.survey.peaks, self.cube.dim
        lengths = np.array([0.01, 0.1, 0.5, 1, 1.5, 2, 3, 5])
        rays = (np.append(lengths, -lengths)[:, None, None] * np.eye(dim)).reshape(16 * dim, dim)
        cloud = 1.5 * self.rng.standard_normal(((16 if self.is_smooth else 128) * dim, dim))
        near = np.vstack([rays, cloud]) @ peaks.axes[:8].mT + peaks.points[:8, None]
        points = [near.reshape(near.shape[0] * near.shape[1], dim).clip(0, 1)]
        if not self.is_smooth and 0 < dim <= 4:
            side = round(1000 ** (1 / dim))
            points.append(np.indices((side,) * dim).reshape(dim, -1).T / (side - 1))
        return np.vstack(points)

    def _tests(self) -> Tests:
        """The pointwise indices whose levels do not depend on the nodes."""
        depths = {}
        for place, constraint in enumerate(self.constraints):
            fixed = isinstance(self.indices[place], PinnedLikelihood) or constraint.confidence
            if fixed and isinstance(constraint, lf.Support) and constraint.margin.max() != 0:
                depths[place] = np.nan_to_num(abs(constraint.margin.max()), posinf=1)
        return Tests(self.cube, [self.indices[i] for i in depths], np.array(list(depths.values())))

    def _seek_support(self) -> None:
        """Climb toward a point that passes every test."""
        if not (tests := self._tests()).indices:
            return

        def least_margin(points: Array, _: object = None) -> Array:
            return np.asarray(tests.margins(self.cube.at(points)).min(axis=1))

        starts = self.points[np.argsort(-least_margin(self.points))[:8]]
        self.add(toolkit.evolve(least_margin, starts, tol=1e-4)[0])
