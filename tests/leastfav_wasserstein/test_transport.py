import pickle

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity import EDF, ConformityMinimax, Likelihood, SampleMean
from leastfav_models import LocationScale
from leastfav_wasserstein import Transport

Y = np.array([0.3, -0.4, 1.1, 0.6, 0.2])
MEAN = LocationScale(loc="mu", scale=1.0)
BOTH = LocationScale(loc="mu", scale="sigma")
LINE = lf.Box(mu=(-2, 2))
PLANE = lf.Box(mu=(-2, 2), sigma=(0.5, 2))
PAST = {"mu": [-0.7, 0.1, 0.3, 0.3, 1.2]}


def likelihoods(nodes):
    sigma = nodes[:, 1:] if nodes.shape[1] > 1 else 1
    return stats.norm.pdf(Y, nodes[:, :1], sigma).prod(axis=1)


def bayes(nodes, prior=1.0):
    posterior = prior * likelihoods(nodes) / np.sum(prior * likelihoods(nodes))
    mean = posterior @ nodes
    return mean, posterior @ np.square(nodes - mean).sum(axis=1)


def least_cost(costs, mass, prior):
    atoms, nodes = costs.shape
    margins = np.vstack([np.eye(atoms).repeat(nodes, axis=1), np.tile(np.eye(nodes), atoms)])
    return optimize.linprog(costs.ravel(), A_eq=margins, b_eq=np.append(mass, prior)).fun


def worst_loss(nodes, estimate, costs, mass, budget, rows):
    """The full programme, over transport plans scaled to unit evidence, with rows @ prior ≤ 0."""
    atoms, density = len(mass), likelihoods(nodes) / likelihoods(nodes).max()
    margins = np.eye(atoms).repeat(len(nodes), axis=1) - mass[:, None]
    solved = optimize.linprog(
        -np.tile(density * np.square(nodes - estimate).sum(axis=1), atoms),
        A_ub=np.vstack([costs.ravel() - budget, np.tile(rows, atoms)]),
        b_ub=np.zeros(1 + len(rows)),
        A_eq=np.vstack([np.tile(density, atoms), margins]),
        b_eq=np.eye(1 + atoms)[0],
    )
    return -solved.fun


def rows_of(index, model, nodes):
    match index.constraint(model, Y, nodes):
        case lf.Support(mask=mask):
            return 1.0 * ~mask[None]
        case lf.Evidence(log_level=level):
            return 1 - likelihoods(nodes)[None] / np.exp(level)
        case lf.Rows(matrix=matrix, at_most=high, at_least=low):
            rows = np.vstack([matrix - high[:, None], low[:, None] - matrix])
            return rows[np.isfinite(rows).all(axis=1)]


PARTNERS = {
    "alone": [],
    "likelihood test": [Likelihood()],
    "likelihood ratio": [Likelihood(ratio=0.4)],
    "edf": [EDF(distance=0.3)],
    "mean": [SampleMean(ratio=0.98)],
    "all": [Likelihood(ratio=0.3), EDF(distance=0.32), SampleMean(ratio=0.95)],
}


@pytest.mark.parametrize("partners", PARTNERS)
@pytest.mark.parametrize(("dim", "order"), [(1, 1), (1, 3.5), (2, 1), (2, 2)])
def test_matches_the_full_transport_programme(dim, order, partners):
    rng = np.random.default_rng([dim, int(order), len(partners)])
    model, grid = (MEAN, LINE.grid(21)) if dim == 1 else (BOTH, PLANE.grid(mu=9, sigma=5))
    nodes, mass, radius = grid.nodes, rng.dirichlet(np.full(4, 5)), 0.3 * dim + 0.2
    past = rng.normal([0.3, 0.8], [0.5, 0.2], (4, 2))[:, :dim]
    index = Transport(lf.FiniteSet(past, grid.parameters), radius, weights=mass, order=order)
    literal = lf.FiniteSet(nodes, grid.parameters)
    result = ConformityMinimax(model, literal, [index, *PARTNERS[partners]]).estimate(Y)

    costs = cdist(past, nodes) ** order
    rows = np.vstack([0 * costs[:1], *(rows_of(i, model, nodes) for i in PARTNERS[partners])])
    worst = worst_loss(nodes, result.value, costs, mass, radius**order, rows)
    assert worst <= result.risk <= worst * (1 + 2e-6)

    # A conforming prior whose own Bayes risk is as large shows that no estimate does better.
    favorable = result.least_favorable
    prior = np.exp(favorable.log_prior) @ (cdist(favorable.nodes, nodes) == 0)
    assert least_cost(costs, mass, prior) <= radius**order * (1 + 1e-7)
    assert (rows @ prior).max() <= 1e-12
    assert bayes(nodes, prior)[1] == pytest.approx(result.risk, rel=2e-6)


