"""The bound on the real error along a path, which holds for any gains. _path.py has the method."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Indices, Steps, compiled, writable

_WORK = 300_000_000
"""About a tenth of a second, after which compiled code returns to let Ctrl-C through."""
_FEWEST, _MOST, _CELLS = 20, 320, 500_000
"""Limits on the number of terms, and on the numbers in them."""
_EXCESS = 0.04
"""Once merging seems to have added this share to a state's bound, the terms double in number."""
_STEP_BY_STEP, _DOUBLINGS = 2048, 50
_NO_READOUTS = np.zeros((0, 0, 0))


@attrs.define(eq=False)
class Terms:
    """The error so far: its nominal part, and what the disturbances may have added."""

    factors: lf.Array
    ages: lf.Array
    excess: lf.Array

    @classmethod
    def none(cls, n: int) -> Self:
        """No error at all."""
        return cls(np.zeros((n, n, 1)), np.full(1, -1.0), np.zeros(n))

    def copy(self) -> Terms:
        return Terms(self.factors.copy(), self.ages.copy(), self.excess.copy())

    def carry(
        self, steps: Steps, gains: lf.Array, rows: Indices, readouts: lf.Array = _NO_READOUTS
    ) -> lf.Array:
        """Go through the steps, in place, and return the sums (T, 2, n + 1) for `risks`."""
        n, t = len(self.factors), 0
        sums, most = np.zeros((len(rows), 2, n + 1)), max(_FEWEST, min(_MOST, _CELLS // n**2))
        if len(self.ages) == 1 and steps.disturbed:
            self._widen(min(max(_FEWEST, 3 * n - 3), most))
        while t < len(rows):
            count = len(self.ages)
            limits = 1 + _WORK // (count * (n**3 + 20 * count)), _EXCESS if count < most else np.inf
            state = self.factors, self.ages, self.excess
            t = compiled("_path").carry(steps, gains, rows, readouts, *state, sums, t, *limits)
            if max(self.excess.tolist()) > limits[1]:
                self._widen(min(2 * count, most))
        return sums

    def _widen(self, count: int) -> None:
        added = count - len(self.ages)
        self.factors = np.pad(self.factors, [(0, 0), (0, 0), (0, added)])
        self.ages, self.excess = np.append(self.ages, [-1.0] * added), 0 * self.excess


def sums_along(steps: Steps, gains: lf.Array, rows: Indices, *readouts: lf.Array) -> lf.Array:
    """`Terms.carry` from the start."""
    return Terms.none(gains.shape[1]).carry(steps, gains, rows, *readouts)


def risks(sums: lf.Array, states: lf.Array | None = None) -> tuple[Any, lf.Array]:
    """The bound on the total and that on each state, neither finer than floats hold ``states``."""
    shape = *sums.shape[:-2], sums.shape[-1] - 1
    total, each = np.empty(shape[:-1]), np.zeros(shape) if states is None else writable(states)
    flat = sums.reshape(-1, *sums.shape[-2:]), total.reshape(-1), each.reshape(-1, shape[-1])
    compiled("_path").to_risks(*flat)
    return total[()], each


def settled_sums(step: Steps, gain: lf.Array) -> lf.Array:
    """The sums in the long run of one repeated ``step``, or infinity where the start lingers."""
    n, steps = len(gain), Steps.of(*(part[None] for part in step))
    terms, rows = Terms.none(n), np.zeros(_STEP_BY_STEP, np.intp)
    sums = terms.carry(steps, np.array([gain]), rows)[-1]
    with np.errstate(all="ignore"):
        power = (np.eye(n) - gain @ step.observation) @ step.transition
        for doubling in range(_DOUBLINGS):
            # The terms of as many earlier steps are these, carried through all the later ones.
            if 2**doubling >= _STEP_BY_STEP and np.abs(power).max() > 1e-100:
                older = np.moveaxis(np.tensordot(power, terms.factors, 1), -1, 0)
                first = (np.arange(len(older)) == 0)[:, None, None]
                nothing, order = np.zeros(older.shape), np.arange(len(older))
                parts = (
                    np.eye(n)[None],
                    older * first,
                    (older * ~first)[..., : n * steps.disturbed],
                    nothing,
                    nothing,
                    nothing[..., :0],
                )
                sums = terms.carry(Steps.of(*parts), nothing, order)[-1]
            power = np.clip(power @ power, -1e100, 1e100)
    lingers = (np.abs(power) > 1e-100).any(axis=1)
    sums[:, np.append(lingers, lingers.any())] = np.inf
    return np.asarray(sums)


@attrs.frozen(eq=False, kw_only=True)
class PathGuarantee(lf.Guarantee):
    """The result's ``risk`` and ``state_risks`` hold at every step. ``bound`` is the largest."""

    stored_as = "leastfav_wasserstein.PathGuarantee"

    kind: str = "error_along_path"
    assumptions: tuple[str, ...] = ("the rest of the model holds",)

    def claim(self) -> str:
        return "The mean square error, summed over the states, is at most"

    def score(self, trial: toolkit.Trial) -> toolkit.Score:
        squares, result = trial.squared_errors(), trial.result
        measured = np.concatenate([squares, squares.sum(axis=-1, keepdims=True)], axis=-1)
        limits = np.concatenate([result.state_risks, np.asarray(result.risk)[..., None]], axis=-1)
        return toolkit.Score(measured, at_most=limits)


def guarantee_of(risk: Any, scope: str, when: str = "at this step") -> lf.Guarantee:
    """That of one step's ``risk``, or of those along the last axis."""
    if isinstance(risk, np.ndarray):
        each = risk.reshape(-1, risk.shape[-1])
        bounded, half = np.isfinite(each), each.shape[1] // 2
        risk, when = each.max(where=bounded, initial=-np.inf), "at every step"
        when += " once a diffuse start is over" * (not bounded.all())
        if (late := each[:, half:].max()) < 0.99 * risk:
            when += f", and {toolkit.format_bound(late, upper=True)} from step {half:,} on"
    if not 0 <= risk < np.inf:
        return lf.Guarantee(kind="none", scope="the filter has not forgotten its unknown start")
    return PathGuarantee(bound=float(risk), scope=f"{when}, {scope}")


@attrs.frozen(eq=False, kw_only=True)
class PathBound(lf.Readable, lf.Record):
    """What disturbances can do to given gains: at each step (T, ...), or in the long run."""

    stored_as = "leastfav_wasserstein.PathBound"

    risk: Any
    """No disturbances within the radii make the mean square error, in total, larger."""
    state_risks: lf.Array
    """The same for each state."""
    nominal_risks: lf.Array
    """Each state's mean square error with no disturbance."""
    guarantee: lf.Guarantee
    names: Sequence[Hashable] | None = None

    def headline(self) -> str:
        return self.guarantee.headline()

    def sections(self) -> Sequence[toolkit.Table | str]:
        both = {"nominal": self.nominal_risks, "worst": self.state_risks}
        when = " at the last step" * (self.state_risks.ndim > 1)
        columns = {
            f"{name} RMS error{when}": np.sqrt(x.reshape(-1, x.shape[-1])[-1])
            for name, x in both.items()
        }
        return [toolkit.labelled_table(self.names, columns), str(self.guarantee)]
