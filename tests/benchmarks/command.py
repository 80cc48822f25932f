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
        yield Row(f"leastfav run {path.name}, in a new process", best_time(run))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for case, frame, style in files(1_000_000 if full else 200_000):
            frame.to_csv(path, **style)
            ours = partial(read_csv, path, index=1)
            peer = partial(pd.read_csv, path, index_col=0, **style)
            assert np.allclose(ours(), peer(), equal_nan=True)
            yield Row(f"read {case}", best_time(ours), "pandas, told the format", best_time(peer))


def files(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3))).add_prefix("y")
    short = frame.round(3).mask(rng.random(frame.shape) < 0.05)
    european = {"sep": ";", "decimal": ","}
    yield "1,000 × 3 numbers", frame[:1000], {}
    yield f"{rows:,} × 3 numbers", frame, {}
    yield "the same with semicolons and decimal commas", frame, european
    yield "the same with 3 decimals, gaps and names", short.rename("site {}".format), {}
    dated = short.set_axis(pd.date_range("2000", periods=rows, freq="min"))
    yield "the same with 3 decimals, gaps, dates and decimal commas", dated, european
    yield "1,000 × 500 numbers", pd.DataFrame(rng.normal(size=(1000, 500))).add_prefix("y"), {}
