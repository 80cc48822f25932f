"""Fits with all their intervals and the proof, beside tools that search from a good start."""

import functools

import numpy as np
from scipy.special import expit

import leastfav as lf
from leastfav_conformity import Fit, example_data
from leastfav_models import Distribution, GeneralizedLinear, NonlinearRegression, StateSpace
from tests.benchmarks.timing import Row, best_time

DOSES = np.repeat([0, 0.94, 1.88, 3.75, 7.5, 15, 30], [6, 3, 3, 3, 3, 3, 3])
START = {"bottom": 0.5, "top": 7.8, "ec50": 3.0, "hill": 3.0}
BOX = lf.Box(bottom=(-5, 5), top=(0, 20), ec50=(0.1, 30, "log"), hill=(0.1, 20))


def curve(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (x / ec50) ** hill)


def by_lmfit(y):
    import lmfit

    return lmfit.Model(curve).fit(y, x=DOSES, **START).conf_interval(sigmas=[0.95])


def by_minos(y):
    from iminuit import Minuit, cost

    return Minuit(cost.LeastSquares(DOSES, y, 0.5, curve), **START).migrad().minos(cl=0.95)


def warm_time(function, *arguments, **settings):
    (call := functools.partial(function, *arguments, **settings))()
    return best_time(call)


def simulated_cases(rng):
    channels = np.arange(200)
    peak = NonlinearRegression(lambda x, a, at: a * np.exp(-(((x - at) / 3) ** 2) / 2), channels)
    yield (
        "A weak peak in 200 channels",
        Fit(peak, lf.Box(a=(0, 10), at=(0, 199))),
        peak.simulate([1.5, 100, 1], rng),
    )
    lives, ends = 100 * rng.weibull(1.5, 40), rng.uniform(20, 120, 40)
    weibull = Distribution("weibull_min", c="shape", scale="life", censored=lives > ends)
    yield "40 censored lifetimes", Fit(weibull), np.minimum(lives, ends)
    level = StateSpace(transition=1.0, process_std="drift", noise_std="noise")
    yield "The Nile", Fit(level, lf.Box(drift=(0, 150), noise=(40, 250))), example_data("nile")


def measure(full=False):
    rng = np.random.default_rng(0)
    fit = Fit(NonlinearRegression(curve, DOSES), BOX)
    samples = curve(DOSES, **START) + 0.5 * rng.normal(size=(500, len(DOSES)))
    case, ours = "A four-parameter curve", warm_time(fit.estimate, samples[0])
    yield Row(case, ours, "lmfit's fit and conf_interval", warm_time(by_lmfit, samples[0]))
    yield Row(case, ours, "iminuit's MIGRAD and MINOS", warm_time(by_minos, samples[0]))
    for name, simulated, y in simulated_cases(rng):
        yield Row(f"{name}, by simulation", warm_time(simulated.estimate, y))
    design = np.column_stack([np.ones(1000), rng.normal(size=(1000, 99))])
    y = rng.random(1000) < expit(design @ rng.normal(0, 0.1, 100))
    logistic = Fit(GeneralizedLinear(design, "binomial"))
    yield Row("Logistic regression, 1,000 × 100", best_time(lambda: logistic.estimate(y)))
    if full:
        fit.estimate_many(samples[:32])
        alone = best_time(lambda: fit.estimate_many(samples, workers=1))
        together = best_time(lambda: fit.estimate_many(samples))
        yield Row("500 such curves, on every core", together, "one core", alone)
