"""Pooling beside independent oracles, and its coverage in simulation."""

import numpy as np
import pytest
from scipy import optimize, stats

import leastfav as lf
from leastfav_shrinkage import Pooling, critical_value
from leastfav_shrinkage.pooling.critical import shortest_intervals


def worst_miss(mean_square, critical):
    """The largest P(|Z + b| > critical) over priors on a grid, by a linear programme."""
    bias = np.append(np.linspace(0, critical + 5, 1500), mean_square**0.5)
    misses = stats.norm.sf(critical - bias) + stats.norm.sf(critical + bias)
    return -optimize.linprog(-1e4 * misses, [bias**2], [mean_square], [bias**0], [1]).fun / 1e4


def reml(y, se, regressors):
    """τ² and the predictor, from the restricted likelihood in its textbook form."""

    def fit(tau2):
        inverse = np.diag(1 / (se**2 + tau2))
        information = regressors.T @ inverse @ regressors
        residual = y - regressors @ np.linalg.solve(information, regressors.T @ inverse @ y)
        logs = np.log(se**2 + tau2).sum() + np.linalg.slogdet(information)[1]
        return logs + residual @ inverse @ residual, y - se**2 * (inverse @ residual)

    grid = np.append(0, np.geomspace(1e-4, 100, 60))
    best = np.argmin([fit(tau2)[0] for tau2 in grid])
    bounds = grid[max(best - 1, 0)], grid[best + 1]
    tau2 = optimize.minimize_scalar(lambda t: fit(t)[0], bounds=bounds, options={"xatol": 1e-9}).x
    return tau2, fit(tau2)[1]


@pytest.mark.parametrize(
    ("mean_square", "expected"), [(0, 1.96), (0.25, 2.2267), (1, 3.2592), (4, 7.2163), (25, 20.158)]
)
def test_the_known_critical_values(mean_square, expected):
    assert critical_value(mean_square) == pytest.approx(expected, rel=3e-5)


@pytest.mark.parametrize("confidence", [0.3, 0.8, 0.95, 0.999])
@pytest.mark.parametrize("mean_square", [0.02, 0.5, 25])
def test_the_least_favorable_prior_attains_the_level(mean_square, confidence):
    miss = worst_miss(mean_square, critical_value(mean_square, confidence))
    assert miss == pytest.approx(1 - confidence, rel=1e-3)


@pytest.mark.parametrize("confidence", [0.01, 0.5, 0.6, 0.95, 0.9999])
def test_interpolation_errs_on_the_safe_side_and_next_to_nothing_is_shorter(confidence):
    ratios = np.array([1e-3, 0.21, 0.77, 3.3, 1e5])
    weights, critical = shortest_intervals(confidence).at(ratios)

    def exact(weight, ratio):
        return critical_value((ratio * (1 - weight) / weight) ** 2, confidence)

    for ratio, weight, used in zip(ratios, weights, critical, strict=True):
        assert exact(weight, ratio) <= used <= 1.004 * exact(weight, ratio)
        for other in (0.9 * weight, min(1.1 * weight, 1)):
            assert weight * used <= 1.02 * other * exact(other, ratio)


@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize("ratio", [20, 1e4])
@pytest.mark.parametrize("tau", [0, 1])
def test_the_estimate_is_the_reml_predictor(tau, ratio, covariates):
    rng = np.random.default_rng(1)
    for _ in range(8):
        se, x = ratio ** rng.uniform(-0.25, 0.25, 10), rng.standard_normal((10, covariates))
        y = rng.normal(x.sum(axis=1), np.hypot(se, tau))
        tau2, expected = reml(y, se, np.column_stack([np.ones(10), x]))
        result = Pooling(se, x if covariates else "mean").estimate(y)
        assert result.value == pytest.approx(expected, abs=1e-5)
        assert result.population["effect_std"] ** 2 == pytest.approx(tau2, abs=1e-5)


def test_with_equal_errors_the_population_has_the_classical_intervals():
    y = np.array([-6, -4, -1, 0, 2, 3, 5, 7.0])
    population = Pooling(1, confidence=0.9).estimate(y).population
    mean = stats.t.interval(0.9, 7, y.mean(), stats.sem(y))
    tau = np.sqrt(7 * y.var(ddof=1) / stats.chi2.ppf([0.95, 0.05], 7) - 1)
    assert np.column_stack([population.lower, population.upper]) == pytest.approx(
        np.array([mean, tau])
    )


LAWS = {
    "normal": lambda rng, se: rng.standard_normal(len(se)),
    "lognormal": lambda rng, se: rng.lognormal(size=len(se)) / 2.161,
    "10% apart": lambda rng, se: (rng.random(len(se)) < 0.1) / 0.3,
    "25% apart": lambda rng, se: (rng.random(len(se)) < 0.25) / 0.433,
    "size as σ": lambda rng, se: rng.standard_normal(len(se)) * se,
}


def simulate(law, units, tau2, runs, *, exact=0, missing=0, covariates=0):
    rng = np.random.default_rng(0)
    for _ in range(runs):
        se, x = 20 ** rng.uniform(-0.25, 0.25, units), rng.standard_normal((units, covariates))
        theta = tau2**0.5 * LAWS[law](rng, se) + x.sum(axis=1)
        se[:exact] = 0
        y = rng.normal(theta, se)
        y[units - missing :] = np.nan
        result = Pooling(se, x if covariates else "mean").estimate(y)
        yield (result.lower <= theta) & (theta <= result.upper), result


def assert_covers(covered):
    shares = np.mean(covered, axis=1)
    assert shares.mean() + 3 * stats.sem(shares) >= 0.945


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("units", "tau2", "runs"), [(8, 2, 200), (20, 0.5, 100), (1000, 0.1, 30)])
def test_average_coverage(law, units, tau2, runs):
    assert_covers([covered for covered, _ in simulate(law, units, tau2, runs)])


@pytest.mark.parametrize("law", ["normal", "10% apart"])
def test_coverage_beside_exact_units_and_regressors_and_for_missing_units(law):
    runs = simulate(law, 16, 0.3, 200, exact=2, missing=4, covariates=2)
    covered = np.array([covered for covered, _ in runs])
    assert covered[:, :2].all()
    assert_covers(covered[:, 2:12])
    assert_covers(covered[:, 12:])


def test_the_intervals_are_short():
    results = [result for _, result in simulate("normal", 100, 0.5, 30)]
    ratios = [(r.upper - r.lower) / (2 * 1.96 * r.standard_errors) for r in results]
    assert np.mean(ratios) < 0.75


@pytest.mark.parametrize(("understated", "verdict"), [(1, "stands"), (1.5, "refuted")])
def test_a_study_attacks_the_guarantee(understated, verdict):
    def design(rng):
        theta = 3 * rng.standard_normal(30)
        return theta, rng.normal(theta, understated)

    assert verdict in str(lf.study({"pooled": Pooling(1)}, design, runs=100, rng=0)).lower()
