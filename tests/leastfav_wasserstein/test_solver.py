"""The structured solver: convergence with default settings, warm starts and its linear algebra."""

import os
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from leastfav_wasserstein.solver.kronecker import KroneckerSum, NewtonSystem
from leastfav_wasserstein.solver.solve import solve
from leastfav_wasserstein.solver.starts import WarmStart
from tests.leastfav_wasserstein.problems import awkward, few_samples, paper, rotation

SEEDS = range(1_000) if os.environ.get("LEASTFAV_ALL_SEEDS") else range(0, 1_000, 5)


def assert_converged(solution):
    assert 0 <= solution.risk - solution.risk_lower <= 1e-6 * solution.risk


@pytest.mark.parametrize("seed", SEEDS)
def test_awkward_problems_converge(seed):
    solution = awkward(seed).estimator().solve()
    assert_converged(solution)
    assert solution.maximin_risk <= solution.risk


@pytest.mark.parametrize("seed", range(12))
def test_awkward_problems_converge_without_the_newton_matrix(seed):
    assert_converged(awkward(seed, dims=(15, 30)).estimator().solve())


@pytest.mark.parametrize("identity", [True, False])
@pytest.mark.parametrize("share", [0.01, 0.5])
def test_fewer_samples_than_channels(identity, share):
    assert_converged(few_samples(40, 12, share, identity=identity).estimator().solve())


@pytest.mark.parametrize("known", ["signal", "noise"])
def test_a_singular_covariance_beside_a_known_one(known):
    exact = {f"{known}_cov": getattr(paper(32), f"{known}_cov"), f"{known}_radius": 0}
    solution = few_samples(32, 10, 1)._replace(**exact).estimator().solve()
    assert_converged(solution)
    assert solution.maximin_risk == solution.risk_lower


@pytest.mark.parametrize("radius", [0.2, 4])
def test_a_warm_start_saves_iterations(radius):
    game = paper(9, radius, radius).estimator().problem.game()
    nearby = attrs.evolve(game, factor=game.factor * 1.01)
    cold, warm = solve(nearby), solve(nearby, start=solve(game))
    assert warm.meets(1e-6)
    assert warm.upper == pytest.approx(cold.upper, rel=1e-6)
    assert warm.iterations < cold.iterations


@pytest.mark.parametrize("price", [1e-12, 1e12, np.nan])
def test_a_bad_start_does_no_harm(price):
    game = paper(5).estimator().problem.game()
    found = solve(game, start=WarmStart(np.full((5, 5), 1e3), np.full(2, price)))
    assert found.meets(1e-6)
    assert found.upper == pytest.approx(solve(game).upper, rel=1e-6)


def test_overlapping_solves_leave_the_blas_threads_as_they_were():
    estimators = [paper(dim).estimator() for dim in range(12, 20)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for solution in pool.map(lambda estimator: estimator.solve(), estimators):
            assert_converged(solution)
        assert threadpool_info() == before


@pytest.mark.parametrize(("n", "m"), [(3, 5), (5, 3), (4, 4)])
def test_both_linear_solvers_agree(n, m):
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((2, k, 3 * k)) for k in (n, m))
    crossed, border = rng.standard_normal((2, 2, n, m))
    operator = KroneckerSum(left @ left.mT, right @ right.mT, crossed, partner=[1, 0])
    bases = rotation(rng, n), rotation(rng, m)
    system = NewtonSystem(operator, border, 10 * np.eye(2), lambda: bases)
    rhs = rng.standard_normal(n * m + 2)
    found, reached = system.solve_iteratively(rhs, 1e-10, np.inf, 100)
    assert reached
    np.testing.assert_allclose(found, system.solve_directly(rhs), atol=1e-9)


def test_a_singular_maximin_problem_converges_where_no_newton_matrix_fits(monkeypatch):
    monkeypatch.setattr("leastfav_wasserstein.solver.interior_point._NEVER_DIRECT", 0)
    solution = awkward(35, dims=(20, 30), singular=1, radii=(-1.5, 0.7)).estimator().solve()
    assert solution.maximin_risk == pytest.approx(5.864237, rel=2e-6)
