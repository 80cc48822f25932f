"""The one check of a covariance."""

from typing import Any

import numpy as np

from leastfav.inputs.arrays import Array, as_array, read_only
from leastfav.inputs.errors import InputError
from leastfav.inputs.labels import Axis, labels_of


def as_covariance(value: Any, name: str) -> Array:
    """A symmetric positive semidefinite matrix, or a stack of them. A number is a 1 × 1 matrix.

    Asymmetry and negative eigenvalues are forgiven at the rounding level of single precision, with
    each coordinate in its own units, so that a large variance hides no fault among the small ones.
    The result is symmetric, but keeps such eigenvalues: clip them where you factorise it.
    Labelled rows are put in the order of the columns, whose labels are the covariance's.
    """
    matrix = as_array(value, name, copy=False)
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
    # A variance that is only what a cancellation left over has no units of its own.
    floor = 1e-6 * np.abs(matrix).max(axis=(-2, -1))[..., None] + np.finfo(float).tiny
    std = np.sqrt(np.maximum(np.diagonal(matrix, axis1=-2, axis2=-1), floor))
    units = std[..., None] * std[..., None, :]
    asymmetry = np.abs(matrix - matrix.mT)
    if (asymmetry > 1e-5 * units).any():
        raise InputError(
            f"{name} must be symmetric, but it differs from its transpose by "
            f"{asymmetry.max():.3g}. Check that it is a covariance and not a factor of one."
        )
    matrix = matrix / 2 + matrix.mT / 2
    if np.linalg.eigvalsh(matrix / units).min() < -1e-5:
        raise InputError(
            f"{name} must be positive semidefinite, but its smallest eigenvalue is "
            f"{np.linalg.eigvalsh(matrix).min():.3g}. Check for a sign error."
        )
    return read_only(matrix)
