"""The minimax estimate over a region of priors, with both certified bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from leastfav import Array
from leastfav_conformity.solver.active_set import Backend
from leastfav_conformity.solver.conformance import EPS
from leastfav_conformity.solver.cuts import Indices, Prior
from leastfav_conformity.solver.hull import Solution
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
    frame = region.frame
    # Any conforming posterior mean is within sqrt(risk) of the answer, so little cancels.
    origin = losses.mean[int((frame.to_posterior * region.center).argmax())]
    origin = origin + _posterior_mean(region, region.center, losses, origin)
    points = losses.mean - origin
    points *= losses.weights
    constants = np.einsum("ij,ij->i", points, points) + losses.variance
    scale = float(constants.max()) or 1.0
    points /= np.sqrt(scale)
    search = region.search(constants / scale, points, tol, backend)
    value = origin + _posterior_mean(region, search.x, losses, origin)
    worst = _worst(region, search, losses.of(value) / scale, scale)

    candidates = region.priors(search) or region.helpers[:1]
    lower, posterior, prior = max(
        ((*_bayes_risk(region, prior, losses, value), prior) for prior in candidates),
        key=lambda candidate: candidate[0],
    )
    rounding = 2 * EPS * float(np.linalg.norm(value * losses.weights))
    resolution = 1e-13 * scale + rounding * (2 * np.sqrt(scale) + rounding)
    return Saddle(value, worst, lower, resolution, prior, posterior)


def worst_case(region: Region, loss: Array, tol: float) -> Worst:
    """The largest Σ p_j loss_j over the region's posteriors."""
    scale = float(loss.max()) or 1.0
    scaled = loss / scale
    return _worst(region, region.search(scaled, None, tol), scaled, scale)


def _worst(region: Region, search: Solution, loss: Array, scale: float) -> Worst:
    frame, price = region.frame, 0.0
    if len(frame.evidence_row):
        price = scale * search.multipliers[0] / -np.expm1(-frame.heights.max())
    bound = scale * region.upper_bound(search, loss) * (1 + 8 * EPS)
    return Worst(float(bound), frame.columns[search.x > 0], price)


def _posterior_mean(region: Region, x: Array, losses: Losses, origin: Array) -> Array:
    atoms = x.nonzero()[0]
    posterior = region.frame.to_posterior[atoms] * x[atoms]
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
    atoms = losses[np.searchsorted(region.frame.columns, prior.atoms[possible])]
    errors = (atoms.mean - near) * atoms.weights
    risk = p @ (np.square(errors - p @ errors).sum(axis=1) + atoms.variance)
    exponents = (np.abs(heights) + np.abs(log_weights))[p > 0].max()
    return float(risk * (1 - EPS * (len(p) + len(near) + 16 + 4 * exponents))), posterior
