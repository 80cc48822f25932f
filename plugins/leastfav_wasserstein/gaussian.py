"""Normal distributions, and the Wasserstein distance between them."""

import functools
import math
from collections.abc import Mapping, Sized
from typing import Any, cast

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_wasserstein.solver.matrices import adjoint, plain, squares, threads_for


@attrs.frozen(eq=False, init=False)
class Gaussian(lf.Record):
    """The normal distribution with this ``mean`` and covariance, which may be singular.

    If either is complex it is circular, and ``cov`` is E (z − mean)(z − mean)*. Either may be a
    stack. ``names`` label the coordinates, and ``index`` the stack.

    >>> round(Gaussian(mean=0, cov=1).distance(Gaussian(mean=4, cov=16)), 9)
    5.0
    """

    stored_as = "leastfav_wasserstein.Gaussian"

    mean: lf.Array
    cov: lf.Array
    names: checks.Names = None
    index: checks.Names = None

    def __init__(
        self, mean: Any, cov: Any, names: checks.Names = None, index: checks.Names = None
    ) -> None:
        with threads_for(math.isqrt(checks.as_floats(cov, "cov", allow_complex=True).size)):
            matrix = checks.as_covariance(cov, "cov", allow_complex=True)
        if matrix.ndim > 3:
            raise lf.InputError(
                f"cov must be a matrix or a stack, but its shape is {matrix.shape}."
            )
        dim = matrix.shape[-1]
        given, columns = _listed("names", names, dim), checks.labels_of(cov).columns
        vector, labels = as_mean(mean, "mean", dim, given.get("names") or columns)
        given |= labels_that_matter("cov", columns, cov=matrix)
        axis = checks.Axis(given | labels_that_matter("mean", labels.columns, mean=vector))
        stack = stack_shape(cov=matrix.shape[:-2], mean=vector.shape[:-1])
        stacked = _listed("index", index, *stack)
        stacked |= {"cov": checks.stack_labels(cov)} if matrix.ndim > 2 else {}
        problems = checks.Axis(stacked | ({"mean": labels.index} if vector.ndim > 1 else {}))
        dtype = np.result_type(matrix, vector)
        vector = problems.arrange("mean", axis.arrange("mean", vector), 0).astype(dtype)
        matrix = problems.arrange("cov", axis.arrange("cov", matrix, -2, -1), 0)
        if stack:
            vector = np.broadcast_to(vector, (*stack, dim))
            matrix = np.broadcast_to(matrix, (*stack, dim, dim))
        self.__attrs_init__(vector, matrix.astype(dtype, copy=False), axis.labels, problems.labels)

    @classmethod
    def unchecked(cls, mean: lf.Array, cov: lf.Array, *labels: checks.Names) -> "Gaussian":
        """From arrays that are known to be valid, and that nobody will change."""
        gaussian = cls.__new__(cls)
        gaussian.__attrs_init__(mean, cov, *labels)
        return gaussian

    @functools.cached_property
    def factor(self) -> lf.Array:
        """The `toolkit.square_root` of the covariance."""
        with threads_for(self.cov.shape[-1]):
            return checks.read_only(toolkit.square_root(self.cov))

    def matched(self, other: Any, name: str, names: checks.Names = None) -> "Gaussian":
        """The argument ``other``, checked, and in the order of these labels, or of ``names``."""
        checks.instance_of(other, name, Gaussian, "Gaussian(mean, cov)")
        if other.cov.shape[-1] != (dim := self.cov.shape[-1]):
            raise lf.InputError(
                f"{name} must have {dim} dimensions, not {other.cov.shape[-1]}. Give a mean and a "
                "covariance of that size."
            )
        stack_shape(**{"the nominal": self.mean.shape[:-1], name: other.mean.shape[:-1]})
        axis = checks.Axis({"the nominal": names or self.names, name: other.names})
        problems = checks.Axis({"the nominal": self.index, name: other.index})
        return Gaussian.arranged(other, name, axis, problems)

    def arranged(self, name: str, axis: checks.Axis, problems: checks.Axis) -> "Gaussian":
        """As the argument ``name``, in the shared orders of the coordinates and of the stack."""
        mean, cov = axis.arrange(name, self.mean), axis.arrange(name, self.cov, -2, -1)
        if mean.ndim > 1:
            mean, cov = problems.arrange(name, mean, 0), problems.arrange(name, cov, 0)
        if mean is self.mean:
            return self
        return self.unchecked(mean, cov, self.names and axis.labels, self.index and problems.labels)

    def distance(self, other: "Gaussian") -> Any:
        """The type-2 Wasserstein distance, which for normal distributions is Gelbrich's."""
        other = self.matched(other, "other")
        # The nearest pair of factors. The usual formula in traces loses half the digits.
        left, _, right = np.linalg.svd(adjoint(other.factor) @ self.factor)
        apart = np.sqrt(squares(self.factor - other.factor @ left @ right))
        return plain(np.hypot(apart, np.linalg.norm(self.mean - other.mean, axis=-1)))

    def sample(self, size: int, rng: toolkit.Seed = None) -> lf.Array:
        """``size`` draws along the first axis."""
        shape = checks.as_count(size, "size"), *self.mean.shape
        checks.within_memory(shape, "The draws", "Draw them in parts.")
        white = white_like(self.cov, shape, checks.as_generator(rng))
        return self.mean + toolkit.apply(self.factor, white)


