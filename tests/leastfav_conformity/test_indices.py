import attrs
import numpy as np
import pytest
from scipy import optimize, stats

import leastfav as lf
from leastfav_conformity import (
    EDF,
    ConformityMinimax,
    Likelihood,
    MomentBound,
    SampleMean,
    SetProbability,
    TransformedLikelihood,
)
from leastfav_models import LocationScale, NonlinearRegression
from tests.leastfav_conformity import examples as ex

MODEL = LocationScale(loc="mu", scale=1.0)
MU = np.linspace(-1.5, 1.5, 31)
Y = np.random.default_rng(3).normal(size=8)
LOGS = stats.norm.logpdf(Y, MU[:, None]).sum(axis=1)
L = np.exp(LOGS)
CDF = stats.norm.cdf(np.sort(Y)[:, None] - MU)
STEPS = np.arange(9)[:, None] / 8
Z = np.sqrt(8) * (Y.mean() - MU)
BOX_CHANCE = np.prod(
    stats.norm.cdf(Y + 1, MU[:, None]) - stats.norm.cdf(Y - 1, MU[:, None]), axis=1
)


def estimate(*indices):
    return ConformityMinimax(MODEL, lf.FiniteSet(mu=MU), indices).estimate(Y)


def worst_loss(value, rows):
    """By a plain linear programme, which these mild likelihoods allow; conforming is rows f ≤ 0."""
    rows, weights = np.atleast_2d(rows), L / L.max()
    rows = rows / np.abs(rows).max(axis=1, keepdims=True)
    program = optimize.linprog(-weights * (MU - value) ** 2, rows, [0] * len(rows), [weights], [1])
    return -program.fun


def only(kept):
    return 1.0 - kept


def between(scores, ratio):
    return scores.min() + ratio * np.ptp(scores)


