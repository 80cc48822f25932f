"""Many estimates, made in parallel and shown as one table."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from leastfav import checks
from leastfav.core.estimators import Estimator
from leastfav.inputs.errors import InputError, UnknownKeyError, unknown_name
from leastfav.inputs.extras import import_extra
from leastfav.results.display import Readable, Table, labelled_table
from leastfav.results.estimate import Estimate
from leastfav.results.records import Record
from leastfav.toolkit.parallel.workers import map_batches

Job = tuple[Estimator | Callable[[], Estimator], Any]
"""An estimator, or a function that builds one, and its sample."""


@attrs.frozen(eq=False, kw_only=True)
class EstimateTable(Readable, Record):
    """One row for each group: its result, or else its error. ``table[group]`` is the result."""

    stored_as = "leastfav.EstimateTable"

    groups: Sequence[Hashable]
    results: tuple[Estimate | None, ...]
    errors: tuple[str, ...]
    """Empty where there is a result."""

    def columns(self) -> dict[str, Any]:
        """For an entry ``a``: "a", then "a lower" and whatever else its result shows; "error"."""
        columns: dict[str, Any] = {}
        for row, result in enumerate(self.results):
            for title, cell in () if result is None else _cells(result):
                if title not in columns:
                    text = isinstance(cell, str)
                    columns[title] = np.full(len(self), *(("", object) if text else (np.nan,)))
                columns[title][row] = cell
        return columns | {"error": np.array(self.errors, dtype=object)}

    def column(self, title: str) -> checks.Labelled:
        """One of `columns`, labelled by group. A number is NaN where the group failed."""
        if title not in (columns := self.columns()):
            raise unknown_name("column", title, columns)
        return checks.Labelled(columns[title], checks.Labels(self.groups))

    def to_pandas(self) -> Any:
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(self.columns(), pandas.Index(self.groups))

    def sections(self) -> list[Table | str]:
        columns = self.columns()
        shown = {
            title: column
            for title, column in columns.items()
            if not title.endswith(("standard_error", "method")) and any(c != "" for c in column)
        }
        if "error" in shown:
            shown["error"] = np.array([error.partition(":")[0] for error in self.errors])
        failed = [f"{g}: {e}" for g, e in zip(self.groups, self.errors, strict=True) if e]
        return [labelled_table(self.groups, shown), *failed[:5], f"{self.headline()}."]

    def headline(self) -> str:
        return f"{len(self):,} groups, of which {sum(map(bool, self.errors)):,} failed"

    def keys(self) -> Sequence[Hashable]:
        return self.groups

    def __getitem__(self, group: Hashable) -> Estimate:
        if group not in self.groups:
            raise UnknownKeyError(str(unknown_name("group", group, map(str, self.groups[:50]))))
        if (result := self.results[row := self.groups.index(group)]) is None:
            raise InputError(f"The group {group!r} has no result. {self.errors[row]}")
        return result

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)


def estimate_many(
    jobs: Mapping[Hashable, Job], *, workers: Any = None, progress: bool = True
) -> EstimateTable:
    """Run each group's estimator on its sample. A group that fails loses no other.

    Args:
        jobs: For each group, an estimator (or a function that builds one) and a sample.
        workers: A number of processes, -1 for one on each core, a Dask client or "dask". By
            default joblib's own setting, which is 1.
        progress: Whether to show a bar, if standard error is a terminal.
    """
    if not jobs:
        raise InputError("There are no samples. Give at least one.")
    rows = map_batches(
        _run,
        list(jobs.values()),
        workers,
        progress=progress,
        failure=_failure,
        is_failure=lambda row: row[0] is None,
    )
    results, errors = zip(*rows, strict=True)
    return EstimateTable(groups=tuple(jobs), results=results, errors=errors)


def _run(jobs: Sequence[Job]) -> list[tuple[Estimate | None, str]]:
    outcomes: list[tuple[Estimate | None, str]] = []
    for given, sample in jobs:
        try:
            estimator = given if isinstance(given, Estimator) else given()
            outcomes.append((estimator.estimate(sample), ""))
        except Exception as error:  # a user's function may raise anything for one odd group
            outcomes.append(_failure(error))
    return outcomes


def _failure(error: Exception) -> tuple[Estimate | None, str]:
    return None, f"{type(error).__name__}: {error}"


def _cells(result: Estimate) -> Iterator[tuple[str, Any]]:
    columns = {key: np.ravel(column).tolist() for key, column in result.columns().items()}
    named = result.names is not None and result.value.ndim <= 1
    for place, name in enumerate((named and result.names) or range(result.value.size)):
        for key, column in columns.items():
            yield str(name) if key == "estimate" else f"{name} {key}", column[place]
