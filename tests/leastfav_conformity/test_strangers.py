"""An index written against the public interface gets what a bundled one does."""

import dataclasses

import attrs
import numpy as np
import pytest
from scipy import stats

import leastfav as lf
from leastfav_conformity import ConformityMinimax, Fit, Likelihood
from leastfav_models import NonlinearRegression

X = np.linspace(0, 4, 15)
Y = 2 * np.exp(-X) + np.random.default_rng(0).normal(0, 0.1, len(X))
CURVE = NonlinearRegression(lambda x, a, b: a * np.exp(-b * x), X, noise_std=0.1)
BOX = lf.Box(a=(0, 9), b=(0, 9))


@attrs.frozen(eq=False)
class Counting(lf.ParametricModel):
    counts: list = attrs.Factory(list)
    parameters = ("a", "b")

    def log_likelihood(self, y, nodes):
        self.counts.append(len(nodes))
        return CURVE.log_likelihood(y, nodes)


@dataclasses.dataclass(frozen=True)
class Naive(lf.ConformityIndex):
    form: str = "margin"
    confidence: float = 0.95

    def constraint(self, model, y, nodes):
        logs = model.log_likelihood(y, nodes)
        p_values = stats.chi2.sf(2 * (logs.max() - logs), 2)
        kept = {
            "margin": logs - logs.max() + stats.chi2.ppf(self.confidence, 2) / 2,
            "p-value": p_values - (1 - self.confidence),
            "mask": p_values >= 1 - self.confidence,
        }
        return lf.Support(kept[self.form], confidence=self.confidence, description="my test")


@attrs.frozen
class Declared(lf.ConformityIndex):
    is_likelihood_ratio = True

    confidence: float = 0.95

    def constraint(self, model, y, nodes):
        return self.constraint_on(lf.Evaluation(model, y, nodes))

    def constraint_on(self, evaluation):
        level = evaluation.best - stats.chi2.ppf(self.confidence, evaluation.dimension) / 2
        return lf.Support.above(evaluation.log_likelihood, level, confidence=self.confidence)


BUNDLED = Likelihood(calibration="formula")


@pytest.mark.parametrize("index", [Naive(), Naive("p-value"), Naive("mask"), Declared()], ids=repr)
def test_a_strangers_likelihood_ratio_costs_and_gives_the_same(index):
    theirs, ours = Counting(), Counting()
    result = ConformityMinimax(theirs, BOX, index).estimate(Y)
    expected = ConformityMinimax(ours, BOX, BUNDLED).estimate(Y)
    assert result.risk == pytest.approx(expected.risk, rel=1e-5)
    assert result.parameters.highest == pytest.approx(expected.parameters.highest, rel=1e-5)
    assert sum(theirs.counts) < 1.5 * sum(ours.counts)


@pytest.mark.parametrize("index", [Naive(), Declared()], ids=repr)
def test_only_a_declared_level_is_called_proved(index):
    result = ConformityMinimax(CURVE, BOX, index).estimate(Y)
    assert result.search.proved == isinstance(index, Declared)
    assert result.risk == pytest.approx(ConformityMinimax(CURVE, BOX, BUNDLED).estimate(Y).risk)


def test_a_band_uses_a_strangers_test_at_its_own_level():
    band = ConformityMinimax(CURVE, BOX, Naive()).band(Y, level=0.8)
    table = ConformityMinimax(CURVE, BOX, Naive(confidence=0.8)).estimate(Y).parameters
    assert band.upper == pytest.approx(table.highest, rel=1e-3)


def test_a_declared_likelihood_ratio_gets_the_bundled_intervals():
    theirs, ours = Fit(CURVE, BOX, conformity=Declared()), Fit(CURVE, BOX)
    assert theirs.estimate(Y) == ours.estimate(Y)
    assert theirs.p_value(Y, b=1) == ours.p_value(Y, b=1)
    assert ConformityMinimax(CURVE, BOX, Declared()).band(Y) == ConformityMinimax(CURVE, BOX).band(
        Y
    )


def test_a_level_that_depends_on_the_nodes_is_followed_exactly():
    class Nearest(lf.ConformityIndex):
        def constraint(self, model, y, nodes):
            squares = np.square(nodes - [3, 4]).sum(axis=1)
            return lf.Support(squares.min() + 1 - squares, smooth=True)

        def landmarks(self, model):
            return np.array([[3.0, 4.0]])

    result = ConformityMinimax(Counting(), BOX, Nearest()).estimate(Y)
    assert result.risk == pytest.approx(1, rel=1e-5)
