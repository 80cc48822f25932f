"""A conformity index that keeps the prior within a transport distance of a reference."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, checks

_EPS = float(np.finfo(float).eps)


def _as_reference(given: Any) -> lf.FiniteSet:
    if isinstance(given, lf.FiniteSet):
        return given
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        raise lf.InputError(
            "reference must name its parameters: give {'mu': past_values}, a DataFrame, a "
            f"FiniteSet or a box.grid(...), not {type(given).__name__}."
        )
    try:
        return lf.FiniteSet(given)
    except lf.InputError as error:
        raise lf.InputError(f"In reference: {error}") from error


def _as_order(value: Any) -> float:
    return checks.as_number(value, "order", at_least=1, at_most=4)


def _as_scale(given: Any) -> dict[str, float]:
    checks.instance_of(given, "scale", Mapping, "{'mu': 10}")
    return {
        name: checks.as_number(unit, f"The scale of {name}", above=0)
        for name, unit in given.items()
    }


@attrs.frozen(eq=False)
class Transport(lf.ConformityIndex):
    """Priors within Wasserstein distance ``radius`` of a reference prior or of past values.

    The distance is the least (E ‖θ − θ′‖^order)^(1 / order) over all ways to pair θ from the prior
    with θ′ from the reference. It is the index's `value`.

    Args:
        reference: Parameter values by name: a dictionary of lists, a DataFrame, a `FiniteSet` or a
            grid. Parameters that it leaves out are left free.
        radius: A distance, not its square. At 0 the prior is the reference.
        weights: Of the reference's values, equal by default: one for each, or a function of the
            parameters, such as a density.
        order: From 1 to 4. The higher it is, the less mass can move far.
        scale: For any parameter, the change in it that counts as distance 1.

    >>> index = Transport({"mu": [0.0, 1.0]}, radius=0.5, order=1)
    >>> model = lf.create("location_scale", loc="mu", scale=1.0)
    >>> index.value(model, [0.3], np.array([[0.0], [2.0]]), prior=[0.25, 0.75])
    1.0
    """

    reference: lf.FiniteSet = attrs.field(converter=_as_reference)
    radius: float = attrs.field(converter=checks.as_radius)
    weights: Any = attrs.field(default=None, kw_only=True, repr=False)
    order: float = attrs.field(default=2.0, converter=_as_order, kw_only=True)
    scale: Mapping[str, float] = attrs.field(factory=dict, converter=_as_scale, kw_only=True)

    def __attrs_post_init__(self) -> None:
        names, values = self.reference.parameters, self.reference.nodes
        for name in self.scale.keys() - names:
            raise lf.unknown_name("parameter in scale:", name, names)
        weights = np.ones(len(values)) if self.weights is None else self.weights
        if callable(weights):
            weights = lf.Part.of(weights, "weights").evaluate(values, names)
        weights = checks.as_weights(weights, "weights")
        if len(weights) != len(values):
            raise lf.InputError(
                f"weights must have one entry for each of the reference's {len(values)} values, "
                f"but it has {len(weights)}."
            )
        object.__setattr__(self, "weights", weights)

    def check(self, model: Any) -> None:
        lf.require(model, lf.ParametricModel, by="Transport")
        for name in self.reference.parameters:
            if name not in model.parameters:
                raise lf.unknown_name("parameter in reference:", name, model.parameters)

    def constraint(self, model: Any, y: Array, nodes: Array) -> lf.Constraint:
        costs = self._costs(model, nodes)
        words = f"transport distance at most {self.radius:.10g} from the reference"
        budget = min(self.radius / costs.unit, 1.0) ** self.order
        if (least := float(costs.mass @ costs.matrix.min(axis=1))) > budget:
            radius = costs.distance(least) * (1 + 1e-6)
            raise lf.ContradictionError(
                f"No prior on these nodes is within radius={self.radius:.10g} of the reference, "
                "whose values are not all nodes. The smallest feasible radius is "
                f"{lf.format_bound(radius, upper=True)}. Raise radius, or use a set that holds "
                "the reference's values.",
                {"radius": radius},
            )
        if (costs.mass @ costs.matrix).max() <= budget:
            return lf.Support(np.ones(len(nodes), dtype=bool), description=words)
        if budget > 0:
            return lf.Convex(
                costs.value_and_subgradient,
                budget,
                description=words,
                setting=lambda amount: ("radius", costs.distance(budget + amount)),
            )
        if len(self.reference.parameters) < len(model.parameters):
            marginal = np.asarray(costs.matrix == 0, dtype=float)
            return lf.Rows(marginal, at_least=costs.mass, description=words)
        prior = np.bincount(costs.matrix.argmin(axis=1), costs.mass, len(nodes))
        return lf.Exactly(prior, description=words)

    def value(self, model: Any, y: Array, nodes: Array, prior: Any) -> float:
        costs, weights = self._costs(model, nodes), checks.as_weights(prior, "prior")
        if len(weights) != len(nodes):
            raise lf.InputError(
                f"prior has {len(weights)} weights, but there are {len(nodes)} nodes."
            )
        return costs.distance(costs.cheapest(weights)[0])

    def _costs(self, model: Any, nodes: Array) -> "_Costs":
        self.check(model)
        names = self.reference.parameters
        columns = [list(model.parameters).index(name) for name in names]
        return _Costs.between(
            self.reference.nodes[self.weights > 0],
            self.weights[self.weights > 0],
            checks.as_array(nodes, "nodes", ndim=2, copy=False)[:, columns],
            np.array([self.scale.get(name, 1.0) for name in names]),
            self.order,
        )


@attrs.frozen(eq=False)
class _Costs:
    """``matrix[i, j]``, at most 1, is (distance / unit)^order from reference atom i to node j."""

    matrix: Array
    mass: Array
    unit: float
    order: float
    line: Array | None
    """The nodes' positions if there is one parameter. The atoms are then in rising order."""

    @classmethod
    def between(cls, atoms: Array, mass: Array, nodes: Array, scale: Array, order: float) -> Self:
        atoms, places = np.unique(_snapped(atoms, nodes), axis=0, return_inverse=True)
        checks.within_memory(
            (len(atoms), len(nodes)), "The transport costs", "Use fewer nodes or reference values."
        )
        unit = float(np.linalg.norm(np.ptp(np.vstack([atoms, nodes]), axis=0) / scale)) or 1.0
        matrix = np.zeros((len(atoms), len(nodes)))
        for ours, theirs, length in zip(atoms.T, nodes.T, scale * unit, strict=True):
            matrix += np.square(np.subtract.outer(ours, theirs) / length)
        matrix **= order / 2
        line = nodes[:, 0] if nodes.shape[1] == 1 else None
        return cls(matrix, np.bincount(places.ravel(), mass), unit, order, line)

    def distance(self, cost: float) -> float:
        return float(self.unit * cost ** (1 / self.order))

    def cheapest(self, prior: Array) -> tuple[float, Array]:
        """The least cost of moving the reference onto ``prior``, and each atom's dual price."""
        support = prior.nonzero()[0]
        if self.line is None:
            import ot

            costs = np.ascontiguousarray(self.matrix[:, support])
            log = ot.emd(self.mass, prior[support], costs, numItermax=10**9, log=True)[1]
            return float(log["cost"]), -log["u"]
        # On a line the best plan pairs equal quantiles, so neighbouring atoms share a node.
        support = support[self.line[support].argsort()]
        ours, theirs = self.mass.cumsum()[:-1], prior[support].cumsum()[:-1]
        ends = np.sort(np.concatenate([[0.0], ours, theirs]))
        pairs = ours.searchsorted(ends, "right"), support[theirs.searchsorted(ends, "right")]
        widths = np.diff(ends, append=1.0)
        atoms, shared = np.arange(len(ours)), support[theirs.searchsorted(ours)]
        steps = self.matrix[atoms, shared] - self.matrix[atoms + 1, shared]
        cost = (widths * (widths > 4 * _EPS)) @ self.matrix[pairs]
        return float(cost), np.append(0.0, steps.cumsum())

    def plane(self, prices: Array, rate: float = 1.0) -> Array:
        """A row whose product with any prior is at most ``rate`` × its cost, whatever the prices."""
        row = (rate * self.matrix + prices[:, None]).min(axis=0)
        rounding = _EPS * (4 * np.abs(row) + (len(prices) + 4) * (self.mass @ np.abs(prices)))
        return np.asarray(row - self.mass @ prices - rounding)

    def value_and_subgradient(self, prior: Array) -> tuple[float, Array]:
        prices = self.cheapest(prior)[1]
        row = self.plane(prices - self.mass @ prices)
        return float(row @ prior), row


def _snapped(atoms: Array, nodes: Array) -> Array:
    """``atoms``, with each coordinate that only rounding keeps from a node's set to the node's."""
    snapped = atoms.copy()
    for column, given in zip(snapped.T, nodes.T, strict=True):
        levels = np.unique(given)
        nearest = levels[(levels[:-1] + np.diff(levels) / 2).searchsorted(column)]
        close = np.abs(nearest - column) <= 64 * _EPS * np.abs(levels).max()
        column[close] = nearest[close]
    return snapped


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("transport", Transport)
