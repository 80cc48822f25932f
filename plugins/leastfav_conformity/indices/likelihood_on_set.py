"""What a likelihood level is computed from."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit


@attrs.frozen(eq=False)
class LikelihoodOnSet:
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
