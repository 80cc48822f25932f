"""An objective, laid out for the compiled step of branch and bound."""

import contextlib
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from leastfav.checks import Array
from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.terms import Op
from leastfav.toolkit.proof import _branching as branching
from leastfav.toolkit.proof import _relaxation as relaxation
from leastfav.toolkit.proof._forms import ROUNDING
from leastfav.toolkit.proof._relaxation import CONSTRAINT, PLAIN
from leastfav.toolkit.proof.objective import LossTerms, TracedLikelihood, linear_parameters
from leastfav.toolkit.proof.tape import Tape

_MAX_MONOMIALS = 400
_LINEAR_RELUCTANCE = 0.01
"""What scales the case for splitting a parameter that enters linearly."""


class Step(NamedTuple):
    """What is left of a batch of boxes, and a point of each that may reach the level."""

    children: Array
    margins: Array
    nodes: Array
    excesses: Array


class Brancher:
    """Excludes the points at which ``objective`` passes a limit, or a constraint fails.

    ``breach`` is a further constraint, of which `aim` picks one entry at a time.
    """

    def __init__(
        self,
        objective: TracedLikelihood,
        free: list[int],
        count: int,
        breach: LossTerms | None = None,
    ) -> None:
        losses = [breach, *objective.losses] if breach else objective.losses
        terms = [group.term for group in losses if group.kind != CONSTRAINT or group is breach]
        linear = linear_parameters(terms, count)
        self.tape = Tape([(group.term, len(group.weights)) for group in losses], free, linear)
        monomials = {m for slot in self.tape.slots for m in slot.monomials}
        plain = zip(losses, self.tape.slots, strict=True)
        curved = any(g.kind == PLAIN and len(m) > 1 for g, slot in plain for m in slot.monomials)
        used = sorted({j for m in monomials for j in m})
        every_pair = list(itertools.combinations_with_replacement(used, 2)) if curved else []
        parts = {(j,) for j in used} | {m[:2] for m in monomials}
        order = sorted({*monomials, *parts, *every_pair}, key=lambda m: (len(m), m))
        if len(order) > _MAX_MONOMIALS:
            raise UntraceableError("too many parameters enter nonlinearly")
        column = {m: k for k, m in enumerate(order)}
        factors = [(m[0], -1) if len(m) == 1 else (column[m[:-1]], column[m[-1:]]) for m in order]
        pairs = np.zeros((len(used) * curved,) * 2, dtype=np.int64)
        for j, k in every_pair:
            pairs[column[j,], column[k,]] = column[j, k]

        weights: list[float] = []
        places: list[int] = []
        groups, rows = [], len(pairs)
        for group, slot in zip(losses, self.tape.slots, strict=True):
            entries = group.weights[:1] if group is breach else group.weights
            place = len(weights), len(places), len(slot.monomials)
            groups.append((group.kind, slot.first_row, 0, len(entries), *place))
            weights += entries.tolist()
            places += [column[m] for m in slot.monomials]
            rows += int(np.count_nonzero(entries)) * (group.kind != PLAIN)
        self._groups = np.array(groups, dtype=np.int64).reshape(-1, branching.GROUP_FIELDS)
        self._weights = np.array(weights, dtype=float)

        # Contraction deals with a parameter that enters linearly, and a closed form with the scale.
        reluctance = self._reluctance = np.ones(count)
        if not any(group.kind == Op.LOG1P_SQUARE for group in losses):
            reluctance[list(linear)] = _LINEAR_RELUCTANCE
        self._settings = np.array([0.0, *(objective.scale or (-1, 0, 0)), 0.0])
        if objective.scale:
            reluctance[objective.scale.parameter] = 0
        self._constant = objective.constant

        tape, size = self.tape, len(order)
        self._arguments = (
            *(tape.instructions, tape.details, tape.products, tape.memory, tape.fixed),
            *(self._groups, self._weights, np.array(places, dtype=np.int64)),
            *(np.array(factors, dtype=np.int64).reshape(-1, 2), pairs, reluctance),
            np.zeros((size, rows)),
            np.zeros((relaxation.ROW_FIELDS, rows)),
            np.zeros((relaxation.COLUMN_FIELDS, size)),
            np.zeros((size, size)),
            self._settings,
        )
        self._given, self.boxes = (objective, free, count), 0
        kinds = sum(len(g.weights) for g in losses if g.kind > Op.SQUARE)
        self.cost = 1000 + tape.cost + (rows + 16) * (80 + size * (size + 8) // 8) + 300 * kinds
        """About the nanoseconds that a box takes. It is a count, so that a proof is repeatable."""

    @functools.cached_property
    def cleared(self) -> "Brancher | None":
        """One for the same objective with its denominators cleared, if that makes it linear."""
        objective, free, count = self._given
        with contextlib.suppress(UntraceableError, RecursionError):
            if cleared := objective.cleared(count):
                return Brancher(cleared, free, count)
        return None

    def aim(self, entry: int, sign: float, threshold: float) -> None:
        """Keep only the points where sign × that entry of the breach ≥ threshold."""
        self._groups[0, branching.ENTRY], self._weights[0] = entry, sign
        self._settings[branching.THRESHOLD] = threshold

    def contract(self, boxes: Array, limit: float) -> Array:
        """What is left of ``boxes``, without splitting any."""
        self._reluctance[:] = 0
        count = len(self._reluctance)
        return self.advance(boxes, limit, np.empty((0, 2, count)), np.zeros((len(boxes), count)))[0]

    def advance(self, boxes: Array, limit: float, regions: Array, blames: Array) -> Step:
        """``boxes`` (B, 2, parameters) and ``blames`` (B, parameters) are overwritten."""
        if not self.boxes and len(boxes):
            self.tape.enclose(boxes[0])
        self.boxes += len(boxes)
        allowance = ROUNDING * (abs(limit) + abs(self._constant))
        self._settings[branching.LIMIT] = limit - self._constant + allowance
        count, _, width = boxes.shape
        children, margins = np.empty((2 * count, 2, width)), np.empty(2 * count)
        nodes, excesses = np.empty((count, width)), np.empty(count)
        results: Any = children, margins, nodes, excesses
        made = branching.advance(*self._arguments, regions, boxes, blames, *results)
        return Step(children[:made], margins[:made], nodes, excesses)
