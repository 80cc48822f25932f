"""One estimate against the truth, measured in the terms of its own guarantee."""

from typing import Any, NamedTuple

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.abilities import Moments, normal_interval
from leastfav.inputs.errors import InputError
from leastfav.results.estimate import Estimate
from leastfav.results.guarantee import Kind
from leastfav.studies.designs import Truth


class Score(NamedTuple):
    error: float
    """The squared error, summed over all entries."""
    kind: Kind = "none"
    bound: float = np.nan
    measured: Any = ()
    """What the bound is about: one number, or one for each step or each entry of a band."""
    covered: float | None = None
    confidence: float | None = None
    """What the guarantee says that ``covered`` averages at least."""


def score(estimator: Any, result: Estimate, truth: Truth, y: Any) -> Score:
    squares, guarantee = truth.squared_errors(result.value), result.guarantee
    error, kind, bound = float(squares.sum()), guarantee.kind, guarantee.bound
    if kind == "none" or bound is None:
        return Score(error)
    # These guarantees treat each row of a table as a vector of its own.
    vectors = squares.size // np.atleast_1d(result.value).shape[-1]
    match kind:
        case "conditional_error":
            # With the truth on a corner of the set, the bound is attained to the last digit.
            rounding = 1e-13 * np.linalg.norm(result.value)
            covered = float(error**0.5 <= (bound * (1 + 1e-9)) ** 0.5 + rounding)
            return Score(error, kind, bound, [error], covered, guarantee.confidence)
        case "mean_square_error":
            return Score(error, kind, bound, [error / vectors])
        case "error_per_step":
            return Score(error, kind, bound, _per_step(result, squares))
        case "fall_in_risk":
            fall = truth.squared_errors(_unshrunk(estimator, result, y)).sum() - error
            return Score(error, kind, bound, [fall / vectors])
        case "coverage":
            inside = _inside(result, truth.moments)
            return Score(error, kind, bound, inside, float(inside.mean()), bound)


def _per_step(result: Estimate, squares: Array) -> Array:
    """Steps whose own ``risk`` is infinite, as in a diffuse start, are outside the guarantee."""
    shape = result.value.shape
    steps = squares.reshape(shape).sum(axis=-1) if len(shape) > 1 else squares
    bounded = np.broadcast_to(np.isfinite(getattr(result, "risk", 0.0)), steps.shape)
    return np.asarray(steps[bounded])


def _unshrunk(estimator: Any, result: Estimate, y: Any) -> Array:
    plain = checks.as_floats(getattr(estimator, "unshrunk", np.asarray)(y), "y")
    if plain.size != result.value.size:
        raise InputError(
            "the guarantee is a fall in risk, but y is not the estimate that it improves on. "
            "Give the study an estimator that has the method unshrunk(y)."
        )
    return plain


def _inside(result: Any, moments: Moments) -> Array:
    """The chance, given y, that each entry is within its band."""
    from scipy.special import ndtr

    if not (hasattr(result, "lower") and hasattr(result, "upper")):
        raise InputError("a result that guarantees coverage must have the fields lower and upper.")
    low, high = np.ravel(result.lower) - moments.mean, np.ravel(result.upper) - moments.mean
    rounding = 1e-13 * np.abs(moments.mean)
    chances = ((low <= rounding) & (high >= -rounding)).astype(float)
    if (hidden := moments.variance > 0).any():
        if not np.allclose(moments.interval(0.99), normal_interval(0.99)):
            raise InputError(
                "the band is for a hidden target that is not Gaussian. Use a function as the "
                "design, and let it return the hidden values themselves as the truth."
            )
        std = np.sqrt(moments.variance[hidden])
        chances[hidden] = ndtr(high[hidden] / std) - ndtr(low[hidden] / std)
    return np.asarray(chances)
