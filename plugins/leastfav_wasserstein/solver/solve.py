"""Solve a game to a certified gap: cheap rounds first, then the interior-point method."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver import fixed_point, interior_point
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move
from leastfav_wasserstein.solver.starts import Start, bold_start, safe_start, whitened
from leastfav_wasserstein.solver.threads import threads_for

TOL = 1e-6
MAX_ITERATIONS = 200


@attrs.frozen(eq=False, kw_only=True)
class Certificate(lf.Record):
    """A bracket on a game's value, with the moves that prove it."""

    stored_as = "leastfav_wasserstein.Certificate"

    gain: lf.Array
    prices: lf.Array
    upper: float
    """No member of the balls makes the risk of ``gain`` larger."""
    attack: Attack
    multiplier: lf.Array | None
    lower: float
    """No gain has a smaller risk against ``attack``."""
    floor: float
    """The gap below which the allowance for rounding makes up most of it."""
    iterations: int

    def meets(self, tol: float) -> bool:
        """Whether the relative gap is within ``tol``, or as small as rounding lets it be."""
        return self.upper - self.lower <= max(tol * self.upper, self.floor)

    def require(self, tol: float, result: Any) -> None:
        """Raise an error that carries ``result``, unless the gap meets ``tol``."""
        if not self.meets(tol):
            raise lf.ConvergenceError(
                f"After {self.iterations} iterations the risk lies in [{self.lower:.9g}, "
                f"{self.upper:.9g}], a relative gap of {1 - self.lower / self.upper:.2g}, which "
                f"misses tol={tol:g}. Raise tol or max_iterations, or use this error's .result.",
                result,
            )


def solve(
    game: Game,
    *,
    tol: float = TOL,
    start: Start | Certificate | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Certificate:
    """The best bracket found on the way to a relative gap of ``tol``: see `Certificate.require`.

    ``start`` may come from any game of the same shape. The nearer that is, the fewer the steps.
    """
    certificate, defender, attacker = None, None, None
    with np.errstate(all="ignore"), threads_for(game.factor.shape[1]):
        for iterations, move in enumerate(_moves(game, start, tol)):
            if defender is None or move.defence.risk <= defender.defence.risk:
                defender = move
            if attacker is None or move.lower >= attacker.lower:
                attacker = move
            certificate = _certify(game, defender.defence, attacker, iterations)
            if certificate.meets(tol) or iterations == max_iterations:
                break
    if certificate is None or not math.isfinite(certificate.upper):
        raise lf.ConvergenceError(
            "No bound could be computed in double precision. Choose units that bring the "
            "covariances, the radii and the model's matrix nearer to 1."
        )
    return certificate


def _certify(game: Game, defence: Defence, attacker: Move, iterations: int) -> Certificate:
    allowance, root = game.rounding(defence.gain), math.sqrt(defence.risk)
    return Certificate(
        gain=defence.gain,
        prices=defence.prices,
        upper=(root + allowance) ** 2,
        attack=attacker.attack,
        multiplier=attacker.multiplier,
        lower=max(min(math.sqrt(max(attacker.lower, 0)), root) - allowance, 0) ** 2,
        floor=8 * allowance * (root + allowance),
        iterations=iterations,
    )


def _moves(game: Game, start: Start | Certificate | None, tol: float) -> Iterator[Move]:
    """Each method in turn, from the cheapest to the surest."""
    methods = []
    if game.radius.any():
        if start is None or start.multiplier is None:
            methods.append(_alternate(game, start))
        if start is not None:
            methods.append(_follow_path(game, start, tol))
    for method in [*methods, _follow_path(game, None, tol)]:
        with contextlib.suppress(np.linalg.LinAlgError):
            yield from method


def _alternate(game: Game, start: Start | Certificate | None) -> Iterator[Move]:
    start = start or bold_start(game)
    yield from fixed_point.moves(game, start.gain, start.prices)


def _follow_path(game: Game, start: Start | Certificate | None, tol: float) -> Iterator[Move]:
    white, whitener, colourer = whitened(game)
    if start is None:
        start = safe_start(white)
    else:
        start = Start(start.gain @ colourer, start.prices, start.multiplier)
    for move in interior_point.moves(white, *start, tol):
        yield move._replace(defence=attrs.evolve(move.defence, gain=move.defence.gain @ whitener))
