"""Each strategy keeps its promise, and does reach the hard cases."""

import random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

import leastfav as lf
from leastfav.testing import strategies

BOX = lf.Box(a=(-1, 1), b=(1e-3, 1e3, "log"))


@given(strategies.covariances(), strategies.covariances(3, max_condition=1e4, singular=False))
def test_covariances(any_kind, regular):
    np.testing.assert_array_equal(lf.checks.as_covariance(any_kind, "cov"), any_kind)
    assert regular.shape == (3, 3)
    assert np.linalg.cond(regular) <= 1.001e4


@given(strategies.rotations(), strategies.priors(), strategies.log_likelihoods())
def test_rotations_priors_and_likelihoods(rotation, prior, logs):
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(len(rotation)), atol=1e-14)
    assert prior.min() >= 0
    assert prior.sum() == pytest.approx(1)
    assert np.isfinite(logs.max())


@given(strategies.nodes_in(BOX), strategies.nodes_in(BOX.grid(3)), strategies.node_sets(5, 3))
def test_nodes(in_box, on_grid, free):
    assert in_box in BOX
    assert on_grid in BOX.grid(3)
    assert lf.FiniteSet(free, ["a", "b", "c"]).nodes.shape == (5, 3)


def is_rotated(cov):
    return abs(cov[0, 1]) > 1e-3 * cov.trace()


def rank(nodes):
    return np.linalg.matrix_rank(nodes - nodes[0], rtol=1e-6)


def distinct(nodes):
    return len(np.unique(nodes, axis=0))


HARD_CASES = {
    "ill-conditioned": (
        strategies.covariances(3),
        lambda cov: is_rotated(cov) and 1e10 < np.linalg.cond(cov) < 1e13,
    ),
    "singular": (
        strategies.covariances(3),
        lambda cov: is_rotated(cov) and np.linalg.matrix_rank(cov) == 2,
    ),
    "underflow": (strategies.log_likelihoods(3), lambda logs: -np.inf < logs[1] < logs[0] - 750),
    "impossible": (strategies.log_likelihoods(3), lambda logs: logs.min() == -np.inf),
    "repeated": (strategies.node_sets(4), lambda nodes: 1 < distinct(nodes) < 4),
    "collinear": (strategies.node_sets(4), lambda nodes: distinct(nodes) == 4 and rank(nodes) == 1),
    "cocircular": (
        strategies.node_sets(5),
        lambda nodes: np.allclose(np.linalg.norm(nodes, axis=1), 1) and distinct(nodes) == 5,
    ),
    "corner": (strategies.nodes_in(BOX), lambda nodes: (nodes == BOX.upper).all(axis=1).any()),
    "tiny weight": (strategies.priors(), lambda prior: 0 < prior.min() < 1e-200),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case_is_reached(name):
    strategy, is_hard = HARD_CASES[name]
    budget = settings(max_examples=500, phases=[Phase.generate])
    assert is_hard(find(strategy, is_hard, settings=budget, random=random.Random(0)))
