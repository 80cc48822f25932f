"""The best fit, the shape of the likelihood there, and the other good points known so far."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity.intervals.profiling.coordinates import Coordinates
from leastfav_conformity.intervals.profiling.newton import maximize
from leastfav_conformity.intervals.profiling.objectives import Concave, Objective, Squares
from leastfav_conformity.intervals.profiling.ranges import is_plain, ranges_of, ties

FAR = 25.0
"""The ratio within which a rival peak or a loss of information spoils the usual formulas."""

_ONE = np.zeros(1, dtype=int)
_MAX_KNOWN = 4096
_ACROSS_KINKS = 1.5


@attrs.define(eq=False, slots=False)
class Maximum:
    """Ratios are twice the fall of the log-likelihood from its value at ``point``."""

    objective: Any
    point: Array
    value: float
    """The objective's, which differs from `log_likelihood` by a constant."""
    information: Array
    covariance: Array
    """The inverse of ``information``, kept finite along directions that have none."""
    points: Array
    """With their ``ratios``. Profiles start from these, and add to them."""
    ratios: Array
    rivals: Array
    """The other peaks within `FAR`."""
    is_smooth: bool
    """Whether it is a peak inside the set, with curvature in every direction."""
    recession: Array | None = None
    """Where the likelihood has no maximum: a direction in which it rises for ever."""

    @property
    def coordinates(self) -> Coordinates:
        return self.objective.coordinates  # type: ignore[no-any-return]

    @property
    def evaluation(self) -> lf.Evaluation:
        return self.objective.evaluation  # type: ignore[no-any-return]

    @property
    def has_curvature(self) -> bool:
        """Whether it is smooth, or looks so from the distance of a standard error."""
        return self.is_smooth or self.objective.is_kinked

    @cached_property
    def node(self) -> Array:
        return self.coordinates.nodes(self.point)

    @cached_property
    def log_likelihood(self) -> float:
        return float(self.evaluation.at(self.node[None]).log_likelihood[0])

    @cached_property
    def count(self) -> int:
        """Of the observations. Each row of a table is one, unless the rows are steps in time."""
        y, model = self.evaluation.y, self.evaluation.model
        present = ~np.isnan(y).reshape(len(y), -1)
        return int(present.sum() if model.is_series else present.any(axis=1).sum())

    @property
    def scale_axis(self) -> int | None:
        return self.objective.scale_axis  # type: ignore[no-any-return]

    @cached_property
    def seed(self) -> int:
        """Of the simulations. A fixed one would repeat its error in every study, and bias the
        level. This one follows the data, though not their order or units."""
        y = np.sort(self.evaluation.y[np.isfinite(self.evaluation.y)])
        pattern = (y - y[0]) / np.ptp(y) if len(y) > 2 and y[0] < y[-1] else y
        return zlib.crc32((pattern.round(3) + 0.0).tobytes())

    @cached_property
    def center(self) -> "Maximum":
        """Where to measure a target's slopes. Far along a recession, functions are flat or huge,
        so there it is the same likelihood seen from a point whose ratio is about 1."""
        if self.recession is None:
            return self
        steps = np.arange(0.5, 200, 0.5)[:, None] * self.recession
        points = self.coordinates.clip(self.point - steps)
        ratios = self.ratios_at(points)
        if not (place := int((ratios > 1).argmax())):
            return self
        seen = _at(self.objective, points[place - 1], np.diag(1e-14 / self.objective.widths**2))
        seen = attrs.evolve(
            self, point=seen.point, information=seen.information, covariance=seen.covariance
        )
        seen.add(seen.point[None], ratios[place - 1 : place])
        return seen

    def root(self, ratios: Any) -> Array:
        """How many standard errors away the ratios are reached, if the model is nearly linear."""
        ratios = np.maximum(ratios, 0)
        if self.scale_axis is not None:
            ratios = self.count * np.expm1(np.minimum(ratios / self.count, 600))
        return np.asarray(np.sqrt(ratios))

    def ratios_at(self, points: Array) -> Array:
        return np.asarray(2 * (self.value - self.objective.values(points[None], _ONE)[0]))

    def add(self, points: Array, ratios: Array) -> None:
        self.points = np.vstack([self.points, points])
        self.ratios = np.append(self.ratios, ratios)

    def add_nodes(self, evaluation: lf.Evaluation) -> None:
        ratios = 2 * (self.log_likelihood - evaluation.log_likelihood)
        near = np.flatnonzero(ratios < 2 * FAR)
        near = near[:: 1 + len(near) // _MAX_KNOWN]
        self.add(self.coordinates.points(evaluation.nodes[near]), ratios[near])


def least_squares(evaluation: lf.Evaluation) -> toolkit.LeastSquares | None:
    model = evaluation.model
    return model.least_squares(evaluation.y) if isinstance(model, toolkit.HasLeastSquares) else None


def of_nodes(evaluation: lf.Evaluation) -> Maximum:
    """The best of the nodes. Nothing is known, or asked, of the likelihood between them."""
    names, nodes = evaluation.model.parameters, evaluation.nodes
    space = Coordinates.of(
        names, dict(zip(names, zip(nodes.min(axis=0), nodes.max(axis=0), strict=True), strict=True))
    )
    point, unit = space.points(nodes[evaluation.best_node()]), np.eye(space.dim)
    objective = Objective(evaluation, space, space.upper - space.lower)
    known = point[None], np.zeros(1), unit[:0]
    maximum = Maximum(objective, point, evaluation.best, unit, unit, *known, is_smooth=False)
    maximum.log_likelihood = evaluation.best
    maximum.add_nodes(evaluation)
    return maximum


def of_survey(evaluation: Any, more: Array | None = None) -> Maximum:
    """From the peaks of a `Survey`, and from the nodes ``more`` that may be peaks too."""
    heights, uncertainty = evaluation.peaks.values, evaluation.cube.uncertainty
    peaks = evaluation.nodes[: len(heights)][heights > evaluation.best - FAR]
    peaks = peaks if more is None else np.vstack([peaks, more])
    names, contains = evaluation.model.parameters, None
    if not is_plain(uncertainty):
        contains = partial(_members, uncertainty, [names.index(n) for n in uncertainty.parameters])
    ranges, form = ranges_of(uncertainty), least_squares(evaluation)
    if form is not None and ties(uncertainty, form.scale):
        form = None  # least squares would move the scale to its best, and so out of the set
    space = Coordinates.of(names, _with_log_scale(ranges, form), contains)
    span, starts = space.upper - space.lower, space.points(peaks)
    objective = Objective(evaluation, space, 1e-3 * span)
    if form is not None:
        exact = None if contains else _differentiated(form, evaluation.nodes[[0, -1]])
        count = form.residuals(peaks[:1]).size
        objective = Squares(evaluation, space, 1e-3 * span, form, count, exact=exact)
    objective = _with_widths(objective, starts[0], 2 if form is None else 6)
    if form is None and _has_kink(objective, starts[0]):
        objective = _with_widths(attrs.evolve(objective, step=_ACROSS_KINKS), starts[0], 0.1, 12)
    elif form is None and not _is_curved(objective, starts[0]):
        objective = attrs.evolve(objective, widths=_extents(objective, starts[0]))
    fits = maximize(objective, starts, tol=1e-11)
    best = int(np.argmax(fits.values - 1e-9 * np.arange(len(starts))))
    maximum = _at(objective, fits.points[best], np.diag(span**-2.0))
    ratios = 2 * (maximum.value - fits.values)
    gaps = fits.points - maximum.point
    rival = (ratios < FAR) & (np.vecdot(gaps @ maximum.information, gaps) > 0.1)
    maximum.rivals = fits.points[rival]
    # Differences run out of digits near the top, which is not yet a sign of roughness.
    is_rough = fits.rough[best] and maximize(objective, maximum.point[None], tol=1e-6).rough[0]
    maximum.is_smooth &= not (is_rough or objective.is_kinked)
    maximum.add(fits.points[rival], ratios[rival])
    maximum.add_nodes(evaluation)
    return maximum


def of_linear(
    evaluation: lf.Evaluation, ranges: Mapping[str, Sequence[Any]], form: toolkit.LeastSquares
) -> Maximum | None:
    """By least squares, unless that has many solutions, or one outside the ranges."""
    straight = {name: ends[:2] for name, ends in ranges.items()}
    space = Coordinates.of(evaluation.model.parameters, _with_log_scale(straight, form))
    point = np.zeros(space.dim)
    count = form.residuals(space.nodes(point)[None]).size
    objective = Squares(evaluation, space, np.ones(space.dim), form, count)
    axes, step = objective.mean_axes, 2.0**200  # so long that the data's rounding does not count
    nodes = np.tile(space.nodes(point), (1 + len(axes), 1))
    nodes[:, space.free.nonzero()[0][axes]] = step * np.eye(1 + len(axes), len(axes), -1)
    found = form.residuals(nodes)
    design = (found[1:] - found[0]) / step
    sizes = np.linalg.norm(design, axis=1) + 1e-300
    left, singular, right = np.linalg.svd(design.T / sizes, full_matrices=False)
    if len(singular) < len(axes) or singular.min(initial=1) < 1e-13:
        return None
    inverse = right.T / singular / sizes[:, None]
    point[axes] = -inverse @ (left.T @ found[0])
    if (space.clip(point) != point)[axes].any():
        return None
    point[axes] -= inverse @ (left.T @ objective.residuals(point))
    objective = attrs.evolve(objective, design=design)
    _derivatives(objective, point)  # which settles the scale
    if form.scale in ranges and ((point <= space.lower) | (point >= space.upper)).any():
        return None
    widths = np.full(space.dim, (2 * count) ** -0.5)
    widths[axes] = objective.scales(point) / sizes
    maximum = _at(attrs.evolve(objective, widths=widths), point, np.diag(1e-14 / widths**2))
    maximum.covariance[axes[:, None], axes] = objective.scales(point) ** 2 * inverse @ inverse.T
    return maximum


def of_concave(evaluation: lf.Evaluation, ranges: Mapping[str, Sequence[Any]]) -> Maximum:
    """By Newton's method, which under separation runs on until nothing is left to gain."""
    space = Coordinates.of(evaluation.model.parameters, {n: r[:2] for n, r in ranges.items()})
    objective = Concave(evaluation, space, np.ones(space.dim))
    start = np.zeros(space.dim)
    at_start = _derivatives(objective, start)[2]
    objective = attrs.evolve(objective, widths=np.diag(at_start).clip(1e-300) ** -0.5)
    (point,) = maximize(objective, start[None], tol=1e-11, max_steps=500).points
    maximum = _at(objective, point, 1e-14 * at_start)
    inflation = np.diag(maximum.covariance) / np.diag(np.linalg.inv(at_start))
    if inflation.max() > 1e8:
        step = maximum.covariance @ _derivatives(objective, point)[1]
        maximum.recession = np.where(
            (inflation > 1e8) & (np.abs(step) > objective.widths / 100), step, 0
        )
        maximum.covariance = np.linalg.inv(maximum.information + 1e-5 * at_start)
    else:
        maximum.objective = attrs.evolve(objective, widths=np.diag(maximum.information) ** -0.5)
    return maximum


def _at(objective: Objective, point: Array, floor: Array) -> Maximum:
    """``floor`` is the information that the ranges alone give."""
    value, _, information = _derivatives(objective, point)
    space, scales = objective.coordinates, objective.widths * objective.widths[:, None]
    if not (finite := np.isfinite(information).all()):
        information = np.diag(objective.widths**-2.0)
    bends, turn = np.linalg.eigh(information * scales)
    inverse = np.linalg.inv((turn * np.maximum(np.abs(bends), 1e-15)) @ turn.T + floor * scales)
    # The floor is for directions without information, and must not narrow the others.
    curved = finite and bends.min(initial=1) > 1e-13 and (inverse * floor * scales).sum() < 0.9
    covariance = ((turn / bends) @ turn.T if curved else inverse) * scales
    smooth = bool(curved and ((space.lower < point) & (point < space.upper)).all())
    known = point[None], np.zeros(1), np.empty((0, space.dim))
    return Maximum(objective, point, float(value), information, covariance, *known, smooth)


def _derivatives(objective: Objective, point: Array) -> list[Any]:
    free = np.zeros((1, len(point)), dtype=bool)
    return [part[0] for part in objective.derivatives(point[None], _ONE, free)]


def _with_widths(objective: Objective, point: Array, tol: float, rounds: int = 4) -> Objective:
    """With widths that agree, to ``tol`` in their logarithms, with the curvature that they see."""
    span = objective.coordinates.upper - objective.coordinates.lower
    for _ in range(rounds):
        bends = np.abs(np.diag(_derivatives(objective, point.copy())[2]))
        widths = np.where(bends < np.inf, np.minimum(bends**-0.5, span / 10), objective.widths / 30)
        settled = (np.abs(np.log(widths / objective.widths)) < tol).all()
        objective = attrs.evolve(objective, widths=widths)
        if settled:
            break
    return objective


def _is_curved(objective: Objective, point: Array) -> bool:
    """Whether the differences stay clear of walls, such as the end of a support."""
    return bool(np.isfinite(_derivatives(objective, point.copy())[2]).all())


def _extents(objective: Objective, point: Array) -> Array:
    """How far each coordinate gets, along random rays, before the log-likelihood falls by 1."""
    space, rng = objective.coordinates, np.random.default_rng(0)
    widths, height = space.upper - space.lower, objective.values(point[None, None], _ONE)[0]
    for lengths in np.geomspace(1e-12, 1, 25), np.geomspace(0.1, 100, 10):
        rays = rng.standard_normal((16 * space.dim, space.dim)) * widths
        points = space.clip(point + np.multiply.outer(lengths, rays).reshape(-1, space.dim))
        near = points[objective.values(points[None], _ONE)[0] > height - 1]
        widths = np.maximum(np.abs(near - point).max(axis=0, initial=0), objective.widths)
    return np.asarray(np.minimum(widths, (space.upper - space.lower) / 10))


def _has_kink(objective: Objective, point: Array) -> bool:
    """Whether, along some axis, the curvature at the peak grows as it is measured more closely."""
    longer = attrs.evolve(objective, step=10 * objective.step)
    near, far = (np.diag(_derivatives(own, point.copy())[2]) for own in (objective, longer))
    return bool(
        np.isfinite(near + far).all()
        and ((near > 3 * far) & (far * objective.widths**2 > 1e-3)).any()
    )


def _differentiated(form: toolkit.LeastSquares, nodes: Array) -> Any:
    """Exact derivatives, if there is a formula and it gives the model's residuals at ``nodes``."""
    if not (exact := form.formula and toolkit.differentiate(form.formula, nodes[0])):
        return None
    ours, theirs = exact(nodes)[0], form.residuals(nodes)
    return (
        exact
        if ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-9, 1e-9, True)
        else None
    )


def _with_log_scale(
    ranges: Mapping[str, Sequence[Any]], form: toolkit.LeastSquares | None
) -> Mapping[str, Sequence[Any]]:
    if form is None or form.scale is None:
        return ranges
    low, high = ranges.get(form.scale, (0, 1e150))[:2]
    return {**ranges, form.scale: (max(low, 1e-150), high, "log")}


def _members(uncertainty: Any, order: list[int], nodes: Array) -> Mask:
    return toolkit.members_among(uncertainty, nodes[:, order])
