"""``leastfav run`` from start to finish, and its CSV reader beside pandas'."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from leastfav.problems import read_csv
from tests.benchmarks.timing import Row, best_time

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples" / "problems"


def measure(full=False):
    for path in sorted(EXAMPLES.glob("*.toml")):
        command = [sys.executable, "-m", "leastfav", "run", path]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        run()
        yield Row(f"leastfav run {path.name}, in a new process", best_time(run, budget=3))

    shapes = [(1_000, 3), (100_000, 3), (500, 500), *([(1_000_000, 3)] if full else [])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for shape in shapes:
            frame = pd.DataFrame(np.random.default_rng(0).normal(size=shape)).add_prefix("y")
            for sep, decimal, style in (",", ".", "points"), (";", ",", "commas"):
                frame.to_csv(path, sep=sep, decimal=decimal)
                peer = partial(pd.read_csv, path, sep=sep, decimal=decimal, index_col=0)
                yield Row(
                    f"read {shape[0]:,} × {shape[1]} numbers with decimal {style}",
                    best_time(partial(read_csv, path)),
                    "pandas, told the format",
                    best_time(peer),
                )
