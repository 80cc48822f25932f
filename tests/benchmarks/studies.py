"""What a study costs beyond its estimates, and what two workers save."""

import joblib
import numpy as np
from scipy.integrate import solve_ivp

import leastfav as lf
from leastfav_conformity import ConformityMinimax
from leastfav_models import LocationScale, NonlinearRegression
from tests.benchmarks.timing import Row, best_time


def estimate_once(estimator, model, seed):
    return estimator.estimate(model.simulate([1.0, 1.0], seed)).risk


def pendulum(t, damping, pull):
    def slope(_, state):
        return state[1], -damping * state[1] - pull * np.sin(state[0])

    return solve_ivp(slope, (0, t[-1]), [1.0, 0.0], t_eval=t, rtol=1e-6).y[0]


def measure(full=False):
    runs = 10_000 if full else 1000
    model = LocationScale(loc="mu", scale="sigma", size=20)
    estimator = ConformityMinimax(model, lf.Box(mu=(-2, 4), sigma=(0.3, 3)).grid(81))
    design = lf.Design(model, {"mu": 1.0, "sigma": 1.0})

    def study(workers, runs=runs):
        return lf.study(estimator, design, runs=runs, workers=workers, progress=False)

    def by_hand(workers):
        call = joblib.delayed(estimate_once)
        return joblib.Parallel(workers)(call(estimator, model, seed) for seed in range(runs))

    for workers, where in (1, "one process"), (2, "two workers"):
        study(workers, 64)
        ours, theirs = (best_time(lambda f=f, w=workers: f(w)) for f in (study, by_hand))
        yield Row(f"{runs:,} minimax estimates, {where}", ours, "a bare joblib loop", theirs)

    def noise(rng):
        return 0.0, rng.standard_normal(10)

    cheap = best_time(lambda: lf.study(np.mean, noise, runs=10 * runs, progress=False))
    yield Row(f"{10 * runs:,} runs of numpy.mean", cheap)

    slow = NonlinearRegression(pendulum, np.linspace(0.5, 10, 20), noise_std=0.1)
    y, nodes = slow.simulate([0.3, 2.0], 0), lf.Box(damping=(0, 1), pull=(1, 3)).grid(21).nodes
    parallel = lf.ParallelModel(slow, 2)
    parallel.log_likelihood(y, nodes[:64])
    ours, theirs = (best_time(lambda m=m: m.log_likelihood(y, nodes)) for m in (parallel, slow))
    yield Row("An ODE's likelihood at 441 nodes, two workers", ours, "one process", theirs)
