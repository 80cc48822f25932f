"""Linear, logistic and Poisson regression."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.cutoffs import regression_cutoff
from leastfav_models.enclosures import row_formula, shifted_noise_formula
from leastfav_models.independent import rows
from leastfav_models.independent.model import broadcast_moments
from leastfav_models.inputs import CHUNK_CELLS, NO_NODE, Nodes, settle, slices
from leastfav_models.laws import Law, ShiftedNoise
from leastfav_models.noise import NormalNoise
from leastfav_models.regression.counts import CountLaw
from leastfav_models.regression.formulas import FormulaSide, column_names
from leastfav_models.regressors import as_rows, blank_entry, blanks, read_columns, row_labels

_FAMILIES = ("gaussian", "binomial", "poisson")
_SIGMA = toolkit.Part.of("sigma", "noise_std")
_DEPENDENT = 1e-11
"""A column this near to the span of those before it, relative to its length, lies in it."""


@attrs.frozen(eq=False)
class _FormulaData:
    """The formula behind a model, and the columns that hold its offset and trials."""

    left: FormulaSide | None
    right: FormulaSide
    settings: Mapping[str, str]
    response: lf.Array | None
    raw: Any
    """The response's one column before the formula transformed or coded it, or None."""


@attrs.frozen(eq=False)
class GeneralizedLinear(rows.RowModel):
    """The mean of y is design × coefficients + offset, through the family's canonical link.

    ``family`` is "gaussian", "binomial" (logit link; y counts the successes in ``trials``) or
    "poisson" (log link; ``offset`` is the log of the exposure). ``design`` has one column for each
    coefficient, so include a column of ones for an intercept. The coefficients have its columns'
    labels, or ``names``, or else are b0, b1 and so on. ``noise_std`` is for the Gaussian family.

    >>> model = GeneralizedLinear([[1, 0], [1, 1]], "binomial", names=["a", "b"])
    >>> model.predict(None, [[0.0, 0.0]], [[1, 5]], noisy=False).mean.tolist()
    [[0.5]]
    """

    design: Any = attrs.field(repr=False)
    family: str = "gaussian"
    trials: Any = attrs.field(default=None, kw_only=True, repr=False)
    offset: Any = attrs.field(default=0.0, kw_only=True, repr=False)
    noise_std: Any = attrs.field(default=None, kw_only=True)
    names: Any = attrs.field(default=None, kw_only=True)
    _source: _FormulaData | None = attrs.field(
        default=None, kw_only=True, repr=False, alias="_source"
    )
    _rows: lf.checks.Axis = attrs.field(init=False, repr=False)
    _columns: lf.checks.Names = attrs.field(init=False, repr=False)
    _blank: toolkit.Mask = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if (family := str(self.family).casefold()) not in _FAMILIES:
            raise toolkit.unknown_name("family", str(self.family), _FAMILIES)
        for name, owner in ("trials", "binomial"), ("noise_std", "gaussian"):
            if getattr(self, name) is not None and family != owner:
                raise lf.InputError(f"{name} goes only with the family {owner!r}. Leave it out.")
        given, columns = self.design, lf.checks.labels_of(self.design).columns
        if isinstance(given, Mapping):
            given = lf.checks.by_name(given, columns := tuple(given), "design")
        design = lf.checks.as_array(given, "design", ndim=(1, 2), missing=True)
        design = design.reshape(len(design), -1)
        std = _SIGMA if self.noise_std is None else self.noise_std
        terms: dict[str, Any] = {
            "trials": rows.constant(1 if self.trials is None else self.trials, "trials"),
            "offset": rows.constant(self.offset, "offset"),
            "noise_std": toolkit.Part.of(std, "noise_std", missing=hasattr(std, "__len__")),
        }
        axis, terms = rows.align(terms, design=row_labels(self.design))
        trials, std = terms["trials"], terms["noise_std"]
        rows.require_entries(
            trials, (trials.source >= 0) & (trials.source % 1 == 0), "whole numbers"
        )
        if isinstance(std.source, np.ndarray):
            rows.require_entries(std, std.source > 0, "positive")
        names = _as_names(self.names, columns, design.shape[1])
        if family == "gaussian" and std is _SIGMA and "sigma" in names:
            raise lf.InputError(
                "A coefficient is called 'sigma', which is also the default name for noise_std. "
                "Give noise_std a name of its own, such as noise_std='noise'."
            )
        blank = np.isnan(rows.blank_sample(len(design), design, *terms.values()))
        settle(self, design=design, family=family, names=names, **terms)
        settle(self, _rows=axis, _columns=columns, _blank=blank)
        if family != "gaussian":
            settle(self, noise_std=None)
            if type(self) is GeneralizedLinear:
                settle(self, __class__=_Counts)  # abilities are told by a class's methods
        self._require_full_rank(~blank)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        family: str = "gaussian",
        *,
        trials: Any = None,
        offset: Any = 0.0,
        noise_std: Any = None,
        names: Any = None,
        functions: Mapping[str, Any] | None = None,
    ) -> "GeneralizedLinear":
        """The model for a formula such as "failed ~ temperature + C(site)" and a table ``data``.

        ``trials`` and ``offset`` may be names of columns, and a binomial response may be written
        "successes + failures". A row with a blank in a column that is used is skipped. The formula
        can call only mathematical functions, and those in ``functions``.
        """
        left, right = FormulaSide.sides(formula, data, dict(functions or {}))
        design, right = right.matrix(data, "data")
        labels = toolkit.Labels(row_labels(data), right.spec.column_names)
        settings = {"trials": trials, "offset": offset}
        named = {key: name for key, name in settings.items() if isinstance(name, str)}
        for key, name in named.items():
            settings[key] = lf.checks.Labelled(
                _column(data, name, "data"), toolkit.Labels(labels.index)
            )
        response = raw = None
        if left is not None:
            table, left = left.matrix(data, "data")
            response, totals = _response(table, left, str(family).casefold())
            if totals is not None and trials is None:
                settings["trials"] = lf.checks.Labelled(totals, toolkit.Labels(labels.index))
            if len(left.columns) == 1:
                raw = read_columns(data, left.columns, "data")[left.columns[0]]
        source = _FormulaData(left, right, named, response, raw)
        return cls(
            lf.checks.Labelled(design, labels),
            family,
            noise_std=noise_std,
            names=names,
            _source=source,
            **settings,
        )

    @property
    def _terms(self) -> list[toolkit.Part]:
        return [self.noise_std] if self.noise_std else []

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.names, *toolkit.parameters_of(self._terms)]))

    @property
    def response(self) -> lf.checks.Labelled:
        """The left side of the formula, for the data that the model was built from."""
        if self._source is None or self._source.response is None:
            raise lf.InputError("Only a formula whose response is in its data has one. Pass y.")
        return lf.checks.Labelled(self._source.response, toolkit.Labels(self._rows.labels))

    def arrange(self, y: Any) -> Any:
        """``y`` in the model's order. For a formula, it may be a table that has the response."""
        if (source := self._source) is None:
            return super().arrange(y)
        index = row_labels(y)
        if source.left and (
            isinstance(y, Mapping) or np.shape(y)[1:] > (1,) or np.asarray(y).dtype.names
        ):
            y = _response(source.left.matrix(y, "y")[0], source.left, self.family)[0]
        elif source.raw is not None and np.size(y) == len(source.raw) and _is_same(y, source.raw):
            y = source.response
        y = super().arrange(lf.checks.Labelled(lf.checks.as_floats(y, "y"), toolkit.Labels(index)))
        if y.values.size != len(self._blank):
            return y
        return attrs.evolve(y, values=np.where(self._blank, np.nan, y.values.reshape(-1)))

    def check_sample(self, y: Any, nodes: lf.Array) -> None:
        if ((present := self._values(y)[1]) == self._blank).any():
            self._require_full_rank(present)

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """Moments (M, k) at new rows of the design, or of the formula's data.

        An offset or trials that were listed, and not named as columns, are 0 and 1 there.
        """
        with np.errstate(all="ignore"):
            law, shape = self._new_law(nodes, at, noisy=noisy)
            return broadcast_moments(law.moments(noisy=noisy), shape)

    def predict_quantiles(self, y: Any, nodes: lf.Array, at: Any, shares: lf.Array) -> Any:
        """(..., M, k), of new counts."""
        with np.errstate(all="ignore"):
            law = self._new_law(nodes, at, noisy=True)[0]
            return law.quantiles(shares) if isinstance(law, CountLaw) else None

    def enclose(self, y: Any, node: Any) -> Any:
        """The log density of each observation, in elementary operations."""
        (values, present), named = self._values(y), dict(zip(self.parameters, node, strict=True))
        offset, trials = (row_formula(p, None, named, present) for p in (self.offset, self.trials))
        pairs = zip(self.design[present].T, node, strict=False)
        linear = sum(column * coefficient for column, coefficient in pairs) + offset
        if self.family == "gaussian":
            scale = row_formula(self.noise_std, None, named, present)
            return shifted_noise_formula(values, linear, scale, NormalNoise())
        if self.family == "poisson":
            return values * linear - np.exp(linear) + CountLaw(values, None).log_base(values)
        base = CountLaw(values, trials).log_base(values)
        return values * linear - trials * np.logaddexp(0, linear) + base

    def least_squares(self, y: Any) -> toolkit.LeastSquares | None:
        """The Gaussian likelihood as a sum of squares."""
        std = self.noise_std
        if self.family != "gaussian" or not rows.is_common_scale(std, self.names, NormalNoise()):
            return None
        values, present = self._values(y)
        design, offset = self.design[present], self._setting(self.offset, present)
        unit = 1 if std.parameters else self._setting(std, present)
        return toolkit.LeastSquares(
            lambda nodes: (values - offset - nodes[:, : len(self.names)] @ design.T) / unit,
            next(iter(std.parameters), None),
            True,
        )

    def likelihood_ratio_cutoff(self, y: Any, confidence: float) -> lf.Cutoff | None:
        """Exact for the Gaussian family."""
        if self.family != "gaussian":
            return None
        means, scales = len(self.names), bool(self.noise_std.parameters)
        values = self._values(y)[0]
        return regression_cutoff(
            values, confidence, NormalNoise(), means=means, scales=scales, linear=True
        )

    def _values(self, y: Any) -> tuple[lf.Array, toolkit.Mask]:
        if (
            type(y) is np.ndarray
            and self._source is not None
            and y.shape == self._blank.shape
            and y.dtype == float
        ):
            y = np.where(self._blank, np.nan, y)
        values, present = super()._values(y)
        if len(present) != len(self.design):
            raise lf.InputError(
                f"y has {len(present)} values, but design has {len(self.design)} rows. Match them."
            )
        if (lacking := present & self._blank).any():
            raise blank_entry("design, offset and trials", int(lacking.argmax()))
        if self.family != "gaussian":
            rows.require_counts(values, present, self.family)
        if (
            self.family == "binomial"
            and (many := values > self._setting(self.trials, present)[0]).any()
        ):
            raise lf.InputError(
                f"y[{present.nonzero()[0][many.argmax()]}] is more than its number of trials. "
                "Pass trials, or code y as 0 and 1."
            )
        return values, present

    def _setting(self, part: toolkit.Part, present: toolkit.Mask) -> lf.Array:
        return rows.row_values(part, None, NO_NODE, present)

    def _coefficients(self, nodes: Nodes) -> lf.Array:
        return nodes.values[:, : len(self.names)]

    def _blank_sample(self, node: Nodes) -> lf.Array:
        return np.where(self._blank, np.nan, 0)

    def _law(self, nodes: Nodes, present: toolkit.Mask) -> Law:
        design = self.design if present.all() else self.design[present]
        linear = self._coefficients(nodes) @ design.T + self._setting(self.offset, present)
        return self._law_of(linear, self._setting(self.trials, present), nodes, present)

    def _law_of(
        self, linear: lf.Array, trials: Any, nodes: Nodes, present: Any, *, noisy: bool = True
    ) -> Law:
        if self.family != "gaussian":
            return CountLaw(linear, trials if self.family == "binomial" else None)
        scale = (
            rows.noise_scale(self.noise_std, None, nodes, present) if noisy else np.zeros((1, 1))
        )
        return ShiftedNoise(linear, scale, NormalNoise())

    def _new_law(self, nodes: lf.Array, at: Any, *, noisy: bool) -> tuple[Law, tuple[int, int]]:
        named, (design, settings) = self._nodes(nodes), self._new_rows(at)
        shape = len(named), len(design)
        lf.checks.within_memory(shape, "The predictions", "Ask for fewer.")
        linear = self._coefficients(named) @ design.T + settings["offset"]
        return self._law_of(linear, settings["trials"], named, None, noisy=noisy), shape

    def _new_rows(self, at: Any) -> tuple[lf.Array, dict[str, Any]]:
        settings = {
            name: default if rows.is_listed(part) else part.source.item()
            for name, part, default in (("offset", self.offset, 0), ("trials", self.trials, 1))
        }
        if (source := self._source) is None:
            design = lf.checks.by_name(at, self._columns or self.names, "at")
            design = design.reshape(-1, 1) if len(self.names) == 1 else np.atleast_2d(design)
        else:
            if len(source.right.columns) == 1 and np.ndim(at) < 2 and not isinstance(at, Mapping):
                at = {source.right.columns[0]: np.atleast_1d(at)}
            design = source.right.matrix(at, "at")[0]
            given = {
                k: name for k, name in source.settings.items() if name in column_names(at, "at")
            }
            settings |= {key: _column(at, name, "at") for key, name in given.items()}
        if design.shape[1:] != (len(self.names),):
            raise lf.InputError(
                f"at must have the {len(self.names)} columns of design, but its shape is "
                f"{design.shape}."
            )
        return lf.checks.as_array(design, "at"), settings

    def _require_full_rank(self, present: toolkit.Mask) -> None:
        design = self.design[present & (np.broadcast_to(self.trials.source, present.shape) != 0)]
        lengths = np.linalg.norm(design, axis=0)
        triangle: Any = np.linalg.qr(design / np.where(lengths > 0, lengths, 1), mode="r")
        pivots = np.append(np.abs(triangle.diagonal()), np.zeros(len(lengths) - len(triangle)))
        if (pivots < _DEPENDENT).any():
            place = int((pivots < _DEPENDENT).argmax())
            shares = np.linalg.solve(triangle[:place, :place], triangle[:place, place])
            others = ", ".join(
                name for name, s in zip(self.names, shares, strict=False) if abs(s) > 1e-6
            )
            raise lf.InputError(
                f"In the {len(design)} rows that are observed, the column {self.names[place]} is "
                f"{f'a combination of {others}' if others else 'zero'}, so the data cannot "
                "tell its coefficient. Drop one of these columns."
            )


