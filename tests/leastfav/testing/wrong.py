"""Components with one deliberate fault each, and the law that must catch it."""

import threading
from functools import partial

import attrs
import numpy as np
import scipy.special as special

import leastfav as lf
from leastfav import toolkit
from leastfav.testing import EstimatorExam, IndexExam, ModelExam, Normal, SetExam
from tests.leastfav.testing import correct
from tests.leastfav.testing.correct import BOX, GRID, MU, SPHERE

FAULTS = []


def breaks(law, exam, *, built=(), **settings):
    def register(cls):
        FAULTS.append((law, exam(cls(*built), **settings)))
        return cls

    return register


model = partial(ModelExam, uncertainty=BOX)
location = partial(ModelExam, uncertainty=MU)


@breaks("answers_are_well_formed", location)
class SumsOverNodes(correct.Laplace):
    def log_likelihood(self, y, nodes):
        return -np.abs(y - nodes).sum()


@breaks("answers_are_well_formed", ModelExam, uncertainty=lf.Box(rate=(0, 3)))
class NanAtAFace(correct.Poisson):
    def log_likelihood(self, y, nodes):
        return (y * np.log(nodes) - nodes).sum(axis=1)


@breaks("batch_matches_single", location)
class RelativeToTheBest(correct.Laplace):
    def log_likelihood(self, y, nodes):
        logs = super().log_likelihood(y, nodes)
        return logs - logs.max()


@breaks("batch_matches_single", model)
class CdfOfTheFirstScale(Normal):
    def cdf(self, x, nodes):
        return special.ndtr((x - nodes[:, :1]) / nodes[0, 1])


@breaks("enclosure_is_the_likelihood", location)
class EnclosesAnotherLoss(correct.Laplace):
    def enclose(self, y, node):
        return -np.minimum(np.abs(y - node[0]), 3)


@breaks("enclosure_is_the_likelihood", location)
class SwapsItsTwoParts(correct.Laplace):
    def enclose(self, y, node):
        def parts(points):
            return np.column_stack([-self.log_likelihood(y, points), 0 * points])

        return toolkit.ConcavePlusConvex(node, parts, cost=100)


@breaks("leaves_inputs_unchanged", location)
class SortsInPlace(correct.Laplace):
    def log_likelihood(self, y, nodes):
        y.sort()
        return super().log_likelihood(y, nodes)


@breaks("is_repeatable", location)
class IgnoresTheRng(correct.Laplace):
    def simulate(self, node, rng):
        return super().simulate(node, np.random.default_rng())


@breaks("survives_pickling", location)
class HoldsALock(correct.Laplace):
    def __init__(self):
        self.lock = threading.Lock()


@breaks("likelihood_does_not_underflow", location)
class MultipliesDensities(correct.Laplace):
    def log_likelihood(self, y, nodes):
        return np.log(np.prod(np.exp(-np.abs(y - nodes)) / 2, axis=1))


@breaks("likelihood_is_normalised", model)
@breaks("likelihood_matches_simulator", model)
class NoNormaliser(Normal):
    def log_likelihood(self, y, nodes):
        return -(self.standard_residuals(y, nodes) ** 2).sum(axis=1) / 2


@breaks("likelihood_is_normalised", model)
class NoNormaliserOrSimulator(correct.Unsimulated):
    log_likelihood = NoNormaliser.log_likelihood


@breaks("likelihood_matches_simulator", location)
class ScaleOffByATenth(correct.Laplace):
    def simulate(self, node, rng):
        return rng.laplace(node[0], 1.1, 20)


@breaks("likelihood_matches_simulator", location)
class RightMomentsWrongShape(correct.KnownScale):
    def simulate(self, node, rng):
        return rng.laplace(node[0], 0.5**0.5, 10)


@breaks("likelihood_matches_simulator", ModelExam, uncertainty=lf.Box(top=(1, 2)))
class SimulatesTheImpossible(correct.Uniform):
    def simulate(self, node, rng):
        return rng.uniform(0, 1.01 * node[0], 10)


@breaks("cdf_is_a_distribution", model)
class SurvivalFunction(Normal):
    def cdf(self, x, nodes):
        return 1 - super().cdf(x, nodes)


@breaks("cdf_matches_density", model)
class LogisticCdf(correct.Unsimulated):
    """This cdf is never 0.01 away from the right one."""

    def cdf(self, x, nodes):
        return special.expit(1.702 * (x - nodes[:, :1]) / nodes[:, 1:])


