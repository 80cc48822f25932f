"""How often the bound is false where the likelihood has many peaks, judged by a dense scan.

    python docs/examples/many_peaks.py [samples] [proved | opaque | both] [problem ...]

Each problem is solved as written, and again with its function made opaque, so that there is no
proof. The scan steps along the one nonlinear parameter, and treats the others exactly. A bound is
false if a point of the scan passes the test, and yet lies beyond the limits or the risk.
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy import stats

import leastfav as lf
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_models import NonlinearRegression

TURN = 2 * np.pi


class Case(NamedTuple):
    function: Callable
    box: lf.Box
    x: np.ndarray
    y: np.ndarray
    steps: np.ndarray
    """Of the nonlinear parameter."""
    columns: Callable | None = None
    """(steps, n, k): the design at each step, if other parameters enter linearly."""
    nodes: Callable | None = None
    """From steps and linear coefficients to the function's parameters."""


def wave(x, a, f, p):
    return a * np.sin(TURN * f * x + p)


def sine_and_cosine(x, frequencies):
    angles = TURN * frequencies[:, None] * x
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1)


def polar(f, c):
    return [np.hypot(c[0], c[1]), f, np.arctan2(c[1], c[0]) % TURN]


def sinusoid(rng, x, amplitude, highest):
    y = wave(x, amplitude, rng.uniform(0.02, 0.98) * highest, rng.uniform(0, TURN))
    box = lf.Box(a=(0, 5), f=(0.001, highest), p=(0, TURN))
    steps = np.linspace(0.001, highest, round(20 * highest * np.ptp(x)))
    return Case(wave, box, x, y + rng.normal(size=len(x)), steps, sine_and_cosine, polar)


def alone(rng, function, x, highest, count):
    y = function(x, rng.uniform(0.05, 0.95) * highest) + rng.normal(size=len(x))
    return Case(function, lf.Box(q=(0, highest)), x, y, np.linspace(0, highest, count))


def tone(x, q):
    return 2 * np.sin(TURN * q * x)


def line(x, q):
    return 5 * np.exp(-(((x - q) / 2) ** 2) / 2)


def echo(x, q):
    return 1.5 * np.exp(-((x - q) ** 2) / 450) * np.cos(0.4 * np.pi * (x - q))


def cycle(x, level, a, period, p):
    return level + a * np.sin(TURN * x / period + p)


def sunspots(rng, number):
    """The yearly series, and then that series with noise added."""
    y = sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    x = np.arange(len(y), dtype=float)
    box = lf.Box(level=(0, 150), a=(0, 100), period=(2.1, 200), p=(0, TURN), sigma=(5, 100))

    def columns(x, frequencies):
        return np.insert(sine_and_cosine(x, frequencies), 2, 1, axis=-1)

    def nodes(f, c):
        return [c[2], *polar(1 / f, c)]

    noisy = y + rng.normal(0, 20 * (number > 0), len(y))
    return Case(cycle, box, x, noisy, np.linspace(1 / 200, 1 / 2.1, 3000), columns, nodes)


PROBLEMS = {
    "sinusoid-100": lambda rng, _: sinusoid(rng, np.arange(100.0), 1, 0.49),
    "sinusoid-500": lambda rng, _: sinusoid(rng, np.arange(500.0), 1, 0.49),
    "random-times": lambda rng, _: sinusoid(rng, rng.uniform(0, 100, 40), 2, 2),
    "frequency": lambda rng, _: alone(rng, tone, rng.uniform(0, 100, 40), 5, 20_000),
    "peak": lambda rng, _: alone(rng, line, np.arange(4000.0), 4000, 4001),
    "delay": lambda rng, _: alone(rng, echo, np.arange(500.0), 500, 2500),
    "sunspots": sunspots,
}


