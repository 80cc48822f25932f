"""The points of a box examined so far, and two ways to propose worse ones."""

from collections.abc import Callable, Sequence

import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.continuous.landscape import BoxLandscape
from leastfav_conformity.likelihood import Likelihood, PinnedLikelihood
from leastfav_conformity.problem import constraints_of
from leastfav_conformity.solver.cuts import Indices
from leastfav_conformity.solver.region import supported

Gain = Callable[[Array, lf.Evaluation, Indices], Array]
"""What each point is worth, on a scale of about 1, to the climber with the given number."""

_INSIDE = 3e-7  # how far inside a test's edge a climber aims, as a share of its largest margin
_SHARPNESS = 6.0


class Pool:
    """Points of the cube with their likelihoods, and the indices' constraints on them."""

    def __init__(self, landscape: BoxLandscape, indices: Sequence[lf.ConformityIndex]) -> None:
        self.survey, self.cube = landscape.survey, landscape.survey.cube
        self.indices = [i.pinned(landscape) if isinstance(i, Likelihood) else i for i in indices]
        self.points, self.log_likelihood = self.survey.points, self.survey.log_likelihood
        self.rng = np.random.default_rng(0)
        self.add(self._first_points())
        if not self.kept.any():
            self._seek_support()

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
        """Climb each start's gain within the pointwise tests, less its `surcharge`.

        A test enters as an exponential penalty whose weight is corrected until the climber rests
        on its edge.
        """
        tests, depths = self._tests()
        points, who = starts.copy(), np.arange(len(starts))
        axes = np.tile(self.survey.peaks.axes[0], (len(starts), 1, 1))
        weights, trail = np.ones((len(starts), len(tests))), []

        def margins(evaluation: lf.Evaluation) -> Array:
            return _margins(tests, evaluation) / depths - _INSIDE

        def penalized(at: Array, climbers: Indices) -> Array:
            evaluation, owners = self.cube.at(at), who[climbers]
            heights = evaluation.log_likelihood
            with np.errstate(over="ignore", invalid="ignore"):
                value = (
                    -(weights[owners] * np.exp(-sharpness * margins(evaluation))).sum(1) / sharpness
                )
                value -= self.surcharge(prices[owners], heights)
            possible = (heights > -np.inf) & (value > -1e100)
            if not possible.all():
                value[~possible] = -np.inf
                if not possible.any():
                    return value
                evaluation = evaluation.at(evaluation.nodes[possible], heights[possible])
            value[possible] += gain(at[possible], evaluation, owners[possible])
            return value

        for attempt in range(16):
            sharpness = _SHARPNESS * 3 ** min(attempt, 4)
            tol = max(1e-3 * 0.01**attempt, 1e-11) if tests else 1e-9
            points[who], _, axes[who] = lf.climb(penalized, points[who], axes=axes[who], tol=tol)
            trail.append(points[who])
            misses = margins(self.cube.at(points[who]))
            weights[who] *= np.exp((-sharpness * misses).clip(-3, 3))
            resting = (misses > -_INSIDE) & (weights[who] * misses < _INSIDE)
            who = who[~resting.all(axis=1) | (tol > 1e-7)]
            if not len(who):
                break
        self.add(np.vstack([*trail, lf.onto_faces(points)]))

    def extremes(self) -> Indices:
        """The kept points at both ends of each parameter's range."""
        kept = self.kept.nonzero()[0]
        points = self.points[kept]
        return kept[np.append(points.argmax(axis=0), points.argmin(axis=0))]

    def reach_out(self) -> None:
        """Climb to both ends of each parameter's range, from each peak that the tests keep."""
        dim, count = self.cube.dim, len(self.survey.peaks.points)
        if not (dim and self.kept.any() and self._tests()[0]):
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
        clouds = []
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
        self.add(np.vstack(clouds).clip(0, 1))

    def _refresh(self) -> None:
        self.evaluation = self.cube.at(self.points, self.log_likelihood)
        self.constraints = constraints_of(self.indices, self.evaluation)
        self.kept = supported(self.constraints, len(self.points)) & (self.log_likelihood > -np.inf)

    def _first_points(self) -> Array:
        """Rays along each peak's axes, a cloud around it, and a grid where mixtures may need one."""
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

    def _tests(self) -> tuple[list[lf.ConformityIndex], Array]:
        """The pointwise indices whose levels do not depend on the nodes, and their best margins."""
        tests, depths = [], []
        for index, constraint in zip(self.indices, self.constraints, strict=True):
            fixed = isinstance(index, PinnedLikelihood) or constraint.confidence is not None
            if isinstance(constraint, lf.Support) and fixed and constraint.margin.max() != 0:
                tests.append(index)
                depths.append(np.abs(constraint.margin.max()))
        return tests, np.nan_to_num(np.array(depths), posinf=1)

    def _seek_support(self) -> None:
        tests, depths = self._tests()
        if tests:

            def least_margin(points: Array, _: object = None) -> Array:
                return np.asarray((_margins(tests, self.cube.at(points)) / depths).min(axis=1))

            starts = self.points[np.argsort(-least_margin(self.points))[:8]]
            self.add(
                lf.climb(least_margin, starts, axes=self.survey.peaks.axes[0], max_steps=50).points
            )


def _margins(tests: Sequence[lf.ConformityIndex], evaluation: lf.Evaluation) -> Array:
    margins = np.empty((len(evaluation.nodes), len(tests)))
    for column, test in enumerate(tests):
        margins[:, column] = test.constraint_on(evaluation).margin  # type: ignore[attr-defined]
    return margins
