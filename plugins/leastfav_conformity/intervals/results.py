"""What `Fit` and ``band`` return."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity.indices.levels import percent

METHODS = {
    "exact": "exact law",
    "pivot": "exact law of a pivot, simulated",
    "formula": "formula",
    "simulation": "simulation",
    "markov": "finite-sample bound",
    "projection": "range of the values that pass the tests",
    "fixed": "fixed by the set",
}
"""How a limit was calibrated, and the words for it."""

_MAX_ROWS, _SUSPECT = 120, 0.01


@attrs.frozen(eq=False, kw_only=True)
class FitCheck(lf.Record):
    """Whether the residuals at the best fit look as the model says that they should."""

    stored_as = "leastfav_conformity.FitCheck"

    p_value: float
    finding: str
    """What a small ``p_value`` means."""

    def __str__(self) -> str:
        if self.p_value >= _SUSPECT:
            return f"no sign of a bad fit (p = {self.p_value:.2g})"
        return f"POOR FIT (p = {self.p_value:.2g}): {self.finding}"


@attrs.frozen(eq=False, kw_only=True)
class Band(lf.Estimate):
    """Limits that hold each entry of a target with probability ``level``.

    ``value`` is the target's mean at the best fit.
    """

    stored_as = "leastfav_conformity.Band"

    is_series: ClassVar[bool] = True

    lower: Array
    upper: Array
    level: float
    lower_on_edge: Mask | None = None
    """With ``upper_on_edge``: where the edge of the set, not the data, decides the limit."""
    upper_on_edge: Mask | None = None
    methods: tuple[str, ...] = ()
    """How each entry was calibrated, or one name for all: a key of `METHODS`."""
    search: Any = None
    """A `SearchRecord`, unless the set is finite."""

    @property
    def box_decides(self) -> Any:
        """For each entry "lower", "upper", "both" or ""."""
        if self.lower_on_edge is None or self.upper_on_edge is None:
            return np.full(self.value.shape, "")
        return np.array(["", "lower", "upper", "both"])[self.lower_on_edge + 2 * self.upper_on_edge]

    def columns(self) -> Mapping[str, Array]:
        columns = {"estimate": self.value, "lower": self.lower, "upper": self.upper}
        return columns | ({"box_decides": self.box_decides} if self._on_edge.any() else {})

    def limits(self) -> lf.plots.Limits:
        mark = " (the box decides part)" if self._on_edge.any() else ""
        return lf.plots.Limits(self.lower, self.upper, f"{percent(self.level)} band{mark}")

    def facts(self) -> Mapping[str, object]:
        facts: dict[str, object] = {}
        if kinds := [METHODS[name] for name in dict.fromkeys(self.methods) if name != "fixed"]:
            facts["level"] = f"{percent(self.level)} for each entry, by {' and '.join(kinds)}"
        if "markov" in self.methods:
            facts["level"] = f"{facts['level']}, which is wide; a simulator would narrow it"
        if self._on_edge.any():
            facts["(box)"] = "the box, not only the data, decides this limit"
        if np.isinf(self.value).any():
            facts["inf"] = (
                "the fit improves as the entry grows for ever, as when counts are separated"
            )
        if self.search is not None:
            has_one_peak = self.search.proved and not self.search.evaluations
            facts["search"] = "proved: the likelihood has one peak" if has_one_peak else self.search
        return facts

    @property
    def _on_edge(self) -> Mask:
        if self.lower_on_edge is None or self.upper_on_edge is None:
            return np.zeros(self.value.shape, dtype=bool)
        return self.lower_on_edge | self.upper_on_edge


@attrs.frozen(eq=False, kw_only=True)
class FitEstimate(Band):
    """The best fit, and for each entry an interval that holds it with probability ``level``."""

    stored_as = "leastfav_conformity.FitEstimate"

    standard_error: Array
    """From the curvature at the best fit, for comparison and pooling. No interval uses it."""
    pieces: Mapping[int, Array]
    """The (lower, upper) rows of each interval that has gaps, by its entry's position."""
    best_fit: Mapping[str, float]
    """Every parameter, whatever the target."""
    log_likelihood: float
    check: FitCheck | None
    """None if the model has no residuals."""
    regions: tuple[Any, ...]
    """The separate regions that fit, best first."""

    def interval(self, name: Hashable = 0) -> list[tuple[float, float]]:
        """The pieces of one entry's interval, from left to right. Most have one."""
        place = lf.plots.position(name, self.names or range(self.value.size))
        return [(float(low), float(high)) for low, high in self._pieces_at(place)]

    def columns(self) -> Mapping[str, Array]:
        columns = {**super().columns(), "standard_error": self.standard_error}
        if self.value.ndim == 1:
            columns["method"] = np.broadcast_to(np.array(self.methods), self.value.shape)
        if self.pieces:
            listed = (self._words(i)[1] if i in self.pieces else "" for i in range(self.value.size))
            columns["pieces"] = np.array([*listed]).reshape(self.value.shape)
        return columns

    def tables(self) -> list[toolkit.Table]:
        if not self._is_short:
            return super().tables()
        mixed = len(set(self.methods)) > 1
        rows = [
            [name, *self._words(place), *self.methods[place : place + mixed]]
            for place, name in enumerate(self._row_names)
        ]
        headers = ["", "best fit", f"{percent(self.level)} interval", *["method"] * mixed]
        return [toolkit.Table(rows, headers)]

    def facts(self) -> Mapping[str, object]:
        facts = dict(super().facts())
        if not set(self.best_fit) <= set(self.names or ()) and len(self.best_fit) <= 8:
            facts["best fit"] = ", ".join(f"{name}={x:.6g}" for name, x in self.best_fit.items())
        if len(self.regions) > 1:
            facts["regions"] = f"{len(self.regions)} separate regions fit the data; see .regions"
        if self.check is not None:
            facts["check of fit"] = str(self.check)
        return facts

    def headline(self) -> str:
        if self.value.size > 3 or not self._is_short:
            return super().headline()
        names = [f"{name}=" for name in self.names] if self.names else [""] * self.value.size
        shown = ("{}{} [{}]".format(name, *self._words(i)) for i, name in enumerate(names))
        return f"{', '.join(shown)} at {percent(self.level)}"

    def plot(
        self, ax: lf.plots.Axes | None = None, *, column: Hashable | None = None, series: int = 0
    ) -> lf.plots.Axes:
        """Each parameter's interval on a scale of its own; a curve or a series in its band."""
        named = all(isinstance(name, str) for name in self._row_names)
        if column is not None or not (named and self._is_short and self.value.size <= 30):
            return super().plot(ax, column=column, series=series)
        ax = lf.plots.axes(ax)
        for row in range(self.value.size):
            self._draw_row(ax, row)
        names = self._row_names
        ax.set_yticks(range(len(names)), [lf.plots.plain(name, 24) for name in names])
        ax.set(xlim=(-0.2, 1.2), ylim=(len(names) - 0.3, -0.7), xticks=[])
        ax.spines[["left", "bottom"]].set_visible(False)
        return lf.plots.finish(ax, "each row in its own units")

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        return [self.plot] if estimator is None or y is None else estimator.panels(y, self)

    @property
    def _row_names(self) -> Sequence[Hashable]:
        return self.names or (["target"] if self.value.size == 1 else range(self.value.size))

    @property
    def _is_short(self) -> bool:
        is_named = self.names is None or isinstance(self.names[0], str)
        return self.value.ndim == 1 and self.value.size <= (
            _MAX_ROWS if is_named and self.names else 20
        )

    def _ends(self, place: int) -> tuple[str, list[list[str]]]:
        """The best fit and each piece's ends, to three digits of the narrowest, rounded outward."""
        pieces, value = np.array(self._pieces_at(place)), self.value.flat[place]
        with np.errstate(invalid="ignore"):
            gaps = np.abs([*np.ptp(pieces, axis=1), *(pieces.ravel() - value)])
        gaps = gaps[(gaps > 0) & (gaps < np.inf)]
        width = min(gaps.max(), np.ptp(pieces, axis=1).min() or np.inf) if len(gaps) else 0
        width = np.inf if np.isinf(value) else width
        ends = [
            [_rounded(low, width, math.floor), _rounded(high, width, math.ceil)]
            for low, high in pieces
        ]
        ends[0][0] += " (box)" * (self.box_decides.flat[place] in ("lower", "both"))
        ends[-1][1] += " (box)" * (self.box_decides.flat[place] in ("upper", "both"))
        return _rounded(value, width, round), ends

    def _pieces_at(self, place: int) -> Any:
        return self.pieces.get(place, [[self.lower.flat[place], self.upper.flat[place]]])

    def _words(self, place: int) -> tuple[str, str]:
        value, ends = self._ends(place)
        return value, ", or ".join(map(" to ".join, ends))

    def _draw_row(self, ax: lf.plots.Axes, row: int) -> None:
        pieces, (value, ends) = np.array(self._pieces_at(row)), self._ends(row)
        finite = [x for x in (*pieces.ravel(), self.value[row]) if np.isfinite(x)] or [0]
        low, span = min(finite), np.ptp(finite)

        def placed(x: Any) -> Any:
            return (
                np.clip(np.nan_to_num((x - low) / span, nan=0.5), 0, 1)
                if span
                else 0.5 + np.sign(x - low) / 2
            )

        color, label = lf.plots.color(0), f"{percent(self.level)} interval"
        bars = placed(pieces) + np.array([-2e-3, 2e-3])
        ax.hlines([row] * len(pieces), *bars.T, color=color, alpha=0.35, lw=7, label=label)
        ax.plot(placed(self.value[row]), row, "o", color=color, label="best fit")
        text: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small"}
        ax.annotate(value, (placed(self.value[row]), row), (0, 6), ha="center", **text)
        ax.annotate(ends[0][0], (bars.min(), row), (-5, 0), ha="right", va="center", **text)
        ax.annotate(ends[-1][1], (bars.max(), row), (5, 0), ha="left", va="center", **text)


def _rounded(number: float, width: float, direction: Any) -> str:
    """To the third digit of ``width``, and to no fewer than three of its own."""
    if not (math.isfinite(number) and number and width):
        return f"{number:.7g}"
    step = 10.0 ** max(
        math.floor(math.log10(min(width, abs(number)))) - 2,
        math.floor(math.log10(abs(number))) - 14,
    )
    return f"{direction(round(number / step, 6)) * step:.15g}"
