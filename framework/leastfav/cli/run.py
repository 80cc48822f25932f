"""Solve the problem that a TOML file states."""

import argparse
import traceback

from leastfav.errors import LeastfavError
from leastfav.problems import load_problem
from leastfav.results import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM.toml")
    parser.add_argument("--data", metavar="FILE", help="a CSV file to replace the one in [data]")
    parser.add_argument("--json", action="store_true", help="print what leastfav.from_json reads")


def run(arguments: argparse.Namespace) -> int:
    try:
        result = load_problem(arguments.problem, data=arguments.data).run()
        if isinstance(result, list):
            text = "\n\n".join(map(str, result))
            result = Report(text=text, results={str(i): r for i, r in enumerate(result, 1)})
        text = result.to_json() if arguments.json else str(result)
    except LeastfavError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise LeastfavError(f"A component failed with {error!r}; see above for which.") from error
    print(text)
    return 0
