"""The Wasserstein solver beside the paper's SDP and Frank-Wolfe, all at relative gap 1e-6.

Our times include the input checks and the certificate, under the default BLAS threading. Each peer
runs with one thread and with the default, and keeps its better time.
"""

import tracemalloc
from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from tests.benchmarks.frank_wolfe import frank_wolfe
from tests.benchmarks.timing import Row, best_time, faster, within
from tests.leastfav_wasserstein.oracles import best_affine_62
from tests.leastfav_wasserstein.problems import awkward, few_samples, paper

FRANK_WOLFE = "Frank-Wolfe, maximin only"
CONIC = {"SCS": {"eps": 1e-6}, "CLARABEL": {"tol_gap_rel": 1e-6, "tol_feas": 1e-6}}


def our_time(case):
    return best_time(lambda: case.estimator().solve())


def peer_time(peer, expected):
    """The peer's better time, once its answer is known to be right."""

    def run():
        assert abs(peer() / expected - 1) < 1e-4

    with threadpool_limits(1):
        single = best_time(run)
    return min(single, best_time(run))


def against_sdp(dim, solvers, times):
    case = paper(dim)
    risk = case.estimator().solve().risk
    theirs, solver = min(
        (peer_time(partial(best_affine_62, case, solver=name, **CONIC[name]), risk), name)
        for name in solvers
    )
    peer = f"the paper's (62) by {solver}"
    return faster(f"Gaussian H, d = {dim}", our_time(case), peer, theirs, times)


def against_frank_wolfe(dim, *, identity):
    case = paper(dim, identity=identity)
    theirs = peer_time(partial(frank_wolfe, *case[:5]), case.estimator().solve().maximin_risk)
    name, times = ("H = I", 2) if identity else ("Gaussian H", 1)
    return faster(f"{name}, d = {dim:,}", our_time(case), FRANK_WOLFE, theirs, times)


def memory(dim):
    case = paper(dim)
    tracemalloc.start()
    seconds = our_time(case)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    name = f"Gaussian H, d = {dim:,}, arrays peak at {peak:.2f} GB"
    return Row(name, seconds, target="under 2 GB", met=peak < 2)


def measure(full=False) -> Iterator[Row]:
    yield against_sdp(20, CONIC, 20)
    if full:
        yield against_sdp(50, ["SCS"], 1_000)  # Clarabel needs several GB and far longer
    for dim in (100, 200, 500, 1_000) if full else (100, 200, 500):
        yield against_frank_wolfe(dim, identity=True)
    for dim in (100, 200, 500) if full else (100, 200):
        yield against_frank_wolfe(dim, identity=False)
    for name, identity in (("H = I", True), ("Gaussian H", False)):
        seconds = our_time(few_samples(64, 20, identity=identity))
        yield within(f"{name}, d = 64, covariances of rank 20", seconds, 5)
    cases = [awkward(seed) for seed in range(100)]
    seconds = best_time(lambda: [case.estimator().solve() for case in cases]) / len(cases)
    yield Row("Mean of 100 awkward problems, d up to 12", seconds)
    if full:
        yield memory(1_000)
