"""What every estimator returns: a value and a guarantee."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any, ClassVar, Literal, Self, get_args

import attrs
import numpy as np
from attrs.validators import in_

from leastfav import plots
from leastfav.checks import Array, as_count
from leastfav.display import Preformatted, Readable, Table, format_bound, labelled_table
from leastfav.errors import InputError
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
_MAX_COLUMNS, _MAX_CURVES, _MAX_PANELS, _MAX_IN_HEADLINE = 8, 6, 12, 4


@attrs.frozen(eq=False, kw_only=True)
class Guarantee(Readable, Record):
    """What is bounded, over which set and on what assumptions. It prints as one sentence.

    >>> print(Guarantee(kind="mean_square_error", bound=1 / 3, scope="for every x in the ball",
    ...                 assumptions=("x and w are independent",)))  # doctest: +NORMALIZE_WHITESPACE
    The mean square error is at most 0.333334 for every x in the ball, assuming that
    x and w are independent (certified).
    >>> print(Guarantee(kind="none", scope="maximum likelihood bounds no error"))
    No guarantee: maximum likelihood bounds no error.
    """

    stored_as = "leastfav.Guarantee"

    kind: Kind = attrs.field(validator=in_(get_args(Kind)))
    scope: str
    """The phrase that follows the bound; for kind "none", the reason."""
    bound: float | None = None
    assumptions: tuple[str, ...] = ()
    basis: Basis = attrs.field(default="certified", validator=in_(get_args(Basis)))
    confidence: float | None = None
    """The chance, over samples, that the scope includes the truth, where one is claimed."""

    def headline(self) -> str:
        if self.kind == "none" or self.bound is None:
            return "no guarantee"
        return f"{self.kind.replace('_', ' ')} {'≤' if self._is_upper else '≥'} {self._digits}"

    def sections(self) -> Sequence[Table | str]:
        if self.kind == "none" or self.bound is None:
            return [f"No guarantee: {self.scope}."]
        claim = f"{_CLAIMS[self.kind]} {self._digits} {self.scope}"
        assuming = f", assuming that {' and '.join(self.assumptions)}" if self.assumptions else ""
        return [f"{claim}{assuming} ({_BASES[self.basis]})."]

    @property
    def _is_upper(self) -> bool:
        return self.kind not in ("fall_in_risk", "coverage")

    @property
    def _digits(self) -> str:
        return format_bound(self.bound or 0, upper=self._is_upper)


@attrs.frozen(eq=False, kw_only=True)
class Estimate(Readable, Record):
    """An estimate with its guarantee. Each method's subclass adds its bounds as fields."""

    stored_as = "leastfav.Estimate"

    is_series: ClassVar[bool] = False
    """Whether `plot` joins even a few unnamed values, as it should those of a forecast."""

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

    def limits(self) -> plots.Limits | None:
        """What `plot` draws around ``value``, and in its shape."""
        return None

    def tables(self) -> list[Table]:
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
        rest = f"(and {width - len(names)} more columns)" if width > len(names) else ""
        return [attrs.evolve(labelled_table(self.index, shown), note=rest)]

    def sections(self) -> Sequence[Table | str]:
        label = "" if self.guarantee.kind == "none" else "Guarantee: "
        return [*self.tables(), Table(self.facts().items()), f"{label}{self.guarantee}"]

    def headline(self) -> str:
        if self.value.ndim > 1 or self.value.size > _MAX_IN_HEADLINE:
            shown = f"{' × '.join(map('{:,}'.format, self.value.shape))} values"
        else:
            entries = [f"{entry:.6g}" for entry in self.value.flat]
            shown = ", ".join(map("{}={}".format, self.names, entries) if self.names else entries)
        return f"{shown}; {self.guarantee.headline()}"

    def plot(
        self, ax: plots.Axes | None = None, *, column: Hashable | None = None, series: int = 0
    ) -> plots.Axes:
        """Draw ``value`` within its `limits`.

        A table gives one curve for each of its first columns, or for the ``column`` with that name
        or position. Of several tables, ``series`` picks one.
        """
        value, limits = np.atleast_1d(self.value), self.limits()
        if value.ndim == 1:
            if column is not None:
                raise InputError("column picks from a table, but this is a vector. Leave it out.")
            ax = plots.axes(ax)
            plots.values(ax, self.names, value, limits, series=self.is_series and not self.names)
            return plots.finish(ax)
        names, count = self.names or range(value.shape[-1]), int(np.prod(value.shape[:-2]))
        if (series := as_count(series, "series", at_least=0)) >= count:
            raise InputError(f"series must be below {count}, their number, but it is {series}.")
        chosen = (
            range(len(names))[:_MAX_CURVES] if column is None else [plots.position(column, names)]
        )
        ax = plots.axes(ax)
        for place, j in enumerate(chosen):
            where: Any = (*np.unravel_index(series, value.shape[:-2]), slice(None), j)
            label = names[j] if self.names else f"column {j}" if len(names) > 1 else "estimate"
            around = limits and limits.at(where)
            plots.values(
                ax, self.index, value[where], around, label=label, place=place, series=True
            )
        omitted = [f"series {series} of {count:,}"] * (count > 1)
        omitted += [f"{len(chosen)} of {len(names):,} columns"] * (1 < len(chosen) < len(names))
        ax.set_title(", ".join(omitted), loc="right", fontsize="small")
        return plots.finish(ax)

    def panels(self, estimator: Any = None, y: Any = None) -> list[plots.Panel]:
        return [self.plot]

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


