"""Is what a model gives a proof its own log-likelihood?"""

from typing import Any

import numpy as np

from leastfav.checks import Array
from leastfav.core.abilities import Encloses
from leastfav.expressions.batching import evaluate_graph
from leastfav.expressions.graph import UntraceableError
from leastfav.testing.exam import for_all_cases
from leastfav.testing.outcomes import Skip, Violation, show
from leastfav.toolkit.proof.curvature import trace_likelihood


@for_all_cases
def enclosure_is_the_likelihood(exam: Any, y: Array, nodes: Array) -> None:
    """`enclose` gives log_likelihood at every node, and any two parts curve as they claim."""
    exam.require(Encloses)
    try:
        graph, split = trace_likelihood(exam.subject, y, nodes[0])
    except UntraceableError as error:
        raise Skip(f"enclose cannot be traced: {error}") from error
    with np.errstate(all="ignore"):
        values = np.reshape(evaluate_graph(graph, list(nodes.T)), (len(nodes), -1))
        traced = -split.parts(values).sum(axis=1) if split else values.sum(axis=1)
        real = exam.experiment.log_likelihood(y, nodes)
        allowed = 10 * exam.tolerance * (1 + np.abs(real))
        if (np.isfinite(real) & ((np.abs(traced - real) > allowed) | np.isinf(traced))).any():
            raise Violation(
                f"enclose gives {show(traced)} at these nodes, but log_likelihood gives "
                f"{show(real)}. They must agree, constants included."
            )
        if split:
            first, last, middle = split.parts(np.vstack([values[[0, -1]], values[[0, -1]].mean(0)]))
            bulge = (middle - (first + last) / 2) * [-1, 1]
            if (bulge > 10 * exam.tolerance * (1 + np.abs(first) + np.abs(last)).sum()).any():
                raise Violation(
                    "The first of the parts must be concave and the second convex, but they are "
                    f"{show(first)} and {show(last)} at two points, and {show(middle)} midway."
                )
