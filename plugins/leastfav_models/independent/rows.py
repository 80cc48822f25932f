"""Independent observations that each have inputs of their own."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.enclosures import row_formula
from leastfav_models.functions import Function
from leastfav_models.independent.model import IndependentModel
from leastfav_models.inputs import NO_NODE, Nodes
from leastfav_models.noise import Noise, NormalNoise
from leastfav_models.regressors import Columns, Regressors, blank_entry, blank_rows, without_blanks

Argument = Function | toolkit.Part


class RowModel(IndependentModel):
    """Its arguments may list a value for each row of y, which may be blank where y is."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def _rows(self) -> lf.checks.Axis: ...

    def arrange(self, y: Any) -> Any:
        """``y``, with labelled rows in the order of the model's own."""
        labels = lf.checks.labels_of(y)
        rows = self._rows.joined(y=labels.index)
        if labels.index is None:
            return y
        values = lf.checks.as_floats(y, "y")
        if (arranged := rows.arrange("y", values, 0)) is values:
            return y
        return lf.checks.Labelled(arranged, lf.checks.Labels(rows.labels, labels.columns))


def constant(given: Any, name: str) -> toolkit.Part:
    """A number, or one for each row."""
    if isinstance(given, toolkit.Part):
        return given
    values = lf.checks.as_array(given, name, missing=np.size(given) > 1)
    return toolkit.Part(name, (), values, lf.checks.labels_of(given))


def row_count(x: Regressors, values: lf.Array) -> int:
    """How many rows x has, given a function's ``values`` there, which may be one for all."""
    return max(values.shape[1], len(x) if isinstance(x, Columns) or x.ndim == 1 else 1)


def is_listed(term: Any) -> bool:
    """Whether it is a constant with one value for each row."""
    source = getattr(term, "source", None)
    return isinstance(source, np.ndarray) and source.size > 1


def align(
    terms: Mapping[str, Any], **first: lf.checks.Names
) -> tuple[lf.checks.Axis, dict[str, Any]]:
    """The axis that ``first`` and the listed ``terms`` share, and the terms in its order."""
    listed = {name: term for name, term in terms.items() if is_listed(term)}
    rows = lf.checks.Axis(first | {name: term.labels.index for name, term in listed.items()})
    for name, term in listed.items():
        if term.source.size not in term.source.shape:
            raise lf.InputError(
                f"{name} must hold one number for each observation, but its shape is "
                f"{term.source.shape}."
            )
        values = rows.arrange(name, term.source.reshape(-1))
        labels = toolkit.Labels(rows.labels if term.labels.index else None)
        listed[name] = attrs.evolve(term, source=lf.checks.read_only(values), labels=labels)
    return rows, {**terms, **listed}


def require_entries(term: Any, valid: toolkit.Mask, wanted: str) -> None:
    """Refuse, by its place and its label, the first entry that is neither valid nor blank."""
    values = term.source.reshape(-1)
    if (bad := ~np.reshape(valid, -1) & ~np.isnan(values)).any():
        row, labels = int(bad.argmax()), term.labels.index
        label = f", labelled {labels[row]!r}," if labels and labels[row] != row else ""
        entry = f"{term.name}[{row}]{label}" if len(values) > 1 else "it"
        raise lf.InputError(
            f"{term.name} must be {wanted}, but {entry} is {values[row]:g}. To leave an "
            "observation out, make it NaN both here and in y."
        )


def require_counts(
    values: lf.Array, present: toolkit.Mask, family: str, *, signed: bool = False
) -> None:
    """Refuse observations that are not whole numbers, from 0 up unless they are ``signed``."""
    if (bad := (values != np.floor(values)) | ((values < 0) & (not signed))).any():
        where = tuple(np.argwhere(bad)[0])
        raise lf.InputError(
            f"y[{present.nonzero()[0][where[0]]}] is {values[where]:g}, but {family} is for "
            "counts. Give whole numbers, and not rates or shares."
        )


def blank_sample(count: int, x: Regressors | None, *terms: Any) -> lf.Array:
    """Zeros, with NaN in each row that is blank in x or in a term."""
    sample = np.zeros(count)
    if x is not None and (blank := blank_rows(x, count)) is not None:
        sample[blank] = np.nan
    for term in filter(is_listed, terms):
        _require_length(term.name, len(term.source), count)
        sample[np.isnan(term.source)] = np.nan
    return sample


