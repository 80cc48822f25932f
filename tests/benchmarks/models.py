"""Likelihoods and smoothed states at many nodes, beside a loop or a batch of the best peer."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import statsmodels.api as sm
from scipy import stats
from simdkalman import primitives
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV
from statsmodels.tsa.statespace.mlemodel import MLEModel
from statsmodels.tsa.statespace.sarimax import SARIMAX

import leastfav as lf
from leastfav_models import (
    AdditiveMultiplicative,
    Distribution,
    GeneralizedLinear,
    LocationScale,
    NonlinearRegression,
    StateSpace,
    Statsmodels,
)
from tests.benchmarks.timing import Row, best_time

BOX = lf.Box(a=(-0.1, 0.1), b=(0.1, 1.0))
KALMAN = StateSpace(
    transition=lambda a: a, process_cov=lambda b: b**2, noise_cov=0.25, initial_cov=0.5, size=1001
)
TRACKER = StateSpace(
    transition=np.eye(4) + np.eye(4, k=2),
    process_cov=lambda q: q**2 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)),
    observation=np.eye(2, 4),
    noise_std="r",
    initial_cov=10,
    size=1001,
)
TRACKER_BOX = lf.Box(q=(0.1, 1), r=(0.5, 2))
LOOP = "statsmodels, node by node"

FIRST_CALL = """
import time
from leastfav_models import StateSpace
model = StateSpace(transition="a", process_cov=1, noise_cov=1)
for call in (model.log_likelihood, model.state_moments):
    start = time.perf_counter()
    call([1, 2], [[0.5]])
    print(time.perf_counter() - start)
