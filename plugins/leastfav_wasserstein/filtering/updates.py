"""One update of the filter: its gain, its bounds, and the error that it hands on."""

import math
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.spread import Spread, compiled
from leastfav_wasserstein.solver.game import Attack, Game, Source
from leastfav_wasserstein.solver.matrices import side_by_side
from leastfav_wasserstein.solver.solve import Certificate, solve
from leastfav_wasserstein.solver.starts import WarmStart

_EXACT = 1e-13
"""The resolution of the ordinary Kalman filter's covariances."""
_REMEMBERED = 256
_LARGEST_GAIN, _LARGEST_SIDE = 250, 50
"""Above this many entries, or states or channels, the general solver is as fast."""

Key = TypeVar("Key")
Value = TypeVar("Value")


@attrs.frozen(eq=False, kw_only=True)
class Update(lf.Record):
    """The estimate is the prediction + ``gain`` · innovation. Many stack on a first axis."""

    stored_as = "leastfav_wasserstein.Update"

    gain: lf.Array
    """(n, k), with a column of zeros for each missing entry."""
    risk: Any
    """No member of the balls makes the mean square error, summed over the states, larger."""
    risk_lower: Any
    """No gain guarantees less."""
    state_risks: lf.Array
    """(n,): each state's own largest mean square error."""
    predicted_cov: lf.Array
    """The centre of the ball around the prediction's error."""
    filtered_cov: lf.Array
    """The error's second moment where its trace is worst. The diagonal bounds nothing."""


class _Solved(NamedTuple):
    """A gain on all channels, the error that it leaves, and its bounds."""

    gain: lf.Array
    posterior: Spread
    upper: float
    lower: float
    allowance: float
    unchecked: Certificate | None = None
    """The certificate, if it may have missed the tolerance."""


@attrs.define(eq=False)
class Updater:
    """Solves one update after another, each from the last one with the same channels."""

    state_radius: float
    noise_radius: float
    tol: float
    max_iterations: int
    _starts: dict[bytes, WarmStart] = attrs.field(factory=dict, init=False)

    @property
    def resolution(self) -> float:
        """Spreads that agree this closely may share an update."""
        return max(self.tol / 10, _EXACT) if self.state_radius or self.noise_radius else _EXACT

    def __call__(
        self, prior: Spread, observation: lf.Array, noise_factor: lf.Array, seen: toolkit.Mask
    ) -> tuple[Update, Spread]:
        """The update, and the spread after it. ``seen`` marks the channels that are not missing."""
        problem = prior, observation, noise_factor, seen
        solved = self._solve_warm(*problem) or self._solve(*problem)
        radii, diffuse = (self.state_radius, self.noise_radius), solved.posterior.diffuse
        own = compiled("_loops").state_risks(
            solved.gain, observation, prior.factor, noise_factor, *radii, solved.allowance
        )
        if diffuse.size:
            own[diffuse.any(axis=1)] = math.inf
        update = Update(
            gain=solved.gain,
            risk=math.inf if diffuse.size else solved.upper,
            risk_lower=math.inf if diffuse.size else solved.lower,
            state_risks=own,
            predicted_cov=prior.cov,
            filtered_cov=solved.posterior.cov,
        )
        if solved.unchecked:
            solved.unchecked.require(self.tol, update)
        return update, solved.posterior

    def _solve_warm(
        self, prior: Spread, observation: lf.Array, noise_factor: lf.Array, seen: toolkit.Mask
    ) -> _Solved | None:
        """The quick way, which needs a start."""
        start = self._starts.get(label := seen.tobytes())
        large = observation.size > _LARGEST_GAIN or max(observation.shape) > _LARGEST_SIDE
        if start is None or prior.diffuse.size or large:
            return None
        gaps = start.gain.shape[1] < len(seen)
        sensor, noise = (
            (observation[seen], noise_factor[seen]) if gaps else (observation, noise_factor)
        )
        radii = self.state_radius, self.noise_radius
        multiplier = (
            np.zeros(prior.factor.shape) if start.multiplier is None else start.multiplier[0]
        )
        gain, prices, multiplier, error, *bounds = compiled("_warm").solve(
            sensor, prior.factor, noise, start.gain, start.prices, multiplier, *radii, self.tol
        )
        if math.isinf(bounds[0]):
            return None
        self._starts[label] = WarmStart(
            gain, prices, multiplier[None] if multiplier[0, 0] else None
        )
        if gaps:
            gain = gain @ np.eye(len(seen))[seen]
        return _Solved(gain, Spread(error, prior.diffuse), *bounds)

    def _solve(
        self, prior: Spread, observation: lf.Array, noise_factor: lf.Array, seen: toolkit.Mask
    ) -> _Solved:
        k, n = observation.shape
        # The gain is fixed + free · channels, and only the free part is a matter of choice.
        fixed, channels, diffuse = np.zeros((n, k)), np.eye(k)[seen], prior.diffuse
        if diffuse.size and seen.any():
            gain, blind, diffuse = prior.resolved(observation[seen])
            fixed, channels = gain @ channels, blind @ channels
        kept = np.eye(n) - fixed @ observation
        game = Game.of(
            [
                Source(kept, channels @ observation, prior.factor, self.state_radius),
                Source(-fixed, channels, noise_factor, self.noise_radius),
            ]
        )
        # At radius 0 a start would only leave the gain less exact than the Kalman filter's.
        warm = game.radius.any() and not prior.diffuse.size
        start = self._starts.get(seen.tobytes()) if warm else None
        found = solve(game, tol=self.tol, start=start, max_iterations=self.max_iterations)
        if not prior.diffuse.size:
            multiplier = None if found.multiplier is None else found.multiplier.copy()
            start = WarmStart(found.gain.copy(), found.prices.copy(), multiplier)
            remember(self._starts, seen.tobytes(), start)
        posterior = Spread(_error_factor(game.error_maps(found.gain), found.attack), diffuse)
        bounds = found.upper, found.lower, game.rounding(found.gain)
        return _Solved(fixed + found.gain @ channels, posterior, *bounds, found)


def remember(memory: dict[Key, Value], key: Key, value: Value) -> None:
    """Store a value in a memory of bounded size, which forgets the oldest."""
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]


def _error_factor(maps: lf.Array, attack: Attack) -> lf.Array:
    """A factor of the error's second moment under the attack."""
    parts = [maps @ attack.factor]
    if attack.shifts is not None:
        parts.append((maps @ attack.shifts).sum(axis=0, keepdims=True))
    if attack.variance is not None:
        parts.append(maps * np.sqrt(attack.variance)[:, None, None])
    return np.ascontiguousarray(side_by_side(*parts))