def row_values(
    term: Argument, x: Regressors | None, nodes: Nodes, present: toolkit.Mask | None
) -> lf.Array:
    """The term (M or 1, n or 1) in the rows that are ``present``, or at new x if that is None."""
    if isinstance(term, toolkit.Part):
        values = nodes.evaluate(term)
        if values.size == len(values):
            return values.reshape(-1, 1)
        if present is None:
            raise lf.InputError(
                f"{term.name} is given for each observation, so it is unknown at new x. "
                f"Make it a function of x{', or pass noisy=False' * (term.name == 'noise_std')}."
            )
        values = values.reshape(len(values), -1)
        _require_length(term.name, values.shape[1], len(present))
        if is_listed(term) and (unknown := np.isnan(values[0]) & present).any():
            raise blank_entry(term.name, int(unknown.argmax()))
        return values if present.all() else values[:, present]
    assert x is not None
    if present is None:
        return _one_each(term, x, nodes)
    x, kept = without_blanks(x, present)
    values, present = _one_each(term, x, nodes), present if kept is None else present[kept]
    if values.shape[1] == 1:
        _require_length("x", len(present) if len(present) in x.shape else len(x), len(present))
        return values
    _require_length(f"{term.name}'s result", values.shape[1], len(present))
    return values if present.all() else values[:, present]


def defined_values(
    term: Argument, x: Regressors | None, nodes: Nodes, present: toolkit.Mask | None
) -> lf.Array:
    """`row_values`, refusing a node where one is NaN."""
    values = row_values(term, x, nodes, present)
    if (undefined := np.flatnonzero(np.isnan(values).any(axis=1))).size:
        # Overflow makes NaN of forms such as exp(z) / (1 + exp(z)), and a wider float mends it.
        wide: Any = nodes.values[undefined].astype(np.longdouble)
        values = values.copy()
        with contextlib.suppress(lf.InputError):  # not every function takes such numbers
            values[undefined] = row_values(term, x, Nodes(wide, nodes.parameters), present)
        values = nodes.with_limits(values, lambda near: row_values(term, x, near, present))
        nodes.require(values == values, f"{term.name} is NaN")
    return values


def noise_scale(term: Argument, x: Regressors | None, nodes: Nodes, present: Any) -> lf.Array:
    """`row_values` of a regression's noise_std, whose unknowns act alike on all rows, or by x."""
    if isinstance(term, toolkit.Part) and not is_listed(term):
        scale = nodes.column(term, "Use weights, or make x its first argument.")
    else:
        scale = row_values(term, x, nodes, present)
    nodes.require((scale >= 0) & (scale < np.inf), "noise_std is negative or not finite")
    return scale


def is_affine(term: Argument, x: Regressors | None, present: toolkit.Mask) -> bool:
    """Whether it does nothing with the parameters but add them and multiply them by data."""
    names = term.parameters
    return not names or toolkit.is_affine(
        lambda *node: row_formula(term, x, dict(zip(names, node, strict=True)), present), len(names)
    )


def sum_of_squares(
    model: IndependentModel, y: Any, mean: Argument, scale: Argument, noise: Noise
) -> toolkit.LeastSquares | None:
    """The likelihood of y = mean + scale × noise as a sum of squares, if it is one."""
    if not is_common_scale(scale, mean.parameters, noise):
        return None
    (values, present), x = model._values(y), getattr(model, "x", None)
    name, parameters = next(iter(scale.parameters), None), model.parameters
    unit = noise.mean_and_std()[1] * (1 if name else row_values(scale, x, NO_NODE, present))
    if (weights := getattr(model, "weights", None)) is not None:
        unit = unit / np.sqrt(np.broadcast_to(weights, present.shape)[present])

    def residuals(nodes: lf.Array) -> lf.Array:
        found = (values - row_values(mean, x, Nodes(nodes, parameters), present)) / unit
        return found if len(found) == len(nodes) else found.repeat(len(nodes), axis=0)

    def formula(*node: Any) -> Any:
        named = dict(zip(parameters, node, strict=True))
        return (values - row_formula(mean, x, named, present)) / np.ravel(unit)

    return toolkit.LeastSquares(residuals, name, is_affine(mean, x, present), formula)


def is_common_scale(scale: Argument, means: Sequence[str], noise: Noise) -> bool:
    """Whether the noise is Gaussian, and known up to a factor that is none of ``means``."""
    named = isinstance(name := getattr(scale, "source", None), str) and name not in means
    return isinstance(noise, NormalNoise) and noise.mean == 0 and (named or not scale.parameters)


def _one_each(function: Function, x: Regressors, nodes: Nodes) -> lf.Array:
    values = function.evaluate(x, nodes)
    flat = values.reshape(len(values), -1)
    if flat.shape[1] not in (1, *values.shape[1:]):
        raise lf.InputError(
            f"{function.name} must return one number for each observation, "
            f"but it returns the shape {values.shape[1:]}."
        )
    return flat


def _require_length(name: str, length: int, count: int) -> None:
    if length != count:
        raise lf.InputError(f"y has {count} values, but {name} has {length}. Match them.")
