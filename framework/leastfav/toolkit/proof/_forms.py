"""Enclose every term of a tape over one box. Nothing here is compiled for a particular model.

With the box written as middle + radius × δ, each entry of a term lies both in an interval and in

    CENTER + Σ coefficient × monomial ± ERROR,

wherever it is defined. The monomials are δ_j, δ_j δ_k and 2δ_j² − 1, and these times the δ of a
parameter that enters linearly. Each lies in [−1, 1].
Every operation adds its own rounding to ERROR and widens the interval by it.
"""

# ruff: noqa: SIM109 - numba compiles a test of membership slowly

import math
import sys
from typing import Any

from leastfav.expressions.terms import EITHER, Op
from leastfav.toolkit.proof._compiling import compiled, entry_point

# The rows of memory that a term occupies. Its coefficients follow CENTER. SIZE is the sum of their
# magnitudes, and LINEAR that of the first degree alone.
LOW, HIGH, ERROR, SIZE, LINEAR, FOR_ERROR, FOR_WIDTH, CENTER = range(8)
# Rows that all terms share.
ONES, FIRST, SECOND, SHARED_ROWS = range(4)
# The columns of an instruction. A, B and C are its arguments' first rows; START and STOP delimit
# its products; DEGREE_ONE and COUNT count its monomials; GUARD marks a NaN that a STEP could meet.
CODE, WIDTH, OUT, A, B, C, START, STOP, DEGREE_ONE, COUNT, EXPANDS, GUARD, FIELDS = range(13)
# EXPANDS is 1 if the products of first-degree monomials are kept, and 2 if all products are.
# A product adds HALVES / 2 times three rows of memory to the row TO.
TO, ROW_X, ROW_Y, ROW_Z, HALVES, PRODUCT_FIELDS = range(6)

CONSTANT, PARAMETER, REPEAT, SUM, ADD, MULTIPLY, WHERE, STEP, MAGNITUDE, *_UNARY = map(int, Op)
SQUARE, ABS, RAMP, EXP, LOG, POWER, SIN, COS, ARCTAN, EXPIT, SOFTPLUS = _UNARY[:11]
NDTR, LOG_NDTR, GAMMALN, SINC, LOG1P_SQUARE, LOG1P_RATIO, EXPM1_RATIO = _UNARY[11:]

ROUNDING = 2.0**-51
"""Four times the relative error of one operation."""
LOOSE = 1e-13
"""The rounding of a few hundred operations, for quantities that shrink with the box."""
HUGE, TINY, INF = 1e300, 1e-300, math.inf
"""No interval starts above HUGE or ends below −HUGE, so that sums are never NaN."""
LARGEST = sys.float_info.max


@compiled
def value_of(code: int, x: float, power: float) -> float:
    if code == EXP:
        return math.exp(x)
    if code == POWER:
        return 1 / x if power == -1 else math.pow(x, power)
    if code == LOG:
        return math.log(x) if x > 0 else -INF
    if code == EXPIT:
        return 1 / (1 + math.exp(-x))
    if code == SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
    if code == LOG1P_SQUARE:
        return math.log1p(x * x) if abs(x) < 1e150 else 2 * math.log(abs(x))
    if code == ARCTAN:
        return math.atan(x)
    if code == NDTR:
        return math.erfc(-x * math.sqrt(0.5)) / 2
    if code == LOG_NDTR:
        if x < -30:
            w = 1 / (x * x)
            series = math.log1p(-w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w))))
            return -x * x / 2 - math.log(-x * math.sqrt(2 * math.pi)) + series
        tail = math.erfc(abs(x) * math.sqrt(0.5)) / 2
        return math.log(tail) if x < 0 else math.log1p(-tail)
    if code == GAMMALN:
        return math.lgamma(x) if 0 < x < HUGE else INF
    if code == LOG1P_RATIO:
        return INF if x <= -1 else 1.0 if x == 0 else 0.0 if x == INF else math.log1p(x) / x
    if code == EXPM1_RATIO:
        return 1.0 if x == 0 else INF if x == INF else math.expm1(x) / x
    if abs(x) == INF:
        return 0.0
    if code == SINC:
        return 1.0 if x == 0 else math.sin(x) / x
    return math.sin(x) if code == SIN else math.cos(x)


