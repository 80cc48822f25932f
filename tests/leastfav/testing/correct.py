"""Correct components, chosen to tempt the laws into a false alarm."""

from functools import partial

import attrs
import numpy as np
import scipy.special as special

import leastfav as lf
from leastfav import toolkit
from leastfav.testing import (
    EstimatorExam,
    IndexExam,
    ModelExam,
    Normal,
    SetExam,
    gaussian_scenarios,
)

BOX = lf.Box(mu=(-3, 3), sigma=(0.5, 2))
MU = lf.Box(mu=(-3, 3))
GRID = lf.Box(mu=(-1, 1), sigma=(0.5, 2)).grid(5)
SPHERE = gaussian_scenarios(lf.Ball(2), np.eye(5))


class Laplace(lf.ParametricModel):
    parameters = ("mu",)

    def log_likelihood(self, y, nodes):
        return -np.abs(y - nodes).sum(axis=1)

    def simulate(self, node, rng):
        return rng.laplace(node[0], 1, 20)


class Poisson(lf.ParametricModel):
    """Discrete, and without the factorials, which are free of parameters."""

    parameters = ("rate",)

    def log_likelihood(self, y, nodes):
        return (special.xlogy(y, nodes) - nodes).sum(axis=1)

    def enclose(self, y, node):
        return special.xlogy(y, node[0]) - node[0]

    def simulate(self, node, rng):
        return rng.poisson(node[0], 8)

    def cdf(self, x, nodes):
        return np.where(x < 0, 0, special.pdtr(np.floor(np.maximum(x, 0)), nodes))

    def mean_and_std(self, nodes):
        return nodes[:, 0], np.sqrt(nodes[:, 0])


class Uniform(lf.ParametricModel):
    """Its support moves with the parameter."""

    parameters = ("top",)

    def log_likelihood(self, y, nodes):
        return np.where((y >= 0) & (y <= nodes), -np.log(nodes), -np.inf).sum(axis=1)

    def simulate(self, node, rng):
        return rng.uniform(0, node[0], 10)

    def cdf(self, x, nodes):
        return np.clip(x / nodes, 0, 1)


class HeavyTailed(lf.ParametricModel):
    """Student noise whose variance is barely finite."""

    parameters = ("mu", "sigma")

    def log_likelihood(self, y, nodes):
        z = (y - nodes[:, :1]) / nodes[:, 1:]
        return (-1.75 * np.log1p(z**2 / 2.5) - np.log(nodes[:, 1:])).sum(axis=1)

    def simulate(self, node, rng):
        return node[0] + node[1] * rng.standard_t(2.5, 10)

    def mean_and_std(self, nodes):
        return nodes[:, 0], nodes[:, 1] * 5**0.5


class Autoregression(lf.ParametricModel):
    parameters = ("a",)

    def log_likelihood(self, y, nodes):
        return -(self.standard_residuals(y, nodes) ** 2).sum(axis=1) / 2

    def standard_residuals(self, y, nodes):
        return y - nodes * np.append(0, y[:-1])

    def uniform_residuals(self, y, nodes):
        return special.ndtr(self.standard_residuals(y, nodes))

    def simulate(self, node, rng):
        return np.convolve(rng.standard_normal(12), node[0] ** np.arange(12))[:12]


class Unsimulated(lf.ParametricModel):
    parameters = ("mu", "sigma")
    log_likelihood = Normal.log_likelihood
    standard_residuals = Normal.standard_residuals


class Able(Normal):
    """Every further ability. Its hidden state is the noise."""

    def simulate_like(self, y, node, rng):
        return np.where(np.isnan(y), np.nan, rng.normal(*node, y.shape))

    def state_moments(self, y, nodes, times=None):
        noise = self.standard_residuals(y if times is None else y[times], nodes)[..., None]
        return lf.Moments(noise, np.zeros_like(noise))


