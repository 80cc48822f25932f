"""Both bounds, against exact rational arithmetic."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leastfav as lf
from leastfav_conformity import ConformityMinimax
from tests.leastfav_conformity.oracles import Case, Given, Table, random_case

seeds = st.integers(0, 2**32)


def assert_certified(case, result, excess_allowed=0):
    assert case.worst_loss(result.value.ravel()) <= result.risk
    excess, bayes_risk = case.judge(result.least_favorable)
    assert excess <= excess_allowed
    assert bayes_risk >= result.risk_lower
    assert float(bayes_risk) == pytest.approx(result.risk_lower, rel=1e-8, abs=1e-25)


def solved(case, **options):
    """The result; or None, once the oracle agrees that nothing conforms."""
    try:
        return case.solve(**options)
    except lf.ContradictionError:
        assert case.worst_loss(case.model.means[0]) is None
        return None


@st.composite
def degenerate_cases(draw):
    """Rows of small whole numbers, so full of ties and zeros, beside any likelihoods."""
    count, tables = draw(st.integers(1, 8)), lf.testing.strategies
    logs = draw(tables.log_likelihoods(count))
    logs = np.where(logs > -np.inf, (logs - logs.max()).clip(min=-3000), -np.inf)
    means = draw(tables.node_sets(count, st.integers(1, 3)))
    row = st.lists(st.integers(-2, 2), min_size=count, max_size=count)
    rows = np.array(draw(st.lists(row, max_size=3)), dtype=float).reshape(-1, count)
    level = draw(st.sampled_from([-np.inf, -0.7, -900.0]))
    return Case(Table(logs, means, np.zeros(count)), rows, level)


@settings(max_examples=150)
@given(degenerate_cases())
def test_the_gap_closes_on_degenerate_rows(case):
    if result := solved(case):
        assert_certified(case, result, excess_allowed=2e-11)


@settings(max_examples=120)
@given(seeds)
def test_no_prior_beats_risk_and_the_returned_one_attains_risk_lower(seed):
    case = random_case(seed)
    if result := solved(case):
        assert_certified(case, result)
        assert result.risk - result.risk_lower <= 1e-6 * result.risk + 1e-11


@pytest.mark.parametrize("seed", [18, 72, 86, 174, 198, 217, 237, 260, 287, 323, 374, 398, 500])
def test_exact_zeros_beside_vast_likelihood_ranges(seed):
    case = random_case(seed)
    case = attrs.evolve(case, rows=case.rows.round())
    assert_certified(case, case.solve(), excess_allowed=2e-11)


@given(seeds)
def test_equalities_are_met_to_rounding(seed):
    case = random_case(seed, most_rows=2)
    row = np.random.default_rng(seed).normal(size=len(case.model.means))
    case = attrs.evolve(case, rows=np.vstack([case.rows, row - row.mean(), row.mean() - row]))
    if result := solved(case):
        assert_certified(case, result, excess_allowed=2e-11)


@settings(max_examples=25)
@given(seeds)
def test_cvxpy_meets_the_same_certificate(seed):
    case = random_case(seed)
    if result := solved(case, solver="clarabel"):
        assert_certified(case, result)


@given(seeds)
def test_few_atoms(seed):
    case = random_case(seed, most_nodes=200, most_rows=0)
    assert len(case.solve().least_favorable.nodes) <= case.model.means.shape[1] + 2


@given(seeds)
def test_a_stricter_level_never_raises_the_risk(seed):
    loose = random_case(seed, most_nodes=40)
    best = loose.model.log_likelihoods.max()
    strict = attrs.evolve(loose, rows=loose.rows + 1e-4, log_level=max(loose.log_level, best - 2))
    try:
        bound = strict.solve().risk_lower
    except lf.ContradictionError:
        return
    assert bound <= loose.solve().risk


@given(seeds, st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 1e8]))
def test_node_order_units_and_origin_change_nothing(seed, scale, shift):
    case = random_case(seed)
    if not (before := solved(case)):
        return
    model = case.model
    moved = Table(model.log_likelihoods, scale * (model.means + shift), scale**2 * model.variances)
    order = np.random.default_rng(seed).permutation(len(model.means))
    after = attrs.evolve(case, model=moved).solve(order)
    assert after.risk / scale**2 == pytest.approx(
        before.risk, rel=1e-5, abs=1e-6 if shift else 1e-11
    )
    assert after.value / scale - shift == pytest.approx(before.value, abs=1e-3)


@settings(max_examples=20)
@given(seeds)
def test_a_convex_constraint_agrees_with_the_rows_that_it_is_the_maximum_of(seed):
    case = attrs.evolve(random_case(seed), log_level=-np.inf)
    if not len(case.rows):
        return

    def largest_row(prior):
        row = case.rows[(case.rows @ prior).argmax()]
        return row @ prior, row

    nodes = lf.FiniteSet(j=np.arange(len(case.model.means)))
    index = Given(lambda j: lf.Convex(largest_row))
    result = ConformityMinimax(case.model, nodes, index, target="state").estimate([0.0])
    assert_certified(case, result)


def test_a_smooth_convex_constraint_has_its_closed_form():
    # Two equally likely nodes, 0 and 1, with (f₁ − 0.1)² ≤ 0.04: the worst prior has f₁ = 0.3.
    model = Table(np.zeros(2), np.array([[0.0], [1.0]]), np.zeros(2))
    index = Given(lambda j: lf.Convex(lambda f: ((f[1] - 0.1) ** 2, [0, 2 * (f[1] - 0.1)]), 0.04))
    result = ConformityMinimax(model, lf.FiniteSet(j=[0, 1]), index).estimate([0.0])
    assert result.risk_lower <= 0.3 * 0.7 <= result.risk
    assert result.value == pytest.approx([0.3], abs=1e-6)


def test_a_wrong_subgradient_is_refused():
    model = Table(np.zeros(3), np.arange(3.0)[:, None], np.zeros(3))
    index = Given(lambda j: lf.Convex(lambda f: (f[0], [9, 0, 0]), 0.2))
    with pytest.raises(lf.InputError, match="subgradient"):
        ConformityMinimax(model, lf.FiniteSet(j=[0, 1, 2]), index).estimate([0.0])


def test_a_node_of_zero_likelihood_carries_the_prior_mass_that_rows_need():
    model = Table(np.array([0, -500, -np.inf]), np.array([[0.0], [2.0], [9.0]]), np.zeros(3))
    case = Case(model, np.array([[0.9, 0.9, -0.1]]))
    result = case.solve()
    assert (result.value, result.risk) == (pytest.approx([1]), pytest.approx(1))
    assert result.least_favorable.posterior == pytest.approx([0.5, 0.5, 0])
    assert_certified(case, result)


def test_each_parameter_gets_its_own_exact_worst_case():
    case = attrs.evolve(random_case(11), log_level=-np.inf)
    table = case.solve().parameters
    count = len(case.model.means)
    own = Table(case.model.log_likelihoods, np.arange(count)[:, None] * 1.0, np.zeros(count))
    exact = attrs.evolve(case, model=own).worst_loss(table.estimate)
    assert exact <= table.worst_error[0] ** 2 <= exact * (1 + 1e-6)


def test_the_iteration_limit_is_named_and_leaves_true_bounds():
    rng = np.random.default_rng(0)
    case = Case(Table(-rng.random(9), rng.normal(size=(9, 3)), np.zeros(9)), np.empty((0, 9)), -0.3)
    with pytest.raises(lf.ConvergenceError, match="max_iterations") as caught:
        case.solve(max_iterations=1)
    assert_certified(case, caught.value.result)


def test_a_smooth_constraint_that_unlikely_nodes_can_meet_takes_few_tangents():
    rng, calls = np.random.default_rng(0), []
    gaps, means = rng.normal(size=(60, 12)), rng.normal(size=(60, 2))
    gaps[:30] -= gaps[:30].mean(axis=0)
    model = Table(np.repeat([-900.0, 0.0], 30), means, np.zeros(60))

    def squared_gap(prior):
        calls.append(prior)
        return np.square(prior @ gaps).sum(), 2 * gaps @ (prior @ gaps)

    nodes, index = lf.FiniteSet(j=np.arange(60)), Given(lambda j: lf.Convex(squared_gap, 0.5))
    result = ConformityMinimax(model, nodes, index, target="state").estimate([0.0])
    assert np.square(means[30:] - result.value).sum(axis=1).max() <= result.risk
    assert len(calls) < 2000
