import pickle
import re

import attrs
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastfav as lf
from leastfav_conformity import EDF, ConformityMinimax, Likelihood, MomentBound, SampleMean
from leastfav_models import LocationScale
from tests.leastfav_conformity import examples as ex
from tests.leastfav_conformity.oracles import Given, Table

MEAN = LocationScale(loc="mu", scale=1.0)
BOTH = LocationScale(loc="mu", scale="sigma")
Y = np.random.default_rng(0).normal(size=20)
HALF = Likelihood(ratio=0.5)


@attrs.frozen
class Counting(lf.ParametricModel):
    calls: list = attrs.Factory(list)
    keeps_nodes_apart = True
    parameters = ("mu",)

    def log_likelihood(self, y, nodes):
        self.calls.append("log_likelihood")
        return stats.norm.logpdf(y, nodes).sum(axis=1)

    def cdf(self, x, nodes):
        self.calls.append("cdf")
        return stats.norm.cdf(x - nodes)


def test_a_path_evaluates_the_model_once_and_matches_single_solves():
    model, grid, ratios = Counting(), lf.Box(mu=(-2, 2)).grid(101), [0.1, 0.5, 0.9]
    path = ConformityMinimax(model, grid, [HALF, EDF(distance=0.45)]).path(Y, ratio=ratios)
    assert sorted(model.calls) == ["cdf", "log_likelihood"]
    single = ConformityMinimax(model, grid, [HALF, EDF(distance=0.45)])
    assert path[1] == single.estimate(Y)
    assert (np.diff(path.risk) < 0).all()
    assert (np.diff(path.log_evidence) > 0).all()
    assert list(path.to_pandas().index) == ratios
    assert lf.from_json(path.to_json()) == path


def test_a_path_needs_a_setting_that_some_index_has():
    with pytest.raises(lf.InputError, match="Did you mean 'ratio'"):
        ConformityMinimax(MEAN, lf.Box(mu=(-2, 2))).path(Y, ratios=[0.5])


def test_the_sets_order_of_parameters_is_the_results():
    one, other = (
        ConformityMinimax(BOTH, box.grid(21), HALF).estimate(Y)
        for box in (lf.Box(mu=(-1, 1), sigma=(0.5, 2)), lf.Box(sigma=(0.5, 2), mu=(-1, 1)))
    )
    assert other.names == ("sigma", "mu")
    assert other.value[::-1] == pytest.approx(one.value)
    assert other.parameters.worst_error[::-1] == pytest.approx(one.parameters.worst_error)
    assert other.least_favorable.posterior @ other.least_favorable.nodes == pytest.approx(
        other.value
    )


def test_a_large_parameter_does_not_hide_a_small_one():
    model = LocationScale(loc=lambda mu: mu / 1e6, scale="sigma")
    result = ConformityMinimax(model, lf.Box(mu=(-1e6, 1e6), sigma=(0.5, 2)).grid(61)).estimate(Y)
    table = result.parameters
    reach = np.maximum(table.highest - table.estimate, table.estimate - table.lowest)
    assert table.worst_error == pytest.approx(reach)
    assert f"{reach[1]:.7g}" in result.summary()


@pytest.mark.parametrize(
    ("target", "values"),
    [
        ("sigma", lambda mu, sigma: sigma),
        (lambda mu, sigma: mu / sigma, lambda mu, sigma: mu / sigma),
        (lambda mu, sigma: np.max([mu, sigma - 1]), lambda mu, sigma: np.maximum(mu, sigma - 1)),
    ],
)
def test_an_unconstrained_scalar_target_is_the_middle_of_its_range(target, values):
    grid = lf.Box(mu=(-1, 1), sigma=(0.5, 2)).grid(7)
    result, known = (
        ConformityMinimax(BOTH, grid, [], target=target).estimate(Y),
        values(*grid.nodes.T),
    )
    assert result.value == pytest.approx([(known.min() + known.max()) / 2])
    assert result.risk == pytest.approx(np.ptp(known) ** 2 / 4)
    assert result.boundary_share == pytest.approx(1)


def test_the_weighted_mix_is_the_papers_norm():
    y, grid = ex.KALMAN_Y[:50], ex.KALMAN_BOX.grid(5)

    def solve(state, parameters):
        target = lf.Weighted((lf.State(), state), (["a", "b"], parameters))
        return ConformityMinimax(ex.KALMAN, grid, [], target=target).estimate(y)

    mixed, moments = solve(0.5, 3), ex.KALMAN.state_moments(y, grid.nodes)
    state_loss = (
        np.square(moments.mean[..., 0] - mixed.value[:50]) + moments.variance[..., 0]
    ).sum(1)
    losses = 0.25 * state_loss + 9 * np.square(grid.nodes - mixed.value[50:]).sum(axis=1)
    assert mixed.risk == pytest.approx(losses.max())
    assert mixed.names[-2:] == ("a", "b")
    assert solve(0, 1).value[50:] == pytest.approx([0, 0.55], abs=1e-9)


