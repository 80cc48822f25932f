"""What `ConformityMinimax` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit

_WORST_ERROR = "± worst RMS error"
_MAX_REGIONS_SHOWN = 8


@attrs.frozen(eq=False, kw_only=True)
class LeastFavorable(lf.Record):
    """A conforming prior under which no estimate does better than ``risk_lower``."""

    stored_as = "leastfav_conformity.LeastFavorable"

    nodes: Array
    """(k, m), in the order of the set's parameters."""
    log_prior: Array
    """(k,), in logarithms because the weights that matter most can underflow."""
    posterior: Array
    log_evidence: float
    """log Σ f_j L_j: with the risk, the two criteria of the Pareto front."""


@attrs.frozen(eq=False, kw_only=True)
class ParameterTable(lf.Readable, lf.Record):
    """Each parameter's own answer, in the order of the set's parameters."""

    stored_as = "leastfav_conformity.ParameterTable"

    names: tuple[str, ...]
    estimate: Array
    """The least favorable posterior's mean, which is ``value`` where parameters are the target."""
    worst_error: Array
    """A certified bound on the root mean square error of each ``estimate`` alone."""
    maximum_likelihood: Array
    lowest: Array
    """With ``highest``, the range of the nodes to which a conforming posterior can give weight."""
    highest: Array

    def columns(self) -> dict[str, Array]:
        return {
            "estimate": self.estimate,
            "worst-case error": self.worst_error,
            "max. likelihood": self.maximum_likelihood,
            "lowest kept": self.lowest,
            "highest kept": self.highest,
        }

    def sections(self) -> list[toolkit.Table]:
        return [toolkit.labelled_table(self.names, self.columns())]

    def headline(self) -> str:
        return ", ".join(map("{}={:.6g}".format, self.names, self.estimate))

    def to_pandas(self) -> Any:
        return toolkit.import_extra("pandas", "pandas").DataFrame(
            self.columns(), self.names, copy=True
        )


@attrs.frozen(eq=False, kw_only=True)
class SearchRecord(lf.Record):
    """How a result on a continuous set was found, and whether a worse point may be missed."""

    stored_as = "leastfav_conformity.SearchRecord"

    nodes: int
    """How many points were kept as candidates."""
    evaluations: int
    """At how many points the likelihood was evaluated."""
    rounds: int = 0
    last_change: float = 0.0
    """The relative rise of the risk in the last round."""
    proved: bool = False
    """True if no point of the set was missed."""
    tolerance: float = 0.0
    """The share of each width that a proof added to the limits."""
    obstacle: str = ""
    """Why there is no proof."""

    def __str__(self) -> str:
        if self.proved:
            return f"proved: no point was missed (limits widened by {100 * self.tolerance:g}%)"
        reason = f", as {self.obstacle}" if self.obstacle else ""
        return f"not proved{reason} ({self.evaluations:,} evaluations of the likelihood)"


@attrs.frozen(eq=False, kw_only=True)
class KeptRegion(lf.Record):
    """One of the separate regions that the tests keep, in the order of the set's parameters."""

    stored_as = "leastfav_conformity.KeptRegion"

    best: Array
    """Its likeliest point."""
    log_likelihood: float
    """There."""
    lower: Array
    upper: Array


def regions_table(names: Sequence[str], regions: Sequence[KeptRegion]) -> toolkit.Table:
    """The first few of several regions; nothing for a single one."""
    rows = [
        [
            number,
            f"{regions[0].log_likelihood - region.log_likelihood:.2f}",
            *map("{:.6g} to {:.6g}".format, region.lower, region.upper),
        ]
        for number, region in enumerate(regions[:_MAX_REGIONS_SHOWN] if regions[1:] else [], 1)
    ]
    rest = f"(and {len(regions) - len(rows)} more)" if len(regions) > len(rows) else ""
    return toolkit.Table(rows, ["region", "drop in log L", *names], rest)


