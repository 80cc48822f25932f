"""A graph computes what its function does, or there is no graph."""

import contextlib
import functools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from leastfav import toolkit
from leastfav.expressions.batching import evaluate_graph
from leastfav.expressions.lowering import Lowering, parameter_terms
from leastfav.expressions.tracing import trace
from leastfav.toolkit.proof import _forms as forms
from leastfav.toolkit.proof.tape import Tape

X = np.linspace(0.2, 3, 9)
MATRIX = np.column_stack([X, np.cos(X)])
NODES = np.random.default_rng(0).uniform(0.1, 2, (9, 2))  # as many nodes as X has entries


def aliased(a, b):
    total = other = a * X
    total += b
    total[X > 1] *= a
    return other


def accumulated(a, b):
    total, first = np.zeros_like(X), a
    for k in range(3):
        total += a * X**k
        a *= b
    return total + first


def reused_buffer(a, b):
    weights = np.ones(9)
    first = a * weights
    weights[:] = X
    return first + b * weights


TRACEABLE = [
    aliased,
    accumulated,
    reused_buffer,
    lambda a, b: MATRIX @ [a, b],
    lambda a, b: np.exp(np.dot(MATRIX, np.array([a, b]))),
    lambda a, b: special.expit(toolkit.beside(MATRIX, [a]) @ [a, b]),
    lambda a, b: np.polyval([a, b, 1], X) + np.polyval([1, 2, 3], a * X),
    lambda a, b: np.array([a * x + b if x < 1 else b / x for x in X]),
    lambda a, b: (np.array([a, b]) * np.exp(-np.outer(X, np.array([b, a])))).sum(axis=1),
    lambda a, b: X[:, None] ** np.arange(3) @ np.stack([a, b, a * b]),
    lambda a, b: (a * X) / (X + b).sum() - np.mean(X**a) + np.std(b * X),
    lambda a, b: np.diff(np.concatenate([a * X, [b]]))[::-1],
    lambda a, b: np.select([a > X, 2 * a > X], [a, b * X], 3) + np.sign(X - b),
    lambda a, b: ((a > X) + (b > X)) * a + ((a > X) & ~(b >= X)) + np.logical_or(a < 1, X > 2),
    lambda a, b: np.max(a * X - b * X**2) + np.clip(a * X, 0.5, b + 1),
    lambda a, b: special.xlogy(X > 1, a) + special.betaln(a, b) + special.erfc(a - X),
    lambda a, b: pd.Series(X) * a + b,
    lambda a, b: stats.norm.logpdf(X, a, scale=b) + stats.t(a, b).pdf(X),
    lambda a, b: a * X if isinstance(a, float) and np.isscalar(b) else b,
    lambda a, b: (X**a - 1) / a + np.sin(b * X) / b + np.log1p(a * X) / a,
    lambda a, b: a / (b * (a - b)) * (np.exp(-b * X) - np.exp(-a * X)),
    lambda a, b: [[a, 1], [0, b**2]],
]


@pytest.mark.parametrize("function", TRACEABLE)
def test_graph_and_enclosure_give_what_the_function_does(function):
    expected = np.array([function(a, b) for a, b in NODES], dtype=float)
    graph = trace(function, NODES[0])
    np.testing.assert_allclose(evaluate_graph(graph, list(NODES.T)), expected, rtol=1e-12)
    tape = Tape([(Lowering(parameter_terms(2))(graph), expected[0].size)], [0, 1])
    for node, values in zip(NODES, expected.reshape(9, -1), strict=True):
        tape.enclose(np.array([node, node]))
        ends = tape.memory[tape.slots[0].first_row :, : len(values)][[forms.LOW, forms.HIGH]]
        np.testing.assert_allclose(ends, [values, values], rtol=1e-9, atol=1e-9)


def swallowing(a):
    try:
        return math.sqrt(1 - a)
    except Exception:
        return 0.0


def swallowing_everything(a):
    try:
        return 1.0 if a < 1 else 0.0
    except:  # noqa: E722
        return 0.0


def catching_invalid_values(a):
    with contextlib.suppress(FloatingPointError), np.errstate(invalid="raise"):
        return np.sqrt(a * a - 1)
    return 0.0


def changing_a_view(a):
    values = a * X
    values[:3][:] = 0
    return values


def remembering(a, last=[np.nan, 0.0]):  # noqa: B006
    if last[0] is not a:
        last[:] = a, last[1] * 0 + a * a
    return last[1]


@pytest.mark.parametrize(
    "function",
    [
        swallowing,
        swallowing_everything,
        catching_invalid_values,
        changing_a_view,
        remembering,
        functools.cache(lambda a: a + 1),
        lambda a: a if type(a) is np.float64 else 0 * a,
        lambda a: float(f"{a:.1f}"),
    ],
)
def test_code_that_defeats_the_tracer_is_called_node_by_node(function):
    column = np.linspace(-3, 3, 25)
    found = toolkit.evaluate_batched(function, [column])
    np.testing.assert_allclose(found, [function(a) for a in column])


def test_scipy_is_left_as_it_was():
    before = dict(vars(stats.rv_continuous))
    trace(lambda a: stats.norm.logpdf(X, a), [1.0])
    assert dict(vars(stats.rv_continuous)) == before


def test_a_sum_over_observations_takes_bounded_memory():
    y = np.arange(5000.0)
    tracemalloc.start()
    totals = toolkit.evaluate_batched(lambda a: np.sum((y - a) ** 2), [np.arange(2000.0)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert totals[7] == np.sum((y - 7) ** 2)
    assert peak < 10e6


@pytest.mark.parametrize(
    ("function", "affine"),
    [
        (lambda a, b: MATRIX @ [a, b] - np.mean(a * X) / 3, True),
        (lambda a, b: np.where(X > 1, a, b), True),
        (lambda a, b: np.where(a < X, a, b), False),
        (lambda a, b: a * b, False),
        (lambda a, b: max(a, 5) + b, False),
    ],
)
def test_linearity(function, affine):
    assert toolkit.is_affine(function, 2) is affine
