"""True claims are proved, and false ones never are. The truth comes from dense scans."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity import example_data
from leastfav_models import LocationScale, LogLikelihood, NonlinearRegression, StateSpace

X = np.linspace(0, 4, 15)
NOISE = np.random.default_rng(0).normal(size=15)
DECAY = 3 * np.exp(-0.7 * X) + 0.2 * NOISE
COUNTS = np.round(np.exp(1 + 0.4 * X) + NOISE)
GAPPED = np.where(np.arange(15) % 4 == 1, np.nan, DECAY)
DOSED = 6 * X * np.exp(-X) + 0.2 * NOISE
NILE = np.asarray(example_data("nile"))[:40]
RATES = lf.Box(a=(0.1, 20), b=(0.01, 5))
SCALED = lf.Box(b=(0.01, 5), sigma=(0, 5))


def decay(x, a, b):
    return a * np.exp(-b * x)


def rate(x, b):
    return 3 * np.exp(-b * x)


def compartments(x, a, b):
    return 6 * a / (a - b) * (np.exp(-b * x) - np.exp(-a * x))


def euler(x, a, b):
    level = a
    for _ in range(30):
        level = level - level * b * x / 30
    return level


def regression(function, std=0.2, **settings):
    return NonlinearRegression(function, X, std, **settings)


CASES = {
    "Gaussian": (regression(decay), DECAY, RATES),
    "unknown scale": (regression(rate, "sigma", weights=1 + X), GAPPED, SCALED),
    "scale function": (regression(rate, lambda x, sigma: sigma * (1 + x)), DECAY, SCALED),
    "Student": (regression(decay, noise=stats.t(4)), DECAY, RATES),
    "Laplace": (regression(decay, noise="laplace"), DECAY, RATES),
    "Laplace scale": (regression(rate, "sigma", noise="laplace"), DECAY, SCALED),
    "Cauchy scale": (LocationScale("b", "sigma", "cauchy"), 2 + NOISE, SCALED),
    "condition": (regression(decay), DECAY, RATES.where(lambda a, b: a < 4.4 * b)),
    "rational": (regression(lambda x, a, b: a / (1 + b * x**2)), DECAY, RATES),
    "0/0": (regression(compartments), DOSED, RATES),
    "recurrence": (regression(euler), DECAY, lf.Box(a=(0.1, 20), b=(0.01, 2))),
    "width from 0": (
        regression(lambda x, a, b: 3 * np.exp(-((x - a) ** 2) / b**2)),
        DOSED,
        lf.Box(a=(0, 4), b=(0, 5)),
    ),
    "jump": (regression(lambda x, a, b: np.where(x < b, a, 0.5), 0.6), DECAY, RATES),
    "kink": (regression(lambda x, a, b: a * np.maximum(1 - b * x, 0.1), 0.4), DECAY, RATES),
    "Poisson": (
        LogLikelihood(lambda y, a, b: stats.poisson.logpmf(y, np.exp(a + b * X))),
        COUNTS,
        RATES,
    ),
    "gamma": (LogLikelihood(lambda y, a, b: stats.gamma.logpdf(y, a, 0, b).sum()), COUNTS, RATES),
    "extremes": (
        LogLikelihood(lambda y, c, s: stats.genextreme.logpdf(y, c, -0.4, s)),
        NOISE,
        lf.Box(c=(-0.9, 0.9), s=(0.05, 9)),
    ),
    "state space": (
        StateSpace(transition=1.0, process_std="a", noise_std="b"),
        NILE,
        lf.Box(a=(0, 400), b=(0, 400)),
    ),
    "state offset": (
        StateSpace(transition=0.5, state_offset="a", process_cov="b", noise_std=80.0),
        NILE,
        lf.Box(b=(0, 1e5), a=(0, 2000)),
    ),
}


def scan(model, y, box):
    """A level, and the nodes that reach it, on a grid that closes in on them."""
    bounds = toolkit.bounds_of(box)
    lower, upper = bounds.lower + 1e-9, bounds.upper
    for count in 150, 100, 300:
        nodes = np.stack(np.meshgrid(*np.linspace(lower, upper, count).T), axis=-1).reshape(-1, 2)
        nodes = nodes[box.contains(nodes)]
        heights = model.log_likelihood(y, nodes)
        near = nodes[heights >= heights.max() - 3.5]
        pad = 2 * (upper - lower) / count
        lower = np.maximum(near.min(axis=0) - pad, bounds.lower + 1e-9)
        upper = np.minimum(near.max(axis=0) + pad, bounds.upper)
    return heights.max() - 3, nodes[heights >= heights.max() - 3]


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, y, box = CASES[request.param]
    return model, y, box, *scan(model, y, box)


def limits(values, share):
    return np.array([values.min(axis=0), values.max(axis=0)]) + share * np.outer(
        [-1, 1], np.ptp(values, axis=0)
    )


def test_limits_are_proved_and_cut_ones_refuted(case):
    model, y, box, level, kept = case
    wide = limits(kept, 0.02)
    assert toolkit.Proof(model, y, box).within(level, *wide).proved
    for end in np.ndindex(2, 2):
        cut = wide.copy()
        cut[end] = limits(kept, -0.01)[end]
        verdict = toolkit.Proof(model, y, box).within(level, *cut)
        assert not verdict.proved
        assert verdict.node in box
        assert model.log_likelihood(y, verdict.node[None])[0] >= level
        assert not ((cut[0] <= verdict.node) & (verdict.node <= cut[1])).all()


def test_maximum_targets_and_risk(case):
    model, y, box, level, kept = case
    proof = toolkit.Proof(model, y, box)
    assert proof.within(level, *limits(kept, 0.02)).proved
    assert proof.maximum(level + 3 - 0.001).node is not None
    assert proof.maximum(level + 3 + 0.05).proved

    first, second = model.parameters
    target = toolkit.Part.of([first, eval(f"lambda {first}, {second}: {first} * {second}")], "t")
    values = target.evaluate(kept, model.parameters)
    assert proof.target_within(level, target, *limits(values, 0.03)).proved
    assert proof.target_within(level, target, *limits(values, -0.01)).node is not None
    center, weights = values.mean(axis=0), 1 / np.ptp(values, axis=0)
    risk = np.square(weights * (values - center)).sum(axis=1).max()
    assert proof.target_near(level, target, center, 1.1 * risk, weights).proved
    assert proof.target_near(level, target, center, 0.99 * risk, weights).node is not None


@pytest.mark.parametrize("name", ["Gaussian", "unknown scale", "state space"])
def test_a_priced_risk_holds_at_every_node(name):
    model, y, box = CASES[name]
    level, kept = scan(model, y, box)
    center, weights = kept.mean(axis=0), 1 / np.ptp(kept, axis=0)
    nodes = np.random.default_rng(0).uniform(*limits(kept, 0.4), (60_000, 2))
    nodes = nodes[box.contains(nodes)]
    losses = np.square(weights * (nodes - center)).sum(axis=1)
    with np.errstate(over="ignore"):
        risk = (losses - 0.1 * np.expm1(level - model.log_likelihood(y, nodes))).max()
    target = toolkit.Part.of(list(model.parameters), "target")
    proof = toolkit.Proof(model, y, box)
    assert proof.target_near(level, target, center, 1.05 * risk, weights, price=0.1).proved
    assert (
        proof.target_near(level, target, center, 0.99 * risk, weights, price=0.1).node is not None
    )


CURVES = [
    lambda x, a, b, c: a + b * np.sin(3 * c * x),
    lambda x, a, b, c: a / (1 + np.exp(b - c * x)),
    lambda x, a, b, c: (a + x) / (1 + b * x - c * x**2 / 9),
    lambda x, a, b, c: a * np.exp(-((x - b) ** 2) * c),
    lambda x, a, b, c: a * np.abs(x - b) ** c,
]


@settings(max_examples=40, deadline=None)
@given(
    st.sampled_from(CURVES),
    st.sampled_from(["normal", "laplace", "cauchy"]),
    st.lists(st.floats(0.2, 3), min_size=4, max_size=4),
    st.sampled_from([1e-9, 1e-4, 0.01, 0.3]),
    st.sampled_from([1e-6, 1.0]),
)
def test_a_point_that_reaches_the_level_is_never_excluded(curve, noise, node, width, unit):
    model, node = NonlinearRegression(curve, X, noise=noise), np.array(node) * [1, 1, 1, unit]
    with np.errstate(all="ignore"):
        y = np.nan_to_num(curve(X, *node[:3])).clip(-1e3, 1e3) + node[3] * NOISE
    box = lf.Box(
        **{
            name: (v * (1 - width), v * (1 + 2 * width))
            for name, v in zip(model.parameters, node, strict=True)
        }
    )
    height = model.log_likelihood(y, node[None])[0]
    if proof := toolkit.Proof.of(model, y, box):
        assert not proof.maximum(height - 1e-6 * (1 + abs(height)), boxes=3000).proved


def test_separate_regions_are_found_one_by_one():
    x = np.arange(60.0)
    model = NonlinearRegression(lambda x, f: np.sin(2 * np.pi * f * x), x, 1.0)
    y = np.sin(2 * np.pi * 0.21 * x) + np.random.default_rng(0).normal(size=60)
    proof, peaks = toolkit.Proof(model, y, lf.Box(f=(0, 3))), [0.21]
    level = model.log_likelihood(y, np.array([peaks]))[0] - 2
    while (found := proof.within(level, np.c_[peaks] - 0.01, np.c_[peaks] + 0.01)).node is not None:
        peaks += found.node.tolist()
    assert found.proved
    np.testing.assert_allclose(sorted(peaks), [0.21, 1.21, 2.21], atol=0.005)


def test_work_is_bounded_repeatable_and_resumed():
    model, y, box = CASES["Student"]
    level, kept = scan(model, y, box)
    claim = level, *limits(kept, 0.02)
    starved = toolkit.Proof(model, y, box, effort=1e-6).within(*claim)
    assert starved == (False, None, "the proof's budget ran out")
    whole, again, parts = (toolkit.Proof(model, y, box) for _ in range(3))
    assert whole.within(*claim).proved
    assert again.within(*claim).proved
    assert whole.boxes == again.boxes
    assert not parts.within(*claim, boxes=20).proved
    assert parts.within(*claim).proved
    assert parts.boxes < 1.5 * whole.boxes


def test_no_proof_rests_on_a_formula_that_is_not_the_likelihood():
    class Shifted(NonlinearRegression):
        def log_likelihood(self, y, nodes):
            return super().log_likelihood(y + 0.01, nodes)

    with pytest.raises(toolkit.UntraceableError, match="differ"):
        toolkit.Proof(Shifted(decay, X, 0.2), DECAY, RATES)
    with pytest.raises(toolkit.UntraceableError, match="branches"):
        toolkit.Proof(regression(lambda x, a, b: max(a, b) * x), DECAY, RATES)

    def guarded(x, a, b):
        with contextlib.suppress(FloatingPointError), np.errstate(invalid="raise"):
            return np.sqrt(a - 0.11) * np.exp(-b * x)
        return DECAY

    assert toolkit.Proof.of(regression(guarded), DECAY, RATES) is None
    assert toolkit.Proof.of(regression(lambda x, a, b: np.floor(a) + b), DECAY, RATES) is None


def test_an_isolated_0_over_0_takes_its_limit():
    found = regression(compartments).log_likelihood(DOSED, np.array([[1.0, 1.0]]))
    assert found == pytest.approx(stats.norm.logpdf(0.2 * NOISE, scale=0.2).sum(), abs=1e-6)
    vanishing = regression(lambda x, a, b: a * np.sin(x - b) / (x - b))
    assert np.isfinite(vanishing.log_likelihood(DECAY, np.zeros((1, 2))))
    box_cox = LogLikelihood(lambda y, power: -(((y**power - 1) / power) ** 2))
    assert box_cox.log_likelihood([np.e], np.zeros((1, 1))) == pytest.approx(-1)
    with pytest.raises(lf.InputError, match="NaN"):
        regression(lambda x, a, b: np.sqrt(a - b) + x).log_likelihood(DECAY, np.array([[1.0, 2.0]]))
