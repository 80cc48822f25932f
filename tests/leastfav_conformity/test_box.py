"""Mesh-free solving and bands, against closed forms, fine grids and scipy's optimisers."""

import tracemalloc

import attrs
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity import EDF, ConformityMinimax, Likelihood, MomentBound, SampleMean
from leastfav_models import LocationScale, NonlinearRegression
from tests.leastfav_conformity import examples as ex

CHI2 = Likelihood(calibration="formula")


@attrs.frozen(eq=False)
class Surface(lf.ParametricModel):
    parameters: tuple
    function: object

    def log_likelihood(self, y, nodes):
        return self.function(*nodes.T)


def ellipsoid(dim, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(dim, dim)))[0] * np.geomspace(0.2, 0.002, dim)
    center, names = rng.uniform(-2, 2, dim), tuple(f"q{i}" for i in range(dim))

    def function(*columns):
        return -np.square(np.linalg.solve(axes, (np.column_stack(columns) - center).T)).sum(0) / 2

    return Surface(names, function), lf.Box(**dict.fromkeys(names, (-5, 5))), center, axes


@pytest.mark.parametrize("dim", [1, 2, 3, 6])
def test_a_narrow_ellipsoid(dim):
    model, box, center, axes = ellipsoid(dim, dim)
    result, quantile = ConformityMinimax(model, box).estimate([0.0]), stats.chi2.ppf(0.95, dim)
    assert result.value == pytest.approx(center, abs=1e-4)
    assert result.risk == pytest.approx(0.04 * quantile, rel=1e-5)
    errors = np.linalg.norm(axes, axis=1) * np.sqrt(quantile)
    assert result.parameters.worst_error == pytest.approx(errors, rel=1e-3)
    assert (result.boundary_share, result.guarantee.basis) == (0, "search")
    assert result.search.last_change < 1e-5


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_mixture_on_an_ellipsoid(dim):
    model, box, _, _ = ellipsoid(dim, dim)
    result = ConformityMinimax(model, box, Likelihood(ratio=0.3)).estimate([0.0])
    assert result.risk == pytest.approx(0.04 * -2 * np.log(0.3), rel=1e-5)


def test_two_distant_modes_are_both_kept():
    def function(a, b):
        return np.maximum(-((a - 3) ** 2 + b**2), -((a + 3) ** 2 + b**2) - 0.02) / 0.02

    result = ConformityMinimax(
        Surface(("a", "b"), function), lf.Box(a=(-9, 8), b=(-7, 9)), CHI2, conforming=False
    ).estimate([0.0])
    drop = stats.chi2.ppf(0.95, 2) / 2
    ends = 3 + np.sqrt(0.02 * drop), -3 - np.sqrt(0.02 * (drop - 1))
    assert result.risk == pytest.approx(np.ptp(ends) ** 2 / 4, rel=1e-5)


def test_a_narrow_curved_ridge():
    model = Surface(("a", "b"), lambda a, b: -(a**2) / 2 - 1e6 * (b - a**2) ** 2)
    result = ConformityMinimax(model, lf.Box(a=(-5, 4), b=(-1, 30)), CHI2, target="a").estimate(
        [0.0]
    )
    assert result.risk == pytest.approx(stats.chi2.ppf(0.95, 2), rel=1e-5)


def test_a_log_scaled_range_of_twelve_decades():
    model = Surface(("rate",), lambda rate: -(np.log(rate / 1e-7) ** 2) * 50)
    result = ConformityMinimax(model, lf.Box(rate=(1e-9, 1e3, "log")), CHI2).estimate([0.0])
    assert result.value == pytest.approx([1e-7 * np.cosh(0.1 * stats.norm.ppf(0.975))], rel=1e-5)


def test_an_optimum_on_the_boundary_is_reported():
    model = Surface(("a",), lambda a: -10 * a)
    result = ConformityMinimax(model, lf.Box(a=(0, 5)), CHI2).estimate([0.0])
    assert result.value == pytest.approx([stats.chi2.ppf(0.95, 1) / 40], rel=1e-5)
    assert (result.boundary, result.boundary_share) == (("a = 0",), pytest.approx(0.5))
    assert "the set, not only the data, decides" in result.summary()


def test_fixed_parameters():
    model, y = LocationScale(loc="mu", scale="sigma"), [0.5, -0.2, 0.1]
    assert ConformityMinimax(model, lf.Box(mu=(0, 0), sigma=(1, 1))).estimate(y).risk == 0
    result = ConformityMinimax(model, lf.Box(mu=(-9, 9), sigma=(1, 1))).estimate(y)
    assert result.value == pytest.approx([np.mean(y), 1], abs=1e-5)


