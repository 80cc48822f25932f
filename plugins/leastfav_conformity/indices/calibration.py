"""The ways from a confidence to a level of the likelihood."""

import math
from collections.abc import Callable

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit

SIMULATIONS = 399


def _by_formula(evaluation: lf.Evaluation, confidence: float) -> tuple[float, bool]:
    from scipy.special import chdtri

    cutoff = None
    if isinstance(evaluation.model, lf.KnowsLikelihoodRatio):
        cutoff = evaluation.model.likelihood_ratio_cutoff(evaluation.y, confidence)
    if cutoff is None:
        cutoff = lf.Cutoff(chdtri(max(evaluation.dimension, 1), 1 - confidence) / 2, exact=False)
    return evaluation.best - cutoff.log_ratio, cutoff.exact


def _by_simulation(evaluation: lf.Evaluation, confidence: float) -> tuple[float, bool]:
    # Enough samples that the quantile has about twenty beyond it, up to a bounded cost.
    count = min(max(SIMULATIONS, round(20 / (1 - confidence)) - 1), 10 * SIMULATIONS)
    ratios = evaluation.remember(("ratios", count), lambda: _simulate(evaluation, count))
    rank = math.ceil(round(confidence * (count + 1), 9))
    simulated = evaluation.best - (ratios[rank - 1] if rank <= count else np.inf)
    # An estimate on the boundary makes the simulated law too narrow for a truth just inside.
    return min(simulated, _by_formula(evaluation, confidence)[0]), False


def _simulate(evaluation: lf.Evaluation, count: int) -> list[float]:
    model, y = evaluation.model, evaluation.y
    node = evaluation.nodes[evaluation.best_node()]
    rng = np.random.default_rng(0)

    def draw() -> Array:
        if isinstance(model, lf.Replicates):
            return model.simulate_like(y, node, rng)
        sample = lf.checks.as_array(model.simulate(node, rng), "The simulated sample", missing=True)
        if sample.size != y.size:
            raise lf.InputError(
                f"calibration='simulation' needs samples of y's shape {y.shape}, but simulate "
                f"returned {sample.shape}. Make them agree, or give the model simulate_like."
            )
        return np.where(np.isnan(y), np.nan, sample.reshape(y.shape))

    return sorted(_log_ratio(evaluation, draw()) for _ in range(count))


def _log_ratio(evaluation: lf.Evaluation, y: Array) -> float:
    """max log L − log L(our best fit), for another sample."""
    if not isinstance(evaluation, toolkit.Survey):
        heights = lf.Evaluation(evaluation.model, y, evaluation.nodes).log_likelihood
        return float(heights.max() - heights[evaluation.best_node()])
    other, points = evaluation.cube.with_sample(y), evaluation.points[:128]
    heights = other.log_likelihood(points)
    starts, axes = points[np.unique([0, heights.argmax()])], evaluation.peaks.axes[0]
    peaks = toolkit.climb(other.log_likelihood, starts, axes=axes, tol=1e-3, max_stages=4)
    return float(peaks.values.max() - heights[0])


def _by_markov(evaluation: lf.Evaluation, confidence: float) -> tuple[float, bool]:
    # At the truth, evidence / likelihood has mean at most 1, whatever the prior.
    return evaluation.log_evidence("uniform") + math.log1p(-confidence), True


CALIBRATIONS: dict[str, Callable[[lf.Evaluation, float], tuple[float, bool]]] = {
    "formula": _by_formula,
    "simulation": _by_simulation,
    "markov": _by_markov,
}
"""Each returns the log level, and whether its confidence holds at this sample size."""
