"""Alternating best replies, accelerated. Where no shift of the means pays, a few rounds suffice."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move, Moves, best_reply
from leastfav_wasserstein.solver.matrices import (
    adjoint,
    flattened,
    per_matrix,
    shaped_like,
    solve_each,
    squares,
)
from leastfav_wasserstein.solver.stacks import pick

_MEMORY = 5
_RATE = 0.3
"""The factor by which the gap must fall in an average round, or Newton's method is cheaper."""
_PATIENCE = 30
"""How far the gap may rise above that schedule."""


def moves(game: Game, gain: lf.Array, prices: lf.Array) -> Moves:
    """Better moves, for as long as the gap falls fast and the slack stays positive."""
    history: list[tuple[lf.Array, ...]] = []
    allowed: Any = np.inf
    while defence := Defence.at(game, gain, prices):
        drift = adjoint(defence.maps) @ defence.errors * defence.inverse_prices
        used = squares(drift) + (1 - game.movable)
        scale = game.radius / np.sqrt(used)
        attack = Attack(factor=game.factor + per_matrix(scale) * drift)
        reply = best_reply(game, defence.maps, attack)
        gap = defence.risk - reply.risk
        rest = yield Move(defence, attack, reply.risk, None, (gap < allowed) & (reply.risk > 0))
        allowed = _RATE * np.minimum(allowed, _PATIENCE * gap)
        state = game, defence, reply, used, scale, allowed, history
        game, defence, reply, used, scale, allowed, history = pick(state, rest)
        gain, prices = defence.gain, defence.prices

        # The drift's norm goes about as 1/(γ − λ), where λ = load · γ is its Rayleigh quotient.
        load = squares(defence.errors - defence.nominal) / (used * prices)
        price_step = np.log(load + (1 - load) / (scale + (1 - game.movable)))
        # The adversary's response steepens the risk by up to 1 + 4·load/(1 − load).
        worth = prices * game.budget
        steepening = 1 + 4 * (worth * load / (1 - load)).sum(axis=0) / worth.sum(axis=0)
        step = _row(reply.step / per_matrix(steepening), price_step)
        force = _row(reply.correlation, worth * price_step / (1 - load) / 2)
        history = [*history, (_row(gain, np.log(prices)) + step, step, force)][-_MEMORY:]

        # Anderson's method: the mixture of the last rounds whose step has the least energy.
        successors, steps, forces = (
            np.concatenate(rows, -2) for rows in zip(*history, strict=True)
        )
        energies = steps @ forces.mT
        weights = solve_each(energies + energies.mT, np.ones((len(history), 1))).mT
        mixture = (weights / weights.sum(axis=-1, keepdims=True) @ successors)[..., 0, :]
        gain = shaped_like(gain, mixture[..., : -len(prices)])
        prices = np.exp(mixture[..., -len(prices) :].T)


def _row(matrix: lf.Array, scalars: lf.Array) -> lf.Array:
    return np.concatenate([flattened(matrix), scalars.T], axis=-1)[..., None, :]
