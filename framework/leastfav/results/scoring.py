"""An estimate beside the truth, which is how studies and exams put a guarantee to the test."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.inputs.errors import InputError


class Score(NamedTuple):
    """The claim that ``measured`` averages ``at_most`` or ``at_least`` so much, over samples.

    Each may be one number, or one for each step or entry that has a claim of its own. Entries
    with an infinite limit claim nothing. Under ``at_most``, what is measured is never negative.
    """

    measured: Any
    at_most: Any = None
    at_least: Any = None
    is_share: bool = False
    """Whether ``measured`` is a coverage, between 0 and 1."""


@attrs.frozen(eq=False)
class Trial:
    """One ``result``, with the sample ``y`` behind it and the ``truth``, shaped like its value.

    A hidden target, such as a state, is known only by its mean and ``variance`` given y.
    """

    result: Any
    y: Any
    truth: Array
    variance: Array | float = 0.0
    weights: Array | float = 1.0
    is_gaussian: bool = True
    baseline: Callable[[Any], Any] = np.asarray
    """The estimate, from y, on which a fall in risk improves."""

    def squared_errors(self, value: Any = None) -> Array:
        """Each entry's expected squared error: the result's, or else that of ``value``."""
        value = self.result.value if value is None else np.reshape(value, self.truth.shape)
        return np.asarray((np.abs(value - self.truth) ** 2 + self.variance) * self.weights**2)

    def covered(self, lower: Any, upper: Any) -> Array:
        """The chance, given y, that each entry of the truth lies within its limits."""
        low, high = (np.reshape(end, self.truth.shape) - self.truth for end in (lower, upper))
        rounding = 1e-13 * np.abs(self.truth)
        chances = np.atleast_1d((low <= rounding) & (high >= -rounding)).astype(float)
        if (hidden := np.broadcast_to(self.variance, chances.shape) > 0).any():
            if not self.is_gaussian:
                raise InputError(
                    "the band is for a hidden target that is not Gaussian. Use a function as the "
                    "design, and let it return the hidden values themselves as the truth."
                )
            width = np.sqrt(2 * np.broadcast_to(self.variance, chances.shape)[hidden])
            below, above = (np.vectorize(math.erf)(end[hidden] / width) for end in (low, high))
            chances[hidden] = (above - below) / 2
        return chances
