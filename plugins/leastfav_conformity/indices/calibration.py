"""The ways from a confidence to a level of the likelihood."""

import math
from collections.abc import Callable

import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.indices.likelihood_on_set import LikelihoodOnSet

SIMULATIONS = 399


def _by_formula(likelihood: LikelihoodOnSet, confidence: float) -> tuple[float, bool]:
    from scipy.special import chdtri

    evaluation, cutoff = likelihood.evaluation, None
    if isinstance(evaluation.model, lf.KnowsLikelihoodRatio):
        cutoff = evaluation.model.likelihood_ratio_cutoff(evaluation.y, confidence)
    if cutoff is None:
        unknowns = sum(bool((column != column[0]).any()) for column in evaluation.nodes.T)
        cutoff = lf.Cutoff(chdtri(max(unknowns, 1), 1 - confidence) / 2, exact=False)
    return likelihood.best - cutoff.log_ratio, cutoff.exact


def _by_simulation(likelihood: LikelihoodOnSet, confidence: float) -> tuple[float, bool]:
    # Enough samples that the quantile has about twenty beyond it, up to a bounded cost.
    count = min(max(SIMULATIONS, round(20 / (1 - confidence)) - 1), 10 * SIMULATIONS)
    ratios = likelihood.evaluation.remember(("ratios", count), lambda: _simulate(likelihood, count))
    rank = math.ceil(round(confidence * (count + 1), 9))
    simulated = likelihood.best - (ratios[rank - 1] if rank <= count else np.inf)
    # An estimate on the boundary makes the simulated law too narrow for a truth just inside.
    return min(simulated, _by_formula(likelihood, confidence)[0]), False


def _simulate(likelihood: LikelihoodOnSet, count: int) -> list[float]:
    model, y = likelihood.evaluation.model, likelihood.evaluation.y
    node = likelihood.evaluation.nodes[likelihood.evaluation.best_node()]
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

    return sorted(likelihood.log_ratio(draw()) for _ in range(count))


def _by_markov(likelihood: LikelihoodOnSet, confidence: float) -> tuple[float, bool]:
    # At the truth, evidence / likelihood has mean at most 1, whatever the prior.
    return likelihood.log_evidence("uniform") + math.log1p(-confidence), True


CALIBRATIONS: dict[str, Callable[[LikelihoodOnSet, float], tuple[float, bool]]] = {
    "formula": _by_formula,
    "simulation": _by_simulation,
    "markov": _by_markov,
}
"""Each returns the log level, and whether its confidence holds at this sample size."""
