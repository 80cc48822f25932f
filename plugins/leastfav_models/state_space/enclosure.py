"""What lets a proof bound the likelihood of a state-space model with known dynamics.

The mean of y is then affine in the offsets, and its covariance in the covariances of the noises.
Minus the log-likelihood is a log-determinant, which is concave in them, plus a convex square.
"""

import copy
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import settle
from leastfav_models.state_space.kalman.filtering import Filtered


@attrs.frozen(eq=False, repr=False)
class _Entries(toolkit.Part):
    """A part that is read straight from some columns of the nodes."""

    columns: slice = attrs.field(kw_only=True)
    shape: tuple[int, ...] = attrs.field(kw_only=True)

    def evaluate(self, nodes: lf.Array, parameters: Sequence[str]) -> lf.Array:
        values = nodes[:, self.columns].reshape(len(nodes), *self.shape)
        return np.sqrt(values) if self.name.endswith("_std") else values


def split_likelihood(model: Any, y: lf.Array, node: Any) -> toolkit.ConcavePlusConvex | None:
    if model.transition.parameters or model.observation.parameters:
        return None
    values = dict(zip(model.parameters, node, strict=True))
    twin, entries, count, scalable = copy.copy(model), [], 0, True
    for part in model._terms:
        is_noise = part.name.endswith(("_std", "_cov"))
        if not part.parameters:
            scalable &= not (is_noise and np.any(part.at({})))
            continue
        scalable &= is_noise
        given = part.at(values)
        entries.append(np.ravel(given) ** 2 if part.name.endswith("_std") else np.ravel(given))
        columns = slice(count, count := count + np.size(given))
        names = tuple(f"entry {j}" for j in range(columns.start, count))
        read = _Entries(part.name, names, (), columns=columns, shape=np.shape(given))
        settle(twin, **{part.name: read})

    def read_parts(run: Filtered) -> lf.Array:
        squares = np.nansum(np.square(run.residuals()), axis=1) / 2
        return np.column_stack([-run.log_likelihood() - squares, squares])

    def parts(points: lf.Array) -> lf.Array:
        try:
            return np.asarray(twin._map(y, points, read_parts))
        except lf.InputError:  # some of the points are no covariances, or give y no density
            if len(points) == 1:
                return np.full((1, 2), np.nan)
            return np.vstack([parts(half) for half in np.array_split(points, 2)])

    size = np.shape(model.transition.at({}))[-1:] or (1,)
    cost = len(y) * (25 + 2 * (size[0] + y.shape[1]) ** 2 * y.shape[1])
    return toolkit.ConcavePlusConvex(np.concatenate(entries), parts, cost, scalable=scalable)
