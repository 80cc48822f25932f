"""Run a bundled example."""

import argparse

import leastfav as lf
from leastfav.registry.discovery import default_registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", default="nile", help="see `leastfav plugins`")
    parser.add_argument("--json", action="store_true", help="print what leastfav.from_json reads")
    parser.add_argument("--plot", metavar="FILE", help="draw it too, as .png, .pdf or .svg")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot is not None:
        lf.plots.figure_path(arguments.plot)
    report = default_registry().find(arguments.name, demo=True).factory()
    print(report.to_json() if arguments.json else report)
    if arguments.plot is not None:
        lf.plots.save(report.panels(), arguments.plot)
    return 0
