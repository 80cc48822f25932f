"""The distributions within a Wasserstein distance of a normal one."""

import functools
import math
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_wasserstein.gaussian import Gaussian, stack_shape, white_like
from leastfav_wasserstein.radii.samples import Samples
from leastfav_wasserstein.solver.matrices import EPSILON, gram, per_matrix, squares


@attrs.frozen(eq=False, kw_only=True)
class Origin(lf.Record):
    """How ``radius`` was chosen from ``samples`` rows: for coverage, or by cross-validation."""

    stored_as = "leastfav_wasserstein.Origin"

    radius: float
    samples: int
    confidence: float | None = None

    def __str__(self) -> str:
        rule = f"for {100 * c:g}% coverage" if (c := self.confidence) else "by cross-validation"
        return f"chosen {rule} from {self.samples:,} samples"


@attrs.frozen(eq=False, init=False)
class WassersteinBall(lf.Record, lf.UncertaintySet):
    """Every distribution within type-2 Wasserstein distance ``radius`` of N(``mean``, ``cov``).

    ``radius`` is a distance, not its square, in the units of the vector itself. The error of an
    affine estimator depends on two moments only, so members are given as a `Gaussian` or as a pair
    (mean, cov), and the distance is Gelbrich's. ``cov`` and ``mean`` may be complex, and they
    and ``radius`` may be stacks. ``names`` and ``index`` are as for `Gaussian`.

    >>> ball = WassersteinBall(cov=1, radius=2)
    >>> (0, 9) in ball, (1, 9) in ball
    (True, False)
    """

    stored_as = "leastfav_wasserstein.WassersteinBall"

    cov: lf.Array
    radius: Any
    mean: lf.Array
    names: checks.Names
    origin: Origin | None
    """How the radius was chosen, if it came from samples."""
    index: checks.Names = None

    def __init__(
        self,
        cov: Any,
        radius: Any,
        mean: Any = None,
        names: checks.Names = None,
        *,
        origin: Origin | None = None,
        index: checks.Names = None,
    ) -> None:
        if origin is not None:
            checks.instance_of(origin, "origin", Origin, "that of a ball from from_samples")
        self._set(Gaussian(mean, cov, names, index), radius, origin)

    def _set(self, center: Gaussian, radius: Any, origin: Origin | None) -> Self:
        index = center.index
        if isinstance(radius, float) or not np.ndim(checks.as_floats(radius, "radius")):
            radius = checks.as_radius(radius)
        else:
            radii = checks.as_array(radius, "radius", ndim=1)
            checks.as_radius(radii.min())
            stack_shape(cov=center.cov.shape[:-2], radius=radii.shape)
            problems = checks.Axis({"cov": index, "radius": checks.labels_of(radius).index})
            radius, index = problems.arrange("radius", radii), problems.labels
        if origin is not None and np.any(origin.radius != radius):  # as after attrs.evolve
            origin = None
        self.__attrs_init__(center.cov, radius, center.mean, center.names, origin, index)
        object.__setattr__(self, "center", center)  # so that it is factorised once
        return self

    @classmethod
    def around(cls, center: Gaussian, radius: Any, origin: Origin | None = None) -> Self:
        """The ball with this centre."""
        checks.instance_of(center, "center", Gaussian, "Gaussian(mean, cov)")
        return cls.__new__(cls)._set(center, radius, origin)

    @classmethod
    def from_samples(
        cls,
        samples: Any,
        *,
        confidence: float | None = None,
        radius: float | None = None,
        center: str = "ledoit_wolf",
        mean: Any = None,
        rng: toolkit.Seed = 0,
    ) -> Self:
        """The ball around the mean and covariance of independent ``samples``, one in each row.

        It holds the true mean and covariance with probability about ``confidence`` (0.95) or more,
        unless you give the ``radius``. ``center`` is "ledoit_wolf" or "empirical". Give ``mean``
        if it is known. For a signal and a noise together, see `WassersteinMinimax.from_samples`.

        >>> rows = np.random.default_rng(0).standard_normal((30, 4))
        >>> (0, np.eye(4)) in WassersteinBall.from_samples(rows)
        True
        """
        checked = Samples.of(samples, "samples", center, mean)
        if radius is None:
            level = 0.95 if confidence is None else as_confidence(confidence)
            return cls.covering(checked, level, checks.as_generator(rng))
        if confidence is not None:
            raise lf.InputError("confidence chooses the radius, so give only one of the two.")
        return cls.around(checked.center(), radius)

    @classmethod
    def covering(cls, samples: Samples, confidence: float, rng: np.random.Generator) -> Self:
        """`from_samples` with a confidence, for samples that are already checked."""
        radius = samples.coverage_radius(confidence, rng)
        origin = Origin(radius=radius, samples=len(samples.rows), confidence=confidence)
        return cls.around(samples.center(), radius, origin)

    def with_radius(self, radius: Any) -> Self:
        """The ball with the same centre. Another radius has no `origin`."""
        return self.around(self.center, radius, self.origin)

    def arranged(self, name: str, axis: checks.Axis, problems: checks.Axis) -> Self:
        """As the argument ``name``, in the shared orders of the coordinates and of the stack."""
        center, radius = self.center.arranged(name, axis, problems), self.radius
        radius = problems.arrange(name, radius) if np.ndim(radius) else radius
        if center is self.center and radius is self.radius:
            return self
        return self.around(center, radius, self.origin)

    @property
    def dim(self) -> int:
        """The length of the vector."""
        return int(self.mean.shape[-1])

    @property
    def stack(self) -> tuple[int, ...]:
        """(B,) for a stack of balls, or else ()."""
        return self.mean.shape[:-1] or getattr(self.radius, "shape", ())

    @functools.cached_property
    def center(self) -> Gaussian:
        """The nominal distribution."""
        return Gaussian.unchecked(self.mean, self.cov, self.names, self.index)

    def distance(self, member: Gaussian | tuple[Any, Any]) -> Any:
        """The Gelbrich distance of ``member`` from the centre."""
        return self.center.distance(self.center.matched(_as_gaussian(member), "member"))

    def contains(self, member: Any) -> Any:
        """Whether ``member`` belongs, up to rounding; for a list of `Gaussian`, one answer each."""
        if isinstance(member, list | tuple) and all(isinstance(m, Gaussian) for m in member):
            return np.array([self.contains(one) for one in member], dtype=bool)
        # Rounding a singular covariance moves it by the square root of the rounding.
        blur = np.sqrt(4 * self.dim * EPSILON * (squares(self.center.factor) + self.radius**2))
        blur += EPSILON * np.hypot.reduce(np.abs(self.mean), axis=-1)
        return bool(np.all(self.distance(member) <= self.radius + blur))

    def sample(self, size: int, rng: toolkit.Seed = None) -> list[Gaussian]:
        """Normal members, whose means and covariance factors move by up to the whole radius."""
        size, generator = checks.as_count(size, "size"), checks.as_generator(rng)
        shape = *self.stack, self.dim, self.dim
        checks.within_memory((size, *shape), "The members", "Draw them in parts.")
        members = []
        for _ in range(size):
            shift, drift = (
                white_like(self.cov, (*shape[:-1], k), generator) for k in (1, self.dim)
            )
            length = self.radius * generator.random() ** (1 / (self.dim + 1))
            angle = generator.uniform(0, math.pi / 2)
            shift *= per_matrix(length * math.sin(angle) / np.sqrt(squares(shift)))
            drift *= per_matrix(length * math.cos(angle) / np.sqrt(squares(drift)))
            moments = self.mean + shift[..., 0], gram(self.center.factor + drift)
            members.append(Gaussian.unchecked(*moments, self.names, self.index))
        return members


