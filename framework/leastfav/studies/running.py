"""`study`: read the arguments, share out the trials, and gather the table."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from leastfav import checks
from leastfav.inputs.errors import InputError, LimitError
from leastfav.studies.rows import Mishap, row_of
from leastfav.studies.table import Study
from leastfav.studies.trials import Trials
from leastfav.toolkit.parallel.workers import map_batches

MAX_TRIALS = 5_000_000


def study(
    estimators: Any,
    design: Any,
    *,
    runs: int = 1000,
    rng: checks.Seed = 0,
    workers: Any = None,
    progress: bool = True,
) -> Study:
    """Run estimators on simulated samples, and set their real errors beside their claims.

    Every estimator sees the same samples, and the numbers do not depend on ``workers``. A run that
    fails is counted, and the rest go on.

    Args:
        estimators: One, a list, or a dictionary by name. Each is an `Estimator`, or a function of
            y that returns an `Estimate`, an array or parameter values by name.
        design: A `Design`, or a function of an rng that returns ``(truth, y)``, or a dictionary of
            these by name.
        runs: How many samples to draw from each design.
        workers: A number of processes, -1 for one on each core, a Dask client, or "dask" for the
            current one. By default joblib's own setting applies, which is this process alone.
        progress: Whether to show a bar, if standard error is a terminal.

    >>> def design(rng):
    ...     return 0.0, rng.laplace(size=9)
    >>> table = study([np.mean, np.median], design, runs=400)
    >>> table["median"].minus(table["mean"]).mean < 0
    True
    """
    trials = Trials(
        _as_estimators(estimators), _as_designs(design), checks.as_count(runs, "runs"), _seed(rng)
    )
    rows = list(itertools.product(trials.designs, trials.estimators))
    if (total := trials.runs * len(rows)) > MAX_TRIALS:
        raise LimitError(
            f"runs × designs × estimators is {total:,}; the limit is {MAX_TRIALS:,}. "
            "Use fewer runs, or several studies with different values of rng."
        )
    outcomes = map_batches(
        trials,
        range(total),
        workers,
        progress=progress,
        failure=Mishap.of,
        is_failure=lambda outcome: isinstance(outcome, Mishap),
    )
    return Study(
        rows=tuple(row_of(*row, outcomes[place :: len(rows)]) for place, row in enumerate(rows)),
        runs=trials.runs,
        seed=trials.seed,
    )


def _seed(rng: Any) -> int:
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**53))
    if isinstance(rng, bool) or not isinstance(rng, Integral) or int(rng) < 0:
        raise InputError(f"rng must be a seed of 0 or more, or a Generator, but it is {rng!r}.")
    return int(rng)


def _as_estimators(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        listed, given = given if isinstance(given, list | tuple) else [given], {}
        seen: Counter[str] = Counter()
        for estimator in listed:
            name = getattr(estimator, "__name__", type(estimator).__name__)
            seen[name] += 1
            given[name if seen[name] == 1 else f"{name} {seen[name]}"] = estimator
    wanted = "an Estimator, or a function of y"
    return _by_name(given, "estimators", wanted, lambda e: callable(getattr(e, "estimate", e)))


def _as_designs(given: Any) -> dict[str, Any]:
    wanted = "a Design(model, truth), or a function of an rng that returns (truth, y)"
    return _by_name(given if isinstance(given, Mapping) else {"": given}, "design", wanted)


def _by_name(
    given: Mapping[Any, Any], argument: str, wanted: str, fits: Callable[[Any], bool] = callable
) -> dict[str, Any]:
    named = {str(name): entry for name, entry in given.items()}
    if not named or len(named) < len(given):
        raise InputError(f"{argument} must have at least one entry, and no two of one name.")
    for entry in named.values():
        if isinstance(entry, type) or not fits(entry):
            arrived = (
                f"the class {entry.__name__}" if isinstance(entry, type) else type(entry).__name__
            )
            raise InputError(f"Each entry of {argument} must be {wanted}, not {arrived}.")
    return named
