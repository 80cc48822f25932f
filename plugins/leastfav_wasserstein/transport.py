"""A conformity index that keeps the prior within a transport distance of a reference."""

import warnings
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

import leastfav as lf
from leastfav import Array, checks, toolkit

Indices = NDArray[np.intp]

_EPS = float(np.finfo(float).eps)
_SAME = 64 * _EPS  # values this close, relative to the largest node, differ only by rounding


def _as_reference(given: Any) -> lf.FiniteSet:
    if isinstance(given, lf.FiniteSet):
        return given
    if isinstance(given, toolkit.EstimateTable):
        done = {g: r for g, r in zip(given.groups, given.results, strict=True) if r is not None}
        past = _as_reference(list(done.values()))
        given = checks.Labelled(past.nodes, checks.Labels(tuple(done), past.parameters))
    if checks.labels_of(given).columns is None and not hasattr(given, "keys"):
        raise lf.InputError(
            "reference must name its parameters: give {'mu': past_values}, a data frame, a list "
            f"of past results, a FiniteSet or a box.grid(...), not {type(given).__name__}."
        )
    try:
        return lf.FiniteSet(given)
    except lf.InputError as error:
        raise lf.InputError(f"In reference: {error}") from error


def _as_scale(given: Any) -> dict[str, float]:
    if (names := checks.labels_of(given).index) is None:
        raise lf.InputError(f"scale must be by name, as in {{'mu': 10}}, but it is {given!r}.")
    units = (
        given.values() if isinstance(given, Mapping) else checks.as_array(given, "scale", ndim=1)
    )
    return {
        str(name): checks.as_number(unit, f"The scale of {name}", above=0)
        for name, unit in zip(names, units, strict=True)
    }


