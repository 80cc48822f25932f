"""Hypothesis strategies for the inputs on which numerical code goes wrong.

Each size is a number, or a strategy that draws one. Examples shrink toward the tame case.
"""

import itertools
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.sets import FiniteSet

Size: TypeAlias = int | st.SearchStrategy[int]

_SMALL = st.integers(1, 6)
_UNITS = st.sampled_from([1.0, 1e-6, 1e6])
_FRACTIONS = st.sampled_from([0.5, 0.0, 1.0]) | st.integers(0, 1000).map(lambda n: n / 1000)
"""Numbers from 0 to 1, often the middle or an end. They shrink toward the middle."""
_ENTRIES = st.integers(-2, 2).map(float) | st.integers(-3000, 3000).map(lambda n: n / 1000)
_PULLS = st.sampled_from([0.0, 0.0, 0.9, 0.999, 1.0])


def seeds() -> st.SearchStrategy[int]:
    """Seeds for numpy.random.default_rng."""
    return st.integers(0, 2**32 - 1)


@st.composite
def rotations(draw: st.DrawFn, dim: Size = _SMALL) -> Array:
    """Orthogonal matrices, as turns in one plane after another. They shrink to the identity."""
    rotation = np.eye(_size(draw, dim, "dim"))
    for pair in itertools.islice(
        itertools.cycle(itertools.pairwise(range(len(rotation)))), 2 * len(rotation)
    ):
        angle = np.pi * (draw(_FRACTIONS) - 0.5)
        turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        rotation[list(pair)] = turn @ rotation[list(pair)]
    return rotation


@st.composite
def matrices(draw: st.DrawFn, rows: Size = _SMALL, columns: Size = _SMALL) -> Array:
    """Entries from -3 to 3, often whole or 0, so that ties and low ranks are common."""
    shape = _size(draw, rows, "rows"), _size(draw, columns, "columns")
    return draw(arrays(float, shape, elements=_ENTRIES, fill=st.nothing()))


@st.composite
def samples(draw: st.DrawFn, size: Size = _SMALL, *, gaps: bool = False) -> Array:
    """Vectors with ties and outliers. With ``gaps`` some entries may be NaN, but never all."""
    y = draw(matrices(size, 1))[:, 0]
    y[-1] *= draw(st.sampled_from([1.0, 1.0, 100.0]))
    if gaps:
        y[list(draw(st.sets(st.integers(0, len(y) - 1), max_size=len(y) - 1)))] = np.nan
    return y


@st.composite
def covariances(
    draw: st.DrawFn, dim: Size = _SMALL, *, max_condition: float = 1e12, singular: bool = True
) -> Array:
    """Rotated covariances, with spread or repeated eigenvalues, in units from 1e-6 to 1e6.

    The nonzero eigenvalues differ by a factor of up to ``max_condition``. With ``singular`` some
    may be zero, which rounding turns into tiny numbers of either sign.
    """
    size = _size(draw, dim, "dim")
    condition = checks.as_number(max_condition, "max_condition", at_least=1)
    spectrum = condition ** -np.array([0.0] + [draw(_FRACTIONS) for _ in range(size - 1)])
    if singular and draw(st.booleans()):
        spectrum[size - draw(st.integers(1, size)) :] = 0
    rotation = draw(rotations(size))
    matrix = (rotation * spectrum) @ rotation.T * draw(_UNITS)
    return np.asarray((matrix + matrix.T) / 2)


@st.composite
def log_likelihoods(draw: st.DrawFn, size: Size = _SMALL, *, impossible: bool = True) -> Array:
    """One log-likelihood for each node: tied, or up to 1e6 apart, and far beyond what exp holds.

    With ``impossible`` some may be -inf, but never all.
    """
    count = _size(draw, size, "size")
    spread = draw(st.sampled_from([1.0, 1e-9, 40.0, 800.0, 1e6]))
    level = draw(st.sampled_from([0.0, -800.0, 800.0, -1e6]))
    values = level - spread * np.array([draw(_FRACTIONS) for _ in range(count)])
    if impossible:
        values[list(draw(st.sets(st.integers(0, count - 1), max_size=count - 1)))] = -np.inf
    return np.asarray(values)


@st.composite
def node_sets(draw: st.DrawFn, size: Size = _SMALL, dim: Size = 2) -> Array:
    """Nodes (size, dim): scattered, repeated, collinear, cocircular, on a lattice or clustered.

    They come in units from 1e-6 to 1e6, and may lie far from the origin.
    """
    points = draw(matrices(_size(draw, size, "size"), _size(draw, dim, "dim")))
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    layouts = {
        "scattered": points,
        "repeated": points[np.arange(len(points)) // 2],
        "collinear": points[:, :1] * points[0],
        "cocircular": points / np.where(lengths > 0, lengths, 1),
        "lattice": np.round(points),
        "clustered": np.sign(points[:, :1]) + 1e-9 * points,
    }
    layout = layouts[draw(st.sampled_from(list(layouts)))]
    return np.asarray((layout + draw(st.sampled_from([0.0, 1e4]))) * draw(_UNITS))


@st.composite
def nodes_in(draw: st.DrawFn, uncertainty: Any, size: Size = _SMALL) -> Array:
    """Members (size, m) of a set, with repeats; also corners, faces and near twins."""
    count = _size(draw, size, "size")
    if isinstance(uncertainty, FiniteSet):
        rows = [draw(st.integers(0, len(uncertainty) - 1)) for _ in range(count)]
        return uncertainty.nodes[rows]
    unit = np.array([[draw(_FRACTIONS) for _ in uncertainty.parameters] for _ in range(count)])
    for row in range(1, count):
        if pull := draw(_PULLS):
            unit[row] = pull * unit[0] + (1 - pull) * unit[row]
    nodes = uncertainty.bounding_box().from_unit(unit)
    if (outside := ~np.asarray(uncertainty.contains(nodes), dtype=bool)).any():
        nodes[outside] = uncertainty.sample(
            int(outside.sum()), np.random.default_rng(draw(seeds()))
        )
    return np.asarray(nodes)


@st.composite
def priors(draw: st.DrawFn, size: Size = _SMALL) -> Array:
    """Probability vectors: single atoms, sparse ones, and weights down to 1e-300."""
    count = _size(draw, size, "size")
    weight = st.one_of(_FRACTIONS, st.sampled_from([0.0, 1e-12, 1e-300]))
    weights = np.array([draw(weight) for _ in range(count)])
    weights[draw(st.integers(0, count - 1))] = 1
    return np.asarray(weights / weights.sum())


def _size(draw: st.DrawFn, size: Size, name: str) -> int:
    return checks.as_count(draw(size) if isinstance(size, st.SearchStrategy) else size, name)
