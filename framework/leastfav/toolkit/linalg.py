"""The factor of a covariance that may be singular, and products with stacks of matrices."""

import numpy as np

from leastfav.checks import Array
from leastfav.inputs.covariances import cholesky


def square_root(cov: Array) -> Array:
    """A square L with LL* = ``cov``, with a column of zeros for each rank that it lacks.

    ``cov`` is real or complex, and one matrix or a stack. Small variances keep their relative
    accuracy, so that channels may have very different units.
    """
    factor = cholesky(cov)
    clear = factor.diagonal(0, -2, -1).real ** 2 > 1e-8 * cov.diagonal(0, -2, -1).real
    if not clear.all():
        singular = ~clear.all(axis=-1)
        factor[singular] = _from_eigenvalues(cov[singular])
    return factor


def _from_eigenvalues(covs: Array) -> Array:
    variances = covs.diagonal(0, -2, -1).real
    largest = variances.max(axis=-1, keepdims=True)
    units = np.sqrt(np.where(variances > 0, variances, largest + (largest == 0)).clip(min=1e-300))
    values, axes = np.linalg.eigh(covs / units[:, None] / units[..., None])
    if (noisy := values[:, 0] < -1e-6 * values[:, -1]).any():
        # The small variances are rounding errors themselves.
        units[noisy], (values[noisy], axes[noisy]) = 1, np.linalg.eigh(covs[noisy])
    values[values <= values.shape[1] * np.finfo(float).eps * values[:, -1:]] = 0
    return np.asarray(units[..., None] * axes * np.sqrt(values)[:, None])


def apply(matrix: Array, vectors: Array) -> Array:
    """``matrix`` times each vector along the last axis; for a stack, each times its own."""
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]
