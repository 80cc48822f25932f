"""What a likelihood level is computed from, and the three ways from a confidence to a level."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit

SIMULATIONS = 399


@attrs.frozen(eq=False)
class Landscape:
    """The likelihood over a set, which here is just the evaluation's nodes."""

    evaluation: lf.Evaluation

    @property
    def best(self) -> float:
        return float(self.evaluation.log_likelihood[self.evaluation.best_node()])

    @property
    def worst(self) -> float:
        return float(self.evaluation.log_likelihood.min())

    def log_evidence(self, reference: Any) -> float:
        """Of a reference prior: "uniform", weights, or a `Part` that gives them."""
        return self.evaluation.remember(
            ("evidence", id(reference)),
            lambda: log_average(
                self.evaluation.log_likelihood, reference_weights(reference, self.evaluation)
            ),
        )

    def log_evidence_of(self, points: lf.FiniteSet) -> float:
        """Of the uniform prior on ``points``, which need not be nodes."""
        order = toolkit.column_order(self.evaluation.model, points.parameters, by="guess")
        at_points = self.evaluation.at(points.nodes[:, order])
        return log_average(at_points.log_likelihood, np.full(len(points), 1 / len(points)))

    def log_ratio(self, y: Array) -> float:
        """max log L − log L(our maximum likelihood node), for another sample."""
        evaluation = self.evaluation
        other = lf.Evaluation(evaluation.model, y, evaluation.nodes).log_likelihood
        return float(other.max() - other[evaluation.best_node()])


def reference_weights(reference: Any, evaluation: lf.Evaluation) -> Array:
    count = len(evaluation.nodes)
    if isinstance(reference, str):
        return np.full(count, 1 / count)
    if isinstance(reference, toolkit.Part):
        values = reference.evaluate(evaluation.nodes, evaluation.model.parameters)
        return lf.checks.as_weights(evaluation.checked(values, "reference", ()), "reference")
    if len(reference) != count:
        raise lf.InputError(
            f"reference has {len(reference)} weights, but there are {count} nodes. "
            "Give one for each node, or a function of the parameters."
        )
    return np.asarray(reference)


def log_average(logs: Array, weights: Array) -> float:
    """log Σ weights exp(logs), which never exceeds the largest of the logs that count."""
    logs, weights = logs[weights > 0], weights[weights > 0]
    if (top := logs.max()) == -np.inf:
        return -np.inf
    return float(top + min(0, np.log(weights @ np.exp(logs - top))))


def _by_formula(landscape: Landscape, confidence: float) -> tuple[float, bool]:
    from scipy.special import chdtri

    evaluation, cutoff = landscape.evaluation, None
    if isinstance(evaluation.model, lf.KnowsLikelihoodRatio):
        cutoff = evaluation.model.likelihood_ratio_cutoff(evaluation.y, confidence)
    if cutoff is None:
        unknowns = sum(bool((column != column[0]).any()) for column in evaluation.nodes.T)
        cutoff = lf.Cutoff(chdtri(max(unknowns, 1), 1 - confidence) / 2, exact=False)
    return landscape.best - cutoff.log_ratio, cutoff.exact


def _by_simulation(landscape: Landscape, confidence: float) -> tuple[float, bool]:
    # Enough samples that the quantile has about twenty beyond it, up to a bounded cost.
    count = min(max(SIMULATIONS, round(20 / (1 - confidence)) - 1), 10 * SIMULATIONS)
    ratios = landscape.evaluation.remember(("ratios", count), lambda: _simulate(landscape, count))
    rank = math.ceil(round(confidence * (count + 1), 9))
    simulated = landscape.best - (ratios[rank - 1] if rank <= count else np.inf)
    # An estimate on the boundary makes the simulated law too narrow for a truth just inside.
    return min(simulated, _by_formula(landscape, confidence)[0]), False


def _simulate(landscape: Landscape, count: int) -> list[float]:
    model, y = landscape.evaluation.model, landscape.evaluation.y
    node = landscape.evaluation.nodes[landscape.evaluation.best_node()]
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

    return sorted(landscape.log_ratio(draw()) for _ in range(count))


def _by_markov(landscape: Landscape, confidence: float) -> tuple[float, bool]:
    # At the truth, evidence / likelihood has mean at most 1, whatever the prior.
    return landscape.log_evidence("uniform") + math.log1p(-confidence), True


CALIBRATIONS: dict[str, Callable[[Landscape, float], tuple[float, bool]]] = {
    "formula": _by_formula,
    "simulation": _by_simulation,
    "markov": _by_markov,
}
"""Each returns the log level, and whether its confidence holds at this sample size."""
