"""Any set of parameters serves in Shrinkage, through a ball that holds it."""

import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_shrinkage import ConditionallyGaussian, Shrinkage

MODEL, Y = ConditionallyGaussian(3, 1, 1), pd.Series({"a": 1.0, "b": -2.0, "c": 0.5})
BOX = lf.Box(a=(0, 2), b=(-3, 1), c=(0, 4))


class Simplex:
    parameters = ("a", "b", "c")

    def contains(self, member):
        return (np.min(member, axis=-1) >= 0) & np.isclose(np.sum(member, axis=-1), 1)

    def sample(self, size, rng=None):
        return np.random.default_rng(rng).dirichlet(np.ones(3), size)

    def bounding_box(self):
        return lf.Box(c=(0, 1), b=(0, 1), a=(0, 1))


class TightSimplex(Simplex, lf.UncertaintySet):
    def bounding_ball(self):
        return lf.Ball((2 / 3) ** 0.5, np.full(3, 1 / 3))


@pytest.mark.parametrize(
    ("uncertainty", "radius", "center"),
    [
        (BOX, 3, [1, -1, 2]),
        (BOX.where(lambda a, b: a > b), 3, [1, -1, 2]),
        (Simplex(), 0.75**0.5, [0.5] * 3),
        (TightSimplex(), (2 / 3) ** 0.5, [1 / 3] * 3),
    ],
)
def test_a_set_stands_for_its_ball_and_its_names_are_matched(uncertainty, radius, center):
    estimator = Shrinkage(MODEL, uncertainty)
    expected = Shrinkage(MODEL, lf.Ball(radius, center)).estimate(Y)
    assert dict(estimator.estimate(Y[::-1])) == pytest.approx(dict(expected))
    rng = np.random.default_rng(0)
    for theta in uncertainty.sample(5, rng):
        y = rng.normal(theta, size=(20_000, 3))
        risk = np.square(estimator.estimate(y).value - theta).sum(axis=1).mean()
        assert np.square(y - theta).sum(axis=1).mean() - risk > estimator.improvement > 0


def test_the_parameters_name_an_unlabelled_result():
    assert Shrinkage(MODEL, BOX).estimate([1, 2, 3]).names == ("a", "b", "c")


def test_a_set_with_its_own_unlabelled_ball_still_matches_its_parameters():
    class Shifted(TightSimplex):
        def bounding_ball(self):
            return lf.Ball(3, [0, 1, 2])

    estimator = Shrinkage(MODEL, Shifted())
    assert dict(estimator.estimate(Y[::-1])) == pytest.approx(dict(estimator.estimate(Y)))
