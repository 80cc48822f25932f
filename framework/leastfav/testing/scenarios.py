"""Situations in which a guarantee is claimed to hold."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.sets import Ball
from leastfav.inputs.errors import InputError
from leastfav.toolkit.linalg import square_root

Scenario: TypeAlias = Callable[[np.random.Generator], tuple[Any, Any]]
"""Draws what is to be estimated, and the sample from which to estimate it."""


def gaussian_scenarios(ball: Ball, noise_cov: Any, matrix: Any = None) -> dict[str, Scenario]:
    """y = θ + noise, or ``matrix`` θ + noise, for the θ in ``ball`` at which risks tend to peak.

    Those are the centre, and the points of the sphere in the directions of least and most noise.

    >>> list(gaussian_scenarios(Ball(radius=2), np.diag([1.0, 4.0])))[:2]
    ['θ at the centre', 'θ at +2 along the least noise']
    """
    checks.instance_of(ball, "ball", Ball, "Ball(radius=3.0)")
    cov = checks.as_covariance(noise_cov, "noise_cov")
    design = np.eye(len(cov)) if matrix is None else checks.as_array(matrix, "matrix", ndim=2)
    center = np.zeros(design.shape[1]) if ball.center is None else ball.center
    if design.shape != (len(cov), len(center)):
        raise InputError(
            f"noise_cov has the shape {cov.shape} and θ has {len(center)} coordinates, so they "
            f"need a matrix of shape {len(cov), len(center)}, not {design.shape}."
        )
    factor = square_root(cov)
    directions = np.linalg.svd(np.linalg.pinv(design) @ factor)[0].T
    truths = {"θ at the centre": center} | {
        f"θ at {step:+g} along the {which} noise": center + step * directions[place]
        for which, place in (("least", -1), ("most", 0))
        for step in (ball.radius, -ball.radius)
    }
    return {name: partial(_draw, truth, design, factor) for name, truth in truths.items()}


def _draw(
    truth: Array, design: Array, factor: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    return truth, design @ truth + factor @ rng.standard_normal(len(factor))
