"""How results read: as text, as a short repr, and as HTML in a notebook."""

from __future__ import annotations

import codecs
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from leastfav.checks import Array

if TYPE_CHECKING:
    from leastfav.plots import Panel

_MAX_ROWS, _MAX_HEADLINE = 20, 140
_PLAIN_SIGNS = dict(
    zip("≤≥±×−‖…²√∞", ["<=", ">=", "+/-", "x", "-", "||", "...", "^2", "sqrt", "inf"], strict=True)
)


def _as_cell(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.7g}" if isinstance(value, float | complex) else str(value)


def _as_cells(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [[*map(_as_cell, row)] for row in rows]


@attrs.frozen
class Table:
    """Rows for reading. Floats get seven digits, and strings stay as they are."""

    rows: list[list[str]] = attrs.field(converter=_as_cells)
    headers: Sequence[str] = ()
    note: str = ""

    def __str__(self) -> str:
        from tabulate import tabulate

        style = "simple" if self.headers else "plain"
        text = tabulate(self.rows, self.headers, tablefmt=style, disable_numparse=True)
        return "\n".join(filter(None, [text, self.note])) if self.rows else ""

    def html(self) -> str:
        def row(first: str, *others: str, tag: str = "td") -> str:
            side = "right" if self.headers else "left"
            cells = (f'<{tag} style="text-align:{side}">{escape(c)}</{tag}>' for c in others)
            return f'<tr><th style="text-align:left">{escape(first)}</th>{"".join(cells)}</tr>'

        head = f"<thead>{row(*self.headers, tag='th')}</thead>" if self.headers else ""
        body = "".join(row(*cells) for cells in self.rows)
        note = _html(self.note) if self.note else ""
        return f"<table>{head}<tbody>{body}</tbody></table>{note}" if self.rows else ""


class Preformatted(str):
    """Text whose line breaks and spaces matter."""


class Readable(ABC):
    """The first base of a result for people to read. Its text and HTML come from `sections`."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        # attrs writes a repr of every field, unless the class has one of its own.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    @abstractmethod
    def sections(self) -> Sequence[Table | str]:
        """The tables and paragraphs of `summary`."""

    @abstractmethod
    def headline(self) -> str:
        """The few words of the repr."""

    def panels(self, estimator: Any = None, y: Any = None) -> list[Panel]:
        """The plots of ``--plot``. Some need the ``estimator`` and sample behind the result."""
        return []

    def summary(self) -> str:
        """The result, for reading."""
        return _printable("\n\n".join(filter(None, map(str, self.sections()))))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        words = " ".join(self.headline().split())
        if len(words) > _MAX_HEADLINE:
            words = f"{words[: _MAX_HEADLINE // 2]} … {words[-_MAX_HEADLINE // 2 :]}"
        return _printable(f"<{type(self).__name__}: {words}>")

    def _repr_html_(self) -> str:
        # The classes keep a notebook from typesetting what stands between two dollar signs.
        body = "".join(map(_html, self.sections()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _printable(text: str) -> str:
    """``text``, with the signs that the console lacks spelt out, so that printing never fails."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "leastfav").decode(encoding)


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    name = unicodedata.name(sign, "")
    spelt = name.split()[-1].lower() if "GREEK" in name else ascii(sign)[1:-1]
    return _PLAIN_SIGNS.get(sign, spelt), error.start + 1


codecs.register_error("leastfav", _spelt_out)


def _html(section: Table | str) -> str:
    if isinstance(section, Table):
        return section.html()
    tag = "pre" if isinstance(section, Preformatted) else "p"
    return f"<{tag}>{escape(section)}</{tag}>"


def format_bound(bound: float, *, upper: bool) -> str:
    """Six digits, rounded outward, so that the printed bound holds too."""
    from decimal import ROUND_CEILING, ROUND_FLOOR, Context

    context = Context(prec=6, rounding=ROUND_CEILING if upper else ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(float(bound)))):.6g}"


def labelled_table(labels: Sequence[Hashable] | None, columns: Mapping[str, Array]) -> Table:
    """Columns beside their row labels, with the middle of a long table left out."""
    arrays = [np.atleast_1d(column) for column in columns.values()]
    length = len(arrays[0])
    labels = labels or range(length)
    shown = range(length) if length <= _MAX_ROWS else [*range(5), *range(length - 5, length)]
    rows: list[list[object]] = [[labels[i], *(array[i] for array in arrays)] for i in shown]
    if length > _MAX_ROWS:
        rows.insert(5, ["..."] * (len(arrays) + 1))
    return Table(rows, ["", *columns])


def format_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    """A `Table` as plain aligned text."""
    return str(Table(rows, headers))
