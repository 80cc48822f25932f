"""The game between a gain and an adversary, and the bound that a move by either one proves.

Independent sources ξⱼ, each in a Wasserstein ball around covariance LⱼLⱼ', give the observation
Σ Cⱼξⱼ and the target Σ Bⱼξⱼ. A gain A leaves the error Σ Mⱼξⱼ, where Mⱼ = Bⱼ − ACⱼ. For
y = Hx + w the signal has M = I − AH and the noise has M = −A.

Every solver only proposes moves. The bounds come from `Defence.risk` and `best_reply` alone.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.matrices import EPSILON, ratio, squares


class Source(NamedTuple):
    """One independent input: B (n, k), C (m, k), L (k, k) and the radius of its ball."""

    target: lf.Array
    sensor: lf.Array
    factor: lf.Array
    radius: float


@attrs.frozen(eq=False)
class Game:
    """Sources stacked along the first axis, and padded with zeros to one length k.

    In a ``coupled`` game the adversary may also shift the means, and the shifts of all sources add
    up in the error. Its value is the best affine risk; uncoupled, it is the maximin risk.
    """

    target: lf.Array
    sensor: lf.Array
    factor: lf.Array
    radius: lf.Array
    support: lf.Array
    """(s, k): one for each true coordinate of a source, and zero for padding."""
    coupled: bool = True

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Game":
        """The coupled game with these sources."""
        count, length = len(sources), max(len(source.factor) for source in sources)
        target = np.zeros((count, len(sources[0].target), length))
        sensor = np.zeros((count, len(sources[0].sensor), length))
        factor, support = np.zeros((count, length, length)), np.zeros((count, length))
        for j, source in enumerate(sources):
            k = len(source.factor)
            target[j, :, :k], sensor[j, :, :k] = source.target, source.sensor
            factor[j, :k, :k], support[j, :k] = source.factor, 1
        radius = np.array([source.radius for source in sources], dtype=float)
        # Far below rounding, a radius is raised to where its square cannot underflow.
        radius = np.maximum(radius, 1e-40 * np.sqrt(squares(factor)) * (radius > 0))
        return cls(target, sensor, factor, radius, support)

    @classmethod
    def estimation(
        cls,
        matrix: lf.Array,
        signal_factor: lf.Array,
        noise_factor: lf.Array,
        signal_radius: float,
        noise_radius: float,
    ) -> "Game":
        """Estimate x from y = Hx + w, given square factors of the nominal covariances."""
        m, n = matrix.shape
        signal = Source(np.eye(n), matrix, signal_factor, signal_radius)
        return cls.of([signal, Source(np.zeros((n, m)), np.eye(m), noise_factor, noise_radius)])

    @functools.cached_property
    def identity(self) -> lf.Array:
        """The identity on the target's space."""
        return np.eye(self.target.shape[1])

    @functools.cached_property
    def movable(self) -> lf.Array:
        """One for each source whose radius is positive, else zero."""
        return np.sign(self.radius)

    @functools.cached_property
    def observed_factor(self) -> lf.Array:
        """CL."""
        return self.observe(self.factor)

    @functools.cached_property
    def sensor_gram(self) -> lf.Array:
        """CC'."""
        return self.sensor @ self.sensor.mT

    @functools.cached_property
    def magnitudes(self) -> tuple[float, lf.Array]:
        """The size of the target and of each observed channel, were nothing to cancel."""
        variance = (self.factor**2).sum(axis=2) + self.radius[:, None] ** 2 * self.support
        target, sensor = (
            np.einsum("jik,jik,jk->i", matrix, matrix, variance)
            for matrix in (self.target, self.sensor)
        )
        return math.sqrt(target.sum()), np.sqrt(sensor)

    @functools.cached_property
    def _direct(self) -> list[bool]:
        """Which sources are observed as they are, as the noise is, and so need no product."""
        return list((self.sensor == np.eye(*self.sensor.shape[1:])).all(axis=(1, 2)))

    def per_budget(self, amount: lf.Array | float) -> lf.Array:
        """``amount``/ρ² for each source, or zero where it cannot move."""
        return ratio(amount, self.radius**2)

    def pool(self, per_source: lf.Array) -> lf.Array:
        """Sum over the sources that share a constraint. The result broadcasts against them."""
        return per_source.sum(axis=0, keepdims=True) if self.coupled else per_source

    def error_maps(self, gain: lf.Array) -> lf.Array:
        """M = B − AC."""
        maps = self.target.copy()
        for error, sensor, direct in zip(maps, self.sensor, self._direct, strict=True):
            if direct:
                error[:, : len(sensor)] -= gain
            else:
                error -= gain @ sensor
        return maps

    def observe(self, factors: lf.Array) -> lf.Array:
        """C times each source's factor."""
        each = zip(self.sensor, factors, self._direct, strict=True)
        return np.array([part[: len(C)] if direct else C @ part for C, part, direct in each])

    def rounding(self, gain: lf.Array) -> float:
        """An allowance for rounding in the root mean square error of ``gain``."""
        target, channels = self.magnitudes
        amplified = gain * channels
        size = target + math.sqrt(np.vdot(amplified, amplified))
        return 4 * EPSILON * math.sqrt(self.factor.shape[1]) * size + 1e-150


