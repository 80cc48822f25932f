"""Deblurring and denoising with the least worst-case error, for long signals and large images."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_wasserstein import plots
from leastfav_wasserstein.solver import spectral
from leastfav_wasserstein.solver.matrices import EPSILON, ratio
from leastfav_wasserstein.solver.solve import TOL
from leastfav_wasserstein.stationary.ball import StationaryBall

MAX_SAMPLES = 2**25
_MOST_PASSES = 20

Shape = tuple[int, ...]


@attrs.frozen(eq=False, kw_only=True)
class ErrorPerSample(lf.Guarantee):
    """A bound on the mean square error, averaged over the samples of a signal or an image."""

    stored_as = "leastfav_wasserstein.ErrorPerSample"

    kind: str = "error_per_sample"

    def claim(self) -> str:
        return "The mean square error, averaged over the samples, is at most"

    def score(self, trial: toolkit.Trial) -> toolkit.Score:
        return toolkit.Score(trial.squared_errors().mean(), at_most=self.bound)


@attrs.frozen(eq=False, kw_only=True)
class DeconvolutionEstimate(lf.Estimate):
    """The restored signal or image."""

    stored_as = "leastfav_wasserstein.DeconvolutionEstimate"
    is_series = True

    gain: lf.Array
    """The filter's frequency response, in the order of `numpy.fft.fftn`."""
    risk: float
    """No member of the balls makes the mean square error for each sample larger."""
    risk_lower: float
    """No affine estimator guarantees less, be it a convolution or not."""

    def facts(self) -> Mapping[str, object]:
        return {
            "worst-case risk for each sample": toolkit.format_bound(self.risk, upper=True),
            "no affine estimator beats": toolkit.format_bound(self.risk_lower, upper=False),
        }

    def plot(self, ax: lf.plots.Axes | None = None, **options: Any) -> lf.plots.Axes:
        """A signal as a curve; an image in shades of grey, by its magnitude if it is complex."""
        if self.value.ndim == self.gain.ndim == 2 and not options:
            return plots.image(self.value, ax)
        return super().plot(ax, **options)


