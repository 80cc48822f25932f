"""The bound along a path, for any gains. Compiled.

The error is a nominal part plus one term Lδ for each disturbance so far, with E‖δ‖² ≤ 1. In a
direction a its worst root mean square is exactly √(a'Pa) + Σ‖L'a‖. To keep the number of terms
small, two are replaced by [L₁/√p, L₂/√(1 − p)], which covers their sum for any p in (0, 1), and
loses nothing if they have the same shape. The pairs that lose least are merged.

``terms`` is (n, n, M), with the factor of P first. A term's age is negative if its place is free.
"""

import math

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Indices, Steps
from leastfav_wasserstein.solver.compiled.compiling import helper
from leastfav_wasserstein.solver.compiled.small import (
    add_product,
    at,
    identity,
    inner,
    orthonormalise,
    product,
    side_by_side,
    zeros,
)
from leastfav_wasserstein.solver.matrices import EPSILON

_MERGED_AT_ONCE = 6
_ROUNDING = 1 + 1e-9
_FORGOTTEN = 1e-11
"""Once older errors have shrunk by this factor, the allowance for rounding covers them."""


@toolkit.compile_cached
def carry(
    steps: Steps,
    gains: lf.Array,
    rows: Indices,
    readouts: lf.Array,
    terms: lf.Array,
    ages: lf.Array,
    excess: lf.Array,
    sums: lf.Array,
    t: int,
    budget: int,
    allowed: float,
) -> int:
    """Carry the ``terms`` through the steps from ``t`` on, and return the step that was reached.

    Step t has the gain in row ``rows``[t], and steps with one row have the same matrices. It sets
    ``sums``[t] to the nominal variances and the sums of the terms' lengths, for each state and
    then for their total. Given ``readouts``, those are for that step's matrix times the error.
    It stops early once a state's ``excess``, the share of its bound that merging seems to have
    added, is more than is ``allowed``.
    """
    n, _, count = terms.shape
    current, power, peaks = terms.reshape((n, n * count)), identity(n), np.zeros(n)
    largest = 0.0
    for _ in range(budget):
        if t == len(rows) or largest > allowed:
            break
        gain = gains[rows[t]]
        kept = add_product(identity(n), -1.0, gain, at(steps.observation, t))
        closed_loop = product(kept, at(steps.transition, t))
        current = closed_loop @ current
        noises = product(kept, at(steps.process, t)), product(gain, at(steps.noise, t))
        _put(
            current, count, t - t, side_by_side(_term(current, count, t - t), side_by_side(*noises))
        )
        free = 0
        for j in range(1, count):
            ages[j], free = ages[j] + (ages[j] >= 0), free + (ages[j] < 0)
        for fresh in (
            product(kept, at(steps.state_reach, t)),
            product(gain, at(steps.noise_reach, t)),
        ):
            if count > 1 and inner(fresh, fresh):
                place = _free_place(ages)
                _put(current, count, place, fresh)
                ages[place], free = 0, free - 1
        shown = readouts[t] @ current if len(readouts) else current
        lengths = _measure(shown, count, sums[t])
        if count > 1 and free < 2:
            largest = _merge(current, ages, excess, lengths, sums[t])

        # In a run of equal steps, the terms stop changing once the run's start is forgotten.
        t, settled = t + 1, not len(readouts)
        if not (settled and t < len(rows) and rows[t] == rows[t - 1]):
            peaks[0] = -1
            continue
        if peaks[0] < 0 or not peaks.any():
            power, peaks, settled = identity(n), np.zeros(n), False
        else:
            power = product(closed_loop, power)
        for i in range(n):
            peaks[i] = max(peaks[i], math.sqrt(sums[t - 1, 0, i]) + sums[t - 1, 1, i] + 1e-150)
        for i in range(n):
            left = 0.0
            for j in range(n):
                left += abs(power[i, j]) * peaks[j]
            settled &= left <= _FORGOTTEN * (math.sqrt(sums[t - 1, 0, i]) + sums[t - 1, 1, i])
        while settled and t < len(rows) and rows[t] == rows[t - 1]:
            for i in range(n + 1):
                sums[t, 0, i], sums[t, 1, i] = sums[t - 1, 0, i], sums[t - 1, 1, i]
            t, peaks[0] = t + 1, -1
    flat = terms.reshape((n, n * count))
    for i in range(n):
        for j in range(n * count):
            flat[i, j] = current[i, j]
    return t


@toolkit.compile_cached
def to_risks(sums: lf.Array, totals: lf.Array, each: lf.Array) -> None:
    """Fill in the bounds. ``each`` arrives with the estimates, whose spacing is an error too."""
    n = each.shape[1]
    for t in range(len(sums)):
        total = spacings = 0.0
        for i in range(n + 1):
            bound = _ROUNDING * (math.sqrt(sums[t, 0, i]) + sums[t, 1, i]) ** 2
            bound = bound if bound < math.inf else math.inf  # an overflow leaves NaN
            if i == n:
                totals[t] = min(max(bound, spacings), total)
            else:
                spacing = (EPSILON * each[t, i]) ** 2
                each[t, i] = max(bound, spacing)
                total, spacings = total + each[t, i], spacings + spacing


@helper
def _term(terms: lf.Array, count: int, place: int) -> lf.Array:
    n = len(terms)
    factor = zeros(n, n)
    for i in range(n):
        for j in range(n):
            factor[i, j] = terms[i, j * count + place]
    return factor


