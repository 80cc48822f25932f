"""The scripts that redraw the papers' figures, at a reduced size."""

import functools
from pathlib import Path

import numpy as np
import pytest

import leastfav as lf
from docs.examples.papers import conformity, shrinkage, wasserstein
from docs.examples.papers.command import main
from docs.examples.papers.extended_kalman import extended_kalman
from leastfav_conformity import example_data

IMAGES = Path(__file__).parent.parent / "docs" / "images" / "papers"


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    """Runs a script once, and checks that it writes just the pictures that the manual shows."""

    @functools.cache
    def run(script):
        paper = script.__name__.rpartition(".")[2]
        folder = tmp_path_factory.mktemp(paper)
        answer = main(script.__doc__, script.reproduce, [str(folder), "--quick"])
        assert {f.name for f in folder.iterdir()} == {f.name for f in IMAGES.glob(f"{paper}-*")}
        return answer

    return run


def curve(figure, label):
    (line,) = (line for line in figure.axes[0].lines if line.get_label() == label)
    return dict(zip(line.get_xdata(), line.get_ydata(), strict=True))


@pytest.mark.parametrize(
    ("number", "label", "at_one_half"),
    [
        (1, "minimax for (a, b)", -0.0001295),
        (2, "minimax for (a, b)", 0.1163493),
        (2, "minimax for X", 0.1184526),
        (3, "minimax, likelihood", 2.036070),
        (5, "minimax, EDF", 2.26428),
    ],
)
def test_conformity_paths_match_reference_values(reproduced, number, label, at_one_half):
    figure = reproduced(conformity)[0][f"conformity-{number}"]
    assert curve(figure, label)[0.5] == pytest.approx(at_one_half, abs=1e-4)


def test_the_nearest_mixture_attains_the_least_distance(reproduced):
    mixture = curve(reproduced(conformity)[0]["conformity-4"], "nearest mixture")
    heights = np.interp(np.sort(example_data("multiplicative")), [*mixture], [*mixture.values()])
    distance = np.abs(heights - np.arange(0.5, 20) / 20).max() + 1 / 40
    assert distance == pytest.approx(0.1378498, abs=2e-4)


def test_likelihood_paths_end_at_the_maximum_likelihood(reproduced):
    findings = reproduced(conformity)[1]
    for where in "the paper's truth", "any truth":
        words = f"5.2, {where}, minimax, likelihood: ends within a mesh step of the MLE"
        assert findings[words].mean == 1


def test_the_extended_kalman_filter_finds_a_strong_signal():
    model = lf.create("state_space", transition=0.6, process_std=0.9, noise_std=0.5, size=5000)
    found = extended_kalman(model.simulate(rng=0), lf.Box(a=(-1, 1), b=(0.1, 1)), 0.5, 0.5)
    np.testing.assert_allclose(found, [0.6, 0.9], atol=0.05)


def test_wasserstein(reproduced):
    figures, findings = reproduced(wasserstein)
    for label in "maximin value", "best affine estimator":
        assert curve(figures["wasserstein-1"], label)[1] == pytest.approx(31.305290, rel=2e-6)
    for words in (
        "5.1: none at noise radius 10",
        "5.1: the three values are in order",
        "5.2: the sufficient radius is below the actual one",
        "5.3, d = 20: robust beats plug-in Wiener",
    ):
        assert findings[words].mean == 1


def test_shrinkage(reproduced):
    figures, findings = reproduced(shrinkage)
    risks = curve(figures["shrinkage-1"], "the paper's estimator")
    assert (risks[2], risks[3]) == pytest.approx((2 - np.pi / 2, 3 - 8 / np.pi))
    simulated = findings["p = 2, ‖θ‖ = 0: the paper's estimator"]
    assert abs(simulated.mean - risks[2]) < 4 * simulated.std_error
    published, corrected = (
        findings[f"Ornstein-Uhlenbeck at κ = 50, {constant}: real fall"].mean
        for constant in ("published", "corrected")
    )
    assert published < 0 < corrected
