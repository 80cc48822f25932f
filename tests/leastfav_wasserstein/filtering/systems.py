"""Random state-space models, and statsmodels' Kalman filter on them."""

import numpy as np
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import leastfav as lf


def parts(seed, n=3, k=2, steps=None):
    """The arguments of a model, which changes with time if ``steps`` is given."""
    rng, lead = np.random.default_rng(seed), () if steps is None else (steps,)

    def cov(size, lead):
        factor = rng.standard_normal((*lead, size, size + 2))
        return factor @ factor.mT / size

    return {
        "transition": 0.95 * np.linalg.qr(rng.standard_normal((*lead, n, n))).Q,
        "process_cov": cov(n, lead),
        "state_offset": rng.standard_normal((*lead, n)),
        "observation": rng.standard_normal((*lead, k, n)),
        "noise_cov": cov(k, lead),
        "observation_offset": rng.standard_normal((*lead, k)),
        "initial_mean": rng.standard_normal(n),
        "initial_cov": cov(n, ()),
    }


def model(*args, changed=(), **kwargs):
    return lf.create("state_space", **parts(*args, **kwargs) | dict(changed))


def series(seed, shape, missing=0.25):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < missing, np.nan, 3 * rng.standard_normal(shape))


def statsmodels_filter(system, y):
    n = len(system.initial_mean)
    peer = KalmanFilter(y.shape[1], n, tolerance=0)
    peer.bind(np.ascontiguousarray(y))
    peer["selection"] = np.eye(n)
    for theirs, ours in {
        "transition": system.transition,
        "state_cov": system.process_cov,
        "state_intercept": system.state_offset,
        "design": system.observation,
        "obs_cov": system.noise_cov,
        "obs_intercept": system.observation_offset,
    }.items():
        peer[theirs] = np.moveaxis(ours, 0, -1).copy()
    if system.diffuse_cov.any():
        peer.initialize_diffuse()
    else:
        peer.initialize_known(system.initial_mean, system.initial_cov)
    return peer.filter()