@compiled
def _approximate(code: int, power: float, lo: float, hi: float) -> tuple[float, ...]:
    """A function's range on [lo, hi], and m, p0, p1, p2, e with f = Σ p_k (x − m)^k ± e there."""
    near = abs(max(lo, -hi, 0.0))  # never −0, which is divided by
    if code == ABS or code == RAMP:
        left = -1.0 if code == ABS else 0.0
        low, high = near if code == ABS else max(lo, 0.0), max(left * lo if left else 0.0, hi)
        if lo >= 0 or hi <= 0:
            return low, high, 0.0, 0.0, 1.0 if lo >= 0 else left, 0.0, 0.0
        slope = (hi - left * lo) / (hi - lo)
        gap = (1 - slope) * hi / 2
        return low, high, 0.0, gap, slope, 0.0, gap + LOOSE * (hi - lo)

    if code == LOG or (code == POWER and power != math.floor(power)):
        lo, hi = abs(max(lo, 0.0)), abs(max(hi, 0.0))
        near = lo
    m, h = lo / 2 + hi / 2, hi / 2 - lo / 2
    f_lo, f_hi = value_of(code, lo, power), value_of(code, hi, power)
    f_m = value_of(code, m, power) if h < INF else f_lo
    low, high = min(f_lo, f_m, f_hi), max(f_lo, f_m, f_hi)
    p1, p2 = (f_hi - f_lo) / (2 * h), ((f_hi - f_m) + (f_lo - f_m)) / (2 * h * h)

    # The parabola through the three points errs by at most max|f'''| h³ / (9√3). Where f'''' keeps
    # its sign, the third divided difference is largest at an end, where the slopes give it exactly.
    third, slope_lo, slope_hi, relative, absolute = -1.0, 0.0, 0.0, ROUNDING, TINY
    if code == EXP:
        slope_lo, slope_hi = f_lo, f_hi
    elif code == LOG:
        slope_lo, slope_hi = 1 / lo, 1 / hi
    elif code == POWER:
        slope_lo, slope_hi = power * f_lo / lo, power * f_hi / hi
        if near == 0:
            third = INF
            if power > 0:
                low = min(low, 0.0)
                if power >= 3:
                    third = power * (power - 1) * (power - 2) * max(-lo, hi) ** (power - 3)
            elif lo < 0:
                low, high = 0.0 if power % 2 == 0 else -INF, INF
            else:
                low, high = value_of(code, hi, power) if hi > 0 else HUGE, INF
    elif code == SIN or code == COS or code == SINC:
        bound = min(1.0, 1.01 / near) if code == SINC else 1.0
        third = min(0.25, 2 / near) if code == SINC else 1.0
        bend = h * h / 8 * (min(0.34, 2 / near) if code == SINC else 1.0) * (1 + LOOSE)
        low, high, absolute = max(low - bend, -bound), min(high + bend, bound), ROUNDING * bound
    elif code == EXPIT:
        third, relative = min(0.125, high, 1 - low + ROUNDING), 2 * ROUNDING
    elif code == SOFTPLUS:
        third, relative = min(0.0963, math.exp(-near)), 2 * ROUNDING
    elif code == ARCTAN or code == LOG1P_SQUARE:
        square = 1 + near * near
        third, relative = 2 / (square * math.sqrt(square)), 2 * ROUNDING
        if code == LOG1P_SQUARE:
            third, low = min(2.92, 2 * third), low if near > 0 else 0.0
    else:
        relative = 10 * LOOSE
        if code == NDTR:
            third = 0.4 if near < 1.8 else 0.4 * near * near * math.exp(-near * near / 2)
        elif code == LOG_NDTR:
            third = 0.3 if near < 3 else 2 / near**3
        elif code == GAMMALN:
            third, absolute = (1 + 2 / lo) / (lo * lo) if lo > 0 else INF, LOOSE
            if lo < 0:
                low, high = -INF, INF
            elif lo < 1.4617 and hi > 1.4616:
                low = -0.121487
        elif code == LOG1P_RATIO:
            third = 0.64 / lo**3 if lo > 1 else 1.5 / max(1 + min(lo, 0.0), 0.0) ** 4
        else:
            third = f_hi
    if third < 0:
        error = 0.1925 * h * abs(slope_lo - p1 + 2 * p2 * h)
        other = 0.1925 * h * abs(slope_hi - p1 - 2 * p2 * h)
        error = max(error, other) if error + other < INF else INF
        error += LOOSE * h * (abs(slope_lo) + abs(slope_hi))
    else:
        error = 0.0642 * third * h * h * h
    steepest = abs(p1) + 2 * abs(p2) * h + 6 * error / h
    error += 2 * (relative * max(-low, high) + absolute) + ROUNDING * (abs(m) + h) * steepest
    low, high = min(low, HUGE), max(high, -HUGE)
    signed = code == LOG or code == LOG_NDTR or (code == POWER and lo < 0 and power % 2 != 0)
    floor = 0.0 if low >= 0 and absolute == TINY and not signed else -INF
    low = max(low - (relative * abs(low) + absolute), floor)
    return low, high + (relative * abs(high) + absolute), m, f_m, p1, p2, error