"""


def race(ours, theirs):
    """Both times, after a first call that also shows that the answers agree."""
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6, atol=1e-6)
    return best_time(ours, budget=0.3, at_most=300), best_time(theirs, budget=0.5)


def statsmodels_loop(model, y, nodes, *, smooth=False):
    """The leanest use of statsmodels: its matrices are set directly, from arrays made before."""
    systems = [model.linear_system(node) for node in nodes]
    first = systems[0]
    ssm = MLEModel(y, len(first.initial_mean)).ssm
    ssm["selection"], ssm["design"] = np.eye(ssm.k_states), first.observation[0]
    if first.diffuse_cov.any():
        ssm.initialize_diffuse()
    else:
        ssm.initialize_known(first.initial_mean.copy(), first.initial_cov.copy())

    def answer(system):
        ssm["transition"], ssm["state_cov"] = system.transition[0], system.process_cov[0]
        ssm["obs_cov"] = system.noise_cov[0]
        if smooth:
            return ssm.smooth(SMOOTHER_STATE | SMOOTHER_STATE_COV).smoothed_state.T
        return ssm.loglike()

    return lambda: [answer(system) for system in systems]


def simdkalman_batch(model, y, nodes):
    """Its batched steps, since its filter class takes only one transition matrix for all."""
    systems = [model.linear_system(node) for node in nodes]
    transition, process_cov, observation, noise_cov = (
        np.stack([getattr(system, name)[0] for system in systems])
        for name in ("transition", "process_cov", "observation", "noise_cov")
    )

    def run():
        mean, cov = systems[0].initial_mean[None, :, None], systems[0].initial_cov[None]
        total = -y.size * np.log(2 * np.pi) / 2
        for row in y.reshape(len(y), 1, -1, 1):
            mean, cov, _, term = primitives._update(
                mean, cov, observation, noise_cov, row, log_likelihood=True
            )
            mean, cov = primitives.predict(mean, cov, transition, process_cov)
            total = total + term
        return total

    return run


def likelihood(case, model, y, nodes, peer, theirs):
    ours, theirs = race(lambda: model.log_likelihood(y, nodes), theirs)
    return Row(f"{case}, {len(nodes):,} nodes", ours, peer, theirs)


def state_space_rows(full):
    y, track = KALMAN.simulate([-0.1, 0.1], 0), TRACKER.simulate([0.3, 1], 0)
    level = StateSpace(transition=1, process_std="q", noise_std="r")
    gappy = np.where(np.random.default_rng(0).random(track.shape) < 0.1, np.nan, track)
    grid, tracker_grid = BOX.grid(21).nodes, TRACKER_BOX.grid(21).nodes
    for case, model, sample, nodes in [
        ("Kalman example, T = 1,001", KALMAN, y, BOX.grid(6).nodes),
        ("Kalman example, T = 1,001", KALMAN, y, grid),
        ("Kalman example, T = 1,001", KALMAN, y, BOX.grid(101).nodes),
        ("Diffuse local level, T = 100", level, level.simulate([0.3, 1], 0), tracker_grid),
        ("Four states, T = 1,001", TRACKER, track, tracker_grid),
        ("Four states with 10% missing", TRACKER, gappy, tracker_grid),
    ]:
        loop = statsmodels_loop(model, sample, nodes)
        yield likelihood(case, model, sample, nodes, LOOP, loop)
    for case, model, sample, nodes in [
        ("Kalman example", KALMAN, y, grid),
        ("Four states", TRACKER, track, tracker_grid),
    ]:
        batch = simdkalman_batch(model, sample, nodes)
        yield likelihood(f"{case}, T = 1,001", model, sample, nodes, "simdkalman", batch)
        ours, theirs = race(
            lambda model=model, sample=sample, nodes=nodes: model.state_moments(sample, nodes).mean,
            statsmodels_loop(model, sample, nodes, smooth=True),
        )
        yield Row(f"{case}, smoothed states, 441 nodes", ours, LOOP, theirs)

    orders = [((1, 0, 1), (0, 0, 0, 0))] + [((0, 1, 1), (0, 1, 1, 12))] * full
    for order, seasonal in orders:
        arima = SARIMAX(y, order=order, seasonal_order=seasonal)
        nodes = lf.Box(a=(-0.6, 0.6), b=(-0.6, 0.6), v=(0.2, 0.4)).grid(5).nodes
        yield likelihood(
            f"Adapter, SARIMAX with {arima.k_states} states",
            Statsmodels(arima),
            y,
            nodes,
            LOOP,
            lambda arima=arima, nodes=nodes: [arima.loglike(node) for node in nodes],
        )


def independent_rows():
    rng = np.random.default_rng(0)
    y, nodes, peer = rng.normal(size=1000), BOX.grid(51).nodes, "scipy.stats, broadcast"
    for name, noise in (("Gaussian", stats.norm), ("Student", stats.t(4))):
        yield likelihood(
            f"{name} location and scale, n = 1,000",
            LocationScale("a", "b", noise),
            y,
            nodes,
            peer,
            lambda noise=noise: (
                noise.logpdf((y - nodes[:, :1]) / nodes[:, 1:]).sum(1) - 1000 * np.log(nodes[:, 1])
            ),
        )
    x = np.linspace(0, 5, 1000)
    yield likelihood(
        "Nonlinear regression, n = 1,000",
        NonlinearRegression(lambda x, a: np.exp(a * x), x, "b"),
        y,
        nodes,
        peer,
        lambda: stats.norm.logpdf(y, np.exp(nodes[:, :1] * x), nodes[:, 1:]).sum(1),
    )
    model, gains = AdditiveMultiplicative(0.1, size=1000), np.linspace(2, 3, 1001)[:, None]
    z = model.simulate([2], rng)
    yield likelihood(
        "Multiplicative model, n = 1,000",
        model,
        z,
        gains,
        peer,
        lambda: np.log((stats.norm.cdf(z / 0.1) - stats.norm.cdf(z, gains, 0.1)) / gains).sum(1),
    )


def family_rows():
    rng, peer = np.random.default_rng(0), "scipy.stats, broadcast"
    nodes = lf.Box(a=(0.5, 3), b=(1, 3)).grid(51).nodes
    a, b = nodes.T[..., None]
    y, running = rng.weibull(1.5, 200), rng.random(200) < 0.3
    counts, weibull = rng.poisson(3, 200), stats.weibull_min
    for case, model, sample, theirs in [
        (
            "Censored Weibull",
            Distribution(weibull, c="a", scale="b", censored=running),
            y,
            lambda: (
                weibull.logpdf(y[~running], a, 0, b).sum(1)
                + weibull.logsf(y[running], a, 0, b).sum(1)
            ),
        ),
        (
            "Gamma",
            Distribution("gamma", a="a", scale="b"),
            y,
            lambda: stats.gamma.logpdf(y, a, 0, b).sum(1),
        ),
        (
            "Lognormal",
            Distribution("lognorm", s="a", scale="b"),
            y,
            lambda: stats.lognorm.logpdf(y, a, 0, b).sum(1),
        ),
        (
            "Generalised extreme value",
            Distribution("genextreme", c=lambda a: -a / 9, scale="b"),
            y,
            lambda: stats.genextreme.logpdf(y, -a / 9, 0, b).sum(1),
        ),
        (
            "Negative binomial",
            Distribution("nbinom", n="a", p=lambda b: b / 4),
            counts,
            lambda: stats.nbinom.logpmf(counts, a, b / 4).sum(1),
        ),
    ]:
        yield likelihood(f"{case}, n = 200", model, sample, nodes, peer, theirs)
    design, nodes = rng.normal(size=(1000, 100)), rng.normal(0, 0.05, (200, 100))
    for family in ("Binomial", "Poisson"):
        model = GeneralizedLinear(design, family)
        y = model.simulate(nodes[0], rng)
        glm = sm.GLM(y, design, getattr(sm.families, family)())
        case = f"{family} regression, n = 1,000, 100 coefficients"
        yield likelihood(case, model, y, nodes, LOOP, lambda glm=glm: [*map(glm.loglike, nodes)])


def first_call_rows():
    with tempfile.TemporaryDirectory() as cache:
        for when in ("compiling, once per installation", "from the cache"):
            printed = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            for what, seconds in zip(("filter", "smoother"), printed.split(), strict=True):
                yield Row(f"First call of the {what}, {when}", float(seconds))


def measure(full=False):
    yield from state_space_rows(full)
    yield from independent_rows()
    yield from family_rows()
    yield from first_call_rows()
