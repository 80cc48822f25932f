"""The gains of a series, which need only its gaps, and the means that they give. Compiled."""

import math

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.filtering.steps import Indices, Steps, UpdateTable
from leastfav_wasserstein.solver.certificate import allowance
from leastfav_wasserstein.solver.compiled.compiling import helper, inlined
from leastfav_wasserstein.solver.compiled.moves import Source, best_reply, source_of
from leastfav_wasserstein.solver.compiled.small import (
    add_product,
    assign,
    at,
    gram,
    identity,
    inner,
    orthonormalise,
    product,
    row_length,
    scale,
    side_by_side,
    times,
    zeros,
)
from leastfav_wasserstein.solver.compiled.solve import solve

_LARGEST_SIDE = 64
"""With more states or channels, the general solver is as fast."""
_MOST_TRIALS = 100
_FAR = 0.05
"""A relative gap. It is looked for only after a start that took several steps."""


@toolkit.compile_cached
def plan(
    steps: Steps,
    table: UpdateTable,
    starts: tuple[lf.Array, ...],
    links: Indices,
    memory: Indices,
    seen: toolkit.Mask,
    kinds: Indices,
    rows: Indices,
    t: int,
    stop: int,
    count: int,
    limit: int,
    weighted: bool,
    solved: bool,
    tol: float,
    trials: int,
) -> tuple[int, int, bool]:
    """Set ``rows``[t + 1] to the row of the table that step t uses, for each step up to ``stop``.

    New updates fill the table from row ``count`` up to ``limit``. Returns the next step, the new
    count, and whether that step needs the general solver, whose answer ``solved`` then announces.
    Steps of one of the ``kinds`` have the same matrices and gaps. ``links`` holds each row's kind
    and its last successor, and ``memory`` finds a row by its kind and covariance.
    """
    resolution = max(tol / 10, 1e-13) if steps.state_reach.size + steps.noise_reach.size else 1e-13
    while t < stop:
        last, kind = rows[t], kinds[t]
        row = links[last, 1]
        if solved or not row or links[row, 0] != kind:
            if count == limit:
                break
            moved = product(at(steps.transition, t), table.posterior[last])
            prior = orthonormalise(side_by_side(moved, at(steps.process, t)))
            cov = gram(prior)
            slot = _slot(cov, kind, resolution) % max(len(memory), 1)
            row = memory[slot] if len(memory) and not solved else 0
            if not (
                row and links[row, 0] == kind and _agree(cov, table.predicted[row], resolution)
            ):
                row = count
                assign(table.predicted[row], cov)
                reach, sensor = at(steps.state_reach, t), at(steps.observation, t)
                given = prior, reach, sensor, at(steps.noise, t), at(steps.noise_reach, t)
                if not solved and not _solve(
                    given, seen[t], starts, table, row, weighted, tol, trials
                ):
                    assign(table.posterior[row], prior)
                    return t, count, True
                _bound_each_state(given, table, row)
                links[row, 0], count = kind, count + 1
                if len(memory):
                    memory[slot] = row
            links[last, 1] = row if len(memory) else 0
        rows[t + 1], t, solved = row, t + 1, False
    return t, count, False


@helper
def _slot(cov: lf.Array, kind: int, resolution: float) -> int:
    """A hash that covariances mostly share if their variances agree, in any units."""
    mixed = float(kind)
    for i in range(len(cov)):
        mixed += math.sqrt(i + 2) * np.floor(math.log(cov[i, i] + 1e-300) / resolution)
    return int(abs(mixed) % 2.0**40) if abs(mixed) < math.inf else 0


@helper
def _agree(cov: lf.Array, other: lf.Array, resolution: float) -> bool:
    for i in range(len(cov)):
        for j in range(i + 1):
            if not abs(cov[i, j] - other[i, j]) <= 2 * resolution * math.sqrt(
                cov[i, i] * cov[j, j]
            ):
                return False
    return True


@helper
def _sources(
    given: tuple[lf.Array, ...], seen: toolkit.Mask, weighted: bool
) -> tuple[tuple[Source, Source], lf.Array, lf.Array]:
    """The game on the channels ``seen``, the matrix that picks those, and the targets' units."""
    prior, reach, observation, noise, noise_reach = given
    (k, n), m = observation.shape, 0
    for j in range(k):
        m += seen[j]
    channels, m = zeros(m, k), 0
    for j in range(k):
        if seen[j]:
            channels[m, j], m = 1, m + 1
    target, units = side_by_side(prior, reach), prior
    sensor, noises = product(observation, target), side_by_side(noise, noise_reach)
    if m < k:
        sensor, noises = product(channels, sensor), product(channels, noises)
    if weighted:
        units = orthonormalise(target)
    state = source_of(target, sensor, n)
    return (state, source_of(zeros(n, noises.shape[1]), noises, k)), channels, units


