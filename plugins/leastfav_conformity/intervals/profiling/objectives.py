"""The log-likelihood of one sample or of a stack, with the derivatives that suit the model.

``who`` gives the sample of each row of points. Values leave out a constant of each sample.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Derivatives, Mask
from leastfav_conformity.intervals.profiling.coordinates import Coordinates
from leastfav_conformity.solver.cuts import Indices

_CELLS = 2**17  # of one temporary array, which then stays in the cache


def can_simulate(model: object) -> bool:
    return isinstance(model, toolkit.StacksSamples | lf.Replicates | lf.Simulates)


def in_chunks(compute: Callable[[slice], Any], count: int, cells_each: int) -> list[Array]:
    """The arrays that ``compute`` returns for runs of ``count`` rows, each joined together."""
    stride = max(1, _CELLS // max(cells_each, 1))
    if count <= stride:
        return list(compute(slice(None)))
    parts = [compute(slice(start, start + stride)) for start in range(0, count, stride)]
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


@attrs.frozen(eq=False)
class Objective:
    """Any model, by finite differences."""

    evaluation: lf.Evaluation
    coordinates: Coordinates
    widths: Array
    """(d,): about how far each coordinate can move alone before the likelihood falls."""
    samples: Array | None = attrs.field(default=None, kw_only=True)
    """Simulated samples, to stand in place of the observed one."""
    step: float = attrs.field(default=1e-2, kw_only=True)
    """Of the differences, in widths. A long one sees the shape of a likelihood that has kinks."""
    ignored: Mask | None = attrs.field(default=None, kw_only=True)
    """Coordinates along which no differences need be taken."""

    @property
    def is_kinked(self) -> bool:
        return self.step > 0.1

    @property
    def can_simulate(self) -> bool:
        return can_simulate(self.evaluation.model)

    @property
    def scale_axis(self) -> int | None:
        """The coordinate, always a logarithm, of an unknown scale of Gaussian noise."""
        return None

    def draw(self, point: Array, count: int, rng: np.random.Generator) -> Array:
        """``samples`` simulated at ``point``."""
        model, y, node = self.evaluation.model, self.evaluation.y, self.coordinates.nodes(point)
        if isinstance(model, toolkit.StacksSamples):
            return model.simulate_stack(y, node, count, rng)
        if isinstance(model, lf.Replicates):
            return np.array([model.simulate_like(y, node, rng) for _ in range(count)])
        drawn = [model.simulate(node, rng) for _ in range(count)]
        samples = lf.checks.as_array(drawn, "The simulated samples", missing=True)
        if samples.size != count * y.size:
            raise lf.InputError(
                f"A simulated cutoff needs samples of y's shape {y.shape}, but simulate returned "
                f"{samples.shape[1:]}. Make them agree, or give the model simulate_like."
            )
        return np.where(np.isnan(y), np.nan, samples.reshape(count, *y.shape))

    def values(self, points: Array, who: Indices) -> Array:
        """(P, K), at points (P, K, d), or at points (1, K, d) that all the samples share."""
        nodes = self.coordinates.nodes(points)
        if self.coordinates.contains is None:
            return self._at(nodes, who)
        if not (inside := self.coordinates.inside(nodes)).any():
            return np.full((len(who), points.shape[1]), -np.inf)
        # The model is never asked about a node outside the set.
        asked = np.where(inside[..., None], nodes, nodes[inside][0])
        return np.where(inside, self._at(asked, who), -np.inf)

    def derivatives(self, points: Array, who: Indices, held: Mask) -> Derivatives:
        """At ``points``, of which it may improve in place a coordinate that is not ``held``."""
        space, axes = self.coordinates, np.arange(self.coordinates.dim)
        axes = axes if self.ignored is None else axes[~self.ignored]
        moves = np.eye(space.dim)[axes]
        steps, dim = self._steps(points, self.step), len(moves)
        margins = steps * moves.any(axis=0)
        centers = np.minimum(np.maximum(points, space.lower + margins), space.upper - margins)
        probes = space.clip(centers[:, None] + _stencil(dim) @ moves * steps[:, None])
        if (centers != points).any():
            probes = np.concatenate([probes, points[:, None]], axis=1)
        found = self.values(probes, who)
        rises = found[:, : len(_stencil(dim)) - 1] - found[:, len(_stencil(dim)) - 1, None]
        ahead, behind = rises[:, : rises.shape[1] // 2], rises[:, rises.shape[1] // 2 :]
        bends = -(ahead + behind)
        gradient, information = np.zeros(points.shape), np.zeros((*points.shape, space.dim))
        information[:, axes, axes], (i, j) = bends[:, :dim], np.triu_indices(dim, 1)
        across = (bends[:, dim:] - bends[:, i] - bends[:, j]) / 2
        information[:, axes[i], axes[j]] = information[:, axes[j], axes[i]] = across
        information /= steps[:, None] * steps[..., None]
        gradient[:, axes] = (ahead - behind)[:, :dim] / (2 * steps[:, axes])
        gradient += (information @ (centers - points)[..., None])[..., 0]
        return Derivatives(found[:, -1], gradient, information)

    def _steps(self, points: Array, share: float) -> Array:
        span = self.coordinates.upper - self.coordinates.lower
        steps = np.minimum(np.maximum(share * self.widths, 1e-13 * np.abs(points)), span / 4)
        return np.asarray((points + steps) - points)

    def _at(self, nodes: Array, who: Indices) -> Array:
        if self.samples is None:
            flat = nodes.reshape(-1, nodes.shape[-1])
            return self.evaluation.at(flat).log_likelihood.reshape(nodes.shape[:-1])
        model, samples = self.evaluation.model, self.samples[who]
        if isinstance(model, toolkit.StacksSamples):
            found = model.stacked_log_likelihood(samples, nodes)
        else:
            pairs = zip(samples, itertools.cycle(nodes))
            found = np.array([model.log_likelihood(sample, own) for sample, own in pairs])
        return np.where(found < np.inf, found, -np.inf)


@attrs.frozen(eq=False)
class Concave(Objective):
    """A model that gives its own derivatives."""

    def derivatives(self, points: Array, who: Indices, held: Mask) -> Derivatives:
        model, y, space = self.evaluation.model, self.evaluation.y, self.coordinates

        def compute(rows: slice) -> Any:
            nodes = space.nodes(points[rows])
            if self.samples is None:
                return model.concave_derivatives(np.broadcast_to(y, (len(nodes), *y.shape)), nodes)
            return model.concave_derivatives(self.samples[who[rows]], nodes)

        values, gradient, information = in_chunks(compute, len(points), y.size // 4)
        if not space.free.all():
            gradient, information = (
                gradient[:, space.free],
                information[:, space.free][..., space.free],
            )
        return Derivatives(values, gradient, information)


@attrs.frozen(eq=False)
class Squares(Objective):
    """Gaussian regression, by Gauss-Newton. Its ``samples`` are what they add to the residuals."""

    form: toolkit.LeastSquares
    count: int
    """Of the observations."""
    design: Array | None = None
    """(p, n): the `slopes`, where they are the same everywhere."""
    exact: Callable[[Array], tuple[Array, Array]] | None = None
    """The residuals and their derivatives at nodes, from the graph of the model's formula."""

    @property
    def can_simulate(self) -> bool:
        return True

    @property
    def scale_column(self) -> int | None:
        names = self.evaluation.model.parameters
        return None if self.form.scale is None else int(names.index(self.form.scale))

    @property
    def scale_axis(self) -> int | None:
        column = self.scale_column
        return None if column is None else self.coordinates.axis(column)

    @property
    def mean_axes(self) -> Indices:
        return np.flatnonzero(np.arange(self.coordinates.dim) != self.scale_axis)

    def draw(self, point: Array, count: int, rng: np.random.Generator) -> Array:
        return self.with_noise(point, rng.standard_normal((count, self.count)))

    def with_noise(self, point: Array, noise: Array) -> Array:
        return np.asarray(self.scales(point) * noise - self.residuals(point))

    def scales(self, points: Array) -> Array:
        if (axis := self.scale_axis) is not None:
            return np.exp(points[..., axis])
        known = 1.0 if (column := self.scale_column) is None else self.coordinates.low[column]
        return np.full(points.shape[:-1], known)

    def residuals(self, points: Array) -> Array:
        """(..., n) of the observed sample; NaN outside the set."""
        nodes = self.coordinates.nodes(points.reshape(-1, points.shape[-1]))
        if self.coordinates.contains is None:
            found = self.form.residuals(nodes)
        else:
            found = np.full((len(nodes), self.count), np.nan)
            if (inside := self.coordinates.inside(nodes)).any():
                found[inside] = self.form.residuals(nodes[inside])
        return found.reshape(*points.shape[:-1], self.count)

    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The residuals (P, n), and their derivatives (P, p, n) along `mean_axes`."""
        if self.design is not None:
            return self.residuals(points), np.broadcast_to(
                self.design, (len(points), *self.design.shape)
            )
        axes, space = self.mean_axes, self.coordinates
        if self.exact is not None:
            errors, slopes = self.exact(nodes := space.nodes(points))
            slopes = slopes[:, columns := space.free.nonzero()[0][axes]]
            if space.log[axes].any():
                slopes *= np.where(space.log[axes], nodes[:, columns], 1)[..., None]
            if np.isfinite(slopes.sum()):  # which they are not for a root at 0, or on overflow
                return errors, slopes
        steps = self._steps(points, 1e-4)
        steps = np.where(points + steps > space.upper, -steps, steps)[:, axes]
        probes = points[:, None].repeat(1 + len(axes), axis=1)
        probes[:, 1 + np.arange(len(axes)), axes] += steps
        found = self.residuals(probes)
        slopes = found[:, 1:] - found[:, :1]
        slopes /= steps[..., None]
        return found[:, 0], slopes

    def from_squares(self, squares: Array, points: Array, held: Mask) -> Array:
        """The log-likelihoods, after moving the scale of ``points`` to its best if not ``held``."""
        space = self.coordinates
        if (axis := self.scale_axis) is not None:
            best = np.fmin(np.log(squares / self.count) / 2, space.upper[axis])
            best = np.maximum(best, space.lower[axis])
            points[..., axis] = np.where(held[..., axis], points[..., axis], best)
        scales = self.scales(points)
        found = -squares / (2 * scales**2) - self.count * np.log(scales)
        return np.where(found < np.inf, found, -np.inf)

    def values(self, points: Array, who: Indices) -> Array:
        own = np.broadcast_to(points, (len(who), *points.shape[1:]))

        def compute(rows: slice) -> Any:
            errors = self.residuals(points if len(points) == 1 else points[rows])
            if self.samples is not None:
                errors = errors + self.samples[who[rows], None]
            return (np.broadcast_to(np.vecdot(errors, errors), own[rows].shape[:-1]),)

        (squares,) = in_chunks(compute, len(who), points.shape[1] * self.count)
        return self.from_squares(squares, own.copy(), np.ones(own.shape[-1], dtype=bool))

    def derivatives(self, points: Array, who: Indices, held: Mask) -> Derivatives:
        def compute(rows: slice) -> Any:
            errors, slopes = self.slopes(points[rows])
            if self.samples is not None:
                errors = errors + self.samples[who[rows]]
            return np.vecdot(errors, errors), np.vecdot(slopes, errors[:, None]), slopes @ slopes.mT

        count, dim = points.shape
        squares, products, normal = in_chunks(compute, count, dim * self.count)
        values = self.from_squares(squares, points, held)
        variances, axes = self.scales(points) ** 2, self.mean_axes
        gradient, information = np.zeros((count, dim)), np.zeros((count, dim, dim))
        gradient[:, axes] = -products / variances[:, None]
        information[:, axes[:, None], axes] = normal / variances[:, None, None]
        if (axis := self.scale_axis) is not None:
            gradient[:, axis] = squares / variances - self.count
            information[:, axis, axis] = squares / variances + self.count
        return Derivatives(values, gradient, information)


@functools.cache
def _stencil(dim: int) -> Array:
    """Steps along each axis and each pair of axes, the same backwards, and then none."""
    unit = np.eye(dim)
    half = np.array([*unit, *(a + b for a, b in itertools.combinations(unit, 2))])
    return np.vstack([half, -half, np.zeros(dim)])
