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
        transition, process_cov, state_offset, observation, noise_cov, offset = block(dynamics, b)
        state, state_cov = block(starts, b)
        means, innovations, covs, gains, weights, loadings, eliminations = block(histories, b)
        totals, loading, unresolved = block(outcomes, b)
        n, diffuse = len(state), len(loading) > 0
        total, product = spread(0.0), spread(1.0)
        t, slot, steady = 0, 0, False
        while t < steps:
            stop = t + 1
            if steady:
                stop = changes[t]
                for i in range(k):
                    if y[t, i] == y[t, i]:
                        total += (stop - t) * log(variances[i])
            else:
                slot = min(t, len(covs) - 1)
                cov, design = covs[slot], observation[min(t, len(observation) - 1)]
                _join(cov, noise_cov[min(t, len(noise_cov) - 1)], state_cov, design, floors)
                for i in range(k):
                    if y[t, i] != y[t, i]:
                        continue
                    row, gain = design[i], gains[slot, i]
                    variance = _observe(reach, cov, row, i)
                    weight = where(variance > floors[i], 1 / variance, 0.0)
                    for j in range(i, k + n):
                        gain[j] = reach[j] * weight
                    if diffuse:
                        record = eliminations[slot, i]
                        effect = _eliminate(record, loading, unresolved, row, reach, variance, gain)
                        variance = where(effect, effect * effect, variance)
                        weight, floors[i] = (
                            where(effect, 0.0, weight),
                            where(effect, 0.0, floors[i]),
                        )
                    _condition(cov, gain, reach, row, i)
                    weights[slot, i], variances[i] = weight, variance
                    if t >= burn:
                        # Variances are multiplied up, with a logarithm only when that runs over.
                        grown = product * variance
                        if anywhere((grown > 1e150) + (1e-150 > magnitude(grown))):
                            total, grown = total + log(product), variance
                        product = grown

            if steady and k == n == len(state_offset) == len(offset) == 1 and y[t, 0] == y[t, 0]:
                # The commonest case by far, kept in registers.
                x, z, shift, push = state[0], observation[0, 0, 0], offset[0, 0], state_offset[0, 0]
                a, g, squares = transition[0, 0, 0], gains[slot, 0, 1], spread(0.0)
                for s in range(t, stop):
                    error = y[s, 0] - shift - z * x
                    squares += error * error
                    x += g * error
                    if len(means) > 1:
                        slots[b, s], means[s, 1], innovations[s, 0] = slot, x, error
                    x = a * x + push
                state[0], total = x, total + squares * weights[slot, 0]
            else:
                for s in range(t, stop):
                    now, seen = min(s, len(means) - 1), min(s, len(observation) - 1)
                    slots[b, now] = slot
                    for j in range(k + n):
                        means[now, j] = state[j - k] if j >= k else spread(0.0)
                    for i in range(k):
                        if y[s, i] == y[s, i]:
                            error = y[s, i] - offset[min(s, len(offset) - 1), i] - means[now, i]
                            for j in range(n):
                                error -= observation[seen, i, j] * means[now, k + j]
                            innovations[now, i] = error
                            if s >= burn:
                                total += error * error * weights[slot, i]
                            for j in range(i + 1, k + n):
                                means[now, j] += gains[slot, i, j] * error
                    step = min(s, len(transition) - 1)
                    for i in range(n):
                        x = state_offset[min(s, len(state_offset) - 1), i]
                        for j in range(n):
                            x += transition[step, i, j] * means[now, k + j]
                        state[i] = x

            if steady:
                steady = False
            else:
                regular = t < burn or _check(totals, y[t], innovations[slot], variances, floors)
                matrix = transition[min(t, len(transition) - 1)]
                sandwich(moved, matrix, covs[slot], k, work)
                settled = _advance(state_cov, moved, process_cov[min(t, len(process_cov) - 1)])
                steady = settled and regular and t >= burn and changes[t] > stop and not diffuse
                if diffuse:
                    diffuse = _move_loading(loading, loadings[slot], matrix, k)
            t = stop
        totals[0] = total + log(product)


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
                settled = not anywhere(change / state_cov[i, i] * (change / state_cov[j, j]) > 1)
    return settled


@compiled
def _check(totals: Lanes, y: lf.Array, innovations: Lanes, variances: Lanes, floors: Lanes) -> bool:
    """Has every observation a variance? If not, count it as impossible or as without density."""
    regular = True
    for i in range(len(y)):
        vanished = 1 - (variances[i] > floors[i])
        if y[i] == y[i] and anywhere(vanished):
            missed = innovations[i] * innovations[i] > 1e6 * floors[i] + 1e-26 * y[i] * y[i]
            totals[1] += vanished * missed
            totals[2] += vanished
            regular = False
    return regular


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
