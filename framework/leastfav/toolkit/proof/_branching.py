"""One step of branch and bound for each of a batch of boxes: exclude it, shrink it or split it."""

import math
from typing import Any

import numba

from leastfav.toolkit.proof._compiling import compiled, entry_point
from leastfav.toolkit.proof._forms import (
    CENTER,
    ERROR,
    FOR_ERROR,
    FOR_WIDTH,
    HIGH,
    INF,
    LOG1P_SQUARE,
    LOOSE,
    LOW,
    ROUNDING,
    SIZE,
    SQUARE,
    enclose,
    trace_blame,
)
from leastfav.toolkit.proof._relaxation import (
    CONSTRAINT,
    DIRECTION,
    FROM,
    GRADIENT,
    KIND,
    LEAST,
    MIDDLE,
    MOST,
    MULTIPLIER,
    PLAIN,
    POINT,
    REACH,
    SLACK,
    SLOPES,
    STEP,
    TO,
    WEIGHT,
    Z,
    least_loss,
    loss,
    multiply,
    relax,
)

# The columns of a group of rows that come from one term: its loss, the term's first row in memory,
# its first entry and their number, then where its weights and its monomials' columns are listed.
LOSS, TERM, ENTRY, ENTRIES, WEIGHTS, MONOMIALS, MONOMIAL_COUNT, GROUP_FIELDS = range(8)
# The settings. With a scale s, the limit is the most of s^EXPONENT × (LIMIT − LOG_SCALES × log s).
LIMIT, SCALE, EXPONENT, LOG_SCALES, THRESHOLD = range(5)
# What became of a box, besides a bound: it lies in a known region, or cannot be split.
INSIDE, STALLED = INF, -INF
_WORTH_REPEATING = 0.5
"""A box that shrinks to this share of its volume is examined again before it is split."""


@compiled
def _gather(
    memory: Any, groups: Any, weights: Any, places: Any, threshold: float, matrix: Any, rows: Any,
    columns: Any,
) -> tuple[float, float]:  # fmt: skip
    """Fill in the relaxation. Returns its constant, and the bound that intervals alone give."""
    constant, floor, size, row = 0.0, 0.0, 0.0, 0
    for j in range(len(matrix)):
        columns[SLOPES, j], columns[FROM, j], columns[TO, j] = 0.0, -1.0, 1.0
    for g in range(len(groups)):
        kind, term, first = groups[g, LOSS], groups[g, TERM], groups[g, ENTRY]
        listed, count = groups[g, MONOMIALS], groups[g, MONOMIAL_COUNT]
        for i in range(first, first + groups[g, ENTRIES]):
            weight = weights[groups[g, WEIGHTS] + i - first]
            if weight == 0:
                continue
            sign = -1.0 if weight < 0 else 1.0
            lo = sign * memory[term + (LOW if weight > 0 else HIGH), i]
            hi = sign * memory[term + (HIGH if weight > 0 else LOW), i]
            center, error = sign * memory[term + CENTER, i], memory[term + ERROR, i]
            if kind == PLAIN:
                least = abs(weight) * lo
                if memory[term + SIZE, i] > 0 and center - error > lo:
                    constant += abs(weight) * (center - error)
                    size += abs(weight) * (abs(center) + error + memory[term + SIZE, i])
                    for k in range(count):
                        slope = weight * memory[term + CENTER + 1 + k, i]
                        columns[SLOPES, places[listed + k]] += slope
                else:
                    constant += least
            else:
                if kind == CONSTRAINT:
                    lo = max(lo, threshold if g == 0 else 0.0)
                    if lo > hi:
                        return 0.0, INF
                rows[KIND, row], rows[WEIGHT, row], rows[MIDDLE, row] = kind, abs(weight), center
                rows[SLACK, row], rows[REACH, row] = error, memory[term + SIZE, i]
                rows[LEAST, row], rows[MOST, row] = lo, hi
                for k in range(count):
                    matrix[places[listed + k], row] = sign * memory[term + CENTER + 1 + k, i]
                least = abs(weight) * least_loss(float(kind), 0.0, lo, hi)
                row += 1
            least = min(least, 1e280)
            floor += least
            size += abs(least) if least > -INF and (kind == PLAIN or least < 0) else 0.0
    rounding = (len(weights) + 16) * ROUNDING
    return constant - rounding * size, floor - rounding * (2 * size + abs(floor))


