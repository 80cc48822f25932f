"""Programmes within a `Convex` constraint that can maximise a linear function over itself.

Such a set may have far too many faces for tangent planes, but the optimum is a mixture of a few
of its corners. Each round solves over the corners found so far, and asks for the one that gains
most at the resulting prices. When none gains, the constraint's bound on that gain is one more valid
row, which completes the certificate.
"""

from typing import NamedTuple

import numpy as np

from leastfav import Array
from leastfav_conformity.solver.active_set import Backend, Program, maximize
from leastfav_conformity.solver.cuts import ConvexCuts, Cuts, Prior
from leastfav_conformity.solver.frame import Frame

_NOISE = 1e-14
_LARGEST_EXPONENT = 600


class Solution(NamedTuple):
    """A nearly optimal x, and multipliers of valid rows: the programme's, and perhaps one more."""

    x: Array
    rows: Array
    multipliers: Array
    inner: Array | None = None
    """Where x meets only the tangents of a convex set: a point inside that is nearly as good."""


def entry(cuts: Cuts, frame: Frame, x: Array) -> Array | None:
    """``x``, or else another point from which `solve` can start, or None if there is none."""
    if cuts.hull is None or cuts.hull.excess(frame.prior(x)) <= 0:
        return x
    corner = _best_corner(cuts.hull, frame, frame.to_posterior)[0]
    mass = 0.0 if corner is None else frame.to_posterior @ corner
    return corner / mass if corner is not None and mass > 0 else None


def solve(
    cuts: Cuts,
    frame: Frame,
    program: Program,
    start: Array,
    max_steps: int,
    *,
    tol: float,
    backend: Backend = maximize,
) -> Solution:
    """Maximise within ``cuts.hull``, if there is one. Columns past the frame's are left free."""
    if cuts.hull is None:
        x, multipliers = backend(program, start, max_steps)
        return Solution(x, program.rows, multipliers)
    count, sizes = len(frame.columns), np.abs(program.rows)
    free = np.eye(len(start) - count, len(start), count)
    known = [np.pad(corner, (0, len(free))) for corner in cuts.corners.get(frame, ())]
    corners = np.vstack([free, start - start[count:] @ free, *known])
    weights = np.concatenate([start[count:], [1.0], np.zeros(len(known))])
    mixed = _over(corners, program)
    for _ in range(max_steps):
        weights, multipliers = backend(mixed, weights, max_steps)
        x = weights @ corners[: len(weights)]
        slopes, value = program.linear, program.linear @ x
        if program.points is not None:
            mean = (x * program.mass) @ program.points
            slopes, value = slopes - 2 * program.mass * (program.points @ mean), value - mean @ mean
        charged = slopes - multipliers @ program.rows
        price = charged @ x + tol * abs(value)
        noise = _NOISE * (np.abs(slopes) + abs(price) * program.mass + multipliers @ sizes)
        reduced = charged - price * program.mass - noise
        if reduced[:count].max() <= 0:
            row = np.zeros(count)
            break
        corner, row = _best_corner(cuts.hull, frame, reduced[:count])
        if corner is None or reduced[:count] @ corner <= (corners @ reduced).max(initial=0):
            break
        corners = np.vstack([corners, np.pad(corner, (0, len(free)))])
        mixed, weights = _over(corners, program), np.append(weights, 0.0)
    cuts.corners[frame] = corners[weights > 0, :count][(weights[: len(free)] > 0).sum() :]
    rows = np.vstack([program.rows, np.pad(row, (0, len(free)))])
    return Solution(x, rows, np.append(multipliers, 1.0))


def _over(corners: Array, program: Program) -> Program:
    """The same programme, in the weights of ``corners``."""
    mass, points = corners @ program.mass, program.points
    if points is not None:
        points = (corners * program.mass) @ points / np.maximum(mass, 1e-300)[:, None]
    return Program(corners @ program.linear, mass, program.rows @ corners.T, program.bounds, points)


def _best_corner(hull: ConvexCuts, frame: Frame, reduced: Array) -> tuple[Array | None, Array]:
    """The conforming prior that gains most from ``reduced``, and a valid row, both on x."""
    lift, gain = frame.heights.clip(min=0), np.full(hull.count, -np.inf)
    shift = lift.max(where=reduced > 0, initial=0)
    gain[frame.columns] = reduced * np.exp((lift - shift).clip(max=_LARGEST_EXPONENT))
    found = hull.best_prior(gain)
    if found is None:
        return None, np.zeros(len(lift))
    prior, row = found[0][frame.columns], gain[frame.columns] - found[1]
    atoms, corner = prior.nonzero()[0], np.zeros(len(lift))
    corner[atoms] = Prior.of(atoms, np.log(prior[atoms]) + lift[atoms]).weights
    return corner, row * np.exp(min(shift, _LARGEST_EXPONENT) - lift)
