"""The filter. It tracks the k noises and the n states as one vector of k + n entries.

Channel i observes noise i plus ``observation[i]`` × state exactly, and the channels are taken one
at a time. So correlated noise and any pattern of gaps need no factorisation.

A diffuse start adds ``loading`` × δ to that vector, for d unknowns δ. An observation that depends
on δ is spent on eliminating one of them, as in Gaussian elimination.
"""

from typing import Any

import leastfav as lf
from leastfav_models.kalman._lanes import (
    Lanes,
    anywhere,
    block,
    compiled,
    entry_point,
    log,
    magnitude,
    sandwich,
    spread,
    where,
)

_SETTLED = 2e-14
"""The relative change of the covariance in one step at which it counts as steady."""
_CANCELLED = 1e-11
"""A diffuse loading this small beside the terms that were summed to give it is zero."""
_ROUNDING = 1e-14
"""A variance this small beside its value before the step's other channels is zero."""


@entry_point
def run(
    y: lf.Array,
    changes: Any,
    burn: int,
    dynamics: Any,
    starts: Any,
    histories: Any,
    slots: Any,
    outcomes: Any,
    scratch: Any,
) -> None:
    """Filter ``y`` (T, k) for each block of nodes; `filtering` describes the tuples.

    ``changes[t]`` is the first later step whose gaps or covariance recursion differ from t's.
    """
    steps, k = y.shape
    moved, work, reach, floors, variances = block(scratch, 0)
    for b in range(len(slots)):
        system, history = block(dynamics, b), block(histories, b)
        transition, process_cov, state_offset, observation, noise_cov, offset = system
        _, innovations, covs, gains, weights, loadings, eliminations = history
        state, state_cov = block(starts, b)
        totals, loading, unresolved = block(outcomes, b)
        scalar = k == len(state) == len(state_offset) == len(offset) == 1
        total, product = spread(0.0), spread(1.0)
        t, diffuse = 0, len(loading) > 0
        while t < steps:
            slot = min(t, len(covs) - 1)
            cov, design = covs[slot], observation[min(t, len(observation) - 1)]
            _join(cov, noise_cov[min(t, len(noise_cov) - 1)], state_cov, design, floors)
            for i in range(k):
                if y[t, i] != y[t, i]:
                    continue
                row, gain = design[i], gains[slot, i]
                variance = _observe(reach, cov, row, i)
                weight = where(variance > floors[i], 1 / variance, 0.0)
                for j in range(i, len(cov)):
                    gain[j] = reach[j] * weight
                if diffuse:
                    record = eliminations[slot, i]
                    effect = _eliminate(record, loading, unresolved, row, reach, variance, gain)
                    variance = where(effect, effect * effect, variance)
                    weight, floors[i] = where(effect, 0.0, weight), where(effect, 0.0, floors[i])
                _condition(cov, gain, reach, row, i)
                weights[slot, i], variances[i] = weight, variance
            matrix = transition[min(t, len(transition) - 1)]
            sandwich(moved, matrix, cov, k, work)
            steady = _advance(state_cov, moved, process_cov[min(t, len(process_cov) - 1)])
            steady &= t >= burn and not diffuse
            if diffuse:
                diffuse = _move_loading(loading, loadings[slot], matrix, k)

            regular = True
            for i in range(k):
                regular &= y[t, i] != y[t, i] or not anywhere(1 - (variances[i] > floors[i]))
            # Once the covariance stands still, this step's gains serve until something changes.
            stop = changes[t] if steady and regular else t + 1
            if scalar and stop > t + 1 and y[t, 0] == y[t, 0]:
                squares = _follow_scalar(y, t, stop, state, system, history, slot)
            else:
                squares = _follow(y, t, stop, state, system, history, slot)
            for s in range(slot, min(stop, len(covs))):
                slots[b, s] = slot

            for i in range(k):
                if t < burn or y[t, i] != y[t, i]:
                    continue
                if not regular:
                    _count_faults(totals, y[t, i], innovations[slot, i], variances[i], floors[i])
                # Variances are multiplied up, with a logarithm only when that runs over.
                grown = product * variances[i]
                if stop > t + 1 or anywhere((grown > 1e150) + (magnitude(grown) < 1e-150)):
                    total += (stop - t) * log(variances[i]) + log(product)
                    grown = spread(1.0)
                product = grown
            if t >= burn:
                total += squares
            t = stop
        totals[0] = total + log(product)