@attrs.frozen(eq=False)
class Defence:
    """A gain with a price γ on each source's squared distance, and the upper bound they prove.

    With the loads P = MM'/γ, if the slack S = I − pool(P) is positive definite, then no member of
    the balls makes the risk of the gain exceed Σ γρ² + tr[(ML)'(I − P)⁻¹ML].
    """

    gain: lf.Array
    prices: lf.Array
    softness: lf.Array
    """(s, 1, 1): 1/γ, or zero for a source that cannot move."""
    maps: lf.Array
    loads: lf.Array
    slack: lf.Array
    slack_root: lf.Array
    nominal: lf.Array
    """ML."""
    errors: lf.Array
    """Y = (I − P)⁻¹ML, a factor of the error that each source causes at these prices."""
    risk: float

    @classmethod
    def at(cls, game: Game, gain: lf.Array, prices: lf.Array) -> "Defence | None":
        """The defence, or None if the prices are too low to prove anything."""
        if not prices.min() > 0:
            return None
        softness = (game.movable / prices)[:, None, None]
        maps = game.error_maps(gain)
        loads = maps @ maps.mT * softness
        slack = game.identity - game.pool(loads)
        try:
            slack_root = np.asarray(np.linalg.cholesky(slack))
            nominal = maps @ game.factor
            errors = np.asarray(np.linalg.solve(game.identity - loads, nominal))
        except np.linalg.LinAlgError:
            return None
        risk = float(np.vdot(errors, nominal) + prices @ game.radius**2)
        if not 0 <= risk < math.inf:
            return None
        return cls(gain, prices, softness, maps, loads, slack, slack_root, nominal, errors, risk)


@attrs.frozen(eq=False, kw_only=True)
class Attack(lf.Record):
    """A member of the balls: each source's covariance factor, and random shifts of its mean.

    Source j has covariance FF' + vI and is shifted by Uz, for one standard normal z that the
    sources of a coupled game share. It lies in its ball because ‖F − L‖² + vk + ‖U‖² ≤ ρ².
    """

    stored_as = "leastfav_wasserstein.Attack"

    factor: lf.Array
    shifts: lf.Array | None = None
    variance: lf.Array | None = None


class Reply(NamedTuple):
    """The least ``risk`` that any gain has against an attack, and the ``step`` to that gain."""

    risk: float
    step: lf.Array
    correlation: lf.Array
    """Between the error before the step and the observation: minus half the risk's gradient."""


class Move(NamedTuple):
    """What a solver proposes: a defence, and an attack with the ``lower`` bound that it proves."""

    defence: Defence
    attack: Attack
    lower: float
    multiplier: lf.Array | None = None
    """Λ, for the constraint on the slack, if the solver keeps one."""


def best_reply(game: Game, maps: lf.Array, attack: Attack) -> Reply | None:
    """The lower bound that ``attack`` proves, or None if its observation is too near singular.

    It is found as a correction to the gain behind ``maps``, so that nothing large cancels.
    """
    parts = [(maps @ attack.factor, game.observe(attack.factor))]
    if attack.shifts is not None:
        parts.append((game.pool(maps @ attack.shifts), game.pool(game.observe(attack.shifts))))
    if attack.variance is not None:
        deviation = np.sqrt(attack.variance)[:, None, None]
        parts.append((maps * deviation, game.sensor * deviation))
    return regress(parts)


def regress(parts: Sequence[tuple[lf.Array, lf.Array]]) -> Reply | None:
    """Least squares of an error on an observation, erring towards a smaller residual.

    Both are sums of independent ``parts``, each given as a stack of factors of the two.
    """
    correlation, covariance = (
        functools.reduce(np.add, [(part[side] @ part[1].mT).sum(axis=0) for part in parts])
        for side in (0, 1)
    )
    terms = sum(len(observed) * observed.shape[2] for _, observed in parts)
    covariance.flat[:: len(covariance) + 1] *= 1 - 4 * EPSILON * terms
    try:
        np.linalg.cholesky(covariance)
        step = np.asarray(np.linalg.solve(covariance, correlation.T)).T
    except np.linalg.LinAlgError:
        return None
    risk = float(sum(np.vdot(error, error) for error, _ in parts) - np.vdot(step, correlation))
    return Reply(risk, step, correlation) if math.isfinite(risk) else None
