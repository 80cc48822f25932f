"""Run a bundled example."""

import argparse

from leastfav.registry import default_registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", default="nile", help="see `leastfav plugins`")
    parser.add_argument("--json", action="store_true", help="print what leastfav.from_json reads")


def run(arguments: argparse.Namespace) -> int:
    report = default_registry().find(arguments.name, demo=True).factory()
    print(report.to_json() if arguments.json else report)
    return 0
