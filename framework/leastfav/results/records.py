"""Frozen records, and the versioned JSON in which they are stored."""

import json
import math
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from leastfav.checks import read_only, within_memory
from leastfav.inputs.errors import InputError, LeastfavError, LimitError, PluginError, unknown_name
from leastfav.registry.discovery import default_registry
from leastfav.results.scalars import scalar_fields, scalar_from

FORMAT = 2
MAX_DEPTH, MAX_DIGITS = 50, 100

# The classes that claim each tag, by their full names, so that a class may be defined again.
_RECORD_TYPES: dict[str, dict[str, type["Record"]]] = {}
_DTYPES = re.compile(
    r"bool|object|str|bytes|u?int\d\d?|float(16|32|64)|complex(64|128)"
    r"|(datetime|timedelta)64(\[\w+\])?"
)
TOO_DEEP = f"It is nested too deeply; the limit is {MAX_DEPTH} levels. Flatten it."
_WHOLE_LIMIT = 10**MAX_DIGITS


@attrs.frozen(eq=False)
class Record:
    """A frozen result that compares by value and goes through JSON without loss.

    Subclass it with ``@attrs.frozen(eq=False, kw_only=True)``. Fields hold numbers, strings,
    times, arrays, tuples, dictionaries and other records.
    """

    stored_as: ClassVar[str]
    """Its tag in stored files. Declare it, or a move or a new name makes those files unreadable."""

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        _RECORD_TYPES.setdefault(_tag(cls), {})[f"{cls.__module__}.{cls.__qualname__}"] = cls

    def __attrs_post_init__(self) -> None:
        for field in self.__attrs_attrs__:  # attrs.fields would take as long as all the rest
            if isinstance(value := getattr(self, field.name), np.ndarray):
                object.__setattr__(self, field.name, read_only(value))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _same(self, other)

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """The constructor's arguments, from the fields that a file of an earlier format holds."""
        return fields

    def to_json(self) -> str:
        """Strict JSON, with every digit kept."""
        return json.dumps({"format": FORMAT, **_encode(self)}, allow_nan=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write `to_json` to a file that `leastfav.load` reads. A failure leaves it as it was."""
        _write_whole(Path(path), self.to_json() + "\n")

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The record that `to_json` wrote. Only installed record types are ever built."""
        try:
            stored = json.loads(text)
            if (version := stored.pop("format")) not in range(1, FORMAT + 1):
                raise InputError(
                    f"This result has format {version!r}, but this leastfav reads formats up to "
                    f"{FORMAT}. Upgrade leastfav."
                )
            record = _decode(stored, version)
        except LeastfavError:
            raise
        except RecursionError:
            raise LimitError(TOO_DEEP) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The text is not a whole leastfav result ({error!r:.200}). "
                "Pass what to_json() wrote."
            ) from error
        if not isinstance(record, cls):
            raise InputError(f"The text holds a {type(record).__name__}, not a {cls.__name__}.")
        return record


def from_json(text: str | bytes) -> Any:
    """The result that ``to_json`` wrote, whatever its type."""
    return Record.from_json(text)


def load(path: str | PathLike[str]) -> Any:
    """The result that ``save`` wrote."""
    return from_json(Path(path).read_bytes())


def _tag(cls: type) -> str:
    return str(vars(cls).get("stored_as", f"{cls.__module__.partition('.')[0]}.{cls.__name__}"))


