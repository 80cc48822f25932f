"""Proofs on NIST's nonlinear regressions, beside SCIP proving only the minimum.

Each parameter, and the unknown noise, ranges from 1/7 to 9 times its certified value. With
NIST_STRD set, NIST's own data are used for all 27; otherwise five forms get simulated data.
"""

import os
import time

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity import ConformityMinimax
from leastfav_models import NonlinearRegression
from tests.benchmarks import nist_forms
from tests.benchmarks.timing import Row

SCIP_CAP = 20
# The span and number of x, the parameters and the noise.
SIMULATED = {
    "Misra1a": ((78, 760, 14), [238.9, 5.5e-4], 0.1),
    "Rat42": ((9, 79, 9), [72.5, 2.62, 0.067], 1.2),
    "MGH10": ((50, 125, 16), [5.6e-3, 6181, 345], 2.6),
    "MGH17": ((0, 320, 33), [0.375, 1.94, -1.46, 0.0129, 0.0221], 1.4e-3),
    "Lanczos3": ((0, 1.15, 24), [0.0868, 0.955, 0.844, 2.95, 1.58, 4.99], 3e-5),
}


def data(name):
    if "NIST_STRD" in os.environ:
        return nist_forms.read(name)
    span, truth, noise = SIMULATED[name]
    x = np.linspace(*span)
    y = nist_forms.forms()[name](x, *truth) + noise * np.random.default_rng(0).normal(size=len(x))
    return x, y, np.array(truth), noise


def ours(name, effort):
    """The time of the whole estimate, and then of the proof of its regions alone."""
    x, y, truth, noise = data(name)
    model = NonlinearRegression(nist_forms.forms()[name], x)
    values = zip(model.parameters, [*truth, noise], strict=True)
    box = lf.Box(**{parameter: sorted([value / 7, value * 9]) for parameter, value in values})
    start = time.process_time()
    result = ConformityMinimax(model, box, effort=effort).estimate(y)
    whole = time.process_time() - start
    if not result.search.proved:
        raise RuntimeError(f"{name} is not proved, as {result.search.obstacle}")

    level = model.log_likelihood(y, result.least_favorable.nodes).min()  # they lie on the edge
    lower, upper = np.array([(region.lower, region.upper) for region in result.regions]).swapaxes(
        0, 1
    )
    slack, start = 0.01 * (upper - lower), time.process_time()
    verdict = toolkit.Proof(model, y, box, effort).within(level, lower - slack, upper + slack)
    assert verdict.proved
    return whole, time.process_time() - start


def scip(name):
    """The time to prove the least sum of squares to 1%, given the best fit, or the cap."""
    import pyscipopt
    from scipy.optimize import least_squares

    x, y, truth, _ = data(name)
    ends = np.sort([truth / 7, truth * 9], axis=0)
    curve = nist_forms.forms()[name]
    best = least_squares(lambda b: curve(x, *b) - y, truth, bounds=ends, x_scale=np.abs(truth))
    unit = np.sqrt(np.mean(best.fun**2))

    def power_by_logarithm(x, b1, b2, b3, b4=None):
        base, exponent = (b2 + x, b3) if b4 is None else (1 + pyscipopt.exp(b2 - b3 * x), b4)
        return b1 * pyscipopt.exp(-pyscipopt.log(base) / exponent)

    symbolic = nist_forms.forms(pyscipopt.exp, pyscipopt.sin, pyscipopt.cos)[name]
    symbolic = power_by_logarithm if name in ("Bennett5", "Rat43") else symbolic
    problem = pyscipopt.Model()
    problem.hideOutput()
    problem.setParams({"limits/time": SCIP_CAP, "timing/clocktype": 1})
    # Parameters and residuals of order 1, which its absolute tolerances need.
    ratios = [problem.addVar(lb=1 / 7, ub=9) for _ in truth]
    residuals = [problem.addVar(lb=None) for _ in y]
    for row, observed, residual in zip(x.T.tolist(), y, residuals, strict=True):
        parameters = (float(value) * ratio for value, ratio in zip(truth, ratios, strict=True))
        problem.addCons((symbolic(row, *parameters) - float(observed)) / float(unit) == residual)
    total = problem.addVar()
    problem.addCons(pyscipopt.quicksum(r * r for r in residuals) <= total)
    problem.setObjective(total)
    problem.setObjlimit(0.99 * len(y))
    start = time.process_time()
    problem.optimize()
    return min(time.process_time() - start, SCIP_CAP)


def measure(full=False):
    ours("Misra1a", 1)
    for name in nist_forms.forms() if "NIST_STRD" in os.environ else SIMULATED:
        count = len(data(name)[2])
        if count <= 6 or full:
            whole, alone = ours(name, 1 if count <= 6 else 20)
            yield Row(f"{name}, {count} parameters: the proved estimate", whole)
            if full and count <= 6 and name != "Roszman1":  # SCIP has no arctan
                yield Row(f"{name}: the proof alone", alone, "SCIP, the minimum alone", scip(name))