@pytest.mark.parametrize(
    "index", [Likelihood(), EDF(), SampleMean(), Likelihood(pointwise=False)], ids=repr
)
def test_a_coarse_grid_is_refused_and_the_grid_that_it_names_is_not(index):
    y, box = np.random.default_rng(1).normal(size=1000), lf.Box(mu=(-1, 1))
    with pytest.raises(lf.InputError, match=r"too coarse.*the box itself") as caught:
        ConformityMinimax(MEAN, box.grid(41), index).estimate(y)
    count = int(re.search(r"grid\(mu=(\d+)\)", str(caught.value))[1])
    assert ConformityMinimax(MEAN, box.grid(count), index).estimate(y).risk > 1e-3


def test_literal_nodes_are_taken_as_they_are():
    y, grid = np.random.default_rng(1).normal(size=1000), lf.Box(mu=(-3, 3)).grid(21)
    result = ConformityMinimax(MEAN, lf.FiniteSet(grid.nodes, ["mu"])).estimate(y)
    assert result.risk == 0
    assert "the true value is a node" in str(result.guarantee)
    assert "21 given nodes" in str(ConformityMinimax(MEAN, grid, HALF).estimate(y).guarantee)


def test_the_allowance_between_nodes_covers_the_exact_interval():
    result = ConformityMinimax(MEAN, lf.Box(mu=(-2, 2)).grid(51)).estimate(Y)
    ends = Y.mean() + np.array([-1, 1]) * stats.norm.ppf(0.975) / np.sqrt(20)
    assert result.risk < np.square(ends - result.value).max() <= result.risk_between_nodes


def test_a_short_sample_keeps_its_coverage():
    rng, grid = np.random.default_rng(0), lf.Box(mu=(-4, 4), sigma=(0.01, 100, "log")).grid(201)
    truth = np.square(grid.nodes - [0, 1]).sum(axis=1).argmin()
    kept = [
        Likelihood().constraint(BOTH, rng.normal(size=4), grid.nodes).mask[truth]
        for _ in range(400)
    ]
    assert np.mean(kept) > 0.93  # χ² would keep about 0.87


def test_several_tests_state_their_combined_level():
    def promise(*indices):
        return ConformityMinimax(MEAN, lf.Box(mu=(-2, 2)).grid(201), indices).estimate(Y).guarantee

    assert promise(Likelihood(), EDF()).confidence == 0.9
    assert "at least 90% of samples" in str(promise(Likelihood(), EDF()))
    assert promise(Likelihood(), SampleMean()).basis == "asymptotic"
    assert promise(Likelihood(), MomentBound("mu", at_most=0)).confidence is None
    assert promise(HALF).confidence is None


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, 0, 1],
        np.float32([1, 2, 0, 1]),
        np.array([[1], [2], [0], [1]]),
        pd.Series([1, 2, None, 0, 1], dtype="Int64"),
        pd.DataFrame({"y": pd.array([1, 2, 0, None, 1], dtype="Float64")}),
        np.ma.array([1, 2, 99, 0, 1], mask=[0, 0, 1, 0, 0]),
    ],
    ids=lambda y: type(y).__name__,
)
def test_any_container_gives_the_same_result(y):
    indices = [HALF, EDF(ratio=0.5), SampleMean(ratio=0.1)]
    estimator = ConformityMinimax(MEAN, lf.Box(mu=(-2, 3)).grid(51), indices)
    assert estimator.estimate(y).value == pytest.approx(estimator.estimate([1.0, 2, 0, 1]).value)


def test_labels_reach_the_state_and_the_input_is_untouched():
    flow = pd.Series(ex.NILE_Y, index=range(1871, 1971))
    result = ConformityMinimax(ex.NILE, ex.NILE_BOX.grid(11), HALF, target="state").estimate(flow)
    assert result.to_pandas().index.equals(flow.index)
    assert (flow == ex.NILE_Y).all()
    assert not result.value.flags.writeable


def test_one_huge_outlier():
    y = np.append(Y, 1e6)
    result = ConformityMinimax(MEAN, lf.Box(mu=(-2, 2)).grid(41), [HALF, EDF(ratio=0.2)]).estimate(
        y
    )
    assert result.value == pytest.approx([2])


