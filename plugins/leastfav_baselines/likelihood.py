"""The two textbook uses of a likelihood: its maximum, and the posterior under one prior."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit


@attrs.frozen(eq=False, kw_only=True)
class MaximumLikelihoodEstimate(lf.Estimate):
    """The target at the likeliest parameter values."""

    stored_as = "leastfav_baselines.MaximumLikelihoodEstimate"

    parameters: Mapping[str, float]
    log_likelihood: float

    def facts(self) -> Mapping[str, object]:
        return {"log-likelihood": self.log_likelihood}


@attrs.frozen(eq=False, kw_only=True)
class BayesEstimate(lf.Estimate):
    """The posterior mean of the target."""

    stored_as = "leastfav_baselines.BayesEstimate"

    posterior_std: lf.Array
    """Shaped like ``value``."""
    posterior: lf.Array
    """The probability of each node of the set."""
    log_evidence: float
    """The log of the likelihood averaged over the prior."""

    def columns(self) -> Mapping[str, lf.Array]:
        return {"estimate": self.value, "posterior std": self.posterior_std}

    def facts(self) -> Mapping[str, object]:
        return {"log evidence": self.log_evidence}


@attrs.frozen(eq=False)
class _LikelihoodEstimator(lf.Estimator):
    model: lf.ParametricModel
    uncertainty: Any
    target: Any = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        toolkit.column_order(self.model, self.uncertainty.parameters, by=type(self).__name__)
        self._target().check(self.model)

    def _target(self) -> lf.Target:
        return toolkit.as_target(self.target, self.uncertainty.parameters)

    def _at_every_node(self, y: Any) -> lf.Evaluation:
        return lf.Evaluation.on(self.model, y, self.uncertainty, by=type(self).__name__)

    def _labels(self, evaluation: lf.Evaluation, y: Any, value: lf.Array) -> dict[str, Any]:
        labels = self._target().labels(evaluation, lf.checks.labels_of(y))
        return {"names" if value.ndim == 1 else "index": labels}


@attrs.frozen(eq=False)
class MaximumLikelihood(_LikelihoodEstimator):
    """The likeliest member of a set: the best node of a FiniteSet, or a global search of a Box.

    A ``target`` other than the parameters is estimated by its conditional mean at that member.
    """

    uncertainty: lf.FiniteSet | lf.Box = attrs.field()

    @uncertainty.validator
    def _check_set(self, _: object, given: object) -> None:
        if not isinstance(given, lf.Box):
            example = "FiniteSet(mu=[0, 1]), or a Box"
            lf.checks.instance_of(given, "uncertainty", lf.FiniteSet, example)

    def estimate(self, y: Any) -> MaximumLikelihoodEstimate:
        if isinstance(self.uncertainty, lf.Box):
            candidates = toolkit.maximize_likelihood(self.model, y, self.uncertainty).evaluation
        else:
            candidates = self._at_every_node(y)
        best = candidates.best_node()
        likeliest = candidates.at(candidates.nodes[[best]])
        value = self._target().moments(likeliest).mean[0].copy()
        return MaximumLikelihoodEstimate(
            value=value,
            guarantee=lf.Guarantee(kind="none", scope="maximum likelihood bounds no error"),
            parameters=dict(zip(self.model.parameters, likeliest.nodes[0].tolist(), strict=True)),
            log_likelihood=float(candidates.log_likelihood[best]),
            **self._labels(likeliest, y, value),
        )


def _as_prior(given: Any, estimator: "Bayes") -> lf.Array:
    nodes = estimator.uncertainty
    lf.checks.instance_of(nodes, "uncertainty", lf.FiniteSet, "box.grid(101)")
    if given is None or (isinstance(given, str) and given == "uniform"):
        given = np.ones(len(nodes))
    elif callable(given):
        given = toolkit.Part.of(given, "prior").evaluate(nodes.nodes, nodes.parameters)
    weights = lf.checks.as_weights(given, "prior")
    if len(weights) != len(nodes):
        raise lf.InputError(
            f"prior must have one weight for each of the set's {len(nodes)} nodes, "
            f"but it has {len(weights)}."
        )
    return weights


@attrs.frozen(eq=False)
class Bayes(_LikelihoodEstimator):
    """The posterior mean of ``target`` under one prior on the nodes of a FiniteSet.

    ``prior`` is a weight for each node, or a function of the parameters that gives it. The weights
    need not sum to one, and are equal by default.
    """

    uncertainty: lf.FiniteSet
    prior: lf.Array = attrs.field(
        default=None,
        converter=attrs.Converter(_as_prior, takes_self=True),  # type: ignore[misc, call-overload]
        repr=False,
    )

    def estimate(self, y: Any) -> BayesEstimate:
        everywhere = self._at_every_node(y)
        posterior, log_evidence = self._posterior(everywhere)
        possible = everywhere.at(everywhere.nodes[posterior > 0])
        moments, weights = self._target().moments(possible), posterior[posterior > 0]
        value = np.tensordot(weights, moments.mean, 1)
        variance = np.tensordot(weights, (moments.mean - value) ** 2 + moments.variance, 1)
        return BayesEstimate(
            value=value,
            guarantee=lf.Guarantee(kind="none", scope="the posterior is only as good as its prior"),
            posterior_std=np.sqrt(variance),
            posterior=posterior,
            log_evidence=log_evidence,
            **self._labels(possible, y, value),
        )

    def _posterior(self, evaluation: lf.Evaluation) -> tuple[lf.Array, float]:
        evaluation.best_node()  # refuses a sample that is impossible everywhere
        with np.errstate(divide="ignore"):
            log_joint = np.log(self.prior) + evaluation.log_likelihood
        peak = log_joint.max()
        if peak == -np.inf:
            raise lf.ContradictionError(
                "The data contradict the prior: the likelihood is zero wherever prior has weight. "
                "Give weight to more nodes."
            )
        joint = np.exp(log_joint - peak)
        return joint / joint.sum(), float(peak + np.log(joint.sum()))