@attrs.frozen(eq=False)
class RobustDeconvolution(lf.Estimator):
    """`WassersteinMinimax` for y = h ∗ x + w, where the convolution is circular, in any dimension.

    Args:
        psf: The point-spread function h, with its origin at ``shape // 2`` as in `scipy.ndimage`.
            It may be smaller than the signal, and is not normalised.
        response: In its place, the frequency response, in the order of `numpy.fft.fftn`. With
            neither, the estimator only removes noise.
        tol: The relative gap of the certified bracket.

    >>> ball = StationaryBall(spectrum=1, radius=2)
    >>> round(RobustDeconvolution(signal=ball, noise=ball).estimate(np.ones((8, 8))).risk, 4)
    5.0
    """

    signal: StationaryBall
    noise: StationaryBall
    psf: Any = attrs.field(
        default=None,
        kw_only=True,
        **checks.checked(checks.as_array, optional=True, allow_complex=True),
    )
    response: Any = attrs.field(
        default=None,
        kw_only=True,
        **checks.checked(checks.as_array, optional=True, allow_complex=True),
    )
    tol: float = attrs.field(default=TOL, converter=checks.as_tol, kw_only=True)
    _shape: Shape = attrs.field(init=False, repr=False)
    _solved: dict[Shape, Any] = attrs.field(factory=dict, init=False, repr=False)

    @_shape.default
    def _shared_shape(self) -> Shape:
        """That of the arrays given, or () if it is left to y."""
        if self.psf is not None and self.response is not None:
            raise lf.InputError("Give the blur as psf or as response, not as both.")
        shapes: dict[str, Shape] = {"response": np.shape(self.response)}
        for name, ball in (("signal", self.signal), ("noise", self.noise)):
            checks.instance_of(ball, name, StationaryBall, "StationaryBall(spectrum, radius)")
            shapes |= {f"{name}.spectrum": ball.spectrum.shape, f"{name}.mean": ball.mean.shape}
        if len(set(shapes.values()) - {()}) > 1:
            listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
            raise lf.InputError(
                f"Arrays must have the signal's shape, but {listed}. Use fftn, and not rfftn."
            )
        return max(shapes.values())

    def estimate(self, y: Any) -> DeconvolutionEstimate:
        """The estimate from one signal. If the spectra are arrays, ``y`` may list several."""
        data, labels = checks.as_array(y, "y", copy=False, allow_complex=True), checks.labels_of(y)
        shape = self._shape or data.shape
        if not data.ndim or data.shape[-len(shape) :] != shape:
            raise lf.InputError(
                f"y must be an array that ends in the spectra's shape {shape}, but its shape is "
                f"{data.shape}. Put several signals, or colours, along the first axis."
            )
        if data.ndim == 1:
            checks.require_time_order(labels, "y")
        if shape not in self._solved:
            solved = self._solve(shape)
            self._solved.clear()
            self._solved[shape] = solved
        gain, offset, is_real, bracket = self._solved[shape]
        if np.isrealobj(data) and not is_real:
            raise lf.InputError(
                "y is real, but the blur, a mean or a spectrum is that of a complex signal. Check "
                "that frequencies are in the order of fftn, not of fftshift; or pass y + 0j."
            )
        result = DeconvolutionEstimate(
            value=_filtered(data, gain) + offset,
            gain=gain,
            risk=bracket.upper,
            risk_lower=bracket.lower,
            guarantee=ErrorPerSample(
                bound=bracket.upper,
                scope=f"for every signal within a Wasserstein distance of {self.signal.radius:g} a "
                f"sample and every noise within {self.noise.radius:g} of its nominal distribution",
                assumptions=(
                    "y is the circular convolution of x with the blur, plus independent noise",
                ),
            ),
            names=labels.of_last_axis(data.ndim),
            index=labels.index if data.ndim > 1 else None,
        ).made_by(self, y)
        bracket.require(self.tol, result, "tol")
        return result

    def _solve(self, shape: Shape) -> tuple[Any, ...]:
        """The gain, the offset, whether they are those of a real signal, and the bracket."""
        if (count := math.prod(shape)) > MAX_SAMPLES:
            raise lf.LimitError(
                f"The signal has {count:,} samples; the limit is {MAX_SAMPLES:,}. Work in tiles."
            )
        response, balls = self._frequency_response(shape), (self.signal, self.noise)
        spectra = np.array([np.broadcast_to(ball.spectrum, shape).ravel() for ball in balls])
        # A real signal has the same game at each frequency and at its negative.
        places = np.arange(count)
        mirror = np.roll(np.flip(places.reshape(shape)), 1, range(len(shape))).ravel()
        is_real = all(np.isrealobj(ball.mean) for ball in balls) and all(
            _is_mirrored(part, mirror) for part in (response, *np.sqrt(spectra))
        )
        mirror = mirror if is_real else places
        half = np.flatnonzero(places <= mirror)
        frequencies = spectral.Frequencies(
            np.abs(response[half]), spectra[:, half], (1 + (half != mirror[half])) / count
        )
        radius = np.array([ball.radius for ball in balls])
        size, bracket = spectral.solve(frequencies, radius, self.tol, _MOST_PASSES)
        gain = np.empty(count, complex)
        mirrored = response[half] * ratio(size, frequencies.response)
        gain[mirror[half]], gain[half] = mirrored, mirrored.conj()
        gain, response = gain.reshape(shape), response.reshape(shape)
        means = [ball.mean if is_real else ball.mean + 0j for ball in balls]
        offset = _filtered(means[0], 1 - gain * response) - _filtered(means[1], gain)
        return gain, offset, is_real, bracket

    def _frequency_response(self, shape: Shape) -> lf.Array:
        response: Any = 1 if self.response is None else self.response
        if (psf := self.psf) is not None:
            if psf.ndim != len(shape) or np.greater(psf.shape, shape).any():
                raise lf.InputError(
                    f"psf must have the signal's {len(shape)} axes and be no larger, but its shape "
                    f"is {psf.shape} beside {shape}. Deblur each colour or channel in turn."
                )
            padded = np.pad(psf, [(0, n - k) for n, k in zip(shape, psf.shape, strict=True)])
            response = np.fft.fftn(np.roll(padded, [-(k // 2) for k in psf.shape], range(psf.ndim)))
        # What rounding leaves of a zero must not be inverted.
        response = np.where(np.abs(response) > 8 * EPSILON * np.abs(response).max(), response, 0)
        return np.broadcast_to(response, shape).ravel()


def _is_mirrored(values: lf.Array, mirror: Any) -> bool:
    """Whether negative frequencies hold the conjugates, up to the rounding of single precision."""
    sizes = np.abs(values)
    return bool((np.abs(values - values[mirror].conj()) <= 1e-6 * (sizes + sizes.mean())).all())


def _filtered(signals: Any, gain: Any) -> Any:
    """The circular convolution. A real signal needs a real filter, and a number is a constant."""
    axes, is_real = range(-gain.ndim, 0), np.isrealobj(signals)
    if not np.ndim(signals):
        return signals * (gain.flat[0].real if is_real else gain.flat[0])
    if is_real:
        half = gain[..., : gain.shape[-1] // 2 + 1]
        return np.fft.irfftn(np.fft.rfftn(signals, axes=axes) * half, gain.shape, axes)
    return np.fft.ifftn(np.fft.fftn(signals, axes=axes) * gain, axes=axes)
