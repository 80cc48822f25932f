"""The ways from a confidence to a level of the likelihood, for all the parameters jointly."""

import math
from collections.abc import Callable

import numpy as np

import leastfav as lf
from leastfav_conformity.intervals.laws import joint
from leastfav_conformity.intervals.laws.simulation import is_affordable
from leastfav_conformity.intervals.profiling.objectives import can_simulate


def _by_formula(evaluation: lf.Evaluation, confidence: float) -> tuple[float, str]:
    from scipy.special import chdtri

    cutoff = None
    if isinstance(evaluation.model, lf.KnowsLikelihoodRatio):
        cutoff = evaluation.model.likelihood_ratio_cutoff(evaluation.y, confidence)
    if cutoff is None:
        cutoff = lf.Cutoff(chdtri(max(evaluation.dimension, 1), 1 - confidence) / 2, exact=False)
    return evaluation.best - cutoff.log_ratio, "exact" if cutoff.exact else "formula"


def _by_simulation(evaluation: lf.Evaluation, confidence: float) -> tuple[float, str]:
    if not is_affordable(confidence):
        return _by_markov(evaluation, confidence)
    formula = 2 * (evaluation.best - _by_formula(evaluation, confidence)[0])
    with np.errstate(all="ignore"):
        simulated = joint.simulated_cutoff(evaluation, confidence, formula)
    # The law is seen only at the region's ends, and on a face it is narrower than just inside.
    return evaluation.best - max(simulated, formula) / 2, "simulation"


def _by_markov(evaluation: lf.Evaluation, confidence: float) -> tuple[float, str]:
    # At the truth, evidence / likelihood has mean at most 1, whatever the prior.
    return evaluation.log_evidence("uniform") + math.log1p(-confidence), "markov"


def _by_checks(evaluation: lf.Evaluation, confidence: float) -> tuple[float, str]:
    level, method = _by_formula(evaluation, confidence)
    with np.errstate(all="ignore"):
        if method == "exact" or level == -math.inf or joint.is_regular(evaluation):
            return level, method
    return (_by_simulation if can_simulate(evaluation.model) else _by_markov)(
        evaluation, confidence
    )


CALIBRATIONS: dict[str, Callable[[lf.Evaluation, float], tuple[float, str]]] = {
    "auto": _by_checks,
    "formula": _by_formula,
    "simulation": _by_simulation,
    "markov": _by_markov,
}
"""Each returns the log level, and the method that gave it: a key of `METHODS`."""
