"""The one check of a covariance."""

from typing import Any

import numpy as np

from leastfav.inputs.arrays import Array, Mask, as_array, read_only
from leastfav.inputs.errors import InputError
from leastfav.inputs.labels import Axis, labels_of


def as_covariance(value: Any, name: str, *, allow_complex: bool = False) -> Array:
    """A symmetric positive semidefinite matrix, or a stack of them. A number is a 1 × 1 matrix.

    The result is symmetric (Hermitian), but keeps the negative eigenvalues that
    `covariance_faults` forgives. Labelled rows are put in the order of the columns, whose labels
    are the covariance's.
    """
    matrix = as_array(value, name, copy=False, allow_complex=allow_complex)
    if matrix.shape in ((), (1,)):
        matrix = matrix.reshape(1, 1)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise InputError(
            f"{name} must be a square matrix, but its shape is {matrix.shape}. "
            "For a vector of variances, pass numpy.diag(variances)."
        )
    labels = labels_of(value)
    if labels.index and labels.columns:
        axis = Axis({f"the columns of {name}": labels.columns, "its rows": labels.index})
        matrix = axis.arrange("its rows", matrix, -2)
    asymmetric, indefinite = covariance_faults(matrix)
    if (faulty := asymmetric | indefinite).any():
        where = tuple(np.argwhere(faulty)[0].tolist())
        name, matrix = f"{name}{list(where) or ''}", matrix[where]
        if asymmetric[where]:
            raise InputError(
                f"{name} must be {'Hermitian' if np.iscomplexobj(matrix) else 'symmetric'}, but "
                f"it differs from its transpose by {np.abs(matrix - matrix.conj().T).max():.3g}. "
                "Check that it is a covariance and not a factor of one."
            )
        raise InputError(
            f"{name} must be positive semidefinite, but its smallest eigenvalue is "
            f"{np.linalg.eigvalsh(matrix).min():.3g}. Check for a sign error."
        )
    return read_only(matrix / 2 + matrix.conj().mT / 2)


def covariance_faults(matrices: Array) -> tuple[Mask, Mask]:
    """For each square matrix of a stack, whether it is asymmetric, and whether it is indefinite.

    Both are forgiven at the rounding level of single precision, with each coordinate in its own
    units, so that a large variance hides no fault among the small ones.
    """
    # A variance that is only what a cancellation left over has no units of its own.
    floor = 1e-6 * np.abs(matrices).max(axis=(-2, -1))[..., None] + np.finfo(float).tiny
    std = np.sqrt(np.maximum(matrices.diagonal(0, -2, -1).real, floor))
    scaled = matrices / std[..., None] / std[..., None, :]
    asymmetric = (np.abs(scaled - scaled.conj().mT) > 1e-5).any(axis=(-2, -1))
    root = cholesky(scaled + 1e-5 * np.eye(std.shape[-1]))
    return np.asarray(asymmetric), np.isnan(root[..., -1, -1])


def is_isotropic(moment: Array) -> bool:
    """Whether a mean or a square matrix is the same in every order of its coordinates."""
    first = moment.flat[0]
    return bool((moment == (first if moment.ndim < 2 else first * np.eye(moment.shape[-1]))).all())


def cholesky(matrices: Array) -> Array:
    """The lower factor of each matrix of a stack. It ends in NaN where that is not definite."""
    try:
        return np.asarray(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        factor = np.zeros_like(matrices)
    if matrices.size == (size := matrices.shape[-1]) ** 2:
        return factor + np.nan
    with np.errstate(all="ignore"):  # LAPACK does not say which of them failed
        for j in range(size):
            column = matrices[..., j:, j] - np.vecdot(factor[..., j, None, :j], factor[..., j:, :j])
            pivot = column[..., :1].real
            factor[..., j:, j] = column / np.sqrt(np.where(pivot > 0, pivot, np.nan))
    return factor
