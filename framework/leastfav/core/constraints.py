"""The forms in which an index restricts the prior f, a probability vector over the nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array, Mask
from leastfav.inputs.errors import InputError


@attrs.frozen(eq=False, kw_only=True)
class Constraint(ABC):
    """A closed convex set of priors. The optional fields feed the guarantee and error messages."""

    description: str | None = None
    """What a conforming prior satisfies: "likelihood ratio at least 0.5"."""
    confidence: float | None = None
    """The chance, over samples, that the prior concentrated on the true value conforms."""
    exact: bool = True
    """False if ``confidence`` is an approximation that improves with the sample size."""
    setting: Callable[[float], tuple[str, float]] | None = None
    """The index's argument and its value that would loosen this constraint by a given amount."""
    smooth: bool = False
    """True if it varies smoothly with the parameters, which shortens the search of a set."""

    @abstractmethod
    def excess(self, prior: Array) -> float:
        """By how much ``prior`` fails; zero or less if it conforms."""

    @abstractmethod
    def loosened(self, amount: float) -> Self:
        """The constraint that tolerates an `excess` of ``amount``."""


def _as_margin(value: Any) -> Array:
    if np.asarray(value).dtype == bool:
        value = np.where(value, 0.0, -np.inf)
    margin = checks.as_floats(value, "Support's mask")
    if margin.ndim != 1 or np.isnan(margin).any():
        raise InputError("Support takes one boolean, or one margin that is not NaN, for each node.")
    return margin


@attrs.frozen(eq=False)
class Support(Constraint):
    """The prior lives on the kept nodes.

    Give a boolean mask, or better a float margin that is at least 0 on the kept nodes and varies
    continuously: a search can follow it, and an error can say by how much the data missed.
    """

    margin: Array = attrs.field(converter=_as_margin)
    log_level: float | None = attrs.field(default=None, kw_only=True)
    """Set by `above`."""

    @classmethod
    def above(cls, log_likelihood: Array, log_level: float, **notes: Any) -> Self:
        """The nodes at which the model's own log-likelihood reaches ``log_level``.

        On a continuous set such a level is fixed once, and the answer can be proved.
        """
        margin = log_likelihood - log_level if log_level > -np.inf else log_likelihood < np.inf
        return cls(margin, log_level=float(log_level), **notes)

    @property
    def mask(self) -> Mask:
        return self.margin >= 0

    def excess(self, prior: Array) -> float:
        return float(-self.margin[prior > 0].min())

    def loosened(self, amount: float) -> Self:
        level = None if self.log_level is None else self.log_level - amount
        return attrs.evolve(self, margin=self.margin + amount, log_level=level)


def _as_rows(value: Any) -> Array:
    return np.atleast_2d(checks.as_array(value, "Rows' matrix", ndim=(1, 2), copy=False))


def _as_bound(value: Any) -> Array:
    return checks.as_floats(value, "A bound of Rows")


@attrs.frozen(eq=False)
class Rows(Constraint):
    """at_least ≤ matrix @ f ≤ at_most, where ``matrix`` has one column per node."""

    matrix: Array = attrs.field(converter=_as_rows)
    at_most: Array = attrs.field(default=np.array(np.inf), converter=_as_bound)
    at_least: Array = attrs.field(default=np.array(-np.inf), converter=_as_bound)

    def __attrs_post_init__(self) -> None:
        count = len(self.matrix)
        for name, unmeetable in ("at_most", -np.inf), ("at_least", np.inf):
            bound = getattr(self, name)
            if bound.shape not in ((), (1,), (count,)):
                raise InputError(
                    f"{name} must be one number, or one for each of the {count} rows, "
                    f"but its shape is {bound.shape}."
                )
            if (np.isnan(bound) | (bound == unmeetable)).any():
                raise InputError(f"{name} must not be NaN or {unmeetable}. Give a finite bound.")
            object.__setattr__(self, name, np.broadcast_to(bound, count))

    def excess(self, prior: Array) -> float:
        values = self.matrix @ prior
        return float(np.maximum(values - self.at_most, self.at_least - values).max())

    def loosened(self, amount: float) -> Self:
        return attrs.evolve(self, at_most=self.at_most + amount, at_least=self.at_least - amount)


@attrs.frozen(eq=False)
class Convex(Constraint):
    """g(f) ≤ at_most, where ``value_and_subgradient(f)`` returns g(f) and an (M,) subgradient.

    g must be convex, and below ``at_most`` for some prior.

    A set with very many faces is solved far faster if it has a ``maximizer(gain, at_most)``. That
    returns the conforming prior of largest gain @ f, with no mass where gain is -inf, and a number
    that gain @ f certainly never exceeds; or None if no such prior conforms.
    """

    value_and_subgradient: Callable[[Array], tuple[float, Any]]
    at_most: float = attrs.field(default=0.0, **checks.checked(checks.as_number))
    maximizer: Callable[[Array, float], tuple[Array, float] | None] | None = attrs.field(
        default=None, kw_only=True
    )

    def excess(self, prior: Array) -> float:
        return float(self.value_and_subgradient(prior)[0]) - self.at_most

    def loosened(self, amount: float) -> Self:
        return attrs.evolve(self, at_most=self.at_most + amount)


@attrs.frozen(eq=False)
class Evidence(Constraint):
    """Σ f_j L_j ≥ exp(log_level), for the model's own likelihoods L.

    This is a single row, kept in logarithms because likelihoods overflow any float. On a
    continuous set its level is fixed once.
    """

    log_likelihood: Array
    log_level: float

    def excess(self, prior: Array) -> float:
        if self.log_level == -np.inf:
            return -np.inf
        atoms = prior > 0
        terms = np.log(prior[atoms]) + self.log_likelihood[atoms]
        return float(self.log_level - np.logaddexp.reduce(terms))

    def loosened(self, amount: float) -> Self:
        return attrs.evolve(self, log_level=self.log_level - amount)


@attrs.frozen(eq=False)
class Exactly(Constraint):
    """The prior is known: f = ``prior``."""

    prior: Array = attrs.field(**checks.checked(checks.as_weights))

    def excess(self, prior: Array) -> float:
        return float(np.abs(prior - self.prior).max())

    def loosened(self, amount: float) -> Self:
        return self