@pytest.mark.parametrize(
    "index",
    [
        Likelihood(ratio=0.5),
        Likelihood(reference="uniform"),
        EDF(),
        EDF(ratio=0.5),
        SampleMean(),
        MomentBound("a", equals=2.2),
        [],
    ],
    ids=repr,
)
def test_every_index_agrees_with_a_very_fine_grid(index):
    free, fine = (
        ConformityMinimax(ex.PRODUCT, where, index).estimate(ex.PRODUCT_Y)
        for where in (ex.PRODUCT_BOX, ex.PRODUCT_BOX.grid(50_001))
    )
    sampled = getattr(index, "reference", None) is not None
    assert free.risk == pytest.approx(fine.risk, rel=0.1 if sampled else 1e-4)


@pytest.mark.parametrize(
    "index", [Likelihood(calibration="formula"), Likelihood(ratio=0.5), EDF()], ids=repr
)
@pytest.mark.parametrize("noise", [stats.laplace(), stats.t(4)], ids=["laplace", "t"])
def test_no_grid_finds_a_worse_case(noise, index):
    y, model = np.random.default_rng(0).standard_t(4, 15), LocationScale("mu", "sigma", noise=noise)
    box = lf.Box(mu=(-3, 3), sigma=(0.1, 5))
    result = ConformityMinimax(model, box, index).estimate(y)
    nodes = np.vstack([box.grid(201).nodes, result.parameters.maximum_likelihood])
    on_grid = ConformityMinimax(model, lf.FiniteSet(nodes, box.parameters), index).estimate(y)
    assert on_grid.risk_lower <= result.risk * (1 + 1e-5) <= 1.1 * on_grid.risk


def logistic_problem():
    x, names = np.linspace(9, 79, 9), "abc"
    model = NonlinearRegression(lambda x, a, b, c: a / (1 + np.exp(b - c * x)), x, noise_std=1.2)
    box = lf.Box(**{n: (v / 10, v * 10) for n, v in zip(names, [72, 2.6, 0.067], strict=True)})
    return model, box, model.simulate([72, 2.6, 0.067], rng=0)


@pytest.mark.parametrize("problem", [(ex.NILE, ex.NILE_BOX, ex.NILE_Y), logistic_problem()])
def test_scipy_finds_the_same_worst_case_and_none_worse(problem):
    model, box, y = problem
    result, dim = ConformityMinimax(model, box).estimate(y), len(box.parameters)
    best, widths = result.parameters.maximum_likelihood, result.parameters.worst_error
    level = model.log_likelihood(y, best[None])[0] - stats.chi2.ppf(0.95, dim) / 2
    kept = {"type": "ineq", "fun": lambda z: model.log_likelihood(y, [best + z * widths]) - level}

    def farthest(start):
        return optimize.minimize(
            lambda z: -np.square(best + z * widths - result.value).sum() / result.risk,
            start,
            method="SLSQP",
            constraints=kept,
            bounds=optimize.Bounds(np.maximum((box.lower - best) / widths, -2), 2),
            tol=1e-10,
        )

    found = map(farthest, np.random.default_rng(0).normal(0, 0.1, (8, dim)))
    assert result.search.proved
    assert 1 - 1e-3 < max(-fit.fun for fit in found if fit.success) < 1


def test_a_maximum_at_the_corner_of_the_support():
    y = np.random.default_rng(0).random(20)
    model = LocationScale("low", "width", noise=stats.uniform())
    found = toolkit.maximize_likelihood(model, y, lf.Box(low=(-2, 2), width=(0.1, 4)))
    assert found.nodes[found.best_node()] == pytest.approx([y.min(), np.ptp(y)], abs=1e-6)


