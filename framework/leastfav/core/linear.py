"""Linear models: a matrix, and the state-space system that a model hands to a filter."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Axis, Labels, Names
from leastfav.core.models import Model
from leastfav.inputs.errors import InputError


@attrs.frozen(eq=False, init=False)
class LinearModel(Model):
    """y = Hx + w, where ``matrix`` is H: real or complex, of shape (m, n) and any rank.

    A stack (B, m, n) is B separate problems.
    """

    matrix: Array
    labels: dict[str, Labels] = attrs.field(factory=dict, init=False, repr=False)

    def __init__(self, matrix: Any) -> None:
        array = checks.as_array(matrix, "matrix", ndim=(0, 1, 2, 3), allow_complex=True)
        if array.ndim == 1 and array.size > 1:
            raise InputError(
                f"matrix has shape {array.shape}, which could be one row or one column. "
                f"Reshape it to (1, {array.size}) or ({array.size}, 1)."
            )
        self.__attrs_init__(np.atleast_2d(array))
        self.labels["matrix"] = checks.labels_of(matrix) if array.ndim > 1 else Labels()
        self.labels["stack"] = Labels(checks.stack_labels(matrix))

    @property
    def observation_dim(self) -> int:
        """m, the length of y."""
        return int(self.matrix.shape[-2])

    @property
    def signal_dim(self) -> int:
        """n, the length of x."""
        return int(self.matrix.shape[-1])

    @cached_property
    def is_direct(self) -> bool:
        """Whether H is an unlabelled multiple of the identity, so that x has the channels of y."""
        square = self.signal_dim == self.observation_dim
        return square and self.labels["matrix"] == Labels() and checks.is_isotropic(self.matrix)

    def require_plain(self, by: str, *, allow_complex: bool = False) -> None:
        """Refuse, in the name of ``by``, a stack or a complex matrix."""
        if self.matrix.ndim > 2:
            raise InputError(
                f"{by} takes one matrix, but the model has a stack. Pass each in turn."
            )
        if np.iscomplexobj(self.matrix) and not allow_complex:
            raise InputError(
                f"{by} takes a real matrix, but the model's is complex. Pass [[Re H, −Im H], "
                "[Im H, Re H]], with the real parts of y before its imaginary parts."
            )

    def axes(
        self,
        x: Mapping[str, Names],
        y: Mapping[str, Names],
        stack: Mapping[str, Names] | None = None,
    ) -> "LinearAxes":
        """Pair "matrix" with the labels of the arguments that run along x, y and the stack."""
        return LinearAxes(self, x, y, stack or {})


@attrs.frozen(eq=False, init=False)
class LinearAxes:
    """The shared orders of an estimator's arguments, into which it reads each y."""

    states: Axis
    channels: Axis
    problems: Axis
    _given: tuple[Any, ...]

    def __init__(
        self,
        model: LinearModel,
        x: Mapping[str, Names],
        y: Mapping[str, Names],
        stack: Mapping[str, Names],
    ) -> None:
        own, both = model.labels["matrix"], {**x, **y}
        if model.is_direct and any(x.values()):
            states = channels = Axis(both)
        else:
            states, channels = Axis({"matrix": own.columns, **x}), Axis({"matrix": own.index, **y})
            if not (own.index and own.columns) and (names := set(states.labels or ())):
                # Where x and y have the same labels, the matrix must say how their orders relate.
                Axis({"matrix": None} | {k: v for k, v in both.items() if v and set(v) == names})
        stacked = {"matrix": model.labels["stack"].index} if model.matrix.ndim > 2 else {}
        self.__attrs_init__(states, channels, Axis({**stacked, **stack}), (model, x, y, stack))

    def read(self, y: Any, stack: tuple[int, ...] = ()) -> tuple[Array, Labels]:
        """``y`` in the shared order, and the labels of the estimates from it.

        It is (m,) or (N, m); for a ``stack`` of shape (B,), it is (B, m) or (N, B, m).
        """
        model, x, noise, stacked = self._given
        shape, labels = (*stack, model.observation_dim), checks.labels_of(y)
        if stack:
            vectors = checks.as_array(y, "y", ndim=(1, 2, 3), copy=False, allow_complex=True)
            vectors = vectors[:, None] if vectors.ndim == 1 else vectors
            if vectors.shape[-2:] != shape:
                raise InputError(
                    f"y must have shape {shape} or (N, {shape[0]}, {shape[1]}), with one row for "
                    f"each problem of the stack, but its shape is {vectors.shape}."
                )
            stacked = {**stacked, "y": labels.index}
        else:
            vectors = checks.as_vectors(y, *shape, allow_complex=True)
        axes = LinearAxes(model, x, {**noise, "y": labels.of_last_axis(vectors.ndim)}, stacked)
        vectors = axes.problems.arrange("y", axes.channels.arrange("y", vectors), -2)
        index = axes.problems.labels if stack else labels.index if vectors.ndim == 2 else None
        names = axes.states.labels or (axes.channels.labels if model.is_direct else None)
        return vectors, Labels(index, names)


@attrs.frozen(eq=False, kw_only=True)
class LinearSystem:
    """Checked numerical matrices of

        y[t] = observation[t] x[t] + observation_offset[t] + noise,      t = 0, 1, ...
        x[t + 1] = transition[t] x[t] + state_offset[t] + process noise.

    Each part but the initial ones has time as its first axis, of length 1 if it is constant.
    x[0] has covariance ``initial_cov`` + κ ``diffuse_cov``, with κ → ∞.
    """

    transition: Array  # (1 or T, n, n)
    process_cov: Array  # (1 or T, n, n)
    state_offset: Array  # (1 or T, n)
    observation: Array  # (1 or T, k, n)
    noise_cov: Array  # (1 or T, k, k)
    observation_offset: Array  # (1 or T, k)
    initial_mean: Array  # (n,)
    initial_cov: Array  # (n, n)
    diffuse_cov: Array  # (n, n), zero for a known or stationary start


@runtime_checkable
class HasLinearSystem(Protocol):
    def linear_system(self, node: Any = None) -> LinearSystem:
        """The system at one node (m,), which a model without parameters does not need."""