@breaks("cdf_matches_simulator", ModelExam, uncertainty=lf.Box(rate=(1, 5)))
class StrictCdf(correct.Poisson):
    def cdf(self, x, nodes):
        return super().cdf(np.ceil(x) - 1, nodes)


@breaks("moments_match_simulator", model)
class VarianceForDeviation(Normal):
    def mean_and_std(self, nodes):
        return nodes[:, 0], nodes[:, 1] ** 2


@breaks("residuals_are_standard", ModelExam, uncertainty=lf.Box(a=(0.4, 0.5)))
@breaks("residuals_are_uniform", ModelExam, uncertainty=lf.Box(a=(0.4, 0.5)))
class MarginalResiduals(correct.Autoregression):
    def standard_residuals(self, y, nodes):
        return y / np.sqrt((nodes ** (2 * np.arange(len(y)))).cumsum(axis=1))


@breaks("set_probability_matches_simulator", model)
class OneSided(correct.Able):
    def log_probability(self, lower, upper, nodes):
        return super().log_probability(np.full_like(lower, -np.inf), upper, nodes)


@breaks("exact_cutoff_holds", location)
class OneTailedCutoff(correct.KnownScale):
    def likelihood_ratio_cutoff(self, y, confidence):
        return lf.Cutoff(special.ndtri(confidence) ** 2 / 2, exact=True)


@breaks("replicas_keep_the_pattern", model)
class FillsGaps(correct.Able):
    def simulate_like(self, y, node, rng):
        return rng.normal(*node, y.shape)


@breaks("state_times_select", model)
class SortsTimes(correct.Able):
    def state_moments(self, y, nodes, times=None):
        return super().state_moments(y, nodes, None if times is None else np.sort(times))


class Square(lf.UncertaintySet):
    def contains(self, member):
        return np.abs(member).max(axis=-1) <= 1

    def sample(self, size, rng=None):
        return np.random.default_rng(rng).uniform(-1, 1, (size, 2))


@breaks("sample_has_the_size", SetExam)
class Transposed(Square):
    def sample(self, size, rng=None):
        return super().sample(size, rng).T


@breaks("samples_are_members", SetExam)
class DiscFromItsSquare(Square):
    def contains(self, member):
        return np.linalg.norm(member, axis=-1) <= 1


@breaks("outsiders_are_rejected", SetExam, outside=[[-2, 0]])
class NoLowerEnd(Square):
    def contains(self, member):
        return np.max(member, axis=-1) <= 1


@breaks("batch_matches_single", SetExam)
class OneAnswerForAll(Square):
    def contains(self, member):
        return np.abs(member).max() <= 1


@breaks("is_repeatable", SetExam)
class Unseeded(Square):
    def sample(self, size, rng=None):
        return super().sample(size)


@breaks("survives_pickling", SetExam)
class LockedSquare(Square):
    __init__ = HoldsALock.__init__


@breaks("constraint_is_well_formed", IndexExam)
class RowForEachNode(correct.Median):
    def constraint(self, model, y, nodes):
        return lf.Rows(model.cdf(y[:2], nodes), at_most=0.5)


@breaks("value_matches_constraint", IndexExam)
class ForgetsASide(correct.Median):
    def constraint(self, model, y, nodes):
        return lf.Rows(model.cdf(np.median(y), nodes), at_most=0.7)


@breaks("value_matches_constraint", IndexExam)
class Lopsided(correct.Median):
    def constraint(self, model, y, nodes):
        return lf.Rows(model.cdf(np.median(y), nodes), at_least=0.3, at_most=0.71)


FAULTS.append(("value_matches_constraint", IndexExam(correct.Median(), threshold=0.21)))


@breaks("value_is_convex", IndexExam)
class Concave(correct.Squared):
    def function(self, gaps, prior):
        value, slope = super().function(gaps, prior)
        return -value, -slope


@breaks("subgradient_is_valid", IndexExam)
class ForgetsTheTwo(correct.Squared):
    def function(self, gaps, prior):
        value, slope = super().function(gaps, prior)
        return value, slope / 2


@breaks("maximizer_is_valid", IndexExam)
class Minimizes(correct.Capped):
    def maximizer(self, gain, at_most):
        found = super().maximizer(-gain, at_most)
        return found and (found[0], -found[1])


@breaks("order_of_nodes_is_irrelevant", IndexExam)
class SortsTheWrongAxis(correct.Median):
    def constraint(self, model, y, nodes):
        return lf.Rows(np.sort(model.cdf(y, nodes).T), at_most=0.9)


