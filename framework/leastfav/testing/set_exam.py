"""The exam for uncertainty sets."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.sets import UncertaintySet
from leastfav.inputs.errors import MissingAbilityError
from leastfav.testing.exam import Case, Exam, for_all_cases, is_repeatable, survives_pickling
from leastfav.testing.outcomes import Skip, Violation, show
from leastfav.testing.strategies import seeds


@for_all_cases
def sample_has_the_size(exam: "SetExam", size: int, seed: int) -> None:
    if (found := len(exam.subject.sample(size, np.random.default_rng(seed)))) != size:
        raise Violation(f"sample gave {found} members.")


@for_all_cases
def samples_are_members(exam: "SetExam", size: int, seed: int) -> None:
    for member in exam.subject.sample(size, np.random.default_rng(seed)):
        if member not in exam.subject:
            raise Violation("sample gave a member that contains rejects.", member=member)


def outsiders_are_rejected(exam: "SetExam") -> None:
    if not len(exam.outside):
        raise Skip("no points were given as outside")
    for point in exam.outside:
        if point in exam.subject:
            raise Violation("contains accepts a point that was given as outside.", point=point)


@for_all_cases
def batch_matches_single(exam: "SetExam", size: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    members = exam.subject.sample(size, rng)
    if not isinstance(members, np.ndarray) or members.ndim < 2 or members.dtype == object:
        raise Skip("the members are not points")
    # Members, and points that have been moved far enough for most to have left the set.
    moved = members + (1 + np.abs(members)) * rng.normal(0, 3, members.shape)
    points = np.concatenate([members, moved])
    together = np.asarray(exam.subject.contains(points.copy()))
    alone = np.array([point in exam.subject for point in points.copy()])
    if not np.array_equal(together, alone):
        message = f"contains gives {show(together)} for a stack, but {show(alone)} one by one."
        raise Violation(message, points=points)


@for_all_cases
def bounds_hold_the_members(exam: "SetExam", size: int, seed: int) -> None:
    """Estimators look nowhere else, so a member beyond the bounds would void their guarantees."""
    subject, rng = exam.subject, np.random.default_rng(seed)
    if not isinstance(members := subject.sample(size, rng), np.ndarray) or members.dtype == object:
        raise Skip("the members are not points")
    try:
        box = subject.bounding_box()
    except MissingAbilityError as error:
        raise Skip("the set has no bounding_box") from error
    if tuple(getattr(subject, "parameters", box.parameters)) != box.parameters:
        raise Violation(f"bounding_box must have the set's parameters, in order, not {box}.")
    # Members pushed outward as well, since a sample seldom reaches the edge.
    pushed = members + (members - members.mean(axis=0)) * rng.exponential(0.5, (size, 1))
    for point in np.vstack([members, pushed[np.asarray(subject.contains(pushed), dtype=bool)]]):
        if ((point < box.lower) | (point > box.upper)).any():
            raise Violation(f"This member lies outside {box}.", member=point)


def _numbers(member: Any) -> Array:
    """Every number in a member, which may be an object such as a distribution."""
    if attrs.has(type(member)):
        member = attrs.astuple(member, recurse=False)
    elif hasattr(member, "__dict__"):
        member = vars(member)
    if isinstance(member, dict):
        member = list(member.values())
    if isinstance(member, list | tuple):
        return np.concatenate([np.empty(0), *map(_numbers, member)])
    values = np.ravel(member)
    return values.astype(float) if values.dtype.kind in "biuf" else np.empty(0)


@attrs.frozen(eq=False, slots=False)
class SetExam(Exam):
    """The laws of an uncertainty set. ``outside`` lists some things that are not members."""

    laws = (
        sample_has_the_size,
        samples_are_members,
        outsiders_are_rejected,
        batch_matches_single,
        bounds_hold_the_members,
        is_repeatable,
        survives_pickling,
    )

    outside: Sequence[Any] = attrs.field(default=(), kw_only=True)

    def __attrs_post_init__(self) -> None:
        checks.instance_of(self.subject, "uncertainty", UncertaintySet, "Ball(radius=1)")

    def cases(self) -> st.SearchStrategy[Case]:
        return st.fixed_dictionaries({"size": st.sampled_from([1, 2, 3, 8, 50]), "seed": seeds()})

    def answers(self, subject: Any, **case: Any) -> dict[str, Any]:
        members = subject.sample(case["size"], np.random.default_rng(case["seed"]))
        return {"sample": _numbers(members), "contains": [m in subject for m in members]}
