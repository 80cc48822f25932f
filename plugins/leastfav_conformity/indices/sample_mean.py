"""Conformity by the sample mean: the end of section 4.3."""

import math
from typing import ClassVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.indices.levels import (
    CONFIDENCE,
    RATIO,
    BundledIndex,
    between,
    percent,
)


@attrs.frozen(eq=False, kw_only=True, repr=False)
class SampleMean(BundledIndex):
    """Priors under which the standardised sample mean z = √T (mean(y) − A) / B is small.

    A regression or state-space model is judged on its standardised residuals.

    Args:
        confidence: Keep the values whose |z| is within the normal quantile. This is the default,
            at 0.95.
        ratio: From the largest |z| (0) to the smallest (1).
        pointwise: Whether every value that the prior allows must be within the level, or only the
            prior's mean of z. By default True for ``confidence`` and False for ``ratio``.

    Its `value` is |E z|, or where pointwise the prior's largest |z|.
    """

    levels: ClassVar = ("confidence", "ratio")
    needs: ClassVar = (lf.HasMeanAndStd, lf.HasStandardResiduals)

    confidence: float | None = attrs.field(default=None, **CONFIDENCE)
    ratio: float | None = attrs.field(default=None, **RATIO)
    pointwise: bool | None = None

    def __attrs_post_init__(self) -> None:
        self._settle_level()

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        z = _standardized_mean(evaluation)
        worst = float(np.abs(z).max())
        best = 0.0 if not self.pointwise and z.min() < 0 < z.max() else float(np.abs(z).min())
        if self.confidence is not None:
            level = toolkit.normal_interval(self.confidence)[1]
            description = f"the test of the sample mean at {percent(self.confidence)}"
        else:
            level = between(worst, best, self.ratio or 0.0)
            description = f"the sample-mean constraint at ratio {self.ratio:.10g}"

        def setting(amount: float) -> tuple[str, float]:
            if self.confidence is not None:
                return "confidence", math.erf((level + amount) / math.sqrt(2))
            return "ratio", max(0.0, (worst - level - amount) / (worst - best))

        bound = np.array(level)
        return attrs.evolve(
            lf.Support(level - np.abs(z)) if self.pointwise else lf.Rows(z, bound, -bound),
            description=description,
            confidence=self.confidence,
            exact=False,
            setting=setting,
        )

    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        z = _standardized_mean(evaluation)
        return float(np.abs(z[prior > 0]).max() if self.pointwise else abs(z @ prior))


def _standardized_mean(evaluation: lf.Evaluation) -> Array:
    model, y, nodes = evaluation.model, evaluation.y, evaluation.nodes

    def from_moments() -> Array:
        mean, std = (
            evaluation.checked(part, "mean_and_std", ()) for part in model.mean_and_std(nodes)
        )
        observed = y[~np.isnan(y)]
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.sqrt(observed.size) * (observed.mean() - mean) / std
        return evaluation.checked(z, "The standardised sample mean", ())

    def from_residuals() -> Array:
        blocks = (
            chunk.checked(model.standard_residuals(y, chunk.nodes), "standard_residuals")
            for chunk in evaluation.chunks()
        )
        return np.concatenate([block.mean(axis=1) * np.sqrt(block.shape[1]) for block in blocks])

    compute = from_moments if isinstance(model, lf.HasMeanAndStd) else from_residuals
    return evaluation.remember("standardized mean", compute)


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("sample_mean", SampleMean)


@lf.hookimpl
def leastfav_exams() -> list[object]:
    indices = SampleMean(confidence=0.9), SampleMean(ratio=0.7)
    return [lf.testing.IndexExam(index, name=repr(index)) for index in indices]
