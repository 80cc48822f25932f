import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import leastfav as lf
from leastfav_models import Distribution

FAMILIES = {
    "norm": {},
    "expon": {},
    "logistic": {},
    "laplace": {},
    "uniform": {},
    "gumbel_r": {},
    "t": {"df": 3.5},
    "gamma": {"a": 2.5},
    "lognorm": {"s": 0.7},
    "weibull_min": {"c": 1.7},
    "genextreme": {"c": -0.2},
    "genpareto": {"c": -0.3},
    "pareto": {"b": 3.0},
    "beta": {"a": 2.0, "b": 0.8},
    "burr12": {"c": 2.0, "d": 3.0},
    "poisson": {"mu": 4.0},
    "binom": {"n": 12, "p": 0.3},
    "nbinom": {"n": 2.5, "p": 0.3},
    "geom": {"p": 0.2},
    "skellam": {"mu1": 2.0, "mu2": 3.0},
}
LIFE = {"c": "shape", "scale": "life"}


def named(name, **scheme):
    """A model in which every parameter is estimated, its node, and scipy's own law there."""
    family, values = getattr(stats, name), dict(FAMILIES[name])
    if isinstance(family, stats.rv_continuous):
        values |= {"loc": -1.0, "scale": 2.0}
    model = Distribution(name, **{key: key for key in values}, **scheme)
    return model, [list(values.values())], family(**values)


def log_density(law, y):
    return law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)


def before(law, y):
    return y - 1 if hasattr(law.dist, "pmf") else y


@pytest.mark.parametrize("name", FAMILIES)
def test_the_likelihood_equals_scipys_however_the_sample_is_cut(name):
    model, node, law = named(name)
    y = law.ppf(np.linspace(0.3, 0.9, 6))
    assert_allclose(model.log_likelihood([*y, np.nan], node), log_density(law, y).sum())
    assert_allclose(np.ravel(model.mean_and_std(node)), [law.mean(), law.std()])
    if not np.isinf(law.support()[0]):
        assert model.log_likelihood([law.support()[0] - 1], node) == -np.inf

    right, left = np.arange(6) < 2, np.arange(6) > 3
    terms = np.select(
        [right, left], [law.logsf(before(law, y)), law.logcdf(y)], log_density(law, y)
    )
    censored = named(name, censored=right, left_censored=left)[0]
    assert_allclose(censored.log_likelihood(y, node), terms.sum())

    low, high = law.ppf([0.2, 0.95])
    mass = law.cdf(high) - law.cdf(before(law, low))
    ranges = np.array([[y[0], y[3]], [y[2], np.inf], [np.nan, y[4]], [y[5], y[5]], [np.nan] * 2])
    shares = law.cdf([y[3], high, y[4]]) - law.cdf(before(law, np.array([y[0], y[2], low])))
    both = named(name, interval_censored=True, truncated_below=low, truncated_above=high)[0]
    expected = np.log(shares).sum() + log_density(law, y[5]) - 4 * np.log(mass)
    assert_allclose(both.log_likelihood(ranges, node), expected)
    assert_allclose(lf.Evaluation(both, ranges, node).log_likelihood, expected)


@given(
    name=st.sampled_from([name for name in FAMILIES if name != "skellam"]),
    values=st.lists(st.sampled_from([-2, -0.5, 0, 0.25, 1, 3, 7.5]), min_size=4, max_size=4),
    y=st.lists(st.integers(-3, 9), min_size=1, max_size=3),
)
def test_any_parameters_give_scipys_answer_or_are_impossible(name, values, y):
    model = named(name)[0]
    node = dict(zip(model.parameters, values, strict=False))
    with np.errstate(all="ignore"):
        terms = log_density(getattr(stats, name)(**node), np.array(y))
    impossible = np.isnan(terms).any() or (terms == -np.inf).any()
    assert_allclose(
        model.log_likelihood(y, node), -np.inf if impossible else terms.sum(), 1e-7, 1e-9
    )


@pytest.mark.parametrize("name", ["weibull_min", "poisson", "binom", "skellam"])
@pytest.mark.parametrize("cuts", [None, (0.1, 0.8), (0.99, None)])
def test_the_simulator_follows_the_law(name, cuts):
    law = named(name)[2]
    low, high = (None if cut is None else law.ppf(cut) for cut in cuts or (None, None))
    model, node, _ = named(name, truncated_below=low, truncated_above=high, size=4000)
    y = model.simulate(node[0], 0)
    assert stats.kstest(model.uniform_residuals(y, node)[0], "uniform").pvalue > 1e-3
    assert np.isfinite(lf.Evaluation(model, y, node).log_likelihood)


