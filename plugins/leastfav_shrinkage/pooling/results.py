"""What pooling returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit


@attrs.frozen(eq=False, kw_only=True)
class AverageCoverage(lf.Guarantee):
    """A share of the intervals, in expectation. It promises nothing for a chosen unit."""

    stored_as = "leastfav_shrinkage.AverageCoverage"

    kind: str = "average_coverage"

    def claim(self) -> str:
        return "Averaged over the units, the chance that an interval holds its truth is at least"

    def score(self, trial: toolkit.Trial) -> toolkit.Score:
        result: Any = trial.result
        share = np.mean(trial.covered(result.lower, result.upper))
        return toolkit.Score(share, at_least=self.bound)


@attrs.frozen(eq=False, kw_only=True)
class IntervalEstimate(lf.Estimate):
    """Estimates, each with an interval."""

    stored_as = "leastfav_shrinkage.IntervalEstimate"

    lower: lf.Array
    upper: lf.Array

    def columns(self) -> Mapping[str, lf.Array]:
        return {"estimate": self.value, "lower": self.lower, "upper": self.upper}

    def limits(self) -> lf.plots.Limits:
        level = 100 * (self.guarantee.bound or 0)
        return lf.plots.Limits(self.lower, self.upper, f"{level:.10g}% interval")


@attrs.frozen(eq=False, kw_only=True)
class PoolingEstimate(IntervalEstimate):
    """Each unit's pooled estimate and interval."""

    stored_as = "leastfav_shrinkage.PoolingEstimate"

    raw: lf.Array
    """y, with NaN for a unit that has no value."""
    standard_errors: lf.Array
    """Those of ``raw``: infinite for a unit that has no value."""
    prediction: lf.Array
    """What each unit is pooled toward."""
    factor: lf.Array
    """The share of its distance from the prediction that each unit keeps, τ²/(τ² + σ²)."""
    population: IntervalEstimate
    """The "mean" or the coefficients, and the "effect_std" τ, by which the truths differ."""
    toward: str
    """The target, in words."""

    def columns(self) -> Mapping[str, lf.Array]:
        given = {"raw": self.raw, "raw error": self.standard_errors, "factor": self.factor}
        return {**super().columns(), **given}

    def facts(self) -> Mapping[str, object]:
        absent = int(np.isinf(self.standard_errors).sum())
        return {"toward": self.toward} | ({"units with no value": str(absent)} if absent else {})

    def sections(self) -> Sequence[toolkit.Table | str]:
        units, *rest = super().sections()
        return [units, *self.population.tables(), *rest]

    def plot(self, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:  # type: ignore[override]
        """A forest plot. Many units are ranked by their estimates."""
        from leastfav_shrinkage.drawing import draw_forest

        return draw_forest(self, ax)
