"""What a table's rows have in common, and what any one row could be beside them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import attrs
import numpy as np

from leastfav.problems.reader.numerals import Kind, folded, kind_of, number
from leastfav.problems.reader.rows import Row

FIGURES = {Kind.NUMBER, Kind.FIGURE}
NOTE = re.compile(r"(?i)\W*((sources?|notes?|generated|exported|end of)\W+\w|\d+ rows)|[*†©].+ ")
_ABSENT = {Kind.BLANK, Kind.GAP, Kind.STAND_IN}
_IN_PLACE_OF = {Kind.NUMBER: {Kind.NUMBER, *_ABSENT}, Kind.FIGURE: {*FIGURES, *_ABSENT}}


@attrs.frozen
class Pattern:
    usual: Sequence[Kind]
    """The kind of each column."""
    labels: set[str]
    """The `label_shape` of each row but the first, unless they start with numbers."""
    spaced: bool
    """Whether spaces separate the cells, so that prose falls into many."""

    @classmethod
    def of(cls, rows: Sequence[Row], separator: str) -> Self:
        """From rows with figures. Each votes for its length by its share of them."""
        votes: dict[int, float] = defaultdict(float)
        for row in reversed(rows):  # a tie goes to the later rows, since titles come first
            kinds = row.kinds
            votes[len(row.cells)] += (1 + kinds.count(Kind.NUMBER)) / (1 + kinds.count(Kind.WORD))
        length = max(votes, key=votes.__getitem__, default=0)
        columns = zip(*(row.cells for row in rows if len(row.cells) == length), strict=True)
        usual = [_usual_kind(list(map(kind_of, column))) for column in columns] or [Kind.NUMBER]
        while usual[-1] is Kind.BLANK:
            usual.pop()
        labels = set() if usual[0] is Kind.NUMBER else set(map(label_shape, rows[1:]))
        return cls(usual, labels, separator == " ")

    @property
    def width(self) -> int:
        return len(self.usual)

    @property
    def starts_with_words(self) -> bool:
        return self.usual[0] is Kind.WORD

    def fits(self, row: Row) -> bool:
        """Whether it has figures or gaps where the others do, or else a label like theirs."""
        kinds = row.kinds
        if not len(kinds) <= self.width <= len(row.cells):
            return False
        pairs = zip(kinds, self.usual, strict=False)
        found = [(kind, usual) for kind, usual in pairs if usual in FIGURES and kind != Kind.BLANK]
        in_place = bool(found) and all(kind in _IN_PLACE_OF[usual] for kind, usual in found)
        return in_place or label_shape(row) in self.labels

    def could_be_header(self, row: Row) -> bool:
        """A header may leave the first column unnamed. A title fills only the first cell."""
        kinds = row.kinds
        too_short = len(kinds) < max(self.width - 1, min(self.width, 2))
        too_long = self.spaced and len(kinds) > self.width and folded(row.cells[0]) != ""
        if too_short or too_long or row.reads_as_comment or Kind.NUMBER in kinds:
            return False
        return Kind.WORD in (kinds[1:] if self.starts_with_words else kinds) and not self.fits(row)

    def is_title(self, row: Row) -> bool:
        """Whether a row above the first that `fits` can be neither data nor a header."""
        kinds = row.kinds
        if len(row.cells) == self.width and (len(kinds) > 1 or self.starts_with_words):
            return False
        has_only_numbers = Kind.NUMBER in kinds and Kind.WORD not in kinds
        return not has_only_numbers and not self.could_be_header(row)

    def is_ornament(self, row: Row) -> bool:
        """A rule or a row of units, in which a dash stands for no unit."""
        return set(row.kinds) - {Kind.BLANK, Kind.GAP} == {Kind.ORNAMENT} and not self.fits(row)

    def is_footnote(self, row: Row, *, set_apart: bool) -> bool:
        """For a row below the last that `fits`."""
        kinds, text = row.kinds, " ".join(row.cells).strip()
        if NOTE.match(text) or self.is_ornament(row):
            return True
        if kinds[0] is not Kind.WORD or Kind.NUMBER in kinds:
            return False
        if self.starts_with_words or self.width == 1:  # a label or a word alone could be data
            return set_apart and (" " in text or len(row.cells) < self.width)
        return set_apart or len(kinds) != self.width

    def numbers_could_be_names(self, rows: Sequence[Row], *, years_only: bool = False) -> bool:
        """Whether the first row runs as years or doses do in a header."""
        table = (self._numbers(row) for row in rows if self.fits(row))
        if not (first := next(table, None)) or label_shape(rows[0]) in self.labels:
            return False
        if years_only and not (_are_years(first) and _rise(first)):
            return False
        rest = list(table)
        if self.usual[0] is not Kind.NUMBER and not years_only:
            # A table with labels seldom lacks a header, so less will do.
            is_rounder = _are_whole(first) and not any(map(_are_whole, rest))
            return _are_years(first) or _rise(first) or _rise(first[::-1]) or is_rounder
        signs = [_are_years] if years_only else [_are_years, _are_positions, _are_levels]
        return bool(rest) and any(sign(first) and not any(map(sign, rest)) for sign in signs)

    def _numbers(self, row: Row) -> list[float]:
        cells = (x for x, usual in zip(row.cells, self.usual, strict=False) if usual is Kind.NUMBER)
        return [number(x.replace(",", "."), ".", np.nan) or 0.0 for x in cells if x.strip()]


def label_shape(row: Row) -> str:
    """What the labels s1 and s27 have in common. A blank one is like no other."""
    return re.sub(r"\d+", "0", row.cells[0].strip()) or f"blank on line {row.line}"


def _usual_kind(kinds: list[Kind]) -> Kind:
    commonest = max((Kind.NUMBER, Kind.FIGURE, Kind.WORD), key=kinds.count)
    return commonest if set(kinds) != {Kind.BLANK} else Kind.BLANK


def _are_whole(numbers: list[float]) -> bool:
    return all(map(float.is_integer, numbers))


def _rise(numbers: list[float]) -> bool:
    return len(numbers) > 1 and all(now < then for now, then in pairwise(numbers))


def _are_years(numbers: list[float]) -> bool:
    return _are_whole(numbers) and all(1600 < year < 2200 for year in numbers)


def _are_positions(numbers: list[float]) -> bool:
    """As pandas names columns."""
    return len(numbers) > 1 and numbers == list(range(len(numbers)))


def _are_levels(numbers: list[float]) -> bool:
    """Too many rise for chance, as doses or wavelengths do."""
    return _rise(numbers) and len(numbers) >= (3 if _are_whole(numbers) else 4)
