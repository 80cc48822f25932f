"""How uncertain a state estimate is. This never depends on the values observed."""

import functools
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import leastfav as lf
from leastfav import toolkit

_NEGLIGIBLE = 1e-11
"""A sum that is this much smaller than its terms has cancelled."""


@functools.cache
def compiled(module: str) -> Any:
    """A module of compiled code, loaded on first use. It takes C-contiguous arrays only."""
    return import_module(f"{__package__}.{module}")


def factor_of(cov: lf.Array) -> lf.Array:
    """A square factor, laid out for compiled code."""
    return np.ascontiguousarray(toolkit.square_root(cov))


class Spread(NamedTuple):
    """The error is ``factor``·z + ``diffuse``·δ, for a white z and a wholly unknown δ."""

    factor: lf.Array  # (n, any)
    diffuse: lf.Array  # (n, d)

    @classmethod
    def initial(cls, system: lf.LinearSystem) -> "Spread":
        """That of x[0]."""
        diffuse = toolkit.square_root(system.diffuse_cov)
        return cls(factor_of(system.initial_cov), diffuse[:, diffuse.any(axis=0)])

    @property
    def cov(self) -> lf.Array:
        """The covariance of the part that is not diffuse."""
        return self.factor @ self.factor.T

    def squared(self) -> "Spread":
        """The same, with a square factor."""
        n = len(self.factor)
        return self.advanced(np.eye(n), np.zeros((n, 0)))

    def advanced(self, transition: lf.Array, process_factor: lf.Array) -> "Spread":
        """One step later, with a square factor."""
        factor = compiled("_loops").advance(transition, self.factor, process_factor)
        if not factor.size:
            raise lf.InputError(
                "The state's error grows without bound. Observe every unstable state of the "
                "model, or leave it out."
            )
        if not self.diffuse.size:
            return Spread(factor, self.diffuse)
        diffuse = _product(transition, self.diffuse)
        return Spread(factor, diffuse[:, diffuse.any(axis=0)])

    def key(self, resolution: float) -> bytes:
        """The same for spreads that agree to about this relative ``resolution``, in any units."""
        marks = compiled("_loops").fingerprint(self.factor, resolution)
        return bytes(marks.tobytes() + self.diffuse.tobytes())

    def resolved(self, sensor: lf.Array) -> tuple[lf.Array, lf.Array, lf.Array]:
        """What the channels of ``sensor`` do about the diffuse part.

        Returns the gain that removes all of it that they see, the combinations of channels that
        see none of it, and the part that stays diffuse.
        """
        seen = _product(sensor, self.diffuse)
        units = np.linalg.norm(seen, axis=1)
        units[units == 0] = 1
        left, sizes, right = np.linalg.svd(seen / units[:, None])
        rank = np.count_nonzero(sizes > _NEGLIGIBLE)
        channels = left.T / units
        gain = self.diffuse @ right[:rank].T / sizes[:rank] @ channels[:rank]
        rest = self.diffuse @ right[rank:].T
        rest[np.abs(rest) <= _NEGLIGIBLE * np.abs(self.diffuse).max(axis=1, keepdims=True)] = 0
        return gain, channels[rank:], rest[:, rest.any(axis=0)]


def _product(left: lf.Array, right: lf.Array) -> lf.Array:
    """``left`` @ ``right``, with exact zeros where only rounding is left."""
    product = left @ right
    return np.where(np.abs(product) > _NEGLIGIBLE * (np.abs(left) @ np.abs(right)), product, 0)
