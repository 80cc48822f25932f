"""One update of the filter, and the general solver's way to it."""

from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Steps
from leastfav_wasserstein.solver.game import Attack, Game, Source
from leastfav_wasserstein.solver.matrices import compressed, ratio, side_by_side, squares
from leastfav_wasserstein.solver.solve import Certificate, solve

_NEGLIGIBLE = 1e-11
"""A sum that is this much smaller than its terms has cancelled."""
_THINNEST = 1e-5
"""A flat ball is thickened by this share, which moves the gain by about its square."""


@attrs.frozen(eq=False, kw_only=True)
class Update(lf.Record):
    """The estimate is the prediction + ``gain`` · innovation. Many stack on a first axis.

    Its bounds are for this step alone, with a prediction's error of covariance ``predicted_cov``.
    """

    stored_as = "leastfav_wasserstein.Update"

    gain: lf.Array
    """(n, k), with a column of zeros for each missing entry."""
    step_risk: Any
    """No disturbances of this step make the mean square error, summed over the states, larger."""
    risk_lower: Any
    """No gain guarantees less."""
    step_state_risks: lf.Array
    """(n,): each state's own largest mean square error."""
    predicted_cov: lf.Array
    filtered_cov: lf.Array
    """The error's second moment that is carried forward. Its diagonal bounds nothing."""

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        renamed = {"risk": "step_risk", "state_risks": "step_state_risks"}
        return {renamed.get(name, name): value for name, value in fields.items()}


class Solved(NamedTuple):
    """A row of an `UpdateTable`, but for what every solver shares."""

    gain: lf.Array
    posterior: lf.Array
    innovation: lf.Array
    bounds: tuple[float, float]
    diffuse: lf.Array
    """The directions (n, d) in which the state is still wholly unknown."""
    certificate: Certificate


def solve_update(
    step: Steps,
    prior: lf.Array,
    diffuse: lf.Array,
    seen: toolkit.Mask,
    *,
    weighted: bool,
    **settings: Any,
) -> Solved:
    """The update of an error ``prior``·z + ``diffuse``·u, for a white z and a wholly unknown u."""
    (k, n), observation = step.observation.shape, step.observation
    noises = np.hstack([step.noise, step.noise_reach])
    errors = np.hstack([prior, step.state_reach, np.zeros((n, noises.shape[1]))])
    readings = observation @ errors
    readings[:, -noises.shape[1] :] = noises
    # The gain is fixed + free · channels, and only the free part is a matter of choice.
    fixed, channels, rest = np.zeros((n, k)), np.eye(k)[seen], diffuse
    if diffuse.size and seen.any():
        fixed, channels, rest = resolve(diffuse, observation, channels, errors, readings)
    kept = np.eye(n) - fixed @ observation
    sources = [
        _ball(kept, channels @ observation, prior, step.state_reach, weighted),
        _ball(-fixed, channels, step.noise, step.noise_reach, weighted),
    ]
    game = Game.of(sources)
    weights, units = _weights(errors - fixed @ readings, rest) if weighted else (np.eye(n),) * 2
    found = solve(attrs.evolve(game, target=weights @ game.target), **settings)
    free = units @ found.gain
    gain, maps = fixed + free @ channels, game.error_maps(free)
    error, innovation = _under(found.attack, maps), channels.T @ _under(found.attack, game.sensor)
    bounds = found.upper, found.lower
    if weighted:
        bounds = np.inf, max(squares(error) - squares(units) * (found.upper - found.lower), 0)
        widths = n, step.state_reach.shape[1], k, step.noise_reach.shape[1]
        error = errors - gain @ readings
        pushed = np.split(weights @ error, np.cumsum(widths), axis=1)[1::2]
        variances = as_white_noise(found.attack, weights @ maps, game.factor, pushed)
        scales = np.repeat(np.sqrt([1, variances[0], 1, variances[1]]), widths)
        error, innovation = error * scales, readings * scales * seen[:, None]
        reply = regression(error, channels @ innovation) @ channels
        gain, error = gain + reply, error - reply @ innovation
    elif diffuse.size:
        innovation = readings * seen[:, None]
    return Solved(gain, compressed(error), compressed(innovation), bounds, rest, found)


