"""One primal-dual Newton step towards the least of `Defence.risk` − μ(log det S + Σ log γ).

The multipliers of the slack S and of the prices γ are variables in their own right, and so are the
worst errors Y. That keeps the steps long where a singular covariance puts the optimum on an edge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.game import Defence, Game
from leastfav_wasserstein.solver.kronecker import KroneckerSum, NewtonSystem
from leastfav_wasserstein.solver.matrices import (
    adjoint,
    flattened,
    gram,
    inner,
    is_definite,
    per_matrix,
    ratio,
    shaped_like,
    squares,
)

_REACH = 0.95
"""The share of the way to a boundary that a step may go."""


class Duals(NamedTuple):
    """Λ for the slack, each price times its multiplier, and Y."""

    multiplier: lf.Array
    surplus: lf.Array
    errors: lf.Array


class _Geometry(NamedTuple):
    """What the system and the dual step share."""

    inflation: lf.Array
    """T = (I − P)⁻¹."""
    normals: lf.Array
    """G = MC'/γ, so that a step dA relieves the load P by dA·G' + G·dA'."""
    metric: lf.Array
    """Nesterov and Todd's scaling D, for which DSD = Λ."""
    unit: lf.Array
    """Has unit'·Λ·unit = I."""
    inverse_slack: lf.Array


def step(
    game: Game,
    defence: Defence,
    duals: Duals,
    barrier: Any,
    solve: Callable[[NewtonSystem, lf.Array], lf.Array],
) -> tuple[Defence, Duals, Any] | None:
    """The next point for μ = ``barrier``, and the share of the full step that was taken.

    The step is in the gain and in the relative change of each price. None if it does not descend.
    """
    geometry = _geometry(game, defence, duals.multiplier)
    worst, normals = defence.errors, geometry.normals
    central = per_matrix(barrier) * geometry.inverse_slack
    pull = worst @ adjoint(game.observed_factor + adjoint(normals) @ worst) + central @ normals
    spent = inner(gram(worst) + central, defence.loads) + barrier * game.movable
    overspent = (spent - defence.prices * game.budget) / 2
    rhs = np.concatenate([flattened(pull.sum(axis=0)), overspent.T], axis=-1)
    solution = solve(_system(game, defence, duals, geometry), rhs)
    solution[np.isnan(solution)] = 0  # no step where the system is singular
    gain_step = shaped_like(defence.gain, solution[..., : -len(spent)])
    price_step = solution[..., -len(spent) :].T

    slope = 2 * np.vecdot(rhs, solution)
    if not (found := _line_search(game, defence, gain_step, price_step, barrier, slope)):
        return None
    moved, primal_length = found
    relief = gain_step @ adjoint(normals)
    relief = relief + adjoint(relief) + defence.loads * per_matrix(price_step)
    change = central - duals.multiplier - geometry.metric @ game.combine(relief) @ geometry.metric
    change = (change + adjoint(change)) / 2
    growth = ratio(barrier, duals.surplus) - game.movable - price_step
    least = np.linalg.eigvalsh(adjoint(geometry.unit) @ change @ geometry.unit)[..., 0]
    fall = -np.minimum(least, growth).min(axis=0)
    # Multipliers that ran ahead of the gain would forget the curvature that held it back.
    length = np.minimum(_REACH / np.maximum(fall, _REACH), primal_length)
    errors = worst - geometry.inflation @ (relief @ duals.errors + gain_step @ game.observed_factor)
    duals = Duals(
        duals.multiplier + per_matrix(length) * change,
        duals.surplus * (1 + length * growth) * (1 + primal_length * price_step),
        duals.errors + per_matrix(length) * (errors - duals.errors),
    )
    return moved, duals, length


def _geometry(game: Game, defence: Defence, multiplier: lf.Array) -> _Geometry:
    root = defence.slack_root
    products, axes = np.linalg.eigh(adjoint(root) @ multiplier @ root)
    sizes = np.sqrt(np.abs(products))[..., None, :]
    dual_axes = np.linalg.solve(adjoint(root), axes)
    return _Geometry(
        inflation=np.asarray(np.linalg.inv(game.identity - defence.loads)),
        normals=defence.maps @ adjoint(game.sensor) * defence.inverse_prices,
        metric=dual_axes * sizes @ adjoint(dual_axes),
        unit=root @ axes / sizes,
        inverse_slack=gram(dual_axes),
    )


