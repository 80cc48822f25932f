"""The game between a gain and an adversary, and the bound that a move by either one proves.

Independent sources ξⱼ, each in a Wasserstein ball around covariance LⱼLⱼ', give the observation
Σ Cⱼξⱼ and the target Σ Bⱼξⱼ. A gain A leaves the error Σ Mⱼξⱼ, where Mⱼ = Bⱼ − ACⱼ. For
y = Hx + w the signal has M = I − AH and the noise has M = −A.

Matrices may be complex, and ' is then the conjugate transpose. Arrays that belong to the sources
have those on their first axis; a stack of separate games has one more axis after it.

Every solver only proposes moves. The bounds come from `Defence.risk` and `best_reply` alone.
"""

import functools
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.solver import certificate
from leastfav_wasserstein.solver.matrices import (
    adjoint,
    complement,
    gram,
    per_matrix,
    ratio,
    side_by_side,
    squares,
)


class Source(NamedTuple):
    """One independent input: B (n, k), C (m, k), L (k, k) and the radius of its ball."""

    target: lf.Array
    sensor: lf.Array
    factor: lf.Array
    radius: Any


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
    """(s, 1, k): one for each true coordinate of a source, and zero for padding."""
    coupled: bool = True

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Game":
        """The coupled game with these sources."""
        stacks = [part.shape[:-2] for source in sources for part in source[:3]]
        stack = max(*stacks, *(getattr(source.radius, "shape", ()) for source in sources))
        dtype = np.result_type(float, *(part for source in sources for part in source[:3]))
        shape, length = (len(sources), *stack), max(s.factor.shape[-1] for s in sources)
        heights = sources[0].target.shape[-2], sources[0].sensor.shape[-2], length
        target, sensor, factor = (np.zeros((*shape, rows, length), dtype) for rows in heights)
        radius, support = np.zeros(shape), np.zeros((*shape, 1, length))
        for j, source in enumerate(sources):
            k = source.factor.shape[-1]
            target[j, ..., :k], sensor[j, ..., :k] = source.target, source.sensor
            factor[j, ..., :k, :k], radius[j], support[j, ..., :k] = source.factor, source.radius, 1
        # Far below rounding, a radius is raised to where its square cannot underflow.
        radius = np.maximum(radius, 1e-40 * np.sqrt(squares(factor)) * (radius > 0))
        return cls(target, sensor, factor, radius, support)

    @functools.cached_property
    def identity(self) -> lf.Array:
        """The identity on the target's space."""
        return np.eye(self.target.shape[-2])

    @functools.cached_property
    def lengths(self) -> lf.Array:
        """Each source's number of true coordinates."""
        return np.asarray(self.support.sum(axis=(-2, -1)))

    @functools.cached_property
    def budget(self) -> lf.Array:
        """ρ²."""
        return self.radius**2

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
        return gram(self.sensor)

    @functools.cached_property
    def magnitudes(self) -> tuple[Any, lf.Array]:
        """The size of the target and of each observed channel, were nothing to cancel."""
        variance = np.vecdot(self.factor, self.factor).real[..., None, :]
        variance = (variance + per_matrix(self.budget) * self.support).mT
        target, sensor = (
            (np.abs(matrix) ** 2 @ variance).sum(axis=0)[..., 0]
            for matrix in (self.target, self.sensor)
        )
        return np.sqrt(target.sum(axis=-1)), np.sqrt(sensor)

    @functools.cached_property
    def _direct(self) -> list[bool]:
        """Which sources are observed as they are, as the noise is, and so need no product."""
        same = self.sensor == np.eye(*self.sensor.shape[-2:])
        return list(same.reshape(len(same), -1).all(axis=1))

    def per_budget(self, amount: lf.Array | float) -> lf.Array:
        """``amount``/ρ² for each source, or zero where it cannot move."""
        return ratio(amount, self.budget)

    def combine(self, per_source: lf.Array) -> lf.Array:
        """Sum over the sources that share a constraint. The result broadcasts against them."""
        return per_source.sum(axis=0, keepdims=True) if self.coupled else per_source

    def error_maps(self, gain: lf.Array) -> lf.Array:
        """M = B − AC."""
        maps = self.target.copy()
        for error, sensor, direct in zip(maps, self.sensor, self._direct, strict=True):
            if direct:
                error[..., : gain.shape[-1]] -= gain
            else:
                error -= gain @ sensor
        return maps

    def observe(self, factors: lf.Array) -> lf.Array:
        """C times each source's factor."""
        each, m = zip(self.sensor, factors, self._direct, strict=True), self.sensor.shape[-2]
        return np.array([part[..., :m, :] if direct else C @ part for C, part, direct in each])

    def rounding(self, gain: lf.Array) -> Any:
        """An allowance for rounding in the root mean square error of ``gain``."""
        target, channels = self.magnitudes
        size = target + np.sqrt(squares(gain * channels[..., None, :]))
        return certificate.allowance(size, self.factor.shape[-1])


