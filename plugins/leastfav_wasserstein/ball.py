"""The distributions within a Wasserstein distance of a normal one."""

import functools
import math
from collections.abc import Hashable, Sequence, Sized
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.matrices import EPSILON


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

    cov: lf.Array
    radius: float
    mean: lf.Array
    names: Sequence[Hashable] | None

    def __init__(
        self, cov: Any, radius: float, mean: Any = None, names: Sequence[Hashable] | None = None
    ) -> None:
        center = Gaussian(mean, cov)
        if names is None:
            names = lf.checks.labels_of(cov).columns or lf.checks.labels_of(mean).index
        elif not isinstance(names, Sized) or len(names) != len(center.mean):
            raise lf.InputError(f"names must list {len(center.mean)} labels, but it is {names!r}.")
        order = label_order(lf.checks.labels_of(mean).index, names)
        labels = None if names is None else tuple(names)
        self.__attrs_init__(center.cov, lf.checks.as_radius(radius), center.mean[order], labels)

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
        return self.center.distance(_as_gaussian(member))

    def contains(self, member: Any) -> Any:
        """Whether ``member`` belongs, up to rounding; for a list of `Gaussian`, one answer each."""
        if isinstance(member, list | tuple) and all(isinstance(m, Gaussian) for m in member):
            return np.array([self.contains(one) for one in member], dtype=bool)
        # Rounding a singular covariance moves it by the square root of the rounding.
        blur = math.sqrt(4 * self.dim * EPSILON * (abs(self.cov.trace()) + self.radius**2))
        return self.distance(member) <= self.radius + blur + EPSILON * math.hypot(*self.mean)

    def sample(self, size: int, rng: lf.Seed = None) -> list[Gaussian]:
        """Normal members, whose means and covariance factors move by up to the whole radius."""
        size, generator = lf.checks.as_count(size, "size"), np.random.default_rng(rng)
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


def label_order(
    given: Sequence[Hashable] | None, wanted: Sequence[Hashable] | None
) -> list[int] | slice:
    """The index that puts ``given`` in the order of ``wanted``, if they are the same labels."""
    if given is None or wanted is None:
        return slice(None)
    place = {label: i for i, label in enumerate(given)}
    same = len(place) == len(given) == len(wanted) and place.keys() == set(wanted)
    return [place[label] for label in wanted] if same else slice(None)


def _as_gaussian(member: Any) -> Gaussian:
    if isinstance(member, Gaussian):
        return member
    if isinstance(member, tuple) and len(member) == 2:
        return Gaussian(*member)
    raise lf.InputError(
        f"member must be a Gaussian(mean, cov) or a tuple (mean, cov), not {type(member).__name__}."
    )