@helper
def _put(terms: lf.Array, count: int, place: int, factor: lf.Array) -> None:
    n = len(terms)
    if factor.shape[1] > n:
        factor = orthonormalise(factor)
    for i in range(n):
        for j in range(n):
            terms[i, j * count + place] = factor[i, j] if j < factor.shape[1] else 0.0


@helper
def _free_place(ages: lf.Array) -> int:
    place = 1
    while ages[place] >= 0:
        place += 1
    return place


@helper
def _measure(terms: lf.Array, count: int, sums: lf.Array) -> lf.Array:
    """Fill in the ``sums``, and return the length (n, M) of each term in each state.

    In total a term's length is its largest singular value. That of its Gram matrix is at most the
    Frobenius norm, and at most Gershgorin's bound in the units of the lengths.
    """
    n = len(terms)
    lengths, row_sums, entries, squares = (
        zeros(n, count),
        zeros(n, count),
        np.zeros(count),
        np.zeros(count),
    )
    for i in range(n):
        for other in range(i, -1, -1):
            for term in range(count):
                entries[term] = 0
            for j in range(n):
                first = np.uint64(j * count)  # unsigned, so that the loop is vectorised
                for term in range(np.uint64(count)):
                    entries[term] += terms[i, first + term] * terms[other, first + term]
            if other == i:
                for term in range(count):
                    lengths[i, term] = math.sqrt(entries[term])
                    row_sums[i, term] += entries[term] * lengths[i, term]
                    squares[term] += entries[term] ** 2
            else:
                for term in range(count):
                    row_sums[i, term] += abs(entries[term]) * lengths[other, term]
                    row_sums[other, term] += abs(entries[term]) * lengths[i, term]
                    squares[term] += 2 * entries[term] ** 2
    sums[0, n] = sums[1, n] = 0
    for term in range(count):
        entries[term] = 0
    for i in range(n):
        total = 0.0
        for term in range(1, count):
            total += lengths[i, term]
        for term in range(count):
            entries[term] = max(entries[term], row_sums[i, term] / (lengths[i, term] + 1e-300))
        sums[0, i], sums[1, i] = lengths[i, 0] ** 2, total
        sums[0, n] += sums[0, i]
    for term in range(1, count):
        sums[1, n] += math.sqrt(min(entries[term], math.sqrt(squares[term])))
    return lengths


@helper
def _merge(
    terms: lf.Array, ages: lf.Array, excess: lf.Array, lengths: lf.Array, sums: lf.Array
) -> float:
    """Free some places, by the merges that lengthen the bounds least; return the largest excess.

    A loss counts relative to the state's bound, and for as long as the state remembers it.
    """
    n, count = lengths.shape
    sizes, losses, memories = np.zeros(count), zeros(count, count), np.zeros(n)
    merges, largest = max(_MERGED_AT_ONCE, count // 6), 0.0
    for i in range(n):
        memory = 0.0
        for term in range(1, count):
            memory += (1 + ages[term]) * lengths[i, term]
        memories[i] = max(memory / (sums[1, i] + 1e-300), 1.0)
        excess[i] *= math.exp(-merges / 2 / memories[i])
        weight = memories[i] / (math.sqrt(sums[0, i]) + sums[1, i] + 1e-300)
        for term in range(count):
            lengths[i, term] *= weight
            sizes[term] += lengths[i, term]
    for term in range(2, count):
        _fill_losses(losses, lengths, sizes, term, term)
    for _ in range(merges):
        least, kept, freed = math.inf, count - 2, count - 1
        for one in range(2, count):
            if ages[one] >= 0:
                for two in range(1, one):
                    if not losses[one, two] >= least and ages[two] >= 0:
                        least, kept, freed = losses[one, two], two, one
        shares = (sizes[kept] + 1e-150, sizes[freed] + 1e-150)
        first, second = (shares[0] + shares[1]) / shares[0], (shares[0] + shares[1]) / shares[1]
        joined = zeros(n, 2 * n)
        for i in range(n):
            for j in range(n):
                joined[i, j] = terms[i, j * count + kept] * math.sqrt(first)
                joined[i, n + j] = terms[i, j * count + freed] * math.sqrt(second)
                terms[i, j * count + freed] = 0
        _put(terms, count, kept, joined)
        ages[kept], ages[freed], sizes[kept] = ages[kept] / first + ages[freed] / second, -1, 0
        for i in range(n):
            both = first * lengths[i, kept] ** 2 + second * lengths[i, freed] ** 2
            excess[i] += (math.sqrt(both) - lengths[i, kept] - lengths[i, freed]) / memories[i]
            lengths[i, kept], largest = math.sqrt(both), max(largest, excess[i])
            sizes[kept] += lengths[i, kept]
        _fill_losses(losses, lengths, sizes, kept, count)
        for term in range(kept + 1, count):
            losses[term, kept] = losses[kept, term]
    return largest


@helper
def _fill_losses(
    losses: lf.Array, lengths: lf.Array, sizes: lf.Array, term: int, count: int
) -> None:
    """What merging ``term`` with each of the first ``count`` would add to the sum of lengths."""
    ratios, size = np.zeros(count), sizes[term] + 1e-150
    for other in range(count):
        ratios[other] = (sizes[other] + 1e-150) / size
        losses[term, other] = -size - sizes[other]
    for i in range(len(lengths)):
        own = lengths[i, term] ** 2
        for other in range(count):
            both = own + lengths[i, other] ** 2 / ratios[other]
            losses[term, other] += math.sqrt(both * (1 + ratios[other]))
