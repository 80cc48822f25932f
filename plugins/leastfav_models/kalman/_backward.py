"""The smoother, which runs the filter's record backwards and inverts no matrix.

Later observations correct the filtered mean by G r and its covariance by −G N G', where G is the
filtered covariance beside the diffuse loading. So ``pull`` (r) and ``information`` (N) have
k + n + d entries: the noises, the states and the diffuse unknowns.
"""

from typing import Any

import leastfav as lf
from leastfav_models.kalman._lanes import (
    Lanes,
    anywhere,
    block,
    compiled,
    entry_point,
    sandwich,
    spread,
    where,
)


@entry_point
def run(
    y: lf.Array, places: Any, dynamics: Any, histories: Any, slots: Any, outputs: Any, scratch: Any
) -> None:
    """Write the means and variances of step t to ``moments[:, places[t]]``, unless that is -1."""
    steps, k = y.shape
    for b in range(len(slots)):
        transition, _, _, observation, _, _ = block(dynamics, b)
        means, innovations, covs, gains, weights, loadings, eliminations = block(histories, b)
        (moments,) = block(outputs, b)
        pull, information, row, work, back, moved, half = block(scratch, b)
        size, total = means.shape[1], len(pull)
        for t in range(steps - 1, -1, -1):
            slot, place = slots[b, t], places[t]
            if place >= 0:
                for j in range(k, size):
                    mean, variance = means[t, j], covs[slot, j, j]
                    for p in range(k, total):
                        row[p] = covs[slot, j, p] if p < size else loadings[slot, p - size, j - k]
                        mean += row[p] * pull[p]
                    variance -= _quadratic(work, information, row, k, total)
                    moments[0, place, j - k] = mean
                    moments[1, place, j - k] = where(variance < 0, 0.0, variance)
                if place == 0:
                    break

            for i in range(k - 1, -1, -1):
                if y[t, i] != y[t, i]:
                    continue
                # r ← L' r + row × weight × innovation and N ← L' N L + weight × row row',
                # where L = I − gain row'.
                gain, weight = gains[slot, i], weights[slot, i]
                surprise = weight * innovations[t, i]
                for j in range(i, total):
                    row[j] = spread(j == i)
                    if k <= j < size:
                        row[j] = observation[min(t, len(observation) - 1), i, j - k]
                    if j < size:
                        surprise -= gain[j] * pull[j]
                curvature = weight + _quadratic(work, information, gain, i, size)
                for j in range(i, total):
                    pull[j] += row[j] * surprise
                    for p in range(i, j + 1):
                        change = row[j] * (curvature * row[p] - work[p]) - work[j] * row[p]
                        information[j, p] = information[p, j] = information[j, p] + change
                if total > size and anywhere(eliminations[slot, i, -1]):
                    record = eliminations[slot, i]
                    _recover(pull, information, record, row, work, innovations[t, i], i)

            # Back through the transition, which forgets the noises and leaves δ alone.
            step = min(t - 1, len(transition) - 1)
            for j in range(total - k):
                work[j] = spread(0.0)
                for p in range(total - k):
                    if max(j, p) < size - k:
                        back[j, p] = transition[step, p, j]
                    work[j] += back[j, p] * pull[k + p]
            sandwich(moved, back, information, k, half)
            for j in range(total):
                pull[j] = work[j - k] if j >= k else spread(0.0)
                for p in range(total):
                    information[j, p] = moved[j - k, p - k] if min(j, p) >= k else spread(0.0)


@compiled
def _quadratic(product: Lanes, matrix: Lanes, vector: Lanes, start: int, stop: int) -> Lanes:
    """v' × matrix × v, where v is ``vector`` from ``start`` to ``stop`` and 0 elsewhere.

    ``product`` gets matrix × v, from ``start`` on.
    """
    total = spread(0.0)
    for j in range(start, len(matrix)):
        entry = spread(0.0)
        for p in range(start, stop):
            entry += matrix[j, p] * vector[p]
        product[j] = entry
        if j < stop:
            total += entry * vector[j]
    return total


@compiled
def _recover(
    pull: Lanes, information: Lanes, record: Lanes, row: Lanes, work: Lanes, rest: Lanes, i: int
) -> None:
    """Back-substitute for the unknown that channel i eliminated; ``rest`` is its innovation."""
    total = len(pull)
    unexplained = _quadratic(work, information, record, i, total) - record[-2]
    for j in range(i, total):
        rest -= record[j] * pull[j]
    for p in range(i + 1, total):
        chosen, effect = record[-1] == p, record[p]
        pull[p] = where(chosen, rest / effect, pull[p])
        for j in range(i, total):
            entry = (unexplained / effect if j == p else row[j] - work[j]) / effect
            information[j, p] = information[p, j] = where(chosen, entry, information[j, p])
