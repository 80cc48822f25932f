"""Small operations on real or complex matrices, and on stacks of them."""

import contextlib
import functools
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit

EPSILON = float(np.finfo(float).eps)

_identity = functools.lru_cache(maxsize=2)(np.eye)


def adjoint(matrices: lf.Array) -> lf.Array:
    """The conjugate transpose."""
    return matrices.conj().mT


def gram(factors: lf.Array) -> lf.Array:
    """FF*."""
    return factors @ factors.conj().mT


def inner(left: lf.Array, right: lf.Array) -> Any:
    """The real Frobenius inner product of each pair of matrices."""
    return np.vecdot(left.reshape(*left.shape[:-2], -1), right.reshape(*right.shape[:-2], -1)).real


def squares(matrices: lf.Array) -> Any:
    """The squared Frobenius norm of each matrix."""
    return inner(matrices, matrices)


def per_matrix(numbers: Any) -> Any:
    """One number for each matrix of a stack, shaped to multiply it."""
    return numbers[..., None, None]


def plain(numbers: Any) -> Any:
    """A float for one problem, and an array for a stack."""
    return numbers if numbers.ndim else float(numbers)


def flattened(matrices: lf.Array) -> lf.Array:
    """The real coordinates of each matrix, row by row."""
    return np.ascontiguousarray(matrices).reshape(*matrices.shape[:-2], -1).view(float)


def shaped_like(matrices: lf.Array, coordinates: lf.Array) -> lf.Array:
    """The inverse of `flattened`."""
    return np.ascontiguousarray(coordinates).view(matrices.dtype).reshape(matrices.shape)


def ratio(top: lf.Array | float, bottom: lf.Array) -> lf.Array:
    """``top``/``bottom``, or zero where ``bottom`` is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)


def complement(matrices: lf.Array) -> lf.Array:
    """I − P."""
    return _identity(matrices.shape[-1]) - matrices


def scaled_diagonal(matrices: lf.Array, factor: float) -> lf.Array:
    """A copy whose diagonal is multiplied by ``factor``."""
    scaled = matrices.copy()
    scaled.reshape(*scaled.shape[:-2], -1)[..., :: scaled.shape[-1] + 1] *= factor
    return scaled


def is_definite(matrices: lf.Array) -> Any:
    """Whether each Hermitian matrix is positive definite."""
    return toolkit.cholesky(matrices)[..., -1, -1].real > 0 if matrices.size else np.True_


def solve_each(matrices: lf.Array, sides: lf.Array) -> lf.Array:
    """A⁻¹B, or NaN for an A that is singular."""
    try:
        return np.asarray(np.linalg.solve(matrices, sides))
    except np.linalg.LinAlgError:
        singular = per_matrix(np.linalg.slogdet(matrices).sign == 0)
    regular = np.where(singular, np.eye(matrices.shape[-1]), matrices)
    return np.where(singular, np.nan, np.linalg.solve(regular, sides))


def solve_definite(matrices: lf.Array, sides: lf.Array) -> lf.Array:
    """A⁻¹B, or NaN for an A that is not positive definite."""
    solution, definite = solve_each(matrices, sides), is_definite(matrices)
    if np.count_nonzero(definite) < definite.size:
        solution[~definite] = np.nan
    return solution


def side_by_side(*stacks: lf.Array) -> lf.Array:
    """The factor of a sum of independent terms, from stacks of their factors."""
    return np.concatenate([stack[j] for stack in stacks for j in range(len(stack))], axis=-1)


def compressed(factor: lf.Array) -> lf.Array:
    """A square factor of the same covariance as a wide one."""
    return np.asarray(np.linalg.qr(factor.mT, mode="r")).mT


def threads_for(dim: int) -> contextlib.AbstractContextManager[None]:
    """One BLAS thread for mid-sized matrices, where more gain little and can lose tenfold."""
    return toolkit.single_threaded() if 10 <= dim < 400 else contextlib.nullcontext()
