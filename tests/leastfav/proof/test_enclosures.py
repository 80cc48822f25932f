"""Every enclosure holds the true value, which mpmath computes in 60 digits."""

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special, stats

from leastfav import toolkit
from leastfav.expressions.lowering import Lowering, parameter_terms
from leastfav.expressions.tracing import trace
from leastfav.toolkit.proof import _forms as forms
from leastfav.toolkit.proof.tape import Tape

X = np.array([-2.5, 0.0, 0.3, 1.0, 40.0])
mp = mpmath.mp.clone()
mp.dps = 60


def real(function):
    def checked(*args):
        if max(map(abs, args)) > 1e290 or not isinstance(value := function(*args), mp.mpf):
            raise ArithmeticError("undefined")
        return value

    return checked


def moderate(function):
    return lambda a: function(a) if abs(a) < 1e6 else mp.mpc(0, 1)


def power(exponent):
    return lambda a: a**exponent, lambda a: a ** mp.mpf(exponent)


def both(function):
    return function, function


UNARY = {
    "exp": (np.exp, moderate(mp.exp)),
    "expm1": (np.expm1, moderate(mp.expm1)),
    "log": (np.log, mp.log),
    "log1p": (np.log1p, mp.log1p),
    "sin": (np.sin, moderate(mp.sin)),
    "cos": (np.cos, moderate(mp.cos)),
    "tan": (np.tan, moderate(mp.tan)),
    "tanh": (np.tanh, mp.tanh),
    "cosh": (np.cosh, moderate(mp.cosh)),
    "arctan": (np.arctan, mp.atan),
    "arcsin": (np.arcsin, mp.asin),
    "sinc": (np.sinc, moderate(mp.sincpi)),
    "erf": (special.erf, moderate(mp.erf)),
    "ndtr": (special.ndtr, moderate(mp.ncdf)),
    "log_ndtr": (
        special.log_ndtr,
        moderate(lambda a: mp.log1p(-mp.ncdf(-a)) if a > 0 else mp.log(mp.ncdf(a))),
    ),
    "expit": (special.expit, moderate(lambda a: 1 / (1 + mp.exp(-a)))),
    "gammaln": (special.gammaln, lambda a: mp.loggamma(a) if a > 0 else mp.mpc(0, 1)),
    "exprel": (special.exprel, moderate(lambda a: mp.expm1(a) / a if a else mp.mpf(1))),
    "softplus": (lambda a: np.log(1 + np.exp(a)), moderate(lambda a: mp.log1p(mp.exp(a)))),
    "student": (lambda a: np.log1p(a**2 / 3), lambda a: mp.log1p(a**2 / 3)),
    "sin(a) / a": (lambda a: np.sin(a) / a, moderate(lambda a: mp.sin(a) / a)),
    "clip": (lambda a: np.clip(a, -1, 2), lambda a: min(max(a, mp.mpf(-1)), mp.mpf(2))),
    "abs": both(abs),
    **{f"power {p}": power(p) for p in (2, 3, 4, -1, -2, 0.5, -1.5, 2.5)},
}
BINARY = {
    "+": both(lambda a, b: a + b),
    "-": both(lambda a, b: a - b),
    "*": both(lambda a, b: a * b),
    "/": both(lambda a, b: a / b),
    "maximum": (np.maximum, max),
    "minimum": (np.minimum, min),
    "where": (lambda a, b: np.where(a > b, a * b, b), lambda a, b: a * b if a > b else b),
    "logaddexp": (np.logaddexp, lambda a, b: max(a, b) + mp.log1p(moderate(mp.exp)(-abs(a - b)))),
    "compartments": (
        lambda a, b: (np.exp(-a * 3) - np.exp(-b * 3)) / (b - a),
        lambda a, b: moderate(mp.exp)(-b * 3) * moderate(mp.expm1)(3 * (b - a)) / (b - a),
    ),
}

numbers = st.floats(-4, 4) | st.sampled_from([0.0, 1.0, 1e-9, 700.0, -1e8, 1e60])
parameters = st.integers(0, 2)
leaves = parameters | st.tuples(st.sampled_from("+*"), parameters, st.just("x") | numbers)
expressions = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from(sorted(UNARY)), inner)
        | st.tuples(st.sampled_from(sorted(BINARY)), inner, inner)
    ),
    max_leaves=5,
)
widths = st.sampled_from([0.0, 1e-15, 1e-8, 1e-3, 0.05, 0.3, 1.0, 5.0, 1e3])
places = st.sampled_from([-1.0, 0.0, 1.0]) | st.floats(-1, 1)


