"""Bound a sum of losses over a box from the enclosures of their arguments, and shrink the box.

With every monomial taken as a variable z in [−1, 1] of its own, the question is whether

    constant + slopes·z + Σ weight_i × loss_i(v_i) ≤ limit,      v_i = center_i + A_i·z ± error_i.

Any multipliers u turn that into one linear inequality in z, by Fenchel's inequality. `_certify`
forms it with rounding allowed for, and is all that a proof rests on. The rest only seeks good u.
"""

# ruff: noqa: SIM109 - numba compiles a test of membership slowly

import math
from typing import Any

import numba

from leastfav.toolkit.proof._compiling import compiled, vectorized
from leastfav.toolkit.proof._forms import (
    ABS,
    EXP,
    INF,
    LOG,
    LOG1P_SQUARE,
    LOOSE,
    ROUNDING,
    SOFTPLUS,
    SQUARE,
    value_of,
)

# The losses are SQUARE, ABS, EXP, SOFTPLUS, LOG1P_SQUARE, minus LOG, and these.
PLAIN, CONSTRAINT = -1, -2
# What is known of each row.
KIND, WEIGHT, MIDDLE, SLACK, REACH, LEAST, MOST = range(7)
MULTIPLIER, POINT, CURVATURE, TRIAL, STEP, BASE, LEFT, RIGHT, ROW_FIELDS = range(7, 16)
# What is known of each monomial. FROM and TO bound those of the first degree.
SLOPES, Z, GRADIENT, DIRECTION, FROM, TO, COLUMN_FIELDS = range(7)

# These only steer the search for multipliers, and were set by the number of boxes that proofs took.
_MAX_ITERATIONS, _NEWTON_ITERATIONS = 8, 3
_FIRST_BARRIER, _BARRIER, _ROWS_SHARE = 10.0, 3.0, 0.3
"""Weights that keep the multipliers central, in units of the distance from bound to limit."""
_LEAST_GAIN = 0.1
"""The share of that distance which an iteration must close, or be the last."""
_OVERSHOOT = 1.3
"""The ellipsoid leaves out the errors, so the best tangent plane lies somewhat beyond it."""


@compiled
def loss(kind: float, v: float) -> float:
    if kind == SQUARE:
        return v * v
    if kind == ABS:
        return abs(v)
    if kind == CONSTRAINT:
        return 0.0
    return value_of(int(kind), v, 0.0) * (-1.0 if kind == LOG else 1.0)


@compiled
def least_loss(kind: float, slope: float, lo: float, hi: float) -> float:
    """A lower bound on loss(v) − slope × v over [lo, hi]."""
    if kind == SQUARE:
        v = slope / 2
    elif kind == ABS:
        v = 0.0 if abs(slope) <= 1 else slope * INF
    elif kind == CONSTRAINT:
        v = 0.0 if slope == 0 else slope * INF
    elif kind == EXP:
        v = math.log(slope) if slope > 0 else -INF
    elif kind == SOFTPLUS:
        v = -INF if slope <= 0 else INF if slope >= 1 else math.log(slope / (1 - slope))
    elif kind == LOG:
        v = -1 / slope if slope < 0 else INF
    else:
        v = slope / (1 + math.sqrt(max(1 - slope * slope, 0.0)))
    least = INF
    for candidate in range(2 if kind == LOG1P_SQUARE and slope != 0 else 1):
        v = min(max(slope * INF if candidate else v, lo), hi)
        height, tilt = min(loss(kind, v), 1e300), slope * v if slope != 0 else 0.0
        if not abs(tilt) < INF:
            return -INF
        least = min(least, height - tilt - 8 * ROUNDING * (abs(height) + abs(tilt)))
    return least


