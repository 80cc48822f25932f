"""Read a sample that is one vector or a stack of them."""

from typing import Any

import leastfav as lf


def as_vectors(y: Any, dim: int | None = None) -> lf.Array:
    """``y`` as (dim,) or (N, dim). A single column is one vector, unless ``dim`` is 1."""
    vectors = lf.checks.as_array(y, "y", ndim=(0, 1, 2), copy=False)
    if dim == 1 and vectors.ndim == 1 and len(vectors) > 1:
        return vectors[:, None]
    if vectors.ndim == 0 or (dim != 1 and vectors.shape[1:] == (1,)):
        vectors = vectors.ravel()
    if dim not in (None, vectors.shape[-1]):
        raise lf.InputError(
            f"y must have shape ({dim},), or (N, {dim}) with one vector in each row, "
            f"but its shape is {vectors.shape}."
        )
    return vectors