def _write_whole(path: Path, text: str) -> None:
    """Write beside the file, and put the new one in its place only when it is complete."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        path.write_text(text, encoding="utf-8")  # a pipe takes it, and the rest say why not
        return
    target = path.resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _same(ours: Any, theirs: Any) -> bool:
    if ours is theirs:
        return True
    if isinstance(ours, Record):
        compared = (f.name for f in attrs.fields(type(ours)) if f.init and f.eq)
        return type(ours) is type(theirs) and all(
            _same(getattr(ours, name), getattr(theirs, name)) for name in compared
        )
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
        if (kind := ours.dtype.kind) != theirs.dtype.kind or ours.shape != theirs.shape:
            return False
        if kind == "O":
            return _same(ours.tolist(), theirs.tolist())
        return np.array_equal(ours, theirs) or np.array_equal(ours, theirs, kind in "fcmM")
    if isinstance(ours, np.ndarray) or isinstance(theirs, np.ndarray):
        return False
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)
    listed = isinstance(ours, tuple | list) and isinstance(theirs, tuple | list)
    with suppress(TypeError, ValueError):  # a comparison may have no truth value
        if not (listed and np.ndarray in set(map(type, ours))) and ours == theirs:
            return True
    if listed:
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    with suppress(InputError):  # NaN and NaT do not equal themselves
        return bool(_encode(ours) == _encode(theirs))
    return False


def within_limits(value: Any, depth: int) -> None:
    """Refuse a value of a file that is too large or too deep. Saving refuses what loading would."""
    if depth > MAX_DEPTH:
        raise LimitError(TOO_DEEP)
    if isinstance(value, int) and abs(value) >= _WHOLE_LIMIT:
        raise LimitError(f"A whole number may have {MAX_DIGITS} digits at most. Use a float.")
    if isinstance(value, range):
        within_memory([len(value)], "A stored range", "Store a shorter one.")


def _encode(value: Any, depth: int = 0) -> Any:
    """A bare list is a float array or a tuple of strings; any other container names its type."""
    within_limits(value, depth)
    encode = partial(_encode, depth=depth + 1)
    match value:
        case np.datetime64() | np.timedelta64():
            return _encode_array(np.asarray(value), encode) | {"type": "scalar"}
        case np.generic() if not isinstance(item := value.item(), np.generic):
            return _encode(item, depth)
        case None | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case np.ndarray():
            if value.dtype == float and value.ndim and value.size and np.isfinite(value).all():
                return value.tolist()
            return _encode_array(value, encode)
        case range():
            return {"type": "range", "items": [*map(encode, (value.start, value.stop, value.step))]}
        case tuple() | list():
            if all(isinstance(item, str) for item in value):
                return list(value)
            return {"type": "tuple", "items": list(map(encode, value))}
        case Mapping() if all(isinstance(key, str) for key in value):
            return {"type": "dict", "items": {key: encode(item) for key, item in value.items()}}
        case Mapping():
            return {"type": "dict", "items": list(map(encode, value.items()))}
        case Record():
            fields = {f.alias: getattr(value, f.name) for f in attrs.fields(type(value)) if f.init}
            _record_type(tag := _tag(type(value)))
            if taken := fields.keys() & {"type", "format"}:
                raise PluginError(f"{tag} cannot store a field called {min(taken)}. Rename it.")
            return {"type": tag, **{name: encode(item) for name, item in fields.items()}}
    return {name: encode(part) for name, part in scalar_fields(value).items()}


def _encode_array(array: NDArray[Any], encode: Any) -> dict[str, Any]:
    kind, flat = array.dtype.kind, np.ascontiguousarray(array).ravel()
    dtype = {"U": "str", "T": "str", "S": "bytes"}.get(kind, array.dtype.name)
    if not _DTYPES.fullmatch(dtype):
        raise InputError(f"An array of {array.dtype} cannot be stored. Convert it with astype.")
    if kind in "cmM":
        flat = flat.view(flat.real.dtype) if kind == "c" else flat.astype(np.int64)
    items = flat.tolist()
    for place in np.flatnonzero(~np.isfinite(flat)) if kind in "biufcmM" else range(len(items)):
        items[place] = encode(items[place])
    return {"type": "array", "dtype": dtype, "shape": [*array.shape], "items": items}


def _decode(stored: Any, version: int, depth: int = 0) -> Any:
    within_limits(stored, depth)
    if not isinstance(stored, list | dict):
        return stored
    decode = partial(_decode, version=version, depth=depth + 1)
    match stored:
        case list() if all(isinstance(item, str) for item in stored):
            return tuple(stored)
        case list():
            return np.array(stored, dtype=float)
        case {"type": "array" | "scalar" as kind, "dtype": dtype, "shape": shape, "items": items}:
            within_memory([max(int(n), 1) for n in shape], "A stored array", "Check its shape.")
            items = [item if type(item) is float else decode(item) for item in items]
            array = _decode_array(items, dtype).reshape(shape)
            return array if kind == "array" else array[()]
        case {"type": "range", "items": items}:
            within_limits(numbers := range(*map(decode, items)), depth)
            return numbers
        case {"type": "tuple", "items": items}:
            return tuple(map(decode, items))
        case {"type": "dict", "items": dict(items)}:
            return {key: decode(item) for key, item in items.items()}
        case {"type": "dict", "items": pairs}:
            return dict(map(decode, pairs))
    tag, fields = stored["type"], {key: decode(x) for key, x in stored.items() if key != "type"}
    if (scalar := scalar_from(tag, fields)) is not None:
        return scalar
    record = _record_type(tag)
    return record(**(fields if version == FORMAT else record.migrated(fields, version)))


def _decode_array(items: list[Any], dtype: str) -> NDArray[Any]:
    dtype = re.sub(r"^str\d+$", "str", dtype)  # format 1 gave the bits too
    if not _DTYPES.fullmatch(dtype):
        raise InputError(f"{dtype!r:.40} is not a type of array that to_json() writes.")
    if dtype in ("str", "bytes"):
        longest = max(map(len, items), default=0)
        within_memory([len(items), longest], "A stored array of text", "Store it as a tuple.")
        return np.array(items, dtype)
    if dtype.startswith("complex"):
        return np.fromiter(items, np.finfo(dtype).dtype, len(items)).view(dtype)
    return np.fromiter(items, dtype, len(items))


def _record_type(tag: str) -> type[Record]:
    if tag not in _RECORD_TYPES:
        for plugin in default_registry().plugins:
            plugin.announced("leastfav_records")
    if tag not in _RECORD_TYPES:
        what = "result type (is its plugin installed, and its class decorated by attrs?)"
        raise unknown_name(what, tag, _RECORD_TYPES)
    if len(claims := _RECORD_TYPES[tag]) > 1:
        raise PluginError(
            f"{' and '.join(claims)} are both stored as {tag!r}, so a file could not tell them "
            'apart. Give each its own stored_as = "package.Name".'
        )
    return next(iter(claims.values()))
