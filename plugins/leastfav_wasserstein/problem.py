"""An estimation problem: y = Hx + w, with a ball for x and a ball for w."""

from __future__ import annotations

import functools
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.gaussian import Gaussian, labels_that_matter, stack_shape
from leastfav_wasserstein.solver.game import Game, Source
from leastfav_wasserstein.solver.solve import MAX_ITERATIONS, Certificate, solve
from leastfav_wasserstein.solver.starts import WarmStart

MAX_DIM = 3_000


@attrs.frozen(eq=False, kw_only=True)
class EstimationProblem(lf.Record):
    """The checked arguments of `WassersteinMinimax`, with every axis in one order."""

    stored_as = "leastfav_wasserstein.Problem"

    matrix: lf.Array
    signal: WassersteinBall
    noise: WassersteinBall
    tol: float
    max_iterations: int = MAX_ITERATIONS
    target: lf.Array | None = None
    weights: lf.Array | None = None
    matrix_labels: tuple[checks.Names, checks.Names] = (None, None)
    states: checks.Names = None
    """The labels of x."""
    names: checks.Names = None
    """The labels of what is estimated."""

    @classmethod
    def of(
        cls,
        model: lf.LinearModel,
        signal: WassersteinBall,
        noise: WassersteinBall,
        *,
        target: Any = None,
        weights: Any = None,
        **limits: Any,
    ) -> Self:
        """Check the arguments against one another, and match their labels."""
        m, n = model.observation_dim, model.signal_dim
        for name, ball, dim, axis in (
            ("signal", signal, n, "columns"),
            ("noise", noise, m, "rows"),
        ):
            checks.instance_of(ball, name, WassersteinBall, "WassersteinBall(cov, radius)")
            if ball.dim != dim:
                raise lf.InputError(
                    f"{name} must have a {dim} × {dim} covariance, as the model's matrix has {dim} "
                    f"{axis}, but it is {ball.dim} × {ball.dim}. For one variance v in every "
                    f"coordinate, pass cov=v * numpy.eye({dim})."
                )
        if max(m, n) > MAX_DIM:
            raise lf.LimitError(
                f"The model's matrix is {m:,} × {n:,}; the limit is {MAX_DIM:,} on each side. "
                "Project x or y on fewer coordinates first, or see RobustDeconvolution."
            )
        stack = stack_shape(matrix=model.matrix.shape[:-2], signal=signal.stack, noise=noise.stack)
        checks.within_memory((*stack, 2, m + n, m + n), "The stack", "Solve it in parts.")
        axes = axes_of(model, signal, noise, target, weights)
        outputs = axes.states
        if target is not None:
            target, labels = as_matrix(target, "target", n)
            target = axes.states.arrange("target", target)
            outputs = checks.Axis({"target": labels.index})
        if weights is not None:
            outputs = outputs.joined(weights=checks.labels_of(weights).index)
            weights = outputs.arrange(
                "weights", _as_weights(weights, n if target is None else len(target))
            )
        return cls(
            matrix=model.matrix,
            signal=signal.arranged("signal", axes.states, axes.problems),
            noise=noise.arranged("noise", axes.channels, axes.problems),
            target=target,
            weights=weights,
            matrix_labels=attrs.astuple(model.labels["matrix"], recurse=False),
            states=axes.states.labels,
            names=outputs.labels,
            **limits,
        )

    @functools.cached_property
    def axes(self) -> toolkit.LinearAxes:
        """For further arguments. Those without labels follow the order of this problem."""
        labelled = checks.Labelled(self.matrix, checks.Labels(*self.matrix_labels))
        target = (
            checks.Labelled(self.wanted, checks.Labels(None, self.states)) if self.states else None
        )
        return axes_of(lf.LinearModel(labelled), self.signal, self.noise, target, None)

    @property
    def stack(self) -> tuple[int, ...]:
        """(B,) for a stack of problems, or else ()."""
        return self.matrix.shape[:-2] or self.signal.stack or self.noise.stack

    def single(self, asker: str) -> Self:
        """This problem, unless it is a stack."""
        if self.stack:
            raise lf.InputError(
                f"{asker} takes one problem, but this is a stack of {self.stack[0]:,}. Pick one, "
                "as solve()[0] does."
            )
        return self

    def __getitem__(self, place: int) -> Self:
        def one(ball: WassersteinBall) -> WassersteinBall:
            center, radius = ball.center, np.broadcast_to(ball.radius, self.stack)[place]
            if ball.mean.ndim > 1:
                center = Gaussian.unchecked(ball.mean[place], ball.cov[place], ball.names)
            return ball.around(center, radius, ball.origin)

        matrix = self.matrix[place] if self.matrix.ndim > 2 else self.matrix
        return attrs.evolve(self, matrix=matrix, signal=one(self.signal), noise=one(self.noise))

    @property
    def wanted(self) -> lf.Array:
        """The matrix that takes x to what is estimated."""
        return np.eye(self.signal.dim) if self.target is None else self.target

    def weighted(self, rows: lf.Array, power: float = 0.5) -> lf.Array:
        """A matrix with a row for each estimated value, times that ``power`` of the weights."""
        return rows if self.weights is None else rows * self.weights[:, None] ** power

    def bias(self, gain: lf.Array, signal_mean: lf.Array, noise_mean: lf.Array) -> lf.Array:
        """The mean of what is estimated, less that of gain·y."""
        expected = toolkit.apply(self.matrix, signal_mean) + noise_mean
        return toolkit.apply(self.wanted, signal_mean) - toolkit.apply(gain, expected)

    @property
    def definite(self) -> bool:
        """Whether both nominal covariances are positive definite."""
        return all(ball.center.factor.any(axis=-2).all() for ball in (self.signal, self.noise))

    def game(self) -> Game:
        """The game whose value is the best affine risk. Its gain is the `weighted` one."""
        signal, noise, target = self.signal, self.noise, self.weighted(self.wanted)
        # The means take no part, but they may be all that makes it a stack.
        matrix = self.matrix * np.ones((*self.stack, 1, 1)) if self.stack else self.matrix
        ignored = np.zeros((len(target), noise.dim))
        return Game.of(
            [
                Source(target, matrix, signal.center.factor, signal.radius),
                Source(ignored, np.eye(noise.dim), noise.center.factor, noise.radius),
            ]
        )

    def solve(
        self, game: Game, start: WarmStart | Certificate | None = None, *, aim: float = 1
    ) -> Certificate:
        """Solve ``game`` to the tolerance, or to ``aim`` if that is tighter."""
        return solve(game, tol=min(self.tol, aim), start=start, max_iterations=self.max_iterations)


