"""Figures 1 to 5 of "Minimax Estimation in Regression under Sample Conformity Constraints".

Run: python -m docs.examples.papers.conformity FOLDER [--quick]
"""

from typing import NamedTuple

import numpy as np

import leastfav as lf
from docs.examples.papers.command import canvas, main
from docs.examples.papers.extended_kalman import extended_kalman
from leastfav_baselines import Bayes, KalmanMoments, MaximumLikelihood, MultiplicativeMoments
from leastfav_conformity import EDF, ConformityMinimax, Likelihood, example_data
from leastfav_models import AdditiveMultiplicative, StateSpace

MLE = "maximum likelihood"
RATIOS = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1 - 1e-6])


class Example(NamedTuple):
    model: lf.ParametricModel
    grid: lf.Grid
    truth: dict
    minimax: dict
    rivals: dict
    """Functions from a sample to the parameters."""

    def estimates(self, y, ratios):
        """Each minimax estimate of the parameters (ratios, m), and each rival's (m,)."""
        paths = {
            name: np.array([result.parameters.estimate for result in e.path(y, ratio=ratios)])
            for name, e in self.minimax.items()
        }
        return paths, {name: rival(y) for name, rival in self.rivals.items()}


def value_of(estimator):
    return lambda y: estimator.estimate(y).value


def kalman():
    """Section 5.1. The paper finds the maximum likelihood by EM; a search finds the same point."""
    model = StateSpace(transition="a", process_std="b", noise_std=0.5, initial_cov=0.5, size=1001)
    box = lf.Box(a=(-0.1, 0.1), b=(0.1, 1.0))
    grid, index = box.grid(21), Likelihood(ratio=0.5)
    minimax = {
        "minimax for (a, b)": ConformityMinimax(model, grid, index),
        "minimax for X": ConformityMinimax(model, grid, index, target=lf.State(slice(1, None))),
    }
    rivals = {
        MLE: value_of(MaximumLikelihood(model, box)),
        "moments": value_of(KalmanMoments(noise_std=0.5)),
        "Bayes, uniform": value_of(Bayes(model, grid)),
        "Bayes, corners": value_of(Bayes(model, box.grid(2))),
        "extended Kalman filter": lambda y: extended_kalman(y, box, 0.5, 0.5),
    }
    return Example(model, grid, {"a": -0.1, "b": 0.1}, minimax, rivals)


def multiplicative():
    """Section 5.2."""
    model, grid = AdditiveMultiplicative(noise_std=0.1, size=20), lf.Box(a=(2, 3)).grid(201)
    minimax = {
        "minimax, likelihood": ConformityMinimax(model, grid, Likelihood(ratio=0.5)),
        "minimax, EDF": ConformityMinimax(model, grid, EDF(ratio=0.5)),
    }
    rivals = {
        MLE: value_of(MaximumLikelihood(model, grid)),
        "moments": value_of(MultiplicativeMoments()),
    }
    return Example(model, grid, {"a": 2.0}, minimax, rivals)


def against_ratio(title, example, parameter, ratios, paths, rivals):
    column = example.grid.parameters.index(parameter)
    figure, axes = canvas(title, xlabel="confidence ratio r", ylabel=parameter, xlim=(0, 1.01))
    axes.axhline(example.truth[parameter], color="0.85", linewidth=7, label="truth")
    for name, path in paths.items():
        axes.plot(ratios, path[:, column], linewidth=2, label=name)
    for place, (name, value) in enumerate(rivals.items()):
        # Rivals often coincide, so their markers are staggered.
        x = np.arange(0.02 + 0.04 * place, 1, 0.2)
        axes.axhline(value[column], color=f"C{place + 2}", linewidth=0.7)
        axes.plot(x, np.full(len(x), value[column]), f"C{place + 2}{'os^vD'[place]}", label=name)
    return figure