def as_mean(value: Any, name: str, dim: int, names: checks.Names) -> tuple[lf.Array, checks.Labels]:
    """A mean (dim,) or a stack of them, and its labels as a table's. A number is every entry.

    A result may have more entries than ``names``.
    """
    if hasattr(value, "guarantee") and names and set(names) < set(value.keys()):
        value = {key: value[key] for key in names}
    if value is None:
        return np.zeros(dim), checks.Labels()
    labels = checks.labels_of(value)
    entries = list(value.values()) if isinstance(value, Mapping) else value
    mean = checks.as_array(entries, name, ndim=(0, 1, 2), allow_complex=True)
    if mean.shape == (dim, 1):
        mean = mean[:, 0]
    if mean.shape[-1:] not in ((), (dim,)):
        raise lf.InputError(
            f"{name} must have {dim} values, one for each coordinate, not shape {mean.shape}."
        )
    if mean.ndim == 2:
        return mean, labels
    return np.full(dim, mean), checks.Labels(None, labels.index)


def labels_that_matter(
    name: str, labels: checks.Names, mean: Any = None, cov: Any = None
) -> dict[str, Any]:
    """An argument for a `checks.Axis`, unless it has no labels and is the same in any order."""
    level = mean is None or (mean == mean[..., :1]).all()
    free = not labels and level and (cov is None or checks.is_isotropic(cov))
    return {} if free else {name: labels}


def _listed(name: str, labels: Any, count: int | None = None) -> dict[str, Any]:
    if labels is None:
        return {}
    if not (isinstance(labels, Sized) and count in (None, len(labels))):
        raise lf.InputError(f"{name} must list {count or 'the'} labels, but it is {labels!r}.")
    return {name: labels if isinstance(labels, range) else tuple(cast(Any, labels))}


def stack_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """(B,) if some of these arguments are stacks of B, or else ()."""
    stacks = {name: shape[0] for name, shape in shapes.items() if shape}
    if len(set(stacks.values())) > 1:
        sizes = ", ".join(f"{name} has {size:,}" for name, size in stacks.items())
        raise lf.InputError(f"Stacks must have one length, but {sizes}. Give one or as many.")
    return max(shapes.values())


def white_like(like: lf.Array, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """Standard normal draws, circular if ``like`` is complex."""
    if np.isrealobj(like):
        return rng.standard_normal(shape)
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / math.sqrt(2)
