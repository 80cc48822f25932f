"""A family of scipy.stats, at arrays of parameter values."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.laws import Law
from leastfav_models.noise import find_family, require_line

_NEWER = {"logsf": "logccdf", "ppf": "icdf", "isf": "iccdf", "var": "variance"}
"""What scipy's newer classes call these methods."""
_LONGEST_TABLE = 200
"""Counts that span no more values than this are drawn by a search of their cdf."""


@attrs.frozen(eq=False)
class Family:
    """A family of either of scipy's kinds, and the names of its parameters in scipy's order."""

    source: Any
    names: tuple[str, ...]
    discrete: bool

    @classmethod
    def of(cls, given: Any, names: tuple[str, ...] = ()) -> Self:
        """``names`` are those that the user gave, since a newer class does not list its own."""
        from scipy import stats

        kinds = stats.rv_continuous, stats.rv_discrete
        source = find_family(given, "family", kinds) if isinstance(given, str) else given
        bases = {base.__name__ for base in getattr(source, "__mro__", ())}
        if bases & {"ContinuousDistribution", "DiscreteDistribution"}:
            return cls(source, names, "DiscreteDistribution" in bases)
        if not isinstance(source, kinds):
            raise lf.InputError(
                "family must be a family of scipy.stats, such as scipy.stats.gamma, or the name of "
                f"one, but it is {given!r}. Give its parameters as keywords, as in "
                'Distribution(scipy.stats.gamma, a="shape", scale=2).'
            )
        require_line(source, "family")
        discrete = isinstance(source, stats.rv_discrete)
        shapes = (source.shapes or "").replace(",", " ").split()
        return cls(source, (*shapes, "loc", *["scale"] * (not discrete)), discrete)

    @property
    def name(self) -> str:
        return str(self.source.__name__ if self.is_newer else self.source.name)

    @property
    def is_newer(self) -> bool:
        return isinstance(self.source, type)

    def ask(self, method: str, values: Mapping[str, Any], *x: Any) -> Any:
        """scipy's own answer, which is NaN where the parameters are impossible."""
        if self.is_newer:
            return getattr(self.source(**values), _NEWER.get(method, method))(*x)
        return getattr(self.source, method)(*x, **values)

    def formula(self, method: str) -> Callable[..., Any] | None:
        """The method in elementary operations, which skip scipy's checks, if it is known so."""
        return None if self.is_newer else toolkit.log_formula(self.source, method)

    def range_formula(self, lower: lf.Array, upper: lf.Array, values: list[Any]) -> Any:
        """log P(lower < Y ≤ upper) by formulas, or None. An end is open for all, or for none."""
        below, above = self.formula("logcdf"), self.formula("logsf")
        if below is None or above is None:
            return self._summed(lower, upper, values)
        if np.isinf(lower[0]):
            return below(upper, *values)
        beyond = above(lower, *values)
        if np.isinf(upper[0]):
            return beyond
        return beyond + np.log(-np.expm1(above(upper, *values) - beyond))

    def _summed(self, lower: lf.Array, upper: lf.Array, values: list[Any]) -> Any:
        """`range_formula` for counts, from the probability of each up to the largest end."""
        density, beyond = self.formula("logpmf"), np.isinf(upper[0])
        largest = (lower if beyond else upper).max()
        if not (self.discrete and density and 0 <= largest <= _LONGEST_TABLE) or np.any(values[-1]):
            return None
        counts = np.arange(largest + 1)[:, None]
        inside = counts <= lower if beyond else (counts > lower) & (counts <= upper)
        total = np.sum(np.exp(density(counts, *values)) * inside, axis=0)
        return np.log1p(-total) if beyond else np.log(total)

    @property
    def density(self) -> str:
        return "logpmf" if self.discrete else "logpdf"

    def domain(self, name: str, known: Mapping[str, Any]) -> tuple[float, float] | None:
        """The usual range that a shape may take, found by trial, or None if it has another."""
        trials = np.array([-30.5, -0.5, 1e-6, 0.999, 1.001, 30.5])
        ranges = {(0, 6): (-math.inf, math.inf), (2, 6): (0, math.inf), (2, 4): (0, 1)}
        for others in 1.0, 0.5, 2.0:
            values = dict.fromkeys(self.names, others) | {**known, name: trials}
            valid = np.flatnonzero(~np.isnan(self.ask("support", values)[0] + 0 * trials))
            if valid.size:
                return (ranges | {(4, 6): (1, math.inf)}).get((valid[0], valid[0] + valid.size))
        return None


