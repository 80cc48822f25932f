"""Lay terms out as the arrays that the compiled interpreter reads."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.terms import Op, Term, scaled
from leastfav.toolkit.proof import _forms as forms
from leastfav.toolkit.proof._forms import CENTER, FIRST, ONES, SECOND

Monomial = tuple[int, ...]

MAX_CELLS = 50_000_000
_MAX_PAIRS = 150
"""A product with more pairs of parameters than this keeps its first degree only."""


class Slot(NamedTuple):
    """Where a term lies in memory."""

    first_row: int
    monomials: tuple[Monomial, ...]

    def row(self, monomial: Monomial) -> int:
        return self.first_row + CENTER + (1 + self.monomials.index(monomial) if monomial else 0)


class Tape:
    """The instructions that enclose ``outputs``, each a term and the size to which it is repeated.

    Only the ``free`` parameters get monomials. Instructions that involve no parameter come first,
    and there are ``fixed`` of them.
    """

    def __init__(
        self, outputs: Sequence[tuple[Term, int]], free: Sequence[int], linear: Collection[int] = ()
    ) -> None:
        self._free, self._linear, self._rows = set(free), set(linear), forms.SHARED_ROWS
        self._slots: dict[tuple[Term, int], Slot] = {}
        self._steps: list[tuple[bool, list[int], float]] = []
        self._products: list[tuple[int, ...]] = []
        self._constants: list[tuple[int, Any]] = []
        self._guarded = _guarded([term for term, _ in outputs])
        self.slots = [self._place(term, size) for term, size in outputs]

        steps = sorted(self._steps, key=lambda step: step[0])
        self.fixed = sum(not varies for varies, _, _ in steps)
        self.instructions = np.array([step[1] for step in steps], dtype=np.int64).reshape(
            -1, forms.FIELDS
        )
        self.details = np.array([step[2] for step in steps], dtype=float)
        self.products = np.array(self._products, dtype=np.int64).reshape(-1, forms.PRODUCT_FIELDS)
        width = max((size for _, size in self._slots), default=1)
        if self._rows * width > MAX_CELLS:
            raise UntraceableError("the enclosure would take too much memory")
        self.memory = np.zeros((self._rows, width))
        self.memory[ONES] = 1
        for row, values in self._constants:
            _fill(
                self.memory[row : row + CENTER + 1, : len(values) if len(values) > 1 else None],
                values,
            )

    @property
    def cost(self) -> int:
        """About the nanoseconds that one box takes."""
        tape = self.instructions[self.fixed :]
        passes = tape[:, forms.STOP] - tape[:, forms.START] + 2 * tape[:, forms.COUNT]
        each = 8 + passes // 4 + 35 * (tape[:, forms.CODE] >= Op.EXP)
        return int(each @ (tape[:, forms.WIDTH] + 6))

    def enclose(self, box: Any) -> None:
        forms.enclose(self.instructions, self.details, self.products, self.memory, box, 0)

    def _place(self, term: Term, size: int) -> Slot:
        if (slot := self._slots.get((term, size))) is None:
            slot = self._slots[term, size] = self._emit(term, size)
        return slot

    def _reserve(self, monomials: Any) -> Slot:
        slot = Slot(self._rows, tuple(sorted(monomials, key=lambda m: (len(m), m))))
        self._rows += CENTER + 1 + len(slot.monomials)
        return slot

    def _emit(self, term: Term, size: int) -> Slot:
        if term.op is Op.CONSTANT:
            self._constants.append(((slot := self._reserve(())).first_row, term.detail))
            return slot
        op = Op.REPEAT if term.size < size else term.op
        if op is Op.REPEAT:
            args = [self._place(term, 1)]
        else:
            args = [self._place(arg, arg.size if op is Op.SUM else size) for arg in term.args]

        # Each product adds halves × three rows of memory to the row of a monomial.
        products: list[tuple[Monomial, int, int, int, int]] = []
        pairs: list[tuple[Monomial, Monomial]] = []
        whole = False
        a, b = (args[0], args[-1]) if args else (None, None)
        if op is Op.ADD:
            for arg, halves in zip(args, (2, 2 * term.detail), strict=True):
                products += [(m, arg.row(m), ONES, ONES, halves) for m in ((), *arg.monomials)]
        elif op is Op.WHERE:
            for arg, chosen in zip(args[1:], (FIRST, SECOND), strict=True):
                products += [(m, arg.row(m), chosen, ONES, 2) for m in ((), *arg.monomials)]
        elif a and b and (op is Op.MULTIPLY or op >= Op.SQUARE):
            if op not in (Op.ABS, Op.RAMP):
                pairs = [(p, q) for p in a.monomials for q in b.monomials if len(p + q) == 2]
                pairs = pairs if len(pairs) <= _MAX_PAIRS else []
            weight = ONES if op is Op.MULTIPLY else SECOND
            for p, q in pairs:
                if p == q:  # δ² is half of 2δ² − 1, plus a half
                    products += [(m, a.row(p), b.row(q), weight, 1) for m in (p + q, ())]
                elif op is Op.MULTIPLY or p < q:
                    halves = 2 if op is Op.MULTIPLY else 4
                    products.append((tuple(sorted(p + q)), a.row(p), b.row(q), weight, halves))
            for x, y in ((a, b), (b, a)) if op is Op.MULTIPLY and pairs else ():
                if all(len(p) == 1 and p[0] in self._linear for p in x.monomials) and not any(
                    self._linear.intersection(q) for q in y.monomials
                ):
                    third = itertools.product(x.monomials, (q for q in y.monomials if len(q) == 2))
                    products += [(q + p, x.row(p), y.row(q), ONES, 2) for p, q in third]
                    whole = True
            if op is Op.MULTIPLY:
                products += [(m, b.row(m), a.row(()), ONES, 2) for m in b.monomials]
                products += [(m, a.row(m), b.row(()), ONES, 2) for m in (*a.monomials, ())]
            else:
                products += [(m, a.row(m), FIRST, ONES, 2) for m in a.monomials]

        if op is Op.PARAMETER:
            slot = self._reserve([(term.detail,)] if term.detail in self._free else [])
        elif a and op in (Op.REPEAT, Op.SUM):
            slot = self._reserve(a.monomials)
        else:
            slot = self._reserve({product[0] for product in products} - {()})
        start = len(self._products)
        self._products += [(slot.row(m), *rest) for m, *rest in products]
        rows = [arg.first_row for arg in args] + [x.size for x in term.args if op is Op.SUM]
        counts = sum(len(m) == 1 for m in slot.monomials), len(slot.monomials)
        instruction = [op, size, slot.first_row, *(*rows, 0, 0, 0)[:3], start, len(self._products)]
        instruction += [*counts, bool(pairs) + whole, term in self._guarded]
        # A change of sign is exact, which matters where a parameter is compared with data.
        factor, rest = scaled(term)
        detail = float((np.abs(factor) == 1).all()) if rest is not term else term.detail
        self._steps.append((bool(term.parameters), instruction, detail))
        return slot


def _fill(rows: Any, values: Any) -> None:
    """The form of constants. NaN stands for any number, and infinity for any huge one."""
    finite = np.abs(values) < forms.HUGE / 4
    if finite.all():
        rows[[forms.LOW, forms.HIGH, CENTER]] = values
        return
    unknown = np.isnan(values)
    rows[forms.LOW] = np.where(unknown, -np.inf, np.minimum(values, forms.HUGE))
    rows[forms.HIGH] = np.where(unknown, np.inf, np.maximum(values, -forms.HUGE))
    rows[CENTER], rows[forms.ERROR] = np.where(finite, values, 0), np.where(finite, 0, np.inf)


def _guarded(outputs: list[Term]) -> set[Term]:
    """Comparisons that may meet a NaN, which makes them false, and the terms that may cause it."""
    causes: dict[Term, frozenset[Term]] = {}
    guarded: set[Term] = set()

    def visit(term: Term) -> frozenset[Term]:
        if term not in causes:
            partial = term.op in (Op.LOG, Op.LOG1P_RATIO) or (
                term.op is Op.POWER and term.detail % 1
            )
            causes[term] = frozenset([term] if partial else []).union(*map(visit, term.args))
            if term.op is Op.STEP and causes[term]:
                guarded.update(causes[term], [term])
        return causes[term]

    for output in outputs:
        visit(output)
    return guarded
