"""The best fit, with an interval for each quantity whose stated level is its real one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, checks, toolkit
from leastfav_conformity.indices.levels import DEFAULT_CONFIDENCE
from leastfav_conformity.indices.likelihood import as_indices
from leastfav_conformity.intervals.analysis import Analysis
from leastfav_conformity.intervals.bands import Procedure
from leastfav_conformity.intervals.goodness import check_fit
from leastfav_conformity.intervals.profiling.maximum import FAR
from leastfav_conformity.intervals.profiling.profiles import Quantities
from leastfav_conformity.intervals.profiling.ranges import is_flat, names_of, needs_ranges
from leastfav_conformity.intervals.results import Band, FitEstimate

_WORTH_PROCESSES = 16  # fewer fits are done before other processes have started
_NEEDS_NO_RANGE = toolkit.SuggestsRanges | toolkit.IsConcave | toolkit.HasLeastSquares


@attrs.frozen(eq=False)
class Fit(lf.Estimator):
    """The best fit, and for each entry the values that its profile likelihood-ratio test keeps.

    The test's cutoff comes from an exact law where there is one, from a formula where checks show
    that it holds, and otherwise from simulation, or with no simulator from Markov's inequality.

    Args:
        model: A `ParametricModel`.
        uncertainty: A `Box`, or any other set of the model's parameters. It may leave out an
            unknown scale of the noise. A linear or generalised linear model needs none.
        confidence: The chance that each interval holds its entry. By default 0.95, or what the
            indices of ``conformity`` promise together.
        target: By default the parameters. Or a name, several, a function of parameters, "state",
            or a `Target` such as `Prediction`.
        conformity: The tests that a value must pass, in place of ``[Likelihood()]``.
        effort: Multiplies the budgets of the proof and the search.
        starts: Guesses for the search to try as well, such as ``[{"a": 1, "b": 2}]``.

    >>> fit = Fit(lf.create("nonlinear_regression", "line", [1, 2, 3, 4, 5]))
    >>> result = fit.estimate([1.1, 1.9, 3.2, 3.9, 5.1])
    >>> [round(end, 3) for end in result.interval("slope")[0]], result.methods[1]
    ([0.844, 1.156], 'exact')
    """

    model: lf.ParametricModel
    uncertainty: Any = None
    confidence: float = attrs.field(
        default=None, **checks.checked(checks.as_number, above=0, below=1, optional=True)
    )
    target: Any = attrs.field(default=None, kw_only=True)
    conformity: tuple[lf.ConformityIndex, ...] = attrs.field(
        default=None, converter=as_indices, kw_only=True
    )
    effort: float = attrs.field(
        default=1, kw_only=True, **checks.checked(checks.as_number, above=0)
    )
    starts: Any = attrs.field(default=None, kw_only=True)
    _procedure: Procedure = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        lf.require(self.model, lf.ParametricModel, by="Fit")
        given = () if self.uncertainty is None else toolkit.bounds_of(self.uncertainty).parameters
        model = self.model.bound(given)
        is_finite = isinstance(self.uncertainty, lf.FiniteSet) and not isinstance(
            self.uncertainty, lf.Grid
        )
        toolkit.column_order(
            model, given if is_finite else names_of(model, self.uncertainty), by="Fit"
        )
        if not model.parameters:
            raise lf.InputError(
                "The model has no parameters to fit. Name one, or list it in the box."
            )
        missing = [name for name in model.parameters if name not in given]
        if missing and not isinstance(model, _NEEDS_NO_RANGE):
            raise needs_ranges(missing)
        for index in self.conformity:
            index.check(model)
        if self.starts is not None and not given:
            raise lf.InputError("starts are guesses within a box. Give one, or leave starts out.")
        starts = None if self.starts is None else self._as_starts(set(missing))
        levels = [getattr(index, "confidence", None) for index in self.conformity]
        own = round(1 - sum(1 - level for level in levels if level), 12)
        confidence = self.confidence or (own if 0 < own < 1 else DEFAULT_CONFIDENCE)
        search = {"effort": self.effort, "starts": starts}
        procedure = Procedure(
            model, self.uncertainty, self.conformity, confidence, search, confidence != own
        )
        for name, value in ("model", model), ("confidence", confidence), ("_procedure", procedure):
            object.__setattr__(self, name, value)
        object.__setattr__(self, "target", self._as_target(self.target))

    def estimate(self, y: Any) -> FitEstimate:
        """The fit to the sample ``y``. NaN marks a missing value."""
        found = self._procedure.intervals(y, self.target)
        fields, best = self._procedure.fields(found, self.target), found.best
        node = dict(zip(self.model.parameters, best.nodes[0].tolist(), strict=True))
        box = self.uncertainty and toolkit.bounds_of(self.uncertainty)
        fixed = int((box.lower == box.upper).sum()) if box else 0
        return FitEstimate(
            **fields,
            standard_error=found.errors.reshape(fields["value"].shape),
            pieces=_with_gaps(found.pieces, found.ends),
            best_fit={name: node[name] for name in names_of(self.model, self.uncertainty)},
            log_likelihood=float(best.log_likelihood[0]),
            check=check_fit(best, len(node) - fixed),
            regions=found.regions,
        ).made_by(self, y)

    def band(self, y: Any, target: Any = None, *, level: float | None = None) -> Band:
        """The intervals of another target, such as a `Prediction`, by default at ``confidence``."""
        procedure = self._procedure
        if level is not None:
            level = checks.as_number(level, "level", above=0, below=1)
            procedure = attrs.evolve(procedure, level=level, shared=True)
        chosen = self.target if target is None else self._as_target(target)
        return procedure.band(y, chosen).made_by(self, y)

    def p_value(self, y: Any, /, **values: float) -> float:
        """Of the test that the intervals invert, as in ``p_value(y, slope=0)``.

        Several parameters are tested jointly. A target with one entry is called ``target``.
        """
        is_ratio = len(self.conformity) == 1 and self.conformity[0].is_likelihood_ratio
        if isinstance(self._procedure.where, lf.FiniteSet) or not is_ratio:
            raise lf.InputError(
                "p_value is that of the likelihood's test on a continuous set. Give a Box, and "
                "leave other indices out of conformity."
            )
        names = self.model.parameters
        of_target = [*values] == ["target"] and "target" not in names
        if not values:
            raise lf.InputError(f"p_value needs a value to test, as in p_value(y, {names[0]}=0).")
        for name in () if of_target else values.keys() - names:
            raise toolkit.unknown_name("parameter", name, [*names, "target"])
        tested = np.array([checks.as_number(value, name) for name, value in values.items()])
        with np.errstate(all="ignore"):
            analysis = Analysis(self._procedure.profile_test(y), self.target, [])
            if is_flat(analysis.maximum.evaluation):
                raise lf.InputError("p_value needs a set with a volume. Eliminate one parameter.")
            columns = analysis.columns if of_target else [*map(names.index, values)]
            if of_target and (analysis.profiles.entries.size > 1 or analysis.profiles.is_hidden):
                raise lf.InputError(
                    "target= tests one function of the parameters. Give Fit such a target."
                )
            if not columns:
                if analysis.profiles.may_bend:
                    analysis.profiles.scatter(FAR)
                quantities, which = analysis.profiles.quantities, np.zeros(1, dtype=int)
                return analysis.test.p_value(quantities, which, tested, analysis.methods[0])
            return _of_parameters(analysis, columns, tested)

    def estimate_many(
        self,
        samples: Any,
        *,
        workers: Any = -1,
        progress: bool = True,
    ) -> toolkit.EstimateTable:
        """One table, with a row for each sample. A sample that fails keeps its error there.

        ``samples`` is a mapping, a sequence, or a data frame with one in each column.
        ``workers`` is a number of processes, -1 for one on each core, a Dask client or "dask".
        """
        if (columns := checks.labels_of(samples).columns) and hasattr(samples, "columns"):
            samples = {name: samples[name] for name in columns}
        if not np.iterable(samples) or isinstance(samples, str):
            raise lf.InputError(
                f"samples must be a mapping or a sequence of samples, not {samples!r}."
            )
        pairs = samples.items() if hasattr(samples, "items") else enumerate(samples)
        jobs = {group: (self, sample) for group, sample in pairs}
        if isinstance(workers, int) and workers == -1 and len(jobs) < _WORTH_PROCESSES:
            workers = 1
        return toolkit.estimate_many(jobs, workers=workers, progress=progress)

    def panels(self, y: Any, result: FitEstimate | None = None) -> list[lf.plots.Panel]:
        """The plots that `plot` draws."""
        from leastfav_conformity.plots.fits import panels

        return panels(self._procedure, self.target, y, result or self.estimate(y))

    def plot(self, y: Any, ax: Any = None) -> list[lf.plots.Axes]:
        """The fit in its band, the residuals and the profiles, on ``ax`` or a new figure."""
        return lf.plots.figure(self.panels(y), ax)

    def _as_starts(self, unranged: set[str]) -> Array:
        """A guess may be an earlier result, which names the parameters that have no range too."""

        def trimmed(guess: Any) -> Any:
            if not isinstance(guess, Mapping | lf.Estimate):
                return guess
            return {name: value for name, value in dict(guess).items() if name not in unranged}

        is_list = isinstance(self.starts, list | tuple)
        guesses = [*map(trimmed, self.starts)] if is_list else trimmed(self.starts)
        return toolkit.as_starts(guesses, self.uncertainty)

    def _as_target(self, given: Any) -> lf.Target:
        target = toolkit.as_target(given, names_of(self.model, self.uncertainty))
        target.check(self.model)
        return target


def _of_parameters(analysis: Analysis, columns: list[int], values: Array) -> float:
    test, space = analysis.test, analysis.maximum.coordinates
    if ((values < space.low[columns]) | (values > space.high[columns])).any():
        return 0.0  # the set rules it out
    node = analysis.maximum.node.copy()
    node[columns] = values
    axes = np.array([axis for axis in map(space.axis, columns) if axis is not None], dtype=int)
    if not len(axes):
        return 1.0
    methods = {test.methods[axis] for axis in axes}
    method = next(iter(methods - {"formula"}), "formula")
    return test.p_value(Quantities(analysis.maximum), axes, space.points(node)[axes], method)


def _with_gaps(pieces: Array | None, ends: Array) -> dict[int, Array]:
    """For each entry whose regions do not join up, the pieces that they form within its ends."""
    found = {}
    for entry in range(ends.shape[1] if pieces is not None and len(pieces) > 1 else 0):
        own = pieces[:, :, entry]  # type: ignore[index]
        own = own[(own[:, 1] >= ends[0, entry]) & (own[:, 0] <= ends[1, entry])]
        own = own[np.argsort(own[:, 0])]
        reached = np.maximum.accumulate(own[:, 1])
        if len(gaps := np.flatnonzero(own[1:, 0] > reached[:-1])):
            inner = np.column_stack([reached[gaps], own[gaps + 1, 0]])
            found[entry] = np.concatenate(
                [ends[:1, entry], inner.ravel(), ends[1:, entry]]
            ).reshape(-1, 2)
    return found