@compiled
def _extract_squares(pairs: Any, matrix: Any, rows: Any, columns: Any) -> float:
    """Move what is convex in the second-degree slopes into the last rows, as squares.

    Monomials that vary on their own would lose that convexity. Returns the change in the constant.
    """
    free, n = len(pairs), matrix.shape[1]
    change = 0.0
    for j in range(free):
        row = n - free + j
        pivot = 2 * columns[SLOPES, pairs[j, j]] if pairs[j, j] >= 0 else 0.0
        for k in range(j + 1, free):
            if pivot > 0 and pairs[j, k] >= 0:  # leave no later square more negative than need be
                cross = columns[SLOPES, pairs[j, k]] / 2
                later = 2 * columns[SLOPES, pairs[k, k]] if pairs[k, k] >= 0 else 0.0
                pivot = max(pivot, min(abs(cross), cross * cross / later if later > 0 else INF))
        reach = 0.0
        for k in range(free):
            entry = 0.0
            if pivot > 0 and k >= j:
                entry = pivot if k == j else columns[SLOPES, pairs[j, k]] / 2
                entry /= math.sqrt(pivot)
            matrix[k, row] = entry
            reach += abs(entry)
        for k in range(j, free):
            square = matrix[k, row] * matrix[k, row] / 2
            columns[SLOPES, pairs[k, k]] -= square
            change -= square
            for other in range(k + 1, free):
                columns[SLOPES, pairs[k, other]] -= 2 * matrix[k, row] * matrix[other, row]
        change -= LOOSE * reach * reach
        rows[KIND, row], rows[WEIGHT, row], rows[MIDDLE, row], rows[SLACK, row] = SQUARE, 1, 0, 0
        rows[REACH, row], rows[LEAST, row], rows[MOST, row] = reach, -INF, INF
    return change


@compiled
def _limit(settings: Any, box: Any) -> tuple[float, float]:
    """The most that the losses may sum to, and the scale that allows it."""
    limit, scale = settings[LIMIT], int(settings[SCALE])
    if scale < 0:
        return limit, 0.0
    exponent, count = settings[EXPONENT], settings[LOG_SCALES]
    lo, hi = math.log(max(box[0, scale], 5e-324)), math.log(max(box[1, scale], 5e-324))
    best = min(max(limit / count - 1 / exponent, lo), hi)
    rest = limit - count * best + 8 * ROUNDING * (abs(limit) + abs(count * best))
    limit = math.exp(exponent * best) * rest
    return limit + 10 * LOOSE * abs(limit) + 1e-320, min(
        max(math.exp(best), box[0, scale]), box[1, scale]
    )


@compiled
def _overlap(box: Any, regions: Any) -> int:
    """−2 if a region holds the box, else the first region that overlaps it, else −1."""
    found = -1
    for r in range(len(regions) - 1, -1, -1):
        inside, apart = True, False
        for j in range(regions.shape[2]):
            lo, hi, start, end = box[0, j], box[1, j], regions[r, 0, j], regions[r, 1, j]
            inside &= start <= lo and hi <= end
            apart |= (hi <= start and lo < start) or (lo >= end and hi > end)
        if inside:
            return -2
        found = found if apart else r
    return found


