"""The step of ../newton.py, for two sources.

A system is half the Hessian's upper triangle, and a column of minus half the gradient. Its unknowns
are the gain, row by row, and then the relative changes of the two prices. Square matrices of side
n + m have blocks for the targets and the channels, as a source's rows do.
"""

import math

import leastfav as lf
from leastfav_wasserstein.solver.compiled.compiling import helper
from leastfav_wasserstein.solver.compiled.moves import Source
from leastfav_wasserstein.solver.compiled.small import (
    add,
    divide,
    gram,
    identity,
    scale,
    times,
    zeros,
)

Pair = tuple[lf.Array, lf.Array]


@helper
def _add_operator(hessian: lf.Array, A: lf.Array, B: lf.Array, n: int) -> None:
    """The map X → A₁₁XB₂₂ + A₁₂X'B₁₂, and the same with A and B exchanged."""
    m = len(A) - n
    for i in range(n):
        for a in range(m):
            for j in range(i, n):
                for b in range(m):
                    hessian[i * m + a, j * m + b] += (
                        A[i, j] * B[n + a, n + b]
                        + B[i, j] * A[n + a, n + b]
                        + A[i, n + b] * B[j, n + a]
                        + B[i, n + b] * A[j, n + a]
                    )


@helper
def _extended(weight: lf.Array, load: lf.Array) -> lf.Array:
    """[I, G]'·weight·[I, G], where G = MD(CD)'/γ is the upper right block of ``load``."""
    n = len(weight)
    whole = add(zeros(len(load), len(load)), 1.0, weight)
    for a in range(n, len(load)):
        for i in range(len(load)):
            entry = 0.0
            for j in range(n):
                entry += whole[j, a] * load[j, i] if i >= n else weight[i, j] * load[j, a]
            whole[i, a] = entry
    return whole


@helper
def load_of(source: Source, price: float) -> lf.Array:
    """Its first block is the load P, which is MD(MD)'/γ."""
    return scale(gram(source.pushed), 1 / price)


@helper
def slack_of(load: lf.Array, other: lf.Array, n: int) -> lf.Array:
    """I less both loads."""
    slack = zeros(n, n)
    for i in range(n):
        for j in range(n):
            slack[i, j] = (i == j) - load[i, j] - other[i, j]
    return slack


@helper
def risk_system(sources: tuple[Source, Source], loads: Pair, terms: lf.Array, n: int) -> Pair:
    """The system of the upper bound."""
    m = len(loads[0]) - n
    size = n * m
    hessian, descent = zeros(size + 2, size + 2), zeros(size + 2, n - n + 1)
    for s in range(2):
        (_, reach, nominal, _, moved), load = sources[s], loads[s]
        inflation, rest = identity(n), identity(n)
        for i in range(n):
            for j in range(n):
                rest[i, j] -= load[i, j]
        divide(rest, inflation)
        inflated, worst = _extended(inflation, load), gram(add(times(1.0, nominal), 1.0, moved))
        for a in range(n, n + m):
            for b in range(n, n + m):
                inflated[a, b] += load[a, b]
        _add_operator(hessian, inflated, worst, n)
        for i in range(n):
            inflation[i, i] -= 1
            for j in range(n):
                hessian[size + s, size + s] += worst[i, j] * inflation[i, j]
                for a in range(m):
                    hessian[i * m + a, size + s] += (
                        inflation[i, j] * worst[j, n + a] + worst[i, j] * inflated[j, n + a]
                    )
            for a in range(m):
                descent[i * m + a, 0] += worst[i, n + a]
        descent[size + s, 0] = (terms[s, 0, 2] - 1) * terms[s, 0, 0] / 2 if reach.size else 0
        hessian[size + s, size + s] += not reach.size
    return hessian, descent


@helper
def step_with_barrier(
    system: Pair, loads: Pair, multiplier: lf.Array, inverse_slack: lf.Array, barrier: float
) -> lf.Array:
    """Solve the system in place, and return the change of Λ, or NaN.

    The primal-dual terms of −μ·log det S are tr(Λ·NN')/γ for each source, and ½tr(Λ·dS·S⁻¹·dS).
    """
    (hessian, step), n, load = system, len(multiplier), add(times(1.0, loads[0]), 1.0, loads[1])
    m, size = len(load) - n, len(step) - 2
    weighted, eased = _extended(multiplier, load), scale(_extended(inverse_slack, load), 0.5)
    for s in range(2):
        own, first, second = loads[s], zeros(n, n), zeros(n, n)  # P, ΛP and S⁻¹P/2
        for i in range(n):
            for j in range(n):
                for c in range(n):
                    first[i, c] += multiplier[i, j] * own[j, c]
                    second[i, c] += eased[i, j] * own[j, c]
        for i in range(n):
            for j in range(n):
                for a in range(m):
                    hessian[i * m + a, size + s] += (
                        multiplier[i, j] * own[j, n + a]
                        + first[i, j] * eased[j, n + a]
                        + second[i, j] * weighted[j, n + a]
                    )
                for other in range(s, 2):
                    partner = loads[other]
                    for c in range(n):
                        hessian[size + s, size + other] += first[i, j] * eased[j, c] * partner[c, i]
            hessian[size + s, size + s] += first[i, i]
            step[size + s, 0] += barrier * second[i, i]
    for a in range(m):
        for b in range(m):
            eased[n + a, n + b] += load[n + a, n + b]
        for i in range(n):
            step[i * m + a, 0] += 2 * barrier * eased[i, n + a]
    _add_operator(hessian, weighted, eased, n)
    change = add(times(barrier, inverse_slack), -1.0, multiplier)
    if not divide(hessian, step):
        return scale(change, math.nan)

    (state, noise), relief = loads, zeros(n, n)
    for i in range(n):
        for j in range(n):
            entry = step[size, 0] * state[i, j] + step[size + 1, 0] * noise[i, j]
            for a in range(m):
                entry += step[i * m + a, 0] * load[j, n + a] + load[i, n + a] * step[j * m + a, 0]
            for c in range(n):
                relief[i, c] += entry * eased[j, c]
    for i in range(n):
        for j in range(n):
            for c in range(n):
                change[i, c] -= multiplier[i, j] * relief[j, c] + relief[j, i] * multiplier[j, c]
    return change
