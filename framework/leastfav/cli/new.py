"""Write a plugin package that installs and passes its tests."""

import argparse
import shlex
from pathlib import Path

from leastfav.scaffold import KINDS, write_plugin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("name", help="the name that the component is registered under")
    parser.add_argument(
        "--directory", type=Path, default=Path(), help="where to make the folder leastfav-NAME"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = write_plugin(arguments.kind, arguments.name, arguments.directory)
    print(f"Wrote {folder}. To install and test it:\n")
    print(f'  cd {shlex.quote(str(folder))}\n  pip install -e ".[test]"\n  pytest')
    return 0
