"""The moves of game.py, for sources whose balls may be stretched or flat.

A source is Lz + Dδ, with z white and E‖δ‖² ≤ 1. A Wasserstein ball of radius ρ has D = ρI.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.extending import overload, register_jitable

import leastfav as lf
from leastfav_wasserstein.solver import certificate, matrices
from leastfav_wasserstein.solver.compiled.compiling import OPTIONS, helper
from leastfav_wasserstein.solver.compiled.small import (
    add,
    add_product,
    columns,
    divide,
    inner,
    product,
    row_length,
    scale,
    times,
    zeros,
)


def _stands_for(*originals: Callable[..., Any]) -> Callable[[Any], None]:
    """Have compiled code call the decorated function in place of the ``originals``."""

    def register(twin: Any) -> None:
        for original in originals:
            overload(original, OPTIONS, strict=False)(lambda *_: twin)

    return register


@_stands_for(matrices.inner)
def _inner(left: lf.Array, right: lf.Array) -> float:
    return inner(left, right)


@_stands_for(matrices.complement)
def _complement(matrix: lf.Array) -> lf.Array:
    rest = times(-1.0, matrix)
    for i in range(len(rest)):
        rest[i, i] += 1
    return rest


@_stands_for(matrices.scaled_diagonal)
def _scaled_diagonal(matrix: lf.Array, factor: float) -> lf.Array:
    scaled = times(1.0, matrix)
    for i in range(len(scaled)):
        scaled[i, i] *= factor
    return scaled


@_stands_for(matrices.solve_definite, matrices.solve_each)
def _solve_definite(matrix: lf.Array, sides: lf.Array) -> lf.Array:
    """The formulas pass a ``matrix`` that they have just made, so it may be destroyed."""
    solution = times(1.0, sides)
    return solution if divide(matrix, solution) else scale(solution, math.nan)


for _formula in "worst_errors", "least_risk", "allowance", "bracket":
    register_jitable(**OPTIONS)(getattr(certificate, _formula))


class Source(NamedTuple):
    """Each array has a row for each of the n targets, and then for each of the m channels."""

    factor: lf.Array
    """BL over CL."""
    reach: lf.Array
    """BD over CD."""
    nominal: lf.Array
    """ML over CL, for the gain of the last `respond`."""
    pushed: lf.Array
    """MD over CD."""
    moved: lf.Array
    """What the drift of δ with z adds to ``nominal``."""


@helper
def source_of(target: lf.Array, sensor: lf.Array, width: int) -> Source:
    """From B[L, D] and C[L, D], where L has this ``width``. Zero columns of D are dropped."""
    n, m, count = len(target), len(sensor), 0
    joint = zeros(n + m, target.shape[1])
    for j in range(target.shape[1]):
        used = j < width
        for i in range(n + m):
            joint[i, count] = target[i, j] if i < n else sensor[i - n, j]
            used |= joint[i, count] != 0
        count += used
    factor, reach = columns(joint, n - n, width), columns(joint, width, count - width)
    return Source(factor, reach, times(1.0, factor), times(1.0, reach), zeros(n + m, width))


@helper
def _subtract_gain(mapped: lf.Array, given: lf.Array, gain: lf.Array) -> None:
    n, m = gain.shape
    for i in range(n):
        for j in range(given.shape[1]):
            mapped[i, j] = given[i, j]
        for a in range(m):
            entry = gain[i, a]
            for j in range(given.shape[1]):
                mapped[i, j] -= entry * given[n + a, j]


@helper
def _cross(left: lf.Array, right: lf.Array, n: int) -> lf.Array:
    """left'·right, over the first n rows."""
    total = zeros(left.shape[1], right.shape[1])
    for i in range(n):
        for a in range(left.shape[1]):
            entry = left[i, a]
            for j in range(right.shape[1]):
                total[a, j] += entry * right[i, j]
    return total


