"""The exam for conformity indices."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.constraints import Constraint, Convex, Evidence, Exactly, Rows, Support
from leastfav.core.evaluation import Evaluation
from leastfav.core.indices import ConformityIndex
from leastfav.core.sets import Box
from leastfav.inputs.errors import ContradictionError
from leastfav.studies.designs import as_example
from leastfav.testing.exam import SHARED_LAWS, Case, Exam, agree, for_all_cases
from leastfav.testing.experiment import Experiment
from leastfav.testing.laws import statistics
from leastfav.testing.normal import Normal
from leastfav.testing.outcomes import Skip, Violation, show

_ROUNDING = 1e-9


def _priors(size: int) -> Array:
    """Single atoms and mixtures, the same on every call."""
    rng = np.random.default_rng(0)
    atoms = np.zeros((min(size, 8), size))
    atoms[range(len(atoms)), np.sort(rng.permutation(size)[: len(atoms)])] = 1
    halves = (atoms + np.roll(atoms, 1, axis=0))[:3] / 2
    return np.vstack([atoms, halves, np.full(size, 1 / size), rng.dirichlet([0.5] * size, 3)])


@for_all_cases
def constraint_is_well_formed(exam: "IndexExam", y: Array, nodes: Array) -> None:
    match constraint := exam.constraint(y, nodes):
        case (
            Support(margin=entries)
            | Rows(matrix=entries)
            | Exactly(prior=entries)
            | Evidence(log_likelihood=entries)
        ):
            if entries.shape[-1] != len(nodes):
                raise Violation(f"The last axis must run over nodes; the shape is {entries.shape}.")
        case Convex():
            for prior in _priors(len(nodes)):
                value, slope = constraint.value_and_subgradient(prior)
                if np.shape(slope) != prior.shape or not np.isfinite([value, *slope]).all():
                    raise Violation(
                        "value_and_subgradient must give a finite number and one for each node, "
                        f"not {show(value)} and {show(slope)}.",
                        prior=prior,
                    )
        case _:
            raise Violation(f"constraint must give Support, Rows or Convex, not {constraint!r}.")


@for_all_cases
def value_matches_constraint(exam: "IndexExam", y: Array, nodes: Array) -> None:
    """One threshold on the value, from above or from below, must give the constraint."""
    index, constraint = exam.subject, exam.constraint(y, nodes)
    if type(index).value is ConformityIndex.value and exam.threshold is None:
        raise Skip("the index has no value of its own")
    sides: dict[bool, list[tuple[float, Array | None]]] = {True: [], False: []}
    for prior in _across_the_boundary(constraint, len(nodes)):
        value = float(index.value(exam.experiment.model, y.copy(), nodes.copy(), prior))
        if np.isnan(value):
            raise Violation("value is NaN.", prior=prior)
        excess = constraint.excess(prior)
        if abs(excess) > _ROUNDING or (excess == 0 and isinstance(constraint, Support)):
            sides[excess <= 0].append((value, prior))
    if not all(sides.values()):
        raise Skip("no case had both a prior that conforms and one that does not")
    inside, outside = (sorted(sides[side], key=lambda pair: pair[0]) for side in (True, False))
    middle = [] if exam.threshold is None else [exam.threshold]
    if _ascend(inside[-1][0], *middle, outside[0][0]):
        return
    if _ascend(outside[-1][0], *middle, inside[0][0]):
        return
    rising = inside[-1][0] - outside[0][0] <= outside[-1][0] - inside[0][0]
    raise Violation(
        f"{'The threshold does not separate' if middle else 'No threshold separates'} the priors "
        f"that the constraint accepts, with values from {inside[0][0]:.7g} to {inside[-1][0]:.7g}, "
        f"from those that it rejects, from {outside[0][0]:.7g} to {outside[-1][0]:.7g}.",
        accepted=inside[-1 if rising else 0][1],
        rejected=outside[0 if rising else -1][1],
    )


def _ascend(*values: float) -> bool:
    return all(a <= b or agree(a, b, _ROUNDING) for a, b in itertools.pairwise(values))


def _across_the_boundary(constraint: Constraint, size: int) -> Iterator[Array]:
    """Priors of all sorts, and pairs that straddle the boundary, where a mismatch must show."""
    priors = _priors(size)
    yield from priors
    conforms = np.array([constraint.excess(prior) <= 0 for prior in priors])
    for inside, outside in zip(itertools.cycle(priors[conforms]), priors[~conforms][:4]):
        for _ in range(14):
            middle = (inside + outside) / 2
            inside, outside = (
                (inside, middle) if constraint.excess(middle) > 0 else (middle, outside)
            )
        yield from (inside, outside)


def _convex(exam: "IndexExam", y: Array, nodes: Array) -> Convex:
    if not isinstance(constraint := exam.constraint(y, nodes), Convex):
        raise Skip("the constraint is not given as Convex")
    return constraint


def _prior_pairs(size: int) -> Iterator[tuple[Array, Array]]:
    priors = _priors(size)
    for shift in 1, 5:
        yield from zip(priors, np.roll(priors, -shift, axis=0), strict=True)


@for_all_cases
def value_is_convex(exam: "IndexExam", y: Array, nodes: Array) -> None:
    function = _convex(exam, y, nodes).value_and_subgradient
    for one, other in _prior_pairs(len(nodes)):
        first, middle, last = (function(prior)[0] for prior in (one, (one + other) / 2, other))
        if middle - (first + last) / 2 > 1e-7 * (abs(first) + abs(last)) + 1e-12:
            message = (
                f"The values are {first:.7g} and {last:.7g}, but {middle:.7g} halfway between."
            )
            raise Violation(message, one=one, other=other)


@for_all_cases
def subgradient_is_valid(exam: "IndexExam", y: Array, nodes: Array) -> None:
    """The solver's certificate is made of these tangents, so each must stay below the function."""
    function = _convex(exam, y, nodes).value_and_subgradient
    for prior, toward in _prior_pairs(len(nodes)):
        value, slope = function(prior.copy())
        rounding = 1e-8 * (abs(value) + np.abs(slope).max()) + 1e-12
        for other in (prior + step * (toward - prior) for step in (1, 0.03, 0.001)):
            tangent, true = value + np.dot(slope, other - prior), function(other)[0]
            if tangent > true + rounding:
                raise Violation(
                    f"The tangent at prior reaches {tangent:.9g} at other, above the value there, "
                    f"{true:.9g}. It would cut off priors that conform.",
                    prior=prior,
                    subgradient=np.asarray(slope),
                    other=other,
                )


