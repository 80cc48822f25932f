"""A model that is nothing but a log-likelihood function."""

from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.functions import Function
from leastfav_models.inputs import Nodes
from leastfav_models.laws import log_product


def _as_function(given: Any) -> Function:
    return Function.of(given, "function")


def _as_simulator(given: Any) -> Function | None:
    return None if given is None else Function.of(given, "simulator")


@attrs.frozen(eq=False)
class LogLikelihood(lf.ParametricModel):
    """``function(y, a, b, ...)`` is the log-likelihood at one value of the parameters a, b, ...

    It returns the total, or one term for each observation. The latter is faster, since elementwise
    code is run for many nodes at once, and the terms of missing observations are left out.
    With ``simulator(rng, a, b, ...)``, which draws one sample, the model can simulate too.

    >>> poisson = LogLikelihood(lambda y, rate: y * np.log(rate) - rate)
    >>> poisson.log_likelihood([0, 2, 1], [[1.0]]).tolist()
    [-3.0]
    """

    keeps_nodes_apart = True

    function: Function = attrs.field(converter=_as_function)
    simulator: Function | None = attrs.field(default=None, converter=_as_simulator)

    def __new__(cls, function: Any = None, simulator: Any = None) -> "LogLikelihood":
        # Abilities are told by a class's methods, so only a model with a simulator may have one.
        return object.__new__(_Simulating if cls is LogLikelihood and simulator else cls)

    def __attrs_post_init__(self) -> None:
        for name in self.simulator.parameters if self.simulator else ():
            if name not in self.parameters:
                raise toolkit.unknown_name("parameter in simulator:", name, self.parameters)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.function.parameters

    def log_likelihood(self, y: Any, nodes: lf.Array) -> lf.Array:
        sample = lf.checks.as_array(y, "y", missing=True, copy=False)
        present = ~np.isnan(sample)

        def total(chunk: Nodes) -> lf.Array:
            terms = self.function.evaluate(sample, chunk)
            if terms.shape[1:] == sample.shape:
                terms = terms if present.all() else terms[:, present]
            elif terms.ndim > 2:
                raise lf.InputError(
                    f"function must return a number, or one term for each observation, but it "
                    f"returns the shape {terms.shape[1:]} for y of shape {sample.shape}."
                )
            logs = log_product(terms.reshape(len(terms), -1))
            remedy = "Return -inf where y is impossible, and write y log p as scipy.special.xlogy."
            if not present.all():
                remedy += " Note that y has missing values (NaN)."
            chunk.require(logs == logs, "function is NaN", remedy)
            return logs

        return Nodes.of(nodes, self.parameters).map(total, sample.size)


@attrs.frozen(eq=False, repr=False)
class _Simulating(LogLikelihood):
    def simulate(self, node: Any, rng: toolkit.Seed = None) -> lf.Array:
        """One sample from ``simulator``."""
        assert self.simulator is not None
        values = dict(
            zip(self.parameters, Nodes.single(node, self.parameters).values[0], strict=True)
        )
        wanted = {name: values[name] for name in self.simulator.parameters}
        sample = self.simulator.function(lf.checks.as_generator(rng), **wanted)
        return lf.checks.as_array(sample, "The result of simulator", missing=True).copy()
