"""One face for the Gaussian, frozen scipy.stats distributions and scipy's newer objects."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Noise(ABC):
    """A continuous distribution of one real number."""

    __slots__ = ()

    @abstractmethod
    def log_density(self, x: lf.Array) -> Any: ...

    @property
    @abstractmethod
    def formula(self) -> Callable[[Any], Any] | None:
        """The log density in elementary operations, if it is known so."""

    @abstractmethod
    def cdf(self, x: lf.Array) -> Any: ...

    @abstractmethod
    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        """log P(V ≤ x) and log P(V > x)."""

    @abstractmethod
    def quantile(self, tail: Any, *, upper: bool = False) -> Any:
        """The point with probability ``tail`` below it or, with ``upper``, above it."""

    @abstractmethod
    def sample(self, size: Any, rng: np.random.Generator) -> Any: ...

    @property
    @abstractmethod
    def bounded(self) -> bool:
        """Whether its support has an end."""

    @abstractmethod
    def mean_and_std(self) -> tuple[float, float]:
        """Both are finite, or the noise is refused."""

    def interval(self, probability: float) -> tuple[float, float]:
        """The central range that holds ``probability``, in standard deviations from the mean."""
        mean, std = self.mean_and_std()
        lower, upper = (self.quantile((1 - probability) / 2, upper=up) for up in (False, True))
        return float(lower - mean) / std, float(upper - mean) / std


@attrs.frozen
class NormalNoise(Noise):
    """Needs no import of scipy.stats, which takes longer than most estimates."""

    mean: float = 0.0
    std: float = 1.0

    def log_density(self, x: lf.Array) -> Any:
        squares = np.square(x if (self.mean, self.std) == (0, 1) else self._standard(x))
        squares *= -0.5
        squares -= LOG_SQRT_2PI + math.log(self.std)
        return squares

    @property
    def formula(self) -> Callable[[Any], Any]:
        return lambda x: -(self._standard(x) ** 2) / 2 - (LOG_SQRT_2PI + math.log(self.std))

    def cdf(self, x: lf.Array) -> Any:
        from scipy.special import ndtr

        return ndtr(self._standard(x))

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        from scipy.special import log_ndtr

        return log_ndtr(z := self._standard(x)), log_ndtr(-z)

    def quantile(self, tail: Any, *, upper: bool = False) -> Any:
        from scipy.special import ndtri

        return self.mean + (-self.std if upper else self.std) * ndtri(tail)

    def sample(self, size: Any, rng: np.random.Generator) -> Any:
        return rng.normal(self.mean, self.std, size)

    @property
    def bounded(self) -> bool:
        return False

    def mean_and_std(self) -> tuple[float, float]:
        return self.mean, self.std

    def _standard(self, x: lf.Array) -> lf.Array:
        return (x - self.mean) / self.std


@attrs.frozen(eq=False)
class _Scipy(Noise):
    """Either kind of scipy.stats distribution; they spell some methods differently."""

    distribution: Any

    def log_density(self, x: lf.Array) -> Any:
        # scipy is slow, and some of its densities underflow for an outlier, or are NaN at infinity.
        formula = self.formula
        if formula is not None and np.isfinite((logs := formula(x)).sum()):
            return logs
        own = np.where(np.isinf(x), -np.inf, self.distribution.logpdf(x))
        return own if formula is None else np.where(np.isfinite(logs), logs, own)

    @property
    def formula(self) -> Callable[[Any], Any] | None:
        frozen = self.distribution
        if not (hasattr(frozen, "dist") and (logs := toolkit.log_formula(frozen.dist, "logpdf"))):
            return None
        names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {
            "loc": 0.0,
            "scale": 1.0,
            **dict(zip(names, frozen.args, strict=False)),
            **frozen.kwds,
        }
        return lambda x: logs(x, *(given[name] for name in names))

    def cdf(self, x: lf.Array) -> Any:
        return self.distribution.cdf(x)

    def log_tails(self, x: lf.Array) -> tuple[Any, Any]:
        return self.distribution.logcdf(x), self._method("logsf", "logccdf")(x)

    def quantile(self, tail: Any, *, upper: bool = False) -> Any:
        return (self._method("isf", "iccdf") if upper else self._method("ppf", "icdf"))(tail)

    def sample(self, size: Any, rng: np.random.Generator) -> Any:
        if hasattr(self.distribution, "rvs"):
            return self.distribution.rvs(size=size, random_state=rng)
        return self.distribution.sample(size, rng=rng)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.distribution.support()).any())

    def mean_and_std(self) -> tuple[float, float]:
        if not all(map(math.isfinite, self._moments)):
            raise lf.MissingAbilityError(
                "This needs the mean and variance of noise, but they are not finite. Use the "
                "likelihood or the EDF and no noisy predictions, or a noise with lighter tails."
            )
        return self._moments

    @cached_property
    def _moments(self) -> tuple[float, float]:
        return float(self.distribution.mean()), float(self._method("std", "standard_deviation")())

    def _method(self, frozen: str, newer: str) -> Any:
        return getattr(self.distribution, frozen if hasattr(self.distribution, "rvs") else newer)


@attrs.frozen(eq=False)
class _Student(_Scipy):
    """The usual robust noise, with a density that skips scipy's cost for each call."""

    df: float
    loc: float
    scale: float
    peak: float

    def log_density(self, x: lf.Array) -> Any:
        z = np.abs(x - self.loc) / (self.scale * math.sqrt(self.df))
        logs = np.log1p(z * z)
        if logs.max(initial=0) == np.inf:
            logs = np.where(z > 1e150, 2 * np.log(z), logs)
        return self.peak - (self.df + 1) / 2 * logs


