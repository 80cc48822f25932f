"""Solving on a box: time, and likelihood evaluations beside a uniform grid's."""

from functools import partial

import attrs
import numpy as np

import leastfav as lf
from leastfav_conformity import ConformityMinimax, Likelihood, example_data
from leastfav_models import NonlinearRegression, StateSpace
from tests.benchmarks.timing import Row, best_time

NILE = StateSpace(transition=1.0, process_std="level", noise_std="noise")
NILE_BOX = lf.Box(level=(0, 150), noise=(40, 250))


def rational(x, a, b, c, d, e, f, g):
    return (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3)


# The forms, sizes and certified values of NIST's problems, with simulated data.
# fmt: off
REGRESSIONS = {
    "Misra1a": (lambda x, a, b: a * (1 - np.exp(-b * x)), (78, 760, 14), [238.9, 5.5e-4], 0.1),
    "Rat42": (lambda x, a, b, c: a / (1 + np.exp(b - c * x)), (9, 79, 9), [72.5, 2.62, 0.067], 1.2),
    "MGH10": (lambda x, a, b, c: a * np.exp(b / (x + c)), (50, 125, 16), [5.6e-3, 6181, 345], 2.6),
    "Bennett5": (
        lambda x, a, b, c: a * (b + x) ** (-1 / c), (7.4, 12.3, 154), [-2524, 46.7, 0.932], 1.9e-3
    ),
    "Thurber": (rational, (-3, 2.2, 37), [1288, 1491, 583, 75.4, 0.966, 0.398, 0.0497], 13.7),
}
# fmt: on


def regression(name):
    function, span, truth, noise = REGRESSIONS[name]
    x = np.linspace(*span)
    y = function(x, *truth) + noise * np.random.default_rng(0).normal(size=len(x))
    box = lf.Box(**{n: sorted([v / 10, v * 10]) for n, v in zip("abcdefg", truth, strict=False)})
    return NonlinearRegression(function, x, noise_std=noise), box, y


def _basis(result):
    return "proved" if result.search.proved else "searched"


def against_grid(case, model, box, y, index):
    """Beside a grid with 100 times as many evaluations, which proves nothing between its nodes."""
    estimator = ConformityMinimax(model, box, index)
    result = estimator.estimate(y)
    converged = attrs.evolve(estimator, tol=1e-9).estimate(y).risk_lower
    grid = box.grid(int((100 * result.search.evaluations) ** (1 / len(box.parameters))) + 1)
    on_grid = ConformityMinimax(model, lf.FiniteSet(grid.nodes, box.parameters), index)
    ours, theirs = (abs(r.risk / converged - 1) for r in (result, on_grid.estimate(y)))
    return Row(
        f"{case}, {_basis(result)}: off by {ours:.0e}",
        best_time(lambda: estimator.estimate(y)),
        f"{len(grid):,} nodes, off by {theirs:.0e}",
        best_time(lambda: on_grid.estimate(y)),
    )


def measure(full=False):
    flow = example_data("nile")
    formula = Likelihood(calibration="formula")  # so that the grid has the same level
    yield against_grid("Nile, 95%", NILE, NILE_BOX, flow, formula)
    yield against_grid("Nile, ratio 0.5", NILE, NILE_BOX, flow, Likelihood(ratio=0.5))
    yield against_grid("Rat42's form, 95%", *regression("Rat42"), formula)
    for name in REGRESSIONS:
        model, box, y = regression(name)
        solve = partial(ConformityMinimax(model, box).estimate, y)
        case = f"{name}'s form, {len(box.parameters)} parameters, {_basis(solve())}"
        yield Row(case, best_time(solve))
    nile = ConformityMinimax(NILE, NILE_BOX)
    yield Row("Nile, a band for all 100 levels", best_time(lambda: nile.band(flow, "state")))
