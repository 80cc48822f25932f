"""Ever finer rules for averaging over a latent variable, and the loop that refines them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes
from leastfav_models.noise import Noise

FEWEST_POINTS = 64
_REACH = 6.0
"""The quadrature's variable runs to ±6, which leaves out a probability of 1e-275."""


class Rule(NamedTuple):
    """Points (q,) or (dimensions, q), and the logs of weights that sum to 1."""

    points: lf.Array
    log_weights: lf.Array


@attrs.frozen(eq=False)
class Integrator:
    """Averages over independent ``latents``, until the error is below ``tolerance``."""

    latents: tuple[Noise, ...]
    tolerance: float
    max_points: int

    def refine(
        self, compute: Callable[[Rule, Nodes], lf.Array], nodes: Nodes, cells: int
    ) -> tuple[lf.Array, lf.Array]:
        """The values (M, columns) of ``compute``, and each node's error summed over the columns.

        ``compute`` works on ``cells`` numbers for each node and point. Every node stops at a rule
        of its own, so its answer does not depend on the other nodes.
        """

        def values_by(level: int, chosen: Nodes) -> lf.Array:
            rule = self.rule(level)
            return chosen.map(lambda chunk: compute(rule, chunk), cells * len(rule.log_weights))

        values = values_by(0, nodes)
        errors, changes = np.full((2, len(nodes)), np.inf)
        for level in range(1, (self.max_points // FEWEST_POINTS).bit_length()):
            if not (active := errors > self.tolerance).any():
                break
            old, new = values[active], values_by(level, nodes[active])
            with np.errstate(invalid="ignore"):
                change = np.where(new == old, 0, np.abs(new - old)).sum(axis=1)
            # Two random rules can agree by luck, so three must.
            random = len(self.latents) > 1
            errors[active] = np.maximum(change, changes[active]) if random else change
            changes[active], values[active] = change, new
            if 2 * FEWEST_POINTS << level <= self.max_points:  # a finer rule may find the support
                errors[np.flatnonzero(active)[(new == -np.inf).any(axis=1)]] = np.inf
        return values, errors

    def rule(self, level: int) -> Rule:
        if level not in self._rules:
            build = self._tanh_sinh if len(self.latents) == 1 else self._sobol
            self._rules[level] = build(FEWEST_POINTS << level)
        return self._rules[level]

    def sample(self, size: int, rng: np.random.Generator) -> lf.Array:
        """Draws, laid out like the points of a rule."""
        draws = np.array([latent.sample(size, rng) for latent in self.latents])
        return draws[0] if len(draws) == 1 else draws

    @cached_property
    def _rules(self) -> dict[int, Rule]:
        return {}

    def _tanh_sinh(self, count: int) -> Rule:
        """The trapezoid rule in t, where the latent's probability is logistic in π sinh t."""
        t = np.linspace(-_REACH, _REACH, count + 1)
        tail = 1 / (1 + np.exp(np.pi * np.sinh(np.abs(t))))
        with np.errstate(all="ignore"):
            below = self.latents[0].quantile(tail[t <= 0])
            above = self.latents[0].quantile(tail[t > 0], upper=True)
        points = np.concatenate([below, above])
        usable = np.isfinite(points)
        weights = (tail * (1 - tail) * np.cosh(t))[usable]
        return Rule(points[usable], np.log(weights / weights.sum()))

    def _sobol(self, count: int) -> Rule:
        """Scrambled Sobol points: fixed for each count, and independent between counts."""
        from scipy.stats import qmc

        unit = qmc.Sobol(len(self.latents), seed=count).random(count).T + 2.0**-31
        points = [latent.quantile(row) for latent, row in zip(self.latents, unit, strict=True)]
        return Rule(np.array(points), np.full(count, -np.log(count)))


def log_sum(logs: lf.Array) -> lf.Array:
    """log Σ exp over the last axis, at a fraction of the cost of scipy's logsumexp."""
    peak = logs.max(axis=-1, keepdims=True)
    peak[~np.isfinite(peak)] = 0
    # Exponentials that underflow are slow, and such terms are negligible.
    shifted = logs - peak
    terms = np.exp(shifted, out=np.zeros(shifted.shape), where=~(shifted < -50))
    return np.asarray(np.log(terms.sum(axis=-1)) + peak[..., 0])
