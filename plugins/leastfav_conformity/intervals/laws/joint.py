"""The joint test of all the parameters: whether χ² holds, and its simulated cutoff if not.

A single cutoff must serve the whole region, so it is the largest of those at the region's ends.
"""

import itertools
from functools import cache, partial

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav_conformity.intervals.laws.regularity import LENIENT, is_long, regular_axes
from leastfav_conformity.intervals.laws.simulation import Simulation, settle
from leastfav_conformity.intervals.profiling.maximum import FAR, Maximum, of_nodes, of_survey
from leastfav_conformity.intervals.profiling.objectives import in_chunks
from leastfav_conformity.intervals.profiling.profiles import Quantities, both_sides, trace
from leastfav_conformity.intervals.profiling.ranges import is_flat
from leastfav_conformity.intervals.profiling.refits import Null
from leastfav_conformity.solver.cuts import Indices

_MAX_NODES = 500


def maximum_of(evaluation: lf.Evaluation) -> Maximum:
    return _keeper(evaluation).remember(
        "maximum",
        lambda: of_survey(evaluation) if _has_interior(evaluation) else of_nodes(evaluation),
    )


def is_regular(evaluation: lf.Evaluation) -> bool:
    return _keeper(evaluation).remember("regular", lambda: _is_regular(evaluation))


def simulated_cutoff(evaluation: lf.Evaluation, confidence: float, first: float) -> float:
    """For twice the log-likelihood ratio, beginning with the region at the cutoff ``first``."""
    whole, key = _between_nodes(evaluation), ("cutoff", confidence)
    return _keeper(whole).remember(key, lambda: _simulated(whole, confidence, first))


def _keeper(evaluation: lf.Evaluation) -> lf.Evaluation:
    return evaluation.original if isinstance(evaluation, toolkit.Survey) else evaluation


def _is_regular(evaluation: lf.Evaluation) -> bool:
    maximum = maximum_of(evaluation)
    if not maximum.coordinates.dim:
        return True
    if _has_interior(evaluation):
        return bool(regular_axes(maximum, LENIENT).all())
    if not is_long(maximum, LENIENT):
        return False
    if is_flat(evaluation) or _is_one_hill(maximum):
        return True
    return (whole := _between_nodes(evaluation)) is not evaluation and is_regular(whole)


def _simulated(evaluation: lf.Evaluation, confidence: float, first: float) -> float:
    maximum = maximum_of(evaluation)
    dim, simulation = maximum.coordinates.dim, Simulation(maximum, confidence)
    quantities, (which, signs) = Quantities(maximum), both_sides(np.arange(dim))
    on_nodes = not _has_interior(evaluation)

    def locate(rows: Indices, cutoffs: Array) -> tuple[Array, Array, toolkit.Mask]:
        if on_nodes:
            return *quantities.outermost(which[rows], signs[rows], cutoffs), rows < 0
        found = trace(quantities, which[rows], signs[rows], cutoffs, tol=1e-4)
        # Other parameters can still move along an edge, so a limit there is not final.
        return found.points, maximum.ratios_at(found.points), found.on_edge & (dim == 1)

    def ratios(_: int, point: Array, count: int) -> Array:
        if on_nodes:
            return _ratios_on_nodes(maximum, point, count)
        return simulation.ratios(Null.at(quantities, np.arange(dim), point), count)

    guesses = np.full(2 * dim, min(simulation.first_guess(first), 1e3))
    return float(
        settle(guesses, locate, ratios, confidence, simulation.count, largest_only=True).max(
            initial=0
        )
    )


def _between_nodes(evaluation: lf.Evaluation) -> lf.Evaluation:
    """For a grid, a search of the set that it stands for."""
    if not isinstance(grid := evaluation.remember("set", lambda: None), lf.Grid):
        return evaluation
    given = evaluation.model, evaluation.y, grid.uncertainty
    search = partial(toolkit.maximize_likelihood, *given, defer=True)
    return evaluation.remember("search", lambda: cache(search))()


def _has_interior(evaluation: lf.Evaluation) -> bool:
    """Whether the model may be asked about any point near the nodes."""
    return isinstance(evaluation, toolkit.Survey) and not is_flat(evaluation)


def _is_one_hill(maximum: Maximum) -> bool:
    """Whether the nodes near the top surround the best, and lie close to a polynomial surface."""
    near = np.flatnonzero(maximum.ratios < FAR)
    near = near[:: 1 + len(near) // 400]
    gaps, ratios = maximum.points[near] - maximum.point, maximum.ratios[near]
    if not ((gaps.min(axis=0) < 0) & (gaps.max(axis=0) > 0)).all():
        return False
    factors = np.column_stack([np.ones(len(near)), gaps / np.ptp(gaps, axis=0)])
    for degree in 4, 2:
        terms = [*itertools.combinations_with_replacement(range(factors.shape[1]), degree)]
        if 1.5 * len(terms) <= len(near):
            table = factors[:, terms].prod(axis=2)
            return bool(
                np.std(ratios - table @ np.linalg.lstsq(table, ratios)[0]) < 0.12 * np.std(ratios)
            )
    return False


def _ratios_on_nodes(maximum: Maximum, point: Array, count: int) -> Array:
    objective, rng = maximum.objective, np.random.default_rng([maximum.seed, count])
    nodes = np.vstack([point, maximum.points[:: 1 + len(maximum.points) // _MAX_NODES]])[None]

    def compute(rows: slice) -> tuple[Array]:
        size = len(range(count)[rows])
        table = attrs.evolve(objective, samples=objective.draw(point, size, rng)).values(
            nodes, np.arange(size)
        )
        return (np.nan_to_num(2 * (table.max(axis=1) - table[:, 0]), nan=np.inf, posinf=np.inf),)

    return in_chunks(compute, count, (maximum.evaluation.y.size + nodes.shape[1]) // 8)[0]
