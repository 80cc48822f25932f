"""Operations on small matrices, as loops: numba compiles array expressions far more slowly."""

import math

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering._compiling import helper


@helper
def inner(left: lf.Array, right: lf.Array) -> float:
    total = 0.0
    for i in range(left.shape[0]):
        for j in range(left.shape[1]):
            total += left[i, j] * right[i, j]
    return total


@helper
def add(total: lf.Array, weight: float, term: lf.Array) -> lf.Array:
    """Add to ``total`` in place, and return it."""
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += weight * term[i, j]
    return total


@helper
def times(weight: float, term: lf.Array) -> lf.Array:
    return add(np.zeros(term.shape), weight, term)


@helper
def divide(matrix: lf.Array, sides: lf.Array) -> bool:
    """Whether ``matrix``, which is destroyed, is positive definite; if so, solve for ``sides``.

    Only the upper triangle is read, and the solution replaces ``sides``.
    """
    n, width = sides.shape
    for i in range(n):
        if not matrix[i, i] > 0:
            return False
        for below in range(i + 1, n):
            share = matrix[i, below] / matrix[i, i]
            for j in range(below, n):
                matrix[below, j] -= share * matrix[i, j]
            for j in range(width):
                sides[below, j] -= share * sides[i, j]
    for i in range(n - 1, -1, -1):
        for below in range(i + 1, n):
            for j in range(width):
                sides[i, j] -= matrix[i, below] * sides[below, j]
        for j in range(width):
            sides[i, j] /= matrix[i, i]
    return True


@helper
def identity(n: int) -> lf.Array:
    matrix = np.zeros((n, n))
    for i in range(n):
        matrix[i, i] = 1
    return matrix


@helper
def side_by_side(left: lf.Array, right: lf.Array) -> lf.Array:
    (n, width), joined = left.shape, np.empty((len(left), left.shape[1] + right.shape[1]))
    for i in range(n):
        for j in range(joined.shape[1]):
            joined[i, j] = left[i, j] if j < width else right[i, j - width]
    return joined


@helper
def cholesky(matrix: lf.Array) -> lf.Array:
    """A factor of a positive definite matrix. Any other gets a factor with no columns."""
    n, pivots = len(matrix), matrix.copy()
    if not divide(pivots, np.zeros((n, 0))):
        return np.zeros((n, 0))
    factor = np.zeros((n, n))
    for i in range(n):
        for j in range(i, n):
            factor[j, i] = pivots[i, j] / math.sqrt(pivots[i, i])
    return factor
