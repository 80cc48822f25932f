"""Indices that average a score of each node: the further forms of section 4.3, and moments."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, checks, toolkit
from leastfav_conformity.indices.levels import RATIO, BundledIndex, between, number


@attrs.frozen(eq=False, kw_only=True, repr=False)
class _Score(BundledIndex):
    """Priors whose mean score is ``at_least`` a number, or ``ratio`` of the way to the best."""

    levels: ClassVar = ("ratio", "at_least")

    ratio: float | None = attrs.field(default=None, **RATIO)
    at_least: float | None = attrs.field(default=None, **number())
    pointwise: bool | None = None

    @abstractmethod
    def scores(self, evaluation: lf.Evaluation) -> tuple[Array, float]:
        """Each node's score, and the logarithm of the unit in which it is given."""

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        scores, log_unit = self.scores(evaluation)
        worst, best = float(scores.min()), float(scores.max())
        if self.at_least is None:
            assert self.ratio is not None
            level, named = between(worst, best, self.ratio), f"ratio {self.ratio:.10g}"
        else:
            level = self.at_least * float(np.exp(min(-log_unit, 700)))
            named = f"level {self.at_least:.7g}"

        def setting(amount: float) -> tuple[str, float]:
            if self.at_least is None:
                return "ratio", max(0.0, (level - amount - worst) / (best - worst))
            return "at_least", (level - amount) * float(np.exp(log_unit))

        description = f"the {type(self).__name__} constraint at {named}"
        if self.pointwise:
            return lf.Support(scores - level, description=description, setting=setting)
        return lf.Rows(scores, at_least=np.array(level), description=description, setting=setting)

    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        scores, log_unit = self.scores(evaluation)
        return float(
            (scores[prior > 0].min() if self.pointwise else scores @ prior) * np.exp(log_unit)
        )


@attrs.frozen(eq=False, repr=False)
class TransformedLikelihood(_Score):
    """The index Σ f_j φ(L_j), for a nondecreasing φ.

    Likelihoods underflow, so ``transform`` receives log L: pass ``lambda log_l: log_l`` for the
    mean log-likelihood, or ``lambda log_l: np.exp(log_l / T)`` for φ(L) = L^(1/T).
    """

    transform: Callable[[Any], Any]

    def __attrs_post_init__(self) -> None:
        self._settle_level()
        if not callable(self.transform):
            raise lf.InputError(f"transform must be a function of log L, not {self.transform!r}.")

    def scores(self, evaluation: lf.Evaluation) -> tuple[Array, float]:
        scores = toolkit.evaluate_batched(self.transform, [evaluation.log_likelihood], "transform")
        return evaluation.checked(scores, "transform", ()), 0.0


def _as_half_width(value: Any) -> checks.Labelled:
    width = checks.as_array(value, "half_width")
    checks.as_number(width.min(), "half_width", above=0)
    return checks.Labelled(width, checks.labels_of(value))


@attrs.frozen(eq=False, repr=False)
class SetProbability(_Score):
    """The index P_f(Y ∈ S), where S holds the samples within ``half_width`` of y in every entry."""

    needs: ClassVar = (lf.HasSetProbability,)

    half_width: checks.Labelled = attrs.field(converter=_as_half_width)

    def __attrs_post_init__(self) -> None:
        self._settle_level()

    def scores(self, evaluation: lf.Evaluation) -> tuple[Array, float]:
        y, width = evaluation.y, self.half_width.values
        if width.size not in (1, y.size):
            raise lf.InputError(f"half_width must be one number or {y.size}, not {width.size}.")
        width = width.reshape(y.shape if width.size > 1 else ())
        for axis, side in enumerate(("index", "columns")[: width.ndim]):
            labels = {"y": evaluation.labels, "half_width": self.half_width.labels}
            shared = checks.Axis({name: getattr(both, side) for name, both in labels.items()})
            width = shared.arrange("half_width", width, axis)
        logs = evaluation.remember(
            ("log_probability", width.tobytes()),
            lambda: evaluation.model.log_probability(y - width, y + width, evaluation.nodes),
        )
        logs = evaluation.checked(logs, "log_probability", (), log=True)
        log_unit = float(np.nan_to_num(logs.max(), neginf=0))
        return np.exp(logs - log_unit), log_unit


def _as_moment(value: Any) -> toolkit.Part:
    return toolkit.Part.of(value, "moment")


def _as_bound(value: Any, index: "MomentBound") -> Array | None:
    """Bounds with labels are matched to a list of names."""
    if value is None:
        return None
    source = index.moment.source
    entries = [entry.source for entry in source] if isinstance(source, tuple) else [source]
    names = list(map(str, entries)) if all(isinstance(entry, str) for entry in entries) else None
    return checks.as_array(
        checks.by_name(value, names, "A moment's bound"), "A moment's bound"
    ).ravel()


_BOUND: dict[str, Any] = {"converter": attrs.Converter(_as_bound, takes_self=True), "kw_only": True}  # type: ignore[call-overload]


@attrs.frozen(eq=False, repr=False)
class MomentBound(BundledIndex):
    """Prior knowledge: ``at_least`` ≤ E moment ≤ ``at_most``, or = ``equals``; section 2.3.

    ``moment`` is a parameter's name, a function of parameters, or a list of them. Its `value` is
    the largest excess over a bound.

    >>> MomentBound("a", at_most=2.5)
    MomentBound(moment='a', at_most=array([2.5]))
    """

    moment: toolkit.Part = attrs.field(converter=_as_moment)
    at_least: Array | None = attrs.field(default=None, **_BOUND)
    at_most: Array | None = attrs.field(default=None, **_BOUND)
    equals: Array | None = attrs.field(default=None, **_BOUND)

    def __attrs_post_init__(self) -> None:
        if (self.equals is None) == (self.at_least is None and self.at_most is None):
            raise lf.InputError("MomentBound takes either equals, or at_least, at_most or both.")

    def check(self, model: Any) -> None:
        lf.require(model, lf.ParametricModel, by="MomentBound")
        self.moment.check_names(model.parameters)

    def constraint_on(self, evaluation: lf.Evaluation) -> lf.Constraint:
        values = self.moment.evaluate(evaluation.nodes, evaluation.model.parameters)
        matrix = evaluation.checked(values, "moment").reshape(len(values), -1).T
        bounds = {"at_least": self.at_least, "at_most": self.at_most}
        given: dict[str, Any] = {
            name: self.equals if bound is None else bound
            for name, bound in bounds.items()
            if bound is not None or self.equals is not None
        }
        return lf.Rows(matrix, **given, description=f"the bound on the mean of {self.moment}")

    def value_on(self, evaluation: lf.Evaluation, prior: Array) -> float:
        return self.constraint_on(evaluation).excess(prior)
