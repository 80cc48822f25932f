"""The log-likelihoods of independent observations, written so that a proof can trace them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.functions import Function
from leastfav_models.noise import Noise
from leastfav_models.regressors import Regressors, without_blanks


def row_formula(
    term: Function | toolkit.Part,
    x: Regressors | None,
    values: Mapping[str, Any],
    present: toolkit.Mask,
) -> Any:
    """A number, or one entry for each row that is ``present``."""
    if isinstance(term, Function):
        assert x is not None
        x, kept = without_blanks(x, present)
        term, present = term.on(x), present if kept is None else present[kept]
    entries = term.at(values)
    if np.size(entries) == 1:
        return np.reshape(entries, ()) if np.ndim(entries) else entries
    entries = entries if np.ndim(entries) == 1 else np.ravel(entries)
    return entries if present.all() else entries[present]


def shifted_noise_formula(y: lf.Array, loc: Any, scale: Any, noise: Noise) -> Any:
    """The log density of each y = loc + scale × noise, or None if the noise has no formula."""
    formula = noise.formula
    return None if formula is None else formula((y - loc) / scale) - np.log(scale)