class _Counts(GeneralizedLinear):
    """The binomial and Poisson families, whose likelihoods are concave."""

    __slots__ = ()

    def stacked_log_likelihood(self, samples: lf.Array, nodes: lf.Array) -> lf.Array:
        """(B, K): of each sample at its own nodes, through its sufficient statistic."""
        present = self._values(samples[0])[1]
        counts, flat = (
            samples[:, present],
            Nodes(nodes.reshape(-1, nodes.shape[2]), self.parameters),
        )
        cumulants = flat.map(
            lambda chunk: self._count_law(chunk, present).cumulant().sum(axis=1), len(present)
        )
        constants = self._count_law(flat[:1], present).log_base(counts) + counts * self._setting(
            self.offset, present
        )
        sufficient = (nodes @ (counts @ self.design[present])[..., None])[..., 0]
        return np.asarray(
            sufficient + constants.sum(axis=1)[:, None] - cumulants.reshape(nodes.shape[:2])
        )

    def concave_derivatives(self, samples: lf.Array, nodes: lf.Array) -> toolkit.Derivatives:
        """For sample b at node b."""
        present = self._values(samples[0])[1]
        counts, design = samples[:, present], self.design[present]
        with np.errstate(all="ignore"):
            law = self._count_law(Nodes(nodes, self.parameters), present)
            residuals, variances = law.residuals_and_variances(counts)
            information = np.empty((len(nodes), design.shape[1], design.shape[1]))
            for part in slices(len(nodes), 4 * CHUNK_CELLS // design.size):
                information[part] = (design.T * variances[part, None]) @ design
            return toolkit.Derivatives(
                law.log_density(counts).sum(axis=1), residuals @ design, information
            )

    def _count_law(self, nodes: Nodes, present: toolkit.Mask) -> CountLaw:
        law = self._law(nodes, present)
        assert isinstance(law, CountLaw)
        return law


_Counts.__name__ = "GeneralizedLinear"  # as messages call it


def _as_names(given: Any, columns: lf.checks.Names, count: int) -> tuple[str, ...]:
    if given is None:
        labelled = columns is not None and all(isinstance(name, str) for name in columns)
        given = columns if labelled else [f"b{place}" for place in range(count)]
    names = tuple(map(str, np.atleast_1d(given)))
    if not len(set(names)) == len(names) == count:
        raise lf.InputError(
            f"names must be {count} distinct names, one for each column, not {names}."
        )
    return names


def _column(data: Any, name: str, table: str) -> lf.Array:
    if name not in (names := column_names(data, table)):
        raise toolkit.unknown_name(f"column of {table}:", name, map(str, names))
    return lf.checks.as_floats(read_columns(as_rows(data), [name], table)[name], name)


def _response(table: lf.Array, left: FormulaSide, family: str) -> tuple[lf.Array, lf.Array | None]:
    """y and, where it is given as successes and failures, the trials."""
    if table.shape[1] == 1:
        return table[:, 0], None
    if table.shape[1] != 2 or family != "binomial":
        raise lf.InputError(
            f"The response must be one column of numbers, but it is {left.spec.column_names}. Only "
            "a binomial one may have two levels, or be successes + failures."
        )
    # Of two levels, the later is the success.
    return (table[:, 1], None) if len(left.spec.terms) == 1 else (table[:, 0], table.sum(axis=1))


def _is_same(y: Any, column: Any) -> bool:
    given = read_columns({"y": y if np.ndim(y) == 1 else np.ravel(y)}, ["y"], "y")["y"]
    known = ~blanks(column)
    return bool((blanks(given) != known).all() and np.array_equal(given[known], column[known]))
