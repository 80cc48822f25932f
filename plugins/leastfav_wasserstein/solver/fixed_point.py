"""Alternating best replies, accelerated. Where no shift of the means pays, a few rounds suffice."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move, best_reply
from leastfav_wasserstein.solver.matrices import squares

_MEMORY = 5
_RATE = 0.3
"""The factor by which the gap must fall in an average round, or Newton's method is cheaper."""
_PATIENCE = 30
"""How far the gap may rise above that schedule."""


def moves(game: Game, gain: lf.Array, prices: lf.Array) -> Iterator[Move]:
    """Better moves, for as long as the gap falls fast and the slack stays positive."""
    history: deque[tuple[lf.Array, lf.Array, lf.Array]] = deque(maxlen=_MEMORY)
    allowed, fixed = math.inf, 1 - game.movable
    while defence := Defence.at(game, gain, prices):
        drift = defence.maps.mT @ defence.errors * defence.softness
        used = squares(drift) + fixed
        scale = game.radius / np.sqrt(used)
        attack = Attack(factor=game.factor + scale[:, None, None] * drift)
        if not (reply := best_reply(game, defence.maps, attack)):
            return
        yield Move(defence, attack, reply.risk)
        if not (gap := defence.risk - reply.risk) < allowed:
            return
        allowed = _RATE * min(allowed, _PATIENCE * gap)

        # The drift's norm goes about as 1/(γ − λ), where λ = load · γ is its Rayleigh quotient.
        load = squares(defence.errors - defence.nominal) / (used * prices)
        price_step = np.log(load + (1 - load) / (scale + fixed))
        # The adversary's response steepens the risk by up to 1 + 4·load/(1 − load).
        worth = prices * game.radius**2
        gain_step = reply.step / (1 + 4 * worth @ (load / (1 - load)) / worth.sum())
        step = _joined(gain_step, price_step)
        force = _joined(reply.correlation, worth * price_step / (1 - load) / 2)
        history.append((_joined(gain, np.log(prices)) + step, step, force))

        # Anderson's method: the mixture of the last rounds whose step has the least energy.
        successors, steps, forces = map(np.array, zip(*history, strict=True))
        energies = steps @ forces.T
        weights = np.linalg.solve(energies + energies.T, np.ones(len(history)))
        mixture = weights / weights.sum() @ successors
        gain, prices = mixture[: gain.size].reshape(gain.shape), np.exp(mixture[gain.size :])


def _joined(matrix: lf.Array, scalars: lf.Array) -> lf.Array:
    return np.concatenate([matrix.ravel(), scalars])