@helper
def _as_white_noise(sources: tuple[Source, Source], joint: lf.Array, gain: lf.Array) -> lf.Array:
    """The factor under `updates.as_white_noise`. The ``gain`` becomes the Kalman gain for that."""
    n, m = gain.shape
    first = joint.shape[1] - sources[0].moved.shape[1] - sources[1].moved.shape[1]
    white, harms, sizes, shifted = zeros(len(joint), n - n), np.zeros(2), np.zeros(2), 0.0
    for i in range(n):
        for j in range(first):
            shifted += joint[i, j] ** 2
    for s in range(2):
        _, _, nominal, pushed, _ = sources[s]
        for i in range(n):
            sizes[s] += row_length(pushed, i) ** 2
            for j in range(nominal.shape[1]):
                harms[s] += joint[i, first + j] ** 2 - nominal[i, j] ** 2
        first += nominal.shape[1]
    for s in range(2):
        _, _, nominal, pushed, _ = sources[s]
        variance = max(harms[s], 0.0) / (sizes[s] + 1e-300) + shifted / (
            sizes[0] + sizes[1] + 1e-300
        )
        white = side_by_side(side_by_side(white, nominal), times(math.sqrt(variance), pushed))
    risk, reply = best_reply(white, n)
    for a in range(0 if math.isnan(risk) else m):
        for i in range(n):
            gain[i, a] += reply[a, i]
            for j in range(white.shape[1]):
                white[i, j] -= reply[a, i] * white[n + a, j]
    return white


@helper
def _store(
    joint: lf.Array,
    gain: lf.Array,
    channels: lf.Array,
    units: lf.Array,
    weighted: bool,
    table: UpdateTable,
    row: int,
) -> None:
    """Fill in a row's gain and factors. ``units`` take ``weighted`` targets back to the states."""
    n, m = len(gain), len(channels)
    error, observed = zeros(n, joint.shape[1]), zeros(channels.shape[1], joint.shape[1])
    for j in range(joint.shape[1]):
        for i in range(n):
            error[i, j] = joint[i, j]
        for a in range(m):
            for i in range(len(observed)):
                observed[i, j] += channels[a, i] * joint[n + a, j]
    factor = orthonormalise(error)
    assign(table.gain[row], product(units, gain) if weighted else gain)
    assign(table.posterior[row], product(units, factor) if weighted else factor)
    assign(table.innovation[row], orthonormalise(observed))


@inlined
def _solve(
    given: tuple[lf.Array, ...],
    seen: toolkit.Mask,
    starts: tuple[lf.Array, ...],
    table: UpdateTable,
    row: int,
    weighted: bool,
    tol: float,
    trials: int,
) -> bool:
    """Fill in a row's gain, factors and bounds, if the compiled solver can."""
    k, n = given[2].shape
    large = trials == 0 or n > _LARGEST_SIDE or k > _LARGEST_SIDE
    if large or not inner(given[0], given[0]) < 1e200:
        return False
    sources, channels, units = _sources(given, seen, weighted)
    # Whole, empty and partial measurements each start from the last of their kind.
    m = len(channels)
    place = 0 if m == k else 2 if m else 1
    start, excess, multiplier = starts[0][place], starts[1], starts[2][place]
    terms, found = np.zeros((2, 1, 3)), False
    for attempt in range(3):
        gain, cold = zeros(n, m), False
        for a in range(m):
            size = 0.0
            for i in range(n):
                for j in range(k):
                    gain[i, a] += start[i, j] * channels[a, j]
                size += abs(gain[i, a])
            cold |= size == 0
        for s in range(2):
            terms[s, 0, 0], terms[s, 0, 1] = 0, excess[place, 0, s]
        far = -1.0 if cold else _FAR if excess[place, 0, 2] > 2 else 1.0
        joint, upper, lower, excess[place, 0, 2] = solve(
            sources, gain, terms, multiplier, far, tol, min(trials, _MOST_TRIALS)
        )
        found = upper < math.inf
        if found or cold:
            assign(start, product(gain, channels))
        if found:
            for s in range(2):
                excess[place, 0, s] = terms[s, 0, 1]
            if weighted:
                lower, upper = -inner(units, units) * (upper - lower), math.inf
                for i in range(n):
                    lower += _length(units, i, joint) ** 2
                joint = _as_white_noise(sources, joint, gain)
            _store(joint, product(gain, channels), channels, units, weighted, table, row)
            table.bounds[row, 0], table.bounds[row, 1] = upper, max(lower, 0.0)
            break
        # There may be no saddle point, so make the slack a constraint; then start well inside it.
        assign(multiplier, scale(identity(n), 1e-150))
        for s in range(2 if attempt else 0):
            excess[place, 0, s] = 4
    if not found:
        assign(start, zeros(n, k))
        assign(multiplier, zeros(n, n))
        excess[place, 0, 0] = excess[place, 0, 1] = 1
    return found


