"""A check of fit, from the normal scores of the residuals at the best fit."""

import math

import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.intervals.profiling.maximum import least_squares
from leastfav_conformity.intervals.results import FitCheck

_FEWEST = 8


def normal_scores(evaluation: lf.Evaluation) -> Array | None:
    """At the first node: residuals that are standard normal if the model holds, if it has any."""
    from scipy.special import ndtri

    if not isinstance(model := evaluation.model, lf.HasUniformResiduals):
        return None
    uniform = model.uniform_residuals(evaluation.y, evaluation.nodes[:1])[0]
    return np.asarray(ndtri(uniform.clip(1e-300, 1 - 1e-16)))


def abscissae(evaluation: lf.Evaluation) -> Array | None:
    """The x of the observed entries, in a regression on one variable."""
    x, y = getattr(evaluation.model, "x", None), evaluation.y
    if not isinstance(x, np.ndarray) or x.shape != y.shape[:1] or x.dtype.kind not in "iuf":
        return None
    return np.asarray(x[~np.isnan(y).reshape(len(y), -1).all(axis=1)])


def check_fit(evaluation: lf.Evaluation, fitted: int) -> FitCheck | None:
    """The least p-value of up to three tests, times their number. ``fitted`` counts parameters."""
    from scipy.special import chdtrc, log_ndtr, ndtr

    scores = normal_scores(evaluation)
    if scores is None or (count := len(scores)) <= fitted or not np.ptp(scores) > 0:
        return None
    squares = float(scores @ scores)
    tests = {}
    if abs(squares / count - 1) > 1e-6:  # a fitted scale makes it 1
        degrees = count - fitted * (least_squares(evaluation) is not None)
        tests["the residuals are larger than the model allows"] = chdtrc(degrees, squares)
    standard = (scores - scores.mean()) / scores.std(ddof=1)
    if count >= _FEWEST:
        # Anderson and Darling's distance, whose law hardly depends on what else was fitted.
        ordered = np.sort(standard)
        logs = log_ndtr(ordered) + log_ndtr(-ordered[::-1])
        distance = (-count - np.arange(1, 2 * count, 2) @ logs / count) * (
            1 + 0.75 / count + 2.25 / count**2
        )
        tests["the residuals do not have the model's distribution"] = _tail(distance)
        x = abscissae(evaluation)
        if evaluation.model.is_series or (x is not None and len(x) == count):
            # Replicates go in a fixed random order, since they may have been listed by size.
            shuffled = np.random.default_rng(0).permutation(count)
            order = slice(None) if x is None else shuffled[np.argsort(x[shuffled], kind="stable")]
            correlation = 1 - np.square(np.diff(standard[order])).sum() / (2 * (count - 1))
            error = math.sqrt((count - 2) / (count**2 - 1))
            tests["neighbouring residuals are alike, so the model misses a pattern"] = ndtr(
                -correlation / error
            )
    if not tests:
        return None
    finding = min(tests, key=tests.__getitem__)
    return FitCheck(p_value=min(1.0, len(tests) * float(tests[finding])), finding=finding)


def _tail(distance: float) -> float:
    """The chance of a larger distance from a fitted normal law: a fit to its upper quantiles."""
    return min(1.0, math.exp(1.2937 - 5.709 * distance + 0.0186 * min(distance, 10) ** 2))
