"""Small operations on matrices, and on stacks of them along the first axis."""

import numpy as np

import leastfav as lf

EPSILON = float(np.finfo(float).eps)


def inner(left: lf.Array, right: lf.Array) -> lf.Array:
    """The Frobenius inner product of each pair of matrices."""
    return np.asarray(np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)))


def squares(stack: lf.Array) -> lf.Array:
    """The squared Frobenius norm of each matrix."""
    return inner(stack, stack)


def ratio(top: lf.Array | float, bottom: lf.Array) -> lf.Array:
    """``top``/``bottom``, or zero where ``bottom`` is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)


def side_by_side(*stacks: lf.Array) -> lf.Array:
    """The factor of a sum of independent terms, from stacks of their factors."""
    return np.concatenate([factor for stack in stacks for factor in stack], axis=1)


def compressed(factor: lf.Array) -> lf.Array:
    """A square factor of the same covariance as a wide one."""
    return np.asarray(np.linalg.qr(factor.T, mode="r")).T


def clipped_root(matrices: lf.Array) -> lf.Array:
    """A factor of each symmetric matrix, with its negative eigenvalues taken as zero."""
    try:
        return np.asarray(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        values, axes = np.linalg.eigh(matrices)
    return np.asarray(axes * np.sqrt(np.maximum(values, 0))[..., None, :])
