import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import leastfav as lf
from leastfav import toolkit

X = np.arange(5.0)
NODES = np.random.default_rng(0).uniform(-1, 2, (5, 2))  # as many nodes as X has entries


def in_place(a, b):
    total = a * X
    total += b
    return total


def swallowing(a, b):
    try:
        return math.exp(a) + b
    except TypeError:
        return 0.0


FUNCTIONS = [
    lambda a, b: a * (1 - np.exp(-b * X)),
    lambda a, b: [[a, 1], [0, b**2]],
    lambda a, b: np.array([[a, 1], [0, b]]),
    lambda a, b: np.diag([a, b]),
    lambda a, b: a * np.eye(2) + b,
    lambda a, b: np.where(a > X / 4, a, special.expit(b)),
    lambda a, b: np.clip(a, 0, 1) + b * pd.Series(X),
    lambda a, b: math.exp(a) + b,
    lambda a, b: a if a > b else 0,
    lambda a, b: max(a, b),
    lambda a, b: np.max([a, b]),
    lambda a, b: a * np.max(b),
    lambda a, b: np.sum(a * X) + b,
    lambda a, b: (a * X) @ X + b,
    lambda a, b: a / np.linalg.norm([a, b]),
    lambda a, b: np.cumsum(a + X) * b,
    lambda a, b: (a + X)[::-1] * b,
    lambda a, b: a if np.isscalar(a) else b,
    lambda a, b: X,
    in_place,
    swallowing,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_function_gives_what_it_gives_node_by_node(function):
    expected = np.array([function(a, b) for a, b in NODES], dtype=float)
    np.testing.assert_allclose(
        toolkit.Part.of(function, "f").evaluate(NODES[:, ::-1], "ba"), expected
    )


def test_elementwise_functions_are_not_called_per_node():
    calls = []
    toolkit.evaluate_batched(lambda a: calls.append(a) or np.sin(a * X), [np.arange(1000.0)])
    assert len(calls) == 2


def test_defaults_are_not_parameters():
    assert toolkit.Part.of(lambda b, a, c=1: a, "f").parameters == ("b", "a")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("2 * a", "never evaluated"),
        (np.exp, "named after parameters"),
        ("sigma", "Unknown parameter"),
        (["a", [1, 2]], "same shape"),
        (lambda a: math.sqrt(a - 1), "scale raised ValueError"),
    ],
)
def test_bad_parts_are_named(given, words):
    with pytest.raises(lf.InputError, match=words):
        toolkit.Part.of(given, "scale").evaluate(NODES, ("a", "b"))
