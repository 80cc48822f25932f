"""Linear programmes that ask whether any prior conforms, and how small its evidence can be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.solver import column_generation
from leastfav_conformity.solver.active_set import Program
from leastfav_conformity.solver.cuts import ConvexCuts, Cuts, Indices, NoPriorError, Prior
from leastfav_conformity.solver.scaling import Scaling

_ROUNDING = 1e-13
_NEARLY, _MAX_TANGENTS, _MAX_STEPS = 0.003, 60, 1000
_CLOSE_ENOUGH = 3.0  # Z₀ need only be within about e³ of the smallest evidence


class Margin(NamedTuple):
    """A point with much slack in every row, and the multipliers that limit that slack."""

    x: Array
    slack: float
    multipliers: Array
    reduced_costs: Array
    """multipliers·rows at each column, relative to the size of its terms."""

    @property
    def is_empty(self) -> bool:
        return bool(self.reduced_costs.min() > _ROUNDING)

    @property
    def is_flat(self) -> bool:
        """Nothing conforms strictly."""
        return bool(self.multipliers.any() and self.reduced_costs.min() >= -_ROUNDING)


def widest(
    cuts: Cuts, scaling: Scaling, x: Array, max_steps: int, *, share: float, keep_equalities: bool
) -> Margin:
    """Maximise the smallest slack, until the true constraints leave ``share`` of what cuts allow.

    With ``keep_equalities``, known equalities need no slack, and ``x`` must meet them.
    """
    if (start := column_generation.entry(cuts, scaling, x)) is None:
        return Margin(x, -np.inf, np.zeros(len(scaling.rows(cuts))), np.ones(len(x)))
    x = start
    for _ in range(max_steps):
        soft = ~scaling.flags(cuts.is_equality & keep_equalities)
        margin = _widest_within(cuts, scaling, soft, x, max_steps)
        x = margin.x
        if margin.is_empty or (
            margin.is_flat and margin.multipliers[scaling.flags(cuts.is_tangent)].any()
        ):
            return margin
        wanted = share * max(margin.slack, 0) / max(float(scaling.to_prior @ x), 1e-300)
        if not cuts.separate(scaling.prior(x), wanted + 1e-15):
            return margin
    raise lf.ConvergenceError(
        f"No conforming prior was found or ruled out in max_iterations={max_steps} rounds. "
        "Raise max_iterations, or loosen the level."
    )


def interior(cuts: Cuts, columns: Indices, max_steps: int) -> tuple[Indices, Prior]:
    """The nodes that can carry mass, and a prior on them with slack wherever any prior has some.

    Rows that are tight at every conforming prior are marked as equalities on the way.
    """
    prior = Prior.of(columns[:1], np.zeros(1))
    while True:
        scaling = Scaling.of_priors(columns)
        margin = widest(cuts, scaling, scaling.x(prior), max_steps, share=0.5, keep_equalities=True)
        if not margin.is_flat:
            return columns, scaling.prior(margin.x)
        tight: Mask = margin.multipliers > 0
        if margin.is_empty or cuts.is_tangent[tight].any():
            raise NoPriorError
        cuts.is_equality |= tight
        possible = margin.reduced_costs <= 1e3 * _ROUNDING
        columns, prior = columns[possible], scaling.prior(margin.x * possible)


def evidence_floor(
    cuts: Cuts, columns: Indices, log_likelihood: Array, prior: Prior, known: float, max_steps: int
) -> tuple[float, Prior]:
    """log Z₀, certified and at least ``known``, and a conforming prior whose evidence is small.

    Bisect for the lowest likelihood τ such that the nodes up to it admit a conforming prior. Every
    conforming prior then puts some mass at τ or above, and a linear programme says how much.
    """
    heights = log_likelihood[columns]
    known = max(known, heights.min())
    ceiling = log_likelihood[prior.atoms].max()
    too_low, trial = -np.inf, known + _CLOSE_ENOUGH
    start = Prior.of(columns[[heights.argmin()]], np.zeros(1))
    while trial < ceiling or ceiling == -np.inf:
        scaling = Scaling.of_priors(columns[heights <= trial])
        margin = widest(cuts, scaling, scaling.x(start), max_steps, share=0, keep_equalities=False)
        if margin.is_empty:
            too_low, start = trial, scaling.prior(margin.x)
        else:
            prior = scaling.prior(margin.x)
            ceiling = log_likelihood[prior.atoms].max()
        between = heights[(heights > too_low) & (heights < ceiling)]
        if ceiling <= max(known, too_low) + _CLOSE_ENOUGH or not len(between):
            break
        trial = np.partition(between, len(between) // 2)[len(between) // 2]
    if ceiling <= known + _CLOSE_ENOUGH:
        return known, prior

    scaling, cost = Scaling.of_priors(columns), np.exp((heights - ceiling).clip(max=0))
    for _ in range(20):
        rows = scaling.rows(cuts)
        program = Program(-cost, scaling.to_posterior, rows, np.zeros(len(rows)))
        x, rows, multipliers, _ = column_generation.solve(
            cuts, scaling, program, scaling.x(prior), max_steps, tol=0.1
        )
        if cost @ x > 0.01 or not cuts.separate(scaling.prior(x)):
            break
    allowance = _ROUNDING * (10 * cost + multipliers @ np.abs(rows))
    least = (cost + multipliers @ rows - allowance).min()
    return max(known, ceiling + np.log(least) - 1e-6) if least > 1e-300 else known, prior


def least_excess(constraint: lf.Rows, count: int, max_steps: int = 10_000) -> float:
    """The smallest excess over ``constraint``, which must be positive, that some prior attains."""
    scaling, cuts = Scaling.of_priors(np.arange(count)), Cuts([constraint], count, rescale=False)
    x = np.eye(1, count)[0]
    for _ in range(max_steps):
        margin = _widest_within(cuts, scaling, ~cuts.is_equality, x, max_steps)
        x = margin.x
        if not cuts.separate(scaling.prior(x), margin.slack - 1e-10):
            break
    return constraint.excess(x / x.sum())


def nearly_least_excess(
    convex: lf.Convex, others: Sequence[lf.Constraint], columns: Indices, prior: Array
) -> float:
    """An excess over ``convex`` that a prior within ``others`` attains, and none beats by much.

    From such a ``prior``, each round minimises the largest tangent, and searches the line to there.
    """
    scaling, count = Scaling.of_priors(columns), len(prior)
    cuts, source = Cuts(list(map(_as_rows, others)), count), ConvexCuts(convex, count, rescale=True)
    # A share of every node keeps the start clear of poles.
    uniform = np.bincount(columns, minlength=count) / len(columns)
    starts = (prior + share * (uniform - prior) for share in 0.1 ** np.arange(12))
    source.start_at(next((f for f in starts if all(c.excess(f) <= 0 for c in others)), prior))
    x, tangents = prior[columns], np.empty((0, len(columns)))
    for _ in range(_MAX_TANGENTS):
        if cuts.separate(scaling.prior(x)):
            x = prior[columns]
        elif (row := source.line_search(scaling.prior(x).dense(count), np.inf)) is not None:
            tangents = np.vstack([tangents, row[columns]])
        if source.least <= 0:
            raise NoPriorError  # what rules the priors out is that they make the sample impossible
        margin = _widest_within(cuts, scaling, tangents / source.least - 1, x, _MAX_STEPS)
        if margin.slack <= _NEARLY:
            break
        x = margin.x
    return source.least * source.divisor * (1 + _NEARLY)


def _as_rows(constraint: lf.Constraint) -> lf.Constraint:
    if not isinstance(constraint, lf.Evidence) or constraint.log_level == -np.inf:
        return constraint
    ratios = np.exp((constraint.log_likelihood - constraint.log_level).clip(max=30))
    return lf.Rows(ratios, at_least=np.array(1.0))


def _widest_within(
    cuts: Cuts, scaling: Scaling, soft: np.ndarray, x: Array, max_steps: int
) -> Margin:
    """``soft`` marks the cuts that are to have slack, or is a table of further rows that are."""
    # The slack is the difference of two more columns, and one more row caps it at 1.
    count, rows, mass = len(x), scaling.rows(cuts), scaling.to_posterior
    if soft.ndim == 2:
        soft, rows = np.arange(len(rows) + len(soft)) >= len(rows), np.vstack([rows, soft])
    table = np.zeros((len(rows) + 1, count + 2))
    table[:-1, :count] = rows
    table[:, count:] = np.append(soft, True)[:, None] * np.array([1.0, -1.0])
    linear, bounds = np.zeros(count + 2), np.zeros(len(table))
    linear[count:], bounds[-1] = (1, -1), 1
    shortfall = (rows[soft] @ x).max(initial=0)
    program = Program(linear, np.append(mass, [0, 0]), table, bounds)
    found = column_generation.solve(
        cuts, scaling, program, np.append(x, [0, shortfall]), max_steps, tol=0.1
    )
    x, proof = found.x[:count], found.rows[len(table) :, :count].sum(axis=0)
    multipliers = found.multipliers[: len(rows)]
    multipliers[multipliers < 1e-12 * multipliers.max(initial=0)] = 0
    sizes = multipliers @ np.abs(rows) + np.abs(proof)
    reduced_costs = (multipliers @ rows + proof) / np.maximum(sizes, 1e-300)
    return Margin(x, float((-rows[soft] @ x).min(initial=1)), multipliers, reduced_costs)
