"""The minimax estimate over a region of priors, with both certified bounds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import attrs
import numpy as np

from leastfav import Array
from leastfav_conformity.solver.active_set import Backend, Program, maximize
from leastfav_conformity.solver.column_generation import Solution
from leastfav_conformity.solver.conformance import EPS
from leastfav_conformity.solver.cuts import Indices, Prior
from leastfav_conformity.solver.exact import UnsolvedError
from leastfav_conformity.solver.region import Region


@attrs.frozen(eq=False)
class Losses:
    """At node j, an estimate η loses ‖weights (mean_j − η)‖² + variance_j."""

    mean: Array
    variance: Array
    weights: Array

    def __getitem__(self, places: Indices | Sequence[int]) -> "Losses":
        return Losses(self.mean[places], self.variance[places], self.weights)

    def of(self, estimate: Array) -> Array:
        """The loss at each node, rounded up."""
        errors = self.mean - estimate
        errors *= self.weights
        loss = np.einsum("ij,ij->i", errors, errors) + self.variance
        return np.asarray(loss * (1 + EPS * (len(estimate) + 8)))


class Worst(NamedTuple):
    bound: float
    """Certified."""
    atoms: Indices
    price: float
    """λ such that loss_j − λ (L / L_j − 1) ≤ bound at every node, if the level L alone binds."""


class Saddle(NamedTuple):
    value: Array
    worst: Worst
    lower: float
    resolution: float
    """The gap that rounding alone can leave, given the problem's scale and offset."""
    prior: Prior
    posterior: Array
    """Of each of the prior's atoms."""


def find_saddle(region: Region, losses: Losses, tol: float, backend: Backend) -> Saddle:
    """``losses`` has one row for each of the region's columns."""
    scaling = region.scaling
    # Any conforming posterior mean is within sqrt(risk) of the answer, so little cancels.
    origin = losses.mean[int((scaling.to_posterior * region.center).argmax())]
    origin = origin + _posterior_mean(region, region.center, losses, origin)
    points = losses.mean - origin
    points *= losses.weights
    constants = np.einsum("ij,ij->i", points, points) + losses.variance
    scale = float(constants.max()) or 1.0
    points /= np.sqrt(scale)
    search = region.search(constants / scale, points, tol, backend)
    value = origin + _posterior_mean(region, search.x, losses, origin)
    worst = _worst(region, search, losses.of(value) / scale, scale)

    def best_of(priors: list[Prior]) -> tuple[float, Array, Prior]:
        risks = ((*_bayes_risk(region, prior, losses, value), prior) for prior in priors)
        return max(risks, key=lambda candidate: candidate[0])

    lower, posterior, prior = best_of(region.priors(search) or region.helpers[:1])
    # Rows can be equalities on just the unlikely nodes, as where a cdf rounds to 0 or 1. Any room
    # for rounding would then come from likelier nodes, which would take over the posterior.
    found = scaling.prior(search.x)
    if lower < (1 - tol) * worst.bound and region.conformance.holds_to_rounding(found):
        lower, posterior, prior = best_of([prior, found])
    rounding = 2 * EPS * float(np.linalg.norm(value * losses.weights))
    resolution = 1e-13 * scale + rounding * (2 * np.sqrt(scale) + rounding)
    saddle = Saddle(value, worst, lower, resolution, prior, posterior)
    if worst.bound - lower > tol * worst.bound + resolution and backend is maximize:
        with suppress(UnsolvedError):
            return _exact_saddle(region, losses, tol, saddle)
    return saddle


