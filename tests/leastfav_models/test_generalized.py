import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

import leastfav as lf
from leastfav import toolkit
from leastfav_models import GeneralizedLinear

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.uniform(1, 3, 30),
        "g": list("abc") * 10,
        "dose mg": [1, 2] * 15,
        "n": RNG.integers(4, 9, 30),
        "y": RNG.integers(1, 5, 30),
    }
).assign(misses=lambda f: f.n - f.y, hit=lambda f: f.y > 2, exposure=lambda f: np.log(f.n))
FRAME["answer"] = np.where(FRAME.hit, "yes", "no")
NEW = FRAME.iloc[[4, 2]]
TERMS = "x + C(g) + I(x**2) + np.log(x):C(Q('dose mg'))"


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas, lambda f: f.to_dict("list")])
@pytest.mark.parametrize(
    ("left", "family", "settings"),
    [("y", "Poisson", {"offset": "exposure"}), ("y + misses", "Binomial", {})],
)
def test_a_formula_equals_statsmodels(wrap, left, family, settings):
    formula = f"{left} ~ {TERMS}"
    theirs = {key: FRAME[name] for key, name in settings.items()}
    fit = smf.glm(formula, FRAME, family=getattr(sm.families, family)(), **theirs).fit()
    model = GeneralizedLinear.from_formula(formula, wrap(FRAME), family, **settings)
    model = pickle.loads(pickle.dumps(model))
    assert set(model.parameters) == set(fit.params.index)
    node = fit.params[list(model.parameters)].to_numpy()[None]
    for y in (FRAME.y, model.response, wrap(FRAME)):
        assert_allclose(lf.Evaluation(model, y, node).log_likelihood, fit.llf)
    expected = fit.predict(NEW, **{key: NEW[name] for key, name in settings.items()})
    assert_allclose(model.predict(None, node, wrap(NEW), noisy=False).mean[0], expected)
    found = model.concave_derivatives(FRAME.y.to_numpy(float)[None], node)
    assert_allclose(found.gradient, 0, atol=1e-6)
    errors = np.sqrt(np.linalg.inv(found.information[0]).diagonal())
    assert_allclose(errors, fit.bse[list(model.parameters)], rtol=1e-4)


def test_the_gaussian_family_is_least_squares():
    fit = smf.ols("np.log(y) ~ x + g", FRAME).fit()
    model = GeneralizedLinear.from_formula("np.log(y) ~ x + g", FRAME)
    node = {**fit.params, "sigma": np.sqrt(fit.ssr / 30)}
    for y in (FRAME.y, np.log(FRAME.y), FRAME):
        assert_allclose(model.log_likelihood(y, node), fit.llf)
    squares = model.least_squares(model.response)
    assert (squares.scale, squares.linear) == ("sigma", True)
    assert_allclose(
        squares.residuals(np.array([[node[k] for k in model.parameters]]))[0], fit.resid
    )
    assert not isinstance(model, toolkit.IsConcave)
    evaluation = lf.Evaluation(model, FRAME, [[node[k] for k in model.parameters]])
    target = toolkit.as_target(["g[T.b]"], model.parameters)
    assert target.moments(evaluation).mean == fit.params["g[T.b]"]


@pytest.mark.parametrize("left", ["hit", "answer"])
def test_a_binary_response_may_be_a_flag_or_two_levels(left):
    model = GeneralizedLinear.from_formula(f"{left} ~ .", FRAME[[left, "x"]], "binomial")
    expected = stats.bernoulli.logpmf(FRAME.hit * 1, stats.logistic.cdf(FRAME.x - 1)).sum()
    assert_allclose(model.log_likelihood(FRAME[left], [[-1, 1]]), expected)
    assert_allclose(model.predict(None, [[-1, 1]], [1]).variance, 0.25)


def test_rows_with_blanks_are_skipped_and_others_matched_by_label():
    gappy = FRAME.astype({"y": "Int64"})
    gappy.loc[0, "x"], gappy.loc[1, "g"], gappy.loc[2, "y"] = np.nan, None, pd.NA
    gappy.loc[3, "misses"], gappy.loc[4, "exposure"] = np.nan, np.nan
    model, short = (
        GeneralizedLinear.from_formula("y ~ x + g", table, "poisson", offset="exposure")
        for table in (gappy, FRAME.drop([0, 1, 2, 4]))
    )
    node = [[0.1, -0.2, 0.3, 0.4]]
    for y in (gappy.y, gappy.y[::-1], gappy[::-1], gappy.y.to_numpy(float, na_value=np.nan)):
        assert_allclose(model.log_likelihood(y, node), short.log_likelihood(short.response, node))