@entry_point
def enclose(tape: Any, details: Any, products: Any, memory: Any, box: Any, first: int) -> None:
    """Run the tape from its instruction ``first``, on a box (2, parameters)."""
    undefined = False
    for step in range(first, len(tape)):
        code, n, out = tape[step, CODE], tape[step, WIDTH], tape[step, OUT]
        a, b, c, count = tape[step, A], tape[step, B], tape[step, C], tape[step, COUNT]
        detail, expands = details[step], tape[step, EXPANDS]
        if code == REPEAT:
            for row in range(CENTER + 1 + count):
                entry = memory[a + row, 0]
                for i in range(n):
                    memory[out + row, i] = entry
            continue
        for row in range(out + FOR_ERROR, out + CENTER + 1 + count):
            for i in range(n):
                memory[row, i] = 0.0

        if code == PARAMETER:
            lo, hi = box[0, int(detail)], box[1, int(detail)]
            middle = lo / 2 + hi / 2
            radius = max(hi - middle, middle - lo) * (1 + ROUNDING)
            memory[out + LOW, 0], memory[out + HIGH, 0], memory[out + CENTER, 0] = lo, hi, middle
            memory[out + ERROR, 0] = 0.0 if count else radius
            if count:
                memory[out + CENTER + 1, 0] = radius
        elif code == SUM:
            length = tape[step, B]
            low, high, error, rounding = 0.0, 0.0, 0.0, length * ROUNDING
            for i in range(length):
                lo, hi = memory[a + LOW, i], memory[a + HIGH, i]
                low = min(low + (lo - rounding * abs(lo)), HUGE)
                high = max(high + (hi + rounding * abs(hi)), -HUGE)
                error += memory[a + ERROR, i] * (1 + rounding)
                error += rounding * (abs(memory[a + CENTER, i]) + memory[a + SIZE, i])
            memory[out + LOW, 0], memory[out + HIGH, 0], memory[out + ERROR, 0] = low, high, error
            for row in range(CENTER, CENTER + 1 + count):
                for i in range(length):
                    memory[out + row, 0] += memory[a + row, i]
        elif code == ADD:
            to_low, to_high = (b + LOW, b + HIGH) if detail > 0 else (b + HIGH, b + LOW)
            for i in range(n):
                low = memory[a + LOW, i] + detail * memory[to_low, i]
                high = memory[a + HIGH, i] + detail * memory[to_high, i]
                memory[out + LOW, i] = low - ROUNDING * abs(low)
                memory[out + HIGH, i] = high + ROUNDING * abs(high)
            for i in range(n):
                size = abs(memory[a + CENTER, i] + detail * memory[b + CENTER, i])
                size += memory[a + SIZE, i] + memory[b + SIZE, i]
                error = memory[a + ERROR, i] + memory[b + ERROR, i]
                memory[out + ERROR, i] = error + ROUNDING / 2 * size
        elif code == MULTIPLY:
            rounding, tiny = (0.0, 0.0) if detail else (ROUNDING, TINY)
            for i in range(n):
                a_lo, a_hi = memory[a + LOW, i], memory[a + HIGH, i]
                b_lo, b_hi = memory[b + LOW, i], memory[b + HIGH, i]
                p, q, r, s = a_lo * b_lo, a_lo * b_hi, a_hi * b_lo, a_hi * b_hi
                # An infinite end stands for a large number, so its product with 0 is 0.
                p, q = p if p == p else 0.0, q if q == q else 0.0
                r, s = r if r == r else 0.0, s if s == s else 0.0
                low, high = min(p, q, r, s, HUGE), max(p, q, r, s, -HUGE)
                above = (a_hi > 0) & (b_hi > 0) | (a_lo < 0) & (b_lo < 0)
                below = (a_hi > 0) & (b_lo < 0) | (a_lo < 0) & (b_hi > 0)
                low -= rounding * min(abs(low), LARGEST) + tiny
                high += rounding * min(abs(high), LARGEST) + tiny
                memory[out + LOW, i] = low if below else max(low, 0.0)
                memory[out + HIGH, i] = high if above else min(high, 0.0)
            for i in range(n):
                a_0, a_size = abs(memory[a + CENTER, i]), memory[a + SIZE, i]
                b_0, b_size = abs(memory[b + CENTER, i]), memory[b + SIZE, i]
                kept = memory[a + LINEAR, i] * memory[b + LINEAR, i] if expands else 0.0
                error = a_size * b_size - kept if expands < 2 else 0.0
                error += memory[a + ERROR, i] * max(-memory[b + LOW, i], memory[b + HIGH, i])
                error += memory[b + ERROR, i] * (a_0 + a_size)
                error += LOOSE * (a_0 * b_size + a_size * (b_0 + b_size))
                memory[out + ERROR, i] = error + rounding * a_0 * b_0 + tiny
        elif code == WHERE and detail == EITHER:
            for i in range(n):
                memory[out + LOW, i] = max(memory[b + LOW, i], memory[c + LOW, i])
                memory[out + HIGH, i] = min(memory[b + HIGH, i], memory[c + HIGH, i])
                memory[out + ERROR, i] = min(memory[b + ERROR, i], memory[c + ERROR, i])
                memory[FIRST, i] = 1.0 if memory[b + ERROR, i] < memory[c + ERROR, i] else 0.0
                memory[SECOND, i] = 1 - memory[FIRST, i]
        elif code == WHERE:
            for i in range(n):
                yes, no = memory[a + LOW, i] > 0.25, memory[a + HIGH, i] < 0.75
                one, other = c if no else b, b if yes else c
                memory[out + LOW, i] = min(memory[one + LOW, i], memory[other + LOW, i])
                memory[out + HIGH, i] = max(memory[one + HIGH, i], memory[other + HIGH, i])
                memory[out + ERROR, i] = memory[one + ERROR, i] if yes or no else INF
                memory[FIRST, i], memory[SECOND, i] = 1.0 if yes else 0.0, 1.0 if no else 0.0
        elif code == MAGNITUDE:
            for i in range(n):
                size = max(-memory[a + LOW, i], memory[a + HIGH, i])
                memory[out + LOW, i] = memory[out + HIGH, i] = memory[out + CENTER, i] = size
                memory[out + ERROR, i] = 0.0
        elif code == STEP:
            doubtful = undefined and tape[step, GUARD] > 0
            for i in range(n):
                lo, hi = memory[a + LOW, i], memory[a + HIGH, i]
                memory[out + LOW, i] = 0.0 if doubtful or lo < 0 else 1.0 if lo > 0 else detail
                memory[out + HIGH, i] = 1.0 if doubtful or hi > 0 else 0.0 if hi < 0 else detail
                memory[out + ERROR, i] = INF
        else:
            for i in range(n):
                lo, hi, center = memory[a + LOW, i], memory[a + HIGH, i], memory[a + CENTER, i]
                if code == SQUARE:
                    near, far = max(lo, -hi, 0.0), max(-lo, hi)
                    low = max(min(near * near, HUGE) * (1 - ROUNDING) - TINY, 0.0)
                    high = far * far * (1 + ROUNDING) + (TINY if far > 0 else 0.0)
                    m, p0, p1, p2, error = center, center * center, 2 * center, 1.0, TINY
                else:
                    low, high, m, p0, p1, p2, error = _approximate(code, detail, lo, hi)
                    undefined |= tape[step, GUARD] > 0 and lo < 0
                shift, size, inherited = center - m, memory[a + SIZE, i], memory[a + ERROR, i]
                slope, reach = p1 + 2 * p2 * shift, abs(shift) + size
                dropped = size * size - expands * memory[a + LINEAR, i] * memory[a + LINEAR, i]
                error += inherited * (abs(slope) + abs(p2) * (2 * size + inherited))
                error += abs(p2) * dropped + ROUNDING * abs(p0)
                memory[out + ERROR, i] = error + LOOSE * reach * (abs(p1) + abs(p2) * reach)
                memory[out + LOW, i], memory[out + HIGH, i] = low, high
                memory[out + CENTER, i] = p0 + shift * (p1 + p2 * shift)
                memory[FIRST, i], memory[SECOND, i] = slope, p2

        for k in range(tape[step, START], tape[step, STOP]):
            to, factor = products[k, TO], products[k, HALVES] / 2
            x, y, z = products[k, ROW_X], products[k, ROW_Y], products[k, ROW_Z]
            for i in range(n):
                memory[to, i] += factor * memory[x, i] * memory[y, i] * memory[z, i]
        _tighten(memory, out, n, tape[step, DEGREE_ONE], count)


