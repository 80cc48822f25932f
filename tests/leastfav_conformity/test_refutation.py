"""Assumptions that the data refute, and errors that must enter the bound."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import leastfav as lf
from leastfav_baselines import Bayes, MaximumLikelihood
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_conformity.refutation import require_plausible
from leastfav_models import LocationScale, LogLikelihood, NonlinearRegression

NOISE = np.random.default_rng(0).normal(size=20)
X = np.linspace(0, 7, 20)
MEAN, SCALE = {"mu": (-1, 1)}, {"s": (1e-3, 100)}


def line(x, a, b):
    return a + b * x


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize(
    ("model", "ranges", "y", "words"),
    [
        (LocationScale("mu", 0.01), MEAN, 5 + NOISE / 100, "ranges.*stops at mu = 1"),
        (LocationScale("mu", "s"), MEAN | SCALE, 5 + NOISE[:6] / 100, "ranges.*stops at mu = 1"),
        (LocationScale("mu", "s", noise="cauchy"), MEAN | SCALE, 5 + NOISE / 100, "mu = 1"),
        (LocationScale("mu", "s"), MEAN | {"s": (0.01, 0.1)}, NOISE, "stops at s = 0.1"),
        (LocationScale("mu", "s"), MEAN | {"s": (5, 10)}, NOISE / 100, "stops at s = 5"),
        (LogLikelihood(lambda y, mu: -50 * (y - mu) ** 2), MEAN, 5 + NOISE / 10, "mu = 1"),
        (NonlinearRegression(line, X, 0.1), {"a": (-99, 99), "b": (-9, 9)}, X**2, "its noise"),
        (
            NonlinearRegression(lambda x, a, b: a * np.exp(-b * x), X, "s"),
            {"a": (0, 9), "b": (0.01, 0.2)} | SCALE,
            2 * np.exp(-0.5 * X) + NOISE / 1000,
            "stops at b = 0.2",
        ),
    ],
)
def test_a_plain_contradiction_is_named(model, ranges, y, words, on_grid):
    box = lf.Box(**ranges)
    with pytest.raises(lf.ContradictionError, match=words):
        ConformityMinimax(model, box.grid(11) if on_grid else box).estimate(y)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_valid_data_pass_with_the_truth_on_the_edge_and_few_to_spare(data):
    count = data.draw(st.integers(1, 5))
    design = data.draw(lf.testing.strategies.matrices(count + data.draw(st.integers(1, 4)), count))
    rng = np.random.default_rng(data.draw(lf.testing.strategies.seeds()))

    def plane(x, a, b, c, d, e):
        return sum(x[:, j] * coefficient for j, coefficient in enumerate([a, b, c, d, e][:count]))

    ranges = {name: (0, 50 * (j < count)) for j, name in enumerate("abcde")}
    box = lf.Box(**ranges, sigma=data.draw(st.sampled_from([(1, 1), (1, 9), (1e-6, 1)])))
    y = rng.normal(size=len(design))
    require_plausible(lf.toolkit.maximize_likelihood(NonlinearRegression(plane, design), y, box))


def test_an_estimate_with_no_confidence_level_is_not_refused():
    model, box = LocationScale("mu", 0.01), lf.Box(**MEAN)
    result = ConformityMinimax(model, box, Likelihood(ratio=0.5)).estimate(5 + NOISE / 100)
    assert result.value == pytest.approx([1], abs=1e-4)


@pytest.mark.parametrize("ends", [(1.7e9 - 1, 1.7e9 + 1), (0, 2e9)])
@pytest.mark.parametrize("target", [None, lambda mu: mu - 1.7e9])
def test_the_spacing_of_floats_enters_the_bound(ends, target):
    estimator = ConformityMinimax(LocationScale("mu", 1e-7), lf.Box(mu=ends), target=target)
    result, spacing = estimator.estimate(1.7e9 + 1e-7 * NOISE), np.spacing(1.7e9)
    assert spacing / 2 <= np.sqrt(result.risk) <= 4 * spacing
    assert spacing / 2 <= result.parameters.worst_error[0] <= 4 * spacing


@attrs.frozen
class Rough(lf.ParametricModel):
    error: float
    parameters = ("mu",)

    def log_likelihood(self, y, nodes):
        return -np.square(y - nodes).sum(axis=1) / 2

    def integration_error(self, y, nodes):
        return np.full(len(nodes), self.error)


def test_an_integration_error_enters_the_bound_or_stops_the_estimate():
    box = lf.Box(mu=(-5, 5))
    result = ConformityMinimax(Rough(0.1), box).estimate([0.0])
    assert result.risk == pytest.approx(stats.chi2.ppf(0.95, 1) + 0.4, rel=1e-5)
    for kind, where in (ConformityMinimax, box), (MaximumLikelihood, box), (Bayes, box.grid(9)):
        with pytest.raises(lf.ConvergenceError, match="off by about 2e"):
            kind(Rough(201), where).estimate([0.0])


def test_no_claim_about_the_box_is_made_from_nodes_alone():
    x = np.arange(2000.0)
    model = NonlinearRegression(lambda x, q: 8 * np.exp(-((x - q) ** 2) / 8), x, noise_std=1)
    y, box = model.simulate([1025.3], rng=0), lf.Box(q=(0, 2000))
    estimator = ConformityMinimax(model, box.grid(41), Likelihood(calibration="formula"))
    with pytest.raises(lf.InputError, match="too coarse"):
        estimator.estimate(y)
    band = estimator.band(y)
    assert 1024 < band.lower[0] < 1025.3 < band.upper[0] < 1027


def test_weights_are_matched_to_nodes_by_their_labels():
    nodes = lf.FiniteSet(pd.DataFrame({"mu": [0.0, 1, 2]}, index=list("abc")))
    weights, model = pd.Series({"c": 0.0, "a": 0.0, "b": 1.0}), Rough(0)
    assert Bayes(model, nodes, prior=weights).estimate([0.0]).value == [1]
    index = Likelihood(reference=weights, pointwise=True)
    assert ConformityMinimax(model, nodes, index).estimate([0.0]).parameters.highest == [1]
