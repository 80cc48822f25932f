"""A model that is nothing but a log-likelihood function."""

import contextlib
import inspect
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.functions import Function
from leastfav_models.inputs import CHUNK_CELLS, Nodes, PartsModel, slices
from leastfav_models.laws import log_product


@attrs.frozen(eq=False)
class LogLikelihood(PartsModel):
    """``function(y, a, b, ...)`` is the log-likelihood at one value of the parameters a, b, ...

    It returns the total, or one term for each observation. The latter is faster, since elementwise
    code is run for many nodes at once, and the terms of missing observations are left out.
    With ``simulator(rng, a, b, ...)``, which draws one sample, the model can simulate too.

    >>> poisson = LogLikelihood(lambda y, rate: y * np.log(rate) - rate)
    >>> poisson.log_likelihood([0, 2, 1], [[1.0]]).tolist()
    [-3.0]
    """

    keeps_nodes_apart = True

    function: Function = attrs.field(**lf.checks.checked(Function.of))
    simulator: Function | None = attrs.field(
        default=None, **lf.checks.checked(Function.of, optional=True)
    )

    def __new__(cls, function: Any = None, simulator: Any = None) -> "LogLikelihood":
        # Abilities are told by a class's methods, so only a model with a simulator may have one.
        return object.__new__(_Simulating if cls is LogLikelihood and simulator else cls)

    def __attrs_post_init__(self) -> None:
        known = self.function.parameters + self.function.optional
        for name in self.simulator.parameters if self.simulator else ():
            if name not in known:
                raise toolkit.unknown_name("parameter in simulator:", name, known)

    @property
    def _terms(self) -> list[Function]:
        return [self.function]

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        sample = lf.checks.as_array(y, "y", missing=True, copy=False)
        present = ~np.isnan(sample)

        def each(chunk: Nodes) -> lf.Array:
            terms = self.function.evaluate(sample, chunk)
            if terms.shape[1:] == sample.shape:
                terms = terms if present.all() else terms[:, present]
            elif terms.ndim > 2:
                raise lf.InputError(
                    f"function must return a number, or one term for each observation, but it "
                    f"returns the shape {terms.shape[1:]} for y of shape {sample.shape}."
                )
            return terms.reshape(len(terms), -1)

        def total(chunk: Nodes) -> lf.Array:
            if np.isnan(logs := log_product(terms := each(chunk))).any():
                logs = log_product(chunk.with_limits(terms, each))
            remedy = "Return -inf where y is impossible, and write y log p as scipy.special.xlogy."
            if not present.all():
                remedy += " Note that y has missing values (NaN)."
            chunk.require(logs == logs, "function is NaN", remedy)
            return logs

        return self._nodes(nodes).map(total, sample.size)

    def enclose(self, y: Any, node: Any) -> Any:
        sample = lf.checks.as_array(y, "y", missing=True, copy=False)
        terms = self.function.on(sample).at(dict(zip(self.parameters, node, strict=True)))
        return terms[~np.isnan(sample)] if np.shape(terms) == sample.shape else terms


@attrs.frozen(eq=False, repr=False)
class _Simulating(LogLikelihood):
    def simulate(self, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """One sample from ``simulator``."""
        return np.asarray(self._draws(node, 1, rng)[0])

    def _draws(self, node: Any, count: int, rng: toolkit.Seed) -> lf.Array:
        assert self.simulator is not None
        single, simulator = self._node(node), self.simulator
        signature = inspect.signature(self.function.function).parameters
        values = {name: signature[name].default for name in self.function.optional}
        values |= zip(single.parameters, single.values[0], strict=True)
        taken = (name for name in simulator.optional if name in single.parameters)
        wanted = {name: values[name] for name in (*simulator.parameters, *taken)}
        generator = lf.checks.as_generator(rng)
        samples = [simulator.function(generator, **wanted) for _ in range(count)]
        return lf.checks.as_array(samples, "The result of simulator", missing=True).copy()

    def simulate_stack(self, y: Any, node: Any, count: int, rng: toolkit.Seed) -> lf.Array:
        """``count`` samples with the missing entries of ``y``."""
        samples = self._draws(node, count, rng)
        if samples[0].size != np.size(y):
            raise lf.InputError(
                f"simulator returns the shape {samples.shape[1:]}, but y has {np.shape(y)}. "
                "Make it draw a sample like y."
            )
        return np.where(np.isnan(y), np.nan, samples.reshape(count, *np.shape(y)))

    def stacked_log_likelihood(self, samples: lf.Array, nodes: lf.Array) -> lf.Array:
        """(B, K): of each sample at its own nodes, by one call if the function broadcasts."""
        nodes = np.broadcast_to(nodes, (len(samples), *nodes.shape[1:]))
        present = ~np.isnan(samples[0])

        def together(rows: slice) -> lf.Array:
            values = dict(zip(self.parameters, nodes[rows].T.mT[..., None], strict=True))
            terms = self.function.function(lf.checks.read_only(samples[rows, None]), **values)
            if terms.shape != (*nodes[rows].shape[:2], *present.shape):
                raise ValueError("it does not give one term for each observation")
            return log_product(terms[..., present], axis=2)

        size = CHUNK_CELLS // (present.size * nodes.shape[1])
        with np.errstate(all="ignore"), contextlib.suppress(Exception):  # it recurs in the loop
            logs = np.vstack([together(rows) for rows in slices(len(samples), max(size, 2))])
            # Code that mixes observations would mix samples too, and then differ from these.
            alone = [self.log_likelihood(samples[b], nodes[b]) for b in (0, -1)]
            if np.allclose(logs[[0, -1]], alone, rtol=1e-12, atol=0) and not np.isnan(logs).any():
                return logs
        return np.array(list(map(self.log_likelihood, samples, nodes)))