def _exact_saddle(region: Region, losses: Losses, tol: float, saddle: Saddle) -> Saddle:
    """Mix the worst priors of ever better estimates. Each acts as one node with a variance."""
    value, priors, means, variances = saddle.value, [], [], []
    for _ in range(region.max_steps):
        worst, prior = _exact_worst(region, losses.of(value), tol)
        variance, posterior = _bayes_risk(region, prior, losses, value)
        places = np.searchsorted(region.scaling.columns, prior.atoms[posterior > 0])
        means.append(posterior[posterior > 0] @ (losses.mean[places] - saddle.value))
        variances.append(variance)
        priors.append(prior)
        points = np.array(means) * losses.weights / np.sqrt(saddle.worst.bound)
        constants = np.square(points).sum(axis=1) + np.array(variances) / saddle.worst.bound
        count = len(priors)
        program = Program(constants, np.ones(count), np.empty((0, count)), np.empty(0), points)
        shares = maximize(program, np.eye(count)[0], region.max_steps).x
        prior = _with_posterior_shares(priors, shares, region.conformance.log_likelihood)
        lower, posterior = _bayes_risk(region, prior, losses, value)
        if worst.bound - lower <= tol * worst.bound + saddle.resolution:
            if not region.conformance.holds_to_rounding(prior):
                break
            return Saddle(value, worst, lower, saddle.resolution, prior, posterior)
        value = saddle.value + shares @ means
    raise UnsolvedError


def _exact_worst(region: Region, loss: Array, tol: float) -> tuple[Worst, Prior]:
    if region.exact is None:
        raise UnsolvedError
    program = region.exact()
    # A node that the scaling leaves out has no likelihood, so any loss will do for it.
    places = np.searchsorted(region.scaling.columns, program.columns).clip(max=len(loss) - 1)
    bound, prior = program.worst_case(loss[places], tol)
    return Worst(bound, prior.atoms, 0.0), prior


def _with_posterior_shares(priors: list[Prior], shares: Array, log_likelihood: Array) -> Prior:
    """The mixture of ``priors`` whose posterior mixes theirs in the given ``shares``."""
    parts = []
    for (atoms, logs), share in zip(priors, shares, strict=True):
        if share > 0:
            evidence = np.logaddexp.reduce(logs + log_likelihood[atoms])
            parts.append(Prior(atoms, logs + np.log(share) - evidence))
    return Prior.sum_of(parts)


def worst_case(region: Region, loss: Array, tol: float) -> Worst:
    """The largest Σ p_j loss_j over the region's posteriors."""
    scale = float(loss.max()) or 1.0
    scaled = loss / scale
    search = region.search(scaled, None, tol)
    worst = _worst(region, search, scaled, scale)
    x = search.x if search.inner is None else search.inner
    is_loose = worst.bound > (1 + 1e-3) * (x * region.scaling.to_posterior @ loss) + 1e-12 * scale
    rules = region.conformance
    if is_loose or (rules.cuts and not rules.holds_to_rounding(region.scaling.prior(x))):
        with suppress(UnsolvedError):
            return _exact_worst(region, loss, tol)[0]
    return worst


def _worst(region: Region, search: Solution, loss: Array, scale: float) -> Worst:
    scaling, price = region.scaling, 0.0
    if len(scaling.evidence_row):
        price = scale * search.multipliers[0] / -np.expm1(-scaling.heights.max())
    bound = scale * region.upper_bound(search, loss) * (1 + 8 * EPS)
    return Worst(float(bound), scaling.columns[search.x > 0], price)


def _posterior_mean(region: Region, x: Array, losses: Losses, origin: Array) -> Array:
    atoms = x.nonzero()[0]
    posterior = region.scaling.to_posterior[atoms] * x[atoms]
    return np.asarray(posterior @ (losses.mean[atoms] - origin) / posterior.sum())


def _bayes_risk(region: Region, prior: Prior, losses: Losses, near: Array) -> tuple[float, Array]:
    """What even the best estimate loses under ``prior``, rounded down, and the posterior."""
    log_likelihood = region.conformance.log_likelihood[prior.atoms]
    possible = log_likelihood > -np.inf
    posterior = np.zeros(len(possible))
    if not possible.any():
        return 0.0, posterior
    heights, log_weights = (
        (log_likelihood - log_likelihood.max())[possible],
        prior.log_weights[possible],
    )
    posterior[possible] = p = Prior.of(prior.atoms[possible], log_weights + heights).weights
    atoms = losses[np.searchsorted(region.scaling.columns, prior.atoms[possible])]
    errors = (atoms.mean - near) * atoms.weights
    risk = p @ (np.square(errors - p @ errors).sum(axis=1) + atoms.variance)
    exponents = (np.abs(heights) + np.abs(log_weights))[p > 0].max()
    return float(risk * (1 - EPS * (len(p) + len(near) + 16 + 4 * exponents))), posterior
