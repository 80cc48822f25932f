"""What a user may say about a CSV file."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from leastfav import checks
from leastfav.inputs.errors import InputError

_LINES = r"-?[1-9]\d{0,8}|[1-9]\d{0,8}-\d{1,9}"


def _setting(kind: Any, wanted: str, form: str = "(?s).*", *, many: bool = False) -> Any:
    """A field of one value, or of ``many``, each of that ``kind`` and written in that ``form``."""

    def check(value: Any, name: str) -> Any:
        items = list(value) if many and isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, kind) and re.fullmatch(form, str(item)) for item in items):
            raise InputError(f"{name} must be {wanted}, but it is {value!r}.")
        return items if many else value

    return attrs.field(default=() if many else None, **checks.checked(check, optional=not many))


@attrs.frozen(kw_only=True)
class ReaderSettings:
    """The manual's page on problem files explains each. None is for the reader to infer."""

    columns: Sequence[Any] = _setting(str | int, "names or positions", many=True)
    index: str | int | None = _setting(str | int, "one name or position, or false")
    header: bool | None = _setting(bool, "true or false")
    separator: str | None = _setting(str, 'one character, as ";" and "\\t" are', r'[^\n\r"\d]')
    decimal: str | None = _setting(str, '"." or ","', "[.,]")
    comments: bool | None = _setting(bool, "true or false")
    totals: bool | None = _setting(bool, "false, or be left out", "False")
    missing: Sequence[Any] = _setting(str | int | float, "texts or numbers", many=True)
    empty_rows: str | None = _setting(str, '"skip" or "missing"', "skip|missing")
    skip: Sequence[Any] = _setting(str | int, '60, or as in [2, "4-9", -1]', _LINES, many=True)
    encoding: str | None = _setting(str, 'a name such as "cp1252"')

    @property
    def skipped(self) -> list[range]:
        """The lines to leave out. Negative ones count from the end."""
        ends = (re.findall(r"^-?\d+|\d+", str(item)) for item in self.skip)
        return [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]
