"""Decide in logarithms whether a prior conforms, and mend one that misses by rounding.

An inequality must hold with room for every rounding error. An equality, which floats can seldom
meet, must hold to 1e-11 of the size of its terms.
"""

import attrs
import numpy as np

from leastfav import Array
from leastfav_conformity.solver.cuts import Cuts, Prior

EPS = float(np.finfo(float).eps)
_EQUALITY_TOLERANCE = 1e-11


@attrs.frozen(eq=False)
class Conformance:
    """Every constraint: the sources of ``cuts``, and the evidence's ``log_level``."""

    cuts: Cuts
    log_likelihood: Array
    log_level: float

    def candidates(self, prior: Prior, helpers: list[Prior]) -> list[Prior]:
        """``prior`` if it conforms; or else those that do of ``helpers`` and their mixtures."""
        excess, log_size = self._balance(prior)
        if not (violated := excess > 0).any():
            return [prior]
        mixtures = []
        for helper in helpers:
            spare, log_spare = (part[violated] for part in self._balance(helper))
            if (spare < 0).all():
                # Next to a pole, the least admixture may do.
                needed = np.nan_to_num(excess[violated], posinf=1e-12)
                log_odds = np.log(needed / -spare) + log_size[violated] - log_spare
                mixtures += [prior.mixed(helper, log_odds.max() + more) for more in (0.1, 2.0)]
        return [other for other in mixtures + helpers if (self._balance(other)[0] <= 0).all()]

    def holds_to_rounding(self, prior: Prior) -> bool:
        """Whether ``prior`` conforms if every row is given the tolerance of an equality."""
        return bool((self._balance(prior, tolerant=True)[0] <= 0).all())

    def _balance(self, prior: Prior, *, tolerant: bool = False) -> tuple[Array, Array]:
        """Each constraint's excess, allowance included, as a multiple of exp(log size)."""
        parts = []
        with np.errstate(divide="ignore"):
            for source in self.cuts.linear:
                entries = source.at(prior.atoms)
                equality = np.append(self.cuts.is_equality, False)[source.slots] | tolerant
                parts.append(
                    _signed_sum(np.sign(entries), np.log(np.abs(entries)), prior, equality)
                )
            if self.log_level > -np.inf:
                heights = self.log_likelihood[None, prior.atoms] - self.log_level
                logs = heights.clip(min=0) + np.log(-np.expm1(-np.abs(heights)))
                parts.append(_signed_sum(-np.sign(heights), logs, prior, np.array([False])))
        parts += [
            (np.array([c.excess(prior) - tolerant * _EQUALITY_TOLERANCE]), np.zeros(1))
            for c in self.cuts.convex
        ]
        excess, log_size = np.hstack([np.empty((2, 0)), *parts])
        return excess, log_size


def _signed_sum(
    signs: Array, logs: Array, prior: Prior, equality: np.ndarray
) -> tuple[Array, Array]:
    # Every term is moved by its own rounding error, in the direction that hurts.
    magnitudes = np.abs(np.nan_to_num(logs, neginf=0)) + np.abs(prior.log_weights)
    rounding = EPS * (len(prior.atoms) + 4 + 2 * magnitudes)
    allowance = np.where(equality[:, None], -_EQUALITY_TOLERANCE - rounding, rounding)
    terms = logs + prior.log_weights
    top = np.nan_to_num(terms.max(axis=1), neginf=0)
    sizes = np.exp(terms - top[:, None] + (signs * allowance).clip(-600, 600))
    return (signs * sizes).sum(axis=1), top