@attrs.frozen(eq=False)
class Defence:
    """A gain with a price γ on each source's squared distance, and the upper bound they prove.

    With the loads P = MM'/γ, if the slack S = I − combine(P) is positive definite, then no member
    of the balls makes the risk of the gain exceed Σ γρ² + tr[(ML)'(I − P)⁻¹ML].
    """

    gain: lf.Array
    prices: lf.Array
    inverse_prices: lf.Array
    """(s, 1, 1): 1/γ, or zero for a source that cannot move."""
    maps: lf.Array
    loads: lf.Array
    slack: lf.Array
    slack_root: lf.Array
    nominal: lf.Array
    """ML."""
    errors: lf.Array
    """Y = (I − P)⁻¹ML, a factor of the error that each source causes at these prices."""
    risk: Any
    """Infinite for those games of a stack whose prices prove nothing."""

    @classmethod
    def at(cls, game: Game, gain: lf.Array, prices: lf.Array) -> "Defence | None":
        """The defence, or None if the prices are too low to prove anything."""
        inverse_prices, maps = per_matrix(game.movable / prices), game.error_maps(gain)
        loads = gram(maps) * inverse_prices
        slack = complement(game.combine(loads))
        root = toolkit.cholesky(slack)
        valid = np.minimum.reduce(root[..., -1, -1].real * prices) > 0
        if not np.count_nonzero(valid):
            return None
        nominal = maps @ game.factor
        errors, shares = certificate.worst_errors(loads, nominal)
        risk = np.add.reduce(shares + prices * game.budget)
        if (count := np.count_nonzero(valid := valid & (risk >= 0) & (risk < np.inf))) < risk.size:
            if not count:
                return None
            risk[~valid] = np.inf
        return cls(gain, prices, inverse_prices, maps, loads, slack, root, nominal, errors, risk)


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

    def __attrs_post_init__(self) -> None:
        """Solvers make one for each step, and no user sees its arrays."""


class Reply(NamedTuple):
    """The least ``risk`` that any gain has against an attack, and the ``step`` to that gain."""

    risk: Any
    step: lf.Array
    correlation: lf.Array
    """Between the error before the step and the observation: minus half the risk's gradient."""


class Move(NamedTuple):
    """What a solver proposes: a defence, and an attack with the ``lower`` bound that it proves."""

    defence: Defence
    attack: Attack
    lower: Any
    multiplier: lf.Array | None = None
    """Λ, for the constraint on the slack, if the solver keeps one."""
    promising: Any = np.True_
    """Whether further moves are worth their time."""


Moves = Generator[Move, Any, None]
"""A solver. It is sent the positions of the games in a stack to go on with, or None for all."""


def best_reply(game: Game, maps: lf.Array, attack: Attack) -> Reply:
    """The lower bound that ``attack`` proves, which is 0 if its observation is too near singular.

    It is found as a correction to the gain behind ``maps``, so that nothing large cancels.
    """
    parts = [(maps @ attack.factor, game.observe(attack.factor))]
    if (shifts := attack.shifts) is not None:
        parts.append((game.combine(maps @ shifts), game.combine(game.observe(shifts))))
    if attack.variance is not None:
        deviation = per_matrix(np.sqrt(attack.variance))
        parts.append((maps * deviation, game.sensor * deviation))
    return regress(parts)


def regress(parts: Sequence[tuple[lf.Array, lf.Array]]) -> Reply:
    """Least squares of an error on an observation, erring towards a smaller residual.

    Both are sums of independent ``parts``, each given as a stack of factors of the two.
    """
    error, observed = (side_by_side(*side) for side in zip(*parts, strict=True))
    cross, terms = observed @ adjoint(error), observed.shape[-1]
    risk, step = certificate.least_risk(squares(error), cross, gram(observed), terms)
    return Reply(np.fmax(risk, 0), adjoint(step), adjoint(cross))