@compiled
def _follow(
    y: lf.Array, start: int, stop: int, state: Lanes, system: Any, history: Any, slot: int
) -> Lanes:
    """Move the state's mean with fixed gains, and return the squared standard innovations."""
    transition, _, state_offset, observation, _, offset = system
    means, innovations, _, gains, weights, _, _ = history
    k, n, squares = y.shape[1], len(state), spread(0.0)
    matrix = transition[min(start, len(transition) - 1)]
    design = observation[min(start, len(observation) - 1)]
    for t in range(start, stop):
        now = min(t, len(means) - 1)
        mean = means[now]
        for j in range(k + n):
            mean[j] = state[j - k] if j >= k else spread(0.0)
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
    means, innovations, _, gains, weights, _, _ = history
    x, gain, squares = state[0], gains[slot, 0, 1], spread(0.0)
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
            cov[i, k + j] = cov[k + j, i] = spread(0.0)
            scale += design[i, j] * design[i, j] * state_cov[j, j]
        floors[i] = _ROUNDING * scale + 1e-300
    for i in range(n):
        for j in range(n):
            cov[k + i, k + j] = state_cov[i, j]


@compiled
def _observe(reach: Lanes, cov: Lanes, row: Lanes, i: int) -> Lanes:
    """Channel i's variance. ``reach`` gets its covariance with each entry from i on."""
    k, variance = len(cov) - len(row), spread(0.0)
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


@compiled
def _count_faults(
    totals: Lanes, y: float, innovation: Lanes, variance: Lanes, floor: Lanes
) -> None:
    """Count an observation that has no variance, and whether it misses its certain value."""
    vanished = 1 - (variance > floor)
    totals[1] += vanished * (innovation * innovation > 1e6 * floor + 1e-26 * y * y)
    totals[2] += vanished


@compiled
def _eliminate(
    record: Lanes,
    loading: Lanes,
    unresolved: Lanes,
    row: Lanes,
    reach: Lanes,
    variance: Lanes,
    gain: Lanes,
) -> Lanes:
    """Solve a channel for the unknown on which it depends most, and return that dependence.

    Lanes in which it depends on none are left alone. ``loading[q]`` holds the effect of unknown q
    on the k + n entries and then on the original δ. ``record`` keeps, for the smoother, ``reach``,
    the dependence on each unknown, the variance, and the place of the eliminated unknown or 0.
    """
    size, unknowns = len(reach), len(loading)
    largest = place = spread(0.0)
    for q in range(unknowns):
        record[size + q] = effect = _clean_dot(row, loading[q], size - len(row))
        larger = magnitude(effect) > magnitude(largest)
        largest, place = where(larger, effect, largest), where(larger, size + q, place)
    record[-2], record[-1] = variance, place
    for j in range(size + unknowns):
        share = spread(0.0)
        for q in range(unknowns):
            share = where(place == size + q, loading[q, j] / largest, share)
        for q in range(unknowns):
            loading[q, j] = _cleaned(loading[q, j] - share * record[size + q], loading[q, j])
        if j < size:
            record[j], gain[j] = reach[j], where(place, share, gain[j])
        else:
            unresolved[j - size] -= place == j
    return largest


@compiled
def _move_loading(loading: Lanes, filtered: Lanes, transition: Lanes, k: int) -> bool:
    """Carry the loading on to the next step. Does any state still depend on δ?"""
    remains = False
    for q in range(len(loading)):
        for j in range(len(transition)):
            filtered[q, j] = loading[q, k + j]
        for j in range(len(transition)):
            loading[q, k + j] = moved = _clean_dot(transition[j], filtered[q], 0)
            remains |= anywhere(moved)
    return remains


@compiled
def _clean_dot(left: Lanes, right: Lanes, skip: int) -> Lanes:
    total = terms = spread(0.0)
    for j in range(len(left)):
        term = left[j] * right[skip + j]
        total, terms = total + term, terms + magnitude(term)
    return _cleaned(total, terms)


@compiled
def _cleaned(total: Lanes, term: Lanes) -> Lanes:
    return where(magnitude(total) > _CANCELLED * magnitude(term), total, 0.0)
