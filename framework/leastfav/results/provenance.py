"""What made a result."""

import functools
import reprlib
from importlib.metadata import version
from typing import Any, Self

import attrs
import numpy as np

from leastfav import checks
from leastfav.inputs.errors import InputError
from leastfav.results.records import Record

_MAX_SHOWN = 6


@attrs.frozen(eq=False, kw_only=True)
class Provenance(Record):
    """The release, the estimator and the data behind a result."""

    stored_as = "leastfav.Provenance"

    version: str
    estimator: str
    """Its class and settings, with large arrays told by their shapes."""
    data: str
    """`digest` of the sample."""

    @classmethod
    def of(cls, estimator: Any, y: Any) -> Self:
        try:
            data = digest(y)
        except InputError:  # a table with text, from which the model takes its response
            data = digest(estimator.model.arrange(y))
        return cls(version=_version(), estimator=describe(estimator), data=data)


def digest(y: Any) -> str:
    """The shape and the XXH3 hash of a sample's numbers, whatever container holds them.

    >>> digest([1, 2]) == digest(np.array([1.0, 2.0])) != digest([2, 1])
    True
    """
    import xxhash

    if not (isinstance(y, np.ndarray) and y.dtype in (float, complex)) or np.ma.isMaskedArray(y):
        y = np.asarray(y, complex) if np.iscomplexobj(y) else checks.as_floats(y, "y")
    numbers = np.ascontiguousarray(y)
    return f"{'x'.join(map(str, numbers.shape))} xxh3:{xxhash.xxh3_128_hexdigest(numbers.data)}"


def describe(value: Any) -> str:
    """A component and its settings. It holds no address or path, so it repeats between runs."""
    kind = type(value)
    if value is None or isinstance(value, int | float | complex):
        return str(value)
    if isinstance(value, np.ndarray):
        small = value.size <= _MAX_SHOWN
        return str(value.tolist()) if small else f"<{' × '.join(map(str, value.shape))} array>"
    if isinstance(value, str | range | slice):
        return reprlib.repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join([*map(describe, value[:20]), *['...'] * (len(value) > 20)])}]"
    if hasattr(value, "__qualname__"):
        return str(value.__name__)
    if not attrs.has(kind):
        return kind.__name__
    if not _has_generated_repr(kind):
        return repr(value)
    settings = ((name, getattr(value, name)) for name in _settings(kind))
    shown = (f"{name}={describe(item)}" for name, item in settings if item is not None)
    return f"{kind.__name__}({', '.join(shown)})"


def _has_generated_repr(kind: type) -> bool:
    return any(words in str(kind.__repr__.__doc__) for words in ("by attrs", "Return repr(self)"))


@functools.cache
def _settings(kind: Any) -> list[str]:
    return [field.name for field in attrs.fields(kind) if field.init and field.repr]


@functools.cache
def _version() -> str:
    return version("leastfav")
