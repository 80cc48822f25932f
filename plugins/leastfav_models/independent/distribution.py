"""Independent draws from any family of scipy.stats."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.enclosures import row_formula
from leastfav_models.functions import Function, function_or_part
from leastfav_models.independent import censoring, rows
from leastfav_models.independent.families import Family, FamilyLaw
from leastfav_models.independent.model import (
    IidModel,
    broadcast_moments,
)
from leastfav_models.inputs import NO_NODE, Nodes, as_series, as_size, settle
from leastfav_models.noise import NormalNoise
from leastfav_models.regressors import as_regressors, row_labels

_MARKS = ("censored", "left_censored")
_BOUNDED_LIKELIHOOD = {"genextreme": (-5, 1), "genpareto": (-1, 5)}
"""Beyond these shapes the density is infinite at an end of the support, and no fit is best."""
_STEEP_AT_START = {"weibull_min": 1, "gamma": 1, "fisk": 1, "chi2": 2}
"""The same holds below these shapes, if the start of the support is estimated."""


@attrs.frozen(eq=False, init=False, repr=False)
class Distribution(rows.RowModel):
    """Independent draws from ``family``, which is one of scipy.stats or the name of one.

    Each parameter of the family is a keyword, as scipy spells it. It is a number, one number for
    each observation, a name to estimate, or a function of such names whose first argument may be
    ``x``. ``loc`` is by default 0 and ``scale`` 1. Impossible values have no likelihood.

    Args:
        censored: True for each observation whose real value is at least y.
        left_censored: True where it is at most y.
        censored_above: A known limit, or one for each observation: y ≥ limit says only that.
        censored_below: Likewise for y ≤ limit, as for a limit of detection.
        interval_censored: y has two columns, the ends of each value's range. An open end is
            infinite or NaN.
        truncated_below: Smaller values would never have entered the sample.
        truncated_above: Nor would larger ones.
        size: The length of a simulated sample, if no other argument has one.

    >>> model = Distribution("weibull_min", c="shape", scale="life", censored=[False, True])
    >>> model.log_likelihood([1.0, 2.0], [[1.0, 1.0]]).tolist()
    [-3.0]
    """

    family: Family
    arguments: dict[str, rows.Argument]
    x: Any
    size: int
    interval_censored: bool
    _scheme: dict[str, toolkit.Part]
    _rows: lf.checks.Axis

    def __init__(
        self,
        family: Any,
        *,
        censored: Any = None,
        left_censored: Any = None,
        censored_above: Any = None,
        censored_below: Any = None,
        interval_censored: bool = False,
        truncated_below: Any = None,
        truncated_above: Any = None,
        x: Any = None,
        size: int = 50,
        **arguments: Any,
    ) -> None:
        family = Family.of(family, tuple(arguments))
        given = {
            "censored": censored,
            "left_censored": left_censored,
            "censored_above": censored_above,
            "censored_below": censored_below,
            "truncated_below": truncated_below,
            "truncated_above": truncated_above,
        }
        scheme = {
            name: _as_limit(value, name) for name, value in given.items() if value is not None
        }
        terms = _as_terms(family, arguments, has_x=x is not None)
        axis, both = rows.align(terms | scheme, **({} if x is None else {"x": row_labels(x)}))
        self.__attrs_init__(
            family,
            {name: both[name] for name in terms},
            None if x is None else as_regressors(x, "x"),
            as_size(size),
            lf.checks.as_flag(interval_censored, "interval_censored"),
            {name: both[name] for name in scheme},
            axis,
        )
        if interval_censored and scheme.keys() & _MARKS:
            raise lf.InputError(
                "With interval_censored, y says which rows are censored. Leave censored and "
                "left_censored out, and give an open end as inf or NaN."
            )
        # Only a number or a name is certain to be the same for every observation.
        alike = all(isinstance(getattr(t, "source", None), str | np.ndarray) for t in self._terms)
        if type(self) is Distribution and alike and not (self.is_censored or self._length):
            # Abilities are told by a class's methods.
            settle(self, __class__=_Iid if family.discrete else _ContinuousIid)

    @property
    def _terms(self) -> list[rows.Argument]:
        return list(self.arguments.values())

    @property
    def is_censored(self) -> bool:
        """Whether some observations may be known only to lie in a range."""
        return self.interval_censored or any("censored" in name for name in self._scheme)

    @property
    def _is_truncated(self) -> bool:
        return any("truncated" in name for name in self._scheme)

    @property
    def _length(self) -> int | None:
        """How many rows the arguments have, if any has rows."""
        listed: Any = filter(rows.is_listed, [*self._terms, *self._scheme.values()])
        return next((len(term.source) for term in listed), None if self.x is None else len(self.x))

    def arrange(self, y: Any) -> Any:
        """``y`` in the model's order; if it is censored, as a table of rows (low, high, side)."""
        y = super().arrange(y)
        if not self.is_censored:
            return y
        return lf.checks.Labelled(self._table(y), lf.checks.Labels(lf.checks.labels_of(y).index))

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        values, present = self._values(y)
        low, high = censoring.ends(values) if self.is_censored else (values, values)
        lower, upper = (end[0] for end in self._limits("truncated", present))
        if (outside := (high < lower) | (low > upper)).any():
            raise lf.InputError(
                f"y[{present.nonzero()[0][outside.argmax()]}] lies beyond truncated_below or "
                "truncated_above, where nothing can be observed. Correct one of them."
            )

    def standard_residuals(self, y: Any, nodes: lf.Array) -> lf.Array:
        """(M, n): each observation less its mean, over its standard deviation."""
        self._require_uncensored("standard residuals")
        return super().standard_residuals(y, nodes)

    def log_probability(self, lower: Any, upper: Any, nodes: lf.Array) -> lf.Array:
        """(M,) log P(lower ≤ Y ≤ upper). Bounds may be infinite; NaN marks a missing entry."""
        self._require_uncensored("probabilities of sets")
        return super().log_probability(lower, upper, nodes)

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, k) of ``at`` further observations, or of one at each new x, uncensored."""
        law, shape = self._new_law(nodes, at)
        cut = np.array(0 if self._is_truncated else np.inf)
        with np.errstate(all="ignore"):
            moments = censoring.Observed(law, -cut, cut, False).moments(noisy=noisy)
        return broadcast_moments(moments, shape)

    def predict_quantiles(self, y: Any, nodes: lf.Array, at: Any, shares: lf.Array) -> Any:
        """(..., M, k), of the same observations. They need no finite moments."""
        if self._is_truncated:
            return None
        law, shape = self._new_law(nodes, at)
        return law.quantiles(shares) + np.zeros(shape)

    def simulate(self, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """One sample. Marks alone do not say when units were censored, so as many of the largest,
        or smallest, values are censored as there are marks. `simulate_like` follows a real y."""
        if self.interval_censored:
            raise lf.MissingAbilityError(
                "Only a sample says when its units were inspected. Use simulate_like(y, node)."
            )
        blank = self._blank_sample(single := self._node(node))
        present, generator = ~np.isnan(blank), lf.checks.as_generator(rng)
        draws = self._draws(single, present, 1, generator)[0]
        lower, upper = (end[0] for end in self._limits("censored", present))
        if not self._scheme.keys() & _MARKS:
            blank[present] = draws.clip(lower, upper)
            return blank
        right, left = (int(self._marks(name, present).sum()) for name in _MARKS)
        order = np.concatenate([[-np.inf], np.sort(draws), [np.inf]])
        if right:
            upper = np.minimum(upper, np.nextafter(order[max(-right - 2, 1 - len(order))], np.inf))
        if left:
            lower = np.maximum(lower, np.nextafter(order[min(left + 1, len(draws))], -np.inf))
        if self.family.discrete:
            lower, upper = np.floor(lower), np.ceil(upper)
        table = np.full((len(blank), 3), np.nan)
        table[present] = censoring.as_table(
            *censoring.cut(draws, draws, draws, lower, upper, gap=0)
        )
        return table

    def simulate_stack(self, y: Any, node: Any, count: int, rng: toolkit.Seed) -> lf.Array:
        """``count`` samples like ``y``. Censored ones are tables, and are censored anew."""
        (values, present), generator = self._values(y), lf.checks.as_generator(rng)
        draws = self._draws(self._node(node), present, count, generator)
        if self.is_censored:
            gap, ends = int(self.family.discrete), (draws, draws)
            if self.interval_censored or self._scheme.keys() & _MARKS:
                ends = censoring.censor_like(values, draws, generator, gap=gap)
            lower, upper = self._limits("censored", present)
            beyond = (ends[0] >= upper) | (ends[1] <= lower)
            limited = censoring.cut(draws, draws, draws, lower, upper, gap=gap)
            draws = censoring.as_table(*np.where(beyond, limited, ends))
        samples = np.full((count, len(present), *draws.shape[2:]), np.nan)
        samples[:, present] = draws
        return samples if self.is_censored else samples.reshape(count, *np.shape(y))

    def enclose(self, y: Any, node: Any) -> Any:
        """The log-likelihood in elementary operations, if the family has such formulas."""
        family, (values, present) = self.family, self._values(y)
        named = dict(zip(self.parameters, node, strict=True))
        given = [row_formula(term, self.x, named, present) for term in self._terms]
        table = values if self.is_censored else censoring.as_table(values, values)
        lower, upper = (
            np.broadcast_to(end[0], len(table)) for end in self._limits("truncated", present)
        )
        low, high = censoring.ends(table)
        exact, everywhere = censoring.kinds(table)[0], np.ones(len(table), dtype=bool)
        density = family.formula(family.density)
        if density is None or (family.discrete and self.arguments["loc"].parameters):
            return None
        terms = [density(low[exact], *_in_rows(given, exact))] if exact.any() else []
        inside = np.maximum(low, lower), np.minimum(high, upper)
        for sign, (first, last), chosen in (1, inside, ~exact), (-1, (lower, upper), everywhere):
            first = np.ceil(first) - 1 if family.discrete else first
            after, before = np.isfinite(first), np.isfinite(last)
            for ends in after & ~before, before & ~after, after & before:
                if (some := chosen & ends).any():
                    logs = family.range_formula(first[some], last[some], _in_rows(given, some))
                    if logs is None:
                        return None
                    terms.append(sign * logs)
        return np.concatenate(terms)

    def least_squares(self, y: Any) -> toolkit.LeastSquares | None:
        """The likelihood as a sum of squares, if it is one."""
        if self.family.name != "norm" or self._scheme or self.interval_censored:
            return None
        loc, scale = self._terms
        return rows.sum_of_squares(self, y, loc, scale, NormalNoise())

    def suggested_ranges(self, y: Any) -> dict[str, Any]:
        """For each parameter of the family that is a bare name, and has a usual domain."""
        values = self._values(y)[0]
        values = values[:, :2] if self.is_censored else values
        sources = {name: getattr(term, "source", None) for name, term in self.arguments.items()}
        known = {k: np.nanmax(v) for k, v in sources.items() if isinstance(v, np.ndarray)}
        size = float(np.abs(values - known.get("loc", values.mean())).max()) or 1.0
        std = float(values.std()) or size
        variation = min(std / size, 1)
        found = {
            "loc": (values.min() - 30 * std, values.max() + 30 * std),
            "scale": (1e-4 * std * variation, 1e6 * size, "log"),
        }
        for name in sources.keys() - found.keys() - known.keys():
            match None if self.family.is_newer else self.family.domain(name, known):
                case (0, 1):
                    found[name] = (0, 1)
                case (0, math.inf) if self.family.discrete:
                    found[name] = (1e-6, 1e4 * size, "log")
                case (0, math.inf) if "loc" not in known and self.family.name in _STEEP_AT_START:
                    found[name] = (_STEEP_AT_START[self.family.name], 1e3, "log")
                case (0, math.inf):
                    found[name] = (1e-3 * variation, 1e4 / variation**2, "log")
                case (1, math.inf):
                    found[name] = (1, 1e4, "log")
                case (_, math.inf):
                    found[name] = _BOUNDED_LIKELIHOOD.get(self.family.name, (-100, 100))
        return {v: found[k] for k, v in sources.items() if isinstance(v, str) and k in found}

    def __repr__(self) -> str:
        shown = (f"{name}={term!r}" for name, term in (self.arguments | self._scheme).items())
        return f"Distribution({', '.join([self.family.name, *shown])})"

    def _values(self, y: Any) -> tuple[lf.Array, toolkit.Mask]:
        if self.is_censored:
            table = self._table(y if type(y) is np.ndarray else super().arrange(y))
            present: Any = ~np.isnan(table).any(axis=1)
            values = table[present]
        else:
            if np.ndim(y) == 2 and np.shape(y)[1] == 2:
                raise lf.InputError(
                    "y has two columns. If they are the ends of a range for each value, pass "
                    "interval_censored=True."
                )
            values, present = super()._values(y)
        if self.family.discrete and not hasattr(self.family.source, "xk"):
            rows.require_counts(values, present, self.family.name, signed=True)
        return values, present

    def _table(self, y: Any) -> lf.Array:
        sample = lf.checks.as_floats(y, "y")
        if sample.shape[1:] == (3,):
            if not np.isin(sample[:, 2][~np.isnan(sample[:, 2])], (-1, 0, 1)).all():
                raise lf.InputError("A y of three columns must have rows (low, high, -1, 0 or 1).")
            return sample
        if self.interval_censored:
            if sample.shape[1:] != (2,) or (sample[:, 0] > sample[:, 1]).any():
                raise lf.InputError(
                    "With interval_censored, y must have two columns, the lower end of each "
                    f"value's range and then the upper, but its shape is {sample.shape} or a row "
                    "is in the other order."
                )
            return censoring.as_table(*sample.T)
        low, high = np.array([as_series(sample)] * 2)
        values = low[present := ~np.isnan(low)]
        right, left = (self._marks(name, present) for name in _MARKS)
        if (right & left).any():
            raise lf.InputError("A row is both censored and left_censored. Make its y NaN.")
        lower, upper = (end[0] for end in self._limits("censored", present))
        first, last = censoring.cut(values, values, values, lower, upper, gap=0)
        low[present], high[present] = np.where(left, -np.inf, first), np.where(right, np.inf, last)
        return censoring.as_table(low, high)

    def _marks(self, name: str, present: toolkit.Mask) -> toolkit.Mask:
        return np.broadcast_to(self._setting(name, present, 0)[0] == 1, present.sum())

    def _limits(self, kind: str, present: toolkit.Mask) -> tuple[lf.Array, lf.Array]:
        return (
            self._setting(f"{kind}_below", present, -np.inf),
            self._setting(f"{kind}_above", present, np.inf),
        )

    def _setting(self, name: str, present: toolkit.Mask, default: float) -> lf.Array:
        if name not in self._scheme:
            return np.full((1, 1), default)
        return rows.row_values(self._scheme[name], None, NO_NODE, present)

    def _blank_sample(self, node: Nodes) -> lf.Array:
        sizes = (node.evaluate(t).size for t in self._terms if isinstance(t, toolkit.Part))
        count = self._length or next((size for size in sizes if size > 1), self.size)
        return rows.blank_sample(count, self.x, *self._terms, *self._scheme.values())

    def _family_law(self, nodes: Nodes, x: Any, present: toolkit.Mask | None) -> FamilyLaw:
        values = {k: rows.row_values(v, x, nodes, present) for k, v in self.arguments.items()}
        return FamilyLaw(self.family, values)

    def _new_law(self, nodes: lf.Array, at: Any) -> tuple[FamilyLaw, tuple[int, int]]:
        """That of new observations, and the shape (M, k) of answers about them."""
        x = None if self.x is None else as_regressors(at, "at", like=self.x)
        law = self._family_law(named := self._nodes(nodes), x, None)
        if x is None:
            count = lf.checks.as_count(at, "at, the number of new observations,")
        else:
            count = max(rows.row_count(x, values) for values in law.values.values())
        lf.checks.within_memory(shape := (len(named), count), "The predictions", "Ask for fewer.")
        return law, shape

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> censoring.Observed:
        law = self._family_law(nodes, self.x, present)
        return censoring.Observed(law, *self._limits("truncated", present), self.is_censored)

    def _draws(self, node: Nodes, present: Any, count: int, rng: np.random.Generator) -> lf.Array:
        with np.errstate(all="ignore"):
            law = self._law(node, present)
            node.require(law.law.possible, f"The parameters of {self.family.name} are impossible")
            return np.asarray(law.sample((count, int(present.sum())), rng), dtype=float)

    def _require_uncensored(self, what: str) -> None:
        if self.is_censored:
            raise lf.MissingAbilityError(f"A censored sample has no {what}. Use the likelihood.")


class _Iid(Distribution):
    __slots__ = ()
    mean_and_std = IidModel.mean_and_std


class _ContinuousIid(_Iid):
    __slots__ = ()
    cdf = IidModel.cdf


_Iid.__name__ = _ContinuousIid.__name__ = "Distribution"  # as messages call them


def _in_rows(values: list[Any], chosen: toolkit.Mask) -> list[Any]:
    return [value[chosen] if np.ndim(value) and not chosen.all() else value for value in values]


def _as_terms(
    family: Family, arguments: Mapping[str, Any], *, has_x: bool
) -> dict[str, rows.Argument]:
    for name in arguments.keys() - family.names:
        raise toolkit.unknown_name(f"parameter of {family.name}:", name, family.names)
    given = {"loc": 0.0, "scale": 1.0, **arguments}
    for name in set(family.names) - given.keys():
        raise lf.InputError(
            f"{family.name} needs {name}. Give a number, or a name to estimate, as in "
            f"{name}={name!r}."
        )
    terms = {
        name: function_or_part(given[name], name, missing=hasattr(given[name], "__len__"))
        for name in family.names
    }
    if has_x != any(isinstance(term, Function) for term in terms.values()):
        raise lf.InputError(
            "x goes with a parameter that is a function whose first argument is x, as in "
            "scale=lambda x, a, b: numpy.exp(a + b * x). Give both or neither."
        )
    if family.is_newer:
        try:
            family.ask("support", dict.fromkeys(terms, 1.0))
        except (TypeError, ValueError) as error:
            raise lf.InputError(
                f"scipy refused the parameters of {family.name}: {error}"
            ) from error
    return terms


def _as_limit(given: Any, name: str) -> toolkit.Part:
    """A limit may be infinite in some rows, where there is none. A mark is 0 or 1."""
    values = lf.checks.read_only(lf.checks.as_floats(given, name).copy())
    part = toolkit.Part(name, (), values, lf.checks.labels_of(given))
    if name in _MARKS:
        rows.require_entries(part, (values == 0) | (values == 1), "True or False")
    if not values.size or np.isnan(values).all():
        raise lf.InputError(f"{name} has no values. Leave it out.")
    return part
