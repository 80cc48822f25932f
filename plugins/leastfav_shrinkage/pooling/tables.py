"""The table of ``estimate_many`` as values with standard errors."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.pooling.critical import normal_quantile


def read_table(
    table: toolkit.EstimateTable, column: str | None, errors: lf.checks.Labelled | None
) -> tuple[lf.checks.Labelled, lf.checks.Labelled, Any]:
    """One entry's values, their ``errors``, and how far their own intervals exceed normal ones.

    A standard error from a short sample is itself uncertain, which only its interval shows.
    """
    columns, groups = table.columns(), toolkit.Labels(table.groups)
    if (first := next((r for r in table.results if r is not None), None)) is None:
        raise lf.InputError(f"Every group failed, so there is nothing to pool. {table.errors[0]}")
    names = [*map(str, first.names or range(first.value.size))]
    if column is None and len(names) > 1:
        raise lf.InputError(
            f"The table holds {', '.join(names)}. Say which to pool: Pooling(column={names[0]!r})."
        )
    if (name := names[0] if column is None else str(column)) not in columns:
        raise toolkit.unknown_name("column", name, names)
    values = lf.checks.Labelled(columns[name], groups)
    if errors is not None:
        return values, errors, 1.0
    if (found := columns.get(f"{name} standard_error")) is None:
        raise lf.InputError(
            f"The table has no standard errors for {name}. Give Pooling standard_errors, or "
            "estimate the groups with Fit."
        )
    found, widening = np.where(found < np.inf, found, np.inf), np.ones(len(table))
    if f"{name} lower" in columns and first.guarantee.kind == "coverage":
        normal = 2 * normal_quantile(first.guarantee.bound or 0) * found
        widths = columns[f"{name} upper"] - columns[f"{name} lower"]
        np.divide(widths, normal, out=widening, where=(widths > normal) & (normal > 0))
    return values, lf.checks.Labelled(found, groups), widening
