"""Solve the problem that a TOML file states."""

import argparse
import traceback

from leastfav import plots
from leastfav.inputs.errors import LeastfavError
from leastfav.problems import load_problem
from leastfav.results.display import Readable
from leastfav.results.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM.toml")
    parser.add_argument("--data", metavar="FILE", help="a CSV file to replace the one in [data]")
    parser.add_argument("--json", action="store_true", help="print what leastfav.from_json reads")
    parser.add_argument("--plot", metavar="FILE", help="draw it too, as .png, .pdf or .svg")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot is not None:
        plots.figure_path(arguments.plot)
    try:
        problem = load_problem(arguments.problem, data=arguments.data)
        answer = result = problem.run()
        if isinstance(result, list):
            text = str(result) if isinstance(result, Readable) else "\n\n".join(map(str, result))
            result = Report(text=text, results={str(i): r for i, r in enumerate(result, 1)})
        print(result.to_json() if arguments.json else result)
        if arguments.plot is not None:
            drawn = answer if isinstance(answer, Readable) else result
            plots.save(drawn.panels(problem.estimator, problem.y), arguments.plot)
    except LeastfavError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise LeastfavError(f"A component failed with {error!r}; see above for which.") from error
    return 0
