"""Censored samples, as tables with a row (low, high, side) for each observation.

The value lies from low to high, which are equal if it was seen exactly. A side of 1 says that it
may also lie anywhere above (right censoring), and -1 anywhere below. A missing row is all NaN.
"""

import zlib
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_models.independent.families import FamilyLaw
from leastfav_models.laws import Law


def as_table(low: lf.Array, high: lf.Array) -> lf.Array:
    """From the ends (..., n) of each value's range, where an open end is infinite or NaN."""
    above, below = ~np.isfinite(high), ~np.isfinite(low)
    table = np.stack(
        [np.where(below, high, low), np.where(above, low, high), 1.0 * above - below], -1
    )
    table[above & below] = np.nan
    return table


def ends(table: lf.Array) -> tuple[lf.Array, lf.Array]:
    """The inverse of `as_table`."""
    low, high, side = table[..., 0], table[..., 1], table[..., 2]
    return np.where(side < 0, -np.inf, low), np.where(side > 0, np.inf, high)


def kinds(table: lf.Array) -> list[Any]:
    """Masks of the rows that are exact, right-censored, left-censored and interval-censored."""
    low, high, side = table[..., 0], table[..., 1], table[..., 2]
    return [(side == 0) & (low == high), side > 0, side < 0, (side == 0) & (low < high)]


def jittered(below: lf.Array, above: lf.Array, values: lf.Array) -> lf.Array:
    """A point in each jump of the cdf, which makes the residual uniform.

    The seed comes from the sample, so that answers repeat and yet samples are independent.
    """
    rng = np.random.default_rng(zlib.crc32(values.tobytes()))
    return np.asarray(below + rng.random(len(values)) * (above - below))


