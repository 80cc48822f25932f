"""Cutoffs for hidden states and new observations, where the formula cannot be trusted.

Given a simulated sample and the node that it was drawn at, the hidden entry's law is known. So each
sample gives the very chance that its band covers, and about a hundred samples are enough.
"""

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.intervals.laws.simulation import Simulation
from leastfav_conformity.intervals.profiling.entries import Entries, TargetProfiles
from leastfav_conformity.intervals.profiling.objectives import Objective, Squares

_FACTORS = np.array([0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3, 5])
_NODES, _MAX_ENTRIES = 24, 64


def simulated_cutoffs(profiles: TargetProfiles, simulation: Simulation, formula: float) -> Array:
    """(2, size): those whose bands cover with the wanted chance, in samples from the best fit."""
    from scipy.special import ndtr

    maximum, entries = profiles.maximum, profiles.entries
    space, evaluation = maximum.coordinates, maximum.evaluation
    count = int(np.clip(2e7 / (2 * _NODES * (evaluation.y.size + entries.size)), 16, 96))
    # The target is asked about each sample, so those must be the model's own.
    objective = Objective(evaluation, space, maximum.objective.widths)
    if isinstance(maximum.objective, Squares) and not objective.can_simulate:
        return np.full((2, entries.size), formula)
    samples = objective.draw(maximum.point, count, np.random.default_rng(maximum.seed))
    stack = attrs.evolve(objective, samples=samples)
    fits = simulation.refits.best(stack, maximum.point, None)
    others = np.random.default_rng(0).integers(count, size=(count, _NODES))
    shares = np.geomspace(0.1, 1.5, _NODES)[:, None]
    points = fits.points[:, None] + shares * (fits.points[others] - fits.points[:, None])
    points = space.clip(
        np.hstack(
            [
                np.tile(maximum.point, (count, 1, 1)),
                fits.points[:, None],
                points,
                2 * fits.points[:, None] - points,
            ]
        )
    )
    values = stack.values(points, np.arange(count))
    ratios = 2 * (values.max(axis=1, keepdims=True) - values)
    chosen = np.unique(np.linspace(0, entries.size - 1, _MAX_ENTRIES).round().astype(int))
    covered, scores = np.zeros((len(_FACTORS), len(chosen))), np.linspace(-8, 8, 129)
    for sample, own, falls in zip(samples, points, ratios, strict=True):
        near = (falls < formula * _FACTORS[-1]) | (np.arange(len(falls)) == 0)
        nodes = space.nodes(own[near])
        other = Entries(entries.target, _of_sample(evaluation, sample, nodes))
        means, deviations = (part[:, chosen] for part in other.moments(nodes))
        left = formula * _FACTORS[:, None, None] - falls[near, None]
        for sign in -1, 1:
            ends = sign * (means + deviations * entries.deviate(sign * np.sqrt(left.clip(0))))
            ends = sign * np.where(left >= 0, ends, -np.inf).max(axis=1)
            standard = np.nan_to_num((ends - means[0]) / deviations[0], nan=8 * sign)
            covered += sign * ndtr(np.interp(standard, entries.deviate(scores), scores)) / count
    found = [np.interp(simulation.confidence, column, _FACTORS) for column in covered.T]
    return np.tile(formula * np.interp(np.arange(entries.size), chosen, found), (2, 1))


def _of_sample(evaluation: lf.Evaluation, sample: Array, nodes: Array) -> lf.Evaluation:
    """For a sample that is arranged already, and needs no checks."""
    other = evaluation.at(nodes)
    object.__setattr__(other, "y", sample)
    return other