@given(
    design=arrays(float, (4, 2), elements=st.integers(-3, 3)),
    trials=arrays(int, 4, elements=st.integers(1, 6)),
    node=arrays(float, 2, elements=st.floats(-2, 2)),
    family=st.sampled_from(["binomial", "poisson"]),
)
def test_stacks_and_derivatives_agree_with_scipy(design, trials, node, family):
    design, trials = np.vstack([design, np.eye(2)]), np.append(trials, [1, 1])
    if family == "binomial":
        model = GeneralizedLinear(design, family, trials=trials, offset=0.5)
        law = stats.binom(trials, stats.logistic.cdf(design @ node + 0.5))
    else:
        model = GeneralizedLinear(design / 2, family, offset=np.log(trials))
        law = stats.poisson(trials * np.exp(design @ node / 2))
    samples, nodes = model.simulate_stack(np.zeros(6), node, 3, 0), np.tile(node, (3, 1))
    expected, found = law.logpmf(samples).sum(axis=1), model.concave_derivatives(samples, nodes)
    assert_allclose(found.log_likelihood, expected, 1e-7, 1e-9)
    assert_allclose(model.enclose(samples[0], node).sum(), expected[0], 1e-7, 1e-9)
    for given_nodes in (nodes[:, None], nodes[:1, None]):
        assert_allclose(
            model.stacked_log_likelihood(samples, given_nodes)[:, 0], expected, 1e-7, 1e-9
        )
    assert_allclose(found.gradient, (samples - law.mean()) @ model.design, 1e-7, 1e-8)


def test_separated_data_keep_their_digits():
    model = GeneralizedLinear([-1.0, 1.0], "binomial")
    found = model.concave_derivatives(np.array([[0.0, 1.0]]), np.array([[700.0]]))
    assert_allclose(
        [-found.log_likelihood[0], found.gradient[0, 0], found.information[0, 0, 0]],
        2 * np.exp(-700),
    )


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "{open('f', 'w')}",
        "I(x.__class__)",
        "np.load('f')",
        "I(np.log.__call__(x))",
        "I([c for c in x])",
        "I((lambda: x)())",
        "I(x[0])",
        "I(f'{x}')",
        "I(x + 9**9**9)",
        "C(g, eval('1'))",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {term}", f"{term} ~ x"):
        with pytest.raises(lf.InputError, match=r"may hold only|could not be read"):
            lf.create("formula", formula, FRAME)
    assert not list(tmp_path.iterdir())


def test_a_formula_may_call_the_functions_that_it_is_given():
    model = GeneralizedLinear.from_formula(
        "y ~ 0 + twice(x)", FRAME, functions={"twice": lambda v: 2 * v}
    )
    assert_allclose(model.design[:, 0], 2 * FRAME.x)


def build(formula, family="poisson", frame=FRAME):
    return GeneralizedLinear.from_formula(formula, frame, family)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: build("y ~ xx"), "Did you mean 'x'"),
        (lambda: build("y ~ x", "poison"), "Did you mean 'poisson'"),
        (lambda: build("y ~ x + n + I(x - n)"), r"I\(x - n\) is a combination of x, n"),
        (lambda: build("y ~ log(x - 2)"), "is nan in row"),
        (lambda: build("y ~ sigma", "gaussian", FRAME.assign(sigma=FRAME.x)), "default name"),
        (lambda: build("g ~ x"), "one column of numbers"),
        (lambda: build("y ~ x").log_likelihood(FRAME.x, [[0, 0]]), "for counts"),
        (lambda: build("y ~ x", "binomial").log_likelihood(FRAME, [[0, 0]]), "number of trials"),
        (lambda: build("y ~ g").predict(None, [[0, 0, 0]], {"g": ["d"]}), "applied to at"),
        (lambda: lf.Evaluation(build("y ~ g"), FRAME.y.where(FRAME.g != "c"), [[0] * 3]), "zero"),
        (lambda: GeneralizedLinear([1, np.nan, 2]).log_likelihood([1, 1, 1], [[1, 1]]), "row 1"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(lf.InputError, match=message):
        ask()
