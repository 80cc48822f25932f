"""A periodic basis, as its mean over each sampling interval of one period."""

from collections.abc import Callable
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit

_TOLERANCE = 1e-11
_MIN_PIECES = 2048
"""Of a period, so that a pulse far narrower than a sampling interval is still seen."""
# Lobatto's rule on [0, 1]. It includes both ends, so no step can hide beside one.
_NODES = (1 + np.array([-1, -((3 / 7) ** 0.5), 0, (3 / 7) ** 0.5, 1])) / 2
_WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180


def interval_means(basis: Any, dim: int, samples: int, *, periodic: bool) -> lf.Array:
    """(samples, dim), from "trigonometric", a function, a list of functions or such a table.

    With ``periodic``, functions that do not repeat are refused.
    """
    lf.checks.within_memory((max(samples, dim), dim), "The basis", "Use a smaller dim.")
    if isinstance(basis, str):
        if basis != "trigonometric":
            raise toolkit.unknown_name(
                "basis (functions are allowed too):", basis, ["trigonometric"]
            )
        return _trigonometric(dim, samples)
    if callable(basis):
        return _integrate(basis, dim, samples, periodic)
    if isinstance(basis, list | tuple) and basis and all(map(callable, basis)):
        return _integrate(lambda t: [function(t) for function in basis], dim, samples, periodic)
    table = lf.checks.as_array(basis, "basis", ndim=2)
    if table.shape != (samples, dim):
        raise lf.InputError(
            f"As a table, basis must have shape (samples_per_period, dim) = {(samples, dim)}, "
            f"but its shape is {table.shape}."
        )
    return table


def _trigonometric(dim: int, samples: int) -> lf.Array:
    """1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, ..."""
    order = np.arange(1, dim + 1)
    frequencies = order // 2
    if samples <= 2 * frequencies[-1]:
        raise lf.InputError(
            f"samples_per_period is {samples}, but {dim} trigonometric functions need at least "
            f"{2 * frequencies[-1] + 1}. Sample more finely, or lower dim."
        )
    angles = 2 * np.pi * np.outer((np.arange(samples) + 0.5) / samples, frequencies)
    means = np.sqrt(2) * np.sinc(frequencies / samples) * np.cos(angles - order % 2 * np.pi / 2)
    means[:, 0] = 1
    return np.asarray(means)


def _integrate(basis: Callable[[Any], Any], dim: int, samples: int, periodic: bool) -> lf.Array:
    def evaluate(times: lf.Array) -> lf.Array:
        values = toolkit.evaluate_batched(basis, [times], "basis").reshape(len(times), -1)
        if values.shape[1] != dim:
            raise lf.InputError(f"basis gives {values.shape[1]} functions, but dim is {dim}.")
        return lf.checks.as_array(values, "basis", copy=False)

    # Multiples of the golden ratio fill the period evenly, and avoid a step function's jumps.
    probes = np.arange(1, 4 * samples + 64) * (5**0.5 - 1) / 2 % 1
    values = evaluate(probes)
    sizes = np.where(values.any(axis=0), np.abs(values).max(axis=0), 1)
    if periodic and (np.abs(evaluate(probes + 1) - values) > 1e-6 * sizes).any():
        raise lf.InputError(
            "basis must have period 1, but its values at t and t + 1 differ. Measure time in "
            "periods, or write t % 1 for t to repeat the first period."
        )
    means = _unit_integrals(lambda position: evaluate(position / samples) / sizes, samples)
    # A function whose means all vanish must not pass as a small one.
    return np.asarray(means * sizes * (np.abs(means).max(axis=0) > 1e5 * _TOLERANCE))


def _unit_integrals(function: Callable[[lf.Array], lf.Array], count: int) -> lf.Array:
    """The integral over [i, i + 1] for each i < ``count``, halving only the pieces that need it."""

    def rule(starts: lf.Array, width: float) -> lf.Array:
        values = function(np.add.outer(starts, width * _NODES).ravel())
        return np.asarray(width * _WEIGHTS @ values.reshape(len(starts), len(_NODES), -1))

    width = 0.5 ** ((_MIN_PIECES - 1) // count).bit_length()
    starts = np.arange(0, count, width)
    coarse = rule(starts, width)
    integrals = np.zeros((count, coarse.shape[1]))
    while len(starts):
        if len(starts) > 32 * count + 10_000:
            raise lf.InputError(
                "basis is too rough to integrate. Pass it as a table of its exact means over each "
                "sampling interval."
            )
        width /= 2
        left, right = rule(starts, width), rule(starts + width, width)
        done = np.abs(left + right - coarse).max(axis=1) <= _TOLERANCE
        np.add.at(integrals, starts[done].astype(int), (left + right)[done])
        starts = np.concatenate([starts[~done], starts[~done] + width])
        coarse = np.concatenate([left[~done], right[~done]])
    return integrals
