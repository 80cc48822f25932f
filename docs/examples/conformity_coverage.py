"""How often the default level's bounds and bands hold: ``python conformity_coverage.py [RUNS]``."""

import sys

import numpy as np

import leastfav as lf
from leastfav_conformity import ConformityMinimax
from leastfav_models import NonlinearRegression, StateSpace


def parameters_covered(result, truth):
    errors = result.value - truth
    alone = np.abs(errors) <= result.parameters.worst_error
    return dict(zip(result.names, alone, strict=True)) | {"jointly": errors @ errors <= result.risk}


def nile_like(years, rng):
    model = StateSpace(transition=1.0, process_std="level_std", noise_std="noise_std")
    estimator = ConformityMinimax(model, lf.Box(level_std=(0, 150), noise_std=(40, 250)))
    level = 1100 + np.cumsum(38.3 * rng.normal(size=years))
    y = level + 122.9 * rng.normal(size=years)
    result, band = estimator.estimate(y), estimator.band(y, lf.State(-1))
    fitted = model.state_moments(y, result.parameters.maximum_likelihood[None], [years - 1])
    return parameters_covered(result, [38.3, 122.9]) | {
        "last level, band": band.lower[0] <= level[-1] <= band.upper[0],
        "last level, plug-in": (fitted.mean.item() - level[-1]) ** 2
        <= 1.96**2 * fitted.variance.item(),
    }


def oxygen_demand(rng):
    """The design and the certified values of NIST's BoxBOD, with the noise scale unknown."""
    model = NonlinearRegression(
        lambda x, b1, b2: b1 * (1 - np.exp(-b2 * x)), [1, 2, 3, 5, 7, 10], noise_std="sigma"
    )
    truth = np.array([213.81, 0.5472, 17.09])
    box = lf.Box(
        **{name: (v / 10, v * 10) for name, v in zip(model.parameters, truth, strict=True)}
    )
    return parameters_covered(
        ConformityMinimax(model, box).estimate(model.simulate(truth, rng)), truth
    )


def main(runs=400):
    designs = {
        "Nile-like, 20 years": lambda rng: nile_like(20, rng),
        "Nile-like, 100 years": lambda rng: nile_like(100, rng),
        "BoxBOD, 6 points": oxygen_demand,
    }
    rows = []
    for design, draw in designs.items():
        outcomes = [draw(np.random.default_rng(seed)) for seed in range(runs)]
        for claim in outcomes[0]:
            share = np.mean([outcome[claim] for outcome in outcomes])
            rows.append([design, claim, f"{share:.1%} ± {np.sqrt(share * (1 - share) / runs):.1%}"])
    print(lf.format_table(rows, ["design", "claim", "held in"]))
    return rows


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
