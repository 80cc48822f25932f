"""The ``leastfav`` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from leastfav.cli import demo, plugins
from leastfav.errors import LeastfavError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    parser = argparse.ArgumentParser(prog="leastfav", description="Estimation with guarantees.")
    parser.add_argument("--version", action="version", version=version("leastfav"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (demo, plugins):
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except LeastfavError as error:
        print(f"leastfav: {error}", file=sys.stderr)
        return 2