class KnownScale(lf.ParametricModel):
    parameters = ("mu",)

    def log_likelihood(self, y, nodes):
        return -((y - nodes) ** 2).sum(axis=1) / 2

    def simulate(self, node, rng):
        return rng.normal(node[0], 1, 4)

    def likelihood_ratio_cutoff(self, y, confidence):
        return lf.Cutoff(toolkit.normal_interval(confidence)[1] ** 2 / 2, exact=True)


@attrs.frozen
class Median(lf.ConformityIndex):
    def constraint(self, model, y, nodes):
        return lf.Rows(model.cdf(np.median(y), nodes), at_least=0.3, at_most=0.7)

    def value(self, model, y, nodes, prior):
        return abs(model.cdf(np.median(y), nodes) @ prior - 0.5)


@attrs.frozen
class Squared(lf.ConformityIndex):
    def constraint(self, model, y, nodes):
        return lf.Convex(partial(self.function, nodes[:, 0] - y.mean()), at_most=0.04)

    def function(self, gaps, prior):
        return (gaps @ prior) ** 2, 2 * (gaps @ prior) * gaps


@attrs.frozen
class Capped(lf.ConformityIndex):
    """No node has more than half of the prior, so the best prior takes the best two."""

    def constraint(self, model, y, nodes):
        def largest(prior):
            return prior.max(), np.eye(len(prior))[prior.argmax()]

        return lf.Convex(largest, at_most=0.5, maximizer=self.maximizer)

    def maximizer(self, gain, at_most):
        prior = np.isin(range(len(gain)), gain.argsort()[-2:]) / 2
        return (prior, gain @ prior) if len(gain) > 1 else None


@attrs.frozen
class ZTest(lf.ConformityIndex):
    claimed: float = 0.9

    def constraint(self, model, y, nodes):
        z = (y.mean() - nodes[:, 0]) / nodes[:, 1] * len(y) ** 0.5
        return lf.Support(toolkit.normal_interval(0.9)[1] - np.abs(z), confidence=self.claimed)


def estimate(value, kind, bound, **more):
    return lf.Estimate(
        value=value, guarantee=lf.Guarantee(kind=kind, bound=bound, scope="", **more)
    )


@attrs.frozen
class Mean(lf.Estimator):
    """Its bound, with ``share`` 1, is attained at the largest sigma."""

    share: float = 1.0

    model, uncertainty, target = Normal(size=4), BOX, "mu"

    def estimate(self, y):
        return estimate(y.mean(keepdims=True), "mean_square_error", self.share * 2**2 / 4)


@attrs.frozen
class Midrange(lf.Estimator):
    """The middle of the values of mu that pass a test, and the square of half their range."""

    share: float = 1.0
    claimed: float = 0.9

    model, target, conformity = Normal(size=4), "mu", (ZTest(),)
    uncertainty = lf.Box(mu=(-5, 5), sigma=(1, 1)).grid(201)

    def estimate(self, y):
        nodes = self.uncertainty.nodes
        kept = nodes[ZTest().constraint(self.model, y, nodes).mask, 0]
        if not len(kept):
            raise lf.ContradictionError("No node passes.")
        bound = self.share * (np.ptp(kept) / 2) ** 2
        middle = np.array([kept.min() + kept.max()]) / 2
        return estimate(middle, "conditional_error", bound, confidence=self.claimed)


@attrs.frozen
class Stein(lf.Estimator):
    """By Stein's lemma its risk falls by 9 E[1 / ‖y‖²], which is 1.5422 where ‖θ‖ = 2."""

    fall: float = 1.54

    def estimate(self, y):
        return estimate((1 - 3 / (y @ y)) * y, "fall_in_risk", self.fall)


@attrs.frozen
class Follower(lf.Estimator):
    bound: float = 4.0

    def estimate(self, y):
        return estimate(y[:, None].copy(), "error_per_step", self.bound)


