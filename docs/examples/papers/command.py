"""What the three scripts share: their command line, and the look of their figures."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import leastfav as lf


def canvas(title, panels=1, **labels):
    """A figure and its axes, which all get ``labels``."""
    figure = Figure(figsize=(7.5 if panels == 1 else 9, 3.8), dpi=90, layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(1, panels, subplot_kw=labels)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def main(description, reproduce, arguments=None):
    """``reproduce(quick)`` gives figures by file name, and findings by the words for them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where to write the figures")
    parser.add_argument("--quick", action="store_true", help="few seeds, and coarse curves")
    options = parser.parse_args(arguments)
    options.folder.mkdir(parents=True, exist_ok=True)
    figures, findings = reproduce(options.quick)
    for name, figure in figures.items():
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
        figure.savefig(options.folder / f"{name}.png")
    print(lf.format_table(findings.items()))
    return figures, findings
