"""The drawing that plugins share. matplotlib, the ``plot`` extra, loads on first use."""

from leastfav.plots.figures import Panel, figure, figure_path, save, titled
from leastfav.plots.marks import Limits, curve, dots, position, values
from leastfav.plots.style import GRAY, INK, Axes, axes, color, finish, plain

__all__ = [
    "GRAY",
    "INK",
    "Axes",
    "Limits",
    "Panel",
    "axes",
    "color",
    "curve",
    "dots",
    "figure",
    "figure_path",
    "finish",
    "plain",
    "position",
    "save",
    "titled",
    "values",
]
