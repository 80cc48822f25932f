"""Solve the problem that a TOML file states."""

import argparse
import csv
import sys
import traceback
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav.toolkit import EstimateTable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM.toml")
    parser.add_argument("--data", metavar="FILE", help="a CSV file to replace the one in [data]")
    parser.add_argument("--by", metavar="COLUMN", help="solve it for each group of rows")
    parser.add_argument("--workers", type=int, help="processes for the groups; -1 for every core")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print what leastfav.from_json reads")
    output.add_argument("--csv", action="store_true", help="print the table, with every digit")
    parser.add_argument("--plot", metavar="FILE", help="draw it too, as .png, .pdf or .svg")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot is not None:
        lf.plots.figure_path(arguments.plot)
    try:
        problem = lf.load_problem(arguments.problem, data=arguments.data, by=arguments.by)
        grouped = hasattr(problem, "groups")
        if arguments.workers is not None:
            if not grouped:
                raise lf.InputError("--workers shares groups among processes. Give --by too.")
            problem = attrs.evolve(problem, workers=arguments.workers)
        result = problem.run()
        if arguments.csv:
            _print_csv(result)
        else:
            print(result.to_json() if arguments.json else result)
        if arguments.plot is not None:
            lf.plots.save(_panels(problem, result), arguments.plot)
    except (lf.LeastfavError, BrokenPipeError):
        raise
    except Exception as error:
        traceback.print_exc()
        raise lf.LeastfavError(f"A component failed with {error!r}; see above.") from error
    if grouped and any(result.errors):
        print(f"leastfav: {result.headline()}.", file=sys.stderr)
    return int(grouped and all(result.errors))


def _panels(problem: Any, result: Any) -> Any:
    if isinstance(result, EstimateTable):
        solved = {
            str(key): result[key] for key, x in zip(result, result.errors, strict=True) if not x
        }
        return lf.Report(text="", results=solved).panels()
    return result.panels(problem.estimator, problem.y)


def _print_csv(result: Any) -> None:
    labels: Any
    columns: Any
    if isinstance(result, EstimateTable):
        title, labels, columns = "group", result.groups, result.columns()
    elif not isinstance(result, lf.Estimate):
        raise lf.InputError(f"A {type(result).__name__} is no single table. Use --json.")
    elif result.value.ndim <= 1:
        title, labels, columns = "name", result.names, result.columns()
    else:
        width = result.value.shape[-1]
        title, labels, columns = "row", result.index if result.value.ndim == 2 else None, {}
        for place, name in enumerate(result.names or range(width)):
            for key, array in result.columns().items():
                columns[name if key == "estimate" else f"{name} {key}"] = array[..., place]
    cells = [np.ravel(column).tolist() for column in columns.values()]
    rows = zip(labels or range(len(cells[0])), *cells, strict=True)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([title, *columns])
    writer.writerows(["" if cell != cell else cell for cell in row] for row in rows)
