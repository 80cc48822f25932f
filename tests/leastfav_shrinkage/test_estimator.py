import pickle
import re

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage import (
    AutoregressiveNoise,
    Bounds,
    ConditionallyGaussian,
    KnownCovariance,
    NoiseModel,
    Shrinkage,
)

MODEL = ConditionallyGaussian(dim=4, min_eigenvalue=1, max_eigenvalue=4)
BALL = lf.Ball(radius=3)  # with MODEL, c = 3 / sqrt(9 + 16)
Y = np.array([1.0, -2.0, 2.0, 4.0])


def test_each_row_moves_by_the_threshold_and_stops_at_the_target():
    y = [Y, Y / 10, 0 * Y]
    result = Shrinkage(MODEL, BALL).estimate(y)
    assert result.value == pytest.approx(np.outer([0.88, 0, 0], Y))
    assert result.factor == pytest.approx([0.88, 0, 0])
    assert result.improvement == result.guarantee.bound == pytest.approx(0.36)
    plain = Shrinkage(MODEL, BALL, positive_part=False).estimate(y)
    assert plain.value == pytest.approx(np.outer([0.88, -0.02, 0], Y))


def test_the_guarantee_reads_as_a_sentence():
    assert str(Shrinkage(MODEL, BALL).estimate(Y).guarantee) == (
        "The mean square error falls by at least 0.359999 from that of the unshrunk estimate for "
        "every θ within 3 of the origin, assuming that the noise is conditionally Gaussian with "
        "eigenvalues at least 1 and at most 4 (certified)."
    )


@pytest.mark.parametrize("toward", ["mean", np.full((4, 1), 1e-9), [[1, 2, 0]] * 4])
def test_only_the_residual_from_a_subspace_shrinks(toward):
    residual = Y - Y.mean()
    expected = Y - 2 / (9 + 12) ** 0.5 * residual / np.linalg.norm(residual)
    assert Shrinkage(MODEL, BALL, toward=toward).estimate(Y).value == pytest.approx(expected)


