"""The set of conforming priors: prepared once, then searched for the worst case of any loss."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav.toolkit import Mask
from leastfav_conformity.solver import column_generation, feasibility
from leastfav_conformity.solver.active_set import Backend, Program, maximize
from leastfav_conformity.solver.column_generation import Solution
from leastfav_conformity.solver.conformance import EPS, Conformance
from leastfav_conformity.solver.cuts import Cuts, Indices, NoPriorError, Prior
from leastfav_conformity.solver.exact import ExactProgram
from leastfav_conformity.solver.scaling import Scaling


@attrs.frozen(eq=False)
class Region:
    """The priors that meet every constraint and give the sample a positive density."""

    scaling: Scaling
    cuts: Cuts
    """What restricts the posterior. It is empty if nodes of zero likelihood can meet all rows."""
    center: Array
    """A point x with much slack in every row."""
    helpers: list[Prior]
    """Priors to mix in where rounding leaves another just outside."""
    conformance: Conformance
    max_steps: int
    exact: Callable[[], ExactProgram] | None = None
    """The same priors without rounding, built on first use."""

    def search(
        self, constants: Array, points: Array | None, tol: float, backend: Backend = maximize
    ) -> Solution:
        """Maximise Σ p_j constants_j − ‖Σ p_j points_j‖² over the conforming posteriors p."""
        scaling, x, inner = self.scaling, self.center, self.center
        linear = scaling.to_posterior * constants
        for _ in range(self.max_steps):
            rows = scaling.rows(self.cuts)
            slack = (-rows @ self.center).clip(min=0) * ~scaling.flags(self.cuts.is_equality)
            # Moving each row inward by its own share of the centre's slack costs at most that share
            # of the optimum. It breaks ties and absorbs rounding.
            bounds = -slack * tol / 1000 * (1 - np.arange(len(rows)) * 0.309017 % 0.5)
            excess = (rows @ x - bounds).clip(min=0)[slack > 0]
            if pull := (excess / (excess + (slack + bounds)[slack > 0])).max(initial=0):
                x = x + pull * (self.center - x) if pull > 1e-13 else x
            program = Program(linear, scaling.to_posterior, rows, bounds, points)
            found = column_generation.solve(
                self.cuts, scaling, program, x, self.max_steps, tol=tol / 16, backend=backend
            )
            x = found.x
            if self.cuts.is_tangent.any():
                inner, was_cut = self._approach(program, inner, x, tol)
                if not was_cut:
                    return found._replace(inner=inner)
            elif not self.cuts or not self.cuts.separate(scaling.prior(x)):
                break
        return found

    def _approach(self, program: Program, inner: Array, x: Array, tol: float) -> tuple[Array, bool]:
        """Halve the way from the conforming ``inner`` to ``x``, until it is cut or nearly as good.

        Tangents near the boundary cut far deeper than those at ``x``.
        """
        goal = program.value(x) * (1 - tol / 4)
        for _ in range(40):
            if program.value(inner) >= goal:
                break
            halfway = (inner + x) / 2
            if self.cuts.separate(self.scaling.prior(halfway)):
                return inner, True
            inner = halfway
        return inner, False

    def upper_bound(self, search: Solution, loss: Array) -> float:
        """A number that Σ p_j loss_j exceeds for no conforming posterior p, rounding included.

        For any V and λ ≥ 0, Σ p loss − V ≤ Σ_j x_j [a_j (loss_j − V) − λ·row_j], and Σ x ≤ 2.
        """
        x, rows, multipliers, _ = search
        mass, used = self.scaling.to_posterior, multipliers > 0
        trivial = float(loss.max(where=self.scaling.heights > -np.inf, initial=0))
        if not len(rows):
            return trivial
        rows, multipliers = rows[used], multipliers[used]
        charges = multipliers @ rows
        level = float(x @ (mass * loss - charges) / (x @ mass))
        sizes = mass * (loss + abs(level)) + multipliers @ np.abs(rows)
        # An entry that is an exponential inherits the rounding of its exponent.
        exponents = np.minimum(np.abs(self.scaling.heights), 750)
        high = self.scaling.heights > 0
        inherited = np.where(high, sizes - mass * (loss + abs(level)), mass * (loss + abs(level)))
        allowance = EPS * ((len(rows) + 8) * sizes + exponents * inherited)
        underflow = 1e-300 * (trivial + multipliers.sum())
        gain = float((mass * (loss - level) - charges + allowance).max()) + underflow
        return min(trivial, (level + 2 * max(gain, 0)) * (1 + 2 * EPS))

    def priors(self, search: Solution) -> list[Prior]:
        """Priors that certainly conform, as near to the point found as can be."""
        points = [search.x] if search.inner is None else [search.x, search.inner]
        priors = map(self.scaling.prior, points)
        return [c for prior in priors for c in self.conformance.candidates(prior, self.helpers)]


@attrs.frozen(eq=False)
class KnownPrior(Region):
    """A region with one member, the only helper."""

    def search(
        self, constants: Array, points: Array | None, tol: float, backend: Backend = maximize
    ) -> Solution:
        return Solution(self.center, self.scaling.evidence_row, np.empty(0))

    def upper_bound(self, search: Solution, loss: Array) -> float:
        rounding = EPS * (len(loss) + 8 + 4 * self.scaling.heights[search.x > 0].max())
        return float(search.x @ loss * (1 + rounding) + 1e-300 * loss.max())

    def priors(self, search: Solution) -> list[Prior]:
        return self.helpers


def supported(constraints: Sequence[lf.Constraint], count: int) -> Mask:
    """The nodes that no support restriction removes."""
    kept = np.ones(count, dtype=bool)
    for constraint in constraints:
        if isinstance(constraint, lf.Support):
            kept &= constraint.mask
        elif isinstance(constraint, lf.Exactly):
            kept &= constraint.prior > 0
    return kept


def find_region(
    constraints: Sequence[lf.Constraint], log_likelihood: Array, max_steps: int
) -> Region:
    """The region of ``constraints``. Raises `NoPriorError` if it is empty."""
    count = len(log_likelihood)
    columns = supported(constraints, count).nonzero()[0]
    level = max((c.log_level for c in constraints if isinstance(c, lf.Evidence)), default=-np.inf)
    cuts = Cuts(constraints, count)
    conformance = Conformance(cuts, log_likelihood, level)
    _require_likelihood(log_likelihood[columns], level)
    if known := [c.prior for c in constraints if isinstance(c, lf.Exactly)]:
        if any(constraint.excess(known[0]) > 1e-12 for constraint in constraints):
            raise NoPriorError
        prior = Prior.of(columns, np.log(known[0][columns]))
        scaling = _unrestricted(columns, log_likelihood)
        return KnownPrior(
            scaling, cuts, scaling.x(_within(prior, scaling)), [prior], conformance, 0
        )

    if log_likelihood[columns].max() == level:
        columns = columns[log_likelihood[columns] == level]
    floor, helpers = level, []
    if cuts:
        columns, inner = feasibility.interior(cuts, columns, max_steps)
        _require_likelihood(log_likelihood[columns], level)
        floor, low = feasibility.evidence_floor(
            cuts, columns, log_likelihood, inner, level, max_steps
        )
        helpers = [low, inner]
    heights = log_likelihood[columns]
    if floor == -np.inf or (not cuts and floor <= heights.min()):
        scaling, cuts = _unrestricted(columns, log_likelihood), Cuts((), count)
    else:
        scaling = Scaling.of(
            columns, heights - floor, require_evidence=floor == level > heights.min()
        )

    center = np.eye(1, len(scaling.columns), int(scaling.heights.argmax()))[0]
    if cuts:
        center = _center(
            cuts, scaling, center if len(scaling.evidence_row) else scaling.x(low), max_steps
        )
    conforming = conformance.candidates(scaling.prior(center), helpers)
    if not conforming:
        raise NoPriorError
    exact = cache(partial(ExactProgram, constraints, log_likelihood, columns, floor, max_steps))
    return Region(scaling, cuts, center, conforming[:1] + helpers, conformance, max_steps, exact)


def _center(cuts: Cuts, scaling: Scaling, x: Array, max_steps: int) -> Array:
    for keep_equalities in (False, True)[: 1 + bool(cuts.is_equality.any())]:
        found = feasibility.widest(
            cuts, scaling, x, max_steps, share=0.5, keep_equalities=keep_equalities
        )
        if found.is_empty:
            raise NoPriorError
        x = found.x
    return x


def _unrestricted(columns: Indices, log_likelihood: Array) -> Scaling:
    """The scaling in which x is the posterior."""
    columns = columns[log_likelihood[columns] > -np.inf]
    return Scaling.of(columns, log_likelihood[columns] - log_likelihood[columns].min())


def _within(prior: Prior, scaling: Scaling) -> Prior:
    inside = np.isin(prior.atoms, scaling.columns)
    return Prior(prior.atoms[inside], prior.log_weights[inside])


def _require_likelihood(heights: Array, level: float) -> None:
    if (best := heights.max(initial=-np.inf)) == -np.inf or best < level:
        raise NoPriorError
