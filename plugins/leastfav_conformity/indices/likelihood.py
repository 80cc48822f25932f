"""Conformity by likelihood: sections 2 and 4.3 of the paper."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, checks, toolkit
from leastfav_conformity.indices.calibration import CALIBRATIONS
from leastfav_conformity.indices.levels import CONFIDENCE, RATIO, BundledIndex, number, percent
from leastfav_conformity.indices.scores import SetProbability, TransformedLikelihood
from leastfav_conformity.intervals.results import METHODS


def _as_guess(value: Any) -> lf.FiniteSet | None:
    if value is None or isinstance(value, lf.FiniteSet):
        return value
    if not isinstance(value, lf.Estimate) and checks.labels_of(value).columns is None:
        if (names := checks.labels_of(value).index) is None:
            checks.instance_of(value, "guess", Mapping, "{'mu': 0.0}")
        if not isinstance(value, Mapping):
            value = dict(zip(names or (), checks.as_array(value, "guess", ndim=1), strict=True))
    return lf.FiniteSet(value)


def _as_reference(value: Any) -> Any:
    if (
        value is None
        or isinstance(value, toolkit.Part)
        or (isinstance(value, str) and value == "uniform")
    ):
        return value
    if callable(value):
        return toolkit.Part.of(value, "reference")
    return checks.Labelled(checks.as_weights(value, "reference"), checks.labels_of(value))


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Likelihood(BundledIndex):
    """Priors whose evidence Σ f_j L_j reaches a level. Give one way of setting the level.

    Args:
        confidence: Keep the values that pass the likelihood-ratio test. This is the default, at
            0.95.
        ratio: From the smallest likelihood at the nodes (0) to the largest (1); equation (34).
        level: The level itself; equation (9).
        log_level: Its logarithm, for the long samples whose likelihoods underflow.
        guess: ``factor`` times the likelihood at these parameter values; equation (33).
        reference: ``factor`` times the evidence of a prior on the nodes: "uniform", one weight
            for each node, or a function of the parameters that returns it.
        factor: By default 1.
        calibration: How ``confidence`` becomes a level. "formula" takes the model's small-sample
            law or χ², "simulation" widens that to a simulated law, and "markov" holds at any sample
            size, but is wide. By default, "auto" takes the first of these that checks allow.
        pointwise: Whether every value that the prior allows must reach the level, or only the
            prior as a mixture. By default True for ``confidence`` and False for the others.

    Its `value` is the log evidence, or where pointwise the prior's smallest log-likelihood.

    >>> Likelihood(ratio=0.5)
    Likelihood(ratio=0.5, pointwise=False)
    """

    levels: ClassVar = ("confidence", "ratio", "level", "log_level", "guess", "reference")
    is_likelihood_ratio = True

    confidence: float | None = attrs.field(default=None, **CONFIDENCE)
    ratio: float | None = attrs.field(default=None, **RATIO)
    level: float | None = attrs.field(default=None, **number(at_least=0))
    log_level: float | None = attrs.field(default=None, **number())
    guess: lf.FiniteSet | None = attrs.field(default=None, converter=_as_guess)
    reference: Any = attrs.field(default=None, converter=_as_reference)
    factor: float | None = attrs.field(default=None, **number(above=0))
    calibration: str | None = None
    pointwise: bool | None = None

    def __attrs_post_init__(self) -> None:
        self._settle_level()
        if self.factor is not None and self.guess is None and self.reference is None:
            raise lf.InputError("factor multiplies a guess or a reference. Give one, or use ratio.")
        if self.calibration is not None:
            if self.calibration not in tuple(CALIBRATIONS):
                raise toolkit.unknown_name("calibration", self.calibration, CALIBRATIONS)
            if self.confidence is None:
                raise lf.InputError("calibration applies to a confidence level. Give confidence.")

    def check(self, model: Any) -> None:
        if self.calibration == "simulation":
            lf.require(model, lf.Replicates, lf.Simulates, by="calibration='simulation'")
        if self.guess is not None:
            toolkit.column_order(model, self.guess.parameters, by="guess")
        if isinstance(self.reference, toolkit.Part):
            self.reference.check_names(model.parameters)

    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        if self.pointwise:
            return float(evaluation.log_likelihood[prior > 0].min())
        return toolkit.log_average(evaluation.log_likelihood, prior)

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        best, exact = evaluation.best, True
        setting: Callable[[float], tuple[str, float]]
        if self.confidence is not None:
            law = CALIBRATIONS[self.calibration or "auto"]
            level, method = law(evaluation, self.confidence)
            exact = method in ("exact", "markov")
            description = (
                f"the likelihood-ratio test at {percent(self.confidence)} ({METHODS[method]})"
            )
            setting = partial(_confidence_for, lambda c: law(evaluation, c)[0] - level)
        elif self.ratio is not None:
            worst = evaluation.worst
            with np.errstate(divide="ignore"):
                level = float(
                    np.logaddexp(np.log(self.ratio) + best, np.log1p(-self.ratio) + worst)
                )
            level = min(max(level, worst), best)
            description = f"the likelihood constraint at ratio {self.ratio:.10g}"
            setting = partial(_ratio_for, worst - best, level - best)
        else:
            level = self._given_level(evaluation)
            description = f"the likelihood constraint at log level {level:.7g}"
            setting = partial(self._given_setting, level)
        form = lf.Support.above if self.pointwise or level == -np.inf else lf.Evidence
        notes: dict[str, Any] = {
            "description": description,
            "confidence": self.confidence,
            "exact": exact,
        }
        return form(evaluation.log_likelihood, level, setting=setting, **notes)

    def _given_level(self, evaluation: lf.Evaluation) -> float:
        if self.log_level is not None:
            return self.log_level
        if self.level is not None:
            return math.log(self.level) if self.level else -math.inf
        if self.guess is None:
            return math.log(self.factor or 1) + evaluation.log_evidence(self.reference, "reference")
        order = toolkit.column_order(evaluation.model, self.guess.parameters, by="guess")
        return math.log(self.factor or 1) + evaluation.at(self.guess.nodes[:, order]).log_evidence()

    def _given_setting(self, level: float, amount: float) -> tuple[str, float]:
        if self.log_level is not None:
            return "log_level", level - amount
        if self.level is not None:
            return "level", math.exp(level - amount)
        return "factor", (self.factor or 1) * math.exp(-amount)


def as_indices(given: Any) -> tuple[lf.ConformityIndex, ...]:
    """Read a ``conformity=`` argument."""
    if given is None:
        return (Likelihood(),)
    indices = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    for index in indices:
        checks.instance_of(
            index, "Each entry of conformity", lf.ConformityIndex, "Likelihood(ratio=0.5)"
        )
    return indices


def _ratio_for(worst: float, level: float, amount: float) -> tuple[str, float]:
    return "ratio", max(0.0, (math.exp(level - amount) - math.exp(worst)) / -math.expm1(worst))


def _confidence_for(shift: Callable[[float], float], amount: float) -> tuple[str, float]:
    """The lowest confidence at which the level shifts down by ``amount``; 1 if there is none."""
    confidences = 1 - np.geomspace(1, 1e-12, 20_000)[1:]
    place = bisect_left(confidences, True, key=lambda confidence: shift(confidence) <= -amount)
    return "confidence", float(np.append(confidences, 1)[place])


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("likelihood", Likelihood)
    registry.add("set_probability", SetProbability)
    registry.add("transformed_likelihood", TransformedLikelihood)


@lf.hookimpl
def leastfav_exams() -> list[object]:
    indices = [Likelihood(confidence=0.8), Likelihood(ratio=0.5), Likelihood(reference="uniform")]
    others = (
        TransformedLikelihood(lambda log_l: np.exp(log_l / 20), ratio=0.5),
        SetProbability(0.5, ratio=0.5),
    )
    exams = [lf.testing.IndexExam(index, name=repr(index)) for index in indices]
    return [*exams, *map(lf.testing.IndexExam, others)]
