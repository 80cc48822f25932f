"""From a sample to its best fit, by the shortest way that is sure of it."""

from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_conformity.intervals.profiling import maximum as maxima
from leastfav_conformity.intervals.profiling.maximum import Maximum
from leastfav_conformity.intervals.profiling.ranges import completed, is_plain, ranges_of
from leastfav_conformity.refutation import require_plausible


def find_maximum(
    model: lf.ParametricModel,
    y: Any,
    uncertainty: Any,
    search: dict[str, Any],
    *,
    must_search: bool,
    bends: bool,
) -> Maximum:
    """Its ``evaluation`` is a `Survey`, unless the likelihood is known to have one peak only.

    A linear regression in a box is searched all the same if its target ``bends``, for the proof.
    """
    ranges = ranges_of(uncertainty)
    middle = [np.mean(ranges[name][:2]) if name in ranges else 1.0 for name in model.parameters]
    evaluation = lf.Evaluation(model, y, [middle])
    form, found = maxima.least_squares(evaluation), None
    if form is not None and form.scale is not None and form.scale not in ranges:
        fixed = sum(low == high for low, high, *_ in ranges.values())
        _require_residuals(evaluation, len(model.parameters) - 1 - fixed)
    if is_plain(uncertainty) and not must_search:
        if form is not None and form.linear:
            is_boxed = {*model.parameters} <= {*ranges, form.scale} and len(ranges) < 16
            found = None if bends and is_boxed else maxima.of_linear(evaluation, ranges, form)
        elif isinstance(model, toolkit.IsConcave):
            found = maxima.of_concave(evaluation, ranges)
    if found is not None and (found.is_smooth or not _can_search(found, ranges)):
        require_plausible(evaluation.at(found.node[None]))
        return found
    whole = completed(uncertainty, evaluation)
    starts = _filled(search["starts"], uncertainty, whole)
    survey = toolkit.maximize_likelihood(model, y, whole, effort=search["effort"], starts=starts)
    require_plausible(survey)
    return found or maxima.of_survey(survey)


def _can_search(found: Maximum, ranges: dict[str, Any]) -> bool:
    """A best fit on a face may be one that the data refute, which the search's checks tell."""
    return len(ranges) == len(found.node) <= 16


def _require_residuals(evaluation: lf.Evaluation, coefficients: int) -> None:
    if (count := int((~np.isnan(evaluation.y)).sum())) <= coefficients:
        raise lf.InputError(
            f"y has {count} observations for {coefficients} coefficients, which leaves none to "
            "tell the scale of the noise. Give that scale as a number, or fix some coefficients."
        )


def _filled(starts: Any, given: Any, whole: Any) -> Any:
    """The user's starts, with the middle of each range that the model supplied."""
    if starts is None or whole is given:
        return starts
    box = toolkit.bounds_of(whole)
    rows = np.tile(box.from_unit(np.full(len(box.parameters), 0.5)), (len(starts), 1))
    rows[:, : starts.shape[1]] = starts
    return rows
