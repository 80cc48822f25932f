"""Frozen records, and the versioned JSON in which they are stored."""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from leastfav.checks import read_only
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.registry.discovery import default_registry

FORMAT = 2

_RECORD_TYPES: dict[str, type["Record"]] = {}


@attrs.frozen(eq=False)
class Record:
    """A frozen result that compares by value and goes through JSON without loss.

    Subclass it with ``@attrs.frozen(eq=False, kw_only=True)``. Fields hold numbers, strings,
    arrays, tuples, dictionaries with string keys, and other records.
    """

    stored_as: ClassVar[str]
    """Its tag in stored files. Declare it, or a move or a new name makes those files unreadable."""

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        _RECORD_TYPES[_tag(cls)] = cls

    def __attrs_post_init__(self) -> None:
        for field in attrs.fields(type(self)):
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
        """Write `to_json` to a file that `leastfav.load` reads."""
        Path(path).write_text(self.to_json() + "\n", encoding="utf-8")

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
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The text is not a whole leastfav result ({error!r}). Pass what to_json() wrote."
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


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Record):
        compared = (f.name for f in attrs.fields(type(ours)) if f.init and f.eq)
        return type(ours) is type(theirs) and all(
            _same(getattr(ours, name), getattr(theirs, name)) for name in compared
        )
    if isinstance(ours, tuple | list) and isinstance(theirs, tuple | list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)
    return bool(_encode(ours) == _encode(theirs))


def _encode(value: Any) -> Any:
    """A bare list is a float array or a tuple of strings; any other container names its type."""
    match value:
        case Record():
            fields = (field for field in attrs.fields(type(value)) if field.init)
            return {
                "type": _tag(type(value)),
                **{field.alias: _encode(getattr(value, field.name)) for field in fields},
            }
        case np.ndarray():
            if value.dtype == float and value.ndim and value.size and np.isfinite(value).all():
                return value.tolist()
            items = [_encode(item) for item in value.ravel().tolist()]
            return {
                "type": "array",
                "dtype": value.dtype.name,
                "shape": [*value.shape],
                "items": items,
            }
        case np.generic():
            return _encode(value.item())
        case float() if not math.isfinite(value):
            return {"type": "float", "text": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case range():
            return {"type": "range", "items": [value.start, value.stop, value.step]}
        case tuple() | list():
            if all(isinstance(item, str) for item in value):
                return list(value)
            return {"type": "tuple", "items": [_encode(item) for item in value]}
        case Mapping():
            return {"type": "dict", "items": {key: _encode(item) for key, item in value.items()}}
        case datetime() if value == value:  # pandas' NaT is a datetime too
            return {"type": "datetime", "text": value.isoformat()}
        case _ if type(value).__module__.partition(".")[0] in ("datetime", "pandas"):
            return str(value)  # a label such as a date or a Period
    raise InputError(
        f"A {type(value).__name__} cannot be stored as JSON. A record's fields must hold "
        "numbers, strings, arrays, tuples, dictionaries or other records."
    )


def _decode(stored: Any, version: int) -> Any:
    decode = partial(_decode, version=version)
    match stored:
        case list() if all(isinstance(item, str) for item in stored):
            return tuple(stored)
        case list():
            return np.array(stored, dtype=float)
        case {"type": "array", "dtype": dtype, "shape": shape, "items": items}:
            return np.array([decode(item) for item in items], dtype=dtype).reshape(shape)
        case {"type": "float", "text": text}:
            return float(text)
        case {"type": "range", "items": items}:
            return range(*items)
        case {"type": "tuple", "items": items}:
            return tuple(map(decode, items))
        case {"type": "dict", "items": items}:
            return {key: decode(item) for key, item in items.items()}
        case {"type": "datetime", "text": text}:
            return datetime.fromisoformat(text)
        case {"type": tag, **fields}:
            kind, given = _record_type(tag), {str(key): decode(x) for key, x in fields.items()}
            return kind(**(given if version == FORMAT else kind.migrated(given, version)))
    return stored


def _record_type(tag: str) -> type[Record]:
    if tag not in _RECORD_TYPES:
        for plugin in default_registry().plugins:
            plugin.announced("leastfav_records")
    if tag not in _RECORD_TYPES:
        raise unknown_name("result type (is its plugin installed?)", tag, _RECORD_TYPES)
    return _RECORD_TYPES[tag]
