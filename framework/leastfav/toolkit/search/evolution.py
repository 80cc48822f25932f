"""Polish maxima at kinks and walls, where derivatives mislead.

Each climber draws a cloud, moves to the mean of its best quarter, and reshapes the cloud to the
steps that won. It needs only the order of the values.
"""

import numpy as np

from leastfav.checks import Array
from leastfav.toolkit.search.newton import Objective

_GROWTH = 1.2  # after a record, so that a cloud in a narrow wedge does not collapse before its tip


def evolve(
    objective: Objective,
    starts: Array,
    *,
    shape: Array | None = None,
    tol: float = 1e-8,
    max_steps: int = 400,
) -> tuple[Array, Array]:
    """The best points and values found, once the winners' values agree to ``tol``.

    The columns of ``shape`` are the axes of the first clouds.
    """
    count, dim = starts.shape
    winners = 4 + 3 * dim
    rng, who = np.random.default_rng(0), np.arange(count)
    best, heights = starts.copy(), objective(starts, who).copy()
    shape = np.eye(dim) if shape is None else shape
    means, axes = starts.copy(), np.tile(1e-3 * shape, (count, 1, 1))
    for _ in range(max_steps):
        if not len(who):
            break
        draws = rng.standard_normal((len(who), 4 * winners, dim)) @ axes[who].mT
        cloud = (means[who, None] + draws).clip(0, 1)
        values = objective(cloud.reshape(-1, dim), who.repeat(4 * winners)).reshape(len(who), -1)
        ranks = np.argsort(-values, axis=1)[:, :winners]
        top = np.take_along_axis(values, ranks, axis=1)
        elite = np.take_along_axis(cloud, ranks[..., None], axis=1)
        record = top[:, 0] > heights[who]
        best[who[record]], heights[who[record]] = elite[record, 0], top[record, 0]

        # A winner beyond a wall counts as the best point so far, which draws the cloud back.
        elite = np.where(top[..., None] > -np.inf, elite, best[who, None])
        steps = (elite - means[who, None]) / np.sqrt(winners)
        stacked = np.concatenate([axes[who].mT, steps], axis=1) / np.sqrt(2)
        axes[who], means[who] = np.linalg.qr(stacked).R.mT, elite.mean(axis=1)
        axes[who[record]] *= _GROWTH
        who = who[(top[:, -1] < heights[who] - tol) & (np.abs(axes[who]).max(axis=(1, 2)) > 1e-15)]
    return best, heights
