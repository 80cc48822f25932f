"""What `leastfav check` tests for the indices, and for the estimator that uses them."""

from typing import Any

import leastfav as lf

_BOX = lf.Box(mu=(-1, 1), sigma=(0.5, 2))


def _minimax(name: str, uncertainty: Any, *indices: Any, **settings: Any) -> Any:
    model = settings.pop("model", lf.testing.Normal(size=6))
    estimator = lf.create("conformity_minimax", model, uncertainty, indices, **settings)
    return lf.testing.EstimatorExam(estimator, name=f"ConformityMinimax {name}")


_MODEL = lf.create("location_scale", "mu", "sigma", size=6)
_LEVEL = lf.create("state_space", transition="a", process_std=1, noise_std=1, initial_cov=1, size=6)

EXAMS = [
    lf.testing.EstimatorExam(lf.create("fit", lf.testing.Normal(size=60), _BOX), name="Fit").varied(
        effort=0.25
    ),
    lf.testing.IndexExam(lf.create("moment_bound", "mu", at_least=-0.5, at_most=1)),
    _minimax("on a box", _BOX, lf.create("likelihood"), model=_MODEL).varied(effort=0.25),
    _minimax("with a test", lf.FiniteSet(_BOX.grid(7).nodes, _BOX.parameters), lf.create("edf")),
    _minimax(
        "with mixtures",
        _BOX.grid(7),
        lf.create("likelihood", ratio=0.3),
        lf.create("sample_mean", ratio=0.5),
    ),
    _minimax(
        "for a state",
        lf.Box(a=(-1, 1)).grid(9),
        lf.create("likelihood", ratio=0.5),
        model=_LEVEL,
        target=lf.Weighted(
            (lf.create("state", -1), 1), (lf.create("prediction", 2), 0.5), ("a", 3)
        ),
    ),
]