@attrs.frozen(eq=False, kw_only=True)
class ConformityEstimate(lf.Estimate):
    """The minimax estimate, between two certified bounds."""

    stored_as = "leastfav_conformity.ConformityEstimate"

    risk: float
    """No conforming prior gives ``value`` a larger conditional mean square error."""
    risk_lower: float
    """No estimate at all guarantees less."""
    least_favorable: LeastFavorable
    parameters: ParameterTable
    boundary_share: float
    """The share of the risk that comes from atoms on the boundary of the set."""
    boundary: tuple[str, ...]
    """Which ends of which ranges those atoms are on."""
    risk_between_nodes: float | None = None
    """On a grid with pointwise tests: the risk over the whole set that the grid stands for."""
    integration_error: float | None = None
    """For a model that integrates numerically: its largest error in log L, at the atoms."""
    search: SearchRecord | None = None
    regions: tuple[KeptRegion, ...] = ()
    """On a continuous set with pointwise tests: the separate regions they keep, best first."""
    is_center: bool = True
    """False if the tests reject the minimax centre, so that ``value`` is a point that they keep."""

    def columns(self) -> Mapping[str, Array]:
        return self.parameters.columns() if self._estimates_parameters else super().columns()

    def tables(self) -> list[toolkit.Table]:
        own = self.parameters.sections()
        own = own if self._estimates_parameters else [*super().tables(), *own]
        return [*own, regions_table(self.parameters.names, self.regions)]

    def limits(self) -> lf.plots.Limits | None:
        """For parameters only: any other target has one bound, on the sum over its entries."""
        table = self.parameters
        if not self.names or not set(self.names) <= set(table.names):
            return None
        errors = table.worst_error[[table.names.index(name) for name in self.names]]
        return lf.plots.Limits.around(self.value, errors, _WORST_ERROR)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        return estimator.explain(y, self) if hasattr(estimator, "explain") else [self.plot]

    def facts(self) -> Mapping[str, object]:
        lower = toolkit.format_bound(self.risk_lower, upper=False)
        facts = {
            "risk": f"between {lower} and {toolkit.format_bound(self.risk, upper=True)}",
            "least favorable prior": f"on {len(self.least_favorable.nodes)} of the nodes",
            "risk on the boundary": f"{self.boundary_share:.0%}",
        }
        if not self.is_center:
            facts["risk"] = f"at most {toolkit.format_bound(self.risk, upper=True)}"
            facts["estimate"] = (
                f"a point of the best region: the tests reject the centre, whose risk is {lower}"
            )
        if self.boundary_share >= 0.005:
            where = ", ".join(self.boundary)
            facts["risk on the boundary"] += f" ({where}): the set, not only the data, decides this"
        if self.integration_error is not None:
            facts["integration error"] = f"about {self.integration_error:.1g} in log L"
        if self.search is not None:
            facts["search"] = str(self.search)
        return facts

    @property
    def _estimates_parameters(self) -> bool:
        return self.names == self.parameters.names


@attrs.frozen(eq=False, kw_only=True)
class ConformityPath(lf.Readable, lf.Record):
    """One result for each level of a setting: a sequence of `ConformityEstimate`."""

    stored_as = "leastfav_conformity.ConformityPath"

    setting: str
    levels: Array
    results: tuple[ConformityEstimate, ...]

    @property
    def value(self) -> Array:
        return np.array([result.value for result in self])

    @property
    def risk(self) -> Array:
        return np.array([result.risk for result in self])

    @property
    def log_evidence(self) -> Array:
        return np.array([result.least_favorable.log_evidence for result in self])

    def columns(self) -> dict[str, Array]:
        """The level, the risk and each parameter's estimate."""
        estimates = np.array([result.parameters.estimate for result in self])
        named = dict(zip(self[0].parameters.names, estimates.T, strict=True))
        return {self.setting: self.levels, "risk": self.risk, "log evidence": self.log_evidence} | {
            f"estimate of {name}": column for name, column in named.items()
        }

    def sections(self) -> list[toolkit.Table]:
        columns = self.columns()
        return [toolkit.Table(zip(*columns.values(), strict=True), list(columns))]

    def headline(self) -> str:
        ends = f"from {self.levels.min():g} to {self.levels.max():g}"
        return f"{len(self)} results, {self.setting} {ends}"

    def plot(
        self, ax: lf.plots.Axes | None = None, *, parameter: str | None = None
    ) -> lf.plots.Axes:
        """One parameter's estimate and worst-case error against the level; by default the first."""
        names = self[0].parameters.names
        if (name := names[0] if parameter is None else parameter) not in names:
            raise toolkit.unknown_name("parameter", name, names)
        tables = [result.parameters for result in self]
        estimates, errors, likeliest = np.array(
            [(t.estimate, t.worst_error, t.maximum_likelihood) for t in tables]
        ).T[names.index(name)]
        ax = lf.plots.axes(ax)
        limits = lf.plots.Limits.around(estimates, errors, _WORST_ERROR)
        lf.plots.curve(ax, self.levels, estimates, limits)
        ax.axhline(likeliest[0], color=lf.plots.INK, ls="--", lw=1, label="maximum likelihood")
        return lf.plots.finish(ax, self.setting, name)

    def plot_risk(self, ax: lf.plots.Axes | None = None) -> lf.plots.Axes:
        """The bound on the target's mean square error against the level."""
        ax = lf.plots.axes(ax)
        lf.plots.curve(ax, self.levels, self.risk, label="certified bound")
        ax.update_datalim([(self.levels[0], 0)])
        return lf.plots.finish(ax, self.setting, "worst-case mean square error")

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        names = self[0].parameters.names[:8]
        return [*(partial(self.plot, parameter=name) for name in names), self.plot_risk]

    def to_pandas(self) -> Any:
        return (
            toolkit.import_extra("pandas", "pandas")
            .DataFrame(self.columns())
            .set_index(self.setting)
        )

    def __iter__(self) -> Iterator[ConformityEstimate]:
        return iter(self.results)

    def __getitem__(self, place: int) -> ConformityEstimate:
        return self.results[place]

    def __len__(self) -> int:
        return len(self.results)
