"""The best affine estimator when the means and covariances are taken on trust."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf

_EPSILON = float(np.finfo(float).eps)


@attrs.frozen(eq=False, kw_only=True)
class WienerEstimate(lf.Estimate):
    """gain · y + offset."""

    nominal_risk: float
    """The mean square error if the means and covariances are exactly right."""

    def facts(self) -> Mapping[str, object]:
        return {"nominal risk": self.nominal_risk}


@attrs.frozen(eq=False, init=False)
class Wiener(lf.Estimator):
    """x from y = Hx + w, as ``gain`` · y + ``offset``, with x and w uncorrelated.

    The gain solves gain (H Σx H' + Σw) = Σx H'. Either covariance may be singular, and a number
    stands for that multiple of the identity.

    >>> wiener = Wiener(lf.LinearModel([[1.0]]), signal_cov=3, noise_cov=1, signal_mean=8)
    >>> wiener.gain.round(9).tolist(), wiener.offset.round(9).tolist()
    ([[0.75]], [2.0])
    """

    model: lf.LinearModel
    gain: lf.Array
    offset: lf.Array
    nominal_risk: float

    def __init__(
        self,
        model: lf.LinearModel,
        signal_cov: Any,
        noise_cov: Any,
        *,
        signal_mean: Any = None,
        noise_mean: Any = None,
    ) -> None:
        lf.checks.instance_of(model, "model", lf.LinearModel, "LinearModel(matrix)")
        signal = _square_root(signal_cov, "signal_cov", model.signal_dim)
        noise = _square_root(noise_cov, "noise_cov", model.observation_dim)
        # y and x as functions of one white vector. Forming H Σx H' + Σw would round away a
        # small Σw beside a vague Σx.
        seen = np.hstack([model.matrix @ signal, noise])
        wanted = np.hstack([signal, np.zeros((len(signal), noise.shape[1]))])
        # Each channel in its own units, taken before any cancellation in H · signal.
        units = _nonzero(np.abs(model.matrix) @ _lengths(signal) + _lengths(noise))
        gain = np.linalg.lstsq(seen.T / units, wanted.T)[0].T / units
        mean = _as_mean(signal_mean, "signal_mean", model.signal_dim)
        expected = model.matrix @ mean + _as_mean(noise_mean, "noise_mean", model.observation_dim)
        self.__attrs_init__(
            model,
            lf.checks.read_only(gain),
            lf.checks.read_only(mean - gain @ expected),
            float(np.sum((gain @ seen - wanted) ** 2)),
        )

    def estimate(self, y: Any) -> WienerEstimate:
        """The estimate from one vector (m,), or from each row of (N, m)."""
        vectors = lf.checks.as_vectors(y, self.model.observation_dim)
        return WienerEstimate(
            value=vectors @ self.gain.T + self.offset,
            guarantee=lf.Guarantee(
                kind="none", scope="the Wiener estimator takes its means and covariances on trust"
            ),
            nominal_risk=self.nominal_risk,
            index=lf.checks.labels_of(y).index if vectors.ndim == 2 else None,
        )


def _square_root(given: Any, name: str, dim: int) -> lf.Array:
    """F with F F' equal to the covariance, whose small variances keep their relative accuracy."""
    cov = lf.checks.as_covariance(given, name)
    if np.ndim(given) == 0:
        cov = cov * np.eye(dim)
    if cov.shape != (dim, dim):
        raise lf.InputError(
            f"{name} must be {dim} × {dim} to fit the model's matrix, but its shape is {cov.shape}."
        )
    std = _nonzero(np.sqrt(np.maximum(cov.diagonal(), 0)))
    values, vectors = np.linalg.eigh(cov / np.outer(std, std))
    if values[0] < -1e-6 * values[-1]:  # its small variances are rounding errors
        std, (values, vectors) = np.ones(dim), np.linalg.eigh(cov)
    kept = values > dim * _EPSILON * values[-1]
    return np.asarray(std[:, None] * vectors[:, kept] * np.sqrt(values[kept]))


def _as_mean(given: Any, name: str, dim: int) -> lf.Array:
    mean = lf.checks.as_array(0 if given is None else given, name, ndim=(0, 1))
    if mean.shape not in ((), (dim,)):
        raise lf.InputError(
            f"{name} must have {dim} values to fit the model's matrix, but it has {len(mean)}."
        )
    return np.broadcast_to(mean, dim)


def _lengths(rows: lf.Array) -> lf.Array:
    return np.asarray(np.linalg.norm(rows, axis=1))


def _nonzero(scales: lf.Array) -> lf.Array:
    return np.where(scales > 0, scales, 1.0)