@for_all_cases
def maximizer_is_valid(exam: "IndexExam", y: Array, nodes: Array) -> None:
    """Its prior conforms, and no conforming prior gains more than its bound."""
    constraint = _convex(exam, y, nodes)
    if constraint.maximizer is None:
        raise Skip("the constraint has no maximizer")
    gain = exam.rng("gain").standard_normal(len(nodes))
    best, bound = constraint.maximizer(gain.copy(), constraint.at_most) or (None, -np.inf)
    if best is not None and constraint.excess(best) > 1e-7 * abs(constraint.at_most) + _ROUNDING:
        raise Violation("The prior of maximizer does not conform.", gain=gain, prior=best)
    rivals = [p for p in _across_the_boundary(constraint, len(nodes)) if constraint.excess(p) <= 0]
    for prior in rivals if best is None else [best, *rivals]:
        if gain @ prior > bound + _ROUNDING:
            message = f"The bound is {bound:.9g}, but a conforming prior gains {gain @ prior:.9g}."
            raise Violation(message, gain=gain, prior=prior)


@for_all_cases
def order_of_nodes_is_irrelevant(exam: "IndexExam", y: Array, nodes: Array) -> None:
    if exam.experiment.listed_nodes is not None:
        raise Skip("the nodes of a finite set are taken in their order")
    forward, backward = exam.constraint(y.copy(), nodes.copy()), exam.constraint(y, nodes[::-1])
    for prior in _priors(len(nodes)):
        if not agree(one := forward.excess(prior), other := backward.excess(prior[::-1]), 1e-6):
            message = f"The excess is {one:.7g}, but {other:.7g} with nodes and prior reversed."
            raise Violation(message, prior=prior)


