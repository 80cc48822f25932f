"""The worst case of a given affine estimator, and the normal distributions that attain it."""

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.problem import Problem, as_matrix
from leastfav_wasserstein.solver.game import Game, Source
from leastfav_wasserstein.solver.matrices import ratio, squares
from leastfav_wasserstein.solver.solve import Certificate

_CANDIDATES = 64
_ASCENT_STEPS = 100


@attrs.frozen(eq=False, kw_only=True)
class LeastFavorable(lf.Record):
    """Independent normal distributions of x and w in their balls, and the ``risk`` under them."""

    stored_as = "leastfav_wasserstein.LeastFavorable"

    signal: Gaussian
    noise: Gaussian
    risk: float


@attrs.frozen(eq=False, kw_only=True)
class WorstCase(lf.Record):
    """A bracket on an estimator's largest mean square error over the two balls."""

    stored_as = "leastfav_wasserstein.WorstCase"

    risk: float
    """No member of the balls exceeds it."""
    risk_lower: float
    """What `least_favorable` attains."""
    least_favorable: LeastFavorable


def audit(problem: Problem, gain: Any, offset: Any = None, target: Any = None) -> WorstCase:
    """The worst case of gain·y + offset as an estimate of target·x: the paper's (122)."""
    m, n = problem.matrix.shape
    target = np.eye(n) if target is None else as_matrix(target, "target", n)
    gain = as_matrix(gain, "gain", m)
    if len(gain) != len(target):
        raise lf.InputError(
            f"gain must be {len(target)} × {m}, a row for each estimated value, but it has "
            f"{len(gain)} rows. To estimate something other than x itself, pass target."
        )
    bias = np.zeros(len(gain))
    if offset is not None:
        offset = lf.checks.as_array(offset, "offset", ndim=(0, 1))
        if offset.shape not in ((), bias.shape):
            raise lf.InputError(f"offset must have {len(gain)} values, but it has {len(offset)}.")
        bias = target @ problem.signal.mean - gain @ problem.expected_y - offset

    # With the gain fixed, nothing is observed. A bias is one more source: a number from -1 to 1.
    inputs = [
        (target - gain @ problem.matrix, problem.signal.center.factor, problem.signal.radius),
        (-gain, problem.noise.center.factor, problem.noise.radius),
        *([(bias[:, None], np.zeros((1, 1)), 1.0)] if bias.any() else []),
    ]
    game = Game.of([Source(error, np.zeros((0, len(L))), L, radius) for error, L, radius in inputs])
    certificate = problem.solve(game, aim=1e-9)
    worst = least_favorable(problem, game, certificate)
    attained = max(math.sqrt(worst.risk) - game.rounding(certificate.gain), 0) ** 2
    result = WorstCase(risk=certificate.upper, risk_lower=attained, least_favorable=worst)
    certificate.require(problem.tol, result)
    return result


def least_favorable(problem: Problem, game: Game, certificate: Certificate) -> LeastFavorable:
    """One pair of normal distributions as harmful to the certificate's gain as its attack.

    The means stay nominal unless moving them is needed to reach the lower bound.
    """
    attack, all_maps = certificate.attack, game.error_maps(certificate.gain)
    maps, nominal, bias = all_maps[:2], game.factor[:2], all_maps[2:].sum(axis=(0, 2))

    drift = attack.factor[:2] - nominal
    factor = nominal + drift * ratio(game.radius[:2], np.sqrt(squares(drift)))[:, None, None]
    shift, variance = np.zeros(nominal.shape[:2]), np.zeros(2)
    risk = squares(maps @ factor).sum() + bias @ bias
    short = risk < certificate.lower or bias.any()
    if short and attack.shifts is not None and attack.variance is not None:
        moved, harm = _fixed_shift(maps, bias, attack.shifts)
        harm += squares(maps @ attack.factor[:2]).sum() + attack.variance[:2] @ squares(maps)
        if harm > risk:
            factor, shift, variance, risk = attack.factor, moved, attack.variance, harm

    def member(j: int, center: lf.Array) -> Gaussian:
        k = len(center)
        cov = factor[j, :k] @ factor[j, :k].T + variance[j] * np.eye(k)
        return Gaussian.unchecked(center + shift[j, :k], cov)

    return LeastFavorable(
        signal=member(0, problem.signal.mean), noise=member(1, problem.noise.mean), risk=float(risk)
    )


def _fixed_shift(maps: lf.Array, bias: lf.Array, shifts: lf.Array) -> tuple[lf.Array, float]:
    """One shift of each mean in place of the random ``shifts``, and the squared bias it causes.

    This is the rank-one step that ends the paper's section 4. Random signs, in the basis below,
    spend equal shares of both budgets; on average they do as much harm as the random shifts.
    """
    lengths = np.sqrt(squares(shifts[:2]))[:, None, None]
    unit = shifts[:2] * ratio(1.0, lengths)
    _, axes = np.linalg.eigh(unit[0].T @ unit[0] - unit[1].T @ unit[1])
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(axes), _CANDIDATES))
    along_bias = shifts[2:, 0].T
    candidates = shifts[:2] @ np.hstack([axes @ signs, along_bias])
    for _ in range(_ASCENT_STEPS):  # never lowers the harm, which is convex in the shifts
        moved = candidates * ratio(lengths, np.linalg.norm(candidates, axis=1, keepdims=True))
        errors = bias[:, None] + (maps @ moved).sum(axis=0)
        candidates = maps.mT @ errors
    harm = (errors**2).sum(axis=0)
    return moved[:, :, harm.argmax()], float(harm.max())
