"""Normal distributions, and the Wasserstein distance between them."""

import functools
import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.solver.matrices import threads_for


def _as_cov(value: Any) -> lf.Array:
    """The argument ``cov``: one covariance matrix."""
    cov = lf.checks.as_floats(value, "cov")
    with threads_for(math.isqrt(cov.size)):
        cov = lf.checks.as_covariance(cov, "cov")
    if cov.ndim != 2:
        raise lf.InputError(f"cov must be one square matrix, but its shape is {cov.shape}.")
    return cov


def _as_mean(value: Any, dim: int) -> lf.Array:
    """The argument ``mean``: a vector, one number for every coordinate, or None for zero."""
    mean = lf.checks.as_array(0 if value is None else value, "mean", ndim=(0, 1))
    if mean.shape not in ((), (dim,)):
        raise lf.InputError(
            f"mean must have {dim} values, as cov is {dim} × {dim}, but it has {len(mean)}."
        )
    return np.full(dim, mean)


@attrs.frozen(eq=False, init=False)
class Gaussian(lf.Record):
    """The normal distribution with this ``mean`` and covariance, which may be singular.

    >>> round(Gaussian(mean=0, cov=1).distance(Gaussian(mean=4, cov=16)), 9)
    5.0
    """

    stored_as = "leastfav_wasserstein.Gaussian"

    mean: lf.Array
    cov: lf.Array

    def __init__(self, mean: Any, cov: Any) -> None:
        order = lf.checks.label_order(
            lf.checks.labels_of(mean).index, lf.checks.labels_of(cov).columns
        )
        cov = _as_cov(cov)
        self.__attrs_init__(_as_mean(mean, len(cov))[order], cov)

    @classmethod
    def unchecked(cls, mean: lf.Array, cov: lf.Array) -> "Gaussian":
        """From arrays that are known to be valid, and that nobody will change."""
        gaussian = cls.__new__(cls)
        gaussian.__attrs_init__(mean, cov)
        return gaussian

    @functools.cached_property
    def factor(self) -> lf.Array:
        """The `toolkit.square_root` of the covariance."""
        with threads_for(len(self.cov)):
            return lf.checks.read_only(toolkit.square_root(self.cov))

    def distance(self, other: "Gaussian") -> float:
        """The type-2 Wasserstein distance, which for normal distributions is Gelbrich's."""
        lf.checks.instance_of(other, "other", Gaussian, "Gaussian(mean, cov)")
        if other.cov.shape != self.cov.shape:
            raise lf.InputError(
                f"A distribution in {len(other.cov)} dimensions has no distance from one in "
                f"{len(self.cov)}. Give a mean and a covariance of that size."
            )
        # The nearest pair of factors. The usual formula in traces loses half the digits.
        left, _, right = np.linalg.svd(other.factor.T @ self.factor)
        apart = np.linalg.norm(self.factor - other.factor @ left @ right)
        return math.hypot(apart, np.linalg.norm(self.mean - other.mean))

    def sample(self, size: int, rng: toolkit.Seed = None) -> lf.Array:
        """``size`` draws, one in each row."""
        shape = lf.checks.as_count(size, "size"), len(self.mean)
        lf.checks.within_memory(shape, "The draws", "Draw them in parts.")
        return self.mean + lf.checks.as_generator(rng).standard_normal(shape) @ self.factor.T
