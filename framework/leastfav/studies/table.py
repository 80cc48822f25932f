"""What a study returns."""

import math
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.inputs.extras import import_extra
from leastfav.results.display import Readable, Table
from leastfav.results.guarantee import Guarantee
from leastfav.results.records import Record

_VERDICTS = {True: "REFUTED", False: "stands", None: ""}
_AVERAGES = "error", "bound", "measured", "coverage"


@attrs.frozen(eq=False, kw_only=True)
class Average(Record):
    """A mean over runs, with its Monte Carlo standard error.

    >>> print(Average.of([1.0, 2.0, 6.0]))
    3.0 ± 1.5
    """

    stored_as = "leastfav.Average"

    mean: float
    std_error: float

    @classmethod
    def of(cls, values: Any) -> Self:
        """From independent values, less those that are NaN."""
        kept = np.asarray(values, dtype=float)
        kept = kept[~np.isnan(kept)]
        if len(kept) < 2:
            return cls(mean=float(kept[0]) if len(kept) else math.nan, std_error=math.nan)
        if (kept == kept[0]).all():
            return cls(mean=float(kept[0]), std_error=0.0)
        with np.errstate(all="ignore"):
            return cls(mean=float(kept.mean()), std_error=math.sqrt(kept.var(ddof=1) / len(kept)))

    @classmethod
    def of_shares(cls, shares: Any) -> Self:
        """From values in [0, 1]. The error counts an extra 0 and 1, so no share looks certain."""
        values = np.asarray(shares, dtype=float)
        return cls(mean=cls.of(values).mean, std_error=cls.of([*values, 0, 1]).std_error)

    def __str__(self) -> str:
        """To the second digit of the error."""
        if not 1e-7 * abs(self.mean) < self.std_error < math.inf:
            return f"{self.mean:.6g}"
        place = math.floor(math.log10(self.std_error)) - 1
        if -7 <= place <= 4:
            return f"{self.mean:.{max(-place, 0)}f} ± {self.std_error:.{max(-place, 0)}f}"
        digits = max(1, math.floor(math.log10(abs(self.mean) or self.std_error)) - place)
        return f"{self.mean:.{digits}e} ± {self.std_error:.1e}"


@attrs.frozen(eq=False, kw_only=True)
class Failure(Record):
    """The runs that ended in one type of error, with the message of the first."""

    stored_as = "leastfav.Failure"

    error: str
    message: str
    runs: tuple[int, ...]


@attrs.frozen(eq=False, kw_only=True)
class StudyRow(Record):
    """One estimator on one design. Averages are over the runs that did not fail."""

    stored_as = "leastfav.StudyRow"

    design: str
    estimator: str
    errors: Array = attrs.field(repr=False)
    """Each run's squared error, summed over all entries; NaN where it failed."""
    failures: tuple[Failure, ...]
    kind: str = "none"
    claim: str = ""
    """The kind in words, with the direction of its bound."""
    bound: Average | None = None
    """What the guarantee claimed."""
    measured: Average | None = None
    """The real value of what it bounds."""
    coverage: Average | None = None
    """The share of runs whose error was within their bound, or of entries within their band."""
    confidence: float | None = None
    """The coverage that the guarantee claimed."""
    refuted: bool | None = None
    """Whether the claim failed by more than chance explains; None if the runs cannot test it."""

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        guarantee = Guarantee(kind=fields["kind"], scope="", bound=0)
        return {"claim": "" if guarantee.is_void else guarantee.label, **fields}

    @property
    def error(self) -> Average:
        """The real mean square error."""
        return Average.of(self.errors)

    @property
    def failed(self) -> int:
        """How many runs gave no estimate."""
        return sum(len(failure.runs) for failure in self.failures)

    def minus(self, other: "StudyRow") -> Average:
        """This row's error less the other's, paired run by run, so that shared noise cancels."""
        if not isinstance(other, StudyRow) or len(other.errors) != len(self.errors):
            raise InputError("other must be a row of the same study, such as study['bayes'].")
        return Average.of(self.errors - other.errors)

    def cells(self) -> dict[str, str]:
        """The row as `Study.summary` prints it."""
        coverage = ""
        if self.coverage is not None:
            coverage = f"{self.coverage.mean:.1%} ± {self.coverage.std_error:.1%}"
            coverage += "" if self.confidence is None else f" (claims {100 * self.confidence:.4g}%)"
        return {
            "design": self.design,
            "estimator": self.estimator,
            "squared error": str(self.error) if self.failed < len(self.errors) else "",
            "claim": "none" if self.bound is None else f"{self.claim} {self.bound}",
            "measured": str(self.measured or "") if self.kind != "conditional_error" else "",
            "coverage": coverage,
            "verdict": _VERDICTS[self.refuted],
            "failed": str(self.failed),
        }


@attrs.frozen(eq=False, kw_only=True)
class Study(Readable, Record):
    """A row for each design and estimator: ``study[estimator]`` or ``study[design, estimator]``."""

    stored_as = "leastfav.Study"

    rows: tuple[StudyRow, ...]
    runs: int
    seed: int

    def generator(self, run: int) -> np.random.Generator:
        """The generator that ``run`` gave to each design, with which to draw its sample again."""
        return generator_of(self.seed, run)

    def headline(self) -> str:
        names = ", ".join(dict.fromkeys(row.estimator for row in self))
        return f"{names}; runs={self.runs}, failed={sum(row.failed for row in self)}"

    def sections(self) -> list[Table | str]:
        """The table, less its empty columns, and then the causes of any failures."""
        cells = [row.cells() for row in self]
        headers = [header for header in cells[0] if any(line[header] for line in cells)]
        notes = [f"{self.runs:,} runs; ± is one Monte Carlo standard error."] + [
            f"{row.estimator}{row.design and f' on {row.design}'} failed in {len(f.runs):,} of "
            f"them with {f.error}, first in run {f.runs[0]}: {f.message}"
            for row in self
            for f in row.failures
        ]
        return [Table([[line[header] for header in headers] for line in cells], headers), *notes]

    def to_pandas(self) -> Any:
        """The table in numbers, with each standard error in a column that ends in ``_se``."""
        lines = []
        for row in self:
            line: dict[str, Any] = {"design": row.design, "estimator": row.estimator}
            for name in _AVERAGES:
                average = getattr(row, name) or Average.of([])
                line |= {name: average.mean, f"{name}_se": average.std_error}
            others = "confidence", "kind", "refuted", "failed"
            lines.append(line | {name: getattr(row, name) for name in others})
        frame = import_extra("pandas", "pandas").DataFrame(lines).set_index(["design", "estimator"])
        return frame if self.rows[0].design else frame.droplevel("design")

    def __getitem__(self, key: Any) -> StudyRow:
        designs = list(dict.fromkeys(row.design for row in self))
        if not (paired := isinstance(key, tuple) and len(key) == 2) and len(designs) > 1:
            raise InputError(f"Name the design too, as in study[{designs[0]!r}, {key!r}].")
        design, estimator = key if paired else (designs[0], key)
        if design not in designs:
            raise unknown_name("design", design, designs)
        rows = {row.estimator: row for row in self if row.design == design}
        if estimator not in rows:
            raise unknown_name("estimator", estimator, rows)
        return rows[estimator]

    def __iter__(self) -> Iterator[StudyRow]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def generator_of(seed: int, run: int) -> np.random.Generator:
    """Each run has a stream of its own, so it does not matter who computes it, or when."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[run]))
