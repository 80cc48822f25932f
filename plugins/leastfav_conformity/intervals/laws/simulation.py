"""The law of the likelihood ratio under a hypothesis, by simulating at its best fit."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.objectives import Concave, Squares, in_chunks
from leastfav_conformity.intervals.profiling.refits import Null, Refits
from leastfav_conformity.solver.cuts import Indices

_FIRST, _MOST = 199, 9999
"""The number of samples that decides a clear case, and the most for any test."""

_TIE = 2e-3  # the accuracy of the refits
_NEAR = 0.15  # a cutoff that moves its limit so little would hardly change there
_MAX_ROUNDS = 12
_THINNING = 5


def sample_count(confidence: float, cost: float) -> int:
    """Enough for 50 samples beyond the cutoff, or for 20 where each one's ``cost`` is high."""
    beyond = min(max(60_000 / cost, 20), 50)
    return min(max(round(round(beyond) / (1 - confidence)) - 1, 2 * _FIRST + 1), _MOST)


@attrs.define(eq=False)
class Simulation:
    """Every test draws the same random numbers, so that cutoffs vary smoothly."""

    maximum: Maximum
    confidence: float
    refits: Refits = attrs.field(init=False)
    count: int = attrs.field(init=False)
    pivots: set[tuple[int, ...]] = attrs.field(factory=set, init=False)
    """The quantities whose ratios came out the same at two points, so that their law is exact."""
    _drawn: dict[Any, tuple[Array, Array]] = attrs.field(factory=dict, init=False)
    _known: dict[Any, Array] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        objective, dim = self.maximum.objective, self.maximum.coordinates.dim
        each = 1 + dim if isinstance(objective, Squares) else 1 + dim + dim**2
        is_hard = len(self.maximum.rivals) or not self.maximum.is_smooth  # refits try many starts
        each *= 4 if is_hard and dim > 2 and not isinstance(objective, Squares | Concave) else 1
        self.refits = Refits(self.maximum)
        self.count = sample_count(self.confidence, (self.maximum.count + 30) * each)

    def first_guess(self, formula: Any) -> Any:
        """Another hill may have a far larger cutoff than this one, so then begin beyond it."""
        return formula + 7 * (len(self.maximum.rivals) > 0)

    def p_value(self, null: Null, ratio: float) -> float:
        ratios = self.ratios(null, _FIRST)
        if not _clearly_passes(ratios, ratio, self.confidence):
            ratios = np.append(ratios, self.ratios(null, self.count - _FIRST))
        return float(1 + (ratios >= ratio - _TIE).sum()) / (1 + len(ratios))

    def ratios(self, null: Null, count: int) -> Array:
        """Of ``count`` samples, which are independent of those for any other count."""
        key = (*null.which.tolist(), *[-1] * (null.quantities.table is not None))
        point, earlier = self._drawn.get((key, count), (null.point, None))
        if earlier is not None and key in self.pivots:
            return earlier
        place = key, count, (null.point / self.maximum.objective.widths).round(2).tobytes()
        if place not in self._known:
            self._known[place] = self._ratios(null, count)
        found = self._known[place]
        if earlier is None:
            self._drawn[key, count] = null.point, found
        elif self._agree(found, earlier):
            is_elsewhere = (np.abs(null.point - point) > self.maximum.objective.widths).any()
            # Ratios that take few values agree wherever the samples do, as when all counts are 0.
            is_spread = len(np.unique(found.round(2))) > 40
            self.pivots |= {key} if is_elsewhere and is_spread else set()
        return found

    def _agree(self, ratios: Array, others: Array) -> bool:
        """To the accuracy of the refits, which is less at a wall or a kink."""
        error, share = (0.01, 0.99) if self.maximum.is_smooth else (0.06, 0.97)
        return bool(np.mean(np.abs(ratios - others) < error + 0.002 * ratios) > share)

    def _ratios(self, null: Null, count: int) -> Array:
        rng = np.random.default_rng([self.maximum.seed, count])
        objective = self.maximum.objective

        def refitted(rows: slice) -> tuple[Array]:
            size = len(range(count)[rows])
            if isinstance(objective, Squares):
                samples = objective.with_noise(null.point, _stratified(null, size, rng))
            elif len(null.which) == 1 and self.maximum.has_curvature:
                samples = _thinned(null, size, rng)
            else:
                samples = objective.draw(null.point, size, rng)
            repeats: Any = slice(None)
            tol = _TIE / 10 if is_whole(samples) else 1e-2  # ties must be seen as ties
            if samples[0].size <= 32 and tol < _TIE:
                samples, repeats = np.unique(samples, axis=0, return_inverse=True)
                repeats = repeats.ravel()  # NumPy 2.0 adds an axis
            stack = attrs.evolve(objective, samples=samples)
            held = self.refits.best(stack, null.point, null, tol).values
            if null.quantities.table is not None:  # a fit can lose its hold on a very flat function
                held = np.maximum(
                    held, stack.values(null.point[None, None], np.arange(len(held)))[:, 0]
                )
            free = self.refits.best(stack, null.point, None, tol).values
            # A sample that its own law calls impossible counts in favour of the hypothesis.
            return (
                np.nan_to_num(2 * np.maximum(free - held, 0), nan=np.inf, posinf=np.inf)[repeats],
            )

        cells = self.maximum.evaluation.y.size + self.maximum.coordinates.dim**2
        return in_chunks(refitted, count, cells // 16)[0]


def is_affordable(confidence: float) -> bool:
    """Whether the most samples that a test may have leave a few beyond its cutoff."""
    return (1 - confidence) * (_MOST + 1) > 4.99


def is_whole(samples: Array) -> bool:
    return not (np.mod(samples, 1) > 0).any()


def _clearly_passes(ratios: Array, ratio: float, confidence: float) -> bool:
    """Whether the p-value is five standard errors above the level, so that sampling may stop."""
    error = math.sqrt(confidence * (1 - confidence) / len(ratios))
    return bool(np.mean(ratios >= ratio - _TIE) > 1 - confidence + 5 * error)


def settle(
    cutoffs: Array,
    locate: Callable[[Indices, Array], tuple[Array, Array, Mask]],
    ratios: Callable[[int, Array, int], Array],
    confidence: float,
    count: int,
    *,
    largest_only: bool = False,
) -> Array:
    """For each limit, the cutoff that equals the simulated quantile at the limit that it gives.

    Args:
        cutoffs: The first guesses.
        locate: From limits' numbers and cutoffs to their points, the ratios there, and whether
            each is on an edge.
        ratios: From a limit's number, its point and a count, to so many simulated ratios.
        largest_only: Whether only the largest cutoff matters.
    """
    cutoffs, who = cutoffs.copy(), np.arange(len(cutoffs))
    passed, failed = np.zeros(len(who)), np.full(len(who), np.inf)
    for attempt in range(_MAX_ROUNDS):
        unsettled = []
        for row, point, observed, on_edge in zip(
            who.tolist(), *locate(who, cutoffs[who]), strict=True
        ):
            if on_edge and observed < _TIE and not (attempt or largest_only):
                cutoffs[row] = 0  # as good as the best fit, it passes whatever the law
                continue
            tried, drawn = cutoffs[row], ratios(row, point, _FIRST)
            is_clear = on_edge and _clearly_passes(drawn, observed, confidence)
            if attempt and not is_clear:
                drawn = np.append(drawn, ratios(row, point, count - _FIRST))
            rank = min(math.ceil(round(confidence * (len(drawn) + 1), 9)), len(drawn))
            found = min(max(np.sort(drawn)[rank - 1] + _TIE, 0.01), 1e4)
            is_atom = np.mean(np.abs(drawn + _TIE - found) <= _TIE) > (1 - confidence) / 4
            cutoffs[row], passes = found, found >= (observed if is_atom or on_edge else tried)
            excess = np.mean(drawn >= tried) / (1 - confidence)
            is_near = not is_atom and abs(found - tried) < _NEAR * tried and 0.6 < excess < 1.45
            if is_clear or (attempt and ((on_edge and passes) or is_near)):
                continue
            if attempt:
                # The ratio of discrete data has atoms, among which the outermost pass is bisected.
                (passed if passes else failed)[row] = tried
                if failed[row] < 1.03 * passed[row]:
                    cutoffs[row] = failed[row]
                    continue
                if passes:
                    cutoffs[row] = max(found, (1.25 if is_atom else 1.1) * tried)
                is_slow = attempt > 3 and failed[row] < np.inf
                if is_slow or not passed[row] < cutoffs[row] < failed[row]:
                    cutoffs[row] = (passed[row] + min(failed[row], 2 * tried)) / 2
            unsettled.append(row)
        who = np.array(unsettled, dtype=int)
        if largest_only and not attempt:
            who = who[np.argsort(-cutoffs[who], kind="stable")[:2]]
            cutoffs[np.setdiff1d(unsettled, who)] = 0
        if not len(who):
            break
    return cutoffs


def _thinned(null: Null, count: int, rng: np.random.Generator) -> Array:
    """Every few samples in the order of their scores, which cost little and foretell the ratio.

    Each is still a draw from the hypothesis, but together they have the tails of a larger number.
    """
    maximum, point = null.quantities.maximum, null.point[None]
    objective, slope = maximum.objective, null.quantities.slopes(point, null.which)[1][0]
    local = objective.derivatives(point, np.zeros(1, dtype=int), np.ones(point.shape, bool))[2][0]
    scaled = np.nan_to_num(local * np.outer(objective.widths, objective.widths), posinf=0, neginf=0)
    is_peaked = np.linalg.eigvalsh(scaled).min() > 1e-12 * np.abs(scaled).max()
    way = np.linalg.solve(local, slope) if is_peaked else maximum.covariance @ slope
    step = np.nan_to_num(0.1 * way / np.sqrt(way @ slope), posinf=0, neginf=0)
    samples = objective.draw(null.point, _THINNING * count, rng)
    beside = maximum.coordinates.clip(null.point + np.array([[step, -step]]))
    values = attrs.evolve(objective, samples=samples).values(beside, np.arange(len(samples)))
    chosen = np.argsort(values[:, 0] - values[:, 1])[rng.integers(_THINNING) :: _THINNING]
    return np.asarray(samples[np.sort(chosen)])


def _stratified(null: Null, count: int, rng: np.random.Generator) -> Array:
    """Gaussian noise for which the test of the linearised model has exactly its law.

    That leaves to chance only what the model's curvature adds, and so most of the error goes.
    """
    from scipy.special import chdtri, ndtri, stdtrit

    maximum = null.quantities.maximum
    objective, axes = maximum.objective, maximum.objective.mean_axes
    noise = rng.standard_normal((count, objective.count))
    slopes = objective.slopes(null.point[None])[1][0] * objective.widths[axes, None]
    if len(null.which) > 1 or not np.isfinite(slopes).all():
        return noise
    basis, sizes, turn = np.linalg.svd(slopes.T, full_matrices=False)
    rank = int((sizes > 1e-7 * sizes.max(initial=0)).sum())
    basis, degrees = basis[:, :rank], objective.count - rank
    wanted = null.quantities.slopes(null.point[None], null.which)[1][0] * objective.widths
    tested = basis @ (turn[:rank] @ wanted[axes] / sizes[:rank])
    rest = noise - noise @ basis @ basis.T
    sizes, strata = (
        np.linalg.norm(rest, axis=1),
        (rng.permutation(count) + rng.random(count)) / count,
    )
    if degrees < 1:
        return noise
    if not np.linalg.norm(tested) > 0:
        return np.asarray(noise + rest * (np.sqrt(chdtri(degrees, strata)) / sizes - 1)[:, None])
    tested /= np.linalg.norm(tested)
    along, new_sizes = noise @ tested, sizes
    if maximum.scale_axis is None:
        new_along = ndtri(strata)
    else:
        angles, radii = (
            np.arctan(stdtrit(degrees, strata) / math.sqrt(degrees)),
            np.hypot(along, sizes),
        )
        new_along, new_sizes = radii * np.sin(angles), radii * np.cos(angles)
    return np.asarray(
        noise + np.outer(new_along - along, tested) + rest * (new_sizes / sizes - 1)[:, None]
    )
