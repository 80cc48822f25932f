"""A target's entries at any nodes: their values, or for hidden ones their conditional laws."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.solver.cuts import Indices

SCORES = np.linspace(-8, 8, 129)
_CELLS = 2**20


def may_bend(target: lf.Target, names: Sequence[str]) -> bool:
    """Whether it may have kinks or steps that the model lacks, and that no probe would find."""
    if not isinstance(target, toolkit.Quantity):
        return not isinstance(target, lf.Prediction | lf.State)
    at = target.part.at
    return not toolkit.is_affine(lambda *node: at(dict(zip(names, node, strict=True))), len(names))


@attrs.frozen(eq=False, slots=False)
class Entries:
    """A target's entries, flattened, as functions of the nodes. ``evaluation`` is at the best."""

    target: lf.Target
    evaluation: lf.Evaluation

    @cached_property
    def at_best(self) -> lf.Moments:
        """The median stands for a mean that does not exist."""
        if isinstance(self.target, toolkit.Quantity):
            means = self.moments(self.evaluation.nodes)[0]
            if np.isinf(means).any() and not np.isnan(means).any():  # as is 1 / rate at a rate of 0
                return lf.Moments(means, np.zeros(means.shape))
        with suppress(*[lf.MissingAbilityError] * self._has_smooth_quantiles):
            found = self.target.moments(self.evaluation)
            has_quantiles = self._median is not None
            return attrs.evolve(found, interval=toolkit.normal_interval) if has_quantiles else found
        medians, deviations = self.moments(self.evaluation.nodes)
        return lf.Moments(medians, deviations**2, toolkit.normal_interval)

    @cached_property
    def is_count(self) -> bool:
        """Whether they are new observations with whole numbers for quantiles."""
        shares = np.array([[[0.3]], [[0.6]]])
        return self._median is not None and not (self._ask(self.evaluation.nodes, shares) % 1).any()

    @property
    def size(self) -> int:
        return int(self.at_best.mean.size)

    @property
    def stride(self) -> int:
        """How many nodes to ask about at once."""
        return max(1, _CELLS // (self.size + self.evaluation.y.size))

    def moments(self, nodes: Array) -> tuple[Array, Array]:
        """The means and the standard deviations, or a centre and a spread, (M, size) each."""
        if self._has_smooth_quantiles:
            low, middle, high = self.quantiles(nodes)(np.arange(-1.0, 2)[:, None, None])
            return middle, (high - low) / 2
        if isinstance(self.target, toolkit.Quantity):  # which may be infinite on a face
            means = self.target.part.evaluate(nodes, self.evaluation.model.parameters)
            return means.reshape(len(nodes), -1), np.zeros((len(nodes), 1))
        if isinstance(target := self.target, lf.Prediction):  # which may overflow far away
            found = self.evaluation.model.predict(
                self.evaluation.y, nodes, target.at, noisy=target.noisy
            )
        else:
            found = target.moments(self.evaluation.at(nodes))
        return found.mean.reshape(len(nodes), -1), np.sqrt(found.variance).reshape(len(nodes), -1)

    def quantiles(self, nodes: Array, *, smooth: bool = False) -> Callable[[Array], Array]:
        """From normal scores to the conditional quantiles, both broadcast to (..., M, size).

        With ``smooth``, counts are taken as normal, so that a search has slopes to follow.
        """
        from scipy.special import ndtr

        if self._has_smooth_quantiles or (self.is_count and not smooth):
            return lambda scores: self._ask(nodes, ndtr(scores))
        means, deviations = self.moments(nodes)
        if self.at_best.interval is toolkit.normal_interval:
            return lambda scores: means + deviations * scores
        return lambda scores: means + deviations * np.interp(scores, SCORES, self._deviates)

    def envelope(
        self, nodes: Array, ratios: Array, cutoffs: Array, *, smooth: bool = False
    ) -> tuple[Array, Indices]:
        """The lower and the upper limits (2, size) over these nodes, and the node of each."""
        reached, where = np.full((2, self.size), -np.inf), np.zeros((2, self.size), dtype=int)
        near = np.flatnonzero(ratios <= cutoffs.max())
        for start in range(0, len(near), self.stride):
            rows = near[start : start + self.stride]
            quantiles = self.quantiles(nodes[rows], smooth=smooth)
            for side, sign in enumerate((-1, 1)):
                left = cutoffs[side] - ratios[rows, None]
                ends = sign * quantiles(sign * np.sqrt(left.clip(0)))
                ends = np.where((left >= 0) & (ends == ends), ends, -np.inf)
                better = ends.max(axis=0) > reached[side]
                reached[side, better] = ends.max(axis=0)[better]
                where[side, better] = rows[ends.argmax(axis=0)[better]]
        return reached * [[-1], [1]], where

    @cached_property
    def _median(self) -> Array | None:
        """Of new observations whose model knows their quantiles."""
        is_new = isinstance(self.target, lf.Prediction) and self.target.noisy
        if not (is_new and isinstance(self.evaluation.model, toolkit.PredictsQuantiles)):
            return None
        return self._ask(self.evaluation.nodes, np.array(0.5))

    @property
    def _has_smooth_quantiles(self) -> bool:
        return self._median is not None and not self.is_count

    def _ask(self, nodes: Array, shares: Array) -> Array:
        target: Any = self.target
        return self.evaluation.model.predict_quantiles(self.evaluation.y, nodes, target.at, shares)  # type: ignore[no-any-return]

    @cached_property
    def _deviates(self) -> Array:
        """The quantiles at `SCORES`, in standard deviations."""
        from scipy.special import erf

        shares = erf(np.abs(SCORES) / np.sqrt(2)).clip(1e-9)
        pairs = zip(SCORES, shares, strict=True)
        return np.array([self.at_best.interval(share)[int(z > 0)] for z, share in pairs])
