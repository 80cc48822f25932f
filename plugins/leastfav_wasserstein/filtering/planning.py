"""Plan the gains of a series. They depend on its gaps and matrices, never on its values."""

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Indices, Steps, UpdateTable, compiled
from leastfav_wasserstein.filtering.updates import Update, carried, solve_update
from leastfav_wasserstein.solver.solve import Certificate

_FIRST_ROWS = 256
_WORK = 3_000_000
"""About a tenth of a second, after which compiled code returns to let Ctrl-C through."""
_NO_MEMORY, _ONE_KIND = np.zeros(0, np.intp), np.zeros(1, np.intp)


@attrs.define(eq=False)
class Planner:
    """Solves one update after another into a table, whose row 0 is where every series begins.

    A step whose covariance, matrices and gaps have occurred before is not solved
    again. That covers a steady state, a cycle, and the recovery from a gap.
    """

    tol: float
    max_iterations: int
    table: UpdateTable
    diffuse: dict[int, lf.Array]
    """The directions that are wholly unknown after each row, where there are any."""
    _memory: Indices
    _links: Indices
    _starts: tuple[lf.Array, ...]
    """The gains, the excess of each price with the trials used, and the multipliers."""
    _general: tuple[bytes, Certificate] | None = None
    count: int = attrs.field(default=1, init=False)
    unbounded: dict[int, toolkit.Mask] = attrs.field(factory=dict, init=False)
    """The channels that see something diffuse, for each row that has any to see."""
    _early: dict[tuple[int, int], int] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(
        cls, n: int, diffuse: lf.Array, tol: float, max_iterations: int, size: int, k: int
    ) -> "Planner":
        """For about ``size`` steps in all."""
        rows, slots = min(size, _FIRST_ROWS) + 1, min(8 * size, 2**18) + 1
        starts = np.zeros((3, n, k)), np.ones((3, 1, 3)), np.zeros((3, n, n))
        return cls(
            tol,
            max_iterations,
            UpdateTable.empty(rows, n, k),
            {0: diffuse} if diffuse.size else {},
            np.zeros(slots, np.intp),
            np.zeros((rows, 2), np.intp),
            starts,
        )

    def step(
        self,
        posterior: lf.Array,
        diffuse: lf.Array,
        steps: Steps,
        seen: toolkit.Mask,
        weighted: bool,
    ) -> "Planner":
        """A new planner, whose row 1 is the first of the ``steps``, taken from this error."""
        table = UpdateTable.empty(2, *self.table.gain.shape[1:])
        table.posterior[0] = posterior
        planner = Planner(
            self.tol,
            self.max_iterations,
            table,
            {0: diffuse} if diffuse.size else {},
            _NO_MEMORY,
            np.zeros((2, 2), np.intp),
            tuple([start.copy() for start in self._starts]),
            self._general,
        )
        planner.plan(steps, seen[None], _ONE_KIND, weighted)
        return planner

    def plan(self, steps: Steps, seen: toolkit.Mask, kinds: Indices, weighted: bool) -> Indices:
        """The row that each step uses. Steps of one kind have the same matrices and gaps."""
        rows, t = np.zeros(len(kinds) + 1, np.intp), 0
        while t < len(kinds):
            if self.count == len(self._links):
                self._grow()
            if rows[t] not in self.diffuse:
                t = self._solve(steps, seen, kinds, rows, t, weighted, None)
                continue
            if (key := (rows[t], kinds[t])) not in self._early:
                diffuse = carried(steps.at(t).transition, self.diffuse[rows[t]])
                self._solve(steps, seen, kinds, rows, t, weighted, diffuse)
                self._early[key] = rows[t + 1]
            rows[t + 1], t = self._early[key], t + 1
        return rows[1:]

    def updates(self, rows: int | slice) -> Update:
        """One row of the table, or several."""
        gain, predicted, posterior, _, bounds = self.table
        factor, bounds = posterior[rows], bounds[rows]
        return Update(
            gain=gain[rows],
            step_risk=bounds.T[0],
            risk_lower=bounds.T[1],
            step_state_risks=bounds[..., 2:],
            predicted_cov=predicted[rows],
            filtered_cov=factor @ factor.mT,
        )

    def _solve(
        self,
        steps: Steps,
        seen: toolkit.Mask,
        kinds: Indices,
        rows: Indices,
        t: int,
        weighted: bool,
        diffuse: lf.Array | None,
    ) -> int:
        """Go as far as one call of compiled code gets, or one step if something is ``diffuse``."""
        stop, memory, trials, row = len(kinds), self._memory, self.max_iterations, self.count
        if diffuse is not None:
            self.unbounded[row] = seen[t] & carried(steps.at(t).observation, diffuse).any(axis=1)
            stop, memory = t + 1, _NO_MEMORY
            trials *= not (weighted or self.unbounded[row].any())
        capacity, n, k = self.table.gain.shape
        limit = min(capacity, row + 1 + _WORK // ((n + k) ** 3 + 500))
        given = steps, self.table, self._starts, self._links, memory, seen, kinds, rows
        run = compiled("_plan").plan
        t, self.count, stuck = run(*given, t, stop, row, limit, weighted, False, self.tol, trials)
        if stuck:
            row = self.count
            diffuse, found = self._solve_generally(steps.at(t), seen[t], weighted, diffuse)
            t, self.count, _ = run(*given, t, t + 1, row, row + 1, weighted, True, self.tol, 0)
            if not weighted:  # else the worst case only sizes the noises, and no bound rests on it
                found.require(self.tol, self.updates(row))
        if diffuse is not None and diffuse.size:
            self.diffuse[row] = diffuse
            self.table.bounds[row, np.append([True, True], diffuse.any(axis=1))] = np.inf
        return int(t)

    def _solve_generally(
        self, step: Steps, seen: toolkit.Mask, weighted: bool, diffuse: lf.Array | None
    ) -> tuple[lf.Array, Certificate]:
        """Fill in the next row, where compiled code has left the prior as the posterior."""
        table, row = self.table, self.count
        prior = table.posterior[row]
        if not np.abs(prior).max() < 1e95:
            raise lf.InputError(
                "The state's error grows without bound. Observe every unstable state of the "
                "model, or leave it out."
            )
        # Weights change their coordinates, and at radius 0 a start would only cost accuracy.
        warm = diffuse is None and not weighted and step.disturbed
        label, start = self._general or (None, None)
        solved = solve_update(
            step,
            prior,
            prior[:, :0] if diffuse is None else diffuse,
            seen,
            weighted=weighted,
            tol=self.tol,
            max_iterations=self.max_iterations,
            start=start if warm and label == seen.tobytes() else None,
        )
        self._general = (seen.tobytes(), solved.certificate) if warm else None
        table.gain[row], table.posterior[row], table.innovation[row] = solved[:3]
        table.bounds[row, :2] = solved.bounds
        return solved.diffuse, solved.certificate

    def _grow(self) -> None:
        cells = sum(column[0].size for column in self.table)
        lf.checks.within_memory((2 * self.count, cells), "The updates", "Use start() and a loop.")
        self.table = UpdateTable(
            *(np.concatenate([column, np.zeros_like(column)]) for column in self.table)
        )
        self._links = np.concatenate([self._links, np.zeros_like(self._links)])
