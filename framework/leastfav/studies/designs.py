"""Where a study's samples come from, and what each estimate should have been."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.abilities import Replicates, Simulates, normal_interval
from leastfav.core.evaluation import Evaluation, bound_model
from leastfav.core.sets import FiniteSet
from leastfav.core.targets import Quantity, Target, Weighted, as_target
from leastfav.inputs.errors import InputError
from leastfav.registry.requirements import require
from leastfav.results.estimate import Estimate
from leastfav.results.scoring import Trial

Simulator: TypeAlias = Callable[[np.random.Generator], tuple[Any, Any]]
"""Draws the truth, as an array or as parameter values by name, and then a sample y."""


def _as_truth(given: Any) -> Any:
    if hasattr(given, "sample") and hasattr(given, "parameters"):
        return given
    given = dict(given) if hasattr(given, "keys") else given
    if not (isinstance(given, Mapping) and given):
        raise InputError(
            "truth must give the parameter values by name, as in {'mu': 0.5}, or be a set, such as "
            f"a Box, to draw them from, but it is {given!r}. For a model without parameters, "
            "give the study a function of an rng that returns (truth, y)."
        )
    return FiniteSet({name: checks.as_number(x, f"truth[{name!r}]") for name, x in given.items()})


def as_example(given: Any, name: str) -> Array:
    """A sample that others are to resemble."""
    return np.atleast_1d(checks.as_array(given, name, missing=True))


@attrs.frozen(eq=False)
class Design:
    """Samples that ``model`` simulates. It need not be the model that the estimators assume.

    Args:
        truth: Parameter values by name, such as a result, or a set to draw them from in each run.
        like: A sample whose length and missing entries every simulated one has.
        target: What is estimated by an estimator that has no ``target`` and whose result names no
            parameters. By default it is the model's parameters, in the model's order.
    """

    model: Any
    truth: Any = attrs.field(converter=_as_truth)
    like: Any = attrs.field(default=None, kw_only=True, **checks.checked(as_example, optional=True))
    target: Any = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "model", bound_model(self.model, self.truth, by="A Design"))
        require(self.model, Simulates if self.like is None else Replicates, by="A Design")
        object.__setattr__(self, "target", as_target(self.target, self.model.parameters))
        self.target.check(self.model)

    def __call__(self, rng: np.random.Generator) -> tuple[dict[str, float], Array]:
        """The true parameter values, and one sample."""
        drawn = dict(
            zip(self.truth.parameters, map(float, self.truth.sample(1, rng)[0]), strict=True)
        )
        truth = {name: drawn[name] for name in self.model.parameters}
        node = np.array(list(truth.values()))
        if self.like is None:
            return truth, self.model.simulate(node, rng)
        return truth, self.model.simulate_like(self.like, node, rng)


def trial_of(
    estimator: Any, result: Estimate, design: Simulator, truth: Any, y: Any, target: Any = None
) -> Trial:
    """``result`` beside ``truth``, which is as the design gave it, in the result's own terms."""
    owner = getattr(estimator, "__self__", estimator)  # of a method such as estimator.band
    own, hidden = target or getattr(owner, "target", None), {}
    if isinstance(design, Design):
        target = _target(own, result, tuple(truth)) or design.target
        target.check(design.model)
        evaluation = Evaluation(design.model, y, [list(truth.values())])
        moments, weights = target.moments(evaluation), target.weights(evaluation)
        mean = moments.mean[0]
        hidden = {"variance": moments.variance[0], "weights": weights}
        is_gaussian = np.allclose(moments.interval(0.99), normal_interval(0.99))
    else:
        mean, is_gaussian = _given_truth(own, result, truth), True
    if np.squeeze(mean).shape != np.squeeze(result.value).shape:
        raise InputError(
            f"the estimate has the shape {result.value.shape}, but the truth has {mean.shape}. "
            "Let the design give the truth of just what is estimated."
        )
    shape = result.value.shape
    return Trial(
        result,
        y,
        mean.reshape(shape),
        **{name: array.reshape(shape) for name, array in hidden.items() if array is not None},
        is_gaussian=is_gaussian,
        baseline=getattr(owner, "unshrunk", np.asarray),
    )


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
    if np.iscomplexobj(truth):
        return np.asarray(truth)
    return checks.as_array(truth, "truth", copy=False)


def _target(own: Any, result: Estimate, parameters: tuple[str, ...]) -> Target | None:
    """The estimator's own target, or else the parameters that its result names."""
    if own is not None:
        return as_target(own, parameters)
    if result.names and all(name in parameters for name in result.names):
        return Quantity(list(result.names))
    return None