def as_white_noise(
    attack: Attack, maps: lf.Array, factor: lf.Array, pushed: list[lf.Array]
) -> lf.Array:
    """The variance at which each disturbance, were it white, would do the attack's harm in total.

    Under weights, the filter is Kalman's for those noises. The attack itself ties the disturbance
    to errors that count for little, and gains that rely on that tie can be unstable without it.
    """
    harms = squares(maps @ attack.factor) - squares(maps @ factor)
    shared = squares(_under(attack, maps)) - squares(maps @ attack.factor).sum()
    sizes = np.array([np.vdot(part, part) for part in pushed])
    return ratio(harms.clip(0), sizes) + ratio(max(shared, 0), sizes.sum())


def resolve(
    diffuse: lf.Array, sensor: lf.Array, channels: lf.Array, errors: lf.Array, readings: lf.Array
) -> tuple[lf.Array, lf.Array, lf.Array]:
    """The Kalman gain of an error that is partly ``diffuse``, from some ``channels`` of a sensor.

    ``errors`` and ``readings`` are joint factors of the other parts. Returns the gain, the
    combinations of channels that see nothing diffuse, and the directions that stay diffuse.
    """
    seen = carried(channels @ sensor, diffuse, keep=True)
    units = _lengths(seen)
    left, sizes, right = np.linalg.svd(seen / units)
    rank = np.count_nonzero(sizes > _NEGLIGIBLE)
    channels = left.T @ (channels / units)
    gain = diffuse @ right[:rank].T / sizes[:rank] @ channels[:rank]
    gain += regression(errors - gain @ readings, channels[rank:] @ readings) @ channels[rank:]
    rest = diffuse @ right[rank:].T
    rest[np.abs(rest) <= _NEGLIGIBLE * np.abs(diffuse).max(axis=1, keepdims=True)] = 0
    return gain, channels[rank:], rest[:, rest.any(axis=0)]


def carried(matrix: lf.Array, diffuse: lf.Array, *, keep: bool = False) -> lf.Array:
    """``matrix`` @ ``diffuse``, with zeros where only rounding is left, and no zero column."""
    product = matrix @ diffuse
    product[np.abs(product) <= _NEGLIGIBLE * (np.abs(matrix) @ np.abs(diffuse))] = 0
    return product if keep else product[:, product.any(axis=0)]


def regression(target: lf.Array, observed: lf.Array) -> lf.Array:
    """The coefficients of one vector on another, from their joint factors, or stacks of them."""
    units = _lengths(observed)
    return np.asarray(target @ np.linalg.pinv(observed / units, rtol=_NEGLIGIBLE) / units.mT)


def _lengths(factor: lf.Array) -> lf.Array:
    """Of the rows, as a column to divide by."""
    lengths = np.linalg.norm(factor, axis=-1, keepdims=True)
    return np.asarray(lengths + (lengths == 0))


def _ball(
    target: lf.Array, sensor: lf.Array, factor: lf.Array, reach: lf.Array, weighted: bool
) -> Source:
    """The source, in coordinates in which its ball is round."""
    if not (weighted and reach.any()):
        return Source(target, sensor, factor, reach[0, 0] if reach.size else 0.0)
    units = _lengths(both := np.hstack([factor, reach]))
    axes, sizes, _ = np.linalg.svd(np.hstack([reach / units, 0 * factor]))
    sizes = np.maximum(sizes, _THINNEST * sizes[0])
    shape = units * both.any(axis=1, keepdims=True) * axes * sizes
    return Source(target @ shape, sensor @ shape, (axes / sizes).T @ (factor / units), 1.0)


def _weights(errors: lf.Array, diffuse: lf.Array) -> tuple[lf.Array, lf.Array]:
    """A map that makes the ``errors`` white and ignores what is diffuse, and the way back."""
    units = _lengths(errors)
    known = np.linalg.qr(diffuse / units, mode="complete").Q[:, diffuse.shape[1] :].T / units.T
    axes, sizes, sources = np.linalg.svd(known @ errors, full_matrices=False)
    if not (kept := sizes > _NEGLIGIBLE).any():
        return 0 * units.T, 0 * units
    return (axes[:, kept] / sizes[kept]).T @ known, errors @ sources[kept].T


def _under(attack: Attack, maps: lf.Array) -> lf.Array:
    """A factor of the sum of ``maps`` times the sources, under the attack."""
    parts = [maps @ attack.factor]
    if attack.shifts is not None:
        parts.append((maps @ attack.shifts).sum(axis=0, keepdims=True))
    if attack.variance is not None:
        parts.append(maps * np.sqrt(attack.variance)[:, None, None])
    return side_by_side(*parts)