@breaks("constraint_on_matches_constraint", IndexExam)
class StaleShortcut(correct.Median):
    def constraint_on(self, evaluation):
        return super().constraint_on(evaluation).loosened(0.1)


FAULTS.append(("confidence_holds", IndexExam(correct.ZTest(claimed=0.99))))


@breaks("leaves_inputs_unchanged", IndexExam)
class SortsTheSample(correct.Median):
    def constraint(self, model, y, nodes):
        y.sort()
        return super().constraint(model, y, nodes)


@breaks("is_repeatable", IndexExam)
class Bootstraps(correct.Median):
    def constraint(self, model, y, nodes):
        return super().constraint(model, np.random.default_rng().choice(y, len(y)), nodes)


@breaks("survives_pickling", IndexExam)
class LockedIndex(lf.ConformityIndex):
    __init__ = HoldsALock.__init__
    constraint = correct.Median.constraint


@breaks("estimate_is_well_formed", EstimatorExam)
class NoBound(correct.Mean):
    def estimate(self, y):
        return correct.estimate(y.mean(keepdims=True), "mean_square_error", None)


FAULTS += [
    ("conditional_error_holds", EstimatorExam(correct.Midrange(share=0.9999))),
    ("confidence_holds", EstimatorExam(correct.Midrange(claimed=0.999))),
    ("mean_square_error_holds", EstimatorExam(correct.Mean(share=0.9))),
    ("own_guarantee_holds", EstimatorExam(correct.MeanInAbsoluteError(share=0.9))),
    ("coverage_holds", EstimatorExam(correct.ZInterval(1.2))),
    ("bands_hold", EstimatorExam(correct.ZInterval(0.9, "asymptotic"))),
    ("error_per_step_holds", EstimatorExam(correct.Follower(3.6), scenarios=correct.walk)),
    ("fall_in_risk_holds", EstimatorExam(correct.Stein(fall=2.0), scenarios=SPHERE)),
]


@attrs.frozen
class Understated(lf.Estimator):
    """The minimax estimate, with a bound that only a mixture of nodes can beat."""

    conformity: list
    model, uncertainty = Normal(size=6), GRID

    def estimate(self, y):
        result = lf.create("conformity_minimax", self.model, GRID, self.conformity).estimate(y)
        return correct.estimate(result.value, "conditional_error", 0.98 * result.risk)


FAULTS += [
    ("conditional_error_holds", EstimatorExam(Understated([index]), name=f"Understated {name}"))
    for name, index in {
        "rows": correct.Median(),
        "convex": correct.Squared(),
        "evidence": lf.create("likelihood", ratio=0.5),
    }.items()
]


@breaks("conditional_error_holds", EstimatorExam, uncertainty=lf.Box(mu=(-5, 5), sigma=(1, 1)))
class GridBoundOnABox(correct.Midrange):
    """Its bound holds at its own nodes, but not between them."""


@breaks("leaves_inputs_unchanged", EstimatorExam)
class Centres(correct.Mean):
    def estimate(self, y):
        result = super().estimate(y)
        y -= y.mean()
        return result


@breaks("is_repeatable", EstimatorExam)
class Jitters(correct.Mean):
    def estimate(self, y):
        return super().estimate(y + np.random.default_rng().normal(0, 1e-3))


@breaks("survives_pickling", EstimatorExam, y=[1.0])
class LockedEstimator(lf.Estimator):
    __init__ = HoldsALock.__init__

    def estimate(self, y):
        return correct.estimate(y.copy(), "none", None)


@breaks("result_can_be_stored", EstimatorExam)
class OddLabels(correct.Mean):
    def estimate(self, y):
        return attrs.evolve(super().estimate(y), names=[object()])


@breaks("predictions_match_simulator", ModelExam, uncertainty=lf.Box(a=(0.8, 1)))
class PredictsFromTheWrongStep(correct.Forecaster):
    def predict(self, y, nodes, at, *, noisy):
        return super().predict(y[:-1], nodes, at, noisy=noisy)


@breaks("bounds_hold_the_members", SetExam)
class TightBounds(correct.Disc):
    def bounding_box(self):
        return lf.Box(sigma=(1, 3), mu=(-0.9, 0.9))


@breaks("confidence_holds", IndexExam)
class FarFromApproximate(correct.ZTest):
    def constraint(self, model, y, nodes):
        return attrs.evolve(super().constraint(model, y, nodes), confidence=0.99, exact=False)