@pytest.mark.parametrize("seed", range(24))
def test_planes_and_maximizer_are_right(seed):
    rng = np.random.default_rng(seed)
    model, order, atoms = (MEAN, BOTH)[seed % 2], (1, 2, 3)[seed % 3], 1 + seed % 7
    nodes, past = (rng.normal(size=(n, 1 + seed % 2)).round(seed % 4) for n in (12, atoms))
    costs, mass = cdist(past, nodes) ** order, rng.dirichlet(np.ones(atoms))
    budget = 0.7 * mass @ costs.min(axis=1) + 0.3 * (mass @ costs).max()
    reference = lf.FiniteSet(past, model.parameters)
    index = Transport(reference, budget ** (1 / order), weights=mass, order=order)
    convex = index.constraint(model, Y, nodes)

    priors = np.vstack([rng.dirichlet(np.ones(12), 3), np.eye(12)[0], np.arange(12) % 2 / 6])
    truths = np.array([least_cost(costs, mass, prior) for prior in priors])
    for prior, truth in zip(priors, truths, strict=True):
        assert index.value(model, Y, nodes, prior) ** order == pytest.approx(truth)
        value, slopes = (p * budget / convex.at_most for p in convex.value_and_subgradient(prior))
        assert value == pytest.approx(truth, abs=1e-12)
        assert (value + (priors - prior) @ slopes <= truths + 1e-12).all()

    gain = rng.normal(size=12).round(seed % 3)
    prior, bound = convex.maximizer(gain, convex.at_most)
    margins = np.eye(atoms).repeat(12, axis=1)
    best = -optimize.linprog(-np.tile(gain, atoms), [costs.ravel()], [budget], margins, mass).fun
    assert best - 1e-7 <= gain @ prior <= bound <= best + 1e-7
    assert convex.excess(prior) <= 0


def test_tangent_planes_alone_give_the_same_answer():
    class Planes(lf.ConformityIndex):
        def constraint(self, model, y, nodes):
            return attrs.evolve(Transport(PAST, 0.3).constraint(model, y, nodes), maximizer=None)

    first, second = (
        ConformityMinimax(MEAN, LINE.grid(41), index).estimate(Y)
        for index in (Planes(), Transport(PAST, 0.3))
    )
    assert first.risk == pytest.approx(second.risk, rel=2e-6)


def test_a_conic_solver_and_a_second_ball():
    wide, narrow = Transport(PAST, 0.3), Transport({"mu": [0.0, 0.5]}, 0.3, order=1)
    estimators = (
        ConformityMinimax(MEAN, LINE.grid(21), [wide, narrow]),
        ConformityMinimax(MEAN, LINE.grid(21), [narrow, wide], solver="CLARABEL", tol=1e-5),
    )
    first, second = (estimator.estimate(Y).risk for estimator in estimators)
    assert first == pytest.approx(second, rel=2e-5)
    assert first < 0.99 * ConformityMinimax(MEAN, LINE.grid(21), wide).estimate(Y).risk


@pytest.mark.parametrize("where", [LINE.grid(41), LINE, lf.Box(mu=(-0.7, 5))], ids=repr)
def test_radius_zero_is_bayes(where):
    assert not np.isin(PAST["mu"], LINE.grid(41).nodes).all()
    indices = [Transport(PAST, 0), Likelihood(ratio=0.1), EDF(distance=0.5)]
    result = ConformityMinimax(MEAN, where, indices).estimate(Y)
    mean, risk = bayes(np.array(PAST["mu"])[:, None])
    assert result.value == pytest.approx(mean, rel=1e-12)
    assert (result.risk, result.risk_lower) == pytest.approx((risk, risk), rel=1e-12)


