"""The same programme through cvxpy."""

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.solver.active_set import Optimum, Program

_ACCURATE: dict[str, dict[str, float]] = {
    "CLARABEL": {"tol_gap_abs": 1e-14, "tol_gap_rel": 1e-13, "tol_feas": 1e-13},
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 200_000},
    "SCS": {"eps_abs": 1e-11, "eps_rel": 1e-11},
}


def maximize_with(solver: str, program: Program, start: Array, max_steps: int) -> Optimum:
    """Like `active_set.maximize`, by the cvxpy solver called ``solver``."""
    import cvxpy

    x = cvxpy.Variable(len(start), nonneg=True)
    objective = program.linear @ x
    if program.points is not None:
        weighted = program.points.T * program.mass
        if len(weighted) > len(start):
            weighted = np.asarray(np.linalg.qr(weighted, mode="r"))
        objective -= cvxpy.sum_squares(weighted @ x)
    rows = [program.rows @ x <= program.bounds] if len(program.rows) else []
    problem = cvxpy.Problem(cvxpy.Maximize(objective), [program.mass @ x == 1, *rows])
    toolkit.solve_conic(problem, solver, **_ACCURATE.get(solver, {}))
    solved = np.where(x.value > 1e-13, x.value, 0)
    if not program.mass @ solved > 0:
        raise lf.ConvergenceError(f"{solver} returned no posterior. Leave solver out.")
    multipliers = np.maximum(rows[0].dual_value, 0) if rows else np.empty(0)
    return Optimum(solved / (program.mass @ solved), multipliers)
