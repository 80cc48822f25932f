"""The middle of a large file, which Arrow reads if it is as regular as the ends."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.problems.reader.rows import COMMENT_SIGNS, ONE_COLUMN
from leastfav.problems.reader.settings import ReaderSettings

_MIN_MIDDLE, _LONG_HEAD, _TAIL = 50_000, 20_000, 500  # in characters
_SHORT_HEAD = re.compile(r"(.*\n){4}(?s:.{1500}).*\n")  # four lines and more, however long they are
_EMPTY_ROW = re.compile(r"\n[\s,;|]*\n")


@attrs.frozen
class Middle:
    text: str
    after: int
    """The number of the line above it."""

    def read(
        self, separator: str, types: Mapping[int, str | None], decimal: str | None, gaps: set[str]
    ) -> tuple[Array, Callable[[], list[Any]]]:
        """Its numbers, and a function that lists any labels. An odd line is a ValueError.

        ``types`` has Arrow's type for each position, or None to pass it over. The numbers are the
        columns of type "double", in that order. With no ``decimal``, they must be whole.
        """
        from pyarrow import csv, py_buffer

        data = np.frombuffer(self.text.encode(), np.uint8)
        if separator == " ":  # Arrow would take a run of spaces for empty cells
            data, gaps = data[(data != ord(" ")) | (np.roll(data, 1) > ord(" "))], gaps - {""}
        wanted = {str(place): kind for place, kind in types.items() if kind}
        table = csv.read_csv(
            py_buffer(data),
            csv.ReadOptions(column_names=list(map(str, sorted(types)))),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=wanted,
                include_columns=list(wanted),
                null_values=list(gaps),
                strings_can_be_null=True,
                decimal_point=decimal or ONE_COLUMN,
                check_utf8=False,
            ),
        )
        # Arrow's to_numpy would import pandas.
        batches = table.select([x for x in wanted if wanted[x] == "double"]).to_batches()
        values = np.concatenate([part.to_tensor(null_to_nan=True).to_numpy() for part in batches])
        labels = next((table[x] for x in wanted if wanted[x] in ("string", "int64")), None)
        if np.isinf(values).any() or self._has_odd_lines(values, labels):
            raise ValueError("Not every line is a plain row.")
        return values, partial(_as_list, labels)

    def _has_odd_lines(self, values: Array, labels: Any) -> bool:
        """Comments, quoted line ends and empty rows, all of which Arrow lets through."""
        text = self.text
        if any(sign in text and f"\n{sign}" in f"\n{text}" for sign in COMMENT_SIGNS):
            return True
        if '"' in text and len(values) != text.count("\n"):
            return True
        if labels is not None:
            return bool(labels.null_count)
        has_row_of_gaps = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any()
        return bool(has_row_of_gaps and _EMPTY_ROW.search(f"\n{text}"))


def _as_list(column: Any) -> list[Any]:
    labels = [] if column is None else column.to_pylist()
    return list(map(str.strip, labels)) if labels and isinstance(labels[0], str) else labels


def cuts(text: str, told: ReaderSettings) -> Iterator[tuple[str, Middle]]:
    """A large text's two ends, joined, and its middle: with a short head, then with a long one."""
    head, stop = _SHORT_HEAD.match(text), text.rfind("\n", 0, -_TAIL) + 1
    for start in (head.end(), text.find("\n", _LONG_HEAD) + 1) if head else ():
        if 0 < start < stop - _MIN_MIDDLE:
            above, below = text.count("\n", 0, start), text[stop:].rstrip().count("\n")
            if all(-below <= span.start and span.stop <= above for span in told.skipped):
                yield text[:start] + text[stop:], Middle(text[start:stop], above)