def test_radius_zero_with_a_density_and_columns_in_any_order():
    grid = lf.Box(sigma=(0.5, 2, "log"), mu=(-2, 2)).grid(7)
    index = Transport(grid, 0, weights=lambda mu, sigma: np.exp(-(mu**2)) / sigma)
    sigma, mu = grid.nodes.T
    mean = bayes(grid.nodes[:, ::-1], np.exp(-(mu**2)) / sigma)[0]
    for where in grid, grid.box:
        assert ConformityMinimax(BOTH, where, index).estimate(Y).value == pytest.approx(mean[::-1])


@pytest.mark.parametrize("radius", [0, 0.4])
def test_parameters_left_out_are_free(radius):
    grid, past = PLANE.grid(mu=9, sigma=4), np.array([-0.5, 0.5, 0.5 + 2e-16, 1.0])
    result = ConformityMinimax(BOTH, grid, Transport({"mu": past}, radius)).estimate(Y)
    costs = np.square(past[:, None] - grid.nodes[:, 0])
    worst = worst_loss(grid.nodes, result.value, costs, np.full(4, 0.25), radius**2, 0 * costs)
    assert result.risk == pytest.approx(worst, rel=2e-6)
    with pytest.raises(lf.InputError, match="leaves out sigma"):
        ConformityMinimax(BOTH, PLANE, Transport({"mu": past}, radius)).estimate(Y)


@pytest.mark.parametrize("others", [[], [Likelihood()], [Likelihood(ratio=0.5)]], ids=repr)
@pytest.mark.parametrize(("where", "radius"), [(LINE.grid(41), 1e300), (LINE, 10)], ids=repr)
def test_a_huge_radius_changes_nothing(where, radius, others):
    free = ConformityMinimax(MEAN, where, others).estimate(Y)
    held = ConformityMinimax(MEAN, where, [*others, Transport(PAST, radius)]).estimate(Y)
    assert held.risk == pytest.approx(free.risk, rel=1e-5)
    assert held.value == pytest.approx(free.value, abs=1e-4)


def test_risk_grows_with_the_radius():
    estimator = ConformityMinimax(MEAN, LINE.grid(41), Transport(PAST, 0))
    risks = estimator.path(Y, radius=[0, 1e-9, 1e-4, 0.01, 0.3, 1, 10]).risk
    assert risks[1] == pytest.approx(risks[0], rel=1e-6)
    assert (np.diff(risks[2:]) > 0).all()
    assert risks[-1] == pytest.approx(4)


@pytest.mark.parametrize("order", [1, 2])
def test_a_box_is_the_limit_of_its_grids(order):
    index = Transport(PAST, 0.3, order=order)
    box, grid = (ConformityMinimax(MEAN, s, index).estimate(Y) for s in (LINE, LINE.grid(4001)))
    assert box.risk == pytest.approx(grid.risk, rel=1e-5)


def test_a_box_in_two_parameters_is_no_easier_than_its_grid():
    index = Transport({"mu": [0, 0.5, 1], "sigma": [1, 0.75, 1.5]}, 0.3)
    box, grid = (ConformityMinimax(BOTH, s, index).estimate(Y) for s in (PLANE, PLANE.grid(121)))
    assert grid.risk_lower <= box.risk <= grid.risk * 1.01


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
def test_units_do_not_matter(factor, shift):
    def solve(factor, shift):
        grid = lf.Box(mu=(shift - 2 * factor, shift + 2 * factor)).grid(41)
        index = Transport({"mu": np.array(PAST["mu"]) * factor + shift}, 0.3, scale={"mu": factor})
        model = LocationScale(loc="mu", scale=factor)
        return ConformityMinimax(model, grid, index).estimate(Y * factor + shift)

    assert solve(factor, shift).risk == pytest.approx(solve(1, 0).risk * factor**2, rel=1e-5)


def test_a_tiny_radius_under_a_sharp_likelihood():
    rng, nodes = np.random.default_rng(0), lf.Box(mu=(-2, 2), sigma=(0.3, 3, "log")).grid(21)
    index = Transport(lf.FiniteSet(nodes.sample(5, rng), nodes.parameters), 1e-6)
    result = ConformityMinimax(BOTH, nodes, index).estimate(rng.normal(0.2, 1, 1000))
    assert result.risk_lower == pytest.approx(result.risk, rel=1e-6)


