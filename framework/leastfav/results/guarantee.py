"""What an estimate promises, and how that promise is scored."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import attrs
import numpy as np
from attrs.validators import in_

from leastfav.inputs.errors import InputError, unknown_name
from leastfav.results.display import Readable, Table, format_bound
from leastfav.results.records import Record
from leastfav.results.scoring import Score, Trial

Basis = Literal["certified", "search", "asymptotic"]


@attrs.frozen(eq=False, kw_only=True)
class Guarantee(Readable, Record):
    """What is bounded, over which set and on what assumptions. It prints as one sentence.

    For a new kind, subclass it with a default ``kind``, and override `claim` and `score`.

    >>> print(Guarantee(kind="mean_square_error", bound=1 / 3, scope="for every x in the ball",
    ...                 assumptions=("x and w are independent",)))  # doctest: +NORMALIZE_WHITESPACE
    The mean square error is at most 0.333334 for every x in the ball, assuming that
    x and w are independent (certified).
    >>> print(Guarantee(kind="none", scope="maximum likelihood bounds no error"))
    No guarantee: maximum likelihood bounds no error.
    """

    stored_as = "leastfav.Guarantee"

    kind: str
    scope: str
    """The phrase that follows the bound; for kind "none", the reason."""
    bound: float | None = None
    assumptions: tuple[str, ...] = ()
    basis: Basis = attrs.field(default="certified", validator=in_(get_args(Basis)))
    confidence: float | None = None
    """The chance, over samples, that the scope includes the truth, where one is claimed."""

    def __attrs_post_init__(self) -> None:
        is_own = type(self).claim is not Guarantee.claim and type(self).score is not Guarantee.score
        if not (is_own or self.kind in _KINDS or self.kind == "none"):
            raise InputError(
                f"{unknown_name('kind', self.kind, [*_KINDS, 'none'])} For a new kind, subclass "
                "Guarantee, and override claim and score."
            )
        super().__attrs_post_init__()

    def claim(self) -> str:
        """The words before the bound. They end in "at most" or "at least"."""
        return _KINDS[self.kind].claim

    def score(self, trial: Trial) -> Score:
        """What one sample shows of the quantity that is bounded."""
        return _KINDS[self.kind].score(self, trial)

    @property
    def is_void(self) -> bool:
        return self.kind == "none" or self.bound is None

    @property
    def label(self) -> str:
        """`claim`, for a table."""
        return f"{self.kind.replace('_', ' ')} {'≤' if self._is_upper else '≥'}"

    def headline(self) -> str:
        return "no guarantee" if self.is_void else f"{self.label} {self._digits}"

    def sections(self) -> Sequence[Table | str]:
        if self.is_void:
            return [f"No guarantee: {self.scope}."]
        assuming = f", assuming that {' and '.join(self.assumptions)}" if self.assumptions else ""
        basis = "rests on a search" if self.basis == "search" else self.basis
        return [f"{self.claim()} {self._digits} {self.scope}{assuming} ({basis})."]

    @property
    def _is_upper(self) -> bool:
        return not self.claim().endswith("at least")

    @property
    def _digits(self) -> str:
        return format_bound(self.bound or 0, upper=self._is_upper)


def _conditional_error(guarantee: Guarantee, trial: Trial) -> Score:
    """Simulation can test only this: with the truth in scope, its error is within the bound."""
    # With the truth on a corner of the set, the bound is attained to the last digit.
    reach = ((guarantee.bound or 0) * (1 + 1e-9)) ** 0.5 + 1e-13 * np.linalg.norm(trial.truth)
    within = trial.squared_errors().sum() ** 0.5 <= reach
    return Score(within, at_least=guarantee.confidence, is_share=True)


def _mean_square_error(guarantee: Guarantee, trial: Trial) -> Score:
    return Score(_of_vectors(trial.squared_errors()).mean(), at_most=guarantee.bound)


def _error_per_step(guarantee: Guarantee, trial: Trial) -> Score:
    squares = trial.squared_errors()
    steps = squares.sum(axis=-1) if squares.ndim > 1 else squares
    # Steps whose own risk is infinite, as in a diffuse start, are outside the guarantee.
    bounded = np.isfinite(getattr(trial.result, "risk", 0.0))
    return Score(steps, at_most=np.where(bounded, guarantee.bound or 0, np.inf))


def _fall_in_risk(guarantee: Guarantee, trial: Trial) -> Score:
    if np.size(plain := trial.baseline(trial.y)) != trial.truth.size:
        raise InputError(
            "the guarantee is a fall in risk, but y is not the estimate that it improves on. "
            "Give the estimator the method unshrunk(y)."
        )
    fall = trial.squared_errors(plain) - trial.squared_errors()
    return Score(_of_vectors(fall).mean(), at_least=guarantee.bound)


def _coverage(guarantee: Guarantee, trial: Trial) -> Score:
    if not (hasattr(result := trial.result, "lower") and hasattr(result, "upper")):
        raise InputError("a result that guarantees coverage must have the fields lower and upper.")
    return Score(trial.covered(result.lower, result.upper), at_least=guarantee.bound, is_share=True)


def _of_vectors(squares: np.ndarray) -> np.ndarray:
    """Each row of a table is a vector with the guarantee of its own."""
    return np.asarray(np.atleast_1d(squares).sum(axis=-1))


class _Kind(NamedTuple):
    claim: str
    score: Callable[[Guarantee, Trial], Score]


_KINDS = {
    "conditional_error": _Kind(
        "The mean square error, given this sample, is at most", _conditional_error
    ),
    "mean_square_error": _Kind("The mean square error is at most", _mean_square_error),
    "error_per_step": _Kind("The mean square error of each step is at most", _error_per_step),
    "fall_in_risk": _Kind("The mean square error falls by at least", _fall_in_risk),
    "coverage": _Kind("Each entry lies within its band with probability at least", _coverage),
}