@compiled
def _tighten(memory: Any, out: int, n: int, degree_one: int, count: int) -> None:
    """Let the polynomial narrow the interval, and the interval replace a useless polynomial."""
    for i in range(n):
        memory[out + SIZE, i] = memory[out + LINEAR, i] = 0.0
    for k in range(count):
        to = out + (LINEAR if k < degree_one else SIZE)
        for i in range(n):
            memory[to, i] += abs(memory[out + CENTER + 1 + k, i])
    for i in range(n):
        center, error = memory[out + CENTER, i], memory[out + ERROR, i] * (1 + LOOSE)
        size = (memory[out + SIZE, i] + memory[out + LINEAR, i]) * (1 + LOOSE)
        low, high = memory[out + LOW, i], memory[out + HIGH, i]
        low, high = (min(low, HUGE), max(high, -HUGE)) if low <= high else (-INF, INF)
        reach = (size + error) * (1 + ROUNDING) + ROUNDING * abs(center)
        finite = reach + abs(center) < HUGE
        if finite:
            low, high = max(low, center - reach), min(high, center + reach)
        if not (finite and error <= high / 2 - low / 2 + 8 * ROUNDING * abs(center)):
            center = low / 2 + high / 2
            error = max(high - center, center - low) * (1 + ROUNDING)
            if not error + abs(center) < HUGE / 4:
                center, error = 0.0, INF
            size = memory[out + LINEAR, i] = 0.0
            for k in range(count):
                memory[out + CENTER + 1 + k, i] = 0.0
        memory[out + LOW, i], memory[out + HIGH, i], memory[out + SIZE, i] = low, high, size
        memory[out + CENTER, i], memory[out + ERROR, i] = center, error


