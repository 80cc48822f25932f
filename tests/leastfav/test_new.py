"""leastfav new, and plugins from outside. .ci/third_party installs them with pip."""

import re
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import leastfav as lf
from leastfav.cli import main
from leastfav.scaffold import KINDS

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples" / "leastfav-cramer-von-mises"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a project visible as an editable install does, until the test ends."""
    packages = []

    def add(folder, dependencies=None):
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        ((name, package),) = project["entry-points"]["leastfav"].items()
        (info := tmp_path / "site" / f"{package}-0.1.0.dist-info").mkdir(parents=True)
        lines = [f"Name: {project['name']}", "Version: 0.1.0"]
        lines += [f"Requires-Dist: {need}" for need in dependencies or project["dependencies"]]
        (info / "METADATA").write_text("\n".join(lines))
        (info / "entry_points.txt").write_text(f"[leastfav]\n{name} = {package}\n")
        monkeypatch.syspath_prepend(info.parent)
        monkeypatch.syspath_prepend(folder / "src")
        packages.append(package)
        lf.default_registry.cache_clear()

    yield add
    for module in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[module]
    lf.default_registry.cache_clear()


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_registers_and_passes_its_exam(kind, install, tmp_path, capsys):
    assert main(["new", kind, "My-Idea", "--directory", str(tmp_path)]) == 0
    install(tmp_path / "leastfav-my-idea")
    assert lf.default_registry().find("my_idea").kind == kind
    assert main(["check", "my_idea", "--effort", "0.2"]) == 0
    assert re.search(r"MyIdea: \d+ passed", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "cannot name a package") for name in ("3d", "../up", "a b", "none", "cramér", "")),
        ("likelihood", "is taken by leastfav"),
        ("models", "is taken by leastfav"),
        ("mine", "Cannot write"),
    ],
)
def test_bad_names_and_existing_folders_are_refused(name, message, tmp_path, capsys):
    (existing := tmp_path / "leastfav-mine").mkdir()
    assert main(["new", "index", name, "--directory", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.rglob("*")) == [existing]


@pytest.mark.parametrize("requirement", ["leastfav>=99", "LeastFav<0.0.1"])
def test_a_plugin_for_another_kernel_is_refused_by_name(requirement, install, capsys):
    install(EXAMPLE, [requirement])
    with pytest.raises(lf.InputError, match="'cramer_von_mises' is broken") as refusal:
        lf.create("cramer_von_mises")
    assert f"for {requirement}, but this is leastfav {version('leastfav')}" in str(refusal.value)
    assert "leastfav_cramer_von_mises" not in sys.modules
    assert lf.create("edf")
    assert main(["check", "cramer_von_mises"]) == 5
    assert "leastfav-cramer-von-mises" in capsys.readouterr().err


def test_the_example_gets_a_certified_answer_by_name(install):
    install(EXAMPLE)
    assert main(["check", "cramer_von_mises", "--effort", "0.1"]) == 0
    model, index = lf.testing.Normal(), lf.create("cramer_von_mises")
    y, grid = np.array([0.3, -0.6, 0.9, 1.4, 0.1]), lf.Box(mu=(-1, 2), sigma=(1, 1)).grid(7)
    result = lf.create("conformity_minimax", model, grid, [index], target="mu").estimate(y)

    # The minimax risk is the largest posterior variance over the conforming priors.
    likelihood, mu = np.exp(model.log_likelihood(y, grid.nodes)), grid.nodes[:, 0]

    def variance(prior):
        posterior = prior * likelihood / (prior @ likelihood)
        return posterior @ mu**2 - (posterior @ mu) ** 2

    best = minimize(
        lambda prior: -variance(prior),
        np.full(7, 1 / 7),
        bounds=[(0, 1)] * 7,
        constraints=[
            {"type": "eq", "fun": lambda prior: prior.sum() - 1},
            {"type": "ineq", "fun": lambda f: index.level - index.value(model, y, grid.nodes, f)},
        ],
        tol=1e-12,
    )
    assert result.risk == pytest.approx(-best.fun, rel=1e-5)


def test_the_tutorial_lists_the_example_as_it_is():
    page = (DOCS / "plugins.md").read_text("utf-8")
    listings = dict(re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', page, re.M | re.S))
    files = [*EXAMPLE.glob("*.toml"), *EXAMPLE.rglob("*.py")]
    assert listings == {f.relative_to(EXAMPLE).as_posix(): f.read_text("utf-8") for f in files}


def test_the_tutorial_uses_the_index_and_its_exam_notices_a_wrong_gradient(install, capsys):
    install(EXAMPLE)
    (usage,) = re.findall(
        r"^```py\n(.*?)^```", (DOCS / "plugins.md").read_text("utf-8"), re.M | re.S
    )
    exec(usage, {})
    assert "Cramér-von Mises statistic of at most 0.347" in capsys.readouterr().out

    source, wrong = next(EXAMPLE.rglob("__init__.py")), {"__name__": __name__}
    exec(source.read_text("utf-8").replace("2 * gaps", "gaps"), wrong)
    exam = lf.testing.IndexExam(wrong["CramerVonMises"](), effort=0.1)
    assert "above the value" in exam.outcome("subgradient_is_valid").reason