@pytest.mark.parametrize("toward", ["center", "mean"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
@pytest.mark.parametrize(
    "model",
    [
        lambda scale: ConditionallyGaussian(4, scale**2, 4 * scale**2),
        lambda scale: KnownCovariance(scale**2 * (np.eye(4) + 1)),
        lambda scale: KnownCovariance(variances=scale**2 * np.arange(1, 5)),
        lambda scale: AutoregressiveNoise(4, 0.3, scale),
    ],
)
def test_other_units_give_the_same_answer(model, scale, shift, toward):
    center = shift * np.arange(4)
    plain = Shrinkage(model(1), BALL, toward=toward).estimate(Y)
    estimator = Shrinkage(model(scale), lf.Ball(3 * scale, center), toward=toward)
    moved = estimator.estimate(center + scale * Y)
    assert (moved.value - center) / scale == pytest.approx(plain.value, abs=1e-7)
    assert moved.improvement / scale**2 == pytest.approx(plain.improvement)


def test_a_million_coordinates():
    dim, rng = 10**6, np.random.default_rng(0)
    theta = 5 + np.resize([1.0, -1.0], dim)
    model = KnownCovariance(variances=np.ones(dim))
    result = Shrinkage(model, lf.Ball(1000), toward="mean").estimate(rng.normal(theta))
    assert result.improvement == pytest.approx((dim - 2) ** 2 / (2 * dim - 1), rel=1e-10)
    assert np.mean((result.value - theta) ** 2) == pytest.approx(0.5, rel=0.01)


def test_regression_shrinks_the_least_squares_coefficients():
    rng = np.random.default_rng(0)
    matrix, y = rng.standard_normal((9, 3)), pd.Series(rng.standard_normal(9))
    estimator = Shrinkage(lf.LinearModel(matrix), BALL, noise=ConditionallyGaussian(9, 2, 2))
    direct = Shrinkage(KnownCovariance(2 * np.linalg.inv(matrix.T @ matrix)), BALL)
    expected, result = direct.estimate(np.linalg.lstsq(matrix, y)[0]), estimator.estimate(y)
    assert result.value == pytest.approx(expected.value)
    assert result.improvement == pytest.approx(expected.improvement)
    assert result.names is None


def test_regressors_may_have_very_different_units():
    matrix, theta = np.vander(np.linspace(1, 1e6, 9), 3), np.array([1e-12, 1e-6, 1])
    estimator = Shrinkage(lf.LinearModel(matrix), BALL, noise=AutoregressiveNoise(9, 0.5))
    assert estimator.unshrunk(matrix @ theta) / theta == pytest.approx(np.ones(3))


@pytest.mark.parametrize(
    ("model", "toward"),
    [
        (ConditionallyGaussian(1, 1, 1), "center"),
        (ConditionallyGaussian(2, 1, 1), "mean"),
        (ConditionallyGaussian(4, 0, 1), "center"),
        (ConditionallyGaussian(4, 0, 0), "center"),
        (AutoregressiveNoise(4, 0.5), np.eye(4)),
        (KnownCovariance(np.outer(Y, Y) / 7), "center"),
        (KnownCovariance(variances=[0, 0, 1, 0]), "center"),
        (KnownCovariance(np.eye(4)), np.eye(4)[:, :3]),
    ],
)
@pytest.mark.parametrize("positive_part", [True, False])
def test_where_no_gain_is_possible_the_estimate_is_unshrunk(model, toward, positive_part):
    y = np.array([Y[: model.dim], np.zeros(model.dim)])
    result = Shrinkage(model, lf.Ball(5), toward=toward, positive_part=positive_part).estimate(y)
    assert result.improvement == 0
    assert (result.value == y).all()
    assert not np.shares_memory(result.value, y)


def test_a_contradicted_radius_is_refused_and_the_one_named_is_accepted():
    y = [Y, 100 * Y]
    with pytest.raises(lf.ContradictionError, match=r"radius=3.* row 1 lies 500 from") as caught:
        Shrinkage(MODEL, BALL).estimate(y)
    smallest = caught.value.nearest["radius"]
    printed = float(re.search(r"radius is ([\d.]+)\. ", str(caught.value))[1])
    assert 480 < smallest <= printed < 500
    assert Shrinkage(MODEL, lf.Ball(smallest)).estimate(y).improvement > 0
    with pytest.raises(lf.ContradictionError):
        Shrinkage(MODEL, lf.Ball(smallest * 0.999)).estimate(y)


@pytest.mark.parametrize("dim", [2, 10, 10_000])
@pytest.mark.parametrize("radius", [0, 1, 100])
@pytest.mark.parametrize("rows", [1, 100])
def test_refusal_begins_between_chances_of_one_in_a_million_and_far_less(rows, radius, dim):
    estimator = Shrinkage(ConditionallyGaussian(dim, 1, 1), lf.Ball(radius))
    y = np.zeros((rows, dim))
    y[0, 0] = stats.ncx2.isf(1e-6 / rows, dim, radius**2) ** 0.5
    assert estimator.estimate(y).improvement > 0
    y[0, 0] = stats.ncx2.isf(1e-12 / rows, dim, radius**2) ** 0.5
    with pytest.raises(lf.ContradictionError):
        estimator.estimate(y)


@pytest.mark.parametrize("rows", [1, 1000])
def test_without_a_sure_bound_refusal_follows_markov(rows):
    estimator = Shrinkage(ConditionallyGaussian(4, 1, mean_max_eigenvalue=1), BALL)
    assert estimator.estimate([[2002, 0, 0, 0]] * rows).improvement > 0
    with pytest.raises(lf.ContradictionError):
        estimator.estimate([[2004, 0, 0, 0]] * rows)


def test_rounding_alone_contradicts_nothing():
    estimator = Shrinkage(ConditionallyGaussian(7, 0, 0), lf.Ball(0), toward="mean")
    assert estimator.estimate(np.full(7, 1e8 / 3)).value.tolist() == [1e8 / 3] * 7


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        Y.astype(int),
        Y.astype("float32"),
        Y[:, None],
        np.ma.array(Y),
        pd.array(Y, "Int64"),
    ],
)
def test_any_array_like_is_read(y):
    assert Shrinkage(MODEL, BALL).estimate(y).value == pytest.approx(0.88 * Y)


@pytest.mark.parametrize("toward", ["center", "mean"])
def test_inputs_are_never_changed_or_aliased(toward):
    estimator, y = Shrinkage(MODEL, BALL, toward=toward), Y.copy()
    assert not np.shares_memory(estimator.estimate(y).value, y)
    assert not np.shares_memory(estimator.unshrunk(y), y)
    assert (y == Y).all()


def test_labels_are_kept():
    table = pd.DataFrame([Y, -Y], index=["u", "v"], columns=list("abcd"))
    estimator = Shrinkage(MODEL, BALL)
    pd.testing.assert_frame_equal(estimator.estimate(table).to_pandas(), 0.88 * table)
    assert estimator.estimate(table.loc["u"]).names == tuple("abcd")


def test_a_noise_model_of_ones_own():
    class Mine(NoiseModel):
        dim = 4
        assumption = "the noise is mine"

        def bounds(self, span):
            rank = self.dim - span.shape[1]
            return Bounds(spread=rank - 1, mean_largest=4, mean_trace=4 * rank)

    result = Shrinkage(Mine(), BALL).estimate(Y)
    assert result.value == pytest.approx(0.88 * Y)
    assert "assuming that the noise is mine" in str(result.guarantee)


