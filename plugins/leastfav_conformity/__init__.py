"""Minimax estimation over the priors that conform to the observed sample.

The method is that of "Minimax Estimation in Regression under Sample Conformity Constraints".
"""

from collections.abc import Sequence

import leastfav as lf
from leastfav_conformity.demos import reports
from leastfav_conformity.demos.reports import example_data
from leastfav_conformity.estimator import ConformityMinimax
from leastfav_conformity.fit import Fit
from leastfav_conformity.indices.edf import EDF
from leastfav_conformity.indices.likelihood import Likelihood
from leastfav_conformity.indices.sample_mean import SampleMean
from leastfav_conformity.indices.scores import MomentBound, SetProbability, TransformedLikelihood
from leastfav_conformity.intervals.results import Band, FitCheck, FitEstimate
from leastfav_conformity.results import (
    ConformityEstimate,
    ConformityPath,
    KeptRegion,
    LeastFavorable,
    ParameterTable,
    SearchRecord,
)

__all__ = [
    "EDF",
    "Band",
    "ConformityEstimate",
    "ConformityMinimax",
    "ConformityPath",
    "Fit",
    "FitCheck",
    "FitEstimate",
    "KeptRegion",
    "LeastFavorable",
    "Likelihood",
    "MomentBound",
    "ParameterTable",
    "SampleMean",
    "SearchRecord",
    "SetProbability",
    "TransformedLikelihood",
    "example_data",
]


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("conformity_minimax", ConformityMinimax)
    registry.add("fit", Fit)
    registry.add("moment_bound", MomentBound)
    for demo in reports.nile, reports.kalman, reports.multiplicative:
        registry.add_demo(demo.__name__, demo)


@lf.hookimpl
def leastfav_exams() -> Sequence[object]:
    from leastfav_conformity.exams import EXAMS

    return EXAMS
