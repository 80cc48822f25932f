"""Prove that no point of a box, outside what an answer claims, reaches a level of likelihood."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.parts import Part
from leastfav.core.sets import bounds_of, members_among
from leastfav.expressions.graph import UntraceableError
from leastfav.inputs.errors import LeastfavError

BUDGET = 6e9
"""The work that an effort of 1 allows, in units of about a nanosecond."""
_ROUND = 2e7
"""The usual work between two looks at the progress bar and at Ctrl-C."""
_MAX_OPEN = 2_000_000


class ProofOutcome(NamedTuple):
    """Whether a claim is proved. If not, ``node`` breaks it, or else ``reason`` says why."""

    proved: bool
    node: Array | None = None
    reason: str | None = None


class Proof:
    """Branch and bound on one model, sample and set. Build it with `Proof.of`.

    Each method asks about the nodes of the set whose log-likelihood reaches ``level``. Nodes and
    limits are in the order of the model's parameters. A claim needs a little slack to be provable,
    such as 0.5% of its width. Each call resumes from what `within` left at that level or a lower
    one. All calls share one budget, and ``boxes=`` caps a single call.
    """

    def __init__(self, model: Any, y: Any, box: Any, effort: float = 1.0) -> None:
        """Raises `UntraceableError`, with the reason, where `of` returns None."""
        from leastfav.toolkit.proof.formula import Formula

        if not hasattr(model, "enclose"):
            raise UntraceableError(f"{type(model).__name__} has no method enclose")
        self._model, self._y, self._set = model, y, box
        bounds = bounds_of(box)
        order = [bounds.parameters.index(name) for name in model.parameters]
        self._to_set = np.argsort(order)
        root = np.array([bounds.lower[order], bounds.upper[order]])
        conditions = getattr(box, "conditions", ())
        try:
            self._formula = Formula(model, y, root, self._examples(root), conditions)
        except RecursionError:
            raise UntraceableError("the function nests too many operations") from None
        self._open = {-math.inf: (self._formula.root[None], np.zeros(1))}
        self._unfinished = -math.inf
        self._budget = BUDGET * checks.as_number(effort, "effort", above=0)
        self.boxes, self.work = 0, 0.0
        """How many boxes have been examined, and how much of the budget that took."""

    @classmethod
    def of(cls, model: Any, y: Any, box: Any, effort: float = 1.0) -> Self | None:
        """The proof, or None if the model's likelihood cannot be enclosed."""
        with contextlib.suppress(UntraceableError):
            return cls(model, y, box, effort)
        return None

    def maximum(self, level: float, *, boxes: float = math.inf) -> ProofOutcome:
        """No node reaches ``level``. After `within` at a lower level, this costs little."""
        nowhere = np.empty((0, len(self._to_set)))
        outcome = self.within(level, nowhere, nowhere, boxes=boxes)
        if not outcome.proved and outcome.node is None and level > -math.inf:
            del self._open[level]  # what a later `within` leaves is the better place to resume
        return outcome

    def within(
        self, level: float, lower: Any, upper: Any, *, boxes: float = math.inf
    ) -> ProofOutcome:
        """Each lies in one of the regions from ``lower`` to ``upper``, (m,) or (regions, m)."""
        regions = np.stack([np.atleast_2d(lower), np.atleast_2d(upper)], axis=1).astype(float)

        def breaks(nodes: Array) -> Any:
            inside: Any = (nodes[:, None] >= regions[:, 0]) & (nodes[:, None] <= regions[:, 1])
            return np.where(inside.all(axis=2).any(axis=1), np.inf, level)

        question = self._formula.question(level)
        verdict, self._open[level] = self._exclude(question, level, breaks, boxes, regions)
        if -math.inf < self._unfinished < level:
            del self._open[self._unfinished]
        self._unfinished = level if verdict.node is not None else -math.inf
        return verdict

    def target_within(
        self, level: float, target: Part, lower: Any, upper: Any, *, boxes: float = math.inf
    ) -> ProofOutcome:
        """At each, the k entries of ``target`` lie between ``lower`` and ``upper``, (k,) each."""
        ends, last = np.array([np.ravel(lower), np.ravel(upper)], dtype=float), self.boxes + boxes

        def breaks(nodes: Array) -> Any:
            values = self._values(target, nodes)
            return np.where(((values < ends[0]) | (values > ends[1])).any(axis=1), level, np.inf)

        try:
            question = self._formula.question(level, target)
        except (UntraceableError, RecursionError) as error:
            return ProofOutcome(False, reason=f"the target cannot be enclosed ({error})")
        for side, entry in zip(*np.isfinite(ends).nonzero(), strict=True):
            sign = 1.0 if side else -1.0
            # An end may be attained, as on a face of the box.
            question.brancher.aim(entry, sign, np.nextafter(sign * ends[side, entry], np.inf))
            if not (verdict := self._exclude(question, level, breaks, last - self.boxes)[0]).proved:
                return verdict
        return ProofOutcome(True)

    def target_near(
        self,
        level: float,
        target: Part,
        center: Any,
        risk: float,
        weights: Any = None,
        *,
        price: float = 0.0,
        boxes: float = math.inf,
    ) -> ProofOutcome:
        """At each, the loss Σ (weights × (target − center))² is at most ``risk``.

        With a ``price``, the claim is that loss ≤ risk + price × (exp(level − log-likelihood) − 1)
        at every node, which bounds the risk of each mixture whose evidence reaches ``level``.
        """
        center, weights = np.ravel(center), np.ravel(1.0 if weights is None else weights)

        def breaks(nodes: Array) -> Any:
            excess = np.square(weights * (self._values(target, nodes) - center)).sum(axis=1) - risk
            if not price:
                return np.where(excess > 0, level, np.inf)
            return level - np.log(np.maximum(1 + excess / price, 0))

        try:
            question = self._formula.question(level, target, (center, weights, risk), price)
        except (UntraceableError, RecursionError) as error:
            return ProofOutcome(False, reason=f"the target cannot be enclosed ({error})")
        return self._exclude(question, -math.inf if price else level, breaks, boxes)[0]

    def _exclude(
        self,
        question: Any,
        lowest: float,
        breaks: Callable[[Array], Any],
        most: float,
        regions: Array | None = None,
    ) -> tuple[ProofOutcome, tuple[Array, Array]]:
        """The verdict, and the boxes not excluded with their margins.

        ``breaks`` gives the log-likelihood at which each node would break the claim. The boxes with
        the lowest bounds go first, so that a missed peak is met before lesser ones.
        """
        boxes, margins = self._open[max(level for level in self._open if level <= lowest)]
        margins = np.where(np.isfinite(margins), margins, 0.0)
        regions = np.empty((0, *boxes.shape[1:])) if regions is None else regions
        aside: list[tuple[Array, Array]] = []
        verdict, last, start, bar = ProofOutcome(True), self.boxes + most, self.work, None
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
            while len(boxes) and verdict.proved:
                if self.work >= self._budget or self.boxes >= last or len(boxes) > _MAX_OPEN:
                    verdict = ProofOutcome(False, reason="the proof's budget ran out")
                    break
                # Small rounds at first, since a node that breaks the claim makes the rest needless.
                work = min(max((self.work - start) / 8, _ROUND / 16), _ROUND)
                work = max(work, min(len(boxes) // 128 * question.cost, 10 * _ROUND))
                count = min(max(int(work / question.cost), 1), len(boxes))
                if count < len(boxes):
                    order = np.argpartition(margins, count)
                    boxes, margins = boxes[order], margins[order]
                step = question.advance(boxes[:count], regions)
                self.boxes += count
                self.work += count * question.cost + 30_000

                children, found = step.children, step.margins
                if not (still_open := np.isfinite(found)).all():
                    aside.append((children[~still_open], found[~still_open]))
                    children, found = children[still_open], found[still_open]
                boxes = np.concatenate([boxes[count:], children])
                margins = np.concatenate([margins[count:], found])
                if (node := self._counterexample(step, breaks)) is not None:
                    verdict = ProofOutcome(False, node)
                elif step.margins.min(initial=0) == -np.inf:
                    verdict = ProofOutcome(
                        False, reason="rounding hides whether a point reaches the level"
                    )

                if bar is None and self.work - start > 5e8:
                    from tqdm import tqdm

                    layout = "Proving: {percentage:3.0f}% of the budget used{postfix}"
                    bar = stack.enter_context(
                        tqdm(total=self._budget, bar_format=layout, disable=None, leave=False)
                    )
                if bar is not None:
                    bar.set_postfix_str(f"{len(boxes):,} boxes open", refresh=False)
                    bar.update(min(self.work, self._budget) - bar.n)
        left = zip((boxes, margins), *aside, strict=True)
        return verdict, (np.concatenate(next(left)), np.concatenate(next(left)))

    def _counterexample(self, step: Any, breaks: Callable[[Array], Any]) -> Array | None:
        """The likeliest of a step's promising nodes that breaks the claim, by the model itself."""
        # The expected excess includes the error of the enclosure, so a large round tries anyway.
        excesses = np.nan_to_num(step.excesses, nan=np.inf, posinf=np.inf)
        count = max(
            np.count_nonzero(excesses <= 0),
            min(len(excesses) // 128 * 8, np.count_nonzero(excesses < np.inf)),
        )
        if not count:
            return None
        nodes = step.nodes[np.argsort(excesses)[:count], : len(self._to_set)]
        with contextlib.suppress(LeastfavError):  # the target may be undefined outside the set
            nodes = nodes[breaks(nodes) < np.inf]
        if len(nodes) and len(nodes := self._members(nodes)[:64]):
            heights = self._model.log_likelihood(self._y, nodes)
            if (broken := heights >= breaks(nodes)).any():
                return np.array(nodes[broken][heights[broken].argmax()])
        return None

    def _values(self, target: Part, nodes: Array) -> Array:
        return target.evaluate(nodes, self._model.parameters).reshape(len(nodes), -1)

    def _members(self, nodes: Array) -> Array:
        return nodes[members_among(self._set, nodes[:, self._to_set])]

    def _examples(self, root: Array) -> Array:
        """Members at which formulas are checked. Within a vast range they are of ordinary size."""
        lower, upper = root
        shares = np.random.default_rng(0).random((24, len(lower)))
        vast = (lower >= 0) & (upper > 1e12 * lower) & (upper > 1e12)
        nodes = np.where(
            vast, np.clip(0.5 + shares, lower, upper), lower + shares * (upper - lower)
        )
        if len(nodes := self._members(nodes)) < 6:
            nodes = np.asarray(self._set.sample(6, 0))[:, np.argsort(self._to_set)]
        return nodes[:6]