def fits(case, steps):
    """At each step, the least sum of squares, its coefficients, and their covariance's root."""
    if case.columns is None:
        parts = np.array_split(steps[:, None], 1 + len(steps) // 200)
        squares = [np.square(case.function(case.x, part) - case.y).sum(axis=1) for part in parts]
        return np.concatenate(squares), None, None
    design = case.columns(case.x, steps)
    covariance, products = np.linalg.inv(design.mT @ design), case.y @ design
    best = (covariance @ products[..., None])[..., 0]
    return case.y @ case.y - (best * products).sum(axis=1), best, np.linalg.cholesky(covariance)


def scan(case):
    """Points that pass the test at 95%, and the highest log-likelihood."""
    count, is_scaled = len(case.y), "sigma" in case.box.parameters

    def height(squares):
        variance = squares / count if is_scaled else 1
        return -count / 2 * np.log(TURN * variance) - squares / variance / 2

    def inside(steps, coefficients, squares):
        columns = [steps] if coefficients is None else case.nodes(steps, coefficients.T)
        nodes = np.column_stack([*columns, *[np.sqrt(squares / count)] * is_scaled])
        return nodes, case.box.contains(nodes)

    coarse = height(fits(case, case.steps)[0])
    offsets = np.linspace(-1, 1, 41) * (case.steps[1] - case.steps[0])
    steps = np.unique(case.steps[coarse > coarse.max() - 12, None] + offsets)
    squares, best, roots = fits(
        case, steps := steps[(steps >= case.steps[0]) & (steps <= case.steps[-1])]
    )
    top = height(squares)[inside(steps, best, squares)[1]].max()
    room = height(squares) - top + stats.chi2.ppf(0.95, len(case.box.parameters)) / 2 - 0.01
    steps, squares, room, near = steps[room > 0], squares[room > 0], room[room > 0], room > 0
    if best is not None:  # around the ellipsoid of the linear coefficients
        allowed = squares * np.expm1(2 * room / count) if is_scaled else 2 * room
        turns = stats.uniform_direction.rvs(best.shape[1], 200, random_state=0)
        best = best[near, None] + np.sqrt(allowed)[:, None, None] * turns @ roots[near].mT
        steps, squares = steps.repeat(len(turns)), (squares + allowed).repeat(len(turns))
        best = best.reshape(len(steps), -1)
    nodes, members = inside(steps, best, squares)
    return nodes[members], top


def opaque(function):
    @functools.wraps(function)
    def wrapped(x, *values, **named):
        return function(x, *map(float, values), **{k: float(v) for k, v in named.items()})

    return wrapped


def judge(case, function):
    """Whether the bound is false, refused and proved, and the seconds that it took."""
    noise = "sigma" if "sigma" in case.box.parameters else 1.0
    model, start = NonlinearRegression(function, case.x, noise_std=noise), time.process_time()
    try:
        index = Likelihood(calibration="formula")  # the scan's own cutoff
        result = ConformityMinimax(model, case.box, index).estimate(case.y)
    except (lf.ConvergenceError, lf.ContradictionError):
        return False, True, False, time.process_time() - start
    seconds, table, (kept, top) = time.process_time() - start, result.parameters, scan(case)
    is_false = (
        np.square(kept - result.value).sum(axis=1).max() > result.risk
        or ((kept < table.lowest) | (kept > table.highest)).any()
        or result.regions[0].log_likelihood < top - 0.01
    )
    return is_false, False, result.search.proved, seconds


def main(samples="200", kind="both", *names):
    kinds = {"proved": lambda function: function, "opaque": opaque}
    found = {(name, k): [] for name in names or PROBLEMS for k in kinds if kind in ("both", k)}
    for number in range(int(samples)):
        for (name, label), outcomes in found.items():
            case = PROBLEMS[name](np.random.default_rng(number), number)
            outcomes.append(judge(case, kinds[label](case.function)))
            print(number, name, label, *outcomes[-1], file=sys.stderr)
    rows = [
        [*key, *np.sum(outcomes, axis=0)[:3].astype(int), f"{np.median(outcomes, axis=0)[3]:.2f}"]
        for key, outcomes in found.items()
    ]
    print(lf.format_table(rows, ["problem", "", "false", "refused", "proved", "median seconds"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
