"""Print tables of timings: ``python -m tests.benchmarks [--full] [--write] [TOPIC ...]``."""

import argparse
import importlib
import re
from pathlib import Path

from tests.benchmarks.timing import duration

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
HEADERS = ["Case", "leastfav", "Peer", "Peer's time", "Ratio"]


def topics():
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [file.stem for file in files if "\ndef measure(" in file.read_text(encoding="utf-8")]


def cells(row):
    timed = row.theirs is not None
    ratio = row.theirs / row.ours if timed else 0
    return [
        row.case,
        duration(row.ours),
        row.peer,
        duration(row.theirs) if timed else "",
        (f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×") if timed else "",
    ]


def write(topic, table):
    """Replace the table that follows the topic's marker."""
    marker = f"<!-- {topic} -->\n\n"
    before, after = PAGE.read_text(encoding="utf-8").split(marker)
    rest = re.sub(r"\A(\|.*\n)*", "", after)
    PAGE.write_text(f"{before}{marker}{table}\n{rest}", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics())}")
    parser.add_argument("--full", action="store_true", help="add the cases that take minutes")
    parser.add_argument("--write", action="store_true", help=f"replace the tables in {PAGE.name}")
    arguments = parser.parse_args()
    for topic in arguments.topics or topics():
        module = importlib.import_module(f"tests.benchmarks.{topic}")
        rows = [cells(row) for row in module.measure(full=arguments.full)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in [HEADERS, ["---"] * 5, *rows])
        print(f"{topic}\n\n{table}\n", flush=True)
        if arguments.write:
            write(topic, table)


if __name__ == "__main__":
    main()