def scores(model, samples, node):
    """The mean slope of the log-likelihood at the truth, in standard errors."""
    steps = 1e-5 * np.eye(len(node))
    logs = model.stacked_log_likelihood(samples, np.vstack([node + steps, node - steps])[None])
    assert_allclose(logs[1, 0], model.log_likelihood(samples[1], [node + steps[0]]))
    slopes = np.subtract(*np.split(logs, 2, axis=1))
    return np.abs(slopes.mean(axis=0)) / stats.sem(slopes)


def schemes():
    rng = np.random.default_rng(0)
    life, watched = 2 * rng.weibull(1.5, 40), rng.uniform(0.5, 4, 40)
    grid, period = np.array([0, 0.5, 1, 2, 3.5, np.inf]), rng.uniform(0.3, 1, 40)
    cell, start = np.searchsorted(grid, life), life // period * period
    intervals = {"interval_censored": True}
    return {
        "random": ({"censored": life > watched}, np.minimum(life, watched)),
        "at one time": ({"censored": life > 2}, np.minimum(life, 2)),
        "left": ({"left_censored": life < watched / 3}, np.maximum(life, watched / 3)),
        "limits": ({"censored_above": watched, "censored_below": 0.4}, life.clip(0.4, watched)),
        "grouped": (intervals, np.c_[grid[cell - 1], grid[cell]]),
        "periodic": (intervals, np.c_[start, start + period]),
        "current status": ({"censored": life > watched, "left_censored": life < watched}, watched),
        "late entry": (
            {"truncated_below": life / 2, "censored": life > 3},
            life.clip(max=3).clip(life / 2),
        ),
    }


