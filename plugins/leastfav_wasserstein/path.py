"""One problem at many radii, each solve starting from the nearest one before it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein import plots
from leastfav_wasserstein.problem import EstimationProblem
from leastfav_wasserstein.solution import WassersteinSolution
from leastfav_wasserstein.solver.starts import WarmStart

_NEAR = 2.1
"""The largest ratio between radii at which a solution is a better start than none."""


@attrs.define(eq=False)
class RadiusPath:
    """Remembers its solutions. They are certified, but not required to meet the tolerance."""

    problem: EstimationProblem
    _solved: list[WassersteinSolution] = attrs.field(factory=list, init=False)

    def solve(self, signal_radius: float, noise_radius: float) -> WassersteinSolution:
        """The solution at these radii."""
        signal, noise = self.problem.signal, self.problem.noise
        problem = attrs.evolve(
            self.problem,
            signal=signal.with_radius(signal_radius),
            noise=noise.with_radius(noise_radius),
        )
        certificate = problem.solve(problem.game(), self._start(problem))
        self._solved.append(WassersteinSolution(problem=problem, certificate=certificate))
        return self._solved[-1]

    def _start(self, problem: EstimationProblem) -> WarmStart | None:
        if not self._solved:
            return None
        shrinkage = np.array([_radii(old.problem) for old in self._solved]) / _radii(problem)
        distances = np.abs(np.log(shrinkage)).max(axis=1)
        if distances[nearest := distances.argmin()] > np.log(_NEAR):
            return None
        old = self._solved[nearest].certificate
        # A price goes as 1/radius while the radius is small, and levels off later.
        return WarmStart(old.gain, old.prices * np.sqrt(shrinkage[nearest]), old.multiplier)


@attrs.frozen(eq=False, kw_only=True)
class WassersteinPath(lf.Readable, lf.Record, Sequence[WassersteinSolution]):
    """A sequence of solutions, one for each pair of radii."""

    stored_as = "leastfav_wasserstein.WassersteinPath"

    solutions: tuple[WassersteinSolution, ...]

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, place: Any) -> Any:
        return self.solutions[place]

    def sections(self) -> list[toolkit.Table]:
        rows = (
            (s.problem.signal.radius, s.problem.noise.radius, *s.facts().values()) for s in self
        )
        return [toolkit.Table(rows, ["signal radius", "noise radius", *self[0].facts()])]

    def headline(self) -> str:
        return f"{len(self)} solutions"

    def plot(
        self, ax: lf.plots.Axes | None = None, *, y: Any = None, column: Hashable = 0
    ) -> lf.plots.Axes:
        """The bounds against the radius; or, from one ``y``, the estimate of that ``column``."""
        return plots.risk_path(self, ax) if y is None else plots.estimate_path(self, ax, y, column)

    def panels(self, estimator: Any = None, y: Any = None) -> list[lf.plots.Panel]:
        return [self.plot]


def solve_path(problem: EstimationProblem, signal_radii: Any, noise_radii: Any) -> WassersteinPath:
    """See `WassersteinMinimax.path`."""
    signal = _as_radii(signal_radii, "signal_radii", problem.signal.radius)
    noise = _as_radii(noise_radii, "noise_radii", problem.noise.radius)
    if len({len(signal), len(noise)} - {1}) > 1:
        raise lf.InputError(
            f"signal_radii and noise_radii are taken in pairs, but there are {len(signal)} and "
            f"{len(noise)}. Give as many of each, or a single radius for one of them."
        )
    path, solutions = RadiusPath(problem), []
    for radii in zip(*np.broadcast_arrays(signal, noise), strict=True):
        solutions.append(solution := path.solve(*radii))
        if not solution.certificate.meets(problem.tol):
            break
    result = WassersteinPath(solutions=tuple(solutions))
    solution.certificate.require(problem.tol, result)
    return result


def _as_radii(given: Any, name: str, own: float) -> lf.Array:
    """A list of radii or one radius; None stands for ``own``."""
    radii = np.atleast_1d(lf.checks.as_array(own if given is None else given, name, ndim=(0, 1)))
    lf.checks.as_number(radii.min(), name, at_least=0)
    return radii


def _radii(problem: EstimationProblem) -> lf.Array:
    return np.maximum([problem.signal.radius, problem.noise.radius], 1e-150)
