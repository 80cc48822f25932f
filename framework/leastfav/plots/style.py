"""One look for every plot. matplotlib's own settings are never changed."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from leastfav import checks
from leastfav.inputs.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any

INK, GRAY = "#222222", "#8a8a8a"
SIZE = 5.6, 4.4
"""Of one plot, in inches."""
# The palette of Okabe and Ito, which survives colour blindness.
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_LEGEND_WIDTH = 68


def library(module: str = "") -> ModuleType:
    """matplotlib, or one of its modules."""
    package = import_extra("matplotlib", "plot")
    return import_extra(f"matplotlib.{module}", "plot") if module else package


def color(place: int) -> str:
    """The colour of the first, second, ... thing in a plot."""
    return _COLORS[place % len(_COLORS)]


def axes(ax: Axes | None = None) -> Axes:
    """``ax`` itself, or for None the axes of a new pyplot figure."""
    if ax is None:
        return add_axes(library("pyplot").figure(figsize=SIZE, layout="constrained"))
    checks.instance_of(ax, "ax", library("axes").Axes, "matplotlib.pyplot.subplots()[1]")
    return ax


def add_axes(figure: Any, *place: int) -> Axes:
    ax: Axes = figure.add_subplot(*place)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(label: object, width: int = 60) -> str:
    """A user's label as one short line that matplotlib prints literally, never as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[1 - width // 2 :]}"
    if library().rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # A legend leaves out what starts with an underscore, but not after a space of no width.
    return f"\u200b{text}" if text.startswith("_") else text


def finish(ax: Axes, xlabel: object = None, ylabel: object = None) -> Axes:
    """Label the axes with plain text, and put the legend below them, where it hides nothing."""
    if xlabel is not None:
        ax.set_xlabel(plain(xlabel))
    if ylabel is not None:
        ax.set_ylabel(plain(ylabel))
    handles, labels = ax.get_legend_handles_labels()
    # A label that is repeated, such as that of several bands, stands once and last.
    entries = dict(sorted(zip(labels, handles, strict=True), key=lambda e: labels.count(e[0]) > 1))
    if entries:
        ax.legend(
            entries.values(),
            entries.keys(),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4.6,
            ncols=_legend_columns([len(label) for label in entries]),
            columnspacing=1.4,
            fontsize="small",
            frameon=False,
        )
    return ax


def _legend_columns(lengths: list[int]) -> int:
    """Enough to need the fewest rows that fit the width, which is counted in characters."""
    for rows in range(1, len(lengths)):
        columns = np.array_split(lengths, -(-len(lengths) // rows))
        if sum(column.max() + 6 for column in columns) <= _LEGEND_WIDTH:
            return len(columns)
    return 1
