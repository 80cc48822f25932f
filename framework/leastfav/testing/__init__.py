"""Property tests for models, sets, indices and estimators. They need the extra ``testing``."""

# ruff: noqa: E402 - the extra is asked for first, so that its absence gets a helpful message
from leastfav.inputs.extras import import_extra

import_extra("hypothesis", "testing")

from leastfav.testing import strategies
from leastfav.testing.entry import (
    check_estimator,
    check_index,
    check_model,
    check_set,
    parametrize_with_laws,
)
from leastfav.testing.estimator_exam import EstimatorExam
from leastfav.testing.exam import Exam
from leastfav.testing.index_exam import IndexExam
from leastfav.testing.model_exam import ModelExam
from leastfav.testing.normal import Normal
from leastfav.testing.outcomes import ExamReport, LawError, Outcome
from leastfav.testing.scenarios import Scenario, gaussian_scenarios
from leastfav.testing.set_exam import SetExam

__all__ = [
    "EstimatorExam",
    "Exam",
    "ExamReport",
    "IndexExam",
    "LawError",
    "ModelExam",
    "Normal",
    "Outcome",
    "Scenario",
    "SetExam",
    "check_estimator",
    "check_index",
    "check_model",
    "check_set",
    "gaussian_scenarios",
    "parametrize_with_laws",
    "strategies",
]