FORMS = {
    "ratio": (Likelihood(ratio=0.4), between(L, 0.4) - L),
    "pointwise ratio": (Likelihood(ratio=0.4, pointwise=True), only(between(L, 0.4) <= L)),
    "level": (Likelihood(level=0.3 * L.max()), 0.3 * L.max() - L),
    "log level": (Likelihood(log_level=LOGS.max() - 1), L.max() / np.e - L),
    "guess": (Likelihood(guess={"mu": 0.03}, factor=0.5), 0.5 * stats.norm.pdf(Y, 0.03).prod() - L),
    "uniform reference": (Likelihood(reference="uniform"), L.mean() - L),
    "weights": (Likelihood(reference=MU**2, factor=2), 2 * np.average(L, weights=MU**2) - L),
    "density": (Likelihood(reference=lambda mu: np.exp(mu)), np.average(L, weights=np.exp(MU)) - L),
    "confidence": (Likelihood(), only(2 * (LOGS.max() - LOGS) <= stats.chi2.ppf(0.95, 1))),
    "mixture confidence": (
        Likelihood(confidence=0.9, pointwise=False),
        L.max() * np.exp(-stats.chi2.ppf(0.9, 1) / 2) - L,
    ),
    "markov": (Likelihood(calibration="markov"), only(0.05 * L.mean() <= L)),
    "transform": (TransformedLikelihood(lambda logs: logs, ratio=0.9), between(LOGS, 0.9) - LOGS),
    "transform level": (
        TransformedLikelihood(lambda logs: np.exp(logs / 8), at_least=0.9 * L.max() ** 0.125),
        0.9 * L.max() ** 0.125 - L**0.125,
    ),
    "set": (SetProbability(1.0, ratio=0.5), between(BOX_CHANCE, 0.5) - BOX_CHANCE),
    "set level": (
        SetProbability(1.0, at_least=BOX_CHANCE.max() / 3),
        BOX_CHANCE.max() / 3 - BOX_CHANCE,
    ),
    "edf distance": (EDF(distance=0.3), np.vstack([CDF - STEPS[:-1], STEPS[1:] - CDF]) - 0.3),
    "edf confidence": (
        EDF(),
        only(np.array([stats.kstest(Y - mu, "norm").pvalue for mu in MU]) >= 0.05),
    ),
    "mean": (SampleMean(confidence=0.9), only(np.abs(Z) <= stats.norm.ppf(0.95))),
    "mean ratio": (SampleMean(ratio=0.9), np.vstack([Z, -Z]) - 0.1 * np.abs(Z).max()),
    "moment": (MomentBound(lambda mu: mu**2, at_most=0.05), MU**2 - 0.05),
    "moment equality": (MomentBound("mu", equals=1.25), np.vstack([MU - 1.25, 1.25 - MU])),
    "moments": (
        MomentBound(["mu", lambda mu: -(mu**2)], at_least=[0.5, -0.3]),
        [0.5 - MU, MU**2 - 0.3],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_the_constraint_that_the_paper_states(form):
    index, rows = FORMS[form]
    result = estimate(index)
    assert result.risk == pytest.approx(worst_loss(result.value, rows), rel=1e-5)


def test_indices_combine():
    chosen = [FORMS[name] for name in ("uniform reference", "edf distance", "mean", "moment")]
    result = estimate(*(index for index, _ in chosen))
    rows = np.vstack([rows for _, rows in chosen])
    assert result.risk == pytest.approx(worst_loss(result.value, rows), rel=1e-5)


def test_values():
    prior = np.zeros(31)
    prior[[10, 20]] = 1, 3
    given = MODEL, Y, MU[:, None], prior
    mixture = stats.kstest(Y, lambda x: (stats.norm.cdf(x, -0.5) + 3 * stats.norm.cdf(x, 0.5)) / 4)
    assert Likelihood(ratio=0.5).value(*given) == pytest.approx(np.log(prior @ L / 4))
    assert Likelihood().value(*given) == pytest.approx(LOGS[[10, 20]].min())
    assert EDF(ratio=0.5).value(*given) == pytest.approx(mixture.statistic)
    assert SampleMean(ratio=0.5).value(*given) == pytest.approx(abs(prior @ Z / 4))
    assert SetProbability(1.0, ratio=0.5).value(*given) == pytest.approx(prior @ BOX_CHANCE / 4)


@pytest.mark.parametrize("index", [Likelihood, EDF, SampleMean])
def test_ratio_zero_is_no_constraint(index):
    assert estimate(index(ratio=0)).risk == pytest.approx(1.5**2)


def test_ratio_one():
    result = estimate(Likelihood(ratio=1))
    assert (result.value, result.risk) == (MU[L.argmax()], 0)
    assert "held 0.0001 above the smallest distance" in str(estimate(EDF(ratio=1)).guarantee)


def test_a_regression_is_judged_on_its_residuals():
    x, slopes = np.arange(1.0, 9), np.linspace(0, 2, 201)
    y, model = x + Y, NonlinearRegression(lambda x, slope: slope * x, x, noise_std=1.0)
    residuals = y - slopes[:, None] * x
    passing = {
        EDF(): stats.kstest(residuals, "norm", axis=1).pvalue >= 0.05,
        SampleMean(): np.abs(residuals.sum(axis=1)) / np.sqrt(8) <= stats.norm.ppf(0.975),
    }
    for index, kept in passing.items():
        result = ConformityMinimax(model, lf.FiniteSet(slope=slopes), index).estimate(y)
        assert result.risk == pytest.approx(np.ptp(slopes[kept]) ** 2 / 4)


@pytest.mark.parametrize("index", [EDF(), SampleMean(), EDF(ratio=0.9)], ids=repr)
def test_a_state_space_model_is_judged_on_its_innovations(index):
    nodes = lf.FiniteSet(level=[0, 38], noise=[40, 123])
    assert ConformityMinimax(ex.NILE, nodes, index).estimate(ex.NILE_Y).value == pytest.approx(
        [38, 123]
    )


@pytest.mark.parametrize(
    ("indices", "setting"),
    [
        ([Likelihood(log_level=0)], "log_level"),
        ([Likelihood(guess={"mu": 0}, factor=1e9)], "factor"),
        ([EDF(distance=0.01)], "distance"),
        ([Likelihood(ratio=0.99), MomentBound("mu", at_least=1.2)], "ratio"),
        ([EDF(confidence=1e-6)], "confidence"),
        ([Likelihood(confidence=0.5), MomentBound("mu", at_least=0.5)], "confidence"),
    ],
)
def test_a_contradiction_names_the_nearest_level_that_works(indices, setting):
    with pytest.raises(lf.ContradictionError, match="data contradict the model") as caught:
        estimate(*indices)
    first, nearest = indices[0], caught.value.nearest[setting]
    assert f"{setting}=" in str(caught.value)
    estimate(attrs.evolve(first, **{setting: nearest}), *indices[1:])
    stricter = nearest + 0.01 * (getattr(first, setting) - nearest) * (
        1e-9 if setting == "factor" else 1
    )
    with pytest.raises(lf.ContradictionError):
        estimate(attrs.evolve(first, **{setting: stricter}), *indices[1:])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Likelihood(ratio=0.5, confidence=0.9), "exactly one"),
        (lambda: Likelihood(ratio=1.5), "ratio must be"),
        (lambda: EDF(confidence=95), "confidence must be"),
        (lambda: SampleMean(confidence=float("nan")), "confidence must be"),
        (lambda: Likelihood(factor=2), "guess or a reference"),
        (lambda: Likelihood(calibration="simulated"), "Did you mean 'simulation'"),
        (lambda: Likelihood(pointwise="no"), "pointwise"),
        (lambda: SetProbability(1.0), "exactly one"),
        (lambda: MomentBound("mu"), "at_least"),
        (lambda: estimate(MomentBound("mean", at_most=1)), "Unknown parameter"),
        (lambda: estimate(Likelihood(reference=[1, 2])), "31 nodes"),
    ],
)
def test_bad_settings_are_named(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()


def test_labelled_bounds_and_widths_are_matched_by_name():
    import pandas as pd

    bound = MomentBound(["a", "b"], at_most=pd.Series({"b": 2.0, "a": 1.0}))
    assert bound.at_most.tolist() == [1, 2]
    model, nodes = lf.create("location_scale", "mu", 1.0), np.array([[0.0], [1.0]])
    y, widths = pd.Series({"p": 0.0, "q": 3.0}), pd.Series({"q": 2.0, "p": 0.1})
    given, plain = (SetProbability(width, ratio=0.5) for width in (widths, [0.1, 2.0]))
    assert given.value(model, y, nodes, [1, 1]) == plain.value(model, y, nodes, [1, 1])
