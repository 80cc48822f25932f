"""The Wasserstein solver beside the paper's SDP and Frank-Wolfe, all at relative gap 1e-6.

Our times include the input checks and the certificate, under the default BLAS threading. Each peer
runs with one thread and with the default, and keeps its better time.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import leastfav as lf
from leastfav_wasserstein import RobustDeconvolution, StationaryBall, WassersteinMinimax
from tests.benchmarks.frank_wolfe import frank_wolfe
from tests.benchmarks.timing import Row, best_time
from tests.leastfav_wasserstein.oracles import best_affine_62
from tests.leastfav_wasserstein.problems import awkward, few_samples, paper, subcarriers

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


def against_sdp(dim, solvers):
    case = paper(dim)
    risk = case.estimator().solve().risk
    theirs, solver = min(
        (peer_time(partial(best_affine_62, case, solver=name, **CONIC[name]), risk), name)
        for name in solvers
    )
    peer = f"the paper's (62) by {solver}"
    return Row(f"Gaussian H, d = {dim}", our_time(case), peer, theirs)


def against_frank_wolfe(dim, *, identity):
    case = paper(dim, identity=identity)
    theirs = peer_time(partial(frank_wolfe, *case[:5]), case.estimator().solve().maximin_risk)
    name = "H = I" if identity else "Gaussian H"
    return Row(f"{name}, d = {dim:,}", our_time(case), FRANK_WOLFE, theirs)


def against_a_loop(name, *radii):
    """The loop shares the two balls, and is timed on a thirtieth of the problems."""
    case = subcarriers(3_300, *radii)
    balls = (estimator := case.estimator()).signal, estimator.noise

    def loop():
        for matrix in case.matrix[:110]:
            WassersteinMinimax(lf.LinearModel(matrix), *balls).solve()

    name = f"3,300 complex 4 × 4 problems, {name}"
    return Row(name, our_time(case), "our own loop over them", 30 * best_time(loop))


def deblurring(side):
    y = np.random.default_rng(0).random((side, side))
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    spectrum, psf = 1e-3 * (1e-4 + frequency**2) ** -1.2, np.ones((9, 9)) / 81

    def restore():
        balls = StationaryBall(spectrum, 0.02), StationaryBall(1e-4, 0.005)
        RobustDeconvolution(*balls, psf=psf).estimate(y)

    return Row(f"Deblurring a {side:,} × {side:,} image", best_time(restore, budget=2))


def measure(full=False) -> Iterator[Row]:
    yield against_sdp(20, CONIC)
    if full:
        yield against_sdp(50, ["SCS"])  # Clarabel needs several GB and far longer
    for dim in (100, 200, 500, 1_000) if full else (100, 200, 500):
        yield against_frank_wolfe(dim, identity=True)
    for dim in (100, 200, 500) if full else (100, 200):
        yield against_frank_wolfe(dim, identity=False)
    for name, identity in (("H = I", True), ("Gaussian H", False)):
        seconds = our_time(few_samples(64, 20, identity=identity))
        yield Row(f"{name}, d = 64, covariances of rank 20", seconds)
    cases = [awkward(seed) for seed in range(100)]
    seconds = best_time(lambda: [case.estimator().solve() for case in cases]) / len(cases)
    yield Row("Mean of 100 awkward problems, d up to 12", seconds)
    yield against_a_loop("small radii", 0.2, 0.1)
    yield against_a_loop("no saddle point", 1, 0.5)
    yield deblurring(1_024)
