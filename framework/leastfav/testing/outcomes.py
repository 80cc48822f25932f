"""How a law ends, and how that is told."""

import sys
import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import numpy as np


class Violation(Exception):
    """Raised by a law that is broken, with the values that show it."""

    def __init__(self, message: str, **counterexample: Any) -> None:
        super().__init__(message)
        self.counterexample = counterexample


class Skip(Exception):
    """Raised by a law that cannot be tested, with the reason."""


@attrs.frozen(eq=False)
class Outcome:
    """What became of one law."""

    law: str
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""
    counterexample: Mapping[str, Any] = attrs.field(factory=dict)
    """The values in full; they are abridged only in print."""
    error: BaseException | None = None
    """What the component raised, if that is how it failed."""

    def __str__(self) -> str:
        if self.status != "failed":
            return f"{self.status:8}{self.law}{self.reason and ': '}{self.reason}"
        values = (f"{name} = {show(value)}" for name, value in self.counterexample.items())
        details = "\n".join([textwrap.fill(self.reason, 88), *values])
        return f"FAILED  {self.law}\n{textwrap.indent(details, ' ' * 10)}"


@attrs.frozen(eq=False, repr=False)
class ExamReport:
    """The outcome of every law for one component."""

    name: str
    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> tuple[str, ...]:
        return tuple(self._with("passed"))

    @property
    def failed(self) -> dict[str, Outcome]:
        return self._with("failed")

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each law that was not tested."""
        return {law: outcome.reason for law, outcome in self._with("skipped").items()}

    def raise_failures(self) -> "ExamReport":
        """This report if no law failed, and otherwise a `LawError`."""
        __tracebackhide__ = True
        if failures := list(self.failed.values()):
            raise LawError(self) from failures[0].error
        return self

    def _with(self, status: str) -> dict[str, Outcome]:
        return {outcome.law: outcome for outcome in self.outcomes if outcome.status == status}

    def __repr__(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        tally = ", ".join(f"{counts[s]} {s}" for s in ("passed", "failed", "skipped") if counts[s])
        return f"{self.name}: {tally}\n" + textwrap.indent("\n".join(map(str, self.outcomes)), "  ")


class LawError(AssertionError):
    """A component broke a law. ``report`` holds every outcome."""

    def __init__(self, report: ExamReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        failed = self.report.failed
        heading = f"{self.report.name} breaks {', '.join(failed)}."
        return "\n".join([heading, *map(str, failed.values())])


def show(value: Any) -> str:
    """A value on one line, with the middle of a long array left out."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {show(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, np.ndarray):
        return f"{value:.7g}" if isinstance(value, float) else repr(value)
    text = np.array2string(
        value,
        separator=", ",
        threshold=10 if value.ndim == 1 else 24,
        max_line_width=sys.maxsize,
        formatter={"float_kind": "{:.7g}".format},
    )
    return " ".join(text.split())