@compiled
def _choose_cut(box: Any, blame: Any, regions: Any, region: int) -> tuple[int, float]:
    """The parameter to split, or −1 if none can be, and where."""
    chosen, face, cut = -1, -1, 0.0
    for j in range(regions.shape[2]):
        lo, hi = box[0, j], box[1, j]
        if hi > lo and blame[j] > 0 and (chosen < 0 or blame[j] > blame[chosen]):
            chosen = j
        if region >= 0 and (lo < regions[region, 0, j] or hi > regions[region, 1, j]):
            face = j if face < 0 or blame[j] > blame[face] else face
    if face >= 0:
        lo, hi = box[0, face], box[1, face]
        start, end = regions[region, 0, face], regions[region, 1, face]
        # Far from the region, one box excludes more cheaply than the slabs around it would.
        if face != chosen or hi - lo < 4 * (end - start):
            return face, start if start - lo > hi - end else end
    if chosen >= 0:
        lo, hi = box[0, chosen], box[1, chosen]
        cut = lo / 2 + hi / 2
        if (lo > 0 and hi > 4 * lo) or (hi < 0 and lo < 4 * hi):
            cut = math.copysign(math.sqrt(abs(lo)) * math.sqrt(abs(hi)), lo)
    return chosen, cut


@compiled
def _assign_blame(memory: Any, groups: Any, weights: Any, rows: Any, cap: float) -> None:
    """What each row's error costs the bound, but little more than ``cap`` for an unused row."""
    row = 0
    for g in range(len(groups)):
        kind, term, first = groups[g, LOSS], groups[g, TERM], groups[g, ENTRY]
        for i in range(first, first + groups[g, ENTRIES]):
            error = min(memory[term + ERROR, i], 1e100)
            weight = abs(weights[groups[g, WEIGHTS] + i - first])
            if kind == PLAIN or weight == 0:
                memory[term + FOR_ERROR, i] += min(weight * error, 1e3 * cap)
                continue
            u, lo, hi = rows[MULTIPLIER, row], rows[LEAST, row], rows[MOST, row]
            cost = abs(u) * error
            if kind == CONSTRAINT:
                if memory[term + SIZE, i] == 0 and hi - 2 * error < lo:
                    cost += cap
            else:
                cost += min(weight * error * (error if kind == SQUARE else min(error, 1.0)), cap)
            memory[term + FOR_ERROR, i] += cost
            if kind == LOG1P_SQUARE:
                v = min(max(rows[POINT, row], lo), hi)
                gap = (
                    loss(float(kind), v)
                    - u / weight * v
                    - least_loss(float(kind), u / weight, lo, hi)
                )
                memory[term + FOR_WIDTH, i] += weight * min(gap, 100.0)
            row += 1


