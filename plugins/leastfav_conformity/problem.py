"""From constraints on a list of nodes to a finished, certified result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

import leastfav as lf
from leastfav import Array, toolkit
from leastfav.toolkit import Mask
from leastfav_conformity.contradiction import contradiction
from leastfav_conformity.results import ConformityEstimate, LeastFavorable, ParameterTable
from leastfav_conformity.solver.active_set import Backend
from leastfav_conformity.solver.cuts import Indices, NoPriorError
from leastfav_conformity.solver.region import Region, find_region
from leastfav_conformity.solver.saddle import Losses, Saddle, Worst, find_saddle, worst_case

ADVICE = "Check the model, or widen the box."
_MAX_CELLS = 2**23  # nodes × entries of a target, in one table
_NEGLIGIBLE = 1e-8


@attrs.frozen
class Settings:
    """What the estimator was asked for, beside its model, set and indices."""

    target: lf.Target
    tol: float
    max_iterations: int
    backend: Backend
    conforming: bool


def columns_of(target: lf.Target, evaluation: lf.Evaluation) -> list[int]:
    """The nodes' columns that are the target's entries, if all are parameters and unweighted."""
    names = isinstance(target, toolkit.Quantity) and target.labels(evaluation, evaluation.labels)
    return [list(evaluation.model.parameters).index(name) for name in names or ()]


def constraints_of(
    indices: Sequence[lf.ConformityIndex], evaluation: lf.Evaluation
) -> list[lf.Constraint]:
    """Each index's constraint, checked, described, and allowing for any integration error."""
    constraints: list[lf.Constraint] = []
    for index in indices:
        constraint, name = index.constraint_on(evaluation), type(index).__name__
        match constraint:
            case (
                lf.Support(margin=array)
                | lf.Rows(matrix=array)
                | lf.Exactly(prior=array)
                | lf.Evidence(log_likelihood=array)
            ):
                if array.shape[-1] != len(evaluation.nodes):
                    raise lf.InputError(
                        f"{name}.constraint must give an entry for each of the "
                        f"{len(evaluation.nodes)} nodes on its last axis, not {array.shape}."
                    )
            case lf.Convex():
                pass
            case _:
                raise lf.InputError(
                    f"{name}.constraint must return lf.Support, lf.Rows or lf.Convex, "
                    f"not {type(constraint).__name__}."
                )
        if constraint.description is None:
            constraint = attrs.evolve(constraint, description=f"the {name} constraint")
        level = getattr(constraint, "log_level", None)
        if level is not None and (error := evaluation.integration_error(level)):
            constraint = constraint.loosened(2 * error)  # for a node's own, and for the level's
        constraints.append(constraint)
    return constraints


