"""Conformity by the empirical distribution function: equations (38) to (41) and (46)."""

import functools
from typing import ClassVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, checks
from leastfav_conformity.indices.levels import (
    CONFIDENCE,
    RATIO,
    BundledIndex,
    between,
    number,
    percent,
)
from leastfav_conformity.solver.feasibility import least_excess

MIN_GAP = 1e-4
"""How far above the smallest distance a mixture's level stays. Closer, the risk is unstable."""


@attrs.frozen(eq=False, kw_only=True, repr=False)
class EDF(BundledIndex):
    """Priors whose predicted distribution is within a Kolmogorov distance of the sample's.

    A regression or state-space model is judged on its uniform residuals.

    Args:
        confidence: Keep the values that pass the exact Kolmogorov test. This is the default, at
            0.95.
        ratio: From the largest distance (0) to the smallest (1). A mixture's level stays at least
            1e-4 above the smallest.
        distance: The level itself.
        pointwise: Whether every value that the prior allows must be within the level, or only the
            prior as a mixture. By default True for ``confidence`` and False for the others.

    Its `value` is the mixture's distance, or where pointwise the prior's largest.
    """

    levels: ClassVar = ("confidence", "ratio", "distance")
    needs: ClassVar = (lf.HasCdf, lf.HasUniformResiduals)

    confidence: float | None = attrs.field(default=None, **CONFIDENCE)
    ratio: float | None = attrs.field(default=None, **RATIO)
    distance: float | None = attrs.field(default=None, **number(at_least=0))
    pointwise: bool | None = None

    def __attrs_post_init__(self) -> None:
        self._settle_level()

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        # The rows come first where they are needed, so that the distances can reuse them.
        rows = None if self.pointwise else _rows(evaluation)
        distances, size = _distances(evaluation, rows)
        worst = best = 0.0
        if self.confidence is not None:
            level = _kolmogorov_quantile(size, self.confidence)
            description = f"the Kolmogorov test at {percent(self.confidence)}"
        elif self.ratio is not None:
            worst, best = float(distances.max()), float(distances.min())
            if rows is not None:
                best = evaluation.remember("edf least", lambda: least_excess(rows, len(distances)))
            level = between(worst, best, self.ratio)
            description = f"the EDF constraint at ratio {self.ratio:.10g}"
            if rows is not None and level < best + MIN_GAP:
                level = best + MIN_GAP
                description += f" (held {MIN_GAP:g} above the smallest distance)"
        else:
            level = self.distance or 0.0
            description = f"the EDF constraint at distance {level:.7g}"

        def setting(amount: float) -> tuple[str, float]:
            if self.confidence is not None:
                from scipy.stats import kstwo

                return "confidence", float(kstwo.cdf(level + amount, size))
            if self.ratio is not None:
                return "ratio", max(0.0, (worst - level - amount) / (worst - best))
            return "distance", level + amount

        constraint = lf.Support(level - distances) if rows is None else rows.loosened(level)
        return attrs.evolve(
            constraint, description=description, confidence=self.confidence, setting=setting
        )

    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        if self.pointwise:
            return float(_distances(evaluation, None)[0][prior > 0].max())
        return _rows(evaluation).excess(prior)


def _probabilities(evaluation: lf.Evaluation) -> Array:
    """(M, T): the probability, at each node, of falling below each order statistic."""
    model, y, nodes = evaluation.model, evaluation.y, evaluation.nodes
    if isinstance(model, lf.HasCdf):
        ordered = np.sort(y[~np.isnan(y)])
        return evaluation.checked(model.cdf(ordered, nodes), "cdf", ordered.shape)
    residuals = evaluation.checked(model.uniform_residuals(y, nodes), "uniform_residuals")
    return np.sort(residuals, axis=1)


def _rows(evaluation: lf.Evaluation) -> lf.Rows:
    """The rows (41) at level 0: their excess is the distance."""

    def compute() -> lf.Rows:
        shape = len(evaluation.nodes), evaluation.y.size
        checks.within_memory(shape, "The EDF rows", "Use fewer nodes, or pointwise=True.")
        matrix = _probabilities(evaluation).T
        steps = np.arange(len(matrix) + 1) / len(matrix)
        return lf.Rows(matrix, at_most=steps[:-1], at_least=steps[1:])

    return evaluation.remember("edf rows", compute)


def _distances(evaluation: lf.Evaluation, rows: lf.Rows | None) -> tuple[Array, int]:
    """Each node's Kolmogorov distance, and the sample size."""

    def compute() -> tuple[Array, int]:
        distances = []
        for block in map(_probabilities, evaluation.chunks()) if rows is None else [rows.matrix.T]:
            size = block.shape[1]
            centered = block - (np.arange(size) + 0.5) / size
            distances.append(np.abs(centered, out=centered).max(axis=1) + 0.5 / size)
        return np.concatenate(distances), size

    return evaluation.remember("edf distances", compute)


@functools.lru_cache(maxsize=256)
def _kolmogorov_quantile(size: int, confidence: float) -> float:
    from scipy.stats import kstwo

    return float(kstwo.isf(1 - confidence, size))


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("edf", EDF)


@lf.hookimpl
def leastfav_exams() -> list[object]:
    indices = EDF(confidence=0.8), EDF(distance=0.4), EDF(ratio=0.5)
    return [lf.testing.IndexExam(index, name=repr(index)) for index in indices]
