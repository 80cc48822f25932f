"""A model's log-likelihood as verified terms, and the questions that can be put to them."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numba
import numpy as np

from leastfav.checks import Array
from leastfav.core.parts import Part
from leastfav.expressions.batching import evaluate_graph
from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.lowering import Lowering, parameter_terms, shape_of
from leastfav.expressions.terms import Term
from leastfav.expressions.tracing import trace
from leastfav.inputs.errors import LeastfavError
from leastfav.toolkit.proof._forms import HIGH, LOW
from leastfav.toolkit.proof._relaxation import CONSTRAINT
from leastfav.toolkit.proof.brancher import Brancher, Step
from leastfav.toolkit.proof.curvature import ConcavePlusConvex, trace_likelihood
from leastfav.toolkit.proof.objective import (
    LossTerms,
    TracedLikelihood,
    affine_form,
    constraints_of,
)
from leastfav.toolkit.proof.tape import Tape

_MANY_BOXES = 500
_SMALLEST_SCALE = 1e-30
"""No box that holds a scale of 0 can be excluded, so its range starts at this share of its end."""
_MAX_COORDINATES, _MAX_ENTRIES = 8, 20_000

Ball = tuple[Array, Array, float]
"""A centre, the weights of errors from it, and a risk."""


@attrs.frozen(eq=False)
class Question:
    """A brancher, with the limit of its objective and the level that a further column holds."""

    formula: "Formula"
    brancher: Brancher
    limit: float
    level: float

    @property
    def cost(self) -> int:
        return self.brancher.cost + self.formula.cost

    def advance(self, boxes: Array, regions: Array) -> Step:
        extended, blames = self.formula.extend(boxes, self.level)
        if self.brancher.boxes > _MANY_BOXES and (cleared := self.brancher.cleared):
            extended = cleared.contract(extended, self.limit)
        step = self.brancher.advance(extended, self.limit, regions, blames)
        return step._replace(children=step.children[..., : boxes.shape[2]])


class Formula:
    """After the model's parameters, a box has a column for the level, and then for the plane that
    bounds a `ConcavePlusConvex` on it."""

    def __init__(
        self, model: Any, y: Any, root: Array, examples: Array, conditions: Sequence[Part]
    ) -> None:
        if numba.config.DISABLE_JIT:
            raise UntraceableError("NUMBA_DISABLE_JIT is set, and a proof needs compiled code")
        self._names, self._examples, count = model.parameters, examples, root.shape[1]
        self._free = np.flatnonzero(root[0] < root[1]).tolist()
        self._terms = parameter_terms(count + 2 + _MAX_COORDINATES)
        self._lift = self._terms[0].lift
        self._lower = Lowering(
            [self._terms[j] if j in self._free else root[0, j] for j in range(count)]
        )
        self._branchers: dict[Any, Brancher] = {}
        self._uses: Any = ()
        self.cost = 0

        graph, self._split = trace_likelihood(model, y, examples[0])
        size, values = math.prod(shape_of(graph)), self._evaluate(graph)
        if self._split is None:
            self.objective = TracedLikelihood.of(self._lower(graph), -np.ones(size))
            heights = values.sum(axis=1)
        else:
            heights = -self._split.parts(values).sum(axis=1)
            self.objective = self._plane(self._split, graph, size)
        try:
            _verify(heights, model.log_likelihood(y, examples), 1e-6)
        except LeastfavError as error:
            raise UntraceableError(f"the model fails in part of the set: {error}") from error

        for condition in conditions:
            with contextlib.suppress(UntraceableError):  # the claim is then proved without it
                self.objective.losses.extend(constraints_of(self._part(condition)[0]))
        self.root = root.copy()
        for j in self.objective.positive_parameters(root[0]):
            self.root[0, j] = _SMALLEST_SCALE * root[1, j] if root[1, j] > 0 else root[0, j]
        scaled = (self.objective.with_scale(j) for j in self._free if self.root[0, j] >= 0)
        self.objective = next(filter(None, scaled), self.objective)
        self.question(0.0)

    def question(
        self,
        level: float,
        target: Part | None = None,
        ball: Ball | None = None,
        price: float = 0.0,
    ) -> Question:
        """Does a node reach ``level``, with the target outside ``ball``?

        With a price, the level falls by log(1 + (loss − risk) / price) instead. With no ball, the
        brancher is aimed at the target's own entries.
        """
        objective, breach, drop = self.objective, None, self._lift(0.0)
        if target is not None:
            term, size = self._part(target, ball)
            breach = LossTerms(CONSTRAINT, term + price, np.ones(size))
            drop = np.log(1 + term / price) if price else drop
        scale, limit, key = objective.scale, -level, (breach and breach.term, drop)
        tied = [group.term for group in (*objective.losses, breach) if group]
        if scale and (price or any(scale.parameter in term.parameters for term in tied)):
            # The scale has no closed form here, so the inequality is multiplied through by it.
            s, given = self._terms[scale.parameter], self._terms[len(self._names)]
            allowed = s**scale.exponent * (
                drop - given - objective.constant - scale.logs * np.log(s)
            )
            objective, limit = attrs.evolve(objective, scale=None, constant=0.0), 0.0
            drop = allowed
        if key not in self._branchers:
            extra = TracedLikelihood.of(drop, -np.ones(1))
            losses, constant = objective.losses + extra.losses, objective.constant + extra.constant
            objective = attrs.evolve(objective, losses=losses, constant=constant)
            self._branchers[key] = Brancher(objective, self._free, len(self._names), breach)
        return Question(self, self._branchers[key], limit, level)

    def extend(self, boxes: Array, level: float) -> tuple[Array, Array]:
        """``boxes`` with their further columns, and the blame that each parameter starts with."""
        count, _, m = boxes.shape
        blames = np.zeros((count, m))
        extended = np.empty((count, 2, m + 1 + (self._split is not None) * (1 + len(self._uses))))
        extended[..., :m], extended[..., m] = boxes, level
        if self._split is not None:
            tape, ends = self._coordinates, np.empty((2, count, len(self._uses)))
            rows = np.array([[slot.first_row + end for slot in tape.slots] for end in (LOW, HIGH)])
            for i, box in enumerate(extended):
                tape.enclose(box)
                ends[:, i] = tape.memory[rows, 0]
            planes, losses = self._split.planes(*ends)
            extended[..., m + 1 :] = planes[:, None]
            widths = np.nan_to_num(np.ptp(boxes, axis=1) / np.abs(boxes).sum(axis=1))
            shares = self._uses * widths[:, None]
            blames += np.einsum("bk,bkm->bm", losses / (shares.sum(axis=2) + 1e-300), shares)
        return extended, blames

    def _plane(self, split: ConcavePlusConvex, graph: Any, size: int) -> TracedLikelihood:
        """The coordinates are affine in a few terms, in which the two parts curve as they did."""
        if size > _MAX_ENTRIES:
            raise UntraceableError("the model has too many unknown entries")
        forms = [affine_form(self._lower.entry(graph, k)) for k in range(size)]
        terms = list(dict.fromkeys(term for _, slopes in forms for term in slopes))
        if not 0 < len(terms) <= _MAX_COORDINATES:
            raise UntraceableError("the model has too many unknown variances")
        offsets = np.array([offset for offset, _ in forms])
        matrix = np.array([[slopes.get(term, 0.0) for _, slopes in forms] for term in terms])
        self._split = attrs.evolve(
            split,
            parts=lambda points: split.parts(offsets + points @ matrix),
            scalable=split.scalable and not offsets.any(),
        )
        count = len(self._names)
        self._coordinates = Tape([(term, 1) for term in terms], self._free)
        self._uses = np.array([[j in term.parameters for j in range(count)] for term in terms])
        self.cost = 10_000 + split.cost * (2 ** len(terms) + 2 * len(terms) + 1)
        height, *slopes = self._terms[count + 1 :]
        return TracedLikelihood.of(
            sum((s * term for s, term in zip(slopes, terms, strict=False)), height), np.ones(1)
        )

    def _part(self, part: Part, ball: Ball | None = None) -> tuple[Term, int]:
        """The verified entries and their number, or the one by which their loss passes a risk."""
        graph = trace(functools.partial(self._at, part), self._examples[0])
        real = part.evaluate(self._examples, self._names).reshape(len(self._examples), -1)
        _verify(self._evaluate(graph), real, 0.0)
        size = real.shape[1]
        if ball is None:
            return self._lift(self._lower(graph)), size
        center, weights = (np.broadcast_to(given, size) for given in ball[:2])
        if size <= 32:  # taken one by one, each entry depends on few parameters
            errors = (weights[k] * (self._lower.entry(graph, k) - center[k]) for k in range(size))
            return self._lift(sum(error**2 for error in errors) - ball[2]), 1
        squares = (weights * (self._lift(self._lower(graph)) - center)) ** 2
        return (squares.sum() if squares.size > 1 else squares * size) - ball[2], 1

    def _at(self, part: Part, *node: Any) -> Any:
        return part.at(dict(zip(self._names, node, strict=True)))

    def _evaluate(self, graph: Any) -> Array:
        with np.errstate(all="ignore"):
            values = evaluate_graph(graph, list(self._examples.T))
        return np.array(values, dtype=float).reshape(len(self._examples), -1)


def _verify(traced: Array, real: Array, tolerance: float) -> None:
    """Overflow may spoil a formula where the model takes more care, but not everywhere."""
    with np.errstate(all="ignore"):
        same = (traced == real) | (np.abs(traced - real) <= tolerance + 1e-8 * np.abs(real))
        spoilt = np.isnan(traced) | ((traced == -np.inf) & (real < -100))
    if traced.shape != real.shape or not (same | spoilt).all() or np.isnan(traced).all():
        raise UntraceableError("the model's formula and its values differ")
