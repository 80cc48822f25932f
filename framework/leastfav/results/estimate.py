"""What every estimator returns: a value and a guarantee."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, KeysView, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from leastfav.checks import Array, Labels, as_count
from leastfav.inputs.errors import InputError, UnknownKeyError, unknown_name
from leastfav.inputs.extras import import_extra
from leastfav.results.display import Readable, Table, labelled_table
from leastfav.results.guarantee import Guarantee
from leastfav.results.provenance import Provenance
from leastfav.results.records import Record

if TYPE_CHECKING:
    from leastfav import plots

_MAX_COLUMNS, _MAX_CURVES, _MAX_IN_HEADLINE = 8, 6, 4


@attrs.frozen(eq=False, kw_only=True)
class Estimate(Readable, Record):
    """An estimate with its guarantee. Each method's subclass adds its bounds as fields.

    It goes wherever its ``value`` would, and ``result[name]`` is one entry or column of that.
    """

    stored_as = "leastfav.Estimate"

    is_series: ClassVar[bool] = False
    """Whether `plot` joins even a few unnamed values, as it should those of a forecast."""

    value: Array
    guarantee: Guarantee
    names: Sequence[Hashable] | None = None
    """Labels of the last axis of ``value``."""
    index: Sequence[Hashable] | None = None
    """Labels of the rows of a two-dimensional ``value``."""
    provenance: Provenance | None = attrs.field(default=None, eq=False)
    """What made it. Two results can be equal although this differs."""

    def made_by(self, estimator: object, y: Any) -> Self:
        """This new result, with the ``provenance`` that it will be saved with."""
        object.__setattr__(self, "provenance", Provenance.of(estimator, y))
        return self

    @property
    def labels(self) -> Labels:
        return Labels(self.names) if self.value.ndim <= 1 else Labels(self.index, self.names)

    def entries(self) -> Mapping[Hashable, Any]:
        """What ``result[name]`` looks up. Entries that have no names go by their positions."""
        value = np.atleast_1d(self.value)
        names = self.names or range(value.shape[-1])
        entries = value.tolist() if value.ndim == 1 else np.moveaxis(value, -1, 0)
        if len(found := dict(zip(names, entries, strict=True))) < len(names):
            raise InputError("The names of this result repeat. Take its value by position.")
        return found

    def keys(self) -> KeysView[Hashable]:
        return self._entries.keys()

    @cached_property
    def _entries(self) -> Mapping[Hashable, Any]:
        return self.entries()

    def __getitem__(self, name: Hashable) -> Any:
        if name not in self._entries:
            known = map(str, islice(self._entries, 50))
            raise UnknownKeyError(str(unknown_name("entry", name, known)))
        return self._entries[name]

    def __contains__(self, name: Hashable) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(np.atleast_1d(self.value))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype=dtype, copy=copy)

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
        from leastfav import plots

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
