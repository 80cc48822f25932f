"""What an estimate promises."""

from collections.abc import Sequence
from typing import Literal, get_args

import attrs
from attrs.validators import in_

from leastfav.results.display import Readable, Table, format_bound
from leastfav.results.records import Record

Kind = Literal[
    "conditional_error", "mean_square_error", "error_per_step", "fall_in_risk", "coverage", "none"
]
Basis = Literal["certified", "search", "asymptotic"]

_CLAIMS: dict[Kind, str] = {
    "conditional_error": "The mean square error, given this sample, is at most",
    "mean_square_error": "The mean square error is at most",
    "error_per_step": "The mean square error of each step is at most",
    "fall_in_risk": "The mean square error falls by at least",
    "coverage": "Each entry lies within its band with probability at least",
}
_BASES: dict[Basis, str] = {
    "certified": "certified",
    "search": "rests on a search",
    "asymptotic": "asymptotic",
}


@attrs.frozen(eq=False, kw_only=True)
class Guarantee(Readable, Record):
    """What is bounded, over which set and on what assumptions. It prints as one sentence.

    >>> print(Guarantee(kind="mean_square_error", bound=1 / 3, scope="for every x in the ball",
    ...                 assumptions=("x and w are independent",)))  # doctest: +NORMALIZE_WHITESPACE
    The mean square error is at most 0.333334 for every x in the ball, assuming that
    x and w are independent (certified).
    >>> print(Guarantee(kind="none", scope="maximum likelihood bounds no error"))
    No guarantee: maximum likelihood bounds no error.
    """

    stored_as = "leastfav.Guarantee"

    kind: Kind = attrs.field(validator=in_(get_args(Kind)))
    scope: str
    """The phrase that follows the bound; for kind "none", the reason."""
    bound: float | None = None
    assumptions: tuple[str, ...] = ()
    basis: Basis = attrs.field(default="certified", validator=in_(get_args(Basis)))
    confidence: float | None = None
    """The chance, over samples, that the scope includes the truth, where one is claimed."""

    def headline(self) -> str:
        if self.kind == "none" or self.bound is None:
            return "no guarantee"
        return f"{self.kind.replace('_', ' ')} {'≤' if self._is_upper else '≥'} {self._digits}"

    def sections(self) -> Sequence[Table | str]:
        if self.kind == "none" or self.bound is None:
            return [f"No guarantee: {self.scope}."]
        claim = f"{_CLAIMS[self.kind]} {self._digits} {self.scope}"
        assuming = f", assuming that {' and '.join(self.assumptions)}" if self.assumptions else ""
        return [f"{claim}{assuming} ({_BASES[self.basis]})."]

    @property
    def _is_upper(self) -> bool:
        return self.kind not in ("fall_in_risk", "coverage")

    @property
    def _digits(self) -> str:
        return format_bound(self.bound or 0, upper=self._is_upper)
