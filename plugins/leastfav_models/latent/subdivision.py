"""Adaptive quadrature over one latent variable, for integrands too sharp for a common rule."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf

REACH = 6.0
"""The quadrature's variable runs to ±6, which leaves out a probability of 1e-275."""
_PANELS, _DEGREE, _SPLIT = 24, 16, 4
_NARROWEST = 1e-13
_STEEP = 3.0
"""A peak is not resolved while the log falls by this much to the next point."""

Integrand = Callable[[Any, lf.Array], tuple[lf.Array, lf.Array]]
"""From the integrals (P,) and points (P, q), the logs of the integrand and of a smooth guide to
its peaks, both (P, q). The integrals come in ascending order."""


class Subdivision(NamedTuple):
    """For each integral: its log, the error of that, and the moments of the latent under it."""

    logs: lf.Array
    errors: lf.Array
    mean: lf.Array
    variance: lf.Array


def tail_of(t: lf.Array) -> tuple[lf.Array, lf.Array]:
    """The latent's smaller tail, which is logistic in π sinh t, and its rate of change."""
    tail = 1 / (1 + np.exp(np.pi * np.sinh(np.abs(t))))
    return tail, np.pi * tail * (1 - tail) * np.cosh(t)


def points_at(latent: Any, t: lf.Array) -> lf.Array:
    points, tail = np.empty(t.shape), tail_of(t)[0]
    points[t <= 0] = latent.quantile(tail[t <= 0])
    points[t > 0] = latent.quantile(tail[t > 0], upper=True)
    return points


def subdivide(
    integrand: Integrand, latent: Any, count: int, tolerance: float, max_points: int
) -> Subdivision:
    """Average ``count`` integrands over ``latent``, each on panels of its own.

    A panel is cut while its two rules disagree by a share of the whole integral, or while it has a
    peak that falls between its points, however low that seems. An integral that runs out of points
    with such a peak has an infinite error.
    """
    offsets, fine, coarse = _rules()
    width = 2 * REACH / _PANELS
    owners, places = np.divmod(np.arange(count * _PANELS), _PANELS)
    total, used = np.full(count, -np.inf), np.zeros(count)
    lost, kept = np.zeros(count, dtype=bool), []
    while len(owners):
        distinct, back = np.unique(places, return_inverse=True)
        t = ((distinct[:, None] + offsets) * width - REACH).clip(-REACH, REACH)
        points, rates = points_at(latent, t), tail_of(t)[1] * width
        # Far quantiles of a heavy tail overflow, and carry no weight.
        usable: Any = np.isfinite(points)
        points = np.where(usable, points, latent.quantile(0.5))[back]
        logs, guide = integrand(owners, points)
        sharp = _has_sharp_peak(guide) & usable.all(axis=1)[back]
        logs = logs + np.log(rates * usable)[back]
        peak = logs[:, 1:-1].max(axis=1)
        terms = np.exp(logs - np.where(np.isfinite(peak), peak, 0)[:, None])[:, 1:-1]
        mass = peak + np.log(terms @ fine)
        error = peak + np.log(np.abs(terms @ (fine - coarse)))
        whole = total.copy()
        np.logaddexp.at(whole, owners, mass)
        # The log of a very unlikely observation is itself known only to rounding.
        allowed = whole + np.log(tolerance / 8 + 1e-12 * np.abs(whole))
        cut = sharp | (error > allowed[owners])
        used += np.bincount(owners, minlength=count) * len(offsets)
        wanted = np.bincount(owners[cut], minlength=count) * len(offsets) * _SPLIT
        spent = (used + wanted > max_points)[owners] | (width < _NARROWEST)
        lost[owners[sharp & spent]] = True
        done = ~cut | spent
        np.logaddexp.at(total, owners[done], mass[done])
        shares = np.nan_to_num(terms[done] * fine / (terms[done] @ fine)[:, None])
        mean = np.vecdot(shares, inner := points[done, 1:-1])
        variance = np.vecdot(shares, (inner - mean[:, None]) ** 2)
        outermost = np.abs(t[back[done]]).max(axis=1) == REACH
        kept.append((owners[done], mass[done], error[done], mean, variance, outermost))
        owners, width = owners[~done].repeat(_SPLIT), width / _SPLIT
        places = (places[~done, None] * _SPLIT + np.arange(_SPLIT)).reshape(-1)
    owners, mass, error, mean, variance, outermost = map(np.concatenate, zip(*kept, strict=True))
    shares, relative = np.nan_to_num(np.exp([mass, error] - total[owners]))
    center: Any = np.bincount(owners, shares * mean, count)
    scatter: Any = np.bincount(owners, shares * (variance + (mean - center[owners]) ** 2), count)
    errors = np.bincount(owners, relative, count)
    # Mass at the end of the range goes on beyond it, though by less than what is left out there.
    beyond = np.bincount(owners, shares * outermost, count) > tolerance
    errors[beyond] += np.logaddexp(0, np.log(tail_of(np.array(REACH))[0]) / 2 - total[beyond])
    return Subdivision(total, np.where(lost, np.inf, errors), center, scatter)


def _has_sharp_peak(logs: lf.Array) -> Any:
    before, top, after = logs[:, :-2], logs[:, 1:-1], logs[:, 2:]
    fall = top - np.minimum(before, after)
    return ((top >= np.maximum(before, after)) & (fall > _STEEP + 1e-9 * np.abs(top))).any(axis=1)


@functools.cache
def _rules() -> tuple[lf.Array, lf.Array, lf.Array]:
    """Clenshaw-Curtis on [0, 1], and on every other point. One more point lies beyond each end."""

    def weights(points: lf.Array) -> lf.Array:
        table = np.polynomial.legendre.legvander(2 * points - 1, len(points) - 1)
        return np.asarray(np.linalg.inv(table)[0])

    points = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
    coarse = np.zeros(len(points))
    coarse[::2] = weights(points[::2])
    return np.r_[-points[1], points, 1 + points[1]], weights(points), coarse
