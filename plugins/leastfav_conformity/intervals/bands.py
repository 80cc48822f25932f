"""Bands that allow for the unknown parameters.

Tests keep the true parameters with one probability, and at the true parameters an interval holds
the target with another. The envelope of the kept parameters' intervals fails only if one of the two
does.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity import finite
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.box.likelihood_on_box import LikelihoodOnBox
from leastfav_conformity.contradiction import contradiction
from leastfav_conformity.guarantees import band_guarantee
from leastfav_conformity.indices.levels import BundledIndex
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.problem import TargetTable, constraints_of
from leastfav_conformity.results import Band
from leastfav_conformity.solver.cuts import Indices
from leastfav_conformity.solver.region import supported

_WAVE = 32
_SETTLED = 1e-4  # of a band's width


def band(
    model: lf.ParametricModel,
    y: Any,
    where: lf.Box | lf.FiniteSet,
    indices: Sequence[lf.ConformityIndex],
    target: lf.Target,
    level: float,
) -> Band:
    if isinstance(where, lf.Box):
        likelihood = LikelihoodOnBox.of(model, y, where)
        evaluation = likelihood.evaluation
    else:
        evaluation = lf.Evaluation.on(model, y, where, by="ConformityMinimax")
    best = np.arange(len(evaluation.nodes)) == evaluation.best_node()
    at_best = TargetTable(target, evaluation, best)

    # A target with no variance of its own leaves the whole error to the tests.
    for own_error in (0, (1 - level) / 2)[bool(at_best.moments.variance.any()) :]:
        tests = _tests(indices, 1 - level - own_error)
        if isinstance(where, lf.Box):
            candidates = Candidates(likelihood, tests)
            _trace(candidates, target, own_error)
            evaluation, constraints, kept = (
                candidates.evaluation,
                candidates.constraints,
                candidates.kept,
            )
        else:
            constraints = constraints_of(tests, evaluation)
            kept = finite.reach(where, constraints, evaluation)
        if not (kept & supported(constraints, len(kept))).any():
            raise contradiction(constraints, evaluation.log_likelihood, 1, "Check the model.")
        table = TargetTable(target, evaluation, kept)
        if own_error or not table.moments.variance.any():
            break
    below, upper = np.split(_limits(table.moments, own_error).max(axis=0), 2)
    return Band(
        value=at_best.moments.mean[0],
        lower=table.shaped(-below),
        upper=table.shaped(upper),
        level=level,
        guarantee=band_guarantee(level, constraints, where),
        **table.labels(lf.checks.labels_of(y)),
    )


def _tests(indices: Sequence[lf.ConformityIndex], error: float) -> list[lf.ConformityIndex]:
    """The indices that have a confidence level, or else the likelihood's, sharing ``error``."""
    tests: list[Any] = [
        index
        for index in indices
        if isinstance(index, BundledIndex) and getattr(index, "confidence", None)
    ] or [Likelihood()]
    return [attrs.evolve(t, confidence=1 - error / len(tests), pointwise=True) for t in tests]


def _limits(moments: lf.Moments, error: float) -> Array:
    """At each node, minus every entry's lower limit and then every entry's upper limit."""
    mean = moments.mean.reshape(len(moments.mean), -1)
    spread = np.sqrt(moments.variance).reshape(mean.shape)
    low, high = moments.interval(1 - error) if error else (0, 0)
    return np.hstack([-mean - low * spread, mean + high * spread])


def _trace(candidates: Candidates, target: lf.Target, error: float) -> None:
    """Climb toward each limit. A long target shares its extremes, so a sample of them may do."""

    def limits_on_candidates() -> Array:
        return _limits(TargetTable(target, candidates.evaluation, candidates.kept).moments, error)

    def gain(points: Array, evaluation: lf.Evaluation, climbers: Indices) -> Array:
        chosen = wave[climbers]
        own = _limits(target.moments(evaluation), error)[np.arange(len(points)), chosen]
        return np.asarray(4 * (own - reached[chosen]) / spans[chosen])

    candidates.reach_out()
    if not (candidates.cube.dim and candidates.kept.any()):
        return
    limits = limits_on_candidates()
    waiting = np.random.default_rng(0).permutation(limits.shape[1])
    quiet = 0
    while len(waiting) and quiet < 2:
        wave, waiting = waiting[:_WAVE], waiting[_WAVE:]
        reached, spans = limits.max(axis=0), np.ptp(limits, axis=0) + 1e-300
        starts = candidates.points[candidates.kept][limits[:, wave].argmax(axis=0)]
        candidates.push(gain, starts, np.zeros(len(starts)))
        limits = limits_on_candidates()
        widths = np.tile(np.add(*np.split(reached, 2)), 2)
        quiet = quiet + 1 if (limits.max(axis=0) - reached <= _SETTLED * widths).all() else 0
