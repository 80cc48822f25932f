"""Read the parts of a state-space model. What a shape means never depends on the series' length.

Each function takes values whose first axis is the node, and puts a time axis behind it.
"""

import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes


def as_square(values: lf.Array, name: str, size: int) -> lf.Array:
    """A number is a multiple of the identity. A vector is one number a step, if ``size`` is 1."""
    shape = values.shape[1:]
    if size == 1 and shape[1:] in ((), (1,), (1, 1)):
        return values.reshape(len(values), -1, 1, 1)
    if not shape:
        return values.reshape(-1, 1, 1, 1) * np.eye(size)
    if len(shape) <= 3 and shape[-2:] == (size, size):
        return values.reshape(len(values), -1, size, size)
    raise lf.InputError(
        f"{name} must be a number, or have shape ({size}, {size}) or (T, {size}, {size}), but its "
        f"shape is {shape}. For a diagonal matrix, pass numpy.diag(values)."
    )


def as_vector(values: lf.Array, name: str, size: int) -> lf.Array:
    """A number stands for every entry. A vector is one number a step, if ``size`` is 1."""
    shape = values.shape[1:]
    if not shape:
        return values.reshape(-1, 1, 1).repeat(size, axis=2)
    if (len(shape) <= 2 and shape[-1] == size) or (size == 1 and len(shape) == 1):
        return values.reshape(len(values), -1, size)
    raise lf.InputError(
        f"{name} must be a number, or have shape ({size},) or (T, {size}), "
        f"but its shape is {shape}."
    )


def as_observation(values: lf.Array, states: int) -> lf.Array:
    """A number is a multiple of the identity, and a vector is a single channel."""
    shape = values.shape[1:]
    if not shape:
        return as_square(values, "observation", states)
    if len(shape) <= 3 and shape[-1] == states:
        return values.reshape(len(values), -1, *(1, *shape)[-2:])
    raise lf.InputError(
        f"observation has shape {shape}, but transition has {states} state(s). Give it shape "
        f"(channels, {states}), or (T, channels, {states}) if it changes with time."
    )


def check_covariances(covs: lf.Array, name: str, nodes: Nodes) -> lf.Array:
    """Refuse, by its node, a matrix that is not a covariance in any choice of units."""
    variances = np.diagonal(covs, axis1=-2, axis2=-1)
    nodes.require(variances >= 0, f"{name} has a negative variance")
    if np.count_nonzero(covs) == np.count_nonzero(variances):
        return covs
    std = np.sqrt(variances)
    unit = np.where(std > 0, std, 1e-4 * std.max(axis=-1, keepdims=True) + 1e-150)
    asymmetric, indefinite = lf.checks.covariance_faults(
        covs / unit[..., None] / unit[..., None, :]
    )
    nodes.require(~asymmetric, f"{name} is not symmetric")
    nodes.require(~indefinite, f"{name} is not positive semidefinite")
    return (covs + covs.mT) / 2
