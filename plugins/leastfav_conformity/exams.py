"""What `leastfav check` tests for the indices, and for the estimator that uses them."""

from typing import Any

import leastfav as lf
from leastfav_conformity.indices.edf import EDF
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.indices.sample_mean import SampleMean

_BOX = lf.Box(mu=(-1, 1), sigma=(0.5, 2))
_FORMULA = Likelihood(calibration="formula")


def _minimax(name: str, uncertainty: Any, *indices: Any) -> Any:
    model = lf.testing.Normal(size=6 if isinstance(uncertainty, lf.FiniteSet) else 60)
    estimator = lf.create("conformity_minimax", model, uncertainty, indices)
    return lf.testing.EstimatorExam(estimator, name=f"ConformityMinimax {name}")


EXAMS = [
    lf.testing.EstimatorExam(lf.create("fit", lf.testing.Normal(size=60), _BOX), name="Fit").varied(
        effort=0.25
    ),
    lf.testing.IndexExam(lf.create("moment_bound", "mu", at_least=-0.5, at_most=1)),
    _minimax("on a box", _BOX, _FORMULA).varied(effort=0.25),
    _minimax("with a test", lf.FiniteSet(_BOX.grid(7).nodes, _BOX.parameters), EDF()),
    _minimax(
        "with mixtures",
        _BOX.grid(7),
        Likelihood(ratio=0.3),
        SampleMean(ratio=0.5),
    ),
]
