"""Cutoffs for hidden states and new observations, where the formula cannot be trusted.

Given a simulated sample and the node that it was drawn at, the hidden entry's law is known. So each
sample gives the very chance that its band covers, and about a hundred samples are enough.
"""

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array
from leastfav_conformity.intervals.laws.simulation import Simulation
from leastfav_conformity.intervals.profiling.entries import SCORES, Entries
from leastfav_conformity.intervals.profiling.objectives import Objective
from leastfav_conformity.intervals.profiling.profiles import Quantities, both_sides, spaced, trace
from leastfav_conformity.intervals.profiling.targets import TargetProfiles
from leastfav_conformity.solver.cuts import Indices

_FACTORS = np.array([1, 1.1, 1.25, 1.5, 2, 3, 5])  # of the formula's cutoff
_SAMPLES, _NODES, _MAX_ENTRIES = 128, 24, 64


def simulated_cutoffs(profiles: TargetProfiles, simulation: Simulation, formula: float) -> Array:
    """(2, size): those whose bands cover with the wanted chance, at the harder of a few good fits.

    The best fit alone would not do: where it has no drift, say, any band covers.
    """
    maximum, entries, dim = profiles.maximum, profiles.entries, profiles.maximum.coordinates.dim
    # The target is asked about each sample, so those must be the model's own.
    objective = Objective(maximum.evaluation, maximum.coordinates, maximum.objective.widths)
    if not objective.can_simulate:
        return np.full((2, entries.size), formula)
    which, signs = both_sides(spaced(dim, 4))
    origins = trace(Quantities(maximum), which, signs, np.full(len(which), formula / 2), tol=0.01)[
        1
    ]
    cost = 2 * _NODES * (maximum.evaluation.y.size + entries.size)
    count = max(int(min(2e7 / cost, _SAMPLES)) // len(origins), 4)
    rng, chosen = np.random.default_rng(maximum.seed), spaced(entries.size, _MAX_ENTRIES)
    stacks = (attrs.evolve(objective, samples=objective.draw(at, count, rng)) for at in origins)
    covered = np.array([
        _coverage(entries, chosen, stack, simulation, origin, formula * _FACTORS)
        for stack, origin in zip(stacks, origins, strict=True)
    ])  # fmt: skip
    harder = covered[np.argsort(covered[:, 0].mean(axis=1))[: len(origins) // 2]].mean(axis=0)
    found = [np.interp(simulation.confidence, column, _FACTORS) for column in harder.T]
    return np.tile(formula * np.interp(np.arange(entries.size), chosen, found), (2, 1))


def _coverage(
    entries: Entries,
    chosen: Indices,
    stack: Objective,
    simulation: Simulation,
    origin: Array,
    cutoffs: Array,
) -> Array:
    """(cutoffs, chosen entries). Each band is the envelope of points scattered around its fit."""
    from scipy.special import ndtr

    space, fits = stack.coordinates, simulation.refits.best(stack, origin, None).points[:, None]
    others = np.random.default_rng(0).integers(len(fits), size=(len(fits), _NODES))
    steps = np.geomspace(0.1, 1.5, _NODES)[:, None] * (fits[others, 0] - fits)
    points = space.clip(np.hstack([0 * fits + origin, fits, fits + steps, fits - steps]))
    values = stack.values(points, np.arange(len(fits)))
    ratios = 2 * (values.max(axis=1, keepdims=True) - values)
    covered = np.zeros((len(cutoffs), len(chosen)))
    for sample, own, falls in zip(stack.samples, points, ratios, strict=True):  # type: ignore[arg-type]
        near = (falls < cutoffs[-1]) | (np.arange(len(falls)) == 0)
        nodes = space.nodes(own[near])
        other = Entries(entries.target, _of_sample(stack.evaluation, sample, nodes))
        quantiles = other.quantiles(nodes, smooth=True)
        truth = other.quantiles(nodes[:1], smooth=True)(SCORES[:, None, None])[:, 0, chosen]
        left = cutoffs[:, None, None] - falls[near, None]
        for sign in -1, 1:
            ends = sign * quantiles(sign * np.sqrt(left.clip(0)))[..., chosen]
            ends = np.where((left >= 0) & (ends == ends), ends, -np.inf).max(axis=1)
            pairs = zip(ends.T, sign * truth[::sign].T, strict=True)
            covered += ndtr([np.interp(end, own, SCORES) for end, own in pairs]).T - 0.5
    return covered / len(fits)


def _of_sample(evaluation: lf.Evaluation, sample: Array, nodes: Array) -> lf.Evaluation:
    """For a sample that is arranged already, and needs no checks."""
    other = evaluation.at(nodes)
    object.__setattr__(other, "y", sample)
    return other
