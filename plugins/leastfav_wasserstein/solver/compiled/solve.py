"""Solve a game of two sources from the last one, by Newton's method."""

import math

import leastfav as lf
from leastfav_wasserstein.solver.certificate import bracket
from leastfav_wasserstein.solver.compiled.compiling import helper
from leastfav_wasserstein.solver.compiled.moves import Source, attack, best_reply, respond, rounding
from leastfav_wasserstein.solver.compiled.newton import (
    load_of,
    risk_system,
    slack_of,
    step_with_barrier,
)
from leastfav_wasserstein.solver.compiled.small import (
    add,
    cholesky,
    divide,
    identity,
    inner,
    scale,
    times,
    zeros,
)

_AIM = 0.5
"""The share of the tolerance to aim for."""
_MOST_UNKNOWNS = 250
"""With more entries in the gain, the general solver's Newton step is as fast."""


@helper
def solve(
    sources: tuple[Source, Source],
    gain: lf.Array,
    terms: lf.Array,
    multiplier: lf.Array,
    far: float,
    tol: float,
    trials: int,
) -> tuple[lf.Array, float, float, int]:
    """Improve the ``gain``, each source's ``terms`` (see `respond`) and Λ, all in place.

    Returns the `attack` and the bounds. The upper one is infinite unless the gap meets ``tol``. A
    zero Λ ignores the slack until the end, which suits a saddle point. If the start's relative gap
    is above ``far``, the first step is the best reply to its attack. The trials used come last.
    """
    (n, m), size = gain.shape, gain.size
    robust = sources[0].reach.size + sources[1].reach.size > 0
    coupled = robust and multiplier[0, 0] > 0
    step = change = slack = last_slack = inverse = joint = reply = root = zeros(n, n - n)
    loads, used = (root, root), 0
    length, rise, merit, barrier, upper, lower, met = 0.0, 1e-3, math.inf, 0.0, 0.0, 0.0, False
    # With nothing to be robust to, a reply is exact, and a second one removes its rounding.
    owed = 0 if coupled else 1 if robust else 2
    for trial in range(trials if size <= _MOST_UNKNOWNS or not robust else 0):
        shares = respond(sources[0], gain, terms[0]), respond(sources[1], gain, terms[1])
        upper, volume = shares[0] + shares[1], 0.0
        if robust:
            loads = load_of(sources[0], terms[0, 0, 0]), load_of(sources[1], terms[1, 0, 0])
        if coupled:
            slack = slack_of(loads[0], loads[1], n)
            pivots, inverse = times(1.0, slack), identity(n)
            inside = cholesky(add(times(1.0, slack), -0.01, last_slack)).size > 0
            for i in range(n if inside and divide(pivots, inverse) else 0):
                volume += math.log(pivots[i, i])
            volume = volume if inside else math.nan
        back = 0.0
        if not upper - barrier * volume < merit + 1e-12 * upper:
            for s in range(2 if length == 0 else 0):  # the start's prices are too low
                terms[s, 0, 0] *= 1 + rise * (coupled or math.isnan(shares[s]))
            back, length, rise = -0.3 * length, 0.7 * length, 3 * rise
        else:
            if coupled:
                while (
                    length > 1e-6
                    and not cholesky(add(times(0.95, multiplier), length, change)).size
                ):
                    length *= 0.7
                root = cholesky(add(multiplier, length, change))
            if far < 1 or owed <= 0 or not robust:
                joint = attack(sources, terms, root)
                lower, reply = best_reply(joint, n)
            gap, used = upper - lower, trial
            # A start that is still good enough is kept, or a steady state would never be reached.
            if owed <= 0 and gap <= (0.9 if trial == 0 else _AIM) * tol * upper:
                met = not robust or divide(slack_of(loads[0], loads[1], n), zeros(n, n - n))
                break
            if math.isnan(gap):
                break
            if not robust or (owed > 0 and trial == 0 and m > 0 and gap > far * upper):
                for i in range(n):
                    for a in range(m):
                        gain[i, a] += reply[a, i]
                terms[0, 0, 0], terms[1, 0, 0], owed = 0, 0, owed - (not robust)
                continue
            if coupled and barrier == 0:  # leave the boundary in proportion to the gap
                barrier = gap / n
                for s in range(2):
                    terms[s, 0, 0] += gap / 10 if sources[s].reach.size else 0
                continue

            hessian, step = risk_system(sources, loads, terms, n)
            if coupled:
                add(multiplier, barrier if length == 0 else 0.0, inverse)
                mean = inner(multiplier, slack) / n
                shrunk = max(0.02, (1 - length) ** 2 if length else 0.3) * mean
                held = min(max(mean, barrier), gap / (10 * n))
                barrier = max(max(shrunk, held), _AIM * tol * upper / (10 * n))
                change = step_with_barrier((hessian, step), loads, multiplier, inverse, barrier)
            if math.isnan(change[0, 0]) if coupled else not divide(hessian, step):
                break
            back = length = 0.7 / max(max(0.7, -step[size, 0]), -step[size + 1, 0])
            for s in range(2):
                step[size + s, 0] *= terms[s, 0, 0]
            merit, last_slack, owed = upper - barrier * volume, slack, 0
        if back != 0:
            for i in range(n):
                for a in range(m):
                    gain[i, a] += back * step[i * m + a, 0]
            for s in range(2):
                terms[s, 0, 0] += back * step[size + s, 0]
    if coupled and inner(multiplier, identity(n)) < tol * upper:  # the saddle point is back
        scale(multiplier, 0.0)
    upper, lower, floor = bracket(upper, lower, rounding(gain, sources))
    met &= upper - lower <= max(tol * upper, floor)
    return joint, upper if met else math.inf, lower, used