def _system(game: Game, defence: Defence, duals: Duals, geometry: _Geometry) -> NewtonSystem:
    """Half the Hessian. With N = dM − M·dγ/γ, each source adds to its quadratic form

        tr[(dM·L + dP·Y)'T(dM·L + dP·Y)] + tr[(YY' + Λ)NN']/γ,

    and each slack adds ½tr(D·dS·D·dS).
    """
    inflation, normals, metric = geometry.inflation, geometry.normals, geometry.metric
    observed = game.observed_factor + adjoint(normals) @ duals.errors
    error_cov, correlation = gram(duals.errors), duals.errors @ adjoint(observed)
    inflated, reach = inflation @ normals, game.sensor_gram * defence.inverse_prices
    normal = game.combine(normals)
    pulled = metric @ normal
    lefts = np.concatenate([inflation, error_cov, duals.multiplier, metric])
    smooth = gram(observed), adjoint(normals) @ inflated + reach, game.combine(reach)
    rights = np.concatenate([*smooth, adjoint(normal) @ pulled])
    count, slacks = len(inflation), len(metric)
    partner = [*range(count, 2 * count), *range(count), *range(2 * count, 2 * count + slacks)]
    operator = KroneckerSum(lefts, rights, np.concatenate([inflated, correlation, pulled]), partner)

    excess, scaled_loads = inflation - game.identity, metric @ defence.loads
    border = excess @ correlation + error_cov @ inflated + duals.multiplier @ normals
    own = inner(error_cov, excess) + inner(duals.multiplier, defence.loads) + duals.surplus / 2
    shared = np.einsum("i...ab,j...ba->...ij", scaled_loads, scaled_loads).real / 2
    corner = (own + (1 - game.movable)).T[..., None] * np.eye(count)
    corner += shared * (1 if game.coupled else np.eye(count))

    def bases() -> tuple[lf.Array, lf.Array]:
        """The slack's term ties a'·dA·g to its mirror image, for pairs of a and g = G'a, and grows
        without bound. If one source fills the slack alone, so does its own, for the pairs Y and CF.
        """
        size = np.sqrt(lefts[count:-slacks].sum(axis=0).trace().real / len(game.identity)) / 20
        stiffness, image = size * metric.sum(axis=0), size * pulled.sum(axis=0)
        filling = (excess.conj() * duals.multiplier).sum(axis=(1, 2)).real / squares(metric).max()
        if filling[j := filling.argmax()] > 0.7:
            stiffness, image = stiffness + error_cov[j], image + correlation[j]
        mean_right = np.tensordot(np.einsum("kii", lefts[:-slacks]).real, rights[:-slacks], 1)
        return _paired_bases(stiffness, image, mean_right)

    return NewtonSystem(operator, border + scaled_loads @ pulled, corner, bases)


def _paired_bases(left: lf.Array, image: lf.Array, right: lf.Array) -> tuple[lf.Array, lf.Array]:
    """U and V that make U'·left·U and V'·right·V the identity, and U'·image·V diagonal."""
    u, v = (adjoint(np.linalg.inv(np.linalg.cholesky(metric))) for metric in (left, right))
    left_axes, _, right_axes = np.linalg.svd(adjoint(u) @ image @ v)
    return u @ left_axes, v @ adjoint(right_axes)


def _line_search(
    game: Game,
    defence: Defence,
    gain_step: lf.Array,
    price_step: lf.Array,
    barrier: Any,
    slope: Any,
) -> tuple[Defence, Any] | None:
    """Backtrack until the merit falls and the slack keeps a hundredth of its size.

    The games of a stack that take too long over it get a length of zero.
    """

    def merit(point: Defence) -> Any:
        volume = 2 * np.log(point.slack_root.diagonal(0, -2, -1).real).sum(axis=(0, -1))
        return point.risk - barrier * (volume + np.log(point.prices).sum(axis=0))

    current = merit(defence) + game.rounding(defence.gain) * defence.risk**0.5
    length = _REACH / np.maximum(-price_step.min(axis=0), _REACH)
    for attempt in range(40):
        prices = defence.prices * (1 + length * price_step)
        trial = Defence.at(game, defence.gain + per_matrix(length) * gain_step, prices)
        good = merit(trial) <= current - 1e-4 * length * slope if trial else np.False_
        if trial and np.count_nonzero(good):
            good = good & is_definite(trial.slack - defence.slack / 100).all(axis=0)
            if np.count_nonzero(good) == good.size:
                return trial, length
        shorter = 0 if attempt > 10 and good.any() else max(0.9 - 0.1 * attempt, 0.5)
        length = np.where(good, length, length * shorter)
    return None
