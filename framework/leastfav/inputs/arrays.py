"""Turn what users pass into arrays and numbers, or refuse it by name."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from leastfav.inputs.errors import InputError, LimitError
from leastfav.inputs.labels import Axis, Names, as_frame, is_from, labels_of

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = "np.random.Generator | int | None"

MAX_CELLS = 250_000_000
"""The most numbers that one array may hold: 2 GB."""


def as_floats(value: Any, name: str, *, allow_complex: bool = False) -> Array:
    """``value`` as floats, unchecked and possibly aliased. Masked and null entries become NaN.

    With ``allow_complex``, complex input stays complex.
    """
    try:
        if value is None:
            raise TypeError("it is None")
        if not isinstance(value, np.ndarray):
            value = _as_rows(value, name, allow_complex)
        array = np.asarray(value)
        if array.dtype.names:
            array = np.stack([array[column] for column in array.dtype.names], axis=-1)
        kind: Any = complex if allow_complex and _is_complex(array) else float
        if array.dtype.kind in "cmM" and kind is float:
            raise TypeError(f"its type is {array.dtype}")
        if array.ndim > 1 and isinstance(value, list | tuple) and _has_masks(value):
            value = np.ma.stack(value)
        if np.ma.isMaskedArray(value):
            return np.asarray(np.ma.filled(value.astype(kind), np.nan))
        if array.dtype == object and array.ndim == 0 and not hasattr(value, "__float__"):
            hint = " (call its toarray method)" if hasattr(value, "toarray") else ""
            raise TypeError(f"it is a {type(value).__name__}{hint}")
        if array.dtype == object and hasattr(value, "isna"):
            array = np.where(np.asarray(value.isna()), np.nan, array)
        return np.asarray(array, dtype=kind)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        numbers = "numbers" if allow_complex else "real numbers"
        raise InputError(
            f"{name} must be {numbers} in a rectangular array, but {error}."
        ) from error


def _is_complex(array: NDArray[Any]) -> bool:
    if array.dtype == object:
        return any(isinstance(entry, complex) for entry in array.flat)
    return array.dtype.kind == "c"


def _as_rows(value: Any, name: str, allow_complex: bool) -> Any:
    """Match a list's labelled rows by name, and refuse a frame that would cast dates to numbers."""
    if isinstance(value, list | tuple):
        if labels_of(value).columns is not None:
            axis = Axis({f"{name}[{i}]": labels_of(row).index for i, row in enumerate(value)})
            arrays = (as_floats(row, name, allow_complex=allow_complex) for row in value)
            return list(map(axis.arrange, axis.arguments, arrays))
    elif isinstance(value, Mapping):
        return stack_columns(value, name)
    elif not is_from(value, "pandas", "DataFrame") and (frame := as_frame(value)) is not None:
        for column, kind in frame.schema.items():
            if kind.is_temporal():
                raise TypeError(f"its column {column!r} holds times. Select the other columns")
    return value


def _has_masks(rows: Sequence[Any]) -> bool:
    return any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows)))


def as_array(
    value: Any,
    name: str,
    *,
    ndim: int | tuple[int, ...] | None = None,
    missing: bool = False,
    copy: bool = True,
    allow_complex: bool = False,
) -> Array:
    """A read-only, nonempty array of finite floats; with ``missing``, NaN is allowed too.

    Where only a vector will do, a single column is taken for one. Pass ``copy=False`` only for
    data that you read and do not keep.
    """
    array = as_floats(value, name, allow_complex=allow_complex)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and max(allowed) == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if allowed is not None and array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed)) + (
            " dimension" if allowed == (1,) else " dimensions"
        )
        raise InputError(f"{name} must have {wanted}, but its shape is {array.shape}.")
    if array.size == 0:
        raise InputError(f"{name} is empty (shape {array.shape}). Give at least one value.")
    if not np.isfinite(array).all():
        bad = np.isinf(array) if missing else ~np.isfinite(array)
        if bad.any():
            where = tuple(np.argwhere(bad)[0].tolist())
            remedy = "Use NaN for a missing value." if missing else "Remove or correct it."
            raise InputError(
                f"{name} must be finite, but {name}{list(where) or ''} is {array[where]}. {remedy}"
            )
    return read_only(array.copy() if copy else array)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_number(
    value: Any,
    name: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> float:
    """A finite float within the given bounds."""
    if isinstance(value, bool | str) or (array := as_floats(value, name)).ndim != 0:
        raise InputError(f"{name} must be a single number, but it is {value!r}.")
    number = float(array)
    tests = [
        (words, bound, holds)
        for words, bound, holds in (
            ("at least", at_least, operator.ge),
            ("above", above, operator.gt),
            ("at most", at_most, operator.le),
            ("below", below, operator.lt),
        )
        if bound is not None
    ]
    if not (math.isfinite(number) and all(holds(number, bound) for _, bound, holds in tests)):
        wanted = " and ".join(["finite", *(f"{words} {bound:g}" for words, bound, _ in tests)])
        raise InputError(f"{name} must be {wanted}, but it is {number!r}.")
    return number


def as_radius(value: Any) -> float:
    """The argument ``radius``: finite and not negative."""
    return as_number(value, "radius", at_least=0)


def as_tol(value: Any) -> float:
    """The argument ``tol``: a relative gap."""
    return as_number(value, "tol", above=0, below=1)


def as_max_iterations(value: Any) -> int:
    """The argument ``max_iterations``."""
    return as_count(value, "max_iterations")


def as_count(value: Any, name: str, *, at_least: int = 1) -> int:
    """A whole number."""
    number = as_number(value, name, at_least=at_least)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, but it is {number!r}.")
    return int(number)


def as_flag(value: Any, name: str) -> bool:
    """True or False, and not merely something that Python would take for one."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def as_generator(rng: Seed) -> np.random.Generator:
    """The argument ``rng``."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng must be a numpy Generator, a whole number from 0 up, or None, but it is {rng!r}."
        ) from error


