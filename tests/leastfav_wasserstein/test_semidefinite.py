"""The route through cvxpy."""

import pytest

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.solver import semidefinite
from tests.leastfav_wasserstein.problems import mild, paper, scalar


@pytest.mark.parametrize("solver", ["cvxpy", "clarabel", "SCS"])
@pytest.mark.parametrize("seed", range(5))
def test_every_route_gives_the_same_bracket(solver, seed):
    case = mild(seed, singular=0.5)
    solution, default = case.estimator(solver=solver).solve(), case.estimator().solve()
    assert solution.risk - solution.risk_lower <= 1e-6 * solution.risk
    assert solution.risk == pytest.approx(default.risk, rel=1e-6)
    assert solution.least_favorable.risk == pytest.approx(default.risk, rel=2e-6)


def test_the_programs_own_answer_is_what_gets_certified():
    assert paper(5).estimator(solver="clarabel").solve().iterations == 0


@pytest.mark.parametrize(("radii", "risk"), [((0, 0), 0.5), ((2, 0), 0.9), ((0, 2), 0.9)])
def test_zero_radii(radii, risk):
    assert scalar(*radii).estimator(solver="cvxpy").solve().risk == pytest.approx(risk)


def test_a_sloppy_answer_is_never_taken_on_trust(monkeypatch):
    solve_conic = toolkit.solve_conic
    monkeypatch.setattr(toolkit, "solve_conic", lambda *given, **_: solve_conic(*given, eps=0.1))
    solution = paper(5).estimator(solver="scs").solve()
    assert solution.iterations > 0
    assert solution.risk == pytest.approx(paper(5).estimator().solve().risk, rel=1e-6)


def test_mosek_without_a_licence_offers_the_free_solver():
    pytest.importorskip("mosek")
    if toolkit.conic_solver() == "MOSEK":
        pytest.skip("MOSEK is licensed here")
    with pytest.raises(lf.UnavailableError, match=r"no valid licence.*clarabel"):
        paper(3).estimator(solver="mosek")
    assert semidefinite.choose_solver("cvxpy", 10) == "CLARABEL"
    assert semidefinite.choose_solver("cvxpy", 50) == "SCS"


def test_too_large_a_program_is_refused():
    with pytest.raises(lf.LimitError, match="Leave solver out"):
        paper(50).estimator(solver="clarabel")
