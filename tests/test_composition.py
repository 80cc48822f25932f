"""Every bundled estimator, index and target, with every partner that it cannot work with."""

import functools
import re

import numpy as np
import pytest

import leastfav as lf
from leastfav import create

REGISTRY = lf.default_registry()
Y = np.array([0.4, 1.3, 0.9, 0.2, 1.1, 0.7])
BOX = lf.Box(a=(0.3, 0.9))
NOISE = create("wasserstein_ball", np.eye(6), 0.1)

MODELS = {
    "additive_multiplicative": {"noise_std": 0.5},
    "autoregressive_noise": {"dim": 6, "max_correlation": 0.1},
    "conditionally_gaussian": {"dim": 6, "min_eigenvalue": 1, "max_eigenvalue": 1},
    "distribution": {"family": "logistic", "loc": "a"},
    "formula": {"formula": "y ~ 0 + a", "data": {"a": np.ones(6)}, "noise_std": 1},
    "generalized_linear": {"design": np.ones(6), "names": ["a"], "noise_std": 1},
    "known_covariance": {"cov": np.eye(6)},
    "latent_variable": {"loc": lambda x, a: a + x, "scale": 1},
    "linear_model": {"matrix": np.eye(6)},
    "location_scale": {"loc": "a"},
    "log_likelihood": {"function": lambda y, a: -np.sum((y - a) ** 2)},
    "nonlinear_regression": {"function": lambda x, a: a + 0 * x, "x": Y, "noise_std": 1},
    "ornstein_uhlenbeck_levy": {
        "dim": 3,
        "periods": 1,
        "samples_per_period": 5,
        "max_reversion": 0.1,
        "min_brownian_variance": 1,
        "max_total_variance": 1,
    },
    "parallel_model": {"model": create("location_scale", loc="a"), "workers": 1},
    "shared_latent": {"loc": lambda x, a: a + x, "scale": 1},
    "state_space": {"transition": "a", "process_std": 1, "noise_std": 1},
    "statsmodels": {"model": "unobserved_components", "names": ["a"], "shape": 6}
    | {"options": {"level": "random walk"}},
}
SETS = {
    "ball": lf.Ball(5),
    "box": BOX,
    "finite_set": lf.FiniteSet(a=[0.3, 0.6, 0.9]),
    "wasserstein_ball": NOISE,
}
INDICES = {
    "edf": {},
    "likelihood": {},
    "moment_bound": {"moment": "a", "at_most": 0.8},
    "sample_mean": {},
    "set_probability": {"half_width": 0.1, "ratio": 0.5},
    "transformed_likelihood": {"transform": np.tanh, "ratio": 0.5},
    "transport": {"reference": {"a": [0.6]}, "radius": 0.1},
}
TARGETS = {"state": {}, "prediction": {"at": 1}}

# Each estimator that has partners: how to build it, and a model and a set that suit it.
ESTIMATORS = {
    "bayes": (lambda m, s: (m, s), "location_scale", "finite_set"),
    "conformity_minimax": (lambda m, s: (m, s), "location_scale", "finite_set"),
    "fit": (lambda m, s: (m, s), "location_scale", "box"),
    "maximum_likelihood": (lambda m, s: (m, s), "location_scale", "finite_set"),
    "robust_kalman_filter": (lambda m, s: (m, 0.1, 0.1), "state_space", None),
    "shrinkage": (lambda m, s: (m, s), "known_covariance", "ball"),
    "wasserstein_minimax": (lambda m, s: (m, s, s), "linear_model", "wasserstein_ball"),
    "wiener": (lambda m, s: (m, np.eye(6), np.eye(6)), "linear_model", None),
}
LONERS = {
    "james_stein",
    "kalman_moments",
    "multiplicative_moments",
    "pooling",
    "robust_deconvolution",
}
WITH_TARGET = ["bayes", "conformity_minimax", "maximum_likelihood"]


@functools.cache
def model(name):
    return create(name, **MODELS[name])


