"""A monotone function of one parameter, such as an odds ratio, has that parameter's interval."""

from typing import Any

import attrs
import numpy as np

from leastfav import Array, toolkit
from leastfav_conformity.intervals.analysis import Analysis, Intervals


def by_parameters(analysis: Analysis) -> Intervals | None:
    """The images of the parameters' intervals, or None unless every entry is such a function."""
    target, best = analysis.target, analysis.maximum.node
    if analysis.columns or not isinstance(target, toolkit.Quantity):
        return None
    names, part = analysis.best.model.parameters, target.part

    def function(*node: Any) -> Any:
        return part.at(dict(zip(names, node, strict=True)))

    if not toolkit.is_monotone(function, best, best):
        return None
    probes = np.where(np.eye(len(best)), np.nan, best)
    depends = np.isnan(part.evaluate(probes, names)).reshape(len(best), -1)
    if (depends.sum(axis=0) != 1).any():
        return None
    columns, owners = np.unique(depends.argmax(axis=0), return_inverse=True)
    own = toolkit.Quantity([names[column] for column in columns])
    found = attrs.evolve(analysis, target=own).intervals()

    def nodes(values: Array) -> Array:
        whole = np.tile(best, (values.size // len(columns), 1))
        whole[:, columns] = values.reshape(len(whole), -1)
        return whole

    def images(values: Array) -> Array:
        flat = [np.ravel(function(*node)) for node in nodes(values)]
        return np.array(flat, dtype=float).reshape(*values.shape[:-1], -1)

    ends = images(found.ends)
    if np.isnan(ends).any() or not toolkit.is_monotone(function, *nodes(found.ends)):
        return None
    steps = np.clip(
        found.value + np.outer([0, -1e-4, 1e-4], np.nan_to_num(found.errors, posinf=0)), *found.ends
    )
    value, before, after = images(steps)
    errors = np.abs(after - before) * (found.errors / (steps[2] - steps[1]))[owners]
    return found._replace(
        value=value,
        ends=np.sort(ends, axis=0),
        on_edge=np.take_along_axis(found.on_edge[:, owners], ends.argsort(axis=0), axis=0),
        errors=np.where(np.isnan(errors), found.errors[owners], errors),
        methods=tuple(found.methods[owner] for owner in owners),
        pieces=None if found.pieces is None else np.sort(images(found.pieces), axis=1),
    )