@helper
def respond(source: Source, gain: lf.Array, terms: lf.Array) -> float:
    """Set the source's arrays, and return its share of the upper bound, or NaN at too low a price.

    ``terms`` holds the price γ, its excess, and the budget that the drift spends. A price of 0 is
    set from the excess, as ‖(MD)'ML‖ + excess·‖(MD)'MD‖, which follows a change of the game well.
    """
    factor, reach, nominal, pushed, moved = source
    _subtract_gain(nominal, factor, gain)
    _subtract_gain(pushed, reach, gain)
    load, pull = _cross(pushed, pushed, len(gain)), _cross(pushed, nominal, len(gain))
    force, stiffness = math.sqrt(inner(pull, pull)), math.sqrt(inner(load, load))
    price = terms[0, 0] or force + terms[0, 1] * stiffness + 1e-300
    # The certificate, written for δ in place of the error: δ often has fewer coordinates.
    drift, harm = certificate.worst_errors(scale(load, 1 / price), scale(pull, 1 / price))
    terms[0, 0], terms[0, 2] = price, inner(drift, drift)
    terms[0, 1] = (price - force) / stiffness if stiffness > 1e-9 * price else 1.0
    risk = price * (harm + 1) if price > 0 else math.nan
    for i in range(len(moved)):
        for j in range(moved.shape[1]):
            moved[i, j], risk = 0, risk + (nominal[i, j] ** 2 if i < len(gain) else 0)
    add_product(moved, 1.0, pushed, drift)
    return risk


@helper
def attack(sources: tuple[Source, Source], terms: lf.Array, root: lf.Array) -> lf.Array:
    """A factor of the error over the observation, under a member of the balls.

    Each source drifts, and shifts its mean as ``root``, a factor of Λ, says, to its ball's edge.
    """
    (rows, width), first = sources[0].moved.shape, root.shape[1]
    joint = zeros(rows, first + width + sources[1].moved.shape[1])
    for s in range(2):
        _, _, nominal, pushed, moved = sources[s]
        stretch = 1 / math.sqrt(terms[s, 0, 2] + 1e-300)
        if root.size:
            shifts = scale(_cross(pushed, root, len(root)), 1 / terms[s, 0, 0])
            stretch = 1 / math.sqrt(terms[s, 0, 2] + inner(shifts, shifts) + 1e-300)
            add(joint, stretch, product(pushed, shifts))
        for i in range(rows):
            for j in range(moved.shape[1]):
                joint[i, first + j] = nominal[i, j] + stretch * moved[i, j]
        first += moved.shape[1]
    return joint


@helper
def best_reply(joint: lf.Array, n: int) -> tuple[float, lf.Array]:
    """The least risk of any gain against an attack, or NaN, and the transposed step to it."""
    m, total = len(joint) - n, 0.0
    cross, covariance = zeros(m, n), zeros(m, m)
    for i in range(n):
        total += row_length(joint, i) ** 2
    for a in range(m):
        for i in range(n + m):
            entry = 0.0
            for j in range(joint.shape[1]):
                entry += joint[n + a, j] * joint[i, j]
            if i < n:
                cross[a, i] = entry
            else:
                covariance[a, i - n] = entry
    return certificate.least_risk(total, cross, covariance, joint.shape[1])


@helper
def rounding(gain: lf.Array, sources: tuple[Source, Source]) -> float:
    """`Game.rounding`."""
    (n, m), target, amplified, length = gain.shape, 0.0, 0.0, 0
    for factor, reach, _, _, _ in sources:
        length += factor.shape[1]
        for j in range(n + m):
            variance = row_length(factor, j) ** 2 + row_length(reach, j) ** 2
            target += variance if j < n else 0
            for i in range(n if j >= n else 0):
                amplified += gain[i, j - n] ** 2 * variance
    return float(certificate.allowance(math.sqrt(target) + math.sqrt(amplified), length))
