"""Give a range to each parameter that the user's set leaves out."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit


def ranges_of(uncertainty: Any) -> dict[str, tuple[Any, ...]]:
    """Of a set's bounding box, as `Box` takes them; none for None."""
    if uncertainty is None:
        return {}
    box = toolkit.bounds_of(uncertainty)
    parts = zip(box.parameters, box.lower, box.upper, box.log_scaled, strict=True)
    return {name: (float(a), float(b), *["log"] * int(log)) for name, a, b, log in parts}


def is_plain(uncertainty: Any) -> bool:
    """Whether there is no set, or it fills its ranges."""
    return uncertainty is None or toolkit.bounds_of(uncertainty) is uncertainty


def ties(uncertainty: Any, name: str | None) -> bool:
    """Whether the range of that parameter in the set may depend on the other parameters."""
    if is_plain(uncertainty):
        return False
    if isinstance(uncertainty, _Product):
        return ties(uncertainty.first, name)
    if hasattr(uncertainty, "whole"):
        return name in uncertainty.condition.parameters or ties(uncertainty.whole, name)
    return name in uncertainty.parameters


def is_flat(evaluation: lf.Evaluation) -> bool:
    """Whether it is the search of a set with no volume, such as a simplex."""
    return isinstance(evaluation, toolkit.Survey) and evaluation.cube.ties is not None


def completed(uncertainty: Any, evaluation: lf.Evaluation) -> Any:
    """The set, with the model's own ranges for the parameters that it lacks."""
    model, given = evaluation.model, ranges_of(uncertainty)
    if not (missing := [name for name in model.parameters if name not in given]):
        return uncertainty
    offered = (
        model.suggested_ranges(evaluation.y) if isinstance(model, toolkit.SuggestsRanges) else {}
    )
    if lacking := [name for name in missing if name not in offered]:
        raise needs_ranges(lacking)
    return _joined(uncertainty, {name: offered[name] for name in missing})


def needs_ranges(names: Sequence[str]) -> lf.InputError:
    example = ", ".join(f"{name}=(low, high)" for name in names[:3])
    return lf.InputError(
        f"The box needs a range for {', '.join(names)}, as in Box({example}). A range may be wide: "
        'give one of several decades as (1e-3, 1e3, "log").'
    )


def _joined(uncertainty: Any, more: Mapping[str, Sequence[Any]]) -> Any:
    if is_plain(uncertainty):
        return lf.Box(**ranges_of(uncertainty), **more)
    if hasattr(uncertainty, "whole"):  # the proof can read the conditions of `where`
        return attrs.evolve(uncertainty, whole=_joined(uncertainty.whole, more))
    return _Product(uncertainty, lf.Box(**more))


@attrs.frozen(eq=False)
class _Product(lf.UncertaintySet):
    first: Any
    second: lf.Box

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.first.parameters, *self.second.parameters)

    def contains(self, member: Any) -> Any:
        points = np.atleast_2d(lf.checks.by_name(member, self.parameters, "member"))
        ours, others = np.split(points, [len(self.first.parameters)], axis=1)
        return toolkit.members_among(self.first, ours) & self.second.contains(others)

    def sample(self, size: int, rng: toolkit.Seed = None) -> Array:
        generator = lf.checks.as_generator(rng)
        return np.hstack([part.sample(size, generator) for part in (self.first, self.second)])

    def bounding_box(self) -> lf.Box:
        return lf.Box(**ranges_of(self.first), **ranges_of(self.second))


def names_of(model: lf.ParametricModel, uncertainty: Any) -> tuple[str, ...]:
    """The parameters in the order of the set, and then those that it leaves out."""
    return tuple(dict.fromkeys([*getattr(uncertainty, "parameters", ()), *model.parameters]))
