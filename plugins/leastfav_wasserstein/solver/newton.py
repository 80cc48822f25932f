"""One primal-dual Newton step towards the least of `Defence.risk` − μ(log det S + Σ log γ).

The multipliers of the slack S and of the prices γ are variables in their own right, and so are the
worst errors Y. That keeps the steps long where a singular covariance puts the optimum on an edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.game import Defence, Game
from leastfav_wasserstein.solver.kronecker import KroneckerSum, NewtonSystem
from leastfav_wasserstein.solver.matrices import inner, ratio, squares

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
    barrier: float,
    solve: Callable[[NewtonSystem, lf.Array], lf.Array],
) -> tuple[Defence, Duals, float] | None:
    """The next point for μ = ``barrier``, and the share of the full step that was taken.

    The step is in the gain and in the relative change of each price. None if it does not descend.
    """
    geometry = _geometry(game, defence, duals.multiplier)
    worst, normals, central = defence.errors, geometry.normals, barrier * geometry.inverse_slack
    pull = worst @ (game.observed_factor + normals.mT @ worst).mT + central @ normals
    spent = inner(worst @ worst.mT + central, defence.loads) + barrier * game.movable
    rhs = np.concatenate([pull.sum(axis=0).ravel(), (spent - defence.prices * game.radius**2) / 2])
    solution = solve(_system(game, defence, duals, geometry), rhs)
    size = defence.gain.size
    gain_step, price_step = solution[:size].reshape(defence.gain.shape), solution[size:]

    found = _line_search(game, defence, gain_step, price_step, barrier, 2 * float(rhs @ solution))
    if found is None:
        return None
    moved, primal_length = found
    relief = gain_step @ normals.mT
    relief = relief + relief.mT + defence.loads * price_step[:, None, None]
    change = central - duals.multiplier - geometry.metric @ game.pool(relief) @ geometry.metric
    change = (change + change.mT) / 2
    growth = ratio(barrier, duals.surplus) - game.movable - price_step
    fall = -min(np.linalg.eigvalsh(geometry.unit.mT @ change @ geometry.unit).min(), growth.min())
    # Multipliers that ran ahead of the gain would forget the curvature that held it back.
    length = min(_REACH / max(fall, _REACH), primal_length)
    errors = worst - geometry.inflation @ (relief @ duals.errors + gain_step @ game.observed_factor)
    duals = Duals(
        duals.multiplier + length * change,
        duals.surplus * (1 + length * growth) * (1 + primal_length * price_step),
        duals.errors + length * (errors - duals.errors),
    )
    return moved, duals, length


def _geometry(game: Game, defence: Defence, multiplier: lf.Array) -> _Geometry:
    root = defence.slack_root
    products, axes = np.linalg.eigh(root.mT @ multiplier @ root)
    sizes = np.sqrt(np.abs(products))[:, None, :]
    dual_axes = np.linalg.solve(root.mT, axes)
    return _Geometry(
        inflation=np.asarray(np.linalg.inv(game.identity - defence.loads)),
        normals=defence.maps @ game.sensor.mT * defence.softness,
        metric=dual_axes * sizes @ dual_axes.mT,
        unit=root @ axes / sizes,
        inverse_slack=dual_axes @ dual_axes.mT,
    )


def _system(game: Game, defence: Defence, duals: Duals, geometry: _Geometry) -> NewtonSystem:
    """Half the Hessian. With N = dM − M·dγ/γ, each source adds to its quadratic form

        tr[(dM·L + dP·Y)'T(dM·L + dP·Y)] + tr[(YY' + Λ)NN']/γ,

    and each slack adds ½tr(D·dS·D·dS).
    """
    inflation, normals, metric = geometry.inflation, geometry.normals, geometry.metric
    observed = game.observed_factor + normals.mT @ duals.errors
    error_cov, correlation = duals.errors @ duals.errors.mT, duals.errors @ observed.mT
    inflated, reach = inflation @ normals, game.sensor_gram * defence.softness
    normal = game.pool(normals)
    pulled = metric @ normal
    lefts = np.concatenate([inflation, error_cov, duals.multiplier, metric])
    smooth = observed @ observed.mT, normals.mT @ inflated + reach, game.pool(reach)
    rights = np.concatenate([*smooth, normal.mT @ pulled])
    count, slacks = len(inflation), len(metric)
    partner = [*range(count, 2 * count), *range(count), *range(2 * count, 2 * count + slacks)]
    operator = KroneckerSum(lefts, rights, np.concatenate([inflated, correlation, pulled]), partner)

    excess, pressure = inflation - game.identity, metric @ defence.loads
    border = excess @ correlation + error_cov @ inflated + duals.multiplier @ normals
    own = inner(error_cov, excess) + inner(duals.multiplier, defence.loads) + duals.surplus / 2
    shared = np.einsum("iab,jba->ij", pressure, pressure) / 2
    corner = np.diag(own + (1 - game.movable)) + shared * (1 if game.coupled else np.eye(count))

    def bases() -> tuple[lf.Array, lf.Array]:
        """The slack's term ties a'·dA·g to its mirror image, for pairs of a and g = G'a, and grows
        without bound. If one source fills the slack alone, so does its own, for the pairs Y and CF.
        """
        size = np.sqrt(np.trace(lefts[count:-slacks].sum(axis=0)) / len(game.identity)) / 20
        stiffness, image = size * metric.sum(axis=0), size * pulled.sum(axis=0)
        filling = (excess * duals.multiplier).sum(axis=(1, 2)) / squares(metric).max()
        if filling[j := filling.argmax()] > 0.7:
            stiffness, image = stiffness + error_cov[j], image + correlation[j]
        mean_right = np.tensordot(np.einsum("kii", lefts[:-slacks]), rights[:-slacks], 1)
        return _paired_bases(stiffness, image, mean_right)

    return NewtonSystem(operator, border + pressure @ pulled, corner, bases)


def _paired_bases(left: lf.Array, image: lf.Array, right: lf.Array) -> tuple[lf.Array, lf.Array]:
    """U and V that make U'·left·U and V'·right·V the identity, and U'·image·V diagonal."""
    u, v = (np.linalg.inv(np.linalg.cholesky(metric)).T for metric in (left, right))
    left_axes, _, right_axes = np.linalg.svd(u.T @ image @ v)
    return u @ left_axes, v @ right_axes.T


def _line_search(
    game: Game,
    defence: Defence,
    gain_step: lf.Array,
    price_step: lf.Array,
    barrier: float,
    slope: float,
) -> tuple[Defence, float] | None:
    """Backtrack until the merit falls and the slack keeps a hundredth of its size."""

    def merit(point: Defence) -> float:
        volume = 2 * np.log(point.slack_root.diagonal(axis1=1, axis2=2)).sum()
        return float(point.risk - barrier * (volume + np.log(point.prices).sum()))

    def keeps_slack(point: Defence) -> bool:
        try:
            np.linalg.cholesky(point.slack - defence.slack / 100)
        except np.linalg.LinAlgError:
            return False
        return True

    current = merit(defence) + game.rounding(defence.gain) * defence.risk**0.5
    length = _REACH / max(-price_step.min(), _REACH)
    for attempt in range(40):
        prices = defence.prices * (1 + length * price_step)
        trial = Defence.at(game, defence.gain + length * gain_step, prices)
        if trial and merit(trial) <= current - 1e-4 * length * slope and keeps_slack(trial):
            return trial, length
        length *= max(0.9 - 0.1 * attempt, 0.5)
    return None
