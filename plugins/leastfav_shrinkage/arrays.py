"""Small operations on arrays that several parts of the plugin share."""

from typing import Any

import numpy as np

import leastfav as lf

EPSILON = float(np.finfo(float).eps)

_MAX_CONDITION = 1e10


def remove_span(rows: lf.Array, span: lf.Array) -> lf.Array:
    """The part of each row that is orthogonal to the orthonormal columns of ``span``."""
    if not span.size:
        return rows
    fitted = np.dot(rows @ span, span.T)
    return np.asarray(np.subtract(rows, fitted, out=fitted))


def orthonormal_span(columns: lf.Array) -> lf.Array:
    """An orthonormal basis for the span of ``columns``, which may be dependent."""
    left, values, _ = _scaled_svd(columns)
    return left[:, values > 8 * len(values) * EPSILON * values[0]]


def least_squares_weights(design: lf.Array, name: str, remedy: str) -> lf.Array:
    """The matrix that takes observations to their coefficients on the columns of ``design``."""
    left, values, right = _scaled_svd(design)
    rank = int(np.sum(values > values[0] / _MAX_CONDITION))
    if rank < design.shape[1]:
        raise lf.InputError(
            f"{name} has {design.shape[1]} columns but rank {rank}, so least squares does not "
            f"determine the coefficients. {remedy}"
        )
    return np.asarray((right.T / values) @ left.T)


def _scaled_svd(columns: lf.Array) -> tuple[lf.Array, lf.Array, lf.Array]:
    """The SVD with each column in its own units, which are folded into the right factor."""
    units = np.abs(columns).max(axis=0)
    units[units == 0] = 1
    left, values, right = np.linalg.svd(columns / units, full_matrices=False)
    return left, values, right / units


def autoregress(shocks: lf.Array, coefficient: float) -> lf.Array:
    """x[i] = coefficient · x[i − 1] + shocks[i] along the last axis, with x[0] = shocks[0].

    >>> autoregress(np.array([8.0, 0, 0, 1]), 0.5).tolist()
    [8.0, 4.0, 2.0, 2.0]
    """
    series, lag = shocks.copy(), 1
    while lag < series.shape[-1] and abs(coefficient) ** lag > EPSILON**2:
        series[..., lag:] += coefficient**lag * series[..., :-lag]
        lag *= 2
    return series


def as_theta(theta: Any, dim: int) -> lf.Array:
    """The argument ``theta`` of a simulator."""
    vector = lf.checks.as_array(theta, "theta", ndim=1, copy=False)
    if len(vector) != dim:
        raise lf.InputError(f"theta must have dim = {dim} values, but it has {len(vector)}.")
    return vector


def draw_shape(size: Any, length: int) -> tuple[int, ...]:
    """The shape of ``size`` draws of a vector, or of one draw if it is None."""
    shape = (length,) if size is None else (lf.checks.as_count(size, "size"), length)
    lf.checks.within_memory(shape, "The simulation", "Draw it in several calls of smaller size.")
    return shape
