"""Ordinary indices whose constraints have exact ties, equalities or poles."""

import attrs
import numpy as np
import pytest
from scipy.optimize import minimize

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, SampleMean

NORMAL = lf.testing.Normal()


@pytest.mark.parametrize("seed", range(6))
def test_a_cdf_that_rounds_to_0_and_1(seed):
    grid, y = (
        lf.Box(mu=(-2, 2), sigma=(0.1, 2)).grid(21),
        np.random.default_rng(seed).normal(0, 0.6, 8),
    )
    result = ConformityMinimax(NORMAL, grid, EDF(distance=0.5)).estimate(y)
    # Half the prior at each far end conforms whatever y is, so opposite corners stay possible.
    assert (result.risk_lower, result.risk) == pytest.approx([2**2 + 0.95**2] * 2, rel=1e-6)


@pytest.mark.parametrize(("size", "radius"), [(5, 0.6), (20, 2), (100, 1)])
def test_transport_beside_an_equality(size, radius):
    rng = np.random.default_rng(size)
    y, past = rng.normal(0.3, 1, size), lf.create("transport", {"mu": rng.normal(size=6)}, radius)
    grid = lf.Box(mu=(-3, 3), sigma=(1, 1)).grid(61)
    exact, loose = (
        ConformityMinimax(NORMAL, grid, [past, SampleMean(ratio=ratio)]).estimate(y)
        for ratio in (1, 1 - 1e-7)
    )
    assert exact.risk_lower <= loose.risk == pytest.approx(exact.risk, rel=1e-4)


@attrs.frozen
class AndersonDarling(lf.ConformityIndex):
    level: float
    calls: list = attrs.field(factory=list)

    def constraint(self, model, y, nodes):
        cdf, weights = model.cdf(np.sort(y), nodes), (2 * np.arange(len(y)) + 1) / len(y)

        def statistic(prior):
            self.calls.append(None)
            below, above = prior @ cdf, prior @ (1 - cdf)
            value = -len(y) - weights @ np.log(below) - weights[::-1] @ np.log(above)
            return value, -cdf @ (weights / below) - (1 - cdf) @ (weights[::-1] / above)

        return lf.Convex(statistic, at_most=self.level)


Y = np.random.default_rng(20).normal(0, 0.6, 20)
WITH_POLES = lf.Box(mu=(-2, 2), sigma=(0.05, 2))


def test_a_prior_of_infinite_value_does_not_conform():
    grid, index = WITH_POLES.grid(31), AndersonDarling(0.5)
    prior = ConformityMinimax(NORMAL, grid, index).estimate(Y).least_favorable
    assert index.constraint(NORMAL, Y, prior.nodes).excess(np.exp(prior.log_prior)) <= 1e-11


def test_a_level_that_no_prior_meets_is_refused_in_as_few_calls_as_a_solve_takes():
    with pytest.raises(lf.ContradictionError, match="AndersonDarling"):
        ConformityMinimax(NORMAL, WITH_POLES.grid(31), index := AndersonDarling(0.01)).estimate(Y)
    assert len(index.calls) < 500


def test_the_nearest_level_is_the_least_value_and_can_be_solved():
    grid = lf.Box(mu=(-1, 1), sigma=(0.5, 2)).grid(5)
    with pytest.raises(lf.ContradictionError) as caught:
        ConformityMinimax(NORMAL, grid, AndersonDarling(0)).estimate(Y)
    least = minimize(
        AndersonDarling(0).constraint(NORMAL, Y, grid.nodes).value_and_subgradient,
        np.full(25, 1 / 25),
        jac=True,
        bounds=[(0, 1)] * 25,
        constraints={"type": "eq", "fun": lambda prior: prior.sum() - 1},
    ).fun
    assert least <= (nearest := caught.value.nearest["loosened_by"]) <= 1.01 * least
    assert ConformityMinimax(NORMAL, grid, AndersonDarling(nearest)).estimate(Y).risk > 0


def test_a_value_that_is_no_number_names_its_index():
    class Broken(lf.ConformityIndex):
        def constraint(self, model, y, nodes):
            return lf.Convex(lambda prior: (np.nan, prior))

    with pytest.raises(lf.InputError, match="the Broken constraint"):
        ConformityMinimax(NORMAL, WITH_POLES.grid(3), Broken()).estimate(Y)