def test_a_changed_copy_has_its_own_constant():
    changed = attrs.evolve(Shrinkage(MODEL, BALL), model=attrs.evolve(MODEL, max_eigenvalue=10))
    assert changed.threshold == pytest.approx(3 / 7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("conditionally_gaussian", {"dim": 4, "min_eigenvalue": 1, "max_eigenvalue": 2}),
        ("known_covariance", {"variances": [1, 2, 3, 4]}),
        ("known_covariance", {"cov": np.eye(4).tolist()}),
        ("autoregressive_noise", {"dim": 4, "max_correlation": 0.5}),
        (
            "ornstein_uhlenbeck_levy",
            {"dim": 3, "periods": 1, "samples_per_period": 3, "max_reversion": 1}
            | {"min_brownian_variance": 1, "max_total_variance": 2},
        ),
    ],
)
def test_built_by_name_pickled_and_stored(name, settings):
    model, ball = lf.create(name, **settings), lf.create("ball", radius=3)
    estimator = lf.create("shrinkage", model=model, uncertainty=ball, toward="mean")
    result = pickle.loads(pickle.dumps(estimator)).estimate(Y)
    assert lf.from_json(result.to_json()) == result == estimator.estimate(Y)
    assert toolkit.format_bound(result.improvement, upper=False) in result.summary()


def test_the_demo_keeps_every_guarantee_and_shows_the_paper_breaking_one():
    report = lf.default_registry().find("shrinkage", demo=True).factory()
    risk, *noises = report.results.values()
    assert risk["paper, simulated"] == pytest.approx(risk["paper"], abs=0.03)
    assert all((table["simulated"] > table["guaranteed"]).all() for table in noises)
    assert noises[-1]["paper gives"][-1] < 0 < noises[-1]["paper claims"][-1]
    assert lf.from_json(report.to_json()) == report


LINEAR = lf.LinearModel(np.eye(4))


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: ConditionallyGaussian(4, 2, 1), "max_eigenvalue .* at least 2"),
        (lambda: ConditionallyGaussian(4, -1, 1), "min_eigenvalue"),
        (lambda: ConditionallyGaussian(4, 1), "needs max_eigenvalue, or mean_max_eigenvalue"),
        (lambda: ConditionallyGaussian(4, 1, 2, mean_trace=3), "mean_trace .* at least 4"),
        (lambda: ConditionallyGaussian(0, 1, 2), "dim"),
        (lambda: AutoregressiveNoise(4, 1), "max_correlation .* below 1"),
        (lambda: KnownCovariance(), "either cov, a matrix, or variances"),
        (lambda: KnownCovariance([[1, 2], [2, 1]]), "smallest eigenvalue is -1"),
        (lambda: KnownCovariance(variances=[1, -1]), "variances must be at least 0"),
        (lambda: Shrinkage(MODEL, 3), "uncertainty must be a Ball"),
        (lambda: Shrinkage(BALL, BALL), "Shrinkage needs a NoiseModel or a LinearModel"),
        (lambda: Shrinkage(MODEL, lf.Ball(1, [0, 0])), "center has 2 coordinates"),
        (lambda: Shrinkage(MODEL, BALL, toward=Y), "center=point"),
        (lambda: Shrinkage(MODEL, BALL, toward="centre"), "Did you mean 'center'"),
        (lambda: Shrinkage(MODEL, BALL, constant="Paper"), "Did you mean 'paper'"),
        (lambda: Shrinkage(MODEL, BALL, positive_part="false"), "positive_part"),
        (lambda: Shrinkage(MODEL, BALL, noise=MODEL), "noise goes with a LinearModel"),
        (lambda: Shrinkage(LINEAR, BALL), r"noise must be .*\(dim=4"),
        (lambda: Shrinkage(LINEAR, BALL, noise=AutoregressiveNoise(3, 0)), "4 rows"),
        (lambda: Shrinkage(lf.LinearModel(np.ones((4, 2))), BALL, noise=MODEL), "but rank 1"),
        (lambda: Shrinkage(MODEL, BALL).estimate(np.ones((4, 3))), r"\(N, 4\)"),
        (lambda: Shrinkage(MODEL, BALL).estimate([0, 0, np.nan, 0]), r"y\[2\] is nan"),
        (lambda: Shrinkage(MODEL, BALL).estimate(np.ones((0, 4))), "y is empty"),
        (lambda: Shrinkage(MODEL, BALL).estimate(1e200 * Y), "too large"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(lf.InputError, match=words):
        attempt()
