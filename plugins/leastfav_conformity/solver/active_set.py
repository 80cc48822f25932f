"""A primal active-set method for programmes with many columns and few atoms.

Each step solves one small linear system and reads the columns once. Every tolerance is relative
to the terms of the sum that it judges, because entries differ by hundreds of orders of magnitude.
Nothing here is trusted: callers certify what it returns.
"""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from leastfav import Array

_NOISE = 1e-14
_SMALLEST_PIVOT = 1e-11
_NEGLIGIBLE = 1e-22


@attrs.frozen(eq=False)
class Program:
    """Maximise linear·x − ‖Σ_j x_j mass_j points_j‖² over x ≥ 0, mass·x = 1, rows x ≤ bounds."""

    linear: Array
    mass: Array
    rows: Array
    bounds: Array
    points: Array | None = None

    def value(self, x: Array) -> float:
        mean = 0.0 if self.points is None else (x * self.mass) @ self.points
        return float(self.linear @ x - np.square(mean).sum())


class Optimum(NamedTuple):
    x: Array
    multipliers: Array
    """One for each row, never negative."""


Backend = Callable[[Program, Array, int], Optimum]


def maximize(program: Program, start: Array, max_steps: int) -> Optimum:
    """The optimum, or the last iterate, from a feasible ``start`` with few nonzero entries."""
    # Entries this small only make pivots that drown in rounding.
    program = attrs.evolve(program, rows=program.rows * (np.abs(program.rows) > _NEGLIGIBLE))
    iterate, best, stalled = _Iterate(program, start), -np.inf, 0
    with np.errstate(all="ignore"):
        for _ in range(max_steps):
            try:
                moved = iterate.advance(shuffle=stalled > 10)
            except np.linalg.LinAlgError:
                # Rounding has made the face singular. Rebuild it around the same point.
                iterate, moved = _Iterate(program, iterate.x.clip(min=0), iterate.rng), True
            best, stalled = (iterate.value, 0) if iterate.value > best else (best, stalled + 1)
            if not moved or stalled > 50 + 5 * (len(iterate.free) + len(iterate.held)):
                break
    return Optimum(iterate.x.clip(min=0), iterate.multipliers.clip(min=0))


