"""A model with its set: where an exam gets nodes and samples."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from leastfav import checks
from leastfav.checks import Array
from leastfav.core.abilities import Replicates, Simulates
from leastfav.core.evaluation import bound_model
from leastfav.core.sets import FiniteSet
from leastfav.inputs.errors import InputError
from leastfav.studies.designs import Design
from leastfav.testing.exam import Case
from leastfav.testing.outcomes import Skip, Violation
from leastfav.testing.strategies import nodes_in, seeds

_MADE_UP = ([0.3, 0.8, 0.1, 0.55, 0.4], [1.0, 0.0, 1.0, 1.0, 0.0], [2.0, 5.0, 1.0, 3.0, 9.0])
"""Samples to try on a model that cannot simulate: proportions, coin tosses and counts."""


@attrs.frozen(eq=False, slots=False)
class Experiment:
    """Nodes come in the order of the model's parameters. ``y`` is a sample that the user gave."""

    model: Any
    uncertainty: Any
    y: Array | None
    order: list[int] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        if not hasattr(self.uncertainty, "parameters"):
            raise InputError(
                "uncertainty must give the parameter values to test, as in Box(mu=(-3, 3)) or "
                f"FiniteSet(mu=[0, 1]), but it is {self.uncertainty!r}."
            )
        model = bound_model(self.model, self.uncertainty, by="An exam")
        object.__setattr__(self, "model", model)
        object.__setattr__(
            self, "order", [*map(self.uncertainty.parameters.index, model.parameters)]
        )

    @cached_property
    def simulates(self) -> bool:
        return isinstance(self.model, Simulates) or self._replicates

    @cached_property
    def _replicates(self) -> bool:
        return self.y is not None and isinstance(self.model, Replicates)

    @property
    def listed_nodes(self) -> Array | None:
        """Every node of a finite set."""
        is_listed = isinstance(self.uncertainty, FiniteSet)
        return self.uncertainty.nodes[:, self.order] if is_listed else None

    def nodes(self, size: int, rng: np.random.Generator) -> Array:
        """Random members."""
        return np.asarray(self.uncertainty.sample(size, rng), dtype=float)[:, self.order]

    def contains(self, nodes: Array) -> checks.Mask:
        return np.asarray(self.uncertainty.contains(nodes[:, np.argsort(self.order)]), dtype=bool)

    def outer_nodes(self, size: int, rng: np.random.Generator) -> Array:
        """Distinct members, half of them at the ends of ranges, where risks tend to peak."""
        if (table := self.listed_nodes) is None:
            unit = rng.choice([0, 0.5, 1], (size // 2, len(self.order)), p=[0.4, 0.2, 0.4])
            faces = self.uncertainty.bounding_box().from_unit(unit)[:, self.order]
            faces, table = faces[self.contains(faces)], self.nodes(8 * size, rng)
        else:
            faces = table[:0]
        ends = np.concatenate([table.argmin(axis=0), table.argmax(axis=0)])
        others = rng.permutation(len(table))[: size - len(faces)]
        return np.unique(np.vstack([faces, table[ends], table[others]]), axis=0)

    def neighbors(self, axis: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A random member, and others at all distances: along one ``axis``, if the set allows."""
        members = self.nodes(256, rng)
        node, others = members[0], members[(members != members[0]).any(axis=1)]
        if self.listed_nodes is not None or not len(others):
            return node, others
        free = np.flatnonzero(np.ptp(members, axis=0))
        along = np.eye(len(node))[free[axis % len(free)]]
        farthest = others[np.abs((others - node) @ along).argmax()] - node
        for step in farthest * along, farthest:
            line = node + step * 0.9 * 0.65 ** np.arange(40)[:, None]
            if (inside := self.contains(line)).sum() > 30:
                return node, line[inside]
        return node, others

    def design(self, truth: dict[str, float], target: Any) -> Design:
        """Simulations at one member."""
        if not self.simulates:
            raise Skip("the model has no simulate")
        return Design(self.model, truth, like=self.y if self._replicates else None, target=target)

    def named(self, node: Array) -> dict[str, float]:
        return dict(zip(self.model.parameters, node.tolist(), strict=True))

    def draw(self, node: Array, rng: np.random.Generator) -> Array:
        """One simulated sample, shaped like ``y`` if the model can do that."""
        if not self.simulates:
            raise Skip("the model has no simulate")
        try:
            if self.y is not None and self._replicates:
                drawn = self.model.simulate_like(self.y.copy(), node.copy(), rng)
            else:
                drawn = self.model.simulate(node.copy(), rng)
            return np.array(checks.as_floats(drawn, "Its result"), ndmin=1)
        except Exception as error:
            raise Violation(f"Simulating raised {error!r}.", node=self.named(node)) from error

    def log_likelihood(self, y: Array, nodes: Array) -> Array:
        return np.asarray(self.model.log_likelihood(y.copy(), nodes.copy()), dtype=float)

    def sample(self, seed: int) -> Array:
        """A sample to put to a component: the given one, a simulated one or a made-up one."""
        if self.y is not None and not (seed and self.simulates):
            return self.y.copy()
        rng = np.random.default_rng(seed)
        return self.draw(self.nodes(1, rng)[0], rng) if self.simulates else self._made_up.copy()

    def is_possible(self, y: Array) -> bool:
        """Whether the model takes ``y`` for a sample, which some typical node could have given."""
        try:
            nodes = self.nodes(8, np.random.default_rng(0))
            return any(np.isfinite(self.log_likelihood(y, node[None])).all() for node in nodes)
        except Exception:
            return False

    def cases(
        self, nodes: st.SearchStrategy[Array], accepts: Callable[[Array], bool]
    ) -> st.SearchStrategy[Case]:
        """Samples and nodes. Short samples, where accepted, give small counterexamples."""
        whole = self.sample(0)
        lengths = [n for n in (1, 2, 3) if n < len(whole) and accepts(whole[:n].copy())]
        cuts = st.sampled_from([*lengths, None, None, None])
        samples = st.builds(lambda cut, seed: self.sample(seed)[:cut], cuts, seeds())
        return st.fixed_dictionaries({"y": samples, "nodes": nodes})

    def node_lists(self, at_most: int) -> st.SearchStrategy[Array]:
        return nodes_in(self.uncertainty, st.integers(1, at_most)).map(lambda n: n[:, self.order])

    @cached_property
    def _made_up(self) -> Array:
        candidates = [np.array(values) for values in _MADE_UP]
        return next(filter(self.is_possible, candidates), candidates[0])