@compiled
def trace_blame(tape: Any, details: Any, memory: Any, first: int, blame: Any) -> None:
    """Carry what the bound loses back to the parameters, to choose the one to split.

    FOR_ERROR is the loss that a term's ERROR causes, and FOR_WIDTH the loss that its width does.
    """
    for step in range(len(tape) - 1, first - 1, -1):
        code, n, out = tape[step, CODE], tape[step, WIDTH], tape[step, OUT]
        a, b, c = tape[step, A], tape[step, B], tape[step, C]
        if code == PARAMETER:
            blame[int(details[step])] += memory[out + FOR_ERROR, 0] + memory[out + FOR_WIDTH, 0]
            continue
        if code == REPEAT or code == SUM:
            length = n if code == REPEAT else b
            for i in range(length):
                to, source, share = (0, i, 1.0) if code == REPEAT else (i, 0, 1 / length)
                memory[a + FOR_ERROR, to] += share * memory[out + FOR_ERROR, source]
                memory[a + FOR_WIDTH, to] += share * memory[out + FOR_WIDTH, source]
            continue
        for i in range(n):
            for_error, for_width = memory[out + FOR_ERROR, i], memory[out + FOR_WIDTH, i]
            x, y = a, b if code == ADD or code == MULTIPLY else a
            if code == WHERE and details[step] == EITHER:
                x = y = b if memory[b + ERROR, i] < memory[c + ERROR, i] else c
            elif code == WHERE and (memory[a + LOW, i] > 0.25 or memory[a + HIGH, i] < 0.75):
                x = y = b if memory[a + LOW, i] > 0.25 else c
            x_width = min(memory[x + HIGH, i] - memory[x + LOW, i], 1e100)
            y_width = min(memory[y + HIGH, i] - memory[y + LOW, i], 1e100)
            x_error, y_error = min(memory[x + ERROR, i], 1e100), min(memory[y + ERROR, i], 1e100)
            inherited = 1.0
            if code == MULTIPLY:  # in relative terms, which do not overflow
                x_size = max(-memory[x + LOW, i], memory[x + HIGH, i], TINY)
                y_size = max(-memory[y + LOW, i], memory[y + HIGH, i], TINY)
                x_width = (
                    (memory[x + HIGH, i] - memory[x + LOW, i]) / x_size if x_size < HUGE else 1
                )
                y_width = (
                    (memory[y + HIGH, i] - memory[y + LOW, i]) / y_size if y_size < HUGE else 1
                )
                x_error, y_error = memory[x + ERROR, i] / x_size, memory[y + ERROR, i] / y_size
                inherited = (x_error + y_error) / (memory[out + ERROR, i] / x_size / y_size + TINY)
                if not memory[out + ERROR, i] + x_error + y_error < HUGE:
                    x_error = y_error = 0.0
            elif code == WHERE and x == a:
                inherited = 0.0
            elif code > WHERE:
                width = min(memory[out + HIGH, i] - memory[out + LOW, i], 1e100)
                inherited = x_error / (x_width + TINY) * width
                inherited /= min(memory[out + ERROR, i], 1e100) + TINY
            inherited = min(inherited, 1.0) if x_error + y_error > 0 else 0.0
            for_width = (for_width + for_error * (1 - inherited)) / (x_width + y_width + TINY)
            for_error *= inherited / (x_error + y_error + TINY)
            if for_width < INF:
                memory[x + FOR_WIDTH, i] += for_width * x_width
                memory[y + FOR_WIDTH, i] += for_width * y_width
            if for_error < INF:
                memory[x + FOR_ERROR, i] += for_error * x_error
                memory[y + FOR_ERROR, i] += for_error * y_error
