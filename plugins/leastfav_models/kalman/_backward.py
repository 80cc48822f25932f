"""The smoother, which runs the filter's record backwards and inverts no matrix.

Later observations correct the filtered mean by G r and its covariance by −G N G', where G is the
filtered covariance beside the diffuse loading. So ``pull`` (r) and ``information`` (N) have
k + n + d entries: the noises, the states and the diffuse unknowns.
"""

from typing import Any

import leastfav as lf
from leastfav_models.kalman._lanes import (
    add_dot,
    add_scaled,
    clear,
    compiled,
    copy,
    entry_point,
    is_zero,
    multiply,
    transpose,
)

Array = lf.Array


@entry_point
def run(
    y: Array,
    transposed: Array,
    observation: Array,
    history: Any,
    places: Any,
    moments: Array,
    scratch: Any,
) -> None:
    """Write the means and variances of step t to ``moments[places[t]]``, unless that is -1."""
    means, innovations, slots, covs, gains, weights, loadings, eliminations = history
    pull, information, vector, other_vector, matrix, step, number = scratch
    k, n = y.shape[1], transposed.shape[1]
    size = k + n

    for t in range(len(y) - 1, -1, -1):
        slot = slots[t]
        if places[t] >= 0:
            mean, variance = moments[places[t], 0], moments[places[t], 1]
            copy(mean, means[t, k:])
            for j in range(n):
                copy(vector[:n], covs[slot, k + j, k:])
                copy(variance[j : j + 1], vector[j:])
                for q in range(loadings.shape[1]):
                    copy(vector[n + q : n + q + 1], loadings[slot, q, j:])
                add_dot(mean[j], vector[:-k], pull[k:], 1.0)
                _combine(other_vector, information[k:], vector[:-k])
                add_dot(variance[j], vector[:-k], other_vector[k:], -1.0)
            if places[t] == 0:
                return

        design = observation[min(t, len(observation) - 1)]
        for i in range(k - 1, -1, -1):
            if y[t, i] == y[t, i]:
                gain, weight, innovation = gains[slot, i], weights[slot, i], innovations[t, i]
                clear(vector)
                copy(vector[k:size], design[i])
                for w in range(len(weight)):
                    vector[i, w] = 1.0
                    number[w] = weight[w] * innovation[w]
                add_dot(number, gain, pull, -1.0)
                add_scaled(pull, vector, number, 1.0)
                _inform(information, vector, gain, weight, other_vector)
                if len(pull) > size and not is_zero(eliminations[slot, i, -1]):
                    _recover(pull, information, eliminations[slot, i], vector, innovation, i)

        # Back through the transition, which forgets the noises and leaves δ alone.
        for j in range(n):
            copy(step[k + j, k:size], transposed[min(t - 1, len(transposed) - 1), j])
        clear(vector)
        for j in range(k, len(pull)):
            add_dot(vector[j], step[j], pull, 1.0)
        copy(pull, vector)
        multiply(matrix, step, information)
        transpose(matrix)
        multiply(information, step, matrix)


@compiled
def _combine(out: Array, rows: Array, factors: Array) -> None:
    clear(out)
    for j in range(len(factors)):
        if not is_zero(factors[j]):
            add_scaled(out, rows[j], factors[j], 1.0)


@compiled
def _inform(information: Array, row: Array, gain: Array, weight: Array, work: Array) -> None:
    """N ← L' N L + weight × row row', where L = I − gain row'."""
    for side in range(2):
        _combine(work, information, gain)
        if side:
            add_scaled(work, row, weight, -1.0)
        for j in range(len(row)):
            if not is_zero(row[j]):
                add_scaled(information[j], work, row[j], -1.0)
        transpose(information)


@compiled
def _recover(
    pull: Array, information: Array, record: Array, row: Array, innovation: Array, i: int
) -> None:
    """Back-substitute for the unknown that channel i eliminated."""
    total = len(pull)
    for w in range(len(innovation)):
        if record[-1, w] == 0:
            continue
        p = int(record[-1, w])
        effect, rest, explained = record[p, w], innovation[w], 0.0
        for j in range(i, total):
            if j != p:
                rest -= record[j, w] * pull[j, w]
                shared = 0.0
                for other in range(i, total):
                    if other != p:
                        shared += information[j, other, w] * record[other, w]
                explained += record[j, w] * shared
                information[j, p, w] = information[p, j, w] = (row[j, w] - shared) / effect
        pull[p, w] = rest / effect
        information[p, p, w] = (explained - record[-2, w]) / (effect * effect)
