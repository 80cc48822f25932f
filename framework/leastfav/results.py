"""What every estimator returns: a value and a guarantee."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import attrs
import numpy as np
from attrs.validators import in_

from leastfav.checks import Array
from leastfav.extras import import_extra
from leastfav.records import Record

Kind = Literal[
    "conditional_error", "mean_square_error", "error_per_step", "fall_in_risk", "coverage", "none"
]
Basis = Literal["certified", "search", "asymptotic"]

_CLAIMS: dict[Kind, str] = {
    "conditional_error": "The mean square error, given this sample, is at most",
    "mean_square_error": "The mean square error is at most",
    "error_per_step": "The mean square error of each step is at most",
    "fall_in_risk": "The mean square error falls by at least",
    "coverage": "Each entry lies within its band with probability at least",
}
_BASES: dict[Basis, str] = {
    "certified": "certified",
    "search": "rests on a search",
    "asymptotic": "asymptotic",
}
_MAX_ROWS, _MAX_COLUMNS = 20, 8


@attrs.frozen(eq=False, kw_only=True)
class Guarantee(Record):
    """What is bounded, over which set and on what assumptions. It prints as one sentence.

    >>> print(Guarantee(kind="mean_square_error", bound=1 / 3, scope="for every x in the ball",
    ...                 assumptions=("x and w are independent",)))  # doctest: +NORMALIZE_WHITESPACE
    The mean square error is at most 0.333334 for every x in the ball, assuming that
    x and w are independent (certified).
    >>> print(Guarantee(kind="none", scope="maximum likelihood bounds no error"))
    No guarantee: maximum likelihood bounds no error.
    """

    kind: Kind = attrs.field(validator=in_(get_args(Kind)))
    scope: str
    """The phrase that follows the bound; for kind "none", the reason."""
    bound: float | None = None
    assumptions: tuple[str, ...] = ()
    basis: Basis = attrs.field(default="certified", validator=in_(get_args(Basis)))
    confidence: float | None = None
    """The chance, over samples, that the scope includes the truth, where one is claimed."""

    def __str__(self) -> str:
        if self.kind == "none" or self.bound is None:
            return f"No guarantee: {self.scope}."
        bound = format_bound(self.bound, upper=self.kind not in ("fall_in_risk", "coverage"))
        assuming = f", assuming that {' and '.join(self.assumptions)}" if self.assumptions else ""
        return f"{_CLAIMS[self.kind]} {bound} {self.scope}{assuming} ({_BASES[self.basis]})."


@attrs.frozen(eq=False, kw_only=True)
class Estimate(Record):
    """An estimate with its guarantee. Each method's subclass adds its bounds as fields."""

    value: Array
    guarantee: Guarantee
    names: Sequence[Hashable] | None = None
    """Labels of the last axis of ``value``."""
    index: Sequence[Hashable] | None = None
    """Labels of the rows of a two-dimensional ``value``."""

    def facts(self) -> Mapping[str, object]:
        """The lines that a subclass adds to `summary`, as label and value."""
        return {}

    def columns(self) -> Mapping[str, Array]:
        """The arrays, each shaped like ``value``, that `summary` sets side by side."""
        return {"estimate": self.value}

    def tables(self) -> list[str]:
        """The tables at the top of `summary`."""
        columns = self.columns()
        if self.value.ndim <= 1:
            return [labelled_table(self.names, columns)]
        width = self.value[0].size
        names = (self.names or range(width))[: max(1, _MAX_COLUMNS // len(columns))]
        shown = {
            f"{name} {key}" if len(columns) > 1 else str(name): array.reshape(-1, width)[:, j]
            for j, name in enumerate(names)
            for key, array in columns.items()
        }
        rest = f"\n(and {width - len(names)} more columns)" if width > len(names) else ""
        return [labelled_table(self.index, shown) + rest]

    def summary(self) -> str:
        """The estimate, its bounds and its guarantee, for reading."""
        label = "" if self.guarantee.kind == "none" else "Guarantee: "
        parts = [*self.tables(), format_table(self.facts().items()), f"{label}{self.guarantee}"]
        return "\n\n".join(filter(None, parts))

    def to_pandas(self) -> Any:
        """`columns` as a DataFrame, with the labels of the input."""
        pandas = import_extra("pandas", "pandas")
        index, names = (None if x is None else pandas.Index(x) for x in (self.index, self.names))
        if self.value.ndim <= 1:
            columns = {name: np.atleast_1d(column) for name, column in self.columns().items()}
            return pandas.DataFrame(columns, index=names, copy=True)
        frames = {
            key: pandas.DataFrame(array.reshape(-1, array.shape[-1]), index, names, copy=True)
            for key, array in self.columns().items()
        }
        return pandas.concat(frames, axis=1) if len(frames) > 1 else frames.popitem()[1]

    def __str__(self) -> str:
        return self.summary()


@attrs.frozen(eq=False, kw_only=True)
class Report(Record):
    """What a demo returns: text for reading, and the results behind it by name."""

    text: str
    results: Mapping[str, Any]

    def __str__(self) -> str:
        return self.text


def format_bound(bound: float, *, upper: bool) -> str:
    """Six digits, rounded outward, so that the printed bound holds too."""
    from decimal import ROUND_CEILING, ROUND_FLOOR, Context

    context = Context(prec=6, rounding=ROUND_CEILING if upper else ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(float(bound)))):.6g}"


def format_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    """Plain aligned text. Floats get seven digits, and strings stay as they are."""
    from tabulate import tabulate

    cells = [[f"{cell:.7g}" if isinstance(cell, float) else str(cell) for cell in r] for r in rows]
    style = "simple" if headers else "plain"
    return tabulate(cells, headers, tablefmt=style, disable_numparse=True) if cells else ""


def labelled_table(labels: Sequence[Hashable] | None, columns: Mapping[str, Array]) -> str:
    """Columns beside their row labels, with the middle of a long table left out."""
    arrays = [np.atleast_1d(column) for column in columns.values()]
    length = len(arrays[0])
    labels = labels or range(length)
    shown = range(length) if length <= _MAX_ROWS else [*range(5), *range(length - 5, length)]
    rows: list[list[object]] = [[labels[i], *(array[i] for array in arrays)] for i in shown]
    if length > _MAX_ROWS:
        rows.insert(5, ["..."] * (len(arrays) + 1))
    return format_table(rows, ["", *columns])
