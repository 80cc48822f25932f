"""The estimator whose worst mean square error over two Wasserstein balls is least."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Self

import attrs

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein import plots, saddle, worst_case
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.path import WassersteinPath, solve_path
from leastfav_wasserstein.problem import EstimationProblem, axes_of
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
    def risk(self) -> Any:
        """An upper bound on the mean square error for one y; for a stack, one for each."""
        return self.solution.risk

    @property
    def risk_lower(self) -> Any:
        """No affine estimator guarantees less."""
        return self.solution.risk_lower

    @property
    def least_favorable(self) -> worst_case.LeastFavorable:
        """Normal distributions in the balls that bring the error to `risk`."""
        return self.solution.least_favorable

    def facts(self) -> Mapping[str, object]:
        return self.solution.facts()

    def limits(self) -> lf.plots.Limits:
        return plots.error_limits(self.solution.problem, self.risk, self.value)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        return [self.plot, *self.solution.panels()]


@attrs.frozen(eq=False)
class WassersteinMinimax(lf.Estimator):
    """The affine estimator of x from y = Hx + w with the least worst-case mean square error.

    x and w are independent, and their distributions lie anywhere in the balls ``signal`` and
    ``noise``. This is problem (62) of "Exactly or Approximately Wasserstein Distributionally Robust
    Estimation According to Wasserstein Radii Being Small or Large". Everything may be complex. If
    the model or a ball is a stack, each of its problems is solved.

    Args:
        target: A matrix L, to estimate Lx in place of x.
        weights: Of the estimated values' squared errors.
        tol: The relative gap of the certified bracket.
        solver: A cvxpy solver, or "cvxpy", to replace the default.

    >>> ball = WassersteinBall(cov=1, radius=2)
    >>> solution = WassersteinMinimax(lf.LinearModel(1), signal=ball, noise=ball).solve()
    >>> round(solution.risk, 4), round(solution.maximin_risk, 4), solution.saddle_point
    (5.0, 4.5, False)
    """

    model: lf.LinearModel
    signal: WassersteinBall
    noise: WassersteinBall
    target: Any = attrs.field(default=None, kw_only=True)
    weights: Any = attrs.field(default=None, kw_only=True)
    tol: float = attrs.field(default=TOL, converter=lf.checks.as_tol, kw_only=True)
    max_iterations: int = attrs.field(
        default=MAX_ITERATIONS, converter=lf.checks.as_max_iterations, kw_only=True
    )
    solver: str | None = attrs.field(default=None, kw_only=True)
    problem: EstimationProblem = attrs.field(init=False, repr=False)

    @problem.default
    def _problem(self) -> EstimationProblem:
        lf.checks.instance_of(self.model, "model", lf.LinearModel, "LinearModel(matrix)")
        problem = EstimationProblem.of(
            self.model,
            self.signal,
            self.noise,
            target=self.target,
            weights=self.weights,
            tol=self.tol,
            max_iterations=self.max_iterations,
        )
        if self.solver is not None:
            semidefinite.choose_solver(self.solver, max(problem.single("cvxpy").matrix.shape))
        return problem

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
        target: Any = None,
        weights: Any = None,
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
        aim = {"target": target, "weights": weights}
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
            **aim,
        )
        return cls(model, signal, noise, tol=tol, max_iterations=max_iterations, **aim)

    def path(self, signal_radii: Any = None, noise_radii: Any = None) -> WassersteinPath:
        """The solution at each pair of radii, with warm starts. One radius serves every pair."""
        return solve_path(self.problem.single("A path"), signal_radii, noise_radii)

    def solve(self) -> WassersteinSolution:
        """The gain and its bounds. They do not depend on the data, and are computed once."""
        return self._solution

    def estimate(self, y: Any) -> WassersteinEstimate:
        """The estimate from one vector (m,), or from each row of (N, m).

        For a stack of B problems, ``y`` is (B, m) or (N, B, m).
        """
        problem = self.problem
        vectors, labels = self._axes.read(y, problem.stack)
        solution = self.solve()
        # Centred first, so that a far mean does not cancel after the product.
        centred = vectors - (
            toolkit.apply(problem.matrix, problem.signal.mean) + problem.noise.mean
        )
        return WassersteinEstimate(
            value=toolkit.apply(problem.wanted, problem.signal.mean)
            + toolkit.apply(solution.gain, centred),
            guarantee=solution.guarantee,
            solution=solution,
            names=problem.names or (labels.columns if problem.target is None else None),
            index=labels.index,
        ).made_by(self, y)

    def worst_case(
        self, gain: Any, offset: Any = None, *, target: Any = None
    ) -> worst_case.WorstCase:
        """The largest mean square error of any estimator gain·y + offset over the two balls.

        Without ``offset`` it is unbiased at the nominal means, and the bracket closes; with another
        offset it may stay open. A ``target`` replaces this estimator's own target and weights.
        """
        return worst_case.audit(self.problem, gain, offset, target)

    @property
    def sufficient_condition(self) -> bool:
        """Whether the radii are so small that a saddle point must exist (Theorem 3.7)."""
        return saddle.sufficient_condition(self.problem.single("The sufficient condition"))

    def critical_noise_radius(self) -> float:
        """The noise radius at which the saddle point is lost, for this signal ball, or infinity."""
        return saddle.critical_noise_radius(self.problem.single("The critical radius"))

    @functools.cached_property
    def _axes(self) -> toolkit.LinearAxes:
        return axes_of(self.model, self.signal, self.noise, self.target, self.weights)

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
