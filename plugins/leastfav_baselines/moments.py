"""The moment estimates of section 5 of "Minimax Estimation in Regression under Sample Conformity
Constraints"."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf

_NO_GUARANTEE = lf.Guarantee(kind="none", scope="the method of moments bounds no error")


@attrs.frozen(eq=False, kw_only=True)
class MomentEstimate(lf.Estimate):
    """Parameters that match the sample's moments."""

    stored_as = "leastfav_baselines.MomentEstimate"

    matched: bool = True
    """False if no parameters have those moments, so that ``value`` lies on their boundary."""

    def facts(self) -> Mapping[str, object]:
        return {} if self.matched else {"moments": "no parameters match them; this is the boundary"}


def _as_observation(value: Any) -> float:
    if (observation := lf.checks.as_number(value, "observation")) == 0:
        raise lf.InputError("observation is 0, so y says nothing of the state. Give its true gain.")
    return observation


@attrs.frozen
class KalmanMoments(lf.Estimator):
    """(a, b) of X[t] = a X[t − 1] + b V[t], seen as Y[t] = c X[t] + f W[t], for t = 0, ..., T.

    ``noise_std`` is f and ``observation`` is c. With means over t = 1, ..., T, the signal's power
    is s = mean(Y[t]²) − f², and a = mean(Y[t − 1] Y[t]) / s, b = sqrt((1 − a²) s) / |c|.
    Where s ≤ 0 the estimate is (0, 0), and where |a| > 1 it is (±1, 0).

    >>> KalmanMoments(noise_std=0).estimate([3.0, 5.0]).value.tolist()
    [0.6, 4.0]
    """

    noise_std: float = attrs.field(**lf.checks.checked(lf.checks.as_number, at_least=0))
    observation: float = attrs.field(default=1.0, converter=_as_observation)

    def estimate(self, y: Any) -> MomentEstimate:
        lf.checks.require_time_order(lf.checks.labels_of(y).index, "y")
        series = _as_series(y)
        products = series[:-1] * series[1:]
        if np.isnan(products).all():
            raise lf.InputError("y must hold at least two consecutive observations.")
        power = float(np.nanmean(series[1:] ** 2)) - self.noise_std**2
        ratio = float(np.nanmean(products)) / power if power > 0 else 0.0
        a = min(max(ratio, -1.0), 1.0)
        b = math.sqrt((1 - a**2) * max(power, 0.0)) / abs(self.observation)
        return MomentEstimate(
            value=np.array([a, b]),
            names=("a", "b"),
            guarantee=_NO_GUARANTEE,
            matched=power > 0 and a == ratio,
        ).made_by(self, y)


@attrs.frozen
class MultiplicativeMoments(lf.Estimator):
    """a of Y = a X + V, with X uniform on [0, 1] and V of mean zero: twice the sample mean.

    >>> MultiplicativeMoments().estimate([0.5, 2.0]).value.tolist()
    [2.5]
    """

    def estimate(self, y: Any) -> MomentEstimate:
        value = 2 * np.nanmean(_as_series(y), keepdims=True)
        return MomentEstimate(value=value, names=("a",), guarantee=_NO_GUARANTEE).made_by(self, y)


def _as_series(y: Any) -> lf.Array:
    series = lf.checks.as_array(y, "y", ndim=(0, 1, 2), missing=True, copy=False)
    if series.shape[1:] not in ((), (1,)):
        raise lf.InputError(
            f"y must be one series, but its shape is {series.shape}. Pick a column."
        )
    if np.isnan(series).all():
        raise lf.InputError("Every value of y is missing (NaN). Give at least one observation.")
    return series.ravel()
