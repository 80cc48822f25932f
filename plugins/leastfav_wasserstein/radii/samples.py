"""A centre from raw samples, and how far from it the true mean and covariance may lie."""

import math
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_wasserstein.gaussian import Gaussian, as_mean, labels_that_matter
from leastfav_wasserstein.radii.tails import heaviest_shape, lognormal
from leastfav_wasserstein.solver.matrices import adjoint, gram, ratio, squares, threads_for

CENTERS = "ledoit_wolf", "empirical"
FEWEST_FOR_COVERAGE = 5
_MOST_AXES = 64
_CELLS = 200_000
"""How many numbers are resampled at once."""
_LONGEST_RESAMPLE = 20_000
"""Beyond this many rows, and 20 a channel, distances are scaled down from shorter resamples."""


@attrs.frozen(eq=False)
class Samples:
    """Independent draws in rows, and the rule that makes a centre of them."""

    rows: lf.Array
    shrink: bool
    known_mean: lf.Array | None
    names: lf.checks.Names = None

    @classmethod
    def of(cls, given: Any, name: str, center: str, mean: Any = None) -> Self:
        """Check the argument ``name``: (N, d), or (N,) for numbers."""
        if center not in CENTERS:
            raise toolkit.unknown_name("center", center, CENTERS)
        rows = lf.checks.as_array(given, name, ndim=(1, 2), copy=False, allow_complex=True)
        rows = rows.reshape(len(rows), -1)
        if len(rows) < 2:
            raise lf.InputError(f"{name} must hold 2 or more samples, one in each row, but has 1.")
        shape = rows.shape[1], rows.shape[1]
        lf.checks.within_memory(shape, f"The covariance of {name}", "Put one sample in each row.")
        names = lf.checks.labels_of(given).columns
        if mean is not None:
            mean, labels = as_mean(mean, f"The mean of {name}", rows.shape[1], names)
            if mean.ndim > 1:
                raise lf.InputError(f"The mean of {name} must be one vector, not {len(mean)}.")
            axis = lf.checks.Axis({name: names} | labels_that_matter("mean", labels.columns, mean))
            mean, names = axis.arrange("mean", mean), axis.labels
        return cls(rows, center == "ledoit_wolf", mean, names)

    def part(self, chosen: Any) -> "Samples":
        """Some of the rows."""
        return attrs.evolve(self, rows=self.rows[chosen])

    def center(self) -> Gaussian:
        """The sample mean, and the empirical or Ledoit-Wolf covariance."""
        mean, deviations = self._centered()
        cov = gram(deviations.T) / len(deviations)
        if self.shrink:
            kept, floor = _ledoit_wolf(deviations, cov, len(cov))
            cov = kept * cov + floor * np.eye(len(cov))
        return Gaussian.unchecked(mean.astype(cov.dtype), cov, self.names)

    def coverage_radius(self, confidence: float, rng: np.random.Generator) -> float:
        """A radius around `center` that holds the true moments with about this probability.

        The plain bootstrap falls short in two ways. It takes the samples' scale for the true one,
        so each distance is measured here in its own resample's scale. And it sees neither the
        directions nor the tails that few samples miss, so draws of full rank are tried too, with
        the heaviest tails that the samples do not rule out.
        """
        count, dim = self.rows.shape
        if count < FEWEST_FOR_COVERAGE:
            raise lf.InputError(
                f"A radius for coverage needs {FEWEST_FOR_COVERAGE} samples or more, but there are "
                f"{count}. Give more samples, or the radius itself."
            )
        deviations = self._centered()[1]
        left, lengths, _ = np.linalg.svd(deviations, full_matrices=False)
        scale = math.hypot(*lengths) / math.sqrt(count)
        if scale == 0:
            return 0.0
        # On the principal axes and in units of the scale, so that the trace is 1.
        std = lengths / math.sqrt(count) / scale
        scores, size = left * (lengths / scale), min(count, max(_LONGEST_RESAMPLE, 20 * dim))
        kept, floor = _ledoit_wolf(scores, np.diag(std**2), dim)
        smooth = np.sqrt(kept * np.pad(std, (0, dim - len(std))) ** 2 + floor)[0]
        if self.shrink and dim > count:
            # Shrinkage leaves the span anyway, so the axes that matter most will do.
            smooth = smooth[: max(count, _MOST_AXES)]
        shape = heaviest_shape(scores, smooth, (1 - confidence) / 3, rng)
        # With heavy tails the largest variance is also the one most likely to be understated.
        spiked = np.append(std[0] * (1 + shape**2 / 4), std[1:_MOST_AXES])

        def draw(truth: lf.Array, batch: int) -> Any:
            if truth is std:
                return scores[rng.integers(count, size=(batch, size))]
            # Real draws serve complex samples too, which may be as far from circular as that.
            return lognormal(shape, rng.standard_normal((batch, size, len(truth)))) * truth

        repeats = max(200, math.ceil(5 / (1 - confidence)))
        batches = np.array_split(range(repeats), min(repeats, 1 + repeats * size * dim // _CELLS))
        with threads_for(dim):
            distances = [
                np.hstack(
                    [self._relative_distances(draw(truth, len(batch)), truth) for batch in batches]
                )
                for truth in (std, smooth, spiked)
            ]
        quantiles = np.sort(distances)[:, math.ceil(confidence * (repeats + 1)) - 1]
        return float(quantiles.max()) * scale * math.sqrt(size / count)

    def _centered(self) -> tuple[lf.Array, lf.Array]:
        rows, mean = self.rows, self.known_mean
        if mean is None:
            mean = rows[0] + (rows - rows[0]).mean(axis=0)  # exact for a constant column
        return mean, rows - mean

    def _relative_distances(self, rows: lf.Array, std: lf.Array) -> lf.Array:
        """From the centre of each stack of ``rows`` to N(0, diag(std²)), over its own scale.

        Both may be given in a subspace. The distance is Gelbrich's.
        """
        count, dim = rows.shape[1], self.rows.shape[1]
        mean = rows.mean(axis=1) * (self.known_mean is None)
        deviations = rows - mean[:, None]
        trace = squares(deviations) / count
        if self.shrink or count >= len(std):
            cov = gram(deviations.mT) / count
            kept, floor = _ledoit_wolf(deviations, cov, dim) if self.shrink else (1, 0)
            product = kept * cov * np.outer(std, std) + floor * np.diag(std**2)
        else:
            product = (deviations * std**2) @ adjoint(deviations) / count
        overlap = np.sqrt(np.linalg.eigvalsh(product).clip(min=0)).sum(axis=1)
        squared = (squares(mean[:, None]) + trace + std @ std - 2 * overlap).clip(min=0)
        # A resample of one repeated row has no scale.
        return np.asarray(np.sqrt(squared / trace.clip(min=0.1 / count)))


def _ledoit_wolf(deviations: lf.Array, cov: lf.Array, dim: int) -> tuple[lf.Array, lf.Array]:
    """The weights (..., 1, 1) of ``cov`` and of the identity, given in a subspace of ``dim``.

    From "A well-conditioned estimator for large-dimensional covariance matrices".
    """
    trace = np.trace(cov, axis1=-2, axis2=-1).real[..., None, None]
    energy = np.sum(np.abs(ratio(cov, trace)) ** 2, axis=(-2, -1), keepdims=True)
    lengths = ratio(np.vecdot(deviations, deviations).real[..., None], trace)
    scatter = (np.mean(lengths**2, axis=-2, keepdims=True) - energy) / deviations.shape[-2]
    weight = ratio(scatter, energy - 1 / dim).clip(0, 1)
    return 1 - weight, weight * trace / dim
