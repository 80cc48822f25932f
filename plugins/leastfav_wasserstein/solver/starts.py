"""Where the solvers begin, and in which coordinates."""

from typing import NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.game import Game, regress
from leastfav_wasserstein.solver.matrices import (
    EPSILON,
    adjoint,
    compressed,
    gram,
    per_matrix,
    ratio,
    side_by_side,
    squares,
)


class WarmStart(NamedTuple):
    """Where to begin. It need not be feasible."""

    gain: lf.Array
    prices: lf.Array
    multiplier: lf.Array | None = None


def whitened(game: Game) -> tuple[Game, lf.Array, lf.Array]:
    """The game on uncorrelated channels, rid of constant ones, and the maps to them and back."""
    blur = game.radius / np.sqrt(game.lengths)
    observed = side_by_side(game.observed_factor, game.sensor * per_matrix(blur))
    units = np.where(game.magnitudes[1] > 0, game.magnitudes[1], 1)[:, None]
    axes, lengths, _ = np.linalg.svd(compressed(observed / units))
    kept = lengths > EPSILON * observed.shape[1]
    axes, lengths = axes[:, kept], lengths[kept]
    whitener = adjoint(axes / units / lengths)
    return attrs.evolve(game, sensor=whitener @ game.sensor), whitener, axes * units * lengths


def bold_start(game: Game) -> WarmStart:
    """A hedged gain, with prices at which each source's covariance spends about its budget."""
    gain = _hedged_gain(game)
    maps = game.error_maps(gain)
    push = adjoint(maps) @ (maps @ game.factor)
    force = squares(push)
    pole = ratio(squares(maps @ push), force)
    return WarmStart(gain, pole + np.sqrt(game.per_budget(force)) + (1 - game.movable))


def safe_start(game: Game) -> WarmStart:
    """`bold_start`, with the prices raised by what alone would leave a positive slack."""
    gain, prices, _ = bold_start(game)
    maps = game.error_maps(gain)
    harm = game.radius * np.sqrt(np.linalg.eigvalsh(gram(maps))[..., -1])
    total = harm.sum(axis=0) + game.rounding(gain)
    return WarmStart(gain, prices + game.per_budget((harm + total / 100) * total))


def _hedged_gain(game: Game) -> lf.Array:
    """The Wiener gain when white noise brings each covariance to the largest trace in its ball."""
    added = game.radius * (game.radius + 2 * np.sqrt(squares(game.factor)))
    blur = per_matrix(np.sqrt(added / game.lengths))
    nominal = game.target @ game.factor, game.observed_factor
    gain = regress([nominal, (game.target * blur, game.sensor * blur)]).step
    return np.where(np.isfinite(gain), gain, 0)