def axes_of(
    model: lf.LinearModel,
    signal: WassersteinBall,
    noise: WassersteinBall,
    target: Any,
    weights: Any,
) -> toolkit.LinearAxes:
    """The orders that the arguments of `WassersteinMinimax` share."""
    balls = {"signal": signal, "noise": noise}
    x, y = (labels_that_matter(k, ball.names, ball.mean, ball.cov) for k, ball in balls.items())
    if target is not None:
        x["target"] = as_matrix(target, "target", signal.dim)[1].columns
    elif weights is not None:
        x["weights"] = checks.labels_of(weights).index
    return model.axes(x, y, {name: ball.index for name, ball in balls.items() if ball.stack})


def as_matrix(
    value: Any, name: str, columns: int, stack: tuple[int, ...] = ()
) -> tuple[lf.Array, checks.Labels]:
    """A matrix with so many columns, and its labels. A vector is a row, or the only column."""
    matrix = checks.as_array(value, name, ndim=tuple(range(3 + len(stack))), allow_complex=True)
    labels = checks.labels_of(value)
    if matrix.ndim < 2:
        matrix = matrix.reshape((-1, 1) if columns == 1 else (1, -1))
        labels = labels if columns == 1 and len(matrix) > 1 else checks.Labels(None, labels.index)
    if matrix.shape[-1] != columns:
        raise lf.InputError(
            f"{name} must have {columns} columns, but its shape is {np.shape(value)}."
        )
    stack_shape(**{"the problem": stack, name: matrix.shape[:-2]})
    return matrix, labels


def _as_weights(value: Any, count: int) -> lf.Array:
    entries = list(value.values()) if isinstance(value, dict) else value
    weights = checks.as_array(entries, "weights", ndim=1)
    if len(weights) != count or weights.min() <= 0:
        raise lf.InputError(
            f"weights must be {count} positive numbers, one for each estimated value, but there "
            f"are {len(weights)}, from {weights.min():g} up. To leave values out, pass target."
        )
    return weights