@attrs.frozen(eq=False)
class TargetTable:
    """A target's moments, computed only at the ``needed`` nodes, and only when first asked for."""

    target: lf.Target
    evaluation: lf.Evaluation
    needed: Mask

    @cached_property
    def part(self) -> lf.Evaluation:
        whole = self.evaluation
        return (
            whole
            if self.needed.all()
            else whole.at(whole.nodes[self.needed], whole.log_likelihood[self.needed])
        )

    @cached_property
    def moments(self) -> lf.Moments:
        return self.target.moments(self.part)

    @cached_property
    def is_long(self) -> bool:
        """Whether the moments at all the nodes are too many to keep."""
        count = int(self.needed.sum())
        is_possible = count > 1 and count * self.evaluation.y.size > _MAX_CELLS
        return is_possible and count * self._first.moments.mean.size > _MAX_CELLS

    def losses(self, nodes: Indices) -> Losses:
        """At the given nodes, which are in rising order. A long target's are in fewer coordinates.

        A node of zero likelihood is never needed. It gets a neighbour's values, and no weight.
        """
        if self.part is self.evaluation:
            return self._losses if len(nodes) == len(self.needed) else self._losses[nodes]
        return self._losses[np.cumsum(self.needed)[nodes] - 1]

    def loss(self, axis: int | None, estimate: Array, nodes: Indices) -> Array:
        """The loss of an estimate of the target, or of the parameter at ``axis``."""
        if axis is not None:
            return np.square(self.evaluation.nodes[:, axis][nodes] - estimate)
        if not self.is_long:
            return self.losses(nodes).of(estimate)
        loss = self.part.remember(
            (id(self.target), estimate.tobytes()),
            lambda: np.concatenate([losses.of(estimate) for losses in self._runs()]),
        )
        return np.asarray(loss[np.cumsum(self.needed)[nodes] - 1])

    def mean(self, nodes: Indices, weights: Array) -> Array:
        """The target's flat mean under a posterior on a few nodes."""
        means = self._losses_on(self.evaluation.at(self.evaluation.nodes[nodes[weights > 0]])).mean
        return np.asarray(means[0] + weights[weights > 0] @ (means - means[0]))

    def shaped(self, flat: Array) -> Array:
        return flat.reshape(self._example.moments.mean.shape[1:])

    def labels(self) -> dict[str, Any]:
        """The labels, under the name that an `Estimate` of this shape gives them."""
        key = "names" if self._example.moments.mean.ndim == 2 else "index"
        return {key: self.target.labels(self._example.part, self.evaluation.labels)}

    @property
    def _example(self) -> "TargetTable":
        return self._first if self.is_long else self

    @cached_property
    def _first(self) -> "TargetTable":
        return attrs.evolve(self, needed=np.arange(len(self.needed)) == self.needed.argmax())

    @cached_property
    def _losses(self) -> Losses:
        return (
            _condensed(self._runs()) if self.is_long else self._losses_on(self.part, self.moments)
        )

    def _runs(self) -> Iterator[Losses]:
        return map(self._losses_on, self.part.chunks(_MAX_CELLS // 4))

    def _losses_on(self, part: lf.Evaluation, moments: lf.Moments | None = None) -> Losses:
        moments, weights = moments or self.target.moments(part), self.target.weights(part)
        mean, variance = (m.reshape(len(part.nodes), -1) for m in (moments.mean, moments.variance))
        weights = np.ones(mean.shape[1]) if weights is None else weights
        return Losses(mean, np.einsum("ij,j->i", variance, weights**2), weights)


def _condensed(runs: Iterable[Losses]) -> Losses:
    """The same losses, in a basis of the few directions in which a long target's means differ."""
    origin, basis, size = None, np.empty((0, 0)), 0.0
    rows, variances = [], []
    for run in runs:
        if origin is None:
            origin, basis = run.mean[0], np.empty((0, len(run.weights)))
        offsets = (run.mean - origin) * run.weights
        size = max(size, np.linalg.norm(offsets, axis=1).max(), np.sqrt(run.variance.min()))
        rest = offsets - offsets @ basis.T @ basis
        while (sizes := np.linalg.norm(rest, axis=1)).max() > _NEGLIGIBLE * size:
            lf.checks.within_memory((4, *basis.shape), "The target's means", "Use fewer nodes.")
            direction = rest[sizes.argmax()] - basis @ rest[sizes.argmax()] @ basis
            basis = np.vstack([basis, direction / np.linalg.norm(direction)])
            rest -= np.outer(rest @ basis[-1], basis[-1])
        rows.append(offsets @ basis.T)
        variances.append(run.variance)
    means = np.vstack([np.pad(row, [(0, 0), (0, 1 + len(basis) - row.shape[1])]) for row in rows])
    return Losses(means, np.concatenate(variances), np.ones(means.shape[1]))


class Claim(NamedTuple):
    """An estimate of the parameter at ``axis``, or of the target, with its worst case."""

    axis: int | None
    estimate: Array
    worst: Worst


@attrs.frozen(eq=False)
class NodeProblem:
    """The minimax problem on the nodes of ``table.evaluation``."""

    table: TargetTable
    constraints: Sequence[lf.Constraint]
    settings: Settings
    advice: str = ADVICE
    """What else to try if no prior conforms."""
    node: Array | None = None
    """Parameter values whose target is the estimate, in place of the minimax one."""
    value: Array | None = None
    """Or that estimate itself."""

    @property
    def evaluation(self) -> lf.Evaluation:
        return self.table.evaluation

    @property
    def risk(self) -> float:
        return self.claims[0].worst.bound

    @cached_property
    def region(self) -> Region:
        self.evaluation.best_node()  # refuses a sample that is impossible everywhere
        given = self.constraints, self.evaluation.log_likelihood, self.settings.max_iterations
        try:
            return find_region(*given)
        except NoPriorError:
            raise contradiction(*given, self.advice) from None

    @cached_property
    def saddle(self) -> Saddle:
        losses = self.table.losses(self.region.scaling.columns)
        saddle = find_saddle(self.region, losses, self.settings.tol, self.settings.backend)
        if not self.table.is_long:
            return saddle
        value = self.table.mean(saddle.prior.atoms, saddle.posterior)
        lower = saddle.lower * (1 - 8 * _NEGLIGIBLE)
        return saddle._replace(value=value, worst=self.audit(None, value).worst, lower=lower)

    @cached_property
    def claims(self) -> list[Claim]:
        """The target's claim, and then each parameter's, in the model's order."""
        saddle = self.saddle
        atoms = self.evaluation.nodes[saddle.prior.atoms]
        heaviest = atoms[saddle.posterior.argmax()]
        estimates = heaviest + saddle.posterior @ (atoms - heaviest)
        value, columns = self.value, columns_of(self.table.target, self.evaluation)
        if self.node is not None:
            estimates = self.node
            value = self.table.target.moments(self.evaluation.at(self.node[None])).mean.ravel()
        own = Claim(None, saddle.value, saddle.worst) if value is None else self.audit(None, value)
        claims = [own]
        for axis in range(len(estimates)):
            if columns == [axis]:
                claims.append(own._replace(axis=axis))
            elif axis in columns:
                claims.append(self.audit(axis, own.estimate[[columns.index(axis)]]))
            else:
                claims.append(self.audit(axis, estimates[[axis]]))
        return claims

    def audit(self, axis: int | None, estimate: Array) -> Claim:
        """The worst case, on these nodes, of any estimate of one parameter or of the target."""
        loss = self.table.loss(axis, estimate, self.region.scaling.columns)
        return Claim(axis, estimate, worst_case(self.region, loss, self.settings.tol))

    def result(
        self, names: tuple[str, ...], guarantee: lf.Guarantee, edges: Mapping[str, Mask]
    ) -> ConformityEstimate:
        """With parameters in the order ``names``. ``edges`` says on which the prior's atoms lie."""
        evaluation, saddle = self.evaluation, self.saddle
        order = [list(evaluation.model.parameters).index(name) for name in names]
        atoms, log_prior = saddle.prior
        log_evidence = np.logaddexp.reduce(log_prior + evaluation.log_likelihood[atoms])
        share, boundary = self._boundary(edges)
        return ConformityEstimate(
            value=self.table.shaped(self.claims[0].estimate),
            guarantee=guarantee,
            risk=self.risk,
            risk_lower=min(saddle.lower, saddle.worst.bound),
            least_favorable=LeastFavorable(
                nodes=evaluation.nodes[atoms][:, order],
                log_prior=log_prior,
                posterior=saddle.posterior,
                log_evidence=float(log_evidence),
            ),
            parameters=self._parameter_table(names, order),
            boundary_share=share,
            boundary=boundary,
            integration_error=self._integration_error(),
            **self.table.labels(),
        )

    def verified(self, result: ConformityEstimate) -> ConformityEstimate:
        """``result``, if its bounds meet the tolerance."""
        tol, least = self.settings.tol, self.saddle.worst.bound
        if not least - result.risk_lower <= tol * least + self.saddle.resolution:
            raise lf.ConvergenceError(
                f"The risk is certified only to lie between {result.risk_lower:.7g} and "
                f"{result.risk:.7g}, which misses tol={tol:g}. Raise tol or max_iterations, "
                "leave solver out, or use this error's result, whose bounds hold.",
                result,
            )
        return result

    def _parameter_table(self, names: tuple[str, ...], order: list[int]) -> ParameterTable:
        evaluation, scaling = self.evaluation, self.region.scaling
        claims = [self.claims[1 + axis] for axis in order]
        possible = scaling.columns[scaling.heights > -np.inf]
        columns = [evaluation.nodes[:, axis][possible] for axis in order]
        return ParameterTable(
            names=names,
            estimate=np.concatenate([claim.estimate for claim in claims]),
            worst_error=np.sqrt([claim.worst.bound for claim in claims]),
            maximum_likelihood=evaluation.nodes[evaluation.best_node(), order],
            lowest=np.array([column.min() for column in columns]),
            highest=np.array([column.max() for column in columns]),
        )

    def _boundary(self, edges: Mapping[str, Mask]) -> tuple[float, tuple[str, ...]]:
        saddle = self.saddle
        risks, weighty = np.zeros(len(saddle.posterior)), saddle.posterior > 0
        losses = self.table.loss(None, saddle.value, saddle.prior.atoms[weighty])
        risks[weighty] = saddle.posterior[weighty] * losses
        shares = risks / (risks.sum() or 1)
        on_any = np.any([np.zeros(len(risks)), *edges.values()], axis=0)
        ends = tuple(name for name, there in edges.items() if shares[there].sum() > 1e-6)
        return min(float(shares[on_any].sum()), 1.0), ends

    def _integration_error(self) -> float | None:
        model, y = self.evaluation.model, self.evaluation.y
        if not isinstance(model, lf.Integrates):
            return None
        atoms = self.saddle.prior.atoms[self.saddle.posterior > 0]
        return float(model.integration_error(y, self.evaluation.nodes[atoms]).max())