def test_a_long_sample_and_many_past_values():
    rng = np.random.default_rng(0)
    y, index = rng.normal(0.4, 1, 3000), Transport({"mu": rng.normal(0, 0.5, 200)}, 0.1)
    result = ConformityMinimax(MEAN, LINE.grid(201), index).estimate(y)
    prior = result.least_favorable
    assert index.value(MEAN, y, prior.nodes, np.exp(prior.log_prior)) <= 0.1
    assert result.risk_lower == pytest.approx(result.risk, rel=1e-6)


@pytest.mark.parametrize(
    ("where", "least"), [(LINE.grid(5), 0.25), (lf.Box(mu=(0, 1)), 0.25 / 2**0.5)], ids=repr
)
def test_values_off_the_nodes_name_the_smallest_radius(where, least):
    def solve(radius):
        return ConformityMinimax(MEAN, where, Transport({"mu": [0.25, 1.25]}, radius)).estimate(Y)

    with pytest.raises(lf.ContradictionError, match="smallest feasible radius is") as caught:
        solve(0)
    assert caught.value.nearest["radius"] == pytest.approx(least, rel=1e-5)
    assert solve(caught.value.nearest["radius"]).risk > 0


@pytest.mark.parametrize("radius", [0, 0.1])
def test_a_reference_that_the_data_contradict_names_the_nearest_radius(radius):
    indices = [Transport({"mu": [-2.0]}, radius), Likelihood()]
    nodes = LINE.grid(41)
    with pytest.raises(lf.ContradictionError, match="transport distance") as caught:
        ConformityMinimax(MEAN, nodes, indices).estimate(Y)
    kept = nodes.nodes[Likelihood().constraint(MEAN, Y, nodes.nodes).mask]
    assert caught.value.nearest["radius"] == pytest.approx(kept.min() + 2, rel=1e-4)


def test_built_by_name_from_a_frame_and_pickled():
    index = pickle.loads(pickle.dumps(lf.create("transport", pd.DataFrame(PAST), radius=0.3)))
    assert index.value(MEAN, Y, [[0.0]], [1]) == pytest.approx(np.sqrt(2.12 / 5))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": [0.1, 0.2]}, "reference must name its parameters"),
        ({"reference": {"mu": [0.1, np.nan]}}, "In reference: mu must be finite"),
        ({"reference": {"muu": [0.1]}}, "Did you mean 'mu'"),
        ({"radius": -1}, "radius must be"),
        ({"radius": np.inf}, "radius must be"),
        ({"order": 0.5}, "order must be"),
        ({"weights": [1, 2]}, "each of the 5 nodes"),
        ({"weights": lambda m: m}, "Unknown parameter in weights"),
        ({"scale": 2}, "scale must be"),
        ({"scale": {"mu": 0}}, "The scale of mu must be"),
        ({"scale": {"nu": 1}}, "Unknown parameter in scale"),
    ],
)
def test_bad_input_is_refused_when_built(changes, message):
    with pytest.raises(lf.InputError, match=message):
        ConformityMinimax(MEAN, LINE, Transport(**{"reference": PAST, "radius": 1} | changes))


def test_past_results_are_a_reference():
    estimator = lf.create("maximum_likelihood", BOTH, PLANE.grid(9))
    samples = {"may": Y, "june": [np.inf], "july": 2 * Y}
    table = toolkit.estimate_many({name: (estimator, y) for name, y in samples.items()})
    results = [table["may"], table["july"]]
    weights, scale = pd.Series({"july": 3, "may": 1}), pd.Series({"sigma": 2})
    index = Transport(table, 0.1, weights=weights, scale=scale)
    assert (index.weights.tolist(), index.scale) == ([0.25, 0.75], {"sigma": 2})
    frame = pl.DataFrame([dict(result) for result in results])
    for reference in (index.reference, *(Transport(x, 0.1).reference for x in (results, frame))):
        assert reference.parameters == ("mu", "sigma")
        assert reference.nodes.tolist() == [result.value.tolist() for result in results]
