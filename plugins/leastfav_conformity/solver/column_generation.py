"""Programmes within a `Convex` constraint that can maximise a linear function over itself.

Such a set may have far too many faces for tangent planes, but the optimum is a mixture of a few
of its vertices. Each round solves over the vertices found so far, and asks for the one that gains
most at the resulting prices. When none gains, the constraint's bound on that gain is one more valid
row, which completes the certificate.
"""

from typing import NamedTuple

import numpy as np

from leastfav import Array
from leastfav_conformity.solver.active_set import Backend, Program, maximize
from leastfav_conformity.solver.cuts import ConvexCuts, Cuts, Prior
from leastfav_conformity.solver.scaling import Scaling

_NOISE = 1e-14
_LARGEST_EXPONENT = 600


class Solution(NamedTuple):
    """A nearly optimal x, and multipliers of valid rows: the programme's, and perhaps one more."""

    x: Array
    rows: Array
    multipliers: Array
    inner: Array | None = None
    """Where x meets only the tangents of a convex set: a point inside that is nearly as good."""


def entry(cuts: Cuts, scaling: Scaling, x: Array) -> Array | None:
    """``x``, or else another point from which `solve` can start, or None if there is none."""
    if cuts.with_maximizer is None or cuts.with_maximizer.excess(scaling.prior(x)) <= 0:
        return x
    vertex = _best_vertex(cuts.with_maximizer, scaling, scaling.to_posterior)[0]
    mass = 0.0 if vertex is None else scaling.to_posterior @ vertex
    return vertex / mass if vertex is not None and mass > 0 else None


def solve(
    cuts: Cuts,
    scaling: Scaling,
    program: Program,
    start: Array,
    max_steps: int,
    *,
    tol: float,
    backend: Backend = maximize,
) -> Solution:
    """Maximise within ``cuts.with_maximizer``, if any. Columns past the nodes are left free."""
    if cuts.with_maximizer is None:
        x, multipliers = backend(program, start, max_steps)
        return Solution(x, program.rows, multipliers)
    count, sizes = len(scaling.columns), np.abs(program.rows)
    free = np.eye(len(start) - count, len(start), count)
    known = [np.pad(vertex, (0, len(free))) for vertex in cuts.vertices.get(scaling, ())]
    vertices = np.vstack([free, start - start[count:] @ free, *known])
    weights = np.concatenate([start[count:], [1.0], np.zeros(len(known))])
    mixed = _over(vertices, program)
    for _ in range(max_steps):
        weights, multipliers = backend(mixed, weights, max_steps)
        x = weights @ vertices[: len(weights)]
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
        vertex, row = _best_vertex(cuts.with_maximizer, scaling, reduced[:count])
        if vertex is None or reduced[:count] @ vertex <= (vertices @ reduced).max(initial=0):
            break
        vertices = np.vstack([vertices, np.pad(vertex, (0, len(free)))])
        mixed, weights = _over(vertices, program), np.append(weights, 0.0)
    cuts.vertices[scaling] = vertices[weights > 0, :count][(weights[: len(free)] > 0).sum() :]
    rows = np.vstack([program.rows, np.pad(row, (0, len(free)))])
    return Solution(x, rows, np.append(multipliers, 1.0))


def _over(vertices: Array, program: Program) -> Program:
    """The same programme, in the weights of ``vertices``."""
    mass, points = vertices @ program.mass, program.points
    if points is not None:
        points = (vertices * program.mass) @ points / np.maximum(mass, 1e-300)[:, None]
    return Program(
        vertices @ program.linear, mass, program.rows @ vertices.T, program.bounds, points
    )


def _best_vertex(
    convex: ConvexCuts, scaling: Scaling, reduced: Array
) -> tuple[Array | None, Array]:
    """The conforming prior that gains most from ``reduced``, and a valid row, both on x."""
    lift, gain = scaling.heights.clip(min=0), np.full(convex.count, -np.inf)
    shift = lift.max(where=reduced > 0, initial=0)
    gain[scaling.columns] = reduced * np.exp((lift - shift).clip(max=_LARGEST_EXPONENT))
    found = convex.best_prior(gain)
    if found is None:
        return None, np.zeros(len(lift))
    prior, row = found[0][scaling.columns], gain[scaling.columns] - found[1]
    atoms, vertex = prior.nonzero()[0], np.zeros(len(lift))
    vertex[atoms] = Prior.of(atoms, np.log(prior[atoms]) + lift[atoms]).weights
    return vertex, row * np.exp(min(shift, _LARGEST_EXPONENT) - lift)
