"""The worst case of a given affine estimator, and the normal distributions that attain it."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.gaussian import Gaussian, as_mean, stack_shape
from leastfav_wasserstein.problem import EstimationProblem, as_matrix
from leastfav_wasserstein.solver.game import Game, Source
from leastfav_wasserstein.solver.matrices import adjoint, gram, per_matrix, plain, ratio, squares
from leastfav_wasserstein.solver.solve import Certificate
from leastfav_wasserstein.solver.stacks import choose

_CANDIDATES = 64
_ASCENT_STEPS = 100


@attrs.frozen(eq=False, kw_only=True)
class LeastFavorable(lf.Record):
    """Independent normal distributions of x and w in their balls, and the ``risk`` under them."""

    stored_as = "leastfav_wasserstein.LeastFavorable"

    signal: Gaussian
    noise: Gaussian
    risk: Any


@attrs.frozen(eq=False, kw_only=True)
class WorstCase(lf.Record):
    """A bracket on an estimator's largest mean square error over the two balls."""

    stored_as = "leastfav_wasserstein.WorstCase"

    risk: Any
    """No member of the balls exceeds it."""
    risk_lower: Any
    """What `least_favorable` attains."""
    least_favorable: LeastFavorable


def audit(
    problem: EstimationProblem, gain: Any, offset: Any = None, target: Any = None
) -> WorstCase:
    """The worst case of gain·y + offset as an estimate of target·x: the paper's (122)."""
    axes, signal, noise = problem.axes, problem.signal, problem.noise
    outputs = axes.states
    if target is not None:
        target, labels = as_matrix(target, "target", signal.dim)
        target = axes.states.joined(target=labels.columns).arrange("target", target)
        problem = attrs.evolve(problem, target=target, weights=None, names=labels.index)
    if problem.target is not None:
        outputs = lf.checks.Axis({"target": problem.names})
    count = len(problem.wanted)
    gain, labels = as_matrix(gain, "gain", noise.dim, problem.stack)
    if gain.shape[-2] != count:
        raise lf.InputError(
            f"gain must be {count} × {noise.dim}, a row for each estimated value, but it has "
            f"{gain.shape[-2]} rows. To estimate something other than x itself, pass target."
        )
    outputs = outputs.joined(gain=labels.index)
    gain = axes.channels.joined(gain=labels.columns).arrange("gain", gain)
    gain = np.broadcast_to(outputs.arrange("gain", gain, -2), (*problem.stack, count, noise.dim))

    # With the gain fixed, nothing is observed. A bias is one more source, of size up to 1.
    inputs = [
        (problem.wanted - gain @ problem.matrix, signal.center.factor, signal.radius),
        (-gain, noise.center.factor, noise.radius),
    ]
    if offset is not None:
        offset, labels = as_mean(offset, "offset", count, None)
        offset = outputs.joined(offset=labels.columns).arrange("offset", offset)
        stack_shape(**{"the problem": problem.stack or (1,), "offset": offset.shape[:-1]})
        if (bias := problem.bias(gain, signal.mean, noise.mean) - offset).any():
            inputs.append((bias.reshape(*problem.stack, -1, 1), np.zeros((1, 1)), 1.0))
    game = Game.of(
        [Source(problem.weighted(M), np.zeros((0, M.shape[-1])), L, size) for M, L, size in inputs]
    )
    certificate = problem.solve(game, aim=1e-9)
    worst = least_favorable(problem, game, certificate)
    attained = np.maximum(np.sqrt(worst.risk) - game.rounding(certificate.gain), 0) ** 2
    result = WorstCase(risk=certificate.upper, risk_lower=plain(attained), least_favorable=worst)
    certificate.require(problem.tol, result)
    return result


def least_favorable(
    problem: EstimationProblem, game: Game, certificate: Certificate
) -> LeastFavorable:
    """One pair of normal distributions as harmful to the certificate's gain as its attack.

    The means stay nominal unless moving them is needed to reach the lower bound.
    """
    attack, all_maps = certificate.attack, game.error_maps(certificate.gain)
    maps, nominal, bias = all_maps[:2], game.factor[:2], all_maps[2:, ..., :1].sum(axis=0)

    drift = attack.factor[:2] - nominal
    factor = nominal + drift * per_matrix(ratio(game.radius[:2], np.sqrt(squares(drift))))
    shift, variance = np.zeros_like(nominal[..., :1]), np.zeros_like(game.radius[:2])
    risk = squares(maps @ factor).sum(axis=0) + squares(bias)
    short = (risk < certificate.lower) | (squares(bias) > 0)
    if short.any() and attack.shifts is not None and attack.variance is not None:
        moved, harm = _fixed_shift(maps, bias, attack.shifts)
        harm += (squares(maps @ attack.factor[:2]) + attack.variance[:2] * squares(maps)).sum(
            axis=0
        )
        shifted = attack.factor[:2], moved, attack.variance[:2], harm
        factor, shift, variance, risk = choose(
            short & (harm > risk), shifted, (factor, shift, variance, risk)
        )

    def member(j: int, ball: WassersteinBall) -> Gaussian:
        cov = gram(factor[j, ..., : ball.dim, :]) + per_matrix(variance[j]) * np.eye(ball.dim)
        mean = ball.mean + shift[j, ..., : ball.dim, 0]
        return Gaussian.unchecked(mean, cov, ball.names, ball.index)

    return LeastFavorable(
        signal=member(0, problem.signal), noise=member(1, problem.noise), risk=plain(risk)
    )


def _fixed_shift(maps: lf.Array, bias: lf.Array, shifts: lf.Array) -> tuple[lf.Array, Any]:
    """One shift of each mean in place of the random ``shifts``, and the squared bias it causes.

    This is the rank-one step that ends the paper's section 4. Random signs, in the basis below,
    spend equal shares of both budgets; on average they do as much harm as the random shifts.
    """
    lengths = per_matrix(np.sqrt(squares(shifts[:2])))
    shares = gram(adjoint(shifts[:2] * ratio(1.0, lengths)))
    _, axes = np.linalg.eigh(shares[0] - shares[1])
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (axes.shape[-1], _CANDIDATES))
    along_bias = adjoint(shifts[2:, ..., :1, :])
    candidates = shifts[:2] @ np.concatenate([axes @ signs, *along_bias], axis=-1)
    for _ in range(_ASCENT_STEPS):  # never lowers the harm, which is convex in the shifts
        moved = candidates * ratio(lengths, np.linalg.norm(candidates, axis=-2, keepdims=True))
        errors = bias + (maps @ moved).sum(axis=0)
        candidates = adjoint(maps) @ errors
    harm = (np.abs(errors) ** 2).sum(axis=-2)
    best = per_matrix(harm.argmax(axis=-1))[None]
    return np.take_along_axis(moved, best, axis=-1), harm.max(axis=-1)
