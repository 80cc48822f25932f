"""What a search has learnt about a likelihood over a continuous set."""

import math
from typing import Any, Self

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.core.evaluation import Evaluation, log_average
from leastfav.inputs.errors import InputError
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.newton import Peaks, climb
from leastfav.toolkit.search.peaks import peaks_from

_NEGLIGIBLE_DROP = 40
_WIDENINGS = (1.2, 4.0)
_DRAWS = 1024


@attrs.frozen(eq=False, init=False)
class Survey(Evaluation):  # type: ignore[override]
    """An evaluation at the ``points`` of a search, which answers for the whole set.

    The distinct ``peaks`` come first, highest first, so that ``nodes[0]`` is the best fit.
    """

    cube: Cube
    peaks: Peaks
    points: Array
    effort: float
    proof: Any
    """The `Proof` for this model, sample and set; or None."""
    proved: bool
    """Whether that has shown that no point is likelier than the best."""
    obstacle: str
    """Why there is no proof."""
    settled: bool | None
    """Whether a thorough search ended with no new basins appearing; None if none was made."""

    def __init__(
        self, cube: Cube, peaks: Peaks, points: Array, heights: Array, effort: float
    ) -> None:
        points, heights = np.vstack([peaks.points, points]), np.append(peaks.values, heights)
        at = cube.at(points, heights)
        asked = at.model, at.y, at.nodes, at.labels
        self.__attrs_init__(*asked, cube, peaks, points, effort, None, False, "", None)
        self.remember("log_likelihood", lambda: heights)

    @property
    def best(self) -> float:
        return float(self.peaks.values[0])

    @property
    def worst(self) -> float:
        return self.remember("worst", self._find_worst)

    @property
    def dimension(self) -> int:
        return self.cube.dim

    @property
    def slack(self) -> float:
        """By how much log L must exceed the best to count as higher: 0.001, plus its rounding."""

        def ripple() -> float:
            widths = np.linalg.svd(self.peaks.axes[0], compute_uv=False)
            if widths.min(initial=1) > 1e-9 and not self.peaks.rough[0]:
                return 0.0
            steps = np.random.default_rng(0).integers(-1, 2, (16, self.cube.dim))
            beside = (self.points[0] + steps * np.spacing(self.points[0])).clip(0, 1)
            # At a jump or a wall, some neighbours are level with the peak. In noise, few are.
            changes = np.sort(np.abs(self.cube.log_likelihood(beside) - self.best))
            return float(np.nan_to_num(changes[2], posinf=0))

        return 1e-3 + 1e-9 * abs(self.best) + min(100 * self.remember("ripple", ripple), 1)

    @property
    def is_blurred(self) -> bool:
        """Whether the peak is so few floats wide that its limits are known only roughly."""
        return self.slack > 0.1

    @property
    def original(self) -> Self:
        """The first survey with these peaks, which can remember what depends on them alone."""
        return self.remember("original", lambda: self)

    def best_node(self) -> int:
        return 0

    def log_evidence(self, prior: Any = "uniform", name: str = "prior") -> float:
        if np.ndim(prior):
            raise InputError(
                f"{name} gives one weight per node, but a Box has no nodes. Give a function of "
                "the parameters, or 'uniform', or pass a grid."
            )
        return self.remember(("evidence", prior), lambda: self._integrate(prior, name))

    def changed(self, **changes: Any) -> Self:
        """With other fields, or with ``more`` points and heights."""
        count, none = len(self.peaks.values), (self.points[:0], np.empty(0))
        points, heights = changes.pop("more", none)
        points = np.vstack([self.points[count:], points])
        heights = np.append(self.log_likelihood[count:], heights)
        other = type(self)(
            self.cube, changes.get("peaks", self.peaks), points, heights, self.effort
        )
        for name in "proof", "proved", "obstacle", "settled":
            object.__setattr__(other, name, changes.get(name, getattr(self, name)))
        if "peaks" not in changes:
            other.remember("original", lambda: self.original)
        return other

    def climbed(self, starts: Array) -> Self:
        """With the peaks above ``starts`` too."""
        return self.changed(peaks=peaks_from(self.cube, starts, self.peaks))

    def _find_worst(self) -> float:
        heights, cube = self.log_likelihood, self.cube
        if heights.min() < self.best - _NEGLIGIBLE_DROP:
            return float(heights.min())

        def depth(points: Array, _: object) -> Array:
            found = -cube.log_likelihood(points).clip(min=self.best - 2 * _NEGLIGIBLE_DROP)
            return np.where(cube.inside(points), found, -np.inf)

        return float(-climb(depth, self.points[np.argsort(heights)[:3]]).values.max())

    def _integrate(self, prior: Any, name: str) -> float:
        """Importance sampling around the peaks. It is unbiased, which Markov's inequality needs."""
        cube, peaks = self.cube, self.peaks
        rng = np.random.default_rng(0)
        high = (peaks.values >= peaks.values[0] - 10).nonzero()[0][:8]
        bumps = [(peaks.points[i], wide * peaks.axes[i]) for i in high for wide in _WIDENINGS]
        if not cube.is_box:
            centered = cube.members - cube.members.mean(axis=0)
            root = np.linalg.qr(centered).R.T / math.sqrt(len(centered))
            bumps.append((cube.members.mean(axis=0), 1.5 * root))
        uniform = rng.random((_DRAWS, cube.dim))
        draws = [center + rng.standard_normal(uniform.shape) @ axes.T for center, axes in bumps]
        points = np.vstack([uniform, *draws])
        points = points[((points >= 0) & (points <= 1)).all(axis=1)]
        points = points[cube.inside(points)]
        log_density = np.zeros(len(points))
        for center, axes in bumps:
            squares = np.square(np.linalg.solve(axes, (points - center).T)).sum(axis=0)
            log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * axes)[1]
            log_density = np.logaddexp(log_density, -squares / 2 - log_volume)
        evaluation = cube.at(points)
        weights = evaluation.weights(prior, name)
        # The weights sum to 1 over the draws; this makes them a density on the set.
        known = cube.is_box and isinstance(prior, str)
        volume = _DRAWS / len(points) if known else weights @ np.exp(-log_density)
        return log_average(evaluation.log_likelihood - log_density, weights) - math.log(volume)
