"""The step of newton.py for y = Hx + w, compiled.

A system is half the Hessian's upper triangle, and a column of minus half the gradient. Its unknowns
are the gain, row by row, and then the relative changes of the two prices.
"""

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering._bounds import Response
from leastfav_wasserstein.filtering._compiling import helper
from leastfav_wasserstein.filtering._small import add, identity, inner, times

Pair = tuple[lf.Array, lf.Array]


@helper
def _add_operator(hessian: lf.Array, first: Pair, second: Pair, crossed: Pair) -> None:
    """The map X → AXB + CXD + UX'V + VX'U, for the pairs (A, B), (C, D) and (U, V)."""
    (A, B), (C, D), (U, V) = first, second, crossed
    n, m = U.shape
    for i in range(n):
        for a in range(m):
            for j in range(i, n):
                for b in range(m):
                    hessian[i * m + a, j * m + b] += (
                        A[i, j] * B[a, b]
                        + C[i, j] * D[a, b]
                        + U[i, b] * V[j, a]
                        + V[i, b] * U[j, a]
                    )


@helper
def _add_column(matrix: lf.Array, column: int, entries: lf.Array) -> None:
    n, m = entries.shape
    for i in range(n):
        for a in range(m):
            matrix[i * m + a, column] += entries[i, a]


@helper
def _normal(response: Response) -> lf.Array:
    """G = MC'/γ."""
    return times(response.softness, response.error_map @ response.source.sensor.T)


@helper
def risk_system(responses: tuple[Response, Response]) -> Pair:
    """The system of the upper bound."""
    place = len(responses[0].load) * len(responses[0].source.sensor)
    hessian, descent = np.zeros((place + 2, place + 2)), np.zeros((place + 2, 1))
    for response in responses:
        (sensor, factor, radius), _, softness, _, _, inflation, errors, drift = response
        observed, normal = sensor @ add(factor.copy(), 1.0, drift), _normal(response)
        inflated, correlation, spread = inflation @ normal, errors @ observed.T, errors @ errors.T
        reach = add(normal.T @ inflated, softness, sensor @ sensor.T)
        excess = add(inflation.copy(), -1.0, identity(len(inflation)))
        pairs = (inflation, observed @ observed.T), (spread, reach), (inflated, correlation)
        _add_operator(hessian, *pairs)
        _add_column(hessian, place, add(excess @ correlation, 1.0, spread @ inflated))
        _add_column(descent, 0, correlation)
        hessian[place, place] = inner(spread, excess) if radius else 1
        descent[place, 0] = (inner(drift, drift) - radius**2) / softness / 2 if radius else 0
        place += 1
    return hessian, descent


@helper
def add_barrier(
    system: Pair,
    responses: tuple[Response, Response],
    multiplier: lf.Array,
    inverse_slack: lf.Array,
    barrier: float,
) -> None:
    """The primal-dual terms of −μ·log det S: tr(Λ·NN')/γ for each source, and ½tr(Λ·dS·S⁻¹·dS)."""
    (hessian, descent), half = system, times(0.5, inverse_slack)
    normal = add(_normal(responses[0]), 1.0, _normal(responses[1]))
    weighted, softened, size = multiplier @ normal, half @ normal, normal.size
    reach = normal.T @ softened
    for j, response in enumerate(responses):
        load, sensor = response.load, response.source.sensor
        add(reach, response.softness, sensor @ sensor.T)
        border = multiplier @ add(_normal(response), 1.0, load @ softened)
        _add_column(hessian, size + j, add(border, 1.0, half @ (load @ weighted)))
        hessian[size + j, size + j] += inner(multiplier, load)
        for i in range(j + 1):
            hessian[size + i, size + j] += inner(multiplier @ responses[i].load, load @ half)
        descent[size + j, 0] += barrier * inner(half, load)
    _add_operator(hessian, (multiplier, reach), (half, normal.T @ weighted), (weighted, softened))
    _add_column(descent, 0, times(2 * barrier, softened))


@helper
def multiplier_step(
    step: lf.Array,
    responses: tuple[Response, Response],
    multiplier: lf.Array,
    inverse_slack: lf.Array,
    barrier: float,
) -> lf.Array:
    """The change of Λ that goes with the solution of the system."""
    normal = add(_normal(responses[0]), 1.0, _normal(responses[1]))
    gain_step = step[: normal.size].reshape(normal.shape)
    relief = add(gain_step @ normal.T, 1.0, normal @ gain_step.T)
    for j, response in enumerate(responses):
        add(relief, step[normal.size + j, 0], response.load)
    change = add(times(barrier, inverse_slack), -1.0, multiplier)
    add(change, -0.5, multiplier @ (relief @ inverse_slack))
    return add(change, -0.5, inverse_slack @ (relief @ multiplier))
