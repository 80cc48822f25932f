"""What every step of the filter computes beside its gain, compiled."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

import leastfav as lf
from leastfav_wasserstein.filtering._compiling import NUMBER, array, entry_point, helper
from leastfav_wasserstein.filtering._small import side_by_side


@helper
def _lengths(error_map: lf.Array, row: int, factor: lf.Array, radius: float) -> tuple[float, float]:
    """The deviation that a source gives one row of the error, and how far its ball moves that."""
    variance = weight = 0.0
    for j in range(len(factor)):
        entry = 0.0
        for i in range(len(factor)):
            entry += error_map[row, i] * factor[i, j]
        variance, weight = variance + entry**2, weight + error_map[row, j] ** 2
    return math.sqrt(variance), radius * math.sqrt(weight)


@entry_point(*[array(2)] * 4, *[NUMBER] * 3)
def state_risks(
    gain: lf.Array,
    observation: lf.Array,
    state: lf.Array,
    noise: lf.Array,
    state_radius: float,
    noise_radius: float,
    allowance: float,
) -> lf.Array:
    """The exact worst case of each state, given the factors of the ``state`` and the ``noise``.

    Its error is the sum of two independent numbers with deviations σ, each free to move by b.
    Widening both is worst if σ₁σ₂ ≥ b₁b₂. Otherwise part of each move goes into a common shift.
    """
    kept, risks = gain @ observation, np.empty(len(gain))
    for i in range(len(gain)):
        kept[i, i] -= 1
        (std, reach), (noise_std, noise_reach) = (
            _lengths(kept, i, state, state_radius),
            _lengths(gain, i, noise, noise_radius),
        )
        if std * noise_std >= reach * noise_reach:
            worst = math.hypot(std + reach, noise_std + noise_reach)
        else:
            worst = math.hypot(std, noise_reach) + math.hypot(noise_std, reach)
        risks[i] = (worst + allowance) ** 2
    return risks


@entry_point(array(2), array(2), array(2))
def advance(transition: lf.Array, factor: lf.Array, process: lf.Array) -> lf.Array:
    """A square factor of F·LL'·F' + QQ', by modified Gram-Schmidt; empty if it overflows."""
    rows, n = side_by_side(transition @ factor, process.copy()), len(factor)
    square = np.zeros((n, n))
    for i in range(n):
        for below in range(i, n):
            overlap = 0.0
            for j in range(rows.shape[1]):
                overlap += rows[below, j] * rows[i, j]
            if below == i:
                if not overlap < 1e200:
                    return np.zeros((0, 0))
                square[i, i] = math.sqrt(overlap) if overlap > 1e-300 else 0
            elif square[i, i]:
                square[below, i] = overlap / square[i, i]
                share = square[below, i] / square[i, i]
                for j in range(rows.shape[1]):
                    rows[below, j] -= share * rows[i, j]
    return square


@entry_point(array(2), NUMBER)
def fingerprint(factor: lf.Array, resolution: float) -> NDArray[np.int64]:
    """The log deviations and the correlations behind ``factor``, in steps of ``resolution``."""
    cov, n = factor @ factor.T, len(factor)
    marks, place = np.empty(n * (n + 1) // 2, np.int64), 0
    for i in range(n):
        cov[i, i] = math.sqrt(cov[i, i]) + 1e-150
        for j in range(i + 1):
            mark = cov[i, j] / cov[i, i] / cov[j, j] if j < i else math.log(cov[i, i])
            marks[place], place = round(mark / resolution), place + 1
    return marks


@entry_point(
    array(3, written=True), array(2, numba.intp), *[array(3)] * 4, array(1), array(3, written=True)
)
def run_means(
    y: lf.Array,
    schedule: NDArray[np.intp],
    gains: lf.Array,
    transition: lf.Array,
    observation: lf.Array,
    pushes: lf.Array,
    start: lf.Array,
    states: lf.Array,
) -> None:
    """Fill ``states`` (S, T, n), and turn ``y`` (S, T, k), less its offset, into innovations.

    An axis of length 1 in ``transition``, ``observation`` or ``pushes`` holds throughout.
    """
    count, steps, k = y.shape
    n = len(start)
    predicted = np.empty(n)
    for s in range(count):
        for i in range(n):
            predicted[i] = start[i]
        for t in range(steps):
            row, sensed = schedule[s, t], min(t, len(observation) - 1)
            for i in range(n):
                states[s, t, i] = predicted[i]
            for j in range(k):
                innovation = y[s, t, j]
                if not math.isnan(innovation):
                    for i in range(n):
                        innovation -= observation[sensed, j, i] * predicted[i]
                    for i in range(n):
                        states[s, t, i] += gains[row, i, j] * innovation
                    y[s, t, j] = innovation
            moved = min(t, len(transition) - 1)
            for i in range(n):
                total = pushes[min(s, len(pushes) - 1), min(t, pushes.shape[1] - 1), i]
                for j in range(n):
                    total += transition[moved, i, j] * states[s, t, j]
                predicted[i] = total
