"""Several plots as one figure, and that figure as a file."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from leastfav.inputs.errors import InputError
from leastfav.plots.style import SIZE, Axes, add_axes, axes, library, plain

Panel: TypeAlias = Callable[[Axes], object]
"""Draws one plot on the axes that it is given."""

_FORMATS = "png", "pdf", "svg", "jpg", "jpeg", "tif", "tiff", "webp"


def titled(title: object, panel: Panel) -> Panel:
    """``panel`` under a title in plain text."""
    return partial(_draw_titled, title, panel)


def figure(panels: Sequence[Panel], given: Any = None) -> list[Axes]:
    """Draw each panel on its own axes: those ``given``, or those of a new pyplot figure."""
    _require_panels(panels)
    if given is None:
        return _lay_out(panels, library("pyplot").figure)
    chosen = list(getattr(given, "flat", given if isinstance(given, Sequence) else [given]))
    if len(chosen) != len(panels):
        raise InputError(
            f"ax must hold one Axes for each of the {len(panels)} plots, but it holds "
            f"{len(chosen)}. Leave it out to get a new figure."
        )
    for panel, ax in zip(panels, chosen, strict=True):
        panel(axes(ax))
    return chosen


def figure_path(file: str | os.PathLike[str]) -> Path:
    """``file``, if `save` will be able to write it. Call this before a long computation."""
    path = Path(os.path.expanduser(file))
    with _writing(file):
        if path.is_dir() or os.fspath(file).endswith(("/", os.sep)):
            raise OSError("it is a folder. Give a file, such as plot.png")
        if path.suffix[1:].lower() not in _FORMATS:
            raise OSError(f"its name must end in one of .{', .'.join(_FORMATS)}")
        if not path.parent.is_dir():
            raise OSError(f"there is no folder {str(path.parent)!r}. Create it first")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OSError("it is not writable. Choose another place")
    library()
    return path


def save(panels: Sequence[Panel], file: str | os.PathLike[str], *, dpi: float = 150) -> None:
    """Write the panels to ``file``, in the format of its ending. No display is needed."""
    path, picture = figure_path(file), io.BytesIO()
    _require_panels(panels)
    drawn: Any = _lay_out(panels, library("figure").Figure)[0].figure
    drawn.savefig(picture, format=path.suffix[1:].lower(), dpi=dpi)
    with _writing(file):
        path.write_bytes(picture.getvalue())


def _draw_titled(title: object, panel: Panel, ax: Axes) -> None:
    panel(ax)
    ax.set_title(plain(title), loc="left", fontsize="medium", fontweight="bold")


def _require_panels(panels: Sequence[Panel]) -> None:
    if not panels:
        raise InputError(
            "There is nothing to plot. Give the report results that are estimates or numbers, "
            "or plots of its own with drawn_as."
        )


def _lay_out(panels: Sequence[Panel], new_figure: Callable[..., Any]) -> list[Axes]:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    blank = new_figure(figsize=(SIZE[0] * columns, SIZE[1] * rows), layout="constrained")
    blank.get_layout_engine().set(w_pad=0.1, h_pad=0.08, wspace=0.05)
    return figure(panels, [add_axes(blank, rows, columns, i + 1) for i in range(len(panels))])


@contextmanager
def _writing(file: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"The plot cannot be written to {os.fspath(file)!r}: {reason}.") from None