class _Iterate:
    """The iterate, with the ``free`` columns that may move and the ``active`` rows that are tight.

    The objective is strictly concave on the face that they define. Nonzero columns of the start
    are ``held`` at their values, and freed one at a time so that this stays true.
    """

    def __init__(
        self, program: Program, start: Array, rng: "np.random.Generator | None" = None
    ) -> None:
        self.program = program
        self.points = np.empty((len(start), 0)) if program.points is None else program.points
        self.x = start.copy()
        self.held: list[int] = start.nonzero()[0].tolist()
        self.free = [self.held.pop(int((program.mass[self.held] * start[self.held]).argmax()))]
        self.active: list[int] = []
        self.multipliers = np.zeros(len(program.rows))
        self.value = -np.inf
        self.rng = rng

    def advance(self, *, shuffle: bool) -> bool:
        """Go to the optimum of the current face, then leave the face. False at the optimum."""
        program, free, active = self.program, self.free, self.active
        count = len(free)
        atoms = np.array(free + self.held)
        x, mass, rows = self.x[atoms], program.mass[atoms], program.rows[:, atoms]
        weighted = self.points[atoms] * mass[:, None]
        slack = program.bounds - rows @ x
        mean = x @ weighted
        self.value = program.linear[atoms] @ x - mean @ mean

        # Newton's step also undoes the rounding of earlier steps.
        system = _kkt_matrix(weighted[:count], mass[:count], rows[active, :count])
        gradient = program.linear[atoms[:count]] - 2 * (weighted[:count] @ mean)
        solved = _solve(system, np.concatenate([gradient, [1 - mass @ x], slack[active]]))
        newton, price, multipliers = solved[:count], solved[count], solved[count + 1 :]
        if count > len(active) + 1 and np.abs(newton).max() > _NOISE:
            if self._move(atoms[:count], newton, rows[:, :count], slack, 1.0):
                return True
        else:
            self.x[atoms[:count]] += newton
        slack = slack - rows[:, :count] @ newton
        mean = mean + newton @ weighted[:count]
        self.multipliers[:] = 0
        self.multipliers[active] = multipliers

        size = abs(price) + abs(self.value) + np.abs(multipliers) @ np.abs(rows[active]) @ x
        pulls = multipliers * np.abs(rows[active]).max(axis=1)
        if not self.held and active and pulls.min() < -_NOISE * size:
            released = int(pulls.argmin())
            right = np.zeros(len(system))
            right[count + 1 + released] = -1
            direction, slope = _solve(system, right)[:count], -multipliers[released]
            del active[released]
        elif (entering := self._entering(mean, price, shuffle)) is None:
            # Free of the multipliers' rounding, this meets even the rows whose terms are tiny.
            x = self.x[atoms]
            residuals = np.append(1 - mass @ x, (program.bounds - rows @ x)[active])
            self.x[atoms] += _solve(system, np.append(np.zeros(count), residuals))[:count]
            return False
        else:
            column, slope = entering
            point = program.mass[column] * self.points[column]
            right = np.concatenate(
                [
                    2 * (weighted[:count] @ point),
                    [program.mass[column]],
                    program.rows[active, column],
                ]
            )
            direction = np.append(_solve(system, -right)[:count], 1.0)
            if slope <= 0:
                direction, slope = -direction, -slope
            free.append(column)

        moving = np.array(free)
        shift = (direction * program.mass[moving]) @ self.points[moving]
        curvature = 2 * float(shift @ shift)
        longest = float(slope) / curvature if curvature > 0 and slope > 0 else np.inf
        return self._move(moving, direction, program.rows[:, moving], slack, longest) or (
            longest < np.inf
        )

    def _entering(self, mean: Array, price: float, shuffle: bool) -> tuple[int, float] | None:
        """A held column, or else one whose reduced cost is positive, with that cost."""
        program = self.program
        columns = slice(self.held[-1], self.held[-1] + 1) if self.held else slice(None)
        charge = self.points[columns] @ (2 * mean) + price if len(mean) else price
        reduced = program.linear[columns] - program.mass[columns] * charge
        if self.active:
            reduced -= self.multipliers @ program.rows[:, columns]
        if self.held:
            return self.held.pop(), reduced[0]
        reduced[self.free] = 0
        if shuffle:  # random choices break the cycles of degenerate vertices
            self.rng = self.rng or np.random.default_rng(0)
            reduced_by_chance = reduced * self.rng.random(len(reduced))
        column = int((reduced_by_chance if shuffle else reduced).argmax())
        size = (
            abs(program.linear[column])
            + program.mass[column] * (abs(price) + 2 * np.abs(self.points[column]) @ np.abs(mean))
            + np.abs(self.multipliers) @ np.abs(program.rows[:, column])
        )
        return (column, reduced[column]) if reduced[column] > _NOISE * size else None

    def _move(
        self, columns: np.ndarray, direction: Array, rows: Array, slack: Array, longest: float
    ) -> bool:
        """Step until a column reaches zero or a row becomes tight. True if one did."""
        rates = rows @ direction
        rates[rates <= _SMALLEST_PIVOT * (np.abs(rows) @ np.abs(direction))] = 0
        rates[self.active] = 0
        if longest < np.inf:  # a row that ends within rounding of its bound does not block
            rates[rates * longest - slack <= _NOISE * (np.abs(rows) @ self.x[columns])] = 0
        rates = np.concatenate([-direction, rates])
        distances = np.concatenate([self.x[columns], slack])
        limiting = (rates > 0).nonzero()[0]
        # The floor prefers the largest pivot among those that are tight already.
        steps = np.maximum(distances[limiting], 1e-100) / rates[limiting]
        if not len(steps) or steps.min() >= longest:
            self.x[columns] += direction * (longest if longest < np.inf else 0)
            return False
        self.x[columns] += direction * steps.min()
        first = int(limiting[steps.argmin()])
        if first < len(columns):
            self.x[self.free.pop(first)] = 0
        else:
            self.active.append(first - len(columns))
        return True


def _solve(system: Array, right: Array) -> Array:
    solution = np.linalg.solve(system, right)
    if not np.abs(solution).max() < 1e100:
        raise np.linalg.LinAlgError
    return np.asarray(solution, dtype=np.float64)


def _kkt_matrix(weighted: Array, mass: Array, rows: Array) -> Array:
    count = len(mass)
    system = np.zeros((count + 1 + len(rows),) * 2)
    system[:count, :count] = 2 * (weighted @ weighted.T)
    system[count, :count] = mass
    system[count + 1 :, :count] = rows
    system[:count, count:] = system[count:, :count].T
    return system
