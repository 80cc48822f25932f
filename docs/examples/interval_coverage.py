"""How often Fit's intervals, the bands and the joint level hold, each at 95%.

    python interval_coverage.py [RUNS [WORD IN A DESIGN'S NAME ...]]

An interval holds when the test that it inverts keeps the true value, which is cheap to ask.
"""

import sys

import numpy as np
from scipy.special import expit, ndtr, xlog1py, xlogy

import leastfav as lf
from leastfav_conformity import Fit, Likelihood
from leastfav_models import (
    Distribution,
    GeneralizedLinear,
    LogLikelihood,
    NonlinearRegression,
    StateSpace,
)

DOSES = np.repeat([0, 0.94, 1.88, 3.75, 7.5, 15, 30], [6, 3, 3, 3, 3, 3, 3])
X = np.linspace(-2, 2, 15)
DESIGN = np.c_[np.ones(32), np.random.default_rng(0).normal(size=(32, 2)), np.arange(32) % 2]


def dose_response(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (x / ec50) ** hill)


def peak(x, height, position):
    return height * np.exp(-0.5 * ((x - position) / 3) ** 2)


def mixture(y, mean, width):
    return np.logaddexp(-(y**2) / 2, -(((y - mean) / width) ** 2) / 2 - np.log(width))


def weibull(y, shape, life):
    return np.log(shape / life) + (shape - 1) * np.log(y / life) - (y / life) ** shape


def autoregression(size, **start):
    parts = {"state_offset": "intercept"} if start else {"observation_offset": "mean"}
    start = start or {"initial_cov": "stationary"}
    return StateSpace(
        transition="phi", process_std="sigma", noise_std=0, size=size, **parts, **start
    )


def nile_like(years):
    model = StateSpace(transition=1.0, process_std="drift", noise_std="noise", size=years)
    return model, {"drift": (38.3, 0, 150), "noise": (122.9, 40, 250)}, ["drift", "noise"]


# Each design: a model; each parameter's true value and its range, if it has one; those to test.
DESIGNS = {
    "Line, 6 points": (
        NonlinearRegression("line", np.arange(6)),
        {"intercept": (1, -20, 20), "slope": (2, -20, 20), "sigma": (1, 1e-3, 1e3, "log")},
        ["slope"],
    ),
    "Dose response, 24 points": (
        NonlinearRegression(dose_response, DOSES),
        {"bottom": (0.5, -5, 5), "top": (7.8, 0, 20), "ec50": (3, 0.1, 30), "hill": (3, 0.1, 20)}
        | {"sigma": (0.5, 0.01, 10, "log")},
        ["ec50"],
    ),
    "Weibull, 60 points": (
        LogLikelihood(weibull, lambda rng, shape, life: life * rng.weibull(shape, 60)),
        {"shape": (1.5, 0.2, 10), "life": (100, 10, 1000)},
        ["shape"],
    ),
    "Poisson count, mean 1.95": (
        LogLikelihood(
            lambda y, mean: xlogy(y, mean) - mean, lambda rng, mean: rng.poisson(mean, 1)
        ),
        {"mean": (1.95, 0, 30)},
        ["mean"],
    ),
    "Binomial(20, 0.1)": (
        LogLikelihood(
            lambda y, p: xlogy(y, p) + xlog1py(20 - y, -p), lambda rng, p: rng.binomial(20, p, 1)
        ),
        {"p": (0.1, 0, 1)},
        ["p"],
    ),
    "Uniform's end, 10 points": (
        LogLikelihood(
            lambda y, end: np.where(y <= end, -np.log(end), -np.inf),
            lambda rng, end: rng.uniform(0, end, 10),
        ),
        {"end": (1, 0.1, 5)},
        ["end"],
    ),
    "Change point, 1σ in 100 points": (
        NonlinearRegression(
            lambda x, before, after, at: np.where(x < at, before, after), range(100), 1
        ),
        {"before": (0, -5, 5), "after": (1, -5, 5), "at": (49.5, 0.5, 98.5)},
        ["at"],
    ),
    "Peak of 0.5σ in 200 channels": (
        NonlinearRegression(peak, np.arange(200), 1),
        {"height": (0.5, 0, 10), "position": (100, 0, 199)},
        ["position", "height"],
    ),
    "AR(1) at 0.95, 20 steps": (
        autoregression(20),
        {"phi": (0.95, -0.99, 0.999), "mean": (0, -30, 30), "sigma": (1, 0.1, 10)},
        ["phi"],
    ),
    "Unit root, 30 steps": (
        autoregression(30, initial_cov=1),
        {"phi": (1, 0, 1.2), "intercept": (0, -10, 10), "sigma": (1, 0.1, 10)},
        ["phi"],
    ),
    "Logistic, 15 points": (
        LogLikelihood(
            lambda y, a, slope: y * (a + slope * X) - np.logaddexp(0, a + slope * X),
            lambda rng, a, slope: rng.random(15) < expit(a + slope * X),
        ),
        {"a": (-2, -20, 20), "slope": (1, -20, 20)},
        ["slope"],
    ),
    "Logistic, 4 coefficients, 32 points": (
        GeneralizedLinear(DESIGN, "binomial"),
        {f"b{j}": (true, -30, 30) for j, true in enumerate([-1, 1.3, 0.4, 2])},
        ["b1", "b3"],
    ),
    "Normal mixture, 30 points": (
        LogLikelihood(
            mixture,
            lambda rng, mean, width: np.where(
                rng.random(30) < 0.5, rng.normal(0, 1, 30), rng.normal(mean, width, 30)
            ),
        ),
        {"mean": (0.5, -5, 5), "width": (1, 1e-3, 5, "log")},
        ["mean", "width"],
    ),
    "Decay in noise, 8 points": (
        NonlinearRegression("exponential_decay", np.arange(8)),
        {"amplitude": (1, 0, 20), "rate": (0.3, 0, 5), "sigma": (1, 0.01, 100, "log")},
        ["rate"],
    ),
    "Both ends of a uniform, 10 points": (
        Distribution("uniform", loc="start", scale="width", size=10),
        {"start": (0, -9, 9), "width": (1, 0.01, 20)},
        ["start"],
    ),
    "Decay in Laplace noise, 20 points": (
        NonlinearRegression("exponential_decay", np.arange(20) / 4, noise="laplace"),
        {"amplitude": (5, 0, 20), "rate": (0.7, 0, 5), "sigma": (0.3, 0.01, 10, "log")},
        ["rate"],
    ),
    "Weibull, 12 lifetimes": (
        Distribution("weibull_min", c="shape", scale="life", size=12),
        {"shape": (1.5, 0.1, 20, "log"), "life": (100, 1, 1e4, "log")},
        ["life"],
    ),
    "Nile-like, 20 years": nile_like(20),
    "Nile-like, 100 years": nile_like(100),
}
for name in "Poisson count, mean 1.95", "Uniform's end, 10 points", "Normal mixture, 30 points":
    DESIGNS[f"{name.partition(',')[0]}, no simulator"] = (*DESIGNS[name], "bare")


