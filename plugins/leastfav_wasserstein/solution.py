"""The best affine estimator, and what can be asked about it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein import plots, saddle, worst_case
from leastfav_wasserstein.ball import provenance
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.problem import Problem
from leastfav_wasserstein.solver.solve import Certificate


@attrs.frozen(eq=False, kw_only=True)
class WassersteinSolution(lf.Readable, lf.Record):
    """The estimator ``gain``·y + ``offset``, with certified bounds.

    `maximin_risk` ≤ the minimax risk of all estimators ≤ the best affine risk, and the last lies
    between `risk_lower` and `risk`. The maximin problem is solved when it is first asked about.
    """

    stored_as = "leastfav_wasserstein.WassersteinSolution"

    problem: Problem
    certificate: Certificate

    @property
    def gain(self) -> lf.Array:
        """(n, m)."""
        return self.certificate.gain

    @property
    def offset(self) -> lf.Array:
        """(n,): what makes the estimator unbiased at the nominal means."""
        return self.problem.signal.mean - self.gain @ self.problem.expected_y

    @property
    def risk(self) -> float:
        """No member of the balls gives this estimator a larger mean square error."""
        return self.certificate.upper

    @property
    def risk_lower(self) -> float:
        """No affine estimator guarantees less."""
        return self.certificate.lower

    @property
    def iterations(self) -> int:
        """The steps that the structured solver took; after a cvxpy solver, to finish its answer."""
        return self.certificate.iterations

    @property
    def guarantee(self) -> lf.Guarantee:
        """What `risk` bounds."""
        origins, confidence = provenance(signal=self.problem.signal, noise=self.problem.noise)
        sampling = ["the samples are independent, with tails no heavier than exponential"]
        sampling *= confidence is not None
        return lf.Guarantee(
            kind="mean_square_error",
            bound=self.risk,
            scope=f"for every signal within Wasserstein distance {self.problem.signal.radius:g} "
            f"and every noise within {self.problem.noise.radius:g} of its nominal distribution"
            + origins,
            assumptions=("y = Hx + w with x and w independent", *sampling),
            basis="certified" if confidence is None else "asymptotic",
            confidence=confidence,
        )

    def error_under(self, signal: Gaussian, noise: Gaussian) -> float:
        """The mean square error when x and w have these means and covariances."""
        nominal, gain = self.problem, self.gain
        for name, law, ball in (
            ("signal", signal, nominal.signal),
            ("noise", noise, nominal.noise),
        ):
            lf.checks.instance_of(law, name, Gaussian, "Gaussian(mean, cov)")
            if len(law.mean) != ball.dim:
                raise lf.InputError(f"{name} must have {ball.dim} dimensions, not {len(law.mean)}.")
        kept = np.eye(len(gain)) - gain @ nominal.matrix
        bias = kept @ (signal.mean - nominal.signal.mean) - gain @ (noise.mean - nominal.noise.mean)
        parts = bias, kept @ signal.factor, gain @ noise.factor
        return float(sum(np.vdot(part, part) for part in parts))

    @functools.cached_property
    def least_favorable(self) -> worst_case.LeastFavorable:
        """Normal distributions in the balls that bring the error to `risk`, within the gap."""
        return worst_case.least_favorable(self.problem, self.problem.game(), self.certificate)

    @property
    def maximin_risk(self) -> float:
        """No estimator at all, affine or not, guarantees less: the paper's (35)."""
        return self._solved_maximin().lower

    @property
    def maximin_gain(self) -> lf.Array:
        """The maximin problem's gain, which is not robust unless there is a saddle point."""
        return self._solved_maximin().gain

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
        return {
            "worst-case risk": toolkit.format_bound(self.risk, upper=True),
            "no affine estimator beats": toolkit.format_bound(self.risk_lower, upper=False),
        }

    def sections(self) -> list[toolkit.Table | str]:
        """The bounds, the verdict and the guarantee, for reading."""
        facts = {
            **self.facts(),
            "no estimator at all beats": toolkit.format_bound(
                self._first_maximin.lower, upper=False
            ),
            "saddle point": str(self.verdict),
        }
        return [toolkit.Table(facts.items()), f"Guarantee: {self.guarantee}"]

    def headline(self) -> str:
        n, m = self.gain.shape
        return f"{n} × {m} gain; {self.guarantee.headline()}"

    def plot(self, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:
        """Each coordinate's standard deviation: nominal, and least favorable."""
        return plots.spreads(self.problem, self.least_favorable, ax)

    def plot_saddle_region(
        self, ax: lf.plots.Axes | None = None, *, signal_radii: Any = None
    ) -> lf.plots.Axes:
        """The pairs of radii at which a saddle point exists, traced at ``signal_radii``."""
        return plots.saddle_region(self.problem, ax, signal_radii)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        # The region takes some three hundred solves.
        is_quick = self.problem.definite and max(self.gain.shape) <= 20
        return [self.plot, self.plot_saddle_region] if is_quick else [self.plot]

    @functools.cached_property
    def _first_maximin(self) -> Certificate:
        return saddle.first_maximin(self.problem, self.certificate)

    @functools.cached_property
    def _maximin(self) -> Certificate:
        return saddle.final_maximin(self.problem, self._first_maximin)

    def _solved_maximin(self) -> Certificate:
        self._maximin.require(self.problem.tol, self._maximin)
        return self._maximin
