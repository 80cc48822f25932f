"""One model, one sample and one set of nodes, with each expensive answer computed once."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.abilities import Integrates
from leastfav.core.models import ParametricModel
from leastfav.core.sets import FiniteSet, bounds_of
from leastfav.inputs.errors import ContradictionError, ConvergenceError, InputError, LeastfavError
from leastfav.registry.requirements import require

Answer = TypeVar("Answer")

_MAX_INTEGRATION_ERROR = 0.5
_MAX_CELLS_ASKED = 2**24  # nodes × observations, in one call of a model


def column_order(model: ParametricModel, parameters: Sequence[str], *, by: str) -> list[int]:
    """Where each of the model's parameters stands among a set's, which must be the same names."""
    require(model, ParametricModel, by=by)
    names = getattr(model, "parameters", None)
    if not isinstance(names, tuple | list):
        raise InputError(
            f"{type(model).__name__}.parameters must be a tuple of names, such as ('mu',), "
            f"but it is {names!r}."
        )
    if sorted(names) != sorted(parameters):
        raise InputError(
            f"The model's parameters are {tuple(names)}, but the set's are {tuple(parameters)}. "
            "Give the set exactly the model's names, in any order."
        )
    return [parameters.index(name) for name in names]


def bound_model(model: ParametricModel, uncertainty: Any, *, by: str) -> ParametricModel:
    """The model whose parameters are just those of the set, which is checked too."""
    if not isinstance(uncertainty, FiniteSet):
        bounds_of(uncertainty)
    require(model, ParametricModel, by=by)
    model = model.bound(uncertainty.parameters)
    column_order(model, uncertainty.parameters, by=by)
    return model


def log_average(logs: Array, weights: Array) -> float:
    """log Σ weights exp(logs), which never exceeds the largest of the logs that count."""
    logs, weights = logs[weights > 0], weights[weights > 0]
    if (top := logs.max()) == -np.inf:
        return -np.inf
    return float(top + min(0, np.log(weights @ np.exp(logs - top))))


def _as_sample(y: Any) -> Array:
    sample = np.atleast_1d(checks.as_array(y, "y", missing=True, copy=False))
    if np.isnan(sample).all():
        raise InputError("Every value of y is missing (NaN). Give at least one observation.")
    # A column would broadcast against a user's vectors into a table, without any error.
    return sample[:, 0] if sample.shape[1:] == (1,) else sample


def _as_nodes(nodes: Any) -> Array:
    return checks.as_array(nodes, "nodes", ndim=2, copy=False)


@attrs.frozen(eq=False, init=False)
class Evaluation:
    """A model's answers about the sample ``y`` at ``nodes``, checked and remembered.

    The columns of ``nodes`` follow the model's parameters. `best`, `worst`, `log_evidence` and
    `dimension` describe the whole set, also where the nodes are only a search's points in it.
    """

    model: Any
    y: Array
    nodes: Array = attrs.field(converter=_as_nodes)
    labels: checks.Labels
    """Those of ``y``."""
    _answers: dict[Hashable, Any] = attrs.field(factory=dict, init=False, repr=False)

    def __init__(self, model: Any, y: Any, nodes: Any) -> None:
        y = model.arrange(y) if isinstance(model, ParametricModel) else y
        self.__attrs_init__(model, _as_sample(y), nodes, checks.labels_of(y))
        if isinstance(model, ParametricModel):
            model.check_sample(y, self.nodes)

    @classmethod
    def on(cls, model: ParametricModel, y: Any, nodes: FiniteSet, *, by: str) -> "Evaluation":
        """At a set's nodes, whatever the order of its parameters."""
        model = bound_model(model, nodes, by=by)
        order = column_order(model, nodes.parameters, by=by)
        evaluation = cls(model, y, nodes.nodes if order == sorted(order) else nodes.nodes[:, order])
        evaluation.remember("set", lambda: nodes)
        return evaluation

    @property
    def log_likelihood(self) -> Array:
        """(M,), never NaN or +inf."""

        def compute() -> Array:
            if len(self.nodes) * self.y.size <= 2 * _MAX_CELLS_ASKED:
                return self._checked_logs(self._ask())
            return np.concatenate(
                [c._checked_logs(c._ask()) for c in self.chunks(_MAX_CELLS_ASKED)]
            )

        return self.remember("log_likelihood", compute)

    @property
    def best(self) -> float:
        """The largest log-likelihood."""
        return float(self.log_likelihood[self.best_node()])

    @property
    def worst(self) -> float:
        """The smallest log-likelihood."""
        return float(self.log_likelihood.min())

    @property
    def dimension(self) -> int:
        """How many parameters are free to vary."""
        return sum(bool((column != column[0]).any()) for column in self.nodes.T)

    def log_evidence(self, prior: Any = "uniform", name: str = "prior") -> float:
        """log Σ f_j L_j, for "uniform", a weight for each node, or a function of the parameters."""
        return log_average(self.log_likelihood, self.weights(prior, name))

    def weights(self, prior: Any, name: str) -> Array:
        """`FiniteSet.weights`, on these nodes."""
        nodes = self.remember("set", lambda: FiniteSet(self.nodes, self.model.parameters))
        return nodes.weights(prior, name)

    def integration_error(self, log_level: float) -> float:
        """The largest error in log L where that may reach ``log_level``. A large one is refused."""
        if not isinstance(self.model, Integrates):
            return 0.0

        def probe() -> tuple[Any, Array]:
            ranked = np.argsort(-self.log_likelihood)
            places = ranked[np.unique(np.geomspace(1, len(ranked), 96).round().astype(int)) - 1]
            return places, self.model.integration_error(self.y, self.nodes[places])

        places, errors = self.remember("integration error", probe)
        # Where the likelihood underflows, even a vast error is of no account.
        may_reach = self.log_likelihood[places] + errors.clip(max=500) >= min(log_level, self.best)
        errors = np.where(may_reach, errors, 0)
        if errors.max() > _MAX_INTEGRATION_ERROR:
            raise ConvergenceError(
                f"The numerical integration in {self._source} is off by about {errors.max():.2g} "
                f"at {self.describe(places[errors.argmax()])}, which leaves no estimate to trust. "
                "Give the model more integration points, or leave such values out of the set."
            )
        return float(errors.max())

    def remember(self, key: Hashable, compute: Callable[[], Answer]) -> Answer:
        """The result of ``compute``, which is called only the first time that ``key`` is seen."""
        if key not in self._answers:
            self._answers[key] = compute()
        answer: Answer = self._answers[key]
        return answer

    def at(self, nodes: Array, log_likelihood: Array | None = None) -> "Evaluation":
        """The same model and sample at other nodes, whose log-likelihood may be known already."""
        other = object.__new__(Evaluation)
        other.__attrs_init__(self.model, self.y, nodes, self.labels)
        if log_likelihood is not None:
            other.remember("log_likelihood", lambda: log_likelihood)
        return other

    def chunks(self, cells: int = 2**20) -> Iterator["Evaluation"]:
        """The nodes in runs short enough for a table of nodes by observations to stay small."""
        stride = max(1, cells // self.y.size)
        return (self.at(self.nodes[i : i + stride]) for i in range(0, len(self.nodes), stride))

    def describe(self, node: int) -> str:
        """A node as users name it: ``a=0.1, b=2``."""
        return ", ".join(map("{}={:.10g}".format, self.model.parameters, self.nodes[node]))

    def checked(
        self, answer: Any, source: str, shape: Sequence[int] | None = None, *, log: bool = False
    ) -> Array:
        """``answer`` as finite floats shaped (M, *shape); ``log`` allows -inf too."""
        array = checks.as_floats(answer, source)
        expected = (len(self.nodes), *(array.shape[1:] if shape is None else shape))
        if array.shape != expected:
            raise InputError(
                f"{source} must return one answer per node, in shape {expected}, but it returned "
                f"shape {array.shape}. Sum over observations only, never over nodes."
            )
        valid = array < np.inf if log else np.isfinite(array)
        if not valid.all():
            where = tuple(np.argwhere(~valid)[0])
            remedy = f"Correct the model, or leave that value out of the set.{self._gaps}"
            raise InputError(
                f"{source} is {array[where]} at the node {self.describe(where[0])}. {remedy}"
            )
        return array

    @property
    def _gaps(self) -> str:
        return " Note that y has missing values (NaN)." if np.isnan(self.y).any() else ""

    @property
    def _source(self) -> str:
        return f"{type(self.model).__name__}.log_likelihood"

    def _ask(self) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self.model.log_likelihood(self.y, self.nodes)
        except LeastfavError:
            raise
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"{self._source} raised {error!r} for y of shape {self.y.shape} and nodes of shape "
                f"{self.nodes.shape}. It must answer for every row of nodes at once. For a "
                "function of single parameter values, use the model LogLikelihood."
            ) from error

    def _checked_logs(self, answer: Any) -> Array:
        return self.checked(answer, self._source, (), log=True)

    def _refuse_mixed_nodes(self) -> None:
        """Ask again for one node, without the others. The best would hide a subtracted maximum."""
        drops = self.log_likelihood.max() - self.log_likelihood
        node = int(np.abs(drops - 2).argmin())
        probe = self.at(self.nodes[[node, node]])
        answer = probe._ask()
        if np.array_equal(answer, self.log_likelihood):  # a table, made for these very nodes
            return
        among, alone = self.log_likelihood[node], probe._checked_logs(answer)[0]
        # The allowance is for numerical integrators that choose one step for all nodes.
        if abs(among - alone) > 0.1 + 0.01 * drops[node] + 1e-6 * abs(among):
            raise InputError(
                f"{self._source} is {among:.6g} at the node "
                f"{self.describe(node)} among other nodes, but {alone:.6g} there alone. Never sum, "
                "average or normalise over nodes, and fix the seed of anything random."
            )

    def best_node(self) -> int:
        """The node of largest likelihood, which must be positive."""
        best = int(self.log_likelihood.argmax())
        if self.log_likelihood[best] == -np.inf:
            raise ContradictionError(
                "The data contradict the model: the likelihood is zero at every node. "
                f"Widen the set, or check y for impossible values.{self._gaps}"
            )
        if not getattr(self.model, "keeps_nodes_apart", False):
            self.remember("apart", self._refuse_mixed_nodes)
        return best
