"""What `leastfav check` tests for the models."""

from importlib.util import find_spec

import numpy as np

import leastfav as lf

_LOCATION_SCALE = lf.Box(mu=(-3, 3), sigma=(0.01, 100, "log"))
_GAIN = lf.Box(a=(-2, 3))

EXAMS = [
    lf.testing.ModelExam(lf.create("location_scale", "mu", "sigma", size=10), _LOCATION_SCALE),
    lf.testing.ModelExam(
        lf.create("location_scale", "mu", "sigma", "t", noise_shape=[3], size=10),
        _LOCATION_SCALE,
        y=[0.3, np.nan, -1.2, 2.0, 0.1],
        name="LocationScale with Student noise and a gap",
    ),
    lf.testing.ModelExam(lf.create("additive_multiplicative", noise_std=0.1), _GAIN),
    lf.testing.ModelExam(
        lf.create("nonlinear_regression", lambda x, a, b: a * np.exp(-b * x), np.arange(8)),
        lf.Box(a=(1, 5), b=(0, 2), sigma=(0.05, 2, "log")),
    ),
    lf.testing.ModelExam(
        lf.create("distribution", "gamma", a="shape", scale="scale", size=10),
        lf.Box(shape=(1, 5), scale=(0.1, 10, "log")),
        name="Distribution",
    ),
    lf.testing.ModelExam(
        lf.create(
            "distribution", "weibull_min", c="shape", scale="life", censored=[0] * 7 + [1] * 3
        ),
        lf.Box(shape=(0.5, 3), life=(1, 10)),
        name="Distribution with censoring",
        effort=0.25,
    ),
    lf.testing.ModelExam(
        lf.create("distribution", "expon", scale="life", censored_above=4, size=10),
        lf.Box(life=(1, 10)),
        name="Distribution with a limit",
        effort=0.25,
    ),
    lf.testing.ModelExam(
        lf.create("distribution", "poisson", mu="mu", truncated_below=1, size=20),
        lf.Box(mu=(1, 9)),
        name="Distribution of truncated counts",
        effort=0.25,
    ),
    *(
        lf.testing.ModelExam(
            lf.create("formula", "~ x", {"x": np.linspace(-1, 1, 20)}, family, **settings),
            lf.Box(Intercept=(0, 2), x=(-1, 1)),
            name=f"GeneralizedLinear, {family}",
            effort=0.25,
        )
        for family, settings in [
            ("binomial", {"trials": 3}),
            ("poisson", {}),
        ]
    ),
    lf.testing.ModelExam(
        lf.create(
            "state_space", transition="a", process_std="b", noise_std=0.5, initial_cov=0.5, size=20
        ),
        lf.Box(a=(-1.1, 1.1), b=(0, 2)),
    ),
    lf.testing.ModelExam(
        lf.create("state_space", transition=1, process_std="level", noise_std="noise", size=20),
        lf.Box(level=(0.01, 3), noise=(0.1, 3)),
        name="StateSpace with a diffuse start",
    ),
    lf.testing.ModelExam(
        lf.create(
            "log_likelihood",
            lambda y, rate: y * np.log(rate) - rate,
            lambda rng, rate: rng.poisson(rate, 10),
        ),
        lf.Box(rate=(0.1, 50, "log")),
        name="LogLikelihood",
    ),
    lf.testing.ModelExam(
        lf.create("latent_variable", lambda x, a: a * x, 0.5, "uniform", size=5), _GAIN
    ),
    lf.testing.ModelExam(lf.create("shared_latent", lambda x, a: a + x, 1.0, size=5), _GAIN),
]

if find_spec("statsmodels"):
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    EXAMS.append(
        lf.testing.ModelExam(
            lf.create("statsmodels", SARIMAX(np.zeros(15), order=(1, 0, 0))),
            lf.Box(ar_L1=(-0.9, 0.9), sigma2=(0.1, 4)),
            effort=0.25,
        )
    )
