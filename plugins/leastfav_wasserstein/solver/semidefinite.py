"""The game as a semidefinite program for a cvxpy solver, whose answer is then certified."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.solver.game import Game
from leastfav_wasserstein.solver.matrices import gram, squares
from leastfav_wasserstein.solver.starts import WarmStart, safe_start, whitened

_SCS_FROM = 20
_CLARABEL_LIMIT = 40
_LIMIT = 200
"""Dimensions. Clarabel's time grows as the sixth power, and its memory as the fourth."""


def choose_solver(name: str, dim: int) -> str:
    """cvxpy's name for the solver. For "cvxpy", SCS takes over from Clarabel where it is faster."""
    solver = toolkit.conic_solver(name)
    if solver == "CLARABEL" and dim > _SCS_FROM and name.upper() == "CVXPY":
        solver = "SCS"
    if dim > (limit := _CLARABEL_LIMIT if solver == "CLARABEL" else _LIMIT):
        raise lf.LimitError(
            f"solver={name!r} takes up to {limit} dimensions, but the model has {dim}. "
            "Leave solver out: the default is faster and takes thousands."
        )
    return solver


def propose(game: Game, solver: str, tol: float) -> WarmStart | None:
    """Minimise Σ γρ² + tr Z over loads with ΣP ⪯ I, P ⪰ MM'/γ and Z ⪰ (ML)'(I − P)⁻¹ML.

    Unlike the paper's (62), this has a strictly feasible point when a covariance is singular.
    None if there is nothing to optimise, as with two zero radii.
    """
    import cvxpy as cp

    game, whitener, _ = whitened(game)
    if not (game.radius.any() and len(whitener)):
        return None
    # Every variable is measured against a rough solution, to be of order one.
    rough = safe_start(game)
    unit = rough.prices @ game.radius**2 + squares(game.error_maps(rough.gain) @ game.factor).sum()
    (n, m), is_complex = rough.gain.shape, np.iscomplexobj(rough.gain)

    def hermitian(size: int) -> Any:
        return cp.Variable(
            (size, size), **{"hermitian" if is_complex and size > 1 else "symmetric": True}
        )

    step, prices = (
        cp.Variable((n, m), complex=is_complex),
        cp.Variable(len(game.radius), nonneg=True),
    )
    gain = rough.gain + np.sqrt(unit) * step
    cost, loads, constraints = prices @ (rough.prices * game.radius**2 / unit), [], []
    for j, k in enumerate(game.lengths.astype(int)):
        error_map = game.target[j, :, :k] - gain @ game.sensor[j, :, :k]
        complement = game.identity
        if game.movable[j]:
            load, scaled = hermitian(n), error_map / np.sqrt(rough.prices[j])
            constraints.append(cp.bmat([[load, scaled], [scaled.H, prices[j] * np.eye(k)]]) >> 0)
            loads.append(load)
            complement = complement - load
        if (used := game.factor[j].any(axis=0)).any():
            error = error_map @ (game.factor[j, :k][:, used] / np.sqrt(unit))
            bound = hermitian(used.sum())
            constraints.append(cp.bmat([[bound, error.H], [error, complement]]) >> 0)
            cost += cp.real(cp.trace(bound)) if is_complex else cp.trace(bound)
    slack = cp.sum(loads) << game.identity
    # SCS can crawl for minutes over the last digits, which a few Newton steps then supply.
    options = {"eps": tol / 10, "max_iters": 2_500} if solver == "SCS" else {}
    toolkit.solve_conic(cp.Problem(cp.Minimize(cost), [*constraints, slack]), solver, **options)
    root = toolkit.square_root(unit * np.reshape(slack.dual_value, (1, n, n)))
    return WarmStart(
        gain.value @ whitener,
        rough.prices * np.where(game.movable, np.maximum(prices.value, 1e-12), 1),
        gram(root).astype(rough.gain.dtype),
    )
