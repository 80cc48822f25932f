"""Two balls from samples, with radii chosen for coverage or for accuracy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.ball import Origin, WassersteinBall, as_confidence
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.path import RadiusPath
from leastfav_wasserstein.problem import MAX_DIM, EstimationProblem
from leastfav_wasserstein.radii.samples import Samples
from leastfav_wasserstein.radii.search import SEARCH_TOL, best_radii

RULES = "coverage", "cross_validation"

Given = Samples | WassersteinBall


def balls_from_samples(
    model: lf.LinearModel,
    signal: Any,
    noise: Any,
    *,
    radii: str,
    confidence: float,
    folds: int,
    center: str,
    means: tuple[Any, Any],
    rng: toolkit.Seed,
    **aim: Any,
) -> list[WassersteinBall]:
    """See `WassersteinMinimax.from_samples`. ``aim`` holds its target and weights."""
    lf.checks.instance_of(model, "model", lf.LinearModel, "LinearModel(matrix)")
    if max(model.matrix.shape[-2:]) > MAX_DIM:
        raise lf.LimitError(f"The model's matrix may have {MAX_DIM:,} rows and columns at most.")
    if radii not in RULES:
        raise toolkit.unknown_name("rule for radii", radii, RULES)
    confidence, folds = as_confidence(confidence), lf.checks.as_count(folds, "folds", at_least=2)
    sources = [
        _as_source(signal, "signal", model.signal_dim, center, means[0]),
        _as_source(noise, "noise", model.observation_dim, center, means[1]),
    ]
    sampled, generator = sum(isinstance(s, Samples) for s in sources), lf.checks.as_generator(rng)
    if radii == "cross_validation" and sampled:
        pose = partial(EstimationProblem.of, model, tol=SEARCH_TOL, **aim)
        chosen = _cross_validated(pose, sources, folds, generator)
        return [_ball(source, radius) for source, radius in zip(sources, chosen, strict=True)]
    # The chances of a miss add up at worst, even if the two samples were recorded together.
    each = 1 - (1 - confidence) / max(sampled, 1)
    return [
        WassersteinBall.covering(source, each, generator) if isinstance(source, Samples) else source
        for source in sources
    ]


def _as_source(given: Any, name: str, dim: int, center: str, mean: Any) -> Given:
    if isinstance(given, WassersteinBall):
        if mean is not None:
            raise lf.InputError(f"{name}_mean is for samples. Give the ball {name} its own mean.")
        return given
    samples = Samples.of(given, name, center, mean)
    if samples.rows.shape[1] != dim:
        raise lf.InputError(
            f"{name} must have shape (N, {dim}) to fit the model's matrix, with one sample in each "
            f"row, but its shape is {np.shape(given)}."
        )
    return samples


def _ball(source: Given, radius: float = 0) -> WassersteinBall:
    if isinstance(source, WassersteinBall):
        return source
    origin = Origin(radius=radius, samples=len(source.rows))
    return WassersteinBall.around(source.center(), radius, origin)


def _cross_validated(
    pose: Callable[..., EstimationProblem],
    sources: list[Given],
    folds: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The radii with the least error on every pair of a held-out signal and a held-out noise."""
    counts = [len(source.rows) for source in sources if isinstance(source, Samples)]
    if min(counts) < 3:
        raise lf.InputError(
            f"Cross-validation needs 3 samples or more, but there are {min(counts)}. Give more "
            "samples, or the radius itself."
        )
    folds = min(max(folds, 3) if min(counts) == 3 else folds, *counts)
    trials = []
    for (signal, held_signal), (noise, held_noise) in zip(
        *(_splits(source, folds, rng) for source in sources), strict=True
    ):
        trials.append(
            (RadiusPath(pose(signal, noise).single("Cross-validation")), held_signal, held_noise)
        )

    def loss(*radii: float) -> float:
        signal_radius, noise_radius = (
            radius if isinstance(source, Samples) else source.radius
            for source, radius in zip(sources, radii, strict=True)
        )
        return sum(
            path.solve(signal_radius, noise_radius).error_under(signal, noise)
            for path, signal, noise in trials
        )

    signal_scale, noise_scale = (
        math.sqrt(source.center().cov.trace().real) if isinstance(source, Samples) else 0
        for source in sources
    )
    return best_radii(loss, (signal_scale, noise_scale))


def _splits(
    source: Given, folds: int, rng: np.random.Generator
) -> list[tuple[WassersteinBall, Gaussian]]:
    """For each fold, a ball from the other rows and the moments of its own."""
    if isinstance(source, WassersteinBall):
        return [(source, source.center)] * folds
    fold_of = rng.permutation(len(source.rows)) % folds
    plain = attrs.evolve(source, shrink=False)
    return [
        (_ball(source.part(fold_of != fold)), plain.part(fold_of == fold).center())
        for fold in range(folds)
    ]
