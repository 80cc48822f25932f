"""Regression in continuous time, under Ornstein-Uhlenbeck noise driven by a Lévy process."""

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import as_theta, autoregress, draw_shape, least_squares_weights
from leastfav_shrinkage.basis import interval_means
from leastfav_shrinkage.bounds import Bounds, Spectrum
from leastfav_shrinkage.noise import NoiseModel


@attrs.frozen(eq=False, init=False)
class OrnsteinUhlenbeckLevy(NoiseModel):
    """dy = Σ θ_j φ_j(t) dt + dξ, with dξ = −κ ξ dt + ϱ₁ dw + ϱ₂ dz and ξ(0) = 0.

    The ``dim`` functions φ have period 1. w is a Brownian motion, and z jumps by standard normal
    amounts at the rate λ. Of the noise, all that is known is 0 ≤ κ ≤ ``max_reversion``,
    ϱ₁² ≥ ``min_brownian_variance`` and ϱ₁² + λϱ₂² ≤ ``max_total_variance``; ``jumps=False``
    adds that there are no jumps.

    One observation is the path y at `times`. The unshrunk estimate regresses its increments on
    the integrals of φ, so it is unbiased however coarse the sampling.
    """

    dim: int
    periods: int
    samples_per_period: int
    max_reversion: float
    min_brownian_variance: float
    max_total_variance: float
    jumps: bool
    _integrals: lf.Array = attrs.field(repr=False)
    """(samples_per_period, dim): each function's integral over each interval of a period."""
    _weights: lf.Array = attrs.field(repr=False)
    """(dim, samples_per_period): the weight of each increment, the same in every period."""

    def __init__(
        self,
        dim: int,
        *,
        periods: int,
        samples_per_period: int,
        max_reversion: float,
        min_brownian_variance: float,
        max_total_variance: float,
        jumps: bool = True,
        basis: Any = "trigonometric",
    ) -> None:
        dim, periods = lf.checks.as_count(dim, "dim"), lf.checks.as_count(periods, "periods")
        samples = lf.checks.as_count(samples_per_period, "samples_per_period")
        lf.checks.within_memory((periods, samples), "A path", "Keep fewer samples_per_period.")
        brownian = lf.checks.as_number(min_brownian_variance, "min_brownian_variance", at_least=0)
        integrals = interval_means(basis, dim, samples, periodic=periods > 1) / samples
        remedy = "Raise samples_per_period, or drop the functions that depend on others."
        self.__attrs_init__(
            dim,
            periods,
            samples,
            lf.checks.as_number(max_reversion, "max_reversion", at_least=0),
            brownian,
            lf.checks.as_number(max_total_variance, "max_total_variance", at_least=brownian),
            lf.checks.as_flag(jumps, "jumps"),
            integrals,
            least_squares_weights(integrals, "The sampled basis", remedy) / periods,
        )

    @property
    def observation_dim(self) -> int:
        return self.periods * self.samples_per_period + 1

    @property
    def times(self) -> lf.Array:
        """When the path is sampled: evenly from 0 to ``periods``, both included."""
        return np.arange(self.observation_dim, dtype=float) / self.samples_per_period

    @property
    def assumption(self) -> str:
        return (
            f"the noise is Ornstein-Uhlenbeck from 0, {'with' if self.jumps else 'without'} jumps, "
            f"its reversion at most {self.max_reversion:g}, its Brownian variance at least "
            f"{self.min_brownian_variance:g} and its total variance at most "
            f"{self.max_total_variance:g} a period"
        )

    def unshrunk(self, observations: lf.Array) -> lf.Array:
        increments = np.diff(observations).reshape(*observations.shape[:-1], self.periods, -1)
        return np.asarray(increments.sum(axis=-2) @ self._weights.T)

    def bounds(self, span: lf.Array) -> Bounds:
        # With J for integration from 0, dξ = (1 + κJ)⁻¹ dw has the inverse covariance
        # 1 + κ (J + J') + κ² J'J, and J + J' is semidefinite. So every covariance falls as κ grows,
        # and the two ends of its range are the exact extremes.
        least, most = (
            Spectrum.of_matrix(self._unit_covariance(reversion), span, 8 * self.observation_dim)
            for reversion in (self.max_reversion, 0.0)
        )
        brownian, total = self.min_brownian_variance, self.max_total_variance
        spread, trace = brownian * least.spread, total * most.trace
        if not self.jumps or brownian == total:
            return Bounds.surely(Spectrum(spread, total * most.largest, trace))
        # A rare jump adds a matrix of rank one, whose largest eigenvalue is its whole trace.
        return Bounds(spread, brownian * most.largest + (total - brownian) * most.trace, trace)

    def simulate(
        self,
        theta: Any,
        rng: toolkit.Seed = None,
        *,
        reversion: float = 0.0,
        brownian_std: float | None = None,
        jump_rate: float = 0.0,
        jump_std: float = 1.0,
        size: int | None = None,
    ) -> lf.Array:
        """The path at `times`, or ``size`` paths as rows, with no error of discretisation.

        The keywords are κ, ϱ₁ (by default the least allowed), λ and ϱ₂. They may break the bounds.
        """
        reversion = lf.checks.as_number(reversion, "reversion", at_least=0)
        jump_rate = lf.checks.as_number(jump_rate, "jump_rate", at_least=0)
        jump_std = lf.checks.as_number(jump_std, "jump_std", at_least=0)
        if brownian_std is None:
            brownian_std = math.sqrt(self.min_brownian_variance)
        brownian_std = lf.checks.as_number(brownian_std, "brownian_std", at_least=0)
        generator, step = lf.checks.as_generator(rng), 1 / self.samples_per_period
        shape = draw_shape(size, self.observation_dim - 1)

        shocks = generator.normal(
            0, brownian_std * math.sqrt(self._step_variance(reversion)), shape
        )
        expected_jumps = jump_rate * step * shocks.size
        lf.checks.within_memory([math.ceil(expected_jumps)], "The jumps", "Lower jump_rate.")
        count = generator.poisson(expected_jumps)
        # Each jump decays from its own time until the end of its interval.
        decayed = np.exp(-reversion * step * generator.random(count))
        intervals = generator.integers(shocks.size, size=count)
        np.add.at(shocks.reshape(-1), intervals, generator.normal(0, jump_std, count) * decayed)

        drift = np.tile(self._integrals @ as_theta(theta, self.dim), self.periods).cumsum()
        paths = drift + autoregress(shocks, math.exp(-reversion * step))
        return np.asarray(np.insert(paths, 0, 0.0, axis=-1))

    def _step_variance(self, reversion: float) -> float:
        """The variance that a unit Brownian motion adds to ξ in one sampling interval."""
        decay = 2 * reversion / self.samples_per_period
        return (-math.expm1(-decay) / decay if decay else 1.0) / self.samples_per_period

    def _unit_covariance(self, reversion: float) -> lf.Array:
        """The covariance of the unshrunk estimate for ϱ₁ = 1 and no jumps, in one period's work."""
        # A shock enters its own increment whole, and is then undone bit by bit in later ones.
        rate = reversion / self.samples_per_period
        weights, undone = self._weights[:, ::-1], math.expm1(-rate)  # backward in time
        later = autoregress(weights, math.exp(-rate))
        effect = weights.copy()
        effect[:, 1:] += undone * later[:, :-1]
        # The periods that follow add one matrix of rank one, times a geometric sum.
        carried = np.outer(later[:, -1], undone * math.exp(-rate) ** np.arange(weights.shape[1]))
        powers = math.exp(-reversion) ** np.arange(self.periods)
        sums = powers.cumsum() - powers
        effect += sums.mean() * carried
        gram = effect @ effect.T + sums.var() * (carried @ carried.T)
        return np.asarray(self.periods * self._step_variance(reversion) * gram)
