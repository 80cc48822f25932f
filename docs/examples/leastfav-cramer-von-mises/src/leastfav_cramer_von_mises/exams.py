"""What pytest and `leastfav check cramer_von_mises` test."""

import leastfav as lf

from . import CramerVonMises

index = CramerVonMises()
grid = lf.Box(mu=(-1, 1), sigma=(0.5, 2)).grid(5)
minimax = lf.create("conformity_minimax", lf.testing.Normal(), grid, conformity=[index])

EXAMS = [
    lf.testing.IndexExam(index, threshold=index.level),
    lf.testing.EstimatorExam(minimax, effort=0.25),
]