@pytest.mark.parametrize("scheme", schemes())
def test_replicas_are_censored_anew_in_the_same_way(scheme):
    settings, y = schemes()[scheme]
    model, node = Distribution("weibull_min", **LIFE, **settings), np.array([1.5, 2])
    seen, samples = np.asarray(model.arrange(y)), model.simulate_stack(y, node, 1000, 0)
    assert (scores(model, samples, node) < 3.5).all()
    for side in (-1, 1):
        counts = (samples[..., 2] == side).sum(axis=1)
        assert abs(counts.mean() - (seen[:, 2] == side).sum()) <= 3 * counts.std()
    if scheme in ("at one time", "grouped", "current status"):
        cut = (samples[..., 2] != 0) | (samples[..., 0] < samples[..., 1])
        assert np.isin(samples[cut][:, :2], seen[:, :2]).all()
    pooled = np.concatenate([model.uniform_residuals(s, [node])[0] for s in samples[:40]])
    assert stats.kstest(pooled, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("kind", ["censored", "left_censored", "interval_censored"])
def test_counts_may_be_censored(kind):
    counts = np.random.default_rng(0).poisson(4, 40)
    setting, y = {
        "censored": (counts >= 6, counts.clip(max=6)),
        "left_censored": (counts <= 2, counts.clip(min=2)),
        "interval_censored": (True, np.c_[counts // 3 * 3, counts // 3 * 3 + 2]),
    }[kind]
    model = Distribution("poisson", mu="mu", **{kind: setting})
    assert scores(model, model.simulate_stack(y, [4], 2000, 0), np.array([4.0])) < 3.5


def test_marks_alone_stop_the_test_at_a_failure():
    model = Distribution("weibull_min", **LIFE, censored=np.arange(10) < 4)
    samples = np.array([model.simulate([1.5, 2], seed) for seed in range(300)])
    assert (samples[..., 2].sum(axis=1) == 4).all()
    assert (scores(model, samples, np.array([1.5, 2])) < 3.5).all()


def test_parameters_may_be_listed_or_follow_x():
    frame = pd.DataFrame({"dose": [1, 2, np.nan, 4], "n": [5, 6, np.nan, 8]}, list("abcd"))
    y = pd.Series([7, np.nan, 3, 1], list("dcba"))
    model = Distribution("binom", n=frame.n, p=lambda x, k: 1 - np.exp(-k * x.dose), x=frame)
    expected = stats.binom.logpmf([1, 3, 7], [5, 6, 8], 1 - np.exp(-0.5 * np.array([1, 2, 4])))
    assert_allclose(
        pickle.loads(pickle.dumps(Distribution("binom", n=frame.n, p="p"))).log_likelihood(
            y, [[0.5]]
        ),
        stats.binom.logpmf([1, 3, 7], [5, 6, 8], 0.5).sum(),
    )
    assert_allclose(model.log_likelihood(y, [[0.5]]), expected.sum())
    assert_array_equal(np.isnan(model.simulate([0.5], 0)), np.isnan(frame.n))
    assert not isinstance(model, lf.HasCdf)
    waits = Distribution("expon", scale=lambda x, a=1.0: a * x, x=[1, 2]).bound(["a"])
    assert_allclose(waits.predict(None, [[3]], [5]).variance, 225)


def test_a_newer_class_of_scipy_is_a_family():
    model = Distribution(stats.Normal, mu="m", sigma="s", censored=[0, 1])
    expected = stats.norm(1, 2).logpdf(0) + stats.norm(1, 2).logsf(3)
    assert_allclose(model.log_likelihood([0, 3], [[1, 2], [1, -2]]), [expected, -np.inf])
    assert model.simulate([1, 2], 0).shape == (2, 3)


@pytest.mark.parametrize("name", FAMILIES)
def test_suggested_ranges_hold_the_truth(name):
    model, node, _ = named(name, size=30)
    ranges = model.suggested_ranges(model.simulate(node[0], 0))
    assert set(model.parameters) - ranges.keys() <= {"n"}
    for parameter, value in zip(model.parameters, node[0], strict=True):
        assert ranges.get(parameter, [0])[0] < value < ranges.get(parameter, [0, 99])[1]


@pytest.mark.parametrize(
    ("family", "settings", "y", "message"),
    [
        ("weibul_min", LIFE, [1], "Did you mean 'weibull_min'"),
        (stats.gamma(2), {}, [1], "as keywords"),
        ("gamma", {"scale": "s"}, [1], "gamma needs a"),
        ("poisson", {"mu": "m", "scale": "s"}, [1], "parameter of poisson"),
        ("vonmises", {"kappa": "k"}, [1], "vonmises_line"),
        ("poisson", {"mu": "m"}, [1, 2.5], r"y\[1\] is 2.5"),
        ("expon", {"scale": "s", "censored": [0, 2]}, [1, 2], r"censored\[1\] is 2"),
        ("expon", {"scale": "s", "censored": [0, 1]}, [1, 2, 3], "censored has 2"),
        ("expon", {"scale": "s", "truncated_below": 2}, [3, 1], r"y\[1\] lies beyond"),
        ("expon", {"scale": "s"}, [[1, 2]], "interval_censored=True"),
        ("expon", {"scale": "s", "interval_censored": True}, [[2, 1]], "the other order"),
        ("expon", {"scale": lambda x, a: a * x}, [1], "both or neither"),
    ],
)
def test_refusals(family, settings, y, message):
    with pytest.raises(lf.InputError, match=message):
        lf.Evaluation(Distribution(family, **settings), y, [[1]])


def test_a_function_or_a_list_of_names_may_give_each_row_its_own():
    exposure, y = np.array([1.0, 2, 4]), [2, 3, 9]
    rate = Distribution("poisson", mu=lambda rate: rate * exposure)
    groups = Distribution("poisson", mu=["a", "a", "b"])
    assert_allclose(rate.log_likelihood(y, [[2]]), stats.poisson.logpmf(y, [2, 4, 8]).sum())
    assert_allclose(groups.log_likelihood(y, [[2, 8]]), stats.poisson.logpmf(y, [2, 2, 8]).sum())
    assert rate.simulate([2], 0).shape == (3,)
    assert not isinstance(rate, lf.HasMeanAndStd)


@pytest.mark.parametrize("name", ["norm", "weibull_min", "genextreme", "poisson", "binom"])
def test_the_formula_for_a_proof_is_the_likelihood(name):
    law = named(name)[2]
    low, first, second, third, high = law.ppf([0.1, 0.3, 0.6, 0.8, 0.99])
    ranges = np.array([[first, third], [second, np.inf], [np.nan, second], [third, third]])
    for cuts in ({}, {"truncated_below": low}, {"truncated_below": low, "truncated_above": high}):
        model, node, _ = named(name, interval_censored=True, **cuts)
        with np.errstate(all="ignore"):
            terms = model.enclose(ranges, node[0])
        assert_allclose(terms.sum(), model.log_likelihood(ranges, node))
