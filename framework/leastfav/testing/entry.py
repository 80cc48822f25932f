"""The ways to take an exam from Python: at once, or as pytest cases."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from leastfav import checks
from leastfav.inputs.extras import import_extra
from leastfav.testing.estimator_exam import EstimatorExam
from leastfav.testing.exam import Exam
from leastfav.testing.index_exam import IndexExam
from leastfav.testing.model_exam import ModelExam
from leastfav.testing.outcomes import ExamReport
from leastfav.testing.set_exam import SetExam


def check_model(model: Any, uncertainty: Any = None, **options: Any) -> ExamReport:
    """Take the `ModelExam`. A broken law raises `LawError`, an AssertionError that names it."""
    __tracebackhide__ = True
    return ModelExam(model, uncertainty, **options).run().raise_failures()


def check_set(uncertainty: Any, **options: Any) -> ExamReport:
    """Take the `SetExam`. A broken law raises `LawError`.

    >>> from leastfav import Ball
    >>> check_set(Ball(radius=2)).skipped["outsiders_are_rejected"]
    'no points were given as outside'
    """
    __tracebackhide__ = True
    return SetExam(uncertainty, **options).run().raise_failures()


def check_index(
    index: Any, model: Any = None, uncertainty: Any = None, **options: Any
) -> ExamReport:
    """Take the `IndexExam`. A broken law raises `LawError`."""
    __tracebackhide__ = True
    return IndexExam(index, model, uncertainty, **options).run().raise_failures()


def check_estimator(
    estimator: Any, model: Any = None, uncertainty: Any = None, **options: Any
) -> ExamReport:
    """Take the `EstimatorExam`. A broken law raises `LawError`."""
    __tracebackhide__ = True
    return EstimatorExam(estimator, model, uncertainty, **options).run().raise_failures()


def parametrize_with_laws(exams: Exam | Iterable[Exam]) -> Any:
    """A pytest decorator that gives one named case for each law of each exam::

    @parametrize_with_laws([ModelExam(Laplace(), Box(mu=(-3, 3)))])
    def test_laws(law):
        law()
    """
    pytest = import_extra("pytest", "testing")
    cases = []
    for exam in exams if isinstance(exams, Iterable) else [exams]:
        checks.instance_of(exam, "Each of exams", Exam, "ModelExam(model, box)")
        for name in exam.law_names:
            cases.append(pytest.param(partial(_take, exam, name), id=f"{exam.name}-{name}"))
    return pytest.mark.parametrize("law", cases)


def _take(exam: Exam, name: str) -> None:
    __tracebackhide__ = True
    outcome = exam.outcome(name)
    if outcome.status == "skipped":
        import_extra("pytest", "testing").skip(outcome.reason)
    ExamReport(exam.name, (outcome,)).raise_failures()
