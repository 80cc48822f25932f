"""State-space answers from statsmodels and from dense linear algebra, and random systems."""

import numpy as np
from scipy.linalg import block_diag
from statsmodels.tsa.statespace.initialization import Initialization
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother


def random_covariance(rng, size, *stack):
    factor = rng.normal(size=(*stack, size, size + 1))
    return factor @ factor.mT / size + 0.05 * np.eye(size)


def random_parts(rng, n, k, steps=None):
    """The arguments of a StateSpace; with ``steps``, every one of them changes with time."""
    stack = () if steps is None else (steps,)
    return {
        "transition": 0.9 * np.linalg.qr(rng.normal(size=(*stack, n, n)))[0],
        "process_cov": random_covariance(rng, n, *stack),
        "state_offset": rng.normal(size=(*stack, n)),
        "observation": rng.normal(size=(*stack, k, n)),
        "noise_cov": random_covariance(rng, k, *stack),
        "observation_offset": rng.normal(size=(*stack, k)),
    }


def statsmodels_smoother(y, parts, start):
    """``start`` is "diffuse", "stationary" or (mean, covariance)."""
    k, n = parts["observation"].shape[-2:]
    smoother = KalmanSmoother(k, n, tolerance=0)
    smoother.bind(np.ascontiguousarray(y))
    smoother["selection"] = np.eye(n)
    varying = parts["transition"].ndim == 3
    for ours, theirs in {
        "transition": "transition",
        "process_cov": "state_cov",
        "state_offset": "state_intercept",
        "observation": "design",
        "noise_cov": "obs_cov",
        "observation_offset": "obs_intercept",
    }.items():
        smoother[theirs] = np.moveaxis(parts[ours], 0, -1) if varying else parts[ours]
    if isinstance(start, str):
        smoother.initialize(Initialization(n, start))
    else:
        smoother.initialize_known(*start)
    return smoother.smooth()


def dense(y, system):
    """Log-likelihood, state means and state variances by generalised least squares on all of y."""
    steps, n = len(y), len(system.initial_mean)

    def every(part):
        return np.broadcast_to(part[:steps], (steps, *part.shape[1:]))

    # The states are `spread` times the start and the pushes of the steps before the last.
    spread = np.eye(steps * n).reshape(steps, n, steps * n)
    for t in range(1, steps):
        spread[t] += every(system.transition)[t - 1] @ spread[t - 1]
    spread = spread.reshape(steps * n, -1)
    mean = spread @ np.concatenate([system.initial_mean, *every(system.state_offset)[:-1]])
    cov = spread @ block_diag(system.initial_cov, *every(system.process_cov)[:-1]) @ spread.T
    loading = spread[:, :n][:, np.diag(system.diffuse_cov) > 0]

    seen = ~np.isnan(y.ravel())
    design = block_diag(*every(system.observation))[seen]
    total = design @ cov @ design.T + block_diag(*every(system.noise_cov))[np.ix_(seen, seen)]
    residual = (y.ravel() - every(system.observation_offset).ravel())[seen] - design @ mean
    regressors, d = design @ loading, loading.shape[1]
    bordered = np.block([[total, regressors], [regressors.T, np.zeros((d, d))]])
    cross = np.vstack([design @ cov, loading.T])
    solved = np.linalg.solve(bordered, right := np.concatenate([residual, np.zeros(d)]))
    log_det = np.linalg.slogdet(bordered)[1]
    return (
        -(log_det + right @ solved + seen.sum() * np.log(2 * np.pi)) / 2,
        (mean + cross.T @ solved).reshape(steps, n),
        np.diag(cov - cross.T @ np.linalg.solve(bordered, cross)).reshape(steps, n),
    )
