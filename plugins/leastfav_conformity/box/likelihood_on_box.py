"""The likelihood over a whole box, as far as levels need it."""

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.indices.likelihood_on_set import (
    LikelihoodOnSet,
    log_average,
    reference_weights,
)

_NEGLIGIBLE_DROP = 40
_SPREADS = (1.2, 4.0)
_DRAWS = 1024


@attrs.frozen(eq=False)
class LikelihoodOnBox(LikelihoodOnSet):
    survey: toolkit.Survey

    @classmethod
    def of(cls, model: lf.ParametricModel, y: Any, box: lf.Box) -> "LikelihoodOnBox":
        survey = toolkit.maximize_likelihood(model, y, box)
        return cls(survey.evaluation, survey)

    @property
    def worst(self) -> float:
        return self.evaluation.remember("worst", self._find_worst)

    def log_evidence(self, reference: Any) -> float:
        if isinstance(reference, np.ndarray):
            raise lf.InputError(
                "reference gives one weight per node, but a Box has no nodes. Give a function of "
                "the parameters, or 'uniform', or pass a grid."
            )
        return self.evaluation.remember(
            ("evidence", id(reference)), lambda: self._integrate(reference)
        )

    def log_ratio(self, y: Array) -> float:
        cube, peaks = self.survey.cube, self.survey.peaks
        other = toolkit.Cube(cube.model, y, cube.box)
        points = self.survey.points[:128]
        heights = other.log_likelihood(points)
        starts = points[np.unique([0, heights.argmax()])]
        summits = toolkit.climb(
            other.log_likelihood, starts, axes=peaks.axes[0], tol=1e-3, max_stages=4
        )
        return float(summits.values.max() - heights[0])

    def _find_worst(self) -> float:
        heights, cube = self.survey.log_likelihood, self.survey.cube
        if heights.min() < self.best - _NEGLIGIBLE_DROP:
            return float(heights.min())
        starts = self.survey.points[np.argsort(heights)[:3]]
        floor = self.best - 2 * _NEGLIGIBLE_DROP
        depths = toolkit.climb(
            lambda points, _: -cube.log_likelihood(points).clip(min=floor), starts
        )
        return float(-depths.values.max())

    def _integrate(self, reference: Any) -> float:
        """Importance sampling around the peaks. It is unbiased, which Markov's inequality needs."""
        cube, peaks = self.survey.cube, self.survey.peaks
        rng = np.random.default_rng(0)
        high = (peaks.values > peaks.values[0] - 10).nonzero()[0][:8]
        bumps = [(peaks.points[i], spread * peaks.axes[i]) for i in high for spread in _SPREADS]
        uniform = rng.random((_DRAWS, cube.dim))
        draws = [center + rng.standard_normal(uniform.shape) @ axes.T for center, axes in bumps]
        points = np.vstack([uniform, *draws])
        points = points[((points >= 0) & (points <= 1)).all(axis=1)]
        log_density = np.zeros(len(points))
        for center, axes in bumps:
            squares = np.square(np.linalg.solve(axes, (points - center).T)).sum(axis=0)
            log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * axes)[1]
            log_density = np.logaddexp(log_density, -squares / 2 - log_volume)
        evaluation = cube.at(points)
        weights = reference_weights(reference, evaluation)
        # The weights sum to 1 over the draws; this makes them a density on the box.
        volume = (
            _DRAWS / len(points) if isinstance(reference, str) else weights @ np.exp(-log_density)
        )
        return log_average(evaluation.log_likelihood - log_density, weights) - math.log(volume)
