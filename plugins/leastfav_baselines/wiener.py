"""The best affine estimator when the means and covariances are taken on trust."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit


@attrs.frozen(eq=False, kw_only=True)
class WienerEstimate(lf.Estimate):
    """gain · y + offset."""

    stored_as = "leastfav_baselines.WienerEstimate"

    nominal_risk: float
    """The mean square error if the means and covariances are right, summed over a stack."""

    def facts(self) -> Mapping[str, object]:
        return {"nominal risk": self.nominal_risk}


@attrs.frozen(eq=False, init=False)
class Wiener(lf.Estimator):
    """x from y = Hx + w, as ``gain`` · y + ``offset``, with x and w uncorrelated.

    The gain solves gain (H Σx H* + Σw) = Σx H*. Either covariance may be singular, and a number
    stands for that multiple of the identity. Labelled arguments are matched by name. Everything
    may be complex, and the model may be a stack.

    >>> wiener = Wiener(lf.LinearModel([[1.0]]), signal_cov=3, noise_cov=1, signal_mean=8)
    >>> wiener.gain.round(9).tolist(), wiener.offset.round(9).tolist()
    ([[0.75]], [2.0])
    """

    model: lf.LinearModel
    gain: lf.Array
    offset: lf.Array
    nominal_risk: float
    _axes: toolkit.LinearAxes = attrs.field(repr=False)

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
        n, m = model.signal_dim, model.observation_dim
        x, y = (
            _Moments(model, "signal", n, signal_mean, signal_cov),
            _Moments(model, "noise", m, noise_mean, noise_cov),
        )
        axes = model.axes(x.labels, y.labels, x.stack_labels | y.stack_labels)
        mean, signal = x.arranged(axes.states, axes.problems)
        bias, noise = y.arranged(axes.channels, axes.problems)
        # y and x as functions of one white vector. Forming H Σx H* + Σw would round away a
        # small Σw beside a vague Σx.
        matrix, stack = model.matrix, model.matrix.shape[:-2]
        seen = np.concatenate([matrix @ signal, np.broadcast_to(noise, (*stack, m, m))], axis=-1)
        wanted = np.concatenate([signal, np.zeros((*signal.shape[:-1], m))], axis=-1)
        # Each channel in its own units, taken before any cancellation in H · signal.
        units = np.abs(matrix) @ _lengths(signal) + _lengths(noise)
        units[units == 0] = 1
        gain = wanted @ np.linalg.pinv(seen / units, (m + n) * np.finfo(float).eps) / units.mT
        offset = mean[..., None] - gain @ (matrix @ mean[..., None] + bias[..., None])
        risk = float(np.linalg.norm(gain @ seen - wanted) ** 2)
        self.__attrs_init__(
            model, lf.checks.read_only(gain), lf.checks.read_only(offset[..., 0]), risk, axes
        )

    def estimate(self, y: Any) -> WienerEstimate:
        """The estimate from one vector (m,), from each row of (N, m), or for each of a stack."""
        vectors, labels = self._axes.read(y, self.gain.shape[:-2])
        return WienerEstimate(
            value=toolkit.apply(self.gain, vectors) + self.offset,
            guarantee=lf.Guarantee(
                kind="none", scope="the Wiener estimator takes its means and covariances on trust"
            ),
            nominal_risk=self.nominal_risk,
            names=labels.columns,
            index=labels.index,
        ).made_by(self, y)


class _Moments:
    """The checked arguments ``source``_mean and ``source``_cov, and the labels that matter."""

    def __init__(self, model: lf.LinearModel, source: str, dim: int, mean: Any, cov: Any) -> None:
        self.names = mean_name, cov_name = f"{source}_mean", f"{source}_cov"
        lf.checks.within_memory((dim, dim), cov_name, "Use a model with a smaller matrix.")
        self.cov = lf.checks.as_covariance(cov, cov_name, allow_complex=True)
        if np.ndim(cov) == 0:
            self.cov = self.cov * np.eye(dim)
        if self.cov.shape not in ((dim, dim), (*model.matrix.shape[:-2], dim, dim)):
            raise lf.InputError(
                f"{cov_name} must be {dim} × {dim} to fit the model's matrix, but its shape is "
                f"{self.cov.shape}."
            )
        given = lf.checks.as_array(
            0 if mean is None else mean, mean_name, ndim=(0, 1), allow_complex=True
        )
        if given.shape not in ((), (dim,)):
            raise lf.InputError(
                f"{mean_name} must have {dim} values to fit the model's matrix, but it has "
                f"{len(given)}."
            )
        self.mean = np.broadcast_to(given, dim)
        self.stack_labels = {cov_name: lf.checks.stack_labels(cov)} if self.cov.ndim > 2 else {}
        self.labels = {
            name: labels
            for name, labels, moment in (
                (cov_name, lf.checks.labels_of(cov).columns, self.cov),
                (mean_name, lf.checks.labels_of(mean).index, self.mean),
            )
            if labels or not lf.checks.is_isotropic(moment)
        }

    def arranged(self, axis: lf.checks.Axis, stack: lf.checks.Axis) -> tuple[lf.Array, lf.Array]:
        """The mean and a factor of the covariance, in the shared orders."""
        mean_name, cov_name = self.names
        cov = stack.arrange(cov_name, axis.arrange(cov_name, self.cov, -2, -1), 0)
        return axis.arrange(mean_name, self.mean), toolkit.square_root(cov)


def _lengths(rows: lf.Array) -> lf.Array:
    return np.asarray(np.linalg.norm(rows, axis=-1, keepdims=True))
