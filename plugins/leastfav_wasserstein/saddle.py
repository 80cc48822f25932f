"""Whether a saddle point exists, so that the best affine estimator is minimax among all."""

import functools
import math
from typing import Literal

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.problem import EstimationProblem
from leastfav_wasserstein.solver.game import Game
from leastfav_wasserstein.solver.matrices import compressed, gram, side_by_side
from leastfav_wasserstein.solver.solve import Certificate
from leastfav_wasserstein.solver.starts import WarmStart

ANSWERS = {True: "yes", False: "no", None: "too close to call"}
_TIGHT, _TIGHTEST = 1e-10, 1e-13
_WIDEST = 1e8
"""How many times the sufficient radius the search for the critical one goes."""


@attrs.frozen(eq=False, kw_only=True)
class Verdict(lf.Record):
    """Whether a saddle point exists (None: too close to call), and by what margin."""

    stored_as = "leastfav_wasserstein.Verdict"

    exists: bool | None
    margin: float
    """Negative without a saddle point. By "matrix", the least eigenvalue of I − KK'/γx − AA'/γw at
    the maximin solution (Theorem 3.6). By "values", maximin risk / affine risk − 1."""
    error: float
    """How far the margin may be off."""
    basis: Literal["matrix", "values"]

    def __str__(self) -> str:
        return f"{ANSWERS[self.exists]} (margin {self.margin:.2g})"


def first_maximin(problem: EstimationProblem, affine: Certificate) -> Certificate:
    """The paper's (35), solved as far as the verdict usually needs.

    That is tightly for the sake of Theorem 3.6's margin, and roughly where the solve is slow.
    """
    if not problem.definite and 0 in (problem.signal.radius, problem.noise.radius):
        return affine  # with one source to move, there is nothing to couple
    start = WarmStart(affine.gain, affine.prices)
    if _slow(problem):
        return attrs.evolve(problem, tol=1e-2).solve(_uncoupled(problem), start)
    return problem.solve(_uncoupled(problem), start, aim=_TIGHT if problem.definite else 1)


def final_maximin(problem: EstimationProblem, first: Certificate) -> Certificate:
    """The paper's (35), solved to the problem's tolerance if that can be done."""
    return _refined(problem, _uncoupled(problem), first, problem.tol)


def sufficient_condition(problem: EstimationProblem) -> bool:
    """Theorem 3.7: the product of the radii is at most that of the least standard deviations."""
    return bool(problem.signal.radius * problem.noise.radius <= sufficient_product(problem))


def decide(problem: EstimationProblem, affine: Certificate, maximin: Certificate) -> Verdict:
    """By Theorem 3.6 where it applies and is clear, and otherwise by the two values."""
    certain = sufficient_condition(problem) or _trivial(problem)
    uncoupled = _uncoupled(problem)
    if problem.definite and problem.wanted.any():
        margin, error = _margin(uncoupled, maximin)
        if abs(margin) <= error and not certain:
            maximin = _refined(problem, uncoupled, maximin, _TIGHTEST)
            margin, error = _margin(uncoupled, maximin)
        if certain or abs(margin) > error or maximin.upper >= affine.lower:
            exists = certain or (margin > 0 if abs(margin) > error else None)
            return Verdict(exists=exists, margin=margin, error=error, basis="matrix")
    for tol in (1e-4, problem.tol / 4) if _slow(problem) else (_TIGHT,):
        if maximin.upper >= affine.lower and not certain:
            affine = _refined(problem, problem.game(), affine, tol)
            maximin = _refined(problem, uncoupled, maximin, tol)
    least = (maximin.lower - affine.upper) / affine.upper
    most = min(maximin.upper - affine.lower, 0) / affine.upper
    agree = certain or attrs.evolve(affine, lower=maximin.lower).meets(problem.tol)
    exists = False if most < 0 else True if agree else None
    return Verdict(exists=exists, margin=most, error=most - least, basis="values")


def critical_noise_radius(
    problem: EstimationProblem, *, tol: float = 1e-7, far: float = math.inf
) -> float:
    """The first noise radius at which Theorem 3.6's margin turns negative: section 5.2.

    It is found to the relative accuracy ``tol``. Beyond ``far`` it may be given as infinity.
    """
    from scipy.optimize import brentq

    if problem.signal.radius == 0 or _trivial(problem):
        return math.inf
    if not problem.definite:
        raise lf.InputError(
            "The critical radius rests on Theorem 3.6, which needs signal and noise to have "
            "positive definite covariances. Read solve().saddle_point at the radii you care about, "
            "or shrink the singular covariance towards the identity."
        )
    game, solved = _uncoupled(problem), None

    @functools.cache  # solved again from another start, a margin near zero can change its sign
    def margin(radius: float) -> float:
        nonlocal solved
        resized = attrs.evolve(game, radius=np.array([game.radius[0], radius]))
        solved = problem.solve(resized, solved, aim=_TIGHTEST)
        solved.require(problem.tol, None)
        return _margin(resized, solved)[0]

    low = sufficient = sufficient_product(problem) / problem.signal.radius
    while margin(2 * low) > 0:
        if (low := 2 * low) > min(far, _WIDEST * sufficient):
            return math.inf
    return low if margin(low) <= 0 else float(brentq(margin, low, 2 * low, xtol=tol * low))


def _trivial(problem: EstimationProblem) -> bool:
    """Whether nothing is observed, or nothing is asked for."""
    return not (problem.matrix.any() and problem.wanted.any())


def _uncoupled(problem: EstimationProblem) -> Game:
    return attrs.evolve(problem.game(), coupled=False)


def sufficient_product(problem: EstimationProblem) -> float:
    if not problem.definite:
        return 0
    balls = problem.signal, problem.noise
    return math.prod(float(np.linalg.norm(ball.center.factor, -2)) for ball in balls)


def _slow(problem: EstimationProblem) -> bool:
    """Whether the maximin problem is both degenerate and too large for quick direct steps."""
    return not problem.definite and problem.matrix.size > 1_000


def _refined(problem: EstimationProblem, game: Game, known: Certificate, tol: float) -> Certificate:
    if known.meets(tol):
        return known
    found = attrs.evolve(problem, tol=tol).solve(game, known)
    return min(known, found, key=lambda certificate: certificate.upper - certificate.lower)


def _margin(game: Game, maximin: Certificate) -> tuple[float, float]:
    """The least eigenvalue of the coupled slack, and an estimate of its error.

    The risk's curvature is at least Σy in the gain and about γρ² in each log γ, so the gap limits
    how far each is from the optimum.
    """
    maps, inverse_prices = game.error_maps(maximin.gain), game.movable / maximin.prices
    loads = np.tensordot(inverse_prices, gram(maps), 1)
    observed = side_by_side(game.sensor @ maximin.attack.factor)
    reach = side_by_side(game.sensor * np.sqrt(inverse_prices)[:, None, None])
    leverage = np.linalg.norm(np.linalg.solve(compressed(observed), reach), 2)
    sensitivity = 2 * leverage + np.sqrt(game.per_budget(inverse_prices)).sum()
    error = 2 * sensitivity * math.sqrt(maximin.upper - maximin.lower)
    return float(1 - np.linalg.eigvalsh(loads)[-1]), float(error)
