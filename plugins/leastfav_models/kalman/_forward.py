"""The filter. It tracks the k noises and the n states as one vector of k + n entries.

Channel i observes noise i plus ``observation[i]`` × state exactly, and the channels are taken one
at a time. So correlated noise and any pattern of gaps need no factorisation.

A diffuse start adds ``loading`` × δ to that vector, for d unknowns δ. An observation that depends
on δ is spent on eliminating one of them, as in Gaussian elimination.
"""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav_models.kalman._lanes import (
    add_dot,
    add_scaled,
    clear,
    compiled,
    copy,
    entry_point,
    is_zero,
    mirror,
    multiply,
    transpose,
)

_SETTLED = 2e-14
"""The relative change of the covariance in one step at which it counts as steady."""
_CANCELLED = 1e-11
"""A diffuse loading this small beside the terms that were summed to give it is zero."""
_ROUNDING = 1e-14
"""A variance this small beside its value before the step's other channels is zero."""

Array = lf.Array


@entry_point
def run(y: Array, burn: int, system: Any, history: Any, totals: Any, scratch: Any) -> None:
    """Filter ``y`` (T, k). The tuples are described in `leastfav_models.kalman.filtering`."""
    transition, process_cov, state_offset, observation, noise_cov, observation_offset = system
    means, innovations, slots, covs, gains, weights, loadings, eliminations = history
    squares, logs, mantissas, exponents, faults, unresolved = totals
    state, state_cov, loading, square, other_square, reach, floors, variance = scratch
    steps, k = y.shape
    varies = len(transition) * len(process_cov) * len(observation) * len(noise_cov) > 1
    diffuse, steady, slot, repeats = len(loading) > 0, False, 0, 0

    for t in range(steps):
        now, design = min(t, len(means) - 1), observation[min(t, len(observation) - 1)]
        mean, innovation = means[now], innovations[now]
        regular = True
        if not steady:
            slot = now
            _begin(covs[slot], noise_cov[min(t, len(noise_cov) - 1)], state_cov, design, floors)
        slots[now] = slot
        cov, gain, weight = covs[slot], gains[slot], weights[slot]
        clear(mean[:k])
        copy(mean[k:], state)

        offset = observation_offset[min(t, len(observation_offset) - 1)]
        for i in range(k):
            value = y[t, i]
            if value != value:
                continue
            for w in range(state.shape[1]):
                innovation[i, w] = value - offset[i, w] - mean[i, w]
            add_dot(innovation[i], design[i], mean[k:], -1.0)
            if not steady:
                _observe(reach, cov, design[i], i)
                if not _weigh(weight[i], gain[i], variance, reach, design[i], i, floors[i]):
                    regular = False
                if diffuse:
                    record = eliminations[slot, i]
                    _eliminate(
                        record, loading, design[i], reach, variance, gain[i], weight[i], unresolved
                    )
                if not regular and t >= burn:
                    _find_faults(faults, variance, floors[i], innovation[i], value)
                if t >= burn:
                    _multiply_up(mantissas, exponents, variance)
                _condition(cov, gain[i], reach, design[i], i)
            if t >= burn:
                for w in range(state.shape[1]):
                    squares[w] += innovation[i, w] * innovation[i, w] * weight[i, w]
            add_scaled(mean[i + 1 :], gain[i, i + 1 :], innovation[i], 1.0)

        step = transition[min(t, len(transition) - 1)]
        copy(state, state_offset[min(t, len(state_offset) - 1)])
        for j in range(len(state)):
            add_dot(state[j], step[j], mean[k:], 1.0)

        same_gaps = t + 1 < steps
        for i in range(k):
            same_gaps = same_gaps and np.isnan(y[t, i]) == np.isnan(y[t + 1, i])
        if steady:
            repeats += 1
            if not same_gaps:
                for i in range(k):
                    if y[t, i] == y[t, i]:
                        for w in range(len(logs)):
                            logs[w] -= repeats * np.log(weight[i, w])
                steady, repeats = False, 0
        else:
            multiply(square, step, cov[k:])
            transpose(square)
            multiply(other_square, step, square)
            settled = _advance(state_cov, other_square, process_cov[min(t, len(process_cov) - 1)])
            steady = settled and same_gaps and regular and t >= burn and not (varies or diffuse)
            if diffuse:
                diffuse = _move_loading(loading, loadings[slot], step, k)


@compiled
def _begin(cov: Array, noise_cov: Array, state_cov: Array, design: Array, floors: Array) -> None:
    """Join the two covariances, and find the level of rounding in each channel's variance."""
    k = len(noise_cov)
    for i in range(k):
        copy(cov[i, :k], noise_cov[i])
        clear(cov[i, k:])
        for w in range(floors.shape[1]):
            floors[i, w] = _ROUNDING * abs(noise_cov[i, i, w]) + 1e-300
    for j in range(len(state_cov)):
        clear(cov[k + j, :k])
        copy(cov[k + j, k:], state_cov[j])
        for i in range(k):
            for w in range(floors.shape[1]):
                floors[i, w] += _ROUNDING * design[i, j, w] * design[i, j, w] * state_cov[j, j, w]