@attrs.frozen(eq=False)
class Transport(lf.ConformityIndex):
    """Priors within Wasserstein distance ``radius`` of a reference prior or of past values.

    The distance is the least (E ‖θ − θ′‖^order)^(1 / order) over all ways to pair θ from the prior
    with θ′ from the reference. It is the index's `value`.

    Args:
        reference: Parameter values by name: a dictionary of lists, a data frame, past results
            (a list or a table), a `FiniteSet` or a grid. Parameters that it leaves out are free.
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
    order: float = attrs.field(
        default=2.0, kw_only=True, **checks.checked(checks.as_number, at_least=1, at_most=4)
    )
    scale: Mapping[str, float] = attrs.field(factory=dict, converter=_as_scale, kw_only=True)

    def __attrs_post_init__(self) -> None:
        names = self.reference.parameters
        for name in self.scale.keys() - names:
            raise toolkit.unknown_name("parameter in scale:", name, names)
        object.__setattr__(self, "weights", self.reference.weights(self.weights, "weights"))

    def check(self, model: Any) -> None:
        lf.require(model, lf.ParametricModel, by="Transport")
        for name in self.reference.parameters:
            if name not in model.parameters:
                raise toolkit.unknown_name("parameter in reference:", name, model.parameters)

    def constraint(self, model: Any, y: Array, nodes: Array) -> lf.Constraint:
        costs = self._costs(model, nodes)
        words = f"transport distance at most {self.radius:.10g} from the reference"
        budget = min(self.radius / costs.unit, 1.0) ** self.order
        if (least := float(costs.mass @ costs.matrix.min(axis=1))) > budget:
            radius = costs.distance(least) * (1 + 1e-6)
            raise lf.ContradictionError(
                f"No prior on these nodes is within radius={self.radius:.10g} of the reference, "
                "whose values are not all nodes. The smallest feasible radius is "
                f"{toolkit.format_bound(radius, upper=True)}. Raise radius, or use a set that "
                "holds the reference's values.",
                {"radius": radius},
            )
        if (costs.mass @ costs.matrix).max() <= budget:
            return lf.Support(np.ones(len(nodes), dtype=bool), description=words)
        ball = lf.Convex(
            costs.value_and_subgradient,
            budget,
            maximizer=costs.maximizer,
            description=words,
            setting=lambda amount: ("radius", costs.distance(budget + amount)),
        )
        if budget > 0:
            return ball
        homes = costs.matrix.argmin(axis=1)
        prior = _totals(homes, costs.mass, len(nodes))
        if len(self.reference.parameters) == len(model.parameters):
            return _Center(prior, ball, description=words, setting=ball.setting)
        homes, atoms = np.unique(homes, return_index=True)
        return lf.Rows(1.0 * (costs.matrix[atoms] == 0), at_least=prior[homes], description=words)

    def landmarks(self, model: Any) -> Array:
        names = self.reference.parameters
        if free := [name for name in model.parameters if name not in names]:
            raise lf.InputError(
                f"To search a Box, reference must give every parameter, but it leaves out "
                f"{', '.join(free)}. Add that, or pass box.grid(...)."
            )
        columns = [names.index(name) for name in model.parameters]
        return np.asarray(self.reference.nodes[self.weights > 0][:, columns])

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
class _Center(lf.Exactly):
    """A ball of radius 0. It can be loosened, so that an error can name the nearest radius."""

    ball: lf.Convex

    def loosened(self, amount: float) -> Any:
        return self.ball.loosened(amount)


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
        atoms, places = np.unique(atoms, axis=0, return_inverse=True)
        checks.within_memory(
            (len(atoms), len(nodes)), "The transport costs", "Use fewer nodes or reference values."
        )
        unit = float(np.linalg.norm(np.ptp(np.vstack([atoms, nodes]), axis=0) / scale)) or 1.0
        matrix = np.zeros((len(atoms), len(nodes)))
        for ours, theirs, length in zip(atoms.T, nodes.T, scale * unit, strict=True):
            gaps = np.abs(np.subtract.outer(ours, theirs))
            gaps[gaps <= _SAME * np.abs(theirs).max()] = 0
            matrix += np.square(gaps / length)
        matrix **= order / 2
        line = nodes[:, 0] if nodes.shape[1] == 1 else None
        return cls(matrix, _totals(places.ravel(), mass, len(atoms)), unit, order, line)

    def distance(self, cost: float) -> float:
        return float(self.unit * cost ** (1 / self.order))

    def cheapest(self, prior: Array) -> tuple[float, Array]:
        """The least cost of moving the reference onto ``prior``, and each atom's dual price."""
        support = prior.nonzero()[0]
        if self.line is None:
            costs = np.ascontiguousarray(self.matrix[:, support])
            log = _network_simplex()(self.mass, prior[support], costs, numItermax=10**9, log=True)[
                1
            ]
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

    def value_and_subgradient(self, prior: Array) -> tuple[float, Array]:
        """From a dual point that is made feasible, so the plane lies below every prior's cost."""
        prices = self.cheapest(prior)[1]
        prices = prices - self.mass @ prices
        row = (self.matrix + prices[:, None]).min(axis=0)
        row -= self.mass @ prices + self._rounding * (np.abs(row) + self.mass @ np.abs(prices))
        return float(row @ prior), row

    def maximizer(self, gain: Array, budget: float) -> tuple[Array, float] | None:
        """The prior of largest gain within ``budget``, and a dual bound on that gain.

        At a given rate of gain to cost, each atom moves to its own best node. The rate sought is
        the one at which a plan that spends too much ties with a plan that does not.
        """
        # A move is worth considering only if it gains more than every shorter move of its atom.
        records = np.maximum.accumulate(gain[self._by_distance], axis=1)
        rises = np.hstack([records[:, :1] > -np.inf, records[:, 1:] > records[:, :-1]])
        atoms, ranks = np.divmod(np.flatnonzero(rises), len(gain))
        nodes, mass = self._by_distance[atoms, ranks], self.mass
        costs, gains = self.matrix[atoms, nodes], gain[nodes]

        def best(rate: float, moves: Indices) -> Indices:
            scores, owners = gains[moves] - rate * costs[moves], atoms[moves]
            tops = np.maximum.reduceat(scores, owners.searchsorted(everyone))
            winners = moves[scores == tops[owners]]
            return np.asarray(winners[atoms[winners].searchsorted(everyone)])

        everyone, moves = np.arange(len(mass)), np.arange(len(atoms))
        cheap, dear = atoms.searchsorted(everyone), atoms.searchsorted(everyone, "right") - 1
        if not len(atoms) or mass @ costs[cheap] > budget:
            return None
        spendable, rate = budget * (1 - 4 * self._rounding), 0.0
        if mass @ costs[dear] <= spendable:
            cheap = dear
        while (extra := mass @ (costs[dear] - costs[cheap])) > 0:
            rate = float(mass @ (gains[dear] - gains[cheap]) / extra)
            plan = best(rate, moves).clip(cheap, dear)
            if (plan == cheap).all() or (plan == dear).all():
                break
            overspent = mass @ costs[plan] > max(spendable, mass @ costs[cheap])
            cheap, dear = (cheap, plan) if overspent else (plan, dear)
            moves = moves[(moves >= cheap[atoms[moves]]) & (moves <= dear[atoms[moves]])]
        share = np.clip((spendable - mass @ costs[cheap]) / extra, 0, 1) if extra > 0 else 1.0
        moved = np.append(mass * (1 - share), mass * share)
        # Any rate gives a bound. A little more keeps huge gains of far moves from cancelling in it.
        rate *= 1 + 4 * self._rounding
        scores = gains - rate * costs + self._rounding * (np.abs(gains) + rate * costs)
        tops = np.maximum.reduceat(scores, atoms.searchsorted(everyone))
        bound = mass @ tops + rate * budget * (1 + self._rounding)
        return _totals(nodes[np.append(cheap, dear)], moved, len(gain)), float(bound)

    @cached_property
    def _by_distance(self) -> Indices:
        return self.matrix.argsort(axis=1)

    @property
    def _rounding(self) -> float:
        return _EPS * (len(self.mass) + 8)


@cache
def _network_simplex() -> Any:
    with warnings.catch_warnings():
        # POT's docstrings warn as they are compiled, which some installers leave until now.
        warnings.filterwarnings("ignore", ".*invalid escape sequence")
        import ot
    return ot.emd


def _totals(places: Indices, masses: Array, count: int) -> Array:
    return np.asarray(np.bincount(places, masses, count), dtype=float)


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("transport", Transport)


@lf.hookimpl
def leastfav_exams() -> list[object]:
    past = {"mu": [-0.5, 0.2, 1.0], "sigma": [1.0, 0.7, 2.0]}
    on_a_line = Transport({"mu": past["mu"]}, radius=1, order=1)
    return [
        lf.testing.IndexExam(Transport(past, radius=1.2), threshold=1.2),
        lf.testing.IndexExam(on_a_line, threshold=1, name="Transport on a line"),
    ]
