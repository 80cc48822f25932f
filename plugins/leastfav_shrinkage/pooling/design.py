"""The argument ``toward``: the mean, a point, or regressors."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit

MAX_REGRESSORS = 1000


@attrs.frozen(eq=False)
class Regressors:
    """An intercept and the columns that depend on no earlier ones."""

    basis: lf.Array = attrs.field(repr=False)
    """(k, n): orthonormal rows with the same span, and NaN for a unit that lacks a covariate."""
    to_coefficients: lf.Array = attrs.field(repr=False)
    """(k, k): from coefficients on ``basis`` to those on the columns as given."""
    names: tuple[Hashable, ...]
    dropped: tuple[Hashable, ...] = ()


@lf.checks.keeping_labels
def as_toward(value: Any) -> str | lf.Array | Regressors:
    """A number or a vector of numbers is a point. A table or a list of categories is regressors."""
    if isinstance(value, Regressors):
        return value
    if isinstance(value, str):
        if value != "mean":
            raise toolkit.unknown_name("toward (or give a point or regressors):", value, ["mean"])
        return value
    single = hasattr(value, "to_frame") and len(value.shape) == 1
    if (frame := lf.checks.as_frame(value.to_frame() if single else value)) is not None:
        columns = [column for name in frame.columns for column in _columns(frame.get_column(name))]
        if not single or [name for name, _ in columns] != frame.columns:
            return _regressors(columns, len(frame))
    elif _is_categories(value):
        cells = np.asarray(value, dtype=object).tolist()
        return _regressors(list(_indicators("toward", cells)), len(cells))
    array = lf.checks.as_array(value, "toward", ndim=(0, 1, 2), missing=True)
    if array.ndim < 2:
        return lf.checks.as_array(array, "toward", copy=False)
    names = lf.checks.labels_of(value).columns or [f"x{j}" for j in range(array.shape[1])]
    return _regressors(list(zip(names, array.T, strict=True)), len(array))


def _is_categories(value: Any) -> bool:
    cells = np.asarray(value) if hasattr(value, "__array__") else value
    first = next(iter(cells), None) if np.iterable(cells) and not hasattr(cells, "keys") else None
    return isinstance(first, str | bool | np.bool_) or hasattr(value, "categories")


def _columns(series: Any) -> Iterator[tuple[Hashable, lf.Array]]:
    """A column of a narwhals frame as numbers."""
    name, kind = series.name, series.dtype
    if kind.is_temporal():
        raise lf.InputError(
            f"The column {name!r} of toward holds times. Give it as a number, such as the year."
        )
    if kind.is_numeric():
        where = f"toward[{name!r}]"
        yield name, lf.checks.as_array(series.to_native(), where, missing=True, copy=False)
        return
    cells = series.to_list()
    for place in np.flatnonzero(series.is_null().to_numpy()):
        cells[place] = None
    if str(kind) == "Object" and not any(isinstance(cell, str) for cell in cells):
        yield name, lf.checks.as_array(cells, f"toward[{name!r}]", missing=True)
    else:
        yield from _indicators(name, cells)


def _indicators(name: Hashable, cells: Sequence[Any]) -> Iterator[tuple[Hashable, lf.Array]]:
    """A column for each category but the first."""
    levels = sorted((x for x in set(cells) if x is not None and x == x), key=str)
    _limit(len(levels), len(cells))
    code = {level: float(place) for place, level in enumerate(levels)}
    codes = np.array([code.get(cell, np.nan) for cell in cells])
    for level in levels[1:]:
        yield f"{name}[{level}]", (codes == code[level]) + 0 * codes


def _limit(count: int, units: int) -> None:
    remedy = "Leave out any column that only names the units, or merge rare categories."
    if count > MAX_REGRESSORS:
        raise lf.LimitError(
            f"toward makes {count:,} regressors; the limit is {MAX_REGRESSORS:,}. {remedy}"
        )
    lf.checks.within_memory((units, count), "The regressors", remedy)


def _regressors(columns: list[tuple[Hashable, lf.Array]], units: int) -> Regressors:
    """Gram-Schmidt in the order given, so that it is a later column that is dropped."""
    _limit(len(columns), units)
    names, given = zip(("intercept", np.ones(units)), *columns, strict=True)
    table = np.array(given)
    known = ~np.isnan(table).any(axis=0)
    if not known.any():
        raise lf.InputError("No row of toward is complete. Leave out the columns that are empty.")
    table[:, ~known] = 0
    sizes = np.abs(table).max(axis=1).clip(min=1e-300)
    table /= sizes[:, None]
    triangle, kept = np.zeros((len(table), len(table))), list[int]()
    for place, column in enumerate(table):
        rank, rounding = len(kept), 1e-13 * np.linalg.norm(column)
        tolerance = rounding + 1e-7 * np.linalg.norm(column - known * column[known].mean())
        for _ in range(2):
            along = table[:rank] @ column
            column -= along @ table[:rank]
            triangle[:rank, place] += along
        if (length := np.linalg.norm(column)) > tolerance:
            table[rank], triangle[rank, place] = column / length, length
            kept.append(place)
    basis = np.where(known, table[: len(kept)], np.nan)
    inverse = np.linalg.inv(triangle[: len(kept), kept]) / sizes[kept, None]
    # A constant column is the intercept under another name.
    varied = (j for j in range(len(names)) if j not in kept and np.ptp(given[j][known]) > 0)
    return Regressors(
        basis, inverse, tuple(names[j] for j in kept), tuple(names[j] for j in varied)
    )
