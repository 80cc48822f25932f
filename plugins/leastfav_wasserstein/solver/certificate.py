"""The formulas behind every bound, for one problem, for a stack, and for the compiled solver.

They do not branch, and they touch matrices only through the helpers imported here.
"""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.matrices import (
    EPSILON,
    complement,
    inner,
    scaled_diagonal,
    solve_definite,
    solve_each,
)


def worst_errors(load: lf.Array, nominal: lf.Array) -> tuple[lf.Array, Any]:
    """Y = (I − P)⁻¹ML, and the source's share tr Y*ML of the upper bound, given P ≺ I."""
    errors = solve_each(complement(load), nominal)
    return errors, inner(errors, nominal)


def least_risk(
    total: Any, cross: lf.Array, covariance: lf.Array, terms: int
) -> tuple[Any, lf.Array]:
    """What regression on the observation leaves of an error's variance, and its coefficients.

    ``covariance`` is a sum of so many ``terms``, whose rounding is taken off its diagonal, so that
    the result errs low. It is NaN if the observation is too near singular.
    """
    step = solve_definite(scaled_diagonal(covariance, 1 - 4 * EPSILON * terms), cross)
    return total - inner(step, cross), step


def allowance(size: Any, length: int) -> Any:
    """For rounding in a root mean square error, from vectors of this ``size`` and ``length``."""
    return 4 * EPSILON * np.sqrt(length) * size + 1e-150


def bracket(upper: Any, lower: Any, allowed: Any) -> tuple[Any, Any, Any]:
    """Both bounds widened by the `allowance`, and the gap below which it makes up most of it."""
    root = np.sqrt(upper)
    low = np.maximum(np.minimum(np.sqrt(np.maximum(lower, 0.0)), root) - allowed, 0.0)
    return (root + allowed) ** 2, low**2, 8 * allowed * (root + allowed)
