"""Test a plugin or a component against the laws of its kind."""

import argparse

from leastfav.core.sets import Box
from leastfav.inputs.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        help="an installed plugin or component; FILE.py or MODULE with a list EXAMS; "
        "or FILE.py:NAME or MODULE:NAME for one object",
    )
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        metavar="NAME=LOW,HIGH",
        help="the values of a parameter at which to test an object; once for each parameter",
    )
    parser.add_argument("--y", nargs="+", type=float, help="a typical sample, for an object")
    parser.add_argument("--seed", type=int, default=0, help="try other cases")
    parser.add_argument(
        "--effort", type=float, default=1.0, help="multiply the number of cases and samples"
    )


def run(arguments: argparse.Namespace) -> int:
    from leastfav.testing.discovery import find_exams

    given = {"uncertainty": _as_box(arguments.range), "y": arguments.y}
    exams, unexamined = find_exams(arguments.target, given)
    failed = False
    for exam in exams:
        report = exam.varied(seed=arguments.seed, effort=arguments.effort).run()
        print(report, end="\n\n", flush=True)
        failed |= bool(report.failed)
    if unexamined and not failed:
        raise InputError(" ".join(unexamined))
    print(*unexamined, "A law is broken." if failed else "No law is broken.", sep="\n")
    return int(failed)


def _as_box(ranges: list[str]) -> Box | None:
    ends = {}
    for text in ranges:
        try:
            name, numbers = text.split("=")
            low, high = map(float, numbers.split(","))
        except ValueError:
            raise InputError(f"--range must look like mu=-3,3, but it is {text!r}.") from None
        ends[name.strip()] = low, high
    return Box(**ends) if ends else None
