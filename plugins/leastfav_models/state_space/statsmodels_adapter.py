"""A state-space model of statsmodels, run through the batched filter."""

import copy
import re
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.inputs import Nodes, as_size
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
    burn-in are kept, so the log-likelihood equals its ``loglike``. Its data are not used.

    ``model`` may also be "sarimax", "unobserved_components" or "varmax". It is then built with
    ``options`` for data of the given ``shape``.
    """

    model: Any
    names: Any = attrs.field(default=None, kw_only=True)
    options: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    shape: Any = attrs.field(default=100, kw_only=True)
    _copy: Any = attrs.field(init=False, repr=False)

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
        object.__setattr__(self, "_copy", copy.deepcopy(model))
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

    def _systems(self, nodes: Nodes) -> Systems:
        with _UPDATING:
            found = [self._matrices(nodes[row : row + 1]) for row in range(len(nodes))]
        *parts, mean, diffuse_cov, cov = (
            np.array(part, dtype=float) for part in zip(*found, strict=True)
        )
        for name, part in zip(_MATRICES, parts, strict=True):
            nodes.require(np.isfinite(part), f"{name} is not finite")
        dynamics = Dynamics(*parts)
        check_covariances(dynamics.process_cov, "state_cov", nodes)
        check_covariances(dynamics.noise_cov, "obs_cov", nodes)
        diffuse = np.flatnonzero(np.diagonal(diffuse_cov[0]))
        return Systems(dynamics, mean, (cov + cov.mT) / 2, tuple(diffuse.tolist()))

    def _matrices(self, node: Nodes) -> list[lf.Array]:
        """The parts of `Dynamics`, then the start's mean, diffuse part and covariance."""
        ssm = self._copy.ssm
        try:
            self._copy.update(node.values[0].copy(), transformed=True, includes_fixed=True)
            parts = [np.moveaxis(getattr(ssm, name).real, -1, 0).copy() for name in _MATRICES]
            selection = np.moveaxis(ssm.selection.real, -1, 0)
            parts[1] = selection @ parts[1] @ selection.mT
            if len(parts[2]) > 1:
                parts[2][-1] = 0  # it leads beyond the data, and VARMAX leaves it NaN
            _require_stable(ssm.initialization, parts[0][0], node)
            return [*parts, *(np.real(part) for part in ssm.initialization(model=ssm))]
        except lf.LeastfavError:
            raise
        except (TypeError, ValueError, np.linalg.LinAlgError) as error:
            raise node.refusal(0, f"statsmodels raised {error!r}") from error


def _require_stable(start: Any, transition: lf.Array, node: Nodes) -> None:
    """statsmodels would solve for a stationary covariance even where there is none."""
    if start.initialization_type == "stationary":
        radius = np.abs(np.linalg.eigvals(transition)).max(keepdims=True)
        node.require(
            radius < 1,
            "The model is not stationary, as its start assumes,",
            "Keep the set within stationary values, or pass enforce_stationarity=False.",
        )
    elif start.initialization_type is None:
        for states, block in start.blocks.items():
            _require_stable(block, transition[np.ix_(states, states)], node)