@attrs.frozen(eq=False, kw_only=True)
class Report(Readable, Record):
    """What a demo returns: text for reading, and the results behind it by name.

    Its picture has a plot for each result that can be drawn. `drawn_as` gives it others.
    """

    stored_as = "leastfav.Report"

    text: str
    results: Mapping[str, Any]
    _panels: tuple[plots.Panel, ...] = attrs.field(default=(), init=False)

    def drawn_as(self, *panels: plots.Panel) -> Self:
        """This report with its own plots, each a function of axes. JSON does not store them."""
        drawn = attrs.evolve(self)
        object.__setattr__(drawn, "_panels", panels)
        return drawn

    def sections(self) -> Sequence[Table | str]:
        return [Preformatted(self.text)]

    def headline(self) -> str:
        return ", ".join(map(str, self.results))

    def panels(self, estimator: Any = None, y: Any = None) -> list[plots.Panel]:
        return list(self._panels or islice(_panels(self.results), _MAX_PANELS))

    def plot(self, ax: Any = None) -> list[plots.Axes]:
        """Draw `panels`, on a sequence of as many axes or on a new figure."""
        return plots.figure(self.panels(), ax)


def format_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    """A `Table` as plain aligned text."""
    return str(Table(rows, headers))


def _panels(results: Mapping[Any, Any], prefix: str = "") -> Iterator[plots.Panel]:
    """Each result's own plots, a plot of each array, and one of all the single numbers."""
    numbers = {}
    for key, result in results.items():
        name = f"{prefix}{key}"
        if isinstance(result, list | tuple):
            flat = all(isinstance(item, Real) for item in result)
            result = np.array(result, dtype=float) if flat else dict(enumerate(result))
        if isinstance(result, Readable):
            yield from (plots.titled(name, panel) for panel in result.panels())
        elif isinstance(result, Mapping):
            yield from _panels(result, f"{name}: ")
        elif isinstance(result, Real):
            numbers[name] = float(result)
        elif isinstance(result, np.ndarray) and result.dtype.kind in "iuf" and result.size:
            yield plots.titled(name, _plain_plot(result))
    if numbers:
        yield _plain_plot(np.array([*numbers.values()]), tuple(numbers))


def _plain_plot(value: Array, names: Sequence[str] | None = None) -> plots.Panel:
    """The plot of an estimate, less the legend that would call these numbers one."""
    numbers = Estimate(value=value, names=names, guarantee=Guarantee(kind="none", scope=""))
    return lambda ax: numbers.plot(ax).legend([], [], frameon=False)
