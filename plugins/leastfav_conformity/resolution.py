"""Refuse a grid too coarse for a confidence level."""

import math
from collections.abc import Sequence

import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask

# Values across the conforming region, along each axis. With k of them, one parameter's interval
# is short by 1/k on average. Several parameters have wider intervals, and so need fewer.
_ACROSS_ONE, _ACROSS_SEVERAL = 10, 6
_THICKNESS = 3


def passing(constraints: Sequence[lf.Constraint], count: int) -> Mask:
    """The nodes that each pass every test with a confidence level."""
    kept = np.ones(count, dtype=bool)
    for test in (constraint for constraint in constraints if constraint.confidence is not None):
        match test:
            case lf.Support():
                kept &= test.mask
            case lf.Evidence():
                kept &= test.log_likelihood >= test.log_level
            case lf.Rows():
                entries = test.matrix.T
                kept &= ((entries <= test.at_most) & (entries >= test.at_least)).all(axis=1)
            case _:
                for node in kept.nonzero()[0].tolist():
                    kept[node] = test.excess(np.eye(1, count, node)[0]) <= 0
    return kept


def require_resolved(grid: lf.Grid, kept: Mask) -> None:
    """Refuse unless the ``kept`` nodes trace the region that the tests keep in the box."""
    if not kept.any():
        return
    cube, inside = np.zeros(grid.shape, dtype=bool), grid.inside.reshape(grid.shape)
    cube[inside] = kept
    needed = _ACROSS_ONE if sum(count > 1 for count in grid.shape) == 1 else _ACROSS_SEVERAL
    finer, faults = {}, []
    for axis, (name, count) in enumerate(zip(grid.parameters, grid.shape, strict=True)):
        lines = np.moveaxis(cube, axis, -1).reshape(-1, count)
        across, thickness = int(lines.any(axis=0).sum()), int(lines.sum(axis=1).max())
        # A set can itself be thinner than that.
        available = int(inside.sum(axis=axis).max())
        shortfall = max(needed / across, _THICKNESS / thickness * (thickness < available))
        finer[name] = count
        if shortfall > 1 and thickness < count:
            finer[name] = (count - 1) * math.ceil(2 * shortfall) + 1
            faults.append(
                f"{across if across < needed else thickness} of the {count} values of {name}"
            )
    if faults:
        counts = ", ".join(map("{}={}".format, finer, finer.values()))
        raise lf.InputError(
            "The grid is too coarse for a confidence level: the conforming region spans only "
            f"{' and '.join(faults)}, so the stated coverage would not hold. Pass the box itself, "
            f"or at least box.grid({counts}). To take these nodes literally, pass "
            "FiniteSet(grid.nodes, grid.parameters)."
        )


def require_met(grid: lf.Grid, cube: toolkit.Cube, kept: Array, best: Array) -> None:
    """Refuse a grid whose ``kept`` nodes are all more than a cell from the set's ``best`` point."""
    cells = np.abs(cube.points(kept) - best) * (np.array(grid.shape)[cube.free] - 1)
    if not (cells <= 1.001).all(axis=1).any():
        raise lf.InputError(
            "The grid is too coarse for a confidence level: it steps over the best fit, at "
            f"{cube.at(best[None]).describe(0)}. Pass the box itself. To take these nodes "
            "literally, pass FiniteSet(grid.nodes, grid.parameters)."
        )