def find_family(given: str, name: str, kinds: Any) -> Any:
    """The family of scipy.stats that has this name, and is of one of these ``kinds``."""
    from scipy import stats

    families = {key: family for key, family in vars(stats).items() if isinstance(family, kinds)}
    key = {"normal": "norm", "gaussian": "norm"}.get(given.casefold(), given.casefold())
    if key not in families:
        raise toolkit.unknown_name(name, given, families)
    return families[key]


def require_line(family: Any, name: str) -> None:
    """Refuse a family of scipy.stats whose density repeats, and so has no finite integral."""
    from scipy import stats

    if isinstance(family, type(stats.vonmises)) and np.isinf(family.a):
        raise lf.InputError(
            f"{name} is vonmises, which is periodic and so no density on the line. "
            "Use vonmises_line, which is the same between -π and π."
        )


def _require_unit_mass(distribution: Any, name: str) -> None:
    """The cdf must stay within 0 and 1, which that of a periodic or unnormalised law does not."""
    low, high = distribution.support()
    far = 1e3 * np.array([-1, 1]) + distribution.median()
    ends = distribution.cdf(far.clip(low, high))
    if (np.abs(ends - 0.5) > 0.5 + 1e-6).any():
        raise lf.InputError(
            f"{name} is no density on the line, since its cdf reaches {ends.round(3).tolist()}. "
            "Restrict a periodic law to one period, as vonmises_line does."
        )


def as_noise(given: Any, shape: Any = (), name: str = "noise") -> Noise:
    """Read a distribution, or the name of one in scipy.stats with its ``shape`` arguments."""
    arguments = lf.checks.as_floats(shape, f"{name}_shape").reshape(-1).tolist()
    if (
        isinstance(given, str)
        and given.casefold() in ("normal", "gaussian", "norm")
        and not arguments
    ):
        return NormalNoise()
    from scipy import stats

    if isinstance(given, str):
        given = find_family(given, name, stats.rv_continuous)
    if isinstance(given, stats.rv_continuous):
        if not given.numargs <= len(arguments) <= given.numargs + 2:
            raise lf.InputError(
                f"{name}_shape must list the shape arguments of {given.name} "
                f"({given.shapes or 'it has none'}), then at most its loc and scale, "
                f"but it is {shape!r}."
            )
        given = given(*arguments)
    elif arguments:
        raise lf.InputError(f"{name}_shape goes only with a {name} given by name. Leave it out.")

    family = getattr(given, "dist", None)
    kinds = {kind.__name__ for kind in type(given).__mro__}
    if not (
        isinstance(family, stats.rv_continuous) or kinds & {"ContinuousDistribution", "Mixture"}
    ):
        raise lf.InputError(
            f"{name} must be a continuous distribution of scipy.stats, such as scipy.stats.t(4), "
            f"or the name of one, but it is {given!r}."
        )
    require_line(family, name)
    if family is not None:
        # Shapes of other NumPy types would make scipy compute in them, or fail.
        numbers = [lf.checks.as_floats(value, name)[()] for value in given.args]
        named = {key: lf.checks.as_floats(value, name)[()] for key, value in given.kwds.items()}
        given = family(*numbers, **named)
    with np.errstate(all="ignore"):
        median = given.median()
    if np.ndim(median) or not np.isfinite(median):
        raise lf.InputError(
            f"{name} must be one distribution with valid arguments, but its median is {median}. "
            "Check its shape and scale."
        )
    if isinstance(family, type(stats.norm)) or "Normal" in kinds:
        return NormalNoise(*_Scipy(given).mean_and_std())
    if isinstance(family, type(stats.t)):
        named = dict(zip(("df", "loc", "scale"), given.args, strict=False))
        settings = {"loc": 0.0, "scale": 1.0, **named, **given.kwds}
        if math.isfinite(settings["df"]):
            return _Student(given, **settings, peak=float(given.logpdf(settings["loc"])))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        _require_unit_mass(given, name)
    return _Scipy(given)