@vectorized
def _dot(x: Any, j: int, y: Any, k: int, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += x[j, i] * y[k, i]
    return total


@vectorized
def multiply(matrix: Any, columns: Any, source: int, rows: Any, to: int) -> None:
    for i in range(matrix.shape[1]):
        rows[to, i] = 0.0
    for j in range(len(matrix)):
        entry = columns[source, j]
        for i in range(matrix.shape[1]):
            rows[to, i] += entry * matrix[j, i]


@compiled
def _certify(
    matrix: Any, rows: Any, columns: Any, field: int, constant: float, limit: float, free: int
) -> float:
    """The bound that the multipliers ``rows[field]`` prove. It also narrows FROM and TO."""
    count, n = matrix.shape
    bound, size = constant, abs(constant)
    for i in range(n):
        u, weight = rows[field, i], rows[WEIGHT, i]
        if rows[KIND, i] == SQUARE:  # as `least_loss`, but much quicker
            v = min(max(u / (2 * weight), rows[LEAST, i]), rows[MOST, i])
            term = v * (weight * v - u)
            size += abs(u * v)
        else:
            term = weight * least_loss(rows[KIND, i], u / weight, rows[LEAST, i], rows[MOST, i])
        size += abs(term)
        if u != 0:
            term += u * rows[MIDDLE, i] - abs(u) * rows[SLACK, i]
            size += abs(u) * (abs(rows[MIDDLE, i]) + rows[SLACK, i] + rows[REACH, i])
        bound += term
    for j in range(count):
        gradient = columns[GRADIENT, j] = columns[SLOPES, j] + _dot(matrix, j, rows, field, n)
        bound -= abs(gradient)
        size += abs(columns[SLOPES, j])
    bound -= (n + count + 16) * ROUNDING * size
    if not abs(bound) < INF:
        return -INF
    for j in range(free):
        gradient = columns[GRADIENT, j]
        end = (limit - bound) / abs(gradient) * (1 + LOOSE) - 1 + ROUNDING
        if gradient > 0:
            columns[TO, j] = min(columns[TO, j], end)
        elif gradient < 0:
            columns[FROM, j] = max(columns[FROM, j], -end)
    return float(bound)


@compiled
def _solve(factor: Any, columns: Any) -> None:
    """Replace DIRECTION by its product with the inverse of the factorised matrix."""
    count = len(factor)
    for j in range(count):
        known = _dot(factor, j, columns, numba.int64(DIRECTION), j)
        columns[DIRECTION, j] = (columns[DIRECTION, j] - known) * factor[j, j]
    for j in range(count - 1, -1, -1):
        entry = columns[DIRECTION, j] = columns[DIRECTION, j] * factor[j, j]
        for k in range(j):
            columns[DIRECTION, k] -= entry * factor[j, k]


@compiled
def _tangent_from(end: float, other: float) -> float:
    """The slope at ``end`` > ``other`` of the convex envelope of log(1 + v²) between them."""
    if end <= 1:
        return INF
    if end > 1e100:
        return 0.0
    v, height, slope = max(other, 0.0), math.log1p(end * end), 0.0
    for _ in range(3):
        slope = (height - math.log1p(v * v)) / (end - v) if end > v else 0.0
        v = max(slope / (1 + math.sqrt(max(1 - slope * slope, 0.0))), other)
    return slope


@compiled
def _linearize(rows: Any, share: float, first: bool) -> None:
    """Model each row's multiplier as BASE + CURVATURE × A·z, from its loss near POINT.

    A row's error softens it, as far as the multiplier is not already paying for that error.
    """
    for i in range(rows.shape[1]):
        kind, weight, error = rows[KIND, i], rows[WEIGHT, i], rows[SLACK, i]
        lo, hi, u = rows[LEAST, i], rows[MOST, i], rows[MULTIPLIER, i]
        v = rows[POINT, i]
        rows[BASE, i] = rows[CURVATURE, i] = 0.0
        if rows[REACH, i] == 0:
            continue
        if kind == CONSTRAINT:
            if u < 0 or (u == 0 and v + error < lo):
                rows[CURVATURE, i] = 1e5 * share * rows.shape[1] / rows[REACH, i] ** 2
                rows[BASE, i] = rows[CURVATURE, i] * (rows[MIDDLE, i] + error - lo)
            continue
        v = min(max(v, lo), hi)
        if kind == SQUARE:
            slope, curvature = 2 * v, 2.0
        elif kind == ABS:
            v = min(max(0.0, lo), hi) if first else v
            smooth = math.sqrt(v * v + (share / weight) ** 2)
            slope, curvature = v / smooth, (1 - min(u / weight * v / smooth, 0.99)) / smooth
            if lo >= 0 or hi <= 0:
                slope, curvature = 1.0 if lo >= 0 else -1.0, 0.0
        elif kind == EXP:
            slope = curvature = math.exp(min(v, 200.0))
        elif kind == SOFTPLUS:
            slope = 1 / (1 + math.exp(-v))
            curvature = max(slope * (1 - slope), abs(slope - u / weight) / (1 + abs(v)))
        elif kind == LOG:
            v = max(v, 1e-9 * hi)
            slope, curvature = -1 / v, 1 / (v * v)
        else:
            if first:
                v = min(max(0.0, lo), hi)
                rows[LEFT, i], rows[RIGHT, i] = -_tangent_from(-lo, -hi), _tangent_from(hi, lo)
            inner = min(max(v, -1.0), 1.0)
            slope = 2 * inner / (1 + inner * inner)
            curvature = 2 * (1.1 - inner * inner) / (1 + inner * inner) ** 2
            if not rows[LEFT, i] < slope < rows[RIGHT, i]:
                slope = min(max(slope, rows[LEFT, i]), rows[RIGHT, i])
                unused = 1 - min(u / (weight * slope), 0.9) if slope != 0 else 0.0
                curvature = unused * slope / v if lo < 1 and hi > -1 and slope * v > 0 else 0.0
        rows[POINT, i] = v
        error = max(error, 1e-6 * rows[REACH, i])  # an exact row would swamp the others in rounding
        softening = weight / (1 + weight * curvature * error * error / (abs(u) * error + share))
        if softening > 0:
            rows[CURVATURE, i] = softening * curvature
            rows[BASE, i] = softening * (slope + curvature * (rows[MIDDLE, i] - v))


@compiled
def relax(
    matrix: Any,
    rows: Any,
    columns: Any,
    factor: Any,
    constant: float,
    floor: float,
    limit: float,
    free: int,
) -> float:
    """A lower bound on the sum, no less than ``floor``. Z is left near where it is least."""
    count, n = matrix.shape
    multiplier, trial, step = numba.int64(MULTIPLIER), numba.int64(TRIAL), numba.int64(STEP)
    bound, dual = floor, -INF
    for j in range(count):
        columns[Z, j] = columns[GRADIENT, j] = 0.0
    for i in range(n):
        rows[POINT, i], rows[MULTIPLIER, i], rows[STEP, i] = rows[MIDDLE, i], 0.0, 0.0
    if not limit - floor < 1e200:
        return bound

    for iteration in range(_MAX_ITERATIONS):
        # Like a barrier's weight, this vanishes as the bound nears the limit.
        spare = (limit - bound) * (_FIRST_BARRIER if iteration == 0 else _BARRIER)
        share = _ROWS_SHARE * spare / max(n, 1)
        _linearize(rows, share, iteration == 0)
        for i in range(n):
            rows[MULTIPLIER, i] = rows[BASE, i] + rows[CURVATURE, i] * rows[STEP, i]
        for j in range(count):
            ridge = abs(columns[GRADIENT, j]) + spare / count
            pull = columns[SLOPES, j] + _dot(matrix, j, rows, multiplier, n)
            columns[DIRECTION, j] = pull + ridge * columns[Z, j]
            for i in range(n):
                rows[TRIAL, i] = rows[CURVATURE, i] * matrix[j, i]
            for k in range(j + 1):  # Cholesky's factor, with its diagonal inverted
                entry = _dot(matrix, k, rows, trial, n)
                if k < j:
                    factor[j, k] = (entry - _dot(factor, j, factor, k, k)) * factor[k, k]
                else:
                    pivot = max(entry - _dot(factor, j, factor, j, j), 1e-14 * entry)
                    factor[j, j] = 1 / math.sqrt(pivot + ridge)
        _solve(factor, columns)
        for j in range(count):
            columns[Z, j] -= columns[DIRECTION, j]
        multiply(matrix, columns, numba.int64(Z), rows, step)

        moved = False
        for i in range(n):
            kind, error, before = rows[KIND, i], rows[SLACK, i], rows[POINT, i]
            u = rows[BASE, i] + rows[CURVATURE, i] * rows[STEP, i]
            v = rows[MIDDLE, i] + rows[STEP, i]
            if kind == CONSTRAINT:
                moved |= u > 0 or (u == 0 and v + error < rows[LEAST, i])
                u = min(u, 0.0)
            elif u != 0:
                v -= min(max(u * error / (abs(u) * error + share), -1.0), 1.0) * error
            if kind == EXP or kind == SOFTPLUS:
                v = min(max(v, before - 3 - abs(before)), before + 3 + max(-before, 0.0))
            elif kind == LOG:
                v = max(v, before / 4)
            moved |= kind != SQUARE and kind != CONSTRAINT and iteration < _NEWTON_ITERATIONS
            rows[POINT, i], rows[MULTIPLIER, i] = v, u
        previous, dual = dual, _certify(matrix, rows, columns, multiplier, constant, limit, free)
        bound = max(bound, dual)
        if bound > limit:
            return bound
        if not moved and iteration > 0 and dual - previous < _LEAST_GAIN * (limit - dual):
            break

    # The points that pass lie in about an ellipsoid. Its tangent planes shrink the box.
    for j in range(free if dual > -INF else 0):
        for k in range(count):
            columns[DIRECTION, k] = 1.0 if k == j else 0.0
        _solve(factor, columns)
        variance = columns[DIRECTION, j]
        length = math.sqrt(2 * (limit - dual) / variance)
        if length * variance > 1 + abs(columns[Z, j]):
            continue
        multiply(matrix, columns, numba.int64(DIRECTION), rows, numba.int64(BASE))
        for side in range(2):
            sign = 2.0 * side - 1
            if sign * columns[Z, j] + length * variance > _OVERSHOOT:
                continue
            for i in range(n):
                change = _OVERSHOOT * sign * length * rows[CURVATURE, i] * rows[BASE, i]
                rows[TRIAL, i] = rows[MULTIPLIER, i] + change
                if rows[KIND, i] == CONSTRAINT:
                    rows[TRIAL, i] = min(rows[TRIAL, i], 0.0)
            bound = max(bound, _certify(matrix, rows, columns, trial, constant, limit, free))
    for j in range(count):
        columns[GRADIENT, j] = columns[SLOPES, j] + _dot(matrix, j, rows, multiplier, n)
    return bound
