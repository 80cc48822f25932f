"""The filter. It tracks the k noises and the n states as one vector of k + n entries.

Channel i observes noise i plus ``observation[i]`` × state exactly, and the channels are taken one
at a time. So correlated noise and any pattern of gaps need no factorisation.
"""

from typing import Any

import leastfav as lf
from leastfav import toolkit
from leastfav_models.state_space.kalman import _diffuse
from leastfav_models.state_space.kalman._lanes import (
    Lanes,
    anywhere,
    block,
    broadcast,
    compiled,
    log,
    magnitude,
    sandwich,
    where,
)

_SETTLED = 2e-14
"""The relative change of the covariance in one step at which it counts as steady."""
_ROUNDING = 1e-14
"""A variance this small beside its value before the step's other channels is zero."""


@toolkit.compile_cached
def run(
    y: lf.Array,
    changes: Any,
    burn: int,
    smooth: bool,
    dynamics: Any,
    starts: Any,
    histories: Any,
    slots: Any,
    finals: Any,
    scratch: Any,
    halt: Any,
) -> None:
    """Filter ``y`` (T, k) for each block of nodes; `filtering` describes the tuples.

    ``changes[t]`` is the first later step whose gaps or covariance recursion differ from t's.
    With ``smooth``, the innovations and weights on record are those for a known diffuse start.
    """
    steps, k = y.shape
    moved, work, reach, floors, variances, row, terms = block(scratch, 0)
    for b in range(len(slots)):
        system, history = block(dynamics, b), block(histories, b)
        transition, process_cov, state_offset, observation, noise_cov, offset = system
        _, innovations, covs, gains, weights, loadings, effects, past_knowledge = history
        state, state_cov = block(starts, b)
        totals, loading, largest, heights, knowledge = block(finals, b)
        scalar = k == len(state) == len(state_offset) == len(offset) == 1
        total, product = broadcast(0.0), broadcast(1.0)
        t, diffuse = 0, len(loading) > 0
        while t < steps and not halt[0]:
            slot, steady = min(t, len(covs) - 1), t >= burn and not diffuse
            cov, design = covs[slot], observation[min(t, len(observation) - 1)]
            _join(cov, noise_cov[min(t, len(noise_cov) - 1)], state_cov, design, floors)
            for i in range(k):
                if y[t, i] != y[t, i]:
                    continue
                gain, variance = gains[slot, i], _observe(reach, cov, design[i], i)
                weight = where(variance > floors[i], 1 / variance, 0.0)
                for j in range(i, len(cov)):
                    gain[j] = reach[j] * weight
                _condition(cov, gain, reach, design[i], i)
                weights[slot, i], variances[i] = weight, where(weight, variance, 0.0)
                steady &= not anywhere(weight == 0)
            matrix = transition[min(t, len(transition) - 1)]
            sandwich(moved, matrix, cov, k, work)
            steady &= _advance(state_cov, moved, process_cov[min(t, len(process_cov) - 1)])

            # Once the covariance stands still, this step's gains serve until something changes.
            stop = changes[t] if steady else t + 1
            if scalar and stop > t + 1 and y[t, 0] == y[t, 0]:
                squares = _follow_scalar(y, t, stop, state, system, history, slot)
            else:
                squares = _follow(y, t, stop, state, system, history, slot)
            if t >= burn and not diffuse:
                total += squares
            for s in range(slot, min(stop, len(covs))):
                slots[b, s] = slot

            for i in range(k):
                if y[t, i] != y[t, i]:
                    continue
                error, variance = innovations[slot, i], variances[i]
                if diffuse:
                    _diffuse.observe(row, terms, heights, loading, design[i], gains[slot, i], i)
                    row[0] = error
                    for q in range(len(loading)):
                        effects[slot, i, q] = row[1 + q]
                    variance, pivot = _diffuse.reduce(row, terms, variance, knowledge, True)
                    error, weight = row[0], where(variance * (pivot == 0), 1 / variance, 0)
                    variance = where(pivot, pivot * pivot, variance)
                    total += where(t >= burn, error * error * weight, 0)
                    if not smooth:
                        innovations[slot, i], weights[slot, i] = error, weight
                if t < burn:
                    continue
                if anywhere(variance == 0):
                    missed = error * error > 1e6 * floors[i] + 1e-26 * y[t, i] * y[t, i]
                    totals[1] += (variance == 0) * missed
                    totals[2] += variance == 0
                # Variances are multiplied up, with a logarithm only when that runs over.
                grown = product * variance
                if stop > t + 1 or anywhere((grown > 1e150) + (grown < 1e-150)):
                    total, grown = total + (stop - t) * log(variance) + log(product), broadcast(1.0)
                product = grown
            if diffuse:
                diffuse = _diffuse.advance(loading, loadings[slot], largest, knowledge, matrix)
                for q in range(past_knowledge.shape[1]):
                    for j in range(knowledge.shape[1]):
                        past_knowledge[slot, q, j] = knowledge[q, j]
            t = stop
        totals[0] = total + log(product)


