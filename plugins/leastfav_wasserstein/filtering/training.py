"""Choose radii from a series, with no true states."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

import leastfav as lf
from leastfav_wasserstein.filtering.passes import ForwardPass

_GRID = (0.0, *4.0 ** np.arange(-3, 5)), (0.0, *4.0 ** np.arange(-2, 3))
_LARGEST = 20
"""The logarithm of the largest radius."""
_LEAST_GAIN = 0.002
"""What each entry must gain as a radius grows by e. Larger radii loosen every bound."""
_PENALTY = 2.0
"""Akaike's, for each radius that is not 0."""


def deviance(run: ForwardPass) -> float:
    """−2 log likelihood of the innovations, under the covariances that the gains expect.

    These may be too large by any common factor, since that leaves the gains as they are.
    """
    rows, planner = run.rows[run.patterns][:, 1:], run.planner
    innovations, early = run.innovations[:, 1:], list(planner.unbounded)
    counted = ~np.isnan(innovations) & ~np.isin(rows, early)[..., None]
    if not counted.any():
        raise lf.InputError(
            "y is too short to choose radii from: no entry can be predicted from the steps "
            "before it. Give a longer training series, or the radii themselves."
        )
    factors = planner.table.innovation[: planner.count]
    covs = factors @ factors.mT
    variances = np.einsum("rii->ri", covs)
    variances += 1e-12 * variances + (variances == 0)
    innovations = np.where(counted, innovations, 0)
    squares = np.einsum("sti,stij,stj->", innovations, np.linalg.inv(covs)[rows], innovations)
    count, volumes = np.count_nonzero(counted), np.linalg.slogdet(covs).logabsdet
    scale = np.clip(squares / count, 1e-12, 1)
    return float(
        volumes[rows[counted.any(axis=-1)]].sum() + count * np.log(scale) + squares / scale
    )


def best_relative_radii(loss: Callable[[float, float], float], count: int) -> tuple[float, float]:
    """The least deviance of ``count`` entries: on a grid, and then for each choice of zeros."""
    from scipy.optimize import minimize

    @functools.cache
    def cached(state: float, noise: float) -> float:
        return float(loss(state, noise) + _LEAST_GAIN * count * np.log1p([state, noise]).sum())

    def refined(free: tuple[bool, ...]) -> tuple[float, tuple[float, ...]]:
        def radii(logs: lf.Array) -> tuple[float, ...]:
            values = iter(np.exp(logs.clip(-_LARGEST, _LARGEST)).tolist())
            return tuple(next(values) if moves else 0.0 for moves in free)

        grid = (x for x in itertools.product(*_GRID) if tuple(map(bool, x)) == free)
        logs = np.log([radius for radius in min(grid, key=lambda x: cached(*x)) if radius])
        if logs.size:
            simplex = np.vstack([logs, logs + 0.7 * np.eye(len(logs))])
            options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.05}
            logs = minimize(
                lambda x: cached(*radii(x)), logs, method="Nelder-Mead", options=options
            ).x
        return cached(*radii(logs)) + _PENALTY * logs.size, radii(logs)

    state, noise = min(map(refined, itertools.product((False, True), repeat=2)))[1]
    return state, noise