def assert_works_or_says_why(build, partners, partner):
    """``build(partner)`` estimates, or is refused at once with names of partners that it takes."""
    try:
        estimator = build(partner)
    except lf.MissingAbilityError as error:
        message = str(error)
    else:
        assert np.isfinite(estimator.estimate(Y).value).all()
        return
    found = re.search(r"(?:needs|must be) .+ Installed components that \w[^:]*: (.+?)\.", message)
    assert found, message
    offered = set(found[1].split(", ")) & set(partners)
    assert offered
    assert partner not in offered
    for name in offered:
        build(name)


@pytest.mark.parametrize(
    ("kind", "listed"),
    [
        ("model", MODELS),
        ("set", SETS),
        ("index", INDICES),
        ("target", TARGETS),
        ("estimator", [*ESTIMATORS, *LONERS]),
    ],
)
def test_every_bundled_component_is_listed(kind, listed):
    bundled = (c for c in REGISTRY.components if c.distribution.split()[0] == "leastfav")
    assert {c.name for c in bundled if c.kind == kind} == set(listed)


@pytest.mark.parametrize("partner", MODELS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_with_each_model(name, partner):
    arguments, _, suited = ESTIMATORS[name]

    def build(partner):
        settings = {}
        if name == "robust_kalman_filter":
            settings = {"node": [0.5]}
        if (name, partner) == ("shrinkage", "linear_model"):
            settings = {"noise": model("known_covariance")}
        return create(name, *arguments(model(partner), SETS.get(suited)), **settings)

    assert_works_or_says_why(build, MODELS, partner)


@pytest.mark.parametrize("partner", SETS)
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if ESTIMATORS[name][2]])
def test_estimator_with_each_set(name, partner):
    arguments, suited, _ = ESTIMATORS[name]
    sets = SETS
    if name == "shrinkage":  # its parameters are the coordinates of y
        box = lf.Box(**dict.fromkeys("abcdef", (0, 2)))
        sets = SETS | {"box": box, "finite_set": box.grid(2)}
    assert_works_or_says_why(
        lambda partner: create(name, *arguments(model(suited), sets[partner])), SETS, partner
    )


@pytest.mark.parametrize("partner", MODELS)
@pytest.mark.parametrize("name", INDICES)
def test_index_with_each_model(name, partner):
    def build(partner):
        index = create(name, **INDICES[name])
        index.check(model(partner))
        return create("conformity_minimax", model(partner), SETS["finite_set"], [index])

    assert_works_or_says_why(build, MODELS, partner)


@pytest.mark.parametrize("partner", MODELS)
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("estimator", WITH_TARGET)
def test_target_with_each_model(estimator, name, partner):
    def build(partner):
        target = lf.Weighted(("a", 1), (create(name, **TARGETS[name]), 1))
        if not isinstance(model(partner), lf.ParametricModel):
            create(name, **TARGETS[name]).check(model(partner))
        return create(estimator, model(partner), SETS["finite_set"], target=target)

    assert_works_or_says_why(build, MODELS, partner)


@pytest.mark.parametrize("partner", MODELS)
def test_regression_shrinkage_with_each_noise(partner):
    def build(partner):
        return create("shrinkage", model("linear_model"), SETS["ball"], noise=model(partner))

    assert_works_or_says_why(build, MODELS, partner)


@pytest.mark.parametrize("stranger", [BOX, NOISE, lf.State(), lf.LinearModel(1)], ids=type)
def test_only_an_index_is_conformity(stranger):
    with pytest.raises(lf.MissingAbilityError, match=r"Installed components that .*transport"):
        create("conformity_minimax", model("location_scale"), BOX, [stranger])


def test_no_prior_in_a_transport_ball_beats_the_bound():
    index = lf.create("transport", {"mu": [-0.5, 0.2, 1.0], "sigma": [1.0, 0.7, 2.0]}, radius=1.2)
    grid = lf.Box(mu=(-1, 1), sigma=(0.5, 2)).grid(4)
    estimator = lf.create("conformity_minimax", lf.testing.Normal(size=4), grid, [index])
    assert "conditional_error_holds" in lf.testing.check_estimator(estimator, effort=0.05).passed
