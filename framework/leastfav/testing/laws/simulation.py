"""Does each further ability of a model describe what the model simulates?"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core import abilities
from leastfav.inputs.errors import LeastfavError
from leastfav.testing.exam import Law
from leastfav.testing.laws import statistics
from leastfav.testing.outcomes import Skip, Violation
from leastfav.toolkit.abilities import PredictsQuantiles

_NodeLaw = Callable[[Any, Array, list[Array]], None]


def _on_simulations(ability: type) -> Callable[[_NodeLaw], Law]:
    """Test ``law(exam, at, samples)`` at a few nodes; ``at`` is one node, shaped (1, m)."""

    def decorate(law: _NodeLaw) -> Law:
        @functools.wraps(law)
        def simulate(exam: Any) -> None:
            exam.require(ability)
            experiment, rng = exam.experiment, exam.rng(law.__name__)
            for node in experiment.nodes(4, rng):
                samples = [experiment.draw(node, rng) for _ in range(exam.count(300))]
                try:
                    law(exam, node[None], samples)
                except Violation as violation:
                    violation.counterexample["node"] = experiment.named(node)
                    raise
                except LeastfavError as error:
                    raise Skip(f"the model declined: {error}") from error

        return simulate

    return decorate


def _pooled(samples: list[Any]) -> Array:
    values: Array = np.concatenate([np.ravel(sample) for sample in samples])
    return values[~np.isnan(values)][:200_000]


def _require_cdf(values: Array, cdf: Callable[[Array], Any], what: str, source: str) -> None:
    if mismatch := statistics.cdf_mismatch(values, cdf):
        x, seen, claimed = mismatch
        raise Violation(
            f"Of {len(values)} {what}, {seen:.1%} are at most x, but {source} {claimed:.1%}.", x=x
        )


def _require_standard(values: Array, what: str) -> None:
    if not len(values) or not np.isfinite(values).all() or not values.any():
        raise Skip("the model has no finite, positive variance")
    if statistics.mean_differs(values, 0) or statistics.mean_differs(values**2, 1 + 1e-9, floor=0):
        raise Violation(
            f"{len(values)} {what} have the mean {values.mean():.3g} and the deviation "
            f"{values.std():.3g}, in place of 0 and 1."
        )


def _require_uncorrelated(rows: list[Array], method: str) -> None:
    # Disjoint pairs of neighbours, so that the products are independent.
    products = _pooled([row[:-1:2] * row[1::2] for row in rows])
    if statistics.mean_differs(products, 0):
        raise Violation(
            f"Neighbouring {method} must be independent, but their correlation is "
            f"{products.mean():.2g}. Use each observation's law given the earlier ones."
        )


@_on_simulations(abilities.HasCdf)
def cdf_matches_simulator(exam: Any, at: Array, samples: list[Array]) -> None:
    values = _pooled(samples)
    _require_cdf(values, lambda x: exam.subject.cdf(x, at)[0], "simulated values", "cdf says")


@_on_simulations(abilities.HasMeanAndStd)
def moments_match_simulator(exam: Any, at: Array, samples: list[Array]) -> None:
    mean, std = exam.subject.mean_and_std(at)
    what = "simulated values, standardised by mean_and_std,"
    _require_standard((_pooled(samples) - mean) / std, what)


@_on_simulations(abilities.HasStandardResiduals)
def residuals_are_standard(exam: Any, at: Array, samples: list[Array]) -> None:
    rows = [exam.subject.standard_residuals(y, at)[0] for y in samples]
    _require_standard(_pooled(rows), "standard_residuals at the true node")
    _require_uncorrelated(rows, "standard_residuals")


@_on_simulations(abilities.HasUniformResiduals)
def residuals_are_uniform(exam: Any, at: Array, samples: list[Array]) -> None:
    rows = [exam.subject.uniform_residuals(y, at)[0] for y in samples]
    what = "uniform_residuals at the true node"
    _require_cdf(_pooled(rows), lambda x: x.clip(0, 1), what, "a uniform law gives")
    _require_uncorrelated([(row - 0.5) * 12**0.5 for row in rows], "uniform_residuals")


@_on_simulations(abilities.HasSetProbability)
def set_probability_matches_simulator(exam: Any, at: Array, samples: list[Array]) -> None:
    # Separate samples place the set, so that it is independent of those that are counted.
    shape, table = samples[0].shape, np.reshape(samples, (len(samples), -1))
    pilot, counted = np.split(table, [len(table) // 5])
    lower, upper = (np.where(np.isnan(table[0]), np.nan, end) for end in (-np.inf, np.inf))
    bounded = np.flatnonzero(~np.isnan(table[0]))[:2]
    lower[bounded], upper[bounded] = np.quantile(pilot[:, bounded], [0.1, 0.8], axis=0)
    inside = ~((counted < lower) | (counted > upper)).any(axis=1)
    lower, upper = lower.reshape(shape), upper.reshape(shape)
    chance = min(float(np.exp(exam.subject.log_probability(lower, upper, at)[0])), 1)
    if statistics.is_more_frequent(inside, chance) or statistics.is_more_frequent(
        ~inside, 1 - chance
    ):
        raise Violation(
            f"{inside.mean():.1%} of {len(counted)} simulated samples lie within these bounds, but "
            f"log_probability says {chance:.1%}.",
            lower=lower,
            upper=upper,
        )


@_on_simulations(abilities.KnowsLikelihoodRatio)
def exact_cutoff_holds(exam: Any, at: Array, samples: list[Array]) -> None:
    """The maximum is taken over some nodes only, which can only favour the cutoff."""
    cutoff = exam.subject.likelihood_ratio_cutoff(samples[0], 0.8)
    if cutoff is None:
        raise Skip("the model knows no cutoff for this sample")
    nodes = np.vstack([at, exam.experiment.nodes(1000, exam.rng("rivals"))])
    logs = np.array([exam.experiment.log_likelihood(y, nodes) for y in samples])
    rejected = logs.max(axis=1) - logs[:, 0] > cutoff.log_ratio
    if statistics.is_more_frequent(rejected, 0.2 * (1 if cutoff.exact else statistics.APPROXIMATE)):
        raise Violation(
            f"The cutoff at 80% keeps the true node in {1 - rejected.mean():.0%} of "
            f"{len(samples)} samples. It bounds the log of the ratio, over all parameters jointly."
        )


@_on_simulations(abilities.Predicts)
def predictions_match_simulator(exam: Any, at: Array, samples: list[Array]) -> None:
    """A regression predicts a fresh sample at its own x, and a series its own last value."""
    model, errors, tails = exam.subject, [], []
    x = getattr(model, "x", None)
    if x is not None and getattr(model, "weights", None) is not None:
        raise Skip("the observations have weights, and new ones have none")
    if getattr(model, "is_censored", False):
        raise Skip("the observations are censored, and new ones are not")
    for place, y in enumerate(samples):
        given, new = (y[:-1], y[-1:]) if x is None else (samples[place - 1], y)
        moments = model.predict(given, at, ahead := 1 if x is None else x, noisy=True)
        scaled = (new.ravel() - moments.mean.ravel()) / np.sqrt(moments.variance.ravel())
        errors.append(scaled[entry := place % len(scaled)])  # one of each, so independent ones
        if isinstance(model, PredictsQuantiles) and place < 100:
            ends = model.predict_quantiles(given, at, ahead, np.array([[[0.1]], [[0.9]]]))
            if ends is not None:
                tails.append(new.ravel()[entry] * np.array([-1, 1]) > ends[:, 0, entry] * [-1, 1])
    pooled, (low, high) = _pooled(errors), moments.interval(0.8)
    _require_standard(pooled, "new observations, standardised by predict,")
    if statistics.is_more_frequent(missed := (pooled < low) | (pooled > high), 0.2):
        raise Violation(f"The 80% interval of predict holds {1 - missed.mean():.0%} of new values.")
    if any(statistics.is_more_frequent(beyond, 0.1) for beyond in np.transpose(tails)):
        raise Violation(
            "predict_quantiles leaves {:.0%} of new values below its 10% point, and {:.0%} above "
            "its 90% point.".format(*np.mean(tails, axis=0))
        )


def replicas_keep_the_pattern(exam: Any) -> None:
    exam.require(abilities.Replicates)
    rng, y = exam.rng("replicas"), exam.experiment.sample(0)
    y[1::3] = np.nan
    replica = np.asarray(
        exam.subject.simulate_like(y.copy(), exam.experiment.nodes(1, rng)[0], rng)
    )
    forms = y, checks.as_floats(exam.subject.arrange(y.copy()), "y")
    if not any(np.array_equal(np.isnan(replica), np.isnan(form)) for form in forms):
        message = "simulate_like must keep the shape and the missing entries of y."
        raise Violation(message, y=y, replica=replica)


LAWS = (
    cdf_matches_simulator,
    moments_match_simulator,
    residuals_are_standard,
    residuals_are_uniform,
    set_probability_matches_simulator,
    exact_cutoff_holds,
    predictions_match_simulator,
    replicas_keep_the_pattern,
)
