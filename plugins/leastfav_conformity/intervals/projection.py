"""Limits over every value that joint tests keep: on listed nodes, or with other indices."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.box.limits import limits
from leastfav_conformity.contradiction import contradiction
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.intervals.analysis import Analysis, Intervals
from leastfav_conformity.intervals.profiling.entries import Entries
from leastfav_conformity.problem import ADVICE, constraints_of
from leastfav_conformity.refutation import require_plausible


def on_nodes(
    evaluation: lf.Evaluation, target: lf.Target, tests: Sequence[lf.ConformityIndex], score: float
) -> Intervals:
    """``score`` is a hidden entry's squared normal score, if no likelihood is tested."""
    from scipy.special import chdtri

    require_plausible(evaluation)
    constraints, heights = _pointwise(tests, evaluation), evaluation.log_likelihood
    masks = [test.mask for test in constraints]
    if not (kept := np.all([heights > -np.inf, *masks], axis=0)).any():
        raise contradiction(constraints, heights, 1, ADVICE)
    best = evaluation.at(evaluation.nodes[[np.where(kept, heights, -np.inf).argmax()]])
    entries, ratios, cutoff = Entries(target, best), np.zeros(len(heights)), score
    for place, test in enumerate(constraints):
        if tests[place].is_likelihood_ratio and test.confidence and entries.at_best.variance.any():
            # The hidden entry is one more unknown in the joint test.
            dim, error = evaluation.dimension, 1 - test.confidence
            cutoff = 2 * (evaluation.best - test.log_level)
            cutoff += chdtri(dim + 1, error) - chdtri(max(dim, 1), error)
            ratios = 2 * (evaluation.best - heights)
            kept = np.all([heights > -np.inf, *masks[:place], *masks[place + 1 :]], axis=0)
    cutoffs = np.full((2, entries.size), cutoff)
    ends = entries.envelope(evaluation.nodes[kept], ratios[kept], cutoffs)[0]
    value, on_edge = entries.at_best.mean.ravel(), np.zeros(ends.shape, dtype=bool)
    return Intervals(best, value, ends, on_edge, np.nan * value, ("projection",), tests=constraints)


def with_indices(
    analysis: Analysis, others: Sequence[lf.ConformityIndex], score: float | None
) -> Intervals:
    """With no ``score`` for hidden entries, the profile test at its widest cutoff joins them."""
    survey: Any = analysis.maximum.evaluation
    constraints = _pointwise(others, survey)
    methods: tuple[str, ...] = ("projection",)
    tests, cutoff, top = list(others), score or 0.0, None
    if score is None:
        cutoff, methods, top = float(analysis.cutoffs[1].max()), analysis.methods, analysis.level(0)
        tests.append(Likelihood(log_level=analysis.level(cutoff), pointwise=True))
    entries, target = analysis.profiles.entries, analysis.target
    hidden = analysis.profiles.is_hidden
    found = limits(survey, tests, _Ends(entries, cutoff, top) if hidden else target)
    sides = slice(entries.size), slice(-entries.size, None)
    ends = np.array([found.lower[sides[0]], found.upper[sides[1]]])
    on_edge = np.array([found.lower_on_edge[sides[0]], found.upper_on_edge[sides[1]]])
    if score is None:  # each limit has a cutoff of its own, which may be the narrower
        own, own_on_edge = analysis.target_limits()
        inner = (own - ends) * [[1], [-1]] > 0
        ends, on_edge = np.where(inner, own, ends), np.where(inner, own_on_edge, on_edge)
    best = survey.at(found.regions[0].best[None, survey.cube.order])
    value, errors = Entries(target, best).at_best.mean.ravel(), analysis.profiles.standard_errors()
    pieces = None if hidden else found.pieces
    return Intervals(
        best,
        value,
        ends,
        on_edge,
        errors,
        methods,
        pieces,
        found.regions,
        found.record,
        constraints,
    )


@attrs.frozen(eq=False)
class _Ends(lf.Target):
    """At each node, every hidden entry's lower end and then every upper one."""

    entries: Entries
    cutoff: float
    best: float | None
    """The log-likelihood from which ratios count, or None if they do not."""

    def check(self, model: lf.ParametricModel) -> None:
        self.entries.target.check(model)

    def moments(self, evaluation: lf.Evaluation) -> lf.Moments:
        quantiles = self.entries.quantiles(evaluation.nodes)
        ratios = 0 if self.best is None else 2 * (self.best - evaluation.log_likelihood[:, None])
        scores: Array = np.sqrt(np.maximum(self.cutoff - ratios, np.zeros((1, 1))))
        ends = np.hstack([quantiles(-scores), quantiles(scores)])
        return lf.Moments(ends, np.zeros_like(ends))


def _pointwise(tests: Sequence[lf.ConformityIndex], evaluation: lf.Evaluation) -> list[Any]:
    constraints = constraints_of(tests, evaluation)
    for test in constraints:
        if not isinstance(test, lf.Support):
            raise lf.InputError(
                f"An interval needs tests of single parameter values, but {test.description} "
                "judges a prior as a whole. Give the index a confidence, or use ConformityMinimax."
            )
    return constraints
