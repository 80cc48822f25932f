"""The ``leastfav`` command. Each module here is one subcommand, with add_arguments and run."""

import argparse
import atexit
import gc
import io
import os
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
    if argv is None:  # the process is ours, and a quarter of a short run goes on collecting modules
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a narrow encoding must not lose the result
            stream.reconfigure(errors="leastfav")
    try:
        arguments = _parser().parse_args(argv)
        code = int(arguments.run(arguments))
        sys.stdout.flush()
        return code
    except LeastfavError as error:
        print(f"leastfav: {error}", file=sys.stderr)
        return next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
    except KeyboardInterrupt:
        print("leastfav: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="leastfav", description="Estimation with guarantees.")
    parser.add_argument("--version", action="version", version=version("leastfav"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(__path__):
        command = import_module(f"{__name__}.{name}")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
