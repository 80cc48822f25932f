"""Values and their limits: as a curve in a band, or as dots on bars."""

from collections.abc import Hashable, Sequence
from datetime import date
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import unknown_name
from leastfav.plots.style import Axes, color, library, plain

_MAX_DOTS, _MAX_MARKERS, _MAX_BAND_POINTS = 30, 25, 4000
_MAX_FIGURES, _TICK_WIDTH = 8, 24


class Limits(NamedTuple):
    """What lies around values, with its entry in the legend."""

    lower: Array
    upper: Array
    label: str

    @classmethod
    def around(cls, center: Array, reach: Any, label: str) -> "Limits":
        reach = reach * (1 + 1j) if np.iscomplexobj(center) else reach
        return cls(center - reach, center + reach, label)

    def at(self, index: Any) -> "Limits":
        return Limits(self.lower[index], self.upper[index], self.label)


def values(
    ax: Axes,
    labels: Sequence[Hashable] | None,
    heights: Array,
    limits: Limits | None = None,
    *,
    label: object = "estimate",
    place: int = 0,
    series: bool = False,
    unit: str = "value",
) -> None:
    """A `curve` over numbers or dates; `dots` for a few named values, unless they are a series."""
    count = len(heights)
    x = None if labels is None else _coordinates(labels)
    if count == 1 or (x is None and count <= _MAX_DOTS and not series):
        dots(ax, labels or range(count), heights, limits, label=label, place=place)
        ax.set_xlabel(ax.get_xlabel() or plain(unit))
        if limits is not None and count <= _MAX_FIGURES and np.isrealobj(heights):
            _write_out(ax, heights, limits)
        return
    ax.set_ylabel(ax.get_ylabel() or plain(unit))
    curve(ax, np.arange(count) if x is None else x, heights, limits, label=label, place=place)
    if x is None and labels is not None:
        ticks = np.unique(np.linspace(0, count - 1, 5).round().astype(int))
        ax.set_xticks(ticks, [plain(labels[tick], _TICK_WIDTH // 2) for tick in ticks])
    elif x is None or x.dtype.kind == "i":
        ax.xaxis.set_major_locator(library("ticker").MaxNLocator(6, integer=True, steps=[1, 2, 5]))
        ax.xaxis.set_major_formatter("{x:.0f}")
    elif x.dtype.kind == "O":
        locator = ax.xaxis.get_major_locator()
        ax.xaxis.set_major_formatter(library("dates").ConciseDateFormatter(locator))


def curve(
    ax: Axes,
    x: Any,
    heights: Any,
    limits: Limits | None = None,
    *,
    label: object = "estimate",
    place: int = 0,
    **style: Any,
) -> None:
    """A line from left to right, in the colour at ``place``. ``style`` goes to ``ax.plot``."""
    if np.iscomplexobj(heights):
        _in_parts(partial(curve, ax, x, **style), heights, limits, label, place)
        return
    order = np.argsort(x, kind="stable")
    x = np.asarray(x)[order]
    marker = "o" if len(x) <= _MAX_MARKERS else ""
    look: dict[str, Any] = {"color": color(place), "marker": marker, "ms": 4, **style}
    ax.plot(x, np.asarray(heights)[order], label=plain(label), **look)
    if limits is not None:
        band = _envelope(x, limits.at(order))
        ax.fill_between(*band, color=look["color"], alpha=0.2, lw=0, label=limits.label)


def dots(
    ax: Axes,
    labels: Sequence[Hashable],
    positions: Any,
    limits: Limits | None = None,
    *,
    label: object = "estimate",
    place: int = 0,
    **style: Any,
) -> None:
    """One row for each label, from the top down. ``style`` goes to ``ax.plot``."""
    if np.iscomplexobj(positions):
        _in_parts(partial(dots, ax, labels, **style), positions, limits, label, place)
        return
    rows = np.arange(len(labels))
    look: dict[str, Any] = {"color": color(place), "marker": "o", "ls": "", "zorder": 3, **style}
    ax.plot(positions, rows, label=plain(label), **look)
    if limits is not None:
        ends = limits.lower, limits.upper
        ax.hlines(rows, *ends, color=look["color"], alpha=0.3, lw=5, label=limits.label)
    ax.set_yticks(rows, [plain(name, _TICK_WIDTH) for name in labels])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)


def position(column: Hashable, names: Sequence[Hashable]) -> int:
    """Where the argument ``column`` stands: it is a name, or else a position."""
    for known in names, range(len(names)):
        if column in known:
            return known.index(column)
    raise unknown_name("column", column, map(str, names[:50]))


def _in_parts(draw: Any, numbers: Any, limits: Limits | None, label: object, place: int) -> None:
    """Complex numbers as their real and their imaginary parts, in neighbouring colours."""
    for step, (name, part) in enumerate((("Re", np.real), ("Im", np.imag))):
        around = limits and Limits(part(limits.lower), part(limits.upper), limits.label)
        draw(part(numbers), around, label=f"{name} {label}", place=2 * place + step)


def _write_out(ax: Axes, heights: Array, limits: Limits) -> None:
    """The figures beside each row, since values in different units share the axis."""
    for row, (middle, low, high) in enumerate(
        zip(heights, limits.lower, limits.upper, strict=True)
    ):
        text = f"{middle:.6g}"
        if 0 < high - low < np.inf:
            # Three digits of the width, rounded outward so that the printed limits hold too.
            step = 10 ** (np.floor(np.log10(high - low)) - 2)
            rounded = np.round(middle / step), np.floor(low / step), np.ceil(high / step)
            text = "{:.14g}\n({:.14g} to {:.14g})".format(*step * np.array(rounded))
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")


def _coordinates(labels: Sequence[Hashable]) -> Any:
    """The labels as an array, if they are all numbers or all dates."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, Real) for kind in kinds):
        return np.asarray(labels)
    if len(kinds) == 1 and isinstance(labels[0], date) and all(day == day for day in labels):
        return np.array(labels, dtype=object)
    return None


def _envelope(x: Any, limits: Limits) -> tuple[Any, Array, Array]:
    """A band with more points than pixels is slow to fill, so it is widened to fewer."""
    if len(x) <= _MAX_BAND_POINTS:
        return x, limits.lower, limits.upper
    starts = np.linspace(0, len(x), _MAX_BAND_POINTS // 2, endpoint=False).astype(int)
    ends = np.append(starts[1:], len(x)) - 1
    lower = np.minimum.reduceat(limits.lower, starts)
    upper = np.maximum.reduceat(limits.upper, starts)
    return x[np.column_stack([starts, ends]).ravel()], lower.repeat(2), upper.repeat(2)
