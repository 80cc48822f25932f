"""The estimator whose worst mean square error over two Wasserstein balls is least."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein import plots, saddle, worst_case
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.path import WassersteinPath, solve_path
from leastfav_wasserstein.problem import Problem
from leastfav_wasserstein.radii.choice import balls_from_samples
from leastfav_wasserstein.solution import WassersteinSolution
from leastfav_wasserstein.solver import semidefinite
from leastfav_wasserstein.solver.solve import MAX_ITERATIONS, TOL


@attrs.frozen(eq=False, kw_only=True)
class WassersteinEstimate(lf.Estimate):
    """An estimate of x from one y, or from each row of several, with the ``solution`` behind it."""

    stored_as = "leastfav_wasserstein.WassersteinEstimate"

    solution: WassersteinSolution

    @property
    def risk(self) -> float:
        """An upper bound on the mean square error for one y, over both balls."""
        return self.solution.risk

    @property
    def risk_lower(self) -> float:
        """No affine estimator guarantees less."""
        return self.solution.risk_lower

    @property
    def least_favorable(self) -> worst_case.LeastFavorable:
        """Normal distributions in the balls that bring the error to `risk`."""
        return self.solution.least_favorable

    def facts(self) -> Mapping[str, object]:
        return self.solution.facts()

    def limits(self) -> lf.plots.Limits:
        return lf.plots.Limits.around(self.value, self.risk**0.5, plots.TOTAL_ERROR)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        return [self.plot, *self.solution.panels()]


@attrs.frozen(eq=False)
class WassersteinMinimax(lf.Estimator):
    """The affine estimator of x from y = Hx + w with the least worst-case mean square error.

    x and w are independent, and their distributions lie anywhere in the balls ``signal`` and
    ``noise``. This is problem (62) of "Exactly or Approximately Wasserstein Distributionally Robust
    Estimation According to Wasserstein Radii Being Small or Large". ``tol`` is the relative gap of
    the certified bracket. ``solver`` names a cvxpy solver, or "cvxpy", to replace the default.

    >>> ball = WassersteinBall(cov=1, radius=2)
    >>> solution = WassersteinMinimax(lf.LinearModel(1), signal=ball, noise=ball).solve()
    >>> round(solution.risk, 4), round(solution.maximin_risk, 4), solution.saddle_point
    (5.0, 4.5, False)
    """

    model: lf.LinearModel
    signal: WassersteinBall
    noise: WassersteinBall
    tol: float = attrs.field(default=TOL, converter=lf.checks.as_tol, kw_only=True)
    max_iterations: int = attrs.field(
        default=MAX_ITERATIONS, converter=lf.checks.as_max_iterations, kw_only=True
    )
    solver: str | None = attrs.field(default=None, kw_only=True)
    problem: Problem = attrs.field(init=False, repr=False)

    @problem.default
    def _problem(self) -> Problem:
        lf.checks.instance_of(self.model, "model", lf.LinearModel, "LinearModel(matrix)")
        if self.solver is not None:
            semidefinite.choose_solver(self.solver, max(self.model.matrix.shape))
        return Problem(
            matrix=self.model.matrix,
            signal=self.signal,
            noise=self.noise,
            tol=self.tol,
            max_iterations=self.max_iterations,
        )

    def __attrs_post_init__(self) -> None:
        lf.checks.same_order(self._labels)

    @classmethod
    def from_samples(
        cls,
        model: lf.LinearModel,
        signal: Any,
        noise: Any,
        *,
        radii: str = "coverage",
        confidence: float = 0.95,
        folds: int = 5,
        center: str = "ledoit_wolf",
        signal_mean: Any = None,
        noise_mean: Any = None,
        rng: toolkit.Seed = 0,
        tol: float = TOL,
        max_iterations: int = MAX_ITERATIONS,
    ) -> Self:
        """The estimator from independent samples of x and of w, one in each row.

        With ``radii="coverage"`` both balls together hold the truth with probability about
        ``confidence`` or more, and the bound is about the real error. With "cross_validation" the
        radii minimise the error on held-out ``folds``, and the bound may miss the real error.
        ``center`` is "ledoit_wolf" or "empirical". Give a mean if it is known. A `WassersteinBall`
        in place of either sample is kept as it is.
        """
        signal, noise = balls_from_samples(
            model,
            signal,
            noise,
            radii=radii,
            confidence=confidence,
            folds=folds,
            center=center,
            means=(signal_mean, noise_mean),
            rng=rng,
        )
        return cls(model, signal, noise, tol=tol, max_iterations=max_iterations)

    def path(self, signal_radii: Any = None, noise_radii: Any = None) -> WassersteinPath:
        """The solution at each pair of radii, with warm starts. One radius serves every pair."""
        return solve_path(self.problem, signal_radii, noise_radii)

    def solve(self) -> WassersteinSolution:
        """The gain and its bounds. They do not depend on the data, and are computed once."""
        return self._solution

    def estimate(self, y: Any) -> WassersteinEstimate:
        """The estimate from one vector (m,), or from each row of (N, m)."""
        vectors, labels = lf.checks.as_vectors(y, self.noise.dim), lf.checks.labels_of(y)
        channels = labels.columns if vectors.ndim == 2 else labels.index
        wanted = self.noise.names or self.model.labels["matrix"].index or self.signal.names
        vectors = vectors[..., lf.checks.label_order(channels, wanted)]
        solution = self.solve()
        return WassersteinEstimate(
            value=self.signal.mean + (vectors - self.problem.expected_y) @ solution.gain.T,
            guarantee=solution.guarantee,
            solution=solution,
            names=self.signal.names
            or self.model.labels["matrix"].columns
            or (channels if self._denoises else None),
            index=labels.index if vectors.ndim == 2 else None,
        )

    def worst_case(
        self, gain: Any, offset: Any = None, *, target: Any = None
    ) -> worst_case.WorstCase:
        """The largest mean square error of any estimator gain·y + offset over the two balls.

        Without ``offset`` it is unbiased at the nominal means, and the bracket closes; with another
        offset it may stay open. A matrix ``target`` makes it an estimator of target·x.
        """
        given = {"gain": gain, "offset": offset, "target": target}
        lf.checks.same_order(self._labels | {k: lf.checks.labels_of(v) for k, v in given.items()})
        return worst_case.audit(self.problem, gain, offset, target)

    @property
    def sufficient_condition(self) -> bool:
        """Whether the radii are so small that a saddle point must exist (Theorem 3.7)."""
        return saddle.sufficient_condition(self.problem)

    def critical_noise_radius(self) -> float:
        """The noise radius at which the saddle point is lost, for this signal ball, or infinity."""
        return saddle.critical_noise_radius(self.problem)

    @property
    def _labels(self) -> dict[str, toolkit.Labels]:
        balls = {
            "signal": toolkit.Labels(self.signal.names),
            "noise": toolkit.Labels(self.noise.names),
        }
        return self.model.labels | balls

    @functools.cached_property
    def _solution(self) -> WassersteinSolution:
        game, start = self.problem.game(), None
        if self.solver is not None:
            solver = semidefinite.choose_solver(self.solver, max(self.model.matrix.shape))
            start = semidefinite.propose(game, solver, self.tol)
        solution = WassersteinSolution(
            problem=self.problem, certificate=self.problem.solve(game, start)
        )
        solution.certificate.require(self.tol, solution)
        return solution

    @functools.cached_property
    def _denoises(self) -> bool:
        """Whether H = I, so that x has the channels of y."""
        return self.noise.names is None and np.array_equal(
            self.model.matrix, np.eye(self.noise.dim)
        )
