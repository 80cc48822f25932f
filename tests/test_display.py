"""Results as text, as a repr and as HTML."""

import pickle
from html.parser import HTMLParser

import attrs
import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_models import LocationScale
from leastfav_shrinkage import ConditionallyGaussian, Shrinkage
from leastfav_wasserstein import WassersteinBall, WassersteinMinimax

MARKUP = "<script>alert('&amp;')</script> $1 to $5"
NONE = lf.Guarantee(kind="none", scope=MARKUP)
SAMPLE = [0.3, -1.2, 0.8, 0.1, 1.9]
CONFORMITY = ConformityMinimax(
    LocationScale(loc="mu", scale=1.0), lf.Box(mu=(-2, 2)).grid(41), Likelihood(ratio=0.5)
)
ROBUST = WassersteinMinimax(lf.LinearModel(1), WassersteinBall(1, 2), WassersteinBall(1, 2))
RESULTS = {
    "conformity": lambda: CONFORMITY.estimate(SAMPLE),
    "parameters": lambda: CONFORMITY.estimate(SAMPLE).parameters,
    "guarantee": lambda: CONFORMITY.estimate(SAMPLE).guarantee,
    "levels": lambda: CONFORMITY.path(SAMPLE, ratio=[0.1, 0.9]),
    "band": lambda: CONFORMITY.band(SAMPLE),
    "shrinkage": lambda: Shrinkage(ConditionallyGaussian(5, 1, 1), lf.Ball(3)).estimate(SAMPLE),
    "wasserstein": lambda: ROBUST.estimate([1.0, 2.0]),
    "solution": ROBUST.solve,
    "radii": lambda: ROBUST.path([1, 2]),
    "baseline": lambda: lf.create("james_stein").estimate(SAMPLE),
    "large": lambda: lf.Estimate(value=np.zeros((10**5, 50)), guarantee=NONE),
}


class Page(HTMLParser):
    """What a browser would make of a result."""

    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", RESULTS)
def test_html_says_what_the_text_says_and_the_repr_is_one_line(name):
    result = RESULTS[name]()
    words = [word for word in str(result).split() if word.strip("-")]
    assert " ".join(Page(result).texts).split() == words
    assert len(result._repr_html_()) < 10_000
    assert repr(result).startswith(f"<{type(result).__name__}: ")
    assert len(repr(result)) < 100
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    "result",
    [
        lf.Estimate(value=np.ones(1), names=(MARKUP,), guarantee=NONE),
        lf.Estimate(value=np.ones((1, 1)), names=(MARKUP,), index=(MARKUP,), guarantee=NONE),
        lf.Report(text=MARKUP, results={}),
        lf.create("james_stein").estimate(pd.Series([1, 2, 3], [MARKUP, "b", "c"])),
    ],
    ids=["vector", "table", "report", "pandas"],
)
def test_users_text_stays_text(result):
    page = Page(result)
    assert MARKUP in page.texts
    assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p", "pre"}
    assert "mathjax_ignore" in result._repr_html_()


def test_a_repr_rounds_its_bound_the_safe_way():
    guarantee = lf.Guarantee(kind="mean_square_error", bound=1.000001, scope="")
    result = lf.Estimate(value=np.array([0.5, 2]), names=("a", "b"), guarantee=guarantee)
    assert repr(result) == "<Estimate: a=0.5, b=2; mean square error ≤ 1.00001>"
    fall = lf.Guarantee(kind="fall_in_risk", bound=1.999999, scope="")
    assert repr(fall) == "<Guarantee: fall in risk ≥ 1.99999>"


def test_long_labels_leave_the_repr_short():
    result = lf.Estimate(value=np.ones(2), names=("a\nb" * 500, "c"), guarantee=NONE)
    assert len(repr(result)) < 160
    assert repr(result).endswith("c=1; no guarantee>")
    assert "\n" not in repr(result)


def test_a_plugins_result_inherits_the_repr_or_keeps_its_own():
    @attrs.frozen(eq=False, kw_only=True)
    class Inherited(lf.Estimate):
        draws: lf.Array

    @attrs.frozen(eq=False, kw_only=True)
    class Own(lf.Estimate):
        def __repr__(self):
            return "mine"

    inherited = Inherited(value=np.array(3.0), guarantee=NONE, draws=np.zeros(900))
    assert repr(inherited) == "<Inherited: 3; no guarantee>"
    assert repr(Own(value=np.ones(1), guarantee=NONE)) == "mine"
