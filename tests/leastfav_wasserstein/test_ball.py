"""Distances, membership and sampling."""

import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav_wasserstein import Gaussian, WassersteinBall
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import awkward, paper, rotation


@pytest.mark.parametrize("seed", range(20))
def test_members_lie_at_their_gelbrich_distance(seed):
    ball = awkward(seed, radii=(-1, 1)).estimator().signal
    members = ball.sample(5, rng=seed)
    assert ball.contains(members).tolist() == [True] * 5
    for member in members:
        expected = oracles.gelbrich(member.mean, member.cov, ball.mean, ball.cov)
        assert ball.distance(member) == pytest.approx(expected, rel=1e-4)
    assert ball.sample(5, rng=seed) == members


@pytest.mark.parametrize("seed", range(20))
def test_the_centre_is_at_distance_zero(seed):
    case = awkward(seed)
    ball = WassersteinBall(case.signal_cov, 0, case.signal_mean)
    assert ball.distance((case.signal_mean, case.signal_cov)) <= 1e-10 * ball.cov.trace() ** 0.5
    assert ball.contains([ball.center, *ball.sample(2)]).all()


def test_the_sphere_belongs_and_no_more():
    ball = WassersteinBall(np.diag([1.0, 0.0]), 5)
    assert ([3, 0], np.diag([1, 16])) in ball
    assert ([3.0001, 0], np.diag([1, 16])) not in ball


def test_rounding_errors_in_a_covariance_are_forgiven():
    axes = rotation(np.random.default_rng(0), 3)
    for cov in (axes * [2, 1, -1e-16] @ axes.T, np.float32(axes * [2, 1, 0] @ axes.T)):
        factor = Gaussian(0, cov).factor
        np.testing.assert_allclose(factor @ factor.T, cov, atol=1e-6)


@pytest.mark.parametrize("smallest", [1e-20, 0])
def test_channels_may_have_very_different_units(smallest):
    cov = np.diag([1e20, 1, smallest])
    factor = Gaussian(0, cov).factor
    np.testing.assert_allclose(factor @ factor.T, cov, rtol=1e-12)


def test_inputs_are_copied_and_frozen():
    cov, mean = paper(3).signal_cov, np.zeros(3)
    ball = WassersteinBall(cov, 1, mean)
    cov[0, 0] = mean[0] = 99
    assert ball.cov[0, 0] < 99 > ball.mean[0]
    assert not ball.cov.flags.writeable
    assert not ball.mean.flags.writeable


def test_a_labelled_mean_follows_the_covariance():
    cov = pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"])
    ball = WassersteinBall(cov, 1, pd.Series({"b": 2, "a": 1}))
    assert (ball.names, ball.mean.tolist()) == (("a", "b"), [1, 2])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"radius": -1}, "radius must be"),
        ({"radius": np.nan}, "radius must be"),
        ({"radius": np.inf}, "radius must be"),
        ({"cov": [[1, 2], [2, 1]]}, "smallest eigenvalue is -1"),
        ({"cov": [1, 2]}, "numpy.diag"),
        ({"cov": np.ones((2, 2, 2, 2))}, "cov must be a matrix or a stack"),
        ({"mean": [1, 2, 3]}, "mean must have 2 values"),
        ({"names": ["a"]}, "names must list 2 labels"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    with pytest.raises(lf.InputError, match=message):
        WassersteinBall(**{"cov": np.eye(2), "radius": 1} | changed)


@pytest.mark.parametrize("member", [np.eye(2), (0, np.eye(3)), None])
def test_what_is_no_member_is_refused(member):
    with pytest.raises(lf.InputError, match="cov"):
        WassersteinBall(np.eye(2), 1).contains(member)
