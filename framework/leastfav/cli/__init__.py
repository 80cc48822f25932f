"""The ``leastfav`` command. Each module here is one subcommand, with add_arguments and run."""

import argparse
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from leastfav.inputs.errors import ContradictionError, ConvergenceError, InputError, LeastfavError

# The first that fits. Code 1 is left for a command whose verdict is "no".
_EXIT_CODES = {ContradictionError: 3, InputError: 2, ConvergenceError: 4, LeastfavError: 5}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    parser = argparse.ArgumentParser(prog="leastfav", description="Estimation with guarantees.")
    parser.add_argument("--version", action="version", version=version("leastfav"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(__path__):
        command = import_module(f"{__name__}.{name}")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow encoding must not lose the result
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(arguments.run(arguments))
    except LeastfavError as error:
        print(f"leastfav: {error}", file=sys.stderr)
        return next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
