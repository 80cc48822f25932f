"""The distributions within a Wasserstein distance of a normal one."""

import functools
import math
from collections.abc import Hashable, Sequence, Sized
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.radii.samples import Samples
from leastfav_wasserstein.solver.matrices import EPSILON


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
    (mean, cov), and the distance is Gelbrich's. ``names`` default to a pandas ``cov``'s labels.

    >>> ball = WassersteinBall(cov=1, radius=2)
    >>> (0, 9) in ball, (1, 9) in ball
    (True, False)
    """

    stored_as = "leastfav_wasserstein.WassersteinBall"

    cov: lf.Array
    radius: float
    mean: lf.Array
    names: Sequence[Hashable] | None
    origin: Origin | None
    """How the radius was chosen, if it came from samples."""

    def __init__(
        self,
        cov: Any,
        radius: float,
        mean: Any = None,
        names: Sequence[Hashable] | None = None,
        *,
        origin: Origin | None = None,
    ) -> None:
        if origin is not None:
            lf.checks.instance_of(origin, "origin", Origin, "that of a ball from from_samples")
        center = Gaussian(None if mean is None else lf.checks.as_floats(mean, "mean"), cov)
        if names is None:
            names = lf.checks.labels_of(cov).columns or lf.checks.labels_of(mean).index
        elif not isinstance(names, Sized) or len(names) != len(center.mean):
            raise lf.InputError(f"names must list {len(center.mean)} labels, but it is {names!r}.")
        order = lf.checks.label_order(lf.checks.labels_of(mean).index, names)
        labels = None if names is None else tuple(names)
        radius = lf.checks.as_radius(radius)
        if origin is not None and origin.radius != radius:  # as after attrs.evolve
            origin = None
        self.__attrs_init__(center.cov, radius, center.mean[order], labels, origin)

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

        Tails heavier than exponential, such as the lognormal's, lower the coverage.

        >>> rows = np.random.default_rng(0).standard_normal((30, 4))
        >>> (0, np.eye(4)) in WassersteinBall.from_samples(rows)
        True
        """
        checked = Samples.of(samples, "samples", center, mean)
        if radius is None:
            level = 0.95 if confidence is None else as_confidence(confidence)
            return cls.covering(checked, level, lf.checks.as_generator(rng))
        if confidence is not None:
            raise lf.InputError("confidence chooses the radius, so give only one of the two.")
        return cls.around(checked, radius)

    @classmethod
    def around(cls, samples: Samples, radius: float, origin: Origin | None = None) -> Self:
        """`from_samples` with a radius, for samples that are already checked."""
        center = samples.center()
        return cls(center.cov, radius, center.mean, samples.names, origin=origin)

    @classmethod
    def covering(cls, samples: Samples, confidence: float, rng: np.random.Generator) -> Self:
        """`from_samples` with a confidence, for samples that are already checked."""
        radius = samples.coverage_radius(confidence, rng)
        origin = Origin(radius=radius, samples=len(samples.rows), confidence=confidence)
        return cls.around(samples, radius, origin)

    def with_radius(self, radius: float) -> Self:
        """The ball with the same centre. Another radius has no `origin`."""
        if (radius := lf.checks.as_radius(radius)) == self.radius:
            return self
        ball = type(self).__new__(type(self))
        ball.__attrs_init__(self.cov, radius, self.mean, self.names, None)
        object.__setattr__(ball, "center", self.center)  # so that it is factorised once
        return ball

    @property
    def dim(self) -> int:
        """The length of the vector."""
        return len(self.mean)

    @functools.cached_property
    def center(self) -> Gaussian:
        """The nominal distribution."""
        return Gaussian.unchecked(self.mean, self.cov)

    def distance(self, member: Gaussian | tuple[Any, Any]) -> float:
        """The Gelbrich distance of ``member`` from the centre."""
        distance = self.center.distance(_as_gaussian(member))
        if isinstance(member, tuple):
            given = dict(zip(("mean", "cov"), map(lf.checks.labels_of, member), strict=True))
            lf.checks.same_order(given | {"the ball": toolkit.Labels(self.names)})
        return distance

    def contains(self, member: Any) -> Any:
        """Whether ``member`` belongs, up to rounding; for a list of `Gaussian`, one answer each."""
        if isinstance(member, list | tuple) and all(isinstance(m, Gaussian) for m in member):
            return np.array([self.contains(one) for one in member], dtype=bool)
        # Rounding a singular covariance moves it by the square root of the rounding.
        blur = math.sqrt(4 * self.dim * EPSILON * (abs(self.cov.trace()) + self.radius**2))
        return self.distance(member) <= self.radius + blur + EPSILON * math.hypot(*self.mean)

    def sample(self, size: int, rng: toolkit.Seed = None) -> list[Gaussian]:
        """Normal members, whose means and covariance factors move by up to the whole radius."""
        size, generator = lf.checks.as_count(size, "size"), lf.checks.as_generator(rng)
        lf.checks.within_memory((size, self.dim, self.dim), "The members", "Draw them in parts.")
        members = []
        for _ in range(size):
            shift, drift = (generator.standard_normal(part.shape) for part in (self.mean, self.cov))
            length = self.radius * generator.random() ** (1 / (self.dim + 1))
            angle = generator.uniform(0, math.pi / 2)
            shift *= length * math.sin(angle) / np.linalg.norm(shift)
            factor = self.center.factor + drift * (length * math.cos(angle) / np.linalg.norm(drift))
            members.append(Gaussian.unchecked(self.mean + shift, factor @ factor.T))
        return members


def as_confidence(value: Any) -> float:
    """The argument ``confidence``."""
    return lf.checks.as_number(value, "confidence", above=0, at_most=0.999)


def provenance(**balls: WassersteinBall) -> tuple[str, float | None]:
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
