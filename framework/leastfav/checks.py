"""Turn what users pass into arrays and numbers, or refuse it by name."""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from leastfav.errors import InputError, LimitError, MissingAbilityError

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = "np.random.Generator | int | None"
Converter = TypeVar("Converter", bound=Callable[[Any], Any])

MAX_CELLS = 250_000_000
"""The most numbers that one array may hold: 2 GB."""


def as_floats(value: Any, name: str) -> Array:
    """``value`` as floats, unchecked and possibly aliased. Masked and null entries become NaN."""
    try:
        if value is None:
            raise TypeError("it is None")
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        if array.ndim > 1 and isinstance(value, list | tuple) and _has_masks(value):
            value = np.ma.stack(value)
        if np.ma.isMaskedArray(value):
            return np.asarray(np.ma.filled(value.astype(np.float64), np.nan))
        if array.dtype == object and array.ndim == 0 and not hasattr(value, "__float__"):
            hint = " (call its toarray method)" if hasattr(value, "toarray") else ""
            raise TypeError(f"it is a {type(value).__name__}{hint}")
        if array.dtype == object and hasattr(value, "isna"):
            array = np.where(np.asarray(value.isna()), np.nan, array)
        return np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must be real numbers in a rectangular array, but {error}."
        ) from error


def _has_masks(rows: Sequence[Any]) -> bool:
    return any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows)))


def as_array(
    value: Any,
    name: str,
    *,
    ndim: int | tuple[int, ...] | None = None,
    missing: bool = False,
    copy: bool = True,
) -> Array:
    """A read-only, nonempty array of finite floats; with ``missing``, NaN is allowed too.

    Where only a vector will do, a single column is taken for one. Pass ``copy=False`` only for
    data that you read and do not keep.
    """
    array = as_floats(value, name)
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


def as_vectors(y: Any, dim: int | None = None) -> Array:
    """``y``, uncopied, as (dim,) or (N, dim). A single column is one vector, unless dim is 1."""
    vectors = as_array(y, "y", ndim=(0, 1, 2), copy=False)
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


def as_covariance(value: Any, name: str) -> Array:
    """A symmetric positive semidefinite matrix, or a stack of them. A number is a 1 × 1 matrix.

    Asymmetry and negative eigenvalues are forgiven at the rounding level of single precision, with
    each coordinate in its own units, so that a large variance hides no fault among the small ones.
    The result is symmetric, but keeps such eigenvalues: clip them where you factorise it.
    """
    matrix = as_array(value, name, copy=False)
    if matrix.shape in ((), (1,)):
        matrix = matrix.reshape(1, 1)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise InputError(
            f"{name} must be a square matrix, but its shape is {matrix.shape}. "
            "For a vector of variances, pass numpy.diag(variances)."
        )
    # A variance that is only what a cancellation left over has no units of its own.
    floor = 1e-6 * np.abs(matrix).max(axis=(-2, -1))[..., None] + np.finfo(float).tiny
    std = np.sqrt(np.maximum(np.diagonal(matrix, axis1=-2, axis2=-1), floor))
    units = std[..., None] * std[..., None, :]
    asymmetry = np.abs(matrix - matrix.mT)
    if (asymmetry > 1e-5 * units).any():
        raise InputError(
            f"{name} must be symmetric, but it differs from its transpose by "
            f"{asymmetry.max():.3g}. Check that it is a covariance and not a factor of one."
        )
    matrix = matrix / 2 + matrix.mT / 2
    if np.linalg.eigvalsh(matrix / units).min() < -1e-5:
        raise InputError(
            f"{name} must be positive semidefinite, but its smallest eigenvalue is "
            f"{np.linalg.eigvalsh(matrix).min():.3g}. Check for a sign error."
        )
    return read_only(matrix)


def instance_of(value: Any, name: str, kind: type, example: str) -> None:
    """Refuse a ``value`` that is not a ``kind``, offering an ``example`` of one."""
    if not isinstance(value, kind):
        from leastfav.abilities import installed_with

        arrived = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        message = f"{name} must be a {kind.__name__}, such as {example}, not {arrived}."
        if able := ", ".join(installed_with(kind)):
            raise MissingAbilityError(f"{message} Installed components that are one: {able}.")
        raise InputError(message)


def within_memory(shape: Sequence[int], what: str, remedy: str) -> None:
    """Refuse, before allocating, an array of more than `MAX_CELLS` numbers."""
    if math.prod(shape) > MAX_CELLS:
        size = " × ".join(f"{length:,}" for length in shape)
        raise LimitError(f"{what} would hold {size} numbers; the limit is {MAX_CELLS:,}. {remedy}")


@attrs.frozen
class Labels:
    """The labels of a pandas object; a Series has an ``index`` only."""

    index: Sequence[Hashable] | None = None
    columns: Sequence[Hashable] | None = None


def labels_of(value: Any) -> Labels:
    """The labels of ``value``, without importing pandas."""
    return Labels(*(_axis_labels(getattr(value, axis, None)) for axis in ("index", "columns")))


def _axis_labels(axis: Any) -> Sequence[Hashable] | None:
    if hasattr(axis, "step"):
        return range(axis.start, axis.stop, axis.step)
    return tuple(axis.tolist()) if hasattr(axis, "tolist") else None


def label_order(
    given: Sequence[Hashable] | None, wanted: Sequence[Hashable] | None
) -> list[int] | slice:
    """The index that puts ``given`` in the order of ``wanted``, if they are the same labels.

    >>> label_order("bca", "abc"), label_order("xyz", "abc") == slice(None)
    ([2, 0, 1], True)
    """
    if given is None or wanted is None or len(given) != len(wanted) or list(given) == list(wanted):
        return slice(None)
    place = {label: i for i, label in enumerate(given)}
    if len(place) < len(given) or place.keys() != set(wanted):
        return slice(None)
    return [place[label] for label in wanted]


def by_name(value: Any, names: Sequence[Hashable] | None, name: str) -> Array:
    """`as_floats`, with the last axis in the order of ``names`` if it is labelled with them."""
    if isinstance(value, Mapping):
        if names is None or value.keys() != set(names):
            raise InputError(f"{name} must have the keys {names}, but it has {tuple(value)}.")
        return as_floats([value[key] for key in names], name).T
    array, labels = as_floats(value, name), labels_of(value)
    order = label_order(labels.index if array.ndim == 1 else labels.columns, names)
    return array if isinstance(order, slice) else array[..., order]


def same_order(labels: Mapping[str, Labels]) -> None:
    """Refuse arguments that are paired by position, yet have the same labels in another order."""
    axes = [
        (name, axis) for name, both in labels.items() for axis in (both.index, both.columns) if axis
    ]
    for (name, axis), (other, wanted) in itertools.combinations(axes, 2):
        if not isinstance(label_order(axis, wanted), slice):
            first, second = next(
                pair for pair in zip(axis, wanted, strict=True) if pair[0] != pair[1]
            )
            raise InputError(
                f"The labels of {name} and {other} are the same but in another order: one has "
                f"{first!r} where the other has {second!r}. Put them in one order, as reindex "
                "does, or pass plain arrays to pair them by position."
            )


def keeping_labels(converter: Converter) -> Converter:
    """Make an attrs converter file its argument's labels in ``labels``, an earlier dict field."""

    def convert(value: Any, owner: Any, field: Any) -> Any:
        owner.labels[field.name] = labels_of(value)
        return converter(value)

    return cast(Converter, attrs.Converter(convert, takes_self=True, takes_field=True))