@attrs.frozen(eq=False, kw_only=True)
class AbsoluteError(lf.Guarantee):
    """A kind of which the kernel knows nothing."""

    stored_as = "tests.AbsoluteError"

    kind: str = "absolute_error"

    def claim(self):
        return "The mean absolute error is at most"

    def score(self, trial):
        return toolkit.Score(np.abs(trial.result.value - trial.truth), at_most=self.bound)


class MeanInAbsoluteError(Mean):
    def estimate(self, y):
        guarantee = AbsoluteError(bound=self.share * (2 / np.pi) ** 0.5, scope="in the box")
        return lf.Estimate(value=y.mean(keepdims=True), guarantee=guarantee)


@attrs.frozen(eq=False, kw_only=True)
class Interval(lf.Estimate):
    stored_as = "tests.Interval"

    lower: lf.Array
    upper: lf.Array


@attrs.frozen
class ZInterval(lf.Estimator):
    """At the largest sigma it covers 90%, if ``z`` is left alone."""

    z: float = 1.645
    basis: str = "certified"

    model, uncertainty, target = Normal(size=4), BOX, "mu"

    def estimate(self, y):
        guarantee = lf.Guarantee(kind="coverage", bound=0.9, scope="", basis=self.basis)
        mean = y.mean(keepdims=True)
        return Interval(value=mean, lower=mean - self.z, upper=mean + self.z, guarantee=guarantee)

    band = estimate


class Forecaster(Autoregression):
    def predict(self, y, nodes, at, *, noisy):
        return lf.Moments(nodes * y[-1], np.ones_like(nodes), toolkit.normal_interval)


class Disc(lf.UncertaintySet):
    """A stranger's set, around mu = 0 and sigma = 2."""

    parameters = ("sigma", "mu")

    def contains(self, member):
        return np.linalg.norm(np.subtract(member, [2, 0]), axis=-1) <= 1

    def sample(self, size, rng=None):
        return lf.Ball(1, center=[2, 0]).sample(size, rng)

    def bounding_box(self):
        return lf.Box(sigma=(1, 3), mu=(-1, 1))


class OnlyInTheDisc(Normal):
    def log_likelihood(self, y, nodes):
        assert Disc().contains(nodes[:, ::-1]).all()
        return super().log_likelihood(y, nodes)


def walk(rng):
    """A random walk, whose noise is larger at step 7 alone."""
    states = rng.standard_normal(10).cumsum()
    return states[:, None], states + rng.standard_normal(10) * np.where(np.arange(10) == 7, 2, 1)


MODELS = [
    ModelExam(Laplace(), MU),
    ModelExam(Normal(), lf.Box(mu=(1e8, 1e8 + 5), sigma=(1e-3, 1e3, "log"))),
    ModelExam(Able(size=5), BOX),
    ModelExam(KnownScale(), MU),
    ModelExam(Poisson(), lf.Box(rate=(0, 30))),
    ModelExam(Uniform(), lf.FiniteSet(top=[1, 1, 1.1, 2, 1e6])),
    ModelExam(HeavyTailed(), BOX),
    ModelExam(OnlyInTheDisc(), Disc()),
    ModelExam(Forecaster(), lf.Box(a=(-1.2, 1.2))),
    ModelExam(Unsimulated(), BOX),
]
OTHERS = [
    SetExam(lf.Ball(2, center=[1, 0]), outside=[[3.1, 0]]),
    IndexExam(Median(), threshold=0.2),
    IndexExam(Squared()),
    IndexExam(ZTest()),
    IndexExam(Capped()),
    SetExam(Disc()),
    EstimatorExam(Mean()),
    EstimatorExam(MeanInAbsoluteError()),
    EstimatorExam(ZInterval()),
    EstimatorExam(ZInterval(1.4, "asymptotic")),
    EstimatorExam(Midrange()),
    EstimatorExam(Stein(), scenarios=SPHERE),
    EstimatorExam(Follower(), scenarios=walk),
]