def distributions(example, y):
    """At ratio 1 only the mixtures nearest to the EDF conform, to within 1e-4."""
    nearest = example.minimax["minimax, EDF"].path(y, ratio=[1])[0].least_favorable
    x = np.linspace(-0.4, 3.4, 400)
    figure, axes = canvas("Figure 4: the EDF and three distributions", xlabel="y", ylabel="cdf")
    axes.ecdf(y, color="black", label="EDF")
    for a in 2, 3:
        axes.plot(x, example.model.cdf(x, [[a]])[0], linewidth=3, alpha=0.6, label=f"a = {a}")
    mixture = np.exp(nearest.log_prior) @ example.model.cdf(x, nearest.nodes)
    axes.plot(x, mixture, "--", color="C3", label="nearest mixture")
    return figure


def figures(ratios):
    first, second, y = kalman(), multiplicative(), example_data("multiplicative")
    found = first.estimates(example_data("kalman"), ratios)
    paths, rivals = second.estimates(y, ratios)
    likelihood, edf = ({name: path} for name, path in paths.items())
    drawn = [
        against_ratio("Figure 1: the drift coefficient", first, "a", ratios, *found),
        against_ratio("Figure 2: the diffusion coefficient", first, "b", ratios, *found),
        against_ratio(
            "Figure 3: the likelihood constraint", second, "a", ratios, likelihood, rivals
        ),
        distributions(second, y),
        against_ratio("Figure 5: the EDF constraint", second, "a", ratios, edf, rivals),
    ]
    return {f"conformity-{number}": figure for number, figure in enumerate(drawn, start=1)}


def conclusions(example, truth, seeds):
    """What the paper concludes from one sample, over many."""
    design, box = lf.Design(example.model, truth), example.grid.box
    draws = [design(np.random.default_rng(seed)) for seed in range(seeds)]
    truths = np.array([[drawn[name] for name in box.parameters] for drawn, _ in draws])
    paths, rivals = (
        {name: np.array([run[name] for run in runs]) for name in runs[0]}
        for runs in zip(*(example.estimates(y, RATIOS) for _, y in draws), strict=True)
    )
    rival_errors = {name: ((value - truths) ** 2).sum(axis=-1) for name, value in rivals.items()}
    for name, errors in rival_errors.items():
        yield f"{name}: squared error", lf.Average.of(errors)
    yield f"{MLE}: exactly right", lf.Average.of_shares(rival_errors[MLE] < 1e-12)
    others = np.min([errors for name, errors in rival_errors.items() if name != MLE], axis=0)
    step = (box.upper - box.lower) / np.subtract(example.grid.shape, 1)
    for name, path in paths.items():
        errors = ((path - truths[:, None]) ** 2).sum(axis=-1)
        best, hindsight = errors.mean(axis=0).argmin(), errors.min(axis=1) + 1e-12
        halfway, likeliest = (
            np.linalg.norm((value - (box.lower + box.upper) / 2) / step, axis=-1)
            for value in (path[:, RATIOS == 0.5][:, 0], rivals[MLE])
        )
        yield f"{name}: the best fixed r", RATIOS[best]
        yield f"{name}: squared error at that r", lf.Average.of(errors[:, best])
        yield f"{name}: less the MLE's", lf.Average.of(errors[:, best] - rival_errors[MLE])
        events = {
            "ends within a mesh step of the MLE": (abs(path[:, -1] - rivals[MLE]) <= step).all(-1),
            "at r = 0.5 is nearer than the MLE to the middle": halfway < likeliest,
            "some r beats every rival but the MLE": hindsight < others,
            "some r beats every rival": hindsight < np.minimum(others, rival_errors[MLE]),
        }
        for words, happened in events.items():
            yield f"{name}: {words}", lf.Average.of_shares(happened)


def reproduce(quick):
    findings = {}
    for section, example in ("5.1", kalman()), ("5.2", multiplicative()):
        for where, truth in ("the paper's truth", example.truth), ("any truth", example.grid.box):
            for words, found in conclusions(example, truth, 2 if quick else 200):
                findings[f"{section}, {where}, {words}"] = found
    fine = np.union1d(np.linspace(0.005, 0.995, 199), RATIOS[-2:])
    return figures(RATIOS if quick else fine), findings


if __name__ == "__main__":
    main(__doc__, reproduce)
