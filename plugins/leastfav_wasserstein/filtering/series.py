"""What the filter and the smoother return for whole series."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Indices
from leastfav_wasserstein.filtering.updates import Update


@attrs.frozen(eq=False, kw_only=True)
class StateEstimate(lf.Estimate):
    """States (T, n), or (S, T, n) for many series, with bounds that hold along the whole path."""

    stored_as = "leastfav_wasserstein.StateEstimate"

    risk: Any
    """(T,): no disturbances within the radii make that step's mean square error larger."""
    state_risks: lf.Array
    """(T, n): the same for each state. They add up to ``risk`` or more."""

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 had no bound along the path."""
        unknown = np.full(fields["value"].shape, np.inf)
        return {"risk": unknown[..., 0][()], "state_risks": unknown} | fields

    def facts(self) -> Mapping[str, object]:
        if self.value.ndim == 1 or self.guarantee.kind != "error_along_path":
            return {}
        last = self.risk[..., -1].max()
        return {"worst-case risk of the last step": toolkit.format_bound(last, upper=True)}

    def limits(self) -> lf.plots.Limits | None:
        if np.isinf(self.state_risks).all():
            return None
        return lf.plots.Limits.around(self.value, np.sqrt(self.state_risks), "± worst RMS error")


@attrs.frozen(eq=False, kw_only=True)
class FilterEstimate(StateEstimate):
    """The filtered states. Every array has their first axes."""

    stored_as = "leastfav_wasserstein.FilterEstimate"

    innovations: lf.Array
    """(T, k): y less its prediction from the steps before, and NaN where y is missing."""
    updates: Update
    """The distinct updates, stacked."""
    schedule: Indices
    """(T,): which of ``updates`` each step used."""

    @functools.cached_property
    def step_risk(self) -> lf.Array:
        """(T,): the worst case of each step alone, were `predicted_cov` the prediction's."""
        return self._per_step(self.updates.step_risk)

    @functools.cached_property
    def step_state_risks(self) -> lf.Array:
        """(T, n): the same for each state."""
        return self._per_step(self.updates.step_state_risks)

    @functools.cached_property
    def risk_lower(self) -> lf.Array:
        """(T,): no gain has a smaller `step_risk`."""
        return self._per_step(self.updates.risk_lower)

    @functools.cached_property
    def gains(self) -> lf.Array:
        """(T, n, k)."""
        return self._per_step(self.updates.gain)

    @functools.cached_property
    def predicted_cov(self) -> lf.Array:
        """(T, n, n): the last step's `filtered_cov`, carried through the nominal model."""
        return self._per_step(self.updates.predicted_cov)

    @functools.cached_property
    def filtered_cov(self) -> lf.Array:
        """(T, n, n): the error's second moment that is carried forward. It bounds nothing."""
        return self._per_step(self.updates.filtered_cov)

    def _per_step(self, stack: lf.Array) -> lf.Array:
        shape = *self.schedule.shape, *stack.shape[1:]
        lf.checks.within_memory(shape, "That", "Index .updates with a part of .schedule.")
        return lf.checks.read_only(stack[self.schedule])
