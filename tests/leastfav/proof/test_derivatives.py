"""Derivatives from the graph, against mpmath's in 40 digits."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from leastfav import toolkit

X = np.array([0.3, 1.0, 2.5])
NUMPY = {"expit": special.expit, "erf": special.erf}
MPMATH = {
    "arctan": mpmath.atan,
    "expit": mpmath.sigmoid,
    "square": lambda a: a * a,
    "negative": lambda a: -a,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "logaddexp": lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
}
UNARY = ["exp", "expm1", "sin", "cos", "tanh", "arctan", "expit", "erf", "square", "negative"]
OF_POSITIVES = ["log", "log10", "log1p", "sqrt", "divide", "power", "hypot"]
BINARY = ["add", "subtract", "multiply", "logaddexp"]

trees = st.recursive(
    st.sampled_from(["a", "b", "x"]),
    lambda inner: (
        st.tuples(st.sampled_from([*UNARY, *OF_POSITIVES[:4]]), inner)
        | st.tuples(st.sampled_from([*BINARY, *OF_POSITIVES[4:]]), inner, inner)
    ),
    max_leaves=5,
)


def value(tree, named, library, special):
    if isinstance(tree, str):
        return named[tree]
    args = [value(branch, named, library, special) for branch in tree[1:]]
    args = [library.sin(a) + (1.5 if tree[0] in OF_POSITIVES else 0) for a in args]
    return (special.get(tree[0]) or getattr(library, tree[0]))(*args)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(trees, st.floats(-2, 2), st.floats(-2, 2))
def test_slopes_are_exact(tree, a, b):
    def function(a, b):
        rows = a * X + value(tree, {"a": a, "b": b, "x": X}, np, NUMPY)
        return np.concatenate([rows[::-1], [rows.sum(), 1.0]])

    def row(x):
        return lambda a, b: a * x + value(tree, {"a": a, "b": b, "x": x}, mpmath, MPMATH)

    with mpmath.workdps(40):
        orders = (1, 0), (0, 1)
        true = np.array([[mpmath.diff(row(x), (a, b), o) for x in X] for o in orders], dtype=float)
    values, slopes = toolkit.differentiate(function, [1, 1])(np.array([[0, 0], [a, b]]))
    assert values[1] == pytest.approx(function(a, b))
    expected = np.column_stack([true[:, ::-1], true.sum(axis=1), [0, 0]])
    assert slopes[1] == pytest.approx(expected, rel=1e-9, abs=1e-12)


def test_a_dose_of_zero_has_no_slope_and_a_kink_has_no_formula():
    curve = toolkit.differentiate(lambda ec50, hill: (np.arange(2) / ec50) ** hill, [1, 1])
    assert curve(np.array([[1.0, 0.5]]))[1].tolist() == [[[0, -0.5], [0, 0]]]
    assert toolkit.differentiate(lambda a: np.abs(X - a), [1]) is None
