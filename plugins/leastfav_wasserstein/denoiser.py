"""A scikit-learn transformer. Importing this module loads scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import leastfav as lf
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.estimator import WassersteinMinimax
from leastfav_wasserstein.radii.samples import Samples


class RobustDenoiser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from clean rows, and removes additive noise from others with an affine map.

    Give the noise as ``noise_cov`` (a matrix or a variance, with mean 0) or as ``noise_samples``;
    with neither, it is white with variance 1. A radius left at None is chosen from the samples by
    the rule ``radii``, as in `WassersteinMinimax.from_samples`; for ``noise_cov`` it is 0.

    Fitting sets ``gain_``, ``offset_``, ``signal_radius_``, ``noise_radius_``, ``risk_`` (a bound
    on a row's mean square error over both balls), ``guarantee_`` and ``estimator_``.

    >>> clean = np.random.default_rng(0).standard_normal((40, 1)) * np.ones(8)
    >>> denoiser = RobustDenoiser(noise_cov=1).fit(clean)
    >>> 0.8 < -denoiser.score(clean) < 1.2  # the noise alone makes an error of 8
    True
    """

    def __init__(
        self,
        noise_cov: Any = None,
        *,
        noise_samples: Any = None,
        signal_radius: float | None = None,
        noise_radius: float | None = None,
        radii: str = "cross_validation",
        confidence: float = 0.95,
        folds: int = 5,
        center: str = "ledoit_wolf",
        random_state: Any = 0,
    ) -> None:
        self.noise_cov = noise_cov
        self.noise_samples = noise_samples
        self.signal_radius = signal_radius
        self.noise_radius = noise_radius
        self.radii = radii
        self.confidence = confidence
        self.folds = folds
        self.center = center
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the clean rows ``X``. ``y`` is ignored."""
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        labelled = lf.checks.Labelled(rows, lf.checks.labels_of(X))
        self.estimator_ = WassersteinMinimax.from_samples(
            lf.LinearModel(np.eye(rows.shape[1])),
            self._source(labelled, self.signal_radius, "signal_radius"),
            self._noise(rows.shape[1]),
            radii=self.radii,
            confidence=self.confidence,
            folds=self.folds,
            center=self.center,
            rng=check_random_state(self.random_state).randint(2**31 - 1),
        )
        solution = self.estimator_.solve()
        self.gain_, self.offset_ = solution.gain, solution.offset
        self.signal_radius_ = self.estimator_.signal.radius
        self.noise_radius_ = self.estimator_.noise.radius
        self.risk_, self.guarantee_ = solution.risk, solution.guarantee
        return self

    def transform(self, X: Any) -> lf.Array:
        """The estimate of the clean row behind each noisy row of ``X``."""
        return self._fitted_rows(X) @ self.gain_.T + self.offset_

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean square error to expect if the noise were added to the clean rows ``X``."""
        signal = Samples(self._fitted_rows(X), shrink=False, known_mean=None).center()
        return -float(self.estimator_.solve().error_under(signal, self._noise_moments))

    def _fitted_rows(self, X: Any) -> lf.Array:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        # scikit-learn refuses other orders of a data frame's columns, but not of xarray's.
        given = {"the fitted X": self.estimator_.signal.names, "X": lf.checks.labels_of(X).columns}
        return lf.checks.Axis(given).arrange("X", rows)

    def _source(self, rows: Any, radius: float | None, name: str) -> Any:
        if radius is None:
            return rows
        radius = lf.checks.as_number(radius, name, at_least=0)
        return WassersteinBall.from_samples(rows, radius=radius, center=self.center)

    def _noise(self, dim: int) -> Any:
        if self.noise_cov is not None and self.noise_samples is not None:
            raise lf.InputError("Give the noise as noise_cov or as noise_samples, not as both.")
        given = self.noise_cov if self.noise_samples is None else self.noise_samples
        if self.noise_samples is not None:
            # The score uses the plain moments, so that it does not favour one centre.
            samples = Samples.of(given, "noise_samples", "empirical")
            _check_width(lf.checks.as_floats(samples.rows, "noise_samples"), "noise_samples", dim)
            self._noise_moments = samples.center()
            return self._source(given, self.noise_radius, "noise_radius")
        cov = lf.checks.as_covariance(1 if given is None else given, "noise_cov")
        cov = cov if np.ndim(given) else cov * np.eye(dim)
        _check_width(cov, "noise_cov", dim)
        radius = lf.checks.as_number(self.noise_radius or 0, "noise_radius", at_least=0)
        ball = WassersteinBall(cov, radius, names=lf.checks.labels_of(given).columns)
        self._noise_moments = ball.center
        return ball


def _check_width(array: lf.Array, name: str, dim: int) -> None:
    if array.shape[1:] != (dim,):
        raise lf.InputError(
            f"{name} must have {dim} columns, as X has, but its shape is {array.shape}."
        )
