"""The arrays that describe a filter's steps and their updates, laid out for compiled code."""

import functools
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import leastfav as lf
from leastfav import toolkit

Indices = NDArray[np.intp]


class Steps(NamedTuple):
    """Step t moves the state, and then measures it. The last entry of each part holds from then on.

    Noises are given by factors. A reach D adds Dδ, for any δ with E‖δ‖² ≤ 1. Step 0 moves a state
    that is known, by the identity, and its noise is the error of the initial mean.
    """

    transition: lf.Array
    process: lf.Array
    state_reach: lf.Array
    observation: lf.Array
    noise: lf.Array
    noise_reach: lf.Array

    @classmethod
    def of(cls, *parts: lf.Array) -> Self:
        return cls(*map(writable, parts))

    @property
    def disturbed(self) -> bool:
        return self.state_reach.size + self.noise_reach.size > 0

    def at(self, t: Any) -> "Steps":
        """The matrices of one step, or the stacks for an array of steps."""
        return Steps(*(part[np.minimum(t, len(part) - 1)] for part in self))


class UpdateTable(NamedTuple):
    """The distinct updates, one in each row."""

    gain: lf.Array
    predicted: lf.Array
    """The covariance of the prediction's error, before that step's disturbance."""
    posterior: lf.Array
    """A factor of the error after the update, under the disturbances that the gain expects."""
    innovation: lf.Array
    """A factor of the innovation under those."""
    bounds: lf.Array
    """For that step alone: the upper and the lower bound in total, and then each state's."""

    @classmethod
    def empty(cls, rows: int, n: int, k: int) -> Self:
        shapes = (rows, n, k), (rows, n, n), (rows, n, n), (rows, k, k), (rows, n + 2)
        return cls(*map(np.zeros, shapes))


@functools.cache
def compiled(module: str) -> Any:
    """A module of compiled code, loaded on first use."""
    return import_module(f"{__package__}.{module}")


def writable(array: NDArray[Any]) -> NDArray[Any]:
    """The one layout for which code is compiled."""
    return np.array(array, order="C")


def factors_of(covs: lf.Array, name: str = "") -> lf.Array:
    """Square factors of a stack of covariances. A stack of one is checked if it has a ``name``."""
    factors = np.zeros(covs.shape)
    if compiled("_plan").factorise(writable(covs), factors):
        return factors
    return writable(
        toolkit.square_root(lf.checks.as_covariance(covs[0], name)[None] if name else covs)
    )


def kinds_of(rows: NDArray[Any]) -> tuple[Indices, Indices]:
    """The first row of each kind, and the kind of each row."""
    if (rows == rows[0]).all():
        return np.zeros(1, np.intp), np.zeros(len(rows), np.intp)
    packed = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    return np.unique(packed, return_index=True, return_inverse=True)[1:]