@compiled
def _observe(reach: Array, cov: Array, row: Array, i: int) -> None:
    """The covariance of channel i with each entry from i on."""
    k = len(cov) - len(row)
    copy(reach[i:], cov[i, i:])
    for j in range(len(row)):
        if not is_zero(row[j]):
            add_scaled(reach[i:], cov[k + j, i:], row[j], 1.0)


@compiled
def _weigh(
    weight: Array, gain: Array, variance: Array, reach: Array, row: Array, i: int, floor: Array
) -> bool:
    """Find a channel's variance, its reciprocal and the gain. Is it positive in every lane?"""
    for w in range(len(variance)):
        variance[w] = reach[i, w]
    add_dot(variance, row, reach[len(reach) - len(row) :], 1.0)
    positive = 0
    for w in range(len(variance)):
        positive += variance[w] > floor[w]
        weight[w] = 1 / variance[w] if variance[w] > floor[w] else 0.0
    clear(gain)
    add_scaled(gain[i:], reach[i:], weight, 1.0)
    return positive == len(variance)


@compiled
def _condition(cov: Array, gain: Array, reach: Array, row: Array, i: int) -> None:
    """Joseph's update, one side at a time: it holds for any gain, and survives exact sensors."""
    for j in range(i, len(cov)):
        add_scaled(cov[j, i + 1 :], gain[i + 1 :], reach[j], -1.0)
    _observe(reach, cov, row, i)
    for j in range(i + 1, len(cov)):
        add_scaled(cov[j, j:], reach[j:], gain[j], -1.0)
    mirror(cov, i + 1)


@compiled
def _advance(state_cov: Array, moved: Array, process_cov: Array) -> bool:
    """Replace the state's covariance by the next step's. Is it unchanged in every lane?"""
    changed = 0
    for i in range(len(moved) - 1, -1, -1):
        for j in range(i, len(moved)):
            for w in range(moved.shape[2]):
                moved[i, j, w] += process_cov[i, j, w]
            if not changed:
                for w in range(moved.shape[2]):
                    # The ratios keep the test free of units and of underflow.
                    change = (moved[i, j, w] - state_cov[i, j, w]) / _SETTLED
                    changed += abs(change / moved[i, i, w] * (change / moved[j, j, w])) > 1
        copy(state_cov[i, i:], moved[i, i:])
    mirror(state_cov, 0)
    return changed == 0


@compiled
def _multiply_up(mantissas: Array, exponents: Any, factors: Array) -> None:
    """Keep a product as mantissa × 2^exponent, so that it needs one logarithm in the end."""
    for w in range(len(factors)):
        bits = np.float64(mantissas[w] * factors[w]).view(np.int64)
        exponents[w] += (bits >> 52) - 1023
        mantissas[w] = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)


@compiled
def _find_faults(
    faults: Array, variance: Array, floor: Array, innovation: Array, value: float
) -> None:
    """Where an observation has no variance, mark it impossible (0) or without a density (1)."""
    for w in range(len(variance)):
        if not variance[w] > floor[w]:
            missed = innovation[w] * innovation[w] > 1e6 * floor[w] + 1e-26 * value * value
            faults[0 if missed and variance[w] == variance[w] else 1, w] = 1


@compiled
def _eliminate(
    record: Array,
    loading: Array,
    row: Array,
    reach: Array,
    variance: Array,
    gain: Array,
    weight: Array,
    unresolved: Array,
) -> None:
    """In lanes where a channel depends on δ, solve it for the unknown that it depends on most.

    ``loading[q]`` holds the effect of unknown q on the k + n entries and then on the original δ.
    ``record`` keeps, for the smoother, ``reach``, the channel's dependence on each unknown, its
    variance, and the row of the unknown that was eliminated (0 if none was).
    """
    size, unknowns = len(reach), len(loading)
    k = size - len(row)
    copy(record[:size], reach)
    for w in range(len(variance)):
        pivot, largest = -1, 0.0
        for q in range(unknowns):
            record[size + q, w] = effect = _clean_dot(row, loading[q, k:], w)
            if abs(effect) > largest:
                pivot, largest = q, abs(effect)
        record[-1, w] = 0
        if pivot < 0:
            continue
        record[-2, w], record[-1, w] = variance[w], size + pivot
        for j in range(loading.shape[1]):
            share = loading[pivot, j, w] / record[size + pivot, w]
            if j < size:
                gain[j, w] = share
            for q in range(unknowns):
                rest = loading[q, j, w] - share * record[size + q, w]
                loading[q, j, w] = rest if abs(rest) > _CANCELLED * abs(loading[q, j, w]) else 0.0
        variance[w], weight[w], unresolved[pivot, w] = largest * largest, 0.0, 0.0


@compiled
def _move_loading(loading: Array, filtered: Array, step: Array, k: int) -> bool:
    """Carry the loading on to the next step. Does any state still depend on δ?"""
    remains = False
    for q in range(len(loading)):
        copy(filtered[q], loading[q, k:])
        for j in range(len(step)):
            for w in range(step.shape[2]):
                loading[q, k + j, w] = moved = _clean_dot(step[j], filtered[q], w)
                remains = remains or moved != 0
    return remains


@compiled
def _clean_dot(left: Array, right: Array, w: int) -> float:
    total = magnitude = 0.0
    for j in range(len(left)):
        total += left[j, w] * right[j, w]
        magnitude += abs(left[j, w] * right[j, w])
    return total if abs(total) > _CANCELLED * magnitude else 0.0
