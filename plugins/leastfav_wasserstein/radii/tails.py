"""The heaviest tails that a sample does not rule out, among lognormal laws of any skew."""

import math

import numpy as np

import leastfav as lf

_SHAPES = np.array([0.02, 0.25, 0.5, 0.75, 1, 1.5, 2])
"""The deviation of the logarithm. At the first, the law is all but normal."""
_SYMMETRIC = 0.75
"""Heavy tails without skew do about as much harm as this share of the shape with their weight."""
_REPEATS, _MOST_ROWS, _MOST_AXES = 300, 300, 30


def lognormal(shape: float, normal: lf.Array) -> lf.Array:
    """Standard normal draws made lognormal, with mean 0 and variance 1."""
    return np.expm1(shape * normal - shape**2 / 2) / math.sqrt(math.expm1(shape**2))


def heaviest_shape(
    scores: lf.Array, std: lf.Array, level: float, rng: np.random.Generator
) -> float:
    """The largest shape up to 1 that tests at this ``level`` keep; beyond 1, the least they keep.

    No short sample rules out every heavier tail, so those count only where they show. The
    ``scores`` lie along principal axes, and the laws tried have the deviations ``std`` there.
    """
    axes = min(_MOST_AXES, scores.shape[1])
    normal = rng.standard_normal((_REPEATS, min(len(scores), _MOST_ROWS), axes))
    simulated = [_weight_and_skew(lognormal(shape, normal) * std[:axes]) for shape in _SHAPES]
    low, high = np.maximum.accumulate(np.quantile(simulated, [level, 0.9], axis=2), axis=1).mT
    weight, skew = _weight_and_skew(scores[:, :axes])
    by_weight = min(np.interp(weight, low[0], _SHAPES), 1)
    kept = np.clip(np.interp(skew, low[1], _SHAPES), _SYMMETRIC * by_weight, by_weight)
    return float(max(kept, np.interp(weight, high[0], _SHAPES)))


def _weight_and_skew(rows: lf.Array) -> tuple[lf.Array, lf.Array]:
    """Two measures of the tails that no shift, rotation or scaling changes."""
    deviations = rows - rows.mean(axis=-2, keepdims=True)
    squared = np.vecdot(deviations, deviations).real
    lengths, variance = np.sqrt(squared), squared.mean(axis=-1) + 1e-300
    lean = (lengths[..., None, :] @ deviations)[..., 0, :] / lengths.shape[-1]
    return 1 - lengths.mean(axis=-1) / np.sqrt(variance), np.linalg.norm(lean, axis=-1) / variance
