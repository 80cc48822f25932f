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
    proved: bool | None = None
    """On a continuous set: whether it is proved that no log L is higher by 0.001 and rounding."""

    def facts(self) -> Mapping[str, object]:
        search = {"search": "proved: no point is likelier" if self.proved else "not proved"}
        return {"log-likelihood": self.log_likelihood, **({} if self.proved is None else search)}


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
        model = toolkit.bound_model(self.model, self.uncertainty, by=type(self).__name__)
        object.__setattr__(self, "model", model)
        self._target().check(self.model)

    def _target(self) -> lf.Target:
        return toolkit.as_target(self.target, self.uncertainty.parameters)

    def _at_every_node(self, y: Any) -> lf.Evaluation:
        evaluation = lf.Evaluation.on(self.model, y, self.uncertainty, by=type(self).__name__)
        evaluation.integration_error(evaluation.best)  # refuses a large one, or an impossible y
        return evaluation

    def _labels(self, evaluation: lf.Evaluation, value: lf.Array) -> dict[str, Any]:
        labels = self._target().labels(evaluation, evaluation.labels)
        return {"names" if value.ndim == 1 else "index": labels}


@attrs.frozen(eq=False)
class MaximumLikelihood(_LikelihoodEstimator):
    """The likeliest member of a set: the best node of a FiniteSet, or the top of any other set.

    That top is proved to be the highest where the model allows. ``effort`` multiplies the work for
    it, and ``starts`` adds guesses. A ``target`` other than the parameters is estimated by its
    conditional mean there.
    """

    effort: float = attrs.field(
        default=1, kw_only=True, **lf.checks.checked(lf.checks.as_number, above=0)
    )
    starts: Any = attrs.field(default=None, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.starts is not None:
            object.__setattr__(self, "starts", toolkit.as_starts(self.starts, self.uncertainty))

    def estimate(self, y: Any) -> MaximumLikelihoodEstimate:
        if isinstance(self.uncertainty, lf.FiniteSet):
            candidates = self._at_every_node(y)
        else:
            search = {"effort": self.effort, "starts": self.starts}
            candidates = toolkit.maximize_likelihood(self.model, y, self.uncertainty, **search)
        best = candidates.best_node()
        likeliest = candidates.at(candidates.nodes[[best]])
        value = self._target().moments(likeliest).mean[0].copy()
        return MaximumLikelihoodEstimate(
            value=value,
            guarantee=lf.Guarantee(kind="none", scope="maximum likelihood bounds no error"),
            parameters=dict(zip(self.model.parameters, likeliest.nodes[0].tolist(), strict=True)),
            proved=getattr(candidates, "proved", None),
            log_likelihood=float(candidates.log_likelihood[best]),
            **self._labels(likeliest, value),
        ).made_by(self, y)


def _as_prior(given: Any, estimator: "Bayes") -> lf.Array:
    nodes = estimator.uncertainty
    lf.checks.instance_of(nodes, "uncertainty", lf.FiniteSet, "box.grid(101)")
    return nodes.weights(given, "prior")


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
        # Sums about the likeliest node's mean lose few digits, and need no table of all the means.
        origin = (
            self._target().moments(everywhere.at(everywhere.nodes[[posterior.argmax()]])).mean[0]
        )
        weights, shift, square = posterior[posterior > 0], 0 * origin, 0 * origin
        for chunk in possible.chunks(2**22):
            moments, (own, weights) = (
                self._target().moments(chunk),
                np.split(weights, [len(chunk.nodes)]),
            )
            shift += np.tensordot(own, errors := moments.mean - origin, 1)
            square += np.tensordot(own, errors**2 + moments.variance, 1)
        value, variance = origin + shift, (square - shift**2).clip(min=0)
        return BayesEstimate(
            value=value,
            guarantee=lf.Guarantee(kind="none", scope="the posterior is only as good as its prior"),
            posterior_std=np.sqrt(variance),
            posterior=posterior,
            log_evidence=log_evidence,
            **self._labels(possible, value),
        ).made_by(self, y)

    def _posterior(self, evaluation: lf.Evaluation) -> tuple[lf.Array, float]:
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