def as_confidence(value: Any) -> float:
    """The argument ``confidence``."""
    return checks.as_number(value, "confidence", above=0, at_most=0.999)


def origins_clause(**balls: WassersteinBall) -> tuple[str, float | None]:
    """For a guarantee: a clause on the radii that came from samples, and their chance to cover.

    That chance is known only if none of them was chosen for accuracy.
    """
    origins = {name: ball.origin for name, ball in balls.items() if ball.origin}
    clause = " and ".join(f"the {name}'s radius {origin}" for name, origin in origins.items())
    misses = [1 - origin.confidence for origin in origins.values() if origin.confidence]
    if not origins:
        return "", None
    if len(misses) < len(origins):
        return f", with {clause}, so the truth may well lie outside", None
    confidence = max(round(1 - sum(misses), 12), 0)
    chance = f"so the bound holds for the truth with probability about {confidence:g} or more"
    given = "".join(f" if the {name}'s ball is right" for name in balls if name not in origins)
    return f", with {clause}, {chance}{given}", confidence


def _as_gaussian(member: Any) -> Gaussian:
    if isinstance(member, Gaussian):
        return member
    if isinstance(member, tuple) and len(member) == 2:
        return Gaussian(*member)
    raise lf.InputError(
        f"member must be a Gaussian(mean, cov) or a tuple (mean, cov), not {type(member).__name__}."
    )
