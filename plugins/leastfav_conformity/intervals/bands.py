"""The limits of any target, as `Fit` and `ConformityMinimax.band` both state them."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.intervals import projection
from leastfav_conformity.intervals.analysis import Analysis, Intervals
from leastfav_conformity.intervals.laws.inversion import ProfileTest
from leastfav_conformity.intervals.monotone import by_parameters
from leastfav_conformity.intervals.profiling.entries import Entries, may_bend
from leastfav_conformity.intervals.profiling.ranges import is_flat, names_of
from leastfav_conformity.intervals.results import METHODS, Band
from leastfav_conformity.intervals.sample import find_maximum


@attrs.frozen(eq=False)
class Procedure:
    """How samples become intervals. The ``indices`` that have a confidence share ``level``."""

    model: lf.ParametricModel
    uncertainty: Any
    indices: Sequence[lf.ConformityIndex]
    level: float
    search: dict[str, Any]
    """The arguments ``effort`` and ``starts``."""
    shared: bool = True
    """False leaves each index its own confidence."""

    @property
    def where(self) -> Any:
        """A grid stands for its set, about which its nodes alone could claim nothing."""
        given = self.uncertainty
        given = given.uncertainty if isinstance(given, lf.Grid) else given
        is_whole = isinstance(given, lf.Box) and len(given.parameters) == len(self.model.parameters)
        if is_whole and (given.lower == given.upper).all():
            return lf.FiniteSet(given.lower[None], given.parameters)
        return given

    def profile_test(self, y: Any, *, bends: bool = False) -> ProfileTest:
        likelihood, others = self._split(self._tests(self.level))
        calibration = getattr(likelihood, "calibration", None) or "auto"
        must_search = bool(others) or likelihood is None or calibration == "markov"
        maximum = find_maximum(
            self.model, y, self.where, self.search, must_search=must_search, bends=bends
        )
        return ProfileTest(maximum, getattr(likelihood, "confidence", self.level), calibration)

    def intervals(self, y: Any, target: lf.Target) -> Intervals:
        likelihood, others = self._split(tests := self._tests(self.level))
        with np.errstate(all="ignore"):
            if isinstance(self.where, lf.FiniteSet):
                evaluation = lf.Evaluation.on(self.model, y, self.where, by="An interval")
                joint = (tests, 0.0) if likelihood else self._joint_tests(target)
                return projection.on_nodes(evaluation, target, *joint)
            order = [*map(self.model.parameters.index, names_of(self.model, self.where))]
            test = self.profile_test(y, bends=may_bend(target, self.model.parameters))
            analysis = Analysis(test, target, order)
            if likelihood is None or is_flat(analysis.maximum.evaluation):
                return projection.with_indices(analysis, *self._joint_tests(target))
            if others:
                return projection.with_indices(analysis, others, None)
            return by_parameters(analysis) or analysis.intervals()

    def fields(self, found: Intervals, target: lf.Target) -> dict[str, Any]:
        """Those of a `Band`."""
        shape = Entries(target, found.best).at_best.mean.shape[1:]
        labels = {
            "names" if len(shape) == 1 else "index": target.labels(found.best, found.best.labels)
        }
        arrays = dict(zip(("lower", "upper"), found.ends, strict=True))
        arrays |= dict(zip(("lower_on_edge", "upper_on_edge"), found.on_edge, strict=True))
        return {
            **{name: array.reshape(shape) for name, array in arrays.items()},
            **labels,
            "value": found.value.reshape(shape),
            "level": self.level,
            "methods": found.methods,
            "search": found.search,
            "guarantee": self._guarantee(found),
        }

    def band(self, y: Any, target: lf.Target) -> Band:
        return Band(**self.fields(self.intervals(y, target), target))

    def _tests(self, level: float) -> list[lf.ConformityIndex]:
        if not self.shared:
            return list(self.indices)
        count = sum(index.at_confidence(level) is not None for index in self.indices)
        own = level if count < 2 else 1 - (1 - level) / count
        return [index.at_confidence(own) or index for index in self.indices]

    def _joint_tests(self, target: lf.Target) -> tuple[list[lf.ConformityIndex], float]:
        """The tests, and the squared normal score of a hidden entry, which takes half the error."""
        from scipy.special import chdtri

        if isinstance(target, toolkit.Quantity):
            return self._tests(self.level), 0.0
        tests = attrs.evolve(self, shared=True)._tests((1 + self.level) / 2)
        return tests, float(chdtri(1, (1 - self.level) / 2))

    @staticmethod
    def _split(tests: Sequence[lf.ConformityIndex]) -> tuple[Any, list[Any]]:
        ratios = (test for test in tests if test.is_likelihood_ratio)
        own = next((test for test in ratios if getattr(test, "confidence", None)), None)
        return own, [test for test in tests if test is not own]

    def _guarantee(self, found: Intervals) -> lf.Guarantee:
        methods = [name for name in dict.fromkeys(found.methods) if name != "fixed"] or ["exact"]
        exact = {*methods} <= {"exact", "markov", "projection"} and all(
            t.exact for t in found.tests
        )
        scope = f"by {' and '.join(METHODS[name] for name in methods)}"
        if tests := " and ".join(str(test.description) for test in found.tests):
            lead = "as it spans" if methods == ["projection"] else f"{scope}, among"
            scope = f"{lead} the values that pass {tests}"
        basis: Any = "certified" if exact else "asymptotic"
        place = "a node" if found.search is None else "in the box"
        return lf.Guarantee(
            kind="coverage",
            bound=self.level,
            scope=scope,
            assumptions=(
                "the model holds",
                *[f"the true value is {place}"] * (self.where is not None),
            ),
            basis=basis if found.search is None or found.search.proved else "search",
            confidence=self.level,
        )


def band(
    model: lf.ParametricModel,
    y: Any,
    uncertainty: Any,
    indices: Sequence[lf.ConformityIndex],
    target: lf.Target,
    level: float,
    search: dict[str, Any],
) -> Band:
    """By the indices that have a confidence level, or else by the likelihood."""
    tests = [index for index in indices if index.at_confidence(level) is not None] or [Likelihood()]
    return Procedure(model, uncertainty, tests, level, search).band(y, target)
