"""Operations on small matrices, as loops: numba compiles array expressions far more slowly."""

import math

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.compiled.compiling import helper


@helper
def zeros(rows: int, columns: int) -> lf.Array:
    return np.zeros((rows, columns))


@helper
def at(stack: lf.Array, t: int) -> lf.Array:
    """Matrix t, or the last if there are fewer."""
    return stack[min(t, len(stack) - 1)]  # type: ignore[no-any-return]


@helper
def inner(left: lf.Array, right: lf.Array) -> float:
    total = 0.0
    for i in range(left.shape[0]):
        for j in range(left.shape[1]):
            total += left[i, j] * right[i, j]
    return total


@helper
def row_length(matrix: lf.Array, row: int) -> float:
    total = 0.0
    for j in range(matrix.shape[1]):
        total += matrix[row, j] ** 2
    return math.sqrt(total)


@helper
def add(total: lf.Array, weight: float, term: lf.Array) -> lf.Array:
    """Add to ``total`` in place, and return it. ``term`` may be narrower."""
    for i in range(term.shape[0]):
        for j in range(term.shape[1]):
            total[i, j] += weight * term[i, j]
    return total


@helper
def assign(target: lf.Array, source: lf.Array) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@helper
def scale(matrix: lf.Array, weight: float) -> lf.Array:
    """Multiply in place, and return the matrix."""
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] *= weight
    return matrix


@helper
def times(weight: float, term: lf.Array) -> lf.Array:
    return add(zeros(term.shape[0], term.shape[1]), weight, term)


@helper
def add_product(total: lf.Array, weight: float, left: lf.Array, right: lf.Array) -> lf.Array:
    """Add to ``total`` in place, and return it."""
    for i in range(left.shape[0]):
        for a in range(left.shape[1]):
            entry = weight * left[i, a]
            if entry != 0:
                for j in range(right.shape[1]):
                    total[i, j] += entry * right[a, j]
    return total


@helper
def product(left: lf.Array, right: lf.Array) -> lf.Array:
    return add_product(zeros(left.shape[0], right.shape[1]), 1.0, left, right)


@helper
def gram(factor: lf.Array) -> lf.Array:
    total = zeros(len(factor), len(factor))
    for i in range(len(factor)):
        for other in range(i + 1):
            entry = 0.0
            for j in range(factor.shape[1]):
                entry += factor[i, j] * factor[other, j]
            total[i, other] = total[other, i] = entry
    return total


@helper
def columns(matrix: lf.Array, first: int, count: int) -> lf.Array:
    part = zeros(len(matrix), count)
    for i in range(len(matrix)):
        for j in range(count):
            part[i, j] = matrix[i, first + j]
    return part


@helper
def identity(n: int) -> lf.Array:
    matrix = zeros(n, n)
    for i in range(n):
        matrix[i, i] = 1
    return matrix


@helper
def side_by_side(left: lf.Array, right: lf.Array) -> lf.Array:
    n, width = left.shape
    joined = add(zeros(n, width + right.shape[1]), 1.0, left)
    for i in range(n):
        for j in range(right.shape[1]):
            joined[i, width + j] = right[i, j]
    return joined


@helper
def divide(matrix: lf.Array, sides: lf.Array) -> bool:
    """Whether ``matrix`` is positive definite; if so, the solution replaces ``sides``.

    Only the upper triangle is read, and it is replaced by that of Gaussian elimination.
    """
    n, width = sides.shape
    for i in range(n):
        if not matrix[i, i] > 0:
            return False
        inverse = 1 / matrix[i, i]
        for below in range(i + 1, n):
            share = matrix[i, below] * inverse
            for j in range(np.uint64(below), np.uint64(n)):  # unsigned, so that it is vectorised
                matrix[below, j] -= share * matrix[i, j]
            for j in range(width):
                sides[below, j] -= share * sides[i, j]
    for i in range(n - 1, -1, -1):
        for below in range(i + 1, n):
            share = matrix[i, below]
            for j in range(width):
                sides[i, j] -= share * sides[below, j]
        for j in range(width):
            sides[i, j] /= matrix[i, i]
    return True


@helper
def orthonormalise(rows: lf.Array) -> lf.Array:
    """Modified Gram-Schmidt, in place: returns the triangle that turns the new rows into the old.

    That is a square factor of the same covariance. Dependent rows become zero.
    """
    n, width = rows.shape
    triangle = zeros(n, n)
    for i in range(n):
        length = row_length(rows, i)
        # What is left of a dependent row is rounding, whose direction means nothing.
        if length <= 1e-14 * row_length(triangle, i) + 1e-150:
            length = 0.0
        triangle[i, i], inverse = length, 1 / length if length else 0.0
        for j in range(width):
            rows[i, j] *= inverse
        for below in range(i + 1, n):
            overlap = 0.0
            for j in range(width):
                overlap += rows[below, j] * rows[i, j]
            triangle[below, i] = overlap
            for j in range(width):
                rows[below, j] -= overlap * rows[i, j]
    return triangle


@helper
def cholesky(matrix: lf.Array) -> lf.Array:
    """A factor of a positive definite matrix. Any other gets a factor with no columns."""
    n, pivots = len(matrix), times(1.0, matrix)
    factor = zeros(n, n if divide(pivots, zeros(n, n - n)) else 0)
    for i in range(factor.shape[1]):
        for j in range(i, n):
            factor[j, i] = pivots[i, j] / math.sqrt(pivots[i, i])
    return factor
