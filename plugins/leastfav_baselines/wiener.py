"""The best affine estimator when the means and covariances are taken on trust."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit

Names = Sequence[Hashable] | None


@attrs.frozen(eq=False, kw_only=True)
class WienerEstimate(lf.Estimate):
    """gain · y + offset."""

    stored_as = "leastfav_baselines.WienerEstimate"

    nominal_risk: float
    """The mean square error if the means and covariances are exactly right."""

    def facts(self) -> Mapping[str, object]:
        return {"nominal risk": self.nominal_risk}


@attrs.frozen(eq=False, init=False)
class Wiener(lf.Estimator):
    """x from y = Hx + w, as ``gain`` · y + ``offset``, with x and w uncorrelated.

    The gain solves gain (H Σx H' + Σw) = Σx H'. Either covariance may be singular, and a number
    stands for that multiple of the identity. Labelled arguments are matched by name.

    >>> wiener = Wiener(lf.LinearModel([[1.0]]), signal_cov=3, noise_cov=1, signal_mean=8)
    >>> wiener.gain.round(9).tolist(), wiener.offset.round(9).tolist()
    ([[0.75]], [2.0])
    """

    model: lf.LinearModel
    gain: lf.Array
    offset: lf.Array
    nominal_risk: float
    names: Names
    """The labels of x."""
    channels: Names
    """The labels of y."""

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
        labels = model.labels["matrix"]
        names = labels.columns or _names(signal_cov, signal_mean)
        channels = labels.index or _names(noise_cov, noise_mean)
        if names and model.signal_dim == model.observation_dim:
            # Where x and y have the same labels, an unlabelled matrix keeps to one order.
            channels = labels.index or (names if set(channels or names) == set(names) else channels)
        signal = _square_root(signal_cov, "signal_cov", model.signal_dim, names)
        noise = _square_root(noise_cov, "noise_cov", model.observation_dim, channels)
        # y and x as functions of one white vector. Forming H Σx H' + Σw would round away a
        # small Σw beside a vague Σx.
        seen = np.hstack([model.matrix @ signal, noise])
        wanted = np.hstack([signal, np.zeros((len(signal), noise.shape[1]))])
        # Each channel in its own units, taken before any cancellation in H · signal.
        units = _nonzero(np.abs(model.matrix) @ _lengths(signal) + _lengths(noise))
        gain = np.linalg.lstsq(seen.T / units, wanted.T)[0].T / units
        mean = _as_mean(signal_mean, "signal_mean", model.signal_dim, names)
        bias = _as_mean(noise_mean, "noise_mean", model.observation_dim, channels)
        expected = model.matrix @ mean + bias
        self.__attrs_init__(
            model,
            lf.checks.read_only(gain),
            lf.checks.read_only(mean - gain @ expected),
            float(np.sum((gain @ seen - wanted) ** 2)),
            names,
            channels,
        )

    def estimate(self, y: Any) -> WienerEstimate:
        """The estimate from one vector (m,), or from each row of (N, m)."""
        vectors, labels = (
            lf.checks.as_vectors(y, self.model.observation_dim),
            lf.checks.labels_of(y),
        )
        given = labels.columns if vectors.ndim == 2 else labels.index
        vectors = vectors[..., lf.checks.label_order(given, self.channels)]
        return WienerEstimate(
            value=vectors @ self.gain.T + self.offset,
            guarantee=lf.Guarantee(
                kind="none", scope="the Wiener estimator takes its means and covariances on trust"
            ),
            nominal_risk=self.nominal_risk,
            names=self.names,
            index=labels.index if vectors.ndim == 2 else None,
        )


def _names(cov: Any, mean: Any) -> Names:
    return lf.checks.labels_of(cov).columns or lf.checks.labels_of(mean).index


def _square_root(given: Any, name: str, dim: int, names: Names) -> lf.Array:
    """F with F F' equal to the covariance, whose small variances keep their relative accuracy."""
    lf.checks.within_memory((dim, dim), name, "Use a model with a smaller matrix.")
    cov = lf.checks.as_covariance(given, name)
    if np.ndim(given) == 0:
        cov = cov * np.eye(dim)
    if cov.shape != (dim, dim):
        raise lf.InputError(
            f"{name} must be {dim} × {dim} to fit the model's matrix, but its shape is {cov.shape}."
        )
    order = lf.checks.label_order(lf.checks.labels_of(given).columns, names)
    return toolkit.square_root(cov[order][:, order])


def _as_mean(given: Any, name: str, dim: int, names: Names) -> lf.Array:
    mean = lf.checks.as_array(0 if given is None else given, name, ndim=(0, 1))
    if mean.shape not in ((), (dim,)):
        raise lf.InputError(
            f"{name} must have {dim} values to fit the model's matrix, but it has {len(mean)}."
        )
    return np.broadcast_to(mean, dim)[
        lf.checks.label_order(lf.checks.labels_of(given).index, names)
    ]


def _lengths(rows: lf.Array) -> lf.Array:
    return np.asarray(np.linalg.norm(rows, axis=1))


def _nonzero(scales: lf.Array) -> lf.Array:
    return np.where(scales > 0, scales, 1.0)