def passes_joint_test(model, box, y, node):
    survey = lf.toolkit.maximize_likelihood(model, y, box)
    height = survey.at(node[None]).log_likelihood[0]
    # A simulated cutoff is never below the formula's, so most samples need none.
    tests = [Likelihood(calibration="formula")] * isinstance(model, lf.Simulates) + [Likelihood()]
    return any(height >= test.constraint_on(survey).log_level for test in tests)


def chance_in_band(fit, y, node, target):
    """Given the sample and the true parameters, which is far less noisy than one draw."""
    band, truth = fit.band(y, target), target.moments(lf.Evaluation(fit.model, y, [node]))
    return np.diff(
        ndtr((np.ravel([band.lower, band.upper]) - truth.mean[0]) / truth.variance[0] ** 0.5)
    )[0]


def measure(name, runs):
    source, settings, tested, *bare = DESIGNS[name]
    model = LogLikelihood(source.function) if bare else source
    box = lf.Box(**{key: given[1:] for key, given in settings.items()})
    node = np.array([settings[key][0] for key in model.parameters], dtype=float)
    fit, rng, held, seen = Fit(model, box), np.random.default_rng(0), {}, {}

    def tests(y):
        kept = {key: fit.p_value(y, **{key: settings[key][0]}) > 0.05 for key in tested}
        return kept | {"jointly": passes_joint_test(model, box, y, node)}

    for run in range(runs * (20 if source.simulate(node, 0).size == 1 else 1)):
        y = source.simulate(node, rng)
        if y.tobytes() not in seen:  # a single count has few values, and so can have more runs
            seen[y.tobytes()] = tests(y)
        claims = dict(seen[y.tobytes()])
        if name.startswith("Nile") and run % 3 == 0:
            claims["last level"] = chance_in_band(fit, y, node, lf.State(-1))
            claims["forecast"] = chance_in_band(fit, y, node, lf.Prediction(1))
        if name.endswith("lifetimes") and run % 3 == 0:
            band = fit.band(y, lf.Prediction(1))
            claims["new draw"] = np.ptp(model.cdf([band.lower, band.upper], [node]))
        for claim, outcome in claims.items():
            held.setdefault(claim, []).append(outcome)
    return [
        [name, claim, f"{np.mean(all_):.1%} ± {100 * np.std(all_) / len(all_) ** 0.5:.1f}"]
        for claim, all_ in held.items()
    ]


def main(runs=1000, *words):
    chosen = [name for name in DESIGNS if not words or any(word in name for word in words)]
    rows = [row for name in chosen for row in measure(name, int(runs))]
    print(lf.format_table(rows, ["design", "claim", "held in"]))
    return rows


if __name__ == "__main__":
    main(*sys.argv[1:])
