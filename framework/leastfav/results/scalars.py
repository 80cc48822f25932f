"""The stored form of single values that JSON lacks: complex numbers, times and other labels."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib.util import find_spec
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from leastfav.inputs.errors import InputError
from leastfav.inputs.extras import import_extra
from leastfav.inputs.labels import is_from

_AS_TEXT: dict[str, Any] = {
    "float": float,
    "complex": complex,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date,
    "time": time,
}
_AS_PARTS: dict[str, tuple[type, tuple[str, ...]]] = {
    "timedelta": (timedelta, ("days", "seconds", "microseconds")),
    "fraction": (Fraction, ("numerator", "denominator")),
}


def scalar_fields(value: Any) -> dict[str, Any]:
    """The type and the parts from which `scalar_from` builds an equal value."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return {"type": "missing", "text": str(value).strip("<>")}
    if isinstance(value, datetime):
        zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
        known = {"zone": zone, "unit": getattr(value, "unit", None)}
        return {"type": "datetime", "text": value.isoformat()} | {
            key: part for key, part in known.items() if part
        }
    if is_from(value, "pandas", "Timedelta"):
        return {"type": "timedelta", "span": value.to_timedelta64()}
    if is_from(value, "pandas", "Period"):
        return {"type": "period", "ordinal": value.ordinal, "freq": value.freqstr}
    if is_from(value, "pandas", "Interval"):
        return {"type": "interval", "ends": (value.left, value.right), "closed": value.closed}
    if isinstance(value, bytes):
        return {"type": "bytes", "text": value.hex()}
    for name, kind in _AS_TEXT.items():
        if isinstance(value, kind):
            return {"type": name, "text": str(value)}
    for name, (kind, parts) in _AS_PARTS.items():
        if isinstance(value, kind):
            return {"type": name, **{part: getattr(value, part) for part in parts}}
    raise InputError(
        f"A {type(value).__name__} cannot be stored as JSON. A record's fields and labels must "
        "hold numbers, strings, times, arrays, tuples, dictionaries or other records."
    )


def scalar_from(name: str, fields: dict[str, Any]) -> Any:
    """The value that `scalar_fields` described, or None if ``name`` is none of its types."""
    match name, fields:
        case "datetime", {"text": str(text)}:
            moment: Any = datetime.fromisoformat(text)
            if "unit" in fields and find_spec("pandas"):
                moment = _pandas().Timestamp(text).as_unit(fields["unit"])
            return moment.astimezone(ZoneInfo(fields["zone"])) if "zone" in fields else moment
        case "missing", {"text": "NaT" | "NA" as text}:
            return getattr(_pandas(), text)
        case "timedelta", {"span": span}:
            return _pandas().Timedelta(span)
        case "period", {"ordinal": int(ordinal), "freq": str(freq)}:
            return _pandas().Period(ordinal=ordinal, freq=freq)
        case "interval", {"ends": (left, right), "closed": closed}:
            return _pandas().Interval(left, right, closed)
        case "bytes", {"text": text}:
            return bytes.fromhex(text)
        case _, {"text": str(text)} if name in _AS_TEXT:
            return getattr(_AS_TEXT[name], "fromisoformat", _AS_TEXT[name])(text)
        case _ if name in _AS_PARTS:
            kind, parts = _AS_PARTS[name]
            return kind(*(int(fields[part]) for part in parts))
    return None


def _pandas() -> Any:
    return import_extra("pandas", "pandas")
