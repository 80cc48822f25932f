import pickle

import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_baselines import JamesStein


def losses(estimator, theta, std=1.0):
    y = theta + std * np.random.default_rng(0).standard_normal((40_000, len(theta)))
    return ((estimator.estimate(y).value - theta) ** 2).sum(axis=1)


@pytest.mark.parametrize(("toward", "level", "risk"), [("origin", 0, 2), (7, 7, 2), ("mean", 7, 3)])
def test_the_risk_at_the_target_is_the_known_one(toward, level, risk):
    loss = losses(JamesStein(3, toward=toward, positive_part=False), np.full(10, level), 3) / 9
    assert loss.mean() == pytest.approx(risk, abs=4 * loss.std() / len(loss) ** 0.5)


@pytest.mark.parametrize("size", [0, 1, 2])
def test_the_positive_part_is_better_and_both_keep_the_bound(size):
    theta = size * np.linspace(-1, 1, 6)
    bound = JamesStein().estimate(theta).guarantee.bound
    plain = losses(JamesStein(positive_part=False), theta)
    assert losses(JamesStein(), theta).mean() < plain.mean() < bound == 6


@pytest.mark.parametrize("positive_part", [True, False])
def test_a_vector_at_the_target_stays(positive_part):
    estimator = JamesStein(toward=[1, 2, 3], positive_part=positive_part)
    assert estimator.estimate([1, 2, 3]).value.tolist() == [1, 2, 3]


def test_unequal_variances_pool_by_precision_and_promise_nothing():
    result = JamesStein([1, 1, 1, 0.5], toward="mean").estimate([0, 0, 0, 0.7])
    assert result.value == pytest.approx([0.4] * 4)
    assert result.guarantee.kind == "none"


def test_labels_shapes_and_storage():
    estimator = pickle.loads(pickle.dumps(lf.create("james_stein", noise_std=0.5)))
    table = pd.DataFrame([[1, 2, 3], [4, 5, 6]], index=["u", "v"], columns=["a", "b", "c"])
    both, one = estimator.estimate(table), estimator.estimate(table.loc["v"])
    assert (both.index, both.names, one.names) == (("u", "v"), ("a", "b", "c"), ("a", "b", "c"))
    assert one.value == pytest.approx(both.value[1])
    assert estimator.estimate(table.loc[["v"]].T) == one
    assert lf.from_json(one.to_json()) == one


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: JamesStein(0), "noise_std must be above 0"),
        (lambda: JamesStein(toward="means"), "Did you mean 'mean'"),
        (lambda: JamesStein(positive_part="no"), "positive_part"),
        (lambda: JamesStein().estimate([1, 2]), "at least 3"),
        (lambda: JamesStein(toward="mean").estimate([1, 2, 3]), "at least 4"),
        (lambda: JamesStein(toward=[1, 2]).estimate([1, 2, 3]), "toward has 2 values"),
        (lambda: JamesStein().estimate([1, 2, np.nan]), "y must be finite"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()
