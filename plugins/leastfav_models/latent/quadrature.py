"""Ever finer rules for averaging over a latent variable, and the loop that refines them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.inputs import Nodes, slices
from leastfav_models.latent.subdivision import REACH, points_at, tail_of
from leastfav_models.noise import Noise

FEWEST_POINTS = 64
_INTEGRALS_AT_ONCE = 256
_MOST_COMMON_POINTS = 1024
"""Where a rule of one latent variable would need more, subdivision is cheaper."""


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
        self,
        compute: Callable[[Rule, Nodes], lf.Array],
        nodes: Nodes,
        cells: int,
        sharp: Callable[[Nodes], tuple[lf.Array, lf.Array]] | None = None,
    ) -> tuple[lf.Array, lf.Array]:
        """The values (M, columns) of ``compute``, and each node's error summed over the columns.

        ``compute`` works on ``cells`` numbers for each node and point. Every node stops at a rule
        of its own, so its answer does not depend on the other nodes. With one latent variable,
        ``sharp`` gives the values and errors of a node that no moderate rule can serve.
        """

        def values_by(level: int, chosen: Nodes) -> lf.Array:
            rule = self.rule(level)
            return chosen.map(lambda chunk: compute(rule, chunk), cells * len(rule.log_weights))

        values = values_by(0, nodes)
        errors, changes = np.full((2, len(nodes)), np.inf)
        sharp = sharp if len(self.latents) == 1 else None
        most = min(self.max_points, _MOST_COMMON_POINTS) if sharp else self.max_points
        for level in range(1, (most // FEWEST_POINTS).bit_length()):
            if not (active := errors > self.tolerance).any():
                break
            old, new = values[active], values_by(level, nodes[active])
            with np.errstate(invalid="ignore"):
                change = np.where(new == old, 0, np.abs(new - old)).sum(axis=1)
            # Two random rules can agree by luck, so three must.
            random = len(self.latents) > 1
            errors[active] = np.maximum(change, changes[active]) if random else change
            changes[active], values[active] = change, new
            # A finer rule may find the support.
            if sharp or 2 * FEWEST_POINTS << level <= most:
                errors[np.flatnonzero(active)[(new == -np.inf).any(axis=1)]] = np.inf
        left = np.flatnonzero(errors > self.tolerance)
        if sharp is not None:
            for part in slices(len(left), _INTEGRALS_AT_ONCE // cells):
                with np.errstate(all="ignore"):
                    values[left[part]], errors[left[part]] = sharp(nodes[left[part]])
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
        """The trapezoid rule in the variable t of `tail_of`."""
        t = np.linspace(-REACH, REACH, count + 1)
        with np.errstate(all="ignore"):
            points = points_at(self.latents[0], t)
        usable = np.isfinite(points)
        weights = tail_of(t)[1][usable]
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
