"""What every benchmark shares: a stopwatch and a row of the table."""

import time
from typing import NamedTuple


class Row(NamedTuple):
    """One case: our time and, where there is one, the peer's from the same run, in seconds."""

    case: str
    ours: float
    peer: str = ""
    theirs: float | None = None


def best_time(function, *, budget=1.0, at_most=50):
    """The shortest of as many runs as fit in ``budget`` seconds. Warm up first where it matters."""
    times = []
    while not times or (sum(times) < budget and len(times) < at_most):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