def as_vectors(y: Any, dim: int | None = None, *, allow_complex: bool = False) -> Array:
    """``y``, uncopied, as (dim,) or (N, dim). A single column is one vector, unless dim is 1."""
    vectors = as_array(y, "y", ndim=(0, 1, 2), copy=False, allow_complex=allow_complex)
    if dim == 1 and vectors.ndim == 1 and len(vectors) > 1:
        return vectors[:, None]
    if vectors.ndim == 0 or (dim != 1 and vectors.shape[1:] == (1,)):
        vectors = vectors.ravel()
    if dim not in (None, vectors.shape[-1]):
        raise InputError(
            f"y must have shape ({dim},), or (N, {dim}) with one vector in each row, "
            f"but its shape is {vectors.shape}."
        )
    return vectors


def stack_labels(value: Any) -> Names:
    """The labels of the matrices in a stack."""
    if is_from(value, "xarray", "DataArray") and value.ndim == 3:
        return labels_of(value[..., 0]).index
    return None


def as_weights(value: Any, name: str) -> Array:
    """Nonnegative weights, scaled to sum to one."""
    weights = as_array(value, name, ndim=1, copy=False)
    if weights.min() < 0 or weights.max() == 0:
        raise InputError(
            f"{name} must be nonnegative weights, not all zero, but they run from "
            f"{weights.min():g} to {weights.max():g}."
        )
    weights = weights / weights.max()
    return read_only(weights / weights.sum())


def within_memory(shape: Sequence[int], what: str, remedy: str) -> None:
    """Refuse, before allocating, an array of more than `MAX_CELLS` numbers."""
    if math.prod(shape) > MAX_CELLS:
        size = " × ".join(f"{length:,}" for length in shape)
        raise LimitError(f"{what} would hold {size} numbers; the limit is {MAX_CELLS:,}. {remedy}")


def by_name(value: Any, names: Names, name: str) -> Array:
    """`as_floats`, with the last axis in the order of ``names`` if it is labelled with them.

    A dictionary must have just those keys. A result may have more.
    """
    if isinstance(value, Mapping):
        if names is None or value.keys() != set(names):
            raise InputError(f"{name} must have the keys {names}, but it has {tuple(value)}.")
        return stack_columns({key: value[key] for key in names}, name)
    if names is not None and hasattr(type(value), "entries") and set(names) <= set(value.keys()):
        return stack_columns({key: value[key] for key in names}, name)
    array = as_floats(value, name)
    given = labels_of(value).of_last_axis(array.ndim)
    return Axis({"those expected": names, name: given}).arrange(name, array)


def stack_columns(columns: Mapping[Any, Any], name: str) -> Array:
    """Numbers as a vector, or vectors as the columns of a table, with their rows matched."""
    rows = Axis({f"{name}[{key!r}]": labels_of(x).index for key, x in columns.items()})
    arrays = (as_floats(column, name) for column in columns.values())
    return as_floats(list(map(rows.arrange, rows.arguments, arrays)), name).T


def checked(check: Callable[..., Any], *, optional: bool = False, **options: Any) -> dict[str, Any]:
    """Settings of an attrs field whose value goes through ``check(value, its name, **options)``.

    >>> @attrs.frozen
    ... class Index:
    ...     level: float = attrs.field(default=1, **checked(as_number, above=0))
    >>> Index(2)
    Index(level=2.0)
    """

    def convert(value: Any, field: Any) -> Any:
        return None if optional and value is None else check(value, field.alias, **options)

    return {"converter": attrs.Converter(convert, takes_field=True)}
