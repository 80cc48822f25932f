"""The distributions within a Wasserstein distance of a stationary normal one."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import checks


def _as_spectrum(value: Any, name: str) -> lf.Array:
    spectrum = checks.as_array(value, name, copy=False, allow_complex=True)
    # The transform of an autocovariance is real and nonnegative only up to rounding.
    faults = np.maximum(-spectrum.real, np.abs(spectrum.imag))
    if faults.max() > 1e-6 * np.abs(spectrum).mean():
        raise lf.InputError(
            f"{name} must be real and nonnegative, but one entry is "
            f"{spectrum.flat[faults.argmax()]:.3g}. It is a power: abs(fftn(x))**2 / x.size."
        )
    return np.asarray(np.maximum(spectrum.real, 0))


@attrs.frozen(eq=False)
class StationaryBall(lf.Record):
    """Every distribution, stationary or not, near a stationary normal signal or image.

    Args:
        spectrum: The mean of ``abs(fftn(x - mean))**2 / x.size``, in the order of `numpy.fft.fftn`,
            so that its average is the variance of a sample. A number is a white spectrum.
        radius: The root mean square, for each sample, of any disturbance that is allowed for. That
            is the Wasserstein distance of the whole array over the root of its size.
        mean: A number, or an array like the signal.
    """

    stored_as = "leastfav_wasserstein.StationaryBall"

    spectrum: Any = attrs.field(**checks.checked(_as_spectrum))
    radius: float = attrs.field(**checks.checked(checks.as_number, at_least=0))
    mean: Any = attrs.field(default=0, **checks.checked(checks.as_array, allow_complex=True))