REGRESSIONS = {
    "rise": (lambda x, a, b: a * (1 - np.exp(-b * x)), (70, 760), [240, 5.5e-4], 0.1),
    "ridge": (lambda x, a, b, c: a * np.exp(b / (x + c)), (50, 125), [5.6e-3, 6180, 345], 2.6),
    "rational": (
        lambda x, a, b, c, d, e: (a + b * x + c * x**2) / (1 + d * x + e * x**2),
        (10, 370),
        [1.7, -0.14, 2.6e-3, -1.7e-3, 2.2e-5],
        0.16,
    ),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_with_no_start_a_high_ratio_reaches_the_least_squares_fit(name):
    function, span, truth, noise = REGRESSIONS[name]
    x, truth = np.linspace(*span, 30), np.array(truth)
    y = function(x, *truth) + noise * np.random.default_rng(0).normal(size=30)
    fit = optimize.least_squares(
        lambda r: function(x, *(r * truth)) - y, truth / truth, method="lm", ftol=1e-15, xtol=1e-15
    )
    box = lf.Box(**{n: sorted([v / 9, v * 11]) for n, v in zip("abcde", truth, strict=False)})
    estimator = ConformityMinimax(
        NonlinearRegression(function, x, noise_std=noise), box, Likelihood(ratio=1 - 1e-6)
    )
    assert estimator.estimate(y).value == pytest.approx(fit.x * truth, rel=1e-5)


def test_a_thin_ridge_that_skims_the_level_is_followed_to_its_end():
    def decays(x, a, b, c, d, e):
        return a + b * np.exp(-d * x) + c * np.exp(-e * x)

    x, truth = np.linspace(0, 320, 33), np.array([0.3754, 1.9358, -1.4647, 0.012868, 0.022123])
    y = decays(x, *truth) + 0.0014 * np.random.default_rng(1).normal(size=33)
    exact = {"method": "lm", "ftol": 1e-15, "xtol": 1e-15}
    fit = optimize.least_squares(lambda p: decays(x, *p) - y, truth, **exact)
    noise = np.sqrt(np.mean(fit.fun**2))
    # The two terms can grow and cancel: scipy finds a fit that passes with b seven times as large.
    far = optimize.least_squares(
        lambda p: decays(x, p[0], 15, *p[1:]) - y, [0.375, -14.5, 0.016, 0.017], **exact
    )
    assert 2 * (far.cost - fit.cost) / noise**2 < stats.chi2.ppf(0.95, 5)
    box = lf.Box(**{n: sorted([0.11 * v, 10 * v]) for n, v in zip("abcde", fit.x, strict=True)})
    result = ConformityMinimax(NonlinearRegression(decays, x, noise_std=noise), box).estimate(y)
    assert np.square(np.insert(far.x, 1, 15) - result.value).sum() <= result.risk


def test_the_search_is_reproducible_and_limited():
    estimator = ConformityMinimax(ex.NILE, ex.NILE_BOX)
    assert estimator.estimate(ex.NILE_Y) == estimator.estimate(ex.NILE_Y)
    with pytest.raises(lf.LimitError, match="limit is 16"):
        ConformityMinimax(*ellipsoid(17, 0)[:2])


def test_a_contradiction_on_a_box():
    y = np.random.default_rng(0).normal(size=50)
    with pytest.raises(lf.ContradictionError, match="widen the box"):
        ConformityMinimax(LocationScale("mu", 1.0), lf.Box(mu=(1, 2)), EDF()).estimate(y)


def test_the_finite_sample_level_uses_the_evidence_of_the_box():
    y, box = np.random.default_rng(0).normal(size=10), lf.Box(mu=(-5, 5))
    result = ConformityMinimax(
        LocationScale("mu", 1.0), box, Likelihood(calibration="markov")
    ).estimate(y)
    evidence = integrate.quad(lambda mu: np.exp(-5 * (mu - y.mean()) ** 2) / 10, -5, 5)[0]
    assert result.risk == pytest.approx(-np.log(0.05 * evidence) / 5, rel=0.02)


def test_simulation_finds_a_law_that_is_far_from_chi_square():
    # For a uniform sample's width, the log ratio is standard exponential.
    y, model = (
        np.random.default_rng(0).random(30),
        LocationScale(0.0, "width", noise=stats.uniform()),
    )
    nodes, index = lf.Box(width=(0.5, 2)).grid(3001), Likelihood(calibration="simulation")
    table = ConformityMinimax(model, nodes, index).estimate(y).parameters
    assert 30 * np.log(table.highest / table.lowest) == pytest.approx([-np.log(0.05)], rel=0.15)


def test_a_long_regression_needs_memory_only_in_proportion_to_its_data():
    model = NonlinearRegression(lambda x, a, b: a + b * x, np.linspace(0, 4, 300_000), noise_std=1)
    y = model.simulate([2, 1], rng=0)
    tracemalloc.start()
    result = ConformityMinimax(model, lf.Box(a=(0, 9), b=(0, 9))).estimate(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600e6
    assert result.value == pytest.approx(np.polyfit(model.x, y, 1)[::-1], abs=1e-4)


def test_the_ends_of_a_thin_curved_ridge_are_reached_cheaply():
    def decays(x, a, k, b, m):
        return a * np.exp(-k * x) + b * np.exp(-m * x)

    x = np.linspace(0, 1, 20)
    y = decays(x, 1, 2, 1, 3) + 1e-5 * np.random.default_rng(0).normal(size=20)
    box = lf.Box(a=(0.1, 9), k=(0.3, 2.5), b=(0.1, 9), m=(2.5, 20))
    result = ConformityMinimax(NonlinearRegression(decays, x, 1e-5), box).estimate(y)

    def least(k):
        def errors(rest):
            return (decays(x, rest[0], k, *rest[1:]) - y) / 1e-5

        return 2 * optimize.least_squares(errors, [1, 1, 3], method="lm", xtol=1e-14).cost

    lowest = optimize.minimize_scalar(least, bounds=(1.9, 2.1)).fun
    ends = result.parameters.lowest[1], result.parameters.highest[1]
    assert [least(k) - lowest for k in ends] == pytest.approx(
        [stats.chi2.ppf(0.95, 4)] * 2, rel=0.05
    )
    assert result.search.proved
    assert result.search.evaluations < 30_000