def test_likelihoods_that_are_all_zero_or_nan():
    def solve(logs):
        model = Table(np.array(logs), np.zeros((2, 1)), np.zeros(2))
        return ConformityMinimax(model, lf.FiniteSet(j=[0, 1]), []).estimate([0.0])

    assert solve([-np.inf, -3.0]).value == [1]
    with pytest.raises(lf.ContradictionError, match="zero at every node"):
        solve([-np.inf, -np.inf])
    with pytest.raises(lf.InputError, match="nan at the node j=1"):
        solve([0.0, np.nan])


def test_estimators_results_and_errors_pickle():
    estimator = ConformityMinimax(ex.KALMAN, ex.KALMAN_BOX.grid(5), HALF, target=lambda a, b: a + b)
    result = cloudpickle.loads(cloudpickle.dumps(estimator)).estimate(ex.KALMAN_Y)
    assert pickle.loads(pickle.dumps(result)) == estimator.estimate(ex.KALMAN_Y)
    assert pickle.loads(pickle.dumps(lf.ConvergenceError("missed", result))).result == result


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"uncertainty": lf.Box(m=(0, 1))}, lf.InputError, r"\('mu',\).*\('m',\)"),
        ({"uncertainty": lf.Ball(1)}, lf.MissingAbilityError, "Box"),
        ({"conformity": [Likelihood]}, lf.InputError, "not the class Likelihood"),
        ({"conformity": "likelihood"}, lf.InputError, "ConformityIndex"),
        ({"target": "nu"}, lf.InputError, "Unknown target"),
        ({"target": "state"}, lf.MissingAbilityError, "state_moments.*state_space"),
        (
            {"model": Counting(), "conformity": SampleMean()},
            lf.MissingAbilityError,
            "location_scale",
        ),
        ({"tol": 0}, lf.InputError, "tol"),
        ({"solver": "clarable"}, lf.InputError, "Did you mean 'clarabel'"),
    ],
)
def test_what_cannot_work_is_refused_when_built(options, error, words):
    with pytest.raises(error, match=words):
        ConformityMinimax(**{"model": MEAN, "uncertainty": lf.Box(mu=(0, 1))} | options)


@pytest.mark.parametrize("constraint", [lf.Support([True]), lf.Rows([1, 2], at_most=1), [True] * 3])
def test_a_malformed_constraint_names_its_index(constraint):
    with pytest.raises(lf.InputError, match=r"Given\.constraint must"):
        ConformityMinimax(MEAN, lf.FiniteSet(mu=[0, 1, 2]), Given(lambda j: constraint)).estimate(Y)


def test_edf_rows_beyond_memory_are_refused_before_they_are_computed():
    with pytest.raises(lf.LimitError, match="EDF rows"):
        ConformityMinimax(MEAN, lf.Box(mu=(0, 1)).grid(10**5), EDF(ratio=0.5)).estimate(
            np.zeros(10**4)
        )


def test_likelihoods_may_be_a_table_for_the_given_nodes():
    class Tabulated(lf.ParametricModel):
        parameters = ("mu",)

        def log_likelihood(self, y, nodes):
            return [0, -1, -9]

    result = ConformityMinimax(Tabulated(), lf.FiniteSet(mu=[0, 2, 5])).estimate(Y)
    assert (result.value, result.risk) == (pytest.approx([1]), pytest.approx(1))


def test_the_exam_for_a_state_a_forecast_and_a_parameter_together():
    model = lf.create(
        "state_space", transition="a", process_std=1, noise_std=1, initial_cov=1, size=6
    )
    target = lf.Weighted((lf.State(-1), 1), (lf.Prediction(2), 0.5), ("a", 3))
    estimator = ConformityMinimax(model, lf.Box(a=(-1, 1)).grid(9), HALF, target=target)
    lf.testing.check_estimator(estimator, effort=0.05)


def test_a_long_target_is_condensed_without_changing_the_answer(monkeypatch):
    from tests.leastfav_conformity import examples

    estimator = ConformityMinimax(examples.NILE, examples.NILE_BOX.grid(15), HALF, target="state")
    whole = estimator.estimate(examples.NILE_Y)
    monkeypatch.setattr("leastfav_conformity.problem._MAX_CELLS", 4000)
    condensed = estimator.estimate(examples.NILE_Y)
    assert condensed.risk == pytest.approx(whole.risk, rel=1e-6)
    assert condensed.value == pytest.approx(whole.value, rel=1e-4)
