"""A user's own set works wherever a box does, and nothing is asked about points outside it."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import leastfav as lf
from leastfav_baselines import MaximumLikelihood
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_conformity.plots import plot_prior

strategies = lf.testing.strategies


@attrs.frozen(eq=False)
class Means(lf.ParametricModel):
    """Each observation is one parameter plus noise. It fails the test if asked outside its set."""

    members: object
    noise: float = 0.1

    @property
    def parameters(self):
        return self.members.parameters

    def log_likelihood(self, y, nodes):
        assert lf.toolkit.members_among(self.members, nodes).all()
        return -np.square((y - nodes) / self.noise).sum(axis=1) / 2

    def likelihood_ratio_cutoff(self, y, confidence):
        return lf.Cutoff(stats.chi2.ppf(confidence, 2) / 2, exact=True)


@attrs.frozen(eq=False)
class Ellipsoid(lf.UncertaintySet):
    parameters: tuple
    axes: np.ndarray

    def contains(self, member):
        return np.square(member @ np.linalg.inv(self.axes).T).sum(axis=-1) <= 1

    def sample(self, size, rng=None):
        return lf.Ball(1 - 1e-9).sample(size, rng, dim=len(self.axes)) @ self.axes.T

    def bounding_box(self):
        reaches = np.linalg.norm(self.axes, axis=1)
        return lf.Box(**{name: (-r, r) for name, r in zip(self.parameters, reaches, strict=True)})


class Simplex:
    """Flat, with no base class, and written for one point at a time."""

    parameters = ("p", "q", "r")

    def contains(self, member):
        p, q, r = member
        return min(p, q, r) >= 0 and abs(p + q + r - 1) < 1e-12

    def sample(self, size, rng=None):
        return np.random.default_rng(rng).dirichlet(np.ones(3), size)

    def bounding_box(self):
        return lf.Box(r=(0, 1), q=(0, 1), p=(0, 1))


class Ordered(lf.Box):
    def contains(self, member):
        points = np.asarray(member)
        return super().contains(member) & (points[..., 0] <= points[..., 1])


BOX = lf.Box(a=(-2, 2), b=(-2, 2))
RADIUS = 0.1 * np.sqrt(stats.chi2.ppf(0.95, 2))


def is_stationary(a, b):
    return np.abs(np.roots([1, -a, -b])).max() < 1


@pytest.mark.parametrize(
    "members",
    [
        Ordered(a=(-2, 2), b=(-2, 2)),
        BOX.where(lambda a, b: a <= b),
        BOX.where(lambda a: a > -1).where(lambda a, b: np.log(a + 1) < 9 and a <= b),
    ],
    ids=repr,
)
def test_half_a_disc(members):
    result = ConformityMinimax(Means(members), members).estimate([0.5, 0.5])
    assert result.risk == pytest.approx(RADIUS**2, rel=1e-4)
    assert result.parameters.highest - 0.5 == pytest.approx([RADIUS / 2**0.5, RADIUS], rel=1e-4)
    assert result.boundary == ("the edge of the set",)
    assert all(map(members.contains, members.sample(50, rng=0)))
    assert len(members.grid(5)) == (15 if members.contains([-2, -2]) else 6)


def test_a_condition_that_cannot_be_traced():
    members = BOX.where(is_stationary)
    result = MaximumLikelihood(Means(members), members).estimate([0.6, 0.6])
    assert result.value == pytest.approx([0.5, 0.5], abs=1e-4)


def test_a_thin_region():
    members = BOX.where(lambda a, b: abs(a - b) < 1e-5)
    result = ConformityMinimax(Means(members), members).estimate([0.45, 0.55])
    assert result.value == pytest.approx([0.5, 0.5], abs=1e-3)
    assert result.risk == pytest.approx(RADIUS**2, rel=1e-3)


@pytest.mark.parametrize("y", [[0.3, 0.3, 0.5], [0.5, 0.5, 0.0]])
def test_a_flat_simplex_has_two_dimensions(y):
    assert lf.toolkit.maximize_likelihood(Means(Simplex()), y, Simplex()).dimension == 2
    result = ConformityMinimax(Means(Simplex()), Simplex()).estimate(y)
    best = result.parameters.maximum_likelihood
    assert best == pytest.approx(y - (np.sum(y) - 1) / 3, abs=1e-4)
    assert result.boundary == ("r = 0",) * (y[2] == 0)
    assert result.value.sum() == pytest.approx(1)
    assert result.risk == pytest.approx(RADIUS**2, rel=1e-4)
    assert result.parameters.highest[2] - best[2] == pytest.approx(
        RADIUS * (2 / 3) ** 0.5, rel=1e-4
    )


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.data())
def test_with_no_index_the_risk_is_an_ellipsoids_longest_axis(data):
    lengths = data.draw(st.lists(st.floats(0.05, 3), min_size=1, max_size=3))
    axes = data.draw(strategies.rotations(len(lengths))) * lengths
    members = Ellipsoid(tuple("abc"[: len(lengths)]), axes)
    result = ConformityMinimax(Means(members), members, []).estimate(np.zeros(len(lengths)))
    assert result.risk == pytest.approx(max(lengths) ** 2, rel=1e-3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(strategies.samples(2), strategies.samples(2), st.floats(0.01, 10))
def test_the_likeliest_member_of_a_ball_is_the_nearest(center, y, radius):
    ball = lf.Ball(radius, center=dict(zip("ab", center, strict=True)))
    gap = max(np.linalg.norm(y - center) - radius, 0)
    result = MaximumLikelihood(Means(ball, noise=radius), ball).estimate(y)
    assert np.linalg.norm(result.value - y) == pytest.approx(gap, abs=1e-4 * radius)


def test_a_grid_of_a_set_and_a_result_as_centre_guess_and_start():
    members = BOX.where(lambda a, b: a <= b)
    model, y = Means(members), [0.5, 0.5]
    best = MaximumLikelihood(model, members).estimate(y)
    on_grid = ConformityMinimax(model, members.grid(201), starts=best).estimate(y)
    assert on_grid.risk < RADIUS**2 < on_grid.risk_between_nodes < 1.2 * RADIUS**2
    ball, index = lf.Ball(1, center=best), Likelihood(guess=best, factor=0.5, pointwise=True)
    result = ConformityMinimax(Means(ball), ball, index, starts=[best, {"b": 1, "a": 0}]).estimate(
        y
    )
    assert result.risk == pytest.approx(0.02 * np.log(2), rel=1e-4)
    with pytest.raises(lf.InputError, match="not in the set"):
        ConformityMinimax(model, members, starts=[{"a": 1, "b": 0}])


@pytest.mark.parametrize(
    ("members", "y", "shown"),
    [
        (BOX.where(lambda a, b: a <= b), [0.5, 0.5], None),
        (BOX.where(lambda a, b: a <= b).grid(201), [0.5, 0.5], None),
        (Simplex(), [0.3, 0.3, 0.4], ["p", "q"]),
        (Simplex(), [0.3, 0.3, 0.4], ["q", "r"]),
    ],
)
def test_plots_stay_in_the_set(members, y, shown):
    from matplotlib.figure import Figure

    model = Means(getattr(members, "uncertainty", members))
    ax = plot_prior(ConformityMinimax(model, members), y, Figure().subplots(), parameters=shown)
    assert ax.get_xlim()[0] < y[0] < ax.get_xlim()[1] < 1


def test_sets_that_cannot_be_searched_are_refused():
    class Circle(Simplex):
        def contains(self, member):
            return abs(np.linalg.norm(member) - 1) < 1e-12

        def sample(self, size, rng=None):
            return np.sqrt(super().sample(size, rng))

    class Overflowing(Simplex):
        def sample(self, size, rng=None):
            return 2 * super().sample(size, rng)

    for members, words in (Circle(), "cannot be searched"), (Overflowing(), "bounding_box"):
        with pytest.raises(lf.InputError, match=words):
            ConformityMinimax(Means(members), members).estimate([0.5, 0.5, 0.5])
