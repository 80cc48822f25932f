"""An interior-point method for any game: Newton steps while the barrier falls to zero."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver import newton
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move, best_reply
from leastfav_wasserstein.solver.kronecker import NewtonSystem
from leastfav_wasserstein.solver.matrices import clipped_root, ratio, squares

_ALWAYS_DIRECT = 150
_NEVER_DIRECT = 10_500
"""Bounds on the number of unknowns for forming the Newton matrix. The second means 1.8 GB."""
_MOST_WASTED = 20_000
"""How many steps of conjugate gradients may fall short of their accuracy."""
_PATIENCE = 15
"""How many steps may pass without the gap falling by a tenth."""


def moves(
    game: Game, gain: lf.Array, prices: lf.Array, multiplier: lf.Array | None, tol: float
) -> Iterator[Move]:
    """Ever better moves from any start, until rounding stops the progress."""
    defence = _feasible(game, gain, prices)
    multiplier = np.zeros_like(defence.slack) if multiplier is None else multiplier
    duals = newton.Duals(multiplier, np.zeros_like(prices), defence.errors)
    yield (move := _move(game, defence, duals, tol * defence.risk))

    # Leave the boundary in proportion to the gap, so that a good start stays a good one.
    upper, lower = defence.risk, move.lower
    count = math.prod(defence.slack.shape[:2]) + game.movable.sum()
    barrier = (upper - lower) / count
    defence = _feasible(game, gain, defence.prices + game.per_budget((upper - lower) / 10))
    multiplier = multiplier + barrier * np.linalg.inv(defence.slack)
    duals = newton.Duals(multiplier, barrier * game.movable, defence.errors)

    solver = _LinearSolver(direct=gain.size <= _ALWAYS_DIRECT)
    shrink, milestone, waited = 0.3, math.inf, 0
    while waited < _PATIENCE and solver.wasted < _MOST_WASTED:
        mean = float(np.vdot(duals.multiplier, defence.slack) + duals.surplus.sum()) / count
        # A barrier far below the certified gap would pin the gain to the curved boundary.
        held = min(max(mean, barrier), (upper - lower) / (10 * count))
        barrier = max(shrink * mean, held, tol * upper / (10 * count))
        solver.scale = barrier * count
        if not (stepped := newton.step(game, defence, duals, barrier, solver)):
            return
        defence, duals, length = stepped
        yield (move := _move(game, defence, duals, max(barrier * count, tol * upper)))
        upper, lower = min(upper, defence.risk), max(lower, move.lower)
        shrink, gap = max(0.02, (1 - length) ** 2), upper - lower
        milestone, waited = (gap, 0) if gap < 0.9 * milestone else (milestone, waited + 1)
        if waited or (length > 0.4 and gap > 3 * barrier * count):
            solver.accuracy = max(solver.accuracy / 3, 1e-3)  # the certificate lags
        if waited == _PATIENCE // 2 and gap > 1e-9 * upper:  # stalled, and not by rounding
            solver.direct = gain.size < _NEVER_DIRECT


@attrs.define
class _LinearSolver:
    """Conjugate gradients, for as long as they are cheaper than a factorisation."""

    direct: bool
    accuracy: float = 0.1
    scale: float = math.inf
    wasted: int = 0
    """The steps of runs that fell short. Such a run still gives a direction of descent."""

    def __call__(self, system: NewtonSystem, rhs: lf.Array) -> lf.Array:
        if not self.direct:
            limit = min(len(rhs) // 4, 200 + self.wasted // 4, 2_000)
            solution, reached = system.solve_iteratively(rhs, self.accuracy, self.scale, limit)
            self.wasted += 0 if reached else limit
            self.direct = len(rhs) <= min(self.wasted, _NEVER_DIRECT)
            if not self.direct:
                return solution
        return system.solve_directly(rhs)


def _feasible(game: Game, gain: lf.Array, prices: lf.Array) -> Defence:
    """The defence at these prices, or at a multiple of them that is just high enough."""
    if defence := Defence.at(game, gain, prices):
        return defence
    maps = game.error_maps(gain)
    loads = game.pool(maps @ maps.mT * (game.movable / prices)[:, None, None])
    excess = np.maximum(np.linalg.eigvalsh(loads)[:, -1] - 1, 0)
    if defence := Defence.at(game, gain, prices * (1 + 1e-9 + 1.1 * excess)):
        return defence
    raise np.linalg.LinAlgError("no prices are high enough")


def _move(game: Game, defence: Defence, duals: newton.Duals, expected_gap: float) -> Move:
    """The attack that the duals describe, scaled into the balls, with what is left as noise.

    Scaling each source onto its own sphere is usually best. But an attack of low rank must be
    kept in proportion and blurred, or y gives it away; so that is tried if the first falls short.
    """
    response = defence.maps.mT * defence.softness
    drift = response @ duals.errors
    shifts = response @ clipped_root(duals.multiplier)
    used, budget = squares(drift) + squares(shifts), game.radius**2

    def scaled(share: lf.Array) -> Move:
        scale = np.sqrt(share)[:, None, None]
        variance = np.maximum(budget - share * used, 0) / game.support.sum(axis=1)
        attack = Attack(
            factor=game.factor + scale * drift, shifts=scale * shifts, variance=variance
        )
        reply = best_reply(game, defence.maps, attack)
        return Move(defence, attack, reply.risk if reply else 0, duals.multiplier)

    own = ratio(budget, used + duals.surplus / defence.prices)
    move = scaled(own)
    if defence.risk - move.lower > 2 * expected_gap:
        cost = defence.prices @ np.maximum(used, budget) + expected_gap / 4
        blurred = scaled(np.minimum(own, defence.prices @ budget / cost))
        return blurred if blurred.lower > move.lower else move
    return move
