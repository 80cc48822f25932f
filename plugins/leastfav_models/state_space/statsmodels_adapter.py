"""A state-space model of statsmodels, run through the batched filter."""

import copy
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self, cast

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, as_size, scale_range, settle
from leastfav_models.regressors import row_labels
from leastfav_models.state_space.axes import Axes
from leastfav_models.state_space.kalman.model import KalmanModel
from leastfav_models.state_space.kalman.shapes import check_covariances
from leastfav_models.state_space.kalman.systems import Dynamics, Systems

_MATRICES = ("transition", "state_cov", "state_intercept", "design", "obs_cov", "obs_intercept")
_KINDS = {
    "sarimax": ("sarimax", "SARIMAX"),
    "unobserved_components": ("structural", "UnobservedComponents"),
    "varmax": ("varmax", "VARMAX"),
}
_UPDATING = threading.Lock()
"""statsmodels writes a node's matrices into the model itself."""


def _build(kind: str, shape: Any, options: Any) -> Any:
    if kind.casefold() not in _KINDS:
        raise toolkit.unknown_name("statsmodels model", kind, _KINDS)
    module, name = _KINDS[kind.casefold()]
    build = getattr(
        toolkit.import_extra(f"statsmodels.tsa.statespace.{module}", "statsmodels"), name
    )
    lengths = [as_size(length) for length in np.atleast_1d(shape)]
    lf.checks.within_memory(lengths, "y", "Correct shape.")
    try:
        return build(np.zeros(lengths), **options)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise lf.InputError(f"statsmodels refused the options of {kind}: {error}") from error


@attrs.frozen(eq=False)
class Statsmodels(KalmanModel):
    """Any linear state-space ``model`` of statsmodels: SARIMAX, UnobservedComponents, your own.

    The parameters are the model's own, on their natural scale, with each name made an identifier:
    "sigma2.level" becomes "sigma2_level". ``names`` replaces them all. The model's start and
    burn-in are kept, but a start that only approximates a diffuse one is made exact, so that no
    answer depends on the units of y. The log-likelihood is its ``loglike`` in that limit.

    ``model`` may also be "sarimax", "unobserved_components" or "varmax". It is then built with
    ``options`` for data of the given ``shape``.
    """

    model: Any
    names: Any = attrs.field(default=None, kw_only=True)
    options: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    shape: Any = attrs.field(default=100, kw_only=True)
    _copy: Any = attrs.field(init=False, repr=False)
    _axes: Axes = attrs.field(init=False, repr=False)
    _longer: dict[int, Any] = attrs.field(factory=dict, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.model, str):
            model = _build(self.model, self.shape, self.options)
        elif self.options:
            raise lf.InputError("options go only with a model given by name. Leave them out.")
        else:
            model = getattr(self.model, "model", self.model)  # a fitted result stands for its model
        if not all(hasattr(model, name) for name in ("ssm", "update", "param_names")):
            raise lf.InputError(
                "model must be a state-space model of statsmodels, such as "
                f"SARIMAX(y, order=(1, 0, 0)), not {type(self.model).__name__}."
            )
        for option in ("concentrate_scale", "simple_differencing", "standardize"):
            if getattr(model, option, False):
                raise lf.InputError(
                    f"With {option}, statsmodels does not model y itself. Pass {option}=False."
                )
        if getattr(model, "concentrate_initialization", False):
            raise lf.InputError("A concentrated start depends on y. Choose another initialization.")
        if model.ssm.filter_concentrated or model.ssm.timing_init_filtered:
            raise lf.InputError(
                "The filter of model concentrates out the scale, or starts a step early. Set "
                "model.ssm.filter_concentrated and model.ssm.timing_init_filtered to False."
            )
        for method in ("loglike", "loglikeobs"):
            if not getattr(model, method).__module__.startswith("statsmodels."):
                raise lf.InputError(
                    f"model has a {method} of its own, which its matrices do not tell. Use "
                    "LogLikelihood for it."
                )
        settle(self, _copy=copy.deepcopy(model), _axes=_axes_of(model))
        if not len(set(self.parameters)) == len(self.parameters) == len(model.param_names):
            raise lf.InputError(
                f"names must give a distinct name to each of {model.param_names}, "
                f"not {self.parameters}."
            )

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        if self.names is not None:
            return tuple(map(str, np.atleast_1d(self.names)))
        return tuple(re.sub(r"\W+", "_", name).strip("_") for name in self._copy.param_names)

    @property
    def size(self) -> int:
        return int(self._copy.nobs)

    @property
    def _burn(self) -> int:
        return int(self._copy.loglikelihood_burn)

    def predict(self, y: Any, nodes: lf.Array, at: Any, *, noisy: bool = True) -> lf.Moments:
        """As for `StateSpace`. With exog, ``at`` is a table of its values at the next steps."""
        exog, steps = _exog(self._copy), len(self._sample(y))
        if exog is None or not (np.ndim(at) == 2 or lf.checks.labels_of(at) != toolkit.Labels()):
            return super().predict(y, nodes, at, noisy=noisy)
        lf.checks.require_time_order(row_labels(at), "at")
        names = lf.checks.labels_of(self._copy.data.orig_exog).columns
        if isinstance(at, Mapping) or lf.checks.labels_of(at).columns:
            at = lf.checks.by_name(at, names[-exog.shape[1] :] if names else None, "at")
        future = lf.checks.as_array(at, "at")
        future = future.reshape(-1, 1) if exog.shape[1] == 1 else np.atleast_2d(future)
        if future.shape[1:] != exog.shape[1:] or steps > len(exog):
            raise lf.InputError(
                f"at must have a row for each step ahead and {exog.shape[1]} columns, like exog, "
                f"and y at most its {len(exog)} rows, but at has the shape {future.shape}."
            )
        longer = self._cloned(steps + len(future), np.vstack([exog[:steps], future]))
        return KalmanModel.predict(longer, y, nodes, len(future), noisy=noisy)

    def suggested_ranges(self, y: Any) -> dict[str, Any]:
        """For the variances that statsmodels calls sigma2."""
        low, high, scale = scale_range(self._sample(y))
        pairs = zip(self.parameters, self._copy.param_names, strict=True)
        return {name: (low**2, high**2, scale) for name, own in pairs if own.startswith("sigma2")}

    def _covering(self, steps: int) -> Self:
        """statsmodels writes a constant or a trend into matrices that end with its data."""
        if steps <= self.size or not any(_varies(self._copy, name) for name in _MATRICES):
            return self
        if _exog(self._copy) is not None:
            raise lf.InputError(
                f"exog covers {self.size} steps, but {steps} are needed. To forecast, give its "
                "next rows as a table in place of the number of steps, as in Prediction(new_exog)."
            )
        if (longer := self._longer.get(steps)) is None:
            self._longer.clear()
            longer = self._longer[steps] = self._cloned(steps, None)
        return cast(Self, longer)

    def _cloned(self, steps: int, exog: lf.Array | None) -> Self:
        try:
            with _UPDATING, warnings.catch_warnings(action="ignore"):
                model = self._copy.clone(np.zeros((steps, self._copy.k_endog)), exog=exog)
        except (NotImplementedError, TypeError, ValueError) as error:
            raise lf.InputError(
                f"model has matrices for {self.size} steps, and its clone method could not extend "
                f"them to {steps}: {error}. Build it on a series that goes on with NaN."
            ) from error
        model.ssm.initialization = copy.deepcopy(self._copy.ssm.initialization)
        model.loglikelihood_burn = self._burn
        other = copy.copy(self)
        settle(other, _copy=model, _longer={}, names=self.parameters)
        return other

    def _systems(self, nodes: Nodes) -> Systems:
        with _UPDATING:
            found = [self._matrices(nodes[row : row + 1]) for row in range(len(nodes))]
        *parts, mean, diffuse, cov = (
            np.array(part, dtype=float) for part in zip(*found, strict=True)
        )
        for name, part in zip(_MATRICES, parts, strict=True):
            nodes.require(np.isfinite(part), f"{name} is not finite")
        dynamics = Dynamics(*parts)
        check_covariances(dynamics.process_cov, "state_cov", nodes)
        check_covariances(dynamics.noise_cov, "obs_cov", nodes)
        return Systems(dynamics, mean, (cov + cov.mT) / 2, tuple(diffuse[0].nonzero()[0].tolist()))

    def _matrices(self, node: Nodes) -> list[lf.Array]:
        """The parts of `Dynamics`, then the start's mean, diffuse states and covariance."""
        ssm = self._copy.ssm
        try:
            self._copy.update(node.values[0].copy(), transformed=True, includes_fixed=True)
            parts = [np.moveaxis(getattr(ssm, name).real, -1, 0).copy() for name in _MATRICES]
            selection = np.moveaxis(ssm.selection.real, -1, 0)
            parts[1] = selection @ parts[1] @ selection.mT
            if len(parts[2]) > 1:
                parts[2][-1] = 0  # it leads beyond the data, and VARMAX leaves it NaN
            mean, diffuse_cov, cov = map(np.real, ssm.initialization(model=ssm))
            diffuse = np.diagonal(diffuse_cov) != 0
            for kind, states in _blocks(ssm.initialization, np.arange(len(mean))):
                if kind == "approximate_diffuse":
                    diffuse[states] = True
                elif kind == "stationary":
                    _require_stable(parts[0][0][np.ix_(states, states)], node)
            return [*parts, mean, diffuse, np.where(diffuse | diffuse[:, None], 0, cov)]
        except lf.LeastfavError:
            raise
        except (TypeError, ValueError, np.linalg.LinAlgError) as error:
            raise node.refusal(0, f"statsmodels raised {error!r}") from error


