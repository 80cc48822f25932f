"""`leastfav demo saddle`: section 5.1 of the paper, where the saddle point is lost."""

from functools import partial

import numpy as np

import leastfav as lf
from leastfav_wasserstein import plots
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.demo import random_problem
from leastfav_wasserstein.estimator import WassersteinMinimax
from leastfav_wasserstein.saddle import ANSWERS

_DIM, _SIGNAL_RADIUS = 20, 3.0
_HEADERS = ["noise radius", "maximin", "best affine", "maximin gain", "Wiener gain", "saddle point"]


def saddle_demo() -> lf.Report:
    """Four risks as the noise radius grows from 1 to 10."""
    matrix, signal_cov, noise_cov = random_problem(_DIM)
    model, signal = lf.LinearModel(matrix), WassersteinBall(signal_cov, _SIGNAL_RADIUS)
    trusting = WassersteinBall(signal_cov, 0), WassersteinBall(noise_cov, 0)
    wiener_gain = WassersteinMinimax(model, *trusting).solve().gain
    radii, risks, verdicts = np.linspace(1, 10, 19), [], []
    for radius in radii:
        estimator = WassersteinMinimax(model, signal, WassersteinBall(noise_cov, radius))
        solution = estimator.solve()
        audits = (estimator.worst_case(gain).risk for gain in (solution.maximin_gain, wiener_gain))
        risks.append([solution.maximin_risk, solution.risk, *audits])
        verdicts.append(solution.saddle_point)
    critical = estimator.critical_noise_radius()
    cells = [
        (f"{radius:g}", *(f"{risk:.4f}" for risk in row), ANSWERS[verdict])
        for radius, row, verdict in zip(radii, risks, verdicts, strict=True)
    ]
    text = (
        f"y = Hx + w in {_DIM} dimensions, with the signal's radius at {_SIGNAL_RADIUS:g}.\n"
        "No estimator guarantees less than the maximin risk. The next three columns are the\n"
        "worst cases of the best affine gain, the maximin problem's gain and the nominal one.\n\n"
        f"{lf.format_table(cells, _HEADERS)}\n\n"
        f"The saddle point is lost at noise radius {critical:.4g}. Beyond it, the maximin gain\n"
        "does worse than the maximin risk suggests, and worse than the best affine gain."
    )
    names = "maximin_risk", "risk", "maximin_gain_risk", "wiener_risk"
    results = {
        "noise_radius": radii,
        **dict(zip(names, np.transpose(risks), strict=True)),
        "saddle_point": tuple(verdicts),
        "critical_noise_radius": critical,
    }
    region = partial(solution.plot_saddle_region, signal_radii=np.linspace(1.25, 5, 16))
    return lf.Report(text=text, results=results).drawn_as(
        lf.plots.titled("Where a saddle point exists", region),
        lf.plots.titled("What its loss costs", partial(plots.excess_risks, results)),
    )