@entry_point
def advance(
    tape: Any, details: Any, products: Any, memory: Any, fixed: int,
    groups: Any, weights: Any, places: Any, factors: Any, pairs: Any, reluctance: Any,
    matrix: Any, rows: Any, columns: Any, factor: Any, settings: Any, regions: Any,
    boxes: Any, blames: Any, children: Any, margins: Any, nodes: Any, excesses: Any,
) -> int:  # fmt: skip
    """Write what is left of ``boxes`` to ``children``, and return how many there are.

    A child's margin is its parent's bound less the limit. ``nodes`` gets each box's most promising
    point, and ``excesses`` by how much its sum is expected to pass the limit.
    """
    count, n = matrix.shape
    free, made = 0, 0
    while free < count and factors[free, 1] < 0:
        free += 1
    for b in range(len(boxes)):
        box, blame, excesses[b] = boxes[b], blames[b], INF
        region, margin, cut, chosen = _overlap(box, regions), INSIDE, 0.0, -1
        if region > -2:
            enclose(tape, details, products, memory, box, fixed)
            limit, scale = _limit(settings, box)
            constant, floor = _gather(
                memory, groups, weights, places, settings[THRESHOLD], matrix, rows, columns
            )
            if floor > limit:
                continue
            if len(pairs):
                constant += _extract_squares(pairs, matrix, rows, columns)
            bound = relax(matrix, rows, columns, factor, constant, floor, limit, free)
            margin, kept, empty = max(bound - limit, -1e300), 1.0, bound > limit
            for j in range(box.shape[1]):
                nodes[b, j] = scale if j == settings[SCALE] else box[0, j] / 2 + box[1, j] / 2
            for k in range(free):
                j, start, end = factors[k, 0], columns[FROM, k], columns[TO, k]
                middle = nodes[b, j]
                radius = max(box[1, j] - middle, middle - box[0, j]) * (1 + ROUNDING)
                rounding, width = ROUNDING * (abs(middle) + radius), box[1, j] - box[0, j]
                box[0, j] = max(box[0, j], middle + radius * start - rounding)
                box[1, j] = min(box[1, j], middle + radius * end + rounding)
                z = columns[Z, k] if abs(columns[Z, k]) < INF else 0.0
                columns[DIRECTION, k] = z = min(max(z, start), end)
                nodes[b, j] = min(max(middle + radius * z, box[0, j]), box[1, j])
                empty |= start > end
                kept *= (box[1, j] - box[0, j]) / width if width > 0 else 1.0
            if empty:
                continue
            for j in range(box.shape[1]):  # off the faces, which may be those of a known region
                inset = min(4 * ROUNDING * abs(nodes[b, j]), (box[1, j] - box[0, j]) / 2)
                nodes[b, j] = min(max(nodes[b, j], box[0, j] + inset), box[1, j] - inset)

            region = _overlap(box, regions)
            for k in range(free, count):
                product = columns[DIRECTION, factors[k, 0]] * columns[DIRECTION, factors[k, 1]]
                columns[DIRECTION, k] = (
                    2 * product - 1 if factors[k, 0] == factors[k, 1] else product
                )
            multiply(matrix, columns, numba.int64(DIRECTION), rows, numba.int64(STEP))
            excess = constant - limit
            for k in range(count):
                excess += columns[SLOPES, k] * columns[DIRECTION, k]
            for i in range(n):
                v, error = rows[MIDDLE, i] + rows[STEP, i], rows[SLACK, i]
                if rows[KIND, i] == CONSTRAINT:
                    excess += INF if v + error < rows[LEAST, i] else 0.0
                else:
                    excess += rows[WEIGHT, i] * loss(rows[KIND, i], v + math.copysign(error, v))
            excesses[b] = excess

            if region == -2:
                margin = INSIDE
            elif kept > _WORTH_REPEATING:
                _assign_blame(memory, groups, weights, rows, min(limit - floor, 1e100) / max(n, 1))
                trace_blame(tape, details, memory, fixed, blame)
                for k in range(free, count):
                    cost = abs(columns[GRADIENT, k]) / 2
                    if cost < INF and factors[k, 0] < free:
                        blame[factors[factors[k, 0], 0]] += cost
                        blame[factors[factors[k, 1], 0]] += cost
                for j in range(len(blame)):
                    # Where nothing is to blame, the widest in relative terms goes first.
                    width = (box[1, j] - box[0, j]) / (abs(box[0, j]) + abs(box[1, j]) + 1e-300)
                    blame[j] = reluctance[j] * (blame[j] - 1e-6 * margin * width + 1e-300)
                chosen, cut = _choose_cut(box, blame, regions, region)
                margin = margin if chosen >= 0 else STALLED
        for side in range(2 if chosen >= 0 else 1):
            for j in range(box.shape[1]):
                children[made, 0, j], children[made, 1, j] = box[0, j], box[1, j]
            if chosen >= 0:
                lo, hi = box[0, chosen], box[1, chosen]
                # Two neighbouring floats part for good, which settles a jump between them.
                children[made, 1 - side, chosen] = cut if lo < cut < hi else hi if side else lo
            margins[made] = margin
            made += 1
    return made
