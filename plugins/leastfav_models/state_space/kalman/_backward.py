"""Moments from the filter's record. The smoother runs it backwards and inverts no matrix.

Later observations correct the filtered mean by P r and its covariance P by −P N P. As in the
filter, r (``pull``) and N (``information``) cover the k noises and the n states. There is one r for
the sample, and one for the loading of each diffuse unknown.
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
    magnitude,
    sandwich,
    where,
)

_INFINITY = float("inf")


@toolkit.compile_cached
def run(
    y: lf.Array,
    places: Any,
    smooth: bool,
    given: Any,
    histories: Any,
    slots: Any,
    scratch: Any,
    halt: Any,
) -> None:
    """Write the moments of ``readout`` × state at step t to ``moments[:, places[t]]``.

    They are conditional on all of y if ``smooth``, and on y up to t otherwise. A place of -1 asks
    for nothing.
    """
    for b in range(len(slots)):
        transposed, observation, readout, final, moments = block(given, b)
        means, innovations, covs, gains, weights, loadings, effects, knowledge = block(histories, b)
        pull, information, row, terms, reach, work, moved, half = block(scratch, b)
        k, size = y.shape[1], len(information)
        for t in range(len(y) - 1, -1, -1):
            slot, place = slots[b, t], places[t]
            wanted = readout[min(t, len(readout) - 1)]
            for out in range(len(wanted) if place >= 0 else 0):
                variance = _read(row, terms, reach, wanted[out], means[t], loadings[t], covs[slot])
                if smooth:
                    variance -= _quadratic(work, information, reach, k)
                    for column in range(len(pull)):
                        for j in range(k, size):
                            term = reach[j] * pull[column, j]
                            row[column] += term
                            terms[column] += magnitude(term)
                known = final if smooth else knowledge[t]
                variance, unknown = _diffuse.reduce(row, terms, variance, known, False)
                moments[0, place, out] = row[0]
                moments[1, place, out] = where(unknown, _INFINITY, where(variance < 0, 0, variance))
            if place == 0 or halt[0]:
                break
            if not smooth:
                continue

            design = observation[min(t, len(observation) - 1)]
            for i in range(k - 1, -1, -1):
                if y[t, i] == y[t, i]:
                    for j in range(i, size):
                        reach[j] = design[i, j - k] if j >= k else broadcast(j == i)
                    for column in range(len(pull)):
                        row[column] = effects[t, i, column - 1] if column else innovations[t, i]
                    _undo(pull, information, reach, row, gains[slot, i], weights[slot, i], work, i)
            _step_back(
                pull, information, transposed[min(t, len(transposed)) - 1], work, moved, half
            )


@compiled
def _read(
    row: Lanes, terms: Lanes, reach: Lanes, wanted: Lanes, mean: Lanes, loading: Lanes, cov: Lanes
) -> Lanes:
    """The filtered variance of ``wanted`` · state, for a known δ.

    ``row`` gets its mean as an equation in δ, and ``reach`` its covariance with each state.
    """
    k, variance = len(cov) - len(wanted), broadcast(0.0)
    for column in range(len(row)):
        row[column] = terms[column] = broadcast(0.0)
    for j in range(k, len(cov)):
        reach[j] = broadcast(0.0)
    for state in range(len(wanted)):
        factor = wanted[state]
        if anywhere(factor):
            for column in range(len(row)):
                term = factor * (loading[column - 1, state] if column else mean[k + state])
                row[column] += term
                terms[column] += magnitude(term)
            for j in range(k, len(cov)):
                reach[j] += factor * cov[k + state, j]
    for state in range(len(wanted)):
        variance += wanted[state] * reach[k + state]
    return variance


@compiled
def _undo(
    pull: Lanes,
    information: Lanes,
    z: Lanes,
    innovations: Lanes,
    gain: Lanes,
    weight: Lanes,
    work: Lanes,
    i: int,
) -> None:
    """r ← L' r + z × weight × innovation and N ← L' N L + weight × z z', with L = I − gain z'."""
    for column in range(len(pull)):
        surprise = weight * innovations[column]
        for j in range(i, len(z)):
            surprise -= gain[j] * pull[column, j]
        for j in range(i, len(z)):
            pull[column, j] += z[j] * surprise
    curvature = weight + _quadratic(work, information, gain, i)
    for j in range(i, len(z)):
        for p in range(i, j + 1):
            change = z[j] * (curvature * z[p] - work[p]) - work[j] * z[p]
            information[j, p] = information[p, j] = information[j, p] + change


@compiled
def _step_back(
    pull: Lanes, information: Lanes, transposed: Lanes, work: Lanes, moved: Lanes, half: Lanes
) -> None:
    """Go back through the transition, which forgets the noises."""
    size, n = len(information), len(transposed)
    k = size - n
    for column in range(len(pull)):
        for j in range(n):
            total = broadcast(0.0)
            for p in range(n):
                total += transposed[j, p] * pull[column, k + p]
            work[j] = total
        for j in range(size):
            pull[column, j] = work[j - k] if j >= k else broadcast(0.0)
    sandwich(moved, transposed, information, k, half)
    for j in range(size):
        for p in range(size):
            information[j, p] = moved[j - k, p - k] if min(j, p) >= k else broadcast(0.0)


@compiled
def _quadratic(product: Lanes, matrix: Lanes, vector: Lanes, start: int) -> Lanes:
    """vector' × matrix × vector, over the entries from ``start`` on; ``product`` gets its half."""
    total = broadcast(0.0)
    for j in range(start, len(matrix)):
        entry = broadcast(0.0)
        for p in range(start, len(matrix)):
            entry += matrix[j, p] * vector[p]
        product[j] = entry
        total += entry * vector[j]
    return total