@attrs.frozen(eq=False)
class FamilyLaw(Law):
    """Each of ``values`` broadcasts to (M, n). Where they are impossible, so is everything."""

    family: Family
    values: Mapping[str, lf.Array]

    @cached_property
    def possible(self) -> toolkit.Mask:
        family, finite = self.family, np.isfinite(sum(self.values.values()))
        # Every continuous family that has a formula takes all positive values, and scipy is slow.
        positive = (value.min() > 0 for name, value in self.values.items() if name != "loc")
        if not family.discrete and family.formula("logpdf") and all(positive):
            return np.asarray(finite)
        return np.asarray(finite & ~np.isnan(family.ask("support", self.values)[0]))

    def log_density(self, y: lf.Array) -> Any:
        if not self.family.discrete or any(v.shape[-1] > 1 for v in self.values.values()):
            return self._logs(self.family.density, y)
        # Counts repeat, and their factorials are costly.
        distinct, places = np.unique(y, return_inverse=True)
        logs = self._logs("logpmf", distinct)
        if y.ndim == 1:
            return logs[..., places]
        return np.take_along_axis(logs.reshape(-1, *logs.shape[-2:]), places.reshape(y.shape), 2)

    def cdf(self, x: lf.Array) -> Any:
        return np.where(self.possible, self.family.ask("cdf", self.values, x), 0)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        return self._logs("logcdf", x), self._logs("logsf", x)

    def log_probability(self, lower: lf.Array, upper: lf.Array) -> Any:
        """Both ends count, which matters for a discrete family."""
        if (upper == np.inf).all():
            return self._logs("logsf", self.before(lower))
        if (lower == -np.inf).all():
            return self._logs("logcdf", upper)
        return super().log_probability(self.before(lower), upper)

    def before(self, x: lf.Array) -> lf.Array:
        """The point up to which the cdf counts what is less than x."""
        return np.ceil(x) - 1 if self.family.discrete else x

    def moments(self, *, noisy: bool) -> lf.Moments:
        mean = np.where(self.possible, self.family.ask("mean", self.values), 0)
        variance = np.where(
            self.possible, self.family.ask("var", self.values) if noisy else 0, 1.0 * noisy
        )
        if not np.isfinite(mean + variance).all():
            raise lf.MissingAbilityError(
                f"This needs the mean and variance of {self.family.name}, but they are not finite "
                "at every node. Use the likelihood or the EDF, and a quantile as the target."
            )
        return lf.Moments(mean, variance)

    def quantiles(self, shares: lf.Array) -> Any:
        # scipy puts the quantile 0 of a count one below its range.
        return self.family.ask("ppf", self.values, np.maximum(shares, 1e-300))

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        family, values = self.family, self.values
        if family.discrete and size[0] > 1:
            # Inversion gives nearby samples at nearby nodes, and scipy's own is slow.
            shares = rng.random(size)
            first, last = map(self.quantiles, (shares.min(), shares.max()))
            if (span := np.max(last - first)) <= _LONGEST_TABLE and not hasattr(
                family.source, "xk"
            ):
                table = family.ask("cdf", values, first + np.arange(span)[:, None])
                return first + sum((shares > row for row in table), np.zeros(size))
        if family.is_newer:
            return family.ask("ppf", values, rng.random(size))
        return family.source.rvs(
            **{k: _whole(v) for k, v in values.items()}, size=size, random_state=rng
        )

    def sample_between(self, lower: Any, upper: Any, size: Any, rng: np.random.Generator) -> Any:
        """Draws of the truncated law, by inversion of whichever tail keeps its digits."""
        ask, values, shares = self.family.ask, self.values, rng.random(size)
        tails = zip(self.log_tails(self.before(lower)), self.log_tails(upper), strict=True)
        below, above = (np.exp(np.broadcast_arrays(*pair)) for pair in tails)
        left = below[0] < 0.5
        draws = np.empty(size)
        if left.any():
            draws = ask("ppf", values, below[0] + shares * (below[1] - below[0]))
        if not left.all():
            draws = np.where(
                left, draws, ask("isf", values, above[0] + shares * (above[1] - above[0]))
            )
        return draws.clip(lower, upper)

    def columns(self, chosen: Any) -> "FamilyLaw":
        """The law of some of the observations."""
        if all(value.shape[-1] == 1 for value in self.values.values()):
            return self
        values = {k: v[..., chosen] if v.shape[-1] > 1 else v for k, v in self.values.items()}
        return FamilyLaw(self.family, values)

    def _logs(self, method: str, x: lf.Array) -> Any:
        formula = self.family.formula(method)
        loc = self.values.get("loc", np.zeros(1))
        if (
            formula is None
            or not np.isfinite(x).all()
            or (self.family.discrete and (loc % 1).any())
        ):
            logs = self.family.ask(method, self.values, x)
        else:
            logs = formula(np.floor(x) if self.family.discrete else x, *self.values.values())
            if (np.isnan(logs) & self.possible).any():  # at an end of the support, or by overflow
                logs = np.where(np.isnan(logs), self.family.ask(method, self.values, x), logs)
        if self.possible.all() and not np.isnan(logs).any():
            return logs
        return np.where(self.possible & ~np.isnan(logs), logs, -np.inf)


def _whole(value: lf.Array) -> Any:
    """scipy's generators want numbers of trials as integers."""
    return value.astype(int) if (value % 1 == 0).all() and np.abs(value).max() < 1e15 else value
