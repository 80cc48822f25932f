"""The best affine estimator, and what can be asked about it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein import plots, saddle, worst_case
from leastfav_wasserstein.ball import origins_clause
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.problem import EstimationProblem
from leastfav_wasserstein.solver.matrices import plain, squares
from leastfav_wasserstein.solver.solve import Certificate
from leastfav_wasserstein.solver.stacks import pick


@attrs.frozen(eq=False, kw_only=True)
class WeightedError(lf.Guarantee):
    """A bound on Σ weightᵢ · errorᵢ², on average."""

    stored_as = "leastfav_wasserstein.WeightedError"

    kind: str = "weighted_mean_square_error"
    weights: lf.Array

    def claim(self) -> str:
        return "The weighted mean square error is at most"

    def score(self, trial: toolkit.Trial) -> toolkit.Score:
        return toolkit.Score(np.mean(trial.squared_errors() @ self.weights), at_most=self.bound)


@attrs.frozen(eq=False, kw_only=True)
class WassersteinSolution(lf.Readable, lf.Record):
    """The estimator ``gain``·y + ``offset``, with certified bounds.

    `maximin_risk` ≤ the minimax risk of all estimators ≤ the best affine risk, and the last lies
    between `risk_lower` and `risk`. The maximin problem is solved when it is first asked about.
    For a stack, the gain and the bounds have one more axis, and ``solution[i]`` is one problem's.
    """

    stored_as = "leastfav_wasserstein.WassersteinSolution"

    problem: EstimationProblem
    certificate: Certificate

    @property
    def gain(self) -> lf.Array:
        """(n, m), or a row for each row of the target."""
        return self.problem.weighted(self.certificate.gain, -0.5)

    @property
    def offset(self) -> lf.Array:
        """(n,): what makes the estimator unbiased at the nominal means."""
        return self.problem.bias(self.gain, self.problem.signal.mean, self.problem.noise.mean)

    @property
    def risk(self) -> Any:
        """No member of the balls gives this estimator a larger mean square error."""
        return self.certificate.upper

    @property
    def risk_lower(self) -> Any:
        """No affine estimator guarantees less."""
        return self.certificate.lower

    @property
    def iterations(self) -> Any:
        """The steps that the structured solver took; after a cvxpy solver, to finish its answer."""
        return self.certificate.iterations

    @functools.cached_property
    def guarantee(self) -> lf.Guarantee:
        """What `risk` bounds; for a stack, the largest `risk`."""
        problem, signal, noise = self.problem, self.problem.signal, self.problem.noise
        origins, confidence = origins_clause(signal=signal, noise=noise)
        sampling = ["the samples are independent, and hide no tails heavier than the lognormal's"]
        radii = [
            f"{ball.radius.min():g} to {ball.radius.max():g} (its own radius)"
            if np.ndim(ball.radius)
            else f"{ball.radius:g}"
            for ball in (signal, noise)
        ]
        each = f"in each of the {problem.stack[0]:,} problems, " if problem.stack else ""
        terms: dict[str, Any] = {
            "bound": float(np.max(self.risk)),
            "scope": f"{each}for every signal within Wasserstein distance {radii[0]} and every "
            f"noise within {radii[1]} of its nominal distribution{origins}",
            "assumptions": ("y = Hx + w with x and w independent", *sampling * bool(confidence)),
            "basis": "certified" if confidence is None else "asymptotic",
            "confidence": confidence,
        }
        if problem.weights is None:
            return lf.Guarantee(kind="mean_square_error", **terms)
        return WeightedError(weights=problem.weights, **terms)

    def __getitem__(self, place: int) -> WassersteinSolution:
        if not self.problem.stack:
            raise TypeError("only the solution of a stack has parts")
        certificate = pick(self.certificate, range(*self.problem.stack)[operator.index(place)])
        return WassersteinSolution(problem=self.problem[place], certificate=certificate)

    def error_under(self, signal: Gaussian, noise: Gaussian) -> Any:
        """The mean square error, with any weights, when x and w have these distributions."""
        problem, gain, nominal = self.problem, self.gain, self.problem.axes
        signal = problem.signal.center.matched(signal, "signal", nominal.states.labels)
        noise = problem.noise.center.matched(noise, "noise", nominal.channels.labels)
        shifts = signal.mean - problem.signal.mean, noise.mean - problem.noise.mean
        parts = (
            problem.bias(gain, *shifts)[..., None],
            (problem.wanted - gain @ problem.matrix) @ signal.factor,
            gain @ noise.factor,
        )
        return plain(sum(squares(problem.weighted(part)) for part in parts))

    @functools.cached_property
    def least_favorable(self) -> worst_case.LeastFavorable:
        """Normal distributions in the balls that bring the error to `risk`, within the gap."""
        return worst_case.least_favorable(self.problem, self.problem.game(), self.certificate)

    @property
    def maximin_risk(self) -> float:
        """No estimator at all, affine or not, guarantees less: the paper's (35)."""
        return float(self._solved_maximin().lower)

    @property
    def maximin_gain(self) -> lf.Array:
        """The maximin problem's gain, which is not robust unless there is a saddle point."""
        return self.problem.weighted(self._solved_maximin().gain, -0.5)

    @functools.cached_property
    def verdict(self) -> saddle.Verdict:
        """`saddle_point`, with its margin and what it rests on."""
        return saddle.decide(self.problem, self.certificate, self._first_maximin)

    @property
    def saddle_point(self) -> bool | None:
        """True if this estimator is minimax among all estimators; None if too close to call."""
        return self.verdict.exists

    def facts(self) -> Mapping[str, object]:
        """The bracket, as label and value."""
        if self.problem.stack:
            ranks: dict[str, Any] = {"least": np.min, "mean": np.mean, "largest": np.max}
            return {
                f"{name} worst-case risk": toolkit.format_bound(rank(self.risk), upper=True)
                for name, rank in ranks.items()
            }
        return {
            "worst-case risk": toolkit.format_bound(self.risk, upper=True),
            "no affine estimator beats": toolkit.format_bound(self.risk_lower, upper=False),
        }

    def sections(self) -> list[toolkit.Table | str]:
        """The bounds, the verdict and the guarantee, for reading."""
        facts = dict(self.facts())
        if not self.problem.stack:
            least = toolkit.format_bound(self._first_maximin.lower, upper=False)
            facts |= {"no estimator at all beats": least, "saddle point": str(self.verdict)}
        return [toolkit.Table(facts.items()), f"Guarantee: {self.guarantee}"]

    def headline(self) -> str:
        return f"{' × '.join(map(str, self.gain.shape))} gain; {self.guarantee.headline()}"

    def plot(self, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:
        """Each coordinate's nominal and least favorable deviation; for a stack, each risk."""
        if self.problem.stack:
            return plots.stack_risks(self.risk, ax)
        return plots.deviations(self.problem, self.least_favorable, ax)

    def plot_saddle_region(
        self, ax: lf.plots.Axes | None = None, *, signal_radii: Any = None
    ) -> lf.plots.Axes:
        """The pairs of radii at which a saddle point exists, traced at ``signal_radii``."""
        return plots.saddle_region(self.problem.single("The saddle region"), ax, signal_radii)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        # The region takes some three hundred solves.
        is_quick = (
            not self.problem.stack
            and self.problem.definite
            and max(self.problem.matrix.shape) <= 20
        )
        return [self.plot, self.plot_saddle_region] if is_quick else [self.plot]

    @functools.cached_property
    def _first_maximin(self) -> Certificate:
        return saddle.first_maximin(self.problem.single("The maximin problem"), self.certificate)

    @functools.cached_property
    def _maximin(self) -> Certificate:
        return saddle.final_maximin(self.problem, self._first_maximin)

    def _solved_maximin(self) -> Certificate:
        self._maximin.require(self.problem.tol, self._maximin)
        return self._maximin