def _exog(model: Any) -> Any:
    """The user's own regressors (T, k), without those that ARIMA adds for its trend."""
    exog = getattr(model, "_input_exog", model.exog)
    return (
        None
        if exog is None or not np.size(exog)
        else np.asarray(exog, dtype=float).reshape(len(exog), -1)
    )


def _varies(model: Any, name: str) -> bool:
    return bool(getattr(model.ssm, name).shape[-1] > 1)


def _axes_of(model: Any) -> Axes:
    labels = lf.checks.labels_of(model.data.orig_endog)
    lf.checks.require_time_order(labels, "The data of model")
    # Only regressors and trends tie a model to the steps of its own data.
    trend = getattr(model, "trend", None)
    timed = _exog(model) is not None or not (
        isinstance(trend, bool) or str(trend) in ("None", "n", "c")
    )
    steps = {"the data of model": labels.index} if timed else {}
    states, channels = ({"model": names} for names in (tuple(model.state_names), labels.columns))
    return Axes(lf.checks.Axis(states), lf.checks.Axis(channels), steps)


def _blocks(start: Any, states: Any) -> Iterator[tuple[str, Any]]:
    """Each kind of start within an Initialization, with its states."""
    if start.initialization_type is not None:
        yield start.initialization_type, states
        return
    for places, block in start.blocks.items():
        yield from _blocks(block, states[list(places)])


def _require_stable(transition: lf.Array, node: Nodes) -> None:
    """statsmodels would solve for a stationary covariance even where there is none."""
    node.require(
        np.abs(np.linalg.eigvals(transition)).max(keepdims=True) < 1,
        "The model is not stationary, as its start assumes,",
        "Keep the set within stationary values, as box.where can.",
    )
