"""Where a study's samples come from, and what each estimate should have been."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.abilities import Moments, Replicates, Simulates
from leastfav.core.evaluation import Evaluation, column_order
from leastfav.core.sets import Box, FiniteSet
from leastfav.core.targets import Quantity, Target, Weighted, as_target
from leastfav.inputs.errors import InputError
from leastfav.registry.requirements import require
from leastfav.results.estimate import Estimate

Simulator: TypeAlias = Callable[[np.random.Generator], tuple[Any, Any]]
"""Draws the truth, as an array or as parameter values by name, and then a sample y."""


def _as_truth(given: Any) -> Box | FiniteSet:
    if isinstance(given, Box | FiniteSet):
        return given
    if not (isinstance(given, Mapping) and given):
        raise InputError(
            "truth must give the parameter values by name, as in {'mu': 0.5}, or be a Box or a "
            f"FiniteSet to draw them from, but it is {given!r}. For a model without parameters, "
            "give the study a function of an rng that returns (truth, y)."
        )
    return FiniteSet({name: checks.as_number(x, f"truth[{name!r}]") for name, x in given.items()})


def _as_like(given: Any) -> Array | None:
    return None if given is None else np.atleast_1d(checks.as_array(given, "like", missing=True))


@attrs.frozen(eq=False)
class Design:
    """Samples that ``model`` simulates. It need not be the model that the estimators assume.

    Args:
        truth: Parameter values by name, or a `Box` or `FiniteSet` to draw them from in each run.
        like: A sample whose length and missing entries every simulated one has.
        target: What is estimated by an estimator that has no ``target`` and whose result names no
            parameters. By default it is the model's parameters, in the model's order.
    """

    model: Any
    truth: Box | FiniteSet = attrs.field(converter=_as_truth)
    like: Array | None = attrs.field(default=None, converter=_as_like, kw_only=True)
    target: Any = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        column_order(self.model, self.truth.parameters, by="A Design")
        require(self.model, Simulates if self.like is None else Replicates, by="A Design")
        object.__setattr__(self, "target", as_target(self.target, self.model.parameters))
        self.target.check(self.model)

    def __call__(self, rng: np.random.Generator) -> tuple[dict[str, float], Array]:
        """The true parameter values, and one sample."""
        drawn = dict(zip(self.truth.parameters, self.truth.sample(1, rng)[0].tolist(), strict=True))
        truth = {name: drawn[name] for name in self.model.parameters}
        node = np.array(list(truth.values()))
        if self.like is None:
            return truth, self.model.simulate(node, rng)
        return truth, self.model.simulate_like(self.like, node, rng)


class Truth(NamedTuple):
    """What an estimate aims at, flattened. A hidden target is known by its moments, given y."""

    moments: Moments
    weights: Array | float = 1.0

    def squared_errors(self, value: Any) -> Array:
        """The expected square of each entry's error."""
        mean, variance = self.moments.mean, self.moments.variance
        return np.asarray(((np.ravel(value) - mean) ** 2 + variance) * self.weights**2)


def truth_for(estimator: Any, result: Estimate, design: Simulator, truth: Any, y: Any) -> Truth:
    """``truth``, as the design gave it, in the terms and the order of ``result``."""
    own = getattr(estimator, "target", None)
    if isinstance(design, Design):
        target = _target(own, result, tuple(truth)) or design.target
        target.check(design.model)
        evaluation = Evaluation(design.model, y, [list(truth.values())])
        moments, weights = target.moments(evaluation), target.weights(evaluation)
        mean, variance = moments.mean[0], moments.variance[0]
        found = Truth(
            Moments(mean.ravel(), variance.ravel(), moments.interval),
            1.0 if weights is None else weights,
        )
    else:
        mean = _given_truth(own, result, truth)
        found = Truth(Moments(mean.ravel(), np.zeros(mean.size)))
    if np.squeeze(mean).shape != np.squeeze(result.value).shape:
        raise InputError(
            f"the estimate has the shape {result.value.shape}, but the truth has {mean.shape}. "
            "Let the design give the truth of just what is estimated."
        )
    return found


def _given_truth(own: Any, result: Estimate, truth: Any) -> Array:
    if isinstance(own, Weighted):
        raise InputError("a Weighted target needs the true model. Use a Design.")
    if isinstance(truth, Mapping):
        names = tuple(truth)
        target = _target(own, result, names) or as_target(None, names)
        if not isinstance(target, Quantity):
            raise InputError(
                "the target is hidden, but the design gives only parameter values. Use a Design, "
                "or return the hidden values themselves as the truth."
            )
        truth = target.part.evaluate(checks.as_array([list(truth.values())], "truth"), names)[0]
    return checks.as_array(truth, "truth", copy=False)


def _target(own: Any, result: Estimate, parameters: tuple[str, ...]) -> Target | None:
    """The estimator's own target, or else the parameters that its result names."""
    if own is not None:
        return as_target(own, parameters)
    if result.names and all(name in parameters for name in result.names):
        return Quantity(list(result.names))
    return None
