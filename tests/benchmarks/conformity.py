"""The minimax estimate on nodes, beside a statsmodels loop and the scaled programme in Clarabel."""

import subprocess
import sys

import cvxpy
import numpy as np

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, Likelihood, example_data
from leastfav_models import AdditiveMultiplicative
from tests.benchmarks.models import (
    BOX,
    KALMAN,
    TRACKER,
    TRACKER_BOX,
    simdkalman_batch,
    statsmodels_loop,
)
from tests.benchmarks.timing import Row, best_time

HALF = Likelihood(ratio=0.5)

MILLION = """
import time, tracemalloc
import numpy as np, leastfav as lf
from leastfav_conformity import ConformityMinimax, Likelihood
class Bowl(lf.ParametricModel):
    parameters = ("a", "b")
    def log_likelihood(self, y, nodes):
        return -400 * ((nodes[:, 0] - 0.3) ** 2 + 2 * (nodes[:, 1] - nodes[:, 0] ** 2) ** 2)
tracemalloc.start()
start = time.perf_counter()
grid = lf.Box(a=(-1, 1), b=(-1, 1)).grid(1000)
ConformityMinimax(Bowl(), grid, Likelihood(ratio=0.5)).estimate([0])
print(time.perf_counter() - start, tracemalloc.get_traced_memory()[1])
"""


class Tabulated(lf.ParametricModel):
    parameters = ("a", "b")

    def __init__(self, logs):
        self.logs = logs

    def log_likelihood(self, y, nodes):
        return self.logs


def clarabel_risk(logs, nodes):
    """The programme for ratio 0.5, with each column scaled by min(1, likelihood / level)."""
    heights = np.asarray(logs) - (np.logaddexp(np.max(logs), np.min(logs)) - np.log(2))
    mass, prior = np.exp(heights.clip(max=0)), np.exp(-heights.clip(min=0))
    points = nodes - nodes[heights.argmax()]
    x = cvxpy.Variable(len(nodes), nonneg=True)
    variance = (mass * np.square(points).sum(axis=1)) @ x - cvxpy.sum_squares((points.T * mass) @ x)
    problem = cvxpy.Problem(cvxpy.Maximize(variance), [mass @ x == 1, prior @ x <= 1])
    return problem.solve(solver="CLARABEL")


def race(ours, theirs):
    np.testing.assert_allclose(ours().risk, theirs(), rtol=1e-4)
    return best_time(ours, at_most=300), best_time(theirs, budget=2)


def end_to_end(case, model, grid, y, peer, likelihoods):
    logs = likelihoods(model, y, grid.nodes)
    ours, theirs = race(
        lambda: ConformityMinimax(model, grid, HALF).estimate(y),
        lambda: clarabel_risk(np.ravel(logs()), grid.nodes),
    )
    return Row(f"{case}, {len(grid):,} nodes", ours, f"{peer} and Clarabel", theirs)


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout


def measure(full=False):
    y, track = example_data("kalman"), TRACKER.simulate([0.3, 1], 0)
    loop, batch = ("statsmodels", statsmodels_loop), ("simdkalman", simdkalman_batch)
    yield end_to_end("Kalman example", KALMAN, BOX.grid(21), y, *loop)
    yield end_to_end("Kalman example", KALMAN, BOX.grid(101), y, *loop)
    yield end_to_end("Kalman example", KALMAN, BOX.grid(21), y, *batch)
    yield end_to_end("Kalman example", KALMAN, BOX.grid(101), y, *batch)
    yield end_to_end("Four states", TRACKER, TRACKER_BOX.grid(21), track, *loop)

    grid = BOX.grid(100)
    table = Tabulated(KALMAN.log_likelihood(y, grid.nodes))
    ours, theirs = race(
        lambda: ConformityMinimax(table, grid, HALF).estimate(y),
        lambda: clarabel_risk(table.logs, grid.nodes),
    )
    yield Row("The solver alone, 10,000 nodes", ours, "Clarabel", theirs)
    seconds, peak = map(float, python(MILLION).split())
    case = f"The solver alone, a million nodes ({peak / 1e6:.0f} MB allocated at peak)"
    yield Row(case, seconds)

    rng = np.random.default_rng(0)
    sample, model = 2 * rng.random(1000) + 0.1 * rng.normal(size=1000), AdditiveMultiplicative(0.1)
    estimator = ConformityMinimax(model, lf.Box(a=(2, 3)).grid(1001), EDF(ratio=0.5))
    yield Row("EDF, T = 1,000, 1,001 nodes", best_time(lambda: estimator.estimate(sample)))
    listing = best_time(lambda: python("import leastfav; leastfav.plugins()"))
    yield Row("Start Python, import, list the plugins", listing)
