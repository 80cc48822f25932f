"""Estimates with standard errors, pooled by their precisions, each with an interval."""

import math
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.pooling.critical import as_confidence, normal_quantile
from leastfav_shrinkage.pooling.design import Regressors, as_toward
from leastfav_shrinkage.pooling.results import AverageCoverage, IntervalEstimate, PoolingEstimate
from leastfav_shrinkage.pooling.solution import solve
from leastfav_shrinkage.pooling.tables import read_table

_NOISE = "the estimates are independent and Gaussian with the given standard errors"


@lf.checks.keeping_labels
def _as_standard_errors(value: Any) -> lf.Array | None:
    if isinstance(value, toolkit.EstimateTable):
        raise lf.InputError("A table of estimates goes to estimate: Pooling().estimate(table).")
    if value is None:
        return None
    errors = lf.checks.as_floats(value, "standard_errors")
    if (errors < 0).any():
        raise lf.InputError(
            f"standard_errors must be at least 0, but one is {np.nanmin(errors):g}."
        )
    finite = np.where(errors < np.inf, errors, np.nan)
    finite = lf.checks.as_array(finite, "standard_errors", ndim=(0, 1), missing=True, copy=False)
    return lf.checks.read_only(np.where(np.isnan(finite), np.inf, finite))


@attrs.frozen(eq=False)
class Pooling(lf.Estimator):
    """Each θ from its y ~ N(θ, σ²), moved toward a prediction by the share σ²/(τ² + σ²).

    The effects' standard deviation τ is estimated by restricted maximum likelihood. The intervals
    cover on average over the units, whatever the distribution of the effects.

    Args:
        standard_errors: σ for each unit, or one for all. With 0 a unit stays put. With infinity or
            NaN, or with NaN in y, it gets the prediction. ``estimate_many`` gives its own.
        toward: "mean"; a point, as a number or one number for each unit; or regressors, as a table
            with a row for each unit or as a list of categories. An intercept is added.
        confidence: The level of every interval.
        column: Which entry of a table from ``estimate_many`` to pool, if it has several.

    >>> result = Pooling([1, 1, 1, 0.1]).estimate([-2, 0, 2, 3])
    >>> result.value.round(2).tolist(), round(result.population["effect_std"], 2)
    ([-1.47, 0.16, 1.79, 3.0], 2.1)
    """

    labels: dict[str, toolkit.Labels] = attrs.field(factory=dict, init=False, repr=False)
    standard_errors: lf.Array | None = attrs.field(default=None, converter=_as_standard_errors)  # type: ignore[misc]
    toward: str | lf.Array | Regressors = attrs.field(default="mean", converter=as_toward)  # type: ignore[misc]
    confidence: float = attrs.field(default=0.95, **lf.checks.checked(as_confidence))
    column: str | None = attrs.field(default=None, kw_only=True)

    def unshrunk(self, y: Any) -> lf.Array:
        """The raw estimates."""
        return np.array(self._read(y)[0], dtype=float)

    def estimate(self, y: Any) -> PoolingEstimate:
        """The estimates from one value for each unit, or from a table of ``estimate_many``."""
        y, errors, widening = self._read(y)
        raw = np.atleast_1d(lf.checks.as_array(y, "y", ndim=(0, 1), missing=True))
        axis = self._axis(y, errors)
        errors = np.where(np.isnan(raw), np.inf, _per_unit(errors, "standard_errors", raw, axis))
        point, regressors, target = self._target(raw, errors, axis)
        found = solve(raw - point, errors, regressors, self.confidence)

        prediction = point + found.prediction
        value = np.where(found.factor > 0, raw, prediction)
        moved = (found.factor > 0) & (found.factor < 1) & (errors > 0)
        np.subtract(raw, (1 - found.factor) * (raw - prediction), out=value, where=moved)
        center = np.where(found.predicted, np.nan_to_num(value), raw + found.shift)
        reach = found.reach * np.where(found.predicted, 1, widening)
        lower, upper = np.fmin(center - reach, value), np.fmax(center + reach, value)
        # An average may sacrifice an outlier, which is the unit that people look at. Its own
        # interval is added, at next to no cost in length.
        own = normal_quantile(self.confidence) * widening * errors
        own[found.predicted] = np.inf
        np.copyto(lower, raw - own, where=raw + own < lower)
        np.copyto(upper, raw + own, where=raw - own > upper)

        assumptions = (_NOISE, "a unit that tells next to nothing resembles the others")
        guarantee = AverageCoverage(
            bound=self.confidence,
            scope="for any distribution of effects, though not for each unit by itself",
            assumptions=assumptions[: 1 + found.predicted.any()],
            basis="asymptotic",
        )
        return PoolingEstimate(
            value=value,
            lower=lower,
            upper=upper,
            guarantee=guarantee,
            names=axis.labels,
            raw=raw,
            standard_errors=errors,
            prediction=prediction,
            factor=found.factor,
            population=self._population(found.population, regressors).made_by(self, raw),
            toward=target,
        ).made_by(self, raw)

    def _read(self, y: Any) -> tuple[Any, Any, Any]:
        """The values, their standard errors, and how far their own intervals exceed normal ones."""
        errors = self.standard_errors
        given = errors is not None and lf.checks.Labelled(errors, self.labels["standard_errors"])
        if isinstance(y, toolkit.EstimateTable):
            return read_table(y, self.column, given or None)
        if not given or self.column is not None:
            raise lf.InputError(
                "Unless y is a table from estimate_many, Pooling needs standard_errors and takes "
                "no column: Pooling(standard_errors).estimate(y)."
            )
        return y, given, 1.0

    def _axis(self, y: Any, errors: lf.checks.Labelled) -> lf.checks.Axis:
        """The order is that of y. An argument that is the same for all has no order."""
        arguments = {"y": lf.checks.labels_of(y).index}
        settings = [("standard_errors", errors.values, errors.labels.index)]
        if not isinstance(toward := self.toward, str):
            values = toward.basis if isinstance(toward, Regressors) else toward
            settings.append(("toward", values, self.labels["toward"].index))
        for name, values, labels in settings:
            if labels is not None or (values != values.flat[0]).any():
                arguments[name] = labels
        return lf.checks.Axis(arguments)

    def _target(
        self, raw: lf.Array, errors: lf.Array, axis: lf.checks.Axis
    ) -> tuple[Any, Regressors, str]:
        """A point, the regressors that are fitted around it, and both in words."""
        toward, count = self.toward, len(raw)
        if isinstance(toward, str):
            level = np.full((1, 1), count**-0.5)
            return 0.0, Regressors(level.repeat(count, axis=1), level, ("mean",)), "the mean"
        if isinstance(toward, Regressors):
            basis = _per_unit(toward.basis, "toward", raw, axis)
            dropped = ", ".join(map(str, toward.dropped))
            words = "a regression" + (
                dropped and f", less what depends on other columns: {dropped}"
            )
            return 0.0, attrs.evolve(toward, basis=basis), words
        point = _per_unit(toward, "toward", raw, axis)
        none = Regressors(np.empty((0, count)), np.empty((0, 0)), ())
        if np.ptp(point) == 0:
            return point, none, f"{point[0]:g}"
        _refuse_covariate(point, raw, errors)
        return point, none, "the given point, with one value for each unit"

    def _population(self, limits: lf.Array, regressors: Regressors) -> IntervalEstimate:
        guarantee = lf.Guarantee(
            kind="coverage",
            bound=self.confidence,
            scope="for the population of effects",
            assumptions=(_NOISE, "the effects are roughly normal"),
            basis="asymptotic",
        )
        value, lower, upper = limits
        names = (*regressors.names, "effect_std")
        return IntervalEstimate(
            value=value, lower=lower, upper=upper, names=names, guarantee=guarantee
        )


def _per_unit(given: Any, name: str, raw: lf.Array, axis: lf.checks.Axis) -> lf.Array:
    values = np.asarray(given)
    if values.ndim == 0:
        return np.full(len(raw), values)
    if values.shape[-1] != len(raw):
        raise lf.InputError(
            f"{name} is for {values.shape[-1]:,} units, but y has {len(raw):,}. Give one value or "
            "row for each unit, with NaN in y where a unit has no estimate."
        )
    return axis.arrange(name, values)


def _refuse_covariate(point: lf.Array, raw: lf.Array, errors: lf.Array) -> None:
    """A vector so far from y would pool nothing, so it is more likely a covariate."""
    if (seen := errors < np.inf).sum() < 3:
        return
    scatter = math.hypot(raw[seen].std(), np.median(errors[seen]))
    if np.median(np.abs(raw - point)[seen]) > 10 * scatter > 0:
        raise lf.InputError(
            "toward is a vector, which stands for a point with one value for each unit, but it "
            "lies far from y. To regress on it as a covariate, give it as a table with one "
            "column: x[:, None], or frame[['x']]."
        )
