"""leastfav check."""

import sys

import pytest

import leastfav as lf
from leastfav import toolkit
from leastfav.cli import main

MODELS = """
import leastfav as lf
from tests.leastfav.testing.correct import Laplace, Stein, Unsimulated
from tests.leastfav.testing.wrong import NoNormaliser

model, number = Laplace(), 3
EXAMS = [lf.testing.SetExam(lf.Ball(1), name="my ball")]
"""


@pytest.fixture
def check(capsys, tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(MODELS)
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command):
        return main(["check", "--effort", "0.1", *command.split()]), "".join(capsys.readouterr())

    yield run
    sys.modules.pop("my_models", None)


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("kernel", 0, "FiniteSet: 7 passed"),
        ("james_stein", 0, "passed  mean_square_error_holds"),
        ("kernel:ball --seed 3", 0, "No law is broken."),
        ("my_models.py", 0, "my ball: 5 passed, 2 skipped"),
        ("my_models", 0, "my ball"),
        ("my_models.py:model --range mu=-3,3", 0, "skipped cdf_matches_density"),
        ("my_models:Unsimulated --range mu=0,1 --range sigma=1,2 --y -1 2", 0, "Unsimulated: 7"),
        ("my_models:NoNormaliser --range mu=0,1 --range sigma=1,2", 1, "FAILED  likelihood_is_"),
        ("my_models.py:model", 2, "--range mu=LOW,HIGH"),
        ("my_models.py:model --range mu=3", 2, "must look like mu=-3,3"),
        ("my_models.py:modle", 2, "Did you mean 'model'?"),
        ("my_models.py:number", 2, "not a model, set, index, estimator or exam"),
        ("my_models.py:Stein", 2, "no samples for Stein"),
        ("my_models.py --range mu=0,1", 2, "do not apply"),
        ("leastfav:Ball", 2, "cannot be built without arguments"),
        ("absent.py", 2, "no file absent.py"),
        ("broken.py", 2, "ZeroDivisionError"),
        ("jamse_stein", 2, "Did you mean 'james_stein'?"),
        ("state", 2, "offers no class"),
    ],
)
def test_check(check, command, code, shown):
    found, output = check(command)
    assert shown in output
    assert found == code


class NeedsArguments(lf.Ball):
    pass


class Plugin:
    @staticmethod
    @lf.hookimpl
    def leastfav_register(registry):
        registry.add("needy", NeedsArguments)
        registry.add("normal_ball", lf.Ball)

    @staticmethod
    @lf.hookimpl
    def leastfav_exams():
        yield lf.testing.SetExam(lf.Ball(1), outside=[[2]])
        yield lf.testing.ModelExam(lf.LinearModel(1), name="not registered here")


def test_a_component_without_an_exam_or_a_broken_plugin_does_not_pass(check, monkeypatch):
    registry = toolkit.Registry()
    registry.register("mine", Plugin)
    registry.register("hookless", object())
    monkeypatch.setattr("leastfav.testing.discovery.default_registry", lambda: registry)
    code, output = check("mine")
    assert (code, "Ball: 6 passed" in output, "needy has no exam" in output) == (2, True, True)
    assert "not registered here" in output
    code, output = check("hookless")
    assert (code, "'hookless' did not load" in output) == (5, True)