def compute(expression, node, x, exact):
    match expression:
        case int():
            return node[expression]
        case float():
            return mp.mpf(expression) if exact else expression
        case "x":
            return x
    name, *args = expression
    function = (UNARY | BINARY)[name][exact]
    return (real(function) if exact else function)(*(compute(a, node, x, exact) for a in args))


def check(expression, box, shares):
    graph = trace(lambda *node: compute(expression, node, X, False) + 0 * X, box[0])
    terms = parameter_terms(3)
    tape = Tape([(terms[0].lift(Lowering(terms)(graph)), len(X))], [0, 1, 2])
    tape.enclose(box)
    first, monomials = tape.slots[0]
    middle = box[0] / 2 + box[1] / 2
    radius = np.maximum(box[1] - middle, middle - box[0]) * (1 + forms.ROUNDING)
    for share in shares:
        node = [mp.mpf(v) for v in np.clip(middle + radius * np.array(share), *box)]
        z = [(v - m) / r if r else 0 for v, m, r in zip(node, middle, radius, strict=True)]
        values = [
            2 * z[m[0]] ** 2 - 1 if m[1:] == m[:1] else mp.fprod(z[j] for j in m) for m in monomials
        ]
        for i, x in enumerate(X):
            try:
                truth = compute(expression, node, mp.mpf(x), True)
            except (ArithmeticError, ValueError):
                continue
            if mp.isfinite(truth):
                form = tape.memory[first:, i]
                assert form[forms.LOW] <= truth <= form[forms.HIGH]
                polynomial = mp.fdot(form[forms.CENTER :][: 1 + len(values)], [1, *values])
                own_rounding = 1e-55 * (abs(form[forms.CENTER]) + form[forms.SIZE])
                assert abs(truth - polynomial) <= form[forms.ERROR] + own_rounding


@settings(max_examples=200, deadline=None)
@example(("sinc", ("*", 0, "x")), [(0.0, 1.0)] * 3, [(0.0, 0.0, 0.0)])  # an end is −0
@example(("*", 0, 1.75), [(5e-324, 1.0)] * 3, [(-1.0, 0.0, 0.0)])
@given(
    expressions,
    st.lists(st.tuples(numbers, widths), min_size=3, max_size=3),
    st.lists(st.tuples(places, places, places), min_size=1, max_size=3),
)
def test_generated_expressions(expression, ranges, shares):
    check(expression, np.array([(low, low + width) for low, width in ranges]).T.copy(), shares)


@pytest.mark.parametrize("name", UNARY)
def test_each_function_at_every_scale(name):
    rng = np.random.default_rng(0)
    for width in np.geomspace(1e-4, 30, 12):
        low = rng.uniform(-0.2, 1, 3) * rng.choice([1, 5])
        box = np.array([low, low + width * rng.random(3)])
        check((name, ("+", 0, "x")), box, np.repeat(np.linspace(-1, 1, 8), 3).reshape(-1, 3))


FAMILIES = [
    ("norm cauchy laplace logistic gumbel_r gumbel_l expon halfnorm rayleigh uniform", ()),
    ("t skewnorm gamma invgamma chi2 weibull_min fisk", (2.5,)),
    ("lognorm pareto invgauss poisson bernoulli geom", (0.4,)),
    *(("genextreme genpareto", (c,)) for c in (-0.4, 0.0, 0.4)),
    ("beta binom nbinom", (3.0, 0.4)),
]


@pytest.mark.parametrize(
    ("family", "shapes"), [(name, shapes) for names, shapes in FAMILIES for name in names.split()]
)
def test_formulas_and_enclosures_of_scipy_families(family, shapes):
    family = getattr(stats, family)
    discrete = isinstance(family, stats.rv_discrete)
    x = np.arange(-1.0, 6) if discrete else np.array([-9, -1, 0.6, 1.1, 2.2, 3, 8])
    node = np.array([*shapes, *([0.0] if discrete else [0.3, 1.5])])
    for name in "logpmf" if discrete else "logpdf", "logcdf", "logsf":
        if formula := toolkit.log_formula(family, name):
            with np.errstate(all="ignore"):
                truth = getattr(family, name)(x, *node)
                np.testing.assert_allclose(formula(x, *node), truth, rtol=1e-9, atol=1e-14)
            graph = trace(lambda *node, name=name: getattr(family, name)(x, *node), node)
            terms = parameter_terms(len(node))
            tape = Tape([(Lowering(terms)(graph), len(x))], range(len(node)))
            tape.enclose(np.array([node - 1e-7, node + 1e-7]))
            low, high = tape.memory[tape.slots[0].first_row :][[forms.LOW, forms.HIGH]]
            assert ((low <= truth + 1e-14) & (truth - 1e-14 <= high)).all()
            tight = np.isfinite(truth) & (truth > -30) & (not discrete)
            assert (high[tight] - low[tight] < 1e-3).all()