@compiled
def _follow(
    y: lf.Array, start: int, stop: int, state: Lanes, system: Any, history: Any, slot: int
) -> Lanes:
    """Move the state's mean with fixed gains, and return the squared standard innovations."""
    transition, _, state_offset, observation, _, offset = system
    means, innovations, _, gains, weights, _, _, _ = history
    k, n, squares = y.shape[1], len(state), broadcast(0.0)
    matrix = transition[min(start, len(transition) - 1)]
    design = observation[min(start, len(observation) - 1)]
    for t in range(start, stop):
        now = min(t, len(means) - 1)
        mean = means[now]
        for j in range(k + n):
            mean[j] = state[j - k] if j >= k else broadcast(0.0)
        for i in range(k):
            if y[t, i] == y[t, i]:
                error = y[t, i] - offset[min(t, len(offset) - 1), i] - mean[i]
                for j in range(n):
                    error -= design[i, j] * mean[k + j]
                innovations[now, i] = error
                squares += error * error * weights[slot, i]
                for j in range(i + 1, k + n):
                    mean[j] += gains[slot, i, j] * error
        for i in range(n):
            x = state_offset[min(t, len(state_offset) - 1), i]
            for j in range(n):
                x += matrix[i, j] * mean[k + j]
            state[i] = x
    return squares


@compiled
def _follow_scalar(
    y: lf.Array, start: int, stop: int, state: Lanes, system: Any, history: Any, slot: int
) -> Lanes:
    """`_follow` for one state and one channel, the commonest case by far, kept in registers."""
    transition, _, state_offset, observation, _, offset = system
    means, innovations, _, gains, weights, _, _, _ = history
    x, gain, squares = state[0], gains[slot, 0, 1], broadcast(0.0)
    a, push, c, shift = transition[0, 0, 0], state_offset[0, 0], observation[0, 0, 0], offset[0, 0]
    for t in range(start, stop):
        error = y[t, 0] - shift - c * x
        squares += error * error
        x += gain * error
        if len(means) > 1:
            means[t, 1], innovations[t, 0] = x, error
        x = a * x + push
    state[0] = x
    return squares * weights[slot, 0]


@compiled
def _join(cov: Lanes, noise_cov: Lanes, state_cov: Lanes, design: Lanes, floors: Lanes) -> None:
    """Join the two covariances, and find the level of rounding in each channel's variance."""
    k, n = design.shape
    for i in range(k):
        for j in range(k):
            cov[i, j] = noise_cov[i, j]
        scale = magnitude(noise_cov[i, i])
        for j in range(n):
            cov[i, k + j] = cov[k + j, i] = broadcast(0.0)
            scale += design[i, j] * design[i, j] * state_cov[j, j]
        floors[i] = _ROUNDING * scale + 1e-300
    for i in range(n):
        for j in range(n):
            cov[k + i, k + j] = state_cov[i, j]


@compiled
def _observe(reach: Lanes, cov: Lanes, row: Lanes, i: int) -> Lanes:
    """Channel i's variance. ``reach`` gets its covariance with each entry from i on."""
    k, variance = len(cov) - len(row), broadcast(0.0)
    for entry in range(i, len(cov)):
        total = cov[i, entry]
        for j in range(len(row)):
            total += row[j] * cov[k + j, entry]
        reach[entry] = total
        if entry >= k:
            variance += row[entry - k] * total
    return variance + reach[i]


@compiled
def _condition(cov: Lanes, gain: Lanes, reach: Lanes, row: Lanes, i: int) -> None:
    """Joseph's update, one side at a time: it holds for any gain, and survives exact sensors."""
    k = len(cov) - len(row)
    for entry in range(i + 1, len(cov)):
        share = gain[entry]
        rest = cov[entry, i] - share * reach[i]
        for j in range(i + 1, len(cov)):
            cov[entry, j] = value = cov[entry, j] - share * reach[j]
            if j >= k:
                rest += value * row[j - k]
        for j in range(i + 1, entry + 1):
            cov[entry, j] -= rest * gain[j]
    for entry in range(i + 1, len(cov)):
        for j in range(i + 1, entry):
            cov[j, entry] = cov[entry, j]


@compiled
def _advance(state_cov: Lanes, moved: Lanes, process_cov: Lanes) -> bool:
    """Replace the state's covariance by the next step's. Is it unchanged in every lane?"""
    settled = True
    for i in range(len(moved)):
        for j in range(i, -1, -1):
            new = moved[i, j] + process_cov[i, j]
            change = (new - state_cov[i, j]) * (1 / _SETTLED)
            state_cov[i, j] = state_cov[j, i] = new
            if settled:
                # Dividing first keeps the test free of underflow in any units.
                across = change / state_cov[i, i] * change if j < i else change
                settled = not anywhere(magnitude(across) > state_cov[j, j])
    return settled
