"""Every law catches a fault, and accuses no correct component."""

import pickle

import numpy as np
import pytest

import leastfav as lf
from leastfav.testing import EstimatorExam, IndexExam, ModelExam, SetExam
from tests.leastfav.testing import correct, wrong

CORRECT = correct.MODELS + correct.OTHERS
EVERY_LAW = {
    (kind, law.__name__)
    for kind in (ModelExam, SetExam, IndexExam, EstimatorExam)
    for law in kind.laws
}


@pytest.mark.parametrize(
    ("law", "exam"), wrong.FAULTS, ids=[f"{exam.name}-{law}" for law, exam in wrong.FAULTS]
)
def test_fault_is_caught(law, exam):
    outcome = exam.outcome(law)
    assert outcome.status == "failed"
    # A law that merely crashed would fail too.
    assert outcome.error is None or law.endswith(("well_formed", "pickling", "stored"))


def test_every_law_has_a_fault_to_catch():
    assert {(type(exam), law) for law, exam in wrong.FAULTS} == EVERY_LAW


def test_no_false_alarm_and_no_idle_law():
    """A slice of the hundred seeds of tests/benchmarks/conformance.py."""
    passed = set()
    for seed, exam in enumerate(CORRECT * 2):
        report = exam.varied(seed=seed, effort=0.2).run().raise_failures()
        passed |= {(type(exam), law) for law in report.passed}
    assert passed == EVERY_LAW


def test_failure_names_the_law_and_shows_a_small_counterexample():
    with pytest.raises(
        AssertionError, match="RelativeToTheBest breaks batch_matches_single"
    ) as info:
        lf.testing.check_model(wrong.RelativeToTheBest(), correct.MU, effort=0.1)
    example = info.value.report.failed["batch_matches_single"].counterexample
    y, nodes = example["y"], example["nodes"]
    assert (y.shape, nodes.shape) == ((1,), (2, 1))
    assert f"y = [{y[0]:.7g}]" in str(info.value)
    model = wrong.RelativeToTheBest()
    alone = [model.log_likelihood(y, node[None])[0] for node in nodes]
    assert not np.allclose(model.log_likelihood(y, nodes), alone)
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)


@pytest.mark.parametrize(
    ("check", "subject"),
    [
        (lf.testing.check_set, wrong.DiscFromItsSquare()),
        (lf.testing.check_index, wrong.StaleShortcut()),
        (lf.testing.check_estimator, correct.Mean(share=0.2)),
    ],
)
def test_each_check_raises(check, subject):
    with pytest.raises(lf.testing.LawError, match=f"{type(subject).__name__} breaks"):
        check(subject, effort=0.1)


def test_missing_abilities_are_reported_as_skipped():
    report = lf.testing.check_model(correct.Unsimulated(), correct.BOX, effort=0.1)
    assert report.skipped["likelihood_matches_simulator"] == "the model has no simulate"
    assert "skipped cdf_matches_density: the model has no cdf" in str(report)
    assert "likelihood_is_normalised" in report.passed


def test_malformed_answers_are_the_only_failure_shown():
    report = ModelExam(wrong.SumsOverNodes(), correct.MU).run()
    assert list(report.failed) == ["answers_are_well_formed"]
    assert not report.passed


def test_what_a_component_raises_is_the_cause():
    class Divides(correct.Laplace):
        def simulate(self, node, rng):
            return 1 / 0

    with pytest.raises(lf.testing.LawError, match=r"node = \{'mu'") as info:
        lf.testing.check_model(Divides(), correct.MU)
    assert isinstance(info.value.__cause__, ZeroDivisionError)


def test_a_model_that_cannot_simulate_asks_for_a_sample():
    class Line(lf.ParametricModel):
        parameters = ("mu",)

        def log_likelihood(self, y, nodes):
            return -((y - nodes * np.arange(7)) ** 2).sum(axis=1)

    with pytest.raises(lf.testing.LawError, match="pass one as y"):
        lf.testing.check_model(Line(), correct.MU)
    report = lf.testing.check_model(Line(), correct.MU, y=np.arange(7), effort=0.1)
    assert "batch_matches_single" in report.passed


def test_the_set_may_list_parameters_in_another_order():
    box = lf.Box(sigma=(0.5, 2), mu=(-9, -8))
    assert "cdf_matches_simulator" in lf.testing.check_model(correct.Able(), box, effort=0.1).passed


def test_a_diffuse_start_is_not_held_against_a_model():
    model = lf.create("state_space", transition="a", process_std=1, noise_std=1, size=5)
    outcome = ModelExam(model, lf.Box(a=(0.2, 0.9))).outcome("likelihood_matches_simulator")
    assert (outcome.status, "diffuse" in outcome.reason) == ("skipped", True)


def test_a_level_that_moves_with_the_nodes_is_not_attacked_on_a_box():
    index = lf.create("likelihood", reference="uniform")
    exam = EstimatorExam(correct.Midrange(), uncertainty=correct.BOX, conformity=index, effort=0.1)
    assert "examine it on a grid" in exam.outcome("conditional_error_holds").reason


def test_the_seed_decides_the_outcome():
    def found(seed):
        exam = ModelExam(wrong.NoNormaliser(), correct.BOX, seed=seed, effort=0.1)
        return str(exam.outcome("likelihood_is_normalised"))

    assert found(1) == found(1) != found(2)


def test_a_waived_law_is_skipped_with_its_reason():
    report = lf.testing.check_set(wrong.LockedSquare(), waive={"survives_pickling": "a lock"})
    assert report.skipped["survives_pickling"] == "waived: a lock"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ModelExam(correct.Laplace, correct.MU), "not the class Laplace"),
        (lambda: ModelExam(correct.Laplace()), "uncertainty must give the parameter values"),
        (lambda: ModelExam(correct.Laplace(), correct.BOX), "exactly the model's names"),
        (lambda: SetExam(lf.Ball(1), effort=0), "effort must be"),
        (lambda: SetExam(lf.Ball(1), waive={"is_repeatible": ""}), "Did you mean 'is_repeatable'"),
        (
            lambda: IndexExam(lf.create("edf"), correct.Laplace(), correct.MU),
            "needs the method cdf",
        ),
        (lambda: EstimatorExam(correct.Stein()), "no samples for Stein"),
        (lambda: EstimatorExam(correct.Stein(), scenarios=[1]), "scenarios must be functions"),
        (lambda: lf.testing.gaussian_scenarios(lf.Ball(1, [0, 0]), np.eye(3)), "need a matrix"),
        (lambda: lf.testing.parametrize_with_laws([lf.Ball(1)]), "Each of exams"),
    ],
)
def test_misuse_is_refused_by_name(build, message):
    with pytest.raises(lf.InputError, match=message):
        build()
