"""From the outcomes of all runs to a row of the table, with its verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from leastfav.results.scoring import Score
from leastfav.studies.refutation import Tally
from leastfav.studies.table import Average, Failure, StudyRow

FALSE_ALARM = 1e-3
"""How often, at most, a true claim is called refuted."""
MIN_RUNS = 30
"""Fewer completed runs give no verdict."""


class Mishap(NamedTuple):
    """Why one run failed. It is text, because not every exception can be pickled."""

    error: str
    message: str

    @classmethod
    def of(cls, error: BaseException, prefix: str = "") -> "Mishap":
        return cls(type(error).__name__, f"{prefix}{error}")


class Scored(NamedTuple):
    """One completed run."""

    error: float
    """The squared error, summed over all entries."""
    kind: str = "none"
    claim: str = ""
    bound: float | None = None
    score: Score | None = None


def row_of(design: str, estimator: str, outcomes: Sequence[Scored | Mishap]) -> StudyRow:
    row = StudyRow(
        design=design,
        estimator=estimator,
        errors=np.array([o.error if isinstance(o, Scored) else np.nan for o in outcomes]),
        failures=_failures(outcomes),
    )
    runs = [o for o in outcomes if isinstance(o, Scored) and o.score]
    if not (runs := [run for run in runs if run.kind == runs[0].kind]):
        return row
    tally = Tally.of([run.score for run in runs if run.score])
    # The worst of many noisy means would look worse than it is, so the other half picks it.
    picks = [tally.rows(slice(1 - half, None, 2)).worst_entry() for half in (0, 1)]
    worst = tally.at(np.resize(picks, len(runs)))
    is_claimed = not np.isnan(worst.limits).all()
    row = attrs.evolve(
        row,
        kind=runs[0].kind,
        claim=runs[0].claim,
        bound=Average.of([run.bound for run in runs]),
        measured=Average.of(worst.measured),
        refuted=worst.refutes(FALSE_ALARM) if is_claimed and len(runs) >= MIN_RUNS else None,
    )
    if not tally.is_share:
        return row
    is_conditional = row.kind == "conditional_error"
    return attrs.evolve(
        row,
        measured=row.error if is_conditional else Average.of_shares(worst.measured[:, 0]),
        coverage=Average.of_shares(tally.measured.mean(axis=1)),
        confidence=Average.of(worst.limits).mean if is_claimed else None,
    )


def _failures(outcomes: Sequence[Scored | Mishap]) -> tuple[Failure, ...]:
    found: dict[str, tuple[str, list[int]]] = {}
    for run, outcome in enumerate(outcomes):
        if isinstance(outcome, Mishap):
            found.setdefault(outcome.error, (outcome.message, []))[1].append(run)
    return tuple(Failure(error=e, message=m, runs=tuple(runs)) for e, (m, runs) in found.items())
