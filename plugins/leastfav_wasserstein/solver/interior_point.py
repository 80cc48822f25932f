"""An interior-point method for any game: Newton steps while the barrier falls to zero."""

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.solver import newton
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move, Moves, best_reply
from leastfav_wasserstein.solver.kronecker import NewtonSystem
from leastfav_wasserstein.solver.matrices import (
    adjoint,
    flattened,
    gram,
    inner,
    per_matrix,
    ratio,
    squares,
)
from leastfav_wasserstein.solver.stacks import choose, pick

ALWAYS_DIRECT = 150
_NEVER_DIRECT = 10_500
"""Bounds on the number of unknowns for forming the Newton matrix. The second means 1.8 GB."""
_MOST_WASTED = 200_000
"""How many steps of conjugate gradients may fall short of their accuracy."""
_PATIENCE = 15
"""How many steps may pass without the gap falling by a tenth."""


def moves(
    game: Game, gain: lf.Array, prices: lf.Array, multiplier: lf.Array | None, tol: float
) -> Moves:
    """Ever better moves from any start, until rounding stops the progress."""
    defence = _feasible(game, gain, prices)
    multiplier = np.zeros_like(defence.slack) if multiplier is None else multiplier
    duals = newton.Duals(multiplier, np.zeros_like(prices), defence.errors)
    move = _move(game, defence, duals, tol * defence.risk)
    game, move = pick((game, move), (yield move))

    # Leave the boundary in proportion to the gap, so that a good start stays a good one.
    upper, lower, start = move.defence.risk, move.lower, move.defence
    proved = lower
    count = len(start.slack) * len(game.identity) + game.movable.sum(axis=0)
    barrier = (upper - lower) / count
    defence = _feasible(game, start.gain, start.prices + game.per_budget((upper - lower) / 10))
    multiplier = move.multiplier + per_matrix(barrier) * np.linalg.inv(defence.slack)
    duals = newton.Duals(multiplier, barrier * game.movable, defence.errors)

    unknowns = flattened(gain).shape[-1]
    solver = _LinearSolver(direct=unknowns <= ALWAYS_DIRECT)
    shrink, milestone, waited = (np.full_like(upper, value) for value in (0.3, np.inf, 0))
    while solver.wasted < _MOST_WASTED:
        mean = inner(duals.multiplier, defence.slack).sum(axis=0) + duals.surplus.sum(axis=0)
        # A barrier far below the certified gap would pin the gain to the curved boundary.
        held = np.minimum(np.maximum(mean, barrier * count), (upper - lower) / 10)
        total = np.maximum(np.maximum(shrink * mean, held), tol * upper / 10)
        barrier, solver.scale = total / count, total
        if not (stepped := newton.step(game, defence, duals, barrier, solver)):
            return
        defence, duals, length = stepped
        upper = np.minimum(upper, defence.risk)
        if solver.direct and not length.ndim and length > 0.6 and total > 100 * tol * upper:
            # A long, exact step ends near the central path, where the gap needs no attack.
            move = move._replace(defence=defence)
            lower = max(proved, defence.risk - total - (1 - length) * mean)
        else:
            move = _move(game, defence, duals, np.maximum(total, tol * upper))
            proved = lower = np.maximum(proved, move.lower)
        shrink, gap = np.maximum(0.02, (1 - length) ** 2), upper - lower
        fell = gap < 0.9 * milestone
        milestone, waited = np.where(fell, gap, milestone), (waited + 1) * ~fell
        if not solver.direct and (waited or (length > 0.4 and gap > 3 * total)):
            solver.accuracy = max(solver.accuracy / 3, 1e-3)  # the certificate lags
            if waited == _PATIENCE // 2 and gap > 1e-9 * upper:  # stalled, and not by rounding
                solver.direct = unknowns < _NEVER_DIRECT
        rest = yield move._replace(promising=(waited < _PATIENCE) & (length > 0))
        game, defence, duals, upper, proved = pick((game, defence, duals, upper, proved), rest)
        lower = pick(lower, rest)
        count, barrier, shrink, milestone, waited = pick(
            (count, barrier, shrink, milestone, waited), rest
        )


@attrs.define
class _LinearSolver:
    """Conjugate gradients, for as long as they are cheaper than a factorisation."""

    direct: bool
    accuracy: float = 0.1
    scale: Any = math.inf
    wasted: int = 0
    """The steps of runs that fell short. Such a run still gives a direction of descent."""

    def __call__(self, system: NewtonSystem, rhs: lf.Array) -> lf.Array:
        if not self.direct:
            limit = min(len(rhs) // 4, 200 + self.wasted // 4, 2_000)
            if (
                len(rhs) > _NEVER_DIRECT
            ):  # nothing else can finish, so each failure earns more steps
                limit = min(200 + self.wasted // 2, _MOST_WASTED // 20)
            solution, reached = system.solve_iteratively(rhs, self.accuracy, self.scale, limit)
            self.wasted += 0 if reached else limit
            self.direct = len(rhs) <= min(self.wasted, _NEVER_DIRECT)
            if not self.direct:
                return solution
        return system.solve_directly(rhs)


def _feasible(game: Game, gain: lf.Array, prices: lf.Array) -> Defence:
    """The defence at these prices, or at a multiple of them that is just high enough."""
    defence = Defence.at(game, gain, prices)
    if defence and np.isfinite(defence.risk).all():
        return defence
    loads = game.combine(gram(game.error_maps(gain)) * per_matrix(game.movable / prices))
    excess = np.maximum(np.linalg.eigvalsh(loads)[..., -1] - 1, 0)
    if defence := Defence.at(game, gain, prices * (1 + 1e-9 + 1.1 * excess)):
        return defence
    raise np.linalg.LinAlgError("no prices are high enough")


def _move(game: Game, defence: Defence, duals: newton.Duals, expected_gap: Any) -> Move:
    """The attack that the duals describe, scaled into the balls, with what is left as noise.

    Scaling each source onto its own sphere is usually best. But an attack of low rank must be
    kept in proportion and blurred, or y gives it away; so that is tried if the first falls short.
    """
    response = adjoint(defence.maps) * defence.inverse_prices
    drift = response @ duals.errors
    shifts = response @ (toolkit.square_root(dual) if (dual := duals.multiplier).any() else dual)
    used, budget = squares(drift) + squares(shifts), game.budget

    def scaled(share: lf.Array) -> tuple[Attack, Any]:
        scale = per_matrix(np.sqrt(share))
        variance = np.maximum(budget - share * used, 0) / game.lengths
        attack = Attack(
            factor=game.factor + scale * drift, shifts=scale * shifts, variance=variance
        )
        return attack, best_reply(game, defence.maps, attack).risk

    own = ratio(budget, used + duals.surplus / defence.prices)
    found = scaled(own)
    if (defence.risk - found[1] > 2 * expected_gap).any():
        cost = (defence.prices * np.maximum(used, budget)).sum(axis=0) + expected_gap / 4
        blurred = scaled(np.minimum(own, (defence.prices * budget).sum(axis=0) / cost))
        found = choose(blurred[1] > found[1], blurred, found)
    return Move(defence, *found, duals.multiplier, np.isfinite(defence.risk))
