"""Laws that hold on rotated, ill-conditioned, singular and rectangular problems alike."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import leastfav as lf
from leastfav.testing import strategies
from tests.leastfav_wasserstein import oracles
from tests.leastfav_wasserstein.problems import Case, scalar


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@st.composite
def problems(draw, shape=None):
    """H has small whole entries, real or complex, so that it often lacks rank."""
    m, n = shape or (draw(st.integers(1, 5)), draw(st.integers(1, 5)))
    entries = st.integers(-3, 3)
    matrix = draw(arrays(float, (m, n), elements=entries))
    if draw(st.booleans()):
        matrix = matrix + 1j * draw(arrays(float, (m, n), elements=entries))
    covs = [draw(strategies.covariances(dim, max_condition=1e6)) for dim in (n, m)]
    radii = ((np.trace(cov) ** 0.5 or 1) * draw(decades(-4, 1)) for cov in covs)
    return Case(matrix, *covs, *radii)


cases = problems()


def error_under(case, solution, signal, noise):
    return oracles.mean_square_error(case.matrix, solution.gain, solution.offset, signal, noise)


def rounding(case, solution):
    """What the oracle loses by working with covariances and not with their factors."""
    size = np.trace(case.signal_cov) + np.sum(abs(solution.gain) ** 2) * np.trace(case.noise_cov)
    return 1e-14 * size + 1e-12 * solution.risk


@given(cases)
def test_the_worst_case_lies_in_the_balls_and_attains_the_risk(case):
    estimator = case.estimator()
    solution = estimator.solve()
    worst = solution.least_favorable
    for member, ball in ((worst.signal, estimator.signal), (worst.noise, estimator.noise)):
        assert member in ball
        distance = oracles.gelbrich(member.mean, member.cov, ball.mean, ball.cov)
        assert distance**2 <= ball.radius**2 * (1 + 1e-6) + 1e-7 * np.trace(ball.cov).real
    attained, slack = (
        error_under(case, solution, worst.signal, worst.noise),
        rounding(case, solution),
    )
    assert solution.risk_lower - slack <= attained <= solution.risk + slack
    assert attained == pytest.approx(worst.risk, abs=slack)


@given(cases, strategies.seeds())
def test_no_member_exceeds_the_risk(case, seed):
    estimator, rng = case.estimator(), np.random.default_rng(seed)
    solution = estimator.solve()
    pairs = [*zip(estimator.signal.sample(10, rng), estimator.noise.sample(10, rng), strict=True)]
    # Random members are mild; those that are worst for a slightly different gain are not.
    rival = estimator.worst_case(solution.gain * rng.normal(1, 1e-3, solution.gain.shape))
    pairs.append((rival.least_favorable.signal, rival.least_favorable.noise))
    largest = max(error_under(case, solution, *pair) for pair in pairs)
    assert largest <= solution.risk + rounding(case, solution)
    assert rival.risk >= solution.risk_lower


@given(cases, decades(0, 1), decades(0, 1))
def test_the_risk_grows_with_the_radii(case, signal_growth, noise_growth):
    wider = case._replace(
        signal_radius=case.signal_radius * signal_growth,
        noise_radius=case.noise_radius * noise_growth,
    )
    assert case.estimator().solve().risk_lower <= wider.estimator().solve().risk


@settings(max_examples=20)
@given(st.lists(problems((3, 2)), min_size=1, max_size=4))
def test_a_stack_has_the_brackets_of_its_problems(parts):
    def solve(case):
        try:
            return case.estimator().solve()
        except lf.ConvergenceError as error:  # a risk 1e-12 of the signal's is lost in rounding
            return error.result

    stack = solve(Case(*map(np.array, list(zip(*parts, strict=True))[:5])))
    for case, together in zip(parts, stack, strict=True):
        alone = solve(case)
        assert max(alone.risk_lower, together.risk_lower) <= min(alone.risk, together.risk)
        for found in alone, together:
            gap = found.risk - found.risk_lower
            assert gap <= 2e-6 * found.risk + 1e-12 * (np.trace(case.signal_cov) + 1)


@given(cases)
def test_the_verdict_fits_the_two_values(case):
    estimator = case.estimator()
    solution = estimator.solve()
    assert solution.maximin_risk <= solution.risk
    if solution.maximin_risk < solution.risk * (1 - 1e-5):
        assert solution.saddle_point is False
    if estimator.sufficient_condition:
        assert solution.saddle_point is True


@given(*[decades(-1, 1)] * 5, st.sampled_from([-1, 1]))
def test_scalars_have_a_saddle_point_exactly_when_the_radii_are_small(
    signal_radius, noise_radius, size, signal_var, noise_var, sign
):
    excess = signal_radius * noise_radius / (signal_var * noise_var) ** 0.5
    assume(abs(excess - 1) > 0.01)
    estimator = scalar(signal_radius, noise_radius, sign * size, signal_var, noise_var).estimator()
    verdict = estimator.solve().verdict
    assert verdict.exists is estimator.sufficient_condition is (excess < 1) is (verdict.margin > 0)
