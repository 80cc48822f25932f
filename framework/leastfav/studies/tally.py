"""From the outcomes of all runs to a row of the table, with its verdict."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.studies.scores import Score
from leastfav.studies.table import Average, Failure, StudyRow

FALSE_ALARM = 1e-3
"""About how often, at most, a true claim is called refuted."""
MIN_RUNS = 30
"""Fewer completed runs give no verdict."""
_LOWER_BOUNDS = "fall_in_risk", "coverage"


class Mishap(NamedTuple):
    """Why one run failed. It is text, because not every exception can be pickled."""

    error: str
    message: str

    @classmethod
    def of(cls, error: BaseException, prefix: str = "") -> "Mishap":
        return cls(type(error).__name__, f"{prefix}{error}")


def tally(design: str, estimator: str, outcomes: Sequence[Score | Mishap]) -> StudyRow:
    row = StudyRow(
        design=design,
        estimator=estimator,
        errors=np.array([o.error if isinstance(o, Score) else np.nan for o in outcomes]),
        failures=_failures(outcomes),
    )
    claims = [o for o in outcomes if isinstance(o, Score) and o.kind != "none"]
    if not claims:
        return row
    kind = claims[0].kind
    claims = [claim for claim in claims if claim.kind == kind]
    bounds, sign = np.array([claim.bound for claim in claims]), -1 if kind in _LOWER_BOUNDS else 1
    measured = _at_worst_entry([claim.measured for claim in claims], sign)
    row = attrs.evolve(row, kind=kind, bound=Average.of(bounds), measured=Average.of(measured))
    if claims[0].covered is None:
        return attrs.evolve(row, refuted=_exceeds(sign * (measured - bounds), bounds))

    covered = np.array([claim.covered for claim in claims])
    row = attrs.evolve(row, coverage=Average.of_shares(covered))
    if kind == "coverage":
        row, covered = attrs.evolve(row, measured=Average.of_shares(measured)), measured
    if any(claim.confidence is None for claim in claims):
        return row
    confidence = Average.of([claim.confidence for claim in claims]).mean
    return attrs.evolve(row, confidence=confidence, refuted=_falls_short(covered, confidence))


def _failures(outcomes: Sequence[Score | Mishap]) -> tuple[Failure, ...]:
    found: dict[str, tuple[str, list[int]]] = {}
    for run, outcome in enumerate(outcomes):
        if isinstance(outcome, Mishap):
            found.setdefault(outcome.error, (outcome.message, []))[1].append(run)
    return tuple(Failure(error=e, message=m, runs=tuple(runs)) for e, (m, runs) in found.items())


def _at_worst_entry(runs: Sequence[Array], sign: int) -> Array:
    """Each run's value at the entry that is worst in the other half of the runs.

    The worst of many noisy means would look worse than it is.
    """
    shortest = min(map(len, runs))
    table = np.array([run[:shortest] for run in runs], dtype=float)
    values = np.empty(len(table))
    for half in 0, 1:
        values[half::2] = table[half::2, (sign * table[1 - half :: 2].sum(axis=0)).argmax()]
    return values


def _exceeds(excess: Array, bounds: Array) -> bool | None:
    """Student's test that the mean of ``excess`` is above 0.

    Squared errors are skewed, so the statistic must pass with Hall's correction for that too.
    """
    from scipy.special import stdtrit

    if len(excess) < MIN_RUNS:
        return None
    average = Average.of(excess - 1e-9 * bounds.max())
    if not average.std_error > 0:
        return average.mean > 0
    with np.errstate(all="ignore"):
        t = np.float64(average.mean / average.std_error)
        skew = (((excess - excess.mean()) / excess.std()) ** 3).mean() / len(excess) ** 0.5
        corrected = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    return bool(min(t, corrected) > stdtrit(len(excess) - 1, 1 - FALSE_ALARM))


def _falls_short(shares: Array, confidence: float) -> bool | None:
    """Hoeffding's test, which holds for any values in [0, 1]."""
    from scipy.special import rel_entr

    if len(shares) < MIN_RUNS:
        return None
    mean = shares.mean()
    divergence = rel_entr(mean, confidence) + rel_entr(1 - mean, 1 - confidence)
    return bool(mean < confidence and len(shares) * divergence > -math.log(FALSE_ALARM))