@for_all_cases
def constraint_on_matches_constraint(exam: "IndexExam", y: Array, nodes: Array) -> None:
    model, direct = exam.experiment.model, exam.constraint(y.copy(), nodes.copy())
    shared = exam.subject.constraint_on(Evaluation(model, y, nodes))
    for prior in _priors(len(nodes)):
        if not agree(one := direct.excess(prior), other := shared.excess(prior)):
            message = f"The excess is {one:.7g} by constraint, but {other:.7g} by constraint_on."
            raise Violation(message, prior=prior)


def confidence_holds(exam: "IndexExam") -> None:
    """The prior that is concentrated on the truth conforms as often as the constraint says."""
    experiment, rng = exam.experiment, exam.rng("confidence")
    nodes = (
        experiment.nodes(64, rng) if experiment.listed_nodes is None else experiment.listed_nodes
    )
    for truth in rng.integers(len(nodes), size=3):
        prior, rejected, allowed = (np.arange(len(nodes)) == truth) * 1.0, [], 0.0
        for _ in range(exam.count(800)):
            constraint = exam.constraint(experiment.draw(nodes[truth], rng), nodes.copy())
            if constraint.confidence is None:
                raise Skip("the constraint claims no confidence")
            slack = 1 if constraint.exact else statistics.APPROXIMATE
            rejected.append(constraint.excess(prior) > _ROUNDING)
            allowed = max(allowed, 1 - constraint.confidence)
        if statistics.is_more_frequent(rejected, allowed * slack):
            raise Violation(
                f"The true value conforms in {1 - np.mean(rejected):.1%} of {len(rejected)} "
                f"samples, but the constraint claims {1 - allowed:.1%}.",
                truth=experiment.named(nodes[truth]),
            )


@attrs.frozen(eq=False, slots=False)
class IndexExam(Exam):
    """The laws of a conformity index, on a ``model`` and its set: by default `Normal`.

    A FiniteSet is used as it stands, and nodes are drawn from any other set. ``threshold``
    is the `value` at which priors stop conforming, if that is a known number.
    """

    laws = (
        constraint_is_well_formed,
        value_matches_constraint,
        value_is_convex,
        subgradient_is_valid,
        maximizer_is_valid,
        order_of_nodes_is_irrelevant,
        constraint_on_matches_constraint,
        confidence_holds,
        *SHARED_LAWS,
    )

    model: Any = None
    uncertainty: Any = None
    y: Any = attrs.field(default=None, kw_only=True, **checks.checked(as_example, optional=True))
    threshold: float | None = attrs.field(
        default=None, kw_only=True, **checks.checked(checks.as_number, optional=True)
    )

    def __attrs_post_init__(self) -> None:
        checks.instance_of(self.subject, "index", ConformityIndex, "an instance of your index")
        self.subject.check(self.experiment.model)

    @cached_property
    def experiment(self) -> Experiment:
        if self.model is not None:
            return Experiment(self.model, self.uncertainty, self.y)
        usual = Box(mu=(-2, 2), sigma=(0.1, 10, "log"))
        return Experiment(Normal(), usual if self.uncertainty is None else self.uncertainty, self.y)

    def constraint(self, y: Array, nodes: Array, index: Any = None) -> Constraint:
        try:
            found: Constraint = (index or self.subject).constraint(self.experiment.model, y, nodes)
        except ContradictionError as error:
            raise Skip(str(error)) from error
        return found

    def cases(self) -> st.SearchStrategy[Case]:
        experiment, listed = self.experiment, self.experiment.listed_nodes
        typical = experiment.nodes(4, self.rng("typical")) if listed is None else listed

        def accepts(y: Array) -> bool:
            with contextlib.suppress(Exception):
                excess = self.constraint(y, typical.copy()).excess(_priors(len(typical))[0])
                return not np.isnan(excess) and experiment.is_possible(y)
            return False

        return experiment.cases(
            experiment.node_lists(8) if listed is None else st.just(listed), accepts
        )

    def answers(self, subject: Any, **case: Any) -> dict[str, Any]:
        constraint = self.constraint(**case, index=subject)
        priors = _priors(len(case["nodes"]))[::3]
        return {"The constraint's excess": np.array([constraint.excess(p) for p in priors])}
