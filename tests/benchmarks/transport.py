"""The minimax estimate within a transport ball, beside the full transport programme in cvxpy."""

import numpy as np
from scipy.spatial.distance import cdist

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, Likelihood
from leastfav_models import NonlinearRegression
from leastfav_wasserstein import Transport
from tests.benchmarks.timing import Row, best_time

X = np.linspace(-1, 1, 12)
Y = 0.3 + 0.5 * X + np.random.default_rng(0).normal(size=len(X))
CURVES = {1: "proportional", 2: "line", 3: "quadratic"}


def estimator(dim, points, count, others=()):
    model = NonlinearRegression(CURVES[dim], X, noise_std=1.0)
    box = lf.Box(**dict.fromkeys(model.parameters, (-3, 3)))
    past = lf.FiniteSet(np.random.default_rng(1).normal(0.2, 0.6, (count, dim)), box.parameters)
    index = Transport(past, 0.2 * dim)
    return ConformityMinimax(model, box.grid(points) if points else box, [index, *others])


def full_programme(estimator):
    """The risk, as a quadratic programme over transport plans scaled to unit evidence."""
    import cvxpy

    nodes, index = estimator.uncertainty.nodes, estimator.conformity[0]
    heights = estimator.model.log_likelihood(Y, nodes)
    costs = cdist(index.reference.nodes, nodes, "sqeuclidean")
    plan, total = cvxpy.Variable(costs.shape, nonneg=True), cvxpy.Variable()
    posterior = cvxpy.multiply(np.exp(heights - heights.max()), cvxpy.sum(plan, axis=0))
    risk = np.square(nodes).sum(axis=1) @ posterior - cvxpy.sum_squares(nodes.T @ posterior)
    constraints = [
        cvxpy.sum(posterior) == 1,
        cvxpy.sum(plan, axis=1) == total * index.weights,
        cvxpy.sum(cvxpy.multiply(costs, plan)) <= total * index.radius**2,
    ]
    return cvxpy.Problem(cvxpy.Maximize(risk), constraints).solve("CLARABEL")


def row(dim, points, count, others=(), *, peer=False):
    ours = estimator(dim, points, count, others)
    where = f"{points**dim:,} nodes" if points else "a box"
    case = f"{dim} parameter{'s' * (dim > 1)}, {where}, {count} past values"
    case += "".join(f", with {type(index).__name__}" for index in others)
    results, risks = [], []
    seconds = best_time(lambda: results.append(ours.estimate(Y)))
    if not peer:
        return Row(case, seconds)
    theirs = best_time(lambda: risks.append(full_programme(ours)))
    assert abs(risks[0] / results[0].risk - 1) < 1e-4, (risks[0], results[0].risk)
    return Row(case, seconds, "cvxpy and Clarabel, full programme", theirs)


def measure(full=False):
    warm = estimator(2, 21, 3)
    warm.estimate(Y), full_programme(warm)
    for case in (1, 201, 5), (1, 1001, 30), (1, 1001, 200), (2, 31, 30), (3, 15, 30):
        yield row(*case, peer=True)
    yield row(2, 61, 200, peer=full)
    yield row(3, 17, 200)
    yield row(2, 41, 30, [Likelihood(ratio=0.3), EDF(distance=0.25)])
    for dim, count in [(1, 5), (1, 200), (2, 30), *([(2, 200), (3, 30)] if full else [])]:
        yield row(dim, None, count)
