"""Bands that allow for the unknown parameters.

Tests keep the true parameters with one probability, and at the true parameters an interval holds
the target with another. The envelope of the kept parameters' intervals fails only if one of the two
does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity import finite
from leastfav_conformity.box.candidates import Candidates
from leastfav_conformity.box.regions import Regions
from leastfav_conformity.contradiction import contradiction
from leastfav_conformity.guarantees import band_guarantee
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.problem import TargetTable, constraints_of
from leastfav_conformity.refutation import require_plausible
from leastfav_conformity.results import Band
from leastfav_conformity.solver.cuts import Indices
from leastfav_conformity.solver.region import supported

_WAVE = 32
_SETTLED = 1e-4  # of a band's width


def band(
    model: lf.ParametricModel,
    y: Any,
    where: lf.UncertaintySet,
    indices: Sequence[lf.ConformityIndex],
    target: lf.Target,
    level: float,
) -> Band:
    if isinstance(where, lf.FiniteSet):
        whole = lf.Evaluation.on(model, y, where, by="ConformityMinimax")
    else:
        whole = toolkit.maximize_likelihood(model, y, where)
    require_plausible(evaluation := whole)
    best = np.arange(len(evaluation.nodes)) == evaluation.best_node()
    at_best = TargetTable(target, evaluation, best)

    # A target with no variance of its own leaves the whole error to the tests.
    for own_error in (0, (1 - level) / 2)[bool(at_best.moments.variance.any()) :]:
        tests = _tests(indices, 1 - level - own_error)
        if isinstance(whole, toolkit.Survey):
            candidates = Candidates(whole, tests)
            _trace(candidates, target, own_error)
            evaluation, constraints, kept = (
                candidates.evaluation,
                candidates.constraints,
                candidates.kept,
            )
        else:
            constraints = constraints_of(tests, evaluation)
            kept = finite.reach(constraints, evaluation)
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
        **table.labels(),
    )


def _tests(indices: Sequence[lf.ConformityIndex], error: float) -> list[lf.ConformityIndex]:
    """The indices that have a confidence level, or else the likelihood's, sharing ``error``."""
    tests = [index for index in indices if index.at_confidence(1 - error)] or [Likelihood()]
    return [test.at_confidence(1 - error / len(tests)) or test for test in tests]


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

    if not (candidates.cube.dim and candidates.kept.any()):
        return
    Regions(candidates).complete()
    limits = limits_on_candidates()
    waiting = np.random.default_rng(0).permutation(limits.shape[1])
    quiet = 0
    while len(waiting) and quiet < 2:
        wave, waiting = waiting[:_WAVE], waiting[_WAVE:]
        reached, spans = limits.max(axis=0), np.ptp(limits, axis=0) + 1e-300
        starts = candidates.points[candidates.kept][limits[:, wave].argmax(axis=0)]
        candidates.push(gain, starts)
        limits = limits_on_candidates()
        widths = np.tile(np.add(*np.split(reached, 2)), 2)
        quiet = quiet + 1 if (limits.max(axis=0) - reached <= _SETTLED * widths).all() else 0
