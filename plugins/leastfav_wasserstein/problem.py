"""An estimation problem: y = Hx + w, with a ball for x and a ball for w."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.solver.game import Game, Source
from leastfav_wasserstein.solver.solve import MAX_ITERATIONS, Certificate, solve
from leastfav_wasserstein.solver.starts import WarmStart

MAX_DIM = 3_000


@attrs.frozen(eq=False, kw_only=True)
class Problem(lf.Record):
    """The matrix H and the two balls, with the tolerance and the iteration limit of every solve."""

    stored_as = "leastfav_wasserstein.Problem"

    matrix: lf.Array
    signal: WassersteinBall
    noise: WassersteinBall
    tol: float
    max_iterations: int = MAX_ITERATIONS

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        m, n = self.matrix.shape
        for name, ball, dim, axis in (
            ("signal", self.signal, n, "columns"),
            ("noise", self.noise, m, "rows"),
        ):
            lf.checks.instance_of(ball, name, WassersteinBall, "WassersteinBall(cov, radius)")
            if ball.dim != dim:
                raise lf.InputError(
                    f"{name} must have a {dim} × {dim} covariance, as the model's matrix has {dim} "
                    f"{axis}, but it is {ball.dim} × {ball.dim}. For one variance v in every "
                    f"coordinate, pass cov=v * numpy.eye({dim})."
                )
        if max(m, n) > MAX_DIM:
            raise lf.LimitError(
                f"The model's matrix is {m:,} × {n:,}; the limit is {MAX_DIM:,} on each side. "
                "Project x or y on fewer coordinates first."
            )

    @property
    def expected_y(self) -> lf.Array:
        """The mean of y under the nominal distributions."""
        return self.matrix @ self.signal.mean + self.noise.mean

    @property
    def definite(self) -> bool:
        """Whether both nominal covariances are positive definite."""
        return all(ball.center.factor.any(axis=0).all() for ball in (self.signal, self.noise))

    def game(self) -> Game:
        """The game whose value is the best affine risk."""
        signal, noise = self.signal, self.noise
        m, n = self.matrix.shape
        return Game.of(
            [
                Source(np.eye(n), self.matrix, signal.center.factor, signal.radius),
                Source(np.zeros((n, m)), np.eye(m), noise.center.factor, noise.radius),
            ]
        )

    def solve(
        self, game: Game, start: WarmStart | Certificate | None = None, *, aim: float = 1
    ) -> Certificate:
        """Solve ``game`` to the tolerance, or to ``aim`` if that is tighter."""
        return solve(game, tol=min(self.tol, aim), start=start, max_iterations=self.max_iterations)


def as_matrix(value: Any, name: str, columns: int) -> lf.Array:
    """A matrix with this many columns. A vector is one row, or a column if there is only one."""
    matrix = lf.checks.as_array(value, name, ndim=(0, 1, 2))
    if matrix.ndim < 2:
        matrix = matrix.reshape((-1, 1) if columns == 1 else (1, -1))
    if matrix.shape[1] != columns:
        raise lf.InputError(
            f"{name} must have {columns} columns, but its shape is {np.shape(value)}."
        )
    return matrix
