"""The known inputs x of a model: an array, or a table whose columns have names."""

import contextlib
import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

import leastfav as lf
from leastfav import toolkit

_WRONG_FORM = (IndexError, KeyError, AttributeError)


class Columns:
    """A table that is read as ``x["u"]`` or ``x.u``, and whose columns are plain arrays."""

    def __init__(self, columns: Mapping[Hashable, Any], native: Any, rows: Any = None) -> None:
        self._columns, self._native, self._rows = columns, native, rows
        self._blanks = {name: gaps for name, c in columns.items() if (gaps := blanks(c)).any()}
        self.shape = max(map(len, filter(np.ndim, columns.values()))), len(columns)
        self.labels = toolkit.Labels(None, tuple(columns))
        self._array = None
        if native is not columns:  # a dictionary has no rows to index
            with contextlib.suppress(ValueError, TypeError):
                table = np.column_stack(list(columns.values()))
                self._array = (
                    None if table.dtype.kind in "mM" else lf.checks.read_only(table.astype(float))
                )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return np.column_stack([self[name] for name in key])
        if not isinstance(key, str | int):
            raise KeyError(key)
        self._require_known([key])
        return self._columns[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(f"x has no column {name!r}")
        return self[name]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> lf.Array:
        if self._array is None:
            raise AttributeError("x is not an array of numbers. Read its columns by name")
        return np.array(self._array, dtype=dtype, copy=copy)

    def _feed(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        """Offer x as an array, by name, and as the user gave it, until the function can read it."""
        forms = [self] if self._array is None else [self._array, self]
        if any(name != "T" and hasattr(np.ndarray, str(name)) for name in self._columns):
            forms.reverse()  # x.size must be the column of that name
        for form in forms:
            try:
                answer = function(form, **values)
            except _WRONG_FORM:
                continue
            if form is self:
                return answer
            break
        else:
            native = self._native
            if self._rows is not None:
                polar = lf.checks.as_frame(native) is not None and not hasattr(native, "iloc")
                native = native.filter(self._rows) if polar else native[self._rows]
            answer = function(native, **values)
        self._require_known(self._blanks)  # there is no telling which columns it read
        return answer

    def _take(self, rows: toolkit.Mask) -> "Columns":
        columns = {name: c[rows] if np.ndim(c) else c for name, c in self._columns.items()}
        plain = self._native is self._columns
        return Columns(columns, columns) if plain else Columns(columns, self._native, rows)

    def _require_known(self, names: Any) -> None:
        for name in filter(self._blanks.__contains__, names):
            row = self._blanks[name].argmax()
            row = row if self._rows is None else self._rows.nonzero()[0][row]
            raise blank_entry(f"x[{name!r}]", int(row))


Regressors: TypeAlias = lf.Array | Columns


def as_regressors(given: Any, name: str, like: Regressors | None = None) -> Regressors:
    """Read x, where NaN marks a blank, or else new values that are laid out ``like`` it."""
    if isinstance(given, Columns):
        return given
    names = _names(given)
    if isinstance(like, Columns):
        known = list(like._columns)
        if names is None or set(names).isdisjoint(known):
            table = lf.checks.as_array(lf.checks.by_name(given, known, name), name)
            table = table.reshape(-1, 1) if len(known) == 1 else table
            if table.shape[1:] != (len(known),):
                return _like(table, like, name)
            return Columns(dict(zip(known, table.T, strict=True)), table)
        names = [column for column in known if column in names]
        given = as_rows(given)
    elif like is not None:
        return _like(lf.checks.as_array(given, name), like, name)
    if names is None:
        return lf.checks.as_array(given, name, ndim=(1, 2), missing=True)
    columns = read_columns(given, names, name)
    if isinstance(given, Mapping):
        return Columns(columns, columns)
    x = Columns(columns, copy.deepcopy(given))
    if isinstance(like, Columns) and x.shape[1] < like.shape[1]:
        x._array = None  # its columns would be in other places
    return x


def read_columns(given: Any, names: Any, name: str) -> dict[Hashable, Any]:
    """Copies of a table's columns: numbers as floats with NaN for a blank, others as they are."""
    if isinstance(given, Mapping):
        labels = {f"{name}[{key!r}]": lf.checks.labels_of(given[key]).index for key in names}
        rows = lf.checks.Axis({k: v for k, v in labels.items() if v is not None})
        arrays = [
            rows.arrange(k, _column(given[key])) for k, key in zip(labels, names, strict=True)
        ]
    elif lf.checks.as_frame(given) is not None or getattr(given.dtype, "names", None):
        arrays = [_column(given[key]) for key in names]
    else:
        table, places = lf.checks.as_floats(given, name), list(_names(given))
        arrays = [table[:, places.index(key)].copy() for key in names]
    if len(lengths := {len(array) for array in arrays if array.ndim}) != 1 or 0 in lengths:
        raise lf.InputError(
            f"{name} needs columns of one length, but their lengths are {sorted(lengths)}."
        )
    return dict(zip(names, map(lf.checks.read_only, arrays), strict=True))


def as_rows(given: Any) -> Any:
    """A table, where a mapping to single values is one row."""
    if isinstance(given, Mapping) and not any(map(np.ndim, given.values())):
        return {name: [value] for name, value in given.items()}
    return given


def row_labels(given: Any) -> lf.checks.Names:
    """The labels of the observations in x, which may run along either of its axes."""
    if isinstance(given, Mapping):
        return next(filter(None, (lf.checks.labels_of(c).index for c in given.values())), None)
    labels = lf.checks.labels_of(given)
    if labels.columns is None or _names(given) is not None:
        return labels.index
    across = isinstance(given, list | tuple) or (
        np.ndim(given) == 2 and _is_text(labels.index or ())
    )
    return labels.columns if across else labels.index


def call(function: Callable[..., Any], x: Regressors, /, **values: Any) -> Any:
    """``function(x, **values)``."""
    if isinstance(x, Columns):
        return x._feed(function, values)
    return function(toolkit.beside(lf.checks.read_only(x), values.values()), **values)


def without_blanks(x: Regressors, present: toolkit.Mask) -> tuple[Regressors, Any]:
    """x less the rows that are blank in it and in y, and the mask of the others, or None."""
    if (blank := blank_rows(x, len(present))) is None:
        return x, None
    kept = present | ~blank
    if isinstance(x, Columns):
        return (x, None) if kept.all() else (x._take(kept), kept)
    if (blank & present).any():
        raise blank_entry("x", (blank & present).argmax())
    return x.compress(kept, axis=x.shape.index(len(present))), kept


def blank_rows(x: Regressors, count: int) -> Any:
    """Which of ``count`` observations have a blank in x, or None if none has."""
    if isinstance(x, Columns):
        gaps = [gap for gap in x._blanks.values() if gap.shape == (count,)]
        return np.any(gaps, axis=0) if gaps else None
    if not np.isnan(x).any():
        return None
    if count not in x.shape:
        raise lf.InputError(f"y has {count} values, but x has the shape {x.shape}. Match them.")
    return np.isnan(np.moveaxis(x, x.shape.index(count), 0)).reshape(count, -1).any(axis=1)


def blanks(column: Any) -> toolkit.Mask:
    """Which entries are NaN, NaT or null."""
    if column.dtype != object:
        return np.asarray(column != column)
    # The comparison of pandas.NA with itself is neither true nor false.
    null = [entry is None or str(entry == entry) != "True" for entry in column.flat]
    return np.reshape(null, column.shape)


def blank_entry(name: str, row: int) -> lf.InputError:
    return lf.InputError(
        f"{name} must be finite wherever y is given, but it is blank in row {row}. "
        "Fill it in, or make y NaN there to skip the row."
    )


def _names(given: Any) -> Any:
    """The names of a table's columns, or None if it is to be read as an array."""
    if isinstance(given, Mapping):
        return tuple(given)
    names = None if isinstance(given, list | tuple) else lf.checks.labels_of(given).columns
    if names and getattr(given, "ndim", 2) == 1 and not given.dtype.names:
        return None
    return names if names and _is_text(names) and len(set(names)) == len(names) else None


def _is_text(labels: Any) -> bool:
    return any(isinstance(label, str) for label in labels)


def _column(given: Any) -> Any:
    values = np.array(given)
    text = values.dtype == object and any(isinstance(value, str) for value in values.flat)
    if values.dtype.kind in "iufO" and not text:
        with contextlib.suppress(lf.InputError):
            return lf.checks.as_floats(given, "x").copy()
    return values


def _like(new: lf.Array, x: Regressors, name: str) -> lf.Array:
    new = np.atleast_1d(new)
    if len(x.shape) == 1 and new.shape[1:] == (1,):
        new = new[:, 0]
    if new.ndim != len(x.shape) or (new.ndim == 2 and not np.equal(new.shape, x.shape).any()):
        raise lf.InputError(
            f"{name} must be laid out like x, whose shape is {x.shape}, but has {new.shape}."
        )
    return new
