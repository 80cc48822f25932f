"""The factor of a covariance that may be singular."""

import numpy as np

from leastfav.checks import Array


def square_root(cov: Array) -> Array:
    """A square L with LL' = ``cov``, with a column of zeros for each rank that it lacks.

    Small variances keep their relative accuracy, so that channels may have very different units.
    """
    variances = cov.diagonal()
    try:
        factor = np.asarray(np.linalg.cholesky(cov))
        if (factor.diagonal() ** 2 > 1e-8 * variances).all():
            return factor
    except np.linalg.LinAlgError:
        pass
    units = np.sqrt(np.where(variances > 0, variances, variances.max() or 1).clip(min=1e-300))
    values, axes = np.linalg.eigh(cov / np.outer(units, units))
    if values[0] < -1e-6 * values[-1]:  # the small variances are rounding errors themselves
        units, (values, axes) = np.ones(len(cov)), np.linalg.eigh(cov)
    values[values <= len(cov) * np.finfo(float).eps * values[-1]] = 0
    return np.asarray(units[:, None] * axes * np.sqrt(values))
