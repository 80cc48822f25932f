"""Solve a game to a certified gap: cheap rounds first, then the interior-point method."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver import fixed_point, interior_point
from leastfav_wasserstein.solver.certificate import bracket
from leastfav_wasserstein.solver.game import Attack, Defence, Game, Move, Moves
from leastfav_wasserstein.solver.matrices import plain, threads_for
from leastfav_wasserstein.solver.stacks import as_stack, joined, pick
from leastfav_wasserstein.solver.starts import WarmStart, bold_start, safe_start, whitened

TOL = 1e-6
MAX_ITERATIONS = 200
_CELLS = 500_000
"""How many numbers the largest array may hold while part of a stack is solved."""


@attrs.frozen(eq=False, kw_only=True)
class Bracket:
    """Certified bounds on a game's value. A stack's are arrays."""

    upper: Any
    lower: Any
    floor: Any
    """The gap below which the allowance for rounding makes up most of it."""
    iterations: Any

    def meets(self, tol: float) -> Any:
        """Whether the relative gap is within ``tol``, or as small as rounding lets it be."""
        return np.isfinite(self.upper) & (
            self.upper - self.lower <= np.maximum(tol * self.upper, self.floor)
        )

    def require(self, tol: float, result: Any, settings: str = "tol or max_iterations") -> None:
        """Raise an error that carries ``result``, unless the gap meets ``tol``."""
        if (met := self.meets(tol)).all():
            return
        missed, where = self, ""
        if met.ndim:
            missed, where = pick(self, met.argmin()), f" of problem {met.argmin()}"
        raise lf.ConvergenceError(
            f"After {missed.iterations} iterations the risk{where} lies in [{missed.lower:.9g}, "
            f"{missed.upper:.9g}], a relative gap of {1 - missed.lower / missed.upper:.2g}, which "
            f"misses tol={tol:g}. Raise {settings}, or use this error's .result.",
            result,
        )


@attrs.frozen(eq=False, kw_only=True)
class Certificate(Bracket, lf.Record):
    """A bracket with its proof: ``gain`` and ``prices`` for one end, ``attack`` for the other."""

    stored_as = "leastfav_wasserstein.Certificate"

    gain: lf.Array
    prices: lf.Array
    attack: Attack
    multiplier: lf.Array | None


def solve(
    game: Game,
    *,
    tol: float = TOL,
    start: WarmStart | Certificate | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Certificate:
    """The best bracket found on the way to a relative gap of ``tol``: see `Certificate.require`.

    ``start`` may come from any game of the same shape. The nearer that is, the fewer the steps.
    A stack takes none.
    """
    if game.radius.ndim > 1:
        return _solve_stack(game, tol, max_iterations)
    certificate, defender, attacker, steps, allowed = None, None, None, 0, np.inf
    with np.errstate(all="ignore"), threads_for(game.factor.shape[1]):
        for steps, move in enumerate(_moves(game, start, tol)):
            if defender is None or move.defence.risk <= defender.risk:
                defender = move.defence
            if attacker is None or move.lower >= attacker.lower:
                attacker = move
            # The allowance for rounding changes little, so a wide gap is not worth certifying.
            gap, root = defender.risk - attacker.lower, defender.risk**0.5
            if (
                gap <= max(tol * defender.risk, 100 * allowed * (root + allowed))
                or steps == max_iterations
            ):
                allowed = game.rounding(defender.gain)
                upper, lower, floor = bracket(defender.risk, attacker.lower, allowed)
                if upper - lower <= max(tol * upper, floor) or steps == max_iterations:
                    break
        if defender and attacker:
            certificate = _certify(game, defender, attacker, steps)
    if certificate is None or not np.isfinite(certificate.upper):
        raise lf.ConvergenceError(
            "No bound could be computed in double precision. Choose units that bring the "
            "covariances, the radii and the model's matrix nearer to 1."
        )
    return certificate


def _solve_stack(game: Game, tol: float, max_iterations: int) -> Certificate:
    """Each method on many games at once, and then `solve` on any that are left."""
    unknowns = len(game.identity) * game.sensor.shape[-2] * (1 + np.iscomplexobj(game.sensor))
    methods: list[tuple[Any, int]] = [(_alternate, game.factor[:, 0].size)]
    if unknowns <= interior_point.ALWAYS_DIRECT:
        methods.append((_follow_unwhitened, (unknowns + len(game.radius)) ** 2))
    steps, solved = np.zeros(game.radius.shape[1], int), []
    unsolved = np.ones(len(steps), bool)
    for method, cells in methods:
        pending = np.flatnonzero(unsolved)
        for places in np.array_split(pending, 1 + len(pending) * cells // _CELLS):
            for done, found in _together(method, game, places, steps, tol, max_iterations):
                solved.append((done, found))
                unsolved[done] = False
    for place in np.flatnonzero(unsolved):
        found = solve(pick(game, place), tol=tol, max_iterations=max_iterations)
        solved.append((np.array([place]), as_stack(found)))
    places, whole = joined([(places, _in_full(found)) for places, found in solved])
    return pick(whole, places.argsort())


def _together(
    method: Any, game: Game, places: Any, steps: Any, tol: float, max_iterations: int
) -> Iterator[tuple[Any, Certificate]]:
    """After each step, which of the games at ``places`` meet ``tol``. ``steps`` counts for all."""
    game, rest = pick(game, places), None
    moves = method(game, None, tol)
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError, StopIteration):
        while len(places):
            move = moves.send(rest)
            found = _certify(game, move.defence, move, steps[places])
            met = found.meets(tol)
            yield pick((places, found), np.flatnonzero(met))
            steps[places] += 1
            going = ~met & move.promising & (steps[places] <= max_iterations)
            rest = None if going.all() else np.flatnonzero(going)
            game, places = pick((game, places), rest)


def _in_full(found: Certificate) -> Certificate:
    """With the same fields, whichever method found it."""
    attack = found.attack
    if attack.shifts is None:
        shifts = np.zeros_like(
            attack.factor, shape=(*attack.factor.shape[:-1], found.gain.shape[-2])
        )
        attack = attrs.evolve(attack, shifts=shifts, variance=np.zeros_like(found.prices))
    return attrs.evolve(found, attack=attack, multiplier=None)


def _certify(game: Game, defence: Defence, attacker: Move, iterations: Any) -> Certificate:
    bounds = bracket(defence.risk, attacker.lower, game.rounding(defence.gain))
    upper, lower, floor = map(plain, bounds)
    return Certificate(
        gain=defence.gain,
        prices=defence.prices,
        upper=upper,
        attack=attacker.attack,
        multiplier=attacker.multiplier,
        lower=lower,
        floor=floor,
        iterations=iterations,
    )


def _moves(game: Game, start: WarmStart | Certificate | None, tol: float) -> Iterator[Move]:
    """Each method in turn, from the cheapest to the surest."""
    methods: list[Iterator[Move]] = []
    if game.radius.any():
        if start is None or start.multiplier is None:
            methods.append(_alternate(game, start, tol))
        if start is not None:
            methods.append(_follow_path(game, start, tol))
    for method in [*methods, _follow_path(game, None, tol)]:
        with contextlib.suppress(np.linalg.LinAlgError):
            for move in method:
                yield move
                if not move.promising:
                    break


def _alternate(game: Game, start: WarmStart | Certificate | None, tol: float) -> Moves:
    start = start or bold_start(game)
    yield from fixed_point.moves(game, start.gain, start.prices)


def _follow_unwhitened(game: Game, start: None, tol: float) -> Moves:
    yield from interior_point.moves(game, *safe_start(game), tol)


def _follow_path(game: Game, start: WarmStart | Certificate | None, tol: float) -> Iterator[Move]:
    white, whitener, colourer = whitened(game)
    if start is None:
        start = safe_start(white)
    else:
        start = WarmStart(start.gain @ colourer, start.prices, start.multiplier)
    for move in interior_point.moves(white, *start, tol):
        yield move._replace(defence=attrs.evolve(move.defence, gain=move.defence.gain @ whitener))
