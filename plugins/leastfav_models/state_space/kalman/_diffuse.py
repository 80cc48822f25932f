"""A diffuse start, as a least-squares problem beside the filter.

The filter runs as if the d unknowns δ of the start were 0, and ``loading`` tracks how its mean
would move with each. Every innovation is then one equation in δ. The equations are kept in
triangular form by Givens rotations without square roots, so δ may stay ill-determined for a long
while, as under a seasonal pattern of long period, at no cost in accuracy. The usual exact diffuse
filter fails there, because it solves for δ from the first d observations.

An equation is the row (constant, d coefficients). Row q of ``knowledge`` is an equation whose first
nonzero coefficient is a 1 for unknown q, then its variance, and then 1 if it exists yet.
"""

from leastfav_models.state_space.kalman._lanes import (
    Lanes,
    anywhere,
    broadcast,
    compiled,
    magnitude,
    where,
)

_CANCELLED = 1e-11
"""A coefficient this small beside the terms that were summed to give it is zero."""
_FADED = 1e-110
"""Terms that have decayed to this size are about to lose their digits to underflow."""
_FORGOTTEN = 1e-15
"""A loading this small beside its largest value no longer matters."""


@compiled
def cleaned(total: Lanes, terms: Lanes) -> Lanes:
    return where(magnitude(total) < _CANCELLED * terms, 0.0, total)


@compiled
def observe(
    row: Lanes, terms: Lanes, heights: Lanes, loading: Lanes, design: Lanes, gain: Lanes, i: int
) -> None:
    """Find how channel i's innovation moves with δ, and update ``loading`` as the mean was.

    Rounding in a coefficient is judged by ``heights``, the largest terms that it has had so far.
    """
    k = len(gain) - len(design)
    for q in range(len(loading)):
        total, size = loading[q, i], magnitude(loading[q, i])
        for j in range(len(design)):
            term = design[j] * loading[q, k + j]
            total, size = total + term, size + magnitude(term)
        row[1 + q] = 0 - total
        terms[1 + q] = heights[q] = where(size > heights[q], size, heights[q])
        for j in range(i + 1, len(gain)):
            loading[q, j] = cleaned(loading[q, j] - gain[j] * total, magnitude(loading[q, j]))


@compiled
def reduce(
    row: Lanes, terms: Lanes, variance: Lanes, knowledge: Lanes, absorb: bool
) -> tuple[Lanes, Lanes]:
    """Take δ out of an equation, whose constant becomes its mean given the ``knowledge``.

    Returns its variance, and its coefficient for an unknown of which nothing is known, or 0. With
    ``absorb``, the equation is then observed to be 0, and ``knowledge`` learns from that.
    """
    unknowns, pivot = len(knowledge), broadcast(0.0)
    for q in range(unknowns):
        # Rounding matters only where it would pass for first knowledge, or for a variance.
        clean = cleaned(row[1 + q], terms[1 + q] + _FADED)
        x = where(pivot, 0.0, where(knowledge[q, -1] * variance, row[1 + q], clean))
        if not anywhere(x):
            continue
        own = knowledge[q, -2]
        fresh, total = where(knowledge[q, -1], 0.0, x), variance + x * x * own
        keep = where(fresh, 0.0, where(total, variance / total, 1.0))
        take = where(fresh, 1 / x, where(total, x * own / total, 0.0))
        for j in range(1 + unknowns):
            if j == 0 or j > 1 + q:
                given, known = row[j], knowledge[q, j]
                row[j], terms[j] = given - x * known, terms[j] + magnitude(x * known)
                if absorb:
                    knowledge[q, j] = keep * known + take * given
        if absorb:
            knowledge[q, -2] = where(fresh, variance * take * take, own * keep)
            knowledge[q, -1] = knowledge[q, 1 + q] = where(fresh, 1.0, knowledge[q, -1])
        variance, pivot = total, pivot + fresh
    return variance, pivot


@compiled
def advance(
    loading: Lanes, filtered: Lanes, largest: Lanes, knowledge: Lanes, transition: Lanes
) -> bool:
    """Carry the loading on to the next step. Does δ still matter?"""
    n, matters, known = len(transition), broadcast(0.0), broadcast(1.0)
    k = loading.shape[1] - n
    for q in range(len(loading)):
        known *= knowledge[q, -1]
    for q in range(len(loading)):
        for j in range(n):
            filtered[q, j] = loading[q, k + j]
        for j in range(k + n):
            total = size = broadcast(0.0)
            if j >= k:
                for inner in range(n):
                    term = transition[j - k, inner] * filtered[q, inner]
                    total, size = total + term, size + magnitude(term)
            loading[q, j] = total = cleaned(total, size)
            size = magnitude(total)
            largest[q, j] = known * where(size > largest[q, j], size, largest[q, j])
            matters += size > _FORGOTTEN * largest[q, j]
    return bool(anywhere(matters))
