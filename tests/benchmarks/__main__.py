"""Print the table of timings: ``python -m tests.benchmarks [--full] [TOPIC ...]``."""

import argparse
import importlib
from pathlib import Path

from tabulate import tabulate

from tests.benchmarks.timing import duration

HEADERS = ["Case", "leastfav", "Peer", "Peer's time", "Ratio", "Target"]


def topics():
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [file.stem for file in files if "\ndef measure(" in file.read_text(encoding="utf-8")]


def cells(row):
    timed = row.theirs is not None
    verdict = {True: ": met", False: ": **missed**", None: ""}[
        row.met if row.met is None else bool(row.met)
    ]
    ratio = row.theirs / row.ours if timed else 0
    return [
        row.case,
        duration(row.ours),
        row.peer,
        duration(row.theirs) if timed else "",
        (f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×") if timed else "",
        row.target + verdict,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics())}")
    parser.add_argument("--full", action="store_true", help="add the cases that take minutes")
    arguments = parser.parse_args()
    for topic in arguments.topics or topics():
        module = importlib.import_module(f"tests.benchmarks.{topic}")
        rows = [cells(row) for row in module.measure(full=arguments.full)]
        table = tabulate(rows, HEADERS, tablefmt="github", disable_numparse=True)
        print(f"### {topic.replace('_', ' ').capitalize()}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