@attrs.frozen(eq=False)
class Observed(Law):
    """The law of what is seen of ``law``, when values beyond ``lower`` and ``upper`` never are.

    With ``censored``, its densities take tables.
    """

    law: FamilyLaw
    lower: lf.Array
    upper: lf.Array
    censored: bool

    @property
    def truncated(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def log_density(self, y: lf.Array) -> Any:
        return self._given_seen(
            self._censored_logs(y) if self.censored else self.law.log_density(y)
        )

    def log_probability(self, lower: lf.Array, upper: lf.Array) -> Any:
        inside = np.maximum(lower, self.lower), np.minimum(upper, self.upper)
        return self._given_seen(
            np.where(inside[0] > inside[1], -np.inf, self.law.log_probability(*inside))
        )

    def cdf(self, x: lf.Array) -> Any:
        return np.exp(self.log_tails(x)[0]).clip(0, 1) if self.truncated else self.law.cdf(x)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        after, far = np.floor(x) + 1 if self.law.family.discrete else x, np.full_like(x, np.inf)
        return self.log_probability(-far, x), self.log_probability(after, far)

    def uniform_residuals(self, y: lf.Array) -> Any:
        if not (self.censored or self.law.family.discrete):
            return self.cdf(y)
        low, high = ends(y) if self.censored else (y, y)
        return jittered(self.cdf(self.law.before(low)), self.cdf(high), y)

    def moments(self, *, noisy: bool) -> lf.Moments:
        if self.truncated:
            raise lf.MissingAbilityError(
                "The moments of a truncated law are not known. Use the likelihood or the EDF, and "
                "a function of the parameters as the target."
            )
        return self.law.moments(noisy=noisy)

    def sample(self, size: tuple[int, int], rng: np.random.Generator) -> Any:
        if self.truncated:
            return self.law.sample_between(self.lower, self.upper, size, rng)
        return self.law.sample(size, rng)

    def _given_seen(self, logs: lf.Array) -> Any:
        if not self.truncated:
            return logs
        seen = self.law.log_probability(self.lower, self.upper)
        return np.where(seen > -np.inf, logs - seen, -np.inf)

    def _censored_logs(self, table: lf.Array) -> lf.Array:
        low, high = ends(table)
        low, high = np.maximum(low, self.lower[0]), np.minimum(high, self.upper[0])
        shapes = (value.shape for value in self.law.values.values())
        logs = np.zeros(np.broadcast_shapes(low.shape, *shapes))
        for kind, rows in enumerate(kinds(table)):
            if not rows.any():
                continue
            # In a stack, each column holds every kind in one sample or another.
            chosen = slice(None) if table.ndim > 2 else rows
            law, mine = self.law.columns(chosen), rows[..., chosen]
            if kind == 0:
                found = law.log_density(table[..., chosen, 0])
            else:
                # Other rows borrow a range of this kind, which keeps an open end open in all.
                first, last = (
                    np.where(mine, end[..., chosen], end[rows][0]) for end in (low, high)
                )
                found = law.log_probability(first, last)
            logs[..., chosen] = np.where(mine, found, logs) if table.ndim > 2 else found
        return logs


def censor_like(
    table: lf.Array, draws: lf.Array, rng: np.random.Generator, *, gap: int
) -> tuple[lf.Array, lf.Array]:
    """The ends of ``draws`` (count, n), had they been watched as the rows of ``table`` were.

    ``gap`` is 1 for whole numbers, whose neighbouring intervals share no end.
    """
    (low, high, side), (exact, right, left, interval) = table.T, kinds(table)
    upper = _limits(np.where(interval, high, low), right, draws.shape, rng)
    lower = -_limits(-low, left, draws.shape, rng)
    if right.any() and left.any() and (side != 0).all():  # each was inspected just once
        upper, lower = low + gap * left, low - gap * right
    first, last = draws, draws
    if interval.any():
        # A row that was never bracketed is inspected as often as one that was.
        seen = np.flatnonzero(side == 0)
        model = np.where(side == 0, np.arange(len(table)), rng.choice(seen, draws.shape))
        width, start = (high - low + gap)[model], np.where(left, low + gap, low)
        first = start + np.floor((draws - start) / np.where(width > 0, width, 1)) * width
        last = first + width - gap
        grid = np.unique(np.concatenate([low[interval], high[interval] + gap]))
        if (
            np.diff(np.searchsorted(grid, [low[interval], high[interval] + gap]), axis=0) == 1
        ).all():
            cell = np.searchsorted(grid, draws, "right")  # all were inspected at the same times
            inside = (cell > 0) & (cell < len(grid))
            first = np.where(
                inside, grid[cell - 1], np.where(cell > 0, np.maximum(first, grid[-1]), first)
            )
            last = np.where(
                inside,
                grid[cell % len(grid)] - gap,
                np.where(cell > 0, last, np.minimum(last, grid[0] - gap)),
            )
        first, last = (np.where(exact[model], draws, end) for end in (first, last))
    return cut(first, last, draws, lower, upper, gap=gap)


def cut(
    first: Any, last: Any, values: Any, lower: Any, upper: Any, *, gap: int
) -> tuple[lf.Array, lf.Array]:
    """The ends of ``values`` that lie from first to last, if they are censored at these limits."""
    above, below = values >= upper, values <= lower
    low = np.where(above, upper, np.where(below, -np.inf, np.maximum(first, lower + gap)))
    high = np.where(above, np.inf, np.where(below, lower, np.minimum(last, upper - gap)))
    return low, high


def _limits(times: lf.Array, censored: Any, shape: Any, rng: np.random.Generator) -> lf.Array:
    """When each row would have been censored.

    That is known for a row that was. Any other gets a draw from the Kaplan-Meier law of the
    censoring times, beyond its own time: the conditional bootstrap of Davison and Hinkley.
    """
    if not censored.any():
        return np.full(len(times), np.inf)
    limits, counts = np.unique(times[censored], return_counts=True)
    at_risk = counts + len(times) - np.searchsorted(np.sort(times), limits, "right")
    survival = np.cumprod(1 - counts / at_risk)
    reached = np.append(1, survival)[np.searchsorted(limits, times, "left")]
    drawn = np.searchsorted(-survival, -reached * rng.random(shape))
    return np.where(censored, times, np.append(limits, np.inf)[drawn])
