"""Choose a cvxpy solver, and run it without trusting its status."""

import functools
import warnings
from typing import Any

from leastfav.inputs.errors import ConvergenceError, InputError, UnavailableError, unknown_name


def conic_solver(name: str = "cvxpy") -> str:
    """cvxpy's name for the solver ``name``, in any letter case.

    "cvxpy" means MOSEK where it is licensed for conic problems, and Clarabel elsewhere.
    """
    if not isinstance(name, str):
        raise InputError(f"solver must be a name such as 'clarabel', but it is {name!r}.")
    if (wanted := name.upper()) == "CVXPY":
        return "CLARABEL" if _mosek_obstacle() else "MOSEK"
    if wanted == "MOSEK" and (obstacle := _mosek_obstacle()):
        raise UnavailableError(
            f"solver={name!r} cannot run: {obstacle}. Use the free solver='clarabel', "
            "or leave solver out for the default."
        )
    if wanted not in _installed():
        raise unknown_name("solver", name, ["cvxpy", *map(str.lower, _installed())])
    return wanted


def solve_conic(problem: Any, solver: str, **options: Any) -> None:
    """Solve a cvxpy problem, leaving values to be checked by the caller's own certificate."""
    import cvxpy

    name = conic_solver(solver)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(solver=name, **options)
    except cvxpy.SolverError as error:
        raise ConvergenceError(f"{name} failed ({error}). Leave solver out.") from error
    if any(variable.value is None for variable in problem.variables()):
        raise ConvergenceError(f"{name} gave no solution ({problem.status}). Leave solver out.")


@functools.cache
def _installed() -> tuple[str, ...]:
    import cvxpy

    return tuple(cvxpy.installed_solvers())


@functools.cache
def _mosek_obstacle() -> str | None:
    try:
        import mosek
    except ImportError:
        return 'MOSEK is not installed (in your clone, run: pip install ".[mosek]")'
    try:
        with mosek.Env() as environment:
            # The first covers linear programmes alone, and cones need the second too.
            for feature in mosek.feature.pts, mosek.feature.pton:
                environment.checkoutlicense(feature)
    except mosek.Error as error:
        return f"MOSEK has no valid licence for conic problems ({error.errno})"
    return None