@helper
def _length(left: lf.Array, row: int, right: lf.Array) -> float:
    """Of one row of a product with the first rows of ``right``."""
    total = 0.0
    for j in range(right.shape[1]):
        entry = 0.0
        for i in range(left.shape[1]):
            entry += left[row, i] * right[i, j]
        total += entry**2
    return math.sqrt(total)


@helper
def _bound_each_state(given: tuple[lf.Array, ...], table: UpdateTable, row: int) -> None:
    """The exact worst case of each state in this one step. Their sum bounds the total too.

    A state's error is the sum of two independent numbers with deviations σ, each free to move by b.
    Widening both is worst if σ₁σ₂ ≥ b₁b₂. Otherwise part of each move goes into a common shift.
    """
    prior, reach, observation, noise, noise_reach = given
    gain, bounds, total = table.gain[row], table.bounds[row], 0.0
    n = len(gain)
    kept = add_product(identity(n), -1.0, gain, observation)
    for i in range(n):
        std, move = _length(kept, i, prior), _length(kept, i, reach)
        noise_std, noise_move = _length(gain, i, noise), _length(gain, i, noise_reach)
        if std * noise_std >= move * noise_move:
            worst = math.hypot(std + move, noise_std + noise_move)
        else:
            worst = math.hypot(std, noise_move) + math.hypot(noise_std, move)
        worst += allowance(2 * (row_length(prior, i) + row_length(reach, i) + worst), len(gain))
        bounds[2 + i], total = worst**2, total + worst**2
    bounds[0] = min(bounds[0], total)


@toolkit.compile_cached
def run_means(
    y: lf.Array,
    schedule: Indices,
    gains: lf.Array,
    transition: lf.Array,
    observation: lf.Array,
    pushes: lf.Array,
    start: lf.Array,
    states: lf.Array,
) -> None:
    """Fill ``states`` (S, T, n), and turn ``y`` (S, T, k), less its offset, into innovations.

    An axis of length 1 in ``transition``, ``observation`` or ``pushes`` holds throughout.
    """
    count, steps, k = y.shape
    n = len(start)
    predicted = np.zeros(n)
    for s in range(count):
        for i in range(n):
            predicted[i] = start[i]
        for t in range(steps):
            row, sensed = schedule[s, t], min(t, len(observation) - 1)
            for i in range(n):
                states[s, t, i] = predicted[i]
            for j in range(k):
                innovation = y[s, t, j]
                if not math.isnan(innovation):
                    for i in range(n):
                        innovation -= observation[sensed, j, i] * predicted[i]
                    for i in range(n):
                        states[s, t, i] += gains[row, i, j] * innovation
                    y[s, t, j] = innovation
            moved = min(t + 1, len(transition) - 1)
            for i in range(n):
                total = pushes[min(s, len(pushes) - 1), min(t, pushes.shape[1] - 1), i]
                for j in range(n):
                    total += transition[moved, i, j] * states[s, t, j]
                predicted[i] = total


@toolkit.compile_cached
def factorise(covs: lf.Array, factors: lf.Array) -> bool:
    """Whether all are plainly covariances. If so, the zero ``factors`` become their factors.

    This is Cholesky's method with pivots, in each coordinate's own units.
    """
    for t in range(len(covs)):
        cov, factor, rest = covs[t], factors[t], times(1.0, covs[t])
        for column in range(len(cov)):
            pivot, largest = 0, 0.0
            for i in range(len(cov)):
                if rest[i, i] > largest * cov[i, i]:
                    pivot, largest = i, rest[i, i] / cov[i, i]
            if not largest > 1e-14:
                break
            root = math.sqrt(rest[pivot, pivot])
            for i in range(len(cov)):
                factor[i, column] = rest[pivot, i] / root
            for i in range(len(cov)):
                for j in range(len(cov)):
                    rest[i, j] -= factor[i, column] * factor[j, column]
        for i in range(len(cov)):
            for j in range(len(cov)):
                if not (cov[i, i] >= 0 and rest[i, j] ** 2 <= 1e-26 * cov[i, i] * cov[j, j]):
                    return False
    return True
